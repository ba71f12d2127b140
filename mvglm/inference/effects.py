"""Changes of a predicted quantity as variables move, for any predictor.

A variable is moved in the data and the design is built again, so interactions, powers and
splines follow it. Only sums over the units are kept.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.factor import Factor
from mvglm.data.table import Column, Table, with_level
from mvglm.errors import ModelError
from mvglm.inference.predictor import Gradients, Predictor, U, difference
from mvglm.inference.quantities import PROBABILITIES, Quantity
from mvglm.inference.slopes import difference_ends
from mvglm.inference.variables import Variable, Variables


class Target(NamedTuple):
    """What to move: a variable, or a computed factor that stands in for it."""

    variable: Variable
    factor: Factor | None = None
    step: float | None = None  # for a number: by how much, if its slope is not wanted
    whose: int | None = None  # the alternative whose attribute moves; None for all rows

    def values(self, table: Table) -> Column:
        return table[self.variable.key] if self.factor is None else self.factor.values(table)

    @property
    def contrasts(self) -> list[str]:
        if self.step is not None:
            return [f"{self.step:+.6g}"]
        levels = self.variable.levels
        return ["dy/dx"] if levels is None else [f"{level} - {levels[0]}" for level in levels[1:]]


def read_targets(
    variables: Variables, names: list[str], steps: Mapping[str, float]
) -> list[Target]:
    """What to move for each variable: itself, and any step function or number made from it.

    A variable in ``steps`` moves by so much, in all of its terms.
    """
    targets: dict[str, Target] = {}
    every = [name for name in variables.sample.factors.variables if name in variables.names]
    for variable in map(variables.movable, names or every):
        if variable.key in steps:
            targets[variable.key] = Target(variable, step=steps[variable.key])
            continue
        factors = [f for f in variables.sample.factors if variable.key in f.columns]
        computed = [f for f in factors if f.expression.column is None]
        is_time = variable.levels and isinstance(variable.levels[0], pd.Timestamp | pd.Timedelta)
        if is_time and computed:
            stand_ins = computed
        elif variable.levels is None:
            stand_ins = [factor for factor in computed if factor in variables.steps]
        else:
            stand_ins = []
        is_offset = variable.key == variables.sample.offset
        if len(stand_ins) < len(factors) or is_offset:
            targets[variable.key] = Target(variable)
        targets |= {f.key: Target(variables.of_factor(f), f) for f in stand_ins}
    if not any(target.contrasts for target in targets.values()):
        raise ModelError("The model has no covariate, so it has no marginal effects.")
    return list(targets.values())


@dataclass(frozen=True)
class Changes(Generic[U]):
    """Weighted sums over some units, (Q, 1 + k), of a quantity and its changes, with gradients."""

    predictor: Predictor[U]
    quantity: Quantity
    steps: list[Factor]  # computed factors that have no slope
    sloped: list[Factor]  # the other factors
    units: U

    def totals(self, columns: Mapping[str, Column], strict: bool = False) -> Array:
        """With other values in some columns."""
        units = self.units.changed(columns, strict)
        return self.predictor.totals(units, units.weights, self.quantity)

    def of(self, target: Target) -> list[Array]:
        """One for each of the target's contrasts."""
        if target.step is None and target.variable.levels is None:
            return [self.slope(target)]
        column, key = target.values(self.units.table), target.variable.key
        rows = self.units.rows_of(target.whose)
        if target.step is not None:
            moved = np.asarray(column, float) + target.step * rows
            return [difference(self.totals({key: moved}, strict=True), self.totals({}))]
        levels = target.variable.levels or ()
        first, *rest = (self.totals({key: with_level(column, rows, one)}) for one in levels)
        return [difference(total, first) for total in rest]

    def slope(self, target: Target, relative: bool = False) -> Array:
        """The derivative by x, or by log x if ``relative``."""
        units, ends, weights = self.nudged(target, relative)
        return self.predictor.small_change(units, target.variable.key, ends, weights, self.quantity)

    def nudged(self, target: Target, relative: bool) -> tuple[U, Array, Array]:
        """The units with their steps held, values above and below x, and weights over the gap."""
        variable, units = target.variable, self.units
        x, rows = np.asarray(target.values(units.table), float), units.rows_of(target.whose)
        held = {factor.key: factor.values(units.table) for factor in self.steps}
        units = units.changed(held | {variable.key: x})
        # A gap that a term fills does not move.
        moving, ends = (rows & (x != 0) if relative else rows) & ~np.isnan(x), np.array([x, x])
        if moving.any():
            table = units.table.take(moving)
            ends[:, moving] = difference_ends(self.sloped, table, variable.key, variable.spread)
        with np.errstate(divide="ignore", invalid="ignore"):
            per_unit = np.where(moving, (x if relative else 1.0) / (ends[0] - ends[1]), 0.0)
        return units, ends, units.weights * units.mean(per_unit, rows)


def by_unit(changes: Changes[U]) -> Changes[U]:
    """The same with each unit's weighted value, (Q, n), in the place of the sums."""
    predictor = _ByUnit(changes.predictor)
    return Changes(predictor, changes.quantity, changes.steps, changes.sloped, changes.units)


@dataclass(frozen=True)
class _ByUnit(Predictor[U]):
    inner: Predictor[U]

    def n_outcomes(self, units: U) -> int:
        return self.inner.n_outcomes(units)

    def gradients(self, units: U) -> Iterator[Gradients]:
        return self.inner.gradients(units)

    def totals(self, units: U, weights: Array, quantity: Quantity = PROBABILITIES) -> Array:
        p = np.zeros((self.n_outcomes(units), len(weights)))
        for found in self.gradients(units):
            p[found.outcomes, found.units] = found.p
        return quantity.without_constant(p) * weights
