"""The cross-nested logit: the GEV kernel with the utility V_j + log α_jm in nest m.

The derivatives are taken by the log α of each link, which is one more column of z: an indicator of
its alternative, in its nest alone. The chain rule then carries them to θ.
"""

from dataclasses import dataclass

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.gev.cross.allocations import Allocations
from mvglm.choice.gev.kernel import GevKernel, Nests
from mvglm.choice.kernel import ChoiceKernel, SetBlock
from mvglm.core.kernel import INFEASIBLE, Sums


@dataclass(frozen=True, kw_only=True)
class CrossNestedKernel(GevKernel):
    """The λs are followed by the allocations. At an empty link, derivatives keep it empty."""

    allocations: Allocations

    probabilities_by_draw = ChoiceKernel.probabilities_by_draw
    expected_maximum_by_draw = ChoiceKernel.expected_maximum_by_draw

    @property
    def n_params(self) -> int:
        return self.allocations.rows.shape[1]

    @property
    def _links(self) -> slice:
        return slice(self.lambdas.stop, None)

    def is_feasible(self, theta: Array) -> bool:
        """Under a negative λ, an alternative would take over a nest as it left it."""
        return bool(theta[self.lambdas].min() > 0 and self.allocations.values(theta).min() >= 0)

    @np.errstate(divide="ignore", invalid="ignore")
    def _nests(self, theta: Array, block: SetBlock) -> Nests:
        lambdas = np.append(theta[self.lambdas], 1.0)[self.lambda_of, None]
        shares = self.members.astype(float)
        shares[self.allocations.nest, self.allocations.alt] = self.allocations.values(theta)
        inside = (shares != 0)[:, block.alt] & self.alive(block)
        return Nests.of(
            lambdas, self.utilities(theta, block) + np.log(shares)[:, block.alt], inside
        )

    # By the log α of the links

    def _positions(self, block: SetBlock) -> Array:
        """Which positions hold each link's alternative, (P, S, n)."""
        return block.alt == self.allocations.alt[:, None, None]

    def _in_own_nest(self, values: Array) -> Array:
        """(P, n) as (P, M, n)."""
        own = self.allocations.nest[:, None] == np.arange(len(self.members))
        return own[..., None] * values[:, None]

    def _means(self, gradient: Array) -> Array:
        """Each link's share within its nest, (P, n)."""
        nest = self.allocations.nest
        return gradient[self._links][np.arange(len(nest)), nest]

    def _gradients(self, nests: Nests, block: SetBlock) -> tuple[Array, Array]:
        gradient, spread = super()._gradients(nests, block)
        means = (nests.shares[self.allocations.nest] * self._positions(block)).sum(axis=1)
        return np.concatenate([gradient, self._in_own_nest(means)]), spread

    def _of_chosen(self, block: SetBlock, gradient: Array, spread: Array) -> Array:
        own = (block.alt[0] == self.allocations.alt[:, None]) - self._means(gradient)
        return np.concatenate([super()._of_chosen(block, gradient, spread), self._in_own_nest(own)])

    def _joint_gradients(
        self, nests: Nests, block: SetBlock, joint: Array, gradient: Array, spread: Array
    ) -> Array:
        found = super()._joint_gradients(nests, block, joint, gradient, spread)
        scaled = (joint / nests.lambdas[..., None])[self.allocations.nest]
        found[self._links] += scaled * (self._positions(block) - self._means(gradient)[:, None])
        return found

    def _covariances(
        self, nests: Nests, block: SetBlock, c: Array, gradient: Array, spread: Array
    ) -> Array:
        found = super()._covariances(nests, block, c, gradient, spread)
        k, links, nest = self.n_columns, self._links, self.allocations.nest
        weights = (nests.shares * c[:, None])[nest] * self._positions(block)
        totals = weights.sum(axis=1)
        with_x = np.tensordot(block.x, weights, ((1, 2), (1, 2)))
        found[:k, links] = with_x - np.einsum("kpn,pn->kp", gradient[:k, nest], totals)
        with_lambda = np.einsum("psn,psn->p", weights, spread[nest])
        found[self.lambdas, links] = self._owners[:, nest] * with_lambda
        found[links] = found[:, links].T
        products = totals @ self._means(gradient).T * (nest == nest[:, None])
        found[links, links] = np.diag(totals.sum(axis=1)) - products
        return found

    # By θ

    def _jacobian(self, theta: Array) -> Array:
        """∂(coefficients, λs, log α of the links) / ∂θ."""
        values = self.allocations.values(theta)
        of_logs = self.allocations.rows / np.where(values, values, np.inf)[:, None]
        return np.concatenate([np.eye(self.lambdas.stop, self.n_params), of_logs])

    def sums(self, theta: Array, block: SetBlock, order: int) -> Sums:
        if not self.is_feasible(theta):
            return INFEASIBLE
        by_links = super().sums(theta, block, order)
        if not by_links.score.size:
            return by_links
        jacobian = self._jacobian(theta)
        found, of_logs = by_links.in_basis(jacobian), jacobian[self._links]
        if order == 2:  # α is linear in θ, so ∇² log α = −∇ log α · ∇ log α′
            found.information[:] += of_logs.T * by_links.score[self._links] @ of_logs
        return found

    def scores(self, theta: Array, block: SetBlock) -> Array:
        return super().scores(theta, block) @ self._jacobian(theta)

    def probability_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        p, gradients = super().probability_gradients(theta, block)
        return p, gradients @ self._jacobian(theta)

    def expected_maximum(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        value, gradient = super().expected_maximum(theta, block)
        return value, gradient @ self._jacobian(theta)
