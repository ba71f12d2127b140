"""Comparing fits of the same measurements."""

import numpy as np

from mvglm.arrays import Array
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.inference.comparison import Comparison
from mvglm.regression.comparison import RegressionComparison
from mvglm.regression.nesting import columns_of


class ContinuousComparison(RegressionComparison):
    """The thresholds are the same, so one model contains another if its predictor does."""

    def _columns(self, model: int) -> Array:
        """The working columns with the constant first, and last the offset."""
        table = columns_of(self.cells.first(lambda cells: cells.table), model)
        block = self.specs[model].encoder.points(table)[0]
        return np.vstack([block.x, np.zeros(len(block)) if block.offset is None else block.offset])

    def contains(self, larger: int, smaller: int) -> bool:
        return self.restriction(larger, smaller) is not None

    def restriction(self, larger: int, smaller: int) -> Subspace | None:
        big, small, space = (
            *map(self._columns, (larger, smaller)),
            self.specs[smaller].problem.space,
        )
        fixed = space.shift @ small[1:-1] + small[-1]
        links = {self.specs[model].family.link for model in (larger, smaller)}
        if len(links) > 1 and (space.dimension or np.ptp(fixed)):
            return None
        wanted = np.vstack([fixed - big[-1], space.basis.T @ small[1:-1]]).T
        found = np.linalg.lstsq(big[:-1].T, wanted, rcond=None)[0]
        if np.abs(big[:-1].T @ found - wanted).max() > 2e-7:
            return None
        part = Subspace(found[1:, 0], span_and_complement(found[1:, 1:])[0])
        return part if self.specs[larger].problem.space.holds(part) else None

    def goodness(self) -> tuple[list[tuple[float, float, float]], str]:
        return Comparison.goodness(self)
