"""Rubin's rules: degrees of freedom, and joint tests, for estimates pooled over imputations."""

from typing import Any, NamedTuple

import numpy as np

from mvglm.arrays import Array


class Imputations(NamedTuple):
    """What a pooled covariance T is made of."""

    between: Array  # (1 + 1/m) B, the part of T that the missing values cause
    m: int  # their number
    complete_df: float  # where the fits' own is infinite: the subjects, less the parameters

    def shares(self, gradients: Array, total: Array) -> Array:
        """The part of each function's variance that lies between the imputations."""
        parts = [np.einsum("ik,ik->i", gradients @ one, gradients) for one in (self.between, total)]
        return parts[0] / np.where(parts[1] > 0, parts[1], np.inf)

    def _observed_df(self, df: Array, shares: Array) -> Array:
        df = np.where(np.isinf(df), self.complete_df, df)
        return (df + 1) / (df + 3) * df * (1 - shares)

    def df_at(self, shares: Array, df: Any) -> Array:
        """Barnard and Rubin's (1999), for functions that would have ``df`` with complete data."""
        shares = shares.clip(0, 1 - 1e-12)
        return 1 / (shares**2 / (self.m - 1) + 1 / self._observed_df(df, shares))

    def increase(self, gradients: Array, total: Array) -> tuple[float, int]:
        """The mean relative increase of the functions' variance, and how many are independent."""
        between = gradients @ self.between @ gradients.T
        within = gradients @ total @ gradients.T - between
        if not np.isfinite(within).all():
            return np.nan, len(within)
        values, vectors = np.linalg.eigh(within)
        used = values > 1e-11 * values.max(initial=0.0)
        ratios = np.diag(vectors.T @ between @ vectors)[used] / values[used]
        return float(ratios.mean()) if used.any() else 0.0, int(used.sum())

    def joint_df(self, gradients: Array, total: Array, df: float) -> float:
        """The denominator's df of the D1 test: Reiter's (2007), where that is defined."""
        r, size = self.increase(gradients, total)
        t, observed = size * (self.m - 1), float(self._observed_df(np.array(df), np.array(0.0)))
        a = r * t / max(t - 2, 1)
        c1, c2 = observed - 2 * (1 + a), observed - 4 * (1 + a)
        if size > 1 and t > 4 and c2 > 4:
            higher = (
                c1 / ((1 + a) ** 2 * c2)
                + 8 * c1 / ((1 + a) * c2**2)
                + 4 / ((1 + a) * c2)
                + 4 / (c1 * c2)
                + 16 * c1 / c2**3
                + 8 / c2**2
            )
            return 4 + 1 / (1 / c2 + a**2 / (t - 4) * higher)
        # Li, Raghunathan and Rubin's (1991), combined as Barnard and Rubin do for one function.
        share = r / (1 + r)
        return 1 / (2 * share**2 / max(t * (1 + 1 / max(size, 1)), 1) + (1 + r) / observed)
