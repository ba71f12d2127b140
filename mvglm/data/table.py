"""Clean columns, and cheap selections of their rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.labels import label_index
from mvglm.data.learnt import plain_fields

LONG = 2**53  # from here on, float64 cannot tell integers apart
# A column of booleans that marks the rows in which a term without its inputs is zero.
MAY_BE_EMPTY = "<may be empty>"


@dataclass(frozen=True)
class Labels:
    """A column of labels. Code -1 is a missing value."""

    codes: Array
    levels: list[Any]
    declared: bool = False  # the user listed the levels, so neither sort nor doubt them
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> Labels:
        return replace(self, codes=self.codes[rows])

    def used(self) -> list[Any]:
        """The levels that occur."""
        seen = np.zeros(len(self.levels) + 1, dtype=bool)
        seen[self.codes] = True
        return [self.levels[code] for code in np.flatnonzero(seen[:-1])]

    def codes_in(self, levels: Sequence[Any]) -> Array:
        """Codes in another list of levels; -1 for a label that it lacks."""
        position = {level: code for code, level in enumerate(levels)}
        lookup = [*(position.get(level, -1) for level in self.levels), -1]
        return np.array(lookup, dtype=code_type(len(levels)))[self.codes]

    def holding(self, other: Labels) -> Labels:
        """The other's values, declared and ordered as these are."""
        levels = list(dict.fromkeys([*self.levels, *other.used()]))
        return replace(self, codes=other.codes_in(levels), levels=levels)

    def without_unused(self) -> Labels:
        return replace(self, codes=self.codes_in(used := self.used()), levels=used)


# Numbers (two-dimensional for a matrix), times or labels. Numbers are float64 or int64, but for
# long integers that int64 cannot hold or that have gaps: those are Python's, with NaN in the gaps.
# Short floats are stored as they came, and a table widens them when they are read.
Column: TypeAlias = Array | Labels


def widened(column: Any) -> Any:
    """Short floats as float64; any other column as it is."""
    is_float = not isinstance(column, Labels) and column.dtype.kind == "f"
    return column.astype(float, copy=False) if is_float else column


def plain_column(column: Column) -> Any:
    """A column as a saved fit holds it."""
    return plain_fields(column) if isinstance(column, Labels) else column


