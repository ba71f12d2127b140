"""Reading a pickle without running it.

The stream is first read into inert records of what it asks for. Only then are values made of them,
by the functions here: no class or function that the file names is ever imported or called. That
also frees the values from the version of pandas that wrote them.
"""

import datetime as dt
import dis
import io
import pickle
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any, BinaryIO, ClassVar, Self
from uuid import UUID

import numpy as np
import pandas as pd

from mvglm.data.harmless import harmless_named
from mvglm.storage.values import NUMBER_KINDS, Foreign, object_array, short_range, timestamp

Makers = Mapping[str, Callable[..., Any]]  # by "package.name"


class _Request:
    """A call that the pickle asks for. Each subclass stands for one of its globals."""

    name: ClassVar[str]
    args: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *args: Any, **_: Any) -> Self:
        request = object.__new__(cls)
        request.args = args
        if cls.name == "cloudpickle._function_setstate":  # which the pickle calls and drops
            args[0].state = args[1]
        return request

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.args += ((key, value),)

    def __call__(self, *args: Any) -> Any:
        return _global(f"{self.name}()")(*self.args, *args)

    def extend(self, values: Any) -> None:
        """Of a subclass of list, which is foreign anyway."""

    append = extend


@cache
def _global(name: str) -> Any:
    return type("Request", (_Request,), {"name": name})


def _then_weighed(load: Callable[[Any], None]) -> Callable[[Any], None]:
    """Hashing a tuple that is nested deeply, or many times over, would crash or never end."""

    def load_tuple(reader: Any) -> None:
        load(reader)
        made = reader.stack[-1]
        within = [reader.weights[id(part)] for part in made if id(part) in reader.weights]
        depth = 1 + max((depth for _, depth, _ in within), default=0)
        count = len(made) + sum(count for _, _, count in within)
        if depth > 50 or count > 1_000_000:
            raise pickle.UnpicklingError("a tuple is nested too deeply")
        reader.weights[id(made)] = made, depth, count  # held, so that its id stays its own

    return load_tuple


class _InertReader(pickle._Unpickler):
    """Python's own: the one in C allocates whatever a damaged index asks for."""

    dispatch: ClassVar[Any] = dict(pickle._Unpickler.dispatch)
    dispatch[pickle.BYTEARRAY8[0]] = dispatch[
        pickle.BINBYTES8[0]
    ]  # which allocates only as it reads
    for _code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
        dispatch[_code] = _then_weighed(dispatch[_code])

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self.weights: dict[int, tuple[Any, int, int]] = {}

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0].replace("__builtin__", "builtins")
        return _global(f"{'scipy.special' if package == 'scipy' else package}.{name}")


def requests(stream: BinaryIO) -> Any:
    """The pickle's builtin values, with records in the place of all others."""
    return _InertReader(stream).load()


def made(value: Any, size: int, further: Makers | None = None) -> Any:
    """The value that `requests` stand for; `Foreign` if any is not known here or in ``further``.

    A part that is named many times over must not make it far larger than the pickle's ``size``.
    """
    makers, done, count = {**_MAKERS, **(further or {})}, dict[int, tuple[Any, int]](), 0

    def make(part: Any) -> Any:
        nonlocal count
        if (count := count + 1) > 100_000 + 20 * size:
            raise pickle.UnpicklingError("it unfolds to far more than it holds")
        if part is None or type(part) in (str, int, float, bool, bytes, bytearray):
            return part
        if id(part) in done:
            count += done[id(part)][1]
        else:
            before = count
            done[id(part)] = make_anew(part), count - before
        return done[id(part)][0]

    def make_anew(part: Any) -> Any:
        if type(part) in (list, tuple, set, frozenset):
            return type(part)(map(make, part))
        if type(part) is dict:
            return {make(key): make(one) for key, one in part.items()}
        if isinstance(part, type):
            return _NAMES.get(part.name) or _harmless(part.name)  # type: ignore[attr-defined]
        if part.name == "cloudpickle._make_function":
            return _patsy_transform(part)
        if part.name not in makers:
            raise Foreign(part.name)
        state = (
            {} if part.state is None or part.name in _WITHOUT_STATE else {"state": make(part.state)}
        )
        return makers[part.name](*make(part.args), **state)

    return make(value)


def _harmless(name: str) -> Any:
    if (value := harmless_named(name)) is None:
        raise Foreign(name)
    return value


def _patsy_transform(function: _Request) -> Any:
    """``from patsy import bs`` was pickled as code, which names its class."""
    learner = getattr(function.state[0].get("__patsy_stateful_transform__"), "name", "a function")
    return _harmless(learner.lower())


# NumPy


def _dtype(code: str, *_: Any, state: tuple[Any, ...]) -> np.dtype[Any]:
    if code[0] in "mM":
        unit, count, *_ = state[-1][1]
        code += f"[{count}{unit.decode()}]"
    dtype = np.dtype(state[1] + ("O" if code[0] == "O" else code))
    if dtype.kind not in NUMBER_KINDS + "OU":
        raise Foreign(f"an array of {dtype}")
    return dtype


def _array(data: Any, dtype: np.dtype[Any], shape: Any, order: Any) -> np.ndarray:
    if dtype.kind == "O":
        return object_array(data, shape)
    return np.frombuffer(data, dtype).reshape(shape, order=order).copy()


def _reconstructed(*_: Any, state: tuple[Any, ...]) -> np.ndarray:
    _, shape, dtype, fortran, data = state
    return _array(data, dtype, shape, "F" if fortran else "C")


# pandas

