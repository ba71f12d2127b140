"""The likelihood ratio of a survey's weighted fit, referred to its own distribution.

That is Σ λ χ²₁, where the λ are the design effects of the hypothesis (Rao and Scott, 1984; Lumley
and Scott, 2014). They are estimated on the design's df, so the sum is divided by a χ² over its df.
"""

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification

RAO_SCOTT = (
    "Rao-Scott: the weighted likelihood ratio over its mean design effect. Its p-value is from a "
    "weighted sum of F variables, on the design's df."
)


def has_rao_scott(estimates: Estimates[Specification]) -> bool:
    """A variance of zero, or a simulated likelihood, would give the ratio another distribution."""
    spec = estimates.spec
    return spec.sample.design is not None and spec.has_chi_squared_lr and not spec.is_simulated


def rao_scott(estimates: Estimates[Specification], gain: float, rows: Array) -> tuple[float, float]:
    """The adjusted statistic and its p-value, for twice the gain from freeing ``rows @ θ``."""
    covariance, unit = estimates.covariance, estimates.spec.mean_weight
    if not len(rows):
        return 0.0, np.nan
    if np.isnan(gain) or (estimates.limits(rows) != 0).any() or covariance.misses_any(rows):
        return np.nan, np.nan
    usual = rows @ estimates.model_based @ rows.T * unit
    effects = linalg.eigvalsh(rows @ covariance.matrix @ rows.T, usual).clip(0)
    statistic = gain / unit / effects.mean()
    return statistic, weighted_f_tail(statistic, effects / effects.mean(), covariance.df_inference)


def weighted_f_tail(value: float, weights: Array, df: float) -> float:
    """P(Σ weight·χ²₁ > value·χ²_df / df), by Imhof's (1961) inversion. It is good to 1e-10."""
    from scipy import integrate  # which is slow to import

    if value <= 0:
        return 1.0
    weights, dfs = np.append(weights, -value / df), np.append(np.ones(len(weights)), df)

    def integrand(log_t: float) -> float:
        scaled = weights * np.exp(log_t)
        return float(np.sin(dfs @ np.arctan(scaled) / 2) * np.exp(-dfs @ np.log1p(scaled**2) / 4))

    area = integrate.quad(integrand, -40, 40, epsabs=1e-11, limit=2000, full_output=True)[0]
    return float(np.clip(0.5 + area / np.pi, 0.0, 1.0))
