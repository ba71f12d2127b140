"""What the kernels of choices with normal errors share.

At many θ at once, sets of up to four take a fixed rule. Its limits and covariances are linear in
the *moments*: the coefficients, the packed covariance Ω of the errors, and a 1 for the offset.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.kernel import ChoiceKernel, SetBlock
from mvglm.integrate.fixed_rule import ABSOLUTE, ACCURATE, Rule, quick_orthant
from mvglm.integrate.normal import LogProbability
from mvglm.integrate.orthant import MOST_DIMENSIONS
from mvglm.integrate.triangles import congruence_jacobian, places


@dataclass(frozen=True, kw_only=True)
class ProbitKernel(ChoiceKernel):
    """Each position's probability is an integral of its own, so they are scaled to add up to 1."""

    @abstractmethod
    def log_chosen(self, theta: Array, block: SetBlock) -> Array:
        """log P of position 0, (n,)."""

    @abstractmethod
    def chosen_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array, Array]:
        """log P of position 0, and its gradients by the utilities (n, S) and by θ (n, n_params)."""

    @abstractmethod
    def _covariance_term(self, theta: Array, block: SetBlock, slopes: Array) -> tuple[Array, Array]:
        """Σ Ω_jk·slopes[j, :, k] for the errors' covariance Ω, and its gradient through Ω."""

    def scores(self, theta: Array, block: SetBlock) -> Array:
        return self.chosen_gradients(theta, block)[2]

    def probabilities(self, theta: Array, block: SetBlock) -> Array:
        p = np.exp([self.log_chosen(theta, block.choosing(s)) for s in range(len(block.alt))])
        return p / p.sum(axis=0)

    def _every_position(self, theta: Array, block: SetBlock) -> tuple[Array, Array, Array]:
        """P (S, n), and its gradients by the utilities (S, n, S) and by θ (S, n, n_params)."""
        size = len(block.alt)
        each = [self.chosen_gradients(theta, block.choosing(s)) for s in range(size)]
        log_p, by_utility, by_theta = map(np.array, zip(*each, strict=True))
        for s in range(1, size):
            by_utility[s, :, : s + 1] = np.roll(by_utility[s, :, : s + 1], -1, axis=1)
        p = np.exp(log_p)
        p = (p / p.sum(axis=0))[..., None]
        by_theta = np.where(p > 0, p * by_theta, 0.0)
        by_theta -= p * by_theta.sum(axis=0)
        # Near 1, the gradient is accurate only as minus that of the other positions.
        top = log_p.argmax(axis=0), np.arange(len(block))
        by_theta[top] = 0.0
        by_theta[top] = -by_theta.sum(axis=0)
        return p[..., 0], np.where(p > 0, p * by_utility, 0.0), by_theta

    def probability_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        p, _, gradients = self._every_position(theta, block)
        return p, gradients

    def expected_maximum(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        # By Stein's lemma, E max = Σ_j P_j·V_j + Σ_jk Ω_jk·∂P_j/∂V_k. Its derivative by V_j is
        # P_j, and by Ω_jk it is ½·∂P_j/∂V_k.
        p, slopes, _ = self._every_position(theta, block)
        spread, by_covariance = self._covariance_term(theta, block, slopes)
        value = (p * self.utilities(theta, block)).sum(axis=0) + spread
        return value, np.c_[np.einsum("ksn,sn->nk", block.x, p), by_covariance / 2]

    # At each of a posterior's draws

    @abstractmethod
    def _errors(self, block: SetBlock) -> Array:
        """(S, n, q): each position's error, from q variables whose covariance is Ω."""

    @abstractmethod
    def _packed_covariances(self, draws: Array) -> Array:
        """packed(Ω), (D, q·(q + 1) / 2)."""

    def moments(self, draws: Array) -> Array:
        """A row for each draw."""
        return np.c_[
            draws[:, : self.n_columns], self._packed_covariances(draws), np.ones(len(draws))
        ]

    def moment_map(self, block: SetBlock) -> Array:
        """From the moments to position 0's leads and packed(Σ): (those, n, moments)."""
        (k, size, n), errors = block.x.shape, self._errors(block)
        among = congruence_jacobian((errors[1:] - errors[0]).swapaxes(0, 1)).swapaxes(0, 1)
        out = np.zeros((size - 1 + len(among), n, k + among.shape[2] + 1))
        out[: size - 1, :, :k] = (block.x[:, :1] - block.x[:, 1:]).transpose(1, 2, 0)
        out[size - 1 :, :, k:-1] = among
        if block.offset is not None:
            out[: size - 1, :, -1] = block.offset[0] - block.offset[1:]
        return out

    def _quickly(
        self, moments: Array, block: SetBlock, order: int, rule: Rule
    ) -> tuple[Array, LogProbability]:
        """The leads and packed(Σ) of position 0 for each set and draw, and its log P."""
        arguments = self.moment_map(block) @ moments.T
        arguments = arguments.reshape(len(arguments), len(block) * len(moments))
        return arguments, quick_orthant(arguments, len(block.alt) - 1, order, rule)

    def log_chosen_by_draw(self, draws: Array, block: SetBlock) -> Array:
        if not is_small(block):
            return np.stack([self.log_chosen(theta, block) for theta in draws], axis=-1)
        return self._quickly(self.moments(draws), block, 0, ACCURATE)[1].value.reshape(
            -1, len(draws)
        )

    def probabilities_by_draw(self, draws: Array, block: SetBlock) -> Array:
        if not is_small(block):
            return super().probabilities_by_draw(draws, block)
        moments, size = self.moments(draws), len(block.alt)
        p = np.exp(
            [self._quickly(moments, block.choosing(s), 0, ABSOLUTE)[1].value for s in range(size)]
        )
        return (p / p.sum(axis=0)).reshape(size, len(block), -1)

    def expected_maximum_by_draw(self, draws: Array, block: SetBlock) -> Array:
        if not is_small(block):
            return super().expected_maximum_by_draw(draws, block)
        moments, m, total = self.moments(draws), len(block.alt) - 1, 0.0
        for s, utilities in enumerate(self.utilities_by_draw(draws, block)):
            arguments, found = self._quickly(moments, block.choosing(s), 1, ACCURATE)
            # Stein's term again: each pair of positions adds its variance times its slope.
            spread = (arguments[m + places(m).diagonal()] * found.first.T[:m]).sum(axis=0) / 2
            total += np.exp(found.value) * (utilities.ravel() + spread)
        return np.reshape(total, (len(block), -1))


def is_small(block: SetBlock) -> bool:
    """Whether the fixed rule takes its sets."""
    return len(block.alt) <= MOST_DIMENSIONS + 1
