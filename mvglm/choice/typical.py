"""One set of every alternative, with its mean attributes and its commonest levels."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array, sums_by
from mvglm.choice.data.sets import Sets
from mvglm.choice.predictor import Market
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.factor import sorted_levels
from mvglm.data.table import MAY_BE_EMPTY, Column, Labels, Table, as_labels, is_missing


def typical_market(spec: ChoiceSpec) -> Market:
    """A term may fill gaps; where an alternative has nothing else, a gap is typical."""
    sample, offered = spec.sample, np.flatnonzero(spec.sample.offered)
    for factor in sample.factors:
        factor.refuse_row_dependence("so it has no value at the means")
    coded = {f.expression.column for f in sample.factors if f.levels}
    types = sample.parts.first(partial(_types, sample.variables))
    columns: dict[str, Column] = {}
    for name in sample.variables:
        example, own = types[name], not spec.describes_chooser(name)
        groups = offered if own else np.zeros_like(offered)
        if isinstance(example, Labels) or name in coded or example.dtype.kind in "mM":
            weights = sample.parts.total(partial(_level_weights, name, own))
            columns[name] = _commonest(weights, groups.tolist(), example)
            continue
        sums = sample.parts.total(partial(_sums, name, own, len(sample.offered)))[groups]
        with np.errstate(invalid="ignore"):
            columns[name] = (sums[:, 1:] / sums[:, :1]).reshape(-1, *example.shape[1:])
    if sample.opt_out is not None:
        columns[MAY_BE_EMPTY] = np.array([a == sample.opt_out for a in spec.equations])
    size = len(offered)
    one = Sets.unweighted(Table(columns, size), offered, np.array([size]), pd.RangeIndex(1))
    return Market(one, offered, spec.labels, False)


def _types(names: list[str], sets: Sets) -> Table:
    return Table({name: sets.table.take(np.arange(0))[name] for name in names}, 0)


def _known(name: str, own: bool, sets: Sets) -> tuple[Column, Array, Array]:
    """The values, whose they are, and their weights. A chooser's count once in a set."""
    column, rows = sets.table[name], np.arange(len(sets.alt)) if own else sets.starts
    rows = rows[~is_missing(column)[rows]]
    return column[rows], sets.alt[rows] * own, sets.weights[sets.set_of_row[rows]]


def _sums(name: str, own: bool, count: int, sets: Sets) -> Array:
    values, groups, weights = _known(name, own, sets)
    return sums_by(groups, np.c_[weights, (np.asarray(values, float).T * weights).T], count)


def _level_weights(name: str, own: bool, sets: Sets) -> Counter[tuple[int, Any]]:
    values, groups, weights = _known(name, own, sets)
    labels = as_labels(values)
    cells = pd.Series(weights).groupby([groups, labels.codes]).sum()
    return Counter({(group, labels.levels[code]): total for (group, code), total in cells.items()})


def _commonest(weights: Counter[tuple[int, Any]], groups: list[int], example: Column) -> Column:
    declared = example.levels if isinstance(example, Labels) and example.declared else []
    levels = list(dict.fromkeys([*declared, *sorted_levels({level for _, level in weights})]))
    place = {level: code for code, level in enumerate(levels)}
    rising = sorted(weights, key=lambda cell: (weights[cell], -place[cell[1]]))
    best = {group: place[level] for group, level in rising}
    codes = np.array([best.get(group, -1) for group in groups])
    if isinstance(example, Labels):
        return Labels(codes, levels, example.declared, example.ordered)
    return pd.Series(levels).reindex(codes).to_numpy()
