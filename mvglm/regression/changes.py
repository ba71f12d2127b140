"""A regression's averaged probabilities and their changes, from derivatives in closed form.

A block of rows is encoded once. A variable then changes only the columns that it enters. Where
the closed forms do not hold, or give no finite number, the general `Changes` take over.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mvglm.arrays import Array
from mvglm.data.factor import Factor
from mvglm.data.screening import numeric_column
from mvglm.data.table import Column, Table
from mvglm.inference.effects import Changes, Target
from mvglm.inference.quantities import Quantity
from mvglm.regression import ratios
from mvglm.regression.derivatives import Derivatives, derivatives_of, has_closed_form
from mvglm.regression.kernel import RowBlock
from mvglm.regression.predictor import RegressionPredictor, Subjects
from mvglm.regression.sparse import SparseKernel


def changes_of(
    predictor: RegressionPredictor,
    quantity: Quantity,
    steps: list[Factor],
    sloped: list[Factor],
    units: Subjects,
) -> Changes[Subjects]:
    """For one block of complete rows."""
    kernel, whitening = predictor.kernel, predictor.encoder.location.whitening
    determined = predictor.cone is None and not predictor.flat.size and whitening.kept.all()
    closed = (
        predictor.draws is None
        and determined
        and quantity.is_linear
        and has_closed_form(kernel.ratio)
    )
    closed = closed and not isinstance(kernel, SparseKernel)
    kind = _ClosedForm if closed and kernel.n_params == kernel.n_linear else Changes
    return kind(predictor, quantity, steps, sloped, units.changed({}, units.strict))


@dataclass(frozen=True)
class _ClosedForm(Changes[Subjects]):
    predictor: RegressionPredictor
    # Along unit changes of the predictors, which all plain slopes are made of.
    _curvatures: dict[int, Array] = field(default_factory=dict)

    @cached_property
    def _block(self) -> RowBlock:
        return self.predictor.encoder.points(self.units.table, self.units.strict)[0]

    @cached_property
    def _observed(self) -> Array:
        return self.predictor.encoder.location.design.matrix(self.units.table)

    @cached_property
    def _eta(self) -> Array:
        return self.predictor.kernel.numerators(self.predictor.theta, self._block)

    @cached_property
    def _here(self) -> Derivatives | None:
        return self._derivatives(self._eta)

    def _derivatives(self, eta: Array) -> Derivatives | None:
        """None where cumulative curves cross."""
        kernel = self.predictor.kernel
        may_cross = isinstance(kernel.ratio, ratios.Cumulative) and kernel.n_own > 1
        crossed = may_cross and (eta[1:] < eta[:-1]).any()
        return None if crossed else derivatives_of(kernel.ratio, eta)

    def _by_theta(self, found: Derivatives, sums: Array) -> Array:
        """(J, k), from sums (m, columns) of the distinct derivatives times working columns."""
        kernel, spread = self.predictor.kernel, found.spread(sums)
        own, shared = spread[..., : kernel.n_own], spread[..., kernel.n_own :]
        return np.c_[own.reshape(len(own), -1), kernel.loadings @ shared]

    def _result(self, values: Array, gradients: Array) -> Array | None:
        result = self.quantity.of_linear(self.predictor.declared(np.c_[values, gradients]))
        return result if np.isfinite(result).all() else None

    def _difference(
        self, one: Table, other: Table, keys: Collection[str]
    ) -> tuple[Array, Array, Array]:
        """Of two tables that differ in these columns: in c columns of the design (c, n), what makes
        working columns of those (p, c), and in the offset.
        """
        encoder = self.predictor.encoder
        location = encoder.location
        used = location.design.using(keys)
        raw = location.design.matrix(one, only=used)
        is_observed = other is self.units.table
        raw -= self._observed[used] if is_observed else location.design.matrix(other, only=used)
        offset = np.zeros(1)
        if encoder.offset is not None and encoder.offset in keys:
            ends = (numeric_column(table, encoder.offset, "offsets") for table in (one, other))
            offset = encoder.offset_sign * np.subtract(*ends)
        return raw, location.whitening.transform[np.argsort(location.order)[used]].T, offset

    def _moved(self, raw: Array, to_working: Array, offset: Array) -> Array:
        """The change of the predictors (q, n), for a `_difference`."""
        kernel, columns = self.predictor.kernel, replace(self._block, x=to_working, offset=None)
        per_column = kernel.numerators(self.predictor.theta, columns)
        # BLAS is slow on an inner dimension of one.
        change = per_column * raw if len(raw) == 1 else per_column @ raw
        return change + kernel.loadings[:, None] * offset if offset.any() else change

    @np.errstate(all="ignore")
    def totals(self, columns: Mapping[str, Column], strict: bool = False) -> Array:
        weights, table = self.units.weights, self.units.table
        if columns:
            raw, to_working, offset = self._difference(table.joined(columns), table, columns)
            found = self._derivatives(self._eta + self._moved(raw, to_working, offset))
        else:
            found = self._here
        if found:
            weighted = found.distinct * weights
            sums = weighted @ self._block.x.T
            if columns:
                sums += weighted @ raw.T @ to_working.T
            result = self._result(found.total(weights), self._by_theta(found, sums))
            if result is not None:
                return result
        return super().totals(columns, strict)

    @np.errstate(all="ignore")
    def slope(self, target: Target, relative: bool = False) -> Array:
        if found := self._here:
            plain = self._plain_change(target)
            sums, offset, bends = (
                self._general(found, target) if plain is None else self._plain(found, plain)
            )
            kernel, theta = self.predictor.kernel, self.predictor.theta
            direct = self._by_theta(found, sums)
            values = direct @ theta + found.spread(offset[:, None])[..., 0] @ kernel.loadings
            if (result := self._result(values, direct + self._by_theta(found, bends))) is not None:
                return result
        return super().slope(target, relative)

    # `_plain` and `_general` give the sums of the distinct derivatives times the changes of the
    # working columns, and of the offset; and the sums of their own changes times the columns.

    def _plain_change(self, target: Target) -> Array | None:
        """That of the working columns, if the variable is one column and enters nothing else."""
        encoder, key = self.predictor.encoder, target.variable.key
        design = encoder.location.design
        used = np.flatnonzero(design.using([key]))
        alone = [(f.code,) for f in design.factors if f.expression.column == key and not f.levels]
        if (
            len(used) != 1
            or design.terms[design.term_of[used[0]]] not in alone
            or key == encoder.offset
        ):
            return None
        return encoder.location.whitening.transform[np.argsort(encoder.location.order)[used[0]]]

    @cached_property
    def _weighted(self) -> Array:
        assert self._here is not None
        return self._here.distinct * self.units.weights

    @cached_property
    def _summed(self) -> Array:
        return self._weighted.sum(axis=1)

    def _along(self, found: Derivatives, change: Array) -> Array:
        return (self._weighted * found.rates(change)) @ self._block.x.T

    def _plain(self, found: Derivatives, change: Array) -> tuple[Array, Array, Array]:
        kernel = self.predictor.kernel
        own, shared, _ = kernel.split(self.predictor.theta)
        amounts = np.append(own @ change[: kernel.n_own], shared @ change[kernel.n_own :])
        directions = np.c_[np.eye(kernel.n_equations), kernel.loadings]
        if kernel.n_equations > 8 and amounts[:-1].any():  # too many to be worth keeping
            bends = self._along(found, (directions @ amounts)[:, None])
        else:
            bends = np.zeros((len(self._summed), len(change)))
            for at in np.flatnonzero(amounts).tolist():
                if at not in self._curvatures:
                    self._curvatures[at] = self._along(found, directions[:, at : at + 1])
                bends += amounts[at] * self._curvatures[at]
        return np.outer(self._summed, change), 0 * self._summed, bends

    def _general(self, found: Derivatives, target: Target) -> tuple[Array, Array, Array]:
        units, ends, _ = self.nudged(target, relative=False)
        key = target.variable.key
        above, below = (units.table.joined({key: end}) for end in ends)
        raw, to_working, offset = self._difference(above, below, [key])
        per_unit = np.nan_to_num(1 / (ends[0] - ends[1]), posinf=0.0)
        raw, offset = raw * per_unit, offset * per_unit
        bends = self._along(found, self._moved(raw, to_working, offset))
        return self._weighted @ raw.T @ to_working.T, self._weighted @ offset, bends
