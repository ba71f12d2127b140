"""The search for the stereotype model's highest maximum.

With φ_1 held at 1, the scores would have to pass through infinity for the first category and the
last to change places. So each climb holds the scores' length instead, and is rescaled at its end.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.maximise import finish, maximise
from mvglm.core.newton import Status
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.regression.kernel import RowBlock
from mvglm.regression.stereotype.association import Directions, canonical, category_sums
from mvglm.regression.stereotype.kernel import StereotypeKernel

# Past this, the information cannot tell larger scores from smaller slopes.
LARGEST_SCORE = 1e4
_ROUNDS, _STEPS = 4, 10  # of a climb; each round holds the length along the latest scores
_ROOTS = 3  # canonical correlations to start from
_RAREST = 6  # categories to set against all the others
_VANISHED = -12  # a log-probability


class _Point(NamedTuple):
    """Parameters whose scores have any unit."""

    intercepts: Array
    slopes: Array
    scores: Array

    @classmethod
    def of(cls, kernel: StereotypeKernel, theta: Array) -> Self:
        intercepts, slopes, _ = kernel.split(theta)
        return cls(intercepts[:, 0], slopes, kernel.category_scores(theta))

    def anchored(self) -> Array:
        """θ, with φ_1 = 1."""
        first, least = self.scores[0], np.abs(self.scores).max() / (100 * LARGEST_SCORE)
        unit = np.copysign(max(abs(first), least), first)
        return np.r_[self.intercepts, self.slopes * unit, self.scores[1:] / unit]

    def around(
        self, problem: Problem[StereotypeKernel], directions: Directions
    ) -> tuple[Problem[StereotypeKernel], Array]:
        """The problem with scores that move at right angles to these, and this point in it."""
        length = np.linalg.norm(self.scores)
        free = (
            directions.scores @ span_and_complement(directions.scores.T @ self.scores[:, None])[1]
        )
        theta = np.r_[self.intercepts, self.slopes * length, np.zeros(free.shape[1])]
        parts = np.eye(len(self.intercepts)), directions.slopes, np.eye(free.shape[1])
        space = Subspace(0 * theta, linalg.block_diag(*parts))
        problem = problem.with_kernel(loadings=self.scores / length, free=free)
        return replace(problem, space=space), space.coordinates(theta)


def highest_maximum(problem: Problem[StereotypeKernel], maxiter: int) -> Optimum:
    """A fit whose likelihood only rises towards infinity is marked as a runaway."""
    directions, plain = (
        Directions.of(problem.kernel, problem.space),
        replace(problem, shortcut=None),
    )
    if not directions.shape[1]:  # without slopes the scores are idle, and stay evenly spaced
        return maximise(replace(plain, starts=problem.starts[:1]), maxiter)
    first, steps = _climb(problem, directions, next(_starts(problem, directions)), maxiter)
    restarts = partial(_restarts, directions, maxiter)
    optimum = maximise(replace(plain, starts=(*problem.starts, first), restarts=restarts), maxiter)
    optimum = replace(optimum, iterations=min(optimum.iterations + steps, maxiter))
    return optimum if maxiter <= _STEPS else _with_runaway(problem, directions, optimum)


def _starts(problem: Problem[StereotypeKernel], directions: Directions) -> Iterator[_Point]:
    """The canonical scores, those of the problem's own starts, and rare categories set apart."""
    kernel, sums = problem.kernel, category_sums(problem)
    intercepts = kernel.split(problem.starts[0])[0][:, 0]
    given = [kernel.category_scores(start) for start in problem.starts]
    apart = np.r_[np.eye(kernel.n_equations), -np.ones((1, kernel.n_equations))]
    rarest = apart[np.argsort(sums[:, 0], kind="stable")[:_RAREST]]
    tried = np.empty((0, kernel.n_equations))
    for wanted in (*canonical(sums, directions)[0].T[:_ROOTS], *given, *rarest):
        allowed = directions.scores @ (directions.scores.T @ wanted)
        if (length := np.linalg.norm(allowed)) < 1e-9 * np.linalg.norm(wanted):
            continue
        if (np.abs(tried @ allowed) < 0.999 * length).all():
            tried = np.vstack([tried, allowed / length])
            scores, slopes, z = canonical(sums, Directions(allowed[:, None], directions.slopes))
            yield _Point(intercepts, slopes[:, 0] * z[0], scores[:, 0])


def _restarts(
    directions: Directions, maxiter: int, problem: Problem[StereotypeKernel], best: Array
) -> Iterator[Array]:
    for start in _starts(problem, directions):
        yield _climb(problem, directions, start, maxiter)[0]


def _climb(
    problem: Problem[StereotypeKernel], directions: Directions, point: _Point, maxiter: int
) -> tuple[Array, int]:
    """θ at or near a maximum, and the iterations that it took."""
    steps = 0
    for _ in range(_ROUNDS):
        local, start = point.around(problem, directions)
        search = finish(local, start, min(_STEPS, maxiter - steps))
        point = _Point.of(local.kernel, local.space.point(search.theta))
        steps += search.iterations
        if search.status is not Status.OUT_OF_ITERATIONS or steps == maxiter:
            break
    return point.anchored(), steps


def _with_runaway(
    problem: Problem[StereotypeKernel], directions: Directions, optimum: Optimum
) -> Optimum:
    """Far enough out, the likelihood is level to the last digit, and the search stops."""
    kernel, theta = problem.kernel, optimum.theta
    point, heading = _Point.of(kernel, theta), np.zeros(len(theta))
    if np.abs(point.scores).max() > LARGEST_SCORE:
        heading[kernel.n_linear :] = point.scores[1:]
    elif rules_out_categories(problem, theta):
        local, here = point.around(problem, directions)
        level = local.objective()(here, 2).solver.is_nearly_singular
        if optimum.converged and not level:
            return optimum
        heading = theta if optimum.runaway is None else optimum.runaway
    else:
        return optimum
    rank, flat = problem.space.dimension, optimum.flat[:, :0]
    return replace(optimum, converged=False, runaway=heading, rank=rank, flat=flat)


def rules_out_categories(problem: Problem[StereotypeKernel], theta: Array) -> bool:
    """Whether some fitted probability is next to 0."""
    return problem.blocks.total(partial(_lowest, problem.kernel, theta), min) < _VANISHED


def _lowest(kernel: StereotypeKernel, theta: Array, block: RowBlock) -> float:
    return float(kernel.log_probabilities(theta, block).min())
