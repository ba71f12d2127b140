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
from mvglm.inference.hypotheses import restrictions
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.stereotype.association import Directions, canonical, category_sums
from mvglm.regression.stereotype.kernel import StereotypeKernel

# Past this, the information cannot tell larger scores from smaller slopes.
LARGEST_SCORE = 1e4
_ROUNDS, _STEPS = 4, 10  # of a climb; each round holds the length along the latest scores
_ROOTS = 3  # canonical correlations to start from
_RAREST = 6  # categories to set against all the others
_MOST_BASELINE = 300  # parameters, past which that start costs more than all the others
_STEEPEST = 3  # a start's slope, for one standard deviation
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


def highest_maximum(
    problem: Problem[StereotypeKernel], maxiter: int, near_start: bool = False
) -> Optimum:
    """A fit whose likelihood only rises towards infinity is marked as a runaway.

    With ``near_start`` it climbs from the problem's own start alone.
    """
    directions, plain = (
        Directions.of(problem.kernel, problem.space),
        replace(problem, shortcut=None),
    )
    if not directions.shape[1]:
        return _without_slopes(plain, maxiter)
    if near_start:
        start, restarts = _Point.of(problem.kernel, problem.starts[0]), None
    else:
        start = next(_starts(problem, directions))
        restarts = partial(_restarts, directions, maxiter)
    first, steps = _climb(problem, directions, start, maxiter)
    optimum = maximise(replace(plain, starts=(*problem.starts, first), restarts=restarts), maxiter)
    optimum = replace(optimum, iterations=min(optimum.iterations + steps, maxiter))
    if maxiter <= _STEPS or not _runs_away(problem, directions, optimum):
        return optimum
    rank, flat = problem.space.dimension, optimum.flat[:, :0]
    return replace(optimum, converged=False, runaway=optimum.theta, rank=rank, flat=flat)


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
    for start in (*_starts(problem, directions), *_from_baseline(problem, directions)):
        yield _climb(problem, directions, start, maxiter)[0]


def _from_baseline(problem: Problem[StereotypeKernel], directions: Directions) -> Iterator[_Point]:
    """The nearest point to a rough baseline-category fit, which shows any separation too."""
    kernel, q = problem.kernel, problem.kernel.n_equations
    start = np.pad(kernel.split(problem.starts[0])[0], ((0, 0), (0, kernel.n_shared))).ravel()
    if len(start) > _MOST_BASELINE:
        return
    wider = RegressionKernel(
        ratio=kernel.ratio, loadings=kernel.loadings, n_own=1 + kernel.n_shared, n_shared=0
    )
    baseline = Problem(wider, problem.blocks, Subspace.whole(len(start)), (start,))
    table = finish(baseline, start, _STEPS).theta.reshape(q, -1)
    left, sizes, right = np.linalg.svd(directions.scores.T @ table[:, 1:] @ directions.slopes)
    slopes = directions.slopes @ right[0] * min(sizes[0], _STEEPEST)
    yield _Point(start[:: wider.n_own], slopes, directions.scores @ left[:, 0])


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


def _without_slopes(problem: Problem[StereotypeKernel], maxiter: int) -> Optimum:
    """The scores are idle. They stay evenly spaced, so that a score test is one of trend."""
    space, start = problem.space, problem.starts[0]
    scores = np.eye(len(start))[problem.kernel.n_linear :]
    held = space.where(scores, scores @ space.point(space.coordinates(start)))
    optimum = maximise(replace(problem, space=held, starts=(start,)), maxiter)
    return replace(optimum, flat=restrictions(space, held).T)


def _runs_away(
    problem: Problem[StereotypeKernel], directions: Directions, optimum: Optimum
) -> bool:
    """Far enough out, the likelihood is level to the last digit, and the search stops."""
    point = _Point.of(problem.kernel, optimum.theta)
    if np.abs(point.scores).max() > LARGEST_SCORE:
        return True
    if not rules_out_categories(problem, optimum.theta):
        return False
    local, here = point.around(problem, directions)
    return not optimum.converged or local.objective()(here, 2).solver.is_nearly_singular


def rules_out_categories(problem: Problem[StereotypeKernel], theta: Array) -> bool:
    """Whether some fitted probability is next to 0."""
    return problem.blocks.total(partial(_lowest, problem.kernel, theta), min) < _VANISHED


def _lowest(kernel: StereotypeKernel, theta: Array, block: RowBlock) -> float:
    return float(kernel.log_probabilities(theta, block).min())
