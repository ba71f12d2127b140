"""Design matrices. patsy chooses the columns and their names; they are filled here, by columns."""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from math import prod
from typing import Any

import numpy as np
import patsy
from scipy import sparse

from mvglm.arrays import Array
from mvglm.core.parts import NoRows, Parts
from mvglm.data.computed import compute_stateful, with_values
from mvglm.data.expression import Scope
from mvglm.data.factor import Factor, FactorSummary, Weighted
from mvglm.data.factor_state import read_factor
from mvglm.data.filling import words_in
from mvglm.data.formula import Formula, Term
from mvglm.data.learnt import is_few
from mvglm.data.source import FrameSource, Source
from mvglm.data.table import Labels, Table, as_labels, is_missing, plain_column, stored_columns
from mvglm.errors import DataError, ModelError, listing, needs_rows, suggestion
from mvglm.limits import check_parameter_count

_MANY_COLUMNS = 150
_Own = Callable[[Factor, Weighted], Weighted]


class Factors:
    """The factors of all of a model's formulas, and the columns behind them."""

    def __init__(self, formulas: Iterable[Formula], scope: Scope) -> None:
        self.formulas = list(formulas)
        codes = dict.fromkeys(code for f in self.formulas for term in f.terms for code in term)
        self.by_code = {code: read_factor(code, scope) for code in codes}
        self.variables = list(dict.fromkeys(c for f in self for c in f.columns))
        # The computed terms' inputs of labels, without rows.
        self.labelled: dict[str, Labels] = stored_columns(scope.learnt.get("labelled", {}))
        self._unlabelled = () if scope.source.has_rows else scope.learnt["unlabelled"]

    def __iter__(self) -> Any:
        return iter(self.by_code.values())

    def learn(
        self, parts: Parts[Weighted], copies: Callable[[int, Term], int], own: _Own | None = None
    ) -> Parts[Weighted]:
        """Settle transforms and levels. The rows come back with the factors' values.

        ``copies`` gives the fewest parameters that each column of the i-th formula's term can get.
        ``own`` gives the rows of a part that a factor learns from, if not all.
        """
        if isinstance(parts, NoRows):
            return parts
        stateless = [factor for factor in self if not factor.expression.stateful]
        stateful = [factor for factor in self if factor.expression.stateful]
        parts = _learn(stateless, parts, own)
        if stateful and not stateful[0].recalled:
            widths = parts.first(partial(_planned_widths, stateful, own))
            for factor, width in zip(stateful, widths, strict=True):
                factor.width = width
            if max(widths) > 1:
                sizes = Counter[Term]()
                for i, formula in enumerate(self.formulas):
                    sizes.update({t: n * copies(i, t) for t, n in self.widths(formula).items()})
                _check_size(sizes, at_least=True)
        parts = _learn(stateful, parts, own)
        computed = {name for f in self if f.expression.column is None for name in f.columns}
        if computed:
            self.labelled = parts.first(lambda part: part.table.label_types(computed))
        return parts

    def plain_labelled(self, subjects: float) -> dict[str, Any]:
        """`labelled` for a saved fit. Many levels may be ids, and are left out."""
        shown = {factor.expression.column for factor in self}
        return {
            name: plain_column(
                one
                if one.declared and (name in shown or is_few(len(one.levels), subjects))
                else Labels(one.codes, [])
            )
            for name, one in self.labelled.items()
        }

    def needs_every_level(self, name: str) -> bool:
        """Whether some term reads this Categorical's codes or order, and not just its labels."""
        known, users = self.labelled.get(name), [f.expression for f in self if name in f.columns]
        if known is None or not known.declared:
            return False
        coded = any("cat" in words_in(ast.parse(one.body), one.names) for one in users)
        return coded or (known.ordered and any(name in e.compared or e.may_change for e in users))

    def widths(self, formula: Formula) -> dict[Term, int]:
        """How many columns patsy will give each term, without building any.

        A term spans the contrasts of every subset of its categorical factors, and gets the columns
        of the subsets that no earlier term with the same numeric factors has spanned.
        """
        levels = {code: len(f.levels) for code, f in self.by_code.items() if f.levels is not None}
        spanned: dict[frozenset[str], set[frozenset[str]]] = defaultdict(set)
        widths = {}
        for term in sorted(formula.terms, key=len):
            coded = frozenset(code for code in term if code in levels)
            numeric = frozenset(term) - coded
            seen = spanned[numeric]
            if len(coded) > 16:  # too many subsets to list
                old = sum(prod(levels[c] - 1 for c in one) for one in seen if one <= coded)
                count = prod(levels[code] for code in coded) - old
            else:
                count, waiting = 0, [coded]
                while waiting:
                    if (subset := waiting.pop()) not in seen:
                        seen.add(subset)
                        count += prod(levels[code] - 1 for code in subset)
                        waiting += [subset - {code} for code in subset]
            widths[term] = count * prod(self.by_code[code].width for code in numeric)
        return widths

    def read_new(self, source: FrameSource, extra: Sequence[str] = ()) -> Table:
        """The variables of new data, in the form that they had in the fit."""
        for factor in self:
            factor.refuse_row_dependence("so it would mean something else on new data")
        for name in self._unlabelled:
            raise needs_rows(f"A term that depends on all the levels of {name!r}")
        names = [*self.variables, *extra]
        require_new(source, names)
        table = source.table(names)
        for name, known in self.labelled.items():
            column = table[name]
            if not isinstance(column, Labels) and is_missing(column).all():  # so it has no dtype
                column = as_labels(column)
            if isinstance(column, Labels) and (known.declared or not column.used()):
                table = table.joined({name: known.holding(column)})
        return with_values(self, table)


