"""The test of the stereotype model within the baseline-category model."""

from dataclasses import replace

from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.errors import ModelError, check_option
from mvglm.inference.capabilities import Need, lr_holds, reference_of, require
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import Statistic, hypothesis_test, likelihood_ratio, method_notes
from mvglm.inference.score import ScoreTest
from mvglm.regression.stereotype.specification import StereotypeSpec
from mvglm.report.tables import HypothesisTest

WHAT = "against baseline-category"


def against_baseline(estimates: Estimates[StereotypeSpec], test: str | None) -> HypothesisTest:
    """That the slopes of all categories are multiples of one vector."""
    kernel, name = estimates.spec.kernel, "test_against_baseline()"
    require(estimates, Need.MAXIMUM | Need.UNCONSTRAINED, name)
    if kernel.n_shared < 2:
        raise ModelError(
            "With fewer than two slopes the stereotype model is the baseline-category model, so "
            "there is nothing to test."
        )
    df = (kernel.n_equations - 1) * (kernel.n_shared - 1)
    if test is None:
        test = "lr" if lr_holds(estimates, df) else "score"
    check_option("test", test, ("lr", "score"))
    if test == "lr":
        require(estimates, Need.SCALED_RATIOS, "The likelihood-ratio test", "Leave out test=.")

    def statistic() -> Statistic:
        require(estimates, Need.ROWS, name, "")
        return _likelihood_ratio(estimates) if test == "lr" else _score(estimates)

    found = estimates.learnt.recall(f"{test} test {WHAT}", statistic)
    null = "the categories' slopes are multiples of one set of slopes"
    notes = method_notes(estimates, test, [found])
    return hypothesis_test(found, reference_of(estimates, test), test, f"{WHAT} model", null, notes)


def _likelihood_ratio(estimates: Estimates[StereotypeSpec]) -> Statistic:
    spec = estimates.spec
    larger = spec.baseline.maximise(None, (spec.in_baseline(estimates.theta)[0],))
    gain, df = likelihood_ratio(larger, estimates.optimum)
    return gain / estimates.dispersion, df


def _score(estimates: Estimates[StereotypeSpec]) -> Statistic:
    """Of the plane that touches the stereotype model at its fit."""
    baseline, (theta, jacobian) = (
        estimates.spec.baseline,
        estimates.spec.in_baseline(estimates.theta),
    )
    null = replace(estimates.optimum.mapped(jacobian), theta=theta)
    plane = Subspace(theta, span_and_complement(jacobian)[0])
    return ScoreTest(baseline, null, estimates).statistic(baseline.problem.space, plane)
