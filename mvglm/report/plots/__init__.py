"""Plots. This package is imported on first use, and matplotlib with it."""
