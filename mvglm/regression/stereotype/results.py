"""What a stereotype fit adds, and what it declines."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mvglm.base.results import Results
from mvglm.data.labels import label_index
from mvglm.errors import check_option
from mvglm.inference.capabilities import Need, has
from mvglm.inference.estimates import Estimates
from mvglm.inference.profile import Profile
from mvglm.regression.results import RegressionResults
from mvglm.regression.stereotype.against_baseline import against_baseline
from mvglm.regression.stereotype.specification import StereotypeSpec
from mvglm.regression.stereotype.summary import cautions_of_scores, with_scores
from mvglm.regression.summary import regression_summary
from mvglm.report.document import Summary
from mvglm.report.tables import HypothesisTest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mvglm.base.model import Model


class _Profile(Profile):
    def farthest(self, side: int) -> tuple[float, float]:
        """As a score grows, the likelihood levels off at that of equal first and last scores."""
        if self.row[: self.estimates.problem.kernel.n_linear].any():
            return super().farthest(side)
        return 100 + 3 * abs(self.estimate), side * np.inf


class StereotypeResults(RegressionResults):
    """The fit of a stereotype model. It has everything in `RegressionResults` too."""

    _spec: StereotypeSpec
    _estimates: Estimates[StereotypeSpec]
    _profile = _Profile

    def __init__(self, model: Model[Any], estimates: Estimates[StereotypeSpec]) -> None:
        super().__init__(model, estimates)
        self._cautions = [*cautions_of_scores(estimates), *self._cautions]

    def test_against_baseline(self, test: str | None = None) -> HypothesisTest:
        """Test the model within the baseline-category model, on (J − 2)(p − 1) df for p slopes.

        Parameters
        ----------
        test : {"lr", "score"}, optional
            By default the likelihood-ratio test. With clusters, sampling weights or few subjects
            it is the score test.

        Returns
        -------
        HypothesisTest
            A small p-value says that one linear predictor does not describe all categories.
        """
        return against_baseline(self._estimates, test)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `test_against_null`, since `llr` is not chi-squared."""
        return self.test_against_null().pvalue

    def coef_table(self, what: str = "estimate") -> pd.DataFrame:
        """The coefficients of each equation: its intercept, and its score times the slopes.

        Parameters
        ----------
        what : {"estimate", "std_err", "z", "pvalue"}

        Returns
        -------
        DataFrame
            Laid out as that of the baseline-category model, to be set beside it.
        """
        check_option("what", what, ("estimate", "std_err", "z", "pvalue"))
        estimates, spec, q = self._estimates, self._spec, len(self._spec.equations)
        parameters, (scores, by_theta) = spec.parameters, spec.scores(estimates.theta)
        shared = np.array([name.equation is None for name in parameters.names])
        public, jacobian = parameters.public(estimates.theta), estimates.jacobian
        values = np.c_[public[:q], np.outer(scores[:q], public[shared])]
        products = scores[:q, None, None] * jacobian[shared]
        products += by_theta[:q, None] * public[shared, None]
        gradients = np.hstack([jacobian[:q, None], products]).reshape(values.size, -1)
        found = estimates.functions(values.ravel(), gradients)
        table = estimates.wald_columns(*found, 0.05, gradients)[what].reshape(values.shape)
        table[:, np.r_[False, parameters.aliased[shared]]] = np.nan
        columns = ["Intercept", *parameters.labels[shared]]
        return pd.DataFrame(table, label_index(spec.equations), columns)

    def summary(self, alpha: float = 0.05) -> Summary:
        estimates = self._estimates
        exists = has(estimates, Need.LIKELIHOOD | Need.UNWEIGHTED)
        deviance = self.deviance if exists else np.nan, self.df_resid
        amended = partial(with_scores, estimates)
        return regression_summary(estimates, deviance, self._cautions, alpha, amended)

    def _plot_slopes(self, exponentiate: bool, alpha: float, ax: Axes | None) -> Figure:
        return Results._plot_slopes(self, exponentiate, alpha, ax)
