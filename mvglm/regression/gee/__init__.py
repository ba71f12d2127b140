"""Marginal models of repeated responses, by generalized estimating equations."""
