"""Normal random effects, and the likelihood of rows that are given them.

A row has D effects, from all its groups: b = Λu with u standard normal. Effect e multiplies the
working column z_e, and moves the predictors in one of r *directions*: an ordinal model has one,
which its equations share, and a nominal model has one for each equation. So the row's *shift* is

    t = a·u,   with a = Σ_e z_e Λ[e] in direction ``along[e]``: (r, D)

Λ is linear in the last parameters of θ. They are free in sign, so that a variance of zero and a
correlation of ±1 are ordinary maxima, with no boundary for a search to run into.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.regression.active_equations import Bands, bands_times
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.ratios import Local, Ratio

# A column of Λ that is shorter, on the scale of the predictors, is zero but for rounding.
_NEGLIGIBLE = 1e-4
_SMALL = 0.2
_IMPOSSIBLE = -600.0  # a log-probability whose derivatives may overflow


@dataclass(frozen=True)
class Effects:
    """How a row's effects are laid out: grouping after grouping."""

    sizes: tuple[int, ...]  # the effects of each grouping
    along: Array  # (D,)
    basis: Array  # (m, D, D): Λ for each parameter, which lies within one column
    by_equation: bool

    @property
    def dimension(self) -> int:
        return len(self.along)

    @cached_property
    def spans(self) -> list[slice]:
        """The effects of each grouping."""
        ends = np.cumsum(self.sizes).tolist()
        return [slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]

    @cached_property
    def grouping(self) -> Array:
        """That of each effect."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The rows and columns of the entries of Λ that can be other than zero."""
        rows, columns = np.nonzero(self.basis.any(axis=0))
        return rows, columns

    def places(self, codes: Array, counts: Sequence[int]) -> Array:
        """Where the effects of rows with these groups (L, n) stand among all groups': (D, n).

        A code of -1 gives -1.
        """
        sizes, grouping = np.array(self.sizes), self.grouping
        first = np.cumsum(sizes * counts) - sizes * counts
        within = np.arange(self.dimension) - (np.cumsum(sizes) - sizes)[grouping]
        places = (first[grouping] + within)[:, None] + sizes[grouping, None] * codes[grouping]
        return np.where(codes[grouping] < 0, -1, places)

    def factor(self, spreads: Array) -> Array:
        """Λ."""
        return np.tensordot(spreads, self.basis, 1)

    def loadings(self, factor: Array, z: Array) -> Array:
        """a: (r, D, n), from the columns (D, n)."""
        directions = range(self.along.max() + 1)
        return np.stack([factor[self.along == r].T @ z[self.along == r] for r in directions])

    def by_spreads(self, by_factor: Array) -> Array:
        """Derivatives (m, ...) by the parameters, from those (D, D, ...) by Λ."""
        return np.tensordot(self.basis, by_factor, 2)

    def is_small(self, spreads: Array) -> Array:
        """Marks the parameters whose column of Λ is near zero."""
        return self._in_columns(np.linalg.norm(self.factor(spreads), axis=0) < _SMALL)

    def _in_columns(self, marked: Array) -> Array:
        return np.asarray(self.basis[:, :, marked].any(axis=(1, 2)))

    def snapped(self, spreads: Array) -> Array:
        """With exact zeros where a search has found the boundary."""
        vanished = np.linalg.norm(self.factor(spreads), axis=0) < _NEGLIGIBLE
        return np.where(self._in_columns(vanished), 0.0, spreads)


class Shifted(NamedTuple):
    """Each row's weighted log-probability at one shift, and its derivatives by the shift."""

    log_p: Array  # (n,)
    first: Array  # (r, n)
    curvature: Array  # (r, r, n): minus the second


