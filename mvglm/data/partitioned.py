"""A Dask DataFrame as a source. Work goes to the partitions, and only results come back.

Nothing is kept on the workers between passes. So the data may exceed their memory, and a
worker that is lost takes nothing with it that the scheduler cannot compute again.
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

from mvglm.data.source import Source, read_columns
from mvglm.data.table import Table
from mvglm.errors import DataError
from mvglm.fitting.parts import Parts

T = TypeVar("T")
R = TypeVar("R")
_Step = Callable[[Any], Iterable[Any]]

_FAN_IN = 16  # results that one task adds up
_NOTHING = "The data have no rows with a positive count or weight, so there is nothing to fit."


class DaskSource(Source):
    """A Dask DataFrame."""

    def __init__(self, frame: Any) -> None:
        if not isinstance(frame, dd.DataFrame):
            raise DataError(f"data must be a Dask DataFrame, not a Dask {type(frame).__name__}.")
        self.lazy_frame = frame.copy()
        self.names = list(dict.fromkeys(map(str, frame.columns)))

    def read(self, names: Iterable[str]) -> Parts[Table]:
        names = list(names)
        used = self.lazy_frame[[label for label in self.lazy_frame.columns if str(label) in names]]
        return Partitions(used.to_delayed(), (partial(_table, names),))

    def is_vector(self, value: Any) -> bool:
        return isinstance(value, dd.Series)

    def add(self, name: str, values: Any, partial: bool = False) -> None:
        if not self.is_vector(values):
            raise DataError(
                f"With a Dask DataFrame, {name.strip('<>')} must be a column name or a Dask "
                f"Series, not {type(values).__name__}: the partitions cannot be matched to it."
            )
        self.lazy_frame = self.lazy_frame.assign(**{name: values})
        self.names = list(dict.fromkeys([*self.names, name]))


def _table(names: list[str], frame: pd.DataFrame) -> Iterator[Table]:
    if len(frame):
        yield Table(read_columns(frame, names), len(frame))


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
        for total in results[0].compute():
            return total
        raise DataError(_NOTHING)

    def first(self, function: Callable[[T], R]) -> R:
        work = _task(partial(_partition_first, self.steps, function))
        for frame in self.frames:
            for value in work(frame).compute():
                return value
        raise DataError(_NOTHING)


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


def _added(add: Callable[[R, R], R], *results: list[R]) -> list[R]:
    return _sum(add, chain.from_iterable(results))


def _sum(add: Callable[[R, R], R], values: Iterator[R]) -> list[R]:
    return [reduce(add, values, first) for first in islice(values, 1)]
