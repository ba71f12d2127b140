"""The nested logit and the ordered GEV: one kernel, with nests that may overlap.

Nest m has the inclusive value I_m = λ_m log Σ_{j in m} exp(V_j / λ_m), and

    P(j) = Σ_{m containing j} exp((V_j − I_m) / λ_m) · exp(I_m) / Σ_m exp(I_m).

The ordered GEV's equal weights 1 / (M + 1) cancel from this. With z_j = (x_j, −V_j / λ) and q
the shares within a nest, ∇I = E_q[z] + (0, I / λ) and ∇²I = Cov_q[z] / λ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array, log_sum_exp
from mvglm.likelihood.choice import ChoiceKernel, SetBlock, weighted_gram
from mvglm.likelihood.kernel import INFEASIBLE, Sums


class _Nests(NamedTuple):
    """Every nest of every set; -inf marks an empty nest or a slot outside it."""

    lambdas: Array  # (M,)
    utilities: Array  # (S, n)
    log_shares: Array  # (M, S, n), within the nest
    inclusive: Array  # (M, n)

    @property
    def log_nest_probabilities(self) -> Array:
        return self.inclusive - log_sum_exp(self.inclusive)


@dataclass(frozen=True, kw_only=True)
class GevKernel(ChoiceKernel):
    """The coefficients are followed by the free λs."""

    members: Array  # (M, J): whether each nest holds each alternative
    lambda_of: Array  # (M,): which free λ is the nest's, or -1 for a λ fixed at 1

    @property
    def n_params(self) -> int:
        return self.n_columns + int(self.lambda_of.max()) + 1

    @property
    def concave(self) -> bool:
        return False

    @np.errstate(all="ignore")
    def _nests(self, theta: Array, block: SetBlock) -> _Nests:
        lambdas = np.append(theta[self.n_columns :], 1.0)[self.lambda_of]
        utilities = self.utilities(theta, block)
        inside = self.members[:, block.alt] & self.alive(block)
        scaled = np.where(inside, utilities / lambdas[:, None, None], -np.inf)
        log_totals, occupied = log_sum_exp(scaled, axis=1), inside.any(axis=1)
        log_shares = np.where(inside, scaled - log_totals[:, None], -np.inf)
        inclusive = np.where(occupied, lambdas[:, None] * log_totals, -np.inf)
        return _Nests(lambdas, utilities, log_shares, inclusive)

    def probabilities(self, theta: Array, block: SetBlock) -> Array:
        nests = self._nests(theta, block)
        return np.exp(nests.log_shares + nests.log_nest_probabilities[:, None]).sum(axis=0)

    def _centred(self, nests: _Nests, block: SetBlock) -> Iterator[tuple[Array, Array, Array]]:
        """For each nest: q (S, n), z − E_q[z] (n_params, S, n), and ∇I (n_params, n)."""
        k = self.n_columns
        for log_q, position in zip(nests.log_shares, self.lambda_of, strict=True):
            q, finite = np.exp(log_q), np.where(np.isfinite(log_q), log_q, 0.0)
            gradient = np.zeros((self.n_params, len(block)))
            gradient[:k] = np.einsum("ksn,sn->kn", block.x, q)
            centred = np.zeros((self.n_params, *q.shape))
            np.subtract(block.x, gradient[:k, None], out=centred[:k])
            if position >= 0:
                entropy = -(q * finite).sum(axis=0)
                gradient[k + position], centred[k + position] = entropy, -finite - entropy
            yield q, centred, gradient

    def _derivatives(self, nests: _Nests, block: SetBlock, order: int) -> tuple[Array, Array]:
        """Each set's score (n_params, n), and at order 2 the weighted information."""
        log_prior = nests.log_nest_probabilities
        routes = nests.log_shares[:, 0] + log_prior
        # The probability of each nest, before and after seeing the choice.
        priors, posteriors = np.exp(log_prior), np.exp(routes - log_sum_exp(routes))
        before, after = np.zeros((2, self.n_params, len(block)))
        information = np.zeros((self.n_params, self.n_params))
        each = zip(
            self._centred(nests, block),
            nests.lambdas,
            self.lambda_of,
            priors,
            posteriors,
            strict=True,
        )
        for (q, centred, gradient), lam, position, prior, posterior in each:
            within = centred[:, 0] / lam  # ∇ log q of the chosen
            before += prior * gradient
            after += posterior * (within + gradient)
            if order < 2:
                continue
            prior, posterior = prior * block.weights, posterior * block.weights
            information += weighted_gram(gradient, prior) - weighted_gram(
                within + gradient, posterior
            )
            if position >= 0:  # a nest of one has no spread
                information += weighted_gram(
                    centred, q * ((prior - posterior) / lam + posterior / lam**2)
                )
                cross = within @ posterior / lam
                information[self.n_columns + position] += cross
                information[:, self.n_columns + position] += cross
        if order == 2:
            information += weighted_gram(after, block.weights) - weighted_gram(
                before, block.weights
            )
        return after - before, information

    def sums(self, theta: Array, block: SetBlock, order: int) -> Sums:
        nests = self._nests(theta, block)
        log_p = log_sum_exp(nests.log_shares[:, 0] + nests.log_nest_probabilities)
        llf = float(log_p @ block.weights)
        if not np.isfinite(llf):
            return INFEASIBLE
        if order == 0:
            return Sums(llf)
        scores, information = self._derivatives(nests, block, order)
        score = scores @ block.weights
        return Sums(llf, score) if order == 1 else Sums(llf, score, information)

    def scores(self, theta: Array, block: SetBlock) -> Array:
        return self._derivatives(self._nests(theta, block), block, 1)[0].T

    def expected_maximum(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        nests = self._nests(theta, block)
        each = zip(np.exp(nests.log_nest_probabilities), self._centred(nests, block), strict=True)
        gradient = np.sum([prior * parts[2] for prior, parts in each], axis=0)
        return log_sum_exp(nests.inclusive), gradient.T
