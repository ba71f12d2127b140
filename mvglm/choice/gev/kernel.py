"""The nested logit and the ordered GEV: one kernel, with nests that may overlap.

Nest m has the inclusive value I_m = λ_m log Σ_{j in m} exp(V_j / λ_m), and

    P(j) = Σ_{m containing j} exp((V_j − I_m) / λ_m) · exp(I_m) / Σ_m exp(I_m).

The ordered GEV's equal weights 1 / (M + 1) cancel from this. With z_j = (x_j, −V_j / λ) and q
the shares within a nest, ∇I = E_q[z] + (0, I / λ) and ∇²I = Cov_q[z] / λ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mvglm.arrays import Array, log_sum_exp
from mvglm.choice.kernel import ChoiceKernel, SetBlock, weighted_gram
from mvglm.core.kernel import INFEASIBLE, Sums


class Nests(NamedTuple):
    """Every nest of every set; -inf marks an empty nest or a position outside it."""

    lambdas: Array  # (M, 1), or (M, n) if each set has its own
    shares: Array  # (M, S, n): q, within the nest
    log_shares: Array
    log_nest_probabilities: Array  # (M, n)
    log_total: Array  # (n,): log Σ exp(I_m)

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, lambdas: Array, utilities: Array, inside: Array) -> Self:
        """``inside`` (M, S, n) marks each nest's positions. Utilities are (S, n), or as it is."""
        occupied = inside.any(axis=1)
        scaled = np.where(inside, utilities / lambdas[:, None], -np.inf)
        top = np.where(occupied, scaled.max(axis=1), 0.0)
        scaled -= top[:, None]
        shares = np.exp(scaled)
        totals = np.where(occupied, shares.sum(axis=1), 1.0)
        shares /= totals[:, None]
        scaled -= (log_totals := np.log(totals))[:, None]
        inclusive = np.where(occupied, lambdas * (top + log_totals), -np.inf)
        log_total = log_sum_exp(inclusive)
        return cls(lambdas, shares, scaled, inclusive - log_total, log_total)

    @property
    def probabilities(self) -> Array:
        return np.einsum("msn,mn->sn", self.shares, np.exp(self.log_nest_probabilities))


