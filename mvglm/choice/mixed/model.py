"""The mixed logit."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from mvglm.base.declaration import public_model
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.mixed.results import MixedResults
from mvglm.choice.mixed.specification import MixedSpec
from mvglm.choice.mixed.wtp_results import WtpMixedResults
from mvglm.choice.mixed.wtp_space import WtpMixedSpec
from mvglm.choice.model import ChoiceModel
from mvglm.choice.wtp_model import WtpModel
from mvglm.data.survey_design import SurveyDesign
from mvglm.integrate.points import read_draws, read_seed


@public_model
class MixedLogit(WtpModel[MixedResults]):
    """The mixed logit: P(a person's choices) = ∫ Π_t P(choice t | β) f(β) dβ.

    Given the coefficients β, which vary between people, each choice is a conditional logit's.

    Parameters
    ----------
    random : dict
        A distribution for each random coefficient, by its label in ``params``. The name of a
        term stands for all its coefficients, and ``"Intercept"`` for all the constants. With b
        the parameter of that label, s that of ``"sd[label]"`` and z standard normal:

        - ``"normal"``: b + s·z
        - ``"lognormal"``: exp(b + s·z)
        - ``"negative_lognormal"``: −exp(b + s·z)
        - ``"uniform"``, ``"triangular"``: from b − s to b + s
    panel : str, Series or array, optional
        Who made each choice. A person keeps their coefficients for all their choices. Without
        it, every choice is another person's.
    correlated : bool or list of str
        Correlate all the normal and lognormal coefficients, or those listed. Their spreads are
        then the entries ``"chol[a,b]"`` of the lower Cholesky factor of the covariance.
    wtp_space : str, optional
        The column of prices, for V = scale · (xw − price). Then ``random`` gives the distributions
        of the amounts of money w. ``random={"scale": "lognormal"}`` lets the scale vary too;
        ``"scale"`` is then the mean of its logarithm, and it comes first in any ``"chol"``.
    draws : int, optional
        The number of points in each person's integral. By default it grows until the error is
        small beside the standard errors.
    rng : int or Generator, optional
        Chooses the points. The default is a fixed seed, so that a fit repeats.

    Examples
    --------
    >>> import mvglm
    >>> trips = mvglm.datasets.load("travelmode")
    >>> fit = mvglm.MixedLogit.from_formula(
    ...     "chosen ~ gc + ttme + hinc_air", trips, case="case", alt="alt",
    ...     random={"ttme": "normal"}
    ... ).fit()
    >>> print(fit.params["sd[ttme]"].round(2))
    0.13

    References
    ----------
    Train, K. (2009). Discrete Choice Methods with Simulation, 2nd ed., chapter 6. Cambridge.
    """

    _roles = (*ChoiceModel._roles, "panel")
    _results = MixedResults
    _wtp_results = WtpMixedResults
    _no_posterior = "each of its many thousand gradients would simulate every person's tastes"

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        random: Mapping[str, str] | None = None,
        panel: Any = None,
        correlated: bool | Sequence[str] = False,
        wtp_space: str | None = None,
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

    def _specify_errors(self, sample: ChoiceSample, options: dict[str, Any]) -> MixedSpec:
        draws, seed = read_draws(options["draws"]), read_seed(options["rng"])
        random, correlated = options["random"], options["correlated"]
        arguments = sample, options["ref"], random, correlated, draws, seed
        price = options["wtp_space"]
        spec = MixedSpec(*arguments) if price is None else WtpMixedSpec(price, *arguments)
        options |= {"draws": draws, "rng": seed, "random": spec.random.kind_of}
        options["correlated"] = spec.random.correlated_labels or False
        return spec
