"""Noticing tables whose counts were left out, taken for sampling weights, or given as shares."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from mvglm.arrays import Array
from mvglm.data.counts import (
    COUNT_NAMES,
    LARGEST_TABLE,
    could_be_counts,
    counts_as_weights,
    is_table,
)
from mvglm.data.factor import Weighted
from mvglm.data.source import FrameSource
from mvglm.data.table import Column, Labels, patterns, stack_tables
from mvglm.errors import DataError, counted, listing
from mvglm.regression.data.measurement import Measurement
from mvglm.regression.data.response import Response
from mvglm.regression.data.sample import RegressionSample

_WEIGHT_NAMES = {"w", "wt", "weight"}
_WIDEST_TABLE = 50


def doubts_about_counts(sample: RegressionSample) -> Iterator[str]:
    """A warning for each sign that the counts are not what the user meant."""
    blank = [name for name in sample.response.variables if name in sample.missing_counts.missing]
    if sample.response.is_counts and blank:
        yield (
            f"Rows with a missing count in {listing(blank)} were dropped whole. If an empty "
            "cell means that nobody was counted, use data.fillna(0)."
        )
    if total := _shares_total(sample):
        yield (
            f"Every row of the count columns adds up to {total}, so they look like shares, and "
            f"each row was taken for {counted(total, 'subject')}. Standard errors and tests "
            "need the counts: multiply the shares by each row's total."
        )
    if name := _forgotten_counts(sample):
        yield (
            f"The data look like a table of counts, but each of its {sample.missing_counts.n_rows} "
            f"rows was taken for one subject. Pass freq_weights={name!r}."
        )


def _counts_cells(
    sample: RegressionSample, columns: Mapping[str, Column], name: str, named: bool
) -> bool:
    """Whether the column ``name`` counts the cells that the other columns classify."""
    n_rows, responses = len(columns[name]), sample.response.variables
    if isinstance(sample.response, Measurement) and 2 * len(sample.categories) > n_rows:
        return False  # that no two measurements agree is no sign of a table
    covariates = (column for other, column in columns.items() if other not in (name, *responses))
    outcome = patterns((columns[other] for other in responses), n_rows)[0]
    return is_table(patterns(covariates, n_rows)[0], outcome, len(sample.categories), named)


def _all_columns(source: FrameSource) -> dict[str, Column]:
    """A table may be classified by more than the model uses. Empty if this is no table."""
    if len(source.names) > _WIDEST_TABLE:
        return {}
    try:
        return FrameSource(source.frame, source.columns).table(source.names).columns
    except DataError:  # columns that the model does not use may hold anything
        return {}


def _classifying(sample: RegressionSample, columns: Mapping[str, Column]) -> dict[str, Column]:
    """The model's columns, and others that may classify the cells without restating them."""
    responses = [columns[name] for name in sample.response.variables if name in columns]

    def classifies(column: Column) -> bool:
        alone = len(patterns([column], len(column))[1])
        with_response = len(patterns([column, *responses], len(column))[1])
        return alone < with_response and (isinstance(column, Labels) or alone <= len(column) / 2)

    return {n: c for n, c in columns.items() if n in sample.columns or classifies(c)}


def _forgotten_counts(sample: RegressionSample) -> str | None:
    """An unused column that behaves like the counts of a table, if there is one."""
    source, names = sample.source, COUNT_NAMES | _WEIGHT_NAMES
    if not isinstance(source, FrameSource) or len(source.index) > LARGEST_TABLE:
        return None
    if sample.response.is_counts or sample.roles.keys() & {"freq_weights", "weights"}:
        return None
    unused = [name for name in source.names if name not in sample.columns]
    balanced = len(set(sample.totals)) == 1
    if not (balanced or any(name.casefold() in names for name in unused)):
        return None
    columns = _all_columns(source)
    classifying = _classifying(sample, columns)
    for name in sorted(unused, key=lambda name: name.casefold() not in names):
        named = name.casefold() in names
        suspect = named or (balanced and name not in source.levels)  # an index holds ids
        if name not in columns or not suspect or not could_be_counts(columns[name]):
            continue
        table = classifying | {name: columns[name]}
        if not _is_numbering(columns[name]) and _counts_cells(sample, table, name, named):
            return name
    return None


def check_weights(sample: RegressionSample) -> None:
    """Refuse the counts of a table as sampling weights, which is what R's weights= takes."""
    name = sample.roles.get("weights")
    if name is None or "freq_weights" in sample.roles or sample.response.is_counts:
        return
    if sample.missing_counts.n_rows > LARGEST_TABLE:
        return
    names = sample.columns
    parts = sample.rows.collect(lambda part: part.table.detached(names))
    used, named = stack_tables(parts, names).columns, name.casefold() in COUNT_NAMES
    if not could_be_counts(used[name]):
        return
    if _counts_cells(sample, used, name, named):
        raise counts_as_weights(name, "row")
    if isinstance(sample.source, FrameSource):
        columns = _classifying(sample, _all_columns(sample.source))
        if columns and _counts_cells(sample, columns, name, named):
            raise counts_as_weights(name, "row")


def _shares_total(sample: RegressionSample) -> int | None:
    """1 or 100, if the count columns have fractions and every row adds up to about that."""
    if not sample.response.is_counts:
        return None
    found = np.array(sample.rows.collect(partial(_row_totals, sample.response)))
    return whole_of_shares(found[:, :2]) if found[:, 2].any() else None


def whole_of_shares(totals: Array) -> int | None:
    """1 or 100, if all these totals are about that."""
    return next((n for n in (1, 100) if (np.abs(totals - n) < 0.03 * n).all()), None)


def _row_totals(response: Response, rows: Weighted) -> tuple[float, float, bool]:
    fractions = (response.counts(rows.table) % 1).any()
    return rows.frequencies.min(), rows.frequencies.max(), bool(fractions)


def _is_numbering(column: Column) -> bool:
    values = np.asarray(column)
    return bool((np.diff(np.sort(values[np.isfinite(values)])) == 1).all())
