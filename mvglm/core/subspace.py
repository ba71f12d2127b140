"""Linear restrictions θ = basis @ free + shift, and the algebra of null spaces."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from mvglm.arrays import Array
from mvglm.core.kernel import SumsT

_RANK_TOLERANCE = 1e-11


def span_and_complement(vectors: Array) -> tuple[Array, Array]:
    """Orthonormal bases of the span of the columns, and of all that is orthogonal to it."""
    lengths = np.linalg.norm(vectors, axis=0)
    if not lengths.any():
        return np.empty((len(vectors), 0)), np.eye(len(vectors))
    left, values, _ = np.linalg.svd(vectors[:, lengths > 0] / lengths[lengths > 0])
    rank = int((values > _RANK_TOLERANCE).sum())
    return left[:, :rank], left[:, rank:]


def null_space(symmetric: Array, tolerance: float) -> Array:
    """The eigenvectors whose eigenvalues are negligible beside the largest."""
    values, vectors = np.linalg.eigh(symmetric)
    return vectors[:, np.abs(values) <= tolerance * np.abs(values).max(initial=0.0)]


def shortfall(matrix: Array, reference: Array, below: float) -> Array:
    """What raises ``matrix`` to ``reference`` where it is ``below`` that share of it.

    It is zero unless both are finite and the reference is positive definite.
    """
    if not matrix.size or not np.isfinite(matrix + reference).all() or lapack.dpotrf(reference)[1]:
        return np.zeros_like(matrix)
    shares, vectors = linalg.eigh(matrix, reference)
    directions = reference @ vectors[:, shares < below]
    return directions * (1 - shares[shares < below]) @ directions.T


@dataclass(frozen=True)
class Subspace:
    """An affine set of parameters. ``columns`` is orthonormal, or None for all of them."""

    shift: Array
    columns: Array | None = None

    @classmethod
    def whole(cls, n_params: int) -> Subspace:
        return cls(np.zeros(n_params))

    @property
    def basis(self) -> Array:
        return np.eye(len(self.shift)) if self.columns is None else self.columns

    @property
    def dimension(self) -> int:
        return len(self.shift) if self.columns is None else self.columns.shape[1]

    def point(self, free: Array) -> Array:
        return self.shift + (free if self.columns is None else self.columns @ free)

    def coordinates(self, theta: Array) -> Array:
        """The free parameters of the nearest point."""
        centred = theta - self.shift
        return centred if self.columns is None else self.columns.T @ centred

    def reduce(self, matrix: Array) -> Array:
        """A quadratic form in the free parameters."""
        return matrix if self.columns is None else self.columns.T @ matrix @ self.columns

    def restrict(self, sums: SumsT) -> SumsT:
        """The sums as a function of the free parameters."""
        return sums if self.columns is None else sums.in_basis(self.columns)

    def _on_free(self, rows: Array) -> tuple[Array, Array]:
        """Linear functions over their lengths, as those of the free parameters; and the lengths."""
        lengths = np.linalg.norm(rows, axis=1)
        lengths[lengths == 0] = 1.0
        reduced = rows / lengths[:, None] @ self.basis
        reduced[np.linalg.norm(reduced, axis=1) < _RANK_TOLERANCE] = 0.0  # already holds
        return reduced, lengths

    def rank(self, rows: Array) -> int:
        """The dimensions that `where` would take away, without the cost of a new basis."""
        reduced = self._on_free(rows)[0]
        lengths = np.linalg.norm(reduced, axis=1)
        values = np.linalg.svd(reduced[lengths > 0] / lengths[lengths > 0, None], compute_uv=False)
        return int((values > _RANK_TOLERANCE).sum())

    def where(self, rows: Array, values: Array | None = None) -> Subspace:
        """The part in which ``rows @ θ = values`` (by default zero)."""
        if not len(rows):
            return self
        reduced, lengths = self._on_free(rows)
        wanted = ((0.0 if values is None else values) - rows @ self.shift) / lengths
        move = np.linalg.lstsq(reduced, wanted, rcond=_RANK_TOLERANCE)[0]
        return Subspace(self.point(move), self.basis @ span_and_complement(reduced.T)[1])

    def satisfies(self, rows: Array, values: Array | float = 0.0) -> bool:
        """Whether ``rows @ θ = values`` throughout."""
        sizes = np.linalg.norm(rows, axis=1) * (1 + np.linalg.norm(self.shift))
        return bool(
            self.fixes(rows).all() and (np.abs(rows @ self.shift - values) <= 1e-8 * sizes).all()
        )

    def fixes(self, rows: Array) -> Array:
        """Which of these linear functions are constant."""
        moving = rows if self.columns is None else rows @ self.columns
        return np.linalg.norm(moving, axis=1) <= 1e-9 * np.linalg.norm(rows, axis=1)

    def holds(self, other: Subspace) -> bool:
        """Whether the other is a part of this."""
        rows = span_and_complement(self.basis)[1].T
        return other.satisfies(rows, rows @ self.shift)

    def within(self, vectors: Array) -> Subspace:
        """The part that lies in the span of the columns of ``vectors``."""
        return self.where(span_and_complement(vectors)[1].T)

    def leading(self, count: int) -> Subspace:
        """The values of the first ``count`` parameters, whatever the others are."""
        if self.columns is None:
            return Subspace(self.shift[:count])
        share, directions = np.linalg.eigh(self.columns[:count] @ self.columns[:count].T)
        return Subspace(self.shift[:count], directions[:, share > 1e-9])
