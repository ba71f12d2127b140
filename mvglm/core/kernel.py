"""What the fitter needs of a model.

A *block* holds whole independent units, on the last axis of its arrays. A *kernel* is
stateless: it turns parameters and a block into sums, which add over blocks.

A *margin* is a linear function of the parameters that raises a unit's likelihood as it
grows, such as the utility of the chosen category less that of another. Estimates are
infinite exactly when some direction lowers no margin and raises at least one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.core.information import Information

# A margin that a direction of unit length raises by more than this goes to infinity.
DIVERGES = 1e-8


@dataclass(frozen=True)
class Sums:
    """Log-likelihood, score (k,) and observed information (k, k); empty unless asked for."""

    llf: float
    score: Array = field(default_factory=lambda: np.empty(0))
    information: Array = field(default_factory=lambda: np.empty((0, 0)))

    def __add__(self, other: Self) -> Self:
        if not np.isfinite(self.llf + other.llf):
            return type(self)(-np.inf)
        return type(self)(**{name: v + getattr(other, name) for name, v in vars(self).items()})

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.llf + self.score.sum() + self.information.sum()))

    @property
    def solver(self) -> Information:
        """The information, to solve with. Sums whose matrix has a structure override this."""
        return Information(self.information)

    @np.errstate(invalid="ignore")  # a trial point's sums may be infinite
    def in_basis(self, basis: Array) -> Self:
        """The sums as functions of the coordinates in a basis (k, r)."""
        if not self.score.size:
            return self
        forms: dict[str, Any] = {
            name: basis.T @ value @ basis
            for name, value in vars(self).items()
            if np.ndim(value) > 1 and value.size
        }
        return replace(self, score=basis.T @ self.score, **forms)


INFEASIBLE = Sums(-np.inf)
SumsT = TypeVar("SumsT", bound=Sums)


@dataclass(frozen=True, kw_only=True)
class Block:
    """Independent units. Every array field has the units on its last axis."""

    weights: Array  # frequency times sampling weight
    squares: Array | None = None  # frequency times squared sampling weight, if that differs
    clusters: Array | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, units: slice | Array) -> Self:
        """The block of some of the units."""
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        taken: dict[str, Any] = {
            name: value[..., units]
            for name, value in values.items()
            if isinstance(value, np.ndarray)
        }
        return replace(self, **taken)

    def with_squared_weights(self) -> Self:
        """As a variance needs them."""
        return self if self.squares is None else replace(self, weights=self.squares)

    @classmethod
    def gathered(cls, blocks: list[Self]) -> list[Self]:
        """The units of small blocks in fewer blocks, if they can share any."""
        return blocks


@dataclass(frozen=True, kw_only=True)
class Kernel(ABC):
    """A log-likelihood. With ``direction`` d, its limit at θ + t·d as t grows."""

    direction: Array | None = None

    @property
    @abstractmethod
    def n_params(self) -> int:
        """Length k of the parameter vector."""

    @property
    @abstractmethod
    def n_linear(self) -> int:
        """How many leading parameters the margins depend on."""

    @property
    @abstractmethod
    def concave(self) -> bool:
        """Whether the only way to miss the maximum is for margins to diverge."""

    @abstractmethod
    def sums(self, theta: Array, block: Any, order: int) -> Sums:
        """The weighted sums, with derivatives up to ``order``."""

    @abstractmethod
    def scores(self, theta: Array, block: Any) -> Array:
        """Each unit's unweighted score, (n, k)."""

    def score_pieces(self, theta: Array, block: Block) -> Iterator[tuple[Block, Array]]:
        """The block in small pieces, each with its `scores`."""
        for units in slices(len(block), 2**20 // max(self.n_params, 1)):
            piece = block.take(units)
            yield piece, self.scores(theta, piece)

    def score_products(self, theta: Array, block: Any) -> Array:
        """Σ score·score′. Frequency weights enter once, and sampling weights squared."""
        total = np.zeros((self.n_params, self.n_params))
        for piece, scores in self.score_pieces(theta, block):
            scores = scores * np.sqrt(piece.with_squared_weights().weights)[:, None]
            total += scores.T @ scores
        return total

    @abstractmethod
    def expected_information(self, theta: Array, block: Any) -> Array:
        """The information averaged over the responses that the model predicts."""

    @abstractmethod
    def margins(self, direction: Array, block: Any) -> Array:
        """How much ``direction`` (k,) raises each of a unit's m margins, (m, n)."""

    @abstractmethod
    def margin_rows(self, block: Any) -> Array:
        """The margins' coefficients on the linear parameters, (m, n, n_linear)."""


def vanishing(drift: Array) -> Array:
    """Which utilities (J, n) fall infinitely far behind the best."""
    return drift < drift.max(axis=0) - DIVERGES


KernelT = TypeVar("KernelT", bound=Kernel, covariant=True)
