"""What a fit by GEE adds, and what it does in its own way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import pandas as pd

from mvglm.data.labels import column_names
from mvglm.errors import Caution, ModelError
from mvglm.inference import named_tests, terms
from mvglm.inference.capabilities import Need, require
from mvglm.inference.estimates import Estimates, estimate
from mvglm.inference.estimator import MaximumLikelihood
from mvglm.inference.variance import ClusterSandwich
from mvglm.regression.checks import parallel
from mvglm.regression.checks.merging import merging_tests
from mvglm.regression.gee import summary
from mvglm.regression.gee.association import Association
from mvglm.regression.gee.estimator import Report
from mvglm.regression.gee.sandwich import GeeSandwich, Jackknife
from mvglm.regression.results import RegressionResults
from mvglm.regression.specification import RegressionSpec
from mvglm.report.document import Summary
from mvglm.report.tables import HypothesisTest, ResultTable


class GeeResults(RegressionResults):
    """The fit of ``fit_gee``. It has everything in `RegressionResults` that needs no likelihood.

    The sandwich behind ``bse`` is too small with few groups. So `anova` and the other tests of
    terms are by default Wald tests with a jackknife covariance; ``test="wald"`` uses the sandwich.
    """

    _dependence = "a fit by GEE", "the model's fit() with cov_type='cluster'"

    def __init__(self, model: Any, estimates: Estimates[RegressionSpec]) -> None:
        # A saved fit knows its variance only as "cluster", and its root only through `learnt`.
        super().__init__(model, replace(estimates, variance=GeeSandwich(estimates.variance.groups)))
        root: Any = estimates.optimum
        learnt = estimates.learnt
        self._association = learnt.record("association", Association, lambda: root.association)
        self._report = learnt.record("groups", Report, lambda: root.report)
        if self.converged:
            learnt.recall("jackknife", lambda: root.sandwiches.jackknife)
        if self.separation is not None:
            remedy = (
                "Merge categories or levels. Or ignore the association: fit(method='firth', "
                "cov_type='cluster', cov_kwds={'groups': ...}) gives finite estimates."
            )
            self.separation = replace(self.separation, remedy=remedy, _tests="Tests of other terms")
            self._cautions = [
                Caution(kind, self.separation.message if kind == "SeparationWarning" else message)
                for kind, message in self._cautions
            ]
        self._cautions += summary.cautions(self._association, self.converged)

    @property
    def association(self) -> str:
        """The name of the working association."""
        return self._estimates.estimator.association  # type: ignore[attr-defined]

    @property
    def n_groups(self) -> int:
        """The number of groups that have a row in the fit."""
        return self._report.n_groups

    @property
    def local_odds_ratios(self) -> pd.DataFrame:
        """The working odds ratios of two responses from a group, for adjacent categories.

        Under ``"category.exch"`` there is such a table for each pair of visits, and the index
        has their labels too. They ignore the covariates, and have no standard errors.
        """
        return summary.local_odds_ratios(self._spec, self._association, self._report.visits)

    # Tests

    @cached_property
    def _jackknifed(self) -> Estimates[RegressionSpec]:
        fit = self._estimates
        if not self.converged:
            return fit
        matrix = fit.learnt["jackknife"]
        variance = Jackknife(fit.variance.groups, sandwich=fit.covariance, matrix=matrix)
        covariance = variance.covariance(fit.spec, fit.optimum, fit.estimator)
        return replace(fit, variance=variance, covariance=covariance)

    def _tested(self, test: str | None) -> Estimates[RegressionSpec]:
        return self._jackknifed if test is None else self._estimates

    def test_against_null(self) -> HypothesisTest:
        return terms.test_against_null(self._jackknifed)

    def anova(self, test: str | None = None, *, progress: bool = True) -> ResultTable:
        """Type II Wald tests of each term, across all equations.

        Parameters
        ----------
        test : "wald", optional
            By default the covariance is the jackknife's, which holds the level with few groups.
            ``"wald"`` uses the sandwich of ``cov_params()``.
        progress : bool

        Returns
        -------
        ResultTable
            A DataFrame by term, with ``statistic df fvalue df_denom pvalue``.
        """
        return terms.anova(self._tested(test), test, progress)

    def test_terms(self, terms: str | Sequence[str], test: str | None = None) -> HypothesisTest:
        return named_tests.of_terms(self._tested(test), column_names("terms", terms), test)

    def test_variable(
        self, variable: str, test: str | None = None, *, nonlinear: bool = False
    ) -> HypothesisTest:
        return named_tests.of_variable(self._tested(test), variable, nonlinear, test)

    def test_merge(
        self, *categories: Any, test: str | None = None, progress: bool = True
    ) -> HypothesisTest | ResultTable:
        return merging_tests(self._tested(test), categories, test, progress)

    def test_parallel(
        self, method: str | None = None, *, information: str = "expected", progress: bool = True
    ) -> HypothesisTest:
        """Test that the slopes are the same in all equations, overall and by term.

        Parameters
        ----------
        method : {"score", "wald"}, optional
            By default the generalized score test of the equations of independence, with a
            variance that allows for the groups. ``"wald"`` fits the non-parallel model by the same
            GEE. It rejects too often with few groups, and cumulative curves may cross.
        information : {"expected", "observed"}
            For the score test.
        progress : bool

        Returns
        -------
        HypothesisTest
            The overall test; its ``table`` has a row for each term.
        """
        fit = self._estimates
        require(fit, Need.CONVERGENCE | Need.ROWS, "A test of parallel slopes", "")
        if method not in (None, "score"):
            return parallel.test_parallel(fit, method, information, progress)
        clusters = ClusterSandwich(fit.variance.groups)
        independent = estimate(fit.spec, MaximumLikelihood(), clusters, (fit.theta,))
        test = parallel.test_parallel(independent, "score", information, progress)
        note = "The scores are those of association='independence'."
        return replace(test, notes=[*test.notes, note])

    def simulate(self, rng: Any = None) -> NoReturn:
        """Declined: GEE fits no joint distribution of a group's responses.

        Parameters
        ----------
        rng : int or Generator, optional

        Returns
        -------
        None
            It raises `ModelError`.
        """
        raise ModelError(
            "GEE fits no joint distribution of a group's responses, so there is none to draw from. "
            "For independent draws, use simulate() of the model's fit()."
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        fit, tested = self._estimates, self._jackknifed
        return summary.gee_summary(
            fit, tested, self.association, self._association, self._report, self._cautions, alpha
        )
