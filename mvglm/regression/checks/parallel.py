"""Tests that the equations of an ordinal model share their slopes."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.maximise import maximise
from mvglm.core.problem import Problem
from mvglm.core.subspace import Subspace
from mvglm.errors import ModelError, check_option
from mvglm.inference.capabilities import Need, has, reference_of, require
from mvglm.inference.distributions import Reference
from mvglm.inference.estimates import Estimates, estimate
from mvglm.inference.hypotheses import (
    Statistic,
    hypothesis_test,
    likelihood_ratio,
    method_notes,
    quadratic_form,
    restrictions,
    test_frame,
    wald_statistic,
)
from mvglm.inference.pooling import pooled, with_rows
from mvglm.inference.score import ScoreTest
from mvglm.progress import progress_bar
from mvglm.regression import ratios
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.links import Link
from mvglm.regression.scored import ScoredSpec
from mvglm.regression.specification import RegressionSpec
from mvglm.report.tables import HypothesisTest

_FREED_ALONE = "Each term is freed alone, with the others kept parallel."
_NEEDS = {
    "score": (Need.LIKELIHOOD, "The score test"),
    "lr": (Need.LIKELIHOOD_RATIOS, "The likelihood-ratio test"),
    "brant": (Need.TRUE_LIKELIHOOD | Need.FIXED_EFFECTS_ONLY, "Brant's test"),
}
_Tests = dict[str, Statistic]


class _NonParallel:
    """The fully non-parallel model, and the fit's place within it."""

    def __init__(self, estimates: Estimates[RegressionSpec], shared: list[str]) -> None:
        spec = estimates.spec
        self.estimates, self.spec = estimates, spec.variant(nonparallel=True)
        spans = spec.spans
        place = {(name.equation, name.column): i for i, name in enumerate(spec.parameters.names)}
        repeat = np.zeros((len(self.spec.parameters.names), len(place)))
        for row, name in zip(repeat, self.spec.parameters.names, strict=True):
            if (name.equation, name.column) in place:
                row[place[name.equation, name.column]] = 1.0
            else:
                row[place[None, name.column]] = spans[spec.equations.index(name.equation)]
        self.embedding = self.spec.parameters.from_public @ repeat @ spec.parameters.to_public
        self.theta = self.embedding @ estimates.theta
        self.freed = {term: [term] for term in shared}  # for each test; the overall one is last
        if len(shared) > 1:
            self.freed["all terms"] = shared
        self.shared = shared

    def space(self, freed: list[str]) -> Subspace:
        """The fit's parameters, and a slope in each equation for these terms."""
        parameters = self.spec.parameters
        own = parameters.from_public[:, parameters.in_terms(freed)]
        return self.spec.problem.space.within(np.hstack([self.embedding, own]))

    def differences(self, terms: list[str]) -> Array:
        """Rows that vanish when these terms are parallel, whatever the others are."""
        parallel = self.space([term for term in self.shared if term not in terms])
        return restrictions(self.spec.problem.space, parallel)


def test_parallel(
    estimates: Estimates[RegressionSpec], method: str | None, information: str, progress: bool
) -> HypothesisTest:
    """The overall test, with a table by term."""
    estimates = with_rows(estimates)
    if method is None:
        method = "score" if has(estimates, Need.LIKELIHOOD) else "wald"
    check_option("method", method, ("score", "lr", "brant", "wald"))
    check_option("information", information, ("expected", "observed"))
    spec = estimates.spec
    if not spec.family.ordinal:
        raise ModelError(
            "A nominal model has no shared slopes to test. Call test_parallel() on a Cumulative, "
            "AdjacentCategory or ContinuationRatio fit."
        )
    if isinstance(spec, ScoredSpec):
        raise ModelError(
            "The stereotype model's slopes are proportional, not parallel. Test that with "
            "test_against_baseline()."
        )
    shared = [t for t in spec.encoder.location.design.terms if t not in spec.own_terms]
    if spec.kernel.n_equations == 1 or not spec.kernel.n_shared:
        raise ModelError(
            "There are no parallel slopes to test: that needs three categories, and a term "
            "fitted without nonparallel=."
        )
    if method in _NEEDS:
        require(estimates, *_NEEDS[method], "Call test_parallel() with no argument.")
    require(estimates, Need.CONVERGENCE | Need.UNCONSTRAINED, "A test of parallel slopes")
    larger = _NonParallel(estimates, shared)
    references = [reference_of(estimates, method)] * len(larger.freed)
    if method == "score":
        tests, notes = _score_tests(larger, information)
    elif method == "lr":
        tests, notes = _lr_tests(larger, progress)
    elif method == "brant" and isinstance(spec.kernel.ratio, ratios.Cumulative):
        tests, notes = _brant_tests(larger, spec.kernel.ratio.link)
    else:
        tests, notes, references = _wald_tests(larger)
    return hypothesis_test(
        list(tests.values())[-1],
        references[-1],
        method,
        "of parallel slopes",
        "each parallel term has the same slope in all equations",
        notes,
        test_frame(tests, references),
    )


def _score_tests(larger: _NonParallel, information: str) -> tuple[_Tests, list[str]]:
    fitted, null = larger.estimates, larger.space([])
    parallel = fitted.optimum if has(fitted, Need.ML_ESTIMATOR) else fitted.spec.maximise()
    test = ScoreTest(larger.spec, parallel.mapped(larger.embedding), fitted, information)
    tests = {name: test.statistic(larger.space(own), null) for name, own in larger.freed.items()}
    notes = method_notes(fitted, "score", tests.values())
    if fitted.spec.has_random_effects:
        notes[0] = "From an approximation to the expected information, given the variances."
    if information == "observed" and has(fitted, Need.TRUE_LIKELIHOOD):
        notes = ["From the observed information, which rejects too often in small samples."]
        if any(np.isnan(statistic) for statistic, _ in tests.values()):
            notes.append("NaN: it is not positive definite. Leave out information=.")
    if not has(fitted, Need.ML_ESTIMATOR):
        notes.append("At the maximum likelihood fit of this model.")
    return tests, [*notes, _FREED_ALONE]


