"""Linear inequalities that a sampler's trajectories bounce off (Neal, 2011, section 5.5.1)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array

_MOST_BOUNCES = 100


class Walls(NamedTuple):
    """The positions x for which ``(maps[g] @ x) @ rows`` is positive, for every g and row."""

    maps: Array  # (G, a, d)
    rows: Array  # (a, n)

    def _distances(self, x: Array) -> Array:
        """(C, G·n)."""
        return (np.tensordot(x, self.maps, (1, 2)) @ self.rows).reshape(len(x), -1)

    def hold(self, x: Array) -> Array:
        """Which positions (C, d) lie inside."""
        return self._distances(x).min(axis=1) > 0

    def bounce(self, x: Array, momentum: Array, root: Array, time: Array) -> Array:
        """Move at the velocity ``root @ momentum``. Each wall reflects the momentum, in place."""
        x, time, moving = x.copy(), time.copy(), np.arange(len(x))
        for _ in range(_MOST_BOUNCES):
            velocity = momentum[moving] @ root.T
            rates = self._distances(velocity)
            until = np.where(rates < 0, -self._distances(x[moving]) / rates, np.inf)
            first, flight = until.argmin(axis=1), np.minimum(until.min(axis=1), time[moving])
            x[moving] += flight[:, None] * velocity
            time[moving] -= flight
            if not (hit := time[moving] > 0).any():
                return x
            moving, (which, row) = moving[hit], np.divmod(first[hit], self.rows.shape[1])
            normals = np.einsum("cad,ac->cd", self.maps[which], self.rows[:, row]) @ root
            along = (momentum[moving] * normals).sum(axis=1) / (normals * normals).sum(axis=1)
            momentum[moving] -= 2 * along[:, None] * normals
        x[moving] = np.nan
        return x
