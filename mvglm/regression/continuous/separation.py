"""Infinite slopes.

A threshold can follow a direction of the slopes exactly if no row of the value below it falls
behind a row of the value above it. So the margins are the differences of such pairs of rows.
"""

from dataclasses import dataclass

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import DIVERGES, Block
from mvglm.core.parts import InMemory
from mvglm.core.separation import Recession, find_recession
from mvglm.core.subspace import Subspace
from mvglm.data.table import patterns
from mvglm.errors import ModelError
from mvglm.regression.continuous.kernel import ProfileKernel, RankedRows

_FIRST_PAIRS = 2000
_MOST_NUMBERS = 2**24


@dataclass(frozen=True, kw_only=True)
class Pairs(Block):
    """Pairs of rows with neighbouring responses."""

    differences: Array  # (k, n), of unit length

    @classmethod
    def of(cls, x: Array, lower: Array, upper: Array) -> "Pairs":
        differences = x[:, lower] - x[:, upper]
        lengths = np.linalg.norm(differences, axis=0)
        differences /= np.where(lengths > DIVERGES, lengths, np.inf)
        return cls(weights=np.ones(len(lower)), differences=differences)


class PairKernel(ProfileKernel):
    """The margins of the slopes."""

    @property
    def n_linear(self) -> int:
        return self.n_slopes

    def margins(self, direction: Array, block: Pairs) -> Array:  # type: ignore[override]
        return (direction @ block.differences)[None]

    def margin_rows(self, block: Pairs) -> Array:  # type: ignore[override]
        return block.differences.T[None]


def _starts(y: Array) -> Array:
    """The first row of each value, and then the number of rows."""
    return np.flatnonzero(np.diff(y, prepend=-1, append=-1))


def loose_directions(kernel: PairKernel, rows: RankedRows) -> Array:
    """An orthonormal basis of a space that holds every direction to infinity; mostly empty.

    With ties, the pairs are too many. Each row is first set against one row of either neighbour,
    and pairs are added until the direction that those allow suits all the others.
    """
    x, y, starts, whole = rows.x, rows.y, _starts(rows.y), Subspace.whole(kernel.n_params)

    def recession(pairs: Array) -> Recession | None:
        return find_recession(kernel, InMemory([Pairs.of(x, *pairs)]), whole)

    below, above = np.arange(starts[-2]), np.arange(starts[1], len(y))
    above = above[above != starts[y[above]]]
    pairs = np.hstack([[below, starts[y[below] + 1]], [starts[y[above] - 1], above]])
    stride = pairs.shape[1] // _FIRST_PAIRS
    found = recession(pairs[:, ::stride]) if stride > 1 else True
    while found and (found := recession(pairs)) and found.direction is not None:
        drift = found.direction @ x
        order = np.lexsort([drift, y])
        worst = np.array([order[starts[:-2]], order[starts[2:] - 1]])
        if not (behind := drift[worst[0]] < drift[worst[1]] - DIVERGES).any():
            return found.unbounded
        pairs = np.hstack([pairs, worst[:, behind]])
    return np.empty((kernel.n_params, 0))


def pairs_within(basis: Array, response: str, rows: RankedRows) -> list[Pairs]:
    """All the pairs that differ within the span of ``basis``, as they do there."""
    along = basis.T @ rows.x
    kept = patterns([rows.y, *(along.round(9) + 0.0)], len(rows))[1]
    kept = np.sort(kept)
    y, starts = rows.y[kept], _starts(rows.y[kept])
    sizes = np.diff(starts)[y[: starts[-2]] + 1]
    if sizes.sum() * len(basis) > _MOST_NUMBERS:
        raise ModelError(
            f"Separation: the covariates put the values of {response!r} in perfect order, in all "
            "or in part, so some slopes are infinite; and there are too many ties to find the "
            "limit. Leave out any term that the response was computed from."
        )
    lower = np.repeat(np.arange(starts[-2]), sizes)
    upper = starts[y[lower] + 1] + np.arange(len(lower)) - (np.cumsum(sizes) - sizes)[lower]
    return [Pairs.of(basis @ along[:, kept], lower, upper)]
