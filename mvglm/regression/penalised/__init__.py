"""Penalised fits of the regression models."""
