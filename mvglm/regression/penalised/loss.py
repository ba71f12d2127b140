"""The loss of a regression, from arrays alone.

The coefficients are the intercepts, then a slope of every column that the equations share, then
each equation's own slopes of the first columns. A nominal model has only those, for all J
categories. A non-parallel model has both, so that its own are deviations from the parallel slope.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.core.subspace import span_and_complement
from mvglm.penalised.loss import Fitted, Loss, Units, subjects_of
from mvglm.regression import ratios
from mvglm.regression.active_equations import bands_times
from mvglm.regression.families import Family
from mvglm.regression.kernel import RowBlock
from mvglm.regression.penalised.columns import Standardised
from mvglm.regression.ratios import null_predictors


class RegressionLoss(Loss):
    """The block's ``x`` may be sparse. It has no column of ones, and the ``n_own`` come first."""

    def __init__(
        self, family: Family, modelled: Array, block: RowBlock, n_own: int, intercept: bool = True
    ) -> None:
        q, p, weights = len(modelled) - 1, block.x.shape[0], block.weights
        self.ratio, self.loadings = family.ratio(q), family.loadings(modelled)
        self.y, self.offset, self.intercept = block.y, block.offset, intercept
        self.columns, self.means, spreads = Standardised.of(block.x, weights, intercept)
        self.scales = (spreads > 0) / (spreads := np.where(spreads > 0, spreads, 1.0))
        keys = self.columns.times(np.random.default_rng(0).normal(size=(1, p)))[0]
        keys = (keys + (0.0 if block.offset is None else block.offset)).round(8)
        self.units = Units(weights, subjects_of(block), modelled[block.y], block.clusters, keys)
        # These give the kernel's equations, from the own slopes and from the intercepts.
        self.own = (
            np.linalg.inv(family.contrasts(q)) if family.ordinal else np.c_[np.eye(q), -np.ones(q)]
        )
        self.basis = span_and_complement(family.constraints(q).T)[1][:, : q * intercept]
        self.n_own, self.n_shared, r = n_own, p * family.ordinal, self.basis.shape[1]
        columns = np.r_[: self.n_shared, np.tile(np.arange(n_own), self.own.shape[1])]
        is_shared = np.arange(len(columns)) < self.n_shared
        self.column_of, self.spreads = columns, np.r_[np.full(r, np.inf), spreads[columns]]
        self.groups = np.r_[:r, r + columns + p * ~is_shared]
        self.is_common = np.r_[np.zeros(r, bool), is_shared & (n_own > 0)]
        offset = 0.0 if block.offset is None else np.average(block.offset, weights=weights)
        intercepts = null_predictors(self.ratio, np.bincount(block.y, weights, q + 1))
        self.start = np.pad((intercepts - self.loadings * offset) @ self.basis, (0, len(columns)))
        self.active = self.ratio.active_equations(block.y, q)
        self.row_loadings = self.active.loadings(self.loadings)
        # In a cumulative model, each row's two equations. Its absent thresholds take the nearest.
        places = self.active.indices(block.y, q)
        self.places = None if places.shape[1] == 1 else places.clip(0, q - 1)

    def split(self, c: Array) -> tuple[Array, Array]:
        """The intercepts, and a row of slopes for any shared predictor and for each equation."""
        r, q = self.basis.shape[1], len(self.own)
        slopes = np.zeros((bool(self.n_shared) + bool(self.n_own) * q, len(self.scales)))
        if self.n_shared:
            slopes[0] = c[r : r + self.n_shared]
        if self.n_own:
            slopes[-q:, : self.n_own] = self.own @ c[r + self.n_shared :].reshape(-1, self.n_own)
        return self.basis @ c[:r], slopes

    def theta(self, c: Array) -> Array:
        intercepts, slopes = self.split(c)
        slopes, q = slopes * self.scales, len(self.own)
        shared = slopes[0] if self.n_shared else np.zeros(len(self.scales))
        whole = np.outer(self.loadings, shared) + (slopes[-q:] if self.n_own else 0.0)
        own = np.c_[intercepts - whole @ self.means, whole[:, : self.n_own]]
        return np.r_[own[:, int(not self.intercept) :].ravel(), shared[self.n_own :]]

    def forward(self, c: Array, columns: Standardised, used: Any = slice(None)) -> Array:
        """The predictors of each row's equations, (s, n), without the offset."""
        intercepts, slopes = self.split(c)
        products = columns.times(slopes[:, used])
        if self.n_own:
            eta = products[-len(self.own) :] + intercepts[:, None]
            eta = eta if self.places is None else np.take_along_axis(eta, self.places, 0)
        else:
            eta = intercepts[:, None] if self.places is None else intercepts[self.places]
        return eta + (self.row_loadings * products[0] if self.n_shared else 0.0 * self.y)

    def backward(self, values: Array, totals: Callable[[Array], Array], power: int = 1) -> Array:
        """The transpose of `forward`; with squares throughout, about the curvature's diagonal."""
        (q, n), rows = (len(self.own), len(self.y)), [values[:0]]
        if self.n_shared:
            rows.append(self.row_loadings.T**power @ values)
        if self.places is None:
            sums = values.sum(axis=1)
        else:
            sums = np.bincount(self.places.ravel(), values.ravel(), q)
        if self.n_own and self.places is not None:
            values = np.bincount(
                (self.places * n + np.arange(n)).ravel(), values.ravel(), q * n
            ).reshape(q, n)
        found = totals(np.concatenate([*rows, values] if self.n_own else rows))
        own = self.own.T**power @ found[-q:, : self.n_own] if self.n_own else found[:0]
        return np.concatenate(
            [sums @ self.basis**power, found[:1, : self.n_shared].ravel(), own.ravel()]
        )

    def at(self, weights: Array, c: Array) -> Fitted:
        return _Fitted(self, weights, c)


