"""A regression's part in validation: its forecasts, its subjects, and what each row adds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array, slices
from mvglm.core.kernel import INFEASIBLE, Block, Sums
from mvglm.core.parts import InMemory
from mvglm.core.problem import Optimum
from mvglm.data.computed import with_values
from mvglm.data.groups import Groups, refuse_missing_ids
from mvglm.data.screening import RequiredValues
from mvglm.data.table import Table, as_labels, row_hashes
from mvglm.errors import DataError, ModelError, check_option, issue, listing
from mvglm.inference.estimates import Estimates
from mvglm.regression.active_equations import bands_times
from mvglm.regression.data.cells import Cells
from mvglm.regression.kernel import RowBlock
from mvglm.regression.predictions import new_rows
from mvglm.regression.predictor import RegressionPredictor
from mvglm.regression.ratios import Baseline, LinkedRatio, Ratio
from mvglm.regression.sparse import SparseKernel
from mvglm.regression.specification import RegressionSpec
from mvglm.validation.forecasts import Forecasts, Outcomes, Recalibration, observed_columns
from mvglm.validation.influence import Contributions, Deletions, information_roots
from mvglm.validation.trial import Pool, Trial

_MOST_JOINED = 2**22  # numbers


def _of_cells(spec: RegressionSpec, cells: Cells, p: Array) -> Forecasts:
    name, ordinal = spec.sample.response.name_or("Y"), spec.family.ordinal
    outcomes = Outcomes(spec.categories, name, "subject", ordinal, partial(_recalibration, spec))
    count, n = p.shape
    codes, sizes, fold = np.tile(np.arange(count), n), np.full(n, count), np.zeros(n, int)
    return Forecasts(
        outcomes, p.T.ravel(), codes, sizes, cells.y, cells.weights, cells.frequencies, fold
    )


def forecasts(estimates: Estimates[RegressionSpec], newdata: Any, offset: Any) -> Forecasts:
    """For new data, or by default for those of the fit."""
    spec, sample = estimates.spec, estimates.spec.sample
    if newdata is None:
        if offset is not None:
            raise ModelError("offset= goes with newdata. Pass the data too.")
        cells = sample.local_cells("plot_calibration() without new data")
        return _of_cells(spec, cells, RegressionPredictor.of(estimates).fitted(cells.table))
    response = sample.response
    for factor in response.factors:
        factor.refuse_row_dependence("so it would mean something else on new data")
    columns = observed_columns(sample, response.variables, newdata)
    table = new_rows(sample.factors, sample.offset, newdata, offset, [*sample.given_ids, *columns])[
        0
    ]
    table = with_values(response.factors, table)
    roles = {role: name for role, name in sample.roles.items() if role != "subpop"}
    reader = replace(sample.reader, needs=RequiredValues.of(sample.every_factor, roles.values()))
    missing = reader.needs.count_missing(table)
    missing.check("drop")
    parts = InMemory([table]).expand(reader.complete).expand(reader.counted).expand(reader.cells)
    if not parts.pieces:
        raise DataError("Every count or weight of the new data is zero.")
    [cells] = parts.pieces
    if (cells.y < 0).any():
        unknown = as_labels(response.factors[0].values(cells.table.take(cells.y < 0))).used()
        raise DataError(
            f"In the new data {response.name!r} has {listing(unknown)}, which is none of the "
            f"fit's categories ({listing(spec.categories, 12)}). Correct or drop those rows."
        )
    predictor = RegressionPredictor.of(estimates)
    p = predictor.probabilities(cells.table, strict=True)
    issue(predictor.cautions(unit="cell" if response.is_counts else ""))
    return _of_cells(spec, cells, p).answered(missing.n_dropped, "row")


def _recalibration(spec: RegressionSpec, forecasts: Forecasts) -> Recalibration:
    """In the model's own link; without the categories that nobody has, whose limit is known."""
    p, ratio = np.maximum(forecasts.table, 1e-300), spec.kernel.ratio
    present, y = np.unique(forecasts.y, return_inverse=True)
    q, order = len(present) - 1, np.argsort(y, kind="stable")
    if isinstance(ratio, LinkedRatio):
        eta = ratio.predictors(p[spec.modelled])[np.searchsorted(spec.modelled, present[:-1])]
        ratio = spec.family.ratio(q)
    else:
        ratio = Baseline()
        eta = ratio.predictors(p[present])
    y, eta = y[order], np.pad(eta[:, order], ((1, 1), (0, 0)))
    # Equations are numbered from 1 here, so that absent thresholds fall on zeros.
    active = ratio.active_equations(y, q).indices(y, q) + 1
    active = np.broadcast_to(active, (len(active), len(y)))
    eta = np.take_along_axis(eta, active, axis=0)
    return partial(_recalibrated, ratio, active, eta, y, forecasts.weights[order]), q


