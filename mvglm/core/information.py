"""The information matrix, as something to solve with.

Searches and covariances ask it for solutions and variances. A matrix with a structure, such as a
banded one, can therefore answer in its own way.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from mvglm.arrays import Array

_SINGULAR = 1e-13


def unit_diagonal(information: Array) -> tuple[Array, Array]:
    """The matrix scaled to a unit diagonal, and the scale of each parameter."""
    diagonal = np.abs(np.diag(information))
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    return information * scale * scale[:, None], scale


@dataclass(frozen=True)
class Information:
    """A dense symmetric matrix. Unless it is positive definite, its solutions are NaN."""

    matrix: Array

    @cached_property
    def _cholesky(self) -> tuple[Array | None, Array]:
        """The upper factor of the matrix scaled to a unit diagonal, if any, and that scale."""
        scaled, scale = unit_diagonal(self.matrix)
        factor, failed = lapack.dpotrf(scaled) if scaled.size else (scaled, 0)
        return None if failed or not np.isfinite(scaled).all() else factor, scale

    @property
    def is_definite(self) -> bool:
        """Whether the curvature is that of a maximum."""
        return self._cholesky[0] is not None

    @property
    def is_nearly_singular(self) -> bool:
        """Whether some direction has next to no curvature, beside the largest."""
        floor = 1e-9 * np.diag(self.matrix).max(initial=0.0)
        return not Information(self.matrix - floor * np.eye(len(self.matrix))).is_definite

    @property
    def log_determinant(self) -> float:
        factor, scale = self._cholesky
        return np.nan if factor is None else 2 * float(np.log(np.diag(factor) / scale).sum())

    def solve(self, rows: Array) -> Array:
        """``rows`` times the inverse, for one row (k,) or several (m, k)."""
        factor, scale = self._cholesky
        if factor is None or not rows.size:
            return np.full(rows.shape, np.nan)
        return lapack.dpotrs(factor, (rows * scale).T)[0].T * scale

    def variances(self, rows: Array, of_score: Array | None = None) -> Array:
        """Of linear functions (m, k) of θ; with another variance ``of_score``, the sandwich's."""
        influence = self.solve(rows)
        return (influence * (rows if of_score is None else influence @ of_score)).sum(axis=1)

    def inverse(self) -> Array:
        factor, scale = self._cholesky
        if factor is None or not factor.size:
            return np.full_like(self.matrix, np.nan)
        upper = np.triu(lapack.dpotri(factor)[0])
        return (upper + np.triu(upper, 1).T) * scale * scale[:, None]

    def ascent_step(self, score: Array, llf: float) -> Array:
        """Newton's step; where the curvature has the wrong sign, its size is used."""
        factor, scale = self._cholesky
        if factor is not None and np.diag(factor).min(initial=1.0) ** 2 > 100 * _SINGULAR:
            return self.solve(score)
        values, vectors = np.linalg.eigh(unit_diagonal(self.matrix)[0])
        along, size = vectors.T @ (score * scale), np.abs(values)
        # Along a flat direction, rounding error in the score is no reason to move.
        noise = (size < _SINGULAR) & (np.abs(along) < 1e-9 * np.sqrt(abs(llf)))
        step = np.where(noise, 0.0, along / np.maximum(size, _SINGULAR))
        if values[0] < -1e-6 and abs(step[0]) < 0.1:
            step[0] = np.copysign(0.1, along[0])  # leave a saddle point
        return vectors @ step * scale


def covariance_root(covariance: Array) -> Array:
    """L with LL′ equal to a covariance, which may be singular."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(variances.clip(0))
