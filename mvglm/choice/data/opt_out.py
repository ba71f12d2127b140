"""What the opt-out's rows leave empty, however the file wrote that.

A "none of these" option has no attributes, and files fill its cells with gaps, zeros or words. A
status quo has real values, and then its zeros are real too.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.naming import Naming
from mvglm.choice.data.sets import sorted_codes
from mvglm.core.parts import Parts
from mvglm.data import text
from mvglm.data.table import MAY_BE_EMPTY, Column, Labels, Table, is_missing, with_gaps


@dataclass(frozen=True)
class _Tally:
    """One column in the opt-out's rows, against the other rows. It adds over partitions."""

    gaps: int  # in the opt-out's rows; the next two are theirs too
    numbers: int  # other than zero
    labels: Counter[Any]  # with 0 for a number that is zero
    elsewhere: Counter[Any]  # the others' labels; of numbers, 0 for zero and 1 for the rest
    differs: int  # the opt-out has another value than the first other row of its set
    varies: int  # another row has
    blank_text: int  # empty strings, which make text of a column of numbers
    is_text: int

    def __add__(self, other: _Tally) -> _Tally:
        return _Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def own_labels(self) -> list[Any]:
        """Those that only the opt-out has."""
        return [label for label in self.labels if label not in self.elsewhere]

    @property
    def is_attribute(self) -> bool:
        """Not if it describes the chooser, or is a term made for the opt-out alone."""
        if not (self.varies or self.differs) and (self.numbers or self.labels):
            return False
        return any(label != 0 for label in self.elsewhere)

    @property
    def is_real(self) -> bool:
        """Whether the opt-out has values that cannot be a way of writing nothing."""
        words = [label for label in self.labels if not text.means_nothing(label)]
        if len(words) == 1 and words[0] in self.own_labels:  # such as "Neither of these"
            return bool(self.numbers) or text.as_number(words[0]) is not None
        return bool(self.numbers or words)


@dataclass(frozen=True)
class EmptyCells:
    """The rules by which the opt-out's rows are read, in the fit and in new data. Plain values."""

    empty: list[str] = field(default_factory=list)  # columns that it never has a value in
    own: list[str] = field(default_factory=list)  # attributes that it has values in
    copied: list[str] = field(default_factory=list)  # the chooser's; the set's others have them
    markers: dict[str, list[Any]] = field(default_factory=dict)  # labels that stand for a gap
    numeric: list[str] = field(default_factory=list)  # numbers, but for such labels
    partly: dict[str, int] = field(default_factory=dict)  # how many gaps each of `own` has

    @classmethod
    def learn(
        cls,
        tables: Parts[Table],
        naming: Naming,
        names: Sequence[str],
        terms: Sequence[Collection[str]],
        coded: Collection[str],
        of_chooser: Collection[str],
    ) -> EmptyCells:
        """``terms`` has the columns of each term, and ``coded`` are those that stand in C()."""
        found = tables.total(
            partial(_tallies, naming, names),
            lambda one, other: list(map(operator.add, one, other)),
        )
        tallies = dict(zip(names, found, strict=True))
        attributes = {name: tally for name, tally in tallies.items() if tally.is_attribute}
        is_status_quo = any(tally.is_real for tally in attributes.values())
        markers: dict[str, list[Any]] = {}
        for name, tally in tallies.items():
            alone = all(len(term) == 1 for term in terms if name in term)
            labels = tally.own_labels if tally.is_text or name in coded else []
            # One label of its own says no more than its constant does.
            filler = name in attributes and not tally.is_real and (alone or not is_status_quo)
            markers[name] = [one for one in labels if filler or text.means_nothing(one)]
        empty = [
            name
            for name, tally in attributes.items()
            if not tally.numbers and set(tally.labels) <= set(markers[name])
        ]
        if not is_status_quo:
            # A level that others have too, such as "none", may be real unless some cell is not.
            empty = [
                name
                for name, tally in attributes.items()
                if empty or (name not in coded and set(tally.labels) <= {0})
            ]
        # With one of these in a term, it cannot matter or must be the set's own value.
        partners = {naming.alt, naming.column, *(n for n in empty if tallies[n].varies)}
        copied = [
            name
            for name, tally in tallies.items()
            if (name in of_chooser and not tally.varies)
            or not (tally.varies or name in attributes or tally.differs)
            or (not tally.varies and name in empty and _always_beside(name, partners, terms))
        ]
        own = [name for name in attributes if name not in empty and name not in copied]
        gaps = {n: tallies[n].gaps + sum(tallies[n].labels[m] for m in markers[n]) for n in own}
        return cls(
            empty,
            own,
            copied,
            {name: labels for name, labels in markers.items() if labels},
            [name for name, tally in tallies.items() if _holds_numbers(tally, markers[name])],
            {name: count for name, count in gaps.items() if count},
        )

    @property
    def absent(self) -> list[str]:
        """The attributes that the opt-out does not have."""
        return [name for name in self.empty if name not in self.copied]

    def cleared(self, table: Table, case: Sequence[str], names: Sequence[str]) -> Table:
        """With gaps where the opt-out has no value, and the chooser's values filled in."""
        marked = np.asarray(table.columns[MAY_BE_EMPTY])
        rows = np.flatnonzero(marked)
        mates = np.full(len(marked), -1)
        if self.copied and len(rows):
            first = _first_others(table, case)
            mates[table.positions] = np.where(first < 0, -1, table.positions[first])
        columns = {}
        for name in names:
            column = table.columns[name]
            if name in self.empty:
                column = with_gaps(column, marked & ((mates >= 0) | (name not in self.copied)))
            elif isinstance(column, Labels):
                strange = [one for one in column.levels if _is_stray(name, one, self)]
                column = with_gaps(column, marked & (column.codes_in(strange) >= 0))
            elif name in self.markers:
                column = with_gaps(column, marked & np.isin(column, self.markers[name]))
            if isinstance(column, Labels):
                column = _without_markers(column, self.markers.get(name, ()))
                column = _as_numbers(column, table) if name in self.numeric else column
            if name in self.copied:
                filled = marked & is_missing(column) & (mates >= 0)
                column = column[np.where(filled, mates, np.arange(len(marked)))]
            columns[name] = column
        return table.joined(columns)


