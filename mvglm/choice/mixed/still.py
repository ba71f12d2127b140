"""The mixed logit's score and information at fixed z, by Fisher's and Louis's identities.

It asks the tastes only for their slopes and curvature, and so serves those of any form.
"""

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.choice.mixed.posterior import PosteriorSample, Sampler
from mvglm.integrate.normal_rule import transformed


class StillPoints:
    """A block's scores, and its information apart for each half of the points and each group.

    The information is the logit's posterior mean, less the score's variance. With v = ∂V/∂φ, the
    logit's is Σ p·v v′ − v̄ v̄′ in each set. As v is a column times a multiplier, the first term
    needs only the sums of p times each product of multipliers.
    """

    def __init__(
        self, sampler: Sampler, x: Array, weights: Array, groups: Array, order: int
    ) -> None:
        """``x`` (n, A, T, k) has the working columns, and ``groups`` (g, n) marks their members."""
        self.sampler, self.tastes, self.slopes = sampler, sampler.tastes, sampler.tastes.slopes
        self.x = x = np.concatenate([x, sampler.choices.x], axis=3).astype(sampler.dtype)
        self.columns = np.ascontiguousarray(-x.reshape(len(x), -1, x.shape[3]).swapaxes(1, 2))
        self.members, self.order = groups, order
        self.unit = weights.max()  # single precision could not hold every scale of weights
        self.weights = (weights / self.unit).astype(x.dtype)
        size, self.count = len(self.slopes.column), self.slopes.multiplier.max() + 1
        self.first, self.second = np.triu_indices(self.count)
        self.subtracted = np.zeros((2, len(groups), size, size))
        self.products = np.zeros((2, len(x), x[0, ..., 0].size, len(self.first)), x.dtype)

    def add(self, sample: PosteriorSample) -> Array:
        """Count these people in the information, and return each half's scores (n, 2, P)."""
        slopes, k, (n, length) = self.slopes, self.tastes.n_columns, sample.weights.shape
        # The gradient of the log-probability in each column's coefficient, at each point.
        gradient = transformed(self.columns[sample.people], sample.p.reshape(n, -1, length))
        sample = self.sampler.calibrated(sample, gradient[:, k:])
        multipliers = self.tastes.multipliers(self.sampler.theta, sample.e, sample.exp_eta)
        scores = gradient[:, slopes.column]
        scores[:, k:] *= multipliers[:, slopes.multiplier[k:]]
        by_half = scores.reshape(n, len(slopes.column), 2, -1).swapaxes(1, 2)
        means = (by_half @ sample.weights.reshape(n, 2, -1, 1))[..., 0].astype(float)
        if self.order == 2:
            scores -= (means.swapaxes(1, 2) @ sample.shares()[..., None]).astype(scores.dtype)
            self._add_information(sample, multipliers, gradient, scores)
        return means @ slopes.to_theta

    def _add_information(
        self, sample: PosteriorSample, multipliers: Array, gradient: Array, centred: Array
    ) -> None:
        """``centred`` (n, P, R) is the score at each point less its mean, and is overwritten."""
        weights = (sample.pooled_weights() * self.weights[sample.people, None])[:, None]
        root = np.sqrt(weights)
        multipliers = multipliers * root
        centred *= root
        for half, points in enumerate(slices(weights.shape[2], weights.shape[2] // 2)):
            scores = centred[..., points]
            own = scores @ scores.swapaxes(1, 2)
            own += self._of_sets(
                half, sample.people, sample.p[..., points], multipliers[..., points]
            )
            if len(self.tastes.lognormal):
                weighted = gradient[:, self.tastes.n_columns :, points] * weights[..., points]
                e, exp_eta = sample.e[..., points], sample.exp_eta[..., points]
                own += self.tastes.curvature(self.sampler.theta, e, exp_eta, weighted)
            self.subtracted[half] += np.tensordot(self.members[:, sample.people], own, 1)

    def _of_sets(self, half: int, people: slice, p: Array, multipliers: Array) -> Array:
        """Keep what Σ p·v v′ needs, and return each person's Σ v̄ v̄′."""
        slopes, (n, _, sets, length) = self.slopes, p.shape
        x, size = self.x[people][..., slopes.column].transpose(0, 2, 3, 1), len(slopes.column)
        total = np.zeros((n, size, size), p.dtype)
        for some in slices(length, max(2**20 // (n * max(sets * size, len(self.first))), 16)):
            part, factors = p[..., some], multipliers[..., some]
            products = factors[:, self.first] * factors[:, self.second]
            flat = part.reshape(n, -1, part.shape[3])
            self.products[half, people] += flat @ products.swapaxes(1, 2)
            means = np.empty((n, size, sets, part.shape[3]), p.dtype)
            np.matmul(x, part.swapaxes(1, 2), out=means.swapaxes(1, 2))
            means *= factors[:, slopes.multiplier, None]
            means = means.reshape(n, size, -1)
            total += means @ means.swapaxes(1, 2)
        return total

    def information(self) -> tuple[Array, Array]:
        """The information in θ, and each group's gap between the halves."""
        slopes, place = self.slopes, np.empty((self.count, self.count), int)
        place[self.first, self.second] = place[self.second, self.first] = range(len(self.first))
        parts = -self.subtracted
        for group, members in enumerate(self.members):
            x = self.x[members].reshape(-1, self.x.shape[3])[:, slopes.column].astype(float)
            products = self.products[:, members].reshape(2, len(x), len(self.first))
            for multiplier in np.unique(slopes.multiplier):
                own = slopes.multiplier == multiplier
                weighted = x * products[..., place[multiplier, slopes.multiplier]]
                parts[:, group, own] += x[:, own].T @ weighted
        parts = slopes.to_theta.T @ parts @ slopes.to_theta
        parts = (parts + parts.swapaxes(2, 3)) * (self.unit / 2)
        return parts.sum(axis=(0, 1)), parts[0] - parts[1]
