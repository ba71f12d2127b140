"""The association of the categories with the covariates, whose largest root the model fits.

For weak effects, the standardised slopes of the baseline-category model are independent normal
variables. The stereotype model's gain in 2·llf is then the square of their largest singular value
(Haberman, 1981). That gives the search its starts, and likelihood ratios their distribution.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from mvglm.arrays import Array, slices, sums_by
from mvglm.core.problem import Problem
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.inference.distributions import Reference, adjusted_f
from mvglm.regression.kernel import RowBlock
from mvglm.regression.stereotype.kernel import StereotypeKernel

DRAWS = 19_999


class Directions(NamedTuple):
    """Orthonormal bases of the scores and the slopes that a model allows, up to their unit."""

    scores: Array  # (q, r)
    slopes: Array  # (p, s)

    @classmethod
    def of(cls, kernel: StereotypeKernel, space: Subspace) -> Self:
        vectors = np.c_[space.shift, space.basis]
        scores = kernel.free @ vectors[kernel.n_linear :]
        scores[:, 0] += kernel.loadings
        return cls(_span(scores), _span(vectors[kernel.n_equations : kernel.n_linear]))

    @property
    def shape(self) -> tuple[int, int]:
        return self.scores.shape[1], self.slopes.shape[1]


def _span(vectors: Array) -> Array:
    return span_and_complement(vectors[:, np.linalg.norm(vectors, axis=0) > 1e-9])[0]


def category_sums(problem: Problem[StereotypeKernel]) -> Array:
    """Each category's sums of the working columns, (J, 1 + p). The first is its weight."""
    return problem.blocks.total(partial(_sums, problem.kernel.n_equations + 1))


def _sums(n_categories: int, block: RowBlock) -> Array:
    return sums_by(block.y, (block.x * block.weights).T, n_categories)


def canonical(sums: Array, directions: Directions) -> tuple[Array, Array, Array]:
    """The scores (q, m) and slopes (p, m) of each canonical correlation, and their z statistics.

    The scores are scaled so that z times the slopes is one step of Fisher scoring.
    """
    totals, basis = sums[:-1, 0], directions.scores
    shares = totals / sums[:, 0].sum()
    variance = basis.T @ (np.diag(totals) - np.outer(totals, shares)) @ basis
    values, vectors = np.linalg.eigh(variance)
    basis = basis @ vectors / np.sqrt(values.clip(1e-12 * sums[:, 0].sum()))
    centred = sums[:-1, 1:] - np.outer(shares, sums[:, 1:].sum(axis=0))
    left, z, right = linalg.svd(basis.T @ centred @ directions.slopes, full_matrices=False)
    return basis @ left, directions.slopes @ right.T, z


def bootstrap_pvalue(
    statistic: float, roots: Array, kept: tuple[int, int], shape: tuple[int, int], df_denom: float
) -> float:
    """Of the rise in the largest squared singular value, as a matrix grows from ``kept``.

    The part that is kept has the singular values ``roots``, and the new entries are standard
    normal. Holding that part as observed makes the test valid however weak the remaining effects
    are, as in Moreira (2003). A finite ``df_denom`` is that of an estimated dispersion.
    """
    (rows, columns), (r, s), m = shape, kept, len(roots)
    # The rise is at most the new entries' sum of squares. That serves beyond the draws' reach.
    new = rows * columns - r * s
    bound = adjusted_f(statistic, new, Reference(df_denom, whole_matrix=False))[2]
    if not bound > 1 / (DRAWS + 1):
        return bound
    # Lines of zeros do not matter.
    if rows == r:
        columns, s = columns - s + m, m
    elif columns == s:
        rows, r = rows - r + m, m
    rng, beyond = np.random.default_rng(0), 0
    for some in slices(DRAWS, 1 + 2**20 // (rows * columns)):
        drawn = rng.standard_normal((len(range(DRAWS)[some]), rows, columns))
        drawn[:, :r, :s] = 0.0
        drawn[:, range(m), range(m)] = roots
        drawn = drawn if rows <= columns else drawn.swapaxes(1, 2)
        rises = np.linalg.eigvalsh(drawn @ drawn.swapaxes(1, 2))[:, -1] - roots.max(initial=0) ** 2
        if np.isfinite(df_denom):
            rises *= df_denom / rng.chisquare(df_denom, len(rises))
        beyond += int((rises >= statistic).sum())
    return min((beyond + 1) / (DRAWS + 1), bound)
