"""Maximising the cross-nested likelihood, whose allocations lie in [0, 1].

It has several maxima, and often the highest has an empty link. So Newton's method keeps inside the
range, lands on an edge that it is heading for, and goes on along that. The best end is tried again
from just inside any edge that it lies on.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.gev.cross.kernel import CrossNestedKernel
from mvglm.choice.gev.specification import LARGE_LAMBDA, SMALL_LAMBDA
from mvglm.core.information import unit_diagonal
from mvglm.core.kernel import Sums
from mvglm.core.maximise import optimum_of
from mvglm.core.newton import Objective, Precise, Search, Status, newton
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace, null_space, span_and_complement

STARTS = 10
_ROUGH_ITERATIONS = 40
_SAME_LLF = 1e-3
_FAR_BELOW = 5.0
_CLEARLY_HIGHER = 2.0  # in log-likelihood, about what a test at 5% asks of one parameter
_NEAR_EDGE, _ON_EDGE = 0.05, 1e-7

_Problem = Problem[CrossNestedKernel]


def _walls(kernel: CrossNestedKernel) -> tuple[Array, Array]:
    """The allocations and then the λs, as ``rows @ θ + constants``."""
    allocations, lambdas = kernel.allocations, np.eye(kernel.n_params)[kernel.lambdas]
    return np.vstack([allocations.rows, lambdas]), np.r_[allocations.last, np.zeros(len(lambdas))]


def centre(kernel: CrossNestedKernel, space: Subspace, usual: Array) -> Array | None:
    """A point that is on no edge but those that the space forces; None if it misses the range."""
    (rows, constants), theta = _walls(kernel), space.point(space.coordinates(usual))
    moving, values = ~space.fixes(rows), rows @ theta + constants
    if (values[moving] < 1e-6).any():
        from scipy.optimize import linprog

        # The mean of the points that are farthest from each wall, up to a distance of 1.
        slopes, moves = rows @ space.basis, []
        for slope, value in zip(slopes[moving], values[moving], strict=True):
            bounds = np.vstack([-slopes, slope]), np.append(values, max(1 - value, 0.0))
            found = linprog(-slope, *bounds, bounds=(None, None))
            if not found.success:
                return None
            moves.append(found.x)
        theta = theta + space.basis @ np.mean(moves, axis=0)
    return theta if kernel.is_feasible(theta) else None


def _towards(problem: _Problem, inside: Array, wanted: Array) -> Array:
    """The nearest point of the space, or as far in its direction as the range allows."""
    wanted = problem.space.point(problem.space.coordinates(wanted))
    if problem.kernel.is_feasible(wanted):
        return wanted
    rows, constants = _walls(problem.kernel)
    reach = _reach(rows @ inside + constants, rows @ (wanted - inside))
    return inside + 0.9 * min(reach.min(), 1.0) * (wanted - inside)


def _reach(values: Array, rates: Array) -> Array:
    """How many steps take each value to zero."""
    falling = rates < -1e-14
    return np.where(falling, values / np.where(falling, -rates, 1.0), np.inf)


def _starts(kernel: CrossNestedKernel, logit: Array) -> Iterator[Array]:
    """Equal shares; all that can be in each nest, or most of it; then a fixed random sequence."""
    allocations, count = kernel.allocations, len(logit[kernel.lambdas])

    def start(lambdas: Array, weights: Array) -> Array:
        theta = allocations.put(logit, weights)
        theta[: kernel.n_columns] *= np.sqrt(lambdas.mean())  # the logit's are about β / λ
        theta[kernel.lambdas] = lambdas
        return theta

    usual, rng = np.full(count, 0.6), np.random.default_rng(0)
    yield start(usual, allocations.equal)
    for nest in np.unique(allocations.nest)[:3]:
        for elsewhere in (1e-13, 0.2):
            yield start(usual, np.where(allocations.nest == nest, 1.0, elsewhere))
    while True:
        yield start(0.2 * 8 ** rng.random(count), 0.1 + rng.exponential(size=len(allocations.nest)))


@dataclass(kw_only=True)
class _WithinRange(Precise):
    """Steps stop short of the walls. The search stalls with a ``landing`` if an edge is higher."""

    problem: _Problem
    rough: bool
    landing: Array | None = None
    _falls: Array | int = 0  # for how many steps each allocation has been heading for 0

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        kernel, space = self.problem.kernel, self.problem.space
        free = ~space.fixes(np.eye(kernel.n_params)[kernel.lambdas])
        lambdas = space.point(theta)[kernel.lambdas][free]
        if ((lambdas < SMALL_LAMBDA) | (lambdas > LARGE_LAMBDA)).any():
            return Status.STALLED
        if self.rough and step @ sums.score < _SAME_LLF / 10:
            return Status.CLOSE
        status = super().status(theta, sums, step)
        return None if status and not kernel.is_feasible(space.point(theta + step)) else status

    def advance(
        self, objective: Objective[Sums], theta: Array, sums: Sums, step: Array
    ) -> tuple[Array, Sums] | Status:
        space, (rows, constants) = self.problem.space, _walls(self.problem.kernel)
        values, slopes = rows @ space.point(theta) + constants, rows @ space.basis
        slopes[space.fixes(rows)] = 0.0
        reach, links = _reach(values, slopes @ step), len(self.problem.kernel.allocations.rows)
        # Near 0 the likelihood goes as α^(1/λ), so a step covers only a share of the way.
        self._falls = (self._falls + 1) * (reach[:links] < 50)
        for link in np.flatnonzero((self._falls > 1) & (values[:links] < _NEAR_EDGE)):
            forced = values[link] < _ON_EDGE
            path = slopes[link] if forced else sums.solver.ascent_step(slopes[link], sums.llf)
            landing = theta - path * values[link] / (slopes[link] @ path)
            if forced or objective(landing, 0).llf >= sums.llf - 1e-12 * abs(sums.llf):
                self.landing = space.point(landing)
                return Status.STALLED
        share = min(1.0, 0.8 * reach[:links].min(), 0.6 * reach[links:].min())
        return super().advance(objective, theta, sums, share * step)


class _End(NamedTuple):
    """Where a search ended, in the part of the space that keeps its empty links empty."""

    problem: _Problem
    search: Search[Sums]

    @property
    def theta(self) -> Array:
        return self.problem.space.point(self.search.theta)

    @property
    def merit(self) -> float:
        """As a λ tends to 0 or to infinity, the likelihood gains a little by fitting a few sets."""
        at_maximum = self.search.status in (Status.CONVERGED, Status.CLOSE)
        return self.search.llf - (0.0 if at_maximum else _CLEARLY_HIGHER)


def _climb(problem: _Problem, theta: Array, maxiter: int, rough: bool = False) -> _End:
    iterations = 0
    while True:
        problem = problem.within(problem.kernel.allocations.face(problem.space, theta))
        rule = _WithinRange(drift_gain=1e-12, problem=problem, rough=rough)
        start = problem.space.coordinates(theta)
        search = newton(problem.objective(), start, maxiter - iterations, rule)
        iterations += search.iterations
        if rule.landing is None:
            return _End(problem, replace(search, iterations=iterations))
        theta, iterations = rule.landing, iterations + 1


def _contenders(ends: list[_End]) -> list[_End]:
    kept: list[_End] = []
    for end in sorted(ends, key=lambda end: -end.merit):
        if not kept or end.merit < kept[-1].merit - _SAME_LLF:
            kept.append(end)
    return kept


def _released(problem: _Problem, best: _End, inside: Array, maxiter: int) -> _End:
    """A higher end, if filling an empty link a little leads to one."""
    allocations, theta = problem.kernel.allocations, best.theta
    values = allocations.values(theta)
    for link in np.flatnonzero((values == 0) & (allocations.values(inside) > 0)):
        start = allocations.put(theta, values + 0.02 * (np.arange(len(values)) == link))
        end = _climb(problem, _towards(problem, inside, start), maxiter)
        if end.merit > best.merit + 1e-6:
            return _released(problem, end, inside, maxiter)
    return best


def _explore(problem: _Problem, starts: list[Array], maxiter: int) -> list[_End]:
    """The ends of short searches, best first. On large data those begin with a subsample."""
    most = min(maxiter, _ROUGH_ITERATIONS)
    if thinned := problem.thinned(3000 + 15 * problem.space.dimension):
        ends = _contenders([_climb(thinned[0], start, most, rough=True) for start in starts])
        starts = [starts[0], *(end.theta for end in ends if end.merit > ends[0].merit - _FAR_BELOW)]
    return _contenders([_climb(problem, start, most, rough=True) for start in starts])


def ridges(problem: _Problem, inside: Array) -> Array:
    """The directions in which no probability moves, whatever the parameters are."""
    kernel, rng = problem.kernel, np.random.default_rng(0)
    space = kernel.allocations.face(problem.space, inside)
    generic = kernel.allocations.put(inside, 1 + rng.random(len(kernel.allocations.nest)))
    generic[: kernel.n_columns] = rng.uniform(-1, 1, kernel.n_columns) / np.sqrt(kernel.n_columns)
    generic[kernel.lambdas] = rng.uniform(0.5, 0.8, len(generic[kernel.lambdas]))
    generic = _towards(problem, inside, generic)
    information = space.reduce(problem.expected_information(generic))
    moving = np.diag(information) > 1e-20 * information.max(initial=0.0)
    scaled, scale = unit_diagonal(information * np.outer(moving, moving))
    return space.basis @ span_and_complement(scale[:, None] * null_space(scaled, 1e-12))[0]


def of_errors_alone(directions: Array, n_columns: int) -> Array:
    """The combinations of orthonormal directions that move no coefficient."""
    moves, turn = np.linalg.eigh(directions[:n_columns].T @ directions[:n_columns])
    return directions @ turn[:, moves < 1e-12]


def highest(problem: _Problem, given: Sequence[Array], count: int, maxiter: int) -> Optimum:
    """The best maximum from those ``given`` and so many more starts.

    The problem's own start must be the conditional logit's fit, and its space must meet the range.
    """
    kernel, logit = problem.kernel, problem.starts[0]
    inside = centre(kernel, problem.space, logit)
    assert inside is not None
    level = ridges(problem, inside)
    # What the search holds on an edge is a parameter all the same, and so is a λ left idle there.
    rank = kernel.allocations.face(problem.space, inside).dimension - level.shape[1]
    # Rounding alone would move what never matters, and it could then pass for an estimate of 0.
    idle = of_errors_alone(level, kernel.n_columns)
    problem = problem.within(problem.space.where(idle.T, inside @ idle))
    if problem.space.fixes(np.eye(kernel.n_params)[kernel.n_columns :]).all():
        count = min(count, 1)
    wanted = [*given, *islice(_starts(kernel, logit), count)][: None if maxiter else 1]
    starts = [_towards(problem, inside, start) for start in wanted]
    explored, ends = _explore(problem, starts, maxiter), list[_End]()
    for end in explored[:3]:
        if not ends or end.search.llf > ends[0].merit:
            done = end.search.iterations
            found = _climb(problem, end.theta, maxiter - done)
            total = found.search.iterations + done
            ends.append(found._replace(search=replace(found.search, iterations=total)))
    best = max(ends, key=lambda end: end.merit)
    best = _released(problem, best, inside, maxiter) if best.search.converged else best
    optimum = optimum_of(best.problem, best.search)
    heights = np.array([end.search.llf for end in (*explored, *ends)])
    return replace(optimum, rank=rank, flat=np.c_[optimum.flat, idle], heights=heights)
