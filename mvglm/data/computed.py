"""Computed terms: each is evaluated once on all rows, and the table keeps its values.

Most are evaluated before any row is dropped, as they may fill a gap or make one. Those with a
state, such as ``center(x)``, must wait until it has been learnt from the rows that are left.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from mvglm.core.parts import NoRows, Parts
from mvglm.data import dependence
from mvglm.data.expression import FIRST_RULES
from mvglm.data.factor import Factor, Weighted
from mvglm.data.frozen import frozen
from mvglm.data.precision import own_type
from mvglm.data.table import Table


def with_values(factors: Iterable[Factor], table: Table) -> Table:
    """The table, keeping these factors' values."""
    for factor in factors:
        table = factor.kept_in(table)
    return table


def _computed(factors: Iterable[Factor], stateful: bool) -> list[Factor]:
    return [
        factor
        for factor in factors
        if factor.expression.column is None
        and stateful == bool(factor.expression.stateful or factor.expression.first_rules)
    ]


def compute_stateless(factors: Sequence[Factor], tables: Parts[Table]) -> Parts[Table]:
    """Keep the values that need no state, and part from the caller's variables."""
    inputs = [f for f in factors if f.expression.column is None or f.expression.coding is not None]
    inputs = [factor for factor in inputs if not factor.recalled]
    if inputs:
        types = tables.first(_short_float_types)
        for factor in inputs:
            factor.expression.types = {n: types[n] for n in factor.columns if n in types}
    if computed := _computed(factors, stateful=False):
        tables = tables.expand(lambda table: [with_values(computed, table)])
    copies: dict[int, tuple[Any, Any]] = {}
    for expression in (factor.expression for factor in factors):
        expression.names |= {n: frozen(expression.names[n], copies) for n in expression.captured}
    fixed = _fix_row_dependent(computed, tables)
    return tables.expand(lambda table: [with_values(fixed, table)]) if fixed else tables


def compute_stateful(factors: Sequence[Factor], rows: Parts[Weighted]) -> Parts[Weighted]:
    """Keep the other values, once their states are learnt."""
    if not (computed := _computed(factors, stateful=True)):
        return rows
    kept = _rows_with_values(computed, rows)
    fixed = _fix_row_dependent(computed, kept.expand(lambda part: [part.table]))
    if computed[0].expression.first_rules:  # these values cover only the rows of the fit
        kept = rows
    return _rows_with_values(fixed, kept) if fixed else kept


def _rows_with_values(factors: Sequence[Factor], rows: Parts[Weighted]) -> Parts[Weighted]:
    return rows.expand(lambda part: [replace(part, table=with_values(factors, part.table))])


def _short_float_types(table: Table) -> dict[str, Any]:
    types = {name: own_type(column[:1]) for name, column in table.columns.items()}
    return {name: dtype for name, dtype in types.items() if dtype is not None and dtype.kind == "f"}


def _fix_row_dependent(factors: Sequence[Factor], tables: Parts[Table]) -> list[Factor]:
    """Find the factors that depend on other rows, and fix their values."""
    if isinstance(tables, NoRows):
        return []
    for factor in factors:
        factor.row_dependent = factor.expression.fixed is not None
    if not (unchecked := [factor for factor in factors if not factor.row_dependent]):
        return list(factors)
    found = tables.total(
        lambda table: [factor.witnesses_in(table) for factor in unchecked],
        lambda one, other: list(map(dependence.merged, one, other)),
    )
    for factor, witnesses in zip(unchecked, found, strict=True):
        factor.learn_dependence(witnesses)
        if not tables.in_memory:
            factor.refuse_row_dependence("which lie in other partitions")
        elif factor.row_dependent:
            tables.first(factor.fix)
    return [factor for factor in factors if factor.row_dependent]


def captured_by(factors: Iterable[Factor], first_rules: bool) -> dict[str, Any]:
    """The variables with which the same formulas would give the same values again."""
    captured: dict[str, Any] = {FIRST_RULES: True} if first_rules else {}
    for factor in factors:
        expression = factor.expression
        captured |= {name: expression.names[alias] for alias, name in expression.captured.items()}
        if expression.fixed is not None:
            captured[factor.key] = expression.fixed
    return captured
