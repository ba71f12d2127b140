"""Weighted points from each person's posterior distribution of z.

A person's choices confine their tastes to a small part of the population's, which plain draws
mostly miss. So the points are centred on the posterior's mode, corrected by the moments of a
pilot sample, and weighted back. They come in two independent halves, whose gap is the error.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array, log_sum_exp, slices
from mvglm.choice.mixed.tastes import Tastes
from mvglm.integrate.normal_rule import normal_rule, transformed

_CACHE = 2**18
# With fewer points for each identity, calibration adds more noise than it removes.
_POINTS_AN_IDENTITY = 12
_MOST_IDENTITIES = 160
# The mode only places the points, so a rough one costs a little efficiency and no more.
_MODE_GAIN = 1e-3
_MODE_STEPS = 40
_SAFE_EXPONENT = 60.0


class Choices(NamedTuple):
    """The alternatives that n people passed over, measured from the ones they chose."""

    base: Array  # (n, A, T): utility at the median tastes
    x: Array  # (n, A, T, d): the columns with random coefficients

    def of(self, people: slice | Array) -> Choices:
        return Choices(self.base[people], self.x[people])

    def astype(self, dtype: type) -> Choices:
        return Choices(self.base.astype(dtype), self.x.astype(dtype))

    def given(self, deviations: Array) -> tuple[Array, Array]:
        """At tastes (n, d, R): the log-probability of all choices (n, R), and p (n, A, T, R)."""
        n, d, length = deviations.shape
        v = transformed(self.x.reshape(n, -1, d), deviations).reshape(*self.base.shape, length)
        v += self.base[..., None]
        if v.max() < _SAFE_EXPONENT:
            lost, chosen = 0.0, 1.0
        else:
            top = v.max(axis=1, initial=0.0)
            v -= top[:, None]
            lost, chosen = top.sum(axis=1), np.exp(-top)
        np.exp(v, out=v)
        totals = v.sum(axis=1)
        totals += chosen
        v /= totals[:, None]
        return -(np.log(totals, out=totals).sum(axis=1) + lost), v


def posterior_modes(tastes: Tastes, theta: Array, choices: Choices) -> tuple[Array, Array]:
    """Each person's likeliest z (n, d, 1), and a root (n, d, d) of its approximate covariance.

    Gauss–Newton steps, halved for whoever they do not serve.
    """
    n, d = len(choices.base), tastes.dimension
    modes, steps, roots = np.zeros((n, d, 1)), np.zeros((n, d, 1)), np.tile(np.eye(d), (n, 1, 1))
    best, active = np.full(n, -np.inf), np.arange(n)
    for _ in range(_MODE_STEPS):
        z, theirs = modes[active] + steps[active], choices.of(active)
        deviations, _, exp_eta = tastes.deviations(theta, z)
        log_chosen, p = theirs.given(deviations)
        value = log_chosen[:, 0] - (z**2).sum(axis=(1, 2)) / 2
        rose = value >= best[active]
        failed, moved = active[~rose], active[rose]
        steps[failed] /= 2
        if len(moved):
            z, p, x = z[rose], p[rose], theirs.x[rose]
            means = (p * x).sum(axis=1)
            rows = (len(moved), -1, x.shape[-1])
            information = (p * x).reshape(rows).swapaxes(1, 2) @ x.reshape(rows)
            information -= means.swapaxes(1, 2) @ means
            jacobian = tastes.jacobian(theta, z, exp_eta[rose])
            across = jacobian.swapaxes(1, 2)
            root = _inverse_root(across @ information @ jacobian + np.eye(d))
            slope = root @ (-across @ means.sum(axis=1)[..., None] - z)
            modes[moved], best[moved], roots[moved] = z, value[rose], root.swapaxes(1, 2)
            step = roots[moved] @ slope
            steps[moved] = step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / 2, 1)
            moved = moved[(slope**2).sum(axis=(1, 2)) > _MODE_GAIN]
        active = np.union1d(failed, moved)
        if not len(active):
            return modes + steps, roots
    return modes, roots


def _inverse_root(matrices: Array) -> Array:
    """The inverse of each lower Cholesky factor."""
    if matrices.shape[-1] == 1:
        return matrices**-0.5
    return np.linalg.inv(np.linalg.cholesky(matrices))


class PosteriorSample(NamedTuple):
    """R points for each of a few people."""

    people: slice
    log_likelihoods: Array  # (n, halves)
    weights: Array  # (n, R): they sum to one within each half
    nodes: Array  # (n, d, R)
    root: Array  # (n, d, d)
    z: Array  # centre + root @ nodes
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

    @property
    def dtype(self) -> type:
        """Single precision is three times faster, and far finer than Sobol points are."""
        return np.float64 if self.tastes.dimension == 1 else np.float32

    def samples(self, points: int) -> Iterator[PosteriorSample]:
        """For as many people at a time as stay in cache."""
        centre, root = posterior_modes(self.tastes, self.theta, self.choices)
        pairs, d = points // 2, self.tastes.dimension
        if d > 1 and pairs // 8 >= 16 * d:
            # A skewed posterior, as of correlated lognormals, has much of its mass far from the
            # mode. With points to spare, a wider pilot goes first and finds it.
            centre, root = self._corrected(centre, root * (1 + min(1.8 / d, 0.4)), 4, pairs // 8)
        if d > 1 and pairs // 4 >= 4 * d:
            centre, root = self._corrected(centre, root, 2, pairs // 4)
        return self._drawn(centre, root, {0: pairs - pairs // 2, 1: pairs // 2})

    def _corrected(
        self, centre: Array, root: Array, stream: int, pairs: int
    ) -> tuple[Array, Array]:
        """The posterior's mean and a root of its covariance, by a pilot sample."""
        pilot = map(_moments, self._drawn(centre, root, {stream: pairs}))
        mean, covariance = (np.concatenate(part) for part in zip(*pilot, strict=True))
        return centre + root @ mean, root @ np.linalg.cholesky(covariance)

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
            z = transformed(root[people], nodes)
            z += centre[people]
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
                people, logs, weights, nodes, root[people], z, p, deviations, e, exp_eta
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
        in_z = self.tastes.in_z(self.theta, sample.z, sample.exp_eta, gradient) - sample.z
        g, u = sample.root.swapaxes(1, 2) @ in_z, sample.nodes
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


def _moments(sample: PosteriorSample) -> tuple[Array, Array]:
    """The nodes' posterior mean and covariance, shrunk to 0 and I if few points carry weight."""
    weights, nodes = sample.weights, sample.nodes
    d = nodes.shape[1]
    mean = nodes @ weights[..., None]
    centred = nodes - mean
    covariance = ((centred * weights[:, None]) @ centred.swapaxes(1, 2)).astype(float)
    shrinkage = max(d * d / 4, 1) * (weights**2).sum(axis=1, dtype=float)[:, None, None]
    return mean / (1 + shrinkage), (covariance + shrinkage * np.eye(d)) / (1 + shrinkage)
