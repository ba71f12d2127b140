"""How coefficients, and their ratios, are distributed over the population and for each person."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from mvglm.arrays import Array
from mvglm.choice.marginal_utility import MarginalUtility
from mvglm.choice.mixed.set_kernel import wide_rule
from mvglm.choice.mixed.specification import MixedSpec
from mvglm.choice.mixed.tastes import BOUNDED, shape, shape_cdf
from mvglm.choice.welfare import interval_frame
from mvglm.errors import ModelError
from mvglm.inference.delta import central_differences
from mvglm.inference.estimates import Estimates
from mvglm.integrate.points import uniform_points

_VARIANCES = {"uniform": 1 / 3, "triangular": 1 / 6}  # on (−1, 1)
_UNCERTAINTY = ["std_err", "lower", "upper"]
_POSTERIOR_POINTS = 4096
_QUANTILE_POINTS = 2**17


class TasteDistribution:
    """The coefficients in the data's units: median + η, or median · exp(η), with η = factor @ e."""

    def __init__(self, estimates: Estimates[MixedSpec]) -> None:
        self.estimates, self.spec, self.random = estimates, estimates.spec, estimates.spec.random
        self.tastes = self.random.tastes
        self.variances = np.array([_VARIANCES.get(kind, 1.0) for kind in self.random.kinds])

    def medians(self, theta: Array) -> Array:
        return self.tastes.unpack(theta)[0] / self.random.units(theta)

    def factor(self, theta: Array) -> Array:
        units = np.where(self.tastes.signs != 0, 1.0, self.random.units(theta))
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
            gradients = central_differences(function, theta, step)
            return interval_frame(self.estimates, values, gradients, index, alpha)

    def _moments(self, theta: Array) -> Array:
        """(d, 4): mean, median, standard deviation, and the share above zero."""
        medians, signs = self.medians(theta), self.tastes.signs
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
            frame.loc[rows & constant, _UNCERTAINTY] = np.nan  # the delta method fails at zero
        return frame

    def correlations(self, alpha: float) -> pd.DataFrame:
        """Of η. The intervals are made on Fisher's scale, which keeps them within (−1, 1)."""
        correlated, labels = self.random.correlated, np.array(self.random.labels, dtype=object)
        first, second = np.nonzero(np.triu(np.outer(correlated, correlated), 1))

        def of_pairs(theta: Array) -> Array:
            covariance = self.covariance(theta)
            deviations = np.sqrt(np.diag(covariance))
            return covariance[first, second] / (deviations[first] * deviations[second])

        index = pd.MultiIndex.from_arrays([labels[first], labels[second]], names=["of", "with"])
        frame = self._with_errors(of_pairs, index, alpha)
        value = frame["estimate"].clip(-1 + 1e-15, 1 - 1e-15)
        for limit in ("lower", "upper"):
            frame[limit] = np.tanh(np.arctanh(value) + (frame[limit] - value) / (1 - value**2))
        frame.loc[value.abs() > 1 - 1e-9, _UNCERTAINTY] = np.nan  # the delta method fails at ±1
        return frame

    def posterior(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each person's mean and standard deviation of each random coefficient."""
        theta, people = self.estimates.theta, self.spec.people
        kernel = self.spec.problem_at(self.estimates.optimum).kernel
        kernel = replace(kernel, points=max(kernel.points, _POSTERIOR_POINTS))
        found = np.empty((2, len(people), self.tastes.dimension))
        for block in self.spec.person_blocks:
            found[:, block.number] = kernel.posterior_moments(theta, block)
        found[0] += self.tastes.unpack(theta)[0]
        means, sds = found / self.random.units(theta)
        labels = self.random.labels
        return pd.DataFrame(means, people.ids, labels), pd.DataFrame(sds, people.ids, labels)

    # Ratios

    def _split(self, theta: Array, utility: MarginalUtility) -> tuple[Array, Array]:
        """A marginal utility's fixed part (rows,), and its slopes on the random coefficients."""
        random = np.equal.outer(utility.positions, self.random.positions)
        coefficients = self.random.in_medians.public(theta)[utility.positions] * ~random.any(axis=1)
        return utility.slopes @ coefficients + utility.fixed, utility.slopes @ random

    def may_vanish(self, utility: MarginalUtility) -> bool:
        """Whether for some people it is zero, or as near to zero as one likes on both sides."""
        theta, kinds = self.estimates.theta, np.array(self.random.kinds)
        fixed, slopes = self._split(theta, utility)
        medians = self.medians(theta)
        bounded, signs = np.isin(kinds, BOUNDED), slopes * self.tastes.signs
        normal = slopes[:, kinds == "normal"].any(axis=1)
        centre = fixed + slopes @ (medians * bounded)
        reach = np.abs(slopes) @ (np.abs(np.diag(self.factor(theta))) * bounded)
        lowest = np.where(normal | (signs < 0).any(axis=1), -np.inf, centre - reach)
        highest = np.where(normal | (signs > 0).any(axis=1), np.inf, centre + reach)
        # A lognormal nears its bound too seldom to matter; a bounded coefficient reaches it.
        touches = (reach > 0) & ((lowest == 0) | (highest == 0))
        return bool((((lowest < 0) & (highest > 0)) | touches).any())

    def _triangle(self, theta: Array, chosen: list[int]) -> Array:
        """A triangular factor for the η of the chosen coefficients; −1 stands for none."""
        rows = np.equal.outer(chosen, np.arange(self.tastes.dimension)) @ self.factor(theta)
        rest, factor = rows @ rows.T, np.zeros((len(chosen), len(chosen)))
        for j in range(len(chosen)):  # Cholesky's method, for a matrix that may be singular
            if rest[j, j] > 1e-14 * rows[j] @ rows[j]:
                factor[j:, j] = rest[j:, j] / np.sqrt(rest[j, j])
                rest = rest - np.outer(factor[:, j], factor[:, j])
        return factor

    def ratio(
        self,
        numerator: MarginalUtility,
        cost: MarginalUtility,
        units: float,
        quantiles: Sequence[float],
        alpha: float,
    ) -> pd.DataFrame:
        """The mean, standard deviation and quantiles of −units · numerator / cost."""
        levels = np.atleast_1d(np.asarray(quantiles, dtype=float))
        if not ((levels >= 0.001) & (levels <= 0.999)).all():
            raise ModelError(f"quantiles={quantiles!r} must lie between 0.001 and 0.999.")
        if numerator.name == cost.name:
            raise ModelError("The numerator is the cost itself. Name another coefficient.")
        below, above = (self._split(self.estimates.theta, one)[1][0] for one in (cost, numerator))
        # The cost's random coefficients take the first dimensions, and each side at least one.
        chosen = np.flatnonzero(below).tolist() or [-1]
        chosen += np.flatnonzero((above != 0) & (below == 0)).tolist() or [-1]
        slopes = np.array([np.append(side, 0.0)[chosen] for side in (below, above)])
        kinds = [(*self.random.kinds, "normal")[j] for j in chosen]
        logged = np.array([kind.endswith("lognormal") for kind in kinds])

        def variates(z: Array) -> Array:
            return np.array([shape(kind, row) for kind, row in zip(kinds, z, strict=True)])

        def ratios(fixed: Array, medians: Array, factor: Array, e: Array) -> Array:
            eta = factor @ e
            coefficients = medians[:, None] + eta
            coefficients[logged] = medians[logged, None] * np.exp(eta[logged])
            price, worth = fixed[:, None] + slopes @ coefficients
            return -units * worth / price

        # Moments need a rule of their own, since those of a lognormal lie far in its tail.
        if len(chosen) == 2:
            grid = np.array(np.meshgrid(*[np.linspace(-14, 14, 281)] * 2)).reshape(2, -1)
            weights = special.softmax(-(grid**2).sum(axis=0) / 2)
        else:
            grid, weights = wide_rule(_QUANTILE_POINTS, len(chosen), 0)
        nodes = variates(grid)
        points = variates(special.ndtri(uniform_points(_QUANTILE_POINTS, len(chosen), 0)))
        # A mean of neighbouring order statistics moves smoothly enough to be differentiated.
        windows = np.rint(_QUANTILE_POINTS * levels).astype(int)[:, None] + np.arange(-64, 64)
        has_moments, known = not self.may_vanish(cost), {}

        def statistics(theta: Array) -> Array:
            fixed = np.concatenate([self._split(theta, one)[0] for one in (cost, numerator)])
            medians = np.append(self.medians(theta), 0.0)
            state = fixed, medians[chosen], self._triangle(theta, chosen)
            # Most parameters leave the two marginal utilities as they are.
            if (key := b"".join(part.tobytes() for part in state)) not in known:
                values = ratios(*state, nodes) if has_moments else np.nan * weights
                mean = weights @ values
                middles = np.sort(ratios(*state, points))[windows].mean(axis=1)
                known[key] = np.r_[mean, np.sqrt(weights @ (values - mean) ** 2), middles]
            return known[key]

        index = pd.Index(["mean", "sd", *(f"{100 * q:g}%" for q in levels)], name="statistic")
        frame = self._with_errors(statistics, index, alpha, step=1e-3)
        frame.loc["sd", "lower"] = np.maximum(frame.loc["sd", "lower"], 0.0)
        return frame
