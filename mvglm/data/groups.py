"""Cluster ids."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.source import FrameSource, Source
from mvglm.data.table import LONG, Column, Labels, Table, as_labels
from mvglm.data.text import check_ids
from mvglm.errors import DataError, counted, needs_rows

FEWEST_CLUSTERS = 5


class Groups(NamedTuple):
    """Cluster ids: a code for each row of the data, or none for a column of a Dask DataFrame."""

    name: str
    codes: Array | None
    crossed: "Groups | None" = None  # the second ids of two-way clusters

    @classmethod
    def of(cls, name: str, labels: Labels) -> "Groups":
        return cls(name, labels.codes.astype(np.int64))

    @property
    def ways(self) -> list["Groups"]:
        """Each set of ids on its own."""
        return [self._replace(crossed=None), *filter(None, [self.crossed])]

    def ids_in(self, table: Table) -> Array:
        """Of rows of the fit, which must all have one."""
        if self.codes is not None:
            ids = self.codes[table.positions]
            refuse_missing_ids(self.name, ids < 0)
            return ids
        labels = as_labels(table[self.name])
        refuse_missing_ids(self.name, labels.codes < 0)
        # Partitions number their labels differently, and one's 7 may be another's 7.0.
        whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in labels.levels)
        return pd.util.hash_array(np.array(list(map(str, whole)), object))[labels.codes]

    def cells(self) -> "Groups":
        """The rows that share both ids."""
        one, other = (np.asarray(way.codes) for way in self.ways)
        return Groups(self.name, one * (other.max() + 1) + other)


def read_groups(source: Source, groups: Any) -> Groups:
    """Cluster ids from a column name, a Series or an array."""
    if not source.has_rows:
        raise needs_rows("A new fit")
    is_pair = isinstance(groups, list | tuple) and len(groups) == 2
    if not isinstance(source, FrameSource):
        if is_pair:
            raise DataError("Two-way clusters need the data in memory. Pass data.compute().")
        return Groups(source.column_for("groups", groups), None)
    if isinstance(groups, pd.DataFrame) and groups.shape[1] == 2:
        groups, is_pair = [column for _, column in groups.items()], True
    elif isinstance(groups, np.ndarray) and groups.shape[1:] == (2,):
        groups, is_pair = list(groups.T), True
    if isinstance(groups, list | tuple) and not (is_pair or source.is_vector(list(groups))):
        if len(groups) == 1:
            return read_groups(source, groups[0])
        if all(isinstance(one, str) and one in source.names for one in groups):
            raise DataError("groups takes one column of ids, or two for two-way clusters.")
    if not is_pair:
        return Groups.of(*read_ids(source, "groups", groups))
    one, other = (Groups.of(*read_ids(source, f"groups[{i}]", groups[i])) for i in range(2))
    return one._replace(crossed=other)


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
        raise DataError(f"{option} must be one column of ids; only cov_kwds takes two.")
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
            "combine both columns into one id, or use a SurveyDesign. If these are all the "
            "groups, put them in the formula as a factor, and leave out cov_type."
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