def _is_stray(name: str, label: Any, cells: EmptyCells) -> bool:
    """Whether a label stands for a gap, here or among numbers."""
    if name in cells.numeric:
        return text.as_number(label) is None and text.means_nothing(label)
    return label in cells.markers.get(name, ())


def _always_beside(name: str, partners: set[Any], terms: Sequence[Collection[str]]) -> bool:
    using = [term for term in terms if name in term]
    return bool(using) and not any(partners.isdisjoint(term) for term in using)


def _holds_numbers(tally: _Tally, markers: Sequence[Any]) -> bool:
    if not tally.is_text:
        return True
    spoilt = tally.blank_text or any(text.as_number(label) is None for label in markers)
    rest = {*tally.labels, *tally.elsewhere}.difference(markers)
    return bool(spoilt) and all(text.as_number(label) is not None for label in rest)


def _without_markers(column: Labels, markers: Collection[Any]) -> Labels:
    gone = set(markers).difference(column.used())
    levels = [level for level in column.levels if level not in gone]
    return replace(column, codes=column.codes_in(levels), levels=levels) if gone else column


def _as_numbers(column: Labels, table: Table) -> Column:
    """Unless a Categorical was meant, or the rows of the table have other text."""
    used = table.selected(column).used()  # type: ignore[union-attr]
    if column.declared or any(text.as_number(label) is None for label in used):
        return column
    return np.array([*map(text.as_number, column.levels), None], float)[column.codes]


def _first_others(table: Table, case: Sequence[str]) -> Array:
    """For each row, the first of its set that is not the opt-out; −1 if there is none."""
    sets, cases = sorted_codes(table, case, "case")
    others, first = np.flatnonzero(~np.asarray(table[MAY_BE_EMPTY])), np.full(len(cases), -1)
    seen, places = np.unique(sets[others], return_index=True)
    first[seen] = others[places]
    return first[sets]


def _tallies(naming: Naming, names: Sequence[str], table: Table) -> list[_Tally]:
    table = naming.named(table)
    marked, mates = np.asarray(table[MAY_BE_EMPTY]), _first_others(table, naming.case)
    return [_tally(table[name], marked, mates) for name in names]


def _tally(column: Column, marked: Array, mates: Array) -> _Tally:
    known = ~is_missing(column)
    values = (column.codes if isinstance(column, Labels) else column).reshape(len(marked), -1)
    comparable = (mates >= 0) & known[mates]
    differs = known & comparable & (values != values[mates]).any(axis=1)
    own, others = marked & known, ~marked & known
    shared = {
        "gaps": int((marked & ~known & comparable).sum()),
        "differs": int((differs & marked).sum()),
        "varies": int((differs & ~marked).sum()),
    }
    if isinstance(column, Labels):
        labels, elsewhere = (_counted(column, rows) for rows in (own, others))
        blank = sum(isinstance(level, str) and not level.strip() for level in column.levels)
        return _Tally(
            numbers=0, labels=labels, elsewhere=elsewhere, blank_text=blank, is_text=1, **shared
        )
    zero = np.zeros_like(known) if values.dtype.kind in "mM" else (values == 0).all(axis=1)
    return _Tally(
        numbers=int((own & ~zero).sum()),
        labels=+Counter({0: int((own & zero).sum())}),
        elsewhere=+Counter({0: int((others & zero).sum()), 1: int((others & ~zero).sum())}),
        blank_text=0,
        is_text=0,
        **shared,
    )


def _counted(column: Labels, rows: Array) -> Counter[Any]:
    counts = np.bincount(column.codes[rows], minlength=len(column.levels)).tolist()
    return +Counter(dict(zip(column.levels, counts, strict=True)))


def in_words(cells: EmptyCells, label: Any) -> str:
    """How the opt-out was read, for a summary."""
    absent, own = (", ".join(n.strip("<>") for n in names) for names in (cells.absent, cells.own))
    words = f"Opt-out: {label}."
    words += f" Its empty attributes count as zero: {absent}." if absent else ""
    return words + (f" It has values of its own in {own}." if own else "")
