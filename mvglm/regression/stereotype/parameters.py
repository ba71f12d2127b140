"""The labelled parameters of the stereotype model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.errors import ModelError, listing
from mvglm.inference.parameters import Name, Parameters

PHI = "phi"


@dataclass(frozen=True, kw_only=True)
class StereotypeParameters(Parameters):
    """The intercepts, the m free scores and the slopes. θ has the scores last.

    The covariates are centred for fitting, so an intercept with a free score φ is not linear in θ:
    it gains φ·(origin @ θ), where the second factor is the centred index at x = 0.
    """

    origin: Array
    n_free: int

    @classmethod
    def of(cls, linear: Parameters, free: list[Any], origin: Array) -> Self:
        """From those of the model in which the scores of the categories ``free`` are 0."""
        q, count = sum(name.equation is not None for name in linear.names), len(linear.names)
        every = Parameters.joined([linear, Parameters.unchanged([Name(c, PHI) for c in free])])
        order = np.r_[:q, count : count + len(free), q:count]
        names, origin = [every.names[i] for i in order], np.pad(origin, (0, len(free)))
        maps = every.to_public[order], every.from_public[:, order]
        return cls(names, *maps, origin=origin, n_free=len(free))

    @property
    def curved(self) -> slice:
        """The intercepts that are not linear, among the labels and in θ alike."""
        return slice(1, 1 + self.n_free)

    @property
    def _free(self) -> slice:
        return slice(len(self.origin) - self.n_free, None)

    def _gains(self, theta: Array, size: int) -> Array:
        gains = np.zeros(size)
        gains[self.curved] = theta[self._free] * (self.origin @ theta)
        return gains

    def _gain_gradients(self, theta: Array, size: int) -> Array:
        gradients = np.zeros((size, len(theta)))
        gradients[self.curved] = np.outer(theta[self._free], self.origin)
        gradients[self.curved, self._free] = np.eye(self.n_free) * (self.origin @ theta)
        return gradients

    def public(self, theta: Array) -> Array:
        return super().public(theta) + self._gains(theta, len(self.names))

    def jacobian(self, theta: Array) -> Array:
        return self.to_public + self._gain_gradients(theta, len(self.names))

    def working(self, values: Array) -> Array:
        theta = super().working(values)
        return theta - self._gains(theta, len(theta))

    def in_public(self, theta: Array, sums: Sums) -> Sums:
        by_linear = np.eye(len(theta)) - self._gain_gradients(theta, len(theta))
        found = sums.in_basis(by_linear)
        if found.information.size:
            bend = np.zeros_like(found.information)
            bend[self._free] = np.outer(sums.score[self.curved], self.origin)
            found = replace(found, information=found.information + bend + bend.T)
        return super().in_public(theta, found)

    def on_working(self, rows: Array, values: Array) -> tuple[Array, Array]:
        self.refuse_curved(list(self.labels[rows.any(axis=0)]), "constrained")
        return super().on_working(rows, values)

    def refuse_curved(self, labels: list[str], done: str) -> None:
        """Refits hold only linear functions of θ."""
        if curved := [label for label in labels if label in self.labels[self.curved]]:
            raise ModelError(
                f"{listing(curved)} cannot be {done}: in the stereotype model only the scores, "
                "the slopes and the first intercept can. Use wald_test() or t_test()."
            )
