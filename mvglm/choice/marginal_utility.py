"""What one more unit of an attribute adds to the utility, through every term and the offset."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.choice.data.sets import Sets
from mvglm.choice.predictor import portable
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.factor import Factor
from mvglm.data.table import Column, as_labels, with_level
from mvglm.errors import ModelError, listing, suggestion
from mvglm.inference.estimates import Estimates
from mvglm.inference.odds_ratios import level_steps
from mvglm.inference.slopes import difference_ends


@dataclass(frozen=True)
class MarginalUtility:
    """In each row of some sets, ``slopes`` times the coefficients at ``positions``, plus ``fixed``.

    A lone coefficient is the same everywhere, and has one row.
    """

    name: str
    positions: Array  # (m,) among the coefficients of the utilities
    slopes: Array  # (rows, m)
    fixed: float = 0.0  # 1 if the variable is the offset
    rows: Array | None = None  # marks those to which it applies; None for a lone coefficient
    omitted: tuple[str, ...] = ()  # terms that the same variables enter, and that it leaves out

    def with_positions(self, positions: Array) -> MarginalUtility:
        return replace(self, positions=np.union1d(self.positions, positions))

    def gradients(self, estimates: Estimates[ChoiceSpec]) -> Array:
        """(rows, k). It is linear in θ; a lognormal coefficient stands at its median."""
        spec = estimates.spec
        own = len(estimates.theta) - spec.linear.to_public.shape[1]
        return self.slopes @ np.pad(spec.linear.to_public[self.positions], ((0, 0), (0, own)))

    def evaluate(self, estimates: Estimates[ChoiceSpec]) -> tuple[Array, Array]:
        """Values and standard errors; infinite or NaN where the data do not determine it."""
        spec, gradients = estimates.spec, self.gradients(estimates)
        values, errors = estimates.functions(gradients @ estimates.theta + self.fixed, gradients)
        aliased = (self.slopes[:, spec.linear.aliased[self.positions]] != 0).any(axis=1)
        if aliased.any():
            change = np.zeros((len(spec.linear.names), len(values)))
            change[self.positions] = self.slopes.T
            aliased &= ~spec.encoder.whitening.estimable(change)
        values[aliased] = errors[aliased] = np.nan
        return values, errors

    def by_draw(self, estimates: Estimates[ChoiceSpec], draws: Array) -> Array:
        """(rows, D), at these draws of a posterior; NaN where it rests on an aliased column."""
        unknown = 0 * self.evaluate(estimates)[0][:, None]
        return self.gradients(estimates) @ draws.T + self.fixed + unknown

    def terms(self, spec: ChoiceSpec) -> list[str]:
        """Those that it runs through."""
        terms = dict.fromkeys(str(spec.linear.names[at].term) for at in self.positions)
        return [*terms, "the offset"] if self.fixed else list(terms)


def mean_of(
    estimates: Estimates[ChoiceSpec], name: str, find: Callable[[ChoiceSpec], MarginalUtility]
) -> MarginalUtility:
    """Over the fit's sets, and within each over the alternatives that can be chosen."""
    spec, labels = estimates.spec, estimates.spec.linear.labels
    alone = not isinstance(name, str) or (
        name in labels and not _other_terms(spec, labels.get_loc(name))
    )
    if spec.sample.in_memory or alone:
        found, sums = _sums(find, estimates)
    else:
        for variable in spec.variables.names:  # a worker cannot ask the other partitions
            _ = spec.variables[variable], spec.describes_chooser(variable), spec.variables.steps
        light = portable(estimates)
        found, sums = spec.sample.parts.total(
            lambda sets: _sums(find, replace(light, spec=light.spec.holding(sets))),
            lambda a, b: (a[0].with_positions(b[0].positions), a[1] + b[1]),
        )
    if found.rows is None:
        return found
    total = sums[0] if sums[0, -1] else sums[1]
    return replace(found, slopes=total[None, found.positions] / total[-1])


