"""The likelihood of one grouping, or of nested ones, by adaptive Gauss-Hermite quadrature.

An inner group's nodes move with those of the groups around it. The score is the posterior mean of
the score given the effects, and the information is Louis's (1982): the mean of the information
given the effects, less the variance of that score.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from itertools import pairwise
from operator import add
from typing import Any, Self

import numpy as np
from scipy import sparse

from mvglm.arrays import Array, log_sum_exp, slices
from mvglm.core.kernel import INFEASIBLE, Block, Sums
from mvglm.integrate.hermite import hermite_rule
from mvglm.regression.active_equations import Bands, bands_times
from mvglm.regression.kernel import RowBlock
from mvglm.regression.random.effects import Effects, GivenEffects
from mvglm.regression.random.hierarchy import Hierarchy, normal_approximation
from mvglm.regression.random.kernel import MarginalKernel, Posterior
from mvglm.regression.ratios import Local

# Rows times nodes times equations: how many are worked on at once, and the most that are kept.
_AT_ONCE, _MOST_KEPT = 2**18, 2**23


@dataclass(frozen=True, kw_only=True)
class GroupBlock(Block):
    """Whole groups. Its units are the outermost ones."""

    rows: RowBlock  # sorted by their groups
    codes: Array  # (L, n): each row's groups, as its piece of the data numbers them

    @classmethod
    def of(cls, rows: RowBlock, codes: Array) -> Self:
        return cls(weights=np.ones(1 + np.count_nonzero(np.diff(codes[0]))), rows=rows, codes=codes)

    @cached_property
    def tree(self) -> Hierarchy:
        return Hierarchy.of(self.codes)

    def take(self, units: slice | Array) -> Self:
        rows = np.isin(self.tree.codes[0], np.arange(len(self))[units])
        return self.of(self.rows.take(rows), self.codes[:, rows])

    def runs(self, n_rows: int) -> Iterable[Self]:
        """The block in pieces of about so many rows, but never part of a group."""
        if len(self.rows) <= n_rows:
            return [self]
        pieces = whole_groups(self.codes[0], n_rows)
        return (self.of(self.rows.take(rows), self.codes[:, rows]) for rows in pieces)


def whole_groups(codes: Array, n_rows: int) -> list[slice]:
    """Cover sorted rows by slices of about so many, which split no group."""
    firsts = np.flatnonzero(np.diff(codes, prepend=-1))
    cuts = firsts[np.flatnonzero(np.diff(firsts // max(n_rows, 1), prepend=-1))]
    return [slice(*ends) for ends in pairwise([*cuts.tolist(), len(codes)])]


@cache
def product_nodes(order: int, sizes: tuple[int, ...]) -> Array:
    """Every combination of these levels' nodes, under a row of ones: (1 + D, K)."""
    nodes = np.ones((1, 1))
    for size in sizes:
        own = hermite_rule(order, size)[0]
        nodes = np.vstack([np.repeat(nodes, own.shape[1], axis=1), np.tile(own, nodes.shape[1])])
    return nodes


