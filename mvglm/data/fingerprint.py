"""Fingerprints, by which a saved fit knows its rows again. None grows with the rows.

They are sums over rows, so the order does not matter. Nor does what a trip through a text file
changes: a Categorical's type, integers for floats, or the last digits of a fraction.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.data.factor import Factor
from mvglm.data.groups import Groups
from mvglm.data.source import Source
from mvglm.data.table import Column, Labels, Table, as_labels, row_hashes


@np.errstate(all="ignore")
def _canonical(column: Column) -> Column:
    if isinstance(column, Labels):
        if not all(isinstance(level, int | float) for level in column.used()):
            return column
        numbers = [level if isinstance(level, int | float) else np.nan for level in column.levels]
        column = np.array([*numbers, np.nan], float)[column.codes]
    if column.dtype.kind in "mM":
        return column.astype(f"{column.dtype.kind}8[us]").view(np.int64)
    values = np.asarray(column, float)
    short = values.astype(np.float32)
    return np.where(
        np.isnan(values), np.nan, np.where((values % 1 > 0) & np.isfinite(short), short, values)
    )


def _hashes(table: Table, names: Sequence[str]) -> list[Array]:
    """Of each row: one for each column, and last one for them all."""
    each = [row_hashes(Table({"": _canonical(table[name])}, len(table)), [""]) for name in names]
    together = np.zeros(len(table), np.uint64)
    for one in each:
        together = pd.util.hash_array(together ^ one)
    return [*each, together]


def _sums(names: Sequence[str], table: Table) -> Array:
    return np.array([one.sum() for one in _hashes(table, names)])  # they wrap around at 2**64


def of_columns(tables: Parts[Table], names: Sequence[str]) -> list[str]:
    """One for each of these columns, and last one for how their values go together."""
    return [f"{total:016x}" for total in tables.total(partial(_sums, names)).tolist()]


def of_groups(source: Source, names: Sequence[str], groups: Groups) -> str:
    """Of which complete rows share a cluster, whatever the ids are."""
    ids, codes = groups.name, groups.codes
    if codes is None:
        tables = source.read([*names, ids])
    else:
        ids, column = "<ids>", np.where(codes < 0, np.nan, codes)
        tables = source.read(names).expand(lambda table: [table.joined({ids: column})])

    def by_id(table: Table) -> pd.Series:
        table = table.take(table.complete(names))
        labels = as_labels(table[ids])
        sums = np.zeros(len(labels.levels) + 1, np.uint64)
        np.add.at(sums, labels.codes, _hashes(table, names)[-1])
        return pd.Series(sums, pd.Index([*labels.levels, ""], object, tupleize_cols=False))

    sums = pd.concat(tables.collect(by_id)).groupby(level=0, sort=False).sum().to_numpy()
    return f"{pd.util.hash_array(sums[sums != 0]).sum():016x}"


def weighted_total(values: Column, weights: Array) -> Array:
    """A total of a term's values, and the size against which its rounding is judged."""
    if isinstance(values, Labels) or values.dtype.kind in "mM":
        values = _hashes(Table({"": values}, len(values)), [""])[0] / 2.0**64
    numbers = np.asarray(values, float).reshape(len(values), -1)
    numbers = np.where(np.isfinite(numbers), numbers, 0.0) * np.arange(1, numbers.shape[1] + 1)
    return np.array([weights @ numbers.sum(axis=1), weights @ np.abs(numbers).sum(axis=1)])


def same_total(one: Sequence[float], other: Sequence[float]) -> bool:
    """Whether two such totals agree. Machines round functions differently, so no hash would."""
    return bool(np.abs(np.subtract(one, other)).max() <= 1e-6 * other[1])


def of_terms(rows: Parts[Any], names: Sequence[str], factors: Sequence[Factor]) -> list[Any]:
    """A `weighted_total` for each computed factor, with weights that tie a value to its row."""

    def totals(part: Any) -> Array:
        weights = _hashes(part.table, names)[-1] / 2.0**64
        return np.array([weighted_total(factor.values(part.table), weights) for factor in factors])

    return rows.total(totals).tolist() if factors else []
