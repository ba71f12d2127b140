"""The data of a choice model, from the user's frame to checked sets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.data.naming import NUMBERS, Naming, opt_out_column
from mvglm.choice.data.opt_out import EmptyCells
from mvglm.choice.data.sets import Sets, alternatives_of, as_flag, group_rows
from mvglm.core.parts import InMemory, NoRows, Parts
from mvglm.data import text
from mvglm.data.computed import captured_by, compute_stateless
from mvglm.data.design import require_new
from mvglm.data.expression import Scope
from mvglm.data.factor import Factor, Weighted, sorted_levels
from mvglm.data.factor_state import read_factor
from mvglm.data.formula import Formula, Term
from mvglm.data.labels import label_list
from mvglm.data.learnt import plain_fields
from mvglm.data.sample import Sample
from mvglm.data.screening import MissingCounts, RequiredValues, numeric_column, weight_column
from mvglm.data.source import FrameSource, Source
from mvglm.data.survey import check_rows_are_units, check_whole_sets
from mvglm.data.survey_design import SurveyDesign
from mvglm.data.table import MAY_BE_EMPTY, Labels, Table, as_labels, is_missing
from mvglm.errors import DataError, ModelError, check_option, counted, listing, needs_rows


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
    labelled: bool  # whether alt= was given; otherwise they are numbered within each set
    opt_out: Any  # its label among the alternatives, or None
    opt_out_column: str | None  # the column that marks its rows, if one was given
    offered: Array  # which of them some set has
    alt_type: Labels  # how the data declared them
    totals: SetTotals
    _dropped_sets = ""  # by their ids
    dropped_advice = ""

    def __init__(
        self,
        source: Source,
        variables: Mapping[str, Any],
        formulas: dict[str, Formula],
        *,
        case: Any,
        alt: Any,
        opt_out: Any,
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
        if case is None:
            raise ModelError(
                "A choice model needs long data, with case= naming the column of choice situations "
                "and alt= that of any labels. mvglm.wide_to_long makes such data."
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
        self.labelled = alt is not None
        self.alt = source.column_for("alt", alt) if self.labelled else NUMBERS
        self.alt_name = self.alt.strip("<>")  # as results show it
        flags = opt_out_column(source, opt_out, self.labelled)
        needed = [*[self.alt] * self.labelled, *self.variables, *self.roles.values()]
        needed += filter(None, [flags])
        others = [*self.response.columns, *self.design_columns]
        self.columns = list(dict.fromkeys([*self.case, *needed, *others]))
        check_rows_are_units(design, "freq_weights" in self.roles)

        every = self.every_factor = [*self.factors, self.response]
        naming = Naming(self.case, self.alt, self.labelled, column=flags)
        tables = compute_stateless(every, self._read_opt_out(self._held(), naming, opt_out))
        if self.has_rows:
            self._read_sets(tables.first(lambda table: table), alternatives, missing, ordinal)
        else:
            self._recall_sets()
        self.captured = captured_by(every, scope.first_rules)
        self.needs = self._required(self.factors, filter(None, [self.alt, self.offset]))

    def _read_opt_out(self, tables: Parts[Table], naming: Naming, given: Any) -> Parts[Table]:
        """Learn which rows are its own and what they leave empty, and read all rows so."""
        self.naming, self.cells = naming, EmptyCells()
        if given is not None:
            self.naming = self.learnt.record("opt-out", Naming, lambda: naming.learn(tables, given))
        self.opt_out, self.opt_out_column = self.naming.opt_out, self.naming.column
        tables = tables.expand(lambda table: [self.naming.named(table)])
        if given is None:
            return tables
        by_code, chooser = self.factors.by_code, self.formulas.get("chooser")
        terms = {
            term: {name for code in term for name in by_code[code].columns}
            for formula in self.formulas.values()
            for term in formula.terms
        }
        coded = [f.name for f in self.factors if f.expression.coding is not None]
        of_chooser = {name for term in (chooser.terms if chooser else ()) for name in terms[term]}
        arguments = self.naming, self._cell_columns, list(terms.values()), coded, of_chooser
        self.cells = self.learnt.record(
            "empty cells", EmptyCells, lambda: EmptyCells.learn(tables, *arguments)
        )
        return tables.expand(lambda table: [self._cleared(table)])

    @property
    def _cell_columns(self) -> list[str]:
        return [name for name in self.variables if name not in (self.alt, self.opt_out_column)]

    def _cleared(self, table: Table) -> Table:
        return self.cells.cleared(table, self.case, self._cell_columns)

    def _required(self, factors: Iterable[Factor], others: Iterable[str]) -> RequiredValues:
        optional = [name for name in self._cell_columns if name not in self.cells.copied]
        return replace(RequiredValues.of(factors, others), optional=optional)

    def read_new(self, source: FrameSource, extra: Sequence[str] = ()) -> Table:
        """New rows as the fit's were read, with their alternatives, and the columns ``extra``."""
        read = [*self.case, *[self.alt] * self.labelled, *self._cell_columns]
        if self.opt_out_column in source.names:
            read.append(str(self.opt_out_column))
        if self.opt_out is not None or not self.labelled:
            require_new(source, list(dict.fromkeys([*read, *extra])))
            table = self.naming.named(source.table(read))
            table = table if self.opt_out is None else self._cleared(table)
            source, read = FrameSource(source.frame, table.columns), list(table.columns)
        further = dict.fromkeys([*read, *extra])
        return self.factors.read_new(
            source, [n for n in further if n not in self.factors.variables]
        )

    def read_alone(self, frame: pd.DataFrame, alternatives: list[Any]) -> Table:
        """Rows of all the variables, each as that of an alternative in a set of its own."""
        columns = {name: range(len(frame)) for name in self.case if name not in frame}
        marked = np.array([label == self.opt_out for label in alternatives])
        flags = marked if self.naming.is_boolean else marked.astype(int)
        own: dict[str, Any] = {self.opt_out_column: flags} if self.opt_out_column else {}
        return self.read_new(
            FrameSource(frame.assign(**columns, **own, **{self.alt: alternatives}))
        )

    def is_opt_out(self, table: Table) -> Array:
        """Which rows are the opt-out's."""
        if MAY_BE_EMPTY in table:
            return np.asarray(table[MAY_BE_EMPTY])
        return np.zeros(len(table), dtype=bool)

    def lacks(self, table: Table, names: Iterable[str]) -> Array:
        """Which rows are the opt-out's, and leave one of these columns empty."""
        return self.is_opt_out(table) & ~table.complete(names)

    def _teaching(self, factor: Factor, part: Weighted) -> Weighted:
        """The rows that a factor learns from: the opt-out's only if it has values of its own."""
        taken = {*self.cells.empty, *self.cells.copied}
        if taken.issuperset(factor.columns) and not self.is_opt_out(part.table).all():
            return part.take(~self.is_opt_out(part.table))
        empty = factor.empty_rows(part.table)
        return part if empty is None else part.take(~empty)

    def _read_sets(self, table: Table, alternatives: Any, missing: str, ordinal: bool) -> None:
        labels, ranked = alternatives_of(table, self.alt), self.ranked
        if len(table) < table.full_length:
            check_whole_sets(table, self.case)
        self.alt_type = replace(labels, codes=labels.codes[:0], levels=[])
        self.alternatives = self._order(labels, alternatives, ordinal)
        sets = group_rows(table, self.case, labels.codes_in(self.alternatives), self.alternatives)
        needs = self._required(
            self.factors if ranked else self.every_factor, [self.alt, *self.roles.values()]
        )
        self.missing_counts = needs.count_missing(table)
        complete = sets.count(~needs.where_lacking(self.missing_counts).complete(sets.table)) == 0
        advice = self._opt_out_advice(sets, complete)
        self.missing_counts.check(missing, advice)
        self._dropped_sets, self.dropped_advice = sets.named(~complete), advice
        if not complete.any():
            raise DataError(
                f"Every choice set has a missing value ({self.missing_counts.by_column}). If an "
                f"alternative was not available, delete its row.{advice}"
            )
        sets = self.as_observed(sets.keep(complete))
        if (sets.sizes == 1).all():
            raise DataError(
                f"Every set of {listing(self.case)} has one row, so nothing was chosen over "
                "anything. Make wide data long with mvglm.wide_to_long."
            )
        rows: Parts[Weighted] = InMemory([Weighted(sets.table, sets.frequencies[sets.set_of_row])])
        count = len(self.alternatives)
        self.offered = np.bincount(sets.alt, minlength=count) > 0
        others = int(self.offered.sum()) - 1

        def copies(formula: int, term: Term) -> int:
            if formula:  # chooser or alt_specific, whose intercepts are the constants
                return others if term else 0
            return 1 if term else others * self.labelled

        rows = self.factors.learn(rows, copies, None if self.opt_out is None else self._teaching)
        self._sets = replace(sets, table=rows.first(lambda part: part.table))
        if self.offset:
            numeric_column(sets.table, self.offset, "offsets")
        self.totals = SetTotals.of(sets, int((~complete).sum()))

    def _opt_out_advice(self, sets: Sets, complete: Array) -> str:
        """If rows were lost that look like an opt-out's, how to declare it."""
        if self.opt_out is not None or complete.all():
            return ""
        gaps = [is_missing(sets.table[n]) for n in self._cell_columns]
        # A chooser's missing value leaves whole sets empty.
        gaps = [rows for rows in gaps if sets.varies(rows).any()]
        empty = np.all(gaps, axis=0) if gaps else np.zeros(len(sets.alt), dtype=bool)
        if np.count_nonzero(sets.count(empty) == 1) < max(0.9 * (~complete).sum(), len(sets) / 5):
            return ""
        what = " If the empty rows are a 'none of these' option, declare it with opt_out="
        if self.labelled and np.ptp(sets.alt[empty]) == 0 and sets.alt[empty][0] >= 0:
            return f"{what}{self.alternatives[sets.alt[empty][0]]!r}."
        name = next(n for n in self._cell_columns if is_missing(sets.table[n])[empty].all())
        return f"{what} and a column that is True in them, such as data[{name!r}].isna()."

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
        words = list(map(as_flag, seen))
        flags = set(words) <= {0, 1}
        # Flags differ within a set, so 0 and 1 that never do are the labels of two alternatives.
        named = set(seen) <= set(self.alternatives) and not sets.varies(labels.codes).any()
        if not (self.labelled or flags or sets.varies(labels.codes).any()):
            raise DataError(
                f"The response {name!r} seems to name the chosen alternative. Pass alt= with the "
                "column of those names, or make the response 1 in the chosen row and 0 elsewhere."
            )
        if named and self.labelled and (len(seen) > 1 or not flags):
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
            ids = " If cases are numbered within people, pass both: case=['person', 'task']."
            raise DataError(
                f"Each set needs exactly one chosen row, but {name!r} marks "
                f"{' and '.join(faults)}. Correct those sets, or drop them."
                + (ids if count.max() > 1 and not self.labelled else "")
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
