"""Linear constraints on the labelled parameters."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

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
        given = given.to_dict() if isinstance(given, pd.Series) else given
        rows, values, names = parameters.read_hypothesis(given)
        words = [f"{name} = {value:g}" for name, value in zip(names, values, strict=True)]
        return cls(rows, values, words)

    def __str__(self) -> str:
        return "; ".join(self.words)

    def conflict(self) -> ModelError:
        """The refusal of a hypothesis that cannot hold with them."""
        return ModelError(
            f"The constraints ({self}) rule out this hypothesis. Test it in a fit without them."
        )

    def check_hypothesis(self, rows: Array, values: Array) -> None:
        """Refuse ``rows @ params = values`` if it contradicts them."""
        rows, values = np.vstack([self.rows, rows]), np.r_[self.values, values]
        if not Subspace.whole(rows.shape[1]).where(rows, values).satisfies(rows, values):
            raise self.conflict()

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

    def starts(self, parameters: Parameters, usual: Array) -> tuple[Array, ...]:
        """Thresholds stay in order if they all shift together, or stretch too."""
        columns = np.array([name.column for name in parameters.names])
        shifts = parameters.from_public @ (columns[:, None] == np.unique(columns))
        rows, values = parameters.on_working(self.rows, self.values)
        return tuple(
            usual + moves @ np.linalg.lstsq(rows @ moves, values - rows @ usual, rcond=1e-10)[0]
            for moves in (shifts, np.c_[shifts, usual])
        )