_UNITS: dict[int, Any] = {7: "s", 8: "ms", 9: "us", 10: "ns"}
_FREQUENCIES = [
    *(span + end for span in ("Year", "Quarter", "Month") for end in ("Begin", "End")),
    *("Week", "Day", "BusinessDay", "Hour", "Minute", "Second"),
]
_WITHOUT_STATE = {"dateutil.tzfile", "pandas.BusinessDay"}  # their arguments say it all


def _index(kind: str, parts: dict[str, Any]) -> pd.Index:
    if kind == "RangeIndex":
        return pd.RangeIndex(short_range(parts["start"], parts["stop"], parts["step"]))
    if kind == "IntervalIndex":
        return pd.IntervalIndex.from_arrays(parts["left"], parts["right"], parts["closed"])
    return pd.Index(parts["data"], tupleize_cols=False)


def _backed(kind: str, *_: Any, state: tuple[Any, ...]) -> Any:
    """A Categorical, or an array of times or of text."""
    dtype, values = state[:2]
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(values, dtype=dtype)
    return values


def _arrow_text(parts: tuple[Any, ...]) -> np.ndarray:
    kind, length, n_missing, start, (_, ends, text), *_ = parts
    if kind != "large_string" or n_missing:
        raise Foreign("an Arrow array")
    bounds = np.frombuffer(ends, "<i8")[start : start + length + 1].tolist()
    return object_array([text[a:b].decode() for a, b in pairwise(bounds)], length)


def _zone(kind: Any, method: str, key: str, *_: Any) -> str:
    if (kind, method) != ("ZoneInfo", "_unpickle"):
        raise Foreign(f"the method {method}")
    return key


def _first(value: Any, *_: Any, **__: Any) -> Any:
    return value


# Globals that are only passed to a maker, which tells them by name.
_NAMES = {
    f"{package}.{name}": name
    for package, names in {
        "numpy": "ndarray",
        "zoneinfo": "ZoneInfo",
        "pandas": "Index RangeIndex IntervalIndex CategoricalIndex DatetimeIndex TimedeltaIndex "
        "DatetimeArray TimedeltaArray StringArray",
    }.items()
    for name in names.split()
}
_MAKERS: Makers = {
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    "builtins.range": short_range,
    "builtins.slice": slice,
    "builtins.bytearray": lambda data=b"": data,
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "collections.OrderedDict": lambda *items: dict(items),
    "cloudpickle.subimport": _harmless,
    "decimal.Decimal": Decimal,
    **{f"datetime.{name}": getattr(dt, name) for name in ("date", "time", "datetime")},
    "datetime.timedelta": dt.timedelta,
    "datetime.timezone": dt.timezone,
    "builtins.getattr()": _zone,
    "pytz._p": _first,
    "pytz._UTC": lambda: dt.UTC,
    "pytz.FixedOffset": lambda minutes: dt.timezone(dt.timedelta(minutes=minutes)),
    "dateutil.tzutc": lambda: dt.UTC,
    "dateutil.tzoffset": lambda state: dt.timezone(state["_offset"]),
    "dateutil.tzfile": lambda _, path: path.rpartition("zoneinfo/")[2],
    "uuid.UUID": lambda state: UUID(int=state["int"]),
    "collections.Counter": Counter,
    "numpy.dtype": _dtype,
    "numpy._reconstruct": _reconstructed,
    "numpy._frombuffer": _array,
    "numpy.scalar": lambda dtype, data: np.frombuffer(data, dtype)[0],
    "pandas.Interval": pd.Interval,
    "pandas._unpickle_timestamp": lambda value, _, zone, unit: timestamp(
        np.datetime64(value, _UNITS[unit]), zone
    ),
    "pandas._timedelta_unpickle": lambda t, unit: pd.Timedelta(np.timedelta64(t, _UNITS[unit])),
    "pandas.Period": lambda _, freq, ordinal: pd.Period(ordinal=ordinal, freq=freq),
    **{f"pandas.{name}": getattr(pd.offsets, name) for name in _FREQUENCIES},
    **{f"pandas.{name}nat_unpickle": lambda *_: pd.NaT for name in ("_", "__")},
    **{f"pandas._new_{name}Index": _index for name in ("", "Interval", "Datetime")},
    "pandas.__pyx_unpickle_NDArrayBacked": _backed,
    "pandas.CategoricalDtype": lambda state: pd.CategoricalDtype(**state),
    "pandas.StringDtype": lambda *_, **__: None,
    "pandas.ArrowStringArray": lambda state: state["_pa_array"],
    "pandas.SingleBlockManager": lambda state: pd.Series(state[1][0], state[0][0]),
    "pandas.Series": lambda state: state["_mgr"],
    "pyarrow._restore_array": _arrow_text,
    "pyarrow.type_for_alias": _first,
    "pyarrow.py_buffer": _first,
}


# What the user trusts


def _checked_code(*parts: Any) -> CodeType:
    """Bytecode of another Python would crash this one. Its instructions do not line up here."""
    bytecode = next(part for part in parts if isinstance(part, bytes))
    try:
        dis.dis(bytecode, file=(listed := io.StringIO()))
        read = [word for word in listed.getvalue().split() if word in dis.opmap]
    except (IndexError, KeyError):
        read = []
    if "RESUME" not in read or read != [dis.opname[code] for code in bytecode[::2] if code]:
        raise pickle.UnpicklingError("it is a function of another version of Python")
    return CodeType(*parts)


def trusted_loads(pickled: bytes, replaced: Makers | None = None) -> Any:
    """Unpickle anything, with other functions in the place of those that are ``replaced``."""

    class Reader(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found, key = super().find_class(module, name), f"{module.partition('.')[0]}.{name}"
            if key == "cloudpickle._builtin_type":
                return lambda kind: _checked_code if kind == "CodeType" else found(kind)
            return (replaced or {}).get(key, found)

    return Reader(io.BytesIO(pickled)).load()
