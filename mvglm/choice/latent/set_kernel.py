"""The latent class logit's probabilities for single sets, averaged over the classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.kernel import ChoiceProbabilities, SetBlock
from mvglm.choice.latent.classes import Classes
from mvglm.choice.logit import LogitKernel
from mvglm.errors import ModelError


@dataclass(frozen=True, kw_only=True)
class LatentSetKernel(ChoiceProbabilities):
    """Each class's choice is a logit in all of θ, and so is the choice of a class."""

    classes: Classes

    @property
    def logit(self) -> LogitKernel:
        return LogitKernel(n_columns=self.classes.n_params, direction=self.direction)

    def of_membership(self, covariates: Array) -> SetBlock:
        """For covariates (m, n): sets whose alternatives are the classes."""
        x = np.einsum("cmp,mn->pcn", self.classes.membership, covariates)
        return SetBlock(x=x, alt=np.indices(x.shape[1:])[0], weights=np.ones(x.shape[2]))

    def of_classes(self, block: SetBlock) -> Iterator[SetBlock]:
        """The sets, as each class sees them."""
        return (
            replace(block, x=np.tensordot(own, block.x, (0, 0)))
            for own in self.classes.coefficients
        )

    def as_logits(self, block: SetBlock) -> Iterator[tuple[SetBlock, Array]]:
        membership = self.of_membership(block.covariates)
        yield membership, np.ones(len(block), dtype=bool)
        yield from zip(self.of_classes(block), self.logit.alive(membership), strict=True)

    def utilities(self, theta: Array, block: SetBlock) -> Array:
        raise ModelError(
            "Each class has its own utilities, so there is no which='linear'. See part_worths()."
        )

    def alive(self, block: SetBlock) -> Array:
        if self.direction is None:
            return super().alive(block)
        _, *classes = self.as_logits(block)
        return np.any([self.logit.alive(own) & present for own, present in classes], axis=0)

    def by_class(self, theta: Array, block: SetBlock) -> Array:
        """The probabilities (C, S, n)."""
        return np.array([self.logit.probabilities(theta, own) for own in self.of_classes(block)])

    def probabilities(self, theta: Array, block: SetBlock) -> Array:
        prior = self.logit.probabilities(theta, self.of_membership(block.covariates))
        return np.einsum("cn,csn->sn", prior, self.by_class(theta, block))

    def probability_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array]:
        each = (self.logit.probability_gradients(theta, own) for own in self.of_classes(block))
        return self._averaged(theta, block, each)

    def surplus(
        self, theta: Array, block: SetBlock, cost: Array, fixed: float
    ) -> tuple[Array, Array]:
        """Each class's log-sum is divided by its own coefficient of the cost."""
        costs = cost[:, : self.n_columns] @ self.classes.coefficients
        pairs = zip(self.of_classes(block), costs, strict=True)
        each = (self.logit.surplus(theta, own, price, fixed) for own, price in pairs)
        return self._averaged(theta, block, each)

    def _averaged(
        self, theta: Array, block: SetBlock, each: Iterator[tuple[Array, Array]]
    ) -> tuple[Array, Array]:
        """The mean of each class's values (..., n), with its gradient."""
        priors = self.logit.probability_gradients(theta, self.of_membership(block.covariates))
        mean, gradient = np.zeros(1), np.zeros(1)
        for prior, slopes, (values, own) in zip(*priors, each, strict=True):
            mean = mean + prior * values
            gradient = gradient + prior[:, None] * own + values[..., None] * slopes
        return mean, gradient
