"""Newton's method for a likelihood whose value and derivatives carry integration error.

The score is then not quite the slope of the value, so near the maximum the search trusts the
score alone, and it ends once the remaining step is no larger than the noise.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mvglm.arrays import Array
from mvglm.fitting.newton import Search, Status, ascent_step
from mvglm.fitting.subspace import Subspace
from mvglm.likelihood.kernel import Sums
from mvglm.likelihood.mixed import NoisySums

_HALVINGS = 6
_ROUNDING = 1e-6  # of single precision, relative to the log-likelihood


def restricted(space: Subspace, sums: Sums) -> Sums:
    """The sums and their noise as functions of the free parameters."""
    if not isinstance(sums, NoisySums) or not sums.score.size:
        return sums
    return NoisySums(
        **vars(space.restrict(Sums(sums.llf, sums.score, sums.information))),
        llf_noise=sums.llf_noise,
        score_noise=space.reduce(sums.score_noise),
    )


def definite(information: Array) -> bool:
    """Whether the curvature is that of a maximum."""
    return bool(np.linalg.eigvalsh(information).min(initial=1.0) > 0)


def noisy_newton(
    evaluate: Callable[[Array], Sums],
    start: Array,
    maxiter: int,
    gains: tuple[float, float],
    escaped: Callable[[Array], bool],
) -> Search:
    """Find the root of the score.

    The search ends when step′·score is within its noise, held between the two ``gains``, and
    counts as drifting at a point that has ``escaped``.
    """
    theta, sums, iteration = start, evaluate(start), 0
    if not isinstance(sums, NoisySums):
        return Search(theta, sums, Status.STALLED, 0, np.zeros_like(theta))
    while True:
        step, reach = ascent_step(sums), 1 + np.abs(theta).max(initial=0.0)
        gain, size = float(step @ sums.score), np.abs(step).max(initial=0.0)
        # The gain also vanishes on the way to infinity, but there the steps do not.
        near = size < 0.1 * reach and definite(sums.information)
        noise = np.trace(np.linalg.solve(sums.information, sums.score_noise)) if near else 0.0
        if near and gain <= np.clip(noise, *gains):
            return Search(theta + step, sums, Status.CONVERGED, iteration, step)
        if escaped(theta):
            return Search(theta, sums, Status.DRIFTING, iteration, theta)
        if iteration >= maxiter:
            return Search(theta, sums, Status.OUT_OF_ITERATIONS, iteration, step)
        found = _advance(evaluate, theta, sums, step * min(1.0, 0.6 * reach / max(size, 1e-300)))
        if found is None:
            status = Status.CONVERGED if near and gain <= noise else Status.STALLED
            return Search(theta, sums, status, iteration, step)
        (theta, sums), iteration = found, iteration + 1


def _advance(
    evaluate: Callable[[Array], Sums], theta: Array, sums: NoisySums, step: Array
) -> tuple[Array, NoisySums] | None:
    """Shorten the step until the value clearly rises, or the scores say that it does."""
    slack = 3 * np.sqrt(sums.llf_noise) + _ROUNDING * abs(sums.llf)
    for _ in range(_HALVINGS):
        trial = evaluate(theta + step)
        if isinstance(trial, NoisySums):
            rise, before, after = trial.llf - sums.llf, step @ sums.score, step @ trial.score
            if rise > slack or (rise > -slack and after > -0.7 * before):
                return theta + step, trial
        step = step * 0.4
    return None
