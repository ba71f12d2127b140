"""Gauss-Hermite product rules, for integrands that are nearly normal densities."""

from functools import cache

import numpy as np
from scipy import special

from mvglm.arrays import Array


@cache
def hermite_rule(order: int, dimension: int) -> tuple[Array, Array]:
    """Nodes x (d, K) and log-weights (K,), such that ∫ f / (2π)^(d/2) ≈ Σ weight·f(x).

    The corners of the grid are left out where they weigh less than its axes' ends, and than 1e-9.
    """
    points, weights = special.roots_hermitenorm(order)
    logs = np.log(weights / weights.sum())
    places = np.indices((order,) * dimension).reshape(dimension, -1)
    nodes, log_weights = points[places], logs[places].sum(axis=0)
    kept = log_weights >= min(logs.min() + (dimension - 1) * logs.max() - 1e-9, np.log(1e-9))
    return nodes[:, kept], (log_weights + (nodes**2).sum(axis=0) / 2)[kept]