def _sums(
    find: Callable[[ChoiceSpec], MarginalUtility], estimates: Estimates[ChoiceSpec]
) -> tuple[MarginalUtility, Array]:
    """Of each slope and last the weight: in the rows that can be chosen, and in all."""
    found, sums = find(estimates.spec), np.zeros((2, len(estimates.spec.linear.names) + 1))
    if found.rows is None:
        return found, sums
    sets = estimates.spec.sets
    for total, rows in zip(sums, (found.rows & _possible(estimates), found.rows), strict=True):
        weights = rows * (sets.weights / np.maximum(sets.count(rows), 1))[sets.set_of_row]
        total[found.positions], total[-1] = weights @ found.slopes, weights.sum()
    return replace(found, slopes=np.empty(0), rows=np.ones(1, dtype=bool)), sums


def _possible(estimates: Estimates[ChoiceSpec]) -> Array:
    """Which rows of the fit's sets separation does not rule out."""
    spec = estimates.spec
    possible = np.ones(len(spec.sets.alt), dtype=bool)
    if estimates.optimum.direction is not None:
        kernel = spec.prediction_kernel(estimates.optimum)
        for _, rows, block, _ in spec.encoder.encode(spec.sets):
            possible[rows] = kernel.alive(block)
    return possible


def marginal_utility(
    spec: ChoiceSpec, option: str, name: str, sets: Sets | None = None
) -> MarginalUtility:
    """Of a variable, or of what a label of the parameters measures.

    It is in the rows of ``sets``, by default the fit's. A lone coefficient needs none.
    """
    if not isinstance(name, str):
        raise ModelError(f"{option}={name!r} must be one variable, or one label of params.")
    linear, factors = spec.linear, spec.sample.factors
    if name not in linear.labels:
        variables = spec.variables.names
        if name not in variables:
            raise ModelError(
                f"{option}: no variable is named, and no coefficient is labelled {name!r}. "
                + suggestion(name, [*linear.labels, *variables])
            )
        sets = spec.sets if sets is None else sets
        return _of_variable(spec, sets, option, name, name, np.ones(len(sets.alt), dtype=bool))
    position = linear.position(option, name)
    parameter, omitted = linear.names[position], _other_terms(spec, position)
    lone = MarginalUtility(name, np.array([position]), np.ones((1, 1)), omitted=omitted)
    if parameter.term is None or not omitted:
        return lone
    (formula, code), *interacting = spec.terms[parameter.term]
    factor = factors.by_code[code]
    if interacting or formula == "chooser":
        return lone
    sets = spec.sets if sets is None else sets
    rows = np.ones(len(sets.alt), dtype=bool)
    if parameter.equation is not None:
        rows = sets.alt == spec.alternatives.index(parameter.equation)
    if factor.levels is not None:
        steps = level_steps(factor)
        own = dict.fromkeys(n.column for n in linear.names if n.term == parameter.term)
        if steps is None or factor.expression.column == spec.sample.alt:
            return lone
        levels = (factor.levels[at] for at in steps[list(own).index(parameter.column)])
        return _between_levels(spec, sets, name, factor, rows, *levels)
    if factor.expression.column is not None:
        matrix = factor.width > 1  # whose columns are variables without names
        return lone if matrix else _of_variable(spec, sets, option, factor.name, name, rows)
    return _of_computed(spec, sets, option, factor, name, rows)


def _of_computed(
    spec: ChoiceSpec, sets: Sets, option: str, factor: Factor, name: str, rows: Array
) -> MarginalUtility:
    """In the units of a factor such as ``I(price / 100)``, if its attributes enter only so."""
    attributes = [v for v in factor.columns if not spec.describes_chooser(v)]
    others = [f for f in spec.sample.factors if f is not factor and {*f.columns} & {*attributes}]
    steps = [f for f in others if {factor, f} & set(spec.variables.steps)]
    tied = [f.code for f in others if f not in steps]
    tied += ["the offset"] if spec.encoder.offset in attributes else []
    tied += [f"the rest of {factor.code}"] if factor.width > 1 else []
    if tied:
        raise ModelError(
            f"{option}={name!r} cannot change alone, because {listing(tied, quote=False)} would "
            f"change with it. Name the variable instead: {(attributes or factor.columns)[0]!r}."
        )
    values = np.asarray(factor.values(sets.table), float)
    rows = rows & ~spec.sample.lacks(sets.table, factor.required)
    ends = {factor.key: values + 1}, {factor.key: values}
    found = _between(spec, sets, name, rows, ends, np.ones(len(rows)))
    return replace(found, omitted=tuple(f.code for f in steps))


