"""Noticing tables whose counts were left out: no ``freq_weights``, or shares for counts."""

from functools import partial

import numpy as np

from mvglm.data.factor import Weighted
from mvglm.data.response import Response
from mvglm.data.sample import Sample
from mvglm.data.source import FrameSource
from mvglm.data.table import Column, Labels, patterns
from mvglm.errors import DataError

_COUNT_NAMES = {
    "count",
    "counts",
    "freq",
    "frequency",
    "n",
    "cnt",
    "size",
    "0",
    "w",
    "wt",
    "weight",
}
_LARGEST_TABLE = 20_000


def forgotten_counts(sample: Sample) -> str | None:
    """An unused column that behaves like the counts of a table, if there is one.

    In such a table no two rows agree in all the other columns, and each covariate pattern has
    a row for most categories.
    """
    source, response = sample.source, sample.response
    if not isinstance(source, FrameSource) or len(source.index) > _LARGEST_TABLE:
        return None
    if response.is_counts or sample.roles.keys() & {"freq_weights", "weights"}:
        return None
    unused = [name for name in source.names if name not in sample.columns]
    n_rows, n_categories = len(source.index), len(sample.categories)
    balanced = len(set(sample.totals)) == 1
    if not (balanced or any(name.casefold() in _COUNT_NAMES for name in unused)):
        return None
    try:
        columns = FrameSource(source.frame, source.columns).table(source.names).columns
    except DataError:  # columns that the model does not use may hold anything
        return None
    classifying = {
        name: column
        for name, column in columns.items()
        if name in sample.columns or isinstance(column, Labels) or _repeats(column)
    }
    for name in sorted(unused, key=lambda name: name.casefold() not in _COUNT_NAMES):
        if not _could_be_counts(columns[name]):
            continue
        others = {other: column for other, column in classifying.items() if other != name}
        covariates = (column for other, column in others.items() if other not in response.variables)
        n_patterns = len(patterns(covariates, n_rows)[1])
        full = n_rows == n_patterns * n_categories
        named = name.casefold() in _COUNT_NAMES and n_rows >= 1.5 * n_patterns
        if (full or named) and len(patterns(others.values(), n_rows)[1]) == n_rows:
            return name
    return None


def shares_total(sample: Sample) -> int | None:
    """1 or 100, if the count columns have fractions and every row adds up to about that."""
    if not sample.response.is_counts:
        return None
    found = np.array(sample.rows.collect(partial(_row_totals, sample.response)))
    low, high, fractions = found[:, 0].min(), found[:, 1].max(), found[:, 2].any()
    return next((n for n in (1, 100) if fractions and 0.97 * n < low <= high < 1.03 * n), None)


def _row_totals(response: Response, rows: Weighted) -> tuple[float, float, bool]:
    fractions = (response.counts(rows.table) % 1).any()
    return rows.frequencies.min(), rows.frequencies.max(), bool(fractions)


def _repeats(column: Column) -> bool:
    return len(patterns([column], len(column))[1]) <= len(column) / 2


def _could_be_counts(column: Column) -> bool:
    if isinstance(column, Labels) or column.ndim > 1 or column.dtype.kind not in "if":
        return False
    values = column[np.isfinite(column)]
    numbering = bool((np.diff(np.sort(values)) == 1).all())
    return not numbering and np.ptp(values) > 0 and values.min() >= 0 and not (values % 1).any()
