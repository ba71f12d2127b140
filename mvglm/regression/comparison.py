"""Comparing regression fits, in any layout of the same observations."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.parts import InMemory, Parts
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.data.table import Table, row_hashes
from mvglm.errors import DataError, ModelError, listing
from mvglm.inference.comparison import Comparison, different_rows
from mvglm.inference.estimates import Estimates
from mvglm.regression.checks.goodness import (
    GoodnessOfFit,
    check_table_columns,
    goodness_of_fit,
    pattern_table,
)
from mvglm.regression.data.cells import Cells
from mvglm.regression.nesting import (
    category_map,
    columns_of,
    equivalent_parameters,
    subspace_through,
)
from mvglm.regression.scored import ScoredSpec
from mvglm.regression.specification import RegressionSpec
from mvglm.report.tables import HypothesisTest


def joint_cells(specs: Sequence[RegressionSpec], by: list[str]) -> Parts[Cells]:
    """The common observations, with model i's columns named "i:name" and those of ``by``.

    The responses are coded as in the first model. Models may differ in layout and row order
    if one of them has the others' variables in its data; otherwise their rows must line up.
    """
    _check_totals(specs)
    wanted = list(dict.fromkeys([*by, *(key for spec in specs for key in spec.sample.keys)]))
    for fullest in sorted(specs, key=lambda spec: -len(spec.sample.keys)):
        extra = [name for name in wanted if name not in fullest.sample.keys]
        if not set(extra) <= set(fullest.sample.source.names):
            continue
        cells = fullest.sample.cells_with(extra, "by=")
        if all(spec is fullest or _same_cells(spec, fullest, cells) for spec in specs):
            check_table_columns(fullest, by, cells)
            keys = [spec.sample.keys for spec in specs]
            return cells.expand(partial(_renamed, keys, by, category_map(fullest, specs[0])))
    return _lined_up(specs, by)


def _renamed(keys: list[list[str]], by: list[str], codes: Array, cells: Cells) -> list[Cells]:
    table = cells.table
    columns = {f"{i}:{name}": table.columns[name] for i, names in enumerate(keys) for name in names}
    columns |= {f"by:{name}": table.columns[name] for name in by}
    return [replace(cells, table=Table(columns, table.full_length, table.rows), y=codes[cells.y])]


def _lined_up(specs: Sequence[RegressionSpec], by: list[str]) -> Parts[Cells]:
    if not all(spec.sample.cells.in_memory for spec in specs):
        raise different_rows(specs)
    holder = next((s for s in specs if set(by) <= set(s.sample.source.names)), specs[0])
    extended = holder.sample.cells_with(by, "by=")
    check_table_columns(holder, by, extended)
    columns = {f"by:{name}": extended.first(lambda c: c.table)[name] for name in by}
    first = specs[0].sample.local_cells("")
    for i, spec in enumerate(specs):
        cells = spec.sample.local_cells("")
        if not (
            np.array_equal(category_map(spec, specs[0])[cells.y], first.y)
            and np.allclose(cells.frequencies, first.frequencies, 1e-12, 0)
            and _row_labels(spec).equals(_row_labels(specs[0]))
        ):
            raise different_rows(specs)
        own = cells.table.detached(spec.sample.keys).columns
        columns |= {f"{i}:{name}": column for name, column in own.items()}
    return InMemory([replace(first, table=Table(columns, len(first)))])


def _row_labels(spec: RegressionSpec) -> pd.Index:
    sample = spec.sample
    return sample.local_source("").index[sample.local_cells("").table.positions]


def _check_totals(specs: Sequence[RegressionSpec]) -> None:
    def totals(spec: RegressionSpec) -> dict[str, float]:
        return {str(c): n for c, n in zip(spec.categories, spec.totals, strict=True) if n}

    first = totals(specs[0])
    for other in map(totals, specs[1:]):
        same_labels = other.keys() == first.keys()
        if not same_labels and sum(other.values()) == sum(first.values()):
            raise DataError(
                f"The fits have different responses, with the categories {listing(first)} and "
                f"{listing(other)}. Their likelihoods cannot be compared."
            )
        if not (same_labels and np.allclose([other[c] for c in first], [*first.values()], 1e-12)):
            raise different_rows(specs)


def _same_cells(spec: RegressionSpec, fullest: RegressionSpec, cells: Parts[Cells]) -> bool:
    keys = spec.sample.keys
    own = spec.sample.cells.total(partial(_checksum, keys, np.arange(len(spec.categories))))
    theirs = cells.total(partial(_checksum, keys, category_map(fullest, spec)))
    return bool(np.isclose(own, theirs, 1e-12, 0))


def _checksum(names: list[str], codes: Array, cells: Cells) -> float:
    """A sum over subjects, so that neither their order nor their grouping matters."""
    mixed = row_hashes(cells.table, names, codes[cells.y])
    return float(cells.frequencies @ (mixed / 2.0**64))


def _has_slopes(spec: RegressionSpec) -> bool:
    present = spec.parameters.labels.isin(spec.present_labels) & ~spec.parameters.aliased
    return bool((present & spec.parameters.in_terms(spec.terms)).any())


class RegressionComparison(Comparison[RegressionSpec]):
    """Regression fits, in any layout of the data."""

    def __init__(self, fits: Sequence[Estimates[RegressionSpec]], by: list[str]) -> None:
        super().__init__(fits, by)
        self.cells = joint_cells(self.specs, by)
        self.fixed_parts = [spec.fixed_part for spec in self.specs]

    def contains(self, larger: int, smaller: int) -> bool:
        big, small = self.specs[larger], self.specs[smaller]
        # The same effects mean the same only on the same scale.
        scales = {(type(spec.family), spec.family.link) for spec in (big, small)}
        if big.effects_of(small) is None or (small.has_random_effects and len(scales) > 1):
            return False
        return (
            next(equivalent_parameters(self.fixed_parts, self.cells, larger, smaller)) is not None
        )

    def restriction(self, larger: int, smaller: int) -> Subspace | None:
        scored, small = self.specs[larger], self.specs[smaller]
        if isinstance(scored, ScoredSpec) and not _has_slopes(small):
            return scored.null_space()  # which leaves the scores free
        points = equivalent_parameters(self.fixed_parts, self.cells, larger, smaller)
        linear = subspace_through(points, self.fixed_parts[smaller].problem.space.dimension)
        if linear is None or not self.specs[larger].has_random_effects:
            return linear
        big, count = self.specs[larger].problem.space, len(linear.shift)
        rows = span_and_complement(linear.basis)[1].T
        return big.where(np.pad(rows, ((0, 0), (0, len(big.shift) - count))), rows @ linear.shift)

    def _clustered_test(self, larger: int, smaller: int, null: str) -> HypothesisTest:
        is_curved = isinstance(self.specs[smaller], ScoredSpec)
        if is_curved and self.restriction(larger, smaller) is None:
            raise ModelError(
                "A likelihood-ratio test would ignore the clusters. Fit the stereotype model with "
                "them, and call its test_against_baseline()."
            )
        return super()._clustered_test(larger, smaller, null)

    def kept(self, larger: int, smaller: int) -> Collection[str]:
        return self.specs[larger].effects_of(self.specs[smaller]) or ()

    @cached_property
    def _common_table(self) -> tuple[Table, Array]:
        names = [f"by:{name}" for name in self.by]
        names += [f"{i}:{key}" for i, spec in enumerate(self.specs) for key in spec.sample.keys]
        return pattern_table(self.cells, names, len(self.specs[0].categories))

    def _goodness(self, i: int) -> GoodnessOfFit:
        table, counts = self._common_table
        places = category_map(self.specs[i], self.specs[0])
        shown = [*self.by, *(name for spec in self.specs for name in spec.sample.variables)]
        observed = np.where(places[:, None] >= 0, counts[places], 0.0)
        own = columns_of(table, i)
        return goodness_of_fit(self.fits[i], own, observed, list(dict.fromkeys(shown)))

    def goodness(self) -> tuple[list[tuple[float, float, float]], str]:
        if any(spec.has_random_effects for spec in self.specs):
            return super().goodness()
        try:
            found = [self._goodness(i) for i in range(len(self.fits))]
        except DataError as too_large:  # on a cluster; the rest of the table still serves
            return super().goodness()[0], str(too_large)
        sparse = " It is too sparse for them to be tests, though differences of g2 are."
        return (
            [(fit.g2, fit.x2, fit.df) for fit in found],
            f"g2, x2 and df refer to one table: {found[0].table_description}."
            + ("" if found[-1].valid or any(fit.is_clustered for fit in self.fits) else sparse),
        )
