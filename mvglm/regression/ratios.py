"""Ratios: how q = J − 1 linear predictors η (q, n) give J category probabilities.

``drift`` is None, or the predictors of a direction to infinity; the result is then the limit
along that direction. The adjacent-category model needs no ratio of its own: it is `Baseline`
with the shared slopes multiplied by each category's distance from the last.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mvglm.arrays import Array, softmax
from mvglm.core.kernel import DIVERGES, vanishing
from mvglm.regression.active_equations import (
    ActiveEquations,
    Bands,
    BoundingEquations,
    EveryEquation,
)
from mvglm.regression.links import Link

# Below this, no odds overflow and no probability underflows, so the utilities need no shift.
_SAFE_EXPONENT = 300


class Local(NamedTuple):
    """log P(Y = y) of each row, and its derivatives by the active equations' predictors."""

    log_p: Array  # (n,)
    first: Array  # (s, n); may be empty at order 0
    curvature: Bands  # minus the second derivatives; empty below order 2


class Ratio(ABC):
    """A map from linear predictors to probabilities."""

    wants_sorted_rows = False

    @property
    def concave(self) -> bool:
        """Whether log P(Y = y) is concave in the predictors."""
        return True

    def active_equations(self, y: Array, n_equations: int) -> ActiveEquations:
        """The equations that rows with these responses involve."""
        return EveryEquation()

    def for_sampling(self) -> Self:
        """The same, perhaps faster: it is asked for no limit, and needs fewer digits."""
        return self

    @abstractmethod
    def work_per_row(self, n_equations: int) -> int:
        """About how many numbers `local` holds for a row; it sets the size of blocks."""

    @abstractmethod
    def local(self, eta: Array, drift: Array | None, y: Array, order: int) -> Local:
        """log P(Y = y) and its derivatives, from the active equations' predictors."""

    @abstractmethod
    def log_probabilities(self, eta: Array, drift: Array | None) -> Array:
        """(J, n); NaN where the predictors describe no distribution."""

    def probabilities(self, eta: Array) -> Array:
        """(J, n), for the many draws of a posterior: fast, with no limit and no logarithm."""
        return np.exp(self.log_probabilities(eta, None))

    @abstractmethod
    def predictors(self, probabilities: Array) -> Array:
        """The multivariate link: from (J, n) to (q, n)."""

    @abstractmethod
    def margins(self, eta: Array, y: Array) -> Array:
        """The margins (m, n, c) of c sets of predictors (q, n, c)."""


def with_reference(eta: Array) -> Array:
    """Utilities (J, ...): the predictors, and zero for the last category."""
    return np.concatenate([eta, np.zeros_like(eta[:1])])


class UtilityRatio(Ratio):
    """η_j is the utility of category j less that of the last."""

    def work_per_row(self, n_equations: int) -> int:
        return n_equations * (n_equations + 1) // 2

    def margins(self, eta: Array, y: Array) -> Array:
        utilities = with_reference(eta)
        return utilities[y, np.arange(len(y))] - utilities

    @staticmethod
    def utilities(eta: Array, drift: Array | None) -> Array:
        """(J, n), with -inf for a category that vanishes in the limit."""
        utilities = with_reference(eta)
        if drift is not None:
            utilities[vanishing(with_reference(drift))] = -np.inf
        return utilities


@dataclass(frozen=True)
class Baseline(UtilityRatio):
    """log(π_j / π_J) = η_j."""

    def local(self, eta: Array, drift: Array | None, y: Array, order: int) -> Local:
        observed = y.astype(np.intp) * len(y) + np.arange(len(y))
        if drift is None and max(eta.max(), -eta.min()) < _SAFE_EXPONENT:
            p = np.empty((len(eta) + 1, len(y)))
            np.exp(eta, out=p[:-1])
            p[-1] = 1.0
            p *= 1 / p.sum(axis=0)
            log_p = np.log(p.take(observed))
        else:
            logs = self.log_probabilities(eta, drift)
            p, log_p = np.exp(logs), logs.take(observed)
        if order == 0:
            return Local(log_p, np.empty(0), [])
        first = (y == np.arange(len(eta), dtype=y.dtype)[:, None]) - p[:-1]
        if order == 1:
            return Local(log_p, first, [])
        p, minus = p[:-1], -p[:-1]
        off_diagonal = [minus[:-gap] * p[gap:] for gap in range(1, len(p))]
        return Local(log_p, first, [p * (1 - p), *off_diagonal])

    def log_probabilities(self, eta: Array, drift: Array | None) -> Array:
        utilities = self.utilities(eta, drift)
        utilities -= utilities.max(axis=0)
        return utilities - np.log(np.exp(utilities).sum(axis=0))

    def probabilities(self, eta: Array) -> Array:
        return softmax(with_reference(eta))

    def predictors(self, probabilities: Array) -> Array:
        return np.log(probabilities[:-1]) - np.log(probabilities[-1])


