"""A factor of a formula: learnt once from the data, then evaluated on any rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.data import dependence, text
from mvglm.data.expression import Expression
from mvglm.data.table import MAY_BE_EMPTY, Column, Labels, Table, as_labels, as_series, is_missing
from mvglm.data.transforms import LEARNERS, Spline, learn_from_all_rows, zero_basis
from mvglm.errors import DataError, ModelError, counted, listing, suggestion
from mvglm.limits import MAX_PARAMETERS


@dataclass(frozen=True)
class Weighted:
    """Complete rows, and how many subjects each stands for."""

    table: Table
    frequencies: Array

    def take(self, rows: Array) -> Weighted:
        return Weighted(self.table.take(rows), self.frequencies[rows])


@dataclass(frozen=True)
class FactorSummary:
    """What a factor's values look like; it adds over partitions."""

    name: str
    width: int
    levels: dict[Any, None] | None  # those that occur; None for numbers
    declared: list[Any] | None  # every level in the user's order, if there is one
    ordered: bool
    subjects: float

    def __add__(self, other: FactorSummary) -> FactorSummary:
        if (self.levels is None) != (other.levels is None):
            raise DataError(
                f"{self.name!r} holds numbers in some partitions and labels in others. Give it "
                "one dtype."
            )
        declared, consistent = common_order(self.declared, other.declared)
        return replace(
            self,
            levels=None if self.levels is None else self.levels | (other.levels or {}),
            declared=declared,
            ordered=self.ordered and other.ordered and consistent,
            subjects=self.subjects + other.subjects,
        )


def common_order(one: list[Any] | None, other: list[Any] | None) -> tuple[list[Any] | None, bool]:
    """The levels of two partitions' Categoricals, and whether that keeps the order of both."""
    if one is None or other is None:
        return None, False
    for longer, shorter in ((one, other), (other, one)):
        members = set(shorter)
        if [level for level in longer if level in members] == shorter:
            return longer, True
    both_sorted = one == sorted_levels(one) and other == sorted_levels(other)
    return sorted_levels({*one, *other}), both_sorted


def sorted_levels(levels: Any) -> list[Any]:
    """Levels in their natural order; those of different kinds stay apart."""
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


