"""Standard errors of functions of slopes and thresholds, without their covariance matrix.

The thresholds' error has two parts: one follows that of the slopes, and the other is their own,
which they would have if the slopes were known. That one takes a tridiagonal solution a function.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse, special

from mvglm.arrays import Array, slices
from mvglm.inference.estimates import Estimates
from mvglm.inference.variance import Covariance, Sandwich
from mvglm.regression.continuous.specification import ContinuousSpec

AT_ONCE = 2**20  # numbers
# With a sandwich, each threshold's own variance takes a pass over the rows. Past this many numbers
# that is done for some of them, and the ratio to the model's variance is interpolated.
_MOST_EXACT = 2**24
_FEWEST_EXACT = 200


class Uncertainty:
    """Gradients come in two parts: by the slopes (m, k), and by the thresholds (m, K)."""

    def __init__(self, estimates: Estimates[ContinuousSpec]) -> None:
        spec, groups = estimates.spec, estimates.variance.groups
        solution, self.covariance = spec.solution(estimates.optimum), estimates.covariance
        self.solver, self.drift, rows = solution.solver, solution.drift, solution.rows
        self.size, self.scores = len(rows), None
        if not isinstance(estimates.variance, Sandwich):
            return
        # Adds up the rows of each independent unit.
        units = sparse.diags_array(np.sqrt(rows.weights if rows.squares is None else rows.squares))
        if groups is not None:
            ids, distinct = pd.factorize(spec.cluster_ids(groups))
            weights = rows.weights * np.sqrt(len(distinct) / (len(distinct) - 1))
            units = sparse.csr_array((weights, (ids, rows.positions)))
        self.scores = units @ solution.intervals.spread(solution.terms.scores).T
        self.influences = units @ solution.scores(rows) @ estimates.model_based

    def _own(self, by_thresholds: Array) -> Array:
        """Deviations (r, m), whose products are the covariances of the own parts."""
        if self.scores is None:
            return self.solver.whitened(by_thresholds).T
        return self.scores @ self.solver.solve(by_thresholds).T

    @cached_property
    def _cross(self) -> Array:
        """The covariances of the slopes with the own parts, (k, K)."""
        if self.scores is None:
            return np.zeros_like(self.drift)
        return self.solver.solve((self.scores.T @ self.influences).T)

    def parts(self, by_thresholds: Array) -> Array:
        """What `std_errors` needs of some functions, (m, 1 + 2k). It is smooth where they are."""
        own = (self._own(by_thresholds) ** 2).sum(axis=0)
        return np.c_[own, by_thresholds @ self.drift.T, by_thresholds @ self._cross.T]

    @cached_property
    def of_thresholds(self) -> Array:
        """The `parts` of each threshold."""
        own = self.solver.inverse_diagonal()
        if self.scores is not None:
            places, most = (
                np.arange(count := len(own)),
                max(_MOST_EXACT // self.size, _FEWEST_EXACT),
            )
            exact = places
            if count > most:  # more of them in the tails
                shares = special.expit(np.linspace(-1, 1, most) * np.log(2 * count))
                exact = np.unique(np.rint(shares * (count - 1)))
            measured = [
                (self._own(1.0 * (exact[some, None] == places)) ** 2).sum(axis=0)
                for some in slices(len(exact), AT_ONCE // self.size)
            ]
            own = own * np.interp(places, exact, np.concatenate(measured) / own[exact.astype(int)])
        return np.c_[own, self.drift.T, self._cross.T]

    def std_errors(self, by_slopes: Array, parts: Array) -> Array:
        drift, cross = np.hsplit(parts[:, 1:], 2)
        total = by_slopes + drift
        of_slopes = self.covariance.std_errors(total) ** 2
        return np.sqrt(np.maximum(of_slopes + 2 * (total * cross).sum(axis=1) + parts[:, 0], 0.0))

    def compressed(self, values: Array) -> tuple[Array, Covariance]:
        """Values with both gradients, in at most one further parameter for each of them."""
        k = len(self.drift)
        by_thresholds = np.nan_to_num(values[:, 1 + k :])
        own = self._own(by_thresholds)
        of_slopes = np.zeros((len(own), k)) if self.scores is None else self.influences
        of_slopes, own = np.hsplit(np.linalg.qr(np.hstack([of_slopes, own]), "r"), [k])
        total = values[:, 1 : 1 + k] + by_thresholds @ self.drift.T
        return np.c_[values[:, 0], total, own.T], self.covariance.widened(of_slopes)
