"""Two-way tables with given margins and given odds ratios. Tables are on the last axis."""

import numpy as np

from mvglm.arrays import Array

_TOLERANCE = 1e-12
_SWEEPS = 4  # between two checks
# Proportional fitting gains the squared correlation in a sweep, so it crawls if that is near 1.
_ROUNDS_BEFORE_NEWTON = 10
_MOST_ROUNDS = 100


def divided(numerator: Array, denominator: Array) -> Array:
    """With 0 for a category that cannot occur."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


@np.errstate(all="ignore")
def joint_tables(interaction: Array, rows: Array, columns: Array) -> Array:
    """The tables a_j·b_k·exp(interaction_jk), (J, J, n), that have these margins (J, n).

    The interaction is (J, J), or (J, J, n). See Deming and Stephan (1940).
    """
    seed = np.exp(np.clip(interaction, -300, 300))
    by_table, transposed = seed.reshape(*seed.shape[:2], -1), seed.swapaxes(0, 1)
    b = columns
    for done in range(_MOST_ROUNDS):
        for _ in range(_SWEEPS):
            last, a = b, rows / _times(seed, b)
            b = columns / _times(transposed, a)
        if not (np.abs(b - last) > _TOLERANCE * b).any():
            break
        if done >= _ROUNDS_BEFORE_NEWTON:
            tables = by_table * b * (rows / _times(seed, b))[:, None]
            step = column_effects(tables, (columns - tables.sum(axis=0))[:, None])[:, 0]
            b = b * np.exp(step / np.maximum(np.abs(step).max(axis=0), 1.0))
    return by_table * b * (rows / _times(seed, b))[:, None]


def _times(matrices: Array, vectors: Array) -> Array:
    if matrices.ndim == 2:
        return matrices @ vectors
    return np.einsum("jkn,kn->jn", matrices, vectors)


def column_effects(tables: Array, changes: Array) -> Array:
    """The changes of log b that change the columns' totals by (J, d, n), with the rows' held."""
    totals = tables.sum(axis=0)
    given_row, given_column = divided(tables, tables.sum(axis=1)[:, None]), divided(tables, totals)
    system = -np.einsum("jkn,jln->nkl", given_column, given_row)
    # A constant changes nothing, and the shares pin it. The ridge is for tables that fall apart.
    system += (1 + 1e-13) * np.eye(len(totals)) + (totals / totals.sum(axis=0)).T[:, None]
    relative = divided(changes, totals[:, None])
    return np.linalg.solve(system, relative.transpose(2, 0, 1)).transpose(1, 2, 0)
