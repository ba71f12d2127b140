"""A choice model's part in validation: its forecasts, its choosers, and what each set adds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.choice.kernel import SetBlock
from mvglm.choice.logit import LogitKernel
from mvglm.choice.predictor import Market, SetPredictor, fitted_market, read_market
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.kernel import Block
from mvglm.core.parts import InMemory
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace
from mvglm.data.computed import with_values
from mvglm.data.groups import Groups
from mvglm.data.screening import RequiredValues
from mvglm.data.table import row_hashes
from mvglm.errors import DataError, ModelError
from mvglm.inference.estimates import Estimates
from mvglm.validation.forecasts import Forecasts, Outcomes, Recalibration, observed_columns
from mvglm.validation.influence import Contributions, Deletions, information_roots
from mvglm.validation.trial import Pool, Trial

_AT_ONCE = 2**20  # numbers


def _of_market(spec: ChoiceSpec, market: Market, p: Array) -> Forecasts:
    """Of sets whose chosen row comes first."""
    sets, labels, codes = market.sets, market.labels.tolist(), market.shown
    if spec.alternatives_are_ids:
        labels, codes = ["any"], np.zeros_like(codes)
    recalibration = partial(_recalibration, spec.encoder.columns.has_all_constants)
    outcomes = Outcomes(labels, spec.sample.alt_name, "choice", False, recalibration, True)
    notes = ["Of a ranking, only the first choice is scored."] * spec.sample.ranked
    zeros = np.zeros(len(sets), int)
    return Forecasts(
        outcomes, p, codes, sets.sizes, zeros, sets.weights, sets.frequencies, zeros, notes
    )


def forecasts(predictor: SetPredictor, newdata: Any, like: Any) -> Forecasts:
    """For new data, or by default for those of the fit."""
    spec, sample = predictor.spec, predictor.spec.sample
    if newdata is None:
        if like is not None:
            raise ModelError("like= goes with newdata. Pass the data too.")
        market = fitted_market(spec, "Validation without new data")
        return _of_market(spec, market, predictor.probabilities(market)).answered(0, "set")
    columns = observed_columns(sample, sample.response.columns, newdata)
    market = read_market(spec, newdata, like, over=columns)
    table = with_values([sample.response], market.table.detached())
    sets = replace(market.sets, table=table, alt=market.shown)
    weights = columns[len(sample.response.columns) :]
    needs = RequiredValues.of([] if sample.ranked else [sample.response], weights)
    sets = sets.keep(sets.count(~needs.complete(table)) == 0)
    if not len(sets):
        raise DataError("Every choice set of the new data has a missing value.")
    incomplete, sets = len(sets.cases) - len(sets), sample.as_observed(sets)
    in_model = replace(sets, alt=market.sets.alt[sets.table.positions], depth=None)
    market = replace(market, sets=in_model, shown=sets.alt)
    return _of_market(spec, market, predictor.probabilities(market)).answered(incomplete, "set")


def _recalibration(has_constants: bool, forecasts: Forecasts) -> Recalibration:
    """A conditional logit of log P. The constant of what nobody chose is minus infinity."""
    chosen = np.unique(forecasts.y)
    constants = chosen[:-1] if has_constants else chosen[:0]
    possible = (forecasts.p > 0) & (np.isin(forecasts.codes, chosen) | (not has_constants))
    log_p, k, blocks = np.log(np.where(possible, forecasts.p, 1.0)), len(constants) + 1, []
    for size in np.unique(forecasts.sizes):
        alike = np.flatnonzero(forecasts.sizes == size)
        for some in slices(len(alike), _AT_ONCE // (k * size)):
            rows = forecasts.starts[alike[some]] + np.arange(size)[:, None]
            alt, weights = forecasts.codes[rows], forecasts.weights[alike[some]]
            x = np.concatenate([alt == constants[:, None, None], log_p[rows][None]])
            offset = np.where(possible[rows], 0.0, -np.inf)
            blocks.append(SetBlock(x=x, alt=alt, offset=offset, weights=weights))
    problem = Problem(LogitKernel(n_columns=k), InMemory(blocks), Subspace.whole(k), ())
    return problem.sums, len(constants)


def trial(spec: ChoiceSpec, groups: Groups | None) -> Trial:
    """The fit's sets, with like ones pooled."""
    sets, sample = spec.sample.local_sets("validate() by resampling"), spec.sample
    depth = 0 if sets.depth is None else sets.depth[sets.set_of_row]
    places = (sets.place_in_set * (sets.sizes.max() + 1) + depth).astype(np.int64)
    names = [sample.alt, *sample.variables, *(f.key for f in sample.factors if f.row_dependent)]
    hashes = np.add.reduceat(row_hashes(sets.table, names, places), sets.starts)
    ids = None if groups is None else spec.cluster_of_sets(groups)
    pool = Pool.of(hashes, sets.frequencies, sets.weights, ids)
    sets = sets.keep(np.bincount(pool.examples, minlength=len(sets)) > 0)
    sets = replace(sets, frequencies=pool.counts, sampling=pool.weights / pool.counts)
    market, blocks = (
        Market(sets, sets.alt, spec.labels, False),
        spec.encoder.blocks(sets, np.arange(len(sets))),
    )

    def forecast(optimum: Optimum) -> Forecasts:
        kernel, p = spec.prediction_kernel(optimum), np.empty(len(sets.alt))
        for block in blocks.pieces:
            rows = sets.starts[block.clusters] + np.arange(len(block.alt))[:, None]
            p[rows] = kernel.probabilities(optimum.theta, block)
        return _of_market(spec, market, p)

    def indifferent() -> list[Block]:
        # Pairs take far less memory, but bound the probabilities of a logit alone.
        even = _even_pairs if spec.is_logit else _even_sets
        return [one for block in blocks.pieces for one in even(block)]

    # An alternative that nobody chose may still have been ranked above another.
    needs_each = spec.encoder.columns.has_all_constants and not sample.ranked
    return Trial(pool, groups, blocks, forecast, indifferent, needs_each)


