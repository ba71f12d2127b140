"""Probabilities averaged over the random effects, or given those of known groups."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from mvglm.arrays import Array, slices
from mvglm.integrate.points import uniform_points
from mvglm.regression.kernel import RegressionKernel, RowBlock, RowDerivatives
from mvglm.regression.random.effects import Effects, GivenEffects

_MOST_NODES = 8192


@dataclass(frozen=True, kw_only=True)
class KnownBlock(RowBlock):
    """Rows whose groups may have been in the fit."""

    places: Array  # (D, n): where their effects stand in `Known`; -1 for a new group


class Known(NamedTuple):
    """The standardised effects u of the fit's groups. The last entry, for any other, is zero."""

    modes: Array  # (Q + 1,)
    slopes: Array | None = None  # (Q + 1, k): by the parameters, if errors are wanted


@cache
def _rule(dimension: int, fineness: int) -> tuple[Array, Array]:
    """Nodes under a row of ones, (1 + d, K), and their weights, for a standard normal.

    The trapezoid rule converges exponentially however steep the integrand is, if its step is short
    enough. Where that would take too many nodes, Sobol points serve.
    """
    step, reach = 2 ** (-fineness / 2), 7.5 if dimension == 1 else 5.6
    axis = step * np.arange(-(reach // step), reach // step + 1)
    if len(axis) ** dimension <= 2 * _MOST_NODES:
        nodes = axis[np.indices((len(axis),) * dimension).reshape(dimension, -1)]
        nodes = nodes[:, np.linalg.norm(nodes, axis=0) <= reach]
        weights = np.exp(-(nodes**2).sum(axis=0) / 2)
    else:
        half = special.ndtri(uniform_points(_MOST_NODES // 2, dimension, seed=0))
        nodes, weights = np.hstack([half, -half]), np.ones(_MOST_NODES)
    return np.vstack([np.ones(len(weights)), nodes]), weights / weights.sum()


class _Average(NamedTuple):
    """The shift is ``shifts``·(1, x), and the part of u that makes it ``known`` + ``axes``·x."""

    rows: GivenEffects
    shifts: Array  # (r, 1 + d, n)
    known: Array  # (D, n)
    axes: Array  # (n, D, d)
    nodes: Array
    weights: Array

    def pieces(self) -> Iterator[slice]:
        return slices(len(self.rows.y), 2**17 // (len(self.weights) * len(self.rows.eta)))


@dataclass(frozen=True, kw_only=True)
class AveragedKernel(RegressionKernel):
    """For prediction, a row at a time. Its last columns are those of the effects."""

    effects: Effects
    # How far from the real line the probabilities stay smooth in the shift.
    smoothness: float
    known: Known | None = None

    @property
    def n_params(self) -> int:
        if self.known is not None and self.known.slopes is not None:
            return self.known.slopes.shape[1]
        return self.n_linear + len(self.effects.basis)

    def split(self, theta: Array) -> tuple[Array, Array, Array]:
        return super().split(theta[: self.n_linear + len(self.effects.basis)])

    def _known(self, block: RowBlock) -> tuple[Array, Array]:
        """The rows' u, and which of their effects are still to be averaged over."""
        if self.known is None or not isinstance(block, KnownBlock):
            shape = self.effects.dimension, len(block)
            return np.zeros(shape), np.ones(shape, dtype=bool)
        return self.known.modes[block.places], block.places < 0

    def predictors(self, theta: Array, block: RowBlock, active: object = None) -> Array:
        """Of every equation, with the known effects and the others at zero."""
        shift = GivenEffects.of(self, self.effects, theta, block).shift(self._known(block)[0])
        loadings = 1.0 if self.effects.by_equation else self.loadings[:, None]
        return self.numerators(theta, block) + loadings * shift

    def _average(self, theta: Array, block: RowBlock) -> _Average:
        rows, (known, unknown) = (
            GivenEffects.of(self, self.effects, theta, block),
            self._known(block),
        )
        # A row's shift has no more dimensions than directions, however many effects make it.
        axes, factor = np.linalg.qr(np.nan_to_num(rows.loadings * unknown, posinf=0, neginf=0).T)
        signs = np.where(np.diagonal(factor, axis1=1, axis2=2) < 0, -1.0, 1.0)
        axes, factor = axes * signs[:, None] * unknown.T[..., None], factor * signs[..., None]
        shifts = np.concatenate([rows.shift(known)[:, None], factor.T], axis=1)
        size, spread = factor.shape[1], np.linalg.norm(factor, axis=1).max()
        if spread == 0:
            return _Average(rows, shifts, known, axes, np.eye(1 + size, 1), np.ones(1))
        # These steps leave an error of about 1e-9 in one dimension, and of 1e-6 in more.
        step = min(0.75, self.smoothness / (3.2 * spread))
        fineness = min(int(np.ceil(-2 * np.log2(step))), 20)
        return _Average(rows, shifts, known, axes, *_rule(size, fineness))

    @np.errstate(all="ignore")
    def log_probabilities(self, theta: Array, block: RowBlock) -> Array:
        average, eta, drift = (
            self._average(theta, block),
            self.numerators(theta, block),
            self.drift(block),
        )
        directions = np.eye(len(eta)) if self.effects.by_equation else self.loadings[:, None]
        p, count = np.empty((len(eta) + 1, len(block))), len(average.weights)
        for some in average.pieces():
            terms = np.tensordot(directions, average.shifts[..., some], 1).swapaxes(1, 2)
            moved = (eta[:, some, None] + terms @ average.nodes).reshape(len(eta), -1)
            along = None if drift is None else np.repeat(drift[:, some], count, axis=1)
            at_nodes = np.exp(self.ratio.log_probabilities(moved, along))
            p[:, some] = at_nodes.reshape(len(p), -1, count) @ average.weights
        return np.log(p)

    @np.errstate(all="ignore")
    def scores(self, theta: Array, block: RowBlock) -> Array:
        """The gradient (n, k) of the logarithm of each row's averaged probability."""
        rows, shifts, known, axes, nodes, weights = average = self._average(theta, block)
        moments = np.empty((*rows.eta.shape, len(nodes)))  # of the score by η, times (1, x)
        for some in average.pieces():
            local = rows.take(some).at_nodes(shifts[..., some], nodes, 1)
            shares = np.exp(local.log_p) * weights
            total = np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
            moments[:, some] = local.first * (shares / total) @ nodes.T
        by_shift = np.tensordot(rows.directions, moments, (0, 0))
        by_loadings = by_shift[:, None, :, 0] * known + np.einsum(
            "rnd,nid->rin", by_shift[..., 1:], axes
        )
        by_factor = by_loadings[self.effects.along] * self.columns(block)[2][:, None]
        active = self.ratio.active_equations(block.y, self.n_equations)
        linear = self.row_scores(
            RowDerivatives(active, moments[0, :, 0], moments[..., 0], []), block
        )
        scores = np.hstack([linear, self.effects.by_spreads(by_factor).T])
        if self.known is None or self.known.slopes is None or not isinstance(block, KnownBlock):
            return scores
        scores = np.pad(scores, ((0, 0), (0, self.n_params - scores.shape[1])))
        by_effects = np.einsum("rn,rin->in", by_shift[..., 0], rows.loadings)
        for places, values in zip(block.places, by_effects, strict=True):
            scores += self.known.slopes[places] * values[:, None]
        return scores

    def total_probabilities(self, theta: Array, block: RowBlock) -> Array:
        total = np.zeros((self.n_equations + 1, 1 + self.n_params))
        for _, piece in self.small_pieces(block):
            p, gradients = self.probability_gradients(theta, piece)
            total += np.c_[p @ piece.weights, piece.weights @ gradients]
        return total
