"""Anderson's stereotype model: one linear predictor, and a score for each category."""
