"""The shares in which alternatives belong to their nests, and the range that those must keep."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.core.subspace import Subspace
from mvglm.errors import ModelError, listing
from mvglm.inference.parameters import Parameters

_ROUNDING = 1e-11


@dataclass(frozen=True)
class Allocations:
    """A *link* joins a nest and an alternative that has several. Its allocation is linear in θ.

    An alternative's last link has what its others leave. Theirs end θ, in the order of the links.
    """

    nest: Array  # (P,)
    alt: Array  # (P,), rising
    last: Array  # (P,): whether it is its alternative's last
    rows: Array  # (P, n_params)

    @classmethod
    def of(cls, members: Array, n_before: int) -> Allocations:
        """For ``members`` (M, J), after so many other parameters."""
        alt, nest = np.nonzero((members & (members.sum(axis=0) > 1)).T)
        last = np.diff(alt, append=-1) != 0
        own = np.eye(len(alt))[:, ~last] - (last[:, None] & (alt[:, None] == alt[~last]))
        return cls(nest, alt, last, np.pad(own, ((0, 0), (n_before, 0))))

    @property
    def place(self) -> slice:
        """Where the parameters stand, in θ and among the labels alike."""
        return slice(-int((~self.last).sum()), None)

    @property
    def equal(self) -> Array:
        """(P,): each alternative in equal shares."""
        return 1 / np.bincount(self.alt)[self.alt]

    def values(self, theta: Array) -> Array:
        """(P,), with exact zeros."""
        values = self.rows @ theta + self.last
        return np.where(np.abs(values) < _ROUNDING, 0.0, values)

    def put(self, theta: Array, weights: Array) -> Array:
        """θ with allocations in proportion to ``weights`` (P,)."""
        shares = weights / np.bincount(self.alt, weights)[self.alt]
        return np.append(theta[: self.place.start], shares[~self.last])

    def face(self, space: Subspace, theta: Array) -> Subspace:
        """The part of the space in which the empty links of θ stay empty."""
        empty = self.values(theta) == 0
        return space.where(self.rows[empty], -1.0 * self.last[empty])

    def left(self, members: Array, theta: Array) -> Array:
        """The ``members`` (M, J) without the empty links."""
        members = members.copy()
        members[self.nest, self.alt] = self.values(theta) > 0
        return members


@dataclass(frozen=True, kw_only=True)
class CrossNestedParameters(Parameters):
    """The coefficients, the λs and the allocations."""

    allocations: Allocations
    members: Array  # (M, J), of the alternatives that were offered
    lambda_of: Array
    held: tuple[int, ...] = ()  # the λs that constraints fix

    def public(self, theta: Array) -> Array:
        values, allocations = super().public(theta), self.allocations
        shares = allocations.values(theta)
        whole = np.bincount(allocations.alt, shares != 0)[allocations.alt] == 1
        values[allocations.place] = np.where(whole, shares != 0, shares)[~allocations.last]
        return values

    def boundary(self, theta: Array) -> tuple[Array, Array]:
        """A nest that empty links leave with one alternative has no λ."""
        (edge, undefined), place = super().boundary(theta), self.allocations.place
        edge[place] = np.isin(self.public(theta)[place], (0, 1))
        used = self.lambda_of[self.allocations.left(self.members, theta).sum(axis=1) > 1]
        idle = np.setdiff1d(np.arange(count := self.lambda_of.max() + 1), [*used, *self.held])
        edge[place.start - count + idle] = undefined[place.start - count + idle] = True
        return edge, undefined

    @np.errstate(all="ignore")
    def within_range(self, columns: dict[str, Array]) -> dict[str, Array]:
        """Intervals on the log scale for the λs, and on the logit scale for the allocations."""
        at = self.allocations.place
        own = slice(at.start - self.lambda_of.max() - 1, at.start)
        values, reach = columns["estimate"], columns["upper"] - columns["estimate"]
        share, ratio = values[at], np.where(reach == 0, 0.0, reach / values)
        in_logits = np.where(reach[at] == 0, 0.0, ratio[at] / (1 - share))
        for end, sign in (("lower", -1), ("upper", 1)):
            columns[end][own] = values[own] * np.exp(sign * ratio[own])
            columns[end][at] = special.expit(special.logit(share) + sign * in_logits)
        columns["z"][at] = columns["pvalue"][at] = np.nan  # 0 is on the boundary
        return columns

    def in_public(self, theta: Array, sums: Sums) -> Sums:
        if not self.allocations.values(theta).all():
            at = self.allocations.place
            edge = self.labels[at][self.boundary(theta)[0][at]]
            raise ModelError(
                f"{listing(edge) or 'An allocation'} is on the boundary, with no derivative."
            )
        return super().in_public(theta, sums)
