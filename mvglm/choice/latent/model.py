"""The latent class logit."""

from collections.abc import Sequence
from typing import Any, Self

from mvglm.base.declaration import public_model
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.latent.results import LatentClassResults
from mvglm.choice.latent.specification import LatentSpec
from mvglm.choice.model import ChoiceModel
from mvglm.data.survey_design import SurveyDesign
from mvglm.errors import ModelError, is_whole
from mvglm.integrate.points import read_seed
from mvglm.limits import MAX_CLASSES, MAX_STARTS


@public_model
class LatentClassLogit(ChoiceModel[LatentClassResults]):
    """The latent class logit: P(a person's choices) = Σ_c π_c Π_t P(choice t | β_c).

    Each person is in one of a few unobserved classes, or segments, in which every choice is a
    conditional logit's. The classes are numbered by falling share.

    Parameters
    ----------
    classes : int
        How many there are. Choose it by the BIC of `mvglm.compare`.
    panel : str, Series or array, optional
        Who made each choice. A person stays in one class for all their choices. Without it,
        every choice is another person's.
    membership : str, optional
        A formula such as ``"~ age"``, whose terms describe the person. The probabilities π of
        the classes are a baseline-category logit of them, against the last class.
    shared : str or list of str, optional
        Terms, or labels of coefficients, that are the same in all classes. ``"Intercept"``
        stands for all the constants.
    starts : int, optional
        The number of random starts. By default there are 24, and then up to 200 until four have
        reached the best.
    rng : int or Generator, optional
        Chooses the starts. The default is a fixed seed, so that a fit repeats.

    Examples
    --------
    >>> import mvglm
    >>> survey = mvglm.datasets.load("conjoint_sim")
    >>> fit = mvglm.LatentClassLogit.from_formula(
    ...     "chosen ~ brand + battery + price", survey, case=["person", "task"], opt_out="none",
    ...     panel="person", classes=2
    ... ).fit()
    >>> fit.class_shares().index.tolist()
    ['class 1', 'class 2']

    References
    ----------
    Kamakura, W. A. and Russell, G. J. (1989). A probabilistic choice model for market
    segmentation and elasticity structure. Journal of Marketing Research, 26, 379-390.
    """

    _roles = (*ChoiceModel._roles, "panel")
    _formulas = (*ChoiceModel._formulas, "membership")
    _results = LatentClassResults
    _no_posterior = "its classes would change places from draw to draw"

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        classes: int = 2,
        panel: Any = None,
        membership: str | None = None,
        shared: str | Sequence[str] | None = None,
        starts: int | None = None,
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

    def _specify_errors(self, sample: ChoiceSample, options: dict[str, Any]) -> LatentSpec:
        count, seed = _count("classes", options["classes"], MAX_CLASSES), read_seed(options["rng"])
        starts = (
            None if options["starts"] is None else _count("starts", options["starts"], MAX_STARTS)
        )
        spec = LatentSpec(sample, options["ref"], count, options["shared"], starts, seed)
        options |= {"classes": count, "starts": starts, "rng": seed}
        options["shared"] = spec.by_class.shared_labels or None
        return spec


def _count(option: str, given: Any, most: int) -> int:
    if not is_whole(given) or not 1 <= given <= most:
        raise ModelError(f"{option}={given!r} must be a whole number from 1 to {most:,}.")
    return int(given)
