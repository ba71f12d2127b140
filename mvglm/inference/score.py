"""Score tests, which need no fit but that of the null hypothesis."""

import numpy as np

from mvglm.arrays import Array
from mvglm.core.problem import Optimum
from mvglm.core.subspace import Subspace, shortfall
from mvglm.inference.capabilities import Need, has
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import Statistic, quadratic_form, restrictions
from mvglm.inference.sandwich import expected_score_products, measured_score_variance
from mvglm.inference.specification import Specification


class ScoreTest:
    """The tests of one null fit within larger models.

    With clusters or sampling weights, the variance of the score is measured as in the sandwich
    (Boos, 1992). Otherwise it is the information.
    """

    def __init__(
        self,
        spec: Specification,
        null: Optimum,
        fit: Estimates[Specification],
        information: str = "expected",
    ) -> None:
        """The ``fit`` says which rows are independent."""
        problem, observed = spec.problem_at(null), information == "observed"
        sums = problem.sums(null.theta, 2 if observed else 1)
        self.score, self.has_null = sums.score, null.converged and bool(sums.score.size)
        self.information = sums.information if observed else spec.score_information(null)
        self.dispersion, self.sandwich = fit.dispersion, None
        self.most_df = fit.df_inference if fit.covariance.reference.whole_matrix else np.inf
        if not has(fit, Need.UNWEIGHTED | Need.INDEPENDENT_ROWS):
            by_unit = measured_score_variance(spec, null, None)[0]
            middle = fit.variance.measured(spec, null)[0] if fit.is_clustered else by_unit
            self.sandwich = middle, by_unit, expected_score_products(problem, null.theta)

    def _variance(self, freed: Array) -> Array:
        if self.sandwich is None:
            return freed.T @ self.information @ freed * self.dispersion
        middle, by_unit, expected = (freed.T @ matrix @ freed for matrix in self.sandwich)
        # Scores cannot show the variance of an outcome that hardly occurred, as in an empty cell.
        return middle + shortfall(by_unit, expected, below=0.5)

    def statistic(self, larger: Subspace, null: Subspace) -> Statistic:
        """NaN unless the variance is positive definite in the directions that are freed."""
        information, kept, freed = self.information, null.basis, restrictions(larger, null).T
        if not (self.has_null and np.isfinite(information).all()):
            return np.nan, freed.shape[1]
        # The efficient score: what the null model's own scores do not explain.
        among_kept = np.linalg.pinv(kept.T @ information @ kept, 1e-12, hermitian=True)
        freed = freed - kept @ among_kept @ kept.T @ information @ freed
        values, vectors = np.linalg.eigh(freed.T @ information @ freed)
        # Directions that a limiting fit has used up hold only rounding error, and test nothing.
        freed = freed @ vectors[:, np.abs(values) > 1e-11 * np.abs(information).max()]
        statistic, rank, definite = quadratic_form(self.score @ freed, self._variance(freed))
        df = freed.shape[1]
        return statistic if definite and rank == df <= self.most_df else np.nan, df
