"""The variables of a table of counts: which of their labels are totals, and the others' order."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.factor import sorted_levels
from mvglm.data.grades import check_column_order
from mvglm.data.source import clean
from mvglm.data.table import Labels, as_labels, as_series, patterns
from mvglm.errors import DataError, listing
from mvglm.regression.data.totals import is_beyond_chance, is_named, is_plainly_named, rounding_of


@dataclass
class Variable:
    """One of the variables that classify a table."""

    name: str
    values: pd.Series  # its label at each place along an axis
    typed: bool = False  # the user listed these values, for an array
    made_up: bool = False  # they are positions
    shuffled: bool = False  # they may be in the order of the counts, or of the raw data
    order: list[Any] | None = None  # the labels that the user listed, for a frame

    def labels(self) -> Labels:
        return as_labels(clean(self.values, self.name))


Axis: TypeAlias = list[Variable]


def without_totals(counts: Array, axes: list[Axis]) -> Array:
    """Drop the totals from the counts, and from the axes' variables."""
    for at, axis in enumerate(axes):
        for variable in reversed(axis):  # subtotals first, or they would count in the totals
            lines = np.moveaxis(counts, at, 0).reshape(counts.shape[at], -1)
            if (totals := _totals(variable, axis, lines)).any():
                counts = counts.compress(~totals, at)
                for one in axis:
                    one.values = one.values[~totals]
    return counts


def _totals(variable: Variable, axis: Axis, lines: Array) -> Array:
    """The places at which this variable's label stands for all the others."""
    labels, totals = variable.labels(), np.zeros(len(lines), bool)
    if len(used := labels.used()) < 2:
        return totals
    sizes = np.bincount(labels.codes + 1, np.nansum(lines, axis=1), len(labels.levels) + 1)[1:]
    named = [code for code, label in enumerate(labels.levels) if is_plainly_named(label)]
    unlisted = set(used).difference(variable.order or ())
    for code in sorted({*named, int(sizes.argmax())}, key=sizes.__getitem__):
        if labels.levels[code] in unlisted:
            here = labels.codes == code
            others = [one.labels() for one in axis if one is not variable]
            own, parts = _with_parts(lines, others, here, ~here & ~totals)
            if _is_total(variable, labels, code, own, parts, int(np.count_nonzero(sizes)) - 1):
                totals |= here
    return totals


def _with_parts(
    lines: Array, others: list[Labels], here: Array, parts: Array
) -> tuple[Array, Array]:
    """The counts ``here``, and the sums of the ``parts`` that have the same other labels."""
    # A grand total has no other label, as in ("All", "") or ("Total", "Total").
    keys = [labels for labels in others if not all(map(is_plainly_named, labels[here].used()))]
    group = patterns(keys, len(lines))[0]
    sums = np.zeros((group.max() + 1, lines.shape[1]))
    np.add.at(sums, group[parts], np.nan_to_num(lines[parts]))
    paired = here & (np.bincount(group, parts)[group] > 0)
    known = ~np.isnan(lines[paired])
    return lines[paired][known], sums[group[paired]][known]


def _is_total(
    variable: Variable, labels: Labels, code: int, own: Array, parts: Array, n_parts: int
) -> bool:
    """A label is a total if its name and its counts both say so. If only one does, ask."""
    label, name = labels.levels[code], variable.name
    plainly, named = is_plainly_named(label), is_named(label)
    agrees = np.abs(own - parts) <= rounding_of(own, n_parts, named)
    is_sum = bool(len(own) and agrees.all())
    if plainly and is_sum:
        return True
    meant = (variable.typed or labels.declared) and not variable.made_up
    if_meant = f" If it is a real level, list it with the others in levels={{{name!r}: [...]}}."
    if variable.typed:
        if_meant = " If it is a real level, give it another label."
    # A few sums that are off among many that agree are slips of typing.
    if plainly and (not meant or (agrees & (own > 0)).sum() >= max(2, len(own) / 2)):
        found = "".join(f", with {own[i]:g} for {parts[i]:g}" for i in np.flatnonzero(~agrees)[:1])
        raise DataError(
            f"{label!r} in {name!r} looks like a total, but its counts are not the sum of the "
            f"others{found}. Correct the counts, or leave it out. pivot_table takes means unless "
            f"you pass aggfunc='sum'.{if_meant}"
        )
    if not is_sum or n_parts < 2:
        return False
    at_edge = code in (labels.codes[0], labels.codes[-1])
    counts = np.append(own, parts)
    if named or (not meant and is_beyond_chance(own, counts, n_parts <= 3, at_edge)):
        raise DataError(
            f"The counts of {label!r} in {name!r} are the sum of all the others, so it seems to be "
            f"a total, and every subject would count twice. Leave it out, or call it 'Total'."
            + if_meant
        )
    return False


def in_order(variable: Variable, axis: Axis) -> pd.Series:
    """The variable's labels, as an ordered Categorical where their order is the user's."""
    column = clean(variable.values, variable.name)
    labels, order = as_labels(column), variable.order
    if order is not None:
        if unlisted := sorted_levels(set(labels.used()) - set(order)):
            raise DataError(
                f"{variable.name!r} has {listing(unlisted)}, which levels= does not list "
                f"({listing(order, 12)}). Add or correct them."
            )
    elif variable.typed and not labels.declared:
        order = labels.used()
    elif isinstance(column, Labels) and not (labels.declared or variable.shuffled):
        order = _order_shown(labels, [one.labels() for one in axis if one is not variable])
    if order is None or not isinstance(column, Labels) or set(order) <= {False, True}:
        return as_series(column)
    return as_series(Labels(labels.codes_in(order), order, declared=True, ordered=True))


def _order_shown(labels: Labels, others: list[Labels]) -> list[Any] | None:
    """The one order that the labels have wherever the others stay the same, unless it is sorted.

    The order in which they first appear would not do: a crosstab leaves out empty rows.
    """
    known = labels.codes >= 0
    if not known.any():
        return None
    codes, line = labels.codes[known], patterns(others, len(labels))[0][known]
    longest = codes[line == np.bincount(line).argmax()]
    if len(longest) < len(labels.levels):
        return None
    place = np.empty(len(longest), int)
    place[longest] = np.arange(len(longest))
    if (pd.Series(place[codes]).groupby(line, sort=False).diff() < 0).any():
        return None
    order = [labels.levels[code] for code in longest]
    return order if _is_own_order(order) else None


def _is_own_order(labels: list[Any]) -> bool:
    """Whether labels stand in an order that sorting them as text does not explain."""
    if not all(isinstance(label, str) for label in labels):
        return True
    try:
        check_column_order(labels)
    except DataError:
        return False
    # That check lets any two pass, but "high" and "low" would give the slopes the wrong sign.
    return len(labels) > 2 or labels not in (sorted(labels), sorted(labels, key=str.casefold))
