"""The likelihood and the default prior of the conditional probit."""

from __future__ import annotations

from functools import cached_property
from numbers import Real

import numpy as np

from mvglm.arrays import Array
from mvglm.bayes.joint import summed
from mvglm.choice.bayes.joint import ChoiceJoint
from mvglm.choice.kernel import SetBlock
from mvglm.errors import ModelError
from mvglm.integrate.fixed_rule import ACCURATE, ROUGH, Rule, quick_orthant
from mvglm.integrate.triangles import triangle, unpacked_gradient
from mvglm.probit.correlated import independent_covariance
from mvglm.probit.ghk_error import FEWEST_POINTS, enough_points
from mvglm.probit.kernel import is_small
from mvglm.probit.specification import CorrelatedSpec


class ProbitJoint(ChoiceJoint):
    """With independent errors."""

    @cached_property
    def _maps(self) -> list[Array] | None:
        kernel = self.problem.kernel
        return (
            list(map(kernel.moment_map, self.blocks)) if all(map(is_small, self.blocks)) else None
        )

    def log_likelihood(self, thetas: Array, accurate: bool) -> tuple[Array, Array]:
        if self._maps is None:
            return super().log_likelihood(thetas, accurate)
        moments, rule = self.problem.kernel.moments(thetas), ACCURATE if accurate else ROUGH
        pairs = zip(self._maps, self.blocks, strict=True)
        values, by_moments = summed(_sums(*pair, moments, rule) for pair in pairs)
        return values, self._by_theta(thetas, by_moments)

    def _by_theta(self, thetas: Array, by_moments: Array) -> Array:
        return by_moments[:, : self.spec.n_columns]


def _sums(mapping: Array, block: SetBlock, moments: Array, rule: Rule) -> tuple[Array, Array]:
    """The log-likelihood at each row of the moments, and its gradient by them."""
    flat, count = mapping.reshape(-1, mapping.shape[2]), len(moments)
    arguments = (flat @ moments.T).reshape(len(mapping), len(block) * count)
    found = quick_orthant(arguments, len(block.alt) - 1, 1, rule)
    slopes = (found.first.T * np.repeat(block.weights, count)).reshape(-1, count)
    return block.weights @ found.value.reshape(-1, count), slopes.T @ flat


class CorrelatedJoint(ProbitJoint):
    """Ω is inverse Wishart, given that its first entry is 2.

    The scale matrix is ν − q times the Ω of independent errors, which makes theirs the mean
    covariance given the first difference. The density falls faster than any power towards a
    singular Ω, where the likelihood has kinks that no sampler crosses.
    """

    spec: CorrelatedSpec
    entries: tuple[Array, ...]  # the row and the column of each parameter in L
    scale: Array
    powers: Array

    def __init__(self, spec: CorrelatedSpec, df: float | None = None) -> None:
        super().__init__(spec)
        q, k = spec.kernel.n_differences, spec.n_columns
        self.df = q + 1 if df is None else df
        if isinstance(self.df, bool) or not isinstance(self.df, Real) or not q < self.df < np.inf:
            raise ModelError(f"covariance_df={df!r} must be a number, and more than {q}.")
        i, j = self.entries = tuple(index[1:] for index in triangle(q))
        self.positive = np.eye(spec.kernel.n_params)[k:][i == j]
        self.scale = (self.df - q) * independent_covariance(q)
        # Of each L_ii: from |Ω|^(−(ν + q + 1) / 2), and from the Jacobian of Ω by L.
        self.powers = -(self.df + 1 + np.arange(q))
        self.problem = self.problem.with_kernel(points=spec.draws or FEWEST_POINTS)

    def may_be_given(self) -> Array:
        allowed = super().may_be_given()
        return allowed & (np.arange(len(allowed)) < len(self.spec.linear.names))

    def _by_theta(self, thetas: Array, by_moments: Array) -> Array:
        kernel, k, (i, j) = self.spec.kernel, self.spec.n_columns, self.entries
        slopes = unpacked_gradient(by_moments[:, k:-1], kernel.n_differences)
        return np.hstack([by_moments[:, :k], 2 * (slopes @ kernel.factor(thetas))[:, i, j]])

    def own_prior(self, thetas: Array, given: Array) -> tuple[Array, Array]:
        factor, (i, j) = self.spec.kernel.factor(thetas), self.entries
        diagonal = factor.diagonal(0, 1, 2)
        usable = np.isfinite(factor).all(axis=(1, 2)) & (diagonal > 1e-100).all(axis=1)
        inverse = np.linalg.inv(np.where(np.reshape(usable, (-1, 1, 1)), factor, self.scale))
        inner = inverse @ self.scale @ inverse.swapaxes(1, 2)
        value = np.log(diagonal) @ self.powers - inner.trace(0, 1, 2) / 2
        gradient = np.zeros_like(thetas)
        gradient[:, -len(i) :] = (inverse.swapaxes(1, 2) @ inner)[:, i, j]
        gradient[:, -len(i) :] += (self.powers / diagonal)[:, i] * (i == j)
        return np.where(usable, value, np.nan), gradient

    def own_in_words(self, given: Array) -> list[str]:
        return [
            f"The covariance is inverse Wishart on {self.df:g} df about that of independent "
            "errors, given its fixed variance. In a small sample this prior moves the constants "
            "too: try another covariance_df=."
        ]

    def refine(self, theta: Array, information: Array) -> bool:
        if not self.spec.is_simulated or self.spec.draws:
            return False
        before, points = self.problem.kernel.points, enough_points(self.problem, theta, information)
        self.problem = self.problem.with_kernel(points=points)
        return bool(points > before)