def stored_columns(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Columns from their `plain_column` forms."""
    return {name: Labels(**one) if isinstance(one, dict) else one for name, one in stored.items()}


def code_type(n_levels: int) -> type:
    """An integer type with room for the codes, and for small sums of them."""
    return np.int16 if n_levels < 2**14 else np.int64


def as_labels(column: Column) -> Labels:
    """Any one-dimensional column as labels."""
    if isinstance(column, Labels):
        return column
    codes, values = pd.factorize(widened(column))
    # Whole numbers turn into floats when a value is missing; their labels should not change.
    if values.dtype.kind == "f" and (np.abs(values) < LONG).all() and not (values % 1).any():
        values = values.astype(np.int64)
    return Labels(codes, pd.Index(values).tolist())


def as_series(column: Column) -> pd.Series:
    """The column as pandas would hold it."""
    if not isinstance(column, Labels):
        return pd.Series(column, copy=False)
    levels = label_index(column.levels)
    if column.declared:
        return pd.Series(pd.Categorical.from_codes(column.codes, levels, column.ordered))
    if (column.codes < 0).any():
        labels = np.append(levels.to_numpy(object), np.array([None]))
        return pd.Series(labels[column.codes], dtype=object)
    return pd.Series(levels.take(column.codes))


def has_long_integers(column: Array) -> bool:
    """Whether float64 would merge some of these numbers."""
    if column.dtype.kind not in "iu":
        return column.dtype.kind == "O"
    return bool(column.size) and not -LONG < int(column.min()) <= int(column.max()) < LONG


def is_missing(column: Column) -> Array:
    """Which rows have no value."""
    if isinstance(column, Labels):
        return column.codes < 0
    missing = pd.isna(column)
    return missing if missing.ndim == 1 else missing.any(axis=1)


def with_level(column: Column, rows: Array, level: Any) -> Column:
    """The column with this value in these rows."""
    if not isinstance(column, Labels):
        is_time = isinstance(level, pd.Timestamp | pd.Timedelta)
        return np.where(rows, level.to_numpy() if is_time else level, column)
    levels = list(dict.fromkeys([*column.levels, level]))
    return replace(column, codes=np.where(rows, levels.index(level), column.codes), levels=levels)


def with_gaps(column: Column, rows: Array) -> Column:
    """The column without a value in these rows."""
    if not rows.any():
        return column
    if isinstance(column, Labels):
        return replace(column, codes=np.where(rows, -1, column.codes).astype(column.codes.dtype))
    if column.dtype.kind in "iu":
        column = column.astype(object if has_long_integers(column) else float)
    column = column.copy()
    column[rows] = "NaT" if column.dtype.kind in "mM" else np.nan
    return column


class Derived(NamedTuple):
    """Values that were computed from other columns, and hold only as long as those do."""

    inputs: frozenset[str]
    values: Column


class Table:
    """Named columns. Selecting rows copies nothing until a column is read."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        length: int,
        rows: range | Array | None = None,
        derived: Mapping[str, Derived] | None = None,
    ) -> None:
        self.columns = dict(columns)
        self.full_length = length
        self.rows = range(length) if rows is None else rows
        self.derived = dict(derived or {})

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Column:
        return widened(self.selected(self.columns[name]))

    def selected(self, column: Column) -> Column:
        """This table's rows of a column that is laid out as the data were given."""
        rows = self.rows
        if not isinstance(rows, range):
            return column[rows]
        return column[rows.start : rows.stop : rows.step]

    def numbers(self, name: str) -> Array:
        """A column that is known to be numeric, as floats."""
        return np.asarray(self[name], dtype=float)

    @property
    def positions(self) -> Array:
        """Where the rows stand in the data as given."""
        rows = self.rows
        return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows

    def take(self, rows: slice | Array) -> Table:
        """Some of the rows, by slice, position or mask."""
        if isinstance(rows, slice):
            return self._at(self.rows[rows])
        if rows.dtype == bool:
            return self if rows.all() else self.take(np.flatnonzero(rows))
        if isinstance(self.rows, range):
            return self._at(self.rows.start + self.rows.step * rows)
        return self._at(self.rows[rows])

    def label_types(self, names: Iterable[str]) -> dict[str, Labels]:
        """Those of these columns that hold labels, with their levels and no rows."""
        empty = self.take(slice(0, 0))
        return {name: column for name in names if isinstance(column := empty[name], Labels)}

    def whole(self) -> Table:
        """All rows of the data as given."""
        return self._at(None)

    def _at(self, rows: range | Array | None) -> Table:
        return Table(self.columns, self.full_length, rows, self.derived)

    def joined(self, columns: Mapping[str, Column]) -> Table:
        """The same rows, with further or other columns of the data as given."""
        valid = {key: one for key, one in self.derived.items() if one.inputs.isdisjoint(columns)}
        return Table({**self.columns, **columns}, self.full_length, self.rows, valid)

    def with_derived(self, key: str, inputs: Iterable[str], values: Column) -> Table:
        """The same rows, keeping values that were computed for the data as given."""
        derived = self.derived | {key: Derived(frozenset(inputs), values)}
        return Table(self.columns, self.full_length, self.rows, derived)

    def detached(self, names: Iterable[str] | None = None) -> Table:
        """The selected rows as a table of their own."""
        names = self.columns if names is None else names
        columns = {name: self.selected(self.columns[name]) for name in names}
        derived = {
            key: Derived(inputs, self.selected(values))
            for key, (inputs, values) in self.derived.items()
            if inputs <= columns.keys()
        }
        return Table(columns, len(self), None, derived)

    def scattered(self, column: Column) -> Column:
        """A column for the selected rows, laid out as the data were given; missing elsewhere."""
        if isinstance(column, Labels):
            codes: Array = np.full(self.full_length, -1, code_type(len(column.levels)))
            codes[self.positions] = column.codes
            return replace(column, codes=codes)
        shape, kind = (self.full_length, *column.shape[1:]), column.dtype.kind
        if kind in "mM":
            values = np.full(shape, "NaT", column.dtype)
        else:
            values = np.full(shape, np.nan, object if has_long_integers(column) else float)
        values[self.positions] = column
        return values

    def complete(self, names: Iterable[str]) -> Array:
        """Which rows have a value in each of these columns."""
        missing = np.zeros(len(self), dtype=bool)
        for name in names:
            missing |= is_missing(self[name])
        return ~missing

    def frame(self, names: Iterable[str]) -> pd.DataFrame:
        """The columns as a DataFrame; a matrix is split into its columns."""
        parts = {}
        for name in names:
            column = self[name]
            if isinstance(column, Labels) or column.ndim == 1:
                parts[name] = as_series(column)
            else:
                parts |= {f"{name}[{i}]": as_series(part) for i, part in enumerate(column.T)}
        return pd.DataFrame(parts, index=pd.RangeIndex(len(self)))


