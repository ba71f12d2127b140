"""Comparing choice fits."""

from collections.abc import Sequence

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.problem import Optimum
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.errors import ModelError
from mvglm.inference.capabilities import Need, has, require
from mvglm.inference.comparison import Comparison, different_rows
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import likelihood_ratio, lr_test
from mvglm.inference.terms import test_restriction
from mvglm.report.tables import HypothesisTest


def _canonical(spec: ChoiceSpec) -> tuple[Array, list[Array]]:
    """An order of the rows that no option changes, and what was observed in that order."""
    sets = spec.sets
    cases = np.array([str(case) for case in sets.cases[sets.number]])[sets.set_of_row]
    labels = np.array([str(label) for label in spec.alternatives])[sets.alt]
    depth = 1 if sets.depth is None else np.minimum(sets.depth, sets.sizes - 1)[sets.set_of_row]
    place = np.minimum(sets.place_in_set, depth)
    order = np.lexsort((labels, cases))
    return order, [part[order] for part in (cases, labels, place, sets.weights[sets.set_of_row])]


class ChoiceComparison(Comparison[ChoiceSpec]):
    """Fits of the same choices from the same sets."""

    def __init__(self, fits: Sequence[Estimates[ChoiceSpec]], by: list[str]) -> None:
        if by:
            raise ModelError("by= is for regression models: choice data have no table for G².")
        super().__init__(fits, by)
        self.orders, observed = zip(*map(_canonical, self.specs), strict=True)
        if not all(all(map(np.array_equal, observed[0], other)) for other in observed[1:]):
            raise different_rows(self.specs)

    def _differences(self, i: int) -> tuple[Array, Array]:
        """The working columns and the offset, less their means in each set, in canonical order."""
        spec = self.specs[i]
        sets = spec.sets
        values = np.zeros((spec.n_columns + 1, len(sets.table)))
        for _, rows, block, _ in spec.encoder.encode(sets):
            values[:-1, rows] = block.x - block.x.mean(axis=1, keepdims=True)
            if block.offset is not None:
                values[-1, rows] = block.offset - block.offset.mean(axis=0)
        values = values[:, self.orders[i]]
        return values[:-1], values[-1]

    def contains(self, larger: int, smaller: int) -> bool:
        if not self.specs[larger].extends(self.specs[smaller]):
            return False
        (big, big_offset), (small, small_offset) = map(self._differences, (larger, smaller))
        combination = np.random.default_rng(0).uniform(0.5, 1, len(small))
        wanted = combination @ small + small_offset - big_offset
        error = wanted - np.linalg.solve(big @ big.T, big @ wanted) @ big
        return bool(np.abs(error).max() < 1e-6)

    def restriction(self, larger: int, smaller: int) -> Subspace | None:
        spec, other = self.specs[larger], self.specs[smaller]
        own, theirs = (one.parameters.names[len(one.linear.names) :] for one in (spec, other))
        if own != theirs and (theirs or not has(self.fits[larger], Need.INFORMATIVE_SCORE)):
            return None
        (big, big_offset), (small, small_offset) = map(self._differences, (larger, smaller))
        found = np.linalg.solve(big @ big.T, big @ np.vstack([small, small_offset - big_offset]).T)
        rows = span_and_complement(found[:, :-1])[1].T
        padding = (0, 0), (0, len(own))
        space = spec.problem.space if own == theirs else _with_plain_errors(spec)
        return space.where(np.pad(rows, padding), rows @ found[:, -1])


def _with_plain_errors(spec: ChoiceSpec) -> Subspace:
    """The parameters with independent errors, which is where the search starts."""
    problem, k = spec.problem, spec.n_columns
    return problem.space.where(np.eye(problem.kernel.n_params)[k:], problem.starts[0][k:])


def test_plain_errors(
    estimates: Estimates[ChoiceSpec], plain: Optimum, model: str, null: str
) -> HypothesisTest:
    """The test of the fit ``plain``, with the same utilities and independent errors."""
    spec = estimates.spec
    if has(estimates, Need.INFORMATIVE_SCORE) and not has(estimates, Need.TRUE_LIKELIHOOD):
        space = _with_plain_errors(spec)
        return test_restriction(estimates, space, f"against {model}", null, estimates.learnt)
    require(
        estimates,
        Need.LIKELIHOOD_RATIOS,
        "The likelihood-ratio test",
        "A variance of zero has no Wald test either; see the intervals of random_coefficients().",
    )
    found = likelihood_ratio(estimates.optimum, plain)
    return lr_test(found, spec.zero_variances(()), f"against {model}", null)


def test_against_logit(estimates: Estimates[ChoiceSpec]) -> HypothesisTest:
    """The test of the conditional logit with the same utilities."""
    spec = estimates.spec
    logit = spec.logit_comparison()
    if logit is None:
        raise ModelError(
            f"A {spec.title.lower()} is not a generalisation of the conditional logit, so there "
            "is no such test. Compare the AIC with mvglm.compare()."
        )
    model = "the conditional logit"
    return test_plain_errors(estimates, logit, model, f"{model} holds")