def require_new(source: Source, names: Sequence[str]) -> None:
    """Refuse new data that lack one of these columns."""
    for name in names:
        if name not in source.names:
            hint = suggestion(name, source.names)
            raise DataError(
                f"The new data lack the column {name!r}; the model uses {listing(names, 12)}. "
                + (hint if hint.startswith("Did") else "")
            )


def _planned_widths(factors: list[Factor], own: _Own | None, part: Weighted) -> list[int]:
    return [factor.planned_width(own(factor, part) if own else part) for factor in factors]


def _taught(own: _Own, factor: Factor, part: Weighted) -> list[Weighted]:
    return [rows] if len((rows := own(factor, part)).table) else []


def _learn(factors: list[Factor], parts: Parts[Weighted], own: _Own | None) -> Parts[Weighted]:
    if not factors:
        return parts
    for factor in factors:
        factor.learn_state(parts.expand(partial(_taught, own, factor)) if own else parts)
    parts = compute_stateful(factors, parts)
    if factors[0].recalled:
        return parts
    for factor in factors:
        unweighted = factor.row_dependent and not factor.expression.first_rules
        if unweighted and parts.first(lambda part: (part.frequencies != 1).any()):
            factor.refuse_row_dependence("and so ignores their counts")
    summaries = parts.total(
        partial(_summaries, factors, own),
        lambda one, other: [a + b if a and b else a or b for a, b in zip(one, other, strict=True)],
    )
    for factor, summary in zip(factors, summaries, strict=True):
        if summary is None:
            raise DataError(f"{factor.name!r} has no value in the rows of the fit. Leave it out.")
        factor.learn_levels(summary)
    return parts


def _summaries(
    factors: list[Factor], own: _Own | None, part: Weighted
) -> list[FactorSummary | None]:
    taught = (own(factor, part) if own else part for factor in factors)
    pairs = zip(factors, taught, strict=True)
    return [factor.summarise(rows) if len(rows.table) else None for factor, rows in pairs]


