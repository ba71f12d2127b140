"""Maximising a likelihood whose integrals are approximate, and measuring the error that is left."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mvglm.arrays import Array
from mvglm.core.information import unit_diagonal
from mvglm.core.kernel import Sums
from mvglm.core.maximise import best_start, optimum_of
from mvglm.core.newton import Objective, Search, Status, StoppingRule, capped, newton
from mvglm.core.problem import Optimum, Problem
from mvglm.inference.parameters import Parameters
from mvglm.regression.random.crossed import CrossedKernel
from mvglm.regression.random.kernel import MarginalKernel
from mvglm.regression.random.nested import NestedKernel

# By the number of a row's effects: the nodes for each of them, from the first try to the last; and
# the error that is small enough, in standard errors.
ORDERS = {
    1: (7, 11, 17, 27, 43, 69, 111, 179),
    2: (5, 7, 11, 15, 21, 31, 45),
    3: (4, 6, 8, 11, 15, 21),
    4: (4, 5, 7, 9, 12),
    5: (3, 4, 5, 7),
    6: (3, 4, 5, 6),
}
_TOLERANCES = {1: 0.001, 2: 0.002, 3: 0.01}
_LOOSEST = 0.02
_PATIENCE = 30  # iterations before a finer rule is tried
# With a larger spread on the scale of the predictors, the responses are all but certain.
_BOUNDLESS = 25.0


@dataclass
class _Settled(StoppingRule[Sums]):
    """The score is not quite the slope of an approximate value, so near the top it is trusted."""

    spread: Callable[[Array], float]

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        if self.spread(theta) > _BOUNDLESS:
            return Status.DRIFTING
        if abs(step @ sums.score) > 1e-6 or np.abs(step).max(initial=0.0) > 2e-3:
            return None
        curvatures = np.linalg.eigvalsh(unit_diagonal(sums.information)[0])
        return Status.CONVERGED if curvatures.min(initial=0.0) > -1e-6 else None

    def advance(
        self, objective: Objective[Sums], theta: Array, sums: Sums, step: Array
    ) -> tuple[Array, Sums] | Status:
        gain, step = step @ sums.score, capped(step, 1 + np.abs(theta).max() / 2)
        for _ in range(10):
            if (trial := objective(theta + step, 2)).is_finite:
                left = sums.solver.solve(trial.score) @ trial.score
                if trial.llf > sums.llf or left < 0.7 * gain < 0.5:
                    return step, trial
            step = step / 2
        return Status.STALLED


def _search(
    problem: Problem[MarginalKernel], objective: Objective[Sums], start: Array, maxiter: int
) -> Search[Sums]:
    kernel = problem.kernel

    def spread(free: Array) -> float:
        factor = kernel.effects.factor(problem.space.point(free)[kernel.n_linear :])
        return float(np.linalg.norm(factor, axis=1).max())

    search = newton(objective, start, maxiter, _Settled(spread))
    if search.status is Status.DRIFTING:
        spreads = problem.space.point(search.theta)
        spreads[: kernel.n_linear] = 0.0
        return replace(search, step=problem.space.basis.T @ spreads)
    return search


def _remembering(objective: Objective[Sums]) -> Objective[Sums]:
    """A search that goes on with a finer rule starts where that rule has just been checked."""
    at = lru_cache(maxsize=1)(lambda free, order: objective(np.array(free), order))
    return lambda free, order: at(tuple(free), order)


def _errors(coarse: Search[Sums], fine: Sums, gradients: Array) -> dict[str, float]:
    """``gradients`` are those of the public parameters by the free ones."""
    step, gradients = (
        fine.solver.ascent_step(fine.score, fine.llf),
        gradients[np.abs(gradients).max(axis=1, initial=0) > 1e-12],
    )
    ratios = fine.solver.variances(gradients) / coarse.sums.solver.variances(gradients)
    return {
        "llf_error": abs(fine.llf - coarse.llf),
        # No function of the estimates moves by more standard errors than this.
        "estimate_error": float(np.sqrt(abs(step @ fine.score))),
        "std_err_error": float(np.abs(np.sqrt(ratios) - 1).max(initial=0.0)),
    }


def _is_small(errors: dict[str, float], llf: float, tolerance: float) -> bool:
    # Each group adds to the error of the log-likelihood, and most of it cancels in any ratio.
    of_llf = np.clip(2e-7 * abs(llf), tolerance, 0.05)
    small = errors["estimate_error"] <= tolerance and errors["llf_error"] <= of_llf
    return bool(small and not errors["std_err_error"] > tolerance)


def by_quadrature(problem: Problem[NestedKernel], parameters: Parameters, maxiter: int) -> Optimum:
    """With ever more nodes, until the next rule changes next to nothing. That one is then used."""
    dimension, iterations, runaways = problem.kernel.effects.dimension, 0, 0
    orders, space, errors = ORDERS[dimension], problem.space, None
    start = _rough_maximum(problem.with_kernel(order=orders[0]), maxiter)
    last: Search[Sums] | None = None  # the maximum by the rule before
    for order in orders:
        objective = _remembering(problem.with_kernel(order=order).objective())
        errors = None
        if last is not None and (fine := objective(start, 2)).is_finite:
            errors = _errors(last, fine, parameters.jacobian(space.point(start)) @ space.basis)
            if _is_small(errors, fine.llf, _TOLERANCES.get(dimension, _LOOSEST)):
                step = fine.solver.ascent_step(fine.score, fine.llf)
                search = Search(start + step, fine, Status.CONVERGED, 0, step)
                break
        left = maxiter - iterations
        search = _search(
            problem, objective, start, left if order == orders[-1] else min(left, _PATIENCE)
        )
        iterations += search.iterations
        runaways += search.status is Status.DRIFTING
        last, start = (search, search.theta) if search.converged else (None, start)
        if runaways == 3 or (iterations >= maxiter and not search.converged):
            break
    found = optimum_of(problem, search)
    return replace(found, llf=search.llf, iterations=iterations, points=order, integration=errors)


def _rough_maximum(problem: Problem[NestedKernel], maxiter: int) -> Array:
    """The best start, or among very many groups the maximum for some of them."""
    if (thinned := problem.thinned(2000)) is None or maxiter < _PATIENCE:
        return best_start(problem)
    search = _search(thinned[0], thinned[0].objective(), best_start(thinned[0]), 10)
    feasible = search.converged and np.isfinite(problem.objective()(search.theta, 0).llf)
    return search.theta if feasible else best_start(problem)


def by_laplace(problem: Problem[CrossedKernel], maxiter: int, exact: bool) -> Optimum:
    """The ``exact`` information is costly, and a likelihood ratio does not need it."""
    rough = problem.with_kernel(rough=True)
    search = _search(problem, rough.objective(), best_start(problem), maxiter)
    if search.converged and exact:
        return optimum_of(problem, replace(search, sums=problem.objective()(search.theta, 2)))
    return replace(optimum_of(problem, search), llf=search.llf)


def laplace_errors(
    problem: Problem[CrossedKernel], optimum: Optimum, parameters: Parameters
) -> dict[str, float]:
    """About how far a maximum is from the exact one."""
    checked = problem.with_kernel(checking=True).sums(optimum.theta, 1)
    jacobian, covariance = parameters.jacobian(optimum.theta), optimum.inverse()
    variances = np.einsum("ik,ik->i", jacobian @ covariance, jacobian)
    sizes = (
        jacobian
        @ covariance
        @ checked.score
        / np.sqrt(np.where(variances > 1e-20, variances, np.inf))
    )
    return {
        "llf_error": abs(checked.llf - optimum.llf),
        "estimate_error": float(np.abs(sizes).max()),
    }
