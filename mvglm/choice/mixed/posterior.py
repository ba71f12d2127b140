"""Weighted points from each person's posterior distribution of z.

A person's choices confine their tastes to a small part of the population's, which plain draws
mostly miss. So the points are centred on the posterior's mode, corrected by the moments of pilot
samples, and weighted back. They come in two independent halves, whose gap is the error.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array, log_sum_exp, slices
from mvglm.choice.mixed.modes import Choices, posterior_modes
from mvglm.choice.mixed.ridge import Ridge
from mvglm.choice.mixed.tastes import Tastes
from mvglm.integrate.normal_rule import normal_rule, transformed

_CACHE = 2**18
# With fewer points for each identity, calibration adds more noise than it removes.
_POINTS_AN_IDENTITY = 12
_MOST_IDENTITIES = 160
_WIDE_STREAM = 4
_FURTHER_PILOTS = 4
# A pilot fits badly if its points are this many times their effective number, or if it finds the
# posterior's variance this much larger than it took it to be.
_MOST_WASTE = 2.5
_MOST_GROWTH = 1.3
# Points that are too close together do far more harm than ones too far apart.
_LEAST_VARIANCE = 0.4


class PosteriorSample(NamedTuple):
    """R points for each of a few people."""

    people: slice
    log_likelihoods: Array  # (n, halves)
    weights: Array  # (n, R): they sum to one within each half
    nodes: Array  # (n, d, R)
    root: Array  # (n, d, d)
    ridge: Ridge | None
    x: Array  # centre + root @ nodes
    z: Array  # x itself, unless that is measured along and across a ridge
    p: Array  # (n, A, T, R): of the alternatives that were not chosen
    deviations: Array  # this and the next two as in `Tastes.deviations`
    e: Array
    exp_eta: Array

    def shares(self) -> Array:
        """Each half's share in the estimate of the likelihood, (n, halves)."""
        return np.exp(self.log_likelihoods - log_sum_exp(self.log_likelihoods, 1)[:, None])

    def pooled_weights(self) -> Array:
        """Weights (n, R) that sum to one over both halves."""
        shares = self.shares().astype(self.weights.dtype)[..., None]
        return (self.weights.reshape(len(shares), 2, -1) * shares).reshape(len(shares), -1)