def _lr_tests(larger: _NonParallel, progress: bool) -> tuple[_Tests, list[str]]:
    tests, notes = {}, [_FREED_ALONE]
    for name, terms in progress_bar(larger.freed.items(), "Refitting", progress):
        optimum = larger.spec.maximise(larger.space(terms), (larger.theta,))
        tests[name] = likelihood_ratio(optimum, larger.estimates.optimum)
        try:
            larger.spec.review(optimum)
        except ModelError:
            tests[name] = np.nan, tests[name][1]
            notes.append(f"NaN for {name}: the non-parallel curves cross. Use method='score'.")
            continue
        if optimum.direction is not None:
            notes.append(f"With {name} freed some estimates are infinite; the test stands.")
        if not optimum.converged:
            notes.append(f"NaN for {name}: the non-parallel fit did not converge.")
    return tests, notes


def _wald_tests(larger: _NonParallel) -> tuple[_Tests, list[str], list[Reference]]:
    fitted = larger.estimates
    if fitted.imputations:
        # There is no other test to turn to, so curves that cross at some far value are let pass.
        each = [
            estimate(one.spec.variant(nonparallel=True), one.estimator, one.variance)
            for one in fitted.imputations
        ]
        free = pooled(each, larger.spec)
    else:
        free = fitted.refit(larger.spec, (larger.theta,) if has(fitted, Need.ML_ESTIMATOR) else ())
    optimum = free.optimum
    rows = {name: larger.differences(terms) for name, terms in larger.freed.items()}
    tests = {name: wald_statistic(free, r @ optimum.theta, r) for name, r in rows.items()}
    notes = _infinite_note(tests)
    if (fitted.is_clustered or fitted.imputations) and optimum.direction is None:
        notes = method_notes(free, "wald", tests.values())
    references = [free.covariance.reference_for(one) for one in rows.values()]
    return tests, ["From the non-parallel fit, with the other terms free.", *notes], references


def _infinite_note(tests: _Tests) -> list[str]:
    failed = any(np.isnan(statistic) for statistic, _ in tests.values())
    return ["NaN: a slope is infinite in some equation. Leave out method=."] if failed else []


def _brant_tests(larger: _NonParallel, link: Link) -> tuple[_Tests, list[str]]:
    """Brant (1990): a Wald test on separate binary fits, one at each cut."""
    spec, kernel = larger.spec, larger.spec.kernel
    if kernel.n_scale or spec.problem.space.columns is not None:
        raise ModelError(
            "Brant's test fits a separate binary model at each cut, which leaves no place for "
            "scale= or thresholds=. Use method='score' or 'wald'."
        )
    binary = replace(kernel, ratio=ratios.Cumulative(link, 1), loadings=np.ones(1))
    a, fits = kernel.n_own, []
    for cut, start in enumerate(kernel.split(spec.problem.starts[0])[0]):
        blocks = spec.problem.blocks.expand(partial(_split_at, cut))
        fits.append(maximise(Problem(binary, blocks, Subspace.whole(a), (start,))))
    theta = np.concatenate([fit.theta for fit in fits])
    kernels = [replace(binary, direction=fit.direction) for fit in fits]
    scores = spec.problem.blocks.total(partial(_score_covariance, link, kernels, theta))
    by_cut = scores.reshape(len(fits), a, len(fits), a)
    bread = linalg.block_diag(*(fit.inverse(by_cut[j, :, j]) for j, fit in enumerate(fits)))
    unbounded = linalg.block_diag(*(fit.unbounded for fit in fits))
    tests = {}
    for name, terms in larger.freed.items():
        rows = larger.differences(terms)
        covariance = rows @ bread @ scores @ bread @ rows.T
        statistic, rank, definite = quadratic_form(rows @ theta, covariance)
        finite = np.abs(rows @ unbounded).max(initial=0.0) < 1e-7
        sound = finite and definite and rank == len(rows) and all(fit.converged for fit in fits)
        tests[name] = statistic if sound else np.nan, len(rows)
    return tests, ["From separate binary fits at each cut.", *_infinite_note(tests)]


def _split_at(cut: int, block: RowBlock) -> list[RowBlock]:
    return [replace(block, y=(block.y > cut).astype(np.int16))]


@np.errstate(all="ignore")
def _score_covariance(
    link: Link, kernels: list[RegressionKernel], theta: Array, block: RowBlock
) -> Array:
    """Between cuts j ≤ l it is Σ weight · (f_j / S_j) · (f_l / F_l) · xx′."""
    a, q = len(block.x), len(kernels)
    hazards = []
    for kernel, part in zip(kernels, theta.reshape(q, a), strict=True):
        tails = link.tails(kernel.predictors(part, block)[0])
        finite = np.isfinite(kernel.log_probabilities(part, block)).all(axis=0)
        hazards.append(finite * np.exp(tails.log_pdf - np.array([tails.log_sf, tails.log_cdf])))
    out = np.empty((q, a, q, a))
    for j in range(q):
        for k in range(j, q):
            weights = block.weights * hazards[j][0] * hazards[k][1]
            out[j, :, k] = out[k, :, j] = (block.x * weights) @ block.x.T
    return out.reshape(q * a, q * a)
