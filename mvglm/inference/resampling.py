"""Resamples of subjects, as weights of the units that hold them, and refits under those."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mvglm.arrays import Array, sums_by
from mvglm.core.kernel import Block
from mvglm.core.maximise import MAXITER, maximise
from mvglm.core.parts import Parts
from mvglm.core.problem import Optimum
from mvglm.inference.estimator import Estimator
from mvglm.inference.specification import Specification


def refit(
    spec: Specification,
    estimator: Estimator[Any],
    start: Array,
    blocks: Parts[Block],
    maxiter: int = MAXITER,
) -> Optimum:
    """The estimates from other blocks of the model's kernel, sought near ``start`` alone."""
    problem = replace(spec.problem, blocks=blocks, starts=(start,), restarts=None)
    problem = replace(problem, shortcut=spec.refit_shortcut)
    if estimator.maximises_likelihood:
        return maximise(problem.with_weights_over(spec.mean_weight), maxiter)
    return estimator.estimate(spec.with_problem(problem), (), maxiter, False)


def reweighted(blocks: Parts[Block], ratios: Array) -> Parts[Block]:
    """With each unit's weight times the ratio that its code in ``clusters`` picks."""
    return blocks.expand(partial(_reweighted, ratios))


def _reweighted(ratios: Array, block: Block) -> list[Block]:
    """Without the units that weigh nothing, or they would hide a separation."""
    own = ratios[block.clusters]
    block = replace(block, weights=block.weights * own)
    return [block] if own.all() else list(filter(len, [block.take(np.flatnonzero(own))]))


def bootstrap_ratios(counts: Array, clusters: Array | None, rng: np.random.Generator) -> Array:
    """What multiplies each unit's weight, if subjects or clusters are drawn with replacement."""
    if clusters is not None:
        return bootstrap_ratios(np.ones(clusters.max() + 1), None, rng)[clusters]
    shares, size = counts / counts.sum(), max(round(counts.sum()), 1)
    return rng.multinomial(size, shares) / (size * shares)


def fold_weights(
    weights: Array,
    counts: Array,
    strata: Array,
    clusters: Array | None,
    folds: int,
    rng: np.random.Generator,
) -> Array:
    """The weight of each unit that each fold holds out, (folds, n); they sum to ``weights``.

    A unit's ``counts`` are its subjects, which go to the folds one by one. The codes ``strata``
    are balanced over the folds, and ``clusters`` stay whole.
    """
    counts, strata = np.asarray(counts, dtype=float), np.unique(strata, return_inverse=True)[1]
    if clusters is None:
        return _spread_subjects(counts, strata, folds, rng) * weights
    codes = np.unique(clusters, return_inverse=True)[1]
    fold = _place_clusters(codes, counts, strata, folds, rng)[codes]
    return (fold == np.arange(folds)[:, None]) * np.asarray(weights, dtype=float)


def _spread_subjects(counts: Array, strata: Array, folds: int, rng: np.random.Generator) -> Array:
    """Each unit's share in each fold. A fraction of a subject is dealt as one more subject."""
    subjects = np.maximum(np.ceil(counts - 1e-9), 1).astype(np.int64)
    shares, dealt = np.zeros((folds, len(counts))), 0
    for units in np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1]):
        own = subjects[units]
        total = int(own.sum())
        # Dealing goes on where the last stratum ended, so the folds differ by one at most.
        sizes = total // folds + ((np.arange(folds) - dealt) % folds < total % folds)
        dealt += total
        shares[:, units] = _dealt(own, sizes, rng) / own
    return shares


def _dealt(subjects: Array, sizes: Array, rng: np.random.Generator) -> Array:
    """The subjects of each unit in each fold, if they are shuffled into folds of these sizes."""
    found = np.zeros((len(sizes), len(subjects)), dtype=np.int64)
    if sizes.sum() <= len(sizes) * len(subjects):
        units = rng.permutation(np.repeat(np.arange(len(subjects)), subjects))
        np.add.at(found, (np.repeat(np.arange(len(sizes)), sizes), units), 1)
        return found
    left = subjects.copy()
    for fold, size in enumerate(sizes):
        if sizes.sum() < 10**9:  # the most that NumPy draws from without replacement
            found[fold] = rng.multivariate_hypergeometric(left, size)
        else:
            found[fold] = rng.binomial(left, size / sizes[fold:].sum())
        left -= found[fold]
    return found


def _place_clusters(
    codes: Array, counts: Array, strata: Array, folds: int, rng: np.random.Generator
) -> Array:
    """Each cluster's fold: like clusters, by their most telling stratum and size, are dealt out."""
    n_clusters = int(codes.max()) + 1
    shares = counts / np.maximum(np.bincount(strata, counts), 1e-300)[strata]
    held = sums_by(codes, shares[:, None] * (strata[:, None] == np.unique(strata)), n_clusters)
    sizes = np.bincount(codes, counts)
    order = np.lexsort((rng.random(n_clusters), -sizes, held.argmax(axis=1)))
    turns = np.tile(np.arange(folds), (-(-n_clusters // folds), 1))
    fold = np.empty(n_clusters, dtype=int)
    fold[order] = rng.permuted(turns, axis=1).ravel()[:n_clusters]
    return fold
