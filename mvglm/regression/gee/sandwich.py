"""The covariance of GEE estimates, by the sandwich and by the jackknife."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.core.information import Information
from mvglm.core.problem import Optimum
from mvglm.inference.estimator import Estimator
from mvglm.inference.sandwich import unseen_variance
from mvglm.inference.variance import ClusterSandwich, Covariance, Variance
from mvglm.regression.gee.equations import Equations, Whitened


@dataclass(frozen=True)
class Sandwiches:
    """In the coordinates of the equations' basis."""

    plain: Array
    jackknife: Array

    @classmethod
    def at(cls, equations: Equations, theta: Array, information: Information) -> "Sandwiches":
        bread = information.inverse()
        plain, jackknife = np.zeros_like(bread), np.zeros_like(bread)
        for part in equations.whitened(theta):
            influence, deleted = part.scores @ bread, _deletion_changes(part, bread)
            plain += influence.T @ influence
            jackknife += deleted.T @ deleted
        count = len(equations.panel.sizes)
        return cls(plain, jackknife * (count - 1) / count)


def _deletion_changes(part: Whitened, bread: Array) -> Array:
    """How far one step moves the estimates without each group, (g, k).

    The fit adapts to each group, and so shrinks its residuals. This undoes that (Lipsitz, Dear
    and Zhao, 1994; Mancl and DeRouen, 2001). The ridge is for a group with a parameter to itself.
    """
    gradients, (length, size) = part.gradients, part.gradients.shape[1:]
    influence = bread @ gradients.swapaxes(1, 2)
    residuals = part.residuals[..., None]
    if length < size:  # the smaller of two equivalent systems
        kept = (1 + 1e-7) * np.eye(length) - gradients @ influence
        return (influence @ np.linalg.solve(kept, residuals))[..., 0]
    kept = (1 + 1e-7) * np.eye(size) - influence @ gradients
    return np.linalg.solve(kept, influence @ residuals)[..., 0]


class GeeSandwich(ClusterSandwich):
    """Liang and Zeger's (1986): the bread is the expected information, and no factor is applied."""

    def covariance(self, spec: Any, optimum: Any, estimator: Estimator[Any]) -> Covariance:
        assert self.groups is not None
        matrix = optimum.basis @ optimum.sandwiches.plain @ optimum.basis.T
        unseen = unseen_variance(spec, optimum, self.groups, optimum.inverse())
        return Covariance(matrix, optimum.report.n_groups - 1, unseen)


@dataclass(frozen=True, kw_only=True)
class Jackknife(Variance):
    """What the default tests of one fit use in the place of its sandwich."""

    name = "cluster"
    description = "one-step jackknife"

    sandwich: Covariance
    matrix: Array  # in the coordinates of the fit's basis

    def covariance(self, spec: Any, optimum: Optimum, estimator: Estimator[Any]) -> Covariance:
        return replace(self.sandwich, matrix=optimum.basis @ self.matrix @ optimum.basis.T)
