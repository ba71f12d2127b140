"""Data in pieces, and running a function over them.

Results are always combined in the order of the pieces, so they are the same on any number
of threads.
"""

from __future__ import annotations

import operator
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any, Generic, TypeVar

from threadpoolctl import ThreadpoolController

from mvglm.errors import needs_rows

T = TypeVar("T")
R = TypeVar("R")


class Parts(ABC, Generic[T]):
    """A sequence of pieces, in memory or on a cluster."""

    in_memory: bool

    @abstractmethod
    def expand(self, function: Callable[[T], Iterable[R]]) -> Parts[R]:
        """Replace each piece by any number of new ones, which stay where the data are."""

    @abstractmethod
    def total(self, function: Callable[[T], R], add: Callable[[R, R], R] = operator.add) -> R:
        """Add up the function's values; there must be a piece."""

    @abstractmethod
    def first(self, function: Callable[[T], R]) -> R:
        """The function's value on the first piece."""

    def collect(self, function: Callable[[T], R]) -> list[R]:
        """The function's value on each piece."""
        return self.total(lambda piece: [function(piece)], operator.add)

    def with_threads(self, worthwhile: bool) -> Parts[T]:
        """The same pieces, shared among threads if there is enough work."""
        return self


class InMemory(Parts[T]):
    """Pieces in this process. They can use as many threads as BLAS was allowed."""

    in_memory = True

    def __init__(self, pieces: Iterable[T], threaded: bool = False) -> None:
        self.pieces = list(pieces)
        self.threaded = threaded

    def with_threads(self, worthwhile: bool) -> InMemory[T]:
        return InMemory(self.pieces, worthwhile)

    def expand(self, function: Callable[[T], Iterable[R]]) -> InMemory[R]:
        with single_threaded_blas() as threads:
            groups = self._map(lambda piece: list(function(piece)), threads)
            return InMemory((new for group in groups for new in group), self.threaded)

    def total(self, function: Callable[[T], R], add: Callable[[R, R], R] = operator.add) -> R:
        with single_threaded_blas() as threads:
            return reduce(add, self._map(function, threads))

    def first(self, function: Callable[[T], R]) -> R:
        return function(self.pieces[0])

    def _map(self, function: Callable[[T], R], threads: int) -> Iterator[R]:
        if not self.threaded or threads == 1 or len(self.pieces) == 1:
            return map(function, self.pieces)
        return _threaded_map(function, self.pieces, threads)


class NoRows(Parts[Any]):
    """Stands for the data of a fit that was stored without them, and refuses to be read."""

    in_memory = True

    def expand(self, function: Callable[[Any], Iterable[R]]) -> NoRows:
        return self

    def total(self, function: Callable[[Any], R], add: Callable[[R, R], R] = operator.add) -> R:
        raise needs_rows()

    def first(self, function: Callable[[Any], R]) -> R:
        raise needs_rows()


def _threaded_map(function: Callable[[T], R], pieces: list[T], threads: int) -> Iterator[R]:
    """Few tasks wait at a time, which bounds memory and lets an interrupt end the work."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[R]] = deque()
        for piece in pieces:
            waiting.append(pool.submit(function, piece))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """The limit is global to the process, so nested and concurrent users share one."""

    lock = threading.Lock()
    users = 0
    threads = 1
    limiter: Any = None


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had: those are ours to use."""
    with _BlasLimit.lock:
        if _BlasLimit.users == 0:
            counts = [library.num_threads for library in _blas().lib_controllers]
            _BlasLimit.threads = min(counts, default=1)
            _BlasLimit.limiter = _blas().limit(limits=1)
        _BlasLimit.users += 1
    try:
        yield _BlasLimit.threads
    finally:
        with _BlasLimit.lock:
            _BlasLimit.users -= 1
            if _BlasLimit.users == 0:
                _BlasLimit.limiter.restore_original_limits()
