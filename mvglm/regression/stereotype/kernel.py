"""The kernel of the stereotype model:

    η_j = a_j + φ_j·(β·x),   with the scores φ = loadings + free @ γ

θ is a, then β, then γ. To first order the model is a linear one, in which the index β·x is a
column with a slope in each equation. That model's kernel does the work.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import INFEASIBLE, Sums
from mvglm.regression.active_equations import ActiveEquations
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.sparse import SparseBlock


def _dense(block: RowBlock) -> RowBlock:
    """A sparse block makes its columns anew whenever they are read, and can take no others."""
    return RowBlock.joined([block]) if isinstance(block, SparseBlock) else block


class _Tangent(NamedTuple):
    """The linear model that touches the stereotype model at one point."""

    kernel: RegressionKernel
    theta: Array
    block: RowBlock
    basis: Array  # its parameters' derivatives by θ


@dataclass(frozen=True, kw_only=True)
class StereotypeKernel(RegressionKernel):
    """Its one own column is the constant."""

    free: Array  # (q, m)

    @property
    def n_params(self) -> int:
        return self.n_linear + self.free.shape[1]

    @property
    def concave(self) -> bool:
        return False

    def category_scores(self, theta: Array) -> Array:
        """φ of each equation."""
        return self.loadings + self.free @ theta[self.n_linear :]

    def _linear(self, theta: Array, n_own: int) -> RegressionKernel:
        scores = self.category_scores(theta)
        return RegressionKernel(
            ratio=self.ratio, loadings=scores, n_own=n_own, n_shared=self.n_shared
        )

    def _tangent(self, theta: Array, block: RowBlock) -> _Tangent:
        q, p, kernel = self.n_equations, self.n_shared, self._linear(theta, 2)
        basis = np.zeros((kernel.n_params, self.n_params))
        basis[: 2 * q : 2, :q], basis[1 : 2 * q : 2, q + p :] = np.eye(q), self.free
        basis[2 * q :, q : q + p] = np.eye(p)
        block = _dense(block)
        x = np.vstack([block.x[0], theta[q : q + p] @ block.x[1:], block.x[1:]])
        return _Tangent(kernel, basis[:, : q + p] @ theta[: q + p], replace(block, x=x), basis)

    def numerators(
        self,
        theta: Array,
        block: RowBlock,
        active: ActiveEquations | None = None,
        offset: bool = True,
    ) -> Array:
        return self._linear(theta, 1).numerators(theta[: self.n_linear], block, active, offset)

    def sums(self, theta: Array, block: RowBlock, order: int) -> Sums:
        if order == 0:
            return self._linear(theta, 1).sums(theta[: self.n_linear], _dense(block), 0)
        kernel, point, wider, basis = self._tangent(theta, block)
        rows = kernel.derivatives(point, wider, order)
        if not np.isfinite(llf := float(rows.log_p @ block.weights)):
            return INFEASIBLE
        score = kernel.total_score(rows, wider) @ basis
        if order == 1:
            return Sums(llf, score)
        information = basis.T @ kernel.total_information(rows, wider) @ basis
        # The predictors' own second derivatives, by a score and a slope.
        cross = self.free.T @ (rows.first * block.weights) @ wider.x[2:].T
        slopes, scores = slice(self.n_equations, self.n_linear), slice(self.n_linear, None)
        information[scores, slopes] -= cross
        information[slopes, scores] -= cross.T
        return Sums(llf, score, information)

    def scores(self, theta: Array, block: RowBlock) -> Array:
        kernel, point, wider, basis = self._tangent(theta, block)
        return kernel.scores(point, wider) @ basis

    def expected_information(self, theta: Array, block: RowBlock) -> Array:
        kernel, point, wider, basis = self._tangent(theta, block)
        return basis.T @ kernel.expected_information(point, wider) @ basis

    def total_probabilities(self, theta: Array, block: RowBlock) -> Array:
        kernel, point, wider, basis = self._tangent(theta, block)
        totals = kernel.total_probabilities(point, wider)
        return np.c_[totals[:, 0], totals[:, 1:] @ basis]

    # Which directions lead to infinity depends on the scores, so the exact check does not apply.
    # These margins come in opposite pairs, and none can be raised.

    def margins(self, direction: Array, block: RowBlock) -> Array:
        return self.margin_rows(block) @ direction[: self.n_linear]

    def margin_rows(self, block: RowBlock) -> Array:
        design = self.stacked_design(block)
        return np.concatenate([design, -design])
