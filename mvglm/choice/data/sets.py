"""Long choice data, grouped into sets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.data import text
from mvglm.data.factor import common_order, sorted_levels
from mvglm.data.table import MAY_BE_EMPTY, Labels, Table, as_labels, is_missing
from mvglm.errors import DataError, counted, listing

_NAMED = 6
_YES_NO = {"yes": 1, "no": 0, "true": 1, "false": 0, "y": 1, "n": 0}


def as_flag(label: Any) -> int | None:
    """1 or 0 for a label that says yes or no."""
    if isinstance(label, str):
        return _YES_NO.get(label.strip().casefold())
    return int(label) if label in (0, 1) else None


def sorted_codes(table: Table, names: Sequence[str], role: str) -> tuple[Array, pd.Index]:
    """Number the rows by these id columns, in sorted order so that row order cannot matter."""
    key, levels = np.zeros(len(table), np.int64), []
    order: Any
    for name in names:
        column = table[name]
        if (missing := is_missing(column)).any():
            raise DataError(
                f"{role}={name!r} is missing in {counted(missing.sum(), 'row')}, so they belong "
                "nowhere. Fill it in (ffill, if only the first row has it), or drop those rows."
            )
        if isinstance(column, np.ndarray) and column.dtype.kind == "i":  # the usual ids, quickly
            order, codes = np.unique(column, return_inverse=True)
        else:
            labels = as_labels(column)
            order = labels.used() if labels.declared else sorted_levels(labels.used())
            codes = labels.codes_in(order)
        _, first, key = np.unique(key * len(order) + codes, return_index=True, return_inverse=True)
        levels.append((pd.Index(order, name=name, tupleize_cols=False), codes))
    arrays = [index[codes[first]] for index, codes in levels]
    return key, arrays[0] if len(arrays) == 1 else pd.MultiIndex.from_arrays(arrays)


@dataclass(frozen=True)
class Marked:
    """Some sets, for a message: their number and the first ids. It adds over partitions."""

    count: int
    ids: pd.Index

    def __add__(self, other: Marked) -> Marked:
        if not (self.count and other.count):
            return self if self.count else other
        return Marked(self.count + other.count, self.ids.append(other.ids).sort_values()[:_NAMED])

    def __str__(self) -> str:
        names, unseen = " and ".join(map(str, self.ids.names)), self.count - len(self.ids)
        return f"{counted(self.count, 'set')} ({names} = {listing(self.ids, unseen=unseen)})"


@dataclass(frozen=True)
class Sets:
    """Choice sets. The rows of each stand together; in a fit, the chosen or best comes first."""

    table: Table
    alt: Array  # of each row: the alternative whose parameters it takes
    sizes: Array
    number: Array  # of each set: its place in ``cases``
    cases: pd.Index  # every case of the data, dropped or not
    frequencies: Array
    sampling: Array | None = None
    depth: Array | None = None  # how many alternatives were ranked

    @classmethod
    def unweighted(cls, table: Table, alt: Array, sizes: Array, cases: pd.Index) -> Sets:
        """A set for each of the cases."""
        return cls(table, alt, sizes, np.arange(len(cases)), cases, np.ones(len(cases)))

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def weights(self) -> Array:
        return self.frequencies if self.sampling is None else self.frequencies * self.sampling

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def set_of_row(self) -> Array:
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def place_in_set(self) -> Array:
        """Of each row, from 0."""
        return np.arange(len(self.alt)) - self.starts[self.set_of_row]

    def count(self, rows: Array) -> Array:
        """How many of each set's rows are marked."""
        return np.bincount(self.set_of_row, rows, len(self))

    def varies(self, values: Array) -> Array:
        """Which sets have rows that differ in the values (..., rows), beyond rounding."""
        values = np.atleast_2d(values)
        first = values[:, self.starts[self.set_of_row]]
        differs = values != first
        if values.dtype.kind in "fO":  # a gap that a term fills is one value
            differs &= (values == values) | (first == first)
        if values.dtype.kind == "f" and differs.any():
            size = np.abs(values).max(axis=1, keepdims=True, where=np.isfinite(values), initial=0)
            with np.errstate(invalid="ignore"):
                differs &= ~(np.abs(values - first) <= 1e-14 * size)
        return self.count(np.asarray(differs.any(axis=0))) > 0

    def named(self, marked: Array) -> str:
        """The marked sets, for a message."""
        return str(self.marked(marked))

    def marked(self, marked: Array) -> Marked:
        return Marked(int(marked.sum()), self.cases[self.number[marked][:_NAMED]])

    def keep_rows(self, rows: Array) -> Sets:
        """Only the marked rows, and the sets that still have one."""
        if rows.all():
            return self
        sizes = self.count(rows).astype(np.intp)
        left = sizes > 0
        return Sets(
            self.table.take(rows),
            self.alt[rows],
            sizes[left],
            self.number[left],
            self.cases,
            self.frequencies[left],
            None if self.sampling is None else self.sampling[left],
            None if self.depth is None else self.depth[left],
        )

    def keep(self, sets: Array) -> Sets:
        """Only the marked sets."""
        return self.keep_rows(sets[self.set_of_row])

    def ordered_by(self, key: Array) -> Sets:
        """With each set's rows sorted by ``key``."""
        order = np.lexsort((key, self.set_of_row))
        return replace(self, table=self.table.take(order), alt=self.alt[order])


