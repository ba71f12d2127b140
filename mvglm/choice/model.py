"""What all choice models share, and the conditional and rank-ordered logits."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

from mvglm.base.declaration import public_model
from mvglm.bayes.model import BayesianModel
from mvglm.choice.bayes.joint import ChoiceJoint
from mvglm.choice.bayes.results import BayesChoiceResults
from mvglm.choice.data.plausibility import check_choices
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.penalised import ChoiceLoss, PenalisedChoiceResults
from mvglm.choice.results import ChoiceResults
from mvglm.choice.specification import ChoiceSpec, RankedSpec
from mvglm.data.formula import parse_formula
from mvglm.data.source import Source
from mvglm.data.survey_design import SurveyDesign, read_design
from mvglm.errors import DataError, ModelError, listing, needs_rows
from mvglm.inference.estimator import Estimator
from mvglm.penalised.estimator import Penalised
from mvglm.penalised.model import PenalisableModel
from mvglm.storage.state import Recipe

R = TypeVar("R", bound=ChoiceResults)


class ChoiceModel(
    BayesianModel[R, BayesChoiceResults], PenalisableModel[R, PenalisedChoiceResults]
):
    """A model of choices from sets of alternatives. Make one with `from_formula`."""

    _roles: ClassVar[tuple[str, ...]] = (
        "freq_weights",
        "weights",
        "subpop",
        "offset",
    )  # name columns
    _ranked: ClassVar[bool] = False
    _ordinal: ClassVar[bool] = False
    _bayes_results = BayesChoiceResults
    _penalised_results = PenalisedChoiceResults
    _no_posterior: ClassVar[str] = "it has no default prior"  # why, unless it has a `_joint`
    _spec: ChoiceSpec

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        name = type(self).__name__
        raise ModelError(f"Call {name}.from_formula('chosen ~ x', data, case=..., alt=...).")

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        case: Any = None,
        alt: Any = None,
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
        """Make the model from a patsy formula and long data.

        Parameters
        ----------
        formula : str
            Such as ``"chosen ~ cost + time"``. Each term gets one coefficient. The intercept
            stands for the alternatives' constants, so ``0 +`` removes them.
        data : DataFrame
            A row for each alternative available in each situation, in any order.
        case : str or list of str
            The column, or columns, that identify a choice situation.
        alt : str
            The column that names the alternative.
        chooser : str, optional
            A formula such as ``"~ income"``, whose terms are constant within a set. They get a
            coefficient for each alternative but ``ref``.
        alt_specific : str, optional
            A formula whose terms get a coefficient for every alternative.
        ref : label, optional
            By default the last alternative that somebody chose.
        alternatives : list, optional
            Their order; otherwise a Categorical's, otherwise sorted.
        freq_weights, weights : str, Series or array, optional
            Counts or sampling weights, the same in every row of a set.
        design : SurveyDesign, optional
            A survey's weights with its strata and PSUs, or its replicate weights. Every standard
            error, test and interval then follows it.
        subpop : str, Series or array, optional
            True for the rows to fit, in a survey. The others still count in its design.
        offset : str, Series or array, optional
            Added to the utilities.
        missing : {"drop", "raise"}
            A missing value drops its whole set, with a warning.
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
    ) -> ChoiceSpec:
        if self._formula.random:
            raise ModelError(
                f"A choice model takes no random term such as {self._formula.random[0]}. For "
                "coefficients that differ between people, use MixedLogit with random= and panel=."
            )
        formulas = {"": self._formula} | {
            option: parse_formula(options[option], option).with_intercept()
            for option in ("chooser", "alt_specific")
            if options[option] is not None
        }
        design = read_design(options)
        sample = ChoiceSample(
            source,
            variables,
            formulas,
            case=options["case"],
            alt=options["alt"],
            roles={role: options[role] for role in self._roles},
            alternatives=options["alternatives"],
            missing=options["missing"],
            ranked=self._ranked,
            ordinal=self._ordinal,
            design=design,
        )
        options |= sample.roles | {"case": tuple(sample.case), "alt": sample.alt}
        options["alternatives"] = sample.alternatives
        return self._specify_errors(sample, options)

    def _recipe(self, rows: bool) -> Recipe:
        recipe = super()._recipe(rows)
        if rows or not self._spec.alternatives_are_ids:
            return recipe
        return recipe._replace(options=recipe.options | {"alternatives": None, "ref": None})

    def _specify_errors(self, sample: ChoiceSample, options: dict[str, Any]) -> ChoiceSpec:
        """The specification. As in `_specify`, ``options`` must be left as plain values."""
        return ChoiceSpec(sample, options["ref"])

    def _check_plausibility(self, options: dict[str, Any]) -> None:
        check_choices(self._spec.sample, self._ordinal, listed=options["alternatives"] is not None)

    def _estimator(self, method: str) -> Estimator[Any]:
        if method == "firth":
            raise ModelError("method='firth' is for the regression models. Use method='ml'.")
        return super()._estimator(method)

    def _joint(self) -> ChoiceJoint:
        raise ModelError(
            f"{self._name} has no Bayesian fit: {self._no_posterior}. Use fit(), or fit_bayes() "
            "of ConditionalLogit, NestedLogit or ConditionalProbit."
        )

    def _penalised(self) -> Penalised:
        raise ModelError(
            f"{self._name} has no penalised fit: a penalty is defined for the slopes of single "
            "choices with logit errors. Use fit(), or fit_regularized() of ConditionalLogit."
        )

    @property
    def alternatives(self) -> list[Any]:
        """The alternatives, in order."""
        if not self._spec.knows_alternatives:
            raise needs_rows("Listing alternatives that are ids")
        return list(self._spec.alternatives)

    @property
    def ref(self) -> Any:
        """The alternative that has no constant."""
        return self.alternatives[self._spec.ref]


