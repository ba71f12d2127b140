"""What a penalised fit needs of a model: its log-likelihood in standardised coefficients."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Block


class Units(NamedTuple):
    """The rows or sets of a loss, as cross-validation needs to know them."""

    weights: Array
    counts: Array  # of subjects
    responses: Array  # as codes
    clusters: Array | None = None
    keys: Array | None = None  # equal for units with the same covariates


class Fitted(ABC):
    """A loss at some coefficients: the `Point` of minus the weighted log-likelihood."""

    def __init__(self, log_p: Array, weights: Array) -> None:
        self.log_p, self.weights = log_p, weights
        self.value = -mean_where_weighted(log_p, weights)

    @abstractmethod
    def gradient(self) -> Array: ...

    @abstractmethod
    def curvature(self, free: Array) -> tuple[Callable[[Array], Array], Array]: ...

    @property
    def is_a_distribution(self) -> bool:
        """Cumulative curves that cross are none."""
        return True


def mean_where_weighted(values: Array, weights: Array) -> float:
    """Σ weight·value, whatever the values without weight are."""
    return float(np.where(weights > 0, values, 0.0) @ weights)


class Loss(ABC):
    """Its coefficients c are those of columns with sd 1."""

    units: Units
    start: Array  # with every slope at zero
    spreads: Array  # the sd of each coefficient's column; inf for one that has no penalty
    groups: Array  # the coefficients of one column, which the grouped lasso drops together
    is_common: Array  # marks the common slopes of a non-parallel model

    @abstractmethod
    def at(self, weights: Array, c: Array) -> Fitted:
        """The ``weights`` add up to 1."""

    @abstractmethod
    def theta(self, c: Array) -> Array:
        """The kernel's parameters, for the columns as they are."""


def subjects_of(block: Block) -> Array:
    """How many each unit stands for, whatever their sampling weights."""
    return (
        block.weights
        if block.squares is None
        else block.weights**2 / np.maximum(block.squares, 1e-300)
    )
