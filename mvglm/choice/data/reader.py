"""From a partition's columns to checked sets. The readers hold no data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.naming import Naming
from mvglm.choice.data.opt_out import EmptyCells
from mvglm.choice.data.sets import Sets, as_flag, group_rows
from mvglm.core.parts import Parts
from mvglm.data import text
from mvglm.data.factor import Factor, Weighted, sorted_levels
from mvglm.data.screening import RequiredValues, numeric_column, weight_column
from mvglm.data.table import MAY_BE_EMPTY, Table, as_labels
from mvglm.errors import DataError, listing


def is_opt_out(table: Table) -> Array:
    """Which rows are the opt-out's."""
    if MAY_BE_EMPTY in table:
        return np.asarray(table[MAY_BE_EMPTY])
    return np.zeros(len(table), dtype=bool)


@dataclass(frozen=True)
class RowReader:
    """Gives rows their alternatives, and the opt-out's its gaps."""

    naming: Naming
    cells: EmptyCells
    columns: Sequence[str]  # those that the opt-out may leave empty

    def read(self, table: Table) -> Table:
        table = self.naming.named(table)
        if self.naming.opt_out is None:
            return table
        return self.cells.cleared(table, self.naming.case, self.columns)

    def required(self, factors: Iterable[Factor], others: Iterable[str]) -> RequiredValues:
        optional = [name for name in self.columns if name not in self.cells.copied]
        return replace(RequiredValues.of(factors, others), optional=optional)

    def teaching(self, factor: Factor, part: Weighted) -> Weighted:
        """The rows that a factor learns from: the opt-out's only if it has values of its own."""
        if {*self.cells.empty, *self.cells.copied}.issuperset(factor.columns):
            return part.take(~is_opt_out(part.table))
        empty = factor.empty_rows(part.table)
        return part if empty is None else part.take(~empty)


