"""The scale formula of a cumulative model: its parameters, and fits that it leads astray."""

from dataclasses import dataclass, replace

import numpy as np

from mvglm.arrays import Array
from mvglm.core.problem import Optimum, Problem
from mvglm.errors import ModelError
from mvglm.inference.parameters import Parameters
from mvglm.regression.kernel import RegressionKernel

SCALE = "log(scale)"  # stands for the equation in the labels of its parameters


@dataclass(frozen=True, kw_only=True)
class CentredScaleParameters(Parameters):
    """A scale covariate far from zero is centred for fitting.

    That multiplies the parameters which it does not involve by exp(log_unit @ θ).
    """

    log_unit: Array

    @property
    def _rescaled(self) -> Array:
        return np.array([name.equation != SCALE for name in self.names])

    def _units(self, theta: Array) -> Array:
        return np.where(self._rescaled, np.exp(self.log_unit @ theta), 1.0)

    def public(self, theta: Array) -> Array:
        return super().public(theta) * self._units(theta)

    def jacobian(self, theta: Array) -> Array:
        through_unit = np.outer(self._rescaled * self.public(theta), self.log_unit)
        return self._units(theta)[:, None] * self.to_public + through_unit

    def working(self, values: Array) -> Array:
        return super().working(values / self._units(super().working(values)))

    def on_working(self, rows: Array, values: Array) -> tuple[Array, Array]:
        # A common factor cancels only from a combination of such parameters alone that is zero.
        rescaled, others = rows[:, self._rescaled].any(axis=1), rows[:, ~self._rescaled].any(axis=1)
        if (rescaled & (others | (values != 0))).any():
            raise ModelError(
                "The scale covariates lie far from zero, so the other parameters describe a point "
                "far outside the data. Wrap those covariates in center() to fix such a parameter."
            )
        return super().on_working(rows, values)


# Log scales this far apart, a factor of 20,000, are past what the information can resolve.
_LOG_SCALE_RANGE = 10


def with_runaway_scale(problem: Problem[RegressionKernel], optimum: Optimum) -> Optimum:
    """Mark as unfinished a fit that stopped only because its scales had grown too far apart."""
    kernel = problem.kernel
    if optimum.runaway is not None or (optimum.converged and not optimum.flat.size):
        return optimum
    ends = problem.blocks.collect(
        lambda b: np.percentile(kernel.log_scale(optimum.theta, b), [0, 100])
    )
    if optimum.direction is not None or np.ptp(ends) < _LOG_SCALE_RANGE:
        return optimum
    direction = np.append(np.zeros(kernel.n_linear), kernel.split(optimum.theta)[2])
    return replace(optimum, converged=False, runaway=direction)
