"""The array type, and slicing work into pieces."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Array: TypeAlias = np.ndarray[Any, Any]


def slices(length: int, size: int) -> Iterator[slice]:
    """Cover ``range(length)`` by nearly equal slices of at most ``size``."""
    pieces = -(-length // max(size, 1))
    for piece in range(pieces):
        yield slice(piece * length // pieces, (piece + 1) * length // pieces)


def sums_by(codes: Array, rows: Array, count: int) -> Array:
    """The sum of the rows (n, k) that have each code below ``count``."""
    members = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
    return sparse.csc_array(members, (count, len(codes))) @ rows


def log_sum_exp(values: Array, axis: int = 0) -> Array:
    """log(sum(exp(values))), and -inf for an empty sum; several times faster than SciPy's."""
    top = values.max(axis=axis, keepdims=True)
    top[~np.isfinite(top)] = 0.0
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def softmax(values: Array) -> Array:
    """exp(values) over its sum along the first axis, in the place of ``values``."""
    values -= values.max(axis=0)
    np.exp(values, out=values)
    values /= values.sum(axis=0)
    return values


def long_product(left: Array, right: Array) -> Array:
    """For sums over many rows, as ``@`` blocks other threads if its result is small."""
    return left.dot(right) if left.flags.forc and right.flags.forc else left @ right
