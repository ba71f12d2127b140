"""The fit of a measurement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.base.declaration import F, explaining_unknown_options
from mvglm.base.frames import Prediction, long_frame
from mvglm.base.margins import Effects, Margins
from mvglm.base.results import Results
from mvglm.base.summary import SummaryParts, summarise
from mvglm.data.labels import column_names
from mvglm.errors import ModelError, check_option
from mvglm.inference.effects import read_targets
from mvglm.inference.estimates import Estimates
from mvglm.inference.odds_ratios import Wanted
from mvglm.inference.quantities import Quantity
from mvglm.inference.standardized import standardized
from mvglm.regression import odds
from mvglm.regression.continuous.comparison import ContinuousComparison
from mvglm.regression.continuous.distribution import Distribution
from mvglm.regression.continuous.measures import MEASURES, Measure
from mvglm.regression.continuous.observations import Measurements
from mvglm.regression.continuous.predictor import ContinuousPredictor, ContinuousRequest
from mvglm.regression.continuous.specification import ContinuousSpec
from mvglm.regression.equations import Equation, Equations
from mvglm.regression.latent import latent_rsquared, latent_spread, superiority
from mvglm.regression.predictions import rows_of
from mvglm.regression.results import RegressionResults
from mvglm.report.document import Summary
from mvglm.report.tables import ResultTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _for_categories(what: str) -> ModelError:
    return ModelError(
        f"{what} is for a response in categories, and with continuous=True each value is one. "
        "To check the model use plot_residuals(), and compare the llf of other links. Or group "
        "the response with pd.qcut, and leave out continuous=."
    )


_UNSCORED = (
    "it scores the probability of each subject's outcome, and a value that the fit has not seen "
    "has none. Compare predict(newdata) with their responses"
)
_OWN_THRESHOLD = (
    "a row that is left out may take a threshold with it. Find outlying rows with residuals(), "
    "and fit again without them"
)


def _declined(method: F, why: str) -> F:
    @wraps(method)
    def declined(*args: Any, **kwargs: Any) -> NoReturn:
        raise ModelError(
            f"{method.__name__}() is not offered with continuous=True: {why}. Or group the "
            "response with pd.qcut, and leave out continuous=."
        )

    return cast(F, declined)


class ContinuousResults(Results):
    """The fit of ``Cumulative(continuous=True)``. It has everything in `Results` too.

    Its `params` are the slopes. The `thresholds` count in `n_params`, `aic` and `bic`.

    References
    ----------
    Liu, Q., Shepherd, B. E., Li, C. and Harrell, F. E. (2017). Modeling continuous response
    variables using ordinal regression. Statistics in Medicine, 36, 4316-4335.
    """

    model: Any
    _spec: ContinuousSpec
    _estimates: Estimates[ContinuousSpec]
    _comparison = ContinuousComparison
    grid = RegressionResults.grid

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if (
                name.startswith("_")
                or hasattr(type(self), name)
                or not hasattr(RegressionResults, name)
            ):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            raise _for_categories(name)

    @cached_property
    def _distribution(self) -> Distribution:
        if self.separation is not None:
            raise ModelError(
                f"Separation: {self.separation.reason}. Some thresholds are infinite with the "
                f"slopes, so the response has no fitted distribution. {self.separation.remedy}"
            )
        return Distribution(self._estimates)

    def _measure(self, which: str, q: Any = None, y: Any = None) -> Measure:
        return Measure.asked(which, q, y, self._spec.sample.response)

    # Declined at once, or the checks of other fits would give advice that leads nowhere.
    validate = _declined(Results.validate, _UNSCORED)
    plot_calibration = _declined(Results.plot_calibration, _UNSCORED)
    get_influence = _declined(Results.get_influence, _OWN_THRESHOLD)

    def _has_no_categories(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _for_categories("Validation")

    _forecasts = _trial = _deletions = _has_no_categories

    @property
    def thresholds(self) -> ResultTable:
        """A row for each distinct value but the largest: ``estimate std_err lower upper``.

        They are link P(Y ≤ value) where all columns are 0, with 95% intervals.
        """
        spec, estimates, distribution = self._spec, self._estimates, self._distribution
        values = distribution.thresholds + spec.origin @ estimates.theta
        errors, note = np.nan * values, "The standard errors need the rows: load with data=frame."
        if spec.sample.has_rows:
            uncertainty, note = distribution.uncertainty, "95% intervals."
            errors = uncertainty.std_errors(spec.origin, uncertainty.of_thresholds)
        frame = pd.DataFrame(
            estimates.wald_columns(values, errors, 0.05),
            pd.Index(spec.values[:-1], name=spec.response_name),
        )
        title = f"Thresholds: {self._left_side} where all columns are 0"
        return ResultTable.of(frame.drop(columns=["z", "pvalue"]), title, note)

    # Prediction and effects

    @explaining_unknown_options
    def predict(
        self,
        newdata: Any = None,
        which: str = "mean",
        *,
        q: Any = None,
        y: Any = None,
        offset: Any = None,
    ) -> Any:
        """Predict for every row, keeping its index; NaN where a covariate is missing.

        Parameters
        ----------
        newdata : DataFrame, dict or Series, optional
            By default the data of the fit.
        which : {"mean", "quantile", "exceedance", "cumulative", "linear"}
            The mean; the smallest value with P(Y ≤ value) ≥ q; P(Y > y); P(Y ≤ y); or what is
            added to every threshold.
        q : float or list, optional
            For quantiles; by default the median.
        y : float or list, optional
            For probabilities. They need not be values that were observed.
        offset : str, float, Series or array, optional
            Needed if the model's offset was not a column name.

        Returns
        -------
        Series or DataFrame
            For a list, a column for each of its entries.
        """
        measure = self._measure("mean" if which == "linear" else which, q, y)
        distribution, origin = self._distribution, self._spec.origin @ self._estimates.theta

        def values(eta: Array, x: Array) -> Array:
            return eta - origin if which == "linear" else distribution.predict(measure, eta)

        table, index = rows_of(self._spec, self.model._as_data(newdata), offset)
        predictor = ContinuousPredictor(distribution)
        found = predictor.by_row(table, newdata is not None, len(measure.points), values)
        if pd.api.types.is_list_like(y if q is None else q):
            return pd.DataFrame(found.T, index, measure.labels())
        return pd.Series(found[0], index, name=which)

    @explaining_unknown_options
    def get_prediction(
        self,
        newdata: Any = None,
        which: str = "mean",
        *,
        q: Any = None,
        y: Any = None,
        offset: Any = None,
    ) -> Prediction:
        """Predictions with standard errors and intervals.

        Parameters
        ----------
        newdata : DataFrame, dict or Series, optional
            By default the data of the fit. See `grid`.
        which : {"mean", "quantile", "exceedance", "cumulative"}
            The limits of a quantile are observed values, by Woodruff's method.
        q, y, offset
            As in `predict`.

        Returns
        -------
        Prediction
            Its ``summary_frame()`` has a row for each input row and ``category``, which is q or y.
        """
        measure, distribution = self._measure(which, q, y), self._distribution
        table, index = rows_of(self._spec, self.model._as_data(newdata), offset)
        rows = table.frame(self._spec.sample.variables).set_axis(index)

        def frame(quantity: Quantity, alpha: float) -> pd.DataFrame:
            asked = measure if quantity is measure else self._measure(quantity.which)
            predictor = ContinuousPredictor(distribution)
            columns = predictor.intervals(table, newdata is not None, asked, alpha)
            return long_frame(columns, asked.labels(), rows)

        usual = frame(measure, 0.05)
        return Prediction(
            lambda one, alpha: (
                usual.copy() if (one, alpha) == (measure, 0.05) else frame(one, alpha)
            ),
            measure,
            self._spec.categories,
        )

    @explaining_unknown_options
    def margins(
        self,
        at: Any = None,
        over: Any = None,
        which: str = "mean",
        *,
        q: Any = None,
        y: Any = None,
        weights: Any = None,
        newdata: Any = None,
    ) -> Margins:
        """Predictions averaged over the subjects.

        Parameters
        ----------
        at, over, weights, newdata
            As in `RegressionResults.margins`.
        which : {"mean", "quantile", "exceedance", "cumulative"}
            What is averaged: for quantiles, each subject's own.
        q, y
            As in `predict`.

        Returns
        -------
        Margins
            With ``summary_frame``, ``contrast``, ``cov`` and ``plot``.
        """
        measure, newdata = self._measure(which, q, y), self.model._as_data(newdata)
        request = ContinuousRequest.read(self._distribution, measure, at, over, weights, newdata)
        request.check_size(1)
        return request.margins({})

    @explaining_unknown_options
    def get_margeff(
        self,
        at: Any = "overall",
        *,
        variables: str | Sequence[str] | None = None,
        step: Mapping[str, Any] | str | None = None,
        over: Any = None,
        which: str = "mean",
        q: Any = None,
        y: Any = None,
        weights: Any = None,
        newdata: Any = None,
    ) -> Effects:
        """The effect of each variable on the mean, in the units of the response.

        Parameters
        ----------
        at, variables, step, over, weights, newdata
            As in `RegressionResults.get_margeff`.
        which : {"mean", "quantile", "exceedance", "cumulative"}
            A quantile has no slope, so with it a number needs a ``step``.
        q, y
            As in `predict`.

        Returns
        -------
        Effects
            Its ``summary_frame()`` has a row for each variable and contrast.
        """
        measure, newdata = self._measure(which, q, y), self.model._as_data(newdata)
        names, steps = column_names("variables", variables), self._spec.read_amounts("step", step)
        targets = read_targets(self._spec.variables, names, steps)
        sloped = [target.variable.name for target in targets if target.contrasts == ["dy/dx"]]
        if which == "quantile" and sloped:
            raise ModelError(
                f"A fitted quantile moves in steps, so it has no slope in {sloped[0]!r}. Pass "
                f"step='sd', or step={{{sloped[0]!r}: ...}}."
            )
        request = ContinuousRequest.read(self._distribution, measure, at, over, weights, newdata)
        request.check_size(sum(len(target.contrasts) for target in targets))
        return request.effects(targets, [])

    @explaining_unknown_options
    def odds_ratios(
        self,
        *,
        factor: str | None = None,
        at: Mapping[str, Any] | None = None,
        units: Mapping[str, Any] | str | None = None,
        between: Sequence[Mapping[str, Any]] | None = None,
        method: str = "wald",
        alpha: float = 0.05,
        progress: bool = True,
    ) -> ResultTable:
        """Odds ratios with intervals. They are the same at every value of the response.

        Parameters
        ----------
        factor, at, units, between, method, alpha, progress
            As in `RegressionResults.odds_ratios`.

        Returns
        -------
        ResultTable
        """
        if (link := self._spec.family.link) != "logit":
            raise ModelError(
                f"With the {link} link, exp(coefficient) is no odds ratio. For one at a given "
                "value, use margins(at, which='exceedance', y=...).contrast(kind='odds_ratio')."
            )
        wanted = Wanted(None, None, units, between, method, alpha, progress)
        return odds.odds_ratios(self._estimates, factor, None, at, wanted)

    # The latent response

    @cached_property
    def _at_one_threshold(self) -> Estimates[Any]:
        """The binary regression with these slopes, and a known threshold of 0."""
        estimates, spec = self._distribution.estimates, self._spec
        change, covariance = np.eye(len(estimates.theta) + 1)[:, 1:], estimates.covariance
        blocks = spec.cells.expand(lambda cells: [spec.encoder.block(cells)])
        return replace(
            estimates,
            spec=spec.with_problem(replace(spec.problem, blocks=blocks)),
            optimum=estimates.optimum.mapped(change),
            covariance=replace(
                covariance,
                matrix=change @ covariance.matrix @ change.T,
                unseen=None if covariance.unseen is None else change @ covariance.unseen @ change.T,
                free=None if covariance.free is None else change @ covariance.free,
            ),
        )

    def latent_rsquared(self) -> float:
        """McKelvey and Zavoina's R², of the response on the scale where the model is linear.

        Returns
        -------
        float
        """
        return latent_rsquared(self._at_one_threshold)

    def standardized_params(self, alpha: float = 0.05, *, latent: bool = False) -> ResultTable:
        """The slopes for one standard deviation of their columns, so that they can be compared.

        Parameters
        ----------
        alpha, latent
            As in `RegressionResults.standardized_params`.

        Returns
        -------
        ResultTable
        """

        def spread() -> tuple[float, Array]:
            size, gradient = latent_spread(self._at_one_threshold)
            return size, gradient[1:]

        return standardized(self._estimates, alpha, spread if latent else None)

    def prob_superiority(
        self, variable: str, *, at: Mapping[str, Any] | None = None, alpha: float = 0.05
    ) -> ResultTable:
        """The probability that one group's response exceeds another's, with ties broken.

        Parameters
        ----------
        variable, at, alpha
            As in `RegressionResults.prob_superiority`.

        Returns
        -------
        ResultTable
        """
        return superiority(self._at_one_threshold, variable, at or {}, alpha)

    # Row by row

    def residuals(self, kind: str = "quantile", *, rng: Any = None) -> pd.Series | pd.DataFrame:
        """Residuals by observation.

        Parameters
        ----------
        kind : {"quantile", "probability", "response"}
            Randomised quantile residuals, which are standard normal under the model; Li and
            Shepherd's P(Y < y) − P(Y > y); or y less the fitted mean.
        rng : int or Generator, optional
            The seed for quantile residuals.

        Returns
        -------
        Series
            Quantile residuals stand under their rows' labels, one for each subject. The others
            have every row of the data.
        """
        rows = Measurements(self._distribution.estimates, "residuals()")
        return rows.residuals(kind, np.random.default_rng(rng))

    def simulate(self, rng: Any = None) -> pd.Series:
        """Draw new responses for the rows of the fit, from among the observed values.

        Parameters
        ----------
        rng : int or Generator, optional

        Returns
        -------
        Series
        """
        rows = Measurements(self._distribution.estimates, "simulate()")
        return rows.simulate(np.random.default_rng(rng))

    # Showing

    @property
    def _left_side(self) -> str:
        return self._spec.family.left_side(self._spec.response_name, "j", None)

    def summary(self, alpha: float = 0.05) -> Summary:
        spec, sign = self._spec, self._spec.family.sign
        terms = ["a_j", *["x'b"] * bool(len(self.params)), *["offset"] * bool(spec.sample.offset)]
        model = [f"Model: {self._left_side} = {f' {sign} '.join(terms)}"]
        if terms[1:]:
            end = "lower" if sign == "+" else "higher"
            model.append(f"A positive slope moves the response towards {end} values.")
        about = [("Response", spec.response_name), ("Distinct values", f"{len(spec.values):,}")]
        note = f"The parameters include {len(spec.values) - 1:,} thresholds a_j; see .thresholds."
        own = SummaryParts(about, "Subjects", model, [], [], "thresholds only", [note])
        cautions = [*(caution.message for caution in self._cautions), spec.dropped]
        return summarise(self._estimates, own, cautions, alpha)

    def equations(self, digits: int = 4) -> Equations:
        """The fitted equation, written out, with a_j for the thresholds.

        Parameters
        ----------
        digits : int
            Significant digits.

        Returns
        -------
        Equations
        """
        spec = self._spec
        slopes = self.params[~spec.parameters.aliased]
        terms = [(1.0, "a_j"), *zip(spec.sign * slopes, slopes.index, strict=True)]
        terms += [(spec.sign, name.strip("<>")) for name in filter(None, [spec.sample.offset])]
        return Equations([Equation(self._left_side, terms)], digits)

    @explaining_unknown_options
    def plot_predictions(
        self,
        x: str,
        by: str | Sequence[str] | None = None,
        *,
        which: str = "mean",
        q: Any = None,
        y: Any = None,
        average: bool = False,
        at: Mapping[str, Any] | None = None,
        observed: bool = True,
        alpha: float | None = 0.05,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure:
        """Plot the mean, quantiles or probabilities against a variable.

        Parameters
        ----------
        x, by, average, at, observed, alpha, ax
            As in `RegressionResults.plot_probabilities`.
        which : {"mean", "quantile", "exceedance", "cumulative"}
        q, y
            As in `predict`. A list gives a curve for each entry.

        Returns
        -------
        Figure
        """
        from mvglm.regression.plots.probabilities import Options, plot_of

        measure, distribution = self._measure(which, q, y), self._distribution
        predictor, variables = ContinuousPredictor(distribution), self._spec.variables

        def predict(_: Any, grid: dict[str, Any], __: Any, level: float) -> dict[str, Array]:
            if average:
                frame = self.margins(grid, which=which, q=q, y=y).summary_frame(level)
                shape = -1, len(measure.points)
                return {name: frame[name].to_numpy().reshape(shape).T for name in frame}
            table = variables.table(variables.grid(grid))
            if alpha is not None:
                return predictor.intervals(table, True, measure, level)
            found = predictor.by_row(
                table, True, len(measure.points), lambda eta, _: distribution.predict(measure, eta)
            )
            return dict.fromkeys(("estimate", "lower", "upper"), found)

        options = Options(average=average, observed=observed, alpha=alpha)
        return plot_of(self._estimates, measure, predict, x, by, at or {}, options, ax)

    def plot_probabilities(self, x: str, by: Any = None, **options: Any) -> Figure:
        """Plot the probabilities of exceeding some values, by default the response's quartiles.

        Parameters
        ----------
        x, by, **options
            As in `plot_predictions`.

        Returns
        -------
        Figure
        """
        spec = self._spec
        shares = spec.weighted_totals[:, None] / spec.weighted_totals.sum()
        quartiles = self._measure("quantile", [0.25, 0.5, 0.75]).for_prediction(shares)[:, 0]
        if options.setdefault("which", "exceedance") in MEASURES[2:]:
            options.setdefault("y", quartiles)
        return self.plot_predictions(x, by, **options)

    def plot_residuals(
        self, x: str | None = None, *, kind: str = "quantile", rng: Any = 0, ax: Axes | None = None
    ) -> Figure:
        """Plot randomised quantile residuals.

        Parameters
        ----------
        x : str, optional
            A column of the data, in the model or not; by default the fitted mean.
        kind : {"quantile", "qq"}
            Against ``x``, or against normal quantiles.
        rng : int or Generator
        ax : Axes, optional

        Returns
        -------
        Figure
        """
        from mvglm.regression.plots import residuals

        check_option("kind", kind, ("quantile", "qq"))
        estimates, rng = self._distribution.estimates, np.random.default_rng(rng)
        return residuals.plot(estimates, x, kind, rng, ax, Measurements)

    def _plot_slopes(self, exponentiate: bool, alpha: float, ax: Axes | None) -> Figure:
        raise _for_categories("kind='slopes'")

    # Storing

    def _learn_for_storage(self) -> None:
        super()._learn_for_storage()
        if self.separation is None:
            _ = self._distribution

    def _pooled_with(self, others: Any) -> NoReturn:
        raise ModelError(
            "Fits with continuous=True cannot be pooled, as each may have thresholds at other "
            "values. Group the response with pd.cut, at the same edges in all imputations."
        )
