"""The data of a choice model, from the user's frame to checked sets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.sets import Sets, alternatives_of, group_rows
from mvglm.core.parts import InMemory, NoRows, Parts
from mvglm.data import text
from mvglm.data.computed import captured_by, compute_stateless
from mvglm.data.expression import Scope
from mvglm.data.factor import Weighted, sorted_levels
from mvglm.data.factor_state import read_factor
from mvglm.data.formula import Formula, Term
from mvglm.data.labels import label_list
from mvglm.data.learnt import plain_fields
from mvglm.data.sample import Sample
from mvglm.data.screening import MissingCounts, RequiredValues, numeric_column, weight_column
from mvglm.data.source import FrameSource, Source
from mvglm.data.survey import check_rows_are_units, check_whole_sets
from mvglm.data.survey_design import SurveyDesign
from mvglm.data.table import Labels, Table, as_labels
from mvglm.errors import DataError, ModelError, check_option, counted, listing, needs_rows

_YES_NO = {"yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0, "y": 1.0, "n": 0.0}


class _Rows(NamedTuple):
    table: Table
    weights: Array


@dataclass(frozen=True)
class SetTotals:
    """What the sets of a fit add up to."""

    n_rows: int
    n_alternatives: int  # that some set offers
    sizes: list[int]  # those that occur, rising
    subjects: float
    weight: float
    comparisons: float  # the alternatives beyond the first, over all subjects
    n_cases: int
    n_dropped: int  # of those, for missing values

    @classmethod
    def of(cls, sets: Sets, n_dropped: int) -> Self:
        return cls(
            len(sets.alt),
            int(np.count_nonzero(np.bincount(sets.alt))),
            np.unique(sets.sizes).tolist(),
            float(sets.frequencies.sum()),
            float(sets.weights.sum()),
            float(sets.frequencies @ (sets.sizes - 1)),
            len(sets.cases),
            n_dropped,
        )


class ChoiceSample(Sample):
    """The alternatives, the factors and the sets of one model."""

    alternatives: list[Any]
    offered: Array  # which of them some set has
    alt_type: Labels  # how the data declared them
    totals: SetTotals
    _dropped_sets = ""  # by their ids

    def __init__(
        self,
        source: Source,
        variables: Mapping[str, Any],
        formulas: dict[str, Formula],
        *,
        case: Any,
        alt: Any,
        roles: Mapping[str, Any],
        alternatives: Any,
        missing: str,
        ranked: bool,
        ordinal: bool,
        design: SurveyDesign | None,
    ) -> None:
        """``roles`` names further columns, such as weights, whose gaps also drop a set.

        ``formulas`` has the main one under "", and any under "chooser" and "alt_specific".
        """
        if source.has_rows and not isinstance(source, FrameSource):
            raise DataError(
                "Choice models do not take a Dask DataFrame, because the rows of a choice set "
                "may lie in different partitions. Pass data.compute(), or a sample of whole cases."
            )
        check_option("missing", missing, ("drop", "raise"))
        if case is None or alt is None:
            raise ModelError(
                "A choice model needs long data, with case= naming the column of choice situations "
                "and alt= that of alternatives. mvglm.wide_to_long makes such data."
            )
        if len(formulas[""].response) != 1:
            raise ModelError("The response of a choice model is one column. Use long data.")
        scope = Scope(source, variables, formulas.values())
        self.formulas, self.ranked = formulas, ranked
        self.response = read_factor(formulas[""].response[0], scope)
        super().__init__(scope, list(formulas.values()), roles, design)
        several = isinstance(case, list | tuple) and not source.is_vector(case)
        ids = list(case) if several else [case]
        self.case = [source.column_for("case", one) for one in ids]
        self.alt = source.column_for("alt", alt)
        needed = [self.alt, *self.variables, *self.roles.values()]
        others = [*self.response.columns, *self.design_columns]
        self.columns = list(dict.fromkeys([*self.case, *needed, *others]))
        check_rows_are_units(design, "freq_weights" in self.roles)

        every = self.every_factor = [*self.factors, self.response]
        tables = compute_stateless(every, self._held())
        if self.has_rows:
            self._read_sets(tables.first(lambda table: table), alternatives, missing, ordinal)
        else:
            self._recall_sets()
        self.captured = captured_by(every, scope.first_rules)
        self.needs = RequiredValues.of(self.factors, filter(None, [self.alt, self.offset]))

    def _read_sets(self, table: Table, alternatives: Any, missing: str, ordinal: bool) -> None:
        labels, ranked = alternatives_of(table, self.alt), self.ranked
        if len(table) < table.full_length:
            check_whole_sets(table, self.case)
        self.alt_type = replace(labels, codes=labels.codes[:0], levels=[])
        self.alternatives = self._order(labels, alternatives, ordinal)
        sets = group_rows(table, self.case, labels.codes_in(self.alternatives), self.alternatives)
        needs = RequiredValues.of(
            self.factors if ranked else self.every_factor, [self.alt, *self.roles.values()]
        )
        self.missing_counts = needs.count_missing(table)
        self.missing_counts.check(missing)
        complete = sets.count(~needs.where_lacking(self.missing_counts).complete(sets.table)) == 0
        self._dropped_sets = sets.named(~complete)
        if not complete.any():
            raise DataError(
                f"Every choice set has a missing value ({self.missing_counts.by_column}). If an "
                "alternative was not available, delete its row."
            )
        sets = self.as_observed(sets.keep(complete))
        if (sets.sizes == 1).all():
            raise DataError(
                f"Every set of {listing(self.case)} has one row, so nothing was chosen over "
                "anything. Make wide data long with mvglm.wide_to_long."
            )
        rows = InMemory([Weighted(sets.table, sets.frequencies[sets.set_of_row])])
        count = len(self.alternatives)
        self.offered = np.bincount(sets.alt, minlength=count) > 0
        others = int(self.offered.sum()) - 1

        def copies(formula: int, term: Term) -> int:
            if formula:  # chooser or alt_specific, whose intercepts are the constants
                return others if term else 0
            return 1 if term else others

        self._sets = replace(sets, table=self.factors.learn(rows, copies).first(lambda w: w.table))
        if self.offset:
            numeric_column(sets.table, self.offset, "offsets")
        self.totals = SetTotals.of(sets, int((~complete).sum()))

    def as_observed(self, sets: Sets) -> Sets:
        """Complete sets with their weights, and the chosen or best row of each first."""
        sets = self._weighted(sets)
        return self._by_rank(sets) if self.ranked else self._by_choice(sets)

    def _recall_sets(self) -> None:
        stored = self.learnt["sets"]
        self.alternatives, self.offered = stored["alternatives"], stored["offered"]
        self.alt_type, self.totals = Labels(**stored["alt_type"]), SetTotals(**stored["totals"])
        self.missing_counts = MissingCounts(**stored["missing"])

    def plain_sets(self) -> dict[str, Any]:
        """What stands in for the sets in a saved fit."""
        return {
            "alternatives": self.alternatives,
            "offered": self.offered,
            "alt_type": plain_fields(self.alt_type),
            "totals": plain_fields(self.totals),
            "missing": plain_fields(self.missing_counts),
        }

    @property
    def sets(self) -> Sets:
        if not self.has_rows:
            raise needs_rows(instead="Predictions, shares and effects also take new data.")
        return self._sets

    def blocks(self, build: Callable[[], Parts[Any]]) -> Parts[Any]:
        """Blocks of the sets, or if there are none what refuses to be read."""
        return build() if self.has_rows else NoRows()

    @cached_property
    def chosen(self) -> Array:
        """How many subjects chose each alternative, or ranked it first."""
        sets = self.sets
        return np.bincount(sets.alt[sets.starts], sets.frequencies, len(self.alternatives))

    @property
    def dropped(self) -> str:
        """The sets that missing values cost, in words. A saved fit does not have their ids."""
        if not (count := self.totals.n_dropped):
            return ""
        return (
            f"Dropped {self._dropped_sets or counted(count, 'set')} of {self.totals.n_cases:,}, "
            f"whole, for missing values ({self.missing_counts.by_column})."
        )

    @property
    def fitted_rows(self) -> Parts[_Rows]:
        return InMemory([_Rows(self.sets.table, self.sets.weights[self.sets.set_of_row])])

    def _order(self, labels: Labels, given: Any, ordinal: bool) -> list[Any]:
        seen = labels.used()
        if given is not None:
            given = label_list("alternatives", given)
            if unlisted := sorted_levels(set(seen) - set(given)):
                raise DataError(
                    f"{self.alt!r} has {listing(unlisted)}, which alternatives= does not list "
                    f"({listing(given, 12)}). Add or correct them, or drop those rows."
                )
            return given
        numeric = not labels.declared and all(isinstance(v, int | float) for v in seen)
        if ordinal and not (labels.ordered or numeric):
            raise DataError(
                f"The order of the alternatives in {self.alt!r} is not given, and this model needs "
                f"it. Pass alternatives=[...] with {listing(sorted_levels(seen), 12)} in order, or "
                "make the column an ordered Categorical."
            )
        if labels.declared:
            return labels.levels if ordinal else seen  # an unused one still keeps others apart
        return sorted_levels(seen)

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
        if not sets.weights.any():
            raise DataError("Every count or weight is zero, so there is nothing to fit.")
        return sets.keep(sets.weights > 0)

    def _by_choice(self, sets: Sets) -> Sets:
        name, labels = self.response.name, as_labels(self.response.values(sets.table))
        seen = labels.used()
        words = [_YES_NO.get(v.strip().casefold()) if isinstance(v, str) else v for v in seen]
        flags = set(words) <= {0, 1}
        # Flags differ within a set, so 0 and 1 that never do are the labels of two alternatives.
        named = set(seen) <= set(self.alternatives) and not sets.varies(labels.codes).any()
        if named and (len(seen) > 1 or not flags):
            chosen = labels.codes_in(self.alternatives) == sets.alt
        elif flags:
            chosen = np.array(words, float)[labels.codes_in(seen)]
        else:
            text.check_numbers_as_text(name, seen)
            raise DataError(
                f"The response {name!r} must be 1 or True for the chosen row and 0 or False for "
                f"the others, but it has {listing(sorted_levels(seen))}. For ranks use "
                "RankOrderedLogit."
            )
        count = sets.count(chosen)
        faults = [
            f"{fault} in {sets.named(marked)}"
            for fault, marked in (("no choice", count == 0), ("more than one", count > 1))
            if marked.any()
        ]
        if faults:
            raise DataError(
                f"Each set needs exactly one chosen row, but {name!r} marks "
                f"{' and '.join(faults)}. Correct those sets, or drop them."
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
