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


def reference_note(df: float) -> str:
    """Says that a table's statistics are referred to t, if they are."""
    return "" if np.isinf(df) else f"p-values and intervals are from t on {df:,} df."


def chi2_pvalue(statistic: float, df: float) -> float:
    """The upper tail; NaN without degrees of freedom."""
    return float(special.chdtrc(df, max(statistic, 0.0))) if df > 0 else np.nan


def adjusted_f(statistic: float, n_restrictions: int, df: float) -> tuple[float, float, float]:
    """Hotelling's F for a Wald or score statistic, its denominator's df, and its p-value."""
    denominator = df - n_restrictions + 1
    if not (n_restrictions > 0 and denominator > 0):
        return np.nan, np.nan, np.nan
    if np.isinf(df):
        return statistic / n_restrictions, df, chi2_pvalue(statistic, n_restrictions)
    fvalue = max(statistic, 0.0) * denominator / (df * n_restrictions)
    return fvalue, denominator, float(special.fdtrc(n_restrictions, denominator, fvalue))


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
