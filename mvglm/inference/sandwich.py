"""The spread of the scores, by unit or by cluster, and what a sandwich of it cannot measure."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mvglm.arrays import Array, slices, sums_by
from mvglm.core.kernel import Block, Kernel
from mvglm.core.parts import Parts
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import shortfall
from mvglm.data.groups import Groups
from mvglm.inference.specification import Specification

# A cluster with less of every parameter's variance hides too little of it to matter.
_INFLUENTIAL = 0.05

_Totals = list[tuple[Array, Array]]  # cluster ids, and a row of sums for each


def score_totals(kernel: Kernel, blocks: Parts[Block], theta: Array) -> tuple[Array, Array]:
    """The ids of the clusters, and the weighted score of each."""
    return _by_cluster(kernel, blocks, theta, _weighted)


def cluster_variance(kernel: Kernel, blocks: Parts[Block], theta: Array) -> tuple[Array, int]:
    """The variance of the score, from the spread of the clusters' totals; and their number."""
    totals = score_totals(kernel, blocks, theta)[1]
    count = len(totals)
    totals -= totals.mean(axis=0)  # which is zero at the maximum, but not at a null hypothesis
    return totals.T @ totals * count / max(count - 1, 1), count


def unseen_variance(
    spec: Specification, optimum: Optimum, groups: Groups, bread: Array, most: float | None = None
) -> Array | None:
    """A matrix D with c′Dc > 0 where the sandwich misses too much of the variance of c′θ.

    The fit adapts to each cluster, and so absorbs part of its score: of the variance c′Vc, the
    part Σ c′V I_g V I_g V c, with I_g the cluster's information and V the inverse of their sum.
    That is all of it if the cluster has a parameter to itself, and 1 / G among G like clusters.
    """
    if not np.isfinite(bread).all():
        return None
    kernel, theta, basis = spec.problem_at(optimum).kernel, optimum.theta, optimum.basis
    blocks, influence = (
        spec.clustered_blocks(groups),
        bread @ spec.parameters.jacobian(theta).T,
    )
    ids, shares = _by_cluster(kernel, blocks, theta, partial(_squares, influence))
    influential = ids[(shares > _INFLUENTIAL * shares.sum(axis=0)).any(axis=1)]
    if not len(influential):
        return None
    information: Callable[[Block], Array] = partial(kernel.expected_information, theta)
    if not spec.has_expected_information:
        information = partial(kernel.score_products, theta)
    total = basis.T @ blocks.total(information) @ basis
    inverse, absorbed = basis @ np.linalg.pinv(total, hermitian=True) @ basis.T, 0 * bread
    for some in slices(len(influential), 2**24 // bread.size):
        found = blocks.total(partial(_of_each, information, influential[some]), _added)
        absorbed += sum(own @ inverse @ own for own in found.values())
    # Set by simulation: ordinary covariates of few clusters stay within this, and past it a test
    # at 5% rejects in about 20% or more.
    most = most or 0.23 + 2 / len(ids)
    return inverse @ absorbed @ inverse - most * inverse


def _weighted(piece: Block, scores: Array) -> Array:
    return scores * piece.weights[:, None]


def _squares(influence: Array, piece: Block, scores: Array) -> Array:
    return (scores @ influence) ** 2 * piece.weights[:, None]


def _of_each(function: Callable[[Block], Array], ids: Array, block: Block) -> dict[int, Array]:
    present = np.intersect1d(ids, np.asarray(block.clusters))
    return {one: function(block.take(block.clusters == one)) for one in present}


def _added(one: dict[int, Array], other: dict[int, Array]) -> dict[int, Array]:
    return one | {key: one.get(key, 0.0) + value for key, value in other.items()}


def _by_cluster(
    kernel: Kernel, blocks: Parts[Block], theta: Array, of: Callable[[Block, Array], Array]
) -> tuple[Array, Array]:
    """The ids, and each cluster's total of a function of its units' scores."""
    return _by_id(blocks.total(partial(_totals, kernel, theta, of), _merged))


def _totals(
    kernel: Kernel, theta: Array, of: Callable[[Block, Array], Array], block: Block
) -> _Totals:
    return [
        _by_id([(np.asarray(piece.clusters), of(piece, scores))])
        for piece, scores in kernel.score_pieces(theta, block)
    ]


def _merged(one: _Totals, other: _Totals) -> _Totals:
    """Merge only once the new parts outweigh the first, so the work stays linear."""
    parts = one + other
    return [_by_id(parts)] if sum(len(ids) for ids, _ in parts) > 2 * len(parts[0][0]) else parts


def _by_id(parts: _Totals) -> tuple[Array, Array]:
    ids, sums = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    places, distinct = pd.factorize(ids)
    if len(distinct) == len(ids):
        return ids, sums
    return distinct, sums_by(places, sums, len(distinct))


def measured_score_variance(
    spec: Specification, optimum: Optimum, groups: Groups | None
) -> tuple[Array, int]:
    """The variance of the score as the data show it, and the number of clusters."""
    problem = spec.problem_at(optimum)
    if groups is None:
        return problem.score_products(optimum.theta), 0

    def within(ids: Groups) -> tuple[Array, int]:
        return cluster_variance(problem.kernel, spec.clustered_blocks(ids), optimum.theta)

    if groups.crossed is None:
        return within(groups)
    # Cameron, Gelbach and Miller (2011). As a difference, it can be negative by chance.
    (one, count), (other, other_count) = map(within, groups.ways)
    both = within(groups.cells())[0]
    two_way = one + other - both
    if shortfall(two_way, both, below=-1e-8).any():  # raised only to 0, it would reject anything
        two_way += shortfall(two_way, both, below=0.5)
    return two_way, min(count, other_count)


def expected_score_products(problem: Problem[Kernel], theta: Array) -> Array:
    """What the model expects of the sandwich's middle, for independent rows."""
    squared = replace(problem, blocks=problem.blocks.expand(lambda b: [b.with_squared_weights()]))
    return squared.expected_information(theta)
