"""A likelihood to maximise, and the record of its supremum."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.core.information import Information
from mvglm.core.kernel import Block, Kernel, KernelT, Sums
from mvglm.core.newton import Objective, Search, Status
from mvglm.core.parts import InMemory, Parts
from mvglm.core.subspace import Subspace


@dataclass(frozen=True)
class Problem(Generic[KernelT]):
    """A likelihood over a subspace of working parameters, which are of order one."""

    kernel: KernelT
    blocks: Parts[Any]  # of the kernel's own kind of Block
    space: Subspace
    starts: tuple[Array, ...]  # the best of them is used
    # For a likelihood with several maxima: further starts, given the first maximum.
    restarts: Callable[[Problem[Any], Array], Iterable[Array]] | None = None
    # For a limit that is known beforehand: the supremum within maxiter, or None to search for it.
    shortcut: Callable[[Problem[Any], int], Optimum | None] | None = None
    on_pass: Callable[[], Any] | None = None  # told of each pass over the blocks

    def sums(self, theta: Array, order: int) -> Sums:
        if self.on_pass:
            self.on_pass()
        return self.blocks.total(partial(_quiet_sums, self.kernel, theta, order))

    def expected_information(self, theta: Array) -> Array:
        """The information averaged over the model's own responses."""
        return self.blocks.total(partial(self.kernel.expected_information, theta))

    def score_products(self, theta: Array) -> Array:
        """The middle of the sandwich, for independent units."""
        return self.blocks.total(partial(self.kernel.score_products, theta))

    def objective(self) -> Objective[Sums]:
        return lambda free, order: self.space.restrict(self.sums(self.space.point(free), order))

    def within(self, space: Subspace | None, starts: tuple[Array, ...] = ()) -> Self:
        """The problem in a part of its space, with further starts."""
        return replace(self, space=space or self.space, starts=(*self.starts, *starts))

    def with_kernel(self, **settings: Any) -> Self:
        """The problem with other settings of its kernel, such as a ``direction`` to infinity."""
        return replace(self, kernel=replace(self.kernel, **settings))

    def with_weights_over(self, unit: float) -> Self:
        """Sampling weights have no unit, but a penalty or a tolerance in the likelihood has."""
        if unit == 1:
            return self
        blocks = self.blocks.expand(lambda block: [replace(block, weights=block.weights / unit)])
        return replace(self, blocks=blocks)

    def thinned(self, n_units: int, largest_stride: float = np.inf) -> tuple[Self, float] | None:
        """The problem on an even subsample and the share it holds, if that saves much."""
        if not isinstance(self.blocks, InMemory):
            return None
        total = sum(map(len, self.blocks.pieces))
        stride = int(min(total // n_units, largest_stride))
        if stride < 3:
            return None
        sample = [block.take(np.arange(0, len(block), stride)) for block in self.blocks.pieces]
        sample = type(sample[0]).gathered(sample)
        weight = [sum(b.weights.sum() for b in part) for part in (sample, self.blocks.pieces)]
        return replace(self, blocks=InMemory(sample)), weight[0] / weight[1]


@np.errstate(all="ignore")  # a trial point may overflow; it is then simply not taken
def _quiet_sums(kernel: Kernel, theta: Array, order: int, block: Block) -> Sums:
    return kernel.sums(theta, block, order)


@dataclass(frozen=True)
class Optimum:
    """A supremum. Under separation, the limit of ``theta + t * direction``."""

    theta: Array
    llf: float
    information: Information  # observed, in the coordinates of `basis`
    basis: Array  # (k, r): the directions that the data determine
    rank: int  # parameters that count in degrees of freedom
    converged: bool
    iterations: int
    unbounded: Array  # (k, f): directions on which the margins put no limit
    flat: Array  # (k, g): other directions along which the likelihood is level
    direction: Array | None = None
    runaway: Array | None = None  # where the search was still heading when it levelled off
    points: int = 0  # of a simulated likelihood, where the search chose how many
    integration: dict[str, Any] | None = None  # its errors, if the search measured them
    heights: Array | None = None  # what each start reached, if the search had many

    @classmethod
    def of(cls, search: Search[Any], space: Subspace) -> Optimum:
        """The end of a search in which no margin diverges."""
        information, nothing = search.sums.solver, np.empty((len(space.shift), 0))
        if not search.sums.is_finite:
            information = Information(np.full((space.dimension,) * 2, np.nan))
        return cls(
            theta=space.point(search.theta),
            llf=search.sums.llf,
            information=information,
            basis=space.basis,
            rank=space.dimension,
            converged=search.converged,
            iterations=search.iterations,
            unbounded=nothing,
            flat=nothing,
            runaway=space.basis @ search.step if search.status is Status.DRIFTING else None,
        )

    def plain(self) -> dict[str, Any]:
        """As a saved fit holds it."""
        return vars(self) | {"information": self.information.matrix}

    @classmethod
    def from_plain(cls, stored: dict[str, Any]) -> Optimum:
        fields: dict[str, Any] = stored | {"information": Information(stored["information"])}
        return cls(**fields)

    def with_weights_times(self, unit: float) -> Optimum:
        """That of the problem before `Problem.with_weights_over`."""
        information = Information(self.information.matrix * unit)
        heights = None if self.heights is None else self.heights * unit
        return replace(self, llf=self.llf * unit, information=information, heights=heights)

    def mapped(self, change: Array) -> Optimum:
        """The same supremum in the parameters ``change @ theta``."""
        vectors: dict[str, Any] = {
            name: change @ value
            for name in ("theta", "basis", "unbounded", "flat", "direction", "runaway")
            if (value := getattr(self, name)) is not None
        }
        return replace(self, **vectors)

    def inverse(self, matrix: Array | None = None) -> Array:
        """Of the information, or of another (k, k) matrix, where the data determine θ."""
        basis = self.basis
        information = self.information if matrix is None else Information(basis.T @ matrix @ basis)
        if basis.shape[0] == basis.shape[1] == np.trace(basis) == np.count_nonzero(basis):
            return information.inverse()  # the basis is the identity
        return basis @ information.inverse() @ basis.T
