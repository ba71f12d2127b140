"""The user's data: any frame in, clean columns out. The frame is never changed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from mvglm.data.table import Column, Labels, Table, code_type
from mvglm.errors import DataError, listing, plain, suggestion
from mvglm.fitting.parts import InMemory, Parts

# Before pandas 3, a later edit of the user's frame would reach into a shallow copy.
_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIMES = {"datetime", "datetime64", "date"}


def clean(values: Any, name: str) -> Column:
    """Reduce any dtype to float64, int64, a time or `Labels`."""
    if isinstance(values, pd.DataFrame) or np.ndim(values) == 2:
        matrix = np.asarray(values, dtype=float)
        return matrix[:, 0] if matrix.shape[1] == 1 else matrix
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    if isinstance(series.dtype, pd.ArrowDtype) and str(series.dtype).startswith("dictionary"):
        series = series.array.__arrow_array__().to_pandas()
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = [plain(level) for level in dtype.categories]
        return Labels(series.array.codes, levels, declared=True, ordered=bool(dtype.ordered))
    if dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy(np.int64)
    if dtype.kind in "iuf":
        nullable = not isinstance(dtype, np.dtype)
        return series.to_numpy(float, na_value=np.nan) if nullable else series.to_numpy(float)
    if dtype.kind == "M":
        return pd.DatetimeIndex(series).tz_localize(None).to_numpy()
    if dtype.kind == "m":
        return pd.TimedeltaIndex(series).to_numpy()
    if dtype == np.dtype(bool):
        return Labels(series.to_numpy(np.int16), [False, True])
    return _clean_objects(series, name)


def _clean_objects(series: pd.Series, name: str) -> Column:
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"{name!r} must hold one number or label in each row: {error}.") from None
    values = np.asarray(distinct, dtype=object)
    kind = types.infer_dtype(values)
    if kind == "integer" and codes.min() >= 0:
        return values.astype(np.int64)[codes]
    if kind in _NUMBERS:
        return np.append(values.astype(float), np.nan)[codes]
    if kind in _TIMES:
        return clean(pd.to_datetime(series), name)
    if kind == "complex":
        raise DataError(f"{name!r} holds complex numbers. Use their real part or their size.")
    if kind.startswith("mixed"):  # numbers among text, as spreadsheets deliver them
        merged, values = pd.factorize(np.array([str(value) for value in values], dtype=object))
        codes = np.append(merged, -1)[codes]
    levels = [plain(value) for value in values] if kind != "string" else values.tolist()
    blank = [code for code, level in enumerate(levels) if type(level) is str and not level.strip()]
    if blank:
        codes = np.where(np.isin(codes, blank), -1, codes)
    return Labels(codes.astype(code_type(len(levels))), levels)


def _from_polars(column: Any) -> Any:
    kind = type(column.dtype).__name__
    if kind == "Enum":
        codes = column.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, column.dtype.categories.to_list(), ordered=True)
    return column.to_numpy()


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def as_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """A pandas frame from a pandas, polars or Arrow one, a row, or a dict of columns."""
    if isinstance(data, pd.DataFrame):
        return data
    if _library(data) == "polars" and hasattr(data, "get_columns"):
        return pd.DataFrame({column.name: _from_polars(column) for column in data.get_columns()})
    if _library(data) == "pyarrow":
        return data.to_pandas()
    if isinstance(data, pd.Series):
        return pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
    if isinstance(data, Mapping):
        one_row = not any(map(types.is_list_like, data.values()))
        try:
            return pd.DataFrame(dict(data), index=[0] if one_row else None)
        except ValueError as error:
            raise DataError(f"The columns of {argument} do not form a table: {error}.") from None
    if _library(data).startswith("dask"):
        raise DataError(f"{argument} must be in memory here. Pass the Dask frame's .compute().")
    raise DataError(
        f"{argument} must be a pandas or polars DataFrame or a dict of columns, "
        f"not {type(data).__name__}."
    )


def open_source(data: Any) -> Source:
    """Wrap the user's data."""
    if _library(data).startswith("dask"):
        from mvglm.data.partitioned import DaskSource

        return DaskSource(data)
    return FrameSource(as_frame(data))


