"""From a table of counts, in any layout, to a row a cell."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.labels import column_names, label_index, label_list
from mvglm.data.screening import weight_column
from mvglm.data.source import (
    FrameSource,
    as_frame,
    clean,
    level_values,
    library_of,
)
from mvglm.data.table import Labels, Table, patterns
from mvglm.data.text import as_number
from mvglm.errors import DataError, ModelError, counted, listing, plain, suggestion, warn
from mvglm.regression.data.forgotten_counts import whole_of_shares
from mvglm.regression.data.table_axes import Axis, Variable, in_order, without_totals

_COUNT = "count"


def table_to_long(
    table: Any,
    levels: Mapping[str, Sequence[Any]] | None = None,
    *,
    rows: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Reshape a table of counts to a row for each cell, to fit with ``freq_weights="count"``.

    Totals are dropped, and an empty cell counts zero. Numbers stay numbers, and a Categorical
    keeps its order. Text becomes an ordered Categorical in the order in which it was typed, but
    stays text if that order is the alphabet's or that of the counts, as ``pd.crosstab`` and
    ``value_counts`` leave it.

    Parameters
    ----------
    table : DataFrame, Series, array or nested lists
        Such as the result of ``pd.crosstab``, ``pivot_table`` or ``groupby(...).size()``.
    levels : dict, optional
        ``{name: labels}``. For an array, each axis in turn; a matrix may also have a row for
        each combination of all variables but the last, as books print it. By default the axes are
        ``row`` and ``column``, or ``axis_0``, ``axis_1``, ..., with levels 0, 1, ...
        For a DataFrame or a Series, the order of any of its variables.
    rows : str or list of str, optional
        The columns of a DataFrame that label its rows, by default those of text; or else names
        for the levels of its index. ``[]`` numbers rows that have no labels.
    columns : str or list of str, optional
        A name for the variable across a DataFrame's columns, or one for each of their levels. By
        default their own, or ``column``.

    Returns
    -------
    DataFrame
        With a column for each variable, and ``count``.

    Examples
    --------
    >>> import mvglm
    >>> levels = {"dose": [0, 10], "pain": ["none", "mild", "severe"]}
    >>> long = mvglm.table_to_long([[5, 12, 23], [18, 14, 8]], levels)
    >>> long.head(4)
       dose    pain  count
    0     0    none      5
    1     0    mild     12
    2     0  severe     23
    3    10    none     18
    >>> fit = mvglm.Cumulative.from_formula("pain ~ dose", long, freq_weights="count").fit()
    >>> fit.model.categories
    ['none', 'mild', 'severe']
    """
    if not (levels is None or isinstance(levels, Mapping)):
        raise ModelError(
            "levels must be a dict of each variable's labels, such as {'dose': [0, 10], 'pain': "
            "['none', 'mild']}. To name a DataFrame's variables, pass rows= and columns=."
        )
    given = {str(name): _listed(str(name), labels) for name, labels in (levels or {}).items()}
    counts, axes = _read(table, given, rows, columns)
    _check_names([variable.name for axis in axes for variable in axis])
    counts = without_totals(counts, axes)
    for axis in axes:
        _check_distinct(axis)
    counts = np.nan_to_num(counts)
    long: dict[str, Any] = {}
    for at, axis in enumerate(axes):
        positions = np.arange(counts.size) // prod(counts.shape[at + 1 :]) % counts.shape[at]
        long |= {one.name: in_order(one, axis).array.take(positions) for one in axis}
    if (counts % 1).any():
        _warn_of_shares(counts)
    elif counts.max() < 2**63:
        counts = counts.astype(np.int64)
    return pd.DataFrame(long | {_COUNT: counts.ravel()})


def _listed(name: str, labels: Any) -> Variable:
    listed = label_list(f"levels[{name!r}]", labels)
    if isinstance(labels, pd.Index | pd.Series | pd.Categorical | np.ndarray):
        return Variable(name, pd.Series(labels))  # np.unique or a crosstab may have sorted them
    return Variable(name, pd.Series(label_index(listed)), typed=True)


