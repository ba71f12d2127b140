"""Cluster ids."""

from typing import Any, NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.data.source import FrameSource, Source
from mvglm.data.table import LONG, Column, Labels, as_labels
from mvglm.data.text import check_ids
from mvglm.errors import DataError, counted, needs_rows

FEWEST_CLUSTERS = 5


class Groups(NamedTuple):
    """Cluster ids: a code for each row of the data, or none for a column of a Dask DataFrame."""

    name: str
    codes: Array | None

    @classmethod
    def of(cls, name: str, labels: Labels) -> "Groups":
        return cls(name, labels.codes.astype(np.int64))


def read_groups(source: Source, groups: Any) -> Groups:
    """Cluster ids from a column name, a Series or an array."""
    if not source.has_rows:
        raise needs_rows("A new fit")
    if not isinstance(source, FrameSource):
        return Groups(source.column_for("groups", groups), None)
    return Groups.of(*read_ids(source, "groups", groups))


def stored_groups(source: Source, name: str) -> Groups:
    """The column of a saved fit's ids, which no check may keep from opening."""
    if not isinstance(source, FrameSource):
        return read_groups(source, name)
    return Groups.of(name, as_labels(source.table([name])[name]))


def read_ids(source: FrameSource, option: str, given: Any) -> tuple[str, Labels]:
    """The name and the labels of an option that is a column name, a Series or an array."""
    if isinstance(given, str | int):
        name = source.column_for(option, given)
        column = source.table([name])[name]
    else:
        name = str(getattr(given, "name", None) or option)
        column = source.aligned(option, given, partial=True)
    if not isinstance(column, Labels) and column.ndim > 1:
        raise DataError(f"{option} must be one column of ids; two-way clustering is not offered.")
    return name, as_ids(name, column)


def as_ids(name: str, column: Column) -> Labels:
    """A column as labels, unless some would merge groups or split them."""
    labels = as_labels(column)
    if not labels.declared:
        check_ids(name, labels.used(), "If the ids are right, make the column a Categorical.")
    if (
        isinstance(column, np.ndarray)
        and column.dtype.kind == "f"
        and (np.abs(column) >= LONG).any()
    ):
        raise DataError(
            f"The ids {name!r} are floats too long to tell apart, so groups may have merged. Read "
            "them from the file as text, with dtype=str."
        )
    return labels


def check_cluster_count(name: str, count: int) -> None:
    """Refuse too few clusters for any test to hold its level."""
    if count < FEWEST_CLUSTERS:
        raise DataError(
            f"{name.strip('<>')!r} makes {counted(count, 'cluster')}, and cluster standard errors "
            f"need at least {FEWEST_CLUSTERS}. If the ids start again in each stratum or region, "
            "combine both columns into one id. If these are all the groups, put them in the "
            "formula as a factor, and leave out cov_type."
        )


def refuse_missing_ids(name: str, missing: Array) -> None:
    """Missing cluster ids must not become one more cluster."""
    if missing.any():
        raise DataError(
            f"The cluster ids {name!r} are missing in {counted(missing.sum(), 'row')} of the fit. "
            "Fill them in, or drop those rows."
        )


def lies_within(inner: Array, outer: Array) -> bool:
    """Whether rows that share the one code share the other."""
    parent = np.empty(inner.max() + 1, outer.dtype)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())
