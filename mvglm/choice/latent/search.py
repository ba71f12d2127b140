"""The latent class logit's supremum: from many starts, and in the limit if a class separates.

Each start is followed by gradients alone, until it is near enough to a maximum to tell its height.
Newton's method then finishes the highest.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.latent.classes import Classes
from mvglm.choice.latent.kernel import LatentKernel
from mvglm.core.approach import approach
from mvglm.core.maximise import at_infinity, finish, in_the_limit, optimum_of
from mvglm.core.newton import Search, Status
from mvglm.core.parts import Parts
from mvglm.core.problem import Optimum, Problem
from mvglm.core.separation import Recession, find_recession
from mvglm.core.starts import search_from_each

FEWEST_STARTS, MOST_STARTS = 24, 200
ENOUGH_HITS = 4  # starts that reach the best, after which a higher maximum is unlikely
SAME_HEIGHT = 0.01  # in the log-likelihood, with weights of mean one

_ROUGH_STEPS, _ROUGH_TOLERANCE = 150, 2e-4
# People with a smaller posterior probability are taken to be leaving the class.
_NEGLIGIBLE = (1e-7, 1e-4)


def random_starts(classes: Classes, logit: Array, seed: int) -> Iterator[Array]:
    """Equal shares, and coefficients scattered about the logit's, now narrowly and now widely."""
    rng, shape = np.random.default_rng(seed), (classes.count, classes.own.shape[1])
    for spread in (0.25 * 2 ** (number % 3) for number in count()):
        coefficients = logit + spread * rng.standard_normal(shape) @ classes.own.T
        yield classes.pack(coefficients, np.zeros((classes.count, classes.n_covariates)))


def highest(
    problem: Problem[LatentKernel], starts: Iterable[Array], fewest: int, maxiter: int
) -> Optimum:
    """The best end of the starts. Past the ``fewest``, they stop once enough have reached it."""
    space, objective, heights = problem.space, problem.objective(), []

    def metric(free: Array) -> Array:
        information = partial(problem.kernel.complete_information, space.point(free))
        return space.reduce(problem.blocks.total(information))

    def near_a_maximum(start: Array) -> Search:
        free, steps = space.coordinates(start), min(_ROUGH_STEPS, maxiter)
        with np.errstate(all="ignore"):
            end = approach(objective, metric, free, steps, _ROUGH_TOLERANCE)
        end = free if end is None else end
        heights.append((sums := objective(end, 0)).llf)
        return Search(end, sums, Status.OUT_OF_ITERATIONS, 0, 0 * end)

    def enough(ends: list[Search]) -> bool:
        return len(ends) >= fewest and hits(np.array(heights), max(heights)) >= ENOUGH_HITS

    def displaces(higher: Search, lower: Search) -> bool:
        """One that is a little lower may still be climbing."""
        return not SAME_HEIGHT < higher.llf - lower.llf < 0.5

    ends = search_from_each(near_a_maximum, starts, displaces, enough)
    finished = [supremum_near(problem, maxiter, space.point(end.theta)) for end in ends[:3]]
    reached = np.array(heights)
    for end, optimum in zip(ends, finished, strict=False):
        reached[np.abs(np.array(heights) - end.llf) <= SAME_HEIGHT] = optimum.llf
    best = max(finished, key=lambda optimum: optimum.llf + 1e-6 * optimum.converged)
    return replace(best, heights=reached)


def hits(heights: Array, best: float) -> int:
    """How many starts reached the best."""
    return int((heights >= best - SAME_HEIGHT).sum())


def supremum_near(
    problem: Problem[LatentKernel], maxiter: int, start: Array | None = None
) -> Optimum:
    """Uphill from one start, by default the problem's, so that the classes keep their places."""
    space = problem.space
    search = finish(
        problem, space.coordinates(problem.starts[0] if start is None else start), maxiter
    )
    found = optimum_of(problem, search)
    is_plain = search.converged and not search.sums.solver.is_nearly_singular
    if not is_plain and search.sums.is_finite and maxiter:
        limits = (_in_limit(problem, found, negligible, maxiter) for negligible in _NEGLIGIBLE)
        found = next(filter(None, limits), found)
    # A class that is empty, or like another, still costs its parameters.
    return replace(found, rank=space.dimension)


def _in_limit(
    problem: Problem[LatentKernel], near: Optimum, negligible: float, maxiter: int
) -> Optimum | None:
    """The limit that a search was heading for, if the members of some class are separated."""
    kernel, theta = problem.kernel, near.theta
    members: Parts[Any] = problem.blocks.expand(
        lambda one: [kernel.with_members(one, kernel.by_class(theta, one).posterior > negligible)]
    )
    if (first := find_recession(kernel, members, problem.space)) is None or first.direction is None:
        return None
    # Those who are unlikely in a class, but not ruled out, may yet determine its coefficients.
    limiting = replace(kernel, direction=first.direction)
    members = problem.blocks.expand(lambda one: [limiting.with_members(one)])
    if (second := find_recession(kernel, members, problem.space)) is None:
        return None
    recession = Recession(first.direction, second.unbounded, 0)
    limit = in_the_limit(problem, recession, theta)
    search = finish(limit, limit.space.coordinates(theta), maxiter)
    if not search.converged or search.llf < near.llf - 1e-4:
        return None
    found = replace(optimum_of(limit, search), iterations=near.iterations + search.iterations)
    return at_infinity(found, limit, recession, problem.space.dimension)
