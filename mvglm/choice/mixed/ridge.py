"""Coordinates in which a posterior with lognormal tastes is nearly normal.

As the lognormal coefficients grow, the tastes that suit a person's choices bend and narrow, and no
ellipse covers the wide end. So the first coordinate v runs along that ridge, in local standard
deviations, and the others run across it, in the spread that it has there.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array

_KNOTS = 4  # on each side of the mode
_SPACING = 1.5
# The curvature at one point overstates how fast a ridge narrows, so the mode's root has a share.
_STEADYING = 0.4
_MIDDLES = np.arange(0.5 - _KNOTS, _KNOTS, dtype=np.float32)[:, None]
_INNER = np.arange(1 - _KNOTS, _KNOTS, dtype=np.float32)[:, None]


class Ridge(NamedTuple):
    """Quadratic splines in v for n people, with K knots. Beyond them the ridge goes straight on.

    It is traced in axes whose last is the lognormals' common size, which depends on v alone. The
    roots are triangular in the others, so that the change of volume is a product.
    """

    centres: Array  # (n, d, K), in z
    roots: Array  # (n, K, d, d − 1), in z
    sizes: Array  # (n, 1, K): the centres along the last axis
    diagonals: Array  # (n, d − 1, K): of the roots in the other axes

    @classmethod
    def traced(
        cls, mode: Array, root: Array, axes: Array, across: Callable[[Array], tuple[Array, Array]]
    ) -> Ridge:
        """From the modes (n, d, 1) and upper triangular roots (n, d, d), in the ``axes``.

        ``across`` climbs from such points without changing their last coordinate.
        """
        knots = [(mode, root)]
        for side in (-1, 1):
            knots.reverse()
            for _ in range(_KNOTS):
                mode, root = knots[-1]
                knots.append(across(mode + side * _SPACING * root[..., -1:]))
        centres = np.concatenate([mode for mode, _ in knots], axis=2)
        roots = np.stack([root[..., :-1] for _, root in knots], axis=1)
        roots += _STEADYING * (roots[:, [_KNOTS]] - roots)
        diagonals = roots.diagonal(0, 2, 3).swapaxes(1, 2)
        parts = axes @ centres, axes @ roots, centres[:, -1:], diagonals
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))

    def of(self, people: slice | Array) -> Ridge:
        return Ridge(*(part[people] for part in self))

    def z(self, x: Array) -> tuple[Array, Array]:
        """At points x (n, d, R): z, and the log of the change of volume (n, R)."""
        level, straight, _, slope = _splines(x[:, :1])
        z = self.centres @ straight + np.einsum("nkr,nkdr->ndr", level, self._across(x))
        steps = np.diff(self.sizes) @ slope
        return z, np.log(self.diagonals @ level).sum(axis=1) + np.log(steps[:, 0])

    def slopes(self, x: Array, in_z: Array) -> Array:
        """The gradient in x of a log-density, from that in z; both (n, d, R)."""
        level, _, turn, slope = _splines(x[:, :1])
        n, knots, d, _ = self.roots.shape
        back = (self.roots.swapaxes(2, 3).reshape(n, -1, d) @ in_z).reshape(n, knots, d - 1, -1)
        along = ((np.diff(self.centres) @ slope) * in_z).sum(axis=1)
        along += (np.diff(np.einsum("nkdr,ndr->nkr", back, x[:, 1:]), axis=1) * turn).sum(axis=1)
        along += ((np.diff(self.diagonals) @ turn) / (self.diagonals @ level)).sum(axis=1)
        steps = np.diff(self.sizes)
        bends = np.diff(steps) @ (np.abs(x[:, :1] / _SPACING - _INNER) < 0.5).astype(x.dtype)
        along += (bends / _SPACING**2 / (steps @ slope))[:, 0]
        return np.concatenate([along[:, None], np.einsum("nkr,nkdr->ndr", level, back)], axis=1)

    def _across(self, x: Array) -> Array:
        n, knots, d, _ = self.roots.shape
        return (self.roots.reshape(n, -1, d - 1) @ x[:, 1:]).reshape(n, knots, d, -1)


def _splines(v: Array) -> tuple[Array, Array, Array, Array]:
    """At v (n, 1, R), for a spline that ends level and for one that goes straight on.

    The knots' weights (n, K, R) in the two; then their differences' weights in the two slopes.
    """
    apart = v / _SPACING - _MIDDLES
    near = np.clip(apart, -1, 1)
    turn = 1 - np.abs(near)
    passed = np.ones((len(v), 2 * _KNOTS + 2, v.shape[2]), v.dtype)
    passed[:, 1:-1], passed[:, -1] = (1 + near * (1 + turn)) / 2, 0
    level, slope = passed[:, :-1] - passed[:, 1:], turn.copy()
    for end, beyond in ((0, apart[:, 0] < 0), (-1, apart[:, -1] > 0)):
        np.copyto(passed[:, 1:-1][:, end], 0.5 + apart[:, end], where=beyond)
        np.copyto(slope[:, end], 1, where=beyond)
    return level, passed[:, :-1] - passed[:, 1:], turn / _SPACING, slope / _SPACING
