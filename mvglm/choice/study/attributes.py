"""The attributes of a conjoint design, and the levels at which their part-worths are read."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.learnt import is_few
from mvglm.data.sample import Rows
from mvglm.data.table import Table, as_series, patterns
from mvglm.errors import DataError, ModelError, listing, needs_rows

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
        if not spec.sample.has_rows:
            raise needs_rows(
                "Finding the levels of the attributes", "Or give them all, in levels=."
            )
        values = {}
        for name in _names(spec):
            with suppress(DataError, ModelError):  # a matrix has no levels
                values[name] = _own_levels(spec, name)
        indicators = [name for name, own in values.items() if 1 in own and {*own} <= {-1, 0, 1}]
        groups = _factors_among(spec, indicators) if indicators[1:] else []
        coded = [_combinations(spec, group, len(group) + 1) for group in groups if group[1:]]
        return {"values": values, "coded": [sorted(rows, key=_rank) for rows in coded if rows]}

    return spec.learnt.recall("design levels", learn)


def _own_levels(spec: ChoiceSpec, name: str) -> list[Any]:
    """Those that the products have, and not a status quo alone; none if a number has many."""
    variable = spec.variables[name]
    if variable.is_number:
        values = sorted(row[name] for row in _combinations(spec, [name], _MOST_LEVELS))
        return values if is_few(len(values), spec.nobs) else []
    levels = variable.levels or []
    if not is_few(len(levels), spec.nobs):  # they could be ids
        return []
    seen = {row[name] for row in _combinations(spec, [name], len(levels))}
    return [level for level in levels if level in seen]


def _rank(setting: dict[str, Any]) -> int:
    """The level that has no column comes first."""
    return next((at for at, value in enumerate(setting.values()) if value == 1), -1)


def _factors_among(spec: ChoiceSpec, names: list[str]) -> list[list[str]]:
    """Groups of columns that are never 1 together, and are −1 only all at once."""
    tally = partial(_coincidences, spec.holding().sample.is_opt_out, names)
    ones, minus = spec.sample.fitted_rows.total(tally)
    agree = (ones == 0) & (minus == np.diag(minus)) & (np.diag(minus)[:, None] == minus)
    groups: list[list[int]] = []
    for at in range(len(names)):
        if (group := next((one for one in groups if agree[at, one].all()), None)) is None:
            groups.append(group := [])
        group.append(at)
    return [[names[at] for at in group] for group in groups]


def _coincidences(is_opt_out: Callable[[Table], Array], names: list[str], rows: Rows) -> Array:
    """In how many products each two columns are both 1, and both −1."""
    table = rows.table.take(~is_opt_out(rows.table))
    x = np.array([as_series(table[name]).astype(float) for name in names])
    return np.array([marks @ marks.T for marks in (1.0 * (x == 1), 1.0 * (x == -1))])


def _combinations(spec: ChoiceSpec, names: list[str], most: int) -> list[dict[str, Any]]:
    """Those of some columns among the products; none if there are more than ``most``."""
    distinct = partial(_distinct, spec.holding().sample.is_opt_out, names, most)
    found: set[Any] = spec.sample.fitted_rows.total(distinct, operator.or_)
    return [dict(zip(names, row, strict=True)) for row in found] if len(found) <= most else []


def _distinct(
    is_opt_out: Callable[[Table], Array], names: list[str], most: int, rows: Rows
) -> set[tuple[Any, ...]]:
    table = rows.table.take(~is_opt_out(rows.table) & rows.table.complete(names))
    first = patterns((table[name] for name in names), len(table))[1][: most + 1]
    columns = (as_series(table[name][first]).convert_dtypes().tolist() for name in names)
    return set(zip(*columns, strict=True))
