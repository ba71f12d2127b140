"""Refusing the margins of a table of counts, which would count every subject twice."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.factor import Weighted
from mvglm.data.source import FrameSource
from mvglm.data.table import Labels, Table, patterns, stack_tables
from mvglm.errors import DataError, plain
from mvglm.regression.data.response import Response
from mvglm.regression.data.sample import RegressionSample

_TOTAL = re.compile(r"\b(all|(sub)?totals?|sum|overall|margins?)\b", re.IGNORECASE)
_WHICH_TOTAL = re.compile(r"^\s*(grand|row|col(umn)?)\b", re.IGNORECASE)
_MOST_CELLS = 200_000
# Without such a name, a sum is a total if it would agree by chance less often than this.
_CHANCE = 0.005
_FEWEST_SUBJECTS = 30  # among so many tables of tiny counts, some do agree


def check_totals(sample: RegressionSample, meant: bool) -> None:
    """Refuse a category, a row or a covariate's level whose counts are the sum of the others.

    ``meant`` says that the user named the categories one by one.
    """
    response = sample.response
    if not (response.is_counts or "freq_weights" in sample.roles):
        return
    if sample.missing_counts.n_rows * len(sample.categories) > _MOST_CELLS:
        counts = sample.totals[None]
        if response.is_counts:  # the first rows show a column of totals as well as all
            counts = sample.rows.first(lambda p: response.counts(p.table.take(slice(0, 1000))))
        _check_categories(sample, meant, counts)
        return
    parts = sample.rows.collect(partial(_count_table, response, sample.variables))
    table = stack_tables([part[0] for part in parts], sample.variables)
    counts = np.concatenate([part[1] for part in parts])
    if response.is_counts:
        _check_categories(sample, meant, counts)
    else:
        pattern = patterns(table.columns.values(), len(table))[0]
        _check_categories(sample, meant, _pooled(counts, pattern))
    for kind, labels, grouped in _groupings(sample, table, counts):
        if (at := _total_row(grouped, labels, True, response.is_counts)) is not None:
            raise DataError(
                f"The counts {kind} {plain(labels[at])!r} are the sum of all the others, so it is "
                "a total and every subject would count twice. Drop it, or make the table without "
                "margins=True. If it is a real group, pass the data with a row for each subject."
            )


def _count_table(response: Response, names: list[str], part: Weighted) -> tuple[Table, Array]:
    """The covariates, and the subjects of each row in each category."""
    if response.is_counts:
        counts = response.counts(part.table)
        counts = counts * (part.frequencies / counts.sum(axis=1))[:, None]
    else:
        counts = np.zeros((len(part.table), len(response.categories)))
        counts[np.arange(len(counts)), response.codes(part.table)] = part.frequencies
    return part.table.detached(names), counts


def _pooled(counts: Array, group: Array) -> Array:
    return np.column_stack([np.bincount(group, column) for column in counts.T])


def _groupings(
    sample: RegressionSample, table: Table, counts: Array
) -> Iterator[tuple[str, Any, Array]]:
    """The counts by each covariate's levels, and by row."""
    for name, column in table.columns.items():
        if isinstance(column, Labels) and column.codes.min() >= 0:
            yield f"where {name!r} is", column.levels, _pooled(counts, column.codes)
    if sample.response.is_counts:
        labels: Any = range(len(counts))
        if isinstance(sample.source, FrameSource):
            labels = sample.source.index[sample.rows.first(lambda part: part.table.positions)]
        yield "in the row", labels, counts


def _check_categories(sample: RegressionSample, meant: bool, counts: Array) -> None:
    response = sample.response
    crosstab = response.is_counts and not meant
    if (at := _total_row(counts.T, sample.categories, False, crosstab)) is None:
        return
    named = is_named(sample.categories[at])
    if response.listed and not named:
        return
    what = "count column" if response.is_counts else f"category of {response.name!r} called"
    raise DataError(
        f"The {what} {sample.categories[at]!r} is the sum of the others, so it is a total and "
        "not a category. Leave it out, with any row of totals, or make the table without "
        "margins=True." + ("" if named else " If it is one, list it in categories=[...].")
    )


def is_named(label: Any) -> bool:
    """Whether a label has a word for a total, as "All ages" and "Not at all" both do."""
    return bool(_TOTAL.search(str(label).replace("_", " ")))


def is_plainly_named(label: Any) -> bool:
    """Whether a label says nothing but that it is a total."""
    return bool(_TOTAL.fullmatch(_WHICH_TOTAL.sub("", str(label).replace("_", " ")).strip(" .:")))


def rounding_of(total: Array, n_parts: int, named: bool) -> Array:
    """How far a total may be from the sum of its parts: weighted counts are rounded one by one."""
    return 1e-6 * total + (np.minimum(0.02 * total, (n_parts + 1) / 2) if named else 0)


def _total_row(counts: Array, labels: Sequence[Any], groups: bool, crosstab: bool) -> int | None:
    """The row that is the sum of two or more others, in every column; ``groups`` or categories.

    In a ``crosstab``, pandas' margin may exceed that sum, if some of its parts were left out.
    """
    sizes = counts.sum(axis=1)
    at, n_parts = int(sizes.argmax()), int(np.count_nonzero(sizes)) - 1
    row = counts[at]
    if n_parts < 2:
        return None
    excess, named = 2 * row - counts.sum(axis=0), is_named(labels[at])
    outermost = labels[at][0] if isinstance(labels, pd.MultiIndex) else labels[at]
    if crosstab and str(outermost) == "All" and at == len(counts) - 1:
        excess = np.minimum(excess, 0)
    if (np.abs(excess) > rounding_of(row, n_parts, named)).any():
        return None
    by_design, at_edge = groups and n_parts <= 3, at in (0, len(counts) - 1)
    return at if named or is_beyond_chance(row, counts, by_design, at_edge) else None


def is_beyond_chance(row: Array, counts: Array, by_design: bool, at_edge: bool) -> bool:
    """Whether it is no accident that this row of the counts is the sum of the others."""
    if not (counts % 1).any():  # a textbook's round numbers agree as easily as small ones
        row = row / np.gcd.reduce(counts.astype(np.int64), axis=None)
    if row.sum() < _FEWEST_SUBJECTS:
        return False
    # Two Poisson counts of mean m agree with chance 1 / √(4πm).
    cells = np.sort(row[row > 0])
    if len(cells) == 1 or by_design:
        cells = cells[:-1]  # the sizes may agree by design, as with a doubled control group
    limit = _CHANCE if at_edge else _CHANCE**4  # totals stand at the edge
    return bool(-np.log(4 * np.pi * cells).sum() / 2 < np.log(limit))
