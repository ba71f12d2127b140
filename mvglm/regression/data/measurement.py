"""A response of numbers, each of whose distinct values is a category."""

import numpy as np

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.data.factor import Weighted
from mvglm.data.learnt import Learnt
from mvglm.data.screening import numeric_column
from mvglm.data.table import Table
from mvglm.errors import DataError, ModelError
from mvglm.regression.data.response import Response


def _with_rounding(values: Array) -> Array:
    """The largest numbers that count as equal to these, as 0.1 + 0.2 does to 0.3."""
    return values + np.minimum(1e-12 * np.abs(values), 1e-6)


def places_among(values: Array, given: Array) -> Array:
    """The position of the last of the rising ``values`` up to each given number; −1 if none."""
    return np.searchsorted(values, _with_rounding(given), "right") - 1


class Measurement(Response):
    """The response of ``continuous=True``."""

    values: Array  # the distinct ones, rising

    @property
    def n_equations(self) -> int:
        return 1  # the thresholds are no columns of a design

    def learn(self, parts: Parts[Weighted], categories: object, ordinal: bool) -> None:
        if self.is_counts:
            raise ModelError(
                f"continuous=True needs one column of numbers, and {self.name} is a sum of count "
                f"columns. Leave it out, or for their total write I({self.name})."
            )
        self.factors[0].learn_state(parts)

    def learn_used(self, rows: Parts[Weighted], learnt: Learnt) -> None:
        def distinct() -> Array:
            found = np.unique(rows.first(lambda part: self._numbers(part.table)))
            return found[np.append(True, found[1:] > _with_rounding(found[:-1]))]

        self.values = learnt.recall("distinct responses", distinct)
        self.categories = self.values.tolist()

    def _numbers(self, table: Table) -> Array:
        [factor] = self.factors
        factor.check_finite(values := factor.values(table), table)
        try:
            return numeric_column(Table({self.name: values}, len(table)), self.name, "numbers")
        except DataError as error:
            raise DataError(f"With continuous=True, the response {error}") from None

    def codes(self, table: Table) -> Array:
        numbers = self._numbers(table)
        order, codes = np.argsort(numbers), np.empty(len(numbers), np.intp)
        codes[order] = places_among(self.values, numbers[order])  # sorted, they stay in the cache
        return codes