def _recalibrated(
    ratio: Ratio, active: Array, eta: Array, y: Array, weights: Array, theta: Array, order: int
) -> Sums:
    q, intercepts = len(theta) - 1, np.pad(theta[:-1], 1)
    log_p, first, curvature = ratio.local(intercepts[active] + theta[-1] * eta, None, y, order)
    if not np.isfinite(llf := float(log_p @ weights)):
        return INFEASIBLE
    if order == 0:
        return Sums(llf)

    def by_equation(values: Array) -> Array:
        return np.bincount(active[: len(values)].ravel(), (values * weights).ravel(), q + 2)[1:-1]

    def by_parameter(values: Array) -> Array:
        return np.append(by_equation(values), (values * eta).sum(axis=0) @ weights)

    information = np.zeros((q + 1, q + 1))
    for gap, band in enumerate(curvature):
        above = np.arange(q - gap)
        information[above, above + gap] = information[above + gap, above] = by_equation(band)[above]
    information[-1] = information[:, -1] = by_parameter(bands_times(curvature, eta))
    return Sums(llf, by_parameter(first), information)


def trial(spec: RegressionSpec, groups: Groups | None) -> Trial:
    """The fit's cells, with like ones pooled."""
    cells, ids = spec.sample.local_cells("validate() by resampling"), None
    cells = cells.take(np.argsort(cells.y, kind="stable"))
    if groups is not None:
        ids = np.asarray(groups.codes)[cells.table.positions]
        refuse_missing_ids(groups.name, ids < 0)
    hashes = row_hashes(cells.table, spec.sample.keys, cells.y)
    pool = Pool.of(hashes, cells.frequencies, cells.weights, ids)
    cells = Cells(
        cells.table.take(pool.examples), cells.y[pool.examples], pool.counts, pool.weights
    )
    units, pieces = np.arange(len(cells)), slices(len(cells), spec.encoder.rows_per_block)
    blocks = [spec.encoder.block(cells.take(rows), units[rows]) for rows in pieces]

    def forecast(optimum: Optimum) -> Forecasts:
        predictor = RegressionPredictor.at(spec, optimum)
        log_p = [predictor.kernel.log_probabilities(optimum.theta, block) for block in blocks]
        return _of_cells(spec, cells, predictor.declared(np.exp(np.hstack(log_p))))

    def indifferent() -> list[Block]:
        shares = spec.weighted_totals[spec.modelled] / spec.weighted_totals.sum()
        every = [
            replace(block, y=np.full_like(block.y, code), weights=block.weights * shares[code])
            for code in np.flatnonzero(shares)
            for block in blocks
        ]
        is_sparse = isinstance(spec.kernel, SparseKernel)  # its problem joins the blocks itself
        if is_sparse or sum(block.x.size for block in every) >= _MOST_JOINED:
            return list(every)
        return RowBlock.gathered(every)

    threaded = getattr(spec.problem.blocks, "threaded", False)
    return Trial(pool, groups, InMemory(blocks, threaded), forecast, indifferent, True)


def deletions(estimates: Estimates[RegressionSpec], by: str) -> Deletions:
    """The rows of the data, or the covariate patterns."""
    check_option("by", by, ("row", "pattern"))
    spec, sample = estimates.spec, estimates.spec.sample
    cells = sample.local_cells("get_influence()")
    weights, repeated = cells.weights, by == "row" and "freq_weights" in sample.roles
    if by == "row":
        places, example, unit = np.unique(
            cells.table.positions, return_index=True, return_inverse=True
        )
        index = sample.local_source("get_influence()").index
    else:
        unit, example = cells.patterns(sample.keys)
        places, index = _pattern_index(cells.table.take(example), sample.variables)
    if repeated:
        weights = weights / np.maximum(cells.table.numbers(sample.roles["freq_weights"]), 1.0)
    totals = replace(cells, frequencies=weights).counts_by(unit, len(spec.categories))[
        spec.modelled
    ]
    kernel, theta = replace(spec.kernel, direction=estimates.optimum.direction), estimates.theta

    def contributions() -> Iterator[Contributions]:
        for rows, block in spec.encoder.point_blocks(cells.table.take(example)):
            for some, piece in kernel.small_pieces(block):
                p, gradients = kernel.probability_gradients(theta, piece)
                own = totals[:, rows][:, some]
                scores = np.einsum("jn,jnk->nk", own / np.where(p > 0, p, np.inf), gradients)
                roots = information_roots(p, gradients, own.sum(axis=0))
                yield Contributions(places[rows][some], scores, roots)

    return Deletions(by, index, contributions(), repeated)


def _pattern_index(table: Table, variables: list[str]) -> tuple[Array, pd.Index]:
    """Each pattern's place in their sorted index, and that index."""
    if not variables:
        return np.arange(len(table)), pd.RangeIndex(len(table))
    frame = table.frame(variables)
    frame = frame.sort_values(list(frame.columns))
    return np.argsort(frame.index), frame.set_index(list(frame.columns)).index
