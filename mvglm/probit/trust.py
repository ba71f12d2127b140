"""Newton's steps within a trust region.

Near a singular covariance the likelihood has flat, bent valleys, along which a full step overshoots
time after time. A line search shortens all of the step, and starts afresh at the next. A trust
region shortens the flat directions alone, and remembers by how much.
"""

from dataclasses import dataclass

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.core.newton import Objective, Status, StoppingRule

_MOST_TRIALS = 30


@dataclass
class Trusted(StoppingRule[Sums]):
    """Until step′·score is below ``enough``."""

    enough: float
    radius: float

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        return Status.CLOSE if step @ sums.score < self.enough else None

    def advance(
        self, objective: Objective[Sums], theta: Array, sums: Sums, step: Array
    ) -> tuple[Array, Sums] | Status:
        curvatures, axes = np.linalg.eigh(sums.information)
        slopes = sums.score @ axes
        for _ in range(_MOST_TRIALS):
            move = _best_within(self.radius, slopes, curvatures)
            trial, length = objective(theta + axes @ move, 2), float(np.linalg.norm(move))
            promised = move @ (slopes - curvatures * move / 2)
            if not promised > 0:
                break
            kept = (trial.llf - sums.llf) / promised if trial.is_finite else -np.inf
            if kept < 0.25:
                self.radius = length * (0.5 if kept > -1 else 0.3)
            elif kept > 0.6:
                self.radius = max(self.radius, 1.8 * length)
            if kept > 0:
                return axes @ move, trial
        return Status.STALLED


def _best_within(radius: float, slopes: Array, curvatures: Array) -> Array:
    """The top of a quadratic within about that distance, along its principal axes."""
    shifted = curvatures + max(-curvatures[0], 0.0) + 1e-12 * np.abs(curvatures).max()
    for _ in range(50):  # Newton's method on 1 / length, which is nearly linear in the shift
        move = slopes / shifted
        if (length := np.linalg.norm(move)) <= 1.01 * radius:
            break
        shifted = shifted + (length / radius - 1) * length**2 / (move @ (move / shifted))
    return move
