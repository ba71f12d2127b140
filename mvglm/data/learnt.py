"""What was learnt from the rows, kept so that a saved fit can do without them.

Code that reads the rows for a total does so through `Learnt.recall`. A saved fit stores the
answers, and on opening the same code runs again and finds them.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

T = TypeVar("T")

MOST_LISTED = 30


class Learnt(dict[str, Any]):
    """Plain values by name. They go into files: none may hold a row, and no name may change."""

    def recall(self, name: str, learn: Callable[[], T]) -> T:
        """The value that is known, or else learnt now."""
        if name not in self:
            self[name] = learn()
        return self[name]

    def record(self, name: str, kind: type[T], learn: Callable[[], T]) -> T:
        """The same for a dataclass of plain values, which is kept by the names of its fields."""
        return kind(**self.recall(name, lambda: plain_fields(learn())))


def plain_fields(record: Any) -> dict[str, Any]:
    """A dataclass as a dict, without copying its values."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def is_few(count: int, subjects: float) -> bool:
    """Whether so many labels or values may be stored. More could be ids, or one for each id."""
    return count < 8 or count <= min(MOST_LISTED, subjects / 2)
