"""What a fit can do. It follows from the estimator, the variance, the weights and the rows.

A result states what it needs, and is refused here, with the reason, if the fit lacks that.
"""

from enum import Flag, auto

import numpy as np

from mvglm.errors import NEEDS_ROWS, ModelError
from mvglm.inference.distributions import Reference
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification


class Need(Flag):
    """What a result can need of a fit."""

    COVARIANCE = auto()  # a penalised fit has none
    TESTS = auto()  # nor has a posterior
    LIKELIHOOD = auto()
    UNWEIGHTED = auto()  # sampling weights give only a pseudo-likelihood
    INDEPENDENT_ROWS = auto()
    ML_ESTIMATOR = auto()
    CONVERGENCE = auto()
    INFORMATIVE_SCORE = auto()
    UNIT_DISPERSION = auto()
    UNCONSTRAINED = auto()
    FIXED_EFFECTS_ONLY = auto()
    NULL_MODEL = auto()
    ROWS = auto()  # a saved fit may lack them

    # The data were drawn as the likelihood says.
    TRUE_LIKELIHOOD = LIKELIHOOD | UNWEIGHTED | INDEPENDENT_ROWS | UNIT_DISPERSION
    MAXIMUM = LIKELIHOOD | ML_ESTIMATOR | CONVERGENCE
    SCORE = LIKELIHOOD | INFORMATIVE_SCORE
    CHI_SQUARED_LR = TRUE_LIKELIHOOD | ML_ESTIMATOR
    LIKELIHOOD_RATIOS = CHI_SQUARED_LR | CONVERGENCE
    # The same for code that divides them by any dispersion.
    SCALED_LR = LIKELIHOOD | UNWEIGHTED | INDEPENDENT_ROWS | ML_ESTIMATOR
    SCALED_RATIOS = SCALED_LR | CONVERGENCE


_REFUSALS = {
    Need.LIKELIHOOD: "{what} needs a likelihood, and estimating equations have none. {instead}",
    Need.UNWEIGHTED: "{what} is not valid with sampling weights, which give a pseudo-likelihood. "
    "{instead} If the weights count subjects, pass them as freq_weights=.",
    Need.INDEPENDENT_ROWS: "{what} takes the rows as independent, and would ignore the clusters. "
    "{instead}",
    Need.ML_ESTIMATOR: "{what} needs the maximum of the likelihood, which method={method!r} does "
    "not give. {instead} Or use the method='ml' fit, which serves even with infinite estimates.",
    Need.CONVERGENCE: "{what} needs a fit that has converged. Raise maxiter.",
    Need.INFORMATIVE_SCORE: "A model with random effects or latent classes has no score test of "
    "terms. {instead}",
    Need.FIXED_EFFECTS_ONLY: "{what} takes the rows as independent, and would ignore the random "
    "effects. {instead}",
    Need.UNIT_DISPERSION: "{what} takes the counts as multinomial, and would ignore the dispersion "
    "of cov_type='quasi'. {instead}",
    Need.UNCONSTRAINED: "{what} sets the fit beside another model, in which its constraints have "
    "no place. Call it on the fit without them, or compare two fits with compare_lr_test().",
    Need.NULL_MODEL: "{what} has no meaning here, as the constraints rule out the model without "
    "covariates. {instead}",
    Need.ROWS: NEEDS_ROWS,
}


def _lacking(estimates: Estimates[Specification], needs: Need) -> list[Need]:
    met = {
        Need.COVARIANCE: not estimates.covariance.is_absent,
        Need.TESTS: not estimates.estimator.refusal,
        Need.LIKELIHOOD: estimates.estimator.has_likelihood,
        Need.FIXED_EFFECTS_ONLY: not estimates.spec.has_random_effects,
        Need.UNWEIGHTED: not estimates.spec.has_sampling_weights,
        Need.INDEPENDENT_ROWS: not estimates.is_clustered,
        Need.ML_ESTIMATOR: estimates.estimator.maximises_likelihood,
        Need.CONVERGENCE: estimates.optimum.converged,
        Need.INFORMATIVE_SCORE: estimates.spec.has_score_tests,
        Need.UNIT_DISPERSION: not estimates.variance.is_dispersed,
        Need.UNCONSTRAINED: estimates.spec.constraints is None,
        Need.NULL_MODEL: estimates.spec.contains_null,
        Need.ROWS: estimates.spec.sample.has_rows,
    }
    return [need for need in needs if not met[need]]


