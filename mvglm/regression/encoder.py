"""From rows of data to a regression kernel's blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.core.parts import Parts
from mvglm.core.rank import Whitening, whiten
from mvglm.data.design import Design
from mvglm.data.learnt import Learnt
from mvglm.data.screening import numeric_column
from mvglm.data.table import Table
from mvglm.regression.data.cells import Cells
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.sparse import SparseBlock, SparseKernel


def rows_at_once(n_columns: int) -> int:
    """How many rows of a design to build at a time."""
    return int(np.clip(2**18 // n_columns, 1024, 8192))


@dataclass(frozen=True)
class WorkingColumns:
    """A design's columns in the kernel's order, and their well-conditioned basis."""

    design: Design
    order: Array
    whitening: Whitening

    @classmethod
    def learn(
        cls, design: Design, order: Array, cells: Parts[Cells], learnt: Learnt, name: str
    ) -> WorkingColumns:
        columns, precision = partial(weighted_columns, design, order), design.precision[order]
        compressed = partial(_sparse_columns, design, order) if design.is_sparse else None
        learn = partial(whiten, cells, columns, design.has_intercept, precision, compressed)
        return cls(design, order, learnt.record(name, Whitening, learn))

    @cached_property
    def is_sparse(self) -> bool:
        """Not if a column is so far from zero, or so near to others, that products need care."""
        if not self.design.is_sparse:
            return False
        sizes = np.linalg.norm(self.whitening.factor, axis=0)
        return bool((np.abs(self.whitening.coefficients) * sizes[:, None]).max() < 1e4)

    @property
    def names(self) -> list[str]:
        return [self.design.names[i] for i in self.order]

    def raw(self, table: Table, strict: bool = False) -> Array:
        return _ordered(self.design.matrix(table, strict), self.order)


def _ordered(x: Array, order: Array) -> Array:
    return x if (np.diff(order) == 1).all() else x[order]


def weighted_columns(design: Design, order: Array, cells: Cells) -> Iterator[tuple[Array, Array]]:
    """A design's columns in this order, with the weights, a few rows at a time."""
    for piece in cells.pieces(rows_at_once(len(order))):
        yield _ordered(design.matrix(piece.table), order), piece.weights


def _sparse_columns(design: Design, order: Array, cells: Cells) -> Iterator[tuple[Array, Array]]:
    yield _ordered(design.sparse_matrix(cells.table), order), cells.weights


@dataclass(frozen=True)
class Encoder:
    """All that is needed to put rows before a kernel. It holds no data."""

    kernel: RegressionKernel
    location: WorkingColumns
    scale: WorkingColumns | None  # its intercept is not a column of the kernel
    scale_shift: Array  # added to the centred scale columns, to give them back their zero
    offset: str | None
    offset_sign: float
    codes: Array  # the kernel's code of each declared category

    def points(self, table: Table, strict: bool = False) -> tuple[RowBlock, Array]:
        """The rows as a block without responses, and which of them the design identifies."""
        location, ones = self.location, np.broadcast_to(1.0, len(table))
        rest: dict[str, Any] = {"y": np.zeros(len(table), np.int16), "weights": ones}
        if self.offset is not None:
            rest["offset"] = self.offset_sign * numeric_column(table, self.offset, "offsets")
        if isinstance(self.kernel, SparseKernel):
            raw: Any = _ordered(location.design.sparse_matrix(table, strict), location.order)
            block = SparseBlock(raw=raw, basis=location.whitening.coefficients, **rest)
            return block, location.whitening.estimable(raw)
        raw = location.raw(table, strict)
        x, estimable = location.whitening.apply(raw), location.whitening.estimable(raw)
        if self.scale is not None:
            raw = self.scale.raw(table, strict)
            estimable &= self.scale.whitening.estimable(raw)
            x = np.concatenate([x, self.scale.whitening.apply(raw)[1:] + self.scale_shift[:, None]])
        return RowBlock(x=x, **rest), estimable

    def point_blocks(self, table: Table) -> Iterator[tuple[slice, RowBlock]]:
        """Rows that need no checks, a block at a time."""
        for rows in slices(len(table), self.rows_per_block):
            yield rows, self.points(table.take(rows))[0]

    def block(self, cells: Cells, clusters: Array | None = None) -> RowBlock:
        """The cells as they stand."""
        points, y = self.points(cells.table)[0], self.codes[cells.y]
        return replace(points, y=y, weights=cells.weights, squares=cells.squares, clusters=clusters)

    @property
    def rows_per_block(self) -> int:
        return min(self.kernel.rows_per_block, 2 * rows_at_once(len(self.location.order)))

    def blocks(self, size: int, cells: Cells) -> Iterator[RowBlock]:
        """The cells, ``size`` at a time, in the order that the kernel handles fastest."""
        if self.kernel.ratio.wants_sorted_rows:
            cells = cells.take(np.argsort(cells.y, kind="stable"))
        return map(self.block, cells.pieces(size))
