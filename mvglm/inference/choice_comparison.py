"""Comparing choice fits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mvglm.arrays import Array
from mvglm.errors import ModelError
from mvglm.inference.comparison import Comparison
from mvglm.inference.distributions import chi2_pvalue
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import likelihood_ratio
from mvglm.inference.nesting import different_rows
from mvglm.report.tables import HypothesisTest
from mvglm.specs.choice import ChoiceSpec


def _canonical(spec: ChoiceSpec) -> tuple[Array, list[Array]]:
    """An order of the rows that no option changes, and what was observed in that order."""
    sets = spec.sets
    cases = np.array([str(case) for case in sets.cases[sets.number]])[sets.set_of_row]
    labels = np.array([str(label) for label in spec.alternatives])[sets.alt]
    depth = 1 if sets.depth is None else np.minimum(sets.depth, sets.sizes - 1)[sets.set_of_row]
    place = np.minimum(np.arange(len(labels)) - sets.starts[sets.set_of_row], depth)
    order = np.lexsort((labels, cases))
    return order, [part[order] for part in (cases, labels, place, sets.weights[sets.set_of_row])]


class ChoiceComparison(Comparison):
    """Fits of the same choices from the same sets."""

    def __init__(self, fits: Sequence[Estimates], by: list[str]) -> None:
        if by:
            raise ModelError("by= is for regression models: choice data have no table for G².")
        super().__init__(fits)
        self.specs = [fit.spec for fit in fits if isinstance(fit.spec, ChoiceSpec)]
        self.orders, observed = zip(*map(_canonical, self.specs), strict=True)
        if not all(all(map(np.array_equal, observed[0], other)) for other in observed[1:]):
            missing = [spec.sample.census.missing for spec in self.specs]
            raise different_rows([spec.nobs for spec in self.specs], missing)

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
        wanted = (
            np.random.default_rng(0).uniform(0.5, 1, len(small)) @ small + small_offset - big_offset
        )
        error = wanted - np.linalg.solve(big @ big.T, big @ wanted) @ big
        return bool(np.abs(error).max() < 1e-6)

    def pvalue(self, larger: int, smaller: int, statistic: float, df: int) -> tuple[float, str]:
        on_boundary = self.specs[larger].boundary_pvalue(self.specs[smaller], statistic, df)
        return on_boundary or super().pvalue(larger, smaller, statistic, df)


def test_against_logit(estimates: Estimates) -> HypothesisTest:
    """The likelihood-ratio test of the conditional logit with the same utilities."""
    spec = estimates.spec
    assert isinstance(spec, ChoiceSpec)
    logit = spec.logit_comparison(estimates.optimum)
    if logit is None:
        raise ModelError(
            f"A {spec.title.lower()} is not a generalisation of the conditional logit, so there "
            "is no such test. Compare the AIC with mvglm.compare()."
        )
    estimates.require_maximum("The likelihood-ratio test")
    statistic, df = likelihood_ratio(estimates.optimum, logit)
    pvalue, remark = spec.boundary_pvalue(None, statistic, df) or (chi2_pvalue(statistic, df), "")
    notes = [note for note in (remark, estimates.independence_note) if note]
    title = "Likelihood-ratio test against the conditional logit"
    return HypothesisTest(statistic, pvalue, df, title, "the conditional logit holds", notes)
