"""The likelihood of the slopes, with the thresholds profiled out.

Its maximum, its ratios and the inverse of its information are those of the whole likelihood, so
all inference on slopes goes on without a parameter for each threshold. The information is the
Schur complement of the thresholds' tridiagonal block.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import INFEASIBLE, Block, Kernel, Sums
from mvglm.regression.continuous.nodes import Nodes
from mvglm.regression.continuous.thresholds import Intervals, RowTerms, Tridiagonal
from mvglm.regression.links import Link


@dataclass(frozen=True, kw_only=True)
class RankedRows(Block):
    """Rows in the order of their responses. They share the thresholds, so one block has all."""

    x: Array  # (k, n)
    y: Array
    offset: Array
    positions: Array  # among all the rows

    def intervals(self, link: Link, theta: Array) -> Intervals:
        """With a threshold between the values that occur here."""
        codes = np.cumsum(np.diff(self.y, prepend=self.y[0]) > 0)
        return Intervals(link, codes, theta @ self.x + self.offset, self.weights)


@dataclass(frozen=True)
class Solution:
    """The best thresholds at some slopes, and the derivatives there."""

    rows: RankedRows
    intervals: Intervals
    thresholds: Array

    @cached_property
    @np.errstate(all="ignore")
    def terms(self) -> RowTerms:
        return self.intervals.terms(self.thresholds)

    @cached_property
    def solver(self) -> Tridiagonal:
        """The information of the thresholds, were the slopes known."""
        return Tridiagonal(self.intervals.information(self.terms))

    @cached_property
    def border(self) -> Array:
        """The information between slopes and thresholds, (k, K)."""
        return (self.intervals.spread(self.terms.border * self.rows.weights) @ self.rows.x.T).T

    @cached_property
    def drift(self) -> Array:
        """How the thresholds follow the slopes, (k, K)."""
        return -self.solver.solve(self.border)

    def sums(self, order: int) -> Sums:
        x, weights, terms = self.rows.x, self.rows.weights, self.terms
        if not np.isfinite(llf := float(weights @ terms.log_p)):
            return INFEASIBLE
        if not order:
            return Sums(llf)
        score = x @ (weights * terms.scores.sum(axis=0))
        if order == 1:
            return Sums(llf, score)
        information = x * (weights * terms.border.sum(axis=0)) @ x.T + self.drift @ self.border.T
        return Sums(llf, score, (information + information.T) / 2)

    def scores(self, rows: RankedRows) -> Array:
        """The efficient scores of any of its rows, (n, k)."""
        at = rows.positions
        scores, ends = self.terms.scores[:, at], self.intervals.ends[:, at] - 1
        # An infinite end has no score, so any threshold will do for it.
        lower, upper = (self.drift.take(end, 1, mode="clip") for end in ends)
        return (rows.x * scores.sum(axis=0) + lower * scores[0] + upper * scores[1]).T

    @np.errstate(all="ignore")
    def expected_information(self) -> Array:
        """It has the same structure, and each row enters it through its linear predictor."""
        x, link, count = self.rows.x, self.intervals.link, len(self.thresholds)
        nodes, padded = Nodes.of(self.intervals.eta), np.r_[-np.inf, self.thresholds, np.inf]
        weights = nodes.weights.T * self.rows.weights
        bands, borders, own = np.zeros((2, count)), np.zeros((len(x), count)), []
        for eta, weight, columns in zip(
            nodes.places, weights.sum(axis=1), weights @ x.T, strict=True
        ):
            log_p, ratios, _ = link.interval(np.array([padded[:-1], padded[1:]]) + eta)
            p = np.nan_to_num(np.exp(log_p))
            lower, upper = np.where(p > 0, ratios, 0.0)
            shift = upper - lower
            bands[0] += weight * ((p * upper**2)[:-1] + (p * lower**2)[1:])
            bands[1] -= weight * (p * upper * lower)[1:]
            borders += np.outer(columns, (p * shift * upper)[:-1] - (p * shift * lower)[1:])
            own.append(p @ shift**2)
        return x * (own @ weights) @ x.T - Tridiagonal(bands).solve(borders) @ borders.T


@dataclass(frozen=True, kw_only=True)
class ProfileKernel(Kernel):
    """Its margins are those of pairs of rows, and have a kernel of their own."""

    link: Link
    n_slopes: int
    whole: Callable[[], Solution] | None = None  # at a fit, for the scores of some of its rows

    @property
    def n_params(self) -> int:
        return self.n_slopes

    @property
    def n_linear(self) -> int:
        return 0

    @property
    def concave(self) -> bool:
        return self.link.log_concave

    def solved(self, theta: Array, block: RankedRows) -> Solution:
        intervals = block.intervals(self.link, theta)
        if self.direction is not None:
            intervals.open_along(self.direction @ block.x)
        return Solution(block, intervals, intervals.best())

    def sums(self, theta: Array, block: RankedRows, order: int) -> Sums:
        if block.y[0] == block.y[-1]:  # a subsample may have one value, which tells nothing
            return INFEASIBLE
        return self.solved(theta, block).sums(order)

    def scores(self, theta: Array, block: RankedRows) -> Array:
        assert self.whole is not None
        return self.whole().scores(block)

    def expected_information(self, theta: Array, block: RankedRows) -> Array:
        """In a limit, where rows differ in more than their predictors, the observed stands in."""
        solution = self.solved(theta, block)
        if self.direction is not None:
            return solution.sums(2).information
        return solution.expected_information()

    def margins(self, direction: Array, block: Block) -> Array:
        return np.empty((0, len(block)))

    def margin_rows(self, block: Block) -> Array:
        return np.empty((0, len(block), 0))
