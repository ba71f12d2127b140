"""The columns of a design with mean 0 and sd 1, dense or sparse."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from mvglm.arrays import Array


class Standardised:
    """(p, n). Sparse columns keep their zeros, and their means are taken off each product."""

    def __init__(self, values: Any, shifts: Array) -> None:
        self.values, self.shifts, self._is_shifted = values, shifts, bool(shifts.any())

    @classmethod
    def of(cls, x: Any, weights: Array, centre: bool) -> tuple[Self, Array, Array]:
        """With the means and the sds. A constant column has the sd 0, and becomes zero."""
        shares = weights / weights.sum()
        means = x @ shares
        if sparse.issparse(x):
            x = sparse.csr_array(x)
            rows = np.repeat(np.arange(len(means)), np.diff(x.indptr))
            stored, squares = (
                np.bincount(rows, shares[x.indices] * one, len(means))
                for one in (1.0, (x.data - means[rows]) ** 2)
            )
            variances = squares + np.where(stored < 1 - 1e-12, 1 - stored, 0.0) * means**2
        else:
            x = x - means[:, None]
            variances = np.einsum("pn,pn,n->p", x, x, shares)
        spreads = np.where(variances > (1e-12 * means) ** 2, np.sqrt(variances), 0.0)
        scales, centres = (spreads > 0) / np.where(spreads > 0, spreads, 1.0), means * centre
        if sparse.issparse(x):
            return cls(sparse.csr_array(x * scales[:, None]), centres * scales), centres, spreads
        x *= scales[:, None]
        return cls(x, (centres - means) * scales), centres, spreads

    def times(self, coefficients: Array) -> Array:
        """(m, p) to (m, n)."""
        product = coefficients.astype(self.values.dtype) @ self.values
        return product - (coefficients @ self.shifts)[:, None] if self._is_shifted else product

    def totals(self, rows: Array) -> Array:
        """(m, n) to (m, p)."""
        totals = (self.values @ rows.T.astype(self.values.dtype)).T
        return totals - np.outer(rows.sum(axis=1), self.shifts) if self._is_shifted else totals

    @cached_property
    def _single(self) -> Any:
        return self.values if sparse.issparse(self.values) else self.values.astype(np.float32)

    def rough(self, chosen: Array) -> Standardised:
        """Some of the columns. Half the digits do for a Newton step, and take half the time."""
        return Standardised(
            self._single if chosen.all() else self._single[np.flatnonzero(chosen)],
            self.shifts[chosen],
        )

    def squares(self, rows: Array) -> Array:
        """About the `totals` of the squared columns: exact for a sparse one, which may be rare."""
        if not sparse.issparse(self.values):
            return np.outer(rows.sum(axis=1), 1 + self.shifts**2)
        first, second = ((one @ rows.T).T for one in (self.values, self.values**2))
        return second - 2 * first * self.shifts + np.outer(rows.sum(axis=1), self.shifts**2)
