"""What a posterior needs of a model: its likelihood at several θ at once, and its prior."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic

import numpy as np

from mvglm.arrays import Array
from mvglm.core.problem import Problem
from mvglm.core.walls import Walls
from mvglm.inference.specification import SpecT

# Of the change in the predictor over one standard deviation of a column, or of any mix of them.
SLOPE_SD = 2.5


class Joint(ABC, Generic[SpecT]):
    """Parameters come as rows, (C, k). Those with a normal prior come first."""

    def __init__(self, spec: SpecT, problem: Problem[Any]) -> None:
        self.spec, self.problem = spec, problem
        k = problem.kernel.n_params
        self.positive = np.empty((0, k))  # linear functions of θ, sampled on the log scale
        self.walls: Walls | None = None  # in their place, if there are more than parameters
        # The parameters that are marked are exp(log_unit @ θ) times their linear function of θ.
        self.log_unit, self.rescaled = np.zeros(k), np.zeros(len(spec.parameters.names), bool)

    @abstractmethod
    def default_prior(self) -> tuple[Array, Array]:
        """The mean of the leading parameters, and a square root of their covariance."""

    @abstractmethod
    def default_in_words(self) -> str:
        """The same for the summary."""

    def own_prior(self, thetas: Array, given: Array) -> tuple[Array | float, Array | float]:
        """The log density of the other parameters and its gradient, without the ``given`` ones."""
        return 0.0, 0.0

    def own_in_words(self, given: Array) -> list[str]:
        """The same for the summary, with any restriction on the parameters."""
        return []

    def may_be_given(self) -> Array:
        """Marks the parameters that can have the user's normal prior."""
        return ~self.spec.parameters.aliased

    def log_likelihood(self, thetas: Array, accurate: bool) -> tuple[Array, Array]:
        """(C,) and the score (C, k); NaN where θ is infeasible."""
        values, scores = np.full(len(thetas), np.nan), np.full(thetas.shape, np.nan)
        for at, theta in enumerate(thetas):
            if np.isfinite(theta).all() and (sums := self.problem.sums(theta, 1)).is_finite:
                values[at], scores[at] = sums.llf, sums.score
        return values, scores

    def refine(self, theta: Array, information: Array) -> bool:
        """At the mode, make an approximate likelihood more accurate if it needs that."""
        return False

    def review(self, thetas: Array) -> list[str]:
        """What is doubtful about these draws (..., k); raises if they give no parameters."""
        return []

    def public(self, thetas: Array) -> Array:
        """The labelled parameters, (..., K)."""
        units = np.where(self.rescaled, np.exp(thetas @ self.log_unit)[..., None], 1.0)
        return thetas @ self.spec.parameters.to_public.T * units


def summed(blocks: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The `Joint.log_likelihood`, from that of each block."""
    values, scores = (np.sum(parts, axis=0) for parts in zip(*blocks, strict=True))
    return np.where(np.isfinite(values), values, np.nan), scores