def _at_limit(eta: Array, drift: Array | None) -> Array:
    if drift is None:
        return eta.copy()
    return np.where(np.abs(drift) > DIVERGES, np.copysign(np.inf, drift), eta)


def _above(probabilities: Array) -> Array:
    """P(Y > j), summed from the top so that small values keep their digits."""
    return np.cumsum(probabilities[:0:-1], axis=0)[::-1]


@dataclass(frozen=True)
class LinkedRatio(Ratio):
    """A ratio in which each equation is a binary model with this link."""

    link: Link

    @property
    def concave(self) -> bool:
        return self.link.log_concave


@dataclass(frozen=True)
class Cumulative(LinkedRatio):
    """P(Y ≤ j) = F(η_j)."""

    last: int  # the last category, which has no upper threshold
    wants_sorted_rows = True

    def active_equations(self, y: Array, n_equations: int) -> ActiveEquations:
        return BoundingEquations(y, n_equations)

    def work_per_row(self, n_equations: int) -> int:
        return 3

    def local(self, eta: Array, drift: Array | None, y: Array, order: int) -> Local:
        bounds = _at_limit(eta, drift)
        bounds[0, y == 0] = -np.inf
        bounds[1, y == self.last] = np.inf
        log_p, first, slope = self.link.interval(bounds)
        first[0] *= -1
        if order < 2:
            return Local(log_p, first, [])
        return Local(log_p, first, [first * (first - slope), first[:1] * first[1:]])

    def log_probabilities(self, eta: Array, drift: Array | None) -> Array:
        end = np.full_like(eta[:1], np.inf)
        bounds = np.concatenate([-end, _at_limit(eta, drift), end])
        log_p = self.link.tails(bounds).log_between()
        log_p[:, (bounds[:-1] > bounds[1:]).any(axis=0)] = np.nan
        return log_p

    def probabilities(self, eta: Array) -> Array:
        """Curves that cross, as a few draws' may outside the data, are put in order."""
        if (crossed := (eta[1:] < eta[:-1]).any(axis=0)).any():
            eta = np.where(crossed, np.sort(eta, axis=0), eta)
        below, above = self.link.values(eta)[:2]
        between = below[1:] * above[:-1] - below[:-1] * above[1:]  # accurate in both tails
        return np.concatenate([below[:1], np.abs(between), above[-1:]])

    def predictors(self, probabilities: Array) -> Array:
        return self.link.quantile(np.cumsum(probabilities[:-1], axis=0), _above(probabilities))

    def margins(self, eta: Array, y: Array) -> Array:
        # Every threshold counts, not only a row's own two: the curves must keep their order.
        return np.where(np.arange(len(eta))[:, None] >= y, 1.0, -1.0)[..., None] * eta


class Continuation(LinkedRatio):
    """P(Y = j | Y ≥ j) = F(η_j)."""

    def work_per_row(self, n_equations: int) -> int:
        return 2 * n_equations

    def local(self, eta: Array, drift: Array | None, y: Array, order: int) -> Local:
        tails = self.link.tails(_at_limit(eta, drift))
        sides = self._sides(len(eta), y)
        stages = np.where(sides > 0, tails.log_cdf, np.where(sides < 0, tails.log_sf, 0.0))
        log_p = stages.sum(axis=0)
        if order == 0:
            return Local(log_p, np.empty(0), [])
        first = sides * np.exp(tails.log_pdf - stages)
        return Local(log_p, first, [first * (first - tails.slope)] if order == 2 else [])

    def log_probabilities(self, eta: Array, drift: Array | None) -> Array:
        tails = self.link.tails(_at_limit(eta, drift))
        log_p = with_reference(tails.log_cdf)
        log_p[1:] += np.cumsum(tails.log_sf, axis=0)
        return log_p

    def predictors(self, probabilities: Array) -> Array:
        here, above = probabilities[:-1], _above(probabilities)
        return self.link.quantile(here / (here + above), above / (here + above))

    def margins(self, eta: Array, y: Array) -> Array:
        return self._sides(len(eta), y)[..., None] * eta

    @staticmethod
    def _sides(n_equations: int, y: Array) -> Array:
        """-1 at the stages that a row passes, +1 where it stops, 0 after."""
        stage = np.arange(n_equations, dtype=y.dtype)[:, None]
        return (stage == y).astype(float) - (stage < y)


@np.errstate(all="ignore")
def null_predictors(ratio: Ratio, totals: Array) -> Array:
    """Those that give each category its share, (q,); an empty one gets half the least."""
    shares = np.maximum(totals, totals[totals > 0].min() / 2)
    return ratio.predictors(shares[:, None] / shares.sum())[:, 0]
