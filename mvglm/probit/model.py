"""The models with normal errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from mvglm.base.declaration import public_model
from mvglm.bayes.joint import Joint
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.model import ChoiceModel
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.survey_design import SurveyDesign
from mvglm.errors import check_option
from mvglm.integrate.points import read_draws, read_seed
from mvglm.probit.bayes.joint import CorrelatedJoint, ProbitJoint
from mvglm.probit.bayes.results import BayesProbitResults
from mvglm.probit.independent import IndependentProbit
from mvglm.probit.results import ProbitResults
from mvglm.probit.specification import CorrelatedSpec, IndependentSpec
from mvglm.regression.families import Nominal
from mvglm.regression.model import NominalModel


@dataclass(frozen=True, kw_only=True)
class NominalProbit(Nominal):
    """The category with the highest utility, under independent standard normal errors."""

    adjective: ClassVar[str] = "Multinomial"
    takes_groups: ClassVar[bool] = False
    integrates: ClassVar[bool] = True
    remarks: ClassVar[tuple[str, ...]] = (
        "The response is the category with the highest V + e, where the errors e are "
        "independent N(0, 1). The coefficients are not log odds.",
    )

    link: str = "probit"

    def ratio(self, n_equations: int) -> IndependentProbit:
        return IndependentProbit()

    def left_side(self, response: str, category: Any, following: Any) -> str:
        return f"V({response} = {category}) - V({response} = {following})"


@public_model
class MultinomialProbit(NominalModel):
    """The probit for a nominal response: Y is the j with the highest α_j + xβ_j + ε_j.

    The errors ε are independent N(0, 1), and the probabilities come from one-dimensional
    quadrature. It fits much like `BaselineCategory`; for correlated errors, which need
    attributes of the alternatives, see `ConditionalProbit`.

    Parameters
    ----------
    ref : label, optional
        The category whose α and β are zero; by default the last.

    Examples
    --------
    >>> import mvglm
    >>> gators = mvglm.datasets.load("alligators")
    >>> model = mvglm.MultinomialProbit.from_formula(
    ...     "food ~ lake + size", gators, freq_weights="count"
    ... )
    >>> round(model.fit().gof().g2, 2)
    17.32

    References
    ----------
    Train, K. (2009). Discrete Choice Methods with Simulation, 2nd ed., chapter 5. Cambridge.
    """

    _family = NominalProbit


@public_model
class ConditionalProbit(ChoiceModel[ProbitResults]):
    """The probit for choice data: P(j) = P(V_j + ε_j > V_k + ε_k for all other k), for normal ε.

    Parameters
    ----------
    covariance : {"free", "independent"}
        ``"free"`` estimates the covariance of the errors less that of ``ref``, through its
        Cholesky factor ``chol[row,column]``. The first difference has variance 2, so that
        ``"independent"``, with N(0, 1) errors, is a special case.
    draws : int, optional
        The points of the GHK simulator, which a free covariance needs in sets of more than
        four. By default as many as make its error small beside the standard errors.
    rng : int or Generator, optional
        The seed of those points. By default a fixed one, so that fits repeat.

    Examples
    --------
    >>> import mvglm
    >>> trips = mvglm.datasets.load("travelmode")
    >>> fit = mvglm.ConditionalProbit.from_formula(
    ...     "chosen ~ gc + ttme", trips, case="case", alt="alt", chooser="~ hinc", ref="air"
    ... ).fit()
    >>> round(fit.llf, 2)
    -190.09

    References
    ----------
    Hausman, J. A. and Wise, D. A. (1978). A conditional probit model for qualitative choice.
    Econometrica, 46, 403-426.
    """

    _results = ProbitResults
    _bayes_results = BayesProbitResults

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        covariance: str = "free",
        draws: int | None = None,
        rng: Any = None,
        case: Any = None,
        alt: Any = None,
        opt_out: Any = None,
        chooser: str | None = None,
        alt_specific: str | None = None,
        ref: Any = None,
        alternatives: Sequence[Any] | None = None,
        freq_weights: Any = None,
        weights: Any = None,
        design: SurveyDesign | None = None,
        subpop: Any = None,
        offset: Any = None,
        missing: str = "drop",
        eval_env: Any = 0,
    ) -> Self:
        return cls._from_arguments(locals())

    def _specify_errors(self, sample: ChoiceSample, options: dict[str, Any]) -> ChoiceSpec:
        check_option("covariance", options["covariance"], ("free", "independent"))
        options |= {"draws": read_draws(options["draws"]), "rng": read_seed(options["rng"])}
        # Two alternatives have one difference, whose variance is fixed.
        if options["covariance"] == "independent" or sample.offered.sum() == 2:
            return IndependentSpec(sample, options["ref"])
        return CorrelatedSpec(sample, options["ref"], options["draws"], options["rng"])

    def _joint(self) -> ProbitJoint:
        spec = self._spec
        return CorrelatedJoint(spec) if isinstance(spec, CorrelatedSpec) else ProbitJoint(spec)

    def _joint_with(self, covariance_df: float) -> Joint[Any]:
        if not isinstance(self._spec, CorrelatedSpec):
            return super()._joint_with(covariance_df)
        return CorrelatedJoint(self._spec, covariance_df)
