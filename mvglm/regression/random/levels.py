"""What the groups say of the design: which columns describe whole groups, and which variances
the pairs of responses within groups can show.
"""

from __future__ import annotations

from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.core.subspace import null_space
from mvglm.data.table import Labels, patterns
from mvglm.errors import DataError, listing
from mvglm.regression.data.cells import Cells
from mvglm.regression.random.encoder import RandomEncoder
from mvglm.regression.random.parameters import RandomParameters

_NONE_WITHIN = 1e-10  # the share of a working column's variance that is rounding


def _group_sums(codes: Array, left: Array, right: Array) -> Array:
    """Σ left·right′ over each group's rows: (G, len(left), len(right))."""
    rows, shape = np.arange(len(codes)), (codes.max() + 1, len(codes))
    return np.stack([sparse.csr_array((one, (codes, rows)), shape) @ right.T for one in left], 1)


def _within(x: Array, z: Array, weights: Array, codes: Array) -> Array:
    """The products of the columns x that are left, after each group's own regression on z."""
    weighted = z * weights
    products, with_x = _group_sums(codes, weighted, z), _group_sums(codes, weighted, x)
    slopes = (
        np.linalg.pinv(products, 1e-12, hermitian=True) @ with_x
        if len(z) > 1
        else with_x / products
    )
    left = x - sum(slopes[codes, i].T * column for i, column in enumerate(z))
    return (left * weights) @ left.T


def _pair_products(z: Array, other: Array, weights: Array, codes: Array) -> Array:
    """Σ z_i ⊗ other_i ⊗ z_j ⊗ other_j over the pairs of responses i ≠ j in a group."""
    sums = _group_sums(codes, z * weights, other).reshape(codes.max() + 1, -1)
    own = (z[:, None] * other).reshape(-1, len(codes))
    products = sums.T @ sums - (own * weights * np.minimum(weights, 1)) @ own.T
    return products.reshape(len(z), len(other), len(z), len(other))


def _sums(encoder: RandomEncoder, cells: Cells) -> list[Array]:
    effects, block, codes = (
        encoder.structure.effects,
        encoder.block(cells),
        encoder.group_codes(cells.table),
    )
    x, z = np.split(block.x, [len(block.x) - effects.dimension])
    ones, weights, within = np.ones((1, len(block))), block.weights, []
    for level, own in enumerate(codes):
        slopes = z[(effects.grouping == level) & (effects.along == 0)]
        constant = _within(x, ones, weights, own)
        alone = len(slopes) == 1 and np.ptp(slopes) == 0
        within.append(
            [constant, constant if alone else _within(x, np.vstack([ones, slopes]), weights, own)]
        )
    pairs = np.zeros((effects.dimension,) * 4)
    for one, other in combinations_with_replacement(range(len(codes)), 2):
        both = patterns(
            (Labels(c, [None] * (c.max() + 1)) for c in codes[[one, other]]), len(block)
        )[0]
        a, b = effects.spans[one], effects.spans[other]
        pairs[a, b, a, b] = _pair_products(z[a], z[b], weights, both)
        pairs[b, a, b, a] = pairs[a, b, a, b].transpose(1, 0, 3, 2)
    return [np.array(within), pairs, weights.sum()]


def group_level_columns(
    encoder: RandomEncoder, parameters: RandomParameters, cells: Parts[Cells]
) -> list[dict[str, Any]]:
    """For each grouping, how many working columns are ``constant`` within its groups; and a basis
    of those that its effects could stand in for, ``between``.
    """
    within, pairs, total = cells.total(
        partial(_sums, encoder), lambda one, other: list(map(np.add, one, other))
    )
    _refuse_unidentified(parameters, pairs)
    found = []
    for values, vectors in map(np.linalg.eigh, within / total):
        none = values < _NONE_WITHIN
        found.append({"constant": int(none[0].sum()), "between": vectors[1][:, none[1]]})
    return found


def _refuse_unidentified(parameters: RandomParameters, pairs: Array) -> None:
    """A categorical response shows its effects only through its likeness to others."""
    structure = parameters.structure
    (i, j), along = structure.pairs.T, structure.effects.along
    first = np.flatnonzero((along[i] == 0) & (along[j] == 0))  # the other equations are alike
    units = structure.effects.basis[first]
    units = units + units.swapaxes(1, 2)
    gram = np.einsum("mac,abcd,nbd->mn", units, pairs, units, optimize=True)
    if not (loose := null_space(gram, 1e-12)).shape[1]:
        return
    # The working effects mix the raw ones, so the loose directions are carried over to those.
    raw = structure.to_raw @ np.tensordot(loose.T, units, 1) @ structure.to_raw.T
    sizes = np.linalg.norm(structure.to_raw, axis=1)
    named = (np.abs(raw / np.outer(sizes, sizes)) > 1e-6).any(axis=0)[i, j]
    labels = parameters.labels[parameters.spreads][named]
    groupings = list(dict.fromkeys(structure.names[at].grouping for at in i[named]))
    cause = (
        "A random slope needs a variable that changes within the groups, and with two visits "
        "that are the same for everybody, only an intercept can be random. Take the slope out. "
        "Beside an effect for every level of a factor, an intercept is one too many."
    )
    if len(groupings) > 1:
        cause = f"{listing(groupings)} put the same rows together. Keep one of them."
    raise DataError(f"The data cannot identify {listing(labels)}. {cause}")