@dataclass(frozen=True, kw_only=True)
class GevKernel(ChoiceKernel):
    """The coefficients are followed by the free λs."""

    members: Array  # (M, J): whether each nest holds each alternative
    lambda_of: Array  # (M,): which free λ is the nest's, or -1 for a λ fixed at 1

    @cached_property
    def lambdas(self) -> slice:
        """Where the free λs stand in θ."""
        return slice(self.n_columns, self.n_columns + int(self.lambda_of.max()) + 1)

    @property
    def n_params(self) -> int:
        return self.lambdas.stop

    def _nests(self, theta: Array, block: SetBlock) -> Nests:
        lambdas = np.append(theta[self.lambdas], 1.0)[self.lambda_of, None]
        inside = self.members[:, block.alt] & self.alive(block)
        return Nests.of(lambdas, self.utilities(theta, block), inside)

    def _nests_by_draw(self, draws: Array, block: SetBlock) -> Nests:
        """With each set once for every draw."""
        lambdas = np.c_[draws[:, self.n_columns :], np.ones(len(draws))].T[self.lambda_of]
        utilities = self.utilities_by_draw(draws, block).reshape(len(block.alt), -1)
        inside = np.repeat(self.members[:, block.alt], len(draws), axis=2)
        return Nests.of(np.tile(lambdas, len(block)), utilities, inside)

    def probabilities(self, theta: Array, block: SetBlock) -> Array:
        return self._nests(theta, block).probabilities

    def probabilities_by_draw(self, draws: Array, block: SetBlock) -> Array:
        return self._nests_by_draw(draws, block).probabilities.reshape(*block.alt.shape, -1)

    def expected_maximum_by_draw(self, draws: Array, block: SetBlock) -> Array:
        return self._nests_by_draw(draws, block).log_total.reshape(len(block), -1)

    def sums_by_draw(self, draws: Array, block: SetBlock) -> tuple[Array, Array]:
        """The log-likelihood (D,) and the score (D, n_params), in one pass over a small block."""
        nests, each = (
            self._nests_by_draw(draws, block),
            np.repeat(np.arange(len(block)), len(draws)),
        )
        scores = self._derivatives(nests, block.take(each), 1)[0]
        found = np.vstack([self._given_choice(nests)[0], scores])
        totals = block.weights @ found.reshape(len(found), len(block), -1)
        return totals[0], totals[1:].T

    @cached_property
    def _overlapping(self) -> bool:
        return bool(self.members.sum(axis=0).max() > 1)

    def _given_choice(self, nests: Nests) -> tuple[Array, Array]:
        """The chosen position's log-probability (n,), and each nest's given that choice (M, n)."""
        joint = nests.log_shares[:, 0] + nests.log_nest_probabilities
        if self._overlapping:
            log_p = log_sum_exp(joint)
            return log_p, np.exp(joint - log_p)
        return joint.max(axis=0), (joint > -np.inf).astype(float)

    @cached_property
    def _owners(self) -> Array:
        """Whether each free λ is each nest's, (L, M)."""
        return self.lambda_of == np.arange(self.lambda_of.max() + 1)[:, None]

    def _gradients(self, nests: Nests, block: SetBlock) -> tuple[Array, Array]:
        """∇I (n_params, M, n), and the λ part of z − E_q[z] (M, S, n)."""
        deviations = np.where(nests.log_shares > -np.inf, -nests.log_shares, 0.0)
        entropy = np.einsum("msn,msn->mn", nests.shares, deviations)
        means = np.einsum("ksn,msn->kmn", block.x, nests.shares)
        deviations -= entropy[:, None]
        return np.concatenate([means, self._owners[..., None] * entropy]), deviations

    def _of_chosen(self, block: SetBlock, gradient: Array, spread: Array) -> Array:
        """z − E_q[z] of position 0, (n_params, M, n)."""
        slopes = block.x[:, :1] - gradient[: self.n_columns]
        return np.concatenate([slopes, self._owners[..., None] * spread[:, 0]])

    def _joint_gradients(
        self, nests: Nests, block: SetBlock, joint: Array, gradient: Array, spread: Array
    ) -> Array:
        """∇P (n_params, S, n), from the ``joint`` probability of each nest and position."""
        k, prior, lambdas = self.n_columns, np.exp(nests.log_nest_probabilities), nests.lambdas
        # ∇ log joint is (z − E_q[z]) / λ + ∇I − E[∇I]; first, what the positions have in common.
        common = gradient - np.einsum("pmn,mn->pn", gradient, prior)[:, None]
        common[:k] -= gradient[:k] / lambdas
        found = np.einsum("pmn,msn->psn", common, joint)
        scaled = joint / lambdas[..., None]
        found[:k] += block.x * scaled.sum(axis=0)
        found[self.lambdas] += np.tensordot(self._owners, scaled * spread, 1)
        return found

    def probability_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        nests = self._nests(theta, block)
        joint = nests.shares * np.exp(nests.log_nest_probabilities)[:, None]  # (M, S, n)
        p = joint.sum(axis=0)
        found = self._joint_gradients(nests, block, joint, *self._gradients(nests, block))
        # The gradients add up to 0, which gives the digits that the likeliest position's has lost.
        likeliest = (slice(None), p.argmax(axis=0), np.arange(len(block)))
        found[likeliest] = 0.0
        found[likeliest] = -found.sum(axis=1)
        return p, found.transpose(1, 2, 0)

    def _derivatives(self, nests: Nests, block: SetBlock, order: int) -> tuple[Array, Array]:
        """Each set's score (n_params, n), and at order 2 the weighted information."""
        owners, lambdas = self._owners, nests.lambdas
        # The probability of each nest, before and after seeing the choice.
        prior, posterior = np.exp(nests.log_nest_probabilities), self._given_choice(nests)[1]
        gradient, spread = self._gradients(nests, block)
        within = self._of_chosen(block, gradient, spread)
        within /= lambdas  # ∇ log q of the chosen
        before = np.einsum("pmn,mn->pn", gradient, prior)
        joint = within + gradient
        after = np.einsum("pmn,mn->pn", joint, posterior)
        if order < 2:
            return after - before, np.empty((0, 0))
        prior, posterior = prior * block.weights, posterior * block.weights
        information = weighted_gram(gradient, prior) - weighted_gram(before, block.weights)
        if self._overlapping:  # otherwise the choice leaves no doubt about the nest
            information -= weighted_gram(joint, posterior) - weighted_gram(after, block.weights)
        c = (prior - posterior) / lambdas + posterior / lambdas**2
        information += self._covariances(nests, block, c, gradient, spread)
        cross = np.einsum("pmn,mn->pm", within, posterior / lambdas) @ owners.T
        information[:, self.lambdas] += cross
        information[self.lambdas] += cross.T
        return after - before, information

    def _covariances(
        self, nests: Nests, block: SetBlock, c: Array, gradient: Array, spread: Array
    ) -> Array:
        """Σ_m c_m Cov_q[z]. As E[xx′] − E[x]E[x]′ it takes one pass over x for all the nests."""
        k, own, owners = self.n_columns, self.lambdas, self._owners
        found, weights = np.zeros((len(gradient),) * 2), nests.shares * c[:, None]
        found[:k, :k] = weighted_gram(block.x, weights.sum(axis=0)) - weighted_gram(gradient[:k], c)
        weights *= spread
        found[own, own] = np.diag(owners @ np.einsum("msn,msn->m", weights, spread))
        found[:k, own] = np.tensordot(block.x, weights, ((1, 2), (1, 2))) @ owners.T
        found[own, :k] = found[:k, own].T
        return found

    def _reverses_limit(self, nests: Nests, block: SetBlock) -> bool:
        """Under a negative λ, an alternative whose utility falls takes over its nest instead."""
        if self.direction is None:
            return False
        inside, alive = self.members[nests.lambdas[:, 0] < 0][:, block.alt], self.alive(block)
        return bool(((inside & alive).any(axis=1) & (inside & ~alive).any(axis=1)).any())

    def sums(self, theta: Array, block: SetBlock, order: int) -> Sums:
        nests = self._nests(theta, block)
        llf = float(self._given_choice(nests)[0] @ block.weights)
        if not np.isfinite(llf) or self._reverses_limit(nests, block):
            return INFEASIBLE
        if order == 0:
            return Sums(llf)
        scores, information = self._derivatives(nests, block, order)
        return Sums(llf, scores @ block.weights, information)

    def scores(self, theta: Array, block: SetBlock) -> Array:
        return self._derivatives(self._nests(theta, block), block, 1)[0].T

    def expected_maximum(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        nests = self._nests(theta, block)
        gradient, prior = self._gradients(nests, block)[0], np.exp(nests.log_nest_probabilities)
        return nests.log_total, np.einsum("pmn,mn->np", gradient, prior)
