"""The mixed logit's likelihood: for each person, the integral over z of Π_t P(choice t | z).

The points follow each person's posterior, and so move with θ. The value, score and information
are each an estimate of the exact one, rather than exact derivatives of one another.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array, log_sum_exp, slices
from mvglm.choice.mixed.posterior import Choices, PosteriorSample, Sampler
from mvglm.choice.mixed.set_kernel import MixedSetKernel
from mvglm.choice.mixed.tastes import Tastes
from mvglm.choice.panel.kernel import PersonBlock, PersonKernel
from mvglm.core.noisy import NoisySums
from mvglm.integrate.normal_rule import transformed

# People are dealt into groups, each of which gives one measure of the error.
_GROUPS = 6


class _Integrals(NamedTuple):
    """By person; a gap is half the difference between the halves, and so the size of the error."""

    llf: Array
    llf_gap: Array
    scores: Array
    score_gap: Array
    information: Array  # summed
    information_gaps: Array


@dataclass(frozen=True, kw_only=True)
class MixedKernel(PersonKernel):
    """Choices by people who each keep one draw of the random coefficients."""

    tastes: Tastes
    points: int  # for each person; even
    seed: int

    @property
    def n_params(self) -> int:
        return self.tastes.n_params

    @property
    def n_linear(self) -> int:
        return self.tastes.n_columns

    def of_sets(self) -> MixedSetKernel:
        return MixedSetKernel.of(self.tastes, self.seed)

    def _sampler(self, theta: Array, block: PersonBlock) -> Sampler:
        base = np.tensordot(theta[: self.n_linear], block.x, 1) + self.live_offset(block)
        random = np.tensordot(self.tastes.columns, block.x, 1)
        choices = Choices(
            np.ascontiguousarray(base.transpose(2, 0, 1)),
            np.ascontiguousarray(random.transpose(3, 1, 2, 0)),
        )
        return Sampler(self.tastes, theta, choices, block.number, self.seed)

    def _integrals(self, theta: Array, block: PersonBlock, order: int) -> _Integrals:
        sampler, slopes, n = self._sampler(theta, block), self.tastes.slopes, len(block)
        x = np.concatenate([block.x.transpose(3, 1, 2, 0), sampler.choices.x], axis=3)
        x, k = x.astype(sampler.dtype), self.n_linear
        columns = np.ascontiguousarray(-x.reshape(n, -1, x.shape[3]).swapaxes(1, 2))
        logs, halves = np.empty((n, 2)), np.zeros((n, len(slopes.column), 2))
        information = _InformationSums(self.tastes, x, block.weights)
        for sample in sampler.samples(self.points):
            people, size = sample.people, len(sample.weights)
            logs[people] = sample.log_likelihoods
            if not order:
                continue
            # The gradient of the log-probability in each column's coefficient, at each point.
            gradient = transformed(columns[people], sample.p.reshape(size, -1, sample.p.shape[3]))
            sample = sampler.calibrated(sample, gradient[:, k:])
            multipliers = self.tastes.multipliers(theta, sample.e, sample.exp_eta)
            scores = gradient[:, slopes.column]
            scores[:, k:] *= multipliers[:, slopes.multiplier[k:]]
            by_half = scores.reshape(size, len(slopes.column), 2, -1).swapaxes(1, 2)
            means = by_half @ sample.weights.reshape(size, 2, -1, 1)
            halves[people] = means[..., 0].swapaxes(1, 2)
            if order == 2:
                scores -= (halves[people] @ sample.shares()[..., None]).astype(scores.dtype)
                information.add(theta, sample, multipliers, gradient, scores)
        total = log_sum_exp(logs, 1)
        shares = np.exp(logs - total[:, None])
        halves = slopes.to_theta.T @ halves
        return _Integrals(
            total - np.log(2),
            (logs[:, 0] - logs[:, 1]) / 2,
            (halves @ shares[..., None])[..., 0],
            (halves[..., 0] - halves[..., 1]) / 2,
            *(information.total() if order == 2 else (np.empty((0, 0)), np.empty((0, 0, 0)))),
        )

    @np.errstate(all="ignore")
    def sums(self, theta: Array, block: PersonBlock, order: int) -> NoisySums:
        try:
            found = self._integrals(theta, block, order)
        except np.linalg.LinAlgError:  # only where the parameters are absurd
            return NoisySums(-np.inf)
        weights = block.weights
        if not np.isfinite(found.llf.sum() + found.scores.sum() + found.information.sum()):
            return NoisySums(-np.inf)
        gaps = found.score_gap * weights[:, None]
        return NoisySums(
            float(weights @ found.llf),
            weights @ found.scores if order else np.empty(0),
            found.information,
            score_products=found.scores.T * weights @ found.scores,
            llf_noise=float(weights**2 @ found.llf_gap**2),
            score_noise=gaps.T @ gaps,
            information_gaps=found.information_gaps,
        )

    @np.errstate(all="ignore")
    def scores(self, theta: Array, block: PersonBlock) -> Array:
        return self._integrals(theta, block, 1).scores

    @np.errstate(all="ignore")
    def posterior_moments(self, theta: Array, block: PersonBlock) -> tuple[Array, Array]:
        """The mean and standard deviation (n, d) of each person's deviations from the medians."""
        means, variances = np.empty((2, len(block), len(self.tastes.columns)))
        for sample in self._sampler(theta, block).samples(self.points):
            weights, values = sample.pooled_weights()[..., None], sample.deviations.astype(float)
            mean = values @ weights
            means[sample.people] = mean[..., 0]
            variances[sample.people] = ((values - mean) ** 2 @ weights)[..., 0]
        return means, np.sqrt(variances)


class _InformationSums:
    """Adds up a block's observed information, apart for each half of the points and each group.

    It is the logit's posterior mean, less the score's variance. With v = ∂V/∂φ, the logit's is
    Σ p·v v′ − v̄ v̄′ in each set. As v is a column times a multiplier, the first term needs only
    the sums of p times each product of multipliers.
    """

    def __init__(self, tastes: Tastes, x: Array, weights: Array) -> None:
        """``x`` (n, A, T, k + d) has the working columns, then the random ones."""
        self.tastes, self.x, self.slopes = tastes, x, tastes.slopes
        self.unit = weights.max()  # single precision could not hold every scale of weights
        self.weights = (weights / self.unit).astype(x.dtype)
        self.members = np.arange(len(x)) % _GROUPS == np.arange(_GROUPS)[:, None]
        size, self.count = len(self.slopes.column), self.slopes.multiplier.max() + 1
        self.first, self.second = np.triu_indices(self.count)
        self.subtracted = np.zeros((2, _GROUPS, size, size))
        self.products = np.zeros((2, len(x), x[0, ..., 0].size, len(self.first)), x.dtype)

    def add(
        self,
        theta: Array,
        sample: PosteriorSample,
        multipliers: Array,
        gradient: Array,
        centred: Array,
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
                own += self.tastes.curvature(theta, e, exp_eta, weighted)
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

    def total(self) -> tuple[Array, Array]:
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
