"""The cone {d : A d ≥ 0} of directions that lower no margin.

A has a row for each margin of each unit, and is never held whole. Everything rests on one
operation, projecting a vector onto the cone. That is a non-negative least-squares problem,
solved by an active-set method on the few rows that have so far been violated.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from mvglm.arrays import Array, slices
from mvglm.core.kernel import Block, Kernel
from mvglm.core.parts import Parts
from mvglm.errors import needs_rows

# Rounding leaves margins that are exactly zero this far below it; SciPy's solver has no such
# tolerance, and would take the noise for a constraint.
_VIOLATED = 1e-10
_ZERO = 1e-7
# Past this dimension, holding A's distinct rows costs less than a pass for each projection.
_FEW_DIMENSIONS = 8
_MOST_HELD = 2**23  # numbers


class Cone:
    """The cone's part in the span of the orthonormal ``basis``, in that basis's coordinates."""

    def __init__(self, kernel: Kernel, blocks: Parts[Block] | None, basis: Array) -> None:
        self.kernel, self.blocks, self.basis = kernel, blocks, basis
        self.rows = np.empty((0, basis.shape[1]))

    def project(self, target: Array, negligible: float = _ZERO) -> tuple[Array | None, Array]:
        """The direction of the projection (None if it is zero), and the rows that bind it."""
        while True:
            direction, binding = _project(self.rows, target, negligible)
            if direction is None or self.blocks is None:
                return direction, binding
            most = 20 + len(target)
            search = partial(_violated, self.kernel, self.basis @ direction, most)
            rows = self.blocks.total(search, partial(_worst, most))[1]
            rows = rows @ self.basis[: self.kernel.n_linear]
            rows = rows[rows @ direction < -2 * _VIOLATED]
            # Known rows that are still violated mean that rounding allows no better.
            if not len(rows) or (self.rows @ direction < -2 * _VIOLATED).any():
                return direction, binding
            self.rows = np.concatenate([self.rows, rows])

    def detached(self, most: int) -> Cone | None:
        """The cone without the data, if it has at most so many distinct rows."""
        if self.blocks is None:
            return self
        rows = self.blocks.total(
            partial(_distinct_rows, self.kernel, self.basis, most), partial(_union, most)
        )
        cone = Cone(self.kernel, None, self.basis)
        cone.rows = np.reshape(list(rows.values()), (len(rows), self.basis.shape[1]))
        return cone if len(rows) <= most else None

    @cached_property
    def _held(self) -> tuple[Cone, set[bytes]]:
        """The same cone with its rows at hand, if that pays, and the keys of those rows."""
        dimension, cone = self.basis.shape[1], self
        if dimension > _FEW_DIMENSIONS:
            cone = self.detached(_MOST_HELD // dimension) or self
        return cone, set(_keys(cone.rows).tolist())

    def never_lowers(self, functions: Array) -> Array:
        """Which linear functions (m, dimension) no direction of the cone lowers.

        One projection settles many: a direction that lowers one function may lower others,
        and the rows that add up to one may add up to others.
        """
        functions, answer = unit_rows(functions), np.ones(len(functions), dtype=bool)
        undecided = np.flatnonzero(functions.any(axis=1))
        if not len(undecided):
            return answer
        cone, margins = self._held
        if margins:  # a function that is itself a margin needs no projection
            undecided = undecided[[k not in margins for k in _keys(functions[undecided]).tolist()]]
        while len(undecided):
            left = functions[undecided]
            direction, binding = cone.project(-left[0])
            if direction is None:
                amounts = left @ np.linalg.pinv(binding)
                error = np.abs(amounts @ binding - left).max(axis=1)
                settled = (amounts > -1e-12).all(axis=1) & (error < _ZERO)
            else:
                settled = left @ direction < -_ZERO / 2
                answer[undecided[settled]] = False
            settled[0] = True
            undecided = undecided[~settled]
        return answer


class RecalledCone(Cone):
    """A saved fit's cone, by some functions that it never lowers and some that it does.

    If ``lowered`` is None, the first are all of its rows. Otherwise they bound it from outside, and
    a question that they leave open needs the data.
    """

    def __init__(self, kernel: Kernel, basis: Array, rows: Array, lowered: Array | None) -> None:
        super().__init__(kernel, None, basis)
        self.rows, self.lowered = rows, lowered

    def never_lowers(self, functions: Array) -> Array:
        answer = super().never_lowers(functions)
        if self.lowered is not None:
            doubtful = unit_rows(functions[~answer])
            if ((doubtful @ self.lowered.T).max(axis=1, initial=0.0) < 1 - 1e-12).any():
                raise needs_rows("Under separation, this limit")
        return answer


def unit_rows(functions: Array) -> Array:
    """Each row at unit length, unless it is zero."""
    lengths = np.linalg.norm(functions, axis=1, keepdims=True)
    return functions / np.where(lengths > 0, lengths, 1.0)


def _violated(kernel: Kernel, direction: Array, most: int, block: Block) -> tuple[Array, Array]:
    """The lowest margins of the units that the direction harms most, and their rows."""
    margins = kernel.margins(direction, block)
    lowest = margins.min(axis=0)
    units = np.flatnonzero(lowest < -2 * _VIOLATED)
    units = np.sort(units[np.argsort(lowest[units])[:most]])
    if not len(units):
        return np.empty(0), np.empty((0, kernel.n_linear))
    which = margins[:, units].argmin(axis=0)
    rows = [
        piece[which[some], np.arange(piece.shape[1])]
        for some, piece in margin_pieces(kernel, block.take(units), len(margins))
    ]
    return lowest[units], np.concatenate(rows)


def margin_pieces(kernel: Kernel, block: Block, n_margins: int) -> Iterator[tuple[slice, Array]]:
    """The block's rows of A, (m, units, n_linear), a few units at a time."""
    for units in slices(len(block), 2**19 // (n_margins * kernel.n_linear)):
        yield units, kernel.margin_rows(block.take(units))


def _keys(rows: Array) -> Array:
    """A value for each row, which rows share if they differ only by rounding."""
    rounded = np.ascontiguousarray(rows.round(9) + 0.0)
    return rounded.view(f"V{rounded.itemsize * rows.shape[1]}")[:, 0]


def _distinct_rows(kernel: Kernel, basis: Array, most: int, block: Block) -> dict[bytes, Array]:
    """The block's rows of A that are not zero, at unit length, by their keys."""
    found: dict[bytes, Array] = {}
    for _, piece in margin_pieces(kernel, block, len(kernel.margins(basis[:, 0], block))):
        rows = piece.reshape(-1, kernel.n_linear) @ basis[: kernel.n_linear]
        lengths = np.linalg.norm(rows, axis=1)
        rows = rows[lengths > _ZERO] / lengths[lengths > _ZERO, None]
        keys, first = np.unique(_keys(rows), return_index=True)
        found.update(zip(keys.tolist(), rows[first], strict=True))
        if len(found) > most:
            break
    return found


def _union(most: int, one: dict[bytes, Array], other: dict[bytes, Array]) -> dict[bytes, Array]:
    return one if len(one) > most else one | other


def _worst(most: int, one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    margins, first = np.unique(np.concatenate([one[0], other[0]]), return_index=True)
    return margins[:most], np.concatenate([one[1], other[1]])[first[:most]]


def _project(rows: Array, target: Array, negligible: float) -> tuple[Array | None, Array]:
    """Minimise |target + amounts @ rows| over amounts ≥ 0 (Lawson and Hanson's method)."""
    size = len(target)
    active: list[int] = []
    amounts = np.empty(0)
    q, r = np.eye(size), np.empty((size, 0))
    for _ in range(50 * size + 100):
        free = q[:, len(active) :]
        residual = free @ (free.T @ target)
        length = np.linalg.norm(residual)
        if length <= negligible:
            return None, rows[active]
        margins = rows @ residual / length
        if not len(rows) or margins.min() >= -_VIOLATED:
            break
        entering = int(margins.argmin())
        q, r = linalg.qr_insert(q, r, rows[entering], len(active), "col", check_finite=False)
        active.append(entering)
        amounts = np.append(amounts, 0.0)
        while active:
            m = len(active)
            best = linalg.solve_triangular(r[:m], -target @ q[:, :m], check_finite=False)
            if best.min() >= 0:
                amounts = best
                break
            blocked = np.flatnonzero(best < 0)
            room = amounts[blocked] / (amounts[blocked] - best[blocked])
            leaving = int(blocked[room.argmin()])
            amounts = np.delete(amounts + room.min() * (best - amounts), leaving)
            q, r = linalg.qr_delete(q, r, leaving, which="col", check_finite=False)
            del active[leaving]
    return residual / length, rows[active]
