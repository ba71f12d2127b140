"""The conditional logit, and rankings as successive choices from what is left."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mvglm.arrays import Array, log_sum_exp, softmax
from mvglm.choice.kernel import ChoiceKernel, SetBlock
from mvglm.core.kernel import INFEASIBLE, Sums, vanishing


@dataclass(frozen=True, kw_only=True)
class LogitKernel(ChoiceKernel):
    """P(j) ∝ exp(V_j)."""

    def _stages(self, theta: Array, block: SetBlock) -> Iterator[tuple[Array, Array, Array]]:
        """For each choice made: its positions' x and log-probabilities, and which sets made it."""
        utilities, drift = self.utilities(theta, block), self.drift(block)
        depth = np.ones(len(block), int) if block.depth is None else block.depth
        for stage in range(max(min(depth.max(), len(utilities) - 1), 1)):
            left = utilities[stage:]
            if drift is not None:
                left = np.where(vanishing(drift[stage:]), -np.inf, left)
            yield block.x[:, stage:], left - log_sum_exp(left), stage < depth

    def sums(self, theta: Array, block: SetBlock, order: int) -> Sums:
        total = None
        for x, log_p, made in self._stages(theta, block):
            weights = block.weights * made
            sums = Sums(float(np.where(made, log_p[0], 0.0) @ weights))
            if not np.isfinite(sums.llf):
                return INFEASIBLE
            if order:
                p = np.exp(log_p)
                mean = np.einsum("ksn,sn->kn", x, p)
                sums = Sums(sums.llf, (x[:, 0] - mean) @ weights)
            if order == 2:
                spread = x - mean[:, None]
                spread *= np.sqrt(p * weights)
                spread = spread.reshape(len(x), p.size)
                sums = Sums(sums.llf, sums.score, spread @ spread.T)
            total = sums if total is None else total + sums
        assert total is not None
        return total

    def scores(self, theta: Array, block: SetBlock) -> Array:
        total = np.zeros((self.n_columns, len(block)))
        for x, log_p, made in self._stages(theta, block):
            total += made * np.einsum("ksn,sn->kn", x[:, :1] - x, np.exp(log_p))
        return total.T

    def expected_information(self, theta: Array, block: SetBlock) -> Array:
        # It does not depend on the choice; for a ranking, given the ranks before each stage.
        return self.sums(theta, block, 2).information

    def probabilities(self, theta: Array, block: SetBlock) -> Array:
        return np.exp(next(self._stages(theta, block))[1])

    def probability_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        p = self.probabilities(theta, block)
        # Measured from the likeliest position, whose own gradient then keeps its digits.
        x = block.x - block.x[:, p.argmax(axis=0), np.arange(len(block))][:, None]
        return p, ((x - np.einsum("ksn,sn->kn", x, p)[:, None]) * p).transpose(1, 2, 0)

    def expected_maximum(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        utilities = np.where(self.alive(block), self.utilities(theta, block), -np.inf)
        p = self.probabilities(theta, block)
        return log_sum_exp(utilities), np.einsum("ksn,sn->nk", block.x, p)

    def probabilities_by_draw(self, draws: Array, block: SetBlock) -> Array:
        return softmax(self.utilities_by_draw(draws, block))

    def expected_maximum_by_draw(self, draws: Array, block: SetBlock) -> Array:
        return log_sum_exp(self.utilities_by_draw(draws, block))
