"""How coefficients, and their ratios, are distributed over the population and for each person."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from mvglm.arrays import Array
from mvglm.errors import ModelError
from mvglm.inference.estimates import Estimates
from mvglm.likelihood.mixed import MixedKernel
from mvglm.likelihood.points import uniform_points
from mvglm.likelihood.tastes import BOUNDED, shape, shape_cdf
from mvglm.specs.mixed import MixedSpec

_VARIANCES = {"uniform": 1 / 3, "triangular": 1 / 6}  # on (−1, 1)
_COLUMNS = ["estimate", "std_err", "lower", "upper"]
_POSTERIOR_POINTS = 4096
_QUANTILE_POINTS = 2**17


class Population:
    """The coefficients in the data's units: median + η, or median · exp(η), with η = factor @ e."""

    def __init__(self, estimates: Estimates) -> None:
        assert isinstance(estimates.spec, MixedSpec)
        self.estimates, self.spec, self.random = estimates, estimates.spec, estimates.spec.random
        self.tastes = self.random.tastes
        self.variances = np.array([_VARIANCES.get(kind, 1.0) for kind in self.random.kinds])

    def factor(self, theta: Array) -> Array:
        units = np.where(self.tastes.signs != 0, 1.0, self.random.sizes)
        return self.tastes.unpack(theta)[1] / units[:, None]

    def covariance(self, theta: Array) -> Array:
        """Of η."""
        factor = self.factor(theta)
        return factor * self.variances @ factor.T

    def _with_errors(
        self, function: Callable[[Array], Array], index: pd.Index, alpha: float, step: float = 1e-6
    ) -> pd.DataFrame:
        """The delta method, by central differences."""
        theta = self.estimates.theta
        with np.errstate(all="ignore"):
            values = function(theta)
            moves = step * np.eye(len(theta))
            gradients = np.array([function(theta + m) - function(theta - m) for m in moves]).T
            errors = self.estimates.std_errors(gradients / (2 * step))
        return pd.DataFrame(self.estimates.wald_columns(values, errors, alpha), index)[_COLUMNS]

    def _moments(self, theta: Array) -> Array:
        """(d, 4): mean, median, standard deviation, and the share above zero."""
        medians, signs = self.tastes.unpack(theta)[0] / self.random.sizes, self.tastes.signs
        variance, logged = np.diag(self.covariance(theta)), signs != 0
        means = medians * np.exp(variance * logged / 2)
        deviations = np.sqrt(np.where(logged, means**2 * np.expm1(variance * logged), variance))
        reach = medians / np.sqrt(variance / self.variances)
        above = [shape_cdf(kind, e) for kind, e in zip(self.random.kinds, reach, strict=True)]
        return np.c_[means, medians, deviations, np.where(logged, signs > 0, above)]

    def moments(self, alpha: float) -> pd.DataFrame:
        statistics = ["mean", "median", "sd", "share positive"]
        index = pd.MultiIndex.from_product(
            [self.random.labels, statistics], names=["coefficient", "statistic"]
        )
        frame = self._with_errors(lambda theta: self._moments(theta).ravel(), index, alpha)
        for statistic, most in (("sd", np.inf), ("share positive", 1.0)):
            rows = index.get_level_values(1) == statistic
            frame.loc[rows, ["lower", "upper"]] = frame.loc[rows, ["lower", "upper"]].clip(0, most)
            constant = np.repeat(np.diag(self.covariance(self.estimates.theta)) < 1e-300, 4)
            frame.loc[rows & constant, _COLUMNS[1:]] = np.nan  # the delta method fails at zero
        return frame

    def correlations(self, alpha: float) -> pd.DataFrame:
        """Of η. The intervals are made on Fisher's scale, which keeps them within (−1, 1)."""
        linked, labels = self.random.linked, np.array(self.random.labels, dtype=object)
        first, second = np.nonzero(np.triu(np.outer(linked, linked), 1))

        def of_pairs(theta: Array) -> Array:
            covariance = self.covariance(theta)
            deviations = np.sqrt(np.diag(covariance))
            return covariance[first, second] / (deviations[first] * deviations[second])

        index = pd.MultiIndex.from_arrays([labels[first], labels[second]], names=["of", "with"])
        frame = self._with_errors(of_pairs, index, alpha)
        value = frame["estimate"].clip(-1 + 1e-15, 1 - 1e-15)
        for limit in ("lower", "upper"):
            frame[limit] = np.tanh(np.arctanh(value) + (frame[limit] - value) / (1 - value**2))
        frame.loc[value.abs() > 1 - 1e-9, _COLUMNS[1:]] = np.nan  # the delta method fails at ±1
        return frame

    def posterior(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each person's mean and standard deviation of each random coefficient."""
        theta, people, kernel = (
            self.estimates.theta,
            self.spec.people,
            self.estimates.problem.kernel,
        )
        assert isinstance(kernel, MixedKernel)
        kernel = replace(kernel, points=max(kernel.points, _POSTERIOR_POINTS))
        found = np.empty((2, len(people), self.tastes.dimension))
        for block in self.spec.person_blocks:
            found[:, block.number] = kernel.posterior_moments(theta, block)
        found[0] += self.tastes.unpack(theta)[0]
        means, deviations = (
            pd.DataFrame(part / self.random.sizes, people.ids, self.random.labels) for part in found
        )
        return means, deviations

    # Ratios

    def _kind(self, position: int) -> str | None:
        return self.random.kind_of.get(self.spec.parameters.labels[position])

    def may_vanish(self, position: int) -> bool:
        """Whether some people's coefficient is as near to zero as one likes."""
        kind = self._kind(position)
        if kind not in BOUNDED:
            return kind == "normal"
        median, spread = self._pair(self.estimates.theta, position, position)
        return bool(abs(median[0]) <= spread[0, 0])

    def _pair(self, theta: Array, *positions: int) -> tuple[Array, Array]:
        """The medians of two coefficients, and a triangular factor (2, 2) for their η."""
        rows = np.equal.outer(positions, self.random.positions) @ self.factor(theta)
        (first, shared), (_, second) = rows @ rows.T
        along = shared / np.sqrt(first) if first > 0 else 0.0
        factor = np.array([[np.sqrt(first), 0], [along, np.sqrt(max(second - along**2, 0))]])
        return self.random.in_medians.public(theta)[list(positions)], factor

    def ratio(
        self, numerator: int, cost: int, units: float, quantiles: Sequence[float], alpha: float
    ) -> pd.DataFrame:
        """The mean, standard deviation and quantiles of −units · numerator / cost."""
        levels = np.atleast_1d(np.asarray(quantiles, dtype=float))
        if not ((levels >= 0.001) & (levels <= 0.999)).all():
            raise ModelError(f"quantiles={quantiles!r} must lie between 0.001 and 0.999.")
        if numerator == cost:
            raise ModelError("The numerator is the cost itself. Name another coefficient.")
        kinds = [self._kind(cost) or "normal", self._kind(numerator) or "normal"]

        def variates(z: Array) -> Array:
            return np.array([shape(kind, row) for kind, row in zip(kinds, z, strict=True)])

        def ratios(medians: Array, factor: Array, e: Array) -> Array:
            below, above = (
                median * np.exp(eta) if kind.endswith("lognormal") else median + eta
                for kind, median, eta in zip(kinds, medians, factor @ e, strict=True)
            )
            return -units * above / below

        # Moments come from the trapezoid rule, since those of a lognormal lie far in its tail.
        grid = np.array(np.meshgrid(*[np.linspace(-14, 14, 281)] * 2)).reshape(2, -1)
        weights = special.softmax(-(grid**2).sum(axis=0) / 2)
        nodes = variates(grid)
        points = variates(special.ndtri(uniform_points(_QUANTILE_POINTS, 2, 0)))
        # A mean of neighbouring order statistics moves smoothly enough to be differentiated.
        windows = np.rint(_QUANTILE_POINTS * levels).astype(int)[:, None] + np.arange(-64, 64)
        has_moments, known = not self.may_vanish(cost), {}

        def statistics(theta: Array) -> Array:
            pair = self._pair(theta, cost, numerator)
            # Most parameters leave the two coefficients as they are.
            if (key := np.append(*pair).tobytes()) not in known:
                values = ratios(*pair, nodes) if has_moments else np.nan * weights
                mean = weights @ values
                middles = np.sort(ratios(*pair, points))[windows].mean(axis=1)
                known[key] = np.r_[mean, np.sqrt(weights @ (values - mean) ** 2), middles]
            return known[key]

        index = pd.Index(["mean", "sd", *(f"{100 * q:g}%" for q in levels)], name="statistic")
        frame = self._with_errors(statistics, index, alpha, step=1e-3)
        frame.loc["sd", "lower"] = np.maximum(frame.loc["sd", "lower"], 0.0)
        return (
            frame
            if np.isfinite(self.estimates.public[0][[cost, numerator]]).all()
            else frame * np.nan
        )
