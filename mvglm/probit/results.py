"""What a conditional probit fit adds."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mvglm.base.frames import Matrix
from mvglm.base.summary import limit_headings, test_row
from mvglm.choice.comparison import test_plain_errors
from mvglm.choice.predictor import Market, SetPredictor
from mvglm.choice.results import ChoiceResults
from mvglm.choice.specification import ChoiceSpec
from mvglm.inference.capabilities import Need, has
from mvglm.inference.draws import PROBIT_DRAWS
from mvglm.inference.estimates import Estimates
from mvglm.probit.error_moments import ErrorMoments, integration_error
from mvglm.probit.predictor import AveragingPredictor
from mvglm.probit.specification import CorrelatedSpec
from mvglm.report.document import Part, paragraphs
from mvglm.report.tables import HypothesisTest, grid_of

if TYPE_CHECKING:
    from mvglm.base.model import Model


class ProbitResults(ChoiceResults):
    """The fit of a `ConditionalProbit`. It has everything in `ChoiceResults` too.

    Attributes
    ----------
    integration : Integration or None
        The points and the error of a simulated fit; None if nothing was simulated.
    """

    def __init__(self, model: Model[Any], estimates: Estimates[ChoiceSpec]) -> None:
        super().__init__(model, estimates)
        self.integration = integration_error(estimates)
        if not isinstance(self._spec, CorrelatedSpec):
            return
        if not any(caution.category == "IdentificationWarning" for caution in self._cautions):
            self._cautions += ErrorMoments(estimates).cautions()
        if self.integration is not None:
            per_unit_weight = self.integration.llf_error / self._spec.mean_weight
            self._cautions += replace(self.integration, llf_error=per_unit_weight).cautions()

    def _for_effects(self, market: Market) -> SetPredictor:
        spec, optimum = self._spec, self._estimates.optimum
        # Ridges are recognised by the points that all sets share.
        own_points = not optimum.flat.shape[1] and market.weights.any()
        if isinstance(spec, CorrelatedSpec) and spec.is_simulated and own_points:
            return AveragingPredictor(self._estimates, spec.prediction_kernel(optimum), market)
        return SetPredictor(self._estimates.thinned(PROBIT_DRAWS))

    def error_covariance(self) -> Matrix:
        """The covariance of each alternative's error less that of ``ref``.

        Returns
        -------
        Matrix
            A DataFrame, with delta-method standard errors in ``std_err``. That of a Bayesian
            fit has posterior means and sds, and intervals in its ``summary_frame()``.
        """
        moments = ErrorMoments(self._estimates)
        note = "The first is fixed. Independent errors would give 2 on the diagonal and 1 off it."
        return moments.matrix("Covariance", note)

    def error_correlation(self) -> Matrix:
        """The correlations of each alternative's error less that of ``ref``.

        Returns
        -------
        Matrix
            A DataFrame, with delta-method standard errors in ``std_err``. That of a Bayesian
            fit has posterior means and sds, and intervals in its ``summary_frame()``.
        """
        moments = ErrorMoments(self._estimates)
        note = "Independent errors would give 0.5, since the differences share a term."
        return moments.matrix("Correlation", note)

    def test_independent_errors(self) -> HypothesisTest:
        """The test of ``covariance="independent"`` within this fit.

        Returns
        -------
        HypothesisTest
            The likelihood-ratio test; with clusters or sampling weights, a Wald or score test.
        """
        plain = ErrorMoments(self._for_tests("test_independent_errors()")).spec.independent_optimum
        null = "the errors are independent, with equal variances"
        return test_plain_errors(self._estimates, plain, "independent errors", null)

    def _extra_summary(self, alpha: float) -> list[Part]:
        spec = self._spec
        if not isinstance(spec, CorrelatedSpec):
            return []
        table = ErrorMoments(self._estimates).table(alpha)
        corner = f"Errors less that of {spec.alternatives[spec.ref]}"
        names = ["estimate", "std err"] if self._estimates.draws is None else ["mean", "sd"]
        header = [corner, *names, *limit_headings(alpha)]
        note = "Independent errors would give variances 2 and correlations 0.5."
        testable = has(self._estimates, Need.TESTS | Need.CONVERGENCE | Need.UNCONSTRAINED)
        if testable and not np.isnan((test := self.test_independent_errors()).pvalue):
            name, statistic, df, pvalue = test_row(test, "of that")
            note += f" {name}: {statistic} on {df} df, p-value {pvalue}."
        return [
            replace(grid_of(table, ["kind"], blank=""), header=header),
            *paragraphs(note),
            *(self.integration.summary_lines() if self.integration else []),
        ]
