"""What a cross-nested fit does in its own way."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.base.summary import test_row
from mvglm.choice.gev.cross.specification import CrossNestedSpec
from mvglm.choice.results import ChoiceResults
from mvglm.inference.capabilities import Need, has, require
from mvglm.inference.estimates import Estimates
from mvglm.inference.profile import Profile
from mvglm.inference.terms import restriction_test
from mvglm.report.document import Grid, Part, paragraphs
from mvglm.report.tables import HypothesisTest

_AGAINST = "against the conditional logit"
_AT_EQUAL_SHARES = (
    "The allocations are not identified in the conditional logit, so the likelihood ratio is not "
    "chi-squared. This is the score test that every lambda is 1, with equal allocations."
)
_LEAST_LAMBDA, _MOST_LAMBDA = 0.02, 40.0  # a profile that gets so far has no limit


class CrossNestedProfile(Profile):
    """An allocation's limits lie in [0, 1], and those of a λ are positive."""

    tolerance = 1e-4  # the profile has kinks where another maximum takes over

    def __init__(self, estimates: Estimates[CrossNestedSpec], weights: Array) -> None:
        super().__init__(estimates, weights)
        spec, at = estimates.spec, np.abs(weights).argmax()
        name = spec.parameters.names[at]
        self.is_share, self.is_lambda = name in spec.links, name in spec.dissimilarities
        if self.is_share and not spec.fixed[at] and not 1e-9 < self.std_err < 0.1:
            self.std_err = 0.1  # it sets only the first step

    def refit(self, value: float, starts: tuple[Array, ...]) -> tuple[float, Array | None]:
        """A λ that runs off leaves a height to compare all the same."""
        spec: Any = self.estimates.spec
        space = spec.problem.space.where(self.row[None], np.array([value]))
        if not spec.has_room(space):
            return -np.inf, None
        optimum = spec.maximise(space, starts[:1])
        return optimum.llf, optimum.theta if optimum.converged else None

    def farthest(self, side: int) -> tuple[float, float]:
        if self.is_share:
            return (self.estimate, 0.0) if side < 0 else (1 - self.estimate, 1.0)
        if not self.is_lambda:
            return super().farthest(side)
        end, bound = (_LEAST_LAMBDA, 0.0) if side < 0 else (_MOST_LAMBDA, np.inf)
        return max(side * (end - self.estimate), 0.0), bound

    def limit(self, side: int, target: float) -> float:
        if np.isnan(self.estimate) and (self.is_share or self.is_lambda):
            return self.farthest(side)[1]
        return super().limit(side, target)


class CrossNestedResults(ChoiceResults):
    """The fit of a `CrossNestedLogit` whose nests overlap."""

    _spec: CrossNestedSpec
    _profile = CrossNestedProfile

    def test_against_logit(self) -> HypothesisTest:
        """The test of the conditional logit, in which every λ is 1.

        Returns
        -------
        HypothesisTest
            The score test with each alternative in equal shares of its nests. The likelihood
            ratio is not chi-squared, as the allocations are not identified under the hypothesis.
        """
        estimates, spec = self._for_tests("test_against_logit()"), self._spec
        require(estimates, Need.UNCONSTRAINED | Need.SCORE, f"The test {_AGAINST}")
        rows, plain = np.eye(spec.kernel.n_params), spec.problem.starts[0]
        shares, lambdas = spec.allocations.place, spec.kernel.lambdas
        equal = spec.problem.space.where(rows[shares], plain[shares])
        held = replace(estimates, spec=spec.with_problem(spec.problem.within(equal)))
        null, words = equal.where(rows[lambdas], plain[lambdas]), "the conditional logit holds"
        if not has(estimates, Need.CONVERGENCE):  # then it has not counted its clusters or PSUs
            require(estimates, Need.ROWS, f"The test {_AGAINST}", "")
            logit = estimates.refit(spec.with_problem(spec.problem.within(null)))
            held = replace(held, covariance=logit.covariance)
        test = restriction_test(held, null, _AGAINST, words, "score", learnt=estimates.learnt)
        return replace(test, notes=[_AT_EQUAL_SHARES, *test.notes])

    def _extra_summary(self, alpha: float) -> list[Part]:
        parts: list[Part] = paragraphs(" ".join(self._allocations()), self._passed_over())
        if has(self._estimates, Need.UNCONSTRAINED | Need.SCORE | Need.CONVERGENCE):
            test = self.test_against_logit()
            parts.append(Grid(["", "statistic", "df", "p-value"], [test_row(test, _AGAINST)]))
            parts += paragraphs(_AT_EQUAL_SHARES)
        return parts

    def _passed_over(self) -> str:
        optimum = self._estimates.optimum
        if optimum.heights is None or not optimum.converged:
            return ""
        if (gain := optimum.heights.max() - optimum.llf) < 0.01 * self._spec.mean_weight:
            return ""
        return (
            f"This is the highest maximum found. The log-likelihood is {gain:.2f} higher, too "
            "little to prefer, on the way to a lambda of 0 or infinity, where it has no maximum."
        )

    def _allocations(self) -> Iterator[str]:
        """A sentence for each alternative that has several nests."""
        spec, allocations = self._spec, self._spec.allocations
        shares = allocations.values(self._estimates.theta)
        shares = self._estimates.functions(shares, allocations.rows)[0]
        for j in np.unique(allocations.alt[np.isfinite(shares)]):
            own = np.flatnonzero(allocations.alt == j)
            parts = (f"{shares[i]:.1%} to {spec.links[i].equation}" for i in own)
            yield f"{spec.alternatives[j]} belongs {', '.join(parts)}."
