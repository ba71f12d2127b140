"""The mixed logit's score and information, from points that move as the posterior does.

At fixed z, a person's information is the small difference of two large means, and so is noisy.
But the integral is the same if z moves with θ, along any field v. With h the log-posterior, the
score at a point is then ∂h/∂θ + v·∇h + div v, and Louis's identity holds as before. The field
here keeps the tastes that a person's choices pin down where they are, and carries the others
along with θ. Little is then left to vary between the points.

Write m for exp(η) and c for the median of a lognormal, and 1 for both otherwise. At fixed z, each
parameter moves one coefficient, by m times an entry of (1, e) times 1 or c. The field is that
entry times a vector. So the sets enter only through the moments of the logit's gradient and
information with (1, e), and the work at a point does not grow with the number of correlations.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from mvglm.arrays import Array, slices
from mvglm.choice.mixed.posterior import PosteriorSample, Sampler
from mvglm.choice.mixed.tastes import BOUNDED
from mvglm.integrate.normal_rule import transformed
from mvglm.integrate.triangles import places, triangle

_POINTS_AT_ONCE = 1024


class _Moments(NamedTuple):
    """Posterior means in each half, of things times each of the q products of two of (1, e)."""

    information: Array  # (n, k, k, 2, q): the logit's, times m on both sides
    gradient: Array  # (n, 2, k, q): the logit's, times m
    plain: Array  # (n, 2, q)


class MovingPoints:
    """A block's derivatives. They are taken in the f fixed coefficients, the d medians and L."""

    def __init__(
        self, sampler: Sampler, x: Array, weights: Array, groups: Array, order: int
    ) -> None:
        """``x`` (n, A, T, k) has the working columns, and ``groups`` (g, n) marks their members."""
        tastes, self.weights, self.groups, self.order = sampler.tastes, weights, groups, order
        self.sampler = sampler
        self.sums = np.zeros((1 + len(groups), tastes.n_params, tastes.n_params))
        self.k, self.f = k, f = tastes.n_columns, tastes.n_columns - tastes.dimension
        basis = np.vstack([linalg.null_space(tastes.medians).T, tastes.columns])
        self.x = (x @ basis.T).astype(sampler.dtype)
        self.to_theta = linalg.block_diag(np.linalg.inv(basis).T, np.eye(tastes.n_params - k))
        medians, factor = tastes.unpack(sampler.theta)
        self.lognormal = f + tastes.lognormal
        self.c = np.r_[np.ones(f), np.where(tastes.signs != 0, medians, 1.0)]
        # η is not linear in the z of a bounded coefficient, which therefore stays where it is.
        self.moves = np.array([kind not in BOUNDED for kind in tastes.kinds])
        self.factor = np.pad(factor * self.moves, ((f, 0), (0, 0)))
        self.loadings = self.c[:, None] * self.factor
        # Each parameter's coefficient, its entry of (1, e), and its 1 or c.
        self.rows = np.r_[:k, f + tastes.factor_rows]
        self.columns = np.r_[np.zeros(k, int), 1 + tastes.factor_columns]
        self.scales = np.r_[np.ones(k), self.c[self.rows[k:]]]
        self.pairs = places(1 + tastes.dimension)[self.columns[:, None], self.columns]

    def add(self, sample: PosteriorSample) -> Array:
        """Count these people in the information, and return each half's scores (n, 2, P)."""
        scores, information = self._derivatives(sample)
        if self.order == 2:
            gaps = self.groups[:, sample.people, None] * [0.5, -0.5]
            parts = np.r_[sample.shares()[None], gaps] * self.weights[sample.people, None]
            self.sums += np.tensordot(parts, information, 2)
        return scores @ self.to_theta

    def information(self) -> tuple[Array, Array]:
        """The information in θ, and each group's gap between the halves."""
        sums = self.to_theta.T @ self.sums @ self.to_theta
        sums = (sums + sums.swapaxes(1, 2)) / 2
        return sums[0], sums[1:]

    def _derivatives(self, sample: PosteriorSample) -> tuple[Array, Array]:
        """Each half's scores (n, 2, P), and to the second order its information (n, 2, P, P)."""
        (n, length), k, rows, columns = sample.weights.shape, self.k, self.rows, self.columns
        x, shares, dtype = self.x[sample.people], sample.shares(), self.x.dtype
        y = transformed(-x.reshape(n, -1, k).swapaxes(1, 2), sample.p.reshape(n, -1, length))
        if not len(self.lognormal):  # whose skewness would bias the calibrated weights
            sample = self.sampler.calibrated(sample, y[:, self.f :])
        y[:, self.lognormal] *= sample.exp_eta
        e = np.concatenate([np.ones_like(y[:, :1]), sample.e], axis=1)
        moments = self._moments(sample, y, e)
        slope = transformed(self.loadings.T.astype(dtype), y) - sample.z  # ∇h
        products = (_halves(e) * _halves(sample.weights[:, None])).swapaxes(2, 3)
        means, slopes = _halves(y) @ products, _halves(slope) @ products
        by_half = np.moveaxis(moments.information[..., 0], 3, 1)
        scores = self._scores(means, slopes, by_half)
        if self.order == 1:
            return scores, np.empty(0)
        field = self._field(_pooled(shares, by_half))[1]
        information, across = self._curvature(moments, field), field.swapaxes(1, 2).astype(dtype)
        residuals, root = y + transformed(across, slope), np.sqrt(sample.weights)
        centre = _pooled(shares, means + across[:, None] @ slopes)[:, rows, columns, None]
        centre = centre.astype(dtype)
        for half, some in pieces_of_halves(length):
            centred = residuals[:, rows, some]
            centred *= e[:, columns, some]
            centred -= centre
            centred *= root[:, None, some]
            information[:, half] -= centred @ centred.swapaxes(1, 2)
        information *= np.outer(self.scales, self.scales).astype(dtype)
        for row in self.lognormal:
            information -= self._of_lognormal(row, moments, field)
        return scores, information

    def _field(self, information: Array) -> tuple[Array, Array]:
        """From the logit's mean information (..., k, k): the covariance of z, and the field.

        For each unit that a coefficient moves, z moves by its column of the field (..., d, k).
        """
        pulls = self.loadings.T @ information
        covariance = np.linalg.inv(np.eye(len(self.moves)) + pulls @ self.loadings) * self.moves
        return covariance, -covariance @ pulls

    def _scores(self, means: Array, slopes: Array, information: Array) -> Array:
        """From each half's means of the logit's gradient and of ∇h, both times (1, e).

        A field from the same points would share their noise and bias the score, so each half
        takes the other's.
        """
        (covariance, field), k = self._field(information[:, ::-1]), self.k
        scores = (means + field.swapaxes(2, 3) @ slopes)[:, :, self.rows, self.columns]
        rows, at = self.rows[k:], self.columns[k:] - 1
        scores[..., k:] += field[:, :, at, rows]  # div v
        # ∇h has mean zero. Its sample's shows how far the mean of z is off, and so the score.
        scores[..., k:] += means[:, ::-1, rows, 0] * (covariance @ slopes[..., :1])[:, :, at, 0]
        return scores * self.scales

    def _moments(self, sample: PosteriorSample, y: Array, e: Array) -> _Moments:
        """A score needs only the first product, which is 1; and so do two fixed coefficients."""
        x, k, f, (n, d, length) = self.x[sample.people], self.k, self.f, sample.z.shape
        a, b = triangle(1 + d if self.order == 2 else 1)
        i, j = (index[f * (f + 1) // 2 :] for index in triangle(k))
        flat = x.reshape(n, -1, k)
        squares = np.ascontiguousarray((flat[..., i] * flat[..., j]).swapaxes(1, 2))
        packed = np.zeros((n, k * (k + 1) // 2, 2, len(a)), x.dtype)
        gradient, plain = np.zeros((n, 2, k, len(a)), x.dtype), np.zeros((n, 2, len(a)), x.dtype)
        for half, some in pieces_of_halves(length):
            p, weights = sample.p[..., some], sample.weights[:, None, some]
            rows = p.reshape(n, flat.shape[1], -1)
            own, means = information_at_points(x, squares, p, f)
            for place, row in enumerate(self.lognormal):
                own[:, i == row] *= sample.exp_eta[:, place, None, some]
                own[:, j == row] *= sample.exp_eta[:, place, None, some]
            products = (e[..., some] * weights)[:, a]
            products *= e[:, b, some]
            packed[:, -len(i) :, half] += own @ products.swapaxes(1, 2)
            gradient[:, half] += y[..., some] @ products.swapaxes(1, 2)
            plain[:, half] += products.sum(axis=2)
            if f:
                fixed = (means[:, :f] * np.sqrt(weights)[:, None]).reshape(n, f, -1)
                weighted = flat[..., :f] * (rows @ weights.swapaxes(1, 2))
                among = weighted.swapaxes(1, 2) @ flat[..., :f] - fixed @ fixed.swapaxes(1, 2)
                packed[:, : -len(i), half, 0] += among[:, *triangle(f)]
        return _Moments(packed.take(places(k), axis=1), gradient, plain)

    def _curvature(self, moments: _Moments, field: Array) -> Array:
        """The mean of −∂²(h + log of the volume)/∂θ² along the field, if m and c were constant.

        It overwrites the moments of the information.
        """
        n, k, rows, columns, dtype = len(field), self.k, self.rows, self.columns, self.x.dtype
        field, q, f = field.astype(dtype), moments.plain.shape[2], self.f
        # Once z has moved too, the random coefficients have moved by this much more.
        more = (self.loadings[f:].astype(dtype) @ field).swapaxes(1, 2)
        both = moments.information.reshape(n, k, k, -1)
        both += (more @ both[:, f:].reshape(n, k - f, -1)).reshape(both.shape)
        both += more[:, None] @ both[:, :, f:]
        both += (field.swapaxes(1, 2) @ field)[..., None] * moments.plain.reshape(n, 1, 1, -1)
        wanted = (rows[:, None] * k + rows) * 2 * q + self.pairs
        total = both.reshape(n, -1).take(np.stack([wanted, wanted + q]), axis=1)
        # An entry of L multiplies a z, which every parameter moves.
        moved = field[:, columns[k:] - 1].take(rows, axis=2)[:, None]
        cross = moments.gradient[:, :, rows[k:]].take(self.pairs[0], axis=3) * moved
        total[:, :, k:] -= cross
        total[..., k:] -= cross.swapaxes(2, 3)
        total[:, :, k:, k:] += moved[..., k:] * moved[..., k:].swapaxes(2, 3)
        return total

    def _of_lognormal(self, row: int, moments: _Moments, field: Array) -> Array:
        """The mean of the logit's gradient times the second derivatives of b·exp(η) in b and η."""
        own = (self.rows == row) & (self.columns > 0)
        eta = ((self.factor[row] @ field)[:, self.rows] * self.scales + own).astype(self.x.dtype)
        second = float(self.c[row]) * eta[:, :, None] * eta[:, None]
        second[:, row] += eta
        second[:, :, row] += eta
        return moments.gradient[:, :, row].take(self.pairs, 2) * second[:, None]


def information_at_points(
    x: Array, squares: Array, p: Array, first: int = 0
) -> tuple[Array, Array]:
    """The logit's, Σ p·x x′ less each set's x̄ x̄′, as a triangle's rows from the ``first``; and x̄.

    ``squares`` (n, pairs, A·T) has the products of x (n, A, T, k) for those rows.
    """
    (n, *_, k), start = x.shape, 0
    own = transformed(squares, p.reshape(n, squares.shape[2], -1))
    means = np.empty((n, k, *p.shape[2:]), p.dtype)
    np.matmul(x.transpose(0, 2, 3, 1), p.swapaxes(1, 2), out=means.swapaxes(1, 2))
    for row in range(first, k):
        own[:, start : start + row + 1] -= np.einsum(
            "ntr,nltr->nlr", means[:, row], means[:, : row + 1]
        )
        start += row + 1
    return own, means


def _halves(values: Array) -> Array:
    """(n, m, R) as (n, 2, m, R / 2)."""
    return values.reshape(*values.shape[:2], 2, -1).swapaxes(1, 2)


def _pooled(shares: Array, halves: Array) -> Array:
    return np.einsum("nh,nh...->n...", shares, halves)


def pieces_of_halves(length: int, most: int = _POINTS_AT_ONCE) -> Iterator[tuple[int, slice]]:
    """Each half of the points, in pieces that stay in cache."""
    for half in range(2):
        for some in slices(length // 2, most):
            yield half, slice(some.start + half * length // 2, some.stop + half * length // 2)
