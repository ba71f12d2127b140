"""The default prior of a regression.

It speaks only of the predictors at the rows of the data, through the working columns, which are
centred and orthonormal. So it is the same in any units, origin or coding of the covariates.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

from mvglm.arrays import Array, sums_by
from mvglm.bayes.joint import SLOPE_SD
from mvglm.data.table import Column, patterns
from mvglm.regression.data.cells import Cells
from mvglm.regression.specification import RegressionSpec

_INTERCEPT_SD, _LEVELS_SD, _LOG_SCALE_SD = 5.0, 5.0, 0.5


class DefaultPrior:
    """Zellner's prior, narrowed for the levels of factors.

    A rare level has a small sd, so Zellner's alone would leave its coefficient almost free, and an
    empty cell there would get a probability of nearly 0.
    """

    def __init__(self, spec: RegressionSpec, cells: Cells) -> None:
        self.spec, kernel, design = spec, spec.kernel, spec.encoder.location.design
        self.constant = spec.constant * spec.has_constant
        own = np.eye(kernel.n_own) / SLOPE_SD**2
        own -= np.outer(self.constant, self.constant) * (SLOPE_SD**-2 - _INTERCEPT_SD**-2)
        self.precisions = own, np.eye(kernel.n_shared) / SLOPE_SD**2
        values = {factor.code: factor.values(cells.table) for factor in design.factors}
        discrete = {f.code for f in design.factors if f.levels or _has_two_values(values[f.code])}
        terms = {
            name: {*codes} for name, codes in design.terms.items() if codes and {*codes} <= discrete
        }
        self.has_factors = bool(terms)
        for name, codes in terms.items():
            is_own = name in spec.own_terms
            if any(codes < more and is_own <= (n in spec.own_terms) for n, more in terms.items()):
                continue  # an interaction's cells cover its margins
            means = _level_means(
                spec, cells, patterns((values[c] for c in sorted(codes)), len(cells))[0]
            )
            means = np.split(means - means.mean(axis=0), [kernel.n_own], axis=1)[not is_own]
            self.precisions[not is_own][:] += means.T @ means * 2 / _LEVELS_SD**2

    def moments(self, mean_offset: float) -> tuple[Array, Array]:
        """The mean of θ, and a square root of its covariance."""
        spec, kernel, q = self.spec, self.spec.kernel, self.spec.kernel.n_equations
        own, shared = (np.linalg.inv(np.linalg.cholesky(one)).T for one in self.precisions)
        # A nominal model's categories are alike, so that ref= changes no probability.
        alike = np.linalg.cholesky((np.eye(q) + 1) / 2)
        equations = np.linalg.inv(spec.contrasts) if spec.family.ordinal else alike
        mean = np.outer(-mean_offset * kernel.loadings, self.constant).ravel()
        parts = np.kron(equations, own), shared, _LOG_SCALE_SD * np.eye(kernel.n_scale)
        return np.pad(mean, (0, kernel.n_params - len(mean))), linalg.block_diag(*parts)

    def in_words(self) -> str:
        kernel, has_constant = self.spec.kernel, self.spec.has_constant
        has_slopes = kernel.n_linear > kernel.n_equations * has_constant
        parts = {
            f"N(0, {_INTERCEPT_SD:g}²) for the predictor at the covariates' means": has_constant,
            f"N(0, {SLOPE_SD:g}²) for its change over one sd of the covariates": has_slopes,
            f"N(0, {_LEVELS_SD:g}²) for its difference between two levels": self.has_factors,
            f"N(0, {_LOG_SCALE_SD:g}²) for the log scale's change over one sd": kernel.n_scale,
        }
        return f"{'; '.join(words for words, applies in parts.items() if applies)}."


def _has_two_values(values: Column) -> bool:
    """Such a number is a factor, in whatever units."""
    return np.asarray(values).size == len(values) and len(np.unique(np.asarray(values))) == 2


def _level_means(spec: RegressionSpec, cells: Cells, level: Array) -> Array:
    """Of the own and the shared working columns, (levels, a + p)."""
    count, used = level.max() + 1, spec.kernel.n_own + spec.kernel.n_shared
    sums = sum(
        sums_by(level[rows], (block.x[:used] * cells.weights[rows]).T, count)
        for rows, block in spec.encoder.point_blocks(cells.table)
    )
    return sums / np.bincount(level, cells.weights)[:, None]