def read_columns(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, Column]:
    """Clean the columns whose names read as these."""
    labels = [str(label) for label in frame.columns]
    columns = {}
    for name in names:
        if labels.count(name) > 1:
            raise DataError(f"The data have {labels.count(name)} columns {name!r}. Rename them.")
        series = frame.iloc[:, labels.index(name)]
        columns[name] = clean(series if _COPY_ON_WRITE else series.copy(), name)
    return columns


class Source(ABC):
    """Named columns that can be read."""

    names: list[str]
    note = ""  # why a column that the user expects may be absent
    lazy_frame: Any = None  # the Dask DataFrame, if that is what this is

    @abstractmethod
    def read(self, names: Iterable[str]) -> Parts[Table]:
        """The columns, cleaned."""

    @abstractmethod
    def add(self, name: str, values: Any, partial: bool = False) -> None:
        """Take a Series, aligned by index, or an array as one more column."""

    @abstractmethod
    def is_vector(self, value: Any) -> bool:
        """Whether a variable of the caller's has a value for each row."""

    def require(self, name: str, purpose: str) -> str:
        """The name, if it is a column."""
        if name not in self.names:
            hint = self.note or suggestion(name, self.names)
            raise DataError(f"{purpose}: the data have no column {name!r}. {hint}")
        return name

    def column_for(self, option: str, value: Any, partial: bool = False) -> str:
        """The column behind an option that takes a name, a Series or an array."""
        if isinstance(value, str | int):
            return self.require(str(value), f"{option}={value!r}")
        listed = isinstance(value, list) and not self.is_vector(value)
        if listed and set(map(str, value)) <= set(self.names):
            raise DataError(
                f"{option}={value!r} must name one column. Combine them into one first."
            )
        self.add(f"<{option}>", value, partial)
        return f"<{option}>"


class FrameSource(Source):
    """A frame in memory."""

    def __init__(self, frame: pd.DataFrame, added: Mapping[str, Column] | None = None) -> None:
        self.frame = frame.copy(deep=False)
        self.columns = dict(added or {})  # those already cleaned
        self.names = list(dict.fromkeys([*map(str, frame.columns), *self.columns]))

    @property
    def index(self) -> pd.Index:
        return self.frame.index

    def table(self, names: Iterable[str]) -> Table:
        """The columns, cleaned."""
        names = list(names)
        self.columns |= read_columns(self.frame, [n for n in names if n not in self.columns])
        return Table({name: self.columns[name] for name in names}, len(self.frame))

    def read(self, names: Iterable[str]) -> Parts[Table]:
        return InMemory([self.table(names)])

    def is_vector(self, value: Any) -> bool:
        return isinstance(value, pd.Series | pd.Categorical | np.ndarray | list) and (
            np.shape(value)[:1] == (len(self.frame),)
        )

    def add(self, name: str, values: Any, partial: bool = False) -> None:
        self.columns[name] = self.aligned(name.strip("<>"), values, partial)
        self.names = list(dict.fromkeys([*self.names, name]))

    def aligned(self, name: str, values: Any, partial: bool = False) -> Column:
        """One value for each row. With ``partial``, a Series may lack rows."""
        if _library(values) == "polars":
            values = _from_polars(values)
        if isinstance(values, pd.Series) and not values.index.equals(self.index):
            if not values.index.is_unique:
                raise DataError(
                    f"{name} is a Series whose index has repeats and differs from the data's, so "
                    "it cannot be aligned. Make it a column, or pass .to_numpy() to go by position."
                )
            absent = self.index[~self.index.isin(values.index)]
            if len(absent) and not partial:
                raise DataError(
                    f"{name} is a Series whose index lacks the rows {listing(absent)}. "
                    "Make it a column, or pass .to_numpy() to go by position."
                )
            values = values.reindex(self.index)
        if not self.is_vector(list(values) if isinstance(values, tuple | pd.Index) else values):
            raise DataError(
                f"{name} has shape {np.shape(values)}, but the data have {len(self.frame):,} "
                "rows. Give a column name, or one value for each row."
            )
        return clean(values.copy() if hasattr(values, "copy") else values, name)
