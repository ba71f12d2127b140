"""The conditional and rank-ordered logits."""

from collections.abc import Sequence
from typing import Any, Self

from mvglm.base.declaration import public_model
from mvglm.choice.bayes.joint import ChoiceJoint
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.model import ChoiceModel
from mvglm.choice.penalised import ChoiceLoss
from mvglm.choice.results import ChoiceResults
from mvglm.choice.specification import ChoiceSpec, RankedSpec
from mvglm.choice.wtp.specification import WtpSpec
from mvglm.choice.wtp_model import WtpModel
from mvglm.choice.wtp_results import WtpResults
from mvglm.data.survey_design import SurveyDesign
from mvglm.errors import DataError, ModelError, listing
from mvglm.penalised.estimator import Penalised


@public_model
class ConditionalLogit(WtpModel[ChoiceResults]):
    """McFadden's conditional logit: P(j) = exp(V_j) / Σ_k exp(V_k).

    The sum is over the available alternatives, and the utilities V are linear in the parameters.

    Parameters
    ----------
    wtp_space : str, optional
        The column of prices, for V = scale · (xw − price). The coefficients w are then amounts of
        money, and ``"scale"`` is the utility of one unit of it. The formula need not name the
        price, and must not interact or transform it.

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
    _wtp_results = WtpResults

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        wtp_space: str | None = None,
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
        if options["wtp_space"] is None:
            return super()._specify_errors(sample, options)
        return WtpSpec(options["wtp_space"], sample, options["ref"])

    def _joint(self) -> ChoiceJoint:
        if isinstance(self._spec, WtpSpec):
            raise ModelError(
                "With wtp_space= there is no Bayesian fit: the prior lets the scale near zero, so "
                "an amount of money has no posterior mean. Call fit_bayes() without wtp_space=; "
                "its wtp() gives posterior medians and intervals."
            )
        return ChoiceJoint(self._spec)

    def _penalised(self) -> Penalised:
        if isinstance(self._spec, WtpSpec):
            raise ModelError(
                "With wtp_space= there is no penalised fit: the penalty would shrink the scale, "
                "and so inflate the amounts of money. Use fit(), or fit_regularized() without "
                "wtp_space=."
            )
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
