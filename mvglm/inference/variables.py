"""The model's variables as a user thinks of them: their kinds, typical values and grids."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.factor import Factor, sorted_levels
from mvglm.data.learnt import is_few
from mvglm.data.sample import Rows, Sample
from mvglm.data.source import FrameSource
from mvglm.data.table import (
    Column,
    Labels,
    Table,
    as_labels,
    as_series,
    is_missing,
    patterns,
    plain_column,
    stored_columns,
)
from mvglm.errors import DataError, ModelError, needs_rows, suggestion
from mvglm.inference.slopes import MOST_STEP_LEVELS, is_step
from mvglm.limits import MAX_GRID_ROWS


@dataclass(frozen=True)
class Variable:
    """A column of the data, or a factor that stands in for one (``key`` is then the factor's)."""

    name: str
    key: str
    levels: list[Any] | None  # None for a continuous variable
    typical: Any  # the mean, or the commonest level
    low: float = np.nan  # these two are single rows' values, which a saved fit does not hold
    high: float = np.nan
    spread: float = np.nan
    prototype: Labels | None = None  # for labels: how the data declared them

    @property
    def is_number(self) -> bool:
        """Whether it enters as a number, if only as 0 or 1."""
        return not np.isnan(self.spread)

    def column(self, values: Sequence[Any]) -> Column:
        """These values, in the form that the data have."""
        if self.prototype is None:
            return pd.Index(values).to_numpy()
        levels = list(dict.fromkeys([*self.prototype.levels, *values]))
        return replace(
            self.prototype, codes=np.array([levels.index(v) for v in values]), levels=levels
        )

    def constant(self, value: Any, length: int) -> Column:
        """One value, repeated."""
        return self.column([value])[np.zeros(length, dtype=np.intp)]

    def span(self, points: int = 50) -> list[Any]:
        """Every level, or even steps over the range."""
        if self.levels:
            return self.levels
        low, high = self.read(["min", "max"])
        return np.linspace(low, high, points).tolist()

    def read(self, given: Any) -> list[Any]:
        """The user's values; a number may be given as "min", "mean" or "max"."""
        _check_grid([given])
        values = list(given) if pd.api.types.is_list_like(given) else [given]
        if not self.is_number:
            return values
        words = {"min": self.low, "mean": self.typical, "max": self.high}
        for value in values:
            if isinstance(value, str) and value not in words:
                raise ModelError(f"{self.name!r} is numeric: give numbers, 'min', 'mean' or 'max'.")
            if isinstance(value, str) and np.isnan(words[value]):
                raise needs_rows(f"The range of {self.name!r}", "Or give its values.")
        return [words[value] if isinstance(value, str) else value for value in values]


class _Unknown(Sequence[Any]):
    """Levels that a saved fit does not hold, as they could be ids."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __len__(self) -> int:
        raise needs_rows(f"Choosing values of {self.name!r}", "Or give it one, in at= or grid().")

    def __getitem__(self, position: Any) -> Any:
        return len(self)


def _check_grid(axes: Iterable[Any]) -> None:
    """By their lengths, before a long range is made a list."""
    listed = (axis for axis in axes if pd.api.types.is_list_like(axis) and isinstance(axis, Sized))
    if (size := prod(map(len, listed))) > MAX_GRID_ROWS:
        raise ModelError(
            f"The grid would have {size:,} rows, and the limit is {MAX_GRID_ROWS:,}. Give fewer "
            "values."
        )


def _describe(sample: Sample, name: str, factor: Factor | None = None) -> Variable:
    key = name if factor is None else factor.key
    if not sample.has_rows:
        if (stored := sample.learnt["variables"].get(key)) is None:
            raise needs_rows(f"Describing {name!r}")
        unknown: dict[str, Any] = {"levels": _Unknown(name), "typical": None}
        return Variable(name, key, **unknown | stored_columns(stored))
    read = partial(_values, name, factor)
    example = sample.fitted_rows.first(lambda rows: read(rows.table.take(slice(0, 1))))
    if not isinstance(example, Labels) and example.ndim > 1:
        raise ModelError(f"{name!r} is a matrix, which has no one value to set. Use its columns.")
    coded = [f for f in sample.factors if f.levels and f.expression.column == name]
    if isinstance(example, Labels) or example.dtype.kind in "mM" or coded:
        weights = sample.fitted_rows.total(
            lambda rows: _level_weights(read(rows.table), rows), _add_weights
        )
        declared = example.levels if isinstance(example, Labels) and example.declared else None
        order = (factor and factor.levels) or (coded and coded[0].levels) or declared
        levels = [level for level in order or sorted_levels(weights) if level in weights]
        prototype = example[:0] if isinstance(example, Labels) else None
        return Variable(
            name, key, levels, max(levels, key=weights.__getitem__), prototype=prototype
        )
    origin = float(np.nan_to_num(float(example[0])))
    parts = np.array(
        sample.fitted_rows.collect(lambda rows: _moments(read(rows.table), rows, origin))
    )
    weight, first, second, not_binary = parts[:, :4].sum(axis=0)
    spread = np.sqrt(max(second / weight - (first / weight) ** 2, 0.0))
    low, high = parts[:, 4].min(), parts[:, 5].max()
    levels_01 = [0, 1] if not not_binary and low < high else None
    return Variable(name, key, levels_01, origin + first / weight, low, high, spread)


def _values(name: str, factor: Factor | None, table: Table) -> Column:
    return table[name] if factor is None else factor.values(table)


def _level_weights(column: Column, rows: Rows) -> dict[Any, float]:
    labels = as_labels(column)
    # The first bin takes the gaps, which a term may fill.
    weights = np.bincount(labels.codes + 1, rows.weights, len(labels.levels) + 1)[1:]
    return {level: weight for level, weight in zip(labels.levels, weights, strict=True) if weight}


def _add_weights(one: dict[Any, float], other: dict[Any, float]) -> dict[Any, float]:
    return {level: one.get(level, 0) + other.get(level, 0) for level in one | other}


def _moments(column: Column, rows: Rows, origin: float) -> list[float]:
    x: Array = np.asarray(column, float)
    x, weights = x[~is_missing(x)], rows.weights[~is_missing(x)]
    weighted = weights * (x - origin)
    not_binary = ((x != 0) & (x != 1)).any()
    return [
        weights.sum(),
        weighted.sum(),
        float(weighted @ (x - origin)),
        not_binary,
        x.min(initial=np.inf),
        x.max(initial=-np.inf),
    ]


def _same_code(code: str, given: Any) -> bool:
    return code.replace(" ", "") == str(given).replace(" ", "")


def _is_step(factor: Factor, rows: Rows) -> bool:
    return is_step(factor, factor.rows_with_value(rows.table))


def _bins(factors: list[Factor], name: str, rows: Rows) -> dict[str, float]:
    table = factors[0].rows_with_value(rows.table)
    first = patterns((factor.values(table) for factor in factors), len(table))[1]
    examples = table.take(first[: MOST_STEP_LEVELS + 1])
    values = zip(*(as_series(factor.values(examples)) for factor in factors), strict=True)
    labels = (
        ", ".join(f"{v:g}" if isinstance(v, float) else str(v) for v in row) for row in values
    )
    rounded = (_round_in_bin(factors, name, x) for x in examples.numbers(name).tolist())
    return dict(zip(labels, rounded, strict=True))


def _round_in_bin(factors: list[Factor], name: str, value: float) -> float:
    """The roundest number in the same bin. A saved fit holds it, and must not hold a row's own."""
    for digits in range(1, 16):
        table = Table({name: np.array([value, rounded := float(f"{value:.{digits}g}")])}, 2)
        with suppress(DataError, ModelError):  # the term need not be defined there
            if len(patterns((factor.values(table) for factor in factors), 2)[1]) == 1:
                return rounded
    return value


class Variables:
    """The variables of a sample, described on demand."""

    def __init__(self, sample: Sample, without: str = "") -> None:
        self.sample = sample
        self.names = [name for name in sample.variables if name != without]
        self._known: dict[str, Variable] = {}

    def __getitem__(self, name: str) -> Variable:
        name = next((n for n in self.names if n.strip("<>") == str(name)), name)
        if name not in self.names:
            advice = suggestion(name, (n.strip("<>") for n in self.names))
            if any(name in formula.ids for formula in self.sample.factors.formulas):
                advice = f"For its groups, use margins(over={name!r}, conditional=True)."
            raise ModelError(f"The model has no variable {name!r}. {advice}")
        if name not in self._known:
            self._known[name] = _describe(self.sample, name)
        return self._known[name]

    def name_of(self, given: str) -> str:
        """The variable meant by its own name, or by a term of it alone, such as ``C(x)``."""
        for factor in self.sample.factors:
            if factor.levels and len(factor.columns) == 1 and _same_code(factor.code, given):
                return factor.columns[0]
        return self[given].key

    def of_factor(self, factor: Factor) -> Variable:
        """A computed factor, such as ``I(x > 1)``, as a variable of its own."""
        return _describe(self.sample, factor.code, factor)

    @cached_property
    def steps(self) -> list[Factor]:
        """The computed factors that have no slope, such as ``I(x > 1)`` or ``np.floor(x)``."""
        computed = [factor for factor in self.sample.factors if factor.expression.column is None]
        codes = self.sample.learnt.recall(
            "steps", lambda: self.sample.codes_where(_is_step, computed)
        )
        return [factor for factor in computed if factor.code in codes]

    @property
    def sloped(self) -> list[Factor]:
        """The other factors."""
        return [factor for factor in self.sample.factors if factor not in self.steps]

    def movable(self, name: str) -> Variable:
        """A variable that is to take other values in the rows of the data."""
        variable = self[name]
        for factor in self.sample.factors:
            factor.refuse_row_dependence("so a variable cannot be moved within it")
        return variable

    def has_slope(self, variable: Variable) -> bool:
        """Whether it enters some term, or the offset, as a number and not only in steps."""
        smooth = any(variable.key in factor.columns for factor in self.sloped)
        return variable.is_number and (smooth or variable.key == self.sample.offset)

    def bins(self, name: str) -> tuple[str, dict[str, float]] | None:
        """For a number that enters only through steps: their code, and a value in each bin."""
        users = [factor for factor in self.sample.factors if name in factor.columns]
        if not users or not all(f in self.steps and f.columns == [name] for f in users):
            return None
        code = ", ".join(factor.code for factor in users)

        def learn() -> dict[str, float]:
            found = self.sample.fitted_rows.total(partial(_bins, users, name), operator.or_)
            if len(found) > MOST_STEP_LEVELS:
                raise ModelError(
                    f"{code} takes too many values to compare them in pairs. Read its "
                    "coefficient, or make it a column."
                )
            return dict(sorted(found.items(), key=lambda item: item[1]))

        return code, self.sample.learnt.recall(f"bins of {name}", learn)

    def settings(self, at: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Every combination of the given values."""
        _check_grid(at.values())
        values = {self[name].key: self[name].read(given) for name, given in at.items()}
        _check_grid(values.values())
        return [dict(zip(values, row, strict=True)) for row in product(*values.values())]

    def typical(self, but: Sequence[str] = ()) -> dict[str, Any]:
        """The mean or commonest level of each variable."""
        wanted = (self[name] for name in self.names if name not in but)
        # Without a typical value, asking for a level says why.
        return {v.key: (v.levels or [None])[0] if v.typical is None else v.typical for v in wanted}

    def grid(self, at: Mapping[str, Any]) -> pd.DataFrame:
        """Every combination of the given values, with the other variables at typical ones."""
        settings = self.settings(at)
        if not settings:
            raise ModelError("The grid is empty: give each variable at least one value.")
        columns = {key: self[key].column([row[key] for row in settings]) for key in settings[0]}
        for name, value in self.typical(list(columns)).items():
            columns[name] = self[name].constant(value, len(settings))
        series = {name: as_series(column) for name, column in columns.items()}
        return pd.DataFrame(series, pd.RangeIndex(len(settings)))

    def table(self, frame: pd.DataFrame) -> Table:
        """A frame of all the variables, read as new data are."""
        return self.sample.factors.read_new(FrameSource(frame), self.names)

    def learn_for_storage(self, subjects: float) -> None:
        """Keep each variable's levels or mean, unless its labels could be ids."""
        self.sample.learnt.recall("variables", lambda: dict(self._plain(subjects)))

    def _plain(self, subjects: float) -> Iterator[tuple[str, dict[str, Any]]]:
        described = []
        for name in self.names:
            with suppress(DataError, ModelError):  # a matrix, or a term of too many steps
                described.append(self[name])
                if self[name].levels is None:
                    self.bins(name)
        with suppress(DataError, ModelError):  # a term need not be defined between the rows
            described += map(self.of_factor, self.steps)
        # The labels of the parameters show the levels of these anyway.
        shown = {f.expression.column or f.key for f in self.sample.factors if f.levels}
        for one in described:
            plain: dict[str, Any] = {"spread": one.spread}
            if one.key in shown or is_few(len(one.levels or ()), subjects):
                plain |= {"levels": one.levels, "typical": one.typical}
            if one.prototype is not None:
                plain["prototype"] = plain_column(
                    replace(one.prototype, levels=plain.get("levels", []))
                )
            yield one.key, plain


def setting_in_words(setting: Mapping[str, Any]) -> str:
    """``x = 1.25, g = a``."""
    return ", ".join(
        f"{name.strip('<>')} = {f'{value:.6g}' if isinstance(value, float) else value}"
        for name, value in setting.items()
    )
