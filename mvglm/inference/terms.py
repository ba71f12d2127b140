"""Tests of a model's terms: one at a time, all together, or any restriction of them."""

from collections import Counter
from functools import cache

import numpy as np

from mvglm.core.problem import Optimum
from mvglm.core.subspace import Subspace
from mvglm.data.learnt import Learnt
from mvglm.errors import check_option
from mvglm.inference.capabilities import Need, default_test, reference_df, require
from mvglm.inference.distributions import lr_pvalue
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import (
    Statistic,
    hypothesis_test,
    likelihood_ratio,
    method_notes,
    restrictions,
    test_frame,
    wald_statistic,
)
from mvglm.inference.score import ScoreTest
from mvglm.inference.specification import Specification
from mvglm.progress import progress_bar
from mvglm.report.tables import TESTS, HypothesisTest, ResultTable


def _wald_within(
    estimates: Estimates[Specification], larger: Subspace, null: Subspace
) -> Statistic:
    """The Wald test of ``null`` within ``larger``, itself a restriction of the fitted model."""
    rows, given = restrictions(larger, null), restrictions(estimates.spec.problem.space, larger)
    if (estimates.limits(np.vstack([rows, given])) != 0).any():
        return np.nan, len(rows)
    if len(given):
        # Few clusters give too rough a covariance to regress one estimate on another.
        covariance = (
            estimates.model_based if estimates.is_clustered else estimates.covariance.matrix
        )
        among_given = np.linalg.pinv(np.nan_to_num(given @ covariance @ given.T), hermitian=True)
        rows = rows - np.nan_to_num(rows @ covariance @ given.T) @ among_given @ given
    return wald_statistic(estimates, rows @ (estimates.theta - null.shift), rows)


def test_restriction(
    estimates: Estimates[Specification], null: Subspace, what: str, words: str, learnt: Learnt
) -> HypothesisTest:
    """The test of a subspace, where there is to be no likelihood-ratio test.

    A score test needs the rows, so it is kept in ``learnt``, under ``what``.
    """
    spec = estimates.spec

    def score_statistic() -> Statistic:
        score_test = ScoreTest(spec, spec.maximise(null, (estimates.theta,)), estimates)
        return score_test.statistic(spec.problem.space, null)

    test = default_test(estimates, spec.problem.space.dimension - null.dimension)
    if test == "score":
        found = learnt.recall(f"score test {what}", score_statistic)
    else:
        found = _wald_within(estimates, spec.problem.space, null)
    return hypothesis_test(
        found,
        reference_df(estimates, test),
        test,
        what,
        words,
        method_notes(estimates, test, [found]),
    )


def lr_against_null(estimates: Estimates[Specification]) -> Statistic:
    """Twice the gain over the model without covariates."""
    llf, rank = estimates.null_fit
    return max(2 * (estimates.optimum.llf - llf), 0.0), estimates.optimum.rank - rank


def test_against_null(estimates: Estimates[Specification]) -> HypothesisTest:
    """The test that no term matters."""
    found, words = lr_against_null(estimates), "no term affects the response"
    if default_test(estimates, found[1]) != "lr":
        return test_restriction(
            estimates, estimates.spec.null_space(), "of all terms", words, estimates.learnt
        )
    require(estimates, Need.LIKELIHOOD_RATIOS, "The likelihood-ratio test")
    return hypothesis_test(found, np.inf, "lr", "of all terms", words)


def anova(estimates: Estimates[Specification], test: str | None, progress: bool) -> ResultTable:
    """Type II tests: each term against the model without it and without those containing it."""
    spec = estimates.spec
    sizes = Counter(name.term for name in spec.parameters.names)
    tested = [term for term in spec.terms if term in sizes]
    if test is None:
        test = default_test(estimates, max((sizes[term] for term in tested), default=0))
    check_option("test", test, TESTS)
    if test != "wald":
        needs = Need.LIKELIHOOD_RATIOS if test == "lr" else Need.INFORMATIVE_SCORE
        require(estimates, needs, f"A {TESTS[test]} test", "Call anova() with no argument.")
        require(estimates, Need.ROWS, f"A {TESTS[test]} test", "anova('wald') needs no rows.")

    @cache
    def fit_without(terms: frozenset[str]) -> Optimum:
        if not terms:
            return estimates.optimum
        return spec.maximise(spec.without_terms(set(terms)), (estimates.theta,))

    results = {}
    for term in progress_bar(tested, "Testing terms", progress):
        above = frozenset(other for other in tested if spec.terms[other] > spec.terms[term])
        both = above | {term}
        if test == "lr":
            results[term] = likelihood_ratio(fit_without(above), fit_without(both))
            continue
        spaces = spec.without_terms(set(above)), spec.without_terms(set(both))
        if test == "wald":
            results[term] = _wald_within(estimates, *spaces)
        else:
            score_test = ScoreTest(spec, fit_without(both), estimates)
            results[term] = score_test.statistic(*spaces)
    frame = test_frame(results, reference_df(estimates, test))
    spreads = "A random term's mean and spread are tested together"
    if test == "lr":
        spreads += ", allowing for the boundary at a variance of zero"
        for term, found in results.items():
            kept = [name.label for name in spec.parameters.names if name.term != term]
            frame.loc[term, "pvalue"] = lr_pvalue(*found, spec.zero_variances(kept))[0]
    return ResultTable.of(
        frame,
        f"Type II {TESTS[test]} tests: {spec.response_name}",
        "Each term is tested in all equations at once, given the terms that do not contain it.",
        *method_notes(estimates, test, results.values()),
        "A term with 0 df is aliased with the others." if (frame["df"] == 0).any() else "",
        f"{spreads}." if len(spec.zero_variances(())) else "",
    )
