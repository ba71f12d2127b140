"""A regression fit's probabilities at any rows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.core.cone import Cone
from mvglm.core.problem import Optimum
from mvglm.data.screening import RequiredValues
from mvglm.data.table import Column, Table
from mvglm.errors import Caution, ModelError
from mvglm.inference.draws import with_mean
from mvglm.inference.estimates import ON_FLAT, Estimates
from mvglm.inference.predictor import FAILURES, Gradients, Predictor, difference, settled_in_limit
from mvglm.inference.quantities import PROBABILITIES, Quantity
from mvglm.regression.encoder import Encoder
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.specification import RegressionSpec


@dataclass(frozen=True)
class Subjects:
    """Rows to predict for."""

    table: Table
    weights: Array
    strict: bool = False  # refuse unseen levels, which in the fit's own dropped rows give NaN

    @classmethod
    def of(cls, table: Table, strict: bool) -> Self:
        return cls(table, np.broadcast_to(1.0, len(table)), strict)

    @property
    def positions(self) -> Array:
        return self.table.positions

    def changed(self, columns: Mapping[str, Column], strict: bool = False) -> Self:
        return replace(self, table=self.table.detached().joined(columns), strict=strict)

    def mean(self, values: Array, rows: Array) -> Array:
        return values

    def rows_of(self, whose: int | None) -> Array:
        return np.ones(len(self.table), dtype=bool)

    def take(self, units: Array) -> Self:
        return replace(self, table=self.table.take(units), weights=self.weights[units])

    def by_unit(self, name: str) -> Column:
        return self.table[name]


@dataclass(frozen=True)
class RegressionPredictor(Predictor[Subjects]):
    """All that prediction needs; without a cone that holds data, it can travel to workers."""

    unit = "row"
    reasons = FAILURES | {
        "crossing": Caution(
            "SpecificationWarning",
            "the cumulative curves of the non-parallel terms cross there, which would make a "
            "probability negative. AdjacentCategory and ContinuationRatio cannot cross",
        )
    }

    encoder: Encoder
    kernel: RegressionKernel
    theta: Array
    flat: Array
    cone: Cone | None
    variables: list[str]
    needs: RequiredValues
    modelled: Array
    n_categories: int
    failures: Counter[str] = field(default_factory=Counter)
    draws: Array | None = None

    @classmethod
    def at(cls, spec: RegressionSpec, optimum: Optimum, cone: Cone | None = None) -> Self:
        """Without a ``cone``, the limit of a separated fit is taken along its own direction."""
        return cls(
            spec.encoder,
            replace(spec.kernel, direction=optimum.direction),
            optimum.theta,
            optimum.flat,
            cone,
            spec.sample.keys,
            spec.sample.needs,
            spec.modelled,
            len(spec.categories),
        )

    @classmethod
    def of(cls, estimates: Estimates[RegressionSpec], portable: bool = False) -> Self:
        spec, optimum = estimates.spec, estimates.optimum
        cone = estimates.cone if optimum.unbounded.shape[1] else None
        if cone is not None and portable and (cone := cone.detached(100_000)) is None:
            raise ModelError(
                "A continuous covariate separates the categories, and the limit of such a fit "
                "needs all rows in one process. Use method='firth', or predict on a pandas frame."
            )
        return replace(cls.at(spec, optimum, cone), draws=estimates.draws)

    def _complete(self, table: Table) -> Iterator[tuple[Array, Table]]:
        """The rows without a missing value, in pieces, with their positions."""
        complete = self.needs.complete(table)
        for rows in slices(len(table), self.encoder.rows_per_block):
            kept, piece = np.flatnonzero(complete[rows]), table.take(rows)
            if len(kept):
                yield rows.start + kept, piece if len(kept) == len(piece) else piece.take(kept)

    def blocks(self, table: Table, strict: bool) -> Iterator[tuple[Array, RowBlock, Array]]:
        """The rows that have an answer, in pieces: positions, block and log-probabilities."""
        for positions, piece in self._complete(table):
            block, log_p, usable = self.evaluate(piece, strict)
            if usable.all():
                yield positions, block, log_p
            elif usable.any():
                yield positions[usable], block.take(usable), log_p[:, usable]

    @np.errstate(invalid="ignore")
    def evaluate(self, table: Table, strict: bool) -> tuple[RowBlock, Array, Array]:
        """The block of complete rows, its log-probabilities, and which rows have an answer."""
        block, estimable = self.encoder.points(table, strict)
        log_p = self.kernel.log_probabilities(self.theta, block)
        usable = block.is_finite

        def require(reason: str, holds: Array) -> None:
            self.failures[reason] += int((usable & ~holds).sum())
            usable[~holds] = False

        require("aliased", estimable)
        require("crossing", ~np.isnan(log_p[0]))
        if self.cone is not None and usable.any():
            last = len(log_p) - 1 - (log_p[::-1] > -np.inf).argmax(axis=0)
            settled = usable.copy()
            settled[usable] = settled_in_limit(
                self.kernel, self.cone, replace(block, y=last).take(usable)
            )
            require("undetermined", settled)
        if self.flat.shape[1]:
            moves = [
                np.abs(self.kernel.probability_gradients(self.theta, piece)[1] @ self.flat)
                for _, piece in self.kernel.small_pieces(block)
            ]
            require("undetermined", np.hstack(moves).max(axis=(0, 2)) < ON_FLAT)
        return block, log_p, usable

    def declared(self, values: Array) -> Array:
        """Values by the kernel's categories, in the declared order with zero for the unobserved."""
        out = np.zeros((self.n_categories, *values.shape[1:]))
        out[self.modelled] = values
        return out

    def probabilities(self, table: Table, strict: bool = False) -> Array:
        """(J, n), NaN for rows without an answer."""
        out = np.full((self.n_categories, len(table)), np.nan)
        for rows, block, log_p in self.blocks(table, strict):
            out[:, rows] = self.declared(np.exp(log_p) if self.draws is None else self._mean(block))
        return out

    def _by_draw(self, block: RowBlock) -> Iterator[tuple[slice, Array]]:
        """A posterior's probabilities (J, n, D), for a few rows at a time."""
        assert self.draws is not None
        for some, piece in self.kernel.small_pieces(block, len(self.draws)):
            yield some, self.kernel.probabilities_by_draw(self.draws, piece)

    def _mean(self, block: RowBlock) -> Array:
        distinct, number = block.distinct()
        return np.hstack([p.mean(axis=2) for _, p in self._by_draw(distinct)])[:, number]

    def fitted(self, table: Table) -> Array:
        """(J, n) without the checks of `probabilities`, which rows of the fit do not need."""
        p = np.zeros((self.n_categories, len(table)))
        for rows, block in self.encoder.point_blocks(table):
            if self.draws is None:
                p[self.modelled, rows] = np.exp(self.kernel.log_probabilities(self.theta, block))
            else:
                p[self.modelled, rows] = self._mean(block)
        return p

    def n_outcomes(self, units: Subjects) -> int:
        return self.n_categories

    def gradients(self, units: Subjects) -> Iterator[Gradients]:
        every = np.arange(self.n_categories)[:, None]
        for rows, block, _ in self.blocks(units.table, units.strict):
            if self.draws is not None:
                for some, p in self._by_draw(block):
                    yield Gradients(every, rows[some], *map(self.declared, (p.mean(axis=2), p)))
                continue
            for some, piece in self.kernel.small_pieces(block):
                found = self.kernel.probability_gradients(self.theta, piece)
                yield Gradients(every, rows[some], *map(self.declared, found))

    def totals(self, units: Subjects, weights: Array, quantity: Quantity = PROBABILITIES) -> Array:
        """For one block of complete rows. The kernel sums without forming each gradient."""
        block, _, usable = self.evaluate(units.table, units.strict)
        return self._total(block, weights, usable, quantity)

    def _total(self, block: RowBlock, weights: Array, usable: Array, quantity: Quantity) -> Array:
        total = np.zeros((len(quantity.labels(range(self.n_categories))), self.width))
        if not usable.all():
            return np.nan * total
        block = replace(block, weights=weights)
        if self.draws is not None:
            block = block.distinct()[0]
            for some, p in self._by_draw(block):
                total += with_mean(
                    block.weights[some] @ quantity.without_constant(self.declared(p))
                )
            return total
        if quantity.is_linear:
            return quantity.of_linear(
                self.declared(self.kernel.total_probabilities(self.theta, block))
            )
        for _, piece in self.kernel.small_pieces(block):
            found = self.kernel.probability_gradients(self.theta, piece)
            total += quantity.totals(
                self.declared(found[0]), self.declared(found[1]), piece.weights
            )
        return total

    def small_change(
        self, units: Subjects, key: str, ends: Array, weights: Array, quantity: Quantity
    ) -> Array:
        if self.cone is None:
            return super().small_change(units, key, ends, weights, quantity)
        # Under separation, a row at the edge of its group is nudged into the gap between groups.
        # Its slope is still determined, unless the nudge rules a category in or out.
        _, here, usable = self.evaluate(units.table, strict=False)
        blocks = []
        for end in ends:
            moved = units.table.joined({key: end})
            block, log_p, fine = replace(self, cone=None).evaluate(moved, strict=False)
            same = (np.isinf(log_p) == np.isinf(here)).all(axis=0)
            self.failures["undetermined"] += int((~same).sum())
            usable &= fine & same
            blocks.append(block)
        return difference(*(self._total(block, weights, usable, quantity) for block in blocks))

    def _mean_predictors(self, block: RowBlock) -> Array:
        if self.draws is None or not self.kernel.n_scale:  # then they are linear in θ
            return self.kernel.predictors(self.theta, block)
        pieces = (piece for _, piece in self.kernel.small_pieces(block, len(self.draws)))
        return np.hstack(
            [self.kernel.predictors_by_draw(self.draws, p).mean(axis=2) for p in pieces]
        )

    def linear(
        self, table: Table, contrasts: Array, estimates: Estimates[Any] | None, strict: bool
    ) -> Array:
        """The public equations' predictors, (q, n)."""
        out = np.full((len(contrasts), len(table)), np.nan)
        # Curves may cross; the predictors exist all the same.
        for where, rows in self._complete(table):
            block, estimable = self.encoder.points(rows, strict)
            self.failures["aliased"] += int((~estimable & block.is_finite).sum())
            eta = contrasts @ self._mean_predictors(block)
            if estimates is not None and estimates.optimum.unbounded.shape[1]:
                for some, piece in self.kernel.small_pieces(block):
                    design = np.tensordot(contrasts, self.kernel.stacked_design(piece), 1)
                    design = np.pad(
                        design, ((0, 0), (0, 0), (0, len(self.theta) - design.shape[2]))
                    )
                    limits = estimates.limits(np.nan_to_num(design).reshape(-1, design.shape[2]))
                    eta[:, some] += limits.reshape(len(contrasts), -1)
            out[:, where] = np.where(estimable, eta, np.nan)
        return out
