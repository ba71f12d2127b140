"""Finding aliased columns, and a well-conditioned basis for the others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, cast

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from mvglm.arrays import Array
from mvglm.core.parts import Parts

# Yields a piece's columns (p, n) and weights (n,), a few rows at a time.
Columns = Callable[[Any], Iterator[tuple[Array, Array]]]

_ROUNDING = 1e-13


@dataclass(frozen=True)
class Whitening:
    """Working columns w with mean w w′ = I, such that the raw columns are ``factor.T @ w``."""

    kept: Array  # (p,) False for an aliased column
    centre: Array  # (p,) subtracted first, for accuracy; zero without a constant column
    transform: Array  # (r, r) upper triangular: w = transform.T @ (x - centre)[kept]
    factor: Array  # (r, p)
    tolerance: Array  # (p,) how far an aliased column may stray from its combination

    def apply(self, x: Array) -> Array:
        """The working columns of raw columns (p, n)."""
        if not self.kept.all():
            x = x[self.kept]
        return self.transform.T @ (x - self.centre[self.kept, None])

    @cached_property
    def coefficients(self) -> Array:
        """(p, r): raw coefficients from working ones; zero for an aliased column."""
        out = np.zeros((len(self.kept), len(self.transform)))
        out[self.kept] = self.transform
        if self.centre.any():
            out[0] -= self.centre @ out
        return out

    @cached_property
    def dependencies(self) -> Array:
        """(aliased, p): each aliased column as a combination of the kept ones."""
        combination = (self.coefficients @ self.factor[:, ~self.kept]).T
        size = np.linalg.norm(self.factor, axis=0)
        noise = np.abs(combination) * size <= 1e-8 * size[~self.kept, None]
        return np.where(noise, 0.0, combination)

    def estimable(self, x: Array) -> Array:
        """Which new rows of (p, n) obey the dependencies that the data did."""
        if self.kept.all():
            return np.ones(x.shape[1], dtype=bool)
        combination, aliased = self.dependencies, x[np.flatnonzero(~self.kept)]
        slack = 100 * self.tolerance[~self.kept, None] + 1e-9 * (np.abs(combination) @ abs(x))
        return (np.abs(combination @ x - aliased) <= slack).all(axis=0)


class Unwhitened(Whitening):
    """The columns as they are, with none dropped: a penalty tells aliased ones apart."""

    @classmethod
    def of(cls, count: int) -> "Unwhitened":
        identity = np.eye(count)
        return cls(np.ones(count, dtype=bool), np.zeros(count), identity, identity, np.zeros(count))

    def apply(self, x: Array) -> Array:
        return x


def whiten(
    parts: Parts[Any],
    columns: Columns,
    constant: bool,
    precision: Array,
    compressed: Columns | None = None,
) -> Whitening:
    """Drop each column that earlier ones determine, and make the rest orthonormal.

    ``constant`` says that the first column is all ones. A column is aliased when less than
    ``precision`` (p,) of its spread is its own. ``compressed`` gives sparse columns instead.
    """
    gram, weight = parts.total(partial(_gram, compressed or columns), _add_pairs)
    gram /= weight
    triangle, failed = lapack.dpotrf(gram)
    # Squaring loses half the digits, so doubtful designs get the slower QR decomposition.
    if failed or (np.diag(triangle) ** 2 < 1e-6 * np.diag(gram)).any():
        triangle = parts.total(partial(_triangle, columns), _stack_triangles) / np.sqrt(weight)
    spread = np.linalg.norm(triangle[1:] if constant else triangle, axis=0)
    tolerance = precision * spread + _ROUNDING * np.linalg.norm(triangle, axis=0)
    kept, factor = _drop_dependent(triangle, tolerance)
    square, centre = factor[:, kept], np.zeros(len(kept))
    if constant:
        centre[1:] = factor[0, 1:] / factor[0, 0]
        square[0, 1:] = 0.0
    transform = linalg.solve_triangular(square, np.eye(len(square))) if len(square) else square
    return Whitening(kept, centre, transform, factor, tolerance)


def _add_pairs(one: tuple[Array, float], other: tuple[Array, float]) -> tuple[Array, float]:
    return one[0] + other[0], one[1] + other[1]


def _weighted(x: Array, weights: Array) -> Array:
    return x if (weights == 1).all() else x * np.sqrt(weights)


def _gram(columns: Columns, piece: Any) -> tuple[Array, float]:
    scaled = ((_weighted(x, weights), float(weights.sum())) for x, weights in columns(piece))
    # See `long_product`.
    gram, weight = reduce(_add_pairs, ((x.dot(x.T), weight) for x, weight in scaled))
    return cast(Any, gram).toarray() if sparse.issparse(gram) else gram, weight


def _triangle(columns: Columns, piece: Any) -> Array:
    return reduce(_stack_triangles, (_r_factor(_weighted(*pair).T) for pair in columns(piece)))


def _stack_triangles(one: Array, other: Array) -> Array:
    return _r_factor(np.concatenate([one, other]))


def _r_factor(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _drop_dependent(triangle: Array, tolerance: Array) -> tuple[Array, Array]:
    """Re-triangularise, in order, without the columns whose own part is within tolerance."""
    p = triangle.shape[1]
    factor, kept = np.zeros((p, p)), np.zeros(p, dtype=bool)
    factor[: len(triangle)] = triangle
    size, rank = np.linalg.norm(triangle, axis=0), 0
    for j in range(p):
        own = factor[rank : j + 1, j].copy()
        length = np.linalg.norm(own)
        slack = tolerance[j]
        if rank and slack < length < 1e-5 * size[j]:
            # A small difference of large columns carries their rounding error.
            combination = linalg.solve_triangular(factor[:rank, kept], factor[:rank, j])
            slack += _ROUNDING * np.abs(combination) @ size[kept]
        if length <= slack:
            factor[rank:, j] = 0.0
            continue
        if j > rank:
            own[0] += np.copysign(length, own[0])
            rest = factor[rank : j + 1, j:]
            rest -= np.outer(own, own @ rest * (2 / (own @ own)))
        factor[rank, j:] *= np.sign(factor[rank, j])
        kept[j], rank = True, rank + 1
    return kept, factor[:rank]
