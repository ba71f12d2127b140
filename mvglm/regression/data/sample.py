"""The data of a regression model, from the user's frame to cells."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from mvglm.arrays import Array
from mvglm.core.parts import InMemory, Parts
from mvglm.data.computed import captured_by, compute_stateful, compute_stateless, with_values
from mvglm.data.expression import Scope
from mvglm.data.factor import Weighted
from mvglm.data.formula import Formula, Term, find_term
from mvglm.data.sample import Sample
from mvglm.data.screening import MissingCounts, RequiredValues, numeric_column, weight_column
from mvglm.data.source import FrameSource, Source
from mvglm.data.survey import check_rows_are_units
from mvglm.data.survey_design import SurveyDesign
from mvglm.data.table import Table
from mvglm.errors import DataError, ModelError, check_option, listing, needs_all_rows, needs_rows
from mvglm.regression.data.cells import Cells, cells_of_counts
from mvglm.regression.data.response import Response


@dataclass(frozen=True)
class Reader:
    """Turns a partition's columns into weighted rows and cells. It holds no data."""

    response: Response
    roles: Mapping[str, str]  # the columns of freq_weights, weights and offset
    needs: RequiredValues

    def complete(self, table: Table) -> Iterator[Weighted]:
        table = table.take(self.needs.complete(table))
        if "offset" in self.roles:
            numeric_column(table, self.roles["offset"], "offsets")
        if len(table):
            yield Weighted(table, weight_column(table, self.roles.get("freq_weights"), "counts"))

    def counted(self, part: Weighted) -> Iterator[Weighted]:
        """The rows that stand for somebody, with all their subjects."""
        subjects = part.frequencies
        if self.response.is_counts:
            subjects = subjects * self.response.counts(part.table).sum(axis=1)
        kept = subjects > 0
        if "weights" in self.roles:
            kept &= weight_column(part.table, self.roles["weights"], "weights") > 0
        if kept.all():
            yield Weighted(part.table, subjects)
        elif kept.any():
            yield Weighted(part.table.take(kept), subjects[kept])

    def cells(self, part: Weighted) -> list[Cells]:
        table = part.table
        if self.response.is_counts:
            repeats = weight_column(table, self.roles.get("freq_weights"), "counts")
            cells = cells_of_counts(table, self.response.counts(table) * repeats[:, None])
        else:
            cells = Cells(table, self.response.codes(table), part.frequencies, part.frequencies)
        if "weights" in self.roles:
            sampling = weight_column(cells.table, self.roles["weights"], "weights")
            weights = cells.frequencies * sampling
            cells = replace(cells, weights=weights, squares=weights * sampling)
        return [cells]

    def saturated(self, part: Weighted) -> Array:
        """For count columns: the rows, their saturated llf and their multinomial constant."""
        counts = self.response.counts(part.table)
        repeats = weight_column(part.table, self.roles.get("freq_weights"), "counts")
        return np.array([repeats.sum(), *(repeats @ part for part in saturated_terms(counts))])


def saturated_terms(counts: Array) -> tuple[Array, Array]:
    """Each row's saturated log-likelihood and log multinomial coefficient."""
    totals = counts.sum(axis=1)
    llf = special.xlogy(counts, counts / totals[:, None]).sum(axis=1)
    return llf, special.gammaln(totals + 1) - special.gammaln(counts + 1).sum(axis=1)


def freed_terms(formula: Formula, nonparallel: bool | Sequence[str]) -> set[Term]:
    """The terms that get a slope in each equation."""
    terms = {":".join(term): term for term in formula.terms if term}
    if isinstance(nonparallel, bool):
        return set(terms.values()) if nonparallel else set()
    return {find_term("nonparallel", given, terms) for given in nonparallel}


