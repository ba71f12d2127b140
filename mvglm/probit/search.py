"""Maximising the probit likelihood with a free covariance.

It often has several maxima, and in small samples the highest is often at a singular covariance.
Several starts are therefore explored cheaply, with the covariance shrunk towards independent
errors, which keeps the likelihood smooth. The best ends go on with slight shrinkage, which is then
taken away unless the maximum rests on it. Nearly all of the steps are taken with few points.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.core.maximise import finish, optimum_of
from mvglm.core.newton import Objective, Search, Status, StoppingRule, capped, newton
from mvglm.core.problem import Optimum, Problem
from mvglm.core.starts import search_from_each
from mvglm.integrate.triangles import triangle
from mvglm.probit.correlated import CorrelatedKernel, independent_covariance, packed_factor
from mvglm.probit.ghk_error import FEWEST_POINTS, enough_points
from mvglm.probit.last_steps import ZERO, last_steps
from mvglm.probit.trust import Trusted

_HEAVY_SHRINKAGE = 1e-2
_ROUGH_ITERATIONS = 40
_SAME_LLF = 0.02  # in log-likelihood
_FAR_BELOW = 5.0
_FIRST_RADIUS = 0.7
_MOST_UNCHECKED = 2048  # points; the information of a few is too rough a reason for more
_SLACK = 1.5  # a second measure of the error must exceed the aim by more than its own noise
_SETS_FOR_SCORES = 40  # for each parameter; with fewer, the scores' products mislead the steps


class Effort(NamedTuple):
    """How hard to look for other maxima."""

    starts: int
    starts_if_several: int  # once two starts have ended apart
    finalists: int  # the ends that are followed further


_Problem = Problem[CorrelatedKernel]
_Search = Search[Sums]


def search(
    problem: _Problem, given: Sequence[Array], effort: Effort, choose_points: bool, maxiter: int
) -> Optimum:
    """The highest maximum found from the problem's start, which has independent errors.

    With ``choose_points``, the kernel's points are replaced by as many as accuracy needs.
    """

    def resume(problem: _Problem, ends: list[_Search]) -> list[_Search]:
        search = partial(_rough_search, problem, maxiter)
        return search_from_each(search, ends[: effort.finalists], _displaces)

    points = FEWEST_POINTS if choose_points else problem.kernel.points
    is_large = problem.blocks.total(len) >= _SETS_FOR_SCORES * problem.space.dimension
    shrunk = problem.with_kernel(
        always_shrunk=True, points=points, by_scores=choose_points and is_large
    )
    rough = shrunk.with_kernel(shrinkage=_HEAVY_SHRINKAGE, points=min(points, FEWEST_POINTS))
    thinned = rough.thinned(600 + 10 * problem.space.dimension)
    ends = _explore(thinned[0] if thinned else rough, given, effort, maxiter)
    if thinned:
        ends = resume(rough, ends)
    ends = [replace(end, theta=_reparametrised(end.theta, rough, shrunk)) for end in ends]
    best = resume(shrunk, ends)[0] if len(ends) > 1 or choose_points else ends[0]
    if choose_points:
        shrunk, best = _with_enough_points(shrunk, best, maxiter)
    else:
        best = finish(shrunk, best, maxiter)
    found = _without_shrinkage(shrunk, best, maxiter, precise=not choose_points)
    if choose_points:  # the last step, which no pass has followed, was not negligible
        found = replace(found, llf=shrunk.with_kernel(always_shrunk=False).sums(found.theta, 0).llf)
    found = replace(found, points=shrunk.kernel.points)
    return _with_positive_diagonal(found, problem.kernel)


def _with_enough_points(problem: _Problem, best: _Search, maxiter: int) -> tuple[_Problem, _Search]:
    """The likelihood whose error is small enough, and its maximum.

    The error grows as the covariance nears a singular one, so it is measured at a maximum. That of
    few points serves at first: a search at each number of points would undo the moves of the last.
    """

    def wanted(problem: _Problem, slack: float = 1.0) -> int:
        if not best.sums.is_finite:
            return problem.kernel.points
        theta = problem.space.point(best.theta)
        return enough_points(problem, theta, best.sums.information, slack)

    problem = problem.with_kernel(points=wanted(problem))
    best = last_steps(problem, best, min(maxiter, best.iterations + _ROUGH_ITERATIONS))
    first = problem.kernel.points
    while (
        problem.kernel.points < _MOST_UNCHECKED
        and (more := wanted(problem)) > problem.kernel.points
    ):
        problem = problem.with_kernel(points=min(more, _MOST_UNCHECKED))
    if problem.kernel.points == first and best.converged:
        return problem, best
    while True:
        best = last_steps(problem, best, maxiter)
        if not best.converged or (more := wanted(problem, _SLACK)) == problem.kernel.points:
            return problem, best
        problem = problem.with_kernel(points=more)


def _reparametrised(free: Array, source: _Problem, target: _Problem) -> Array:
    """The same coefficients and covariance, in the free parameters of another shrinkage."""
    kernel, theta = target.kernel, source.space.point(free)
    covariance, share = source.kernel.covariance(theta), kernel.shrinkage * kernel.always_shrunk
    rest = (covariance - share * independent_covariance(len(covariance))) / (1 - share)
    values, vectors = np.linalg.eigh(rest)
    rest = vectors * np.maximum(values, 1e-8 * values[-1]) @ vectors.T
    moved = np.append(theta[: kernel.n_columns], packed_factor(rest * 2 / rest[0, 0]))
    return target.space.coordinates(moved)


def _starts(problem: _Problem) -> Iterator[Array]:
    """Independent errors, then errors with two common factors drawn in a fixed sequence."""
    kernel, independent = problem.kernel, problem.starts[0]
    yield independent
    size, rng = kernel.n_differences + 1, np.random.default_rng(0)
    while True:
        loadings = rng.normal(size=(size, 2))
        errors = np.c_[loadings / np.sqrt(3), np.eye(size) / np.sqrt(3)]
        covariance = (errors[1:] - errors[0]) @ (errors[1:] - errors[0]).T
        scale = 2 / covariance[0, 0]
        coefficients = independent[: kernel.n_columns] * np.sqrt(scale)
        yield np.append(coefficients, packed_factor(covariance * scale))


def _explore(
    problem: _Problem, given: Sequence[Array], effort: Effort, maxiter: int
) -> list[_Search]:
    def enough(ends: list[_Search]) -> bool:
        several = min(end.llf for end in ends) < max(end.llf for end in ends) - _SAME_LLF
        wanted = (effort.starts_if_several if several else effort.starts) if maxiter else 1
        return len(ends) >= len(given) + wanted

    plain, free = problem.with_kernel(always_shrunk=False), problem.space.coordinates
    own = (_reparametrised(free(theta), plain, problem) for theta in given)
    starts = chain(own, map(free, _starts(problem)))
    return search_from_each(partial(_rough_search, problem, maxiter), starts, _displaces, enough)


def _displaces(higher: _Search, lower: _Search) -> bool:
    return not higher.llf - _FAR_BELOW < lower.llf < higher.llf - _SAME_LLF


class _Rough(StoppingRule[Sums]):
    """Until little is left to gain. Short steps waste no trials on this surface."""

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        return Status.CLOSE if step @ sums.score < _SAME_LLF / 4 else None

    def advance(
        self, objective: Objective[Sums], theta: Array, sums: Sums, step: Array
    ) -> tuple[Array, Sums] | Status:
        short = capped(step, 0.3 * max(np.abs(theta).max(), 1.0))
        return super().advance(objective, theta, sums, short)


def _rough_search(problem: _Problem, maxiter: int, start: Array | _Search) -> _Search:
    most = _ROUGH_ITERATIONS + (start.iterations if isinstance(start, Search) else 0)
    # The scores' products miss some of the curvature, which a trust region learns.
    rule = Trusted(_SAME_LLF / 4, _FIRST_RADIUS) if problem.kernel.by_scores else _Rough()
    return newton(problem.objective(), start, min(maxiter, most), rule)


def _without_shrinkage(shrunk: _Problem, end: _Search, maxiter: int, precise: bool) -> Optimum:
    """The maximum. Exact zeros on the diagonal tell the kernel that the shrinkage stays."""
    found, kernel = optimum_of(shrunk, end), shrunk.kernel
    vanished = np.abs(kernel.factor(found.theta).diagonal()) < ZERO
    if vanished.any():
        theta = found.theta.copy()
        own = theta[kernel.n_columns :]
        own[vanished[triangle(len(vanished))[1][1:]] & (np.abs(own) < ZERO)] = 0.0
        return replace(found, theta=theta)
    plain = shrunk.with_kernel(always_shrunk=False, by_scores=False)
    moved = replace(end, theta=_reparametrised(end.theta, shrunk, plain))
    climb = finish if precise else last_steps
    final = optimum_of(plain, climb(plain, moved, maxiter if end.converged else 0))
    return final if end.converged else replace(final, converged=False, runaway=found.runaway)


def _with_positive_diagonal(found: Optimum, kernel: CorrelatedKernel) -> Optimum:
    """The sign of each column of the Cholesky factor is arbitrary."""
    negative = kernel.factor(found.theta).diagonal() < 0
    flipped = negative[triangle(len(negative))[1][1:]]
    signs = np.append(np.ones(kernel.n_columns), np.where(flipped, -1.0, 1.0))
    return found.mapped(np.diag(signs))
