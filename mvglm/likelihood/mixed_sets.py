"""The mixed logit's probabilities for single sets, averaged over the population's tastes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from mvglm.arrays import Array, slices
from mvglm.likelihood.choice import ChoiceKernel, SetBlock
from mvglm.likelihood.kernel import Sums
from mvglm.likelihood.normal_rule import normal_rule, transformed
from mvglm.likelihood.points import uniform_points
from mvglm.likelihood.tastes import Tastes

_STREAM = 3
_CACHE = 2**17
_SURPLUS_POINTS = 2**14


def _wide_rule(points: int, dimension: int, seed: int) -> tuple[Array, Array]:
    nodes, log_weights = normal_rule(points // 2, dimension, seed, _STREAM, np.arange(1))
    return nodes[0], np.exp(log_weights[0])


def _distinct(block: SetBlock) -> tuple[SetBlock, Array]:
    """The different sets, and which each set is: an experiment offers the same few many times."""
    values = block.x if block.offset is None else np.concatenate([block.x, block.offset[None]])
    rows = np.ascontiguousarray(values.reshape(-1, len(block)).T)
    keys = rows.view(f"V{rows[0].nbytes}")[:, 0]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return block.take(first), which


@dataclass(frozen=True, kw_only=True)
class MixedSetKernel(ChoiceKernel):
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
            nodes, weights = _wide_rule(points or 256, d, seed)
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

    @property
    def n_params(self) -> int:
        return self.tastes.n_params

    @property
    def concave(self) -> bool:
        return False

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
        _, e, growth = self.tastes.deviations(theta, self.nodes)
        return self.tastes.multipliers(theta, e, growth)[self.tastes.slopes.multiplier]

    def probabilities(self, theta: Array, block: SetBlock) -> Array:
        block, which = _distinct(block)
        found = [p @ self.weights for _, _, p, _ in self._logits(theta, block)]
        return np.concatenate(found)[which].T

    def probability_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        multipliers = self._multipliers(theta) * self.weights
        (block, which), probabilities, gradients = _distinct(block), [], []
        for _, columns, p, _ in self._logits(theta, block):
            means = transformed(columns.swapaxes(1, 2), p)
            means *= multipliers
            probabilities.append(p @ self.weights)
            gradients.append(columns * (p @ multipliers.T) - p @ means.swapaxes(1, 2))
        in_theta = np.concatenate(gradients) @ self.tastes.slopes.to_theta
        return np.concatenate(probabilities)[which].T, in_theta[which].swapaxes(0, 1)

    def scores(self, theta: Array, block: SetBlock) -> Array:
        p, gradients = self.probability_gradients(theta, block)
        return gradients[0] / p[0, :, None]

    def sums(self, theta: Array, block: SetBlock, order: int) -> Sums:
        """Of the sets taken one by one; the information is the expected one."""
        llf = float(np.log(self.probabilities(theta, block)[0]) @ block.weights)
        if not order:
            return Sums(llf)
        score = block.weights @ self.scores(theta, block)
        if order == 1:
            return Sums(llf, score)
        return Sums(llf, score, self.expected_information(theta, block))

    def _mean_log_sum(
        self, theta: Array, block: SetBlock, weights: Array, slopes: Array
    ) -> tuple[Array, Array]:
        """Σ weight · log-sum and its gradient, where the weights have gradients (R, n_params)."""
        multipliers, (block, which) = self._multipliers(theta) * weights, _distinct(block)
        values, gradients = np.empty(len(block)), np.empty((len(block), self.n_params))
        for sets, columns, p, log_sums in self._logits(theta, block):
            values[sets] = log_sums @ weights
            direct = (columns * (p @ multipliers.T)).sum(axis=1) @ self.tastes.slopes.to_theta
            gradients[sets] = direct + log_sums @ slopes
        return values[which], gradients[which]

    def expected_maximum(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        constant = np.zeros((len(self.weights), self.n_params))
        return self._mean_log_sum(theta, block, self.weights, constant)

    def surplus(self, theta: Array, block: SetBlock, cost: Array) -> tuple[Array, Array]:
        """Each taste's log-sum is divided by its own coefficient of the cost."""
        d, varies = self.tastes.dimension, self.tastes.columns @ cost[: self.n_columns]
        if d == 1 or np.abs(varies).max() < 1e-9 * np.abs(cost).max():
            return self._surplus(theta, block, cost)
        # Much of the mean then comes from the few people who hardly mind the cost.
        nodes, weights = _wide_rule(_SURPLUS_POINTS, d, self.seed)
        return replace(self, nodes=nodes, weights=weights)._surplus(theta, block, cost)

    def _surplus(self, theta: Array, block: SetBlock, cost: Array) -> tuple[Array, Array]:
        tastes, k = self.tastes, self.n_columns
        # How far each random coefficient moves the cost's: only its own does.
        reach = tastes.columns @ cost[:k]
        deviations, _, growth = tastes.deviations(theta, self.nodes)
        prices = cost @ theta + reach @ deviations
        for place, j in enumerate(tastes.lognormal):
            if abs(reach[j]) > 1e-9 * np.abs(cost).max():
                prices = cost @ theta * growth[place]  # the sum would round the smallest to zero
        columns = np.append(cost[:k], reach)[tastes.slopes.column]
        slopes = (self._multipliers(theta).T * columns) @ tastes.slopes.to_theta
        weights = -self.weights / prices
        return self._mean_log_sum(theta, block, weights, -(weights / prices)[:, None] * slopes)
