"""The data of a choice model, from the user's frame to checked sets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.data.naming import NUMBERS, Naming, opt_out_column
from mvglm.choice.data.opt_out import EmptyCells
from mvglm.choice.data.reader import RowReader, SetReader, is_opt_out, no_weight
from mvglm.choice.data.sets import Sets, alternatives_in, with_whole_sets
from mvglm.choice.data.totals import Losses, SetTotals, Tally
from mvglm.core.parts import InMemory, NoRows, Parts
from mvglm.data.computed import captured_by, compute_stateless, with_values
from mvglm.data.design import require_new
from mvglm.data.expression import Scope
from mvglm.data.factor import Factor, Weighted, sorted_levels
from mvglm.data.factor_state import read_factor
from mvglm.data.formula import Formula, Term
from mvglm.data.labels import label_list
from mvglm.data.learnt import plain_fields
from mvglm.data.sample import Sample
from mvglm.data.screening import MissingCounts, numeric_column
from mvglm.data.source import AbsentSource, FrameSource, Source
from mvglm.data.survey import check_rows_are_units, check_whole_sets
from mvglm.data.survey_design import SurveyDesign
from mvglm.data.table import Labels, Table
from mvglm.errors import (
    DataError,
    ModelError,
    check_option,
    counted,
    listing,
    needs_all_rows,
    needs_rows,
)


class _Rows(NamedTuple):
    table: Table
    weights: Array


@dataclass(frozen=True)
class _SetRows(Weighted):
    """Rows for the factors to learn from, which remember their sets."""

    sets: Sets

    @classmethod
    def of(cls, sets: Sets) -> list[Weighted]:
        return [cls(sets.table, sets.frequencies[sets.set_of_row], sets)]


class ChoiceSample(Sample):
    """The alternatives, the factors and the sets of one model."""

    alternatives: list[Any]
    labelled: bool  # whether alt= was given; otherwise they are numbered within each set
    opt_out: Any  # its label among the alternatives, or None
    opt_out_column: str | None  # the column that marks its rows, if one was given
    offered: Array  # which of them some set has
    alt_type: Labels  # how the data declared them
    totals: SetTotals
    _parts: Parts[Sets] = NoRows()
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
        tables = with_whole_sets(self._held(), self.case)
        self._read_opt_out(tables, naming, opt_out)
        read = self._rows.read
        tables = compute_stateless(every, tables.expand(lambda table: [read(table)]))
        if self.has_rows:
            self._read_sets(tables, alternatives, missing, ordinal)
        else:
            self._recall_sets()
        self.captured = captured_by(every, scope.first_rules)
        self.needs = self._rows.required(self.factors, filter(None, [self.alt, self.offset]))

    def _read_opt_out(self, tables: Parts[Table], naming: Naming, given: Any) -> None:
        """Learn which rows are its own, and what they leave empty."""
        self.naming, self.cells = naming, EmptyCells()
        if given is not None:
            self.naming = self.learnt.record("opt-out", Naming, lambda: naming.learn(tables, given))
        self.opt_out, self.opt_out_column = self.naming.opt_out, self.naming.column
        columns = [name for name in self.variables if name not in (self.alt, self.opt_out_column)]
        if given is not None:
            learn = partial(self._empty_cells, tables, columns)
            self.cells = self.learnt.record("empty cells", EmptyCells, learn)
        self._rows = RowReader(self.naming, self.cells, columns)

    def _empty_cells(self, tables: Parts[Table], columns: list[str]) -> EmptyCells:
        by_code, people = self.factors.by_code, map(self.formulas.get, ("chooser", "membership"))
        terms = {
            term: {name for code in term for name in by_code[code].columns}
            for formula in self.formulas.values()
            for term in formula.terms
        }
        coded = [f.name for f in self.factors if f.expression.coding is not None]
        of_chooser = {name for one in filter(None, people) for t in one.terms for name in terms[t]}
        return EmptyCells.learn(tables, self.naming, columns, [*terms.values()], coded, of_chooser)

    def _read_sets(self, tables: Parts[Table], given: Any, missing: str, ordinal: bool) -> None:
        if "subpop" in self.roles:
            tables.first(partial(check_whole_sets, case=self.case))
        labels = alternatives_in(tables, self.alt)
        self.alt_type = replace(labels, codes=labels.codes[:0], levels=[])
        self.alternatives = self._order(labels, given, ordinal)
        self._reader = SetReader(
            self.naming, self.alternatives, self.response, self.ranked, self.roles
        )
        grouped = tables.expand(self._reader.grouped)
        losses = self._screen(tables, grouped, missing)
        used = grouped.expand(self._reader.counted)
        if isinstance(used, InMemory) and not used.pieces:
            raise no_weight()
        self._reader = self._reader.with_coding(used)
        used = used.expand(self._reader.ordered)
        self._tally = used.total(partial(Tally.of, len(self.alternatives)))
        self.totals, self.offered = self._tally.totals(losses), self._tally.rows > 0
        if self.totals.sizes == [1]:
            raise DataError(
                f"Every set of {listing(self.case)} has one row, so nothing was chosen over "
                "anything. Make wide data long with mvglm.wide_to_long."
            )
        others = self.totals.n_alternatives - 1

        def copies(formula: int, term: Term) -> int:
            if formula:  # chooser or alt_specific, whose intercepts are the constants
                return others if term else 0
            return 1 if term else others * self.labelled

        own = None if self.opt_out is None else self._rows.teaching
        rows: Parts[Any] = self.factors.learn(used.expand(_SetRows.of), copies, own)
        self._parts = rows.expand(lambda part: [replace(part.sets, table=part.table)])
        if offset := self.offset:
            self._parts.total(lambda sets: len(numeric_column(sets.table, offset, "offsets")))

    def _screen(self, tables: Parts[Table], grouped: Parts[Sets], missing: str) -> Losses:
        """Count what is missing, and have the reader drop the sets that it costs."""
        factors = self.factors if self.ranked else self.every_factor
        needs = self._rows.required(factors, [self.alt, *self.roles.values()])
        counts = self.missing_counts = tables.total(needs.count_missing)
        if counts.n_dropped:
            self._reader = replace(self._reader, needs=needs.where_lacking(counts))
        suspects = self._rows.columns if self.opt_out is None else []
        losses = grouped.total(partial(Losses.of, self._reader, suspects))
        self._dropped_sets = str(losses.dropped)
        self.dropped_advice = losses.advice(self.alternatives if self.labelled else None)
        counts.check(missing, self.dropped_advice)
        if losses.dropped.count == losses.n_cases:
            raise DataError(
                f"Every choice set has a missing value ({counts.by_column}). If an alternative was "
                f"not available, delete its row.{self.dropped_advice}"
            )
        return losses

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

    def _recall_sets(self) -> None:
        stored = self.learnt["sets"]
        self.alternatives, self.offered = stored["alternatives"], stored["offered"]
        self.alt_type, self.totals = Labels(**stored["alt_type"]), SetTotals(**stored["totals"])
        self.missing_counts = MissingCounts(**stored["missing"])
        self._reader = SetReader(
            self.naming, self.alternatives, self.response, self.ranked, self.roles
        )

    def plain_sets(self) -> dict[str, Any]:
        """What stands in for the sets in a saved fit."""
        return {
            "alternatives": self.alternatives,
            "offered": self.offered,
            "alt_type": plain_fields(self.alt_type),
            "totals": plain_fields(self.totals),
            "missing": plain_fields(self.missing_counts),
        }

    # The sets of the fit

    @property
    def in_memory(self) -> bool:
        """Unless the sets lie in the partitions of a Dask DataFrame."""
        return self._parts.in_memory

    @property
    def parts(self) -> Parts[Sets]:
        """The sets, wherever they are."""
        if not self.has_rows:
            raise needs_rows(instead="Predictions, shares and effects also take new data.")
        return self._parts

    @property
    def sets(self) -> Sets:
        return self.local_sets("This")

    def local_sets(self, purpose: str) -> Sets:
        """All of them, for work that needs them in this process."""
        if not self.parts.in_memory:
            raise needs_all_rows(purpose)
        return self.parts.first(lambda sets: sets)

    def parts_with(self, names: Sequence[str], purpose: str) -> Parts[Sets]:
        """The sets, with further columns of the data."""
        parts = self.parts
        names = [self.source.require(name, purpose) for name in names if name not in self.columns]
        if not names:
            return parts
        if isinstance(self.source, FrameSource):
            extra = self.source.table(names).columns
            return parts.expand(lambda sets: [replace(sets, table=sets.table.joined(extra))])
        return self.tables(names).expand(self.sets_in)

    def tables(self, names: Sequence[str] = ()) -> Parts[Table]:
        """The model's columns and these, as they stand, with each set in one piece."""
        # Dask may cut other columns into other partitions.
        return with_whole_sets(self.source.read([*self.columns, *names]), self.case)

    @property
    def sets_in(self) -> Callable[[Table], list[Sets]]:
        """What makes the fit's sets of one of the `tables`. It holds no data."""
        return partial(_sets_in, self._rows, self.every_factor, self._reader)

    def blocks(self, build: Callable[[], Parts[Any]]) -> Parts[Any]:
        """Blocks of the sets, or if there are none what refuses to be read."""
        return build() if self.has_rows else NoRows()

    @property
    def tally(self) -> Tally:
        _ = self.parts  # a saved fit has none
        return self._tally

    @property
    def chosen(self) -> Array:
        """How many subjects chose each alternative, or ranked it first."""
        return self.tally.chosen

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
        return self.parts.expand(lambda sets: [_Rows(sets.table, sets.weights[sets.set_of_row])])

    def holding(self, sets: Sets | None = None) -> Self:
        """The same sample with only these sets, or none, so that it can travel to workers."""
        sample = copy(self)
        sample.source = AbsentSource(self.columns)
        sample._parts = NoRows() if sets is None else InMemory([sets])
        return sample

    # Other rows

    def as_observed(self, sets: Sets) -> Sets:
        """Complete sets with their weights, and the chosen or best row of each first."""
        return replace(self._reader, by_name=None).as_observed(sets)

    def new_columns(self, source: Source, extra: Sequence[str] = ()) -> list[str]:
        """Those that are read from new data, which must have them."""
        flags = [str(self.opt_out_column)] if self.opt_out_column in source.names else []
        names = [*self.case, *[self.alt] * self.labelled, *self._rows.columns, *flags, *extra]
        require_new(source, names := list(dict.fromkeys(names)))
        return names

    def read_new(self, source: FrameSource, extra: Sequence[str] = ()) -> Table:
        """New rows as the fit's were read, with their alternatives, and the columns ``extra``."""
        columns = self._rows.read(source.table(self.new_columns(source, extra))).columns
        further = [name for name in columns if name not in self.factors.variables]
        return self.factors.read_new(FrameSource(source.frame, columns), further)

    def read_alone(self, frame: pd.DataFrame, alternatives: list[Any]) -> Table:
        """Rows of all the variables, each as that of an alternative in a set of its own."""
        columns = {name: range(len(frame)) for name in self.case if name not in frame}
        marked = np.array([label == self.opt_out for label in alternatives])
        flags = self.naming.flags(marked)
        own: dict[str, Any] = {self.opt_out_column: flags} if self.opt_out_column else {}
        return self.read_new(
            FrameSource(frame.assign(**columns, **own, **{self.alt: alternatives}))
        )

    is_opt_out = staticmethod(is_opt_out)

    @staticmethod
    def lacks(table: Table, names: Iterable[str]) -> Array:
        """Which rows are the opt-out's, and leave one of these columns empty."""
        rows = is_opt_out(table)
        return rows & ~table.complete(names) if rows.any() else rows


def _sets_in(
    rows: RowReader, factors: Sequence[Factor], reader: SetReader, table: Table
) -> list[Sets]:
    [grouped] = reader.grouped(with_values(factors, rows.read(table)))
    return [one for sets in reader.counted(grouped) for one in reader.ordered(sets)]