class Factor:
    """Numbers in ``width`` columns, or labels with ``levels``."""

    def __init__(self, expression: Expression) -> None:
        self.expression = expression
        self.code, self.key = expression.code, expression.key
        self.columns = list(expression.columns.values())
        self.width = 1
        self.levels: list[Any] | None = None
        self.contrast: Any = None
        self.listed: list[Any] | None = None  # C(..., levels=)
        self.required = [name for name in self.columns if name not in expression.filled]
        self.row_dependent = False
        # It depends on their order too. A saved fit's values passed every check when it was made.
        self.lagged = expression.fixed is not None and not expression.first_rules
        self.witnesses: Table | None = None  # a few rows of the fit, with their values
        self.row_free = False  # found to give a row the same value in any company
        self.recalled = False  # its levels and states come from a saved fit

    @property
    def name(self) -> str:
        """The column, or else the code."""
        return self.expression.column or self.code

    def values(self, table: Table) -> Column:
        """The factor on these rows, which must have its inputs."""
        if self.key in table:
            return table[self.key]
        if self.code in table.derived:
            return table.selected(table.derived[self.code].values)
        self.check_unchanged()
        return self.evaluate(table)

    def evaluate(self, table: Table) -> Column:
        """The same, computed anew and unchecked."""
        expression, name = self.expression, self.expression.column
        if name is None:
            with self._explained(table):
                column = expression.values(expression.body, table)
        else:
            column = table[name]
        if isinstance(column, Labels):
            return column
        if expression.coding is None:
            return column.astype(float) if column.dtype.kind == "O" else column
        if name in expression.types:  # 3.3 in new data is the level that the fit had in float32
            column = column.astype(expression.types[name])
        return as_labels(column)

    def kept_in(self, table: Table) -> Table:
        """The table with this factor's values, computed at once for all rows of the data."""
        expression = self.expression
        if expression.fixed is not None:
            return table.joined({self.key: expression.fixed})
        if expression.column is not None or (expression.first_rules and self.row_free):
            return table
        self.check_unchanged()
        rows, values = self._on_all_rows(table, self.evaluate)
        if len(rows) < rows.full_length or expression.first_rules:
            values = rows.scattered(values)
        return table.with_derived(self.code, self.columns, values)

    def _on_all_rows(self, table: Table, evaluate: Callable[[Table], Any]) -> tuple[Table, Any]:
        """The rows of the data that have the inputs, in their order, and the function of them."""
        if self.expression.first_rules and not self.row_free:
            return table, evaluate(table)
        whole = table.whole()
        rows = whole.take(self._has_inputs(whole))
        if not len(rows):
            return rows, np.empty(0)
        try:
            return rows, evaluate(rows)
        except (DataError, ModelError):  # the code need not work on rows that are dropped anyway
            fewer = rows.take(rows.complete(rows.columns))
            if len(fewer) in (0, len(rows)):
                raise
            return fewer, evaluate(fewer)

    def _has_inputs(self, table: Table) -> Array:
        present = table.complete(self.required)
        rows = table.take(present)
        gaps = ~rows.complete(self.expression.filled)
        if not gaps.any():
            return present
        unfilled = np.zeros_like(gaps)
        for code in self.expression.fillers:
            with suppress(Exception):  # a part may need a state that is still to be learnt
                unfilled |= is_missing(self.expression.values(code, rows))
        if self.expression.takes_na:
            with suppress(Exception):  # np.where, for one, cannot branch on pd.NA
                unfilled |= self.expression.unfilled_rows(rows)
        present[present] = ~(gaps & unfilled)
        return present

    def has_no_value(self, table: Table) -> Array:
        """Which rows it leaves missing, for a factor that fills gaps or lags."""
        if self.key in table or self.code in table.derived:
            return is_missing(self.values(table))
        return ~self._has_inputs(table.whole())[table.positions]

    def empty_rows(self, table: Table) -> Array | None:
        """Those that may be empty and lack its inputs, if there are any. It is zero there."""
        if MAY_BE_EMPTY not in table or not (rows := np.array(table[MAY_BE_EMPTY])).any():
            return None
        marked = table.take(rows)
        lacking = ~marked.complete(self.required)
        if self.expression.filled:
            lacking |= self.has_no_value(marked)
        rows[rows.copy()] = lacking
        return rows if lacking.any() else None

    def rows_with_value(self, table: Table) -> Table:
        """All but the `empty_rows`."""
        return table if (empty := self.empty_rows(table)) is None else table.take(~empty)

    @contextmanager
    def _explained(self, table: Table | None) -> Iterator[None]:
        """The user's code can fail in any way; say which term did, and why if we know."""
        try:
            yield
        except (DataError, ModelError):
            raise
        except Exception as error:
            if table is not None:
                for name in self.columns:
                    if isinstance(column := table[name], Labels):
                        text.check_numbers_as_text(name, column.used())
            raise ModelError(f"The term {self.code} cannot be evaluated: {error}") from error

    # Learning

    def planned_width(self, part: Weighted) -> int:
        """How many columns its splines will give, before any is built."""
        expression = self.expression
        zero_bases = {
            name: partial(zero_basis, function) for name, function, _ in expression.stateful
        }
        planned = replace(expression, names=expression.names | zero_bases)
        try:
            return np.shape(planned.evaluate(planned.body, part.table.take(slice(0, 1))))[1]
        except Exception:  # one column, or a fault that learning will explain
            return 1

    def learn_state(self, parts: Parts[Weighted]) -> None:
        """Fix the stateful transforms and the options of C()."""
        expression = self.expression
        for name, function, arguments in expression.stateful:
            if name in expression.names:  # a saved fit had it
                continue
            over = partial(self._over, parts, arguments)
            if function not in LEARNERS and not parts.in_memory:
                raise ModelError(
                    f"{self.code} needs all rows in one place, which a Dask DataFrame does not "
                    "allow. Use bs(), center() or standardize()."
                )
            with self._explained(None):
                learn = LEARNERS.get(function, partial(learn_from_all_rows, function))
                expression.names[name] = learn(over)
        if (coding := expression.coding) is not None and not self.recalled:
            with self._explained(None):
                args, kwargs = parts.first(lambda part: expression.evaluate(coding, part.table))
                self._set_coding(*args, **kwargs)

    def _set_coding(self, contrast: Any = None, levels: Any = None) -> None:
        self.contrast = contrast
        self.listed = None if levels is None else pd.Index(levels).tolist()

    def _over(self, parts: Parts[Weighted], code: str, function: Callable[..., Any]) -> list[Any]:
        def arguments(table: Table) -> Any:
            with self._explained(table):
                (first, *rest), kwargs = self.expression.evaluate(code, table)
                if self.expression.types and not self.expression.arithmetic:
                    exact = self.expression.values(f"{code}[0][0]", table)
                    first = as_series(exact) if np.ndim(first) == 1 else exact
                return (first, *rest), kwargs

        def on(part: Weighted) -> Any:
            rows, (args, kwargs) = self._on_all_rows(part.table, arguments)
            with self._explained(part.table):
                position = np.full(rows.full_length, -1)
                position[rows.positions] = np.arange(len(rows))
                position = position[part.table.positions]
                first = np.asarray(args[0], float)[position]
                # A gap that the term fills only afterwards has nothing to teach.
                known = ~is_missing(first) | part.table.complete(self.expression.filled)
                known &= position >= 0
                self.check_finite(first[known], part.table.take(known))
                args = [_rows_of(argument, len(rows), position[known]) for argument in args]
                return function(part.frequencies[known], *args, **kwargs)

        return parts.collect(on)

    def witnesses_in(self, table: Table) -> Table | None:
        """A few of the rows that have a value, with their inputs and that value."""
        values = table.selected(table.derived[self.code].values)
        rows = table.detached(self.columns)
        rows = Table(rows.columns | {dependence.VALUES: values}, len(rows))
        rows = rows.take(rows.complete(self.required) & ~is_missing(values))
        return dependence.witnesses(rows) if len(rows) else None

    def learn_dependence(self, witnesses: Table | None) -> None:
        """Find whether the values depend on other rows, and remember a few if they do not."""
        if witnesses is not None:
            self.row_dependent = dependence.depends_on_other_rows(
                self.evaluate, witnesses, self.expression.filled
            )
            self.row_free = not self.row_dependent
            self.witnesses = witnesses if self.row_free else None

    def fix(self, table: Table) -> None:
        """Make the values final, for a factor that depends on other rows."""
        expression, values = self.expression, table.derived[self.code].values
        if not expression.first_rules:
            whole = table.whole()
            rows = whole.take(self._has_inputs(whole))
            backwards = rows.take(np.arange(len(rows))[::-1])
            with suppress(DataError, ModelError):
                again = self.evaluate(backwards)
                self.lagged = not dependence.same_values(again, backwards.selected(values))
                if self.lagged and len(rows) < len(whole):  # a lag must not jump over a gap
                    values = self.evaluate(whole)
        expression.fixed = values

    def check_unchanged(self) -> None:
        """Refuse code that no longer gives the values that it gave in the fit."""
        if self.witnesses is None or not self.expression.may_change:
            return
        if not dependence.reproduces(self.evaluate, self.witnesses):
            raise self.changed()

    def changed(self) -> ModelError:
        """The refusal of such code."""
        return ModelError(
            f"The term {self.code} no longer gives the values that it gave in the fit: "
            f"something that {listing(self.expression.captured.values())} reads has changed, "
            "such as a variable of a class or a module, or it is another function than the fit's. "
            "Set it back, or fit again."
        )

    def summarise(self, part: Weighted) -> FactorSummary:
        """Check the values of one partition, and describe them."""
        table, values = part.table, self.values(part.table)
        for name in self.expression.compared:
            if isinstance(column := table[name], Labels) and not column.declared:
                remedy = "If the labels are meant, make the column a Categorical."
                text.check_labels(name, column.used(), remedy)
        self.check_finite(values, table)
        subjects = max(float(part.frequencies.sum()), len(table))
        if not isinstance(values, Labels):
            width = 1 if values.ndim == 1 else values.shape[1]
            return FactorSummary(self.name, width, None, None, False, subjects)
        declared = values.levels if values.declared else None
        levels = dict.fromkeys(values.used())
        return FactorSummary(self.name, 1, levels, declared, values.ordered, subjects)

    def learn_levels(self, summary: FactorSummary) -> None:
        """Fix the number of columns, or the levels that occur."""
        self.width = summary.width
        if summary.levels is None:
            return
        count, meant = len(summary.levels), self.expression.coding is not None
        if count >= 8 and count > (0.9 if meant else 0.5) * summary.subjects:
            self._check_text(list(summary.levels)[:MAX_PARAMETERS], summary)
            raise DataError(
                f"{self.name!r} has {count:,} different labels for {summary.subjects:,.0f} "
                "subjects, so it looks like an identifier. Leave it out of the formula; for "
                "grouped rows use a random term such as (1 | id), or cov_type='cluster'."
            )
        if count > MAX_PARAMETERS:
            raise ModelError(
                f"{self.name!r} has {count:,} levels, and the limit is {MAX_PARAMETERS:,} "
                "parameters. Merge levels, or leave it out."
            )
        self._check_text(list(summary.levels), summary)
        order = dict.fromkeys(self.listed or summary.declared or sorted_levels(summary.levels))
        if unlisted := [level for level in summary.levels if level not in order]:
            raise DataError(f"In {self.code}, levels= leaves out {listing(unlisted)}.")
        self.levels = [level for level in order if level in summary.levels]

    def _check_text(self, levels: list[Any], summary: FactorSummary) -> None:
        if self.expression.coding is None and summary.declared is None:
            spelt = text.quoted_name(self.name) if self.expression.column else self.code
            text.check_labels(self.name, levels, f"If the labels are meant, write C({spelt}).")

    # Checking values

    def check_finite(self, values: Column, table: Table) -> None:
        """Refuse times, and NaN or infinity, naming the values that gave them."""
        if not isinstance(values, Labels) and values.dtype.kind in "mM":
            name = text.quoted_name(self.name)
            number = f"{name}.dt.days" if values.dtype.kind == "m" else f"{name}.dt.year"
            raise DataError(
                f"{self.name!r} holds dates or times, which have no unit. Convert it to a number, "
                f"as in I({number}), or write C({name}) for one level each."
            )
        bad: Any
        if isinstance(values, Labels):
            bad = is_missing(values)
        elif np.isfinite(values.sum()):
            return
        else:
            bad = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if not bad.any():
            return
        rows = counted(bad.sum(), "row")
        if self.expression.column is not None:
            raise DataError(
                f"{self.name!r} is infinite in {rows}. Correct the values, or set them to NaN to "
                "drop those rows."
            )
        first = table.take(np.flatnonzero(bad)[:1]).frame(self.columns).iloc[0]
        where = ", ".join(f"{name} = {value}" for name, value in first.items())
        if MAY_BE_EMPTY in table and np.asarray(table[MAY_BE_EMPTY])[bad].all():
            raise DataError(
                f"{self.code} is NaN or infinite in {rows} of the opt-out, as at {where}. Its "
                "values are taken as real, since it has others. If it has no such attribute, make "
                "those cells NaN; otherwise change the transform (np.log1p takes zeros)."
            )
        for state in self.expression.names.values():
            if isinstance(state, Spline):
                raise DataError(
                    f"{self.code} is outside the spline's range, {state.lower:g} to "
                    f"{state.upper:g}, in {rows}, as at {where}. Stay within it, or fit with "
                    "wider lower_bound= and upper_bound=, or with cr()."
                )
        raise DataError(
            f"{self.code} is NaN or infinite in {rows}, as at {where}. Change the transform "
            "(np.log1p takes zeros), or drop those rows."
        )

    def encoded(self, table: Table, strict: bool) -> Array:
        """Numbers (width, n), or codes (n,). Unless ``strict``, NaN or -1 marks a failure."""
        values = self.values(table)
        if self.levels is None:
            if isinstance(values, Labels):
                text.check_numbers_as_text(self.name, values.used())
                if not all(isinstance(level, int | float) for level in values.levels):
                    raise DataError(
                        f"{self.name!r} held numbers in the fit, but here it has "
                        f"{listing(values.used())}."
                    )
                values = np.array([*values.levels, np.nan], float)[values.codes]
            if strict:
                self.check_finite(values, table)
            return np.atleast_2d(values.T)
        labels = as_labels(values)
        codes = labels.codes_in(self.levels)
        if strict and (codes < 0).any():
            self.check_finite(labels, table)
            unseen = labels[codes < 0].used()
            raise DataError(
                f"{self.name!r} has the level {listing(unseen)}, which the fit never saw. "
                + suggestion(unseen[0], self.levels)
            )
        return codes

    def refuse_row_dependence(self, reason: str) -> None:
        """Refuse this factor if its values depend on which rows it is given."""
        if self.row_dependent:
            raise ModelError(
                f"The term {self.code} depends on the other rows of {listing(self.columns)}, "
                f"{reason}. Use center(), standardize() or a fixed number, or make it a column."
            )


def _rows_of(argument: Any, length: int, rows: Array) -> Any:
    if np.shape(argument)[:1] != (length,):
        return argument
    if isinstance(argument, pd.Series):
        return argument.iloc[rows].reset_index(drop=True)
    return np.asarray(argument)[rows]
