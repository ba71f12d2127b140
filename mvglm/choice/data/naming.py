"""Which alternative each row is: by its label or by its place in the set, and the opt-out."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.data.sets import as_flag, sorted_codes
from mvglm.core.parts import Parts
from mvglm.data.factor import sorted_levels
from mvglm.data.source import FrameSource, Source
from mvglm.data.table import MAY_BE_EMPTY, Labels, Table, as_labels, with_level
from mvglm.errors import DataError, ModelError, listing, plain, suggestion

NUMBERS = "<alt>"  # the column that is made for alternatives without labels
OPT_OUT = "opt_out"  # the label of an opt-out that has none of its own


def opt_out_column(source: Source, given: Any, labelled: bool) -> str | None:
    """The column that ``opt_out=`` may mean. `Naming.learn` decides if it is also a label."""
    if given is None:
        return None
    if isinstance(given, bool | np.bool_):
        raise ModelError(
            f"opt_out={given!r} does not say which rows are the opt-out. Give its label in alt=, "
            "or a column that is True in its rows."
        )
    if pd.api.types.is_list_like(given) or source.is_vector(given):
        if isinstance(given, list | tuple | set) and not source.is_vector(list(given)):
            raise ModelError(
                f"opt_out={given!r} must be one label, one column, or a value for each row."
            )
        name = getattr(given, "name", None)
        in_frame = isinstance(source, FrameSource) and name in list(source.frame.columns)
        if in_frame and given.equals(source.frame[name]):  # type: ignore[attr-defined]
            return str(name)
        return source.column_for("opt_out", given)
    if str(given) in source.names:
        return str(given)
    if not labelled:
        raise DataError(
            f"opt_out={given!r} is not a column, and without alt= there are no labels. Pass the "
            "column that is True in the opt-out's rows, or a condition such as "
            f"data['brand'] == {given!r}."
        )
    return None


@dataclass(frozen=True)
class Naming:
    """How rows are told apart. Its fields are plain values."""

    case: Sequence[str]
    alt: str
    labelled: bool
    opt_out: Any = None  # its label
    column: str | None = None  # True in its rows
    is_boolean: bool = False  # or else that column holds 0 and 1

    def learn(self, tables: Parts[Table], given: Any) -> Naming:
        """With the opt-out that ``given`` declares."""
        if given is None:
            return self
        kinds = tables.total(partial(_kinds, self), operator.or_)
        labels = {label for label, _ in kinds} - {None}
        is_name = pd.api.types.is_scalar(given)
        typed = [one for one in labels if one == given or str(one) == str(given)] if is_name else []
        if self.column is None and not typed:
            raise ModelError(
                f"opt_out={plain(given)!r} is neither a label of {self.alt.strip('<>')!r} nor a "
                f"column. {suggestion(given, sorted_levels(labels))}"
            )
        marked = {label for label, flag in kinds if as_flag(flag) == 1}
        others = {label for label, flag in kinds if as_flag(flag) != 1}
        if typed and (marked != {typed[0]} or typed[0] in others):
            return replace(self, opt_out=typed[0], column=None)
        flags = {flag for _, flag in kinds}
        self._check_flags(flags)
        if not marked:
            raise DataError(f"opt_out= marks no row: {self._shown!r} is never True.")
        if not others:
            raise DataError(f"opt_out= marks every row: {self._shown!r} is always True.")
        own = list(marked - {None})
        label = own[0] if len(own) == 1 and own[0] not in others else OPT_OUT
        if label in others:
            raise DataError(
                f"{self._shown!r} is not True in every row of the alternative {label!r}. Make the "
                "two columns agree."
            )
        return replace(self, opt_out=label, is_boolean=any(type(flag) is bool for flag in flags))

    @property
    def _shown(self) -> str:
        return str(self.column).strip("<>")

    def _check_flags(self, flags: set[Any]) -> None:
        if others := [flag for flag in flags - {None} if as_flag(flag) is None]:
            raise DataError(
                f"opt_out= must be True or 1 in the opt-out's rows and False or 0 in the others, "
                f"but {self._shown!r} has {listing(sorted_levels(others), 4)}. Pass a condition, "
                f"such as data[{self._shown!r}] == {sorted_levels(others)[-1]!r}."
            )
        if None in flags and 0 in map(as_flag, flags):  # with only 1 and gaps, a gap means no
            raise DataError(
                f"{self._shown!r} is missing in some rows, so it is not known whether they are the "
                "opt-out. Fill it in, as with .fillna(False)."
            )

    def flags(self, marked: Array) -> Array:
        """The opt-out's column for these rows, in the type that the data had."""
        return marked if self.is_boolean else marked.astype(int)

    def named(self, table: Table) -> Table:
        """The rows with their alternatives, and with `MAY_BE_EMPTY` in those of the opt-out."""
        if self.labelled and self.opt_out is None:
            return table
        whole, marked = table.whole(), np.zeros(table.full_length, dtype=bool)
        if self.column is not None and self.column in table:
            flags = as_labels(table[self.column])
            self._check_flags({*flags.used(), *[None] * bool((flags.codes < 0).any())})
            is_set = np.array([*(as_flag(flag) == 1 for flag in flags.levels), False])
            marked[table.positions] = is_set[flags.codes]
        columns: dict[str, Any] = {}
        if self.labelled:
            labels = as_labels(whole[self.alt])
            named = labels.codes_in([self.opt_out]) == 0
            if (marked & ~named).any():
                columns[self.alt] = with_level(labels, marked, self.opt_out)
            marked |= named
        else:
            columns[self.alt] = table.scattered(self._numbers(table, marked[table.positions]))
        if self.opt_out is not None:
            columns[MAY_BE_EMPTY] = marked
        if self.column is not None and self.column not in table:  # a term may use it
            flag = Labels(marked.astype(np.int16), [False, True])
            columns[self.column] = flag if self.is_boolean else marked.astype(np.int64)
        return table.joined(columns)

    def _numbers(self, table: Table, marked: Array) -> Labels:
        """1, 2, ... in the order of each set's rows, passing over the opt-out."""
        sets, codes = sorted_codes(table, self.case, "case")[0], np.zeros(len(table), np.int64)
        others = np.flatnonzero(~marked)
        sizes = np.bincount(sets[others])
        in_order = others[np.argsort(sets[others], kind="stable")]
        codes[in_order] = np.arange(len(others)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        codes[marked] = most = int(sizes.max(initial=0))
        return Labels(codes, [*range(1, most + 1), OPT_OUT])


def _kinds(naming: Naming, table: Table) -> set[tuple[Any, Any]]:
    """The pairs of a label and a flag that occur; None stands for a gap."""
    names = naming.alt if naming.labelled else None, naming.column
    nothing = Labels(np.full(len(table), -1), [])
    labels, flags = (nothing if name is None else as_labels(table[name]) for name in names)
    span = len(flags.levels) + 1
    pairs = np.unique((labels.codes.astype(np.int64) + 1) * span + flags.codes + 1)
    of_label, of_flag = [None, *labels.levels], [None, *flags.levels]
    return {(of_label[pair // span], of_flag[pair % span]) for pair in pairs.tolist()}