def _other_terms(spec: ChoiceSpec, position: int) -> tuple[str, ...]:
    """The other terms, and the offset, that the variables behind a coefficient enter."""
    term, factors = spec.linear.names[position].term, spec.sample.factors.by_code

    def variables(name: str) -> set[str]:
        return {column for _, code in spec.terms[name] for column in factors[code].columns}

    if term is None:
        return ()
    others = [other for other in spec.terms if other != term and variables(other) & variables(term)]
    if any(factors[c].width > 1 and not factors[c].expression.column for _, c in spec.terms[term]):
        others.append(f"the rest of {term}")
    return (*others, "the offset") if spec.encoder.offset in variables(term) else tuple(others)


def _of_variable(
    spec: ChoiceSpec, sets: Sets, option: str, variable: str, name: str, rows: Array
) -> MarginalUtility:
    variables, table = spec.variables, sets.table.detached()
    moved = variables.movable(variable)
    if not variables.has_slope(moved):
        used = {f.code for f in spec.sample.factors if variable in f.columns}
        terms = {term for term, codes in spec.terms.items() if used & {c for _, c in codes}}
        labels = [n.label for n in spec.linear.names if n.term in terms]
        raise ModelError(
            f"{option}={name!r} enters as a factor, which has no unit. Name the coefficient of "
            f"one level: {listing(labels)}."
        )
    if spec.describes_chooser(variable) and name not in spec.linear.labels:
        raise ModelError(
            f"{option}={name!r} is the same for all alternatives of a set, so choices do not show "
            "its worth. Name an attribute of the alternatives, or a label of params."
        )
    rows = rows & ~spec.sample.lacks(table, [variable])
    if moved.levels is not None or not rows.any():  # 0 or 1
        above, below, held = np.ones(len(rows)), np.zeros(len(rows)), {}
    else:
        held = {f.key: f.values(table) for f in variables.steps}  # they have no slope
        above, below = np.tile(table.numbers(variable), (2, 1))
        above[rows], below[rows] = difference_ends(
            variables.sloped, table.take(rows).detached(), variable, moved.spread
        )
    ends = held | {variable: above}, held | {variable: below}
    fixed = float(variable == spec.encoder.offset)
    found = _between(spec, sets, name, rows, ends, np.where(rows, above - below, 1.0), fixed)
    omitted = (f.code for f in variables.steps if variable in f.columns and f.key in held)
    return replace(found, omitted=tuple(omitted))


def _between_levels(
    spec: ChoiceSpec, sets: Sets, name: str, factor: Factor, rows: Array, level: Any, base: Any
) -> MarginalUtility:
    key, table = factor.expression.column or factor.key, sets.table
    column = table[key] if factor.expression.column else as_labels(factor.values(table))
    rows = rows & ~spec.sample.lacks(table, factor.required)
    above, below = ({key: with_level(column, rows, value)} for value in (level, base))
    fixed = float(level - base) if key == spec.encoder.offset else 0.0
    return _between(spec, sets, name, rows, (above, below), np.ones(len(rows)), fixed)


def _between(
    spec: ChoiceSpec,
    sets: Sets,
    name: str,
    rows: Array,
    ends: tuple[Mapping[str, Column], Mapping[str, Column]],
    steps: Array,
    fixed: float = 0.0,
) -> MarginalUtility:
    """From the design with some columns of the data at their upper and lower ``ends``."""
    columns, pieces = spec.encoder.columns, []
    tables = [sets.table.detached().joined(end) for end in ends]
    for some in slices(len(rows), 2**19 // len(columns.names)):
        above, below = (columns.matrix(table.take(some), sets.alt[some]) for table in tables)
        change = np.where(rows[some], (above - below) / steps[some], 0.0)
        moved = np.flatnonzero(change.any(axis=1))
        pieces.append((some, moved, change[moved].T))
    positions = np.unique(np.concatenate([moved for _, moved, _ in pieces]))
    slopes = np.zeros((len(rows), len(positions)))
    for some, moved, change in pieces:
        slopes[some, np.searchsorted(positions, moved)] = change
    return MarginalUtility(name, positions, slopes, fixed, rows)
