"""The latent class logit's likelihood: for each person, Σ_c π_c Π_t P(choice t | class c)."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from mvglm.arrays import Array, log_sum_exp
from mvglm.choice.kernel import weighted_gram
from mvglm.choice.latent.classes import Classes
from mvglm.choice.latent.set_kernel import LatentSetKernel
from mvglm.choice.panel.kernel import PersonBlock, PersonKernel
from mvglm.core.kernel import DIVERGES, INFEASIBLE, Sums, vanishing


@dataclass(frozen=True, kw_only=True)
class MemberBlock(PersonBlock):
    """People with the classes that each can be in."""

    possible: Array  # (C, n)


class ByClass(NamedTuple):
    """n people in each of C classes."""

    llf: Array  # (n,)
    prior: Array  # (C, n)
    posterior: Array  # (C, n)
    p: Array  # (C, A, T, n): of the alternatives that were not chosen


@dataclass(frozen=True, kw_only=True)
class LatentKernel(PersonKernel):
    """Choices by people who each belong to one class.

    In the limit along a direction, a class loses the people who chose what it rules out. So the
    margins are those of a `MemberBlock`: of each person's choices, and of their membership, in
    the classes that they can be in.
    """

    classes: Classes

    @property
    def n_params(self) -> int:
        return self.classes.n_params

    @property
    def n_linear(self) -> int:
        return self.n_params

    def of_sets(self) -> LatentSetKernel:
        classes = self.classes
        return LatentSetKernel(
            n_columns=classes.n_columns, classes=classes, direction=self.direction
        )

    def _predictors(self, theta: Array, block: PersonBlock) -> tuple[Array, Array]:
        """The utilities less that of the chosen (C, A, T, n), and membership's (C, n)."""
        phi, k = self.classes.from_theta @ theta, self.classes.n_columns
        utilities = phi[:, :k] @ block.x.reshape(k, -1)
        return utilities.reshape(-1, *block.offset.shape), phi[:, k:] @ block.covariates

    def limit(self, block: PersonBlock) -> tuple[Array, Array, Array]:
        """What the direction rules out in each class.

        The alternatives that were not chosen (C, A, T, n); the people, by their covariates
        (C, n); and the people, by their choices (C, n).
        """
        assert self.direction is not None
        drift, of_shares = self._predictors(self.direction, block)
        drift *= np.isfinite(block.offset)
        return (
            drift < -DIVERGES,
            vanishing(of_shares),
            np.asarray((drift > DIVERGES).any(axis=(1, 2))),
        )

    def with_members(self, block: PersonBlock, possible: Array | None = None) -> MemberBlock:
        """By default each person can be in any class that the direction leaves them."""
        if possible is None:
            possible = np.ones((self.classes.count, len(block)), dtype=bool)
            if self.direction is not None:
                possible = ~np.logical_or(*self.limit(block)[1:])
        return MemberBlock(**vars(block), possible=possible)

    def by_class(self, theta: Array, block: PersonBlock) -> ByClass:
        v, log_prior = self._predictors(theta, block)
        v += block.offset
        excluded = np.zeros(log_prior.shape, dtype=bool)
        if self.direction is not None:
            gone, absent, excluded = self.limit(block)
            v[gone], log_prior[absent] = -np.inf, -np.inf
        top = v.max(axis=1, initial=0.0)
        v -= top[:, None]
        np.exp(v, out=v)
        totals = v.sum(axis=1) + np.exp(-top)
        v /= totals[:, None]
        log_prior -= log_sum_exp(log_prior)
        joint = log_prior - (np.log(totals) + top).sum(axis=1)
        joint[excluded] = -np.inf
        llf = log_sum_exp(joint)
        return ByClass(llf, np.exp(log_prior), np.exp(joint - llf), v)

    def sums(self, theta: Array, block: PersonBlock, order: int) -> Sums:
        found, weights = self.by_class(theta, block), block.weights
        if not np.isfinite(llf := float(found.llf @ weights)):
            return INFEASIBLE
        if not order:
            return Sums(llf)
        members, k = found.posterior * weights, self.classes.n_columns
        weighted = (found.p * members[:, None, None]).reshape(len(members), -1)
        score = np.c_[
            -weighted @ block.x.reshape(k, -1).T,
            (members - found.prior * weights) @ np.transpose(block.covariates),
        ]
        sums = Sums(llf, score.ravel())
        if order == 2:
            # Louis's identity: what is known with the classes, less the variance of their scores.
            own = self._own_scores(found, block)
            known = self._with_known_classes(found, block)
            known -= linalg.block_diag(*map(weighted_gram, own, members))
            means = (own * found.posterior[:, None]).reshape(-1, len(block))
            sums = replace(sums, information=known + weighted_gram(means, weights))
        return sums.in_basis(self._to_phi)

    @property
    def _to_phi(self) -> Array:
        return self.classes.from_theta.reshape(-1, self.n_params)

    def _own_scores(self, found: ByClass, block: PersonBlock) -> Array:
        """(C, k + m, n): a member's score in the class's own φ, but for the prior's total."""
        of_choices = -np.einsum("catn,katn->ckn", found.p, block.x)
        covariates = np.tile(block.covariates, (len(of_choices), 1, 1))
        return np.concatenate([of_choices, covariates], axis=1)

    def _with_known_classes(self, found: ByClass, block: PersonBlock) -> Array:
        """The posterior mean of the information in φ."""
        (count, size, _), k = self.classes.from_theta.shape, self.classes.n_columns
        total = np.zeros((count, size, count, size))
        shares = found.prior[:, None] * block.covariates
        products = weighted_gram(shares.reshape(-1, len(block)), block.weights)
        total[:, k:, :, k:] = -products.reshape(count, size - k, count, size - k)
        for c, (p, members) in enumerate(
            zip(found.p, found.posterior * block.weights, strict=True)
        ):
            means = np.einsum("atn,katn->ktn", p, block.x)
            total[c, :k, c, :k] = weighted_gram(block.x, p * members) - weighted_gram(
                means, members
            )
            total[c, k:, c, k:] += weighted_gram(block.covariates, found.prior[c] * block.weights)
        return total.reshape(count * size, -1)

    def complete_information(self, theta: Array, block: PersonBlock) -> Array:
        """If everyone's class were known. Unlike the observed one, it is never indefinite."""
        known = self._with_known_classes(self.by_class(theta, block), block)
        return self._to_phi.T @ known @ self._to_phi

    def scores(self, theta: Array, block: PersonBlock) -> Array:
        found = self.by_class(theta, block)
        scores = self._own_scores(found, block) * found.posterior[:, None]
        scores[:, self.classes.n_columns :] -= found.prior[:, None] * block.covariates
        return scores.reshape(-1, len(block)).T @ self._to_phi

    def margins(self, direction: Array, block: Any) -> Array:
        drift, of_shares = self._predictors(direction, block)
        return self._of_members(drift, of_shares, block.possible)

    def margin_rows(self, block: Any) -> Array:
        classes = self.classes
        drift = np.einsum("ckp,katn->catnp", classes.coefficients, block.x, optimize=True)
        of_shares = np.einsum("cmp,mn->cnp", classes.membership, block.covariates)
        return self._of_members(drift, of_shares, block.possible[..., None])

    @staticmethod
    def _of_members(drift: Array, of_shares: Array, possible: Array) -> Array:
        parts = (
            -drift * possible[:, None, None],
            (of_shares[:, None] - of_shares) * possible[:, None],
        )
        return np.concatenate([part.reshape(-1, *of_shares.shape[1:]) for part in parts])