@dataclass(frozen=True)
class Sampler:
    """The points of some people at one θ."""

    tastes: Tastes
    theta: Array
    choices: Choices
    numbers: Array  # (n,): which person, since each has their own points
    seed: int
    ridge: Ridge | None = None

    @property
    def dtype(self) -> type:
        """Single precision is three times faster, and far finer than Sobol points are."""
        return np.float64 if self.tastes.dimension == 1 else np.float32

    def samples(self, points: int) -> Iterator[PosteriorSample]:
        """For as many people at a time as stay in cache."""
        pairs, n, d = points // 2, len(self.numbers), self.tastes.dimension
        halves = {0: pairs - pairs // 2, 1: pairs // 2}
        climb = partial(posterior_modes, self.tastes, self.theta, self.choices)
        if d == 1 or pairs // 4 < 2 * d:
            return self._drawn(*climb(np.eye(d)), halves)
        if len(self.tastes.lognormal):
            size = self.tastes.unpack(self.theta)[1][self.tastes.lognormal].sum(axis=0)
            axes = np.linalg.qr(size[:, None], "complete")[0][:, ::-1]
            sampler = replace(self, ridge=Ridge.traced(*climb(axes), axes, partial(climb, axes)))
            centre, root = np.zeros((n, d, 1)), np.tile(np.eye(d), (n, 1, 1))
        else:
            sampler, (centre, root) = self, climb(np.eye(d))
        if pairs // 8 >= 2 * d:
            # A skewed posterior has much of its mass far from the mode. With points to spare, a
            # wider pilot goes first and finds it.
            root = root * (1 + min(1.8 / d, 0.4))
            centre, root, _ = sampler._corrected(centre, root, _WIDE_STREAM, pairs // 8)
        return sampler._drawn(*sampler._settled(centre, root, pairs // 4), halves)

    def _of(self, people: Array) -> Sampler:
        choices, ridge = self.choices.of(people), self.ridge and self.ridge.of(people)
        return replace(self, choices=choices, numbers=self.numbers[people], ridge=ridge)

    def _settled(self, centre: Array, root: Array, pairs: int) -> tuple[Array, Array]:
        """Pilot after pilot, for the few people whose points still fit badly.

        They would otherwise cause most of the error, by rare large weights that the halves miss.
        """
        centre, root, misfit = self._corrected(centre, root, 2, pairs)
        who = np.arange(len(centre))
        for stream in range(_WIDE_STREAM + 1, _WIDE_STREAM + 1 + _FURTHER_PILOTS):
            # A further pilot counts by degrees, so that the integral stays continuous in θ.
            who, share = who[misfit > 1], np.minimum(misfit[misfit > 1] - 1, 1)
            if not len(who):
                break
            centre[who], root[who], misfit = self._of(who)._corrected(
                centre[who], root[who], stream, pairs, share[:, None, None]
            )
            misfit = 1 + share * (misfit - 1)
        return centre, root

    def _corrected(
        self, centre: Array, root: Array, stream: int, pairs: int, share: Array | float = 1.0
    ) -> tuple[Array, Array, Array]:
        """The posterior's mean and a root of its covariance by a pilot sample, and the misfit.

        The pilot's moments are mixed with the old ones, the more so if few points carry weight.
        A misfit above one calls for another pilot.
        """
        pilot = map(self._moments, self._drawn(centre, root, {stream: pairs}))
        mean, squares, unevenness = (np.concatenate(part) for part in zip(*pilot, strict=True))
        d = self.tastes.dimension
        share = share / (1 + d * unevenness)
        mean, squares = share * mean, share * squares + (1 - share) * np.eye(d)
        variances, axes = np.linalg.eigh(squares - mean @ mean.swapaxes(1, 2))
        covariance = axes * np.maximum(variances, _LEAST_VARIANCE)[:, None] @ axes.swapaxes(1, 2)
        waste = 2 * pairs * unevenness[:, 0, 0]
        misfit = np.maximum(waste / _MOST_WASTE, variances[:, -1] / _MOST_GROWTH)
        return centre + root @ mean, root @ np.linalg.cholesky(covariance), misfit

    def _moments(self, sample: PosteriorSample) -> tuple[Array, Array, Array]:
        """The nodes' posterior mean and mean products, and the sum of the squared weights.

        The two identities of `calibrated` correct them. Where the posterior is normal, its
        covariance times g is the distance to its mean, and so most of the noise cancels.
        """
        weights, u = sample.weights[:, None], sample.nodes
        n, d, length = u.shape
        x: Array = self.choices.x[sample.people].astype(self.dtype)
        columns = -x.reshape(n, -1, x.shape[3]).swapaxes(1, 2)
        g = self._slopes(sample, columns @ sample.p.reshape(n, -1, length))
        both = np.concatenate([u, g], axis=1)
        weighted = both * weights
        means = weighted.sum(axis=2, keepdims=True).astype(float)
        products = (weighted @ both.swapaxes(1, 2)).astype(float)
        unevenness, one = (weights**2).sum(axis=2, keepdims=True, dtype=float), np.eye(d)
        precision = (products[:, d:, d:] + d * unevenness * one) / (1 + d * unevenness)
        gain = np.linalg.inv(precision + 0.3 * one)  # damped, as the pilot's g is noisy too
        shift = gain @ means[:, d:]
        mean = means[:, :d] + shift
        across = mean.swapaxes(1, 2)
        change = gain @ (products[:, d:, :d] + one - means[:, d:] @ across) / 2 + shift @ across
        return mean, products[:, :d, :d] + change + change.swapaxes(1, 2), unevenness

    def _slopes(self, sample: PosteriorSample, gradient: Array) -> Array:
        """The log-posterior's gradient in the nodes, from the choices' in the coefficients."""
        in_z = self.tastes.in_z(self.theta, sample.z, sample.exp_eta, gradient) - sample.z
        if sample.ridge is not None:
            in_z = sample.ridge.slopes(sample.x, in_z)
        return sample.root.swapaxes(1, 2) @ in_z

    def _nodes(self, people: slice, pairs_by_stream: dict[int, int]) -> tuple[Array, Array]:
        """(n, d, R), and log-weights (n, streams, R / streams); a shorter stream is padded."""
        numbers, d, dtype = self.numbers[people], self.tastes.dimension, self.dtype
        shape = len(pairs_by_stream), 2 * max(pairs_by_stream.values())
        nodes: Array = np.zeros((len(numbers), d, *shape), dtype)
        log_weights: Array = np.full((len(numbers), *shape), -np.inf, dtype)
        for half, (stream, pairs) in enumerate(pairs_by_stream.items()):
            rule = normal_rule(pairs, d, self.seed, stream, numbers, dtype)
            nodes[:, :, half, : 2 * pairs], log_weights[:, half, : 2 * pairs] = rule
        return nodes.reshape(len(numbers), d, -1), log_weights

    def _drawn(
        self, centre: Array, root: Array, pairs_by_stream: dict[int, int]
    ) -> Iterator[PosteriorSample]:
        dtype, log_volume = self.dtype, np.linalg.slogdet(root)[1]
        centre, root, choices = centre.astype(dtype), root.astype(dtype), self.choices.astype(dtype)
        rows = choices.base[0].size + 4 * self.tastes.dimension
        for people in slices(len(centre), _CACHE // (rows * 2 * sum(pairs_by_stream.values()))):
            nodes, log_terms = self._nodes(people, pairs_by_stream)
            z = x = transformed(root[people], nodes)
            x += centre[people]
            if ridge := self.ridge and self.ridge.of(people):
                z, stretch = ridge.z(x)
                log_terms += stretch.reshape(log_terms.shape)
            deviations, e, exp_eta = self.tastes.deviations(self.theta, z)
            log_chosen, p = choices.of(people).given(deviations)
            log_chosen += np.einsum("ndr,ndr->nr", nodes - z, nodes + z) / 2
            log_terms += log_chosen.reshape(log_terms.shape)
            top = log_terms.max(axis=2, keepdims=True)
            weights = np.exp(log_terms - top)
            weights *= weights > 1e-15  # or their products would be subnormal, which is slow
            total = weights.sum(axis=2, keepdims=True, dtype=float)
            weights /= total.astype(dtype)
            logs = (top + np.log(total))[..., 0] + log_volume[people, None]
            weights = weights.reshape(len(z), -1)
            yield PosteriorSample(
                people, logs, weights, nodes, root[people], ridge, x, z, p, deviations, e, exp_eta
            )

    def calibrated(self, sample: PosteriorSample, gradient: Array) -> PosteriorSample:
        """With weights under which two exact identities hold: control variates, in effect.

        ``gradient`` (n, d, R) is the gradient of the log-probability in the random coefficients. If
        g is that of the log-posterior in the nodes u, integration by parts gives E g = 0 and
        E g u′ = −I. A score is mostly a combination of these, and its error falls 3 to 20 times.
        """
        n, d, length = sample.nodes.shape
        i, j = np.triu_indices(d)
        count = d + len(i)
        if d == 1 or count > min(length // 2 // _POINTS_AN_IDENTITY, _MOST_IDENTITIES):
            return sample
        g, u = self._slopes(sample, gradient), sample.nodes
        zeros = np.concatenate([g, g[:, i] * u[:, j] + g[:, j] * u[:, i]], axis=1)
        zeros[:, d + np.flatnonzero(i == j)] += 2
        zeros = zeros.reshape(n, count, 2, -1).swapaxes(1, 2)
        weights = sample.weights.reshape(n, 2, 1, -1)
        errors = zeros @ weights.swapaxes(2, 3)
        # A point's noise grows with its weight, so the regression has the weights squared.
        squares = weights**2
        zeros -= zeros @ (squares / squares.sum(axis=3, keepdims=True)).swapaxes(2, 3)
        zeros *= weights
        gram = (zeros @ zeros.swapaxes(2, 3)).astype(float)
        gram[..., range(count), range(count)] *= 1 + 1e-4
        slopes: Array = np.linalg.solve(gram + 1e-12 * np.eye(count), errors).astype(self.dtype)
        weights = weights * np.maximum(1 - slopes.swapaxes(2, 3) @ zeros, 0)
        weights = weights / weights.sum(axis=3, keepdims=True)
        return sample._replace(weights=weights.reshape(n, -1))
