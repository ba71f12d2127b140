"""What the likelihoods of whole people share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.kernel import ChoiceProbabilities, SetBlock
from mvglm.core.kernel import DIVERGES, Block, Kernel
from mvglm.errors import ModelError


@dataclass(frozen=True, kw_only=True)
class PersonBlock(Block):
    """n people with up to T sets, each of the chosen alternative and up to A others."""

    x: Array  # (k, A, T, n): less that of the chosen
    offset: Array  # (A, T, n): likewise; -inf where there is no such alternative or set
    number: Array  # (n,): which person, since each has their own points
    covariates: Any = None  # (m, n), as in `SetBlock`


@dataclass(frozen=True, kw_only=True)
class PersonKernel(Kernel):
    """A likelihood of independent people, each an average of conditional logits."""

    @abstractmethod
    def of_sets(self) -> ChoiceProbabilities:
        """The probabilities of single sets."""

    @property
    def concave(self) -> bool:
        return False

    def margins(self, direction: Array, block: PersonBlock) -> Array:
        return -np.tensordot(direction[: self.n_linear], block.x, 1).reshape(-1, len(block))

    def margin_rows(self, block: PersonBlock) -> Array:
        return -block.x.reshape(self.n_linear, -1, len(block)).transpose(1, 2, 0)

    def live_offset(self, block: PersonBlock) -> Array:
        """The offset, with -inf too for alternatives that vanish in the limit."""
        if self.direction is None:
            return block.offset
        gone = self.margins(self.direction, block).reshape(block.offset.shape) > DIVERGES
        return np.where(gone, -np.inf, block.offset)

    def expected_information(self, theta: Array, block: PersonBlock) -> Array:
        if block.offset.shape[1] > 1:
            raise ModelError(
                "The expected information of a panel is a sum over every sequence of choices that "
                "a person could make, which is too long. Pass kind='observed'."
            )
        offset = np.pad(self.live_offset(block)[:, 0], ((1, 0), (0, 0)))
        sets = SetBlock(
            x=np.pad(block.x[:, :, 0], ((0, 0), (1, 0), (0, 0))),
            alt=np.zeros(offset.shape, int),
            offset=offset,
            covariates=block.covariates,
            weights=block.weights,
        )
        return self.of_sets().expected_information(theta, sets)
