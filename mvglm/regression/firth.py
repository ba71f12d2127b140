"""Mean bias reduction (Firth, 1993) for any regression kernel.

The estimates solve score + adjustment = 0, where, with V the inverse expected information,

    adjustment = ½ Σ_rows weight Σ_categories tr(V ∇²π) ∇log π.

For the baseline-category and adjacent-category models this is the gradient of Jeffreys'
penalty. In general it is the gradient of nothing, so the root is found by iteration.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from mvglm.arrays import Array
from mvglm.core.information import Information
from mvglm.core.kernel import Kernel
from mvglm.core.maximise import best_start
from mvglm.core.parts import single_threaded_blas
from mvglm.core.problem import Optimum, Problem
from mvglm.core.roots import find_root
from mvglm.core.separation import find_recession
from mvglm.core.subspace import null_space, shortfall
from mvglm.errors import ModelError
from mvglm.inference.estimator import Estimator
from mvglm.inference.sandwich import expected_score_products
from mvglm.regression import ratios
from mvglm.regression.diagnosis import check_crossing
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.specification import RegressionSpec


class Firth(Estimator[RegressionSpec]):
    name = "firth"
    description = "bias-reduced (Firth)"

    def estimate(
        self, spec: RegressionSpec, starts: tuple[Array, ...], maxiter: int, progress: bool
    ) -> Optimum:
        if spec.has_random_effects:
            raise ModelError(
                "method='firth' is not offered with random effects. Leave it out: infinite "
                "estimates are reported, and the likelihood-ratio tests stay valid."
            )
        problem = spec.problem.within(None, starts)
        optimum = _reduce_bias(problem, maxiter, spec.mean_weight)
        if not optimum.converged:  # the search cannot pass curves that touch, so it stalls there
            check_crossing(spec.encoder, problem, optimum.theta, spec.equations, least=1e-3)
        return optimum

    def score_variance(self, measured: Array, problem: Problem[Kernel], theta: Array) -> Array:
        """With the model's variance added in the directions in which the data are separated.

        There the responses do not vary, so the scores would give the estimates no error at all.
        """
        recession = find_recession(problem.kernel, problem.blocks, problem.space)
        if recession is None:
            return measured
        along = expected_score_products(problem, theta) @ recession.unbounded
        among = np.linalg.pinv(recession.unbounded.T @ along, hermitian=True)
        return measured + along @ among @ along.T


def _reduce_bias(problem: Problem[RegressionKernel], maxiter: int, mean_weight: float) -> Optimum:
    """Solve the adjusted score equations, from the problem's best start.

    The adjustment is worth a fixed number of subjects, so sampling weights are scaled to mean 1.
    """
    with single_threaded_blas():
        theta = problem.space.point(best_start(problem))
        # Stages that nobody reached have no information, and no penalty can supply it.
        generic = problem.expected_information(theta)
        n_linear = problem.kernel.n_linear
        linear = problem.space.where(np.eye(len(theta))[n_linear:]).basis
        flat = linear @ null_space(linear.T @ generic @ linear, 1e-13)
        space = problem.space.where(flat.T, flat.T @ theta)
        problem = replace(problem, space=space)
        per_subject = problem.with_weights_over(mean_weight)
        step = partial(_scoring_step, per_subject)
        free, converged, iterations = find_root(step, space.coordinates(theta), maxiter)
        theta = space.point(free)
        sums = space.restrict(problem.sums(theta, 2))
        # Unlike a maximum, these estimates can lie where the likelihood is level: at a stage that
        # nobody of some group reached, for one. The expected information stands in there.
        expected = space.reduce(problem.expected_information(theta))
        return Optimum(
            theta=theta,
            llf=sums.llf,
            information=Information(sums.information + shortfall(sums.information, expected, 1e-8)),
            basis=space.basis,
            rank=space.dimension,
            converged=converged,
            iterations=iterations,
            unbounded=flat[:, :0],
            flat=flat,
        )


def _scoring_step(problem: Problem[RegressionKernel], free: Array) -> tuple[Array, float] | None:
    """The step and its squared length in standard errors; None at an infeasible point."""
    kernel, space = problem.kernel, problem.space
    theta = space.point(free)
    if problem.blocks.total(lambda block: np.isnan(kernel.log_probabilities(theta, block)).sum()):
        return None
    # Under a canonical link the observed information is the expected, at a Jth of the cost.
    is_canonical = isinstance(kernel.ratio, ratios.Baseline) and not kernel.n_scale
    sums = problem.sums(theta, 2 if is_canonical else 1)
    if not np.isfinite(sums.llf):
        return None
    expected = sums.information if is_canonical else problem.expected_information(theta)
    information = Information(space.reduce(expected))
    if information.is_nearly_singular:
        inverse = np.linalg.pinv(information.matrix, 1e-14, hermitian=True)
    else:
        inverse = information.inverse()
    covariance = inverse if space.columns is None else space.columns @ inverse @ space.columns.T
    adjustment = problem.blocks.total(partial(_adjustment, kernel, theta, covariance))
    score = space.basis.T @ (sums.score + adjustment)
    step = inverse @ score
    return (step, float(step @ score)) if np.isfinite(step).all() else None


def _adjustment(
    kernel: RegressionKernel, theta: Array, covariance: Array, block: RowBlock
) -> Array:
    total = np.zeros(kernel.n_params)
    for _, piece in kernel.small_pieces(block):
        variance = _predictor_covariance(kernel, covariance, piece)
        for outcome, possible in kernel.outcomes(theta, piece):
            if not len(outcome):
                continue
            rows = kernel.derivatives(theta, outcome, 2)
            # Equations are numbered from 1 here, so that absent thresholds fall on zeros.
            active = rows.active.indices(outcome.y[:1], kernel.n_equations)[:, 0] + 1
            by_row = variance[possible]
            among, with_scale = by_row[:, active[:, None], active], by_row[:, active, -1].T
            # tr(V ∇²π) / π = tr(V (score score′ − information))
            trace = np.einsum("in,nij,jn->n", rows.first, among, rows.first)
            for gap, band in enumerate(rows.curvature):
                trace -= (2 if gap else 1) * (band * among.diagonal(gap, 1, 2).T).sum(axis=0)
            if rows.scale_first is not None:
                cross = rows.first * rows.scale_first - rows.scale_cross
                trace += 2 * (cross * with_scale).sum(axis=0)
                trace += (rows.scale_first**2 - rows.scale_curvature) * by_row[:, -1, -1]
            total += kernel.total_score(rows, replace(outcome, weights=outcome.weights * trace / 2))
    return total


def _predictor_covariance(kernel: RegressionKernel, covariance: Array, block: RowBlock) -> Array:
    """Each row's covariance of (0, ν_1, ..., ν_q, 0, τ), as (n, q + 3, q + 3)."""
    (own, shared, scale), q, a = kernel.columns(block), kernel.n_equations, kernel.n_own
    design = np.zeros((len(block), q + 3, kernel.n_params))
    design[:, 1:-2, : kernel.n_linear] = kernel.stacked_design(block).transpose(1, 0, 2)
    design[:, -1, kernel.n_linear :] = scale.T
    # The design times the covariance, without multiplying its zeros.
    product, common = np.zeros_like(design), shared.T @ covariance[q * a : kernel.n_linear]
    for j, loading in enumerate(kernel.loadings):
        product[:, j + 1] = own.T @ covariance[j * a : (j + 1) * a] + loading * common
    product[:, -1] = scale.T @ covariance[kernel.n_linear :]
    return product @ design.transpose(0, 2, 1)