def with_whole_sets(tables: Parts[Table], case: Sequence[str]) -> Parts[Table]:
    """The same, unless a set lies in several partitions. A hash of each id comes back."""
    if tables.in_memory:
        return tables
    hashes = np.concatenate(tables.collect(lambda table: _hashed_ids(case, table)[0]))
    hashes.sort()
    if not len(repeated := np.unique(hashes[1:][hashes[1:] == hashes[:-1]])):
        return tables

    def first_split(table: Table) -> Marked:
        own, ids = _hashed_ids(case, table)
        split = ids[np.isin(own, repeated)]
        return Marked(len(split), split[:_NAMED])

    ids = tables.total(first_split).ids.unique()[:3]
    names = [name.strip("<>") for name in case]
    raise DataError(
        "Each choice set must lie in one partition of the Dask DataFrame, but "
        f"{Marked(len(repeated), ids)} {'has' if len(repeated) == 1 else 'have'} rows in several. "
        f"Use data.shuffle({names if names[1:] else names[0]!r}).persist() first. If the ids start "
        "again in each file, add the file's own id to case=."
    )


def _hashed_ids(case: Sequence[str], table: Table) -> tuple[Array, pd.Index]:
    ids = sorted_codes(table, case, "case")[1]
    return pd.util.hash_pandas_object(ids, categorize=False).to_numpy(), ids


def _distinct(name: str, table: Table) -> Labels:
    labels = as_labels(table[name])
    return replace(labels, codes=np.flatnonzero(np.bincount(labels.codes + 1)[1:]))


def _united(one: Labels, other: Labels) -> Labels:
    declared, in_order = common_order(*(x.levels if x.declared else None for x in (one, other)))
    levels = declared or list(dict.fromkeys([*one.levels, *other.levels]))
    codes = np.union1d(one.codes_in(levels), other.codes_in(levels))
    return Labels(codes, levels, declared is not None, one.ordered and other.ordered and in_order)


def alternatives_in(tables: Parts[Table], name: str) -> Labels:
    """Each label of the column of alternatives, once."""
    labels = tables.total(partial(_distinct, name), _united)
    if not labels.declared:
        remedy = "If they are different alternatives, make the column a Categorical."
        text.check_spelling(name, labels.used(), remedy)
    return labels


def group_rows(table: Table, case: Sequence[str], alt: Array, labels: Sequence[Any]) -> Sets:
    """Sets in the order of their ids, with rows in the order of ``alt``, a code into ``labels``."""
    if not len(table):
        raise DataError("The data have no rows.")
    number, cases = sorted_codes(table, case, "case")
    order = np.argsort(number * (len(labels) + 1) + alt, kind="stable")
    sets = Sets.unweighted(table.take(order), alt[order], np.bincount(number), cases)
    repeated = np.append(False, (np.diff(sets.alt) == 0) & (np.diff(sets.set_of_row) == 0))
    repeated &= sets.alt >= 0
    if repeated.any():
        twice = listing(labels[a] for a in np.unique(sets.alt[repeated]))
        fault = f"The alternative {twice} is repeated"
        if MAY_BE_EMPTY in table and np.asarray(sets.table[MAY_BE_EMPTY])[repeated].all():
            fault = "opt_out= marks several rows"
        raise DataError(
            f"{fault} within {sets.named(sets.count(repeated) > 0)}. Each needs one row in a set. "
            "If cases are numbered within people, pass both columns: case=['person', 'task']."
        )
    return sets