def _read(
    table: Any, given: dict[str, Variable], rows: Any, columns: Any
) -> tuple[Array, list[Axis]]:
    """The counts, NaN where a cell is empty, and the variables along each of their axes."""
    if isinstance(table, pd.Series):
        counts, axes = _read_series(table, rows, columns)
    elif isinstance(table, Mapping) or hasattr(table, "columns") or library_of(table) == "dask":
        counts, axes = _read_frame(as_frame(table, "table"), rows, columns)
    elif rows is None and columns is None:
        return _read_array(table, list(given.values()))
    else:
        raise ModelError(
            "rows= and columns= are for a DataFrame. Name the axes of an array, and their labels, "
            "with levels={'name': [...], ...}."
        )
    variables = {variable.name: variable for axis in axes for variable in axis}
    for name, listed in given.items():
        if name not in variables:
            raise ModelError(
                f"levels= names {name!r}, which is no variable of the table. "
                f"{suggestion(name, variables)} To name them, pass rows= and columns=."
            )
        variables[name].order = listed.labels().used()
    return counts, axes


def _counts(values: Any, name: str = "table") -> Array:
    """One column, checked as a model's counts are."""
    column = clean(values, name)
    return weight_column(Table({name: column}, len(column)), name, "counts")


def _check_not_empty(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise DataError(f"The table has no counts: their shape is {shape}.")


def _read_array(table: Any, variables: list[Variable]) -> tuple[Array, list[Axis]]:
    try:
        array = np.ma.filled(table, 0) if np.ma.isMaskedArray(table) else np.asarray(table)
    except ValueError:
        raise DataError(
            "The lists of the table differ in length. Give every cell a count, and 0 to an empty "
            "one."
        ) from None
    if not array.ndim:
        raise DataError(
            "table must be a DataFrame, a Series, an array or nested lists of counts, not "
            f"{type(table).__name__}."
        )
    _check_not_empty(array.shape)
    # NumPy makes text of all the numbers beside one word.
    text = dict.fromkeys(array.ravel().tolist()) if array.dtype.kind == "U" else ()
    if words := [word for word in text if as_number(word) is None]:
        raise DataError(
            f"The table must hold counts, but it has {listing(words, 3)}. Give its labels in "
            "levels={'name': [...], ...}, and 0 to an empty cell."
        )
    counts = _counts(array.ravel())
    if not variables:
        names = ["row", "column"] if array.ndim <= 2 else [f"axis_{i}" for i in range(array.ndim)]
        variables = list(map(_numbered, names, map(range, array.shape)))
    sizes = tuple(len(variable.values) for variable in variables)
    if array.shape not in (sizes, (prod(sizes[:-1]), sizes[-1])):
        raise _wrong_shape(array.shape, variables)
    return counts.reshape(sizes), [[variable] for variable in variables]


def _numbered(name: str, numbers: Any) -> Variable:
    """Positions are categories, and must not be taken for a covariate with a slope."""
    return Variable(name, pd.Series(pd.Categorical(numbers, numbers, ordered=True)), made_up=True)


def _wrong_shape(shape: tuple[int, ...], variables: list[Variable]) -> DataError:
    sizes = tuple(len(variable.values) for variable in variables)
    each = ", ".join(f"{size} for {one.name!r}" for one, size in zip(variables, sizes, strict=True))
    remedy = "List every axis, from the outermost to the innermost, with a label for each place."
    if len(shape) == 1 and shape[0] == prod(sizes):
        remedy = f"If the last variable changes fastest, pass np.reshape(table, {sizes})."
    elif len(shape) == len(sizes) and {*np.subtract(shape, sizes)} <= {0, 1}:
        remedy = "Add the missing label; if its counts are totals, call it 'Total'."
    return DataError(f"The table has the shape {shape}, but levels= has labels: {each}. {remedy}")


def _read_series(series: pd.Series, rows: Any, columns: Any) -> tuple[Array, list[Axis]]:
    if columns is not None:
        raise ModelError("A Series has no columns. Name the levels of its index with rows=.")
    _check_not_empty(series.shape)
    counts, axis = _counts(series), _axis_of(series.index, "row", rows)
    _doubt_order(axis, counts)
    if series.name in (_COUNT, "proportion"):
        # value_counts(sort=False) lists labels as the data had them. Unlike a MultiIndex that was
        # typed, it leaves the levels unsorted too.
        index = series.index
        levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
        for variable, level in zip(axis, levels, strict=True):
            variable.shuffled |= not level.is_monotonic_increasing
    return counts, [axis]


def _doubt_order(axis: Axis, counts: Array) -> None:
    """Mark the variables of a single column of counts that it may have been sorted by."""
    steps = np.diff(counts)
    for variable in axis:
        variable.shuffled = bool((steps <= 0).all() or (steps >= 0).all())
    if len(axis) > 1:  # groupby(...).value_counts() sorts within the groups
        group = patterns([variable.labels() for variable in axis[:-1]], len(counts))[0]
        axis[-1].shuffled |= bool((steps[np.diff(group) == 0] <= 0).all())


def _axis_of(index: pd.Index, stem: str, names: Any) -> Axis:
    """The variables of a frame's rows or columns; ``names`` is the option that renames them."""
    every = range(index.nlevels)
    if names is not None:
        names = column_names(f"{stem}s", names)
        if len(names) != index.nlevels:
            raise ModelError(
                f"{stem}s= has {counted(len(names), 'name')}, but the table's {stem}s have "
                f"{counted(index.nlevels, 'level')} of labels. Give a name to each."
            )
    else:
        made_up = [stem] if index.nlevels == 1 else [f"{stem}_{i}" for i in every]
        names = [made_up[i] if name is None else str(name) for i, name in enumerate(index.names)]
    if _is_numbering(index):
        return [_numbered(names[0], index)]
    return [Variable(names[i], level_values(index, i)) for i in every]


def _is_numbering(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.name is None


def _read_frame(frame: pd.DataFrame, rows: Any, columns: Any) -> tuple[Array, list[Axis]]:
    _check_not_empty(frame.shape)
    index, numbered = frame.index, _is_numbering(frame.index)
    names = None if rows is None else column_names("rows", rows)
    # reset_index pads the name of a level with blanks, under columns of several levels.
    headers = [str(h[0] if isinstance(h, tuple) and not any(h[1:]) else h) for h in frame.columns]
    bare = numbered and _is_numbering(frame.columns)
    renames = bool(names) and (bare or not numbered) and not set(names or ()) & set(headers)
    if names is None or renames:
        labelling = _label_columns(frame)
    else:
        source = FrameSource(frame.iloc[:0].set_axis(headers, axis=1))
        found = {source.require(name, f"rows={rows!r}") for name in names}
        labelling = [at for at, header in enumerate(headers) if header in found]
    down = [Variable(headers[at], frame.iloc[:, at].reset_index(drop=True)) for at in labelling]
    if len(labelling) == frame.shape[1]:
        raise DataError(
            f"The table has only the labels {listing(headers)}, and no counts. If it has a row for "
            "each subject, fit it as it is."
        )
    body = frame.iloc[:, np.delete(np.arange(frame.shape[1]), labelling)] if down else frame
    counts = _frame_counts(body)
    across = _across(body.columns, columns)
    if numbered and not down and names is None and across and len(frame) > 1 and not bare:
        raise DataError(
            f"The table's rows have no labels, and its first column {headers[0]!r} could be either "
            f"labels or counts. Pass rows={headers[0]!r}, or a list of all columns that label the "
            "rows. If every column holds counts, pass rows=[]."
        )
    left_over = down and not _labels_rows(index)
    if renames or not (left_over or (len(frame) == 1 and across and index.names == [None])):
        down = [*_axis_of(index, "row", names if renames else None), *down]
    if not across:
        _doubt_order(down, counts[:, 0])
    return counts, [down, across]


def _labels_rows(index: pd.Index) -> bool:
    """Beside columns of labels, an index of plain numbers is what sorting or filtering left."""
    return index.names != [None] or index.dtype.kind not in "iu"


def _label_columns(frame: pd.DataFrame) -> list[int]:
    """The columns of text, and any numbers in front of them if counts follow."""

    def is_text(at: int) -> bool:
        column = clean(frame.iloc[:, at], str(frame.columns[at]))
        if not isinstance(column, Labels):
            return column.dtype.kind in "mM"
        return column.declared or all(as_number(label) is None for label in column.used())

    numeric = [dtype.kind in "iuf" for dtype in frame.dtypes]
    found = [at for at, skipped in enumerate(numeric) if not skipped and is_text(at)]
    if _labels_rows(frame.index):  # then text among the counts is more likely a mistake
        return [at for place, at in enumerate(found) if at == place]
    return list(range(found[-1] + 1)) if found and found[-1] < len(numeric) - 1 else found


def _frame_counts(body: pd.DataFrame) -> Array:
    if all(dtype.kind in "iuf" for dtype in body.dtypes):
        counts = body.to_numpy(float, na_value=np.nan)
        if not ((counts < 0) | np.isinf(counts)).any():
            return counts
    columns = []
    for label, series in body.items():
        try:
            columns.append(_counts(series, str(label)))
        except DataError as error:
            raise DataError(f"{error} If it labels the rows, list it in rows=[...].") from None
    return np.column_stack(columns)


def _across(labels: pd.Index, names: Any) -> Axis:
    """The variables of the count columns, without the levels that name what was counted."""
    if labels.names == [None] and names is None and len(labels) > 1 and _COUNT in labels:
        raise DataError(
            f"The table has a column {_COUNT!r} beside {listing(labels.drop(_COUNT))}. If those "
            "label the rows, it is long already: fit it with freq_weights='count'. If it holds "
            "totals, drop it."
        )
    if names is not None and len(column_names("columns", names)) == labels.nlevels:
        return _axis_of(labels, "column", names)
    unnamed = [at for at, name in enumerate(labels.names) if name is None]
    distinct = {at: level_values(labels, at).unique() for at in unnamed}
    idle = [at for at in unnamed if len(distinct[at]) == 1]
    if len(idle) == labels.nlevels and len(labels) == 1 and names is None:
        return []
    if len(unnamed) < labels.nlevels and (several := [at for at in unnamed if at not in idle]):
        found = distinct[several[0]]
        raise DataError(
            f"The table's columns have a level without a name, with {listing(found)}, as "
            "pivot_table makes for several values=. Select the counts, as in "
            f"table[{plain(found[0])!r}]. If it is a variable, name every level with columns=[...]."
        )
    if idle and len(idle) < labels.nlevels:
        labels = labels.set_names([None if n is None else str(n) for n in labels.names])
        labels = labels.droplevel(idle)
    return _axis_of(labels, "column", names)


def _check_names(names: list[str]) -> None:
    remedy = "Rename it with .rename_axis or .rename, or give other names in rows= and columns=."
    if _COUNT in names:
        raise DataError(
            f"The table has a variable named {_COUNT!r}, which the long form needs for its "
            "counts. Give it another name in levels=, or with .rename_axis or .rename."
        )
    if repeated := [name for name in names if names.count(name) > 1]:
        raise DataError(f"Two variables of the table are named {repeated[0]!r}. {remedy}")


def _check_distinct(axis: Axis) -> None:
    if not axis:
        return
    cell = patterns([variable.labels() for variable in axis], len(axis[0].values))[0]
    if len(repeats := np.flatnonzero(np.bincount(cell)[cell] > 1)):
        at = repeats[0]
        where = ", ".join(f"{one.name} = {plain(one.values.iloc[at])!r}" for one in axis)
        remedy = (
            "Correct the labels, or add up the repeats. If a column of numbers tells them apart, "
            "list all columns of labels in rows=[...]."
        )
        if any(one.labels().codes[at] < 0 for one in axis):
            remedy = "If a blank repeats the label above it, make it missing and use .ffill()."
        raise DataError(f"The table has {where} more than once. {remedy}")


def _warn_of_shares(counts: Array) -> None:
    for along in (None, *range(counts.ndim)):
        if whole := whole_of_shares(np.atleast_1d(counts.sum(axis=along))):
            warn(
                "DataWarning",
                f"The table, or each of its rows or columns, adds up to {whole}, so it seems to "
                "hold shares. Standard errors and tests need the counts: make it without "
                "normalize=, or multiply the shares by their totals.",
            )
            return