def has(estimates: Estimates[Specification], needs: Need) -> bool:
    """Whether the fit meets all these needs."""
    return not _lacking(estimates, needs)


def require(
    estimates: Estimates[Specification],
    needs: Need,
    what: str,
    instead: str = "Use anova() or wald_test().",
) -> None:
    """Refuse ``what`` unless the fit meets these needs, and say what to do ``instead``."""
    if lacking := _lacking(estimates, needs):
        if estimates.imputations and lacking[0] in Need.LIKELIHOOD | Need.ROWS:
            raise ModelError(
                f"{what} needs one data set, and this fit pools several. Its anova(), wald_test() "
                "and margins() follow Rubin's rules; for the rest, use each of fit.imputations."
            )
        if (
            estimates.estimator.refusal
            and lacking[0] in Need.COVARIANCE | Need.TESTS | Need.MAXIMUM
        ):
            raise ModelError(f"{what} {estimates.estimator.refusal}")
        if lacking[0] is Need.CONVERGENCE and estimates.optimum.runaway is not None:
            raise ModelError(
                f"{what} needs a fit that has converged, but the data give this one no finite "
                f"estimates. {estimates.spec.runaway_remedy}"
            )
        method = estimates.estimator.name
        raise ModelError(_REFUSALS[lacking[0]].format(what=what, instead=instead, method=method))


def reference_of(estimates: Estimates[Specification], test: str) -> Reference:
    """The fit's own for a test that rests on its variance; others are chi-squared."""
    uses_variance = test == "wald" or not has(estimates, Need.TRUE_LIKELIHOOD)
    return estimates.covariance.reference if uses_variance else Reference()


# With fewer, these tests miss their level in simulation, and the score test does not.
_SUBJECTS_FOR_LR = 7  # for each degree of freedom
_SUBJECTS_FOR_WALD = 25  # the same, with sampling weights or Firth's estimates
_EVENTS_FOR_WALD = 12


def lr_holds(estimates: Estimates[Specification], df: int) -> bool:
    """Whether the likelihood-ratio test of a hypothesis of ``df`` holds its level on this fit."""
    return has(estimates, Need.SCALED_LR) and estimates.spec.nobs >= max(
        _SUBJECTS_FOR_LR * df, estimates.spec.fewest_for_lr
    )


def default_test(estimates: Estimates[Specification], df: int) -> str:
    """The kind of test that holds its level on this fit, for a hypothesis of ``df``."""
    spec = estimates.spec
    if has(estimates, Need.SCALED_LR):
        usual, holds = "lr", lr_holds(estimates, df)
    else:
        usual, holds = "wald", _suits_wald(estimates, df)
    can_score = spec.is_identified_without_terms and has(estimates, Need.SCORE | Need.CONVERGENCE)
    return usual if holds or not can_score else "score"


def _suits_wald(estimates: Estimates[Specification], df: int) -> bool:
    spec = estimates.spec
    of_terms = [name.term is not None and not name.aliased for name in spec.parameters.names]
    if not np.isfinite(estimates.public[0][of_terms]).all():
        return False
    if spec.fewest_events < _EVENTS_FOR_WALD:
        return False
    if spec.has_sampling_weights:
        return spec.effective_size >= _SUBJECTS_FOR_WALD * df
    return has(estimates, Need.ML_ESTIMATOR) or spec.nobs >= _SUBJECTS_FOR_WALD * df