@public_model
class ConditionalLogit(ChoiceModel[ChoiceResults]):
    """McFadden's conditional logit: P(j) = exp(V_j) / Σ_k exp(V_k).

    The sum is over the available alternatives, and the utilities V are linear in the parameters.

    Examples
    --------
    >>> import mvglm
    >>> trips = mvglm.datasets.load("travelmode")
    >>> fit = mvglm.ConditionalLogit.from_formula(
    ...     "chosen ~ gc + ttme + hinc_air", trips, case="case", alt="alt"
    ... ).fit()
    >>> round(fit.llf, 2)
    -199.13

    References
    ----------
    McFadden, D. (1974). Conditional logit analysis of qualitative choice behavior. In
    P. Zarembka (ed.), Frontiers in Econometrics, 105-142. Academic Press.
    """

    _results = ChoiceResults

    def _joint(self) -> ChoiceJoint:
        return ChoiceJoint(self._spec)

    def _penalised(self) -> Penalised:
        if self._spec.sample.has_rows and self._spec.unchosen:
            raise DataError(
                f"Nobody chose {listing(self._spec.unchosen)}. Constants have no penalty, so such "
                "a constant would be infinite. Drop those rows, or the constants with '0 +'."
            )
        return Penalised(ChoiceLoss)


@public_model
class RankOrderedLogit(ChoiceModel[ChoiceResults]):
    """The logit for rankings: P(j_1, j_2, ...) = Π_r exp(V_{j_r}) / Σ_{s ≥ r} exp(V_{j_s}).

    The best is chosen first, then the best of the rest, and so on. The response is the rank, 1
    for the best. A missing rank means below those ranked.

    Examples
    --------
    >>> import mvglm
    >>> import pandas as pd
    >>> ranks = pd.DataFrame({"judge": sorted([1, 2, 3] * 3), "wine": ["a", "b", "c"] * 3})
    >>> ranks["rank"] = [1, 2, 3, 2, 1, 3, 1, 3, 2]
    >>> fit = mvglm.RankOrderedLogit.from_formula("rank ~ 1", ranks, case="judge", alt="wine").fit()
    >>> fit.params.idxmax()
    'a ~ Intercept'

    References
    ----------
    Beggs, S., Cardell, S. and Hausman, J. (1981). Assessing the potential demand for electric
    cars. Journal of Econometrics, 17, 1-19.
    """

    _ranked = True
    _no_posterior = (
        "the posterior checks, loo() and predictive_check(), are made for single choices"
    )
    _results = ChoiceResults

    def _specify_errors(self, sample: ChoiceSample, options: dict[str, Any]) -> ChoiceSpec:
        return RankedSpec(sample, options["ref"])
