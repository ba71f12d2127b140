"""The last steps of a conjoint study: part-worths, importance, and simulated markets."""