@dataclass(frozen=True)
class SetReader:
    """Groups rows into sets, and reads each one's weights and response."""

    naming: Naming
    alternatives: list[Any]
    response: Factor
    ranked: bool
    roles: Mapping[str, str]
    needs: RequiredValues | None = None  # if some row lacks a value
    by_name: bool | None = None  # whether the response names the choice; by default the sets show

    def grouped(self, table: Table) -> list[Sets]:
        alt = as_labels(table[self.naming.alt]).codes_in(self.alternatives)
        return [group_rows(table, self.naming.case, alt, self.alternatives)]

    def are_complete(self, sets: Sets) -> Array:
        if self.needs is None:
            return np.ones(len(sets), dtype=bool)
        return sets.count(~self.needs.complete(sets.table)) == 0

    def counted(self, sets: Sets) -> Iterator[Sets]:
        """The complete sets that stand for somebody, with their weights."""
        sets = sets if self.needs is None else sets.keep(self.are_complete(sets))
        if len(sets) and len(sets := self._weighted(sets)):
            yield sets

    def ordered(self, sets: Sets) -> list[Sets]:
        """With the chosen or best row of each first."""
        return [self._by_rank(sets) if self.ranked else self._by_choice(sets)]

    def as_observed(self, sets: Sets) -> Sets:
        """Complete sets, weighted and ordered."""
        if not len(sets := self._weighted(sets)):
            raise no_weight()
        return self.ordered(sets)[0]

    def with_coding(self, parts: Parts[Sets]) -> SetReader:
        """Settle what the response is, as one partition may be too small to show it."""
        if self.ranked or parts.in_memory:
            return self
        found = parts.total(self.answers, lambda a, b: (a[0] | b[0], a[1] or b[1]))
        return replace(self, by_name=self._is_by_name(*found))

    def answers(self, sets: Sets) -> tuple[set[Any], bool]:
        """The values of the response, and whether they differ within some set."""
        labels = as_labels(self.response.values(sets.table))
        return set(labels.used()), bool(sets.varies(labels.codes).any())

    def _is_by_name(self, seen: set[Any], varies: bool) -> bool:
        name, flags = self.response.name, None not in map(as_flag, seen)
        if not (self.naming.labelled or flags or varies):
            raise DataError(
                f"The response {name!r} seems to name the chosen alternative. Pass alt= with the "
                "column of those names, or make the response 1 in the chosen row and 0 elsewhere."
            )
        # Flags differ within a set, so 0 and 1 that never do are the labels of two alternatives.
        named = self.naming.labelled and seen <= set(self.alternatives) and not varies
        if not (named or flags):
            text.check_numbers_as_text(name, sorted_levels(seen))
            raise DataError(
                f"The response {name!r} must be 1 or True for the chosen row and 0 or False for "
                f"the others, but it has {listing(sorted_levels(seen))}. For ranks use "
                "RankOrderedLogit."
            )
        return named and (len(seen) > 1 or not flags)

    def _weighted(self, sets: Sets) -> Sets:
        found = {}
        for role, kind in (("freq_weights", "counts"), ("weights", "weights")):
            if role in self.roles:
                values = weight_column(sets.table, self.roles[role], kind)
                if (varies := sets.varies(values)).any():
                    raise DataError(
                        f"{role}={self.roles[role].strip('<>')!r} differs within "
                        f"{sets.named(varies)}. Give every row of a set the same weight."
                    )
                found[role] = values[sets.starts]
        frequencies = found.get("freq_weights", sets.frequencies)
        sets = replace(sets, frequencies=frequencies, sampling=found.get("weights"))
        return sets.keep(sets.weights > 0)

    def _by_choice(self, sets: Sets) -> Sets:
        name, labels = self.response.name, as_labels(self.response.values(sets.table))
        seen, by_name = labels.used(), self.by_name
        if self._is_by_name(*self.answers(sets)) if by_name is None else by_name:
            chosen = labels.codes_in(self.alternatives) == sets.alt
        else:
            chosen = np.array(list(map(as_flag, seen)), float)[labels.codes_in(seen)]
        count = sets.count(chosen)
        faults = [
            f"{fault} in {sets.named(marked)}"
            for fault, marked in (("no choice", count == 0), ("more than one", count > 1))
            if marked.any()
        ]
        if faults:
            ids = " If cases are numbered within people, pass both: case=['person', 'task']."
            raise DataError(
                f"Each set needs exactly one chosen row, but {name!r} marks "
                f"{' and '.join(faults)}. Correct those sets, or drop them."
                + (ids if count.max() > 1 and not self.naming.labelled else "")
            )
        return sets.ordered_by(chosen == 0)

    def _by_rank(self, sets: Sets) -> Sets:
        name, values = self.response.name, self.response.values(sets.table)
        ranks = numeric_column(Table({name: values}, len(sets.table)), name, "ranks")
        given = ~np.isnan(ranks)
        depth = sets.count(given).astype(np.intp)
        order = np.lexsort((ranks, sets.set_of_row))
        tied = np.append(False, (np.diff(ranks[order]) == 0) & (np.diff(sets.set_of_row) == 0))
        skipped = sets.count(given & (ranks > depth[sets.set_of_row])) > 0
        for marked, fault, remedy in (
            (sets.count(ranks < 1) > 0, "a rank below 1", "1 is the best; leave the unranked NaN."),
            (sets.count(tied) > 0, "tied ranks", "Break the ties, or set ties for last to NaN."),
            (depth == 0, "no rank", "Drop those sets."),
            (
                skipped & (depth < sets.sizes),
                "both a skipped rank and a missing one",
                "A missing rank means below all others, so fill it in or renumber.",
            ),
        ):
            if marked.any():
                raise DataError(f"{name!r} has {fault} in {sets.named(marked)}. {remedy}")
        return replace(sets.ordered_by(ranks), depth=depth)


def no_weight() -> DataError:
    return DataError("Every count or weight is zero, so there is nothing to fit.")
