"""How the classes' coefficients, and their shares, follow from θ.

θ is the last class's k working coefficients, then how each other class differs from them in the r
directions that are not shared, then each other class's m coefficients of membership.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mvglm.arrays import Array


@dataclass(frozen=True)
class Classes:
    """C classes. φ has, for each in turn, its k coefficients and its m of membership."""

    count: int
    own: Array  # (k, r), orthonormal: the directions in which classes differ
    n_covariates: int  # of membership, with the intercept

    @property
    def n_columns(self) -> int:
        return len(self.own)

    @property
    def n_params(self) -> int:
        return self.n_columns + (self.count - 1) * (self.own.shape[1] + self.n_covariates)

    @cached_property
    def from_theta(self) -> Array:
        """φ by θ, (C, k + m, len(θ))."""
        (k, r), m = self.own.shape, self.n_covariates
        others = np.eye(self.count, self.count - 1)
        out = np.zeros((self.count, k + m, self.n_params))
        first_share = k + (self.count - 1) * r
        out[:, :k, :k] = np.eye(k)
        out[:, :k, k:first_share] = np.kron(others, self.own).reshape(self.count, k, -1)
        out[:, k:, first_share:] = np.kron(others, np.eye(m)).reshape(self.count, m, -1)
        return out

    @property
    def coefficients(self) -> Array:
        """Those of the utilities by θ, (C, k, len(θ))."""
        return self.from_theta[:, : self.n_columns]

    @property
    def membership(self) -> Array:
        """Those of membership by θ, (C, m, len(θ))."""
        return self.from_theta[:, self.n_columns :]

    def pack(self, coefficients: Array, membership: Array) -> Array:
        """θ from (C, k, ...) and (C, m, ...)."""
        differences = np.tensordot(coefficients[:-1] - coefficients[-1], self.own, (1, 0))
        parts = np.moveaxis(differences, -1, 1), membership[:-1] - membership[-1]
        flat = (part.reshape(-1, *coefficients.shape[2:]) for part in parts)
        return np.concatenate([coefficients[-1], *flat])

    def reordering(self, order: Array) -> Array:
        """The matrix that takes θ to the same model with its classes in this order."""
        return self.pack(self.coefficients[order], self.membership[order])
