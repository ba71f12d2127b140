"""The four logit families."""

from collections.abc import Sequence
from typing import Any, Self

from mvglm.base.declaration import public_model
from mvglm.data.survey_design import SurveyDesign
from mvglm.regression import families
from mvglm.regression.continuous.model import MeasurementModel
from mvglm.regression.model import NominalModel, RegressionModel


@public_model
class BaselineCategory(NominalModel):
    """The multinomial logit for a nominal response: log(π_j / π_ref) = α_j + xβ_j.

    Parameters
    ----------
    ref : label, optional
        The reference category; by default the last.

    Examples
    --------
    >>> import mvglm
    >>> gators = mvglm.datasets.load("alligators")
    >>> model = mvglm.BaselineCategory.from_formula(
    ...     "food ~ lake + size", gators, freq_weights="count", ref="fish"
    ... )
    >>> round(model.fit().gof().g2, 2)
    17.08

    References
    ----------
    Agresti, A. (2013). Categorical Data Analysis, 3rd ed., section 8.1. Wiley.
    """

    _family = families.Nominal


@public_model
class Cumulative(MeasurementModel):
    """The cumulative link model for an ordinal response: link P(Y ≤ j) = θ_j + xβ.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The inverse of a distribution function.
    nonparallel : bool or list of str
        All terms, or these, get a slope in each equation.
    scale : str, optional
        A formula such as ``"~ z"``; the whole predictor is divided by exp(zγ).
    thresholds : {"flexible", "equidistant", "symmetric"}
        The structure holds at every value of the covariates, so it binds non-parallel slopes too.
    sign : {"+", "-"}
        ``"-"`` fits θ_j − xβ, as polr, clm, Stata and statsmodels do.
    continuous : bool
        The response is a measurement, and each of its distinct values gets a threshold. The fit is
        then a `ContinuousResults`, whose parameters are the slopes.

    Examples
    --------
    >>> import mvglm
    >>> adults = mvglm.datasets.load("mental_impairment")
    >>> fit = mvglm.Cumulative.from_formula("impairment ~ life_events + ses", adults).fit()
    >>> print(fit.params["life_events"].round(3))
    -0.319

    References
    ----------
    McCullagh, P. (1980). Regression models for ordinal data. Journal of the Royal Statistical
    Society B, 42, 109-142.
    """

    _family = families.Cumulative

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        link: str = "logit",
        nonparallel: bool | str | Sequence[str] = False,
        scale: str | None = None,
        thresholds: str = "flexible",
        sign: str = "+",
        continuous: bool = False,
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


@public_model
class AdjacentCategory(RegressionModel):
    """The adjacent-category logit for an ordinal response: log(π_j / π_{j+1}) = α_j + xβ.

    Parameters
    ----------
    nonparallel : bool or list of str
        All terms, or these, get a slope in each equation.

    Examples
    --------
    >>> import mvglm
    >>> votes = mvglm.datasets.load("ideology")
    >>> model = mvglm.AdjacentCategory.from_formula(
    ...     "ideology ~ party + gender", votes, freq_weights="count"
    ... )
    >>> round(model.fit().gof().g2, 2)
    13.47

    References
    ----------
    Agresti, A. (2013). Categorical Data Analysis, 3rd ed., chapter 8. Wiley.
    """

    _family = families.Adjacent

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        nonparallel: bool | str | Sequence[str] = False,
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


@public_model
class ContinuationRatio(RegressionModel):
    """The sequential model for an ordinal response: link P(Y = j | Y ≥ j) = α_j + xβ.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The inverse of a distribution function.
    nonparallel : bool or list of str
        All terms, or these, get a slope in each equation.

    Examples
    --------
    >>> import mvglm
    >>> mice = mvglm.datasets.load("toxicity")
    >>> model = mvglm.ContinuationRatio.from_formula(
    ...     "outcome ~ concentration", mice, freq_weights="count", nonparallel=True
    ... )
    >>> print(model.fit().params["dead ~ concentration"].round(4))
    0.0064

    References
    ----------
    Agresti, A. (2013). Categorical Data Analysis, 3rd ed., chapter 8. Wiley.
    """

    _family = families.Continuation

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        link: str = "logit",
        nonparallel: bool | str | Sequence[str] = False,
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
