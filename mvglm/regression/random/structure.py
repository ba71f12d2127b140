"""The random terms of a formula as columns, and their standard deviations and correlations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, compress
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.rank import Whitening, whiten
from mvglm.data.design import Design
from mvglm.data.formula import RandomTerm
from mvglm.data.table import Table
from mvglm.errors import ModelError, listing
from mvglm.regression.data.cells import Cells
from mvglm.regression.encoder import weighted_columns
from mvglm.regression.random.effects import Effects
from mvglm.regression.specification import RegressionSpec


class Effect(NamedTuple):
    """One of a group's random effects."""

    grouping: str
    equation: Any  # None if the equations share it
    column: str

    @property
    def name(self) -> str:
        return self.column if self.equation is None else f"{self.equation} ~ {self.column}"

    @property
    def label(self) -> str:
        """That of its standard deviation."""
        return f"sd[{self.name} | {self.grouping}]"


class Correlated(NamedTuple):
    """Effects that are correlated with one another, and with no other."""

    effects: list[Effect]
    design: Design
    columns: Array  # of the design, for each effect
    # Lower triangular: from the effects of orthonormal working columns to those of these.
    to_raw: Array


def read_terms(spec: RegressionSpec) -> list[Correlated]:
    """In the order of the formula."""
    equations = [None] if spec.family.ordinal else spec.equations
    found = []
    for number, term in enumerate(spec.formula.random):
        design = Design(term.formula, spec.sample.factors)
        whitening = _whitening(spec, term, design, number)
        parts = [(np.arange(len(design.names)), whitening.coefficients[::-1, ::-1])]
        if not term.correlated:
            sizes = np.linalg.norm(whitening.factor, axis=0)[::-1]
            parts = [(np.array([i]), np.array([[1 / size]])) for i, size in enumerate(sizes)]
        # A nominal model's effects of one column stay correlated, or the reference would matter.
        for columns, to_raw in parts:
            effects = [
                Effect(term.grouping, e, design.names[i]) for e in equations for i in columns
            ]
            to_raw = np.kron(np.eye(len(equations)), to_raw)
            found.append(Correlated(effects, design, np.tile(columns, len(equations)), to_raw))
    every = [effect for block in found for effect in block.effects]
    if twice := [effect for i, effect in enumerate(every) if effect in every[:i]]:
        grouping, _, column = twice[0]
        raise ModelError(
            f"The random terms give {grouping!r} two effects of {column!r}. A term has an "
            f"intercept unless it starts with 0 +, so write (1 + x | {grouping}), or for "
            f"uncorrelated effects (1 + x || {grouping})."
        )
    return found


def _whitening(spec: RegressionSpec, term: RandomTerm, design: Design, number: int) -> Whitening:
    """Of the columns from last to first, so that their Cholesky factor stays lower triangular."""
    if not design.names:
        raise ModelError(f"The random term {term} has no effect. Write (1 | {term.grouping}).")
    order = np.arange(len(design.names))[::-1]

    def columns(cells: Cells) -> Iterator[tuple[Array, Array]]:
        return weighted_columns(design, order, cells)

    learn = partial(whiten, spec.pooled, columns, False, design.precision[order])
    whitening = spec.learnt.record(f"whitening of random term {number}", Whitening, learn)
    if not whitening.kept.all():
        aliased = ~whitening.kept | whitening.dependencies.any(axis=0)
        names = listing(compress(design.names, aliased[::-1]))
        raise ModelError(
            f"In the random term {term}, a combination of {names} is zero in every row, so their "
            "effects cannot be told apart. Take one out."
        )
    return whitening


@dataclass(frozen=True)
class Structure:
    """All the effects of a row. The kernels take them grouping after grouping."""

    blocks: list[Correlated]
    groupings: Sequence[str]  # in the kernels' order
    equations: Sequence[Any]
    sign: float

    @cached_property
    def names(self) -> list[Effect]:
        every = (effect for block in self.blocks for effect in block.effects)
        return sorted(every, key=lambda effect: self.groupings.index(effect.grouping))

    @cached_property
    def places(self) -> list[Array]:
        """Those of each block's effects."""
        return [np.array(list(map(self.names.index, block.effects))) for block in self.blocks]

    @cached_property
    def to_raw(self) -> Array:
        order = np.argsort(np.concatenate(self.places))
        return linalg.block_diag(*(block.to_raw for block in self.blocks))[np.ix_(order, order)]

    @cached_property
    def pairs(self) -> Array:
        """For each parameter, its two effects (m, 2): a block's variances, then its covariances."""
        return np.array(
            [
                pair
                for places in self.places
                for pair in [*zip(places, places, strict=True), *combinations(places, 2)]
            ]
        )

    @cached_property
    def effects(self) -> Effects:
        """The parameters are the lower triangle of Λ."""
        basis = np.zeros((len(self.pairs), len(self.names), len(self.names)))
        basis[np.arange(len(basis)), self.pairs[:, 1], self.pairs[:, 0]] = 1.0
        sizes = (sum(e.grouping == grouping for e in self.names) for grouping in self.groupings)
        by_equation = self.names[0].equation is not None
        along = [self.equations.index(e.equation) if by_equation else 0 for e in self.names]
        return Effects(tuple(sizes), np.array(along), basis, by_equation)

    def columns(self, table: Table, strict: bool) -> Array:
        """The working column of each effect, (D, n)."""
        raw = np.empty((len(self.names), len(table)))
        for block, places in zip(self.blocks, self.places, strict=True):
            raw[places] = block.design.matrix(table, strict)[block.columns]
        return self.sign * self.to_raw.T @ raw

    def raw_factor(self, spreads: Array) -> Array:
        """The Cholesky factor of the effects' covariance, up to its columns' signs."""
        return self.to_raw @ self.effects.factor(self.effects.snapped(spreads))
