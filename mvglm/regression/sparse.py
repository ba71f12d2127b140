"""Regressions on factors with many levels, in the time and memory of their non-zeros.

The working columns are dense, so a block keeps the design's own, and the change of basis is applied
to the coefficients. Whatever is not done here reads the dense ``x`` of a few rows at a time.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.core.parts import InMemory
from mvglm.core.problem import Problem
from mvglm.regression.active_equations import ActiveEquations, EveryEquation, bands_times
from mvglm.regression.kernel import RegressionKernel, RowBlock, RowDerivatives


@dataclass(frozen=True, kw_only=True)
class SparseBlock(RowBlock):
    """Its working columns are ``basis.T @ raw``."""

    x: Array = field(init=False, repr=False)
    raw: Any  # (p, n), compressed by rows of the data
    basis: Array

    def __getattr__(self, name: str) -> Array:
        """``x`` is made anew whenever it is asked for, so that no block holds it."""
        if name != "x":
            raise AttributeError(name)
        return np.ascontiguousarray((self.raw.T @ self.basis).T)

    def take(self, units: slice | Array) -> Self:
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) and v.ndim == 1}
        taken: dict[str, Any] = {name: values[units] for name, values in arrays.items()}
        return replace(self, raw=self.raw[:, np.arange(len(self))[units]], **taken)

    @property
    def is_finite(self) -> Array:
        return np.isfinite(self.raw.sum(axis=0))

    def totals(self) -> Array:
        return self.raw @ self.weights @ self.basis


def joined(blocks: list[SparseBlock]) -> SparseBlock:
    """Their rows in one block, which is too large for its ``x``."""
    names = [k for k, v in vars(blocks[0]).items() if isinstance(v, np.ndarray) and v.ndim == 1]
    arrays: dict[str, Any] = {k: np.concatenate([getattr(b, k) for b in blocks]) for k in names}
    return replace(blocks[0], raw=sparse.hstack([b.raw for b in blocks], "csc"), **arrays)


@dataclass(frozen=True, kw_only=True)
class SparseKernel(RegressionKernel):
    """Without a scale formula."""

    def numerators(
        self,
        theta: Array,
        block: RowBlock,
        active: ActiveEquations | None = None,
        offset: bool = True,
    ) -> Array:
        if not isinstance(block, SparseBlock):
            return super().numerators(theta, block, active, offset)
        own, shared, _ = self.split(theta)
        by_column = np.c_[own, np.outer(self.loadings, shared)] @ block.basis.T
        values = by_column @ block.raw
        if offset and block.offset is not None:
            values += np.outer(self.loadings, block.offset)
        places = (active or EveryEquation()).indices(block.y, self.n_equations)
        return np.take_along_axis(np.pad(values, ((1, 1), (0, 0))), places + 1, 0)

    def total_score(self, rows: RowDerivatives, block: RowBlock) -> Array:
        if not isinstance(block, SparseBlock):
            return super().total_score(rows, block)
        first = self.by_equation(rows.first * block.weights, rows, block)
        totals = (block.raw @ first.T).T @ block.basis
        return np.r_[totals[:, : self.n_own].ravel(), self.loadings @ totals[:, self.n_own :]]

    def score_products(self, theta: Array, block: RowBlock) -> Array:
        """They have the form of an information."""
        if not isinstance(block, SparseBlock):
            return super().score_products(theta, block)
        rows = self.derivatives(theta, block, 1)
        bands = [rows.first[gap:] * rows.first[: -gap or None] for gap in range(len(rows.first))]
        return self.total_information(rows._replace(curvature=bands), block.with_squared_weights())

    def total_information(self, rows: RowDerivatives, block: RowBlock) -> Array:
        if not isinstance(block, SparseBlock):
            return super().total_information(rows, block)
        q, a = self.n_equations, self.n_own
        count = np.flatnonzero(block.basis[:, :a].any(axis=1)).max() + 1  # the own come first
        own, shared = (block.raw[:count], block.basis[:count, :a]), (block.raw, block.basis[:, a:])

        def gram(weights: Array, left: tuple[Any, Array], right: tuple[Any, Array]) -> Array:
            return left[1].T @ ((left[0] * weights) @ right[0].T @ right[1])

        out = np.zeros((self.n_params, self.n_params))
        places, beta = [slice(j * a, (j + 1) * a) for j in range(q)], slice(q * a, None)
        for gap, band in enumerate(rows.curvature):
            for j, weights in enumerate(
                self.by_equation(band * block.weights, rows, block)[: q - gap]
            ):
                out[places[j], places[j + gap]] = out[places[j + gap], places[j]] = gram(
                    weights, own, own
                )
        if self.n_shared:
            loaded = (
                bands_times(rows.curvature, rows.active.loadings(self.loadings)) * block.weights
            )
            loaded = self.by_equation(loaded, rows, block)
            for place, weights in zip(places, loaded, strict=True):
                out[beta, place] = gram(weights, shared, own)
                out[place, beta] = out[beta, place].T
            out[beta, beta] = gram(self.loadings @ loaded, shared, shared)
        return out


class SparseProblem(Problem[RegressionKernel]):
    """It sums over all rows at once, so that the basis is changed only once."""

    @cached_property
    def _whole(self) -> Problem[RegressionKernel]:
        blocks = InMemory([joined(self.blocks.collect(lambda block: block))])
        return Problem(self.kernel, blocks, self.space, self.starts, on_pass=self.on_pass)

    def sums(self, theta: Array, order: int) -> Sums:
        return self._whole.sums(theta, order)

    def expected_information(self, theta: Array) -> Array:
        return self._whole.expected_information(theta)

    def score_products(self, theta: Array) -> Array:
        return self._whole.score_products(theta)

    def thinned(self, n_units: int, largest_stride: float = np.inf) -> None:
        return None  # a subsample would miss levels
