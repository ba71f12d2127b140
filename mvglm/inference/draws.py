"""What a posterior's draws say of some quantities, in the place of the delta method.

Where other fits carry a value with its gradient, (m, 1 + k), a posterior carries a value and then
that of each draw, (m, 1 + D). Sums and differences treat the two alike. Only the draws are
summarised.
"""

from __future__ import annotations

import numpy as np

from mvglm.arrays import Array
from mvglm.errors import check_alpha

MEANS = "Posterior means"
GEOMETRIC_MEANS = "Posterior geometric means"
MEDIANS = "Posterior medians and scaled median deviations (a ratio has no mean)"

PROBIT_DRAWS = 1000  # for marginal effects, which integrate twice for each variable and draw
_MAD_TO_SD = 1.482602218505602  # for a normal


@np.errstate(all="ignore")
def posterior_columns(draws: Array, alpha: float, null: float | None = None) -> dict[str, Array]:
    """Means, sds and equal tails of draws (..., D); and the probability of exceeding a ``null``."""
    check_alpha(alpha)
    mean = draws.mean(axis=-1)
    lower, upper = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=-1)
    spread = np.where(np.ptp(draws, axis=-1) == 0, 0.0, draws.std(axis=-1, ddof=1))
    columns = {"estimate": mean, "std_err": spread}
    if null is not None:
        above = (draws > null).mean(axis=-1)
        columns[f"prob_above_{null:g}"] = np.where(np.isnan(mean), np.nan, above)
    return columns | {"lower": lower, "upper": upper}


@np.errstate(all="ignore")
def ratio_columns(draws: Array, alpha: float) -> dict[str, Array]:
    """For positive ratios. The estimate is exp of the mean logarithm, as exp(params) is."""
    return posterior_columns(draws, alpha, 1) | {"estimate": np.exp(np.log(draws).mean(axis=-1))}


def quotient_columns(draws: Array, alpha: float) -> dict[str, Array]:
    """For a quotient whose denominator can be near 0, so that it has no mean and no sd."""
    median = np.median(draws, axis=-1)
    spread = _MAD_TO_SD * np.median(np.abs(draws - median[..., None]), axis=-1)
    return posterior_columns(draws, alpha) | {"estimate": median, "std_err": spread}


def with_mean(draws: Array) -> Array:
    """(..., 1 + D)."""
    return np.concatenate([draws.mean(axis=-1, keepdims=True), draws], axis=-1)


def credible_note(alpha: float, estimates: str = MEANS) -> str:
    """What a table of such columns holds."""
    return f"{estimates}, with {100 * (1 - alpha):g}% equal-tailed credible intervals."
