"""Minimising a smooth loss plus Σ_g (l1_g·‖c_g‖ + l2_g·‖c_g‖² / 2), over groups g of coefficients.

It is Newton's method on the groups that are not zero or should not be, with steps by conjugate
gradients, so that no matrix is formed. A group that would pass through zero stops there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from mvglm.arrays import Array

_MOST_PRODUCTS = 250  # with the curvature, for one step


class Point(Protocol):
    """A loss at some coefficients. Its value is not finite where they are infeasible."""

    @property
    def value(self) -> float: ...

    def gradient(self) -> Array: ...

    def curvature(self, free: Array) -> tuple[Callable[[Array], Array], Array]:
        """Its product with a vector that is zero unless ``free``, and about its diagonal."""


PointT = TypeVar("PointT", bound=Point)


@dataclass(frozen=True)
class Penalty:
    """The weights are those of each coefficient's group."""

    groups: Array | None  # each coefficient's; None if each is alone
    l1: Array
    l2: Array

    def over_group(self, values: Array) -> Array:
        """The sum over each coefficient's group."""
        return values if self.groups is None else np.bincount(self.groups, values)[self.groups]

    def norms(self, c: Array) -> Array:
        """That of each coefficient's group."""
        return np.abs(c) if self.groups is None else np.sqrt(self.over_group(c * c))

    def directions(self, c: Array) -> Array:
        """Each group over its norm, or zero."""
        return np.sign(c) if self.groups is None else c / np.maximum(self.norms(c), 1e-300)

    def value(self, c: Array) -> float:
        return float((self.l1 * self.directions(c) + self.l2 * c / 2) @ c)

    def shortest_subgradient(self, c: Array, gradient: Array) -> Array:
        """Of the loss plus the penalty; zero at the minimum."""
        at_zero = self.directions(gradient) * np.maximum(self.norms(gradient) - self.l1, 0.0)
        return np.where(
            self.norms(c) > 0, gradient + self.l1 * self.directions(c) + self.l2 * c, at_zero
        )


class Minimum(NamedTuple, Generic[PointT]):
    c: Array
    point: PointT
    converged: bool
    iterations: int


@np.errstate(all="ignore")
def minimise(
    loss: Callable[[Array], PointT],
    penalty: Penalty,
    starts: Sequence[Array],
    tolerance: float,
    maxiter: int,
) -> Minimum[PointT]:
    """From the first feasible start, until no subgradient is longer than ``tolerance``."""
    c, point = next((c, at) for c in starts if np.isfinite((at := loss(c)).value))
    for iteration in range(maxiter + 1):
        slope = penalty.shortest_subgradient(c, point.gradient())
        if (size := np.abs(slope).max(initial=0.0)) <= tolerance:
            return Minimum(c, point, True, iteration)
        norms = penalty.norms(c)
        # Each group keeps to the side of zero that it is on, or that it leaves for.
        side = penalty.directions(np.where(norms > 0, c, -slope)) * (penalty.l1 > 0)
        accuracy = float(np.clip(0.3 * tolerance / size, min(np.sqrt(size), 0.1), 0.3))
        free = (norms > 0) | (penalty.norms(slope) > 0) | (penalty.l1 == 0)
        step = _newton_step(point, penalty, norms, side, slope, free, accuracy)
        # A group that the step would take to the other side must wait, or it spoils the step.
        while (waiting := free & (norms == 0) & (penalty.over_group(side * step) < 0)).any():
            free &= ~waiting
            step = _newton_step(point, penalty, norms, side, slope, free, accuracy)
        if iteration == maxiter or not (
            found := _search(loss, penalty, c, point, side, slope, step)
        ):
            break
        c, point = found
    return Minimum(c, point, False, iteration)


def _newton_step(
    point: Point,
    penalty: Penalty,
    norms: Array,
    side: Array,
    slope: Array,
    free: Array,
    accuracy: float,
) -> Array:
    of_loss, diagonal = point.curvature(free)
    # With more coefficients than the data determine, damping keeps the step finite.
    ridge = penalty.l2 + np.abs(slope).max() / (1 + norms.max())
    bend = np.zeros(len(slope))  # of a group's norm, across its direction
    if penalty.groups is not None:
        expected = penalty.norms(slope) / (diagonal + ridge)
        bend = np.where(free, penalty.l1 / np.where(norms > 0, norms, expected + 1e-300), 0.0)

    def times(v: Array) -> Array:
        across = 0.0 if penalty.groups is None else bend * (v - side * penalty.over_group(side * v))
        return (of_loss(v) + ridge * v + across) * free

    def preconditioned(v: Array) -> Array:
        if penalty.groups is None:
            return v / (diagonal + ridge)
        along = side * penalty.over_group(side * v)
        return along / scale + (v - along) / (scale + bend)

    scale = (penalty.over_group(diagonal) / penalty.over_group(np.ones(len(slope)))) + ridge
    return _conjugate_gradients(times, preconditioned, -slope * free, accuracy)


def _conjugate_gradients(
    times: Callable[[Array], Array],
    preconditioned: Callable[[Array], Array],
    residual: Array,
    accuracy: float,
) -> Array:
    """Towards the solution, until the residual has shrunk by ``accuracy`` or the curvature ends.

    Rounding would spoil the usual recurrence, so a direction is made conjugate to many before it.
    """
    memory = int(np.clip(2**16 // len(residual), 1, 100))
    (directions, products), solution = np.zeros((2, memory, len(residual))), np.zeros(len(residual))
    scaled = preconditioned(residual)
    enough = accuracy**2 * (residual @ scaled)
    for count in range(_MOST_PRODUCTS):
        direction = scaled - (products[:count] @ scaled) @ directions[:count]
        product = times(direction)
        if not (curvature := direction @ product) > 0:
            return solution if count else direction
        length = (direction @ residual) / curvature
        solution, residual = solution + length * direction, residual - length * product
        if residual @ (scaled := preconditioned(residual)) <= enough:
            break
        directions[count % memory], products[count % memory] = direction, product / curvature
    return solution


def _search(
    loss: Callable[[Array], PointT],
    penalty: Penalty,
    c: Array,
    point: Point,
    side: Array,
    slope: Array,
    step: Array,
) -> tuple[Array, PointT] | None:
    """Halve the step until the objective falls. One trial ends as the first group reaches zero."""
    norms, rates = penalty.norms(c), penalty.over_group(side * step)
    reaches_zero = np.where(rates < 0, norms / -rates, np.inf)
    first = reaches_zero[norms > 0].min(initial=np.inf)
    before, length = point.value + penalty.value(c), 1.0
    for _ in range(60):
        moved = np.where(reaches_zero <= length, 0.0, c + length * step)
        gain, at = slope @ (moved - c), loss(moved)
        if at.value + penalty.value(moved) <= before + 1e-4 * min(gain, 0.0) + 1e-15 * abs(before):
            return moved, at
        length = (
            first
            if length / 2 < first < length or (length < 0.1 and first < length)
            else length / 2
        )
    return None