@dataclass(frozen=True)
class _PatsyFactor:
    """Shows patsy a factor's width or levels, by its protocol for factors, without any data."""

    factor: Factor
    origin = None

    def name(self) -> str:
        return self.factor.code

    def memorize_passes_needed(self, state: Any, eval_env: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        factor = self.factor
        if factor.levels is None:
            return np.zeros((1, factor.width))
        return patsy.builtins.C(factor.levels[:1], factor.contrast, factor.levels)


# A product of factors; a categorical one comes with its contrasts, (columns, levels).
_Product = list[tuple[Factor, Array | None]]


class Design:
    """The columns of one formula."""

    def __init__(
        self,
        formula: Formula,
        factors: Factors,
        copies: Callable[[Term], int] = lambda _: 1,
        others: int = 0,
    ) -> None:
        """Each column of a term will get ``copies`` parameters, and the model has ``others``."""
        _check_size({t: n * copies(t) for t, n in factors.widths(formula).items()}, others)
        if ("Intercept",) in formula.terms:
            raise ModelError(
                "The column 'Intercept' has the name of the model's own intercept. Leave it out "
                "of the formula, or rename it."
            )
        for_patsy = {code: _PatsyFactor(factor) for code, factor in factors.by_code.items()}
        terms = [patsy.Term([for_patsy[code] for code in term]) for term in formula.terms]
        try:
            [info] = patsy.design_matrix_builders(
                [terms], lambda: iter([{}]), patsy.EvalEnvironment([])
            )
        except (patsy.PatsyError, ValueError, TypeError) as error:
            raise _contrast_error(factors, error) from None
        self.names: list[str] = info.column_names
        self.terms = {term.name(): tuple(f.name() for f in term.factors) for term in info.terms}
        self.term_of = [
            name for name, at in info.term_name_slices.items() for _ in range(at.start, at.stop)
        ]
        self.has_intercept = formula.has_intercept
        self._products: list[_Product] = [
            [
                (f.factor, coded.matrix.T.copy() if coded else None)
                for f in subterm.factors
                for coded in [subterm.contrast_matrices.get(f)]
            ]
            for subterms in info.term_codings.values()
            for subterm in subterms
            if subterm.num_columns
        ]
        self._widths = [
            s.num_columns for one in info.term_codings.values() for s in one if s.num_columns
        ]
        self.factors = list(dict.fromkeys(f for product in self._products for f, _ in product))
        # Factors with one level: they have no column, and the user should hear of it.
        self.constant_terms = [name for name in self.terms if name not in self.term_of]
        # Data arrive rounded; what the formula computes from them is exact.
        stored = {(f.code,) for f in factors if f.expression.column is not None}
        self.precision = np.array(
            [1e-7 if self.terms[t] in stored else 1e-10 for t in self.term_of]
        )

    def using(self, names: Collection[str]) -> Array:
        """Which columns depend on these variables, or on the factors that have these keys."""
        used = (
            any(f.key in names or {*f.columns} & {*names} for f, _ in p) for p in self._products
        )
        return np.repeat(list(used), self._widths)

    def matrix(self, table: Table, strict: bool = False, only: Array | None = None) -> Array:
        """(p, n). An unseen level or a failed transform is refused if ``strict``, else NaN.

        ``only`` marks the columns to build, as `using` does.
        """
        products = self._products
        if only is not None:
            products = list(compress(products, only[np.cumsum(self._widths) - 1]))
        out = np.empty((len(self.names) if only is None else int(only.sum()), len(table)))
        factors = dict.fromkeys(factor for product in products for factor, _ in product)
        empty = {f: rows for f in factors if (rows := f.empty_rows(table)) is not None}
        values = {factor: _encoded(factor, table, strict, empty.get(factor)) for factor in factors}
        start = 0
        for product in products:
            columns = None
            for factor, contrasts in product:
                part = values[factor] if contrasts is None else contrasts.take(values[factor], 1)
                # The first factor varies fastest, as in patsy's names.
                columns = (
                    part if columns is None else (part[:, None] * columns).reshape(-1, len(table))
                )
            stop = start + (1 if columns is None else len(columns))
            out[start:stop] = 1.0 if columns is None else columns
            for factor in (factor for factor, _ in product if factor in empty):
                out[start:stop, empty[factor]] = 0.0
            start = stop
        for factor, codes in values.items():
            if factor.levels is not None and codes.min(initial=0) < 0:
                out[:, codes < 0] = np.nan
        return out

    @cached_property
    def _nonzeros(self) -> list[list[tuple[Array, Array]]]:
        """For each product's factors: the columns that each level is in, and its values there."""
        return [[_packed(factor, contrasts) for factor, contrasts in one] for one in self._products]

    @cached_property
    def is_sparse(self) -> bool:
        """Whether it has many columns, of which a row is in few."""
        if len(self.names) < _MANY_COLUMNS:
            return False
        return 10 * sum(prod(len(at) for at, _ in one) for one in self._nonzeros) < len(self.names)

    def sparse_matrix(self, table: Table, strict: bool = False) -> Any:
        """The `matrix`, compressed by rows of the data."""
        n, starts = len(table), np.cumsum([0, *self._widths])
        encoded = {factor: factor.encoded(table, strict) for factor in self.factors}
        columns, values = [], []
        for start, product, packed in zip(starts, self._products, self._nonzeros, strict=False):
            places, entries, stride = np.full((1, n), start), np.ones((1, n)), 1
            for (factor, contrasts), (at, own) in zip(product, packed, strict=True):
                codes = encoded[factor]
                if contrasts is not None:
                    at, codes = at[:, codes], np.where(codes < 0, np.nan, own[:, codes])
                places = (stride * at[:, None] + places).reshape(-1, n)
                entries = (codes[:, None] * entries).reshape(-1, n)
                stride *= factor.width if contrasts is None else len(contrasts)
            columns.append(places)
            values.append(entries)
        rows, data = (np.vstack(parts).T.ravel() for parts in (columns, values))
        ends = np.arange(n + 1) * sum(map(len, columns))
        return sparse.csc_array((data, rows, ends), (len(self.names), n))


def _encoded(factor: Factor, table: Table, strict: bool, empty: Array | None) -> Array:
    """With zeros in the ``empty`` rows, on which the factor's code is not run."""
    if empty is None:
        return factor.encoded(table, strict)
    is_number = factor.levels is None
    out = np.zeros((factor.width, len(table))) if is_number else np.zeros(len(table), np.intp)
    if not empty.all():
        out[..., ~empty] = factor.encoded(table.take(~empty), strict)
    return out


def _packed(factor: Factor, contrasts: Array | None) -> tuple[Array, Array]:
    """(most, levels) each; a number has one level, and is in all its columns."""
    if contrasts is None:
        return np.arange(factor.width)[:, None], np.empty(0)
    at = np.argsort(contrasts == 0, axis=0, kind="stable")[: np.count_nonzero(contrasts, 0).max()]
    return at, np.take_along_axis(contrasts, at, 0)


def _check_size(sizes: Mapping[Term, int], others: int = 0, at_least: bool = False) -> None:
    """Refuse too many parameters, and name the term to blame if there is one."""
    total, terms = sum(sizes.values()) + others, [term for term in sizes if term]
    largest = max(terms, key=sizes.__getitem__, default=())
    if largest and sizes[largest] > total / 10:
        cause = f"The term {':'.join(largest)} alone has {sizes[largest]:,}."
    elif len(terms) > 10:
        cause = f"The formula expands to {len(terms):,} terms, up to {':'.join(terms[-1])}."
    else:
        cause = ""
    check_parameter_count(total, cause, at_least)


def _contrast_error(factors: Factors, error: Exception) -> ModelError:
    for factor in factors:
        reference = getattr(factor.contrast, "reference", None)
        if isinstance(reference, str) and reference not in factor.levels:
            return ModelError(
                f"In {factor.code}, the level {reference!r} does not occur in the data. "
                + suggestion(reference, factor.levels)
            )
    coded = listing((f.code for f in factors if f.contrast is not None), quote=False)
    return ModelError(
        f"The contrasts of {coded} cannot be built: {getattr(error, 'message', error)}."
    )
