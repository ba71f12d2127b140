"""Coefficients in units of money.

The working parameters stay those of preference space, where the likelihood is best behaved. With s
the scale, a parameter in money is its linear function of θ over s. So to hold one at a value v is
still linear in θ: that function equals v·s.
"""

from dataclasses import dataclass, replace

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.core.subspace import Subspace
from mvglm.errors import ModelError, listing
from mvglm.inference.parameters import LogParameters, Parameters

SCALE = "scale"


def with_scale(linear: Parameters, price: int) -> Parameters:
    """The coefficients of the utilities, with the scale in the place of the price's."""
    names, signs = list(linear.names), np.ones(len(linear.names))
    names[price], signs[price] = names[price]._replace(column=SCALE), -1.0
    return Parameters(names, linear.to_public * signs[:, None], linear.from_public * signs)


@dataclass(frozen=True, kw_only=True)
class WtpParameters(Parameters):
    """Each linear function of θ, over the scale if it is in money, and then perhaps logged."""

    scale_at: int
    in_money: Array
    signs: Array  # as in `LogParameters`

    @property
    def scale_row(self) -> Array:
        """The scale, or its median, as a function of θ."""
        return self.to_public[self.scale_at]

    @property
    def _logarithms(self) -> LogParameters:
        """The last step alone: from the `_ratios` to the public values."""
        identity = np.eye(len(self.names))
        return LogParameters(self.names, identity, identity, signs=self.signs)

    def _ratios(self, theta: Array) -> tuple[Array, Array]:
        """The values before any logarithm, and their gradients."""
        units = np.where(self.in_money, self.scale_row @ theta, 1.0)
        values = self.to_public @ theta / units
        gradients = self.to_public - np.outer(values * self.in_money, self.scale_row)
        return values, gradients / units[:, None]

    def public(self, theta: Array) -> Array:
        return self._logarithms.public(self._ratios(theta)[0])

    def jacobian(self, theta: Array) -> Array:
        values, gradients = self._ratios(theta)
        return gradients / np.where(self.signs != 0, values, 1.0)[:, None]

    def working(self, values: Array) -> Array:
        ratios = self._logarithms.working(values)
        if not ratios[self.scale_at] > 0:
            raise ModelError(
                f"{SCALE!r} is the utility of one unit of money, so it must be positive, not "
                f"{ratios[self.scale_at]:g}."
            )
        return self.from_public @ (ratios * np.where(self.in_money, ratios[self.scale_at], 1.0))

    def in_public(self, theta: Array, sums: Sums) -> Sums:
        ratios, at = self._ratios(theta)[0], self.scale_at
        slopes = np.diag(np.where(self.in_money, ratios[at], 1.0))
        slopes[:, at] += ratios * self.in_money
        linear = sums.in_basis(self.from_public)
        sums = linear.in_basis(slopes)
        if sums.information.size:
            cross = np.outer(linear.score * self.in_money, np.arange(len(ratios)) == at)
            sums = replace(sums, information=sums.information - cross - cross.T)
        return self._logarithms.in_public(ratios, sums)

    def on_working(self, rows: Array, values: Array) -> tuple[Array, Array]:
        rows, values = self._logarithms.on_working(rows, values)
        money = rows[:, self.in_money].any(axis=1)
        if (mixed := money & rows[:, ~self.in_money].any(axis=1)).any():
            raise ModelError(
                f"{listing(self.labels[rows[mixed][0] != 0])} cannot be constrained together, as "
                "only some of them are in units of money. Give each its own equation."
            )
        rows[:, self.scale_at] -= values * money
        return rows @ self.to_public, values * ~money

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """Those of preference space, at z = 0; the price's is minus the scale."""
        gradients = self.to_public.copy()
        gradients[self.scale_at] *= -1
        return gradients @ theta, gradients

    def fixed_in(self, space: Subspace) -> Array:
        """Which have one value in a space. A ratio may, while both of its sides move."""
        anywhere = space.point(np.random.default_rng(0).uniform(0.5, 1.0, space.dimension))
        return space.fixes(self._ratios(anywhere)[1]) & ~self.aliased
