"""Maximising a likelihood whose integrals are approximate, and measuring the error that is left."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.information import unit_diagonal
from mvglm.core.kernel import Sums
from mvglm.core.maximise import best_start, optimum_of
from mvglm.core.newton import Objective, Search, Status, StoppingRule, capped, newton
from mvglm.core.problem import Optimum, Problem
from mvglm.inference.variance import Covariance
from mvglm.regression.random.crossed import CrossedKernel
from mvglm.regression.random.kernel import MarginalKernel
from mvglm.regression.random.nested import NestedKernel
from mvglm.regression.random.parameters import RandomParameters
from mvglm.regression.random.rotation import Rotation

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

    problem: Problem[MarginalKernel]

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        (linear, factor), after = self.parts(theta), self.parts(theta + step)
        if np.linalg.norm(factor, axis=1).max() > _BOUNDLESS:
            return Status.DRIFTING
        # The gain is small on the way to infinity too. A mere turn of the factor is no move.
        moves = np.append(after[0] - linear, after[1] @ after[1].T - factor @ factor.T)
        if abs(step @ sums.score) > 1e-6 or np.abs(moves).max() > 2e-3:
            return None
        curvatures = np.linalg.eigvalsh(unit_diagonal(sums.information)[0])
        return Status.CONVERGED if curvatures.min(initial=0.0) > -1e-6 else None

    def parts(self, free: Array) -> tuple[Array, Array]:
        """The linear parameters, and Λ."""
        linear, spreads = np.split(self.problem.space.point(free), [self.problem.kernel.n_linear])
        return linear, self.problem.kernel.effects.factor(spreads)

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
    search = newton(objective, start, maxiter, _Settled(problem))
    if search.status is Status.DRIFTING:
        spreads = problem.space.point(search.theta)
        spreads[: problem.kernel.n_linear] = 0.0
        return replace(search, step=problem.space.basis.T @ spreads)
    return search


def _remembering(objective: Objective[Sums]) -> Objective[Sums]:
    """A search that goes on with a finer rule starts where that rule has just been checked."""
    at = lru_cache(maxsize=1)(lambda free, order: objective(np.array(free), order))
    return lambda free, order: at(tuple(free), order)


def _errors(problem: Problem[NestedKernel], coarse: Search[Sums], fine: Sums) -> dict[str, float]:
    """Of the standard errors, those of the linear parameters and of the variances count."""
    effects, (linear, factor) = problem.kernel.effects, _Settled(problem).parts(coarse.theta)
    of_variances = np.einsum("mei,ei->em", effects.basis, factor)
    gradients = linalg.block_diag(np.eye(len(linear)), of_variances) @ problem.space.basis
    gradients = gradients[np.linalg.norm(gradients, axis=1) > 1e-4]
    ratios = fine.solver.variances(gradients) / coarse.sums.solver.variances(gradients)
    step = fine.solver.ascent_step(fine.score, fine.llf)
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


def _by_quadrature(problem: Problem[NestedKernel], maxiter: int) -> Optimum:
    """With ever more nodes, until the next rule changes next to nothing. That one is then used."""
    dimension, iterations, runaways = problem.kernel.effects.dimension, 0, 0
    orders, errors = ORDERS[dimension], None
    start = best_start(problem.with_kernel(order=orders[0]))
    last: Search[Sums] | None = None  # the maximum by the rule before
    for order in orders:
        objective = _remembering(problem.with_kernel(order=order).objective())
        errors = None
        if last is not None and (fine := objective(start, 2)).is_finite:
            errors = _errors(problem, last, fine)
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


def _by_laplace(problem: Problem[CrossedKernel], maxiter: int, exact: bool) -> Optimum:
    rough = problem.with_kernel(rough=True)
    search = _search(problem, rough.objective(), best_start(problem), maxiter)
    if search.converged and exact:
        return optimum_of(problem, replace(search, sums=problem.objective()(search.theta, 2)))
    return replace(optimum_of(problem, search), llf=search.llf)


def supremum(problem: Problem[Any], correlated: list[Array], maxiter: int, exact: bool) -> Optimum:
    """``correlated`` has the places of the effects whose covariance is free.

    With crossed groups the ``exact`` information is costly, and a likelihood ratio can spare it.
    """
    kernel, space = problem.kernel, problem.space
    search: Callable[[Problem[Any], int], Optimum] = partial(_by_laplace, exact=exact)
    if isinstance(kernel, NestedKernel):
        search, rough = (
            _by_quadrature,
            problem.with_kernel(order=ORDERS[kernel.effects.dimension][0]),
        )
    else:
        rough = problem.with_kernel(rough=True, corrected=False)
    # Among very many groups, some of them show the way as well as all.
    thinned = rough.thinned(2000)
    if not (correlated or thinned) or maxiter < _PATIENCE:
        return search(problem, maxiter)
    rough = thinned[0] if thinned else rough
    first = _search(rough, rough.objective(), best_start(rough), 4)
    theta = space.point(first.theta)
    if correlated:
        rotation = Rotation(kernel.effects, correlated, theta)
        theta, problem = rotation.theta, problem.with_kernel(effects=rotation.effects)
    found = search(replace(problem, starts=(theta, problem.starts[0])), maxiter - first.iterations)
    found = replace(found, iterations=first.iterations + found.iterations)
    return rotation.undone(found) if correlated else found


def laplace_errors(
    problem: Problem[CrossedKernel], optimum: Optimum, parameters: RandomParameters
) -> dict[str, float]:
    """How far a maximum is from that of the checking likelihood.

    What the correction lacks has no slope at a spread of zero, so the check starts off that.
    """
    checking, start = problem.with_kernel(checking=True, rough=True), optimum.theta.copy()
    spreads = start[parameters.spreads]
    if (small := parameters.is_sd & problem.kernel.effects.is_small(spreads)).any():
        spreads[small] = 0.5
        search = _search(checking, checking.objective(), problem.space.coordinates(start), 10)
        other = replace(Optimum.of(search, problem.space), llf=search.llf)
    else:  # one of Newton's steps shows it
        sums = checking.sums(start, 1)
        other = replace(optimum, theta=start + optimum.inverse() @ sums.score, llf=sums.llf)
    shifts = np.abs(parameters.public(other.theta) - parameters.public(optimum.theta))
    # A spread that is zero in one of the two has a standard error in the other.
    own, others = [
        Covariance(one.inverse()).std_errors(parameters.jacobian(one.theta))
        for one in (optimum, other)
    ]
    errors = np.where(own > 1e-10, own, others)
    known = (errors > 1e-10) & ~parameters.boundary(optimum.theta)[1]
    return {
        "llf_error": abs(other.llf - optimum.llf),
        "estimate_error": float((shifts[known] / errors[known]).max(initial=0.0)),
    }
