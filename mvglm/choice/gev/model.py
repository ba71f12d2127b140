"""The nested and cross-nested logit, and the ordered GEV."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from mvglm.base.declaration import public_model
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.gev.bayes import BayesNestedResults, NestedJoint
from mvglm.choice.gev.cross.results import CrossNestedResults
from mvglm.choice.gev.cross.specification import CrossNestedSpec
from mvglm.choice.gev.specification import NestedSpec, OrderedSpec, count_members
from mvglm.choice.model import ChoiceModel
from mvglm.choice.results import ChoiceResults
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.survey_design import SurveyDesign
from mvglm.errors import check_option
from mvglm.inference.estimates import Estimates


def _with_nests(
    kind: type[NestedSpec], sample: ChoiceSample, options: dict[str, Any]
) -> ChoiceSpec:
    check_option("shared_lambda", options["shared_lambda"], (True, False))
    spec = kind(sample, options["ref"], options["nests"], bool(options["shared_lambda"]))
    options["nests"] = spec.nests
    return spec


@public_model
class NestedLogit(ChoiceModel[ChoiceResults]):
    """The nested logit: P(j) = exp(V_j / λ_m) S_m^(λ_m − 1) / Σ_n S_n^λ_n.

    Here m is the nest of j, and S_m = Σ exp(V_k / λ_m) over its alternatives. This is the form
    that is consistent with utility maximisation.

    Parameters
    ----------
    nests : dict
        Each nest's name and its alternatives. A nest of one has λ fixed at 1.
    shared_lambda : bool
        One λ for all nests.

    Examples
    --------
    >>> import mvglm
    >>> nests = {"fly": ["air"], "ground": ["train", "bus", "car"]}
    >>> trips = mvglm.datasets.load("travelmode")
    >>> fit = mvglm.NestedLogit.from_formula(
    ...     "chosen ~ gc + ttme + hinc_air", trips, case="case", alt="alt", nests=nests
    ... ).fit()
    >>> print(fit.params["ground ~ lambda"].round(3))
    0.517

    References
    ----------
    Train, K. (2009). Discrete Choice Methods with Simulation, 2nd ed., section 4.2. Cambridge.
    """

    _results = ChoiceResults
    _bayes_results = BayesNestedResults
    _spec: NestedSpec

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        nests: Mapping[Any, Any] | None = None,
        shared_lambda: bool = False,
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
        return _with_nests(NestedSpec, sample, options)

    def _joint(self) -> NestedJoint:
        return NestedJoint(self._spec)


@public_model
class CrossNestedLogit(ChoiceModel[ChoiceResults]):
    """Nests that may overlap: P(j) = ∂ log G / ∂V_j, G = Σ_m (Σ_j (α_jm exp V_j)^(1/λ_m))^λ_m.

    The allocations α_jm of an alternative to its nests lie in [0, 1] and add up to 1. All but that
    to its last nest are parameters, such as ``"public ~ alpha[train]"``; `fit_constrained` fixes
    any. If no nests overlap, this is the `NestedLogit`.

    Parameters
    ----------
    nests : dict
        Each nest's name and its alternatives. A nest of one has λ fixed at 1.
    shared_lambda : bool
        One λ for all nests.

    Examples
    --------
    >>> import mvglm
    >>> times = mvglm.datasets.load("departure_sim")
    >>> nests = {f"from t{i}": [f"t{i}", f"t{i + 1}"] for i in range(1, 6)}
    >>> fit = mvglm.CrossNestedLogit.from_formula(
    ...     "chosen ~ toll + delay", times, case="case", alt="alt", nests=nests
    ... ).fit()
    >>> print(fit.params["from t1 ~ alpha[t2]"].round(2))
    0.46

    References
    ----------
    Wen, C.-H. and Koppelman, F. S. (2001). The generalized nested logit model. Transportation
    Research B, 35, 627-641.
    """

    _results = ChoiceResults
    _no_posterior = "its allocations have no default prior"

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        nests: Mapping[Any, Any] | None = None,
        shared_lambda: bool = False,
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
        overlap = (count_members(options["nests"], sample) > 0).sum(axis=0).max() > 1
        return _with_nests(CrossNestedSpec if overlap else NestedSpec, sample, options)

    def _results_of(self, estimates: Estimates[Any]) -> Any:
        if isinstance(estimates.spec, CrossNestedSpec):
            return CrossNestedResults(self, estimates)
        return super()._results_of(estimates)


@public_model
class OrderedGEV(ChoiceModel[ChoiceResults]):
    """Small's model for ordered alternatives: P(j) = Σ_m exp(V_j / ρ) S_m^(ρ − 1) / Σ_n S_n^ρ.

    Each run of neighbours is a nest with S = Σ exp(V_k / ρ), and m runs over those that hold j.
    The order must be given: by ``alternatives=``, an ordered Categorical, or numbers.

    Parameters
    ----------
    overlap : int
        Small's M: alternatives up to this far apart share a nest.

    Examples
    --------
    >>> import mvglm
    >>> times = mvglm.datasets.load("departure_sim")
    >>> fit = mvglm.OrderedGEV.from_formula(
    ...     "chosen ~ toll + delay", times, case="case", alt="alt"
    ... ).fit()
    >>> round(fit.llf, 2)
    -2008.12

    References
    ----------
    Small, K. A. (1987). A discrete choice model for ordered alternatives. Econometrica, 55,
    409-424.
    """

    _ordinal = True
    _results = ChoiceResults
    _no_posterior = "its rho, which overlapping nests share, has no default prior"

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        overlap: int = 1,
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
        return OrderedSpec(sample, options["ref"], options["overlap"])
