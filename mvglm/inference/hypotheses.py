"""Wald, score and likelihood-ratio tests of linear hypotheses and of terms."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.formula import parse_hypothesis
from mvglm.errors import ModelError, check_option, listing
from mvglm.fitting.maximise import Optimum, Problem
from mvglm.fitting.newton import unit_diagonal
from mvglm.fitting.subspace import Subspace, span_and_complement
from mvglm.inference.covariance import COV_TYPES, expected_information
from mvglm.inference.distributions import chi2_pvalue
from mvglm.inference.estimates import Estimates
from mvglm.progress import progress_bar
from mvglm.report.tables import HypothesisTest, ResultTable

TESTS = {"lr": "likelihood-ratio", "wald": "Wald", "score": "score"}


def quadratic_form(vector: Array, matrix: Array) -> tuple[float, int, bool]:
    """v′M⁻v, the rank of M, and whether M has no negative eigenvalue."""
    if not (np.isfinite(matrix).all() and np.isfinite(vector).all()):
        return np.nan, len(vector), True
    scaled, scale = unit_diagonal(matrix)
    values, vectors = np.linalg.eigh(scaled)
    used = np.abs(values) > 1e-11
    along = (vector * scale) @ vectors[:, used]
    return float(along @ (along / values[used])), int(used.sum()), bool((values[used] > 0).all())


def wald_statistic(estimates: Estimates, values: Array, gradients: Array) -> tuple[float, int]:
    """The test that these functions are all zero; NaN if one is infinite or undetermined."""
    space = estimates.spec.problem.space
    sizes = np.linalg.norm(gradients, axis=1)
    sizes[sizes == 0] = 1.0
    # Orthonormal gradients keep year and year² from looking like one hypothesis.
    left, spread, right = np.linalg.svd(gradients / sizes[:, None] @ space.basis, False)
    df = int((spread > 1e-11).sum())
    if (estimates.limits(gradients) != 0).any():
        return np.nan, df
    rows = right[:df] @ space.basis.T
    contrasts = left[:, :df].T @ (values / sizes) / spread[:df]
    statistic, rank, _ = quadratic_form(contrasts, rows @ estimates.covariance.matrix @ rows.T)
    return statistic if rank == df else np.nan, df


def score_statistic(
    problem: Problem, theta: Array, basis: Array, information: str
) -> tuple[float, bool]:
    """The score test within the span of ``basis``, and whether the information was definite."""
    sums = problem.sums(theta, 2 if information == "observed" else 1)
    matrix = sums.information if information == "observed" else expected_information(problem, theta)
    matrix = basis.T @ matrix @ basis
    # Directions that a limiting fit has used up hold only rounding error.
    values, vectors = np.linalg.eigh(matrix)
    live = np.abs(values) > 1e-12 * np.abs(values).max(initial=0.0)
    along = sums.score @ basis @ vectors[:, live]
    return float(along @ (along / values[live])), bool((values[live] > 0).all())


def _read(estimates: Estimates, hypothesis: Any) -> tuple[Array, Array, list[str]]:
    parameters = estimates.spec.parameters
    rows, constants, names = parse_hypothesis(hypothesis, list(parameters.labels))
    if (aliased := rows.any(axis=0) & parameters.aliased).any():
        raise ModelError(f"{listing(parameters.labels[aliased])} is aliased, and has no estimate.")
    return rows, constants, names


def _no_wald_statistic(estimates: Estimates) -> str:
    if estimates.covariance.kind == "cluster" and estimates.optimum.direction is None:
        return "A Wald test needs more clusters than degrees of freedom."
    return "Infinite or undetermined estimates have no Wald test; use a likelihood-ratio test."


def wald_test(estimates: Estimates, hypothesis: Any) -> HypothesisTest:
    """The joint test of linear hypotheses on the public parameters."""
    rows, constants, names = _read(estimates, hypothesis)
    values = rows @ estimates.spec.parameters.public(estimates.theta) - constants
    statistic, df = wald_statistic(estimates, values, rows @ estimates.jacobian)
    null = "; ".join(f"{name} = {value:g}" for name, value in zip(names, constants, strict=True))
    notes = [f"Covariance: {COV_TYPES[estimates.covariance.kind]}."]
    notes += [_no_wald_statistic(estimates)] * bool(np.isnan(statistic))
    return HypothesisTest(statistic, chi2_pvalue(statistic, df), df, "Wald test", null, notes)


def z_tests(estimates: Estimates, hypothesis: Any, alpha: float) -> ResultTable:
    """Each linear hypothesis on its own."""
    rows, constants, names = _read(estimates, hypothesis)
    values, errors = estimates.combinations(rows)
    against_null = estimates.wald_columns(values - constants, errors, alpha)
    columns = estimates.wald_columns(values, errors, alpha) | {
        c: against_null[c] for c in ("z", "pvalue")
    }
    nulls = "; ".join(f"{n} = {c:g}" for n, c in zip(names, constants, strict=True) if c)
    return ResultTable.of(
        pd.DataFrame(columns, names),
        "Wald tests of linear combinations",
        f"Tested against zero{', except ' + nulls if nulls else ''}; "
        f"{100 * (1 - alpha):g}% intervals.",
    )


def likelihood_ratio(larger: Optimum, smaller: Optimum) -> tuple[float, int]:
    """Twice the gain, and its degrees of freedom; NaN unless both searches converged."""
    gain = max(2 * (larger.llf - smaller.llf), 0.0)
    return gain if larger.converged and smaller.converged else np.nan, larger.rank - smaller.rank


def test_frame(results: dict[str, tuple[float, int]]) -> pd.DataFrame:
    """Statistics and degrees of freedom by term, with p-values."""
    rows = [(statistic, df, chi2_pvalue(statistic, df)) for statistic, df in results.values()]
    index = pd.Index(list(results), name="term")
    return pd.DataFrame(rows, index, columns=["statistic", "df", "pvalue"])


def anova(estimates: Estimates, test: str, progress: bool) -> ResultTable:
    """Type II tests: each term against the model without it and without those containing it."""
    check_option("test", test, TESTS)
    spec = estimates.spec
    if test != "wald":
        estimates.require_maximum(f"A {TESTS[test]} test", "Use anova(test='wald').")

    @cache
    def fit_without(terms: frozenset[str]) -> Optimum:
        if not terms:
            return estimates.optimum
        return spec.maximise(spec.without_terms(set(terms)), (estimates.theta,))

    def wald_without(terms: frozenset[str]) -> tuple[float, int]:
        kept: Subspace = spec.without_terms(set(terms))
        rows = span_and_complement(kept.basis)[1].T
        return wald_statistic(estimates, rows @ (estimates.theta - kept.shift), rows)

    results = {}
    tested = [term for term in spec.terms if any(n.term == term for n in spec.parameters.names)]
    for term in progress_bar(tested, "Testing terms", progress):
        above = frozenset(other for other in tested if spec.terms[other] > spec.terms[term])
        both = above | {term}
        if test == "lr":
            results[term] = likelihood_ratio(fit_without(above), fit_without(both))
        elif test == "wald":
            (joint, joint_df), (rest, rest_df) = wald_without(both), wald_without(above)
            results[term] = joint - rest, joint_df - rest_df
        else:
            null, larger = fit_without(both), spec.without_terms(set(above))
            statistic = score_statistic(
                spec.problem_at(null), null.theta, larger.basis, spec.score_information
            )[0]
            df = larger.dimension - spec.without_terms(set(both)).dimension
            results[term] = statistic if null.converged else np.nan, df
    frame = test_frame(results)
    notes = {
        "lr": estimates.independence_note,
        "score": f"From the {spec.score_information} information. {estimates.independence_note}",
        "wald": f"Covariance: {COV_TYPES[estimates.covariance.kind]}.",
    }
    failed = _no_wald_statistic(estimates) if test == "wald" else "NaN: a refit did not converge."
    return ResultTable.of(
        frame,
        f"Type II {TESTS[test]} tests: {spec.response_name}",
        "Each term is tested in all equations at once, given the terms that do not contain it.",
        notes[test].strip(),
        failed * bool(frame["statistic"].isna().any()),
        "A term with 0 df is aliased with the others." * bool((frame["df"] == 0).any()),
    )
