"""Missing values, counts and weights: which rows enter a fit, and with what weight."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvglm.arrays import Array
from mvglm.data import text
from mvglm.data.factor import Factor
from mvglm.data.table import MAY_BE_EMPTY, Labels, Table, is_missing
from mvglm.errors import DataError, counted, listing


@dataclass(frozen=True)
class MissingCounts:
    """How many rows there were and how many lacked a value; it adds over partitions."""

    n_rows: int
    n_dropped: int
    missing: dict[str, int]  # by column

    def __add__(self, other: MissingCounts) -> MissingCounts:
        return MissingCounts(
            self.n_rows + other.n_rows,
            self.n_dropped + other.n_dropped,
            dict(Counter(self.missing) + Counter(other.missing)),
        )

    @property
    def by_column(self) -> str:
        return ", ".join(f"{name.strip('<>')}: {n:,}" for name, n in self.missing.items())

    def check(self, missing: str, advice: str = "") -> None:
        """Refuse data with nothing left, or with any missing value if ``missing="raise"``."""
        if not self.n_rows:
            raise DataError("The data have no rows.")
        if self.n_dropped == self.n_rows:
            raise DataError(
                f"Every row has a missing value ({self.by_column}). Leave out the emptiest column."
            )
        if self.n_dropped and missing == "raise":
            raise DataError(
                f"Values are missing in {counted(self.n_dropped, 'row')} ({self.by_column}). "
                f"Fill them, or pass missing='drop'.{advice}"
            )


@dataclass(frozen=True)
class RequiredValues:
    """What a row must have. It holds no data."""

    columns: Sequence[str]  # a gap in one of these always costs the row
    factors: Sequence[Factor]  # these fill gaps, or make them as a lag does
    optional: Collection[str] = ()  # the columns that a row marked `MAY_BE_EMPTY` can do without

    @classmethod
    def of(cls, factors: Iterable[Factor], others: Iterable[str] = ()) -> RequiredValues:
        factors = list(factors)
        columns = [*(name for factor in factors for name in factor.required), *others]
        special = [factor for factor in factors if factor.expression.filled or factor.lagged]
        return cls(list(dict.fromkeys(columns)), special)

    def gaps(self, table: Table) -> Iterator[tuple[str, Array]]:
        """Each column or term, and the rows that are lost to it."""
        for name, lost in self._gaps(table):
            excused = name in self.optional and MAY_BE_EMPTY in table
            yield name, lost & ~np.asarray(table[MAY_BE_EMPTY]) if excused else lost

    def _gaps(self, table: Table) -> Iterator[tuple[str, Array]]:
        for name in self.columns:
            yield name, is_missing(table[name])
        unfilled: dict[str, Array] = {}
        for factor in self.factors:
            lost = factor.has_no_value(table)
            for name in factor.expression.filled:
                if name not in self.columns:
                    unfilled[name] = unfilled.get(name, False) | (lost & is_missing(table[name]))
            if factor.lagged:
                yield factor.code, lost & table.complete(factor.columns)
        yield from unfilled.items()

    def complete(self, table: Table) -> Array:
        """Which rows have it all."""
        missing = np.zeros(len(table), dtype=bool)
        for _, lost in self.gaps(table):
            missing |= lost
        return ~missing

    def count_missing(self, table: Table) -> MissingCounts:
        """Count the rows that do not."""
        missing, counts = np.zeros(len(table), dtype=bool), Counter[str]()
        for name, lost in self.gaps(table):
            counts[name] = int(np.count_nonzero(lost))
            missing |= lost
        return MissingCounts(len(table), int(missing.sum()), dict(+counts))

    def where_lacking(self, missing_counts: MissingCounts) -> RequiredValues:
        """For the rows that were counted: without the columns that have no gap."""
        return replace(self, columns=[n for n in self.columns if n in missing_counts.missing])


def numeric_column(table: Table, name: str, role: str) -> Array:
    """A column that must hold finite numbers. ``role`` is what the message calls it."""
    column, shown = table[name], name.strip("<>")
    if isinstance(column, Labels):
        if not all(isinstance(level, int | float) for level in column.used()):
            text.check_numbers_as_text(shown, column.used())
            raise DataError(f"{shown!r} must hold {role}, but it has {listing(column.used(), 3)}.")
        numbers = [level if isinstance(level, int | float) else np.nan for level in column.levels]
        return np.array([*numbers, np.nan], float)[column.codes]
    if column.ndim != 1 or column.dtype.kind in "mM":
        raise DataError(f"{shown!r} must hold {role}: one number in each row.")
    column = np.asarray(column, float)
    if np.isinf(column).any():
        rows = counted(np.isinf(column).sum(), "row")
        raise DataError(f"{shown!r} is infinite in {rows}, and {role} must be finite. Correct it.")
    return column


def weight_column(table: Table, name: str | None, role: str) -> Array:
    """Counts or weights, which cannot be negative; ones if there is no such column."""
    if name is None:
        return np.broadcast_to(1.0, len(table))
    values = numeric_column(table, name, role)
    if (values < 0).any():
        raise DataError(
            f"{name.strip('<>')!r} has negative values ({listing(np.unique(values[values < 0]))}), "
            f"and {role} cannot be negative. Correct them, or set a missing-value code to NaN."
        )
    return values


def whole_numbers(counts: Array, purpose: str) -> Array:
    """Counts as integers, for drawing subjects."""
    if np.abs(counts - counts.round()).max() > 1e-8:
        raise DataError(
            f"{purpose} needs whole numbers of subjects, but the counts have fractions."
        )
    return counts.round().astype(np.int64)