class _Fitted(Fitted):
    def __init__(self, loss: RegressionLoss, weights: Array, c: Array) -> None:
        self.loss, self.c, eta = loss, c, loss.forward(c, loss.columns)
        if loss.offset is not None:
            eta += loss.row_loadings * loss.offset
        self.is_logit = isinstance(loss.ratio, ratios.Baseline)
        self.local = loss.ratio.local(eta, None, loss.y, 1 if self.is_logit else 2)
        super().__init__(self.local.log_p, weights)

    def _weighted(self, values: Array) -> Array:
        """A row that is held out may be infeasible."""
        return (
            values * self.weights
            if self.is_logit
            else np.where(self.weights > 0, values * self.weights, 0.0)
        )

    def gradient(self) -> Array:
        return self._gradient

    @cached_property
    def _gradient(self) -> Array:
        return -self.loss.backward(self._weighted(self.local.first), self.loss.columns.totals)

    def curvature(self, free: Array) -> tuple[Callable[[Array], Array], Array]:
        loss, size = self.loss, len(self.loss.scales)
        used = (
            np.bincount(loss.column_of[free[len(free) - len(loss.column_of) :]], minlength=size) > 0
        )
        used |= used.mean() > 0.7 if size else False  # not worth a copy
        columns = loss.columns.rough(used)
        if self.is_logit:  # diag(p) − pp′ needs no band
            p = (loss.y == np.arange(len(loss.own))[:, None]) - self.local.first
            weighted = self._weighted(p)
            diagonal = weighted * (1 - p)
        else:
            bands = list(map(self._weighted, self.local.curvature))
            diagonal = np.abs(bands[0])

        def totals(rows: Array) -> Array:
            out = np.zeros((len(rows), size))
            out[:, used] = columns.totals(rows)
            return out

        def times(v: Array) -> Array:
            change = loss.forward(v, columns, used)
            if self.is_logit:
                change -= np.einsum("qn,qn->n", p, change)
            return loss.backward(
                change * weighted if self.is_logit else bands_times(bands, change), totals
            )

        return times, loss.backward(diagonal, loss.columns.squares, 2)

    @property
    def is_a_distribution(self) -> bool:
        loss = self.loss
        if not (loss.n_own and isinstance(loss.ratio, ratios.Cumulative)):
            return True
        intercepts, slopes = loss.split(self.c)
        gaps = loss.columns.times(np.diff(slopes[1:], axis=0)) + np.diff(intercepts)[:, None]
        return bool((gaps >= 0).all())