def _even_sets(block: SetBlock) -> Iterator[SetBlock]:
    """The sets, with each alternative chosen as often."""
    block = replace(block, weights=block.weights / len(block.alt))
    return map(block.choosing, range(len(block.alt)))


def _even_pairs(block: SetBlock) -> Iterator[SetBlock]:
    """The chosen alternative against each other one, with each of the two chosen as often."""
    if others := len(block.alt) - 1:
        sets = np.tile(np.arange(len(block)), others)
        places = np.array([0 * sets, np.repeat(1 + np.arange(others), len(block))])
        pairs = SetBlock(
            x=block.x[:, places, sets],
            alt=block.alt[places, sets],
            offset=None if block.offset is None else block.offset[places, sets],
            weights=block.weights[sets] / others,
        )
        yield from _even_sets(pairs)


def deletions(estimates: Estimates[ChoiceSpec]) -> Deletions:
    """The sets, by their ids."""
    spec, theta = estimates.spec, estimates.theta
    if spec.is_simulated:
        raise ModelError(
            "get_influence() needs each set's score, and a simulated likelihood gives it only "
            "with an error. Call it on the model with covariance='independent'."
        )
    sets, kernel = spec.sample.local_sets("get_influence()"), estimates.problem.kernel
    predicting = spec.prediction_kernel(estimates.optimum)

    def contributions() -> Iterator[Contributions]:
        for which, _, block, _ in spec.encoder.encode(sets):
            size = len(block.alt)
            depth = np.ones(len(block), int) if block.depth is None else block.depth
            stages = range(max(min(depth.max(), size - 1), 1))
            for some in slices(len(block), _AT_ONCE // (len(stages) * size * len(theta))):
                piece, roots = block.take(some), []
                weights = piece.weights / np.maximum(sets.frequencies[which[some]], 1.0)
                for stage in stages:  # a ranking is a choice from what is left, at each rank
                    offset = None if piece.offset is None else piece.offset[stage:]
                    left = replace(
                        piece, x=piece.x[:, stage:], alt=piece.alt[stage:], offset=offset
                    )
                    found = predicting.probability_gradients(theta, replace(left, depth=None))
                    roots.append(information_roots(*found, weights * (stage < depth[some])))
                scores = kernel.scores(theta, piece) * weights[:, None]
                yield Contributions(sets.number[which[some]], scores, np.hstack(roots))

    return Deletions("set", sets.cases, contributions(), "freq_weights" in spec.sample.roles)
