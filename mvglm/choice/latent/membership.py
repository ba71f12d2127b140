"""The covariates on which a person's class depends."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.data.sets import Sets
from mvglm.choice.encoder import SetEncoder
from mvglm.choice.kernel import SetBlock
from mvglm.choice.panel.people import People
from mvglm.core.parts import InMemory
from mvglm.core.rank import Whitening, whiten
from mvglm.data.design import Design
from mvglm.data.formula import parse_formula
from mvglm.errors import DataError
from mvglm.inference.parameters import Name, Parameters

_REMEDY = "A person is in one class for all their choices, so use what describes the person."


@dataclass(frozen=True)
class Membership:
    """The design of a baseline-category logit of the classes."""

    design: Design
    whitening: Whitening

    @classmethod
    def learn(cls, sample: ChoiceSample, count: int, read: Callable[[], People]) -> Membership:
        """``read`` gives the people, of whom a saved fit may have none."""
        formula = sample.formulas.get("membership") or parse_formula("~ 1", "membership")
        design = Design(formula, sample.factors, lambda _: count - 1)

        def learn() -> Whitening:
            people = read()
            x = _by_set(design, people.sets, False)
            for row, term in zip(x, design.term_of, strict=True):
                people.shared(row, f"The membership term {term}", _REMEDY)
            pieces = InMemory([(x, people.sets.weights)])
            return whiten(pieces, lambda piece: iter([piece]), True, design.precision)

        return cls(design, sample.learnt.record("membership whitening", Whitening, learn))

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        """With their factors. The name tells them from those of the utilities."""
        return {f"{term} (membership)": codes for term, codes in self.design.terms.items() if codes}

    def parameters(self, equation: str) -> Parameters:
        """Those of one class."""
        design, whitening = self.design, self.whitening
        names = [
            Name(equation, column, f"{term} (membership)" if design.terms[term] else None, not kept)
            for column, term, kept in zip(design.names, design.term_of, whitening.kept, strict=True)
        ]
        return Parameters(names, whitening.coefficients, whitening.factor)

    def of_sets(self, sets: Sets, strict: bool = False) -> tuple[Array, Array]:
        """The working columns (m, sets), and which sets the fit can estimate them for."""
        x = _by_set(self.design, sets, strict)
        return self.whitening.apply(x), self.whitening.estimable(x)


def _by_set(design: Design, sets: Sets, strict: bool) -> Array:
    x = design.matrix(sets.table, strict)
    for row, term in zip(x[1:], design.term_of[1:], strict=True):
        if (varies := sets.varies(row)).any():
            raise DataError(
                f"The membership term {term} varies within {sets.named(varies)}. {_REMEDY}"
            )
    return x[:, sets.starts]


@dataclass(frozen=True)
class MemberEncoder(SetEncoder):
    """Its blocks have the covariates of membership too."""

    membership: Membership

    def encode(
        self, sets: Sets, strict: bool = False, levels: bool = False
    ) -> Iterator[tuple[Array, Array, SetBlock, Array]]:
        covariates, known = self.membership.of_sets(sets, strict)
        for which, rows, block, estimable in super().encode(sets, strict, levels):
            own = covariates[:, which]
            block.x[..., ~np.isfinite(own).all(axis=0)] = np.nan
            yield which, rows, replace(block, covariates=own), estimable & known[which]
