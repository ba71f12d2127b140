"""What the regression models share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from mvglm.base.declaration import explaining_unknown_options
from mvglm.bayes.model import BayesianModel
from mvglm.core.maximise import MAXITER
from mvglm.data.formula import caller_variables, parse_formula
from mvglm.data.source import Source
from mvglm.data.survey_design import SurveyDesign, read_design
from mvglm.errors import ModelError, issue, plain
from mvglm.inference.estimates import Estimates
from mvglm.inference.estimator import MaximumLikelihood
from mvglm.inference.variance import VARIANCES
from mvglm.penalised.estimator import Penalised
from mvglm.penalised.model import PenalisableModel
from mvglm.regression import predictions
from mvglm.regression.bayes.joint import RegressionJoint
from mvglm.regression.bayes.results import BayesRegressionResults
from mvglm.regression.data.from_arrays import frame_of_array, source_of_arrays
from mvglm.regression.data.plausibility import check_regression
from mvglm.regression.data.sample import RegressionSample
from mvglm.regression.families import Family
from mvglm.regression.firth import Firth
from mvglm.regression.gee.estimator import Gee, read_gee
from mvglm.regression.gee.results import GeeResults
from mvglm.regression.glm import MatrixForm
from mvglm.regression.penalised.results import PenalisedRegressionResults, penalised_regression
from mvglm.regression.quasi import Quasi
from mvglm.regression.random.results import RandomEffectsResults
from mvglm.regression.random.specification import RandomSpec
from mvglm.regression.results import RegressionResults
from mvglm.regression.specification import RegressionSpec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VARIANCES[Quasi.name] = Quasi
_ROLES = ("freq_weights", "weights", "subpop", "offset")


class RegressionModel(
    BayesianModel[RegressionResults, BayesRegressionResults],
    PenalisableModel[RegressionResults, PenalisedRegressionResults],
):
    """A regression for a categorical response. `from_formula` is the usual way to make one.

    Parameters
    ----------
    endog : array, Series or DataFrame
        A label for each row, or a column of counts for each category.
    exog : array or DataFrame, optional
        The covariates. There is always an intercept, and a column of ones is taken for it.
        Unnamed columns are called x1, x2, ...
    **options
        Those of `from_formula`.
    """

    _family: ClassVar[type[Family]]
    _estimators = (MaximumLikelihood(), Firth(), Gee())
    _results = RegressionResults
    _bayes_results = BayesRegressionResults
    _penalised_results = PenalisedRegressionResults
    _spec: RegressionSpec

    def __init__(self, endog: Any, exog: Any = None, **options: Any) -> None:
        """From arrays: labels or columns of counts, covariates, and `from_formula`'s options."""
        source, formula, constant = source_of_arrays(endog, exog)
        self._array_layout = [term[0] for term in formula.terms if term], constant
        self._build(source, formula, caller_variables(0), options)
        check_regression(self._spec.sample, self._spec.family.ordinal, endog)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        freq_weights: Any = None,
        weights: Any = None,
        design: SurveyDesign | None = None,
        subpop: Any = None,
        offset: Any = None,
        categories: Sequence[Any] | None = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        """Make the model from a patsy formula.

        Parameters
        ----------
        formula : str
            ``"y ~ x + g"`` for labels, or ``"a + b + c ~ x + g"`` for count columns. The four
            logit families take lme4's random terms, as in ``"y ~ x + (1 | id)"``.
        data : DataFrame
            From pandas, polars or Dask. It is not changed.
        freq_weights : str, Series or array, optional
            How many times each row occurred. A Series is aligned by index.
        weights : str, Series or array, optional
            Sampling weights. The covariance is then the sandwich, the default tests follow it,
            and those that need a likelihood are refused.
        design : SurveyDesign, optional
            A survey's weights with its strata and PSUs, or its replicate weights. Every standard
            error, test and interval then follows it.
        subpop : str, Series or array, optional
            True for the rows to fit, in a survey. The others still count in its design.
        offset : str, Series or array, optional
            Enters every equation like a covariate with coefficient 1.
        categories : list, optional
            The categories in order. Otherwise the order is that of a Categorical, of numbers
            or of the count columns; only a nominal model sorts plain text. Labels that are
            listed here are taken as meant, even if they look like non-responses.
        missing : {"drop", "raise"}
        eval_env : int or dict
            How many frames above the caller the formula's other names are found, or those names.

        Returns
        -------
        Model
            Of this class. Call ``fit()``.
        """
        return cls._from_arguments(locals())

    def _specify(
        self, source: Source, variables: Mapping[str, Any], options: dict[str, Any]
    ) -> RegressionSpec:
        if "nonparallel" in options:
            options["nonparallel"] = _term_list(options["nonparallel"])
        design = read_design(options)
        shared = (*_ROLES, "design", "categories", "missing", "scale")
        family = self._family(**{k: v for k, v in options.items() if k not in shared})
        scale = None if options.get("scale") is None else parse_formula(options["scale"], "scale")
        sample = RegressionSample(
            source,
            variables,
            [self._formula, *filter(None, [scale]), *(t.formula for t in self._formula.random)],
            {role: options[role] for role in _ROLES},
            options["categories"],
            options["missing"],
            family.ordinal,
            family.nonparallel,
            design,
        )
        options |= sample.roles | {"categories": sample.categories}
        spec = RegressionSpec(sample, family, self._formula, scale, learnt=sample.learnt)
        return RandomSpec(spec) if self._formula.random else spec

    def _check_plausibility(self, options: dict[str, Any]) -> None:
        check_regression(self._spec.sample, self._spec.family.ordinal)

    def _results_of(self, estimates: Estimates[Any]) -> RegressionResults:
        if estimates.spec.has_random_effects:
            return RandomEffectsResults(self, estimates)
        if isinstance(estimates.estimator, Gee):
            return GeeResults(self, estimates)
        return super()._results_of(estimates)

    def _joint(self) -> RegressionJoint:
        return RegressionJoint(self._spec)

    def _penalised(self) -> Penalised:
        return penalised_regression(self._spec)

    @explaining_unknown_options
    def fit_gee(
        self, groups: Any, time: Any = None, association: str = "uniform", maxiter: int = MAXITER
    ) -> GeeResults:
        """Fit the marginal model to repeated responses, by generalized estimating equations.

        Parameters
        ----------
        groups : str, Series or array
            The subject, or other cluster, of each row. There must be at least 5.
        time : str, Series or array, optional
            The visit of each row. Rows may come in any order, and a subject may lack visits.
        association : {"uniform", "independence", "category.exch", "time.exch"}
            The working local odds ratios between two responses of a group: one for all; all 1; one
            for each pair of visits; or the same table of them for every pair of visits. In a
            nominal model, "uniform" and "category.exch" give any two categories the same odds
            ratio, so that their order does not matter.
        maxiter : int

        Returns
        -------
        GeeResults
            With sandwich standard errors, and t and F references on groups − 1 df.

        References
        ----------
        Touloumis, A., Agresti, A. and Kateri, M. (2013). GEE for multinomial responses using a
        local odds ratios parameterization. Biometrics, 69, 633-640.
        """
        estimator, variance = read_gee(self._spec, groups, time, association)
        results = GeeResults(
            self, self._estimate(self._spec, estimator, variance, (), maxiter, False)
        )
        issue(results._cautions)
        return results

    def _as_data(self, newdata: Any) -> Any:
        """New rows of a model of arrays may be an array too."""
        if self._array_layout is None or not isinstance(newdata, np.ndarray | list | pd.DataFrame):
            return newdata
        if not isinstance(newdata, pd.DataFrame):
            return frame_of_array(newdata, *self._array_layout)
        if list(newdata.columns) == list(range(newdata.shape[1])):
            return frame_of_array(newdata, *self._array_layout).set_axis(newdata.index)
        return newdata

    @property
    def _for_derivatives(self) -> RegressionSpec:
        return self._spec if self._spec.scale_centre is None else self._spec.variant(linear=True)

    @property
    def categories(self) -> list[Any]:
        """The response's categories, in order."""
        return list(self._spec.categories)

    # The model as a multivariate GLM

    @cached_property
    def _matrices(self) -> MatrixForm:
        return MatrixForm(self._spec)

    @property
    def endog(self) -> pd.DataFrame:
        """The response matrix: the counts of each row used, in a column a category."""
        return self._matrices.responses.copy()

    @property
    def exog(self) -> pd.DataFrame:
        """The formula's columns for each row used."""
        return self._matrices.covariates()

    def block_design(self, row: int = 0) -> pd.DataFrame:
        """One observation's design matrix: times the parameters, it gives the predictors.

        Parameters
        ----------
        row : int
            A position in `endog`.

        Returns
        -------
        DataFrame
            Equations by parameters. An offset is added to the product, and a scale divides it.
        """
        return self._matrices.block_design(row)

    def link_function(self, probabilities: Any) -> pd.Series | pd.DataFrame:
        """The multivariate link, from J probabilities to J − 1 predictors.

        Parameters
        ----------
        probabilities : array
            One set, or a row for each.

        Returns
        -------
        Series or DataFrame
            A value, or a column, for each equation.
        """
        return self._matrices.link(probabilities)

    def inverse_link(self, predictors: Any) -> pd.Series | pd.DataFrame:
        """The response function, from J − 1 predictors to J probabilities.

        Parameters
        ----------
        predictors : array
            One set, or a row for each.

        Returns
        -------
        Series or DataFrame
            A value, or a column, for each category.
        """
        return self._matrices.inverse_link(predictors)

    def moments(self, params: Any, row: int = 0) -> tuple[pd.Series, pd.DataFrame]:
        """The multinomial mean nπ and covariance n(diag π − ππ′) of a row of `endog`.

        Parameters
        ----------
        params : Series, dict or array
        row : int
            A position in `endog`.

        Returns
        -------
        mean : Series
        covariance : DataFrame
            Both by category.
        """
        return self._matrices.moments(params, row)

    def predict(
        self,
        params: Any,
        newdata: Any = None,
        which: str = "prob",
        *,
        scores: Any = None,
        offset: Any = None,
    ) -> Any:
        """Predict from parameters given by hand; see `RegressionResults.predict`.

        Parameters
        ----------
        params : Series, dict or array
            By label, or in the order of `exog_names`.
        newdata, which, scores, offset
            As for a fit.

        Returns
        -------
        DataFrame or Series
            A row for each row of the data, as for a fit.
        """
        estimates = Estimates.given(self._spec, params)
        return predictions.predict(estimates, self._as_data(newdata), which, scores, offset)

    def plot_probabilities(
        self,
        params: Any,
        x: str,
        by: str | None = None,
        *,
        kind: str = "prob",
        which: str = "prob",
        at: Mapping[str, Any] | None = None,
        observed: bool = False,
        ax: Any = None,
    ) -> Figure:
        """Plot the probabilities for parameters given by hand.

        Parameters
        ----------
        params : Series, dict or array
        x, by, kind, which, at, observed, ax
            As in `RegressionResults.plot_probabilities`.

        Returns
        -------
        Figure
            Without bands, since given parameters have no covariance.
        """
        from mvglm.regression.plots import probabilities

        estimates = Estimates.given(self._spec, params)
        options = probabilities.Options(kind, which, observed=observed, alpha=None)
        return probabilities.plot(estimates, x, by, at or {}, options, ax)


class NominalModel(RegressionModel):
    """A regression that sets each category against a reference."""

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        ref: Any = None,
        freq_weights: Any = None,
        weights: Any = None,
        design: SurveyDesign | None = None,
        subpop: Any = None,
        offset: Any = None,
        categories: Sequence[Any] | None = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        return cls._from_arguments(locals())

    @property
    def ref(self) -> Any:
        """The reference category."""
        return self._spec.following(None)


def _term_list(nonparallel: Any) -> bool | tuple[str, ...]:
    nonparallel = plain(nonparallel)
    if nonparallel is None or isinstance(nonparallel, bool):
        return bool(nonparallel)
    if isinstance(nonparallel, str):
        terms = parse_formula(nonparallel, "nonparallel").terms
        return tuple(":".join(term) for term in terms if term)
    if not pd.api.types.is_list_like(nonparallel):
        raise ModelError(f"nonparallel={nonparallel!r} must be True, False or a list of terms.")
    return tuple(map(str, nonparallel))
