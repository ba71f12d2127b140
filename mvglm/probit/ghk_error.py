"""The error of a simulated probit likelihood, and how many points make it small.

Each set has points of its own, so the sets' errors are uncorrelated. A few independent
runs therefore give the variance of the total, with degrees of freedom from every set.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.kernel import SetBlock
from mvglm.core.problem import Problem
from mvglm.probit.correlated import CorrelatedKernel

FEWEST_POINTS = 64
# The fit uses stream 0. Its error is reported from streams that had no say in its points.
_CHOOSING, REPORTING = range(1, 3), range(3, 8)
_DEGREES_OF_FREEDOM = 1200  # of a measured error; with more sets, fewer streams give them

# Root-mean-square errors to aim at: of the log-likelihood, and in standard errors.
_LLF_ERROR = 0.15
_ESTIMATE_ERROR = 0.05
_MOST_POINTS = 4096
_MOST_IN_ALL = 2**22  # over all sets: a pass then takes some seconds
_RATE = 0.75  # the error falls about as this power of the points


def simulation_errors(
    problem: Problem[CorrelatedKernel], theta: Array, streams: range
) -> tuple[float, Array]:
    """The log-likelihood's root-mean-square error, and the covariance of the score's error."""
    runs = 1 - (-_DEGREES_OF_FREEDOM // problem.blocks.total(len))
    kernels = [replace(problem.kernel, stream=stream) for stream in streams[:runs]]
    moments = problem.blocks.total(partial(_covariances, kernels, theta))
    # The logarithm of an unbiased estimate falls short by half its variance.
    return float(np.sqrt(moments[1, 1] + moments[0, 1] ** 2 / 4)), moments[2:, 2:]


@np.errstate(all="ignore")
def _covariances(kernels: list[CorrelatedKernel], theta: Array, block: SetBlock) -> Array:
    """Over the runs, the sets' summed covariances of (log P, weight·log P, weight·score)."""
    runs = np.array([np.c_[kernel.chosen_gradients(theta, block)[::2]] for kernel in kernels])
    runs -= runs.mean(axis=0)
    gaps = np.concatenate([runs[..., :1], runs * block.weights[:, None]], axis=2)
    return np.tensordot(gaps, gaps, ((0, 1), (0, 1))) / (len(kernels) - 1)


def enough_points(
    problem: Problem[CorrelatedKernel], theta: Array, information: Array, slack: float = 1.0
) -> int:
    """The points of the kernel if they meet the aims times ``slack``, or else the next to try.

    θ is near a maximum, where ``information`` is that of the problem's space.
    """
    points, n_sets = problem.kernel.points, problem.blocks.total(len)
    most = np.clip(2 ** int(np.log2(_MOST_IN_ALL / n_sets)), 4 * FEWEST_POINTS, _MOST_POINTS)
    if points >= most:
        return points
    llf_error, score_error = simulation_errors(problem, theta, _CHOOSING)
    values, vectors = np.linalg.eigh(information)
    vectors = problem.space.basis @ vectors
    covariance = vectors / np.maximum(np.abs(values), 1e-8) @ vectors.T
    variances = np.where(covariance.diagonal() > 1e-14, covariance.diagonal(), np.inf)
    moves = np.sqrt(np.abs(covariance @ score_error @ covariance).diagonal() / variances)
    excess = max(llf_error / _LLF_ERROR, moves.max() / _ESTIMATE_ERROR)
    if not excess > slack:
        return points
    excess /= slack
    # The measure is itself rough while the points are few, so no leap is long.
    return int(min(points * 2 ** min(np.ceil(np.log2(excess) / _RATE), 2), most))
