"""What the kernels of choice models share.

θ is the k coefficients of the utilities V = θ·x + offset, then the model's own parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Block, Kernel, vanishing


@dataclass(frozen=True, kw_only=True)
class SetBlock(Block):
    """n sets of S alternatives each; the chosen one, or the best, is in position 0."""

    x: Array  # (k, S, n)
    alt: Array  # (S, n): which alternative is in each position
    offset: Array | None = None  # (S, n)
    depth: Array | None = None  # (n,): for rankings, how many leading positions are in rank order
    covariates: Any = None  # (m, n): for latent classes, the working columns of membership

    def choosing(self, position: int) -> "SetBlock":
        """The same sets, as if the alternative in this position had been chosen."""
        order = np.r_[position, :position, position + 1 : len(self.alt)]
        offset = None if self.offset is None else self.offset[order]
        return replace(self, x=self.x[:, order], alt=self.alt[order], offset=offset, depth=None)


def weighted_gram(vectors: Array, weights: Array) -> Array:
    """Σ weight · v v′ over vectors (k, ...), with weights (...) of either sign."""
    flat = vectors.reshape(len(vectors), -1)
    return (vectors * weights).reshape(flat.shape) @ flat.T


@dataclass(frozen=True, kw_only=True)
class ChoiceProbabilities(ABC):
    """What predictions need of a model. With ``direction`` d, its limit at θ + t·d as t grows."""

    n_columns: int
    direction: Array | None = None

    def utilities(self, theta: Array, block: SetBlock) -> Array:
        """V, (S, n)."""
        values = np.tensordot(theta[: self.n_columns], block.x, 1)
        return values if block.offset is None else values + block.offset

    def drift(self, block: SetBlock) -> Array | None:
        """How fast V moves along the direction to infinity."""
        if self.direction is None:
            return None
        return np.tensordot(self.direction[: self.n_columns], block.x, 1)

    def alive(self, block: SetBlock) -> Array:
        """Which positions keep a positive probability in the limit, (S, n)."""
        drift = self.drift(block)
        return np.ones(block.alt.shape, dtype=bool) if drift is None else ~vanishing(drift)

    def as_logits(self, block: SetBlock) -> Iterator[tuple[SetBlock, Array]]:
        """The choices whose margins settle the limit, each with the sets to which it applies."""
        yield block, np.ones(len(block), dtype=bool)

    @abstractmethod
    def probabilities(self, theta: Array, block: SetBlock) -> Array:
        """(S, n); exactly 0 in a position that is not alive."""

    @abstractmethod
    def probability_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        """The probabilities (S, n) and their gradients (S, n, n_params)."""

    def expected_information(self, theta: Array, block: SetBlock) -> Array:
        p, gradients = self.probability_gradients(theta, block)
        return weighted_gram(
            gradients.transpose(2, 0, 1), block.weights / np.where(p > 0, p, np.inf)
        )

    @abstractmethod
    def surplus(
        self, theta: Array, block: SetBlock, cost: Array, fixed: float
    ) -> tuple[Array, Array]:
        """The expected best utility in money (n,), and its gradient.

        ``cost @ θ + fixed`` is each set's coefficient of the cost.
        """

    # At each of a posterior's draws of θ, (D, n_params)

    def utilities_by_draw(self, draws: Array, block: SetBlock) -> Array:
        """V, (S, n, D)."""
        values = np.tensordot(block.x, draws[:, : self.n_columns], (0, 1))
        return values if block.offset is None else values + block.offset[..., None]

    def probabilities_by_draw(self, draws: Array, block: SetBlock) -> Array:
        """(S, n, D), perhaps only to an absolute accuracy."""
        return np.stack([self.probabilities(theta, block) for theta in draws], axis=-1)


@dataclass(frozen=True, kw_only=True)
class ChoiceKernel(ChoiceProbabilities, Kernel):
    """A likelihood of independent sets. Its `sums` and `scores` are those of position 0."""

    @property
    def n_linear(self) -> int:
        return self.n_columns

    @property
    def n_params(self) -> int:
        return self.n_columns

    @property
    def concave(self) -> bool:
        return self.n_params == self.n_columns  # unless the errors have parameters

    @abstractmethod
    def expected_maximum(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        """The expected utility of the best alternative up to a constant (n,), and its gradient."""

    def surplus(
        self, theta: Array, block: SetBlock, cost: Array, fixed: float
    ) -> tuple[Array, Array]:
        value, gradient = self.expected_maximum(theta, block)
        price = cost @ theta + fixed
        return -value / price, ((value / price)[:, None] * cost - gradient) / price[:, None]

    def log_chosen_by_draw(self, draws: Array, block: SetBlock) -> Array:
        """log P of position 0, (n, D)."""
        return np.log(self.probabilities_by_draw(draws, block)[0])

    def expected_maximum_by_draw(self, draws: Array, block: SetBlock) -> Array:
        """(n, D)."""
        return np.stack([self.expected_maximum(theta, block)[0] for theta in draws], axis=-1)

    @staticmethod
    def _gaps(values: Array, block: SetBlock) -> Array:
        """How far each position of (S, n, ...) lies below the one that was preferred to it."""
        if block.depth is None:
            return values[:1] - values
        above = np.minimum(np.arange(len(values))[:, None], block.depth) - 1
        return values[np.maximum(above, 0), np.arange(len(block))] - values

    def margins(self, direction: Array, block: SetBlock) -> Array:
        return self._gaps(np.tensordot(direction[: self.n_columns], block.x, 1), block)

    def margin_rows(self, block: SetBlock) -> Array:
        return self._gaps(block.x.transpose(1, 2, 0), block)
