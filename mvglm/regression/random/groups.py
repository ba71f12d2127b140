"""The groups of a model: their ids and sizes, and whether they are nested."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.groups import as_ids, lies_within
from mvglm.data.table import Table, as_labels, patterns
from mvglm.errors import DataError, ModelError, counted, listing
from mvglm.limits import MAX_CROSSED_EFFECTS, MAX_EFFECTS
from mvglm.regression.data.cells import Cells
from mvglm.regression.specification import RegressionSpec


def number_groups(table: Table, ids: Sequence[str]) -> tuple[Array, Array]:
    """Each row's group, and a row of each group."""
    return patterns((as_labels(table[name]) for name in ids), len(table))


def group_labels(table: Table, ids: Sequence[str]) -> pd.Index:
    """Each row's ids, in a level for each of their columns."""
    columns = {name: as_labels(table[name]) for name in ids}
    frame = Table(columns, len(table)).frame(ids)
    return pd.MultiIndex.from_frame(frame) if len(ids) > 1 else pd.Index(frame[ids[0]])


class _Piece(NamedTuple):
    """One grouping in one piece of the data."""

    labels: pd.Index
    sizes: Array
    repeats: bool  # whether some group has two responses
    varies: bool  # and two different ones
    signature: float


def _describe(ids: Sequence[str], marks: Array, cells: Cells) -> _Piece:
    for name in ids:
        labels = as_ids(name, cells.table[name])
        if lacking := np.unique(cells.table.positions[labels.codes < 0]).size:
            raise DataError(
                f"The ids {name!r} are missing in {counted(lacking, 'row')} of the fit, which "
                "would make one more group of strangers. Fill them in, or drop those rows."
            )
    codes, examples = number_groups(cells.table, ids)
    labels = group_labels(cells.table.take(examples), ids)
    sizes, totals = (np.bincount(codes, cells.frequencies * one) for one in (1, marks[cells.y]))
    repeats = len(sizes) < len(codes) or sizes.max() > 1
    return _Piece(labels, sizes, repeats, not lies_within(codes, cells.y), np.sin(totals).sum())


@dataclass(frozen=True)
class Groupings:
    """Plain values, by grouping in the kernels' order."""

    names: list[str]
    counts: list[int]
    fewest: list[float]  # responses in a group
    most: list[float]
    within: list[list[bool]]  # whether each lies within each
    # A sum over the groups of their responses, which tells other groups of the same name apart.
    signatures: list[float]

    @property
    def nested(self) -> bool:
        """Whether each lies within the one before; so does a single one."""
        return all(self.within[i + 1][i] for i in range(len(self.names) - 1))

    @classmethod
    def learn(cls, spec: RegressionSpec, sizes: Mapping[str, int]) -> Groupings:
        """``sizes`` has the number of each one's effects."""
        cells, ids = spec.cells, {term.grouping: term.ids for term in spec.formula.random}
        if len(ids) > 1 and not cells.in_memory:
            raise DataError(
                f"On a Dask DataFrame, a model can have one grouping, and this has {listing(ids)}. "
                "Fit on data.compute()."
            )
        marks = pd.util.hash_array(np.array(list(map(str, spec.categories)), object)) / 2.0**60
        pieces = {name: cells.collect(partial(_describe, ids[name], marks)) for name in ids}
        shifted = {term.grouping for term in spec.formula.random if term.formula.has_intercept}
        found = {name: _sizes(name, pieces[name], name in shifted) for name in ids}
        within = cells.first(partial(_nestings, ids)) if len(ids) > 1 else {(*ids, *ids)}
        names = sorted(ids, key=lambda name: len(found[name]))
        if not {(inner, outer) for outer, inner in pairwise(names)} <= within:
            names.sort(key=lambda name: len(found[name]) * sizes[name])
        learnt = cls(
            names,
            [len(found[name]) for name in names],
            [float(found[name].min()) for name in names],
            [float(found[name].max()) for name in names],
            [[(inner, outer) in within for outer in names] for inner in names],
            [float(sum(piece.signature for piece in pieces[name])) for name in names],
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


def _sizes(name: str, pieces: list[_Piece], has_intercept: bool) -> Array:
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
    if not any(piece.repeats for piece in pieces):
        raise DataError(
            f"{name!r} makes a group for each row, and one response cannot tell its group's effect "
            "from its own error. Use the column that repeats for rows that belong together; if "
            "the visits stand in columns, make them rows with .melt(). Or take the term out."
        )
    if has_intercept and not any(piece.varies for piece in pieces):
        raise DataError(
            f"Separation: the response never changes within a group of {name!r}, so the standard "
            "deviation of their effects would be infinite. Fit a row for each group, without the "
            "random term. If counts stand for different subjects, give each subject its own id."
        )
    return sizes


def _nestings(ids: Mapping[str, Sequence[str]], cells: Cells) -> set[tuple[str, ...]]:
    """The pairs of groupings of which the first lies within the second."""
    codes = {name: number_groups(cells.table, columns)[0] for name, columns in ids.items()}
    return {(a, b) for a in ids for b in ids if lies_within(codes[a], codes[b])}
