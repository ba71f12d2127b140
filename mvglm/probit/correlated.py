"""The probit with a free covariance of the errors.

The errors less that of the reference have the covariance Ω = L·L′. θ is the coefficients, then
packed(L) without its first entry, which is √2. Position 0 is chosen when the rivals' errors less
its own, whose covariance is Σ = M·Ω·M′, stay below its leads V_0 − V_s.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.choice.kernel import SetBlock, weighted_gram
from mvglm.core.kernel import INFEASIBLE, Sums
from mvglm.integrate.ghk import log_simulated
from mvglm.integrate.normal import LogProbability
from mvglm.integrate.orthant import MOST_DIMENSIONS, log_orthant
from mvglm.integrate.points import uniform_points, unit_points
from mvglm.integrate.triangles import (
    congruence_jacobian,
    packed_gradient,
    product_curvature,
    product_jacobian,
    triangle,
    unpacked_gradient,
)
from mvglm.probit.kernel import ProbitKernel

# In standard deviations, the lead over a rival that has vanished.
_INFINITE_LEAD = 30.0
_POINTS_FOR_A_DRAW = 64  # their error, about 0.002, is lost in a posterior's spread


@dataclass(frozen=True, kw_only=True)
class NumberedSets(SetBlock):
    """Sets that each have points of their own, and whose rivals are integrated as they stand."""

    numbers: Array  # (n,)

    @classmethod
    def by_utility(cls, block: SetBlock, utilities: Array, numbers: Array) -> tuple[Self, Array]:
        """The sets sorted by falling ``utilities`` (S, n), and where each position came from.

        That order makes the simulator's error several times smaller. It must not follow what is
        being varied, or the simulated probabilities would jump.
        """
        order, units = np.argsort(-utilities.round(9), axis=0, kind="stable"), np.arange(len(block))
        moved = {
            name: value[..., order, units]
            for name in ("x", "alt", "offset")
            if (value := getattr(block, name)) is not None
        }
        return cls(**vars(block) | moved, numbers=numbers), order


def independent_covariance(size: int) -> Array:
    """Of independent N(0, 1) errors, less one of them."""
    return np.eye(size) + 1.0


def packed_factor(covariance: Array) -> Array:
    """The parameters of a covariance whose first entry is 2."""
    return np.linalg.cholesky(covariance)[triangle(len(covariance))][1:]


class _Piece(NamedTuple):
    """Some sets of a block, with their rivals in the order of integration."""

    block: SetBlock
    rivals: Array  # (n, m): their positions
    mixing: Array  # M, (n, m, q)
    found: LogProbability  # by the leads and packed(Σ)

    def slopes(self) -> tuple[Array, Array]:
        """Each set's gradients by its utilities (n, S) and by the moments."""
        (n, m), first = self.rivals.shape, self.found.first
        by_utility = np.empty((n, m + 1))
        by_utility[np.arange(n)[:, None], self.rivals] = -first[:, :m]
        by_utility[:, 0] = first[:, :m].sum(axis=1)
        by_sigma = unpacked_gradient(first[:, m:], m)
        by_covariance = self.mixing.swapaxes(1, 2) @ by_sigma @ self.mixing
        by_coefficient = np.einsum("ksn,ns->nk", self.block.x, by_utility)
        return by_utility, np.c_[by_coefficient, packed_gradient(by_covariance)[:, 1:]]

    def sums(self, order: int) -> Sums:
        """With derivatives by the moments."""
        weights, (n, m), k = self.block.weights, self.rivals.shape, len(self.block.x)
        llf = float(self.found.value @ weights)
        if not np.isfinite(llf):
            return INFEASIBLE
        if order == 0:
            return Sums(llf)
        scores = self.slopes()[1]
        score = weights @ scores
        if order == 1:
            return Sums(llf, score)
        if not self.found.second.size:
            return Sums(llf, score, weighted_gram(scores.T, weights))
        x = self.block.x.transpose(2, 1, 0)
        jacobian = np.zeros((n, m * (m + 3) // 2, len(score)))
        jacobian[:, :m, :k] = x[:, :1] - x[np.arange(n)[:, None], self.rivals]
        jacobian[:, m:, k:] = congruence_jacobian(self.mixing)[..., 1:]
        hessian_product = self.found.second * weights[:, None, None] @ jacobian
        return Sums(llf, score, -np.tensordot(jacobian, hessian_product, ((0, 1), (0, 1))))


@dataclass(frozen=True, kw_only=True)
class CorrelatedKernel(ProbitKernel):
    """Sets of up to four are integrated exactly, and larger ones with ``points`` points.

    A singular Ω makes the likelihood kinked, and its simulator rough. So where L has a zero on
    its diagonal, or if ``always_shrunk``, the share ``shrinkage`` of Ω is independent noise.
    """

    contrasts: Array  # (J, q): which difference each alternative's error is; none for the reference
    points: int
    shrinkage: float
    always_shrunk: bool = False
    seed: int = 0
    stream: int = 0
    # Whether the scores' products stand in for the curvature by the moments, at half the cost.
    by_scores: bool = False

    @property
    def n_differences(self) -> int:
        return self.contrasts.shape[1]

    @property
    def n_params(self) -> int:
        return self.n_columns + len(triangle(self.n_differences)[0]) - 1

    def factor(self, theta: Array) -> Array:
        """L, (q, q); or one for each row of θ."""
        factor = np.zeros((*theta.shape[:-1], self.n_differences, self.n_differences))
        (i, j), factor[..., 0, 0] = triangle(self.n_differences), np.sqrt(2)
        factor[..., i[1:], j[1:]] = theta[..., self.n_columns :]
        return factor

    def _noise(self, theta: Array) -> float:
        singular = not self.factor(theta).diagonal().all()
        return self.shrinkage if self.always_shrunk or singular else 0.0

    def covariance(self, theta: Array) -> Array:
        """Ω."""
        factor, noise = self.factor(theta), self._noise(theta)
        return (1 - noise) * factor @ factor.T + noise * independent_covariance(len(factor))

    def moment_jacobian(self, theta: Array) -> Array:
        """∂ moments / ∂θ. The moments are θ with packed(Ω) in place of packed(L)."""
        jacobian, k = np.eye(self.n_params), self.n_columns
        jacobian[k:, k:] = (1 - self._noise(theta)) * product_jacobian(self.factor(theta))[1:, 1:]
        return jacobian

    def _through_factor(self, theta: Array, sums: Sums) -> Sums:
        """Derivatives by θ, from derivatives by the moments."""
        if not sums.score.size:
            return sums
        jacobian, k = self.moment_jacobian(theta), self.n_columns
        if not sums.information.size:
            return Sums(sums.llf, sums.score @ jacobian)
        information = jacobian.T @ sums.information @ jacobian
        slopes = unpacked_gradient(np.append(0.0, sums.score[k:]), self.n_differences)
        information[k:, k:] -= (1 - self._noise(theta)) * product_curvature(slopes)[1:, 1:]
        return Sums(sums.llf, sums.score @ jacobian, (information + information.T) / 2)

    def _pieces(self, theta: Array, block: SetBlock, order: int) -> Iterator[_Piece]:
        m, covariance = len(block.alt) - 1, self.covariance(theta)
        size = m * (m + 3) // 2
        held = max(size, self.n_params) * (max(size, 4) if order == 2 else 4)  # by each set
        for some in slices(len(block), 2**16 // held):
            part = block.take(some)
            alive, units = self.alive(part), np.arange(len(part))[:, None]
            # Coming last, a vanished rival has no effect on the simulator.
            rank = np.arange(m)[:, None] if isinstance(part, NumberedSets) else part.alt[1:]
            rivals = 1 + np.argsort(np.where(alive[1:], rank, np.inf), axis=0, kind="stable").T
            mixing = self.contrasts[part.alt[rivals, units]] - self.contrasts[part.alt[0], None]
            among = mixing @ covariance @ mixing.swapaxes(1, 2)
            utilities = self.utilities(theta, part)
            leads = utilities[0, :, None] - utilities[rivals, units]
            if self.direction is not None:
                infinite = _INFINITE_LEAD * np.sqrt(among.diagonal(0, 1, 2))
                leads = np.where(alive[rivals, units] & alive[0, :, None], leads, infinite)
            found = self._integrate(leads, among, part, order)
            found.value[~alive[0]] = -np.inf
            yield _Piece(part, rivals, mixing, found)

    def _integrate(self, leads: Array, among: Array, block: SetBlock, order: int) -> LogProbability:
        m = leads.shape[1]
        if m <= MOST_DIMENSIONS:
            return log_orthant(leads, among, order)

        def uniforms(some: slice) -> Array:
            if isinstance(block, NumberedSets):
                return unit_points(self.points, m - 1, self.seed, self.stream, block.numbers[some])
            # With the same points for all, a prediction depends on nothing but its own set.
            return uniform_points(self.points, m - 1, self.seed, self.stream)[None]

        return log_simulated(leads, among, uniforms, self.points, order)

    def log_chosen(self, theta: Array, block: SetBlock) -> Array:
        return np.concatenate([piece.found.value for piece in self._pieces(theta, block, 0)])

    def chosen_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array, Array]:
        parts = [(piece.found.value, *piece.slopes()) for piece in self._pieces(theta, block, 1)]
        values, by_utilities, by_moments = map(np.concatenate, zip(*parts, strict=True))
        return values, by_utilities, by_moments @ self.moment_jacobian(theta)

    def sums(self, theta: Array, block: SetBlock, order: int) -> Sums:
        pieces = self._pieces(theta, block, min(order, 1) if self.by_scores else order)
        by_moments = reduce(add, (piece.sums(order) for piece in pieces))
        return self._through_factor(theta, by_moments)

    def _covariance_term(self, theta: Array, block: SetBlock, slopes: Array) -> tuple[Array, Array]:
        contrasts, k = self.contrasts[block.alt.T], self.n_columns
        by_covariance = contrasts.swapaxes(1, 2) @ slopes.swapaxes(0, 1) @ contrasts
        value = (by_covariance * self.covariance(theta)).sum(axis=(1, 2))
        return value, packed_gradient(by_covariance)[:, 1:] @ self.moment_jacobian(theta)[k:, k:]

    def _errors(self, block: SetBlock) -> Array:
        return self.contrasts[block.alt]

    def _packed_covariances(self, draws: Array) -> Array:
        factors, (i, j) = self.factor(draws), triangle(self.n_differences)
        return (factors @ factors.swapaxes(1, 2))[:, i, j]

    def probabilities_by_draw(self, draws: Array, block: SetBlock) -> Array:
        few = replace(self, points=min(self.points, _POINTS_FOR_A_DRAW))
        return ProbitKernel.probabilities_by_draw(few, draws, block)
