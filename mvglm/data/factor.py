"""A factor of a formula: learnt once from the data, then evaluated on any rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data import text
from mvglm.data.expression import Expression
from mvglm.data.source import clean
from mvglm.data.table import Column, Labels, Table, as_labels, is_missing
from mvglm.data.transforms import LEARNERS, Spline, learn_from_all_rows
from mvglm.errors import DataError, ModelError, counted, listing, suggestion
from mvglm.fitting.parts import Parts
from mvglm.limits import MAX_PARAMETERS


@dataclass(frozen=True)
class Weighted:
    """Complete rows, and how many subjects each stands for."""

    table: Table
    frequencies: Array


@dataclass(frozen=True)
class Survey:
    """What a factor's values look like; it adds over partitions."""

    name: str
    width: int
    levels: dict[Any, None] | None  # those that occur; None for numbers
    declared: list[Any] | None  # every level in the user's order, if there is one
    ordered: bool
    subjects: float

    def __add__(self, other: Survey) -> Survey:
        if (self.levels is None) != (other.levels is None):
            raise DataError(
                f"{self.name!r} holds numbers in some partitions and labels in others. Give it "
                "one dtype."
            )
        declared, consistent = _common_order(self.declared, other.declared)
        return replace(
            self,
            levels=None if self.levels is None else self.levels | (other.levels or {}),
            declared=declared,
            ordered=self.ordered and other.ordered and consistent,
            subjects=self.subjects + other.subjects,
        )


def _common_order(one: list[Any] | None, other: list[Any] | None) -> tuple[list[Any] | None, bool]:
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
        self.code = expression.code
        self.columns = list(expression.columns.values())
        self.width = 1
        self.levels: list[Any] | None = None
        self.contrast: Any = None
        self.listed: list[Any] | None = None  # C(..., levels=)
        self.row_dependent = False

    @property
    def name(self) -> str:
        """The column, or else the code."""
        return self.expression.column or self.code

    @property
    def key(self) -> str:
        """A table's column of this name holds the factor's values, fixed."""
        return f"<{self.code}>"

    def values(self, table: Table) -> Column:
        """The factor on these rows, which must have no missing value."""
        if self.key in table:
            return table[self.key]
        if self.expression.column is not None:
            column = table[self.expression.column]
        else:
            with self._explained(table):
                result = self.expression.evaluate(self.expression.body, table)
                if np.shape(result)[:1] != (len(table),):
                    raise ValueError("it does not give one value for each row")
                column = clean(result, self.code)
        return column if self.expression.coding is None else as_labels(column)

    @contextmanager
    def _explained(self, table: Table | None) -> Iterator[None]:
        """The user's code can fail in any way; say which term did, and why if we know."""
        try:
            yield
        except (DataError, ModelError):
            raise
        except Exception as error:
            for name in self.columns if table is not None else ():
                if table is not None and isinstance(column := table[name], Labels):
                    text.check_numbers_as_text(name, column.used())
            raise ModelError(f"The term {self.code} cannot be evaluated: {error}") from error

    # Learning

    def learn_state(self, parts: Parts[Weighted]) -> None:
        """Fix the stateful transforms and the options of C()."""
        expression = self.expression
        for name, function, arguments in expression.stateful:
            over = partial(self._over, parts, arguments)
            if function not in LEARNERS and not parts.in_memory:
                raise ModelError(
                    f"{self.code} needs all rows in one place, which a Dask DataFrame does not "
                    "allow. Use bs(), center() or standardize()."
                )
            with self._explained(None):
                learn = LEARNERS.get(function, partial(learn_from_all_rows, function))
                expression.names[name] = learn(over)
        if expression.coding is not None:
            with self._explained(None):
                args, kwargs = parts.first(partial(self._arguments, expression.coding))
                self._set_coding(*args, **kwargs)

    def _set_coding(self, contrast: Any = None, levels: Any = None) -> None:
        self.contrast = contrast
        self.listed = None if levels is None else pd.Index(levels).tolist()

    def _arguments(self, code: str, part: Weighted) -> Any:
        return self.expression.evaluate(code, part.table)

    def _over(self, parts: Parts[Weighted], code: str, function: Callable[..., Any]) -> list[Any]:
        def on(part: Weighted) -> Any:
            with self._explained(part.table):
                args, kwargs = self._arguments(code, part)
                self.check_finite(np.asarray(args[0], float), part.table)
                return function(part.frequencies, *args, **kwargs)

        return parts.collect(on)

    def looks_at_other_rows(self, part: Weighted) -> bool:
        """Whether some row's value changes when the row stands alone."""
        table, together = part.table, self.values(part.table)
        order = together.codes if isinstance(together, Labels) else together
        order = order.reshape(len(table), -1)[:, 0]
        for row in {0, len(table) - 1, int(order.argmin()), int(order.argmax())}:
            try:
                alone = self.values(table.take(slice(row, row + 1)))
            except ValueError:
                return True
            if not _same_value(alone, together[row : row + 1]):
                return True
        return False

    def survey(self, part: Weighted) -> Survey:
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
            return Survey(self.name, width, None, None, False, subjects)
        declared = values.levels if values.declared else None
        levels = dict.fromkeys(values.used())
        return Survey(self.name, 1, levels, declared, values.ordered, subjects)

    def learn_levels(self, survey: Survey) -> None:
        """Fix the number of columns, or the levels that occur."""
        self.width = survey.width
        if survey.levels is None:
            return
        count, meant = len(survey.levels), self.expression.coding is not None
        if count >= 8 and count > (0.9 if meant else 0.5) * survey.subjects:
            self._check_text(list(survey.levels)[:MAX_PARAMETERS], survey)
            raise DataError(
                f"{self.name!r} has {count:,} different labels for {survey.subjects:,.0f} "
                "subjects, so it looks like an identifier. Leave it out of the formula; for "
                "grouped rows use cov_type='cluster'."
            )
        if count > MAX_PARAMETERS:
            raise ModelError(
                f"{self.name!r} has {count:,} levels, and the limit is {MAX_PARAMETERS:,} "
                "parameters. Merge levels, or leave it out."
            )
        self._check_text(list(survey.levels), survey)
        order = dict.fromkeys(self.listed or survey.declared or sorted_levels(survey.levels))
        if unlisted := [level for level in survey.levels if level not in order]:
            raise DataError(f"In {self.code}, levels= leaves out {listing(unlisted)}.")
        self.levels = [level for level in order if level in survey.levels]

    def _check_text(self, levels: list[Any], survey: Survey) -> None:
        if self.expression.coding is None and survey.declared is None:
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


def learn_states(factors: Sequence[Factor], parts: Parts[Weighted]) -> None:
    """Fix the factors' transforms, and find which of them still look at other rows."""
    for factor in factors:
        factor.learn_state(parts)
    if computed := [factor for factor in factors if factor.expression.column is None]:
        found = parts.total(lambda part: np.array([f.looks_at_other_rows(part) for f in computed]))
        for factor, dependent in zip(computed, found, strict=True):
            factor.row_dependent = bool(dependent)
            if not parts.in_memory:
                factor.refuse_row_dependence("which lie in other partitions")


def _same_value(one: Column, other: Column) -> bool:
    if isinstance(one, Labels) or isinstance(other, Labels):
        return as_labels(one).used() == as_labels(other).used()
    if one.dtype.kind in "mM":
        return bool((one == other).all())
    return one.shape == other.shape and np.allclose(one, other, 1e-10, 1e-300, equal_nan=True)
