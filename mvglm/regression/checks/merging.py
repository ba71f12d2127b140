"""The test that no covariate tells two categories apart, so that they can be merged."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.errors import ModelError
from mvglm.inference.capabilities import reference_of
from mvglm.inference.distributions import Reference
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import test_frame
from mvglm.inference.terms import restriction_test
from mvglm.progress import progress_bar
from mvglm.regression import ratios
from mvglm.regression.odds import modelled_position
from mvglm.regression.scored import ScoredSpec
from mvglm.regression.specification import RegressionSpec
from mvglm.report.tables import HypothesisTest, ResultTable


def _equal_slopes(spec: RegressionSpec, pair: Any) -> Subspace:
    kernel = spec.kernel
    utilities = ratios.with_reference(np.eye(kernel.n_equations))
    slopes = span_and_complement(spec.constant[:, None] * spec.has_constant)[1].T
    rows = np.kron(utilities[pair[0]] - utilities[pair[1]], slopes)
    return spec.restricted(np.pad(rows, ((0, 0), (0, kernel.n_params - rows.shape[1]))))


def _equal_scores(spec: ScoredSpec, pair: Any) -> Subspace:
    fixed, gradient = spec.scores(np.zeros(spec.kernel.n_params))
    row, value = gradient[[pair[0]]] - gradient[[pair[1]]], fixed[[pair[1]]] - fixed[[pair[0]]]
    if (null := spec.problem.space.where(row, value)).satisfies(row, value):
        return null
    if row.any() and spec.constraints is not None:
        raise spec.constraints.conflict()
    raise ModelError(
        "The first and the last category have the scores 1 and 0, which cannot be equal. Put "
        "another at one end of categories=, or call test_merge() on a BaselineCategory fit."
    )


def _merged(estimates: Estimates[RegressionSpec], pair: Any, test: str | None) -> HypothesisTest:
    """Anderson's (1984) indistinguishability: their slopes are equal, and their intercepts free."""
    spec = estimates.spec
    one, other = (spec.modelled_labels[position] for position in pair)
    null = _equal_scores(spec, pair) if isinstance(spec, ScoredSpec) else _equal_slopes(spec, pair)
    words = f"no covariate changes the odds of {one} against {other}"
    return restriction_test(estimates, null, f"of merging {one} and {other}", words, test)


def merging_tests(
    estimates: Estimates[RegressionSpec],
    categories: tuple[Any, ...],
    test: str | None,
    progress: bool,
) -> HypothesisTest | ResultTable:
    """Of two categories, or a table of every pair."""
    spec = estimates.spec
    if len(categories) == 1 and isinstance(categories[0], list):
        categories = tuple(categories[0])
    kernel, is_scored = spec.kernel, isinstance(spec, ScoredSpec)
    if not isinstance(kernel.ratio, ratios.UtilityRatio) or (kernel.n_shared and not is_scored):
        raise ModelError(
            f"In this {spec.title.lower()}, two categories have no slopes of their own that could "
            "be equal. Call test_merge() on a BaselineCategory fit of the same formula."
        )
    if kernel.n_own + kernel.n_shared <= spec.has_constant:
        raise ModelError("The model has no covariate, so nothing could tell categories apart.")
    if categories:
        pair = sorted({modelled_position(spec, "category", label) for label in categories})
        if len(pair) != 2:
            raise ModelError("Give test_merge() two different categories, or none for every pair.")
        return _merged(estimates, pair, test)
    labels, tests = spec.modelled_labels, {}
    pairs = list(combinations(range(len(labels)), 2))
    if is_scored:
        pairs.remove((0, len(labels) - 1))
    for pair in progress_bar(pairs, "Testing pairs", progress):
        tests[f"{labels[pair[0]]}, {labels[pair[1]]}"] = found = _merged(estimates, pair, test)
    frame: pd.DataFrame = test_frame(
        {name: (one.statistic, one.df) for name, one in tests.items()},
        [Reference(one.df_denom, whole_matrix=False) for one in tests.values()]
        if estimates.imputations or found.kind == "lr"
        else reference_of(estimates, found.kind),
    )
    frame["pvalue"] = [one.pvalue for one in tests.values()]
    return ResultTable.of(
        frame.rename_axis("categories"),
        f"{found.title.partition(' of merging')[0]}s of merging two categories",
        "A small p-value says that the covariates tell the two apart.",
        *dict.fromkeys(note for one in tests.values() for note in one.notes),
    )
