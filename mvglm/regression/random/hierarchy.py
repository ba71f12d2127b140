"""Groups within groups, and the mode of their effects.

The curvature of a tree of effects is eliminated from the leaves up, an effect at a time and for
all groups at once. So the work is linear in the number of groups.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mvglm.arrays import Array
from mvglm.regression.random.effects import GivenEffects, Shifted

_MOST_STEPS = 60
_CLOSE = 1e-4  # the last step is applied too, so the mode is good to its square
# The prior alone gives 1. Only a link that is not log-concave can give less.
_LEAST_CURVATURE = 0.2


@dataclass(frozen=True)
class Hierarchy:
    """Rows sorted by their groups, from the outermost level in."""

    begins: Array  # (L, n): whether a row is the first of its group

    @classmethod
    def of(cls, codes: Array) -> Hierarchy:
        """From the sorted rows' groups (L, n)."""
        return cls(np.diff(codes, axis=1, prepend=-1) != 0)

    @cached_property
    def codes(self) -> Array:
        """Each row's group at each level, numbered from 0."""
        return np.cumsum(self.begins, axis=1) - 1

    @cached_property
    def first_rows(self) -> list[Array]:
        """Of each level's groups."""
        return [np.flatnonzero(level) for level in self.begins]

    def ancestors(self, level: int, above: int) -> Array:
        """The group that each of a level lies in."""
        return self.codes[above, self.first_rows[level]]

    def to_leaves(self, values: Array, axis: int = -1) -> Array:
        """Sum over the rows of the innermost groups."""
        return np.add.reduceat(values, self.first_rows[-1], axis)

    def to_parents(self, level: int, values: Array, axis: int = -1) -> Array:
        """Sum over the groups of a level that share a parent."""
        eldest = np.flatnonzero(self.begins[level - 1, self.first_rows[level]])
        return np.add.reduceat(values, eldest, axis)

    def to_top(self, level: int, values: Array) -> Array:
        """Sum over the groups of a level within each outermost group."""
        return np.bincount(self.ancestors(level, 0), values)


def normal_approximation(
    rows: GivenEffects, tree: Hierarchy, spans: list[slice], start: list[Array] | None = None
) -> list[Array] | None:
    """The effects given the data, at their mode and with the curvature there. None if infeasible.

    For each level, an array T of (c, 1 + c, G): the c effects of a group and of those above it
    are T·(1, x), with x standard normal. T is lower triangular in x.
    """
    sizes = zip(spans, tree.first_rows, strict=True)
    modes = start or [np.zeros((span.stop - span.start, len(first))) for span, first in sizes]
    shifted, height = _log_posterior(rows, tree, modes)
    if not np.isfinite(height).all():
        return None
    for _ in range(_MOST_STEPS):
        maps = _newton_maps(rows, tree, spans, modes, shifted)
        steps = [one[span, 0] for one, span in zip(maps, spans, strict=True)]
        if not max(np.abs(step).max() for step in steps) > _CLOSE:
            break
        modes, shifted, height = _line_search(rows, tree, modes, steps, height)
    for level, one in enumerate(maps):
        one[:, 0] += np.vstack([modes[i][:, tree.ancestors(level, i)] for i in range(level + 1)])
    return maps


def _log_posterior(rows: GivenEffects, tree: Hierarchy, u: list[Array]) -> tuple[Shifted, Array]:
    """With its value in each outermost group."""
    by_row = np.vstack([one[:, codes] for one, codes in zip(u, tree.codes, strict=True)])
    shifted = rows.shifted(rows.local(rows.shift(by_row)))
    priors = (tree.to_top(level, (one**2).sum(axis=0)) for level, one in enumerate(u))
    return shifted, np.add.reduceat(shifted.log_p, tree.first_rows[0]) - sum(priors) / 2


def _line_search(
    rows: GivenEffects, tree: Hierarchy, modes: list[Array], steps: list[Array], height: Array
) -> tuple[list[Array], Shifted, Array]:
    """Each outermost group halves its own step until it gains."""
    shares = np.ones(len(height))
    while True:
        moves = (step * shares[tree.ancestors(level, 0)] for level, step in enumerate(steps))
        trial = [mode + np.nan_to_num(move) for mode, move in zip(modes, moves, strict=True)]
        shifted, reached = _log_posterior(rows, tree, trial)
        worse = ~(reached >= height - 1e-12 * (1 + np.abs(height))) & (shares > 0)
        if not worse.any():
            return trial, shifted, reached
        shares[worse] *= 0.5 * (shares[worse] > 1e-6)


def _newton_maps(
    rows: GivenEffects, tree: Hierarchy, spans: list[slice], modes: list[Array], shifted: Shifted
) -> list[Array]:
    """As `normal_approximation` gives them, but with Newton's step in the place of the mode."""
    score, curvature = map(tree.to_leaves, rows.by_effects(shifted))
    eliminated = {}
    for level, span in reversed(list(enumerate(spans))):
        score[span] -= modes[level]
        for i in reversed(range(span.start, span.stop)):
            pivot = np.maximum(curvature[i, i] + 1, _LEAST_CURVATURE)
            slopes, step = curvature[i, :i] / pivot, score[i] / pivot
            eliminated[i] = pivot, slopes, step
            score[:i] -= curvature[i, :i] * step
            curvature[:i, :i] -= slopes[:, None] * curvature[i, :i]
        if level:
            above = slice(span.start)
            score = tree.to_parents(level, score[above])
            curvature = tree.to_parents(level, curvature[above, above])
    maps: list[Array] = []
    for level, span in enumerate(spans):
        found = np.zeros((span.stop, 1 + span.stop, len(tree.first_rows[level])))
        if level:
            found[: span.start, : 1 + span.start] = maps[-1][..., tree.ancestors(level, level - 1)]
        for i in range(span.start, span.stop):
            pivot, slopes, step = eliminated[i]
            found[i] = -(slopes[:, None] * found[:i]).sum(axis=0)
            found[i, 0] += step
            found[i, 1 + i] = pivot**-0.5
        maps.append(found)
    return maps
