"""Moving a number inside a formula: which terms have a slope, and how far a difference may reach.

A term may jump, as ``np.where(age >= 65, 1, 0)`` does, end, as a spline does, or grow steep, as a
root does at zero. A difference across such a point would measure the step size and not the model.
"""

from collections.abc import Iterable

import numpy as np

from mvglm.arrays import Array
from mvglm.data.factor import Factor
from mvglm.data.table import Labels, Table
from mvglm.errors import ModelError

# More levels than this make a table of contrasts that nobody reads.
MOST_STEP_LEVELS = 50
_STEP = 2e-5  # of a standard deviation: truncation and rounding are then both near 1e-10


def _at(factor: Factor, table: Table, name: str, x: Array) -> Array:
    values = factor.values(table.joined({name: x}))
    return np.asarray(values, float).reshape(len(x), -1)


def is_step(factor: Factor, table: Table) -> bool:
    """Whether a computed term has labels, or is level beside each row in every measurement."""
    if factor.expression.column is not None or factor.row_dependent:
        return False
    if factor.levels is not None:
        return True
    table, measurements = table.detached(factor.columns), 0
    for name, x in table.columns.items():
        if isinstance(x, Labels) or x.ndim > 1 or x.dtype.kind in "mM":
            continue
        x = table.numbers(name)
        if np.isin(known := x[~np.isnan(x)], (0, 1)).all():
            continue
        measurements += 1
        nudge = _STEP * (known.std() or 1.0)
        here, above, below = (_at(factor, table, name, x + s * nudge) for s in (0, 1, -1))
        if ((here != above) & (here != below)).any():
            return False
    return measurements > 0


def difference_ends(
    factors: Iterable[Factor], table: Table, name: str, spread: float
) -> tuple[Array, Array]:
    """Values just above and below the column's, between which the numeric ``factors`` are smooth.

    The step shrinks where they are not. At a jump or an end, one value is the column's own. A gap
    that a term fills stays a gap.
    """
    x = table.numbers(name)
    usual = np.full(len(x), _STEP * (spread or 1.0))
    curved = [f for f in factors if f.expression.column is None and name in f.columns]
    if not curved:
        return x + usual, x - usual
    table = table.detached({column for factor in curved for column in factor.columns})
    sides = _smooth_sides(curved, table, name, usual)
    steps, rough, step = usual * sides, np.flatnonzero(~sides.all(axis=0)), usual[0]
    for _ in range(4):
        if not len(rough):
            break
        step /= 30
        # Shorter than this, a step would drown in the rounding of x.
        shorter = np.maximum(step, 1e6 * np.spacing(np.abs(x[rough])))
        smooth = _smooth_sides(curved, table.take(rough).detached(), name, shorter).all(axis=0)
        steps[:, rough[smooth]] = shorter[smooth]
        rough = rough[~smooth]
    if len(stuck := np.flatnonzero(~steps.any(axis=0))):
        raise ModelError(
            f"{' or '.join(factor.code for factor in curved)} has no finite slope at {name} = "
            f"{x[stuck[0]]:.10g}, so {name!r} has no marginal effect there, nor an average one. "
            "Ask for it at other values or for other variables, or compare predictions."
        )
    return x + steps[0], x - steps[1]


def _smooth_sides(factors: list[Factor], table: Table, name: str, step: Array) -> Array:
    """(2, n): whether half a step up, or down, makes at most half the change of a whole one."""
    x, smooth = table.numbers(name), np.ones((2, len(table)), dtype=bool)
    for factor in factors:
        here = _at(factor, table, name, x)
        rounding = 1e-14 * np.abs(here).max(axis=1, keepdims=True)
        for side, move in zip(smooth, (step, -step), strict=True):
            half, whole = (np.abs(_at(factor, table, name, x + s * move) - here) for s in (0.5, 1))
            side &= ((half <= 0.5005 * whole + rounding) & np.isfinite(whole)).all(axis=1)
            # A jump in the far half of the step leaves the near half with next to no change.
            side &= ~((half < 1e-3 * whole) & (whole > rounding)).any(axis=1)
    return smooth
