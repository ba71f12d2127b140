"""Tests of a model's terms: one at a time, all together, or any restriction of them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np

from mvglm.arrays import Array
from mvglm.core.problem import Optimum
from mvglm.core.subspace import Subspace
from mvglm.data.learnt import Learnt
from mvglm.errors import ModelError, check_option
from mvglm.inference.capabilities import Need, default_test, reference_of, require
from mvglm.inference.distributions import Reference, lr_pvalue
from mvglm.inference.estimates import Estimates
from mvglm.inference.group_level import bartlett_factor, bartlett_note
from mvglm.inference.hypotheses import (
    Statistic,
    hypothesis_test,
    likelihood_ratio,
    lr_test,
    method_notes,
    refuse_irregular,
    restrictions,
    test_frame,
    wald_statistic,
)
from mvglm.inference.rao_scott import has_rao_scott, rao_scott
from mvglm.inference.score import ScoreTest
from mvglm.inference.specification import Specification
from mvglm.progress import progress_bar
from mvglm.report.tables import TESTS, HypothesisTest, ResultTable


def _rows_within(estimates: Estimates[Specification], larger: Subspace, null: Subspace) -> Array:
    """What ``null`` restricts within ``larger``, as the estimates of that model would show it."""
    rows, given = restrictions(larger, null), restrictions(estimates.spec.problem.space, larger)
    if not len(given):
        return rows
    # Few clusters give too rough a covariance to regress one estimate on another.
    is_rough = estimates.is_clustered
    covariance = estimates.model_based if is_rough else estimates.covariance.for_test(given)
    among_given = np.linalg.pinv(np.nan_to_num(given @ covariance @ given.T), hermitian=True)
    return rows - np.nan_to_num(rows @ covariance @ given.T) @ among_given @ given


def _wald_within(
    estimates: Estimates[Specification], larger: Subspace, null: Subspace
) -> Statistic:
    """The Wald test of ``null`` within ``larger``, itself a restriction of the fitted model."""
    rows, given = restrictions(larger, null), restrictions(estimates.spec.problem.space, larger)
    if (estimates.limits(np.vstack([rows, given])) != 0).any():
        return np.nan, len(rows)
    rows = _rows_within(estimates, larger, null)
    return wald_statistic(estimates, rows @ (estimates.theta - null.shift), rows)


def _reference(
    estimates: Estimates[Specification], test: str, larger: Subspace, null: Subspace
) -> Reference:
    if estimates.imputations:
        return estimates.covariance.reference_for(_rows_within(estimates, larger, null))
    if test == "lr" and estimates.spec.sample.design is not None:
        return Reference(estimates.df_inference, whole_matrix=False)
    if test == "wald" and estimates.spec.group_levels:
        return estimates.covariance.reference_for(restrictions(larger, null))
    return reference_of(estimates, test)


def restriction_test(
    estimates: Estimates[Specification],
    null: Subspace,
    what: str,
    words: str,
    test: str | None = None,
    kept: Collection[str] | None = None,
    learnt: Learnt | None = None,
) -> HypothesisTest:
    """The test of a subspace, by default of the kind that holds its level.

    ``kept`` has the labels that are left, if the hypothesis may remove variances. A statistic that
    needs the rows is kept in any ``learnt``, under ``what``.
    """
    spec, space = estimates.spec, estimates.spec.problem.space
    refuse_irregular(spec.irregular(null))
    test = _read_test(estimates, test, space.dimension - null.dimension, "Leave out test=.")

    def statistic() -> Statistic:
        _require_rows(estimates, test, "test='wald'")
        fit = spec.maximise(null, (estimates.theta,))
        if test == "lr":
            return likelihood_ratio(estimates.optimum, fit)
        return ScoreTest(spec, fit, estimates).statistic(space, null)

    if test == "wald":
        found = _wald_within(estimates, space, null)
    else:
        found = (Learnt() if learnt is None else learnt).recall(f"{test} test {what}", statistic)
    reference = _reference(estimates, test, space, null)
    if test == "lr" and spec.sample.design is not None:
        adjusted, pvalue = rao_scott(estimates, found[0], restrictions(space, null))
        notes = method_notes(estimates, test, [found := (adjusted, found[1])])
        return replace(hypothesis_test(found, reference, test, what, words, notes), pvalue=pvalue)
    if test == "lr":
        on_boundary = spec.zero_variances(spec.present_labels if kept is None else kept)
        return lr_test(estimates, found, on_boundary, what, words, null)
    notes = method_notes(estimates, test, [found])
    return hypothesis_test(found, reference, test, what, words, notes)


def _read_test(estimates: Estimates[Specification], test: str | None, df: int, instead: str) -> str:
    test = default_test(estimates, df) if test is None else test
    check_option("test", test, TESTS)
    if test != "wald":
        needs = Need.SCALED_RATIOS if test == "lr" else Need.SCORE
        if test == "lr" and has_rao_scott(estimates):
            needs = Need.MAXIMUM
        require(estimates, needs, f"A {TESTS[test]} test", instead)
    return test


def _require_rows(estimates: Estimates[Specification], test: str, wald: str) -> None:
    if test != "wald":
        require(estimates, Need.ROWS, f"A {TESTS[test]} test", f"{wald} needs no rows.")


def lr_against_null(estimates: Estimates[Specification]) -> Statistic:
    """Twice the gain over the model without covariates."""
    llf, rank = estimates.null_fit
    return max(2 * (estimates.optimum.llf - llf), 0.0), estimates.optimum.rank - rank


def test_against_null(estimates: Estimates[Specification]) -> HypothesisTest:
    """The test that no term matters."""
    spec, what = estimates.spec, "of all terms"
    refuse_irregular(spec.irregular(None))
    require(estimates, Need.NULL_MODEL, "The test of all terms")
    found, words = lr_against_null(estimates), "no term affects the response"
    if spec.fixed.any():
        words += ", but for the fixed parameters"
    if (test := default_test(estimates, found[1])) != "lr":
        return restriction_test(
            estimates, spec.null_space(), what, words, test, learnt=estimates.learnt
        )
    require(estimates, Need.SCALED_RATIOS, "The likelihood-ratio test")
    null = spec.null_space() if spec.group_levels or not spec.has_chi_squared_lr else None
    return lr_test(estimates, found, np.empty(0, bool), what, words, null)


def anova(estimates: Estimates[Specification], test: str | None, progress: bool) -> ResultTable:
    """Type II tests: each term against the model without it and without those containing it."""
    spec = estimates.spec
    sizes = Counter(name.term for name in spec.parameters.names)
    tested = [term for term in spec.terms if term in sizes]
    largest = max((sizes[term] for term in tested), default=0)
    test = _read_test(estimates, test, largest, "Call anova() with no argument.")
    _require_rows(estimates, test, "anova('wald')")

    @cache
    def fit_without(terms: frozenset[str]) -> Optimum:
        if not terms:
            return estimates.optimum
        return spec.maximise(spec.without_terms(set(terms)), (estimates.theta,))

    results, pvalues, factors = {}, {}, dict.fromkeys(tested, 1.0)
    references, remarks = dict.fromkeys(tested, reference_of(estimates, test)), {}
    for term in progress_bar(tested, "Testing terms", progress):
        above = frozenset(other for other in tested if spec.terms[other] > spec.terms[term])
        both = above | {term}
        try:
            spaces = spec.without_terms(set(above)), spec.without_terms(set(both))
        except ModelError:  # the constraints keep it from vanishing
            results[term] = 0.0, 0
            continue
        references[term] = _reference(estimates, test, *spaces)
        if test == "lr":
            factors[term] = bartlett_factor(spec.group_levels, *spaces)
            gain, df = likelihood_ratio(fit_without(above), fit_without(both))
            if spec.sample.design is not None:
                gain, pvalues[term] = rao_scott(estimates, gain, _rows_within(estimates, *spaces))
            results[term] = gain / estimates.dispersion, df
            scale = estimates.dispersion, references[term].df
            if own := spec.lr_pvalue(results[term], *spaces, *scale):
                pvalues[term], remarks[term] = own
        elif test == "wald":
            results[term] = _wald_within(estimates, *spaces)
        else:
            score_test = ScoreTest(spec, fit_without(both), estimates)
            results[term] = score_test.statistic(*spaces)
        if reason := spec.irregular(spaces[1]):
            pvalues[term], remarks[term] = np.nan, f"{term} has no p-value: {reason}"
    frame = test_frame(results, list(references.values()))
    frame.loc[list(pvalues), "pvalue"] = list(pvalues.values())
    idle = "held by the constraints" if spec.constraints else "aliased with the others"
    spreads = "A random term's mean and spread are tested together"
    if test == "lr" and len(spec.zero_variances(())):
        spreads += ", allowing for the boundary at a variance of zero"
        for term, (gain, df) in results.items():
            kept = [name.label for name in spec.parameters.names if name.term != term]
            on_boundary = spec.zero_variances(kept)
            frame.loc[term, "pvalue"] = lr_pvalue(gain / factors[term], df, on_boundary)[0]
    if spec.has_random_effects:
        spreads = "Every model keeps the random effects; test_random_effects() tests those"
    return ResultTable.of(
        frame,
        f"Type II {TESTS[test]} tests: {spec.response_name}",
        "Each term is tested in all equations at once, given the terms that do not contain it.",
        *method_notes(estimates, test, results.values()),
        *bartlett_note(list(factors.values())),
        *dict.fromkeys(remarks.values()),
        f"A term with 0 df is {idle}." if (frame["df"] == 0).any() else "",
        f"{spreads}." if len(spec.zero_variances(())) else "",
    )
