"""Random effects in the four regression families."""
