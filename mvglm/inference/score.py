"""Score tests, which need no fit but that of the null hypothesis."""

from __future__ import annotations

import numpy as np

from mvglm.fitting.maximise import Optimum
from mvglm.fitting.subspace import Subspace
from mvglm.inference.covariance import Covariance, expected_information, score_variance
from mvglm.inference.hypotheses import Statistic, quadratic_form, restrictions
from mvglm.specs.base import Specification


class ScoreTest:
    """The tests of one null fit within larger models.

    With clusters or sampling weights, the variance of the score is measured as in the sandwich
    (Boos, 1992). Otherwise it is the information.
    """

    def __init__(
        self,
        spec: Specification,
        null: Optimum,
        covariance: Covariance,
        information: str = "expected",
    ) -> None:
        """``covariance`` is the fit's, and says which rows are independent."""
        problem, observed = spec.problem_at(null), information == "observed"
        sums = problem.sums(null.theta, 2 if observed else 1)
        self.score, self.converged = sums.score, null.converged
        self.information = (
            sums.information if observed else expected_information(problem, null.theta)
        )
        self.variance = None
        if covariance.groups is not None or spec.has_sampling_weights:
            self.variance = score_variance(spec, null, covariance.groups)[0]

    def statistic(self, larger: Subspace, null: Subspace) -> Statistic:
        """NaN unless the variance is positive definite in the directions that are freed."""
        information, kept, freed = self.information, null.basis, restrictions(larger, null).T
        # The efficient score: what the null model's own scores do not explain.
        among_kept = np.linalg.pinv(kept.T @ information @ kept, 1e-12, hermitian=True)
        freed = freed - kept @ among_kept @ kept.T @ information @ freed
        values, vectors = np.linalg.eigh(freed.T @ information @ freed)
        # Directions that a limiting fit has used up hold only rounding error, and test nothing.
        freed = freed @ vectors[:, np.abs(values) > 1e-11 * np.abs(information).max()]
        variance = information if self.variance is None else self.variance
        statistic, rank, definite = quadratic_form(self.score @ freed, freed.T @ variance @ freed)
        df = freed.shape[1]
        return statistic if self.converged and definite and rank == df else np.nan, df
