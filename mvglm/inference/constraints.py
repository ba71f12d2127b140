"""Linear constraints on the labelled parameters."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.core.subspace import Subspace
from mvglm.errors import ModelError
from mvglm.inference.parameters import Parameters


@dataclass(frozen=True)
class Constraints:
    """``rows @ params = values``."""

    rows: Array
    values: Array
    words: list[str]

    @classmethod
    def read(cls, parameters: Parameters, given: Any) -> Self:
        rows, values, names = parameters.read_hypothesis(given)
        words = [f"{name} = {value:g}" for name, value in zip(names, values, strict=True)]
        return cls(rows, values, words)

    def __str__(self) -> str:
        return "; ".join(self.words)

    def space(self, parameters: Parameters, within: Subspace) -> Subspace:
        """The working parameters that they leave."""
        rows, values = parameters.on_working(self.rows, self.values)
        space = within.where(rows, values)
        if not space.satisfies(rows, values):
            raise ModelError(
                f"No parameters of this model satisfy {self}: the constraints contradict each "
                "other, or the model's own."
            )
        return space

    def start(self, parameters: Parameters, usual: Array) -> Array:
        """A column's coefficients all move together, which keeps thresholds in order."""
        columns = np.array([name.column for name in parameters.names])
        together = parameters.from_public @ (columns[:, None] == np.unique(columns))
        rows, values = parameters.on_working(self.rows, self.values)
        return (
            usual
            + together @ np.linalg.lstsq(rows @ together, values - rows @ usual, rcond=1e-10)[0]
        )
