"""Laplace's approximation for any groupings:

    log L ≈ Σ log p(y | û) − û′û / 2 − log det(H) / 2,   with H = I + A′WA at the mode û

H is sparse. The effects of the last grouping, which has the most, meet only those of the others,
so they are eliminated group by group, and only their Schur complement is dense.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mvglm.arrays import Array, slices
from mvglm.core.information import Information
from mvglm.regression.active_equations import bands_times
from mvglm.regression.random.effects import Effects, GivenEffects

_MOST_STEPS = 100
_CLOSE = 1e-6  # the last step is applied too
_SHIFT = 1e-4  # of the predictors, for the derivatives of the curvature


class Layout(NamedTuple):
    """Where the effects of rows that are sorted by the last grouping stand in u."""

    places: Array  # (D, n)
    n_groups: int  # of the last grouping
    size: int  # the effects of each of those


class Slopes(NamedTuple):
    """The derivatives of a function by each row's predictors (s, n) and loadings (r, D, n)."""

    by_eta: Array
    by_loadings: Array


class Curvature:
    """H, to solve with."""

    def __init__(self, by_row: Array, layout: Layout) -> None:
        """From each row's part, (D, D, n)."""
        places, n_groups, size = layout
        self.places, self.size = places, size
        self.n_rest = rest = int(places.max()) + 1 - n_groups * size
        last, others = slice(len(places) - size, None), slice(len(places) - size)
        self.groups = (places[-1] - rest) // size
        own = np.add.reduceat(by_row[last, last], np.searchsorted(self.groups, range(n_groups)), 2)
        own = own.transpose(2, 0, 1) + np.eye(size)
        signs, logs = np.linalg.slogdet(own)
        self.own_inverse = np.linalg.inv(own)
        pairs = np.broadcast_arrays(places[last, None] - rest, places[others])
        shape, at = (n_groups * size, rest), (pairs[0].ravel(), pairs[1].ravel())
        solved = np.einsum("nij,jkn->ikn", self.own_inverse[self.groups], by_row[last, others])
        # Where most pairs of groups meet, dense products are far faster.
        dense = shape[0] * shape[1] <= 10 * len(at[0])
        between, self.solved = (
            matrix.toarray() if dense else matrix.tocsr()
            for values in (by_row[last, others], solved)
            for matrix in [sparse.coo_array((values.ravel(), at), shape)]
        )
        cells = (places[others, None] * rest + places[others]).ravel()
        schur = np.bincount(cells, by_row[others, others].ravel(), rest * rest).reshape(rest, rest)
        self.schur = Information(schur + np.eye(rest) - between.T @ self.solved)
        definite = (signs > 0).all() and (own[:, 0, 0] > 0).all() and self.schur.is_definite
        self.log_determinant = logs.sum() + self.schur.log_determinant if definite else np.nan

    def _by_group(self, matrices: Array, values: Array) -> Array:
        return (matrices @ values.reshape(len(matrices), self.size, -1)).reshape(values.shape)

    def solve(self, values: Array) -> Array:
        """H⁻¹ times (Q,) or (Q, m)."""
        rest, last = values[: self.n_rest], values[self.n_rest :]
        rest = self.schur.solve((rest - self.solved.T @ last).T).T
        return np.concatenate([rest, self._by_group(self.own_inverse, last) - self.solved @ rest])

    def spread(self, values: Array) -> Array:
        """F times (Q, m), for a matrix F with FF′ = H⁻¹."""
        rest = np.linalg.cholesky(self.schur.inverse()) @ values[: self.n_rest]
        last = self._by_group(np.linalg.cholesky(self.own_inverse), values[self.n_rest :])
        return np.concatenate([rest, last - self.solved @ rest])

    def row_covariances(self) -> Array:
        """The entries of H⁻¹ among each row's own effects, (D, D, n)."""
        places, size, inverse = self.places, self.size, self.schur.inverse()
        split = len(places) - size
        out, others = np.empty((len(places), *places.shape)), places[:split]
        out[:split, :split] = inverse[others[:, None], others]
        for some in slices(len(self.own_inverse), 2**22 // (size * max(self.n_rest, 1))):
            solved = self.solved[some.start * size : some.stop * size]
            shape = some.stop - some.start, size, self.n_rest
            between = -(solved @ inverse).reshape(shape)
            solved = (solved.toarray() if sparse.issparse(solved) else solved).reshape(shape)
            own = self.own_inverse[some] - between @ solved.swapaxes(1, 2)
            rows = slice(*np.searchsorted(self.groups, [some.start, some.stop]))
            groups = self.groups[rows] - some.start
            out[split:, split:, rows] = own[groups].transpose(1, 2, 0)
            out[:split, split:, rows] = between[groups, :, others[:, rows]].swapaxes(1, 2)
        out[split:, :split] = out[:split, split:].swapaxes(0, 1)
        return out


class Laplace:
    """The approximation at one θ, about given effects u."""

    def __init__(self, rows: GivenEffects, layout: Layout, u: Array) -> None:
        self.rows, self.layout, self.places, self.u = rows, layout, layout.places, u
        self.shift = rows.shift(u[self.places])
        self.local = rows.local(self.shift)
        self.shifted = rows.shifted(self.local)
        self.height = float(self.shifted.log_p.sum() - u @ u / 2)

    def at(self, u: Array, rows: GivenEffects | None = None) -> Laplace:
        return Laplace(rows or self.rows, self.layout, u)

    def gathered(self, by_shift: Array) -> Array:
        """A′ times values (r, n), or (r, n, m)."""
        a, size = self.rows.loadings, by_shift.shape[0] * by_shift.shape[1]
        places = np.broadcast_to(self.places.T, (len(a), *self.places.T.shape))
        parts = a.swapaxes(1, 2).ravel(), places.ravel(), np.arange(size + 1) * len(self.places)
        matrix = sparse.csc_array(parts, (len(self.u), size))
        return matrix @ by_shift.reshape(size, *by_shift.shape[2:])

    @property
    def slope(self) -> Array:
        """Of the height, by u."""
        return self.gathered(self.shifted.first) - self.u

    def curvature_of(self, of_shift: Array) -> Curvature:
        """H, for these weighted curvatures (r, r, n) by the shifts."""
        by_row = self.rows.by_effects(self.shifted._replace(curvature=of_shift))[1]
        return Curvature(by_row, self.layout)

    @cached_property
    def curvature(self) -> Curvature:
        return self.curvature_of(self.shifted.curvature)

    def at_mode(self) -> Laplace | None:
        """None if θ is infeasible."""
        point = self
        for _ in range(_MOST_STEPS if np.isfinite(self.height) else 0):
            curvature = point.curvature
            if np.isnan(curvature.log_determinant):  # the link is not log-concave
                curvature = point.curvature_of(np.abs(point.shifted.curvature))
            step = curvature.solve(point.slope)
            if not np.abs(step).max() > _CLOSE:
                return point.at(point.u + step)
            floor = point.height - 1e-12 * abs(point.height)
            while not (trial := point.at(point.u + step)).height >= floor:
                step = step / 2
            point = trial
        return None

    def nearby(self, rows: GivenEffects) -> Laplace:
        """From the mode, that of a θ so close that one step with this curvature finds it."""
        return self.at(self.u + self.curvature.solve(self.at(self.u, rows).slope), rows)

    @property
    def llf(self) -> float:
        return float(self.height - self.curvature.log_determinant / 2)

    @cached_property
    def _loaded(self) -> Array:
        """The weighted curvature times the directions, (r, s, n)."""
        return self.rows.along_directions(self.local.curvature) * self.rows.weights

    def _trace_slopes(self, variances: Array) -> Array:
        """The derivatives (s, n) of tr(W·V) by the predictors, for variances V of the shifts."""
        rows, total = self.rows, np.zeros_like(self.rows.eta)
        for variance, unit in zip(variances, np.eye(len(variances))[..., None], strict=True):
            ends = (rows.local(self.shift + sign * _SHIFT * unit).curvature for sign in (1, -1))
            change = [(above - below) / (2 * _SHIFT) for above, below in zip(*ends, strict=True)]
            total += bands_times(change, rows.directions @ variance)
        return total * rows.weights

    @cached_property
    def _with_effects(self) -> Array:
        """The covariance of each row's shift with its u, (r, D, n)."""
        return np.einsum("rin,ijn->rjn", self.rows.loadings, self.curvature.row_covariances())

    @cached_property
    def shift_variances(self) -> Array:
        """(r, r, n), given the data."""
        return np.einsum("rjn,sjn->rsn", self._with_effects, self.rows.loadings)

    def slopes(self, by_mode: Array | float = 0.0) -> Slopes:
        """Those of `llf`, exactly: the mode moves too, and W with it.

        A further function of the mode, with the derivatives ``by_mode`` (Q,), is added.
        """
        rows, traces = self.rows, self._trace_slopes(self.shift_variances)
        of_mode = by_mode - self.gathered(rows.directions.T @ traces) / 2
        adjoint = self.curvature.solve(of_mode)[self.places]
        through_mode = np.einsum("rsn,rn->sn", self._loaded, rows.shift(adjoint))
        by_eta = self.local.first * rows.weights - through_mode - traces / 2
        by_loadings = (
            (rows.directions.T @ by_eta)[:, None] * self.u[self.places]
            + self.shifted.first[:, None] * adjoint
            - np.einsum("rsn,sin->rin", self.shifted.curvature, self._with_effects)
        )
        return Slopes(by_eta, by_loadings)

    def mode_slopes(self, design: Array, z: Array, effects: Effects) -> tuple[Array, Array]:
        """The derivatives (Q, k) of `slope` by θ, and of the mode."""
        shifted, places = self.shifted, self.places
        columns = [-self.gathered(np.einsum("rsn,snk->rnk", self._loaded, design))]
        for factor in effects.basis:
            change = effects.loadings(factor, z)
            direct = np.einsum("rn,rin->in", shifted.first, change)
            moved = np.einsum("rsn,sin,in->rn", shifted.curvature, change, self.u[places])
            total = np.bincount(places.ravel(), direct.ravel(), len(self.u))
            columns.append((total - self.gathered(moved))[:, None])
        return (found := np.hstack(columns)), self.curvature.solve(found)

    def linear_information(self, design: Array, z: Array, effects: Effects) -> Array:
        """That of the linear parameters, but for the small part of the determinant."""
        k, bands = (
            design.shape[2],
            [(b * self.rows.weights)[..., None] for b in self.local.curvature],
        )
        of_slope, of_mode = self.mode_slopes(design, z, effects)
        given = design.reshape(-1, k).T @ bands_times(bands, design).reshape(-1, k)
        return given - of_slope[:, :k].T @ of_mode[:, :k]
