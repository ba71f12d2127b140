"""Bayesian fits of the conditional and the nested logit."""
