"""The mixed logit's probabilities for single sets, averaged over the population's tastes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from mvglm.arrays import Array, slices
from mvglm.choice.kernel import ChoiceProbabilities, SetBlock
from mvglm.choice.mixed.tastes import Tastes
from mvglm.integrate.normal_rule import normal_rule, transformed
from mvglm.integrate.points import uniform_points

_STREAM = 3
_CACHE = 2**17
_SURPLUS_POINTS = 2**14


def wide_rule(points: int, dimension: int, seed: int) -> tuple[Array, Array]:
    """Nodes (d, R) and weights for means over standard normals that lie far in the tails."""
    nodes, log_weights = normal_rule(points // 2, dimension, seed, _STREAM, np.arange(1))
    return nodes[0], np.exp(log_weights[0])


def _distinct(block: SetBlock, *more: Array) -> tuple[Array, Array]:
    """The first of each kind of set, and which kind each is: an experiment repeats a few.

    Sets of one kind agree in the further values (..., n) too.
    """
    parts = [block.x, *more] if block.offset is None else [block.x, block.offset, *more]
    rows = np.ascontiguousarray(np.concatenate([p.reshape(-1, len(block)) for p in parts]).T)
    keys = rows.view(f"V{rows[0].nbytes}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


@dataclass(frozen=True, kw_only=True)
class MixedSetKernel(ChoiceProbabilities):
    """Every set gets the same points, so its answer does not depend on the others."""

    tastes: Tastes
    nodes: Array  # (d, R)
    weights: Array  # (R,)
    seed: int

    @classmethod
    def of(
        cls, tastes: Tastes, seed: int, direction: Array | None = None, points: int | None = None
    ) -> MixedSetKernel:
        d = tastes.dimension
        if d == 1:
            nodes, weights = wide_rule(points or 256, d, seed)
        else:
            # Probabilities are bounded, and so are best served by the normal's own spread.
            pairs = (points or (2048 if d <= 3 else 4096)) // 2
            nodes = special.ndtri(uniform_points(pairs, d, seed, _STREAM))
            nodes, weights = np.hstack([nodes, -nodes]), np.full(2 * pairs, 0.5 / pairs)
        return cls(
            n_columns=tastes.n_columns,
            tastes=tastes,
            nodes=nodes,
            weights=weights,
            seed=seed,
            direction=direction,
        )

    def _logits(self, theta: Array, block: SetBlock) -> Iterator[tuple[slice, Array, Array, Array]]:
        """A few sets, the columns of ∂V/∂φ (n, S, P), p (n, S, R) and the log-sums (n, R)."""
        deviations = self.tastes.deviations(theta, self.nodes)[0]
        base = np.where(self.alive(block), self.utilities(theta, block), -np.inf).T
        fixed = block.x.transpose(2, 1, 0)
        random = fixed @ self.tastes.columns.T
        columns = np.concatenate([fixed, random], axis=2)[..., self.tastes.slopes.column]
        for sets in slices(len(block), _CACHE // (len(block.alt) * len(self.weights))):
            v = transformed(random[sets], deviations)
            v += base[sets, :, None]
            top = v.max(axis=1, keepdims=True)
            v -= top
            np.exp(v, out=v)
            totals = v.sum(axis=1, keepdims=True)
            v /= totals
            yield sets, columns[sets], v, (top + np.log(totals))[:, 0]

    def _multipliers(self, theta: Array) -> Array:
        """Each ∂V/∂φ's multiplier, (P, R)."""
        _, e, exp_eta = self.tastes.deviations(theta, self.nodes)
        return self.tastes.multipliers(theta, e, exp_eta)[self.tastes.slopes.multiplier]

    def probabilities(self, theta: Array, block: SetBlock) -> Array:
        first, which = _distinct(block)
        found = [p @ self.weights for _, _, p, _ in self._logits(theta, block.take(first))]
        return np.concatenate(found)[which].T

    def probability_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        multipliers = self._multipliers(theta) * self.weights
        (first, which), probabilities, gradients = _distinct(block), [], []
        for _, columns, p, _ in self._logits(theta, block.take(first)):
            means = transformed(columns.swapaxes(1, 2), p)
            means *= multipliers
            probabilities.append(p @ self.weights)
            gradients.append(columns * (p @ multipliers.T) - p @ means.swapaxes(1, 2))
        in_theta = np.concatenate(gradients) @ self.tastes.slopes.to_theta
        return np.concatenate(probabilities)[which].T, in_theta[which].swapaxes(0, 1)

    def surplus(
        self, theta: Array, block: SetBlock, cost: Array, fixed: float
    ) -> tuple[Array, Array]:
        """Each taste's log-sum is divided by its own coefficient of the cost."""
        d = self.tastes.dimension
        if d == 1 or not self._cost_loadings(cost).any():
            return self._surplus(theta, block, cost, fixed)
        # Much of the mean then comes from the few people who hardly mind the cost.
        nodes, weights = wide_rule(_SURPLUS_POINTS, d, self.seed)
        return replace(self, nodes=nodes, weights=weights)._surplus(theta, block, cost, fixed)

    def _cost_loadings(self, cost: Array) -> Array:
        """How far each random coefficient moves each set's coefficient of the cost, (n, d)."""
        linear, columns = cost[:, : self.n_columns], self.tastes.columns
        loadings = linear @ columns.T
        sizes = np.outer(np.linalg.norm(linear, axis=1), np.linalg.norm(columns, axis=1))
        return np.where(np.abs(loadings) > 1e-12 * sizes, loadings, 0.0)

    def _surplus(
        self, theta: Array, block: SetBlock, cost: Array, fixed: float
    ) -> tuple[Array, Array]:
        tastes, (first, which) = self.tastes, _distinct(block, cost.T)
        cost, medians = cost[first], tastes.column_medians @ theta[: self.n_columns]
        loadings = self._cost_loadings(cost)
        coefficients = tastes.coefficients(theta, self.nodes)
        rest = cost @ theta + fixed - loadings @ medians
        rest[np.abs(rest) < 1e-9 * np.abs(loadings @ medians)] = 0.0
        of_price = np.c_[cost[:, : self.n_columns], loadings][:, tastes.slopes.column]
        multipliers = self._multipliers(theta).T
        values, gradients = np.empty(len(cost)), np.empty(of_price.shape)
        for sets, columns, p, log_sums in self._logits(theta, block.take(first)):
            prices = rest[sets, None] + loadings[sets] @ coefficients
            weights = -self.weights / prices
            values[sets] = (log_sums * weights).sum(axis=1)
            gradients[sets] = (columns * (p * weights[:, None] @ multipliers)).sum(axis=1)
            gradients[sets] -= of_price[sets] * (log_sums * weights / prices @ multipliers)
        return values[which], (gradients @ tastes.slopes.to_theta)[which]
