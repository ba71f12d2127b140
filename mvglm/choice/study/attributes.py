"""The attributes of a conjoint design, and the levels at which their part-worths are read."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.learnt import is_few
from mvglm.data.sample import Rows
from mvglm.data.table import Table, patterns
from mvglm.errors import DataError, ModelError, listing

_MOST_LEVELS = 12  # of a number; with more it was measured, and not set by a design
_POINTS = 5  # over the range of such a number


class Attribute(NamedTuple):
    """For each of its levels, the values of the columns that code it."""

    name: str
    levels: list[Any]
    settings: list[dict[str, Any]]


def read_attributes(spec: ChoiceSpec, levels: Mapping[str, Any] | None) -> list[Attribute]:
    """Those of the model, with the ``levels`` that the user gives for any."""
    if not isinstance(levels := {} if levels is None else levels, Mapping):
        raise ModelError("levels= must be a dict such as {'price': [10, 20, 30]}.")
    sample, names = spec.sample, _names(spec)
    given = {spec.variables[name].key: spec.variables[name].read(v) for name, v in levels.items()}
    if others := [name for name in given if name not in names]:
        raise ModelError(f"levels= names {listing(others)}, which is no attribute of the products.")
    if few := [name for name, values in given.items() if len(set(values)) < max(len(values), 2)]:
        raise ModelError(f"levels= must give {listing(few)} two or more values, each once.")
    found, labels = [], [label for label in spec.equations if label != sample.opt_out]
    if sample.labelled and (
        spec.encoder.columns.has_all_constants or sample.alt in sample.variables
    ):
        found.append(Attribute(sample.alt_name, labels, [{sample.alt: one} for one in labels]))
    design = design_levels(spec) if {*names} - {*given} else {"values": {}, "coded": []}
    coded = [rows for rows in design["coded"] if given.keys().isdisjoint(rows[0])]
    for name in names:
        variable = spec.variables.movable(name)
        if together := next((rows for rows in coded if name in rows[0]), None):
            if name == next(iter(together[0])):
                found.append(_of_indicators(together))
            continue
        values = given.get(name) or design["values"].get(name) or variable.span(_POINTS)
        found.append(Attribute(name.strip("<>"), list(values), [{name: v} for v in values]))
    if not (found := [one for one in found if len(one.levels) > 1]):
        raise ModelError("The model has no attribute that differs between the products.")
    return found


def _names(spec: ChoiceSpec) -> list[str]:
    names = (name for name in spec.variables.names if name != spec.sample.opt_out_column)
    return [name for name in names if not spec.describes_chooser(name)]


def _of_indicators(settings: list[dict[str, Any]]) -> Attribute:
    levels = [next((name for name in one if one[name] == 1), "other") for one in settings]
    return Attribute("/".join(settings[0]), levels, settings)


def design_levels(spec: ChoiceSpec) -> dict[str, Any]:
    """The ``values`` of each number that has few, and the rows of columns ``coded`` together.

    A file may hold a factor as dummies, or in effects coding. Those are one attribute, and each
    would count towards its importance again if they were not found.
    """

    def learn() -> dict[str, Any]:
        numbers = []
        for name in _names(spec):
            with suppress(DataError, ModelError):  # a matrix has no levels
                numbers += [name] if spec.variables[name].is_number else []
        seen = {name: _combinations(spec, [name]) for name in numbers}
        values = {n: [row[n] for row in rows] for n, rows in seen.items() if rows}
        values = {name: own for name, own in values.items() if is_few(len(own), spec.nobs)}
        groups: list[list[str]] = []
        for name in (n for n, own in values.items() if 1 in own and {*own} <= {-1, 0, 1}):
            joins = (group for group in groups if _is_one_factor(spec, [*group, name]))
            if (group := next(joins, None)) is None:
                groups.append(group := [])
            group.append(name)
        coded = [_combinations(spec, group, len(group) + 1) for group in groups if group[1:]]
        return {"values": values, "coded": [sorted(rows, key=_rank) for rows in coded]}

    return spec.learnt.recall("design levels", learn)


def _rank(setting: dict[str, Any]) -> int:
    """The level that has no column comes first."""
    return next((at for at, value in enumerate(setting.values()) if value == 1), -1)


def _is_one_factor(spec: ChoiceSpec, names: list[str]) -> bool:
    """Whether each row has a 1 in one of these columns alone, or else the same in all."""
    rows = [list(row.values()) for row in _combinations(spec, names, len(names) + 1)]
    single = [0] * (len(names) - 1) + [1]
    return bool(rows) and all(sorted(row) == single or {*row} in ({0}, {-1}) for row in rows)


def _combinations(
    spec: ChoiceSpec, names: list[str], most: int = _MOST_LEVELS
) -> list[dict[str, Any]]:
    """Those of some numbers among the products, in order; none if there are more than ``most``."""
    distinct = partial(_distinct, spec.sample.is_opt_out, names, most)
    found: set[Any] = spec.sample.fitted_rows.total(distinct, operator.or_)
    return [dict(zip(names, row, strict=True)) for row in sorted(found)] * (len(found) <= most)


def _distinct(
    is_opt_out: Callable[[Table], Array], names: list[str], most: int, rows: Rows
) -> set[tuple[Any, ...]]:
    table = rows.table.take(~is_opt_out(rows.table) & rows.table.complete(names))
    first = patterns((table[name] for name in names), len(table))[1][: most + 1]
    columns = (pd.Series(table.numbers(name)[first]).convert_dtypes().tolist() for name in names)
    return set(zip(*columns, strict=True))
