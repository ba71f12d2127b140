"""The reference distributions of every p-value and interval.

``df`` is a fit's ``df_inference``. At infinity, t is the normal and F the chi-squared.
"""

import numpy as np
from scipy import special

from mvglm.arrays import Array
from mvglm.errors import check_alpha


def critical_value(alpha: float, df: float) -> float:
    """The multiplier of a two-sided interval."""
    check_alpha(alpha)
    return float(-special.ndtri(alpha / 2) if np.isinf(df) else -special.stdtrit(df, alpha / 2))


def chi2_pvalue(statistic: float, df: float) -> float:
    """The upper tail; NaN without degrees of freedom."""
    return float(special.chdtrc(df, max(statistic, 0.0))) if df > 0 else np.nan


def wald_columns(estimate: Array, std_err: Array, alpha: float, df: float) -> dict[str, Array]:
    """The usual columns of a table of estimates."""
    with np.errstate(divide="ignore", invalid="ignore"):
        z = estimate / std_err
    reach = critical_value(alpha, df) * std_err
    tail = special.ndtr(-np.abs(z)) if np.isinf(df) else special.stdtr(df, -np.abs(z))
    return {
        "estimate": estimate,
        "std_err": std_err,
        "z": z,
        "pvalue": 2 * tail,
        "lower": estimate - reach,
        "upper": estimate + reach,
    }
