"""From near a maximum of a simulated probit likelihood to the maximum.

If a diagonal entry of the Cholesky factor is small and later ones are not, its column can turn into
theirs at almost no cost, and the search creeps along that circle. It then goes on with the
differences in an order that puts what vanishes last.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.core.maximise import finish
from mvglm.core.newton import Search, Status, newton
from mvglm.core.problem import Problem
from mvglm.integrate.triangles import triangle
from mvglm.probit.correlated import CorrelatedKernel
from mvglm.probit.trust import Trusted

ZERO = 1e-4  # on the diagonal of the Cholesky factor
_LAST_GAIN = 2.5e-3  # that of a step of 0.05 standard errors, which is then taken too
_RADIUS = 0.2
_MOST_ORDERS = 4
_CHEAP_STEPS = 12

_Problem = Problem[CorrelatedKernel]


def _is_badly_ordered(factor: Array) -> bool:
    """Whether a difference adds far less to the earlier ones than some later one would."""
    left = np.sqrt(np.cumsum(factor[:, ::-1] ** 2, axis=1))[:, ::-1].max(axis=0)
    return bool(((np.abs(factor.diagonal()) < 0.25 * left) & (left > 0.02))[1:].any())


@dataclass
class _Settled(Trusted):
    """Convergence to a small part of a simulation's error, once it is clear what vanishes."""

    problem: _Problem
    may_reorder: bool
    reorder: bool = False

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        kernel, space = self.problem.kernel, self.problem.space
        factor, moved = (kernel.factor(space.point(at)) for at in (theta, theta + step))
        before, after = factor.diagonal(), moved.diagonal()
        clear = (np.abs(after) < ZERO) | (np.abs(after - before) < 0.1 * np.abs(before))
        near = np.abs(step).max(initial=0.0) < 0.05 and sums.solver.is_definite
        self.reorder = self.may_reorder and _is_badly_ordered(factor)
        if super().status(theta, sums, step) and near and clear.all() and not self.reorder:
            return Status.CONVERGED
        is_level = step @ sums.score < 1e-4 * self.enough  # on a ridge, or on the way to infinity
        return Status.STALLED if self.reorder or is_level else None


def _reordered(problem: _Problem, end: Search[Sums], order: Array) -> tuple[_Problem, Search[Sums]]:
    """The same likelihood and point, with the differences in an order that keeps the first."""
    kernel, theta = problem.kernel, problem.space.point(end.theta)
    factor = kernel.factor(theta)[order]
    factor[:, np.abs(factor).max(axis=0) < ZERO] = 0.0
    factor[1:, 1:] = np.linalg.qr(factor[1:, 1:].T)[1].T
    theta = np.append(theta[: kernel.n_columns], factor[triangle(len(factor))][1:])
    moved = replace(end, theta=problem.space.coordinates(theta))
    return problem.with_kernel(contrasts=kernel.contrasts[:, order]), moved


def last_steps(problem: _Problem, start: Search[Sums], maxiter: int) -> Search[Sums]:
    """They end far within the simulation's error, and not at the last digits."""
    if problem.kernel.by_scores:  # cheap steps, which pass over the simulation's small bumps
        most = min(maxiter, start.iterations + _CHEAP_STEPS)
        start = newton(problem.objective(), start, most, Trusted(_LAST_GAIN / 4, _RADIUS))
        problem = problem.with_kernel(by_scores=False)
    kernel, space = problem.kernel, problem.space
    n_own = kernel.n_params - kernel.n_columns
    is_free = space.leading(kernel.n_columns).dimension + n_own == space.dimension

    def climb(
        problem: _Problem, start: Search[Sums], may_reorder: bool
    ) -> tuple[Search[Sums], bool]:
        rule = _Settled(_LAST_GAIN, _RADIUS, problem, may_reorder)
        return newton(problem.objective(), start, maxiter, rule), rule.reorder

    end, order = start, np.arange(kernel.n_differences)
    reorder = is_free and _is_badly_ordered(kernel.factor(space.point(end.theta)))
    if not reorder:
        end, reorder = climb(problem, end, is_free)
    if reorder:
        turned = problem
        for count in range(1, _MOST_ORDERS + 1):
            rest = kernel.factor(space.point(end.theta))[1:, 1:]
            pivots = np.append(0, 1 + linalg.qr(rest.T, mode="r", pivoting=True)[1])
            (turned, end), order = _reordered(turned, end, pivots), order[pivots]
            end, reorder = climb(turned, end, count < _MOST_ORDERS)
            if not reorder:
                break
        end = climb(problem, _reordered(turned, end, np.argsort(order))[1], False)[0]
    return finish(problem, end, maxiter) if end.status is Status.STALLED else end
