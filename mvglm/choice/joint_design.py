"""The designs of several choice fits on the same rows, to see which contains which."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.sets import Sets
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.fingerprint import of_columns
from mvglm.data.table import Table
from mvglm.inference.comparison import different_rows


def joint_design(specs: Sequence[ChoiceSpec]) -> Callable[[int], Array]:
    """Gives each one's working columns and last its offset, less their means in each set.

    Of partitions it gives a few rows with the same linear relations as all of them have.
    """
    if all(spec.sample.in_memory for spec in specs):
        each = [spec.sets for spec in specs]
        orders = _common_order(specs, each)
        return lambda i: _centred(specs[i], each[i])[:, orders[i]]
    names = list(dict.fromkeys(name for spec in specs for name in spec.sample.columns))
    holder = next((s.sample for s in specs if {*names} <= {*s.sample.source.names}), None)
    if holder is None:
        raise different_rows(specs)
    tables = holder.tables([name for name in names if name not in holder.columns])
    for other in (spec.sample for spec in specs if spec.sample is not holder):
        own = other.source.read(other.columns)
        if of_columns(own, other.columns) != of_columns(tables, other.columns):
            raise different_rows(specs)
    triangle = tables.total(
        partial(_triangle, [spec.holding() for spec in specs]),
        lambda one, other: np.linalg.qr(np.vstack([one, other]), mode="r"),
    )
    return np.split(triangle.T, np.cumsum([spec.n_columns + 1 for spec in specs])).__getitem__


def _triangle(specs: Sequence[ChoiceSpec], table: Table) -> Array:
    found = [spec.sample.sets_in(table) for spec in specs]
    if not any(found):
        return np.empty((0, sum(spec.n_columns + 1 for spec in specs)))
    if not all(found):
        raise different_rows(specs)
    each = [sets for [sets] in found]
    triples = zip(specs, each, _common_order(specs, each), strict=True)
    columns = np.vstack([_centred(spec, sets)[:, order] for spec, sets, order in triples])
    return np.asarray(np.linalg.qr(columns.T, mode="r"))


def _common_order(specs: Sequence[ChoiceSpec], each: Sequence[Sets]) -> Sequence[Array]:
    """Of each one's rows, if they observed the same."""
    labelled = all(spec.sample.labelled for spec in specs)
    orders, observed = zip(*map(partial(_canonical, labelled), specs, each), strict=True)
    if not all(all(map(np.array_equal, observed[0], other)) for other in observed[1:]):
        raise different_rows(specs)
    return orders


def _canonical(labelled: bool, spec: ChoiceSpec, sets: Sets) -> tuple[Array, list[Array]]:
    """An order of the rows that no option changes, and what was observed in that order."""
    cases = np.array([str(case) for case in sets.cases[sets.number]])[sets.set_of_row]
    labels = np.array([str(label) for label in spec.alternatives])[sets.alt]
    depth = 1 if sets.depth is None else np.minimum(sets.depth, sets.sizes - 1)[sets.set_of_row]
    observed = [cases, np.minimum(sets.place_in_set, depth), sets.weights[sets.set_of_row]]
    order = np.lexsort((labels if labelled else sets.table.positions, cases))
    return order, [part[order] for part in (*observed, *[labels] * labelled)]


def _centred(spec: ChoiceSpec, sets: Sets) -> Array:
    values = np.zeros((spec.n_columns + 1, len(sets.table)))
    for _, rows, block, _ in spec.encoder.encode(sets):
        values[:-1, rows] = block.x - block.x.mean(axis=1, keepdims=True)
        if block.offset is not None:
            values[-1, rows] = block.offset - block.offset.mean(axis=0)
    return values
