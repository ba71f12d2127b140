"""The fitted distribution of a measurement, as a function of the linear predictor."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.inference.capabilities import Need, require
from mvglm.inference.distributions import critical_value
from mvglm.inference.estimates import Estimates
from mvglm.inference.predictor import probability_intervals
from mvglm.regression.continuous.measures import TIED, Measure
from mvglm.regression.continuous.nodes import Nodes
from mvglm.regression.continuous.specification import ContinuousSpec
from mvglm.regression.continuous.uncertainty import AT_ONCE, Uncertainty


class Distribution:
    """P(Y ≤ the j-th value) = F(threshold j + η). Rows come as η (n,) and their columns (k, n)."""

    def __init__(self, estimates: Estimates[ContinuousSpec]) -> None:
        spec, self.estimates = estimates.spec, estimates
        self.link, self.values, self.gaps = spec.link, spec.values, np.diff(spec.values)
        self.thresholds = estimates.learnt.recall(
            "thresholds", lambda: spec.solution(estimates.optimum).thresholds
        )
        self.padded = np.r_[-np.inf, self.thresholds, np.inf]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        why = "The thresholds' covariance would give the rows away. predict() needs none."
        require(self.estimates, Need.ROWS, "An interval that rests on the thresholds", why)
        return Uncertainty(self.estimates)

    def predict(self, measure: Measure, eta: Array) -> Array:
        """(Q, n)."""
        if measure.which == "mean":
            nodes = Nodes.of(eta)
            return self.values[:1] + (nodes.weights @ self._means(nodes.places)[:, :1]).T
        if measure.which == "quantile":
            return self.inverse(self._targets(measure, eta))
        return self._probabilities(measure, eta)[0]

    def with_intervals(
        self, measure: Measure, eta: Array, x: Array, alpha: float
    ) -> dict[str, Array]:
        """The columns of a table, each (Q, n)."""
        df, uncertainty = self.estimates.df_inference, self.uncertainty
        if measure.which == "quantile":
            targets, _, errors, slopes = self._quantiles(measure, eta, x)
            reach = critical_value(alpha, df) * errors
            lower, upper = self.inverse(targets - reach), self.inverse(targets + reach)
            found = {"estimate": self.inverse(targets), "std_err": slopes * errors}
            return found | {"lower": lower, "upper": upper}
        if measure.which == "mean":
            nodes = Nodes.of(eta)
            rise, rest, slopes = (nodes.weights @ self._means(nodes.places)).T
            parts = [
                uncertainty.parts(-self.gaps * (self._nodes.weights @ f.T).T)
                for _, (_, _, f) in self._at_nodes(nodes.places, len(self.gaps))
            ]
            errors = uncertainty.std_errors((slopes * x).T, nodes.weights @ np.vstack(parts))
            distances = np.maximum([rise, rest, errors], 0.0)[:, None]
        else:
            rise, rest, slopes = self._probabilities(measure, eta)
            places = np.broadcast_to(measure.places[:, None], rise.shape)
            distances = np.array([rise, rest, np.abs(slopes) * self._errors(places, x)])
        return probability_intervals(distances, alpha, df, measure.bounds)

    def totals(self, measure: Measure, eta: Array, x: Array, weights: Array) -> Array:
        """Weighted sums, with their gradients by the slopes and the thresholds: (Q, 1 + k + K)."""
        count = len(self.thresholds)
        if measure.which == "mean":
            nodes = Nodes.of(eta)
            rise, _, slopes = (nodes.weights @ self._means(nodes.places)).T
            values, slopes, shares = (
                self.values[0] + rise[None],
                slopes[None],
                weights @ nodes.weights,
            )
            densities = sum(shares[some] @ f for some, (_, _, f) in self._at_nodes(nodes.places))
            by_thresholds = [-self.gaps * (self._nodes.weights @ densities)]
        else:
            if measure.which == "quantile":
                targets, places, _, slopes = self._quantiles(measure, eta, x)
                values, slopes = self.inverse(targets), -slopes
            else:
                values, _, slopes = self._probabilities(measure, eta)
                places = np.broadcast_to(measure.places.clip(0, count - 1)[:, None], values.shape)
            pairs = zip(places, slopes * weights, strict=True)
            by_thresholds = [np.bincount(*pair, count) for pair in pairs]
        return np.c_[values @ weights, slopes * weights @ x.T, by_thresholds]

    def _errors(self, places: Array, x: Array) -> Array:
        """Of threshold + η, for the thresholds at ``places`` (Q, n)."""
        uncertainty, parts = self.uncertainty, self.uncertainty.of_thresholds
        return np.array(
            [uncertainty.std_errors(x.T, parts.take(at, 0, mode="clip")) for at in places]
        )

    # Probabilities

    @np.errstate(all="ignore")
    def _probabilities(self, measure: Measure, eta: Array) -> tuple[Array, Array, Array]:
        """With their complements, and their derivatives by η."""
        log_below, log_above, log_f, _ = self.link.tails(
            self.padded[measure.places + 1, None] + eta
        )
        below, above, f = np.exp([log_below, log_above, log_f])
        return (below, above, f) if measure.which == "cumulative" else (above, below, -f)

    # The mean is the least value, plus each gap between values times the chance of passing it.

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes.of(self.thresholds)

    def _at_nodes(self, etas: Array, width: int = 0) -> Iterator[tuple[slice, tuple[Array, ...]]]:
        """F, 1 − F and f, for a few predictors at a time and the nodes of the thresholds."""
        places = self._nodes.places
        for some in slices(len(etas), AT_ONCE // max(len(places), width)):
            with np.errstate(all="ignore"):
                values = self.link.values(etas[some, None] + places)[:3]
            yield some, values

    def _means(self, etas: Array) -> Array:
        """Their distances from both ends, and their derivatives: (n, 3)."""
        gaps, out = self.gaps @ self._nodes.weights, np.empty((len(etas), 3))
        for some, (below, above, f) in self._at_nodes(etas):
            out[some] = np.c_[above @ gaps, below @ gaps, -f @ gaps]
        return out

    # Quantiles

    def _targets(self, measure: Measure, eta: Array) -> Array:
        """How high a threshold must be to reach each share, (Q, n)."""
        shares = np.array(measure.points)
        return self.link.quantile(shares, 1 - shares)[:, None] - eta - TIED

    def inverse(self, targets: Array) -> Array:
        """The smallest value whose threshold is so high."""
        found = self.values[np.searchsorted(self.thresholds, targets)]
        return np.where(np.isnan(targets + self.thresholds[0]), np.nan, found)

    def _quantiles(self, measure: Measure, eta: Array, x: Array) -> tuple[Array, ...]:
        """The targets, their thresholds and standard errors, and the slopes of `inverse` there.

        It rises in steps, so its slope is taken across the 95% interval (Woodruff, 1952).
        """
        targets = self._targets(measure, eta)
        places = np.searchsorted(self.thresholds[:-1], targets)
        errors = self._errors(places, x)
        reach = self.estimates.critical_value(0.05) * errors
        slopes = (self.inverse(targets + reach) - self.inverse(targets - reach)) / (2 * reach)
        return targets, places, errors, slopes
