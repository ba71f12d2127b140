"""Tastes in willingness-to-pay space, with a lognormal scale.

The first random coefficient is the scale, b_0·m with m = exp(η_0). Every other coefficient, random
or not, is m times what it would be in `Tastes`. So all k columns deviate: the d random ones, and
then a basis of the fixed ones.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.mixed.tastes import Slopes, Tastes
from mvglm.core.subspace import span_and_complement


@dataclass(frozen=True)
class ScaledTastes(Tastes):
    """Its `columns` are (k, k), and its deviations (..., k, R)."""

    @classmethod
    def of(cls, tastes: Tastes) -> Self:
        # The fixed columns are those that no random median measures. In an orthonormal basis of
        # them, their deviations do not cancel in single precision.
        fixed = span_and_complement(tastes.medians.T)[1].T
        return replace(cls(**_fields(tastes)), columns=np.vstack([tastes.columns, fixed]))

    @cached_property
    def unscaled(self) -> Tastes:
        """The random coefficients before the others are multiplied by the scale's m."""
        return replace(Tastes(**_fields(self)), columns=self.columns[: self.dimension])

    @cached_property
    def column_medians(self) -> Array:
        return np.linalg.inv(self.columns).T

    @cached_property
    def _scale_entries(self) -> Array:
        """Which of the spread parameters stand in the scale's row of L."""
        return np.flatnonzero(self.factor_rows == 0)

    def _scaled(self, theta: Array, eta: Array, exp_eta: Array) -> Array:
        """The coefficients (..., k, R). Only the rows of ``eta`` that are not lognormal count."""
        medians = (self.column_medians @ theta[: self.n_columns]).astype(eta.dtype)[:, None]
        values = np.empty((*eta.shape[:-2], self.n_columns, eta.shape[-1]), eta.dtype)
        values[...] = medians
        values[..., : self.dimension, :] += eta
        values[..., self.lognormal, :] = medians[self.lognormal] * exp_eta
        values[..., 1:, :] *= exp_eta[..., :1, :]
        return values

    def _at_variates(self, theta: Array, e: Array, exp_eta: Array) -> Array:
        return self._scaled(theta, self.unpack(theta)[1].astype(e.dtype) @ e, exp_eta)

    def coefficients(self, theta: Array, z: Array) -> Array:
        eta, _, exp_eta = self.unscaled.deviations(theta, z)
        return self._scaled(theta, eta, exp_eta)

    def deviations(self, theta: Array, z: Array) -> tuple[Array, Array, Array]:
        eta, e, exp_eta = self.unscaled.deviations(theta, z)
        values = self._scaled(theta, eta, exp_eta)
        values -= (self.column_medians @ theta[: self.n_columns]).astype(z.dtype)[:, None]
        return values, e, exp_eta

    def jacobian(self, theta: Array, z: Array, exp_eta: Array) -> Array:
        """∂ coefficients / ∂z, (n, k, d)."""
        jacobian = self.coefficients(theta, z) * self.unpack(theta)[1][0]
        own = self.unscaled.jacobian(theta, z, exp_eta)
        jacobian[:, 1 : self.dimension] += own[:, 1:] * exp_eta[:, :1]
        return jacobian

    def _unscaled_gradient(self, exp_eta: Array, gradient: Array) -> Array:
        """The part of a gradient in the coefficients that does not act through m, (n, d, R)."""
        own = gradient[:, : self.dimension] * exp_eta[:, :1]
        own[:, 0] = 0.0
        return own

    def in_z(self, theta: Array, z: Array, exp_eta: Array, gradient: Array) -> Array:
        by_log_scale = (gradient * self.coefficients(theta, z)).sum(axis=1, keepdims=True)
        own = self.unscaled.in_z(theta, z, exp_eta, self._unscaled_gradient(exp_eta, gradient))
        return own + self.unpack(theta)[1][0, :, None].astype(z.dtype) * by_log_scale

    @cached_property
    def slopes(self) -> Slopes:
        """φ is θ; each column's median again; and the scale's spreads again for each other column.

        The multipliers are 1; m − 1; m·exp(η) − 1 of each other lognormal; m·e; and the
        coefficient times e, for each of the `_products`.
        """
        k, d, n_lognormal = self.n_columns, self.dimension, len(self.lognormal)
        rows, n_own, again = self._products[0], len(self._lognormal_entries), self._scale_entries
        of_spreads = 1 + n_lognormal + self.factor_columns
        of_spreads[self._lognormal_entries] = 1 + n_lognormal + d + np.arange(n_own)
        of_medians = np.ones(k, int)
        of_medians[self.lognormal] = 1 + np.arange(n_lognormal)
        of_scale = 1 + n_lognormal + d + np.arange(n_own, len(rows))
        identity = np.eye(self.n_params)
        medians = np.pad(self.column_medians, ((0, 0), (0, len(self.factor_rows))))
        return Slopes(
            np.r_[np.arange(k), k + self.factor_rows, k + np.arange(k), k + rows[n_own:]],
            np.r_[np.zeros(k, int), of_spreads, of_medians, of_scale],
            np.vstack([identity, medians, identity[k + np.tile(again, k - 1)]]),
        )

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """The coefficients and the variates whose products are slopes in a spread."""
        own, used = self._lognormal_entries, self.factor_columns[self._scale_entries]
        others = np.arange(1, self.n_columns)
        return (
            np.r_[self.factor_rows[own], np.repeat(others, len(used))],
            np.r_[self.factor_columns[own], np.tile(used, len(others))],
        )

    def growths(self, exp_eta: Array) -> Array:
        """∂ coefficient / ∂ median, for each column (..., k, R)."""
        growths = np.ones((*exp_eta.shape[:-2], self.n_columns, exp_eta.shape[-1]), exp_eta.dtype)
        growths[..., self.lognormal, :] = exp_eta
        growths[..., 1:, :] *= exp_eta[..., :1, :]
        return growths

    def multipliers(self, theta: Array, e: Array, exp_eta: Array) -> Array:
        (rows, columns), m = self._products, exp_eta[..., :1, :]
        products = self._at_variates(theta, e, exp_eta)[..., rows, :] * e[..., columns, :]
        growths = self.growths(exp_eta)[..., self.lognormal, :]
        return np.concatenate([np.ones_like(m), growths - 1, m * e, products], axis=-2)

    def curvature(self, theta: Array, e: Array, exp_eta: Array, gradient: Array) -> Array:
        k, slopes, scale = self.n_columns, self.slopes, self._scale_entries
        total = np.zeros((len(e), len(slopes.column), len(slopes.column)))
        # Within each other lognormal, as if there were no scale.
        own = self.unscaled.curvature(theta, e, exp_eta, self._unscaled_gradient(exp_eta, gradient))
        places = np.r_[: self.n_params, self.n_params + self.lognormal]
        total[:, places[:, None], places] = own
        # A slope is proportional to m, so its derivative in a spread of the scale is e times it.
        multipliers = self.multipliers(theta, e, exp_eta)
        multipliers[:, 1 : 1 + len(self.lognormal)] += 1
        scores = gradient[:, slopes.column[k:] - k] * multipliers[:, slopes.multiplier[k:]]
        cross = scores @ e[:, self.factor_columns[scale]].swapaxes(1, 2)
        # Two spreads of the scale meet on both sides of the diagonal.
        cross[:, slopes.to_theta[k:, k + scale].any(axis=1)] /= 2
        total[:, k:, k + scale] += cross
        total[:, k + scale, k:] += cross.swapaxes(1, 2)
        return total


def _fields(tastes: Tastes) -> dict[str, Any]:
    return {field.name: getattr(tastes, field.name) for field in fields(Tastes)}
