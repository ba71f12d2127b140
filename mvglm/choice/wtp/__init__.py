"""Utilities in willingness-to-pay space: V = scale · (xw − price)."""