class RegressionSample(Sample):
    """The response, the factors and the cells of one model."""

    given_ids: Sequence[str] = ()  # the columns of groups, if predictions are given their effects

    def __init__(
        self,
        source: Source,
        variables: Mapping[str, Any],
        formulas: Sequence[Formula],
        roles: Mapping[str, Any],
        categories: Any,
        missing: str,
        ordinal: bool,
        nonparallel: bool | Sequence[str] = False,
        design: SurveyDesign | None = None,
        response: type[Response] = Response,
    ) -> None:
        check_option("missing", missing, ("drop", "raise"))
        scope = Scope(source, variables, formulas)
        self.response = response(formulas[0].response, scope)
        super().__init__(scope, formulas, roles, design)
        ids = [source.require(name, "The groups of a random term") for name in formulas[0].ids]
        others = [*self.roles.values(), *ids, *self.design_columns]
        self.columns = list(dict.fromkeys([*self.response.variables, *self.variables, *others]))
        grouped = self.response.is_counts or "freq_weights" in self.roles
        check_rows_are_units(design, grouped)

        every = self.every_factor = [*self.response.factors, *self.factors]
        tables = compute_stateless(every, self._held())
        needs = RequiredValues.of(every, self.roles.values())
        self.missing_counts = self.learnt.record(
            "missing", MissingCounts, lambda: tables.total(needs.count_missing)
        )
        self.missing_counts.check(missing)
        self.reader = Reader(self.response, self.roles, needs.where_lacking(self.missing_counts))
        complete = tables.expand(self.reader.complete)
        self.response.learn(complete, categories, ordinal)
        rows = compute_stateful(self.response.factors, complete).expand(self.reader.counted)
        if isinstance(rows, InMemory) and not rows.pieces:
            raise DataError("Every count or weight is zero, so there is nothing to fit.")
        if self.roles.keys() & {"freq_weights", "weights"} and not scope.first_rules:
            self.response.factors[0].refuse_row_dependence("and so ignores their weights")
        self.response.learn_used(rows, self.learnt)
        equations, freed = self.response.n_equations, freed_terms(formulas[0], nonparallel)

        def copies(formula: int, term: Term) -> int:
            if formula:  # of the scale, which has no intercept, or of a random term
                return 1 if term else 0
            return 1 if term and ordinal and term not in freed else equations

        self.rows = self.factors.learn(rows, copies)
        self.captured = captured_by(every, scope.first_rules)
        self.cells = self.rows.expand(self.reader.cells)
        self.needs = RequiredValues.of(self.factors, filter(None, [self.offset]))
        # The columns that fix a row of the design.
        self.keys = [*self.variables, *(f.key for f in self.factors if f.row_dependent)]
        self.totals, self.weighted_totals = self.learnt.recall(
            "totals", lambda: category_totals(self.cells, len(self.categories))
        )
        if np.count_nonzero(self.totals) < 2:
            seen = [c for c, n in zip(self.categories, self.totals, strict=True) if n]
            raise DataError(
                f"The response {self.response.name!r} has only the category {listing(seen)} in "
                "the rows used, and a model needs two. Check filters and missing values."
            )

    @property
    def categories(self) -> list[Any]:
        return self.response.categories

    @property
    def fitted_rows(self) -> Parts[Cells]:
        return self.cells.expand(lambda cells: cells.pieces(2**16))  # so that memory is bounded

    def local_cells(self, purpose: str) -> Cells:
        """All cells, for work that needs them in this process."""
        if not isinstance(self.cells, InMemory):
            raise self._not_here(purpose)
        return self.cells.pieces[0]

    def local_source(self, purpose: str) -> FrameSource:
        """The frame, for work that needs it in this process."""
        if not isinstance(self.source, FrameSource):
            raise self._not_here(purpose)
        return self.source

    def _not_here(self, purpose: str) -> DataError | ModelError:
        return needs_all_rows(purpose) if self.has_rows else needs_rows(purpose)

    def cells_with(self, names: Sequence[str], purpose: str) -> Parts[Cells]:
        """The cells, with further columns of the data."""
        names = [self.source.require(name, purpose) for name in names if name not in self.columns]
        if not names:
            return self.cells
        if isinstance(self.source, FrameSource):
            extra = self.source.table(names).columns
            return self.cells.expand(lambda c: [replace(c, table=c.table.joined(extra))])
        every, reader = self.every_factor, self.reader
        tables = self.source.read([*self.columns, *names])
        tables = tables.expand(lambda table: [with_values(every, table)])
        return tables.expand(reader.complete).expand(reader.counted).expand(reader.cells)


def category_totals(cells: Parts[Cells], n_categories: int) -> Array:
    """Subjects and sampling weight in each category, (2, J)."""
    return cells.total(
        lambda part: np.array(
            [np.bincount(part.y, w, n_categories) for w in (part.frequencies, part.weights)]
        )
    )
