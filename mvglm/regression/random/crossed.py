"""The likelihood of crossed groupings: Laplace's approximation, corrected within each group.

Most of Laplace's error comes from the groups with few responses, each on its own. So for each
grouping in turn, with the others at their modes, quadrature replaces it. With one grouping that is
exact.

The error grows as the square of a row's posterior variance. Of (v₁ + v₂)², the correction has v₁²
and v₂²; what it lacks is estimated from their sizes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import INFEASIBLE, Block, Sums
from mvglm.regression.kernel import RowBlock
from mvglm.regression.random.effects import Effects
from mvglm.regression.random.hierarchy import Hierarchy, normal_approximation
from mvglm.regression.random.kernel import MarginalKernel, Posterior
from mvglm.regression.random.laplace import Laplace, Layout
from mvglm.regression.random.nested import Quadrature

# By a group's effects: the order of quadrature for groups of under 10 responses, 40, and more.
_ORDERS = {1: (21, 11, 5), 2: (11, 7, 4), 3: (7, 5, 4)}
_NUDGE = 1e-5  # of θ, for the derivatives of the score


@dataclass(frozen=True, kw_only=True)
class CrossedBlock(Block):
    """All the rows, which make one unit."""

    rows: RowBlock  # sorted by the last grouping
    codes: Array  # (L, n): each row's groups
    counts: tuple[int, ...]  # of each grouping's groups

    @classmethod
    def of(cls, rows: RowBlock, codes: Array) -> Self:
        order, counts = np.argsort(codes[-1], kind="stable"), (codes.max(axis=1) + 1).tolist()
        return cls(
            weights=np.ones(1), rows=rows.take(order), codes=codes[:, order], counts=tuple(counts)
        )

    def layout(self, effects: Effects) -> Layout:
        return Layout(effects.places(self.codes, self.counts), self.counts[-1], effects.sizes[-1])

    @cached_property
    def orders(self) -> Array:
        """What sorts the rows by each grouping, (L, n)."""
        return np.argsort(self.codes, axis=1, kind="stable")


class _Alone:
    """One grouping, with the others at their modes. Its rows are sorted by its groups."""

    def __init__(self, found: Laplace, block: CrossedBlock, level: int, span: slice) -> None:
        self.span, self.order, places = span, block.orders[level], found.places[span]
        own, first = replace(found.rows, loadings=found.rows.loadings[:, span]), places.min()
        rows = replace(own, eta=own.moved(found.shift - own.shift(found.u[places])))
        layout = Layout(places[:, self.order] - first, block.counts[level], len(places))
        self.laplace = Laplace(rows.take(self.order), layout, found.u[first : places.max() + 1])
        self.tree = Hierarchy.of(block.codes[None, level, self.order])

    def quadrature(self, finer: bool, derivatives: int) -> Quadrature:
        rows, (_, n_groups, size) = self.laplace.rows, self.laplace.layout
        modes = self.laplace.u.reshape(n_groups, size).T
        maps = normal_approximation(rows, self.tree, [slice(0, size)], [modes])
        assert maps is not None
        typical = np.median(self.tree.to_leaves(rows.weights))
        order = _ORDERS.get(size, (4, 4, 4))[np.searchsorted([10, 40], typical, "right")]
        return Quadrature(rows, self.tree, maps, order + finer * (order // 3), derivatives)

    def share_left_out(self, found: Laplace) -> float:
        """Σ v·(the other groupings' v) over Σ v²."""
        own, weights = np.trace(self.laplace.shift_variances), self.laplace.rows.weights
        others = np.trace(found.shift_variances)[self.order] - own
        return float(weights @ (own * others) / max(weights @ own**2, 1e-300))


@dataclass(frozen=True, kw_only=True)
class CrossedKernel(MarginalKernel):
    """The information is the difference of scores. A search can do with a ``rough`` one."""

    rough: bool = False
    corrected: bool = True
    checking: bool = False  # with a finer rule, and an estimate of what the correction lacks

    def laplace(self, theta: Array, block: CrossedBlock) -> Laplace | None:
        """At the mode; None if θ is infeasible."""
        origin = np.zeros(np.dot(block.counts, self.effects.sizes))
        return Laplace(self.given(theta, block.rows), block.layout(self.effects), origin).at_mode()

    def _sums(self, found: Laplace, block: CrossedBlock, columns: Any) -> Sums:
        """With the score, if the `columns` are given."""
        rows, llf, by_mode = found.rows, found.llf, np.zeros_like(found.u)
        by_eta, by_loadings = np.zeros_like(rows.eta), np.zeros_like(rows.loadings)
        for level, span in enumerate(self.effects.spans if self.corrected else []):
            alone = _Alone(found, block, level, span)
            exact = alone.quadrature(self.checking, int(columns is not None))
            weight = 1 + alone.share_left_out(found) if self.checking else 1.0
            llf += weight * (float(exact.log_likelihoods.sum()) - alone.laplace.llf)
            if columns is None:
                continue
            own_eta, own_loadings = np.empty_like(by_eta), np.empty_like(by_loadings[:, span])
            pairs = zip(
                (own_eta, own_loadings), exact.row_slopes(), alone.laplace.slopes(), strict=True
            )
            for out, better, worse in pairs:
                out[..., alone.order] = weight * (better - worse)
            # The other groupings' effects are a part of its predictors.
            by_shift = rows.directions.T @ own_eta
            through_others = by_shift[:, None] * found.u[found.places]
            through_others[:, span] = own_loadings
            of_others = found.gathered(by_shift)
            of_others[found.places[span].min() : found.places[span].max() + 1] = 0.0
            by_eta, by_loadings, by_mode = (
                by_eta + own_eta,
                by_loadings + through_others,
                by_mode + of_others,
            )
        if columns is None:
            return Sums(llf)
        (design, z), slopes = columns, found.slopes(by_mode)
        by_factor = np.einsum(
            "ein,en->ei", (by_loadings + slopes.by_loadings)[self.effects.along], z
        )
        linear = np.tensordot(by_eta + slopes.by_eta, design, 2)
        return Sums(llf, np.append(linear, self.effects.by_spreads(by_factor)))

    def sums(self, theta: Array, block: CrossedBlock, order: int) -> Sums:
        if (found := self.laplace(theta, block)) is None or not np.isfinite(found.llf):
            return INFEASIBLE
        columns = self.columns(block.rows)
        sums = self._sums(found, block, columns if order else None)
        if order < 2:
            return sums
        # Near a spread of zero, the correction is much of the curvature.
        spare = self.rough and not self.effects.is_small(theta[self.n_linear :]).any()
        kernel = replace(self, corrected=False) if spare else self
        score = kernel._sums(found, block, columns).score if spare else sums.score
        information, first = np.zeros((len(theta), len(theta))), self.n_linear * self.rough
        for at in range(first, len(theta)):
            moved = self.given(theta + _NUDGE * (np.arange(len(theta)) == at), block.rows)
            information[at] = (
                score - kernel._sums(found.nearby(moved), block, columns).score
            ) / _NUDGE
        if self.rough:
            information[:first, :first] = found.linear_information(*columns, self.effects)
            information[:first, first:] = information[first:, :first].T
        return replace(sums, information=(information + information.T) / 2)

    @np.errstate(all="ignore")
    def posteriors(self, theta: Array, block: CrossedBlock) -> list[Posterior]:
        found = self.laplace(theta, block)
        assert found is not None
        modes, covariances, out = found.u[found.places], found.curvature.row_covariances(), []
        for codes, span in zip(block.codes, self.effects.spans, strict=True):
            groups, rows = np.unique(codes, return_index=True)
            own = covariances[span, span, rows].transpose(2, 0, 1)
            out.append(Posterior(groups, modes[span, rows].T, own))
        return out
