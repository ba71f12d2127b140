"""Python's and pandas' values as those of JSON, beside arrays of numbers.

Any other value is ``{"$": kind, "v": parts}``, so that reading needs no class that is not listed.
"""

import datetime as dt
from collections import Counter, OrderedDict
from collections.abc import Callable, KeysView, ValuesView
from decimal import Decimal
from math import isfinite
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from mvglm.data.factor_state import CONTRASTS
from mvglm.data.harmless import harmless_name, harmless_named
from mvglm.data.source import clean
from mvglm.data.table import Labels, as_series, plain_column

NUMBER_KINDS = "biufmM"  # of the arrays that stay arrays
_LONGEST_RANGE = 1_000_000


class Foreign(Exception):
    """A value that is not plain data, and so could be stored only as code."""


def plain_index(index: pd.Index) -> dict[str, Any]:
    """An index, free of how a version of pandas holds it."""
    if isinstance(index, pd.RangeIndex):
        return {"names": list(index.names), "range": (index.start, index.stop, index.step)}
    levels = []
    for values in map(index.get_level_values, range(index.nlevels)):
        zone = getattr(values.dtype, "tz", None)
        if isinstance(values.dtype, pd.CategoricalDtype):
            levels.append({"labels": plain_column(clean(values, "the index"))})
        elif zone is not None:
            levels.append({"values": values.tz_convert(None).to_numpy(), "zone": zone})
        else:
            levels.append({"values": values.to_numpy(), "dtype": str(values.dtype)})
    return {"names": list(index.names), "levels": levels}


def stored_index(stored: dict[str, Any]) -> pd.Index:
    """The index of a `plain_index`."""
    if "range" in stored:
        return pd.RangeIndex(*stored["range"], name=stored["names"][0])
    levels = []
    for level in stored["levels"]:
        if "labels" in level:
            levels.append(pd.Index(as_series(Labels(**level["labels"]))))
        elif "zone" in level:
            levels.append(pd.DatetimeIndex(level["values"], tz="UTC").tz_convert(level["zone"]))
        else:
            levels.append(pd.Index(level["values"], level["dtype"], tupleize_cols=False))
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return index.set_names(stored["names"])


def short_range(*ends: int) -> range:
    """A few bytes must not stand for more values than memory holds."""
    if (values := range(*ends))[_LONGEST_RANGE:]:
        raise ValueError(f"{values} is too long")
    return values


def _short_index(stored: dict[str, Any]) -> pd.Index:
    short_range(*stored.get("range", [0]))
    return stored_index(stored)


def object_array(values: list[Any], shape: Any) -> np.ndarray:
    """In which a tuple stays one value."""
    return np.fromiter(values, object, len(values)).reshape(shape)


def timestamp(utc: np.datetime64, zone: Any) -> pd.Timestamp:
    """The moment in this zone, or as it stands if there is none."""
    return pd.Timestamp(utc) if zone is None else pd.Timestamp(utc, tz="UTC").tz_convert(zone)


def _scalar(dtype: str, value: Any) -> Any:
    if np.dtype(dtype).kind not in NUMBER_KINDS:
        raise ValueError(f"{dtype} is no type of number")
    return np.array(value).astype(dtype)[()]


def _of_scalar(value: np.generic) -> list[Any]:
    number = value.astype(np.int64) if value.dtype.kind in "mM" else value
    return [value.dtype.str, number.item()]


def _named(path: str) -> Any:
    if (value := harmless_named(path)) is None:
        raise ValueError(f"{path} is not known to be harmless")
    return value


def _exactly(*types: type) -> Callable[[Any], bool]:
    """A subclass, such as an Enum of text, would not come back as itself."""
    return lambda value: type(value) in types


def _any(kind: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind)


class _Kind(NamedTuple):
    holds: Callable[[Any], bool]
    parts: Callable[[Any], list[Any]]
    make: Callable[..., Any]  # from the parts


def _as_text(kind: Any, read: Callable[[str], Any]) -> _Kind:
    return _Kind(_exactly(kind), lambda value: [str(value)], read)


def _collection(kind: Any) -> _Kind:
    return _Kind(_exactly(kind), list, lambda *parts: kind(parts))


