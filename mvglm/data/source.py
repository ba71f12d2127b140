"""The user's data: any frame in, clean columns out. The frame is never changed."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.api.extensions import ExtensionArray

from mvglm.arrays import Array
from mvglm.core.parts import InMemory, NoRows, Parts
from mvglm.data.table import LONG, Column, Labels, Table, code_type, has_long_integers
from mvglm.errors import DataError, listing, needs_rows, plain, suggestion, warn

# A model copies a frame of up to this many bytes. Of a larger one it copies what it reads.
_MOST_COPIED = 2**26
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIMES = {"datetime", "datetime64", "date"}


def clean(values: Any, name: str) -> Column:
    """Reduce any dtype to numbers, times or `Labels`."""
    if isinstance(values, pd.DataFrame) or np.ndim(values) == 2:
        matrix = np.asarray(values, dtype=float)
        return matrix[:, 0] if matrix.shape[1] == 1 else matrix
    series = values if isinstance(values, pd.Series) else pd.Series(_exact(values))
    if isinstance(series.dtype, pd.ArrowDtype) and str(series.dtype).startswith("dictionary"):
        series = series.array.__arrow_array__().to_pandas()
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = [plain(level) for level in dtype.categories]
        return Labels(series.array.codes, levels, declared=True, ordered=bool(dtype.ordered))
    if dtype.kind in "iu":
        whole = np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
        if not series.hasnans:
            return _integers(series.to_numpy(whole), None)
        return _integers(series.to_numpy(whole, na_value=0), series.isna().to_numpy())
    if dtype.kind == "f":
        if isinstance(dtype, np.dtype):
            return series.to_numpy(dtype if dtype.itemsize < 8 else float)
        return series.to_numpy(getattr(dtype, "numpy_dtype", float), na_value=np.nan)
    if dtype.kind == "M":
        return pd.DatetimeIndex(series).tz_localize(None).to_numpy()
    if dtype.kind == "m":
        return pd.TimedeltaIndex(series).to_numpy()
    if dtype == np.dtype(bool):
        return Labels(series.to_numpy(np.int16), [False, True])
    return _clean_objects(series, name)


def _exact(values: Any) -> Any:
    """Keep pandas from making floats of a list of long integers with a gap."""
    if isinstance(values, list | tuple) and any(type(v) is int and abs(v) >= LONG for v in values):
        return pd.array(values, dtype=object)
    return values


def _integers(values: Array, missing: Array | None) -> Array:
    """As int64 or float64 where those hold them exactly, so that ids stay distinct."""
    if missing is None or not missing.any():
        fits = values.dtype.kind == "i" or not len(values) or int(np.abs(values).max()) < 2**63
        return values.astype(np.int64 if fits else object, copy=False)
    long = has_long_integers(values) and int(np.abs(values).max()) >= LONG
    numbers = values.astype(object if long else float)
    numbers[missing] = np.nan
    return numbers


def _clean_objects(series: pd.Series, name: str) -> Column:
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"{name!r} must hold one number or label in each row: {error}.") from None
    values = np.asarray(distinct, dtype=object)
    kind = types.infer_dtype(values)
    if kind in _NUMBERS:
        numbers = values.astype(float)
        long = np.isfinite(numbers).all() and np.abs(numbers).max(initial=0) >= LONG
        if kind == "integer" or (long and kind != "floating" and all(v == int(v) for v in values)):
            whole = np.array([*map(int, values), 0], object if long else np.int64)
            return _integers(whole[codes], codes < 0)
        return np.append(numbers, np.nan)[codes]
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
    if kind == "Datetime" and (zone := column.dtype.time_zone):
        return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(zone).array
    if kind in ("Int64", "UInt64") and column.null_count():
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if kind in ("Int128", "UInt128"):
        return np.array(column.to_list(), object)
    if column.dtype.is_nested():  # no model can use it, so it is not converted; `clean` refuses it
        return np.full(len(column), {})
    return column.to_numpy()


def library_of(value: Any) -> str:
    """The package that a value comes from, which need not be imported to ask."""
    return type(value).__module__.partition(".")[0]


def as_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """A pandas frame from a pandas, polars or Arrow one, a row, or a dict of columns."""
    if isinstance(data, pd.DataFrame):
        return data
    if library_of(data) == "polars" and hasattr(data, "get_columns"):
        return pd.DataFrame({column.name: _from_polars(column) for column in data.get_columns()})
    if library_of(data) == "pyarrow":
        nullable = {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype()}
        return data.to_pandas(types_mapper=lambda kind: nullable.get(str(kind)))
    if isinstance(data, pd.Series):
        return pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
    if isinstance(data, Mapping):
        one_row = not any(map(types.is_list_like, data.values()))
        try:
            columns = {name: _exact(values) for name, values in data.items()}
            return pd.DataFrame(columns, index=[0] if one_row else None)
        except ValueError as error:
            raise DataError(f"The columns of {argument} do not form a table: {error}.") from None
    if library_of(data).startswith("dask"):
        raise DataError(f"{argument} must be in memory here. Pass the Dask frame's .compute().")
    raise DataError(
        f"{argument} must be a pandas or polars DataFrame or a dict of columns, "
        f"not {type(data).__name__}."
    )


def level_values(index: pd.Index, position: int) -> pd.Series:
    """A level of an index, under its name."""
    numbered = index.set_names(list(range(index.nlevels)))  # pandas would take 0 for a name first
    return pd.Series(numbered.get_level_values(position)).rename(index.names[position])


def level_names(frame: pd.DataFrame) -> list[str]:
    """The named levels of the index, but for those that a column hides."""
    names = [str(name) for name in frame.index.names if name is not None]
    columns = set(map(str, frame.columns)) if names else set()
    return [name for name in dict.fromkeys(names) if name not in columns]


def _level(index: pd.Index, name: str) -> pd.Series:
    names = [None if one is None else str(one) for one in index.names]
    if names.count(name) > 1:
        raise DataError(
            f"The index has {names.count(name)} levels {name!r}. Rename them with .rename_axis."
        )
    return level_values(index, names.index(name))


def with_levels(frame: pd.DataFrame, names: Collection[Any]) -> pd.DataFrame:
    """The frame, with those of these names that are index levels as columns too."""
    wanted = [name for name in level_names(frame) if name in names]
    return frame.assign(**{name: _level(frame.index, name).array for name in wanted})


def read_columns(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, Column]:
    """Clean the columns, or else the index levels, whose names read as these."""
    labels = [str(label) for label in frame.columns]
    columns = {}
    for name in names:
        if labels.count(name) > 1:
            raise DataError(f"The data have {labels.count(name)} columns {name!r}. Rename them.")
        values = frame.iloc[:, labels.index(name)] if name in labels else _level(frame.index, name)
        columns[name] = clean(values, name)
    return columns


def _copied(column: Column) -> Column:
    """Neither copy-on-write nor Arrow stops an edit of the NumPy array behind a column."""
    if isinstance(column, Labels):
        return replace(column, codes=column.codes.copy())
    return column.copy()


def _copies(columns: Mapping[str, Column]) -> dict[str, Column]:
    """The floats share one allocation, which the system maps much faster than many."""
    floats = {
        name: column
        for name, column in columns.items()
        if not isinstance(column, Labels) and column.ndim == 1 and column.dtype == float
    }
    together = dict(zip(floats, np.array(list(floats.values())), strict=True))
    return {n: together[n] if n in together else _copied(one) for n, one in columns.items()}


def _checksum(series: pd.Series) -> int:
    return zlib.crc32(np.ascontiguousarray(series.to_numpy()).view(np.uint8).data)


def _own_values(series: pd.Series) -> pd.Series:
    """A copy. pandas does not copy Arrow's numbers, though they may be a NumPy array's."""
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind in "iufmM":
        return pd.Series(series.array.take(np.arange(len(series))), series.index)
    return series.copy()


class Source(ABC):
    """Named columns that can be read."""

    names: list[str]
    levels: Sequence[str] = ()  # those of the names that are levels of the index
    _hidden: Collection[str] = ()
    note = ""  # why a column that the user expects may be absent
    has_rows = True
    # For a saved fit: what was learnt from its rows, and unless it is trusted, which of the
    # formula's names the user gave.
    learnt: Mapping[str, Any] = MappingProxyType({})
    supplied: Collection[str] | None = None

    def lazy_rows(self) -> Any:
        """The Dask DataFrame, if that is what this is."""
        return None

    @abstractmethod
    def read(self, names: Iterable[str]) -> Parts[Table]:
        """The columns, cleaned."""

    @abstractmethod
    def hold(self, names: Iterable[str]) -> Parts[Table]:
        """Read a model's columns. From now on, a change to the data is kept out or refused."""

    @abstractmethod
    def add(self, name: str, values: Any) -> None:
        """Take a Series, aligned by index, or an array as one more column."""

    @abstractmethod
    def is_vector(self, value: Any) -> bool:
        """Whether a variable of the caller's has a value for each row."""

    def can_add(self, value: Any) -> bool:
        """Whether it is such a variable, and its values can be matched to the rows."""
        return self.is_vector(value)

    def _note_added(self, name: str) -> None:
        self.names = list(dict.fromkeys([*self.names, name]))
        self.levels = [level for level in self.levels if level != name]

    def hide_levels(self, names: Collection[str]) -> None:
        """Leave these names to the caller's variables, so that each means one thing in a model."""
        self.names = [name for name in self.names if name not in names]
        self.levels = [name for name in self.levels if name not in names]
        self._hidden = {*self._hidden, *names}

    def require(self, name: str, purpose: str) -> str:
        """The name, if it is a column."""
        if name not in self.names:
            if name in self._hidden:
                raise DataError(
                    f"{purpose}: {name!r} is a level of the index, but the formula uses your "
                    "variable of that name. Rename the variable."
                )
            hint = self.note or suggestion(name, self.names)
            raise DataError(f"{purpose}: the data have no column {name!r}. {hint}")
        return name

    def column_for(self, option: str, value: Any) -> str:
        """The column behind an option that takes a name, a Series or an array."""
        if isinstance(value, str | int):
            return self.require(str(value), f"{option}={value!r}")
        listed = isinstance(value, list) and not self.is_vector(value)
        if listed and set(map(str, value)) <= set(self.names):
            raise DataError(
                f"{option}={value!r} must name one column. Combine them into one first."
            )
        self.add(f"<{option}>", value)
        return f"<{option}>"


