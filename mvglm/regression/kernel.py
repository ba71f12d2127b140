"""The kernel of every regression model:

    η_j = (B_j·own + loading_j·(β·shared + offset)) / exp(γ·scale)

θ is B (q, a) by rows, then β, then γ. The stacked (q, n, k) design is never built for fitting.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from mvglm.arrays import Array, long_product, slices
from mvglm.core.kernel import INFEASIBLE, Block, Kernel, Sums
from mvglm.data.table import patterns
from mvglm.regression.active_equations import ActiveEquations, Bands, EveryEquation, bands_times
from mvglm.regression.ratios import Ratio

_CACHED_NUMBERS = 2**17
_MOST_ROWS = 8192


@dataclass(frozen=True, kw_only=True)
class RowBlock(Block):
    """Rows of a regression; fastest when sorted by ``y``."""

    x: Array  # (a + p + r, n): the own, shared and scale columns
    y: Array
    offset: Array | None = None

    @property
    def is_finite(self) -> Array:
        """Which rows have all their columns."""
        return np.isfinite(self.x.sum(axis=0))

    def totals(self) -> Array:
        """The weighted sum of each column."""
        return self.x @ self.weights

    @staticmethod
    def joined(blocks: "Sequence[RowBlock]") -> "RowBlock":
        """Their rows, in one block."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(block, name) for block in blocks], axis=-1)
            for name in (one.name for one in fields(RowBlock))
            if name == "x" or getattr(blocks[0], name) is not None
        }
        return RowBlock(**arrays)

    @classmethod
    def gathered(cls, blocks: list[Self]) -> list[Any]:
        whole = cls.joined(blocks)
        order = np.argsort(whole.y, kind="stable")
        return [whole.take(order[rows]) for rows in slices(len(order), _MOST_ROWS // 2)]

    def distinct(self) -> tuple[Self, Array]:
        """Each different row once, with the total weight of its like; and which each row is."""
        columns = [self.y, *self.x, *([] if self.offset is None else [self.offset])]
        number, example = patterns(columns, len(self))
        order = np.argsort(self.y[example], kind="stable")
        number = np.argsort(order)[number]
        return replace(self.take(example[order]), weights=np.bincount(number, self.weights)), number


class RowDerivatives(NamedTuple):
    """Derivatives of each row's log-probability by the numerators ν and the log scale τ."""

    active: ActiveEquations
    log_p: Array
    first: Array  # by ν, (s, n)
    curvature: Bands  # minus the second derivatives by ν
    scale_first: Array | None = None  # by τ, (n,)
    scale_cross: Array | None = None  # minus the second by ν and τ, (s, n)
    scale_curvature: Array | None = None  # minus the second by τ, (n,)


@dataclass(frozen=True, kw_only=True)
class RegressionKernel(Kernel):
    """A ratio on a design of own, shared and scale columns."""

    ratio: Ratio
    loadings: Array  # (q,)
    n_own: int
    n_shared: int
    n_scale: int = 0

    @property
    def n_equations(self) -> int:
        return len(self.loadings)

    @property
    def n_linear(self) -> int:
        return self.n_equations * self.n_own + self.n_shared

    @property
    def n_params(self) -> int:
        return self.n_linear + self.n_scale

    @property
    def concave(self) -> bool:
        return self.ratio.concave and not self.n_scale

    @property
    def rows_per_block(self) -> int:
        """Enough rows to hide NumPy's overhead, few enough to stay in the cache."""
        work = self.ratio.work_per_row(self.n_equations)
        most = _MOST_ROWS if work * _MOST_ROWS <= _CACHED_NUMBERS else _MOST_ROWS // 2
        return int(np.clip(8 * _CACHED_NUMBERS // work, 32, most))

    def split(self, theta: Array) -> tuple[Array, Array, Array]:
        """B (q, a), β and γ."""
        n_own = self.n_equations * self.n_own
        own = theta[:n_own].reshape(self.n_equations, self.n_own)
        return own, theta[n_own : self.n_linear], theta[self.n_linear :]

    def columns(self, block: RowBlock) -> tuple[Array, Array, Array]:
        """The own, shared and scale columns."""
        end = self.n_own + self.n_shared
        return block.x[: self.n_own], block.x[self.n_own : end], block.x[end:]

    # Predictors and probabilities

    def numerators(
        self,
        theta: Array,
        block: RowBlock,
        active: ActiveEquations | None = None,
        offset: bool = True,
    ) -> Array:
        """ν of the active equations, (s, n); by default of every equation."""
        active = active or EveryEquation()
        (own, shared, _), (own_x, shared_x, _) = self.split(theta), self.columns(block)
        numerators = active.predictors(own, own_x)
        common = shared @ shared_x if self.n_shared else None
        if offset and block.offset is not None:
            common = block.offset if common is None else common + block.offset
        if common is not None:
            numerators += active.loadings(self.loadings) * common
        return numerators

    def log_scale(self, theta: Array, block: RowBlock) -> Array:
        """τ, (n,)."""
        return self.split(theta)[2] @ self.columns(block)[2]

    def predictors(
        self, theta: Array, block: RowBlock, active: ActiveEquations | None = None
    ) -> Array:
        """η of the active equations; by default of every equation."""
        numerators = self.numerators(theta, block, active)
        return numerators * np.exp(-self.log_scale(theta, block)) if self.n_scale else numerators

    def drift(self, block: RowBlock, active: ActiveEquations | None = None) -> Array | None:
        """How fast the predictors move along the direction to infinity."""
        if self.direction is None:
            return None
        return self.numerators(self.direction, block, active, offset=False)

    @np.errstate(all="ignore")
    def log_probabilities(self, theta: Array, block: RowBlock) -> Array:
        """(J, n); NaN where cumulative curves cross."""
        return self.ratio.log_probabilities(self.predictors(theta, block), self.drift(block))

    def predictors_by_draw(self, draws: Array, block: RowBlock) -> Array:
        """η of every equation, (q, n, D), at each of the parameters (D, k)."""
        (own, shared, scale), q, a = self.columns(block), self.n_equations, self.n_own
        eta = own.T @ np.ascontiguousarray(draws[:, : q * a].T).reshape(q, a, -1)
        if self.n_shared or block.offset is not None:
            common = shared.T @ draws[:, q * a : self.n_linear].T
            common += 0.0 if block.offset is None else block.offset[:, None]
            for equation, loading in zip(eta, self.loadings, strict=True):
                equation += loading * common
        return eta * np.exp(-scale.T @ draws[:, self.n_linear :].T) if self.n_scale else eta

    @np.errstate(all="ignore")
    def probabilities_by_draw(self, draws: Array, block: RowBlock) -> Array:
        """(J, n, D)."""
        eta = self.predictors_by_draw(draws, block)
        return self.ratio.probabilities(eta.reshape(len(eta), -1)).reshape(-1, *eta.shape[1:])

    # Derivatives

    @np.errstate(all="ignore")
    def derivatives(self, theta: Array, block: RowBlock, order: int) -> RowDerivatives:
        """Each row's derivatives, before the chain rule through the design."""
        active = self.ratio.active_equations(block.y, self.n_equations)
        eta = self.predictors(theta, block, active)
        log_p, first, curvature = self.ratio.local(eta, self.drift(block, active), block.y, order)
        if not self.n_scale or order == 0:
            return RowDerivatives(active, log_p, first, curvature)
        inverse_scale = np.exp(-self.log_scale(theta, block))
        scale_first = -(first * eta).sum(axis=0)
        if order == 1:
            return RowDerivatives(active, log_p, first * inverse_scale, [], scale_first)
        curvature_eta = bands_times(curvature, eta)
        return RowDerivatives(
            active,
            log_p,
            first * inverse_scale,
            [band * inverse_scale**2 for band in curvature],
            scale_first,
            (first - curvature_eta) * inverse_scale,
            (curvature_eta * eta).sum(axis=0) + scale_first,
        )

    def sums(self, theta: Array, block: RowBlock, order: int) -> Sums:
        rows = self.derivatives(theta, block, order)
        llf = float(rows.log_p @ block.weights)
        if not np.isfinite(llf):
            return INFEASIBLE
        if order == 0:
            return Sums(llf)
        score = self.total_score(rows, block)
        if order == 1:
            return Sums(llf, score)
        return Sums(llf, score, self.total_information(rows, block))

    def total_score(self, rows: RowDerivatives, block: RowBlock) -> Array:
        """The weighted sum of the rows' scores."""
        own, shared, scale = self.columns(block)
        first = rows.first * block.weights
        parts = [rows.active.total(first, own).ravel()]
        if self.n_shared:
            parts.append(long_product(shared, rows.active.loadings(self.loadings)[:, 0] @ first))
        if rows.scale_first is not None:
            parts.append(scale @ (rows.scale_first * block.weights))
        return np.concatenate(parts)

    def total_information(self, rows: RowDerivatives, block: RowBlock) -> Array:
        """The weighted sum of the rows' information."""
        own, shared, scale = self.columns(block)
        weights, loadings = block.weights, rows.active.loadings(self.loadings)
        first_shared = self.n_equations * self.n_own
        b, beta = slice(0, first_shared), slice(first_shared, self.n_linear)
        gamma = slice(self.n_linear, self.n_params)
        out = np.zeros((self.n_params, self.n_params))

        def fill(left: slice, right: slice, values: Array) -> None:
            out[left, right], out[right, left] = values, values.T

        def with_own(values: Array, columns: Array) -> Array:
            totals = [rows.active.total(values * column, columns) for column in own]
            return np.stack(totals, axis=1).reshape(first_shared, len(columns))

        self._fill_own_information(out[b, b], rows, own, weights)
        if self.n_shared:
            loaded = bands_times(rows.curvature, loadings) * weights
            fill(b, beta, with_own(loaded, shared))
            out[beta, beta] = long_product(shared * (loadings[:, 0] @ loaded), shared.T)
        if rows.scale_cross is not None and rows.scale_curvature is not None:
            cross = rows.scale_cross * weights
            fill(b, gamma, with_own(cross, scale))
            fill(beta, gamma, (shared * (loadings[:, 0] @ cross)) @ scale.T)
            out[gamma, gamma] = (scale * (rows.scale_curvature * weights)) @ scale.T
        return out

    def _fill_own_information(
        self, out: Array, rows: RowDerivatives, own: Array, weights: Array
    ) -> None:
        """Σ W ⊗ xx′. Both factors are symmetric, so a quarter of the entries is computed."""
        q, a = self.n_equations, self.n_own
        stacked = np.concatenate(rows.curvature)
        stacked *= weights
        left = np.concatenate([np.arange(q - gap) for gap in range(len(rows.curvature))])
        right = np.concatenate([np.arange(gap, q) for gap in range(len(rows.curvature))])
        upper = np.hstack([rows.active.total_bands(stacked, part) for part in _products(own)])
        pairs, (i, j) = np.empty((len(left), a, a)), _upper_triangle(a)
        pairs[:, i, j] = pairs[:, j, i] = upper
        by_equation = out.reshape(q, a, q, a)  # splitting axes never copies
        by_equation[left, :, right] = by_equation[right, :, left] = pairs

    def scores(self, theta: Array, block: RowBlock) -> Array:
        return self.row_scores(self.derivatives(theta, block, 1), block)

    def by_equation(self, values: Array, rows: RowDerivatives, block: RowBlock) -> Array:
        """Values of each row's leading active equations, in the places of all: (q, n)."""
        padded = np.zeros((self.n_equations + 2, len(block)))
        equations = rows.active.indices(block.y, self.n_equations)[: len(values)]
        padded[equations + 1, np.arange(len(block))] = values
        return padded[1:-1]

    def row_scores(self, rows: RowDerivatives, block: RowBlock) -> Array:
        """Each row's, (n, k)."""
        own, shared, scale = self.columns(block)
        first = self.by_equation(rows.first, rows, block)
        parts = [(first[:, None] * own).reshape(-1, len(block)), (self.loadings @ first) * shared]
        if rows.scale_first is not None:
            parts.append(rows.scale_first * scale)
        return np.concatenate(parts).T

    # Expectations over the response

    def outcomes(self, theta: Array, block: RowBlock) -> Iterator[tuple[RowBlock, Array]]:
        """Each category as if observed, weighted by its probability, and where it can occur."""
        for category, log_p in enumerate(self.log_probabilities(theta, block)):
            weights = block.weights * np.exp(log_p)
            outcome = replace(block, y=np.full(len(block), category), weights=weights)
            possible = np.abs(weights) > 1e-200
            yield outcome if possible.all() else outcome.take(possible), possible

    def expected_information(self, theta: Array, block: RowBlock) -> Array:
        total = np.zeros((self.n_params, self.n_params))
        for outcome, _ in self.outcomes(theta, block):
            if len(outcome):
                total += self.total_information(self.derivatives(theta, outcome, 2), outcome)
        return total

    def total_probabilities(self, theta: Array, block: RowBlock) -> Array:
        """Σ weight·π in the first column of (J, 1 + k), and its gradient in the others."""
        out = np.zeros((self.n_equations + 1, 1 + self.n_params))
        for row, (outcome, _) in zip(out, self.outcomes(theta, block), strict=True):
            if len(outcome):
                row[0] = outcome.weights.sum()
                row[1:] = self.total_score(self.derivatives(theta, outcome, 1), outcome)
        return out

    @np.errstate(all="ignore")
    def probability_gradients(self, theta: Array, block: RowBlock) -> tuple[Array, Array]:
        """π (J, n) and its gradient (J, n, k)."""
        p = np.exp(self.log_probabilities(theta, block))
        gradients = np.empty((*p.shape, self.n_params))
        for category, probability in enumerate(p[..., None]):
            scores = self.scores(theta, replace(block, y=np.full(len(block), category)))
            gradients[category] = np.where(probability == 0, 0.0, probability * scores)
        # Near 1, the gradient is accurate only as minus that of the other categories.
        top = p.argmax(axis=0), np.arange(len(block))
        gradients[top] = 0.0
        gradients[top] = -gradients.sum(axis=0)
        return p, gradients

    # The stacked design, for the few uses that need it

    def stacked_design(self, block: RowBlock) -> Array:
        """∂ν/∂θ, (q, n, n_linear)."""
        own, shared, _ = self.columns(block)
        q, a = self.n_equations, self.n_own
        design = np.zeros((q, len(block), self.n_linear))
        for j in range(q):
            design[j, :, j * a : (j + 1) * a] = own.T
        design[:, :, q * a :] = self.loadings[:, None, None] * shared.T
        return design

    def small_pieces(self, block: RowBlock, draws: int = 0) -> Iterator[tuple[slice, RowBlock]]:
        """The block in pieces whose (J, n, k) arrays are small, or else those of so many draws."""
        size = _CACHED_NUMBERS // draws if draws else 8 * _CACHED_NUMBERS // self.n_params
        size //= self.n_equations + 1
        return ((rows, block.take(rows)) for rows in slices(len(block), size))

    def margins(self, direction: Array, block: RowBlock) -> Array:
        eta = self.numerators(direction, block, offset=False)
        return self.ratio.margins(eta[..., None], block.y)[..., 0]

    def margin_rows(self, block: RowBlock) -> Array:
        return self.ratio.margins(self.stacked_design(block), block.y)


_upper_triangle = cache(np.triu_indices)


def _products(columns: Array) -> Iterator[Array]:
    """x_i·x_j for i ≤ j, in groups large enough for BLAS to run fast. They share one buffer."""
    a, n = columns.shape
    buffer, filled = np.empty((min(max(a, 64), a * (a + 1) // 2), n)), 0
    for i in range(a):
        if filled + a - i > len(buffer):
            yield buffer[:filled]
            filled = 0
        np.multiply(columns[i], columns[i:], out=buffer[filled : filled + a - i])
        filled += a - i
    yield buffer[:filled]
