"""Which of the q equations a row's likelihood involves, and sums by equation.

A row has s *active equations*. Its second derivatives by their predictors form a symmetric
s × s matrix, held as *bands*: the diagonal (s, n), then the first off-diagonal (s − 1, n),
and so on for as many as are not zero.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise

import numpy as np

from mvglm.arrays import Array, long_product

Bands = list[Array]


def bands_times(bands: Bands, vectors: Array) -> Array:
    """Each row's matrix times its vector; ``vectors`` broadcasts to (s, n)."""
    product = bands[0] * vectors
    for gap, band in enumerate(bands[1:], start=1):
        product[:-gap] += band * vectors[gap:]
        product[gap:] += band * vectors[:-gap]
    return product


class ActiveEquations(ABC):
    """The s equations that enter each row's likelihood."""

    @abstractmethod
    def indices(self, y: Array, n_equations: int) -> Array:
        """Which equations they are, (s, n); -1 and q stand for absent thresholds."""

    @abstractmethod
    def loadings(self, by_equation: Array) -> Array:
        """What multiplies the shared predictor in each of them, (s, 1)."""

    @abstractmethod
    def predictors(self, coefficients: Array, columns: Array) -> Array:
        """Coefficients (q, c) times columns (c, n), for each of them: (s, n)."""

    @abstractmethod
    def total(self, values: Array, columns: Array) -> Array:
        """Sum values (s, n) times columns (c, n) over rows, by equation: (q, c)."""

    @abstractmethod
    def total_bands(self, stacked: Array, columns: Array) -> Array:
        """The same for bands stacked on one axis; the result stacks bands of q equations."""


class EveryEquation(ActiveEquations):
    """All q equations are active in every row."""

    def indices(self, y: Array, n_equations: int) -> Array:
        return np.arange(n_equations)[:, None]

    def loadings(self, by_equation: Array) -> Array:
        return by_equation[:, None]

    def predictors(self, coefficients: Array, columns: Array) -> Array:
        # BLAS is slow on an inner dimension of one.
        return coefficients * columns if len(columns) == 1 else coefficients @ columns

    def total(self, values: Array, columns: Array) -> Array:
        return long_product(columns, values.T).T

    def total_bands(self, stacked: Array, columns: Array) -> Array:
        return self.total(stacked, columns)


class BoundingEquations(ActiveEquations):
    """The two thresholds around each row's category, so that no work grows with q.

    Rows are handled in runs of one category, which are few when the rows are sorted.
    """

    def __init__(self, y: Array, n_equations: int) -> None:
        self.y, self.n_equations = y, n_equations

    @cached_property
    def runs(self) -> list[tuple[int, slice]]:
        y = self.y
        edges = [0, *(np.flatnonzero(y[1:] != y[:-1]) + 1).tolist(), len(y)]
        return [(int(y[start]), slice(start, stop)) for start, stop in pairwise(edges)]

    def indices(self, y: Array, n_equations: int) -> Array:
        return y + np.array([[-1], [0]])

    def loadings(self, by_equation: Array) -> Array:
        return np.full((2, 1), by_equation[0])  # thresholds share one predictor

    def predictors(self, coefficients: Array, columns: Array) -> Array:
        padded = np.zeros((self.n_equations + 2, len(columns)))
        padded[1:-1] = coefficients
        out = np.empty((2, columns.shape[1]))
        for category, rows in self.runs:
            bounds = padded[category : category + 2]
            out[:, rows] = EveryEquation().predictors(bounds, columns[:, rows])
        return out

    def total(self, values: Array, columns: Array) -> Array:
        padded = np.zeros((self.n_equations + 2, len(columns)))
        for category, rows in self.runs:
            padded[category : category + len(values)] += long_product(
                values[:, rows], columns[:, rows].T
            )
        return padded[1:-1]

    def total_bands(self, stacked: Array, columns: Array) -> Array:
        return np.concatenate(
            [self.total(stacked[:2], columns), self.total(stacked[2:], columns)[:-1]]
        )
