"""The thresholds that fit best at given slopes.

A row lies between two neighbouring thresholds, so their information is tridiagonal, and a Newton
step costs a pass over the rows.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from mvglm.arrays import Array
from mvglm.core.information import Information
from mvglm.core.kernel import DIVERGES, INFEASIBLE, Sums
from mvglm.core.newton import Objective, Status, StoppingRule, newton
from mvglm.regression.links import Link

_MAXITER = 100
# Of the range of the linear predictor.
_FIRST_WIDTH = 16
_WIDEST = 1e7


def _factored(diagonal: Array, beside: Array) -> tuple[Array, Array, int]:
    """D and the band of L in LDL′, and whether that failed. SciPy takes no empty band."""
    return lapack.dpttrf(diagonal, beside if len(beside) else np.zeros(1))


@dataclass(frozen=True)
class Tridiagonal(Information):
    """Its ``matrix`` has the diagonal, and below it the band beside that, ending in a zero."""

    @cached_property
    def _factor(self) -> tuple[Array, Array, int]:
        return _factored(self.matrix[0], self.matrix[1, :-1])

    @property
    def is_definite(self) -> bool:
        return not self._factor[2]

    def solve(self, rows: Array) -> Array:
        if not (self.is_definite and rows.size):
            return np.full(rows.shape, np.nan)
        return lapack.dpttrs(*self._factor[:2], rows.T)[0].T

    def ascent_step(self, score: Array, llf: float) -> Array:
        return self.solve(score)

    def whitened(self, rows: Array) -> Array:
        """Rows whose products are the covariances of these linear functions, (m, K)."""
        solved, (pivots, band, _) = self.solve(rows), self._factor
        solved[:, :-1] += band[: len(pivots) - 1] * solved[:, 1:]
        return solved * np.sqrt(pivots)

    def inverse_diagonal(self) -> Array:
        """From the pivots of elimination in both directions."""
        diagonal, beside = self.matrix[0], self.matrix[1, :-1]
        backwards = _factored(diagonal[::-1], beside[::-1])[0][::-1]
        return 1 / (self._factor[0] + backwards - diagonal)


@dataclass(frozen=True)
class _BandedSums(Sums):
    @cached_property
    def solver(self) -> Tridiagonal:
        return Tridiagonal(self.information)


class RowTerms(NamedTuple):
    """Each row's log-probability, and at its lower and its upper end, (2, n):"""

    log_p: Array
    ratios: Array  # f / p
    slopes: Array  # f′ / f

    @property
    def scores(self) -> Array:
        """By the two thresholds. Their sum is the score of the linear predictor."""
        return self.ratios * [[-1.0], [1.0]]

    @property
    def border(self) -> Array:
        """The information between the linear predictor and the two thresholds."""
        return self.scores * (self.ratios[1] - self.ratios[0] - self.slopes)