def stack_tables(tables: Sequence[Table], names: Iterable[str]) -> Table:
    """The tables' rows, one after another."""
    columns: dict[str, Column] = {}
    for name in names:
        parts = [table[name] for table in tables]
        if any(isinstance(part, Labels) for part in parts):
            labels = [as_labels(part) for part in parts]
            levels = list(dict.fromkeys(level for part in labels for level in part.levels))
            codes = np.concatenate([part.codes_in(levels) for part in labels])
            columns[name] = replace(labels[0], codes=codes, levels=levels)
        else:
            columns[name] = np.concatenate([np.asarray(part) for part in parts])
    return Table(columns, sum(map(len, tables)))


def row_hashes(table: Table, names: Iterable[str], start: Array | None = None) -> Array:
    """A hash of each row's values, whatever the order of the levels or the type of the numbers."""
    mixed = np.zeros(len(table), np.uint64) if start is None else start.astype(np.uint64)
    for name in names:
        column = table[name]
        if isinstance(column, Labels):
            labels = np.array([*map(str, column.levels), ""], dtype=object)
            parts = pd.util.hash_array(labels, categorize=False)[None, column.codes]
        else:
            numbers = column.astype("M8[us]") if column.dtype.kind == "M" else column
            parts = np.atleast_2d(np.asarray(numbers, float).T + 0.0).view(np.uint64)
        for part in parts:
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed ^= part
            mixed ^= mixed >> np.uint64(29)
    return pd.util.hash_array(mixed)


def _all_differ(values: Array) -> bool:
    """By sorting, which unlike a hash table of millions stays in the cache."""
    if values.dtype.kind == "O":
        return False
    ordered = np.sort(values)
    return bool((ordered[1:] > ordered[:-1]).all())


def patterns(columns: Iterable[Column], length: int) -> tuple[Array, Array]:
    """Number the distinct rows: each row's number, and one row with each number.

    If all rows differ, they are numbered in order.
    """
    key, span = np.zeros(length, dtype=np.int64), 1
    for column in columns:
        parts = [column] if isinstance(column, Labels) or column.ndim == 1 else list(column.T)
        for part in parts:
            if isinstance(part, Labels):
                codes, count = part.codes, len(part.levels)
            elif _all_differ(part[:1000]) and _all_differ(part):
                return np.arange(length), np.arange(length)
            else:
                codes, values = pd.factorize(part)
                count = len(values)
            key *= count + 1
            key += codes
            key += 1
            span *= count + 1
            if span > 4 * length:
                key, values = pd.factorize(key)
                span = len(values)
                if span == length:
                    return key, key
    example = np.full(span, -1)
    example[key] = np.arange(length)
    seen = example >= 0
    if seen.sum() == length:
        return np.arange(length), np.arange(length)
    return (np.cumsum(seen) - 1)[key], example[seen]
