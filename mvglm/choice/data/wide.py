"""From a row a choice situation to a row an alternative."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mvglm.data.labels import label_list
from mvglm.data.source import FrameSource, as_frame, with_levels
from mvglm.data.table import as_labels
from mvglm.errors import DataError, listing


def wide_to_long(
    data: Any,
    choice: str | None,
    alternatives: Sequence[Any],
    *,
    attributes: Mapping[str, Mapping[Any, str]] | None = None,
    available: str | None = None,
    case: str | None = None,
    sep: str = "_",
) -> pd.DataFrame:
    """Reshape choice data from a row a situation to a row an alternative.

    Columns such as ``price_bus`` or ``bus_price`` become one column ``price``. Other columns
    are repeated for each alternative.

    Parameters
    ----------
    data : DataFrame
    choice : str or None
        The column that names the chosen alternative; None for rankings or new data.
    alternatives : list
        Their labels, in order.
    attributes : dict, optional
        For columns named otherwise: ``{"price": {"bus": "fare", "car": "fuel"}}``. A number in
        place of a column name, such as 0, is that alternative's value in every row.
    available : str, optional
        An attribute that is 0 or False where the alternative was not on offer. Those rows are
        left out.
    case : str, optional
        The column that identifies a situation; by default they are numbered from 1.
    sep : str
        What stands between an attribute and an alternative in a column's name.

    Returns
    -------
    DataFrame
        With the columns ``case`` (or the one named), ``alt``, ``chosen``, and the rest.
    """
    named = [column for by_label in (attributes or {}).values() for column in by_label.values()]
    frame = with_levels(as_frame(data).rename(columns=str), [choice, case, *named])
    frame = frame.reset_index(drop=True)
    source, labels = FrameSource(frame), label_list("alternatives", alternatives)
    if any(pd.isna(label) is True for label in labels):
        raise DataError("alternatives has a missing value. Leave it out, as with .dropna().")
    for option, name in (("choice", choice), ("case", case)):
        if name is not None:
            source.require(name, f"{option}={name!r}")
    stems = _stems([c for c in frame if c not in (choice, case)], labels, sep, attributes or {})
    used = {column for columns in stems.values() for column in columns.values()}
    others = [column for column in frame if column not in used and column != choice]
    made = [*(["case"] if case is None else []), "alt", *(["chosen"] if choice else []), *stems]
    if clashes := [name for name in made if name in others]:
        raise DataError(
            f"The data already have a column {listing(clashes)}, which the long form needs. "
            "Rename it, or if it identifies the situations, pass case=."
        )
    rows = np.repeat(np.arange(len(frame)), len(labels))
    codes = np.tile(np.arange(len(labels)), len(frame))
    long = pd.DataFrame({case or "case": rows + 1 if case is None else frame[case].array[rows]})
    long["alt"] = pd.Categorical.from_codes(codes, labels)
    if choice is not None:
        long["chosen"] = _chosen(source, choice, labels)[rows] - codes
        long["chosen"] = (long["chosen"] == 0).astype(int).where(long["chosen"].notna())
    for stem, columns in stems.items():
        if absent := [label for label in labels if label not in columns]:
            raise DataError(
                f"The attribute {stem!r} has no column for {listing(absent)}. Add one, or give a "
                f"value: attributes={{{stem!r}: {{{absent[0]!r}: 0}}}}."
            )
        parts = [
            frame[source.require(c, "attributes=")]
            if isinstance(c, str)
            else pd.Series(c, frame.index)
            for c in (columns[label] for label in labels)
        ]
        long[stem] = pd.concat(parts, ignore_index=True).array[codes * len(frame) + rows]
    repeated = frame[[column for column in others if column != case]].iloc[rows]
    long = pd.concat([long, repeated.reset_index(drop=True)], axis=1)
    if available is not None:
        FrameSource(long).require(available, f"available={available!r}")
        offered = long.pop(available)
        if not offered.isin([0, 1, False, True]).all():
            raise DataError(
                f"available={available!r} must be 1 or 0, or True or False, in every row."
            )
        long = long[offered.astype(bool)].reset_index(drop=True)
    return long


def _spellings(label: Any) -> list[str]:
    """How a label may be written. A whole number is a float in SPSS, or beside a missing value."""
    whole = type(label) in (int, float) and label % 1 == 0
    return [f"{int(label)}", f"{int(label)}.0"] if whole else [str(label)]


def _stems(
    columns: list[str], labels: list[Any], sep: str, given: Mapping[str, Mapping[Any, Any]]
) -> dict[str, dict[Any, Any]]:
    """The column of each attribute for each alternative."""
    stems: dict[str, dict[Any, Any]] = {}
    named = {column for by_label in given.values() for column in by_label.values()}
    spelt = {spelling: label for label in labels for spelling in _spellings(label)}
    longest_first = sorted(spelt, key=len, reverse=True)
    for column in (c for c in columns if c not in named):
        for spelling in longest_first:
            stem = column.removesuffix(f"{sep}{spelling}")
            stem = column.removeprefix(f"{spelling}{sep}") if stem == column else stem
            if stem and stem != column:
                stems.setdefault(stem, {})[spelt[spelling]] = column
                break
    # A lone match, such as car_owner, describes the chooser.
    stems = {stem: found for stem, found in stems.items() if len(found) > 1 or stem in given}
    return stems | {stem: stems.get(stem, {}) | dict(found) for stem, found in given.items()}


def _chosen(source: FrameSource, choice: str, labels: list[Any]) -> Any:
    """Each situation's chosen alternative, as a position; NaN if it is missing."""
    column = as_labels(source.table([choice])[choice])
    spelt = {s: position for position, label in enumerate(labels) for s in _spellings(label)}
    place = {level: spelt[s] for level in column.levels for s in _spellings(level) if s in spelt}
    if unknown := [label for label in column.used() if label not in place]:
        raise DataError(
            f"{choice!r} has {listing(unknown)}, which is not among the alternatives "
            f"{listing(labels, 12)}. Add or correct it."
        )
    return np.array([*(place.get(level, -1) for level in column.levels), np.nan])[column.codes]
