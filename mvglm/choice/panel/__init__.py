"""Models in which a person keeps their tastes for all their choices."""