class Intervals:
    """The rows' linear predictors, each between two of K thresholds or an infinite end."""

    def __init__(self, link: Link, y: Array, eta: Array, weights: Array) -> None:
        """``y`` rises, and skips no code."""
        self.link, self.y, self.eta, self.weights = link, y, eta, weights
        self.count, self.ends = int(y[-1]), np.array([y, y + 1])  # among −∞, the thresholds and ∞

    def open_along(self, drift: Array) -> None:
        """Take the limit in which the linear predictors move on by ``drift``, without end."""
        starts = np.flatnonzero(np.diff(self.y, prepend=-1))
        least, most = np.minimum.reduceat(drift, starts), np.maximum.reduceat(drift, starts)
        between = np.pad((least[:-1] + most[1:]) / 2, 1)
        self.ends[0, drift < between[self.y] - DIVERGES] = 0
        self.ends[1, drift > between[self.y + 1] + DIVERGES] = self.count + 1

    def bounds(self, thresholds: Array) -> Array:
        return np.concatenate([[-np.inf], thresholds, [np.inf]])[self.ends] + self.eta

    def terms(self, thresholds: Array) -> RowTerms:
        return RowTerms(*self.link.interval(self.bounds(thresholds)))

    def spread(self, values: Array) -> Any:
        """The sparse (K, n) with each row's two values, (2, n), at its thresholds."""
        size = len(self.y)
        columns = values.T.ravel(), self.ends.T.ravel(), 2 * np.arange(size + 1)
        return sparse.csc_array(columns, (self.count + 2, size))[1:-1]

    def _totals(self, values: Array) -> Array:
        return np.bincount(self.ends.ravel(), values.ravel(), self.count + 2)[1:-1]

    def information(self, terms: RowTerms) -> Array:
        """As `Tridiagonal` holds it."""
        scores = terms.scores
        weighted = scores * self.weights
        diagonal = self._totals(weighted * (scores - terms.slopes))
        diagonal[diagonal == 0] = 1.0  # in a limit, a threshold may bound no row
        return np.array([diagonal, np.bincount(self.y, weighted[0] * scores[1])[1:]])

    def _sums(self, thresholds: Array, order: int) -> Sums:
        return self._sums_of(self.terms(thresholds), order)

    def _sums_of(self, terms: RowTerms, order: int) -> Sums:
        if not np.isfinite(llf := float(self.weights @ terms.log_p)):
            return INFEASIBLE
        if not order:
            return Sums(llf)
        sums = _BandedSums(llf, self._totals(terms.scores * self.weights), self.information(terms))
        # The matrix is definite if its rows have positive sums. Heavy tails make some negative.
        for share in (0.01, 0.1, 0.3, 1.0):
            if sums.solver.is_definite:
                break
            lacking = np.maximum(-self._totals(terms.border * self.weights), 0.0)
            raised = sums.information + np.outer([share, 0.0], lacking + 1e-9 * self.weights.mean())
            sums = replace(sums, information=raised)
        return sums

    def _scaled(self, factor: float) -> Self:
        scaled, centre = copy(self), self.eta.mean()
        scaled.eta = centre + factor * (self.eta - centre)
        return scaled

    @np.errstate(all="ignore")
    def best(self) -> Array:
        """The thresholds of the highest likelihood; NaN if the search fails.

        They are known where all rows have the same predictor, and are followed from there as its
        spread grows. A search that starts farther off takes many short steps.
        """
        totals = np.bincount(self.y, self.weights / self.weights.sum())
        below, above = np.cumsum(totals)[:-1], np.cumsum(totals[::-1])[-2::-1]
        thresholds, reached = self.link.quantile(below, above) - self.eta.mean(), 0.0
        width, centred = np.ptp(self.eta), self.eta - self.eta.mean()
        while reached < 1 and width < _WIDEST:
            terms = self._scaled(reached).terms(thresholds)
            if not (sums := self._sums_of(terms, 2)).is_finite:
                break
            further = min(max(2 * reached, _FIRST_WIDTH / width), 1)
            pull = self._totals(terms.border * self.weights * centred)
            step = _bent(thresholds, sums, sums.solver.solve(pull) * (reached - further))
            rule = _InOrder((1e-8 if further == 1 else 0.1) * self.weights.mean())
            search = newton(self._scaled(further)._sums, thresholds + step, _MAXITER, rule)
            if further == 1 and search.converged:
                return search.theta
            thresholds, reached = search.theta - search.step * search.converged, further
        return np.nan * thresholds


def _bent(thresholds: Array, sums: Sums, step: Array) -> Array:
    """The step with each gap g, which enters as log g − c·g, narrowed to the maximum of that.

    Otherwise the worst of many gaps would shorten the step of all the others.
    """
    change = np.minimum(np.diff(step), 0.0) * (sums.information[1, :-1] != 0)
    kept = np.where(change < 0, change**2 / (np.diff(thresholds) - change), 0.0)
    widening = np.append(0.0, np.cumsum(kept))
    return step + widening - widening[len(widening) // 2]


@dataclass
class _InOrder(StoppingRule[Sums]):
    """Steps that keep the thresholds in order. The last one squares what error is left."""

    least_gain: float

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        return Status.CONVERGED if step @ sums.score <= self.least_gain else None

    def advance(
        self, objective: Objective[Sums], theta: Array, sums: Sums, step: Array
    ) -> tuple[Array, Sums] | Status:
        bent = _bent(theta, sums, step)
        return super().advance(objective, theta, sums, bent if bent @ sums.score > 0 else step)
