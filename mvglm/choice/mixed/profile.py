"""The profile likelihood of a mixed logit."""

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.mixed.search import Refinement
from mvglm.choice.mixed.specification import MixedSpec
from mvglm.choice.profile import NonlinearProfile
from mvglm.core.maximise import MAXITER
from mvglm.core.newton import Status
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.inference.estimates import Estimates


class MixedProfile(NonlinearProfile):
    """Every refit uses the fit's own points, so that most of the integration error cancels."""

    tolerance = 0.01  # the accuracy that the integrals have; it takes three or four refits

    def __init__(self, estimates: Estimates[MixedSpec], weights: Array) -> None:
        super().__init__(estimates, weights)
        [position] = np.flatnonzero(weights)
        self.spec, self.optimum = spec, optimum = estimates.spec, estimates.optimum
        self.sign = spec.random.parameters.signs[position]  # of a lognormal's median
        self.is_sd = position - len(spec.linear.names) in spec.tastes.diagonal
        self.space = Subspace(optimum.theta, span_and_complement(optimum.basis)[0])
        if np.isfinite(self.estimate):
            origin = np.zeros(self.space.dimension)
            self.top = self._refinement(self.space).sums(optimum.points, origin, 0).llf

    def _refinement(self, space: Subspace) -> Refinement:
        problem = self.spec.problem_at(self.optimum).within(space)
        return Refinement(problem, self.spec.parameters.to_public)

    def refit(self, value: float, starts: tuple[Array, ...]) -> tuple[float, Array | None]:
        if not np.isfinite(self.estimate):  # holding it changes which others are infinite
            return super().refit(value, starts)
        space = self.space.where(self.row[None], np.array([value]))
        search = self._refinement(space).search(
            self.optimum.points, space.coordinates(starts[0]), MAXITER, (1e-6, np.inf)
        )
        if search.converged:
            return search.llf, space.point(search.theta)
        return search.llf if search.status is Status.DRIFTING else np.nan, None

    def farthest(self, side: int) -> tuple[float, float]:
        if self.is_sd and side < 0:
            return self.estimate, 0.0
        return 20.0 if self.sign else np.inf, side * np.inf  # a median e^20 times smaller is zero
