"""The log posterior in coordinates without bounds, and its Laplace approximation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.bayes.joint import Joint
from mvglm.bayes.prior import NormalPrior
from mvglm.core.information import unit_diagonal
from mvglm.core.kernel import INFEASIBLE, Sums
from mvglm.core.newton import Search, Status, StoppingRule, newton
from mvglm.core.subspace import span_and_complement

_STEP = 1e-5


class Target:
    """θ = change·v, where v is the position, with exp applied to its leading entries."""

    def __init__(self, joint: Joint[Any], prior: NormalPrior) -> None:
        self.joint, self.prior = joint, prior
        basis = joint.problem.space.basis
        positive = joint.positive @ basis
        # Equidistant or symmetric thresholds make some of their gaps the same.
        distinct = np.unique(positive.round(9) + 0.0, axis=0, return_index=True)[1]
        self.n_logs, positive = len(distinct), positive[np.sort(distinct)]
        to_coordinates = np.vstack([positive, span_and_complement(positive.T)[1].T])
        self.change, self.inverse = basis @ np.linalg.inv(to_coordinates), to_coordinates @ basis.T
        self.walls = joint.walls and joint.walls._replace(maps=joint.walls.maps @ self.change)

    def _stretched(self, positions: Array) -> tuple[Array, Array]:
        """θ, and the derivative of each entry of v."""
        g, stretch = self.n_logs, np.ones_like(positions)
        np.exp(positions[..., :g], out=stretch[..., :g])
        v = np.concatenate([stretch[..., :g], positions[..., g:]], axis=-1)
        return v @ self.change.T, stretch

    def thetas(self, positions: Array) -> Array:
        return self._stretched(positions)[0]

    def _with_prior(
        self, positions: Array, likelihood: Callable[[Array], tuple[Any, Any]]
    ) -> tuple[Array, Array]:
        thetas, stretch = self._stretched(positions)
        parts = (
            likelihood(thetas),
            self.prior(thetas),
            self.joint.own_prior(thetas, self.prior.given),
        )
        value, gradient = (
            first + second + third for first, second, third in zip(*parts, strict=True)
        )
        gradient = gradient @ self.change * stretch
        gradient[:, : self.n_logs] += 1.0
        return value + positions[:, : self.n_logs].sum(axis=1), gradient

    def __call__(self, positions: Array, is_end: bool) -> tuple[Array, Array]:
        """The sampler's `Density`."""
        return self._with_prior(positions, partial(self.joint.log_likelihood, accurate=is_end))

    def _sums(self, position: Array, order: int) -> Sums:
        theta, stretch = self._stretched(position)
        sums = self.joint.problem.sums(theta, 2 if order else 0)
        if not sums.is_finite:
            return INFEASIBLE
        if not order:
            return Sums(float(self._with_prior(position[None], lambda _: (sums.llf, 0.0))[0][0]))
        # With the score held, all the curvature but the likelihood's is cheap to difference.
        moves = _STEP * np.vstack([np.zeros(len(position)), np.eye(len(position))])
        values, slopes = self._with_prior(position + moves, lambda _: (sums.llf, sums.score))
        bend, jacobian = (slopes[0] - slopes[1:]) / _STEP, self.change * stretch
        information = jacobian.T @ sums.information @ jacobian + (bend + bend.T) / 2
        return Sums(float(values[0]), slopes[0], information)

    @np.errstate(all="ignore")
    def laplace(self) -> tuple[Array, Array]:
        """A point at or near the mode, and a square root of the inverse information there."""
        start = self.inverse @ self.joint.problem.starts[0]
        start[: self.n_logs] = np.log(start[: self.n_logs])
        search = newton(self._sums, start, 100, _Near())
        while self.joint.refine(self.thetas(search.theta), self._by_theta(search)):
            search = newton(self._sums, search.theta, 100, _Near())
        mode = search.theta
        while self.walls and not self.walls.hold((start + 1.02 * (mode - start))[None])[0]:
            mode = start + 0.9 * (mode - start)
        scaled, scale = unit_diagonal(self._sums(mode, 2).information)
        values, vectors = np.linalg.eigh(scaled)
        return mode, scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-12))

    def _by_theta(self, search: Search[Sums]) -> Array:
        slopes = self.inverse / self._stretched(search.theta)[1][:, None]
        return slopes.T @ search.sums.information @ slopes


class _Near(StoppingRule[Sums]):
    """Within a small part of a posterior standard deviation."""

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        return Status.CLOSE if step @ sums.score < 1e-4 else None
