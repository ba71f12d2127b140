"""Folds of subjects, as weights of the units that hold them."""

import numpy as np

from mvglm.arrays import Array, sums_by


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
