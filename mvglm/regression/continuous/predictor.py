"""A measurement's predictions at any rows, and their averages."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.base.margins import Request
from mvglm.data.table import Table, patterns
from mvglm.errors import ModelError, issue
from mvglm.inference.averages import Averages, Population, read_settings
from mvglm.inference.effects import Changes
from mvglm.inference.estimates import Estimates
from mvglm.inference.freedom import Reach
from mvglm.inference.predictor import Gradients, Predictor
from mvglm.inference.quantities import PROBABILITIES, Quantity
from mvglm.inference.variance import Covariance
from mvglm.regression.continuous.distribution import Distribution
from mvglm.regression.continuous.measures import Measure
from mvglm.regression.continuous.specification import ContinuousSpec
from mvglm.regression.population import averaged_over
from mvglm.regression.predictor import Subjects

MAX_AVERAGED = 10**8  # averages × rows of the fit; it takes about 4 GB


@dataclass(frozen=True)
class ContinuousPredictor(Predictor[Subjects]):
    """Its gradients are by the slopes, and then by the thresholds."""

    unit = "row"

    distribution: Distribution
    failures: Counter[str] = field(default_factory=Counter)

    def linear(self, table: Table, strict: bool) -> tuple[Array, Array, Array]:
        """The positions of the rows that have an answer, their predictors and their columns."""
        estimates = self.distribution.estimates
        rows = np.flatnonzero(estimates.spec.sample.needs.complete(table))
        if not len(rows):
            return rows, np.empty(0), np.empty((len(estimates.theta), 0))
        block, estimable = estimates.spec.encoder.points(table.take(rows), strict)
        x = block.x[1:]
        eta = estimates.theta @ x + (0.0 if block.offset is None else block.offset)
        self.failures["aliased"] += int((np.isfinite(eta) & ~estimable).sum())
        usable = np.isfinite(eta) & estimable
        return rows[usable], eta[usable], x[:, usable]

    def by_row(
        self, table: Table, strict: bool, width: int, of: Callable[[Array, Array], Any]
    ) -> Array:
        """``width`` functions of the predictors and columns; NaN for a row without an answer."""
        rows, eta, x = self.linear(table, strict)
        out = np.full((width, len(table)), np.nan)
        if len(rows):
            out[:, rows] = np.reshape(of(eta, x), (width, -1))
        issue(self.cautions())
        return out

    def intervals(
        self, table: Table, strict: bool, measure: Measure, alpha: float
    ) -> dict[str, Array]:
        """The columns of a table, each (Q, n)."""
        names = ["estimate", "std_err", "lower", "upper"]

        def columns(eta: Array, x: Array) -> list[Array]:
            return list(self.distribution.with_intervals(measure, eta, x, alpha).values())

        found = self.by_row(table, strict, 4 * len(measure.points), columns)
        return dict(zip(names, np.vsplit(found, 4), strict=True))

    def totals(self, units: Subjects, weights: Array, quantity: Quantity = PROBABILITIES) -> Array:
        assert isinstance(quantity, Measure)
        rows, eta, x = self.linear(units.table, units.strict)
        if len(rows) < len(weights):
            return np.full((len(quantity.points), len(x) + self.n_outcomes(units)), np.nan)
        return self.distribution.totals(quantity, eta, x, weights)

    def n_outcomes(self, units: Subjects) -> int:
        return len(self.distribution.values)

    def gradients(self, units: Subjects) -> Iterator[Gradients]:
        raise ModelError("With continuous=True, single values have no probability worth having.")


@dataclass(frozen=True)
class ContinuousRequest(Request):
    """Its averages keep of the thresholds only as many parameters as they need."""

    distribution: Distribution

    @classmethod
    def read(
        cls,
        distribution: Distribution,
        measure: Measure,
        at: Any,
        over: Any = None,
        weights: Any = None,
        newdata: Any = None,
    ) -> "ContinuousRequest":
        estimates: Estimates[ContinuousSpec] = distribution.estimates
        variables, predictor = estimates.spec.variables, ContinuousPredictor(distribution)
        settings = read_settings(variables, at)
        _, cells, over, words, own = averaged_over(estimates, settings, over, weights, newdata)
        parts = cells.expand(lambda one: [Subjects(one.table, one.weights, newdata is not None)])
        changes = partial(Changes, predictor, measure, variables.steps, variables.sloped)
        population = Population(parts, changes, predictor, measure.labels(), over, words, own)
        return cls(
            estimates, population, lambda _: population, measure, at, settings, None, distribution
        )

    def check_size(self, each: int) -> None:
        """Refuse too many averages, if every setting and group has so many for each label."""
        population, size = self.population, self.distribution.uncertainty.size

        def n_groups(units: Subjects) -> int:
            return len(patterns(map(units.by_unit, population.over), len(units.weights))[1])

        count = len(self.settings) * len(population.labels) * each
        if (count := count * max(population.parts.collect(n_groups))) * size > MAX_AVERAGED:
            raise ModelError(
                f"{count:,} averages from a fit of {size:,} rows pass the limit of "
                f"{MAX_AVERAGED:,} for their product. Ask for fewer at a time, or use "
                "get_prediction() for single rows."
            )

    def _averages(
        self, averages: Callable[[Population[Any]], Averages], what: str
    ) -> tuple[Averages, Covariance]:
        found = super()._averages(averages, what)[0]
        values, covariance = self.distribution.uncertainty.compressed(found.values)
        return Averages(found.keys, values), covariance

    def _notes(self, own: Any) -> tuple[str, ...]:
        which, notes = self.quantity.which, super()._notes(own)
        if which == "mean":
            return notes
        return *notes, f"The category is {'q' if which == 'quantile' else 'y'}."

    def _about(self, axis_label: str) -> dict[str, Any]:
        about = super()._about(axis_label)
        about["_reaches"]["category"] = Reach(np.inf, np.inf, [])  # each has its own thresholds
        return about
