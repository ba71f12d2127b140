"""What every fit answers to."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from mvglm.base.functions import Functions
from mvglm.base.paper_tables import TableColumn
from mvglm.data.groups import Groups
from mvglm.data.labels import column_names, label_index
from mvglm.errors import DataError, ModelError, check_option, refuse_unknown
from mvglm.inference import hypotheses, iia, named_tests, terms
from mvglm.inference.capabilities import Need, has, require
from mvglm.inference.cautions import Separation, cautions_of_fit, find_separation
from mvglm.inference.comparison import Comparison, information_criteria, pseudo_rsquared
from mvglm.inference.contrasts import Scale
from mvglm.inference.delta import differentiated
from mvglm.inference.distributions import chi2_pvalue
from mvglm.inference.estimates import Estimates
from mvglm.inference.odds_ratios import Columns
from mvglm.inference.pooling import describing_all, missing_information, pooled
from mvglm.inference.profile import Profile
from mvglm.inference.separated import plain_cone
from mvglm.inference.specification import Specification
from mvglm.inference.standardized import column_spreads, standardized
from mvglm.report.document import Printable, Summary
from mvglm.report.tables import HypothesisTest, ResultTable
from mvglm.storage import archive, restore
from mvglm.storage.state import for_file, for_pickle, of_imputations
from mvglm.storage.values import Foreign
from mvglm.validation.forecasts import Forecasts, check_new_data
from mvglm.validation.influence import Deletions, Influence, check_deletions
from mvglm.validation.optimism import by_resampling, check_refits
from mvglm.validation.scores import on_new_data
from mvglm.validation.trial import Trial, clusters_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mvglm.base.model import Model


class Results(Printable):
    """A fitted model. It never changes, and printing it shows its summary.

    Attributes
    ----------
    model : Model
    separation : Separation or None
        Which estimates are infinite and why, if any are.
    """

    _comparison: ClassVar[type[Comparison[Any]]]
    _profile: ClassVar[type[Profile]] = Profile
    _pooled_fits: tuple[Self, ...] = ()
    # If its rows or sets are not the units of its fit: what it is, and the model to check instead.
    _dependence: ClassVar[tuple[str, str] | None] = None

    def __init__(self, model: Model[Any], estimates: Estimates[Specification]) -> None:
        self.model, self._estimates, self._spec = model, estimates, estimates.spec
        of_model = self._spec.review(estimates.optimum)
        self.separation: Separation | None = find_separation(estimates)
        of_fit = cautions_of_fit(estimates, self.separation)
        self._cautions = [*self._spec.cautions(), *of_fit, *of_model]

    # Estimates

    def _series(self, values: Any) -> pd.Series:
        return pd.Series(values, self._spec.parameters.labels.copy(), copy=True)

    def _for_tests(self, what: str) -> Estimates[Any]:
        require(self._estimates, Need.TESTS, what)
        return self._estimates

    def _with_errors(self, what: str) -> Estimates[Any]:
        require(self._estimates, Need.COVARIANCE, what)
        return self._estimates

    def _wald(self, alpha: float = 0.05) -> dict[str, Any]:
        return self._estimates.parameter_columns(alpha)

    @property
    def params(self) -> pd.Series:
        """The estimates, labelled ``"<equation> ~ <column>"``, or by the column if shared."""
        return self._series(self._estimates.public[0])

    @property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return self._series(self._with_errors("bse").public[1])

    @property
    def tvalues(self) -> pd.Series:
        """The Wald statistics: z, or t on `df_inference` degrees of freedom."""
        return self._series(self._for_tests("tvalues").parameter_columns(0.05)["z"])

    @property
    def pvalues(self) -> pd.Series:
        """Their two-sided p-values."""
        return self._series(self._for_tests("pvalues").parameter_columns(0.05)["pvalue"])

    @property
    def converged(self) -> bool:
        """Whether the search reached the maximum, or under separation the supremum."""
        return self._estimates.optimum.converged

    @property
    def n_iter(self) -> int:
        """The number of Newton or scoring iterations."""
        return self._estimates.optimum.iterations

    @property
    def method(self) -> str:
        """``"ml"``, ``"firth"``, ``"gee"``, ``"bayes"``, ``"regularized"`` or ``"pooled"``."""
        return self._estimates.estimator.name

    @property
    def cov_type(self) -> str:
        """The kind of covariance."""
        return self._estimates.variance.name

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of t and F references: clusters − 1, or else ``inf``.

        A survey has its PSUs less its strata, or its replicates − 1. A pooled fit has the least of
        `df`. With ``cov_type="quasi"`` they are those of the dispersion. With random effects they
        are the groups less the group-level columns, the fewest of any grouping, and hold for the
        coefficients that are constant within groups or have a random slope.
        """
        return self._estimates.df_inference

    @property
    def df(self) -> pd.Series:
        """Each parameter's degrees of freedom; for a pooled fit, Barnard and Rubin's."""
        return self._series(self._with_errors("df").covariance.df_of(self._estimates.jacobian))

    @property
    def design_effects(self) -> pd.Series:
        """Each variance, over what the model gives a simple random sample of the same size."""
        return self._series(self._for_tests("design_effects").design_effects)

    @property
    def fmi(self) -> pd.Series:
        """For a pooled fit, each parameter's fraction of missing information; otherwise 0."""
        return self._series(missing_information(self._estimates) if self._pooled_fits else 0.0)

    @property
    def imputations(self) -> list[Self]:
        """The fits that were pooled into this one, if any."""
        return list(self._pooled_fits)

    @property
    def scale(self) -> float:
        """The dispersion: Pearson's X² over its df with ``cov_type="quasi"``, and otherwise 1."""
        return self._estimates.dispersion

    @property
    def fittedvalues(self) -> Any:
        """The fitted probabilities, which ``predict()`` gives too."""
        return self.predict()

    @abstractmethod
    def predict(self, newdata: Any = None, which: str = "prob") -> Any:
        """Predict for new data, or by default for those of the fit.

        Parameters
        ----------
        newdata : DataFrame, optional
        which : str

        Returns
        -------
        DataFrame or Series
            A row for each subject or choice set.
        """

    def _mean_prediction(self, which: str, **options: Any) -> Any:
        """For a pooled fit's own rows, which differ between the imputations."""
        asked = "prob" if which == "class" else which
        first, *others = (fit.predict(None, asked, **options) for fit in self._pooled_fits)
        if not all(one.index.equals(first.index) for one in others):
            raise DataError("The imputations' rows have different indexes. Pass newdata.")
        mean = sum(others, first) / (len(others) + 1)
        if which != "class":
            return mean
        classes = self._pooled_fits[0].predict(None, which, **options)
        known = mean.notna().all(axis=1).to_numpy()
        classes[known], classes[~known] = mean[known].idxmax(axis=1).to_numpy(), np.nan
        return classes

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the estimates.

        Returns
        -------
        DataFrame
            A row and a column for each parameter.
        """
        return self._with_errors("cov_params()").public_covariance()

    def conf_int(
        self,
        alpha: float = 0.05,
        method: str = "wald",
        *,
        labels: str | Sequence[str] | None = None,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Confidence intervals.

        Parameters
        ----------
        alpha : float
            One minus the level.
        method : {"wald", "profile"}
            A profile-likelihood interval exists for an infinite estimate too, but not for the
            Cholesky factor of a probit.
        labels : str or list of str, optional
            Only these parameters.
        progress : bool
            Show a bar if profiling takes long.

        Returns
        -------
        DataFrame
            The lower limit in column 0 and the upper in column 1, as in statsmodels.
        """
        check_option("method", method, ("wald", "profile"))
        self._with_errors("conf_int()")
        if method == "profile":
            self._for_tests("A profile interval")
        parameters = self._spec.parameters
        chosen = column_names("labels", labels)
        chosen = self._spec.profiled(chosen) if method == "profile" else chosen or parameters.labels
        positions = [parameters.position("labels", label) for label in chosen]
        if method == "wald":
            wald = self._wald(alpha)
            return pd.DataFrame(np.c_[wald["lower"], wald["upper"]][positions], list(chosen))
        rows = np.eye(len(parameters.names))[positions]
        rows[parameters.aliased[positions]] = np.nan
        return pd.DataFrame(self._profile.intervals(self._estimates, rows, alpha, progress), chosen)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """The estimates with their Wald tests and intervals.

        Parameters
        ----------
        alpha : float
            One minus the level of the Wald intervals.

        Returns
        -------
        DataFrame
            A row for each parameter: ``term equation estimate std_err z pvalue lower upper``.
        """
        names = self._spec.parameters.names
        equations = pd.Series([name.equation for name in names], dtype=object)
        return pd.DataFrame(
            {"term": [name.column for name in names], "equation": equations, **self._wald(alpha)}
        )

    def coef_table(self, what: str = "estimate") -> pd.DataFrame:
        """The coefficients as textbooks print them.

        Parameters
        ----------
        what : {"estimate", "std_err", "z", "pvalue"}

        Returns
        -------
        DataFrame
            A row for each equation and a column for each term. A shared slope is in every row.
        """
        check_option("what", what, ("estimate", "std_err", "z", "pvalue"))
        if what in ("z", "pvalue"):
            self._for_tests(f"coef_table({what!r})")
        elif what == "std_err":
            self._with_errors("coef_table('std_err')")
        names, equations = self._spec.parameters.names, self._spec.slope_equations
        named = [name.equation for name in names if name.equation is not None]
        rows = list(dict.fromkeys([*equations, *named]))
        columns = list(dict.fromkeys(name.column for name in names))
        table = np.full((len(rows), len(columns)), np.nan)
        for name, value in zip(names, self._wald()[what], strict=True):
            where = slice(len(equations)) if name.equation is None else rows.index(name.equation)
            table[where, columns.index(name.column)] = value
        return pd.DataFrame(table, label_index(rows), columns)

    def standardized_params(self, alpha: float = 0.05) -> ResultTable:
        """The slopes for one standard deviation of their columns, so that they can be compared.

        Parameters
        ----------
        alpha : float
            One minus the level of the Wald intervals.

        Returns
        -------
        ResultTable
            A DataFrame by parameter, with the column's ``sd`` and ``estimate std_err z pvalue
            lower upper``.
        """
        return standardized(self._estimates, alpha)

    # The likelihood

    @property
    def nobs(self) -> float:
        """The number of subjects or choice situations, in any layout of the data."""
        nobs = self._spec.nobs
        return int(nobs) if nobs.is_integer() else nobs

    @property
    def n_params(self) -> int:
        """The number of free parameters: aliased ones do not count, infinite ones do."""
        return self._estimates.optimum.rank

    @property
    def llf(self) -> float:
        """The log-likelihood, without multinomial coefficients."""
        require(self._estimates, Need.LIKELIHOOD, "llf")
        return self._estimates.optimum.llf

    @property
    def llnull(self) -> float:
        """The log-likelihood with only the intercepts, and any offset."""
        require(self._estimates, Need.LIKELIHOOD, "llnull")
        return self._estimates.null_fit[0]

    @property
    def df_model(self) -> int:
        """The parameters beyond those of the null model."""
        return self.n_params - self._estimates.null_fit[1]

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model."""
        what, instead = "The likelihood-ratio statistic", "Use test_against_null()."
        require(self._estimates, Need.UNWEIGHTED | Need.MAXIMUM | Need.NULL_MODEL, what, instead)
        return terms.lr_against_null(self._estimates)[0]

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`; where that is not chi-squared, that of `test_against_null`."""
        hypotheses.refuse_irregular(self._spec.irregular(None))
        if has(self._estimates, Need.CHI_SQUARED_LR | Need.FIXED_EFFECTS_ONLY):
            return chi2_pvalue(self.llr, self.df_model)
        return self.test_against_null().pvalue

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R², 1 − llf / llnull."""
        return pseudo_rsquared(self.llf, self.llnull)

    @property
    def aic(self) -> float:
        """Akaike's criterion, −2·llf + 2·n_params."""
        return information_criteria(self._estimates)[0]

    @property
    def bic(self) -> float:
        """The Bayesian criterion, −2·llf + log(nobs)·n_params."""
        return information_criteria(self._estimates)[1]

    # Tests

    def wald_test(self, hypothesis: Any) -> HypothesisTest:
        """Test linear hypotheses jointly.

        Parameters
        ----------
        hypothesis : str, list of str, array or (array, array)
            Equations in the labels of `params`, such as ``"bird ~ x = fish ~ x, z = 0"``; a
            label alone is tested against zero, and so are all coefficients of a term that is
            named. Or R, or (R, r), for R·params = r.

        Returns
        -------
        HypothesisTest
            It unpacks to ``(statistic, pvalue, df)``.
        """
        return hypotheses.wald_test(self._for_tests("wald_test()"), hypothesis)

    def t_test(self, hypothesis: Any, alpha: float = 0.05) -> ResultTable:
        """Estimate and test linear combinations one by one, with z or t statistics.

        Parameters
        ----------
        hypothesis : str, list of str, array or (array, array)
            As in `wald_test`.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        ResultTable
            A row for each combination: ``estimate std_err z pvalue lower upper``.
        """
        return hypotheses.z_tests(self._with_errors("t_test()"), hypothesis, alpha)

    def delta_method(self, function: Callable[[pd.Series], Any]) -> Functions:
        """Estimate any smooth function of the parameters, with a standard error.

        Parameters
        ----------
        function : callable
            It takes a Series like `params`, and returns a number, an array, a dict or a Series.

        Returns
        -------
        Functions
            Its ``summary_frame()`` has a row for each value, with a Wald interval and a test
            against 0. For a quantity that must be positive, take its logarithm here.

        Examples
        --------
        >>> fit.delta_method(lambda b: -b["x"] / (2 * b["I(x ** 2)"]))  # doctest: +SKIP
        """
        index, values = differentiated(self._estimates, function)
        keys, title = pd.DataFrame(index=index), "Functions of the parameters"
        note = "By the delta method." if self._estimates.draws is None else "At every draw."
        return Functions(keys, values, self._estimates.covariance, Scale(), title, (note,))

    def test_against_null(self) -> HypothesisTest:
        """The summary's overall test, that no term matters. It is chosen as in `anova`.

        Returns
        -------
        HypothesisTest
        """
        return terms.test_against_null(self._for_tests("The test of all terms"))

    def anova(self, test: str | None = None, *, progress: bool = True) -> ResultTable:
        """Type II tests of each term, across all equations.

        A random term's mean and spread are tested together, and have no score test. Their
        likelihood-ratio test allows for the boundary at a variance of zero.

        Parameters
        ----------
        test : {"lr", "wald", "score"}, optional
            By default the likelihood-ratio test; with clusters, sampling weights or Firth's
            estimates, the Wald test; and the score test where the data are too sparse for
            those. The Wald and score tests allow for clusters and weights. With a survey's
            design, "lr" is Rao and Scott's test; a pooled fit has the Wald test by the D1 rule.
        progress : bool
            Show a bar if the refits take long.

        Returns
        -------
        ResultTable
            A DataFrame by term, with ``statistic df pvalue``; with clusters, also the adjusted
            ``fvalue`` and its ``df_denom``. Its title names the test.
        """
        return terms.anova(self._for_tests("anova()"), test, progress)

    def test_terms(self, terms: str | Sequence[str], test: str | None = None) -> HypothesisTest:
        """Test that one term, or several together, can be dropped from all equations.

        Parameters
        ----------
        terms : str or list of str
            As `anova` names them, such as ``["age", "age:sex"]``.
        test : {"lr", "wald", "score"}, optional
            As in `anova`.

        Returns
        -------
        HypothesisTest
        """
        estimates = self._for_tests("test_terms()")
        return named_tests.of_terms(estimates, column_names("terms", terms), test)

    def test_variable(
        self, variable: str, test: str | None = None, *, nonlinear: bool = False
    ) -> HypothesisTest:
        """Test a variable in all the terms that it enters: its interactions and transforms too.

        Parameters
        ----------
        variable : str
        test : {"lr", "wald", "score"}, optional
            As in `anova`.
        nonlinear : bool
            Test only that its spline or polynomial is a straight line.

        Returns
        -------
        HypothesisTest
        """
        return named_tests.of_variable(
            self._for_tests("test_variable()"), variable, nonlinear, test
        )

    def compare_lr_test(self, restricted: Results) -> HypothesisTest:
        """The likelihood-ratio test of a special case of this model.

        With clusters that test is not valid, and the result is the Wald test of the same
        hypothesis. With a survey's design it is Rao and Scott's test.

        Parameters
        ----------
        restricted : Results
            A fit of the same observations, in any layout. Nesting is checked by column space.

        Returns
        -------
        HypothesisTest
            It unpacks to ``(statistic, pvalue, df)``.
        """
        return comparison_of([self, restricted], []).lr_test()

    def test_iia(self, drop: Any) -> HypothesisTest:
        """Hausman and McFadden's test of the independence of irrelevant alternatives.

        Parameters
        ----------
        drop : label or list of labels
            The categories or alternatives to leave out of a second fit. The model must be a
            `BaselineCategory` or a `ConditionalLogit`.

        Returns
        -------
        HypothesisTest
            It has no p-value where the difference of the covariances is not positive definite.
        """
        return iia.test_iia(self._for_tests("test_iia()"), drop)

    def _compared(
        self, fits: Sequence[Any], by: list[str], names: Sequence[str] | None
    ) -> ResultTable:
        """`mvglm.compare`, for fits of which this is the first."""
        return comparison_of(fits, by).table(names)

    # Validation

    @abstractmethod
    def _forecasts(self, newdata: Any, options: dict[str, Any]) -> Forecasts:
        """The predictions beside the responses, of new data or of the fit's own."""

    @abstractmethod
    def _trial(self, groups: Groups | None) -> Trial:
        """The fit's subjects, ready to be resampled."""

    @abstractmethod
    def _deletions(self, by: str | None) -> Deletions:
        """What each row, pattern or set adds to the fit."""

    def validate(
        self,
        newdata: Any = None,
        *,
        method: str | None = None,
        repeats: int | None = None,
        folds: int | None = None,
        groups: Any = None,
        rng: Any = 0,
        progress: bool = True,
        **options: Any,
    ) -> ResultTable:
        """How well the fit predicts subjects that it has not seen.

        Parameters
        ----------
        newdata : DataFrame, optional
            Other subjects, with their responses and any columns of weights. Without them, the
            model is fitted again to resamples of its own.
        method : {"bootstrap", "cv"}, optional
            Efron and Harrell's bootstrap of the optimism, or cross-validation. The latter is the
            default if ``folds`` is given, or the fit is penalised.
        repeats : int, optional
            By default 200 bootstrap samples, or 5 cross-validations.
        folds : int, optional
            Of a cross-validation; by default 10.
        groups : str, Series or array, optional
            Ids of clusters that stay whole; by default the fit's own clusters or PSUs.
        rng : int or Generator
            The seed of the resamples.
        progress : bool
            Show a bar if the refits take long.
        **options
            For new data, those of `predict`: ``offset`` and ``conditional``, or ``like``.

        Returns
        -------
        ResultTable
            A DataFrame with the rows ``log_loss``, ``brier`` or for an ordinal model ``rps``,
            ``concordance`` and ``calibration_slope``. Its columns are ``apparent optimism
            corrected mc_error``, or for new data ``estimate``.
        """
        plan = {"method": method, "repeats": repeats, "folds": folds, "groups": groups}
        if newdata is not None:
            check_new_data(newdata, plan)
            return on_new_data(self._forecasts(newdata, options))
        refuse_unknown("validate() without new data", options, [*plan, "rng", "progress"])
        check_refits(self._estimates, self._dependence)
        trial = self._trial(clusters_of(self._estimates, groups))
        return by_resampling(self._estimates, trial, method, repeats, folds, rng, progress)

    def plot_calibration(
        self,
        newdata: Any = None,
        which: str = "prob",
        *,
        categories: Any = None,
        bins: int = 10,
        alpha: float = 0.05,
        ax: Axes | Sequence[Axes] | None = None,
        **options: Any,
    ) -> Figure:
        """Plot observed proportions against predicted probabilities, in groups of similar ones.

        Parameters
        ----------
        newdata : DataFrame, optional
            As in `validate`. The fit's own data, which are the default, cannot show overfitting.
        which : {"prob", "cumulative"}
            P(Y = j), or for an ordinal model P(Y ≤ j).
        categories : label or list of labels, optional
            Only these. By default all, or 12 of them if there are more.
        bins : int
            How many groups, if there are ten subjects for each.
        alpha : float
            One minus the level of the intervals.
        ax : Axes or list of Axes, optional
            One for each category, or a single one for all.
        **options
            As in `validate`.

        Returns
        -------
        Figure
        """
        from mvglm.validation.plots import plot_calibration

        forecasts = self._forecasts(newdata, options)
        return plot_calibration(forecasts, newdata is None, which, categories, bins, alpha, ax)

    def get_influence(self, by: str | None = None) -> Influence:
        """Leverage, Cook's distance and DFBETAS: what each part of the data does to the fit.

        Parameters
        ----------
        by : {"row", "pattern", "set"}, optional
            What is left out: of a regression a row, which is the default, or all subjects with
            the same covariates; of a choice model, a set.

        Returns
        -------
        Influence
            With ``summary_frame`` and ``plot``.
        """
        check_deletions(self._estimates, self._dependence)
        return Influence(self._estimates, self._deletions(by))

    # Showing and storing

    @abstractmethod
    def summary(self, alpha: float = 0.05) -> Summary:
        """The model, its coefficients and its fit.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        Summary
            It prints as text or HTML, and has ``as_text``, ``as_html`` and ``as_latex``.
        """

    def _document(self) -> Summary:
        return self.summary()

    def plot_coefficients(
        self,
        kind: str = "forest",
        *,
        exponentiate: bool | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the coefficients.

        Parameters
        ----------
        kind : {"forest", "heatmap", "slopes"}
            Estimates with intervals; equations by terms, on a scale centred at 0; or, for an
            ordinal model, each term's slope by cut-point beside its common slope.
        exponentiate : bool, optional
            Show a forest plot as odds ratios. By default it is, if all of them are odds ratios.
        alpha : float
            One minus the level of the intervals.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Figure
        """
        from mvglm.base.plots import coefficients

        check_option("kind", kind, ("forest", "heatmap", "slopes"))
        if kind == "slopes":
            return self._plot_slopes(bool(exponentiate), alpha, ax)
        return coefficients.plot(self._estimates, kind, exponentiate, alpha, ax)

    def _plot_slopes(self, exponentiate: bool, alpha: float, ax: Axes | None) -> Figure:
        raise ModelError(
            f"A {self._spec.title.lower()} has no cut-points. kind='slopes' is for Cumulative, "
            "AdjacentCategory and ContinuationRatio fits; use 'forest' or 'heatmap'."
        )

    def save(self, path: str | os.PathLike[str], data: bool = False) -> None:
        """Write the fit for `mvglm.load`, as plain data. If that fails, any old file is kept.

        Parameters
        ----------
        path : str or Path
        data : bool
            By default the file has no row of the data. The fit that it gives prints its summary,
            predicts for new rows, and has its Wald tests, odds ratios and plots of coefficients.
            True adds the columns that the model uses, without the index, so that all else works.
        """
        if not isinstance(data, bool | np.bool_):
            raise ModelError(
                "data= must be True or False here. The DataFrame goes to mvglm.load()."
            )
        try:
            plain = self._for_file(data)
        except Foreign as foreign:
            [label] = foreign.args
            raise ModelError(
                f"The label {label!r} is a {type(label).__name__}, which a saved fit cannot hold. "
                "Make such labels text or numbers, and fit again."
            ) from None
        archive.write(Path(path), plain)

    def _for_file(self, rows: bool) -> dict[str, Any]:
        if self._pooled_fits:
            return of_imputations(fit._for_file(rows) for fit in self._pooled_fits)
        self._learn_for_storage()
        return for_file(self.model._recipe(rows), self._estimates, rows)

    def _for_pickle(self, rows: bool) -> dict[str, Any]:
        if self._pooled_fits:
            return of_imputations(fit._for_pickle(rows) for fit in self._pooled_fits)
        if not rows:
            self._learn_for_storage()
        return for_pickle(self.model._recipe(rows), self._spec, self._estimates, rows)

    def _pooled_with(self, others: Sequence[Self]) -> Self:
        """Its model has no rows, so that no result can come from one imputation alone."""
        fits, rowless = (self, *others), self._without_rows()
        spec = describing_all(rowless._spec, [fit._spec for fit in fits])
        results = rowless.model._results_of(pooled([fit._estimates for fit in fits], spec))
        results._pooled_fits = fits
        return results

    def _learn_for_storage(self) -> None:
        """Ask the rows for all that the fit is to answer without them; see `data.learnt`."""
        estimates = self._estimates
        self._spec.learn_for_storage()
        self.summary()
        _ = self.df_model, Columns(self._spec).tied, column_spreads(self._spec)
        with suppress(ModelError):  # the fit may have no such test
            self.test_against_null()
        if estimates.optimum.unbounded.shape[1]:
            estimates.learnt.recall("cone", lambda: plain_cone(estimates))

    def _without_rows(self) -> Self:
        """The fit as `save` would leave it, but with the formula's functions."""
        return restore(self._for_pickle(False))

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self._for_pickle(True),)

    def __copy__(self) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__copy__()  # nothing in a fit can be changed

    def to_list(self) -> list[TableColumn]:
        """The fit as columns of a table. ``maketables.ETable`` calls this.

        Returns
        -------
        list
        """
        return [TableColumn(self)]


def check_fits(fits: Sequence[Any]) -> None:
    """Refuse what is no fit, and fits of different kinds of data."""
    for fit in fits:
        if not isinstance(fit, Results):
            raise ModelError(
                f"Only fits can be compared, not {type(fit).__name__}. Call .fit() first."
            )
    if len({fit._comparison for fit in fits}) > 1:
        raise ModelError(
            "A regression and a choice model use different data, and cannot be compared. Nor can "
            "fits with and without continuous=True."
        )


def comparison_of(fits: Sequence[Any], by: list[str]) -> Comparison[Any]:
    """Refuse fits of different observations too."""
    check_fits(fits)
    return fits[0]._comparison([fit._estimates for fit in fits], by)
