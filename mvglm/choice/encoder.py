"""From choice sets to a choice kernel's blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.data.sets import Marked, Sets
from mvglm.choice.kernel import SetBlock
from mvglm.core.parts import InMemory, Parts
from mvglm.core.rank import Whitening, whiten
from mvglm.data.design import Design
from mvglm.data.formula import Formula
from mvglm.data.screening import numeric_column
from mvglm.data.table import MAY_BE_EMPTY, Table
from mvglm.errors import DataError, ModelError, listing
from mvglm.inference.parameters import Name
from mvglm.limits import MAX_CHOICE_DESIGN, check_parameter_count


@dataclass(frozen=True)
class _Part:
    """One formula's columns: shared by the alternatives, or once for each of ``owners``."""

    option: str  # empty for the main formula
    design: Design
    owners: Array | None


def _is_void(sample: ChoiceSample, formula: Formula) -> bool:
    """Whether every term is zero for the opt-out."""
    absent, factors = set(sample.cells.absent), sample.factors.by_code
    terms = (term for term in formula.terms if term)
    return all(any(absent.intersection(factors[code].required) for code in t) for t in terms)


class SetColumns:
    """The columns of the utilities: constants, generic, chooser and alternative-specific terms."""

    def __init__(self, sample: ChoiceSample, ref: int) -> None:
        formulas, offered = sample.formulas, np.flatnonzero(sample.offered)
        others = offered[offered != ref]
        self.labelled = sample.labelled
        is_opt_out = np.array([sample.alternatives[a] == sample.opt_out for a in offered], bool)
        self.has_all_constants = formulas[""].has_intercept and sample.labelled
        self.constants = others if self.has_all_constants else offered[is_opt_out]
        owners = {"": None, "chooser": others, "alt_specific": offered}
        if "alt_specific" in formulas and _is_void(sample, formulas["alt_specific"]):
            owners["alt_specific"] = offered[~is_opt_out]
        # With an intercept, so that a factor loses a level; its column is then skipped.
        full = {
            option: formula.with_intercept()
            for option, formula in formulas.items()
            if option in owners
        }
        counts = {
            option: (sum(sample.factors.widths(formula).values()) - 1)
            * (1 if (own := owners[option]) is None else len(own))
            for option, formula in full.items()
        }
        count = len(self.constants) + sum(counts.values())
        if not count and not sample.labelled:
            raise ModelError(
                f"{formulas['']} has no column to fit, as alternatives without labels have no "
                "constants. Pass alt= with the column of their labels, or add a term."
            )
        if not count:
            raise ModelError(
                f"{formulas['']} has no column to fit. Keep the constants, or add a term."
            )
        self._check_size(count, counts, sample.totals.n_rows * sample.in_memory, len(offered))
        self.parts = []
        for option, formula in full.items():
            design = Design(formula, sample.factors, lambda term: 1 if term else 0)
            self.parts.append(_Part(option, design, owners[option]))
        self.names = [Name(sample.alternatives[a], "Intercept") for a in self.constants]
        self.terms: dict[str, frozenset[Any]] = {}
        precision = [1e-7] * len(self.names)
        for part in self.parts:
            design = part.design
            renamed = {t: f"{t} ({part.option})" if t in self.terms else t for t in design.terms}
            self.terms |= {
                renamed[term]: frozenset((part.option, code) for code in codes)
                for term, codes in design.terms.items()
                if codes
            }
            equations = [None]
            if part.owners is not None:
                equations = [sample.alternatives[a] for a in part.owners]
            for i, column in enumerate(design.names[1:], 1):
                self.names += [Name(e, column, renamed[design.term_of[i]]) for e in equations]
                precision += [design.precision[i]] * len(equations)
        self.precision = np.array(precision)

    def _check_size(
        self, count: int, counts: dict[str, int], n_rows: int, n_alternatives: int
    ) -> None:
        causes = [f"There are {n_alternatives:,} alternatives."]
        if self.has_all_constants:
            causes.append(f"'0 +' in the formula removes their {len(self.constants):,} constants.")
        causes += [
            f"{option + '=' if option else 'The formula'} has {size:,} parameters."
            for option, size in counts.items()
        ]
        check_parameter_count(count, " ".join(causes))
        if count * n_rows > MAX_CHOICE_DESIGN:
            raise ModelError(
                f"{n_rows:,} rows by {count:,} parameters make {count * n_rows:,} numbers, and the "
                f"limit is {MAX_CHOICE_DESIGN:,}. {' '.join(causes)} Sample the cases, or use "
                "fewer terms."
            )

    @property
    def by_alternative(self) -> bool:
        """Whether any parameter belongs to one alternative, but for a lone opt-out's constant."""
        own = self.names if self.has_all_constants else self.names[len(self.constants) :]
        return any(name.equation is not None for name in own)

    def check_variation(self, parts: Parts[Sets]) -> None:
        """Refuse generic terms that never vary within a set, and chooser terms that do."""
        found = parts.total(self._varying, lambda a, b: {key: a[key] + b[key] for key in a})
        for (option, term), varying in found.items():
            if option and varying.count:
                raise DataError(
                    f"The chooser term {term} varies within {varying}, so it does not describe "
                    "the chooser. Put it in the formula, or in alt_specific=."
                )
            if not option and not varying.count:
                remedy = "Interact it with an attribute"
                if self.labelled:
                    remedy = (
                        f"Pass chooser='~ {term}' to give it one for each alternative, or "
                        "interact it with an attribute"
                    )
                raise DataError(
                    f"{listing([term])} does not vary within any choice set, so one common "
                    f"coefficient cancels out. {remedy}."
                )

    def _varying(self, sets: Sets) -> dict[tuple[str, str], Marked]:
        found, unnamed = {}, sets.cases[:0]
        for part in (p for p in self.parts if p.option != "alt_specific"):
            design = part.design
            x = design.matrix(sets.table)
            for term in list(design.terms)[1:]:
                varies = sets.varies(x[[t == term for t in design.term_of]])
                count = Marked(int(varies.sum()), unnamed)
                found[part.option, term] = sets.marked(varies) if part.option else count
        return found

    def matrix(self, table: Table, alt: Array, strict: bool = False) -> Array:
        """(P, rows)."""
        pieces = [alt == self.constants[:, None]]
        for part in self.parts:
            x = part.design.matrix(table, strict)[1:]
            if part.owners is not None:
                x = (x[:, None] * (alt == part.owners[:, None])).reshape(-1, len(alt))
            pieces.append(x)
        return np.concatenate(pieces, dtype=float)

    def by_size(self, sets: Sets, strict: bool = False) -> Iterator[tuple[Array, Array, Array]]:
        """Sets of one size S, a few at a time: their places, rows (S, n) and columns (P, S, n)."""
        most_rows = int(np.clip(2**17 // len(self.names), 1024, 16384))
        for size in np.unique(sets.sizes):
            alike = np.flatnonzero(sets.sizes == size)
            for some in slices(len(alike), most_rows // size):
                rows = sets.starts[alike[some]] + np.arange(size)[:, None]
                x = self.matrix(sets.table.take(rows.ravel()), sets.alt[rows.ravel()], strict)
                yield alike[some], rows, x.reshape(-1, *rows.shape)


@dataclass(frozen=True)
class SetEncoder:
    """All that is needed to put sets before a kernel."""

    columns: SetColumns
    whitening: Whitening
    offset: str | None

    @classmethod
    def learn(cls, columns: SetColumns, sample: ChoiceSample) -> SetEncoder:
        """Only differences within a set matter, so they decide aliasing and conditioning."""

        def differences(sets: Sets) -> Iterator[tuple[Array, Array]]:
            for which, rows, x in columns.by_size(sets):
                yield (x - x[:, :1]).reshape(len(x), -1), np.tile(sets.weights[which], len(rows))

        def learn() -> Whitening:
            columns.check_variation(sample.parts)
            return whiten(sample.parts, differences, False, columns.precision)

        return cls(columns, sample.learnt.record("whitening", Whitening, learn), sample.offset)

    def encode(
        self, sets: Sets, strict: bool = False, levels: bool = False
    ) -> Iterator[tuple[Array, Array, SetBlock, Array]]:
        """For sets of one size: their places, their rows, their block, and which are estimable.

        Utilities are measured from position 0, for accuracy, unless their ``levels`` are needed.
        """
        for which, rows, x in self.columns.by_size(sets, strict):
            differences = (x - x[:, :1]).reshape(len(x), -1)
            estimable = self.whitening.estimable(differences).reshape(rows.shape).all(axis=0)
            working = self.whitening.apply(x.reshape(len(x), -1) if levels else differences)
            offset = None
            if self.offset is not None:
                table = sets.table.take(rows.ravel())
                offset = numeric_column(table, self.offset, "offsets").reshape(rows.shape)
                if MAY_BE_EMPTY in table:
                    offset = np.nan_to_num(offset)
            weights = sets.weights[which]
            block = SetBlock(
                x=working.reshape(-1, *rows.shape),
                alt=sets.alt[rows],
                offset=offset,
                depth=None if sets.depth is None else sets.depth[which],
                weights=weights,
                squares=None if sets.sampling is None else weights * sets.sampling[which],
            )
            yield which, rows, block, np.asarray(estimable)

    def blocks(self, sets: Sets, clusters: Array | None = None) -> InMemory[Any]:
        """The blocks of a fit, with a cluster id for each set if given."""
        blocks = (
            block if clusters is None else replace(block, clusters=clusters[which])
            for which, _, block, _ in self.encode(sets)
        )
        return InMemory(blocks, threaded=len(sets.table) > 100_000)

    def blocks_of(
        self, parts: Parts[Sets], clusters: Callable[[Sets], Array] | None = None
    ) -> Parts[Any]:
        """The same of sets that may lie in partitions."""

        def blocks(sets: Sets) -> InMemory[Any]:
            return self.blocks(sets, None if clusters is None else clusters(sets))

        return parts.first(blocks) if parts.in_memory else parts.expand(lambda s: blocks(s).pieces)
