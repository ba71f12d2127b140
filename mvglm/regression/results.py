"""What a regression fit adds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mvglm.base.frames import Prediction
from mvglm.base.margins import Effects, Margins, Request
from mvglm.base.results import Results
from mvglm.data.groups import Groups
from mvglm.data.labels import column_names
from mvglm.errors import ModelError, is_whole, refuse_unknown
from mvglm.inference.averages import read_settings
from mvglm.inference.capabilities import Need, has, require
from mvglm.inference.draws import PROBIT_DRAWS
from mvglm.inference.effects import read_targets
from mvglm.inference.estimates import Estimates
from mvglm.inference.odds_ratios import Wanted
from mvglm.inference.quantities import Quantity
from mvglm.inference.standardized import standardized
from mvglm.regression import odds, predictions, validation
from mvglm.regression.checks import goodness, grouped, parallel
from mvglm.regression.checks.goodness import GoodnessOfFit
from mvglm.regression.checks.merging import merging_tests
from mvglm.regression.comparison import RegressionComparison
from mvglm.regression.equations import Equations
from mvglm.regression.latent import latent_rsquared, latent_spread, superiority
from mvglm.regression.observations import Observations
from mvglm.regression.population import population_of
from mvglm.regression.specification import RegressionSpec
from mvglm.regression.summary import fitted_equations, regression_summary
from mvglm.report.document import Summary
from mvglm.report.tables import HypothesisTest, ResultTable
from mvglm.validation.forecasts import Forecasts
from mvglm.validation.influence import Deletions
from mvglm.validation.trial import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mvglm.regression.model import RegressionModel


class RegressionResults(Results):
    """The fit of a regression model. It has everything in `Results` too."""

    model: RegressionModel
    _spec: RegressionSpec
    _estimates: Estimates[RegressionSpec]
    _comparison = RegressionComparison

    # Deviance and goodness of fit

    @cached_property
    def _saturated(self) -> tuple[float, float, float]:
        """The rows as given, their saturated log-likelihood, and their multinomial constant."""
        sample = self._spec.sample
        if not sample.response.is_counts:
            return self.nobs, 0.0, 0.0
        learn = partial(sample.rows.total, sample.reader.saturated)
        rows, llf, constant = sample.learnt.recall("saturated", learn).tolist()
        return rows, llf, constant

    @property
    def llf_constant(self) -> float:
        """The log multinomial coefficients of count columns, which VGAM adds; 0 for labels."""
        return self._saturated[2]

    @property
    def deviance(self) -> float:
        """Against the saturated model of the data as given, as in R.

        For count columns this is G² of those rows. For labels it is −2·llf, which tests nothing.
        """
        require(self._estimates, Need.LIKELIHOOD | Need.UNWEIGHTED, "The deviance")
        return max(2 * (self._saturated[1] - self.llf), 0.0)

    @property
    def df_resid(self) -> float:
        """The degrees of freedom of `deviance`."""
        df = self._saturated[0] * self._spec.kernel.n_equations - self.n_params
        return int(df) if float(df).is_integer() else df

    def gof(
        self,
        by: str | Sequence[str] | None = None,
        *,
        simulate: int = 0,
        rng: Any = None,
        progress: bool = True,
    ) -> GoodnessOfFit:
        """G² and X² on the table of covariate patterns, whatever the layout of the data.

        Parameters
        ----------
        by : str or list of str, optional
            Columns of a finer table. The model's own variables are always part of it.
        simulate : int
            Also give parametric-bootstrap p-values, from this many simulated tables.
        rng : int or Generator, optional
            The seed of the simulation.
        progress : bool
            Show a bar if the simulation takes long.

        Returns
        -------
        GoodnessOfFit
            The statistics, with the observed and fitted counts and their residuals.
        """
        if not is_whole(simulate) or simulate < 0:
            raise ModelError(f"simulate={simulate!r} must be a number of tables, such as 1000.")
        require(self._estimates, Need.TESTS | Need.CONVERGENCE | Need.ROWS, "The test of fit", "")
        fit = goodness.fit_on_own_table(self._estimates, column_names("by", by))
        if simulate:
            return goodness.with_bootstrap(fit, simulate, np.random.default_rng(rng), progress)
        return fit

    def test_hosmer_lemeshow(self, groups: int = 10) -> HypothesisTest:
        """Fagerland and Hosmer's test of fit, for data too sparse for G².

        Parameters
        ----------
        groups : int
            Subjects are grouped by their fitted mean category, or for a nominal model by the
            probability of the reference. Equal values stay together.

        Returns
        -------
        HypothesisTest
            Its ``table`` has the observed and expected counts.
        """
        return grouped.hosmer_lemeshow(self._estimates, groups)

    def test_lipsitz(
        self, groups: int | None = None, *, method: str | None = None
    ) -> HypothesisTest:
        """Lipsitz's test of fit: do groups of similar fitted values add to the model?

        Parameters
        ----------
        groups : int, optional
            By default 6 to 10, as the number of subjects allows.
        method : {"lr", "score"}, optional
            By default the likelihood-ratio test, if there are five subjects for each group and
            category. Otherwise, and with clusters or sampling weights, the score test.

        Returns
        -------
        HypothesisTest
            Of the groups as a further factor.
        """
        return grouped.lipsitz(self._estimates, groups, method)

    def test_parallel(
        self, method: str | None = None, *, information: str = "expected", progress: bool = True
    ) -> HypothesisTest:
        """Test that the slopes are the same in all equations, overall and by term.

        Parameters
        ----------
        method : {"score", "lr", "brant", "wald"}, optional
            By default the score test. Brant's test compares separate binary fits; outside the
            cumulative model it is the Wald test. The score and Wald tests allow for clusters and
            sampling weights.
        information : {"expected", "observed"}
            For the score test. SAS prints that of the observed information, which rejects a true
            model far too often in small or sparse samples.
        progress : bool
            Show a bar if the refits take long.

        Returns
        -------
        HypothesisTest
            The overall test; its ``table`` has a row for each term.
        """
        estimates = self._for_tests("test_parallel()")
        return parallel.test_parallel(estimates, method, information, progress)

    def test_merge(
        self, *categories: Any, test: str | None = None, progress: bool = True
    ) -> HypothesisTest | ResultTable:
        """Test that two categories of a nominal model have the same slopes, and can be merged.

        Parameters
        ----------
        *categories : label
            Two, or none for every pair.
        test : {"lr", "wald", "score"}, optional
            As in `anova`.
        progress : bool
            Show a bar if the refits take long.

        Returns
        -------
        HypothesisTest or ResultTable
            The one test, or a DataFrame with a row for each pair.
        """
        return merging_tests(self._for_tests("test_merge()"), categories, test, progress)

    # Prediction and effects

    def _given(self, conditional: bool, newdata: Any, errors: bool = True) -> Estimates[Any]:
        """The fit to predict from, with or without standard ``errors``."""
        if conditional:
            raise ModelError(
                "conditional=True is for a model with random effects, such as (1 | id). For "
                "P(Y = j | Y ≥ j), pass which='conditional'."
            )
        return self._estimates

    def predict(
        self,
        newdata: Any = None,
        which: str = "prob",
        *,
        scores: Any = None,
        offset: Any = None,
        conditional: bool = False,
    ) -> Any:
        """Predict for every row, keeping its index; NaN where a covariate is missing.

        Parameters
        ----------
        newdata : DataFrame, dict or Series, optional
            By default the data of the fit. A Dask DataFrame gives a lazy result.
        which : {"prob", "cumulative", "exceedance", "conditional", "mean", "linear", "class"}
            P(Y = j), P(Y ≤ j), P(Y > j), P(Y = j | Y ≥ j), the mean score, the equations'
            predictors, or the most probable category.
        scores : list or dict, optional
            Of the categories, for the mean. By default they are the categories themselves if
            those are numbers, and otherwise 1, 2, ...
        offset : str, float, Series or array, optional
            Needed if the model's offset was not a column name.
        conditional : bool
            With random effects: given each known group's own, and not averaged over them.

        Returns
        -------
        DataFrame or Series
            A column for each category; for ``"linear"``, each equation. ``"mean"`` and
            ``"class"`` give a Series.
        """
        newdata = self.model._as_data(newdata)
        if newdata is None and self._estimates.imputations:
            return self._mean_prediction(
                which, scores=scores, offset=offset, conditional=conditional
            )
        return predictions.predict(
            self._given(conditional, newdata, errors=False), newdata, which, scores, offset
        )

    def grid(self, *spanned: str, **values: Any) -> pd.DataFrame:
        """Rows to predict at, with other numbers at their mean and factors at their commonest.

        Parameters
        ----------
        *spanned : str
            Variables that take every level, or 50 steps over their range.
        **values : scalar or list
            Values for a variable. ``"min"``, ``"mean"`` and ``"max"`` stand for numbers.

        Returns
        -------
        DataFrame
            A row for each combination, and a column for each variable of the model.

        Examples
        --------
        >>> fit.grid("ses", life_events=["min", "mean", "max"])  # doctest: +SKIP
        """
        variables = self._spec.variables
        return variables.grid({name: variables[name].span() for name in spanned} | values)

    def get_prediction(
        self,
        newdata: Any = None,
        which: str = "prob",
        *,
        scores: Any = None,
        offset: Any = None,
        conditional: bool = False,
    ) -> Prediction:
        """Probabilities with delta-method standard errors and intervals.

        Parameters
        ----------
        newdata : DataFrame, dict or Series, optional
            By default the data of the fit. See `grid`.
        which : {"prob", "cumulative", "exceedance", "conditional", "mean"}
        scores : list or dict, optional
            As in `predict`.
        offset : str, float, Series or array, optional
            Needed if the model's offset was not a column name.
        conditional : bool
            With random effects: given each known group's own, and not averaged over them.

        Returns
        -------
        Prediction
            Its ``summary_frame()`` has a row for each input row and category.
        """
        self._with_errors("get_prediction(), unlike predict(),")
        newdata = self.model._as_data(newdata)
        intervals = predictions.RowIntervals(self._given(conditional, newdata), newdata, offset)
        intervals.compute(quantity := Quantity.read(which, scores, self._spec.categories))
        is_posterior = self._estimates.draws is not None
        return Prediction(intervals.frame, quantity, self._spec.categories, is_posterior)

    def _request(
        self,
        at: Any,
        over: Any,
        which: str,
        scores: Any,
        categories: Any,
        weights: Any,
        newdata: Any,
        conditional: bool,
        moving: bool = False,
    ) -> Request:
        quantity = Quantity.read(which, scores, self._spec.categories)
        settings = read_settings(self._spec.variables, at)
        newdata = self.model._as_data(newdata)
        estimates = self._given(conditional, newdata)
        if moving and self._spec.family.integrates:
            estimates = estimates.thinned(PROBIT_DRAWS)
        of = partial(
            population_of,
            quantity=quantity,
            settings=settings,
            over=over,
            weights=weights,
            newdata=newdata,
        )
        return Request(estimates, of(estimates), of, quantity, at, settings, categories)

    def margins(
        self,
        at: Any = None,
        over: Any = None,
        which: str = "prob",
        *,
        scores: Any = None,
        categories: Any = None,
        weights: Any = None,
        newdata: Any = None,
        conditional: bool = False,
    ) -> Margins:
        """Predictions averaged over the subjects, as Stata's ``margins`` gives them.

        Parameters
        ----------
        at : dict, str, list of str or DataFrame, optional
            Values that every subject is given, while keeping their other variables: each
            combination in a dict, every level of the named variables, or each row of a frame.
            ``"mean"`` takes the typical values of `grid`.
        over : str, Series or list of them, optional
            Average within the groups of these columns, which need not be in the model, or of a
            Series such as ``pd.cut(frame["age"], 3)``.
        which : {"prob", "cumulative", "exceedance", "conditional", "mean"}
            What is averaged; see `predict`.
        scores : list or dict, optional
            As in `predict`.
        categories : label or list of labels, optional
            Only these.
        weights : str, Series or array, optional
            Each subject's weight in the average, instead of the fit's sampling weights.
        newdata : DataFrame, optional
            Other subjects to average over.
        conditional : bool
            With random effects: given each known group's own, and not averaged over them.

        Returns
        -------
        Margins
            With ``summary_frame``, ``contrast``, ``cov`` and ``plot``.

        Examples
        --------
        >>> m = fit.margins(at={"arm": ["control", "drug"]}, over="sex")  # doctest: +SKIP
        >>> m.contrast("arm").contrast("sex")  # doctest: +SKIP
        """
        return self._request(
            at, over, which, scores, categories, weights, newdata, conditional
        ).margins({})

    def get_margeff(
        self,
        at: Any = "overall",
        *,
        variables: str | Sequence[str] | None = None,
        step: Mapping[str, Any] | str | None = None,
        over: Any = None,
        which: str = "prob",
        scores: Any = None,
        categories: Any = None,
        weights: Any = None,
        newdata: Any = None,
        conditional: bool = False,
    ) -> Effects:
        """The effect of each variable on each probability.

        A number gets a slope, through every term that uses it. A factor or a 0/1 column gets
        differences from its first level.

        Parameters
        ----------
        at : "overall", "mean", dict or DataFrame
            Average over the subjects, or as in `margins`.
        variables : str or list of str, optional
            Only these.
        step : dict or "sd", optional
            In the place of a slope, the mean change from x to x + step: ``{"age": 10}``.
            ``"sd"`` is a standard deviation, of one variable or of every number.
        over, which, scores, categories, weights, newdata, conditional
            As in `margins`.

        Returns
        -------
        Effects
            Its ``summary_frame()`` has a row for each variable, contrast and category.
        """
        names, steps = column_names("variables", variables), self._spec.read_amounts("step", step)
        targets = read_targets(self._spec.variables, names, steps)
        options = at, over, which, scores, categories, weights, newdata, conditional
        return self._request(*options, moving=True).effects(targets, [])

    def odds_ratios(
        self,
        category: Any = None,
        versus: Any = None,
        *,
        factor: str | None = None,
        kind: str | None = None,
        at: Mapping[str, Any] | None = None,
        units: Mapping[str, Any] | str | None = None,
        between: Sequence[Mapping[str, Any]] | None = None,
        method: str = "wald",
        alpha: float = 0.05,
        progress: bool = True,
    ) -> ResultTable:
        """Odds ratios with intervals.

        Parameters
        ----------
        category, versus : label, optional
            The odds of ``category`` against ``versus``: any two in a baseline-category or
            adjacent-category model. By default, the odds that the equations model.
        factor : str, optional
            Compare every pair of this variable's levels, instead of the design's columns.
        kind : {"cumulative", "local"}, optional
            For an ordinal model, odds other than its own. They depend on the covariates.
        at : dict, optional
            Values of other variables, where they matter; by default those of `grid`.
        units : dict or "sd", optional
            For so many units of a number, as in ``{"age": 10, "density": "sd"}``.
        between : pair of dict, optional
            From the first profile to the second, as in ``({"age": 40}, {"age": 60})``, through
            any splines and interactions.
        method : {"wald", "profile"}
            Profile-likelihood intervals come with the p-values of likelihood-ratio tests.
        alpha : float
            One minus the level.
        progress : bool
            Show a bar if profiling takes long.

        Returns
        -------
        ResultTable
            A DataFrame with ``category versus term odds_ratio lower upper pvalue
            log_odds_ratio std_err``, and ``odds``, which says in words what is compared.
        """
        wanted = Wanted(category, versus, units, between, method, alpha, progress)
        return odds.odds_ratios(self._estimates, factor, kind, at, wanted)

    def latent_rsquared(self) -> float:
        """McKelvey and Zavoina's R² for the latent response of a cumulative model.

        Returns
        -------
        float
            The share of the latent variance that the covariates explain.
        """
        return latent_rsquared(self._estimates)

    def standardized_params(self, alpha: float = 0.05, *, latent: bool = False) -> ResultTable:
        """The slopes for one standard deviation of their columns, so that they can be compared.

        Parameters
        ----------
        alpha : float
            One minus the level of the Wald intervals.
        latent : bool
            For a cumulative model, divide them by the standard deviation of the latent response.
            These are Long's fully standardized coefficients.

        Returns
        -------
        ResultTable
            A DataFrame by parameter, with the column's ``sd`` and ``estimate std_err z pvalue
            lower upper``.
        """
        spread = partial(latent_spread, self._estimates) if latent else None
        return standardized(self._estimates, alpha, spread)

    def prob_superiority(
        self, variable: str, *, at: Mapping[str, Any] | None = None, alpha: float = 0.05
    ) -> ResultTable:
        """The probability that one group's latent response exceeds another's.

        Parameters
        ----------
        variable : str
            Each pair of its levels is compared; for a number, a step of one unit.
        at : dict, optional
            Values of the other variables, which matter with interactions.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        ResultTable
            A row for each pair, with ``estimate lower upper``; for the logit link also the
            textbook's ``approximation``.
        """
        return superiority(self._estimates, variable, at or {}, alpha)

    # Row by row

    def residuals(self, kind: str = "quantile", *, rng: Any = None) -> pd.Series | pd.DataFrame:
        """Residuals by observation. Those of the table of patterns are in `gof`.

        Parameters
        ----------
        kind : {"quantile", "pearson", "response", "deviance"}
            Randomised quantile residuals are standard normal under the model; there is one for
            each subject. Deviance residuals have no sign.
        rng : int or Generator, optional
            The seed for quantile residuals.

        Returns
        -------
        Series or DataFrame
            Quantile residuals stand under their rows' labels. The others have every row of the
            data, and Pearson and response residuals a column for each category.
        """
        rows = Observations(self._estimates, "residuals()")
        return rows.residuals(kind, np.random.default_rng(rng))

    def simulate(self, rng: Any = None) -> pd.Series | pd.DataFrame:
        """Draw new responses for the subjects of the fit.

        Parameters
        ----------
        rng : int or Generator, optional

        Returns
        -------
        Series or DataFrame
            With the data's index: labels if each row is a subject, and otherwise each row's
            counts in a column a category.
        """
        rng = np.random.default_rng(rng)
        return Observations(self._estimates.for_simulation(rng), "simulate()").simulate(rng)

    def pred_table(self) -> ResultTable:
        """The classification table: observed categories by the most probable ones.

        Returns
        -------
        ResultTable
            Subjects, with observed categories in the rows and predicted ones in the columns.
        """
        return Observations(self._estimates, "pred_table()").classification_table()

    def _forecasts(self, newdata: Any, options: dict[str, Any]) -> Forecasts:
        refuse_unknown("A regression's validation", options, ["offset", "conditional"])
        newdata = self.model._as_data(newdata)
        estimates = self._given(options.get("conditional", False), newdata, errors=False)
        return validation.forecasts(estimates, newdata, options.get("offset"))

    def _trial(self, groups: Groups | None) -> Trial:
        return validation.trial(self._spec, groups)

    def _deletions(self, by: str | None) -> Deletions:
        return validation.deletions(self._estimates, by or "row")

    # Showing

    def summary(self, alpha: float = 0.05) -> Summary:
        exists = has(self._estimates, Need.LIKELIHOOD | Need.UNWEIGHTED)
        deviance = self.deviance if exists else np.nan, self.df_resid
        return regression_summary(self._estimates, deviance, self._cautions, alpha)

    def _plot_slopes(self, exponentiate: bool, alpha: float, ax: Axes | None) -> Figure:
        from mvglm.regression.plots import slopes

        if not self._spec.family.ordinal:
            return super()._plot_slopes(exponentiate, alpha, ax)
        return slopes.plot(self._for_tests("kind='slopes'"), exponentiate, alpha, ax)

    def equations(self, digits: int = 4) -> Equations:
        """The fitted equations, written out.

        Parameters
        ----------
        digits : int
            Significant digits.

        Returns
        -------
        Equations
            It prints as text; ``.as_latex()`` gives LaTeX.
        """
        return fitted_equations(self._estimates, digits)

    def plot_probabilities(
        self,
        x: str,
        by: str | Sequence[str] | None = None,
        *,
        kind: str = "prob",
        which: str = "prob",
        scores: Any = None,
        categories: Any = None,
        scale: str = "linear",
        average: bool = False,
        at: Mapping[str, Any] | None = None,
        observed: bool = True,
        alpha: float | None = 0.05,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure:
        """Plot the probabilities against a variable: curves for a number, points for a factor.

        Parameters
        ----------
        x : str
        by : str or list of str, optional
            A panel for each level, or for three values of a number. Two give rows and columns.
        kind : {"prob", "cumulative", "stacked"}
            Stacked areas, or bars for a factor.
        which : {"prob", "cumulative", "exceedance", "conditional", "mean"}
        scores : list or dict, optional
            As in `predict`.
        categories : label or list of labels, optional
            Only these.
        scale : {"linear", "logit"}
            On the logit scale, the cumulative curves of proportional odds are parallel.
        average : bool
            Average over the subjects' other variables, as `margins` does, and do not hold them.
        at : dict, optional
            Values of the other variables; by default those of `grid`.
        observed : bool
            Add the observed proportions, among the subjects at the plotted levels if 20 remain.
        alpha : float or None
            One minus the level of the bands; None for no bands.
        ax : Axes or list of Axes, optional
            One for each panel. A single one takes all groups, in different line styles.

        Returns
        -------
        Figure
        """
        from mvglm.regression.plots import probabilities

        options = kind, which, scores, categories, scale, average, observed, alpha
        return probabilities.plot(
            self._estimates, x, by, at or {}, probabilities.Options(*options), ax
        )

    def plot_residuals(
        self, x: str | None = None, *, kind: str = "quantile", rng: Any = 0, ax: Axes | None = None
    ) -> Figure:
        """Plot residuals.

        Parameters
        ----------
        x : str, optional
            A column of the data, in the model or not; by default the fitted mean category.
        kind : {"quantile", "qq", "standardized"}
            Randomised quantile residuals against ``x`` or against normal quantiles; or the
            standardised residuals of `gof` against the fitted counts.
        rng : int or Generator
            The seed for quantile residuals.
        ax : Axes, optional

        Returns
        -------
        Figure
        """
        from mvglm.regression.plots import residuals

        return residuals.plot(self._estimates, x, kind, np.random.default_rng(rng), ax)