@dataclass(frozen=True)
class GivenEffects:
    """Some rows at one θ, as functions of their shifts."""

    ratio: Ratio
    eta: Array  # (s, n): the active equations' predictors without the effects
    drift: Array | None
    y: Array
    weights: Array
    directions: Array  # (s, r)
    loadings: Array  # a: (r, D, n)

    @classmethod
    def of(
        cls, kernel: RegressionKernel, effects: Effects, theta: Array, block: RowBlock
    ) -> GivenEffects:
        """The block's last columns are those of the effects."""
        q, active = kernel.n_equations, kernel.ratio.active_equations(block.y, kernel.n_equations)
        equations = active.indices(block.y, q).clip(0, q - 1)

        def of_active(values: Array) -> Array:
            # An absent threshold gets any value, which the ratio replaces.
            return np.take_along_axis(values, equations, 0)

        drift = kernel.drift(block)
        return cls(
            kernel.ratio,
            of_active(kernel.numerators(theta, block)),
            None if drift is None else of_active(drift),
            block.y,
            block.weights,
            np.eye(q) if effects.by_equation else active.loadings(kernel.loadings),
            effects.loadings(effects.factor(kernel.split(theta)[2]), kernel.columns(block)[2]),
        )

    def take(self, rows: slice | Array) -> Self:
        drift = None if self.drift is None else self.drift[:, rows]
        eta, y, weights = self.eta[:, rows], self.y[rows], self.weights[rows]
        return replace(
            self, eta=eta, drift=drift, y=y, weights=weights, loadings=self.loadings[..., rows]
        )

    def shift(self, u: Array) -> Array:
        """t (r, n), for each row's own effects (D, n)."""
        return (self.loadings * u).sum(axis=1)

    def moved(self, shift: Array) -> Array:
        """The predictors (s, n)."""
        # BLAS is slow on an inner dimension of one.
        return self.eta + (self.directions * shift if len(shift) == 1 else self.directions @ shift)

    def local(self, shift: Array, order: int = 2) -> Local:
        """By the active equations, unweighted."""
        return self.ratio.local(self.moved(shift), self.drift, self.y, order)

    def along_directions(self, bands: Bands) -> Array:
        """Each row's matrix times the directions: (r, s, n, ...)."""
        more = (1,) * (bands[0].ndim - 1)
        return np.stack([bands_times(bands, one.reshape(-1, *more)) for one in self.directions.T])

    def shifted(self, local: Local) -> Shifted:
        curvature = self.directions.T @ self.along_directions(local.curvature)
        first = self.directions.T @ local.first
        return Shifted(local.log_p * self.weights, first * self.weights, curvature * self.weights)

    def by_effects(self, shifted: Shifted) -> tuple[Array, Array]:
        """Each row's first derivatives (D, n) by u, and minus its second (D, D, n)."""
        a = self.loadings
        loaded = np.einsum("rsn,sjn->rjn", shifted.curvature, a)
        return np.einsum("rn,rin->in", shifted.first, a), np.einsum("rin,rjn->ijn", a, loaded)

    def at_nodes(self, shifts: Array, nodes: Array, order: int) -> Local:
        """`local` with the nodes on a last axis, at the shifts (r, c, n) times ``nodes`` (c, K).

        The first row of the nodes is 1.
        """
        terms = np.tensordot(self.directions, shifts, 1)
        terms[:, 0] += self.eta
        (s, c, n), count = terms.shape, nodes.shape[1]
        eta = (terms.swapaxes(1, 2).reshape(s * n, c) @ nodes).reshape(s, n * count)
        drift = None if self.drift is None else np.repeat(self.drift, count, axis=1)
        log_p, first, curvature = self.ratio.local(eta, drift, np.repeat(self.y, count), order)
        if not log_p.min() > _IMPOSSIBLE:
            lost = ~(log_p > _IMPOSSIBLE)
            log_p[lost] = -np.inf
            for part in [first, *curvature] if order else []:
                part[:, lost] = 0.0
        return Local(
            log_p.reshape(n, count),
            first.reshape(-1, n, count) if order else first,
            [band.reshape(-1, n, count) for band in curvature],
        )


def active_design(kernel: RegressionKernel, block: RowBlock) -> Array:
    """The derivatives of the active equations' predictors by the linear parameters: (s, n, k)."""
    (own, shared, _), q, n = kernel.columns(block), kernel.n_equations, len(block)
    active = kernel.ratio.active_equations(block.y, q)
    loadings = active.loadings(kernel.loadings)
    by_equation = np.zeros((len(loadings), n, q + 2, kernel.n_own))
    places = np.arange(len(loadings))[:, None], np.arange(n), active.indices(block.y, q) + 1
    by_equation[places] = own.T
    own_part = by_equation[:, :, 1:-1].reshape(len(loadings), n, -1)
    return np.concatenate([own_part, loadings[..., None] * shared.T], axis=2)