class Quadrature:
    """The integrals of some whole groups at one θ."""

    def __init__(
        self, rows: GivenEffects, tree: Hierarchy, maps: list[Array], order: int, derivatives: int
    ) -> None:
        """``maps`` are those of `normal_approximation`."""
        self.rows, self.tree, self.maps, self.order = rows, tree, maps, order
        self.sizes = tuple(np.diff([0, *map(len, maps)]).tolist())
        self.nodes, self.derivatives = product_nodes(order, self.sizes), derivatives
        self.row_maps = maps[-1][..., tree.codes[-1]]
        self.shifts = np.einsum("rin,icn->rcn", rows.loadings, self.row_maps)
        size = self.nodes.shape[1] * len(rows.eta)
        self._pieces = list(slices(len(rows.y), max(2 * _AT_ONCE // size, 1)))
        self._kept: list[Local] | None = None
        if size * len(rows.y) <= _MOST_KEPT:
            self._kept = [local for _, local in self._locals(derivatives)]
        self.log_likelihoods, self.shares = self._integrate()

    def _locals(self, order: int) -> Iterator[tuple[slice, Local]]:
        """The rows at the nodes. For a large group they are computed again, and not kept."""
        for i, some in enumerate(self._pieces):
            if self._kept is None:
                yield some, self.rows.take(some).at_nodes(self.shifts[..., some], self.nodes, order)
            else:
                yield some, self._kept[i]

    def _by_leaf(self, some: slice, columns: Array, values: Array, out: Array) -> None:
        """Add Σ weight·columns (s, n, k)·values (s, n, K) to the groups in ``out`` (G, k, K)."""
        (s, n, k), leaves = columns.shape, self.tree.codes[-1, some]
        places = np.tile(((leaves - leaves[0]) * k)[:, None] + np.arange(k), (s, 1))
        weighted = columns * self.rows.weights[some, None]
        shape = (leaves[-1] - leaves[0] + 1) * k, s * n
        matrix = sparse.csc_array(
            (weighted.ravel(), places.ravel(), np.arange(s * n + 1) * k), shape
        )
        out[leaves[0] : leaves[-1] + 1] += (matrix @ values.reshape(s * n, -1)).reshape(
            -1, *out.shape[1:]
        )

    def _effects(self, level: int) -> Array:
        """u at the nodes of a level and those above it: (G, c, K)."""
        by_group = self.maps[level].transpose(2, 0, 1)
        return np.tensordot(by_group, product_nodes(self.order, self.sizes[: level + 1]), 1)

    def _integrate(self) -> tuple[Array, list[Array]]:
        """Each outermost group's log-likelihood, and for each level (G, outer nodes, own nodes):
        the posterior shares of its own nodes, given those of the levels above.
        """
        terms = np.zeros((self.maps[-1].shape[2], 1, self.nodes.shape[1]))
        for some, local in self._locals(0):
            self._by_leaf(some, np.ones((1, len(local.log_p), 1)), local.log_p[None], terms)
        shares = []
        for level, size in reversed(list(enumerate(self.sizes))):
            log_weights, maps = hermite_rule(self.order, size)[1], self.maps[level]
            own = np.arange(len(maps) - size, len(maps))
            prior = -(self._effects(level)[:, own] ** 2).sum(axis=1) / 2
            terms = (terms.reshape(prior.shape) + prior).reshape(len(prior), -1, len(log_weights))
            terms += log_weights
            totals = log_sum_exp(terms, 2)
            shares.append(np.nan_to_num(np.exp(terms - totals[..., None])))
            terms = totals + np.log(maps[own, 1 + own]).sum(axis=0)[:, None]
            terms = self.tree.to_parents(level, terms, 0) if level else terms
        return terms[:, 0], shares[::-1]

    @cached_property
    def _posteriors(self) -> list[Array]:
        """For each level, the joint shares of its nodes and those above: (G, K)."""
        found = [self.shares[0][:, 0]]
        for level, shares in enumerate(self.shares[1:], start=1):
            above = found[-1][self.tree.ancestors(level, level - 1)]
            found.append((above[..., None] * shares).reshape(len(shares), -1))
        return found

    def score(self, design: Array, z: Array, effects: Effects) -> tuple[Array, Array]:
        """The posterior mean and variance of the score given the effects.

        Here the parameters are the linear ones, and then the `Effects.entries` of Λ.
        """
        of_effects = self.rows.directions[:, None, effects.along] * z.T
        columns, k = np.concatenate([design, of_effects], axis=2), design.shape[2]
        at_nodes = np.zeros((self.maps[-1].shape[2], columns.shape[2], self.nodes.shape[1]))
        for some, local in self._locals(1):
            self._by_leaf(some, columns[:, some], local.first, at_nodes)
        effect, standard = effects.entries
        of_factor = at_nodes[:, k + effect] * self._effects(len(self.sizes) - 1)[:, standard]
        scores = np.concatenate([at_nodes[:, :k], of_factor], axis=1).transpose(1, 0, 2).copy()
        variance = np.zeros((len(scores), len(scores)))
        for level, shares in reversed(list(enumerate(self.shares))):
            scores = scores.reshape(len(scores), *shares.shape)
            means = np.einsum("kgon,gon->kgo", scores, shares)
            if self.derivatives == 2:
                scores -= means[..., None]
                spread = scores.reshape(len(scores), -1)
                spread *= np.sqrt(self._posteriors[level]).ravel()
                variance += spread @ spread.T
            scores = self.tree.to_parents(level, means, 1) if level else means
        return scores.sum(axis=(1, 2)), variance

    def row_slopes(self) -> tuple[Array, Array]:
        """The derivatives by each row's predictors (s, n), and by its loadings (r, D, n)."""
        moments = np.empty((*self.rows.eta.shape, len(self.nodes)))
        for some, local in self._locals(1):
            moments[:, some] = local.first * self._row_shares(some) @ self.nodes.T
        by_shift = np.tensordot(self.rows.directions, moments, (0, 0))
        return moments[..., 0], np.einsum("rnc,icn->rin", by_shift, self.row_maps)

    def _row_shares(self, some: slice) -> Array:
        """The posterior shares of the nodes, times the rows' weights: (n, K)."""
        return self._posteriors[-1][self.tree.codes[-1, some]] * self.rows.weights[some, None]

    def _curvature_moments(self, some: slice, curvature: Bands) -> Bands:
        """Posterior means of the curvature times the products of (1, u): (s, n, 1 + D, 1 + D)."""
        shares = self._row_shares(some)
        size, n = len(self.nodes), len(shares)
        products = (self.nodes[:, None] * self.nodes).reshape(size * size, -1).T
        maps = np.concatenate([np.zeros((1, size, n)), self.row_maps[..., some]])
        maps[0, 0] = 1.0
        found = []
        for band in curvature:
            of_nodes = (products.T @ (band * shares).reshape(-1, len(products)).T).reshape(
                size, size, -1, n
            )
            half = np.einsum("ian,absn->ibsn", maps, of_nodes)
            found.append(np.einsum("jbn,ibsn->snij", maps, half))
        return found

    def mean_information(self, design: Array, z: Array, effects: Effects) -> Array:
        """The posterior mean of the information given the effects, by the parameters of `score`."""
        (effect, standard), k = effects.entries, design.shape[2]
        along, total = effects.along[effect], np.zeros((k + len(effect),) * 2)
        for some, local in self._locals(2):
            moments = self._curvature_moments(some, local.curvature)
            x, columns = design[:, some], z[effect, some]
            flat = x.reshape(-1, k)
            means = [band[..., 0, :1] for band in moments]
            total[:k, :k] += flat.T @ bands_times(means, x).reshape(-1, k)
            loaded = self.rows.along_directions(moments)
            crossed = loaded[along, :, :, 0, 1 + standard] * columns[:, None]
            total[k:, :k] += crossed.reshape(len(effect), -1) @ flat
            twice = np.tensordot(self.rows.directions, loaded, (0, 1))
            pairs = twice[along[:, None], along, :, 1 + standard[:, None], 1 + standard]
            total[k:, k:] += np.einsum("efn,en,fn->ef", pairs, columns, columns)
        total[:k, k:] = total[k:, :k].T
        return total


@dataclass(frozen=True, kw_only=True)
class NestedKernel(MarginalKernel):
    """With ``order`` nodes for each effect."""

    order: int

    @property
    def points(self) -> int:
        """The nodes at which each row is evaluated."""
        return product_nodes(self.order, self.effects.sizes).shape[1]

    @cached_property
    def _to_entries(self) -> Array:
        """From θ to the linear parameters and the entries of Λ."""
        of_spreads, k = self.effects.basis[:, *self.effects.entries].T, self.n_linear
        out = np.eye(k + len(of_spreads), self.n_params)
        out[k:, k:] = of_spreads
        return out

    def _runs(self, block: GroupBlock) -> Iterable[GroupBlock]:
        equations = self.regression.n_equations
        active = self.regression.ratio.active_equations(block.rows.y[:1], equations)
        return block.runs(_AT_ONCE // (self.points * len(active.loadings(np.ones(equations)))))

    def sums(self, theta: Array, block: GroupBlock, order: int) -> Sums:
        return reduce(add, (self._sums(theta, run, order) for run in self._runs(block)))

    def _sums(self, theta: Array, block: GroupBlock, order: int) -> Sums:
        rows = self.given(theta, block.rows)
        if (maps := normal_approximation(rows, block.tree, self.effects.spans)) is None:
            return INFEASIBLE
        found = Quadrature(rows, block.tree, maps, self.order, order)
        if not np.isfinite(llf := float(found.log_likelihoods.sum())):
            return INFEASIBLE
        if order == 0:
            return Sums(llf)
        columns = *self.columns(block.rows), self.effects
        score, variance = found.score(*columns)
        sums = Sums(llf, score)
        if order == 2:
            sums = replace(sums, information=found.mean_information(*columns) - variance)
        return sums.in_basis(self._to_entries)

    @np.errstate(all="ignore")
    def posteriors(self, theta: Array, block: Any) -> list[Posterior]:
        tree, spans = block.tree, self.effects.spans
        maps = normal_approximation(self.given(theta, block.rows), tree, spans)
        assert maps is not None
        return [
            Posterior(
                codes[first],
                one[span, 0].T,
                np.einsum("icg,jcg->gij", one[span, 1:], one[span, 1:]),
            )
            for codes, first, one, span in zip(
                block.codes, tree.first_rows, maps, spans, strict=True
            )
        ]
