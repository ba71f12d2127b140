"""Randomised rules for expectations under the standard normal distribution.

The nodes are Sobol points with their mirror images, spread more widely than the normal and
weighted back, so that they also serve integrands with heavier tails.
"""

from functools import cache

import numpy as np
from scipy import special

from mvglm.arrays import Array
from mvglm.likelihood.points import CELLS, unit_cells


def normal_rule(
    pairs: int, dimension: int, seed: int, stream: int, units: Array, dtype: type = np.float64
) -> tuple[Array, Array]:
    """Each unit's nodes (n, d, 2·pairs) and their log-weights (n, 2·pairs), which sum to one."""
    cells = unit_cells(pairs if dimension > 1 else 1, dimension, seed, stream, units)
    if dimension == 1:
        # Even spacing makes this the trapezoid rule, whose error falls faster than any power.
        nodes, log_weights = _spread((np.arange(pairs) + (cells + 0.5) / CELLS) / pairs, 1)
        nodes, log_weights = nodes.astype(dtype), log_weights[:, 0].astype(dtype)
    else:
        node_of, log_weight_of = _table(dimension, dtype)
        nodes = node_of.take(cells, mode="wrap")
        log_weights = log_weight_of.take(cells, mode="wrap").sum(axis=1)
    log_weights -= np.log(2 * np.exp(log_weights).sum(axis=1, keepdims=True))
    return np.concatenate([nodes, -nodes], axis=2), np.hstack([log_weights, log_weights])


def transformed(matrices: Array, points: Array) -> Array:
    """``matrices @ points``, which NumPy does slowly when the inner length is one."""
    return matrices * points if points.shape[-2] == 1 else matrices @ points


def _spread(uniform: Array, dimension: int) -> tuple[Array, Array]:
    """Nodes, and the log of the normal density over theirs, up to a constant.

    The weights' variance multiplies over the dimensions, so with more the tails are lighter.
    """
    width, bend = 1 + min(1.4 / dimension, 0.5), min(1.1 / dimension, 0.4)
    x = special.ndtri(uniform)
    nodes = width * np.sinh(bend * x) / bend
    return nodes, (x**2 - nodes**2) / 2 + np.log(np.cosh(bend * x))


@cache
def _table(dimension: int, dtype: type) -> tuple[Array, Array]:
    """Looking nodes up is ten times faster than computing them."""
    nodes, log_weights = _spread((np.arange(CELLS) + 0.5) / CELLS, dimension)
    return nodes.astype(dtype), log_weights.astype(dtype)
