"""The score and information under a random scale, from points that move as in `MovingPoints`.

The scale moves all coefficients at once, which that class's parameters never do. So the utility
itself joins the k columns, as one more whose coefficient is log m. Then each parameter again moves
the k + 1 coefficients by an entry of (1, e) times a vector that is the same at all of a person's
points, and so does the field.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.choice.mixed.kernel import MixedKernel
from mvglm.choice.mixed.moving import MovingPoints, information_at_points, pieces_of_halves
from mvglm.choice.mixed.posterior import PosteriorSample, Sampler
from mvglm.choice.mixed.scaled_tastes import ScaledTastes
from mvglm.choice.mixed.still import StillPoints
from mvglm.choice.mixed.tastes import BOUNDED
from mvglm.choice.panel.kernel import PersonBlock
from mvglm.integrate.triangles import places, triangle

_CACHE = 2**19


@dataclass(frozen=True, kw_only=True)
class ScaledKernel(MixedKernel):
    """The likelihood of `ScaledTastes`."""

    tastes: ScaledTastes

    @property
    def moves_points(self) -> bool:
        return self.may_move and self.tastes.dimension > 1

    def _derivatives(
        self, sampler: Sampler, block: PersonBlock, groups: Array, order: int
    ) -> MovingPoints | StillPoints:
        if not self.moves_points:
            return super()._derivatives(sampler, block, groups, order)
        return ScaledPoints(sampler, block.weights, groups, order)

    def _reported(self, theta: Array, sample: PosteriorSample) -> Array:
        return self.tastes.unscaled.deviations(theta, sample.z.astype(float))[0]


class ScaledPoints(MovingPoints):
    """A block's derivatives. They are taken in the k columns' medians and L."""

    def __init__(self, sampler: Sampler, weights: Array, groups: Array, order: int) -> None:
        """``groups`` (g, n) marks the members of each."""
        tastes, theta = sampler.tastes, sampler.theta
        assert isinstance(tastes, ScaledTastes)
        self.tastes, self.theta, self.x = tastes, theta, sampler.choices.x.astype(sampler.dtype)
        self.weights, self.groups, self.order = weights, groups, order
        self.sums = np.zeros((1 + len(groups), tastes.n_params, tastes.n_params))
        k, d, (medians, factor) = tastes.n_columns, tastes.dimension, tastes.unpack(theta)
        self.to_theta = linalg.block_diag(tastes.column_medians, np.eye(tastes.n_params - k))
        # How a unit of each η moves the k + 1 coefficients.
        self.of_eta = np.eye(k + 1, d) * np.where(tastes.signs != 0, medians, 1.0)
        self.of_eta[:, 0] = np.arange(k + 1) == k
        # η is not linear in the z of a bounded coefficient, which therefore stays where it is.
        self.factor = factor * [kind not in BOUNDED for kind in tastes.kinds]
        # At fixed z: each parameter's entry of (1, e), and what it does to the medians and to η.
        self.entries = np.r_[np.zeros(k, int), 1 + tastes.factor_columns]
        self.medians = np.eye(k + 1, tastes.n_params) * (self.entries == 0)
        self.eta = np.pad(np.eye(d)[:, tastes.factor_rows], ((0, 0), (k, 0)))
        self.pairs = places(1 + d)[self.entries[:, None], self.entries]

    def _derivatives(self, sample: PosteriorSample) -> tuple[Array, Array]:
        """Each half's scores (n, 2, P), and to the second order its information (n, 2, P, P)."""
        (n, d, _), k, dtype = sample.z.shape, self.tastes.n_columns, self.x.dtype
        e = np.concatenate([np.ones_like(sample.e[:, :1]), sample.e], axis=1)
        y, information, gradient, plain = self._extended_moments(sample, e)
        shares, loadings = sample.shares(), self.of_eta @ self.factor
        still = self.medians + self.of_eta @ self.eta
        pulls = loadings.T @ np.einsum("nh,nhij->nij", shares, information[:, :, 0])
        field = -np.linalg.solve(np.eye(d) + pulls @ loadings, pulls @ still)  # (n, d, P)
        moves = still + loadings @ field
        scores = moves.swapaxes(1, 2).astype(dtype) @ y
        scores -= field.swapaxes(1, 2).astype(dtype) @ sample.z
        scores *= e[:, self.entries]
        scores = scores.reshape(n, len(self.entries), 2, -1).swapaxes(1, 2)
        weights = sample.weights.reshape(n, 2, 1, -1)
        means = (scores @ weights.swapaxes(2, 3))[..., 0].astype(float)
        # How each parameter moves the z that each parameter multiplies.
        moved = np.pad(field[:, self.entries[k:] - 1], ((0, 0), (k, 0), (0, 0)))
        with_volume = means + np.einsum("npp->np", moved)[:, None]
        if self.order == 1:
            return with_volume, np.empty(0)

        # The mean of −∂²h along the field: the logit's, the normal density's, and the volume's.
        one_side = (information @ moves[:, None, None]).swapaxes(3, 4)
        one_side = one_side[:, :, self.pairs, np.arange(len(self.entries))]
        total = np.einsum("nip,nhpqi->nhpq", moves, one_side)
        total += plain[:, :, self.pairs] * (field.swapaxes(1, 2) @ field)[:, None]
        total += (moved * moved.swapaxes(1, 2))[:, None]
        total -= self._of_coefficients(gradient, moves, self.eta + self.factor @ field, moved)
        scores -= np.einsum("nh,nhp->np", shares, means).astype(dtype)[:, None, :, None]
        scores *= np.sqrt(weights)
        return with_volume, total - scores @ scores.swapaxes(2, 3)

    def _of_coefficients(self, gradient: Array, moves: Array, eta: Array, moved: Array) -> Array:
        """The mean of the logit's gradient times the second derivatives of the coefficients."""
        k, by_pair = self.tastes.n_columns, gradient[..., self.pairs]
        # Each term is added with its transpose. The first is that of log m with everything.
        others = moves.copy()
        others[:, k] /= 2
        half = np.einsum("nhipq,niq->nhpq", by_pair, others) * moves[:, None, k, :, None]
        for j in self.tastes.lognormal[1:]:
            others = self.medians[j] + self.of_eta[j, j] * eta[:, j] / 2
            half += by_pair[:, :, j] * (eta[:, j, :, None] * others[:, None])[:, None]
        # An entry of L multiplies a z, which every parameter moves.
        of_spreads = (self.of_eta @ self.eta).T @ gradient[..., self.pairs[0]]
        half += of_spreads * moved[:, None]
        return half + half.swapaxes(2, 3)

    def _extended_moments(
        self, sample: PosteriorSample, e: Array
    ) -> tuple[Array, Array, Array, Array]:
        """The logit's gradient in the k + 1 coefficients at each point, and three posterior means.

        They are those of its information (n, 2, q, k + 1, k + 1), its gradient (n, 2, k + 1, q) and
        1 (n, 2, q), times each product of two of (1, e). A score needs only the first product.
        """
        x, tastes, (n, d, length) = self.x[sample.people], self.tastes, sample.z.shape
        k, sets = tastes.n_columns, x.shape[2]
        values, growths = tastes.coefficients(self.theta, sample.z), tastes.growths(sample.exp_eta)
        flat = x.reshape(n, -1, k).swapaxes(1, 2)
        y = -flat @ sample.p.reshape(n, -1, length)
        y = np.concatenate([y * growths, (y * values).sum(axis=1, keepdims=True)], axis=1)
        (a, b), (i, j) = triangle(1 + d if self.order == 2 else 1), triangle(k + 1)
        squares, inner = flat[:, i[i < k]] * flat[:, j[i < k]], k * (k + 1) // 2
        packed, gradient = np.zeros((n, 2, len(a), len(i))), np.zeros((n, 2, k + 1, len(a)))
        plain = np.zeros((n, 2, len(a)))
        for half, some in pieces_of_halves(length, max(_CACHE // (n * k * (sets + k)), 64)):
            own = information_at_points(x, squares, sample.p[..., some])[0]
            beta, grown = values[..., some], growths[..., some]
            across = np.einsum("nijr,njr->nir", own[:, places(k)], beta)
            own *= grown[:, i[:inner]] * grown[:, j[:inner]]
            last = (across * beta).sum(axis=1, keepdims=True)
            own = np.concatenate([own, across * grown, last], axis=1)
            products = (e[..., some] * sample.weights[:, None, some])[:, a] * e[:, b, some]
            packed[:, half] += products @ own.swapaxes(1, 2)
            gradient[:, half] += y[..., some] @ products.swapaxes(1, 2)
            plain[:, half] += products.sum(axis=2)
        return y, packed[..., places(k + 1)], gradient, plain
