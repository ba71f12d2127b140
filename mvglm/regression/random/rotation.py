"""Searching for correlated effects along their principal axes.

If the first effect hardly varies, the rest of the Cholesky factor can turn about it almost freely,
and Newton's method crawls along that curved ridge. Taken in the order of their variances, the axes
have no such ridge.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.problem import Optimum
from mvglm.regression.random.effects import Effects


class Rotation:
    """From parameters that are the entries of Λ, to those of a factor on the axes at one θ."""

    def __init__(self, original: Effects, blocks: list[Array], theta: Array) -> None:
        """``blocks`` has the places of the effects that are turned together."""
        self.original, self.blocks, self.first = original, blocks, len(theta) - len(original.basis)
        factor, axes = original.factor(theta[self.first :]), np.eye(original.dimension)
        for own in (np.ix_(places, places) for places in blocks):
            axes[own], lengths, _ = np.linalg.svd(factor[own])
            factor[own] = np.diag(lengths)
        self.effects = replace(original, basis=axes @ original.basis)
        self.theta = np.append(theta[: self.first], original.by_spreads(factor))

    def undone(self, optimum: Optimum) -> Optimum:
        """A maximum on the axes, in the original parameters."""
        original, size = self.original, self.original.dimension
        factor = self.effects.factor(self.effects.snapped(optimum.theta[self.first :]))
        turn, skews = np.eye(size), []
        for places in self.blocks:
            turn[np.ix_(places, places)] = np.linalg.qr(factor[np.ix_(places, places)].T)[0]
            pairs = combinations(np.eye(size)[places], 2)
            skews += [np.outer(one, other) - np.outer(other, one) for one, other in pairs]
        factor = factor @ turn
        # A change on the axes is a change of the triangle, and a further turn that changes nothing.
        known = np.concatenate([original.basis, factor @ np.array(skews)]).reshape(-1, size * size)
        changes = (self.effects.basis @ turn).reshape(-1, size * size)
        slopes = np.linalg.lstsq(known.T, changes.T, rcond=1e-10)[0][: len(changes)]
        moved = optimum.mapped(linalg.block_diag(np.eye(self.first), slopes))
        return replace(
            moved, theta=np.append(optimum.theta[: self.first], original.by_spreads(factor))
        )
