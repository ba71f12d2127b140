"""A model's responses, arranged by group."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.data.groups import Groups
from mvglm.data.table import Labels, patterns
from mvglm.errors import DataError, ModelError
from mvglm.regression.data.cells import Cells
from mvglm.regression.kernel import RowBlock
from mvglm.regression.specification import RegressionSpec

# Rows times categories of one group. Its covariance matrix has the square of this.
MAX_GROUP_WIDTH = 2_500
_NUMBERS_IN_A_BLOCK = 2**16  # so that a block stays in the cache


@dataclass(frozen=True)
class GroupBlock:
    """g groups of m units each. A unit is the rows of a group that share covariates and visit."""

    points: RowBlock  # g·m, group after group
    counts: Array  # (J, g, m)
    visits: Array  # (g, m), rising within a group
    weights: Array  # (g,)


@dataclass(frozen=True)
class Panel:
    """All the groups. Without ``time=``, every row is at visit 0."""

    blocks: list[GroupBlock]
    visits: Array  # the code that each visit has in the data
    sizes: Array  # the responses of each group

    @classmethod
    def of(
        cls, spec: RegressionSpec, groups: Groups, visits: Groups | None, independent: bool
    ) -> "Panel":
        cells = spec.sample.local_cells("A refit by GEE")
        group, visit = (_numbered(ids, cells) for ids in (groups, visits))
        visit_codes, visit = np.unique(visit, return_inverse=True)
        group = np.unique(group, return_inverse=True)[1]
        # Independent rows need no common weight, and their counts need not be whole.
        amounts = cells.weights if independent else _whole(cells.frequencies)
        weights = _group_weights(cells.weights / amounts, group, groups.name)
        unit = example = np.arange(len(cells))
        if visits is None:
            keys = (cells.table[name] for name in spec.sample.keys)
            unit, example = patterns([Labels(group, [None] * len(weights)), *keys], len(cells))
        place = spec.encoder.codes[cells.y].astype(np.int64) * len(example) + unit
        n_categories = len(spec.modelled)
        counts = np.bincount(place, amounts, n_categories * len(example)).reshape(n_categories, -1)
        owner, blocks = group[example], []
        if not independent:
            _check_width(groups.name, int(np.bincount(owner).max()), n_categories)
        width = spec.kernel.n_params
        for units in _equal_groups(owner, visit[example], n_categories, width):
            rows = example[units]
            points = spec.encoder.points(cells.table.take(rows.ravel()))[0]
            blocks.append(
                GroupBlock(points, counts[:, units], visit[rows], weights[group[rows[:, 0]]])
            )
        return cls(blocks, visit_codes, np.bincount(group, cells.frequencies))


def _numbered(ids: Groups | None, cells: Cells) -> Array:
    if ids is None or ids.codes is None:
        return np.zeros(len(cells), np.int64)
    return ids.codes[cells.table.positions]


def _equal_groups(owner: Array, visit: Array, n_categories: int, n_params: int) -> Iterator[Array]:
    """The units (g, m) of groups of one size, few enough for their matrices to be small."""
    sizes = np.bincount(owner)[owner]
    order = np.lexsort((visit, owner, sizes))
    distinct, starts = np.unique(sizes[order], return_index=True)
    for size, units in zip(distinct, np.split(order, starts[1:]), strict=True):
        units, width = units.reshape(-1, size), int(size) * n_categories
        for some in slices(len(units), _NUMBERS_IN_A_BLOCK // (width * max(width, n_params))):
            yield units[some]


def _whole(frequencies: Array) -> Array:
    if np.abs(frequencies - np.rint(frequencies)).max() > 1e-9:
        raise DataError(
            "In GEE a count repeats its row within the group, so counts must be whole numbers. "
            "Pass sampling weights as weights=, or use association='independence'."
        )
    return frequencies


def _group_weights(weights: Array, group: Array, name: str) -> Array:
    common = np.bincount(group, weights) / np.bincount(group)
    if len(varying := np.unique(group[np.abs(weights / common[group] - 1) > 1e-9])):
        raise DataError(
            f"The sampling weights vary within {len(varying):,} of the groups of {name!r}. A "
            "working association mixes a group's rows, so they must share one weight. For weights "
            "of single rows, use association='independence'."
        )
    return common


def _check_width(name: str, largest: int, n_categories: int) -> None:
    if largest > (most := MAX_GROUP_WIDTH // n_categories):
        raise ModelError(
            f"A group of {name!r} has {largest:,} distinct rows, and with {n_categories} "
            f"categories the limit for a working association is {most:,}. Use "
            "association='independence', which has no limit and valid standard errors."
        )