class AbsentSource(Source):
    """The columns of a fit that was stored without its rows."""

    has_rows = False

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)

    def read(self, names: Iterable[str]) -> Parts[Table]:
        return NoRows()

    def hold(self, names: Iterable[str]) -> Parts[Table]:
        return NoRows()

    def add(self, name: str, values: Any) -> None:
        raise needs_rows()

    def is_vector(self, value: Any) -> bool:
        return False

    def require(self, name: str, purpose: str) -> str:
        if name not in self.names:
            raise needs_rows(purpose)
        return name


class FrameSource(Source):
    """A frame in memory."""

    _has_index = True

    def __init__(self, frame: pd.DataFrame, added: Mapping[str, Column] | None = None) -> None:
        self.frame = frame.copy(deep=False)
        self.columns = dict(added or {})  # those already cleaned
        self.levels = [name for name in level_names(frame) if name not in self.columns]
        self.names = list(dict.fromkeys([*map(str, frame.columns), *self.levels, *self.columns]))
        self._checksums: dict[str, int] = {}  # of the columns that are still the user's

    @property
    def has_index(self) -> bool:
        """False if its rows are only numbered, in the place of their own labels."""
        return self._has_index

    @has_index.setter
    def has_index(self, value: bool) -> None:
        self._has_index = value
        if not value:  # the name of the numbering is none of the user's
            self.names, self.levels = [n for n in self.names if n not in self.levels], ()

    @property
    def index(self) -> pd.Index:
        return self.frame.index

    def table(self, names: Iterable[str]) -> Table:
        """The columns, cleaned."""
        names = list(names)
        unread = [name for name in names if name not in self.columns]
        for name in self._checksums.keys() & unread:
            self._check_unchanged(name)
        self.columns |= _copies(read_columns(self.frame, unread))
        return Table({name: self.columns[name] for name in names}, len(self.frame))

    def read(self, names: Iterable[str]) -> Parts[Table]:
        return InMemory([self.table(names)])

    def hold(self, names: Iterable[str]) -> Parts[Table]:
        tables, frame = self.read(names), self.frame
        # Cluster ids and by= are read later, and may be any column.
        unread = set(self.names).difference(self.columns, self.levels)
        large = 8 * len(frame) * len(unread) > _MOST_COPIED
        kept = []
        for label, series in frame.items():
            name = str(label)
            is_numpy = isinstance(series.dtype, np.dtype) and series.dtype.kind != "O"
            if large and is_numpy and name not in self.columns:
                self._checksums[name] = _checksum(series)
            shared = name in self.columns or name in self._checksums
            kept.append(series if shared else _own_values(series))
        self.frame = pd.DataFrame(dict(enumerate(kept)), frame.index, copy=False)
        self.frame.index, self.frame.columns = frame.index.copy(deep=True), frame.columns
        return tables

    def _check_unchanged(self, name: str) -> None:
        position = list(map(str, self.frame.columns)).index(name)
        if _checksum(self.frame.iloc[:, position]) != self._checksums[name]:
            raise DataError(
                f"The column {name!r} was edited after the model was made, and the frame was too "
                "large for the model to copy it. Make the model again."
            )

    def is_vector(self, value: Any) -> bool:
        return isinstance(value, pd.Series | ExtensionArray | np.ndarray | list) and (
            np.shape(value)[:1] == (len(self.frame),)
        )

    def can_add(self, value: Any) -> bool:
        if not self.is_vector(value):
            return False
        if not isinstance(value, pd.Series) or value.index.equals(self.index):
            return True
        return value.index.is_unique and not len(self._absent_from(value.index))

    def _absent_from(self, other: pd.Index) -> pd.Index:
        """The labels of the rows that another index lacks."""
        flat = self.index.nlevels != other.nlevels  # or pandas raises
        return self.index[~(self.index.to_flat_index() if flat else self.index).isin(other)]

    def add(self, name: str, values: Any) -> None:
        self.columns[name] = self.aligned(name.strip("<>"), values)
        moved = isinstance(values, pd.Series) and not values.index.equals(self.index)
        if moved and self.index.names == [name] and pd.Index(values).equals(self.index):
            warn(
                "DataWarning",
                f"{name!r} is your Series of that name, not the index of the data. It was aligned "
                "with that index, which looks up its own values as row labels. To use the index, "
                "pass data.reset_index().",
            )
        self._note_added(name)

    def aligned(self, name: str, values: Any, partial: bool = False) -> Column:
        """One value for each row. With ``partial``, a Series may lack rows."""
        if library_of(values) == "polars":
            values = _from_polars(values)
        if isinstance(values, pd.Series) and not self.has_index:
            raise DataError(
                f"{name} is a Series, but the saved fit has no index to align it with. Pass "
                ".to_numpy() to go by position, or open the fit with mvglm.load(path, data=frame)."
            )
        if isinstance(values, pd.Series) and not values.index.equals(self.index):
            if not values.index.is_unique:
                raise DataError(
                    f"{name} is a Series whose index has repeats and differs from the data's, so "
                    "it cannot be aligned. Make it a column, or pass .to_numpy() to go by position."
                )
            absent = self._absent_from(values.index)
            if len(absent) and not partial:
                raise DataError(
                    f"{name} is a Series whose index lacks the rows {listing(absent)}. "
                    "Make it a column, or pass .to_numpy() to go by position."
                )
            if len(absent) and values.dtype.kind in "iu":  # as floats, long ids would merge
                values = values.convert_dtypes()
            values = values.reindex(self.index)
        if not self.is_vector(list(values) if isinstance(values, tuple | pd.Index) else values):
            raise DataError(
                f"{name} has shape {np.shape(values)}, but the data have {len(self.frame):,} "
                "rows. Give a column name, or one value for each row."
            )
        return _copied(clean(values, name))
