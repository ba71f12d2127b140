"""From rows of data to blocks with the columns and the groups of random effects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.table import Table
from mvglm.regression.data.cells import Cells
from mvglm.regression.encoder import Encoder
from mvglm.regression.kernel import RowBlock
from mvglm.regression.random.averaged import KnownBlock
from mvglm.regression.random.crossed import CrossedBlock
from mvglm.regression.random.groups import group_labels, number_groups
from mvglm.regression.random.nested import GroupBlock, whole_groups
from mvglm.regression.random.structure import Structure


@dataclass(frozen=True)
class RandomEncoder(Encoder):
    """It holds no data, but for the ids of any ``known`` groups."""

    structure: Structure
    ids: list[Sequence[str]]  # the columns of each grouping
    nested: bool
    known: list[pd.Index] | None = None

    def points(self, table: Table, strict: bool = False) -> tuple[RowBlock, Array]:
        block, estimable = super().points(table, strict)
        block = replace(block, x=np.vstack([block.x, self.structure.columns(table, strict)]))
        if self.known is None:
            return block, estimable
        counts = [len(labels) for labels in self.known]
        places = self.structure.effects.places(self.known_codes(table), counts)
        return KnownBlock(**vars(block), places=places), estimable

    def known_codes(self, table: Table) -> Array:
        """Each row's groups (L, n), with -1 for one that is not known."""
        pairs = zip(self.known or (), self.ids, strict=True)
        return np.array([labels.get_indexer(group_labels(table, ids)) for labels, ids in pairs])

    def group_codes(self, table: Table) -> Array:
        """Each row's groups (L, n), as this piece of the data numbers them."""
        return np.array([number_groups(table, ids)[0] for ids in self.ids])

    def group_blocks(self, cells: Cells) -> Iterator[GroupBlock | CrossedBlock]:
        """For a piece of the data that has whole groups."""
        codes = self.group_codes(cells.table)
        if not self.nested:
            yield CrossedBlock.of(self.block(cells), codes)
            return
        order = np.lexsort(codes[::-1])
        codes = codes[:, order]
        size = self.kernel.n_equations * self.kernel.n_params
        for rows in whole_groups(codes[0], int(np.clip(2**21 // size, 256, 16384))):
            yield GroupBlock.of(self.block(cells.take(order[rows])), codes[:, rows])
