"""Bayesian fits of the conditional probit."""
