"""What a choice model's data add up to. Each record adds over partitions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.reader import SetReader
from mvglm.choice.data.sets import Marked, Sets
from mvglm.data.table import is_missing


@dataclass(frozen=True)
class SetTotals:
    """What the sets of a fit add up to."""

    n_rows: int
    n_alternatives: int  # that some set offers
    sizes: list[int]  # those that occur, rising
    subjects: float
    weight: float
    comparisons: float  # the alternatives beyond the first, over all subjects
    n_cases: int
    n_dropped: int  # of those, for missing values


@dataclass(frozen=True)
class Tally:
    """Of the sets that enter the fit. The arrays are by alternative."""

    rows: Array
    chosen: Array  # the subjects who chose it, or ranked it first
    preferred: Array  # the rows that were chosen, or ranked above another
    sizes: frozenset[int]
    sums: Array  # subjects, weight and comparisons

    @classmethod
    def of(cls, count: int, sets: Sets) -> Tally:
        first = above = sets.alt[sets.starts]
        if sets.depth is not None:
            depth = np.minimum(sets.depth, sets.sizes - 1)
            above = sets.alt[sets.place_in_set < depth[sets.set_of_row]]
        subjects = sets.frequencies
        return cls(
            np.bincount(sets.alt, minlength=count),
            np.bincount(first, subjects, count),
            np.bincount(above, minlength=count),
            frozenset(np.unique(sets.sizes).tolist()),
            np.array([subjects.sum(), sets.weights.sum(), subjects @ (sets.sizes - 1)]),
        )

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.rows + other.rows,
            self.chosen + other.chosen,
            self.preferred + other.preferred,
            self.sizes | other.sizes,
            self.sums + other.sums,
        )

    def totals(self, losses: Losses) -> SetTotals:
        subjects, weight, comparisons = self.sums.tolist()
        offered = int(np.count_nonzero(self.rows))
        counts = int(self.rows.sum()), offered, sorted(self.sizes), subjects, weight, comparisons
        return SetTotals(*counts, losses.n_cases, losses.dropped.count)


@dataclass(frozen=True)
class Losses:
    """The sets that missing values cost."""

    n_cases: int
    dropped: Marked
    # Sets that have one row without any attribute: by its alternative, and by an empty column.
    empty: Counter[tuple[int, str]]

    @classmethod
    def of(cls, reader: SetReader, columns: Sequence[str], sets: Sets) -> Losses:
        lost, empty = ~reader.are_complete(sets), Counter[tuple[int, str]]()
        gaps = {name: is_missing(sets.table[name]) for name in columns} if lost.any() else {}
        # A chooser's missing value leaves whole sets empty.
        if gaps := {name: rows for name, rows in gaps.items() if sets.varies(rows).any()}:
            rows = np.all(list(gaps.values()), axis=0)
            rows &= (sets.count(rows) == 1)[sets.set_of_row]
            empty.update((alt, next(iter(gaps))) for alt in sets.alt[rows].tolist())
        return cls(len(sets), sets.marked(lost), empty)

    def __add__(self, other: Losses) -> Losses:
        cases = self.n_cases + other.n_cases
        return Losses(cases, self.dropped + other.dropped, self.empty + other.empty)

    def advice(self, labels: Sequence[Any] | None) -> str:
        """If the rows that were to blame look like an opt-out's, how to declare it."""
        if self.empty.total() < max(0.9 * self.dropped.count, self.n_cases / 5):
            return ""
        what = " If the empty rows are a 'none of these' option, declare it with opt_out="
        [((alt, name), _)] = self.empty.most_common(1)
        if labels is not None and alt >= 0 and all(a == alt for a, _ in self.empty):
            return f"{what}{labels[alt]!r}."
        return f"{what} and a column that is True in them, such as data[{name!r}].isna()."
