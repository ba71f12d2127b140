"""Giving a saved fit its rows again: finding its columns in a frame, and refusing other data."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from mvglm.data import fingerprint
from mvglm.data.groups import Groups, stored_groups
from mvglm.data.opening import is_lazy, open_source
from mvglm.data.screening import numeric_column
from mvglm.data.source import FrameSource, Source, as_frame
from mvglm.data.table import Labels, as_labels
from mvglm.errors import DataError, listing
from mvglm.storage.state import id_names

_OTHER = "data= must have the rows of the fit, in any order and with any that it dropped"


def joined(data: Any, state: dict[str, Any]) -> tuple[Source, dict[str, Groups]]:
    """The data as the fit's source, and any clusters and visits."""
    frame = data if is_lazy(data) else as_frame(data)
    names, (*each, together) = state["columns"], state["learnt"]["fingerprint"]["columns"]
    if (n_rows := state["learnt"]["fingerprint"]["n_rows"]) != len(frame):
        raise DataError(f"{_OTHER}. Those were {n_rows:,}, and these are {len(frame):,}.")
    # A column that the frame has gained must not take the place of a variable of the formula.
    hiding = [c for c in frame.columns if c in state["names"] and c not in names]
    frame = frame.drop(columns=hiding)
    for name, expected in zip(names, each, strict=True):
        frame = _with_column(frame, name, partial(_has_fingerprint, expected))
    source = open_source(frame)
    *found, found_together = fingerprint.of_columns(source.hold(names), names)
    if differing := [n.strip("<>") for n, a, b in zip(names, each, found, strict=True) if a != b]:
        raise DataError(
            f"{_OTHER}, but the values of {listing(differing)} differ. From a text file, read "
            "dates with parse_dates=, and labels such as '01' with dtype=str."
        )
    if found_together != together:
        raise DataError(f"{_OTHER}, but here the same values are combined in other rows.")
    ids = {}
    for role, name in id_names(state["fit"]).items():
        are_same = partial(_are_clusters, names, state["fit"]["learnt"][role])
        source = open_source(frame := _with_column(frame, name, are_same))
        if not are_same(source, name):
            raise DataError(f"{_OTHER}, but {name.strip('<>')!r} makes other {role}.")
        ids[role] = stored_groups(source, name)
    if isinstance(source, FrameSource):
        _restore_types(source, names, state["learnt"])
    return source, ids


def _restore_types(source: FrameSource, names: list[str], learnt: dict[str, Any]) -> None:
    """The fingerprint does not see whether numbers are labels, their order, or a float's length."""
    table = source.table(names)
    for name, column in table.columns.items():
        if name in learnt["fingerprint"]["labels"]:
            source.columns[name] = as_labels(column)
        elif isinstance(column, Labels):
            source.columns[name] = numeric_column(table, name, "numbers")
    for name, known in learnt["labelled"].items():
        if known["declared"]:
            source.columns[name] = Labels(**known).holding(as_labels(source.table([name])[name]))
    for factor in learnt["factors"].values():
        for name, dtype in factor["types"].items():
            source.columns[name] = source.table([name]).numbers(name).astype(dtype)


def _has_fingerprint(expected: str, source: Source, name: str) -> bool:
    return fingerprint.of_columns(source.read([name]), [name])[0] == expected


def _are_clusters(names: list[str], expected: str, source: Source, name: str) -> bool:
    return fingerprint.of_groups(source, names, stored_groups(source, name)) == expected


def _with_column(frame: Any, name: str, matches: Callable[[Source, str], bool]) -> Any:
    """Weights or ids that were given as values have no name, so they are known by their values."""
    if name in map(str, frame.columns):
        return frame
    is_level = name in (source := open_source(frame)).levels
    if is_level and matches(source, name):
        return frame
    for label in sorted(frame.columns, key=lambda label: label != name.strip("<>")):
        with suppress(DataError):  # a column that no model could read
            if matches(open_source(frame), str(label)):
                return frame.assign(**{name: frame[label]})
    if is_level:  # the caller says that its values differ
        return frame
    raise DataError(
        f"{_OTHER}, but no column has the values of {name.strip('<>')!r}. If they were given as an "
        "array or a Series, add them to the frame as a column."
    )
