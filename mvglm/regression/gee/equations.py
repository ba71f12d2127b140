"""The estimating equations Σ D′V⁻¹(y − π) = 0, a block of groups at a time.

Residuals and gradients are divided by √π. A response's covariance is then I − √π√π′, and both
are orthogonal to √π, so I serves in its place. That drops no category, and stays well conditioned
however small a probability is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.information import Information
from mvglm.regression.gee.association import Association
from mvglm.regression.gee.joint import divided, joint_tables
from mvglm.regression.gee.panel import GroupBlock, Panel
from mvglm.regression.kernel import RegressionKernel

_WIDE = 48  # larger matrices are worth a call of LAPACK each


class IndefiniteCovariance(Exception):
    """Odds ratios are given pair by pair, and no joint distribution need have them all."""


class Whitened(NamedTuple):
    """V^(−1/2) times each group's gradients (g, r, k) and residuals (g, r)."""

    gradients: Array
    residuals: Array

    @property
    def scores(self) -> Array:
        """Each group's term of the equations, (g, k)."""
        return (self.residuals[:, None] @ self.gradients)[:, 0]

    @property
    def information(self) -> Array:
        """Σ D′V⁻¹D."""
        stacked = self.gradients.reshape(self.residuals.size, -1)
        return stacked.T @ stacked


@dataclass(frozen=True)
class Equations:
    """Those of a kernel, for the coordinates of θ in ``basis``."""

    kernel: RegressionKernel
    panel: Panel
    association: Association
    basis: Array

    def whitened(self, theta: Array) -> Iterator[Whitened]:
        """NaN where θ makes an observed response impossible, or a probability negative."""
        return (self._whitened(theta, block) for block in self.panel.blocks)

    def sums(self, theta: Array) -> tuple[Array, Information]:
        """The equations' value and Σ D′V⁻¹D."""
        size = self.basis.shape[1]
        score, information = np.zeros(size), np.zeros((size, size))
        for part in self.whitened(theta):
            score += part.scores.sum(axis=0)
            information += part.information
        return score, Information(information)

    @np.errstate(all="ignore")
    def _whitened(self, theta: Array, block: GroupBlock) -> Whitened:
        p, gradients = self.kernel.probability_gradients(theta, block.points)
        p, repeats = p.reshape(block.counts.shape), block.counts.sum(axis=0)
        scale = divided(np.sqrt(block.weights)[:, None], np.sqrt(repeats * p))
        both = np.empty((*repeats.shape, len(p), self.basis.shape[1] + 1))
        by_category = both.transpose(2, 0, 1, 3)
        by_category[..., :-1] = (gradients @ self.basis).reshape(*p.shape, -1)
        by_category[..., :-1] *= (scale * repeats)[..., None]
        by_category[..., -1] = scale * (block.counts - repeats * p)
        both = both.reshape(len(repeats), -1, both.shape[-1])
        if np.isnan(p).any() or block.counts[p == 0].any():
            both[:] = np.nan
        elif self.association.pattern.any():
            _whiten(self._correlation(p, repeats, block.visits), both)
        return Whitened(both[..., :-1], both[..., -1])

    def _correlation(self, p: Array, repeats: Array, visits: Array) -> Array:
        """The lower triangle of each group's working matrix, (g, m·J, m·J)."""
        size, n_groups, m = p.shape
        # A unit of several rows makes pairs with itself.
        one, other = np.tril_indices(m, 0 if repeats.max() > 1 else -1)
        matrix = np.zeros((n_groups, m, size, m, size))
        if len(one):
            rows, columns = (p[:, :, units].reshape(size, -1) for units in (one, other))
            pair = visits[:, one].ravel(), visits[:, other].ravel()
            tables = joint_tables(self.association.interaction(*pair), rows, columns)
            tables -= rows[:, None] * columns
            pairs = np.sqrt(repeats[:, one] * repeats[:, other]) - (one == other)
            tables *= divided(pairs.ravel(), np.sqrt(rows))[:, None]
            tables *= divided(np.ones(1), np.sqrt(columns))
            matrix[:, one, :, other] = tables.reshape(size, size, n_groups, -1).transpose(
                3, 2, 0, 1
            )
        matrix.reshape(n_groups, -1)[:, :: m * size + 1] += 1.0
        return matrix.reshape(n_groups, m * size, m * size)


def _whiten(matrices: Array, values: Array) -> None:
    """Divide each group's values, in place, by the Cholesky factor of its lower triangle."""
    try:
        if matrices.shape[1] > _WIDE:
            for matrix, own in zip(matrices, values, strict=True):
                upper = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)[0]
                own[:] = linalg.solve_triangular(upper, own, "T", check_finite=False)
            return
        factors = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        raise IndefiniteCovariance from None
    for i in range(factors.shape[1]):  # NumPy has no triangular solver for many matrices
        values[:, i] -= (factors[:, i, None, :i] @ values[:, :i])[:, 0]
        values[:, i] /= factors[:, i, i, None]
