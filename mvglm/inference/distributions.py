"""The reference distributions of every p-value and interval.

``df`` is a fit's ``df_inference``. At infinity, t is the normal and F the chi-squared.
"""

from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mvglm.arrays import Array
from mvglm.errors import check_alpha


def critical_value(alpha: float, df: Any) -> Any:
    """The multiplier of a two-sided interval, for one df or an array of them."""
    check_alpha(alpha)
    distinct, which = np.unique(df, return_inverse=True)  # the quantile of t is slow
    found = np.where(
        np.isinf(distinct), special.ndtri(alpha / 2), special.stdtrit(distinct, alpha / 2)
    )
    return -found[which].reshape(np.shape(df))[()]


def chi2_pvalue(statistic: float, df: float) -> float:
    """The upper tail; NaN without degrees of freedom."""
    return float(special.chdtrc(df, max(statistic, 0.0))) if df > 0 else np.nan


def lr_pvalue(statistic: float, df: int, zero_variances: Array) -> tuple[float, list[str]]:
    """Of a likelihood ratio, with any remark on its distribution.

    ``zero_variances`` says of each variance that the hypothesis sets to zero if it has covariances.
    See Self and Liang (1987), Stram and Lee (1994), and for the bound Kodde and Palm (1986).
    """
    if not 0 < len(zero_variances) <= df:
        return chi2_pvalue(statistic, df), []
    # Each independent variance is estimated at zero half of the time, and then spends no degree
    # of freedom. Correlated ones count as one: exact for one, and an upper bound for more.
    edges = int((~zero_variances).sum() + zero_variances.any())
    at_zero = float(statistic <= 1e-8)  # on 0 df all of the mass is there, give or take rounding
    tails = (chi2_pvalue(statistic, df - i) if i < df else at_zero for i in range(edges + 1))
    remark = (
        "A variance of zero is on the boundary, so the p-value is from a mixture of chi-squared "
        f"distributions on {df - edges} to {df} df"
    )
    remark += ", which errs on the large side." if len(zero_variances) > 1 else "."
    return sum(comb(edges, i) * tail for i, tail in enumerate(tails)) / 2**edges, [remark]


class Reference(NamedTuple):
    """The distribution of a statistic whose variance was estimated on ``df`` degrees of freedom."""

    df: float = np.inf
    whole_matrix: bool = True  # as from clusters; otherwise only a dispersion was estimated


def adjusted_f(
    statistic: float, n_restrictions: int, reference: Reference
) -> tuple[float, float, float]:
    """The F of a statistic, its denominator's df, and its p-value; Hotelling's for a matrix."""
    df = reference.df
    denominator = df - n_restrictions + 1 if reference.whole_matrix else df
    if not (n_restrictions > 0 and denominator > 0):
        return np.nan, np.nan, np.nan
    if np.isinf(df):
        return statistic / n_restrictions, df, chi2_pvalue(statistic, n_restrictions)
    fvalue = max(statistic, 0.0) * denominator / (df * n_restrictions)
    return fvalue, denominator, float(special.fdtrc(n_restrictions, denominator, fvalue))


def holm(pvalues: Array) -> Array:
    """Holm's (1979) adjustment, over those that are not NaN."""
    order, adjusted = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))], pvalues.copy()
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def wald_columns(
    estimate: Array, std_err: Array, alpha: float, df: float | Array
) -> dict[str, Array]:
    """The usual columns of a table of estimates."""
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(std_err == 0, np.nan, estimate / std_err)  # a fixed value has no test
    reach = critical_value(alpha, df) * std_err
    tail = np.where(np.isinf(df), special.ndtr(-np.abs(z)), special.stdtr(df, -np.abs(z)))
    return {
        "estimate": estimate,
        "std_err": std_err,
        "z": z,
        "pvalue": 2 * tail,
        "lower": estimate - reach,
        "upper": estimate + reach,
    }
