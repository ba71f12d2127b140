"""Parameters that rest on the number of groups, and not on the number of rows.

With random effects, those are the coefficients of columns that are constant within groups or have
a random slope, and the spreads themselves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.core.subspace import Subspace, span_and_complement

_ROUNDING = 1e-6


class GroupLevel(NamedTuple):
    """Those of one grouping."""

    name: str
    groups: int
    df: int  # the groups, less the columns that are constant within them
    directions: Array  # (k, m): the changes of θ that the groups' effects could stand in for
    equations: int  # how many effects a column has

    def bears_on(self, gradients: Array) -> Array:
        """Which functions (m, k) change along those directions."""
        gradients = gradients[:, : len(self.directions)]
        along = np.linalg.norm(gradients @ self.directions, axis=1)
        return along > _ROUNDING * np.linalg.norm(gradients, axis=1)


def bartlett_factor(
    levels: Sequence[GroupLevel], larger: Subspace, smaller: Subspace, df: int | None = None
) -> float:
    """The mean of a likelihood ratio over its df. ``levels`` come by rising df.

    Maximum likelihood takes the variance between groups as if no coefficient had been estimated.
    Each restriction of group-level parameters gets Bartlett's (1938) factor for a normal regression
    of the groups' means, which it would be in large groups. The ratio may have more ``df`` than
    lie between these spaces.
    """
    df = larger.dimension - smaller.dimension if df is None else df
    if not levels or df <= 0:
        return 1.0
    held = [span_and_complement(space.basis)[1].T for space in (smaller, larger)]
    mean, counted = float(df), 0
    for i, level in enumerate(levels):
        directions = np.hstack([one.directions for one in levels[: i + 1]])
        ranks = [_rank(rows @ directions) for rows in held]
        own, counted = ranks[0] - ranks[1] - counted, ranks[0] - ranks[1]
        equations = min(level.equations, max(own, 1))
        effective = level.df - (equations - own / equations + 1) / 2
        mean += own * (level.groups / max(effective, 0.5) - 1)
    return max(mean / df, 1.0)


def _rank(matrix: Array) -> int:
    return int((np.linalg.svd(matrix, compute_uv=False) > _ROUNDING).sum())


def bartlett_note(factors: Sequence[float]) -> list[str]:
    """Says so, if a p-value has the correction."""
    if (most := max(factors, default=1.0)) == 1:
        return []
    size = f"by {most:.4g}" if len(factors) == 1 else f"by up to {most:.4g}"
    return [f"For the p-value, Bartlett's correction for the number of groups divides LR {size}."]
