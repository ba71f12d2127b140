"""From rows of data to a regression kernel's blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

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
        learn = partial(whiten, cells, columns, design.has_intercept, precision)
        return cls(design, order, learnt.record(name, Whitening, learn))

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
        raw = self.location.raw(table, strict)
        x = self.location.whitening.apply(raw)
        estimable = self.location.whitening.estimable(raw)
        if self.scale is not None:
            raw = self.scale.raw(table, strict)
            estimable &= self.scale.whitening.estimable(raw)
            x = np.concatenate([x, self.scale.whitening.apply(raw)[1:] + self.scale_shift[:, None]])
        offset = None
        if self.offset is not None:
            offset = self.offset_sign * numeric_column(table, self.offset, "offsets")
        ones = np.broadcast_to(1.0, len(table))
        y = np.zeros(len(table), np.int16)
        return RowBlock(x=x, y=y, weights=ones, offset=offset), estimable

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
