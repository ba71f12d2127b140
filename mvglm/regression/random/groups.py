"""The groups of a model: their ids and sizes, and whether they are nested."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.data.table import Table, as_labels, patterns
from mvglm.data.text import check_spelling
from mvglm.errors import DataError, ModelError, counted, listing
from mvglm.limits import MAX_CROSSED_EFFECTS, MAX_EFFECTS
from mvglm.regression.data.cells import Cells


def number_groups(table: Table, ids: Sequence[str]) -> tuple[Array, Array]:
    """Each row's group, and a row of each group."""
    return patterns((as_labels(table[name]) for name in ids), len(table))


def group_labels(table: Table, ids: Sequence[str]) -> pd.Index:
    """Each row's ids, in a level for each of their columns."""
    columns = {name: as_labels(table[name]) for name in ids}
    frame = Table(columns, len(table)).frame(ids)
    return pd.MultiIndex.from_frame(frame) if len(ids) > 1 else pd.Index(frame[ids[0]])


def lies_within(inner: Array, outer: Array) -> bool:
    """Whether rows that share the one code share the other."""
    parent = np.empty(inner.max() + 1, outer.dtype)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())


class _Piece(NamedTuple):
    """One grouping in one piece of the data."""

    labels: pd.Index
    sizes: Array
    varies: bool  # whether some group has two different responses


def _describe(ids: Sequence[str], cells: Cells) -> _Piece:
    for name in ids:
        labels = as_labels(cells.table[name])
        if lacking := np.unique(cells.table.positions[labels.codes < 0]).size:
            raise DataError(
                f"The ids {name!r} are missing in {counted(lacking, 'row')} of the fit, which "
                "would make one more group of strangers. Fill them in, or drop those rows."
            )
        if not labels.declared:
            check_spelling(name, labels.used(), "If they differ, make the column a Categorical.")
    codes, examples = number_groups(cells.table, ids)
    labels = group_labels(cells.table.take(examples), ids)
    return _Piece(labels, np.bincount(codes, cells.frequencies), not lies_within(codes, cells.y))


@dataclass(frozen=True)
class Groupings:
    """Plain values, by grouping in the kernels' order."""

    names: list[str]
    counts: list[int]
    fewest: list[float]  # responses in a group
    most: list[float]
    nested: bool  # each lies within the one before; so does a single one

    @classmethod
    def learn(
        cls, cells: Parts[Cells], ids: Mapping[str, Sequence[str]], sizes: Mapping[str, int]
    ) -> Groupings:
        """``sizes`` has the number of each one's effects."""
        if len(ids) > 1 and not cells.in_memory:
            raise DataError(
                f"On a Dask DataFrame, a model can have one grouping, and this has {listing(ids)}. "
                "Fit on data.compute()."
            )
        found = {name: _sizes(name, cells.collect(partial(_describe, ids[name]))) for name in ids}
        names = sorted(ids, key=lambda name: len(found[name]))
        nested = len(ids) == 1 or cells.first(partial(_are_nested, [ids[name] for name in names]))
        if not nested:
            names.sort(key=lambda name: len(found[name]) * sizes[name])
        columns: list[Any] = [[f(found[name]) for name in names] for f in (len, np.min, np.max)]
        learnt = cls(
            names, columns[0], [*map(float, columns[1])], [*map(float, columns[2])], nested
        )
        learnt._check_size(sizes)
        return learnt

    def _check_size(self, sizes: Mapping[str, int]) -> None:
        if self.nested:
            check_effect_count(" and ".join(map(repr, self.names)), sum(sizes.values()))
            return
        others = zip(self.names[:-1], self.counts, strict=False)
        if (count := sum(sizes[name] * groups for name, groups in others)) > MAX_CROSSED_EFFECTS:
            raise ModelError(
                f"The groupings are crossed, and besides {self.names[-1]!r}, which may have any "
                f"number, they have {count:,} effects. The limit is {MAX_CROSSED_EFFECTS:,}. Fit a "
                f"sample of the groups of {listing(self.names[:-1])}, or give them fewer effects."
            )


def check_effect_count(whose: str, count: int) -> None:
    """Refuse more dimensions than a product rule can integrate over."""
    if count > MAX_EFFECTS:
        raise ModelError(
            f"The random terms give a row {count} effects of {whose}, and the limit is "
            f"{MAX_EFFECTS}. A factor has one for each column, and a nominal model one for each "
            "equation. Keep fewer slopes or merge categories; or leave out the random terms, and "
            "use fit_gee() or cov_type='cluster'."
        )


def _sizes(name: str, pieces: list[_Piece]) -> Array:
    """Of all the groups, which must be able to show a variance."""
    labels = pieces[0].labels.append([piece.labels for piece in pieces[1:]])
    if labels.has_duplicates:
        raise DataError(
            f"Each group must lie in one partition of the Dask DataFrame, but {name!r} has "
            f"{listing(labels[labels.duplicated()].unique()[:7].tolist(), 3)} in several. Use "
            f"data.shuffle({listing(labels.names)}).persist() first."
        )
    sizes = np.concatenate([piece.sizes for piece in pieces])
    if len(sizes) == 1:
        raise DataError(
            f"{name!r} makes one group, whose effect is just a part of the intercepts. A variance "
            "needs several groups. Take the random term out."
        )
    if sizes.max() <= 1:
        raise DataError(
            f"{name!r} makes a group for each row, and one response cannot tell its group's effect "
            "from its own error. Use the column that repeats for rows that belong together; if "
            "the visits stand in columns, make them rows with .melt(). Or take the term out."
        )
    if not any(piece.varies for piece in pieces):
        raise DataError(
            f"Separation: the response never changes within a group of {name!r}, so the standard "
            "deviation of their effects would be infinite. Fit a row for each group, without the "
            "random term. If counts stand for different subjects, give each subject its own id."
        )
    return sizes


def _are_nested(ids: list[Sequence[str]], cells: Cells) -> bool:
    codes = [number_groups(cells.table, columns)[0] for columns in ids]
    return all(lies_within(inner, outer) for outer, inner in pairwise(codes))