# Files have these names for good.
_KINDS = {
    "float": _as_text(float, float),  # NaN and the infinities, which JSON lacks
    "tuple": _collection(tuple),
    "set": _collection(set),
    "frozenset": _collection(frozenset),
    "keys": _Kind(_any(KeysView | ValuesView), list, lambda *parts: list(parts)),
    "dict": _Kind(
        _exactly(dict, OrderedDict), lambda d: [[*item] for item in d.items()], lambda *i: dict(i)
    ),
    "counter": _Kind(_exactly(Counter), lambda counts: [dict(counts)], Counter),
    "range": _Kind(
        lambda value: type(value) is range and not value[_LONGEST_RANGE:],
        lambda r: [r.start, r.stop, r.step],
        short_range,
    ),
    "uuid": _as_text(UUID, UUID),
    "bytes": _Kind(_exactly(bytes), lambda value: [value.hex()], bytes.fromhex),
    "decimal": _as_text(Decimal, Decimal),
    "date": _as_text(dt.date, dt.date.fromisoformat),
    "time": _as_text(dt.time, dt.time.fromisoformat),
    "datetime": _as_text(dt.datetime, dt.datetime.fromisoformat),
    "duration": _Kind(
        _exactly(dt.timedelta), lambda t: [t.days, t.seconds, t.microseconds], dt.timedelta
    ),
    "offset": _Kind(_exactly(dt.timezone), lambda zone: [zone.utcoffset(None)], dt.timezone),
    "zone": _Kind(
        lambda v: isinstance(v, ZoneInfo) or (isinstance(v, dt.tzinfo) and hasattr(v, "zone")),
        lambda zone: [str(zone)],
        str,  # pandas 2 and 3 make different objects of a zone's name
    ),
    "timestamp": _Kind(_exactly(pd.Timestamp), lambda t: [t.to_datetime64(), t.tz], timestamp),
    "timedelta": _Kind(_exactly(pd.Timedelta), lambda t: [t.to_timedelta64()], pd.Timedelta),
    "period": _Kind(
        _exactly(pd.Period),
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": _Kind(_exactly(pd.Interval), lambda i: [i.left, i.right, i.closed], pd.Interval),
    "NA": _Kind(lambda value: value is pd.NA, lambda _: [], lambda: pd.NA),
    "NaT": _Kind(lambda value: value is pd.NaT, lambda _: [], lambda: pd.NaT),
    "text": _Kind(_exactly(np.str_), lambda value: [str(value)], np.str_),
    "scalar": _Kind(
        lambda v: isinstance(v, np.generic) and v.dtype.kind in NUMBER_KINDS and v.itemsize <= 8,
        _of_scalar,
        _scalar,
    ),
    "objects": _Kind(
        lambda value: type(value) is np.ndarray and value.dtype.kind in "OU",
        lambda array: [array.ravel().tolist(), array.shape],
        object_array,
    ),
    "index": _Kind(_any(pd.Index), lambda index: [plain_index(index)], _short_index),
    "categories": _Kind(
        _any(pd.CategoricalDtype), lambda kind: [kind.categories, kind.ordered], pd.CategoricalDtype
    ),
    "extension": _Kind(_any(ExtensionArray), lambda a: [pd.Index(a)], lambda index: index.array),
    "series": _Kind(
        _exactly(pd.Series), lambda s: [pd.Index(s.array, tupleize_cols=False), s.index], pd.Series
    ),
    "contrast": _Kind(
        _exactly(*CONTRASTS),
        lambda contrast: [type(contrast), vars(contrast)],
        lambda kind, options: CONTRASTS[CONTRASTS.index(kind)](**options),
    ),
    "function": _Kind(lambda v: bool(harmless_name(v)), lambda v: [harmless_name(v)], _named),
}


def encode(value: Any, keep_foreign: bool = False) -> Any:
    """With ``keep_foreign``, a value of no known kind stays as it is, for pickle to see to."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and isfinite(value)):
        return value
    if kind is np.ndarray and value.dtype.kind in NUMBER_KINDS:
        return value
    if kind is list:
        return [encode(one, keep_foreign) for one in value]
    if kind is dict and all(type(key) is str and key != "$" for key in value):
        return {key: encode(one, keep_foreign) for key, one in value.items()}
    for name, (holds, parts, _) in _KINDS.items():
        if holds(value):
            return {"$": name, "v": encode(parts(value), keep_foreign)}
    if keep_foreign:
        return value
    raise Foreign(value)


def decode(value: Any) -> Any:
    """The inverse of `encode`."""
    if type(value) is list:
        return [decode(one) for one in value]
    if type(value) is not dict:
        return value
    if "$" in value:
        return _KINDS[value["$"]].make(*decode(value["v"]))
    return {key: decode(one) for key, one in value.items()}


def is_plain(value: Any) -> bool:
    """Whether a file can hold it."""
    try:
        encode(value)
    except (Foreign, RecursionError):
        return False
    return True
