"""Bayesian fits of the regression models."""
