"""How random coefficients arise from independent standard normals z.

With e = shape(z) and η = L·e, coefficient j is b_j + η_j, or b_j·exp(η_j) if it is lognormal.
So b is always the median, and is linear in the k working coefficients γ. θ is γ, then the
free entries of L. Every coefficient here is that of its column scaled to a typical size of one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from mvglm.arrays import Array

LOGNORMAL_SIGNS = {"lognormal": 1.0, "negative_lognormal": -1.0}
BOUNDED = ("uniform", "triangular")
DISTRIBUTIONS = ("normal", *LOGNORMAL_SIGNS, *BOUNDED)
# A coefficient e^25 times its median has long decided every choice, and a larger one overflows.
_LARGEST_EXPONENT = 25.0


def shape(kind: str, z: Array) -> Array:
    """The variate e: z itself, or a uniform or triangular one on (−1, 1)."""
    if kind == "uniform":
        return special.erf(z * 0.5**0.5)
    if kind == "triangular":
        return np.copysign(1 - np.sqrt(special.erfc(np.abs(z) * 0.5**0.5)), z)
    return z


def shape_slope(kind: str, z: Array) -> Array:
    """de/dz."""
    if kind == "uniform":
        return np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2)
    if kind == "triangular":
        return np.exp(-(z**2) / 4) / np.sqrt(2 * np.pi * special.erfcx(np.abs(z) * 0.5**0.5))
    return np.ones_like(z)


def shape_cdf(kind: str, e: Array) -> Array:
    """The distribution function of e."""
    if kind not in BOUNDED:
        return special.ndtr(e)
    e = np.clip(e, -1.0, 1.0)
    return (1 + e) / 2 if kind == "uniform" else 0.5 + e - e * np.abs(e) / 2


class Slopes(NamedTuple):
    """∂V/∂φ_p is column ``column[p]`` times multiplier ``multiplier[p]``.

    φ is θ and then each lognormal's median once more, which scales its deviations. The columns
    are the k working ones and then the d random ones.
    """

    column: Array
    multiplier: Array
    to_theta: Array  # (len(φ), len(θ))


@dataclass(frozen=True)
class Tastes:
    """The joint distribution of d random coefficients. Arrays of points are (..., d, R)."""

    kinds: tuple[str, ...]
    columns: Array  # (d, k): each random column as a combination of the working ones
    medians: Array  # (d, k): b = medians @ γ
    factor_rows: Array  # in which row of L each spread parameter stands
    factor_columns: Array  # and in which column, which is the z that it multiplies

    @property
    def dimension(self) -> int:
        return len(self.kinds)

    @property
    def n_columns(self) -> int:
        return self.columns.shape[1]

    @property
    def n_params(self) -> int:
        return self.n_columns + len(self.factor_rows)

    @property
    def column_medians(self) -> Array:
        """The `medians` of all the `columns`, of which a subclass may have more than d."""
        return self.medians

    @property
    def diagonal(self) -> Array:
        """Which of the spread parameters stand on the diagonal of L."""
        return np.flatnonzero(self.factor_rows == self.factor_columns)

    @cached_property
    def signs(self) -> Array:
        """The sign that each coefficient must have; 0 if it may have either."""
        return np.array([LOGNORMAL_SIGNS.get(kind, 0.0) for kind in self.kinds])

    @cached_property
    def lognormal(self) -> Array:
        """The places of the lognormal coefficients."""
        return np.flatnonzero(self.signs)

    @cached_property
    def _lognormal_entries(self) -> Array:
        return np.flatnonzero(np.isin(self.factor_rows, self.lognormal))

    def unpack(self, theta: Array) -> tuple[Array, Array]:
        """b (d,) and L (d, d)."""
        factor = np.zeros((self.dimension, self.dimension))
        factor[self.factor_rows, self.factor_columns] = theta[self.n_columns :]
        return self.medians @ theta[: self.n_columns], factor

    def sign_flips(self, theta: Array) -> Array:
        """Signs for θ that make the diagonal of L positive. As z is symmetric, nothing changes."""
        negative = np.diag(self.unpack(theta)[1]) < 0
        return np.r_[np.ones(self.n_columns), np.where(negative[self.factor_columns], -1.0, 1.0)]

    def zero_columns(self, negligible: Array) -> Array:
        """The places in θ of each column of L whose entries are all ``negligible`` (len(θ),)."""
        used = np.bincount(self.factor_columns, ~negligible[self.n_columns :], self.dimension) > 0
        return self.n_columns + np.flatnonzero(~used[self.factor_columns])

    def diverged(self, theta: Array) -> bool:
        """Whether the spreads are so wide that the logit's own errors no longer matter."""
        widths = np.linalg.norm(self.unpack(theta)[1], axis=1)
        return bool((widths > np.where(self.signs != 0, 8.0, 100.0)).any())

    def _variates(self, z: Array) -> Array:
        if not any(kind in BOUNDED for kind in self.kinds):
            return z
        return np.stack([shape(kind, z[..., j, :]) for j, kind in enumerate(self.kinds)], axis=-2)

    def deviations(self, theta: Array, z: Array) -> tuple[Array, Array, Array]:
        """The coefficients less their medians; e; and exp(η) of the lognormals."""
        medians, factor = (part.astype(z.dtype) for part in self.unpack(theta))
        e = self._variates(z)
        eta = factor @ e if self.dimension > 1 else factor * e
        exp_eta = np.exp(np.minimum(eta[..., self.lognormal, :], _LARGEST_EXPONENT))
        eta[..., self.lognormal, :] = medians[self.lognormal, None] * (exp_eta - 1)
        return eta, e, exp_eta

    def coefficients(self, theta: Array, z: Array) -> Array:
        """A median plus a deviation would round the smallest values of a lognormal to zero."""
        medians, (deviations, _, exp_eta) = self.unpack(theta)[0], self.deviations(theta, z)
        values = medians[:, None] + deviations
        values[..., self.lognormal, :] = medians[self.lognormal, None] * exp_eta
        return values

    def jacobian(self, theta: Array, z: Array, exp_eta: Array) -> Array:
        """∂ coefficients / ∂z, (n, d, d), at one point z (n, d, 1) for each of n people."""
        medians, factor = self.unpack(theta)
        slopes = np.hstack([shape_slope(kind, z[:, j]) for j, kind in enumerate(self.kinds)])
        jacobian = factor * slopes[:, None, :]
        jacobian[:, self.lognormal] *= medians[self.lognormal, None] * exp_eta
        return jacobian

    def in_z(self, theta: Array, z: Array, exp_eta: Array, gradient: Array) -> Array:
        """A gradient in the coefficients (n, d, R), as one in z."""
        medians, factor = (part.astype(z.dtype) for part in self.unpack(theta))
        if len(self.lognormal):
            gradient = gradient.copy()
            gradient[:, self.lognormal] *= medians[self.lognormal, None] * exp_eta
        gradient = factor.T @ gradient if self.dimension > 1 else factor * gradient
        for j, kind in enumerate(self.kinds):
            if kind in BOUNDED:
                gradient[:, j] *= shape_slope(kind, z[:, j])
        return gradient

    @cached_property
    def slopes(self) -> Slopes:
        k, d, own = self.n_columns, self.dimension, self._lognormal_entries
        of_spreads = 1 + self.factor_columns
        of_spreads[own] = 1 + d + np.arange(len(own))
        of_medians = 1 + d + len(own) + np.arange(len(self.lognormal))
        again = np.pad(self.medians[self.lognormal], ((0, 0), (0, len(self.factor_rows))))
        return Slopes(
            np.r_[np.arange(k), k + self.factor_rows, k + self.lognormal],
            np.r_[np.zeros(k, int), of_spreads, of_medians],
            np.vstack([np.eye(self.n_params), again]),
        )

    def multipliers(self, theta: Array, e: Array, exp_eta: Array) -> Array:
        """The functions of the point that `slopes` refers to, (..., q, R)."""
        own = self._lognormal_entries
        medians = self.unpack(theta)[0].astype(e.dtype)[self.factor_rows[own], None]
        which = np.searchsorted(self.lognormal, self.factor_rows[own])
        of_spreads = medians * exp_eta[..., which, :] * e[..., self.factor_columns[own], :]
        return np.concatenate([np.ones_like(e[..., :1, :]), e, of_spreads, exp_eta - 1], axis=-2)

    def curvature(self, theta: Array, e: Array, exp_eta: Array, gradient: Array) -> Array:
        """Σ gradient_j · ∂² coefficient_j / ∂φ∂φ′ over a person's points; 0 but for lognormals."""
        size, medians = len(self.slopes.column), self.unpack(theta)[0]
        total = np.zeros((len(e), size, size))
        for place, j in enumerate(self.lognormal):
            entries = np.flatnonzero(self.factor_rows == j)
            used = e[:, self.factor_columns[entries]]
            weighted = used * (gradient[:, j] * exp_eta[:, place])[:, None]
            spreads, median = self.n_columns + entries, self.n_params + place
            total[:, spreads[:, None], spreads] = medians[j] * (weighted @ used.swapaxes(1, 2))
            total[:, median, spreads] = total[:, spreads, median] = weighted.sum(axis=2)
        return total
