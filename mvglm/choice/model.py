"""What all choice models share."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

from mvglm.bayes.model import BayesianModel
from mvglm.choice.bayes.joint import ChoiceJoint
from mvglm.choice.bayes.results import BayesChoiceResults
from mvglm.choice.data.plausibility import check_choices
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.penalised import PenalisedChoiceResults
from mvglm.choice.results import ChoiceResults
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.formula import parse_formula
from mvglm.data.source import FrameSource, Source
from mvglm.data.survey_design import SurveyDesign, read_design
from mvglm.errors import DataError, ModelError, needs_rows
from mvglm.inference.estimator import Estimator
from mvglm.penalised.estimator import Penalised
from mvglm.penalised.model import PenalisableModel
from mvglm.storage.state import Recipe

R = TypeVar("R", bound=ChoiceResults)

# A model that has one of these options tells the alternatives apart.
_MODELS_OF_LABELS = {
    "nests": "its nests",
    "overlap": "their order",
    "covariance": "the covariance of their errors",
}
_OPTIONS_OF_LABELS = {
    "chooser": "interact the variable with an attribute or with the opt-out's column, as in "
    "price:income or I(none * income)",
    "alt_specific": "put its terms in the formula",
    "ref": "leave it out: without labels there are no constants to refer to it",
    "alternatives": "leave it out",
}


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
    _formulas: ClassVar[tuple[str, ...]] = ("chooser", "alt_specific")
    _ranked: ClassVar[bool] = False
    _ordinal: ClassVar[bool] = False
    # False refuses Dask, as having a panel or the option draws= does.
    _closed_form: ClassVar[bool] = True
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
        """Make the model from a patsy formula and long data.

        Parameters
        ----------
        formula : str
            Such as ``"chosen ~ cost + time"``. Each term gets one coefficient. The intercept
            stands for the alternatives' constants, so ``0 +`` removes them.
        data : DataFrame
            A row for each alternative available in each situation, in any order. The models in
            closed form take a Dask DataFrame that has each situation in one partition.
        case : str or list of str
            The column, or columns, that identify a choice situation.
        alt : str, optional
            The column that names the alternative. Without it they are unlabelled: they are
            numbered 1, 2, ... within each set, and have no constants.
        opt_out : label, str, Series or array, optional
            The "none of these" option or the status quo: its label, or what is True in its rows.
            Its empty attributes count as zero, and it has a constant even under ``0 +``.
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
        if source.has_rows and not isinstance(source, FrameSource) and not self._takes_dask():
            raise DataError(
                f"{self._name} does not take a Dask DataFrame: its likelihood is an integral or a "
                "mixture, whose search reads the rows too often. Pass data.compute(), or a sample "
                "of whole choosers."
            )
        if options["alt"] is None:
            self._refuse_without_labels(options)
        formulas = {"": self._formula} | {
            option: parse_formula(options[option], option).with_intercept()
            for option in self._formulas
            if options[option] is not None
        }
        design = read_design(options)
        sample = ChoiceSample(
            source,
            variables,
            formulas,
            case=options["case"],
            alt=options["alt"],
            opt_out=options["opt_out"],
            roles={role: options[role] for role in self._roles},
            alternatives=options["alternatives"],
            missing=options["missing"],
            ranked=self._ranked,
            ordinal=self._ordinal,
            design=design,
        )
        options |= sample.roles | {"case": tuple(sample.case)}
        options["opt_out"] = sample.opt_out_column or sample.opt_out
        if sample.labelled:
            options |= {"alt": sample.alt, "alternatives": sample.alternatives}
        return self._specify_errors(sample, options)

    @classmethod
    def _takes_dask(cls) -> bool:
        return cls._closed_form and "panel" not in cls._roles and "draws" not in cls._defaults

    def _refuse_without_labels(self, options: dict[str, Any]) -> None:
        if options["case"] is None:  # which the sample explains
            return
        remedy = "Pass alt= with the column of their labels"
        for option, what in _MODELS_OF_LABELS.items():
            if option in options:
                raise ModelError(
                    f"{self._name} needs labelled alternatives, for {what}. {remedy}, or use "
                    "ConditionalLogit or MixedLogit."
                )
        for option, otherwise in _OPTIONS_OF_LABELS.items():
            if options[option] is not None:
                raise ModelError(
                    f"{option}= needs labelled alternatives. {remedy}, or {otherwise}."
                )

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
