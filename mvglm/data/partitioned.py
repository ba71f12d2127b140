"""A Dask DataFrame as a source. Work goes to the partitions, and only results come back.

Nothing is kept on the workers between passes. So the data may exceed their memory, and a
worker that is lost takes nothing with it that the scheduler cannot compute again. But the
files may change between passes, so each pass checks a fingerprint of what it reads.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, islice
from typing import Any, TypeVar

import dask
import dask.dataframe as dd
import pandas as pd

from mvglm.core.parts import Parts
from mvglm.data.source import Source, level_names, read_columns
from mvglm.data.table import Table, row_hashes
from mvglm.errors import DataError, listing

T = TypeVar("T")
R = TypeVar("R")
_Step = Callable[[Any], Iterable[Any]]

_MODULUS = 2**40  # of fingerprints; int64 holds the sum of millions of them
_FAN_IN = 16  # results that one task adds up
_NOTHING = "The data have no rows with a positive count or weight, so there is nothing to fit."


class DaskSource(Source):
    """A Dask DataFrame."""

    def __init__(self, frame: Any) -> None:
        if not isinstance(frame, dd.DataFrame):
            raise DataError(f"data must be a Dask DataFrame, not a Dask {type(frame).__name__}.")
        self.lazy_frame = frame.copy()
        self.levels = level_names(frame._meta)  # every partition comes with its index
        self.names = list(dict.fromkeys([*map(str, frame.columns), *self.levels]))
        # The model's columns, and their fingerprint.
        self._held: tuple[list[str], int] | None = None

    def _columns(self, names: list[str]) -> Any:
        return self.lazy_frame[[label for label in self.lazy_frame.columns if str(label) in names]]

    def hold(self, names: Iterable[str]) -> Parts[Table]:
        return self.read(names)

    def read(self, names: Iterable[str]) -> Parts[Table]:
        names = list(names)
        held = names if self._held is None else self._held[0]
        names = list(dict.fromkeys([*held, *names]))
        frames = self._columns(names).to_delayed()
        work = _task(partial(_fingerprints, [held, names]))
        of_held, of_all = zip(*dask.compute(*map(work, frames)), strict=True)
        # Dask may cut other columns into other partitions, so only the totals can be compared.
        self._held = self._held or (held, sum(of_held) % _MODULUS)
        _check_total(*self._held, sum(of_held))
        checked = _task(partial(_checked_table, names))
        return Partitions(list(map(checked, frames, of_all)), (iter,))

    def lazy_rows(self) -> Any:
        assert self._held is not None
        names, expected = self._held

        def fingerprint(frame: pd.DataFrame) -> pd.Series:
            return pd.Series(_fingerprints([names], frame))

        def checked(frame: pd.DataFrame, found: int) -> pd.DataFrame:
            _check_total(names, expected, int(found))
            return frame

        total = self._columns(names).map_partitions(fingerprint, meta=(None, "int64")).sum()
        return self.lazy_frame.map_partitions(checked, total, meta=self.lazy_frame._meta)

    def is_vector(self, value: Any) -> bool:
        return isinstance(value, dd.Series)

    def add(self, name: str, values: Any) -> None:
        if not self.is_vector(values):
            raise DataError(
                f"With a Dask DataFrame, {name.strip('<>')} must be a column name or a Dask "
                f"Series, not {type(values).__name__}: the partitions cannot be matched to it."
            )
        self.lazy_frame = self.lazy_frame.assign(**{name: values})
        self._note_added(name)


def _table(names: list[str], frame: pd.DataFrame) -> Table:
    return Table(read_columns(frame, names), len(frame))


def _fingerprint(table: Table, names: list[str]) -> int:
    """A sum over rows, as a shuffle need not deliver them in the same order twice."""
    return int(row_hashes(table, names).sum()) % _MODULUS


def _fingerprints(groups: list[list[str]], frame: pd.DataFrame) -> list[int]:
    """One for each group of columns. The last group has them all."""
    table = _table(groups[-1], frame)
    return [_fingerprint(table, names) for names in groups]


def _check_total(names: list[str], expected: int, found: int) -> None:
    if found % _MODULUS != expected:
        raise DataError(
            f"The values of {listing(name.strip('<>') for name in names)} in the Dask DataFrame "
            "are no longer those that the model read: its files have changed, or it is computed "
            "at random. Make the model again; data.persist() keeps the data from changing."
        )


def _checked_table(names: list[str], frame: pd.DataFrame, expected: int) -> list[Table]:
    table = _table(names, frame)
    _check_total(names, expected, _fingerprint(table, names))
    return [table] if len(table) else []


class Partitions(Parts[T]):
    """The pieces that a series of steps makes of each partition, anew on every pass."""

    in_memory = False

    def __init__(self, frames: Sequence[Any], steps: tuple[_Step, ...]) -> None:
        self.frames, self.steps = frames, steps

    def expand(self, function: Callable[[T], Iterable[R]]) -> Partitions[R]:
        return Partitions(self.frames, (*self.steps, function))

    def total(self, function: Callable[[T], R], add: Callable[[R, R], R] = operator.add) -> R:
        # A fixed tree, so that the sum does not depend on which worker finishes first.
        work = _task(partial(_partition_total, self.steps, function, add))
        combine = _task(partial(_added, add))
        results = [work(frame) for frame in self.frames]
        while len(results) > 1:
            results = [combine(*results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
        if found := results[0].compute():
            return found[0]
        raise DataError(_NOTHING)

    def first(self, function: Callable[[T], R]) -> R:
        work = _task(partial(_partition_first, self.steps, function))
        for frame in self.frames:
            if found := work(frame).compute():
                return found[0]
        raise DataError(_NOTHING)

    def lazy_frame(self, function: Callable[[T], Any]) -> Any:
        """The function's pandas results, as a Dask collection. The first shows their types."""
        meta = self.first(lambda piece: function(piece).iloc[:0].copy())
        work = _task(partial(_partition_frame, self.steps, function, meta))
        return dd.from_delayed(list(map(work, self.frames)), meta)


def _task(function: Callable[..., Any]) -> Any:
    return dask.delayed(function, pure=False, traverse=False)


def _pieces(steps: tuple[_Step, ...], frame: pd.DataFrame) -> Iterable[Any]:
    pieces: Iterable[Any] = [frame]
    for step in steps:
        pieces = chain.from_iterable(map(step, pieces))
    return pieces


# A partition may have no piece left, so results travel in lists of one or none.


def _partition_total(
    steps: tuple[_Step, ...], function: Callable[[Any], R], add: Callable[[R, R], R], frame: Any
) -> list[R]:
    return _sum(add, map(function, _pieces(steps, frame)))


def _partition_first(steps: tuple[_Step, ...], function: Callable[[Any], R], frame: Any) -> list[R]:
    return [function(piece) for piece in islice(_pieces(steps, frame), 1)]


def _partition_frame(
    steps: tuple[_Step, ...], function: Callable[[Any], Any], meta: Any, frame: Any
) -> Any:
    return pd.concat(list(map(function, _pieces(steps, frame))) or [meta])


def _added(add: Callable[[R, R], R], *results: list[R]) -> list[R]:
    return _sum(add, chain.from_iterable(results))


def _sum(add: Callable[[R, R], R], values: Iterator[R]) -> list[R]:
    return [reduce(add, values, first) for first in islice(values, 1)]
