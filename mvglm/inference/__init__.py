"""Covariances, tests, intervals, goodness of fit, predictions and effects."""
