"""Saying in the data's own terms why a regression fit is degenerate."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import DIVERGES
from mvglm.core.problem import Optimum, Problem
from mvglm.data.table import Table, as_labels, patterns
from mvglm.errors import ModelError, counted, listing
from mvglm.regression import ratios
from mvglm.regression.data.cells import Cells
from mvglm.regression.data.sample import RegressionSample
from mvglm.regression.encoder import Encoder
from mvglm.regression.kernel import RegressionKernel, RowBlock


def check_crossing(
    encoder: Encoder,
    problem: Problem[RegressionKernel],
    theta: Array,
    equations: list[Any],
    least: float = 0.0,
    remedy: str = "",
) -> None:
    """Refuse cumulative curves that cross, or are closer than ``least``, at a row of the data."""
    kernel = problem.kernel
    if not isinstance(kernel.ratio, ratios.Cumulative) or min(kernel.n_own, len(equations)) < 2:
        return
    worst = partial(_narrowest_gap, kernel, theta)
    gap, j, x = problem.blocks.total(worst, lambda a, b: min(a, b, key=lambda found: found[0]))
    if gap >= least:
        return
    # The term that narrows the gap most at that row, compared with the average row.
    whitening, a = encoder.location.whitening, kernel.n_own
    own, n_own = kernel.split(theta)[0], np.flatnonzero(whitening.kept)[a - 1] + 1
    slopes = whitening.coefficients[:, :a] @ (own[j + 1] - own[j])
    column = 1 + (slopes * (whitening.factor[1:a].T @ x[1:a]))[1:n_own].argmin()
    term = encoder.location.design.term_of[encoder.location.order[column]]
    remedy = remedy or (
        f"Keep {term} parallel, try scale='~ {term}', or use AdjacentCategory or ContinuationRatio "
        "with nonparallel=True, or BaselineCategory: those cannot cross."
    )
    raise ModelError(
        f"The fitted cumulative curves for {equations[j]!r} and {equations[j + 1]!r} cross within "
        f"the data, mainly through the non-parallel term {term}, so {equations[j + 1]!r} would "
        f"have a negative probability. An empty cell in that category does this too. {remedy}"
    )


def _narrowest_gap(
    kernel: RegressionKernel, theta: Array, block: RowBlock
) -> tuple[float, int, Array]:
    gaps = np.diff(kernel.numerators(theta, block), axis=0)
    if (drift := kernel.drift(block)) is not None:
        limit = np.where(np.abs(drift) > DIVERGES, np.sign(drift), 0.0)
        at_infinity = (limit[1:] != 0) | (limit[:-1] != 0)
        gaps = np.where(at_infinity, np.where(limit[1:] < limit[:-1], -np.inf, np.inf), gaps)
    j, row = np.unravel_index(gaps.argmin(), gaps.shape)
    return float(gaps[j, row]), int(j), block.x[:, row]


def impossible_categories(
    encoder: Encoder, sample: RegressionSample, optimum: Optimum, categories: list[Any]
) -> tuple[list[Any], list[str]]:
    """The categories that the limiting fit gives probability 0 somewhere, and where."""
    kernel = replace(encoder.kernel, direction=optimum.direction)
    vanished = partial(_vanished, encoder, kernel, optimum.theta)
    subjects = sample.cells.total(lambda cells: vanished(cells) @ cells.frequencies)
    subject, total = sample.response.name_or("the response"), sample.totals.sum()
    affected = np.flatnonzero(subjects)
    if subjects.sum() >= (len(categories) - 1) * total * (1 - 1e-12):
        return categories, [f"the covariates predict {subject} perfectly (complete separation)"]
    discrete = [f.name for f in sample.factors if f.levels and f.expression.column]
    places = {}
    if sample.cells.in_memory:
        cells = sample.local_cells("")
        where = vanished(cells)
        places = {j: _describe_rows(cells.table, discrete, where[j]) for j in affected[:8]}
    reasons = [
        f"{subject} is never {categories[j]!r} where {places[j]}"
        if places.get(j)
        else f"the covariates rule out {categories[j]!r} for {counted(subjects[j], 'subject')}"
        for j in affected[:8]
    ]
    return [categories[j] for j in affected], reasons


def _vanished(encoder: Encoder, kernel: RegressionKernel, theta: Array, cells: Cells) -> Array:
    blocks = encoder.point_blocks(cells.table)
    return np.hstack([kernel.log_probabilities(theta, block) == -np.inf for _, block in blocks])


def _describe_rows(table: Table, variables: list[str], marked: Array) -> str:
    """A few short conditions that hold for marked rows only; empty if there are none."""
    places: list[str] = []
    left = marked.copy()
    for size in (1, 2, 3):
        for names in list(combinations(variables, size))[:60]:
            number, example = patterns((table[name] for name in names), len(table))
            inside = np.bincount(number, ~marked) == 0
            for pattern in np.flatnonzero(inside & (np.bincount(number, left) > 0)):
                if len(places) == 4:
                    return " or ".join(places) + ", among others"
                row = table.take(example[pattern : pattern + 1])
                values = (f"{name} = {listing(as_labels(row[name]).used())}" for name in names)
                places.append(" and ".join(values))
                left[number == pattern] = False
            if not left.any():
                return " or ".join(places)
    return " or ".join(places) + ", among others" if places else ""
