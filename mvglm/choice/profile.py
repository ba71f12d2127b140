"""The profile likelihood of parameters that are not linear in θ."""

import numpy as np

from mvglm.arrays import Array
from mvglm.inference.estimates import Estimates
from mvglm.inference.profile import Profile
from mvglm.inference.specification import Specification


class NonlinearProfile(Profile):
    """To hold one at a value is still a linear equation in θ, whose `row` may turn with it."""

    def __init__(self, estimates: Estimates[Specification], weights: Array) -> None:
        super().__init__(estimates, weights)
        self.weights = weights

    def root(self, value: float) -> float:
        parameters, together = self.estimates.spec.parameters, self.paths[1]
        [self.row], [held] = parameters.on_working(self.weights[None], np.array([value]))
        along = self.estimates.covariance.matrix @ self.row
        self.paths = [along, together * np.sign(self.row @ together)]
        return super().root(held)
