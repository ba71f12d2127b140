"""Formulas: text to terms. patsy does the algebra of + * : and /."""

from __future__ import annotations

import re
import sys
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy
from patsy.parse_formula import parse_formula as parse_tree

from mvglm.arrays import Array
from mvglm.data.bars import BAR_ADVICE, STRING, split_bars, split_outside_brackets
from mvglm.errors import ModelError, caller_depth, listing, suggestion
from mvglm.limits import MAX_PARAMETERS

Term = tuple[str, ...]  # the codes of its factors; empty for the intercept

# Up to this many terms are expanded, so that a refusal can count the parameters themselves.
_MOST_EXPANDED = 20_000


class RandomTerm(NamedTuple):
    """Effects that differ between groups."""

    terms: tuple[Term, ...]
    ids: tuple[str, ...]  # the columns whose combinations are the groups
    correlated: bool

    @property
    def grouping(self) -> str:
        return ":".join(self.ids)

    @property
    def formula(self) -> Formula:
        return Formula((), self.terms)

    def __str__(self) -> str:
        terms = [":".join(term) for term in self.terms if term]
        effects = " + ".join(["1" if () in self.terms else "0", *terms])
        ids = ":".join(name if name.isidentifier() else f"Q({name!r})" for name in self.ids)
        return f"({effects} {'|' if self.correlated else '||'} {ids})"


@dataclass(frozen=True)
class Formula:
    """The response's columns and the terms."""

    response: tuple[str, ...]
    terms: tuple[Term, ...]
    random: tuple[RandomTerm, ...] = ()

    @property
    def ids(self) -> list[str]:
        """The columns that make the groups of the random terms."""
        return list(dict.fromkeys(name for term in self.random for name in term.ids))

    @property
    def has_intercept(self) -> bool:
        return () in self.terms

    def plain(self) -> tuple[Any, ...]:
        """As a saved fit holds it."""
        return self.response, self.terms, *map(tuple, self.random)

    @classmethod
    def from_plain(cls, stored: Sequence[Any]) -> Formula:
        return cls(stored[0], stored[1], tuple(RandomTerm(*term) for term in stored[2:]))

    def with_intercept(self) -> Formula:
        return replace(self, terms=((), *filter(None, self.terms)))

    def __str__(self) -> str:
        terms = [":".join(term) for term in self.terms if term]
        fixed = " + ".join(terms if self.has_intercept else ["0", *terms]) or "1"
        right = " + ".join([fixed, *map(str, self.random)])
        return f"{' + '.join(self.response)} ~ {right}".strip()


def caller_variables(eval_env: Any) -> Mapping[str, Any]:
    """The variables of the code that called the package, or of ``eval_env`` frames above."""
    if isinstance(eval_env, patsy.EvalEnvironment):
        return eval_env.namespace
    if isinstance(eval_env, Mapping):
        return eval_env
    if not isinstance(eval_env, int):
        raise ModelError("eval_env must be a number of frames, a dict or a patsy.EvalEnvironment.")
    if eval_env < 0:
        return {}
    frame = sys._getframe(caller_depth() + eval_env)
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def parse_formula(formula: Any, option: str | None = None) -> Formula:
    """Parse a model's formula, or the one-sided formula of an option."""
    if not isinstance(formula, str):
        example = "'~ x + z'" if option else "'y ~ x + z', followed by the data"
        raise ModelError(
            f"{option or 'The formula'} must be text such as {example}, "
            f"not {type(formula).__name__}."
        )
    parsed = _parse(formula) if option else _with_random_terms(formula)
    if option and parsed.response:
        raise ModelError(f"{option}={formula!r} must have nothing before the ~.")
    if not option and not parsed.response:
        raise ModelError(f"The formula {formula!r} has no response. Write it as 'y ~ x + z'.")
    return parsed


def _with_random_terms(formula: str) -> Formula:
    fixed, bars = split_bars(formula)
    spelt: dict[frozenset[str], tuple[str, ...]] = {}  # a:b and b:a are the same groups
    random = (
        RandomTerm(_parse(f"~ {effects}").terms, spelt.setdefault(frozenset(ids), ids), correlated)
        for effects, ids, correlated in bars
    )
    return replace(_parse(fixed), random=tuple(dict.fromkeys(random)))


@lru_cache(maxsize=256)
def _parse(formula: str) -> Formula:
    code = STRING.sub("", formula)
    if "^" in code:
        raise ModelError(
            f"In {formula!r}, ^ is not a power in Python. Write I(x**2) for a square, and "
            "(a + b)**2 for all pairwise interactions."
        )
    if quoted := re.search("`([^`]*)`", code):
        raise ModelError(f"Backticks are R's. Write Q({quoted[1]!r}) for {quoted[0]}.")
    try:
        tree = parse_tree(formula)
        size = _size(tree.args[-1])
        if size.terms <= _MOST_EXPANDED:
            description = patsy.ModelDesc.from_formula(tree)
    except Exception as error:  # besides its own, patsy lets the tokenizer's errors through
        hint = ""
        if "|" in code:
            hint = f" {BAR_ADVICE}"
        elif "as.factor" in code:
            hint = " Write C(x) for as.factor(x)."
        elif "tokenizing" in str(error):
            hint = " Write a column whose name has symbols as Q('temp_°C')."
        reason = getattr(error, "message", error)
        raise ModelError(f"The formula {formula!r} cannot be read: {reason}.{hint}") from None
    if size.terms > _MOST_EXPANDED:
        raise ModelError(
            f"The formula expands to {'' if size.exact else 'at least '}{size.terms:,} terms, and "
            f"the limit is {MAX_PARAMETERS:,} parameters. Keep only the lower interactions: "
            "(a + b + c)**2 gives those of pairs."
        )
    _refuse_lost_powers(tree)
    left, right = (
        tuple(tuple(factor.code for factor in term.factors) for term in side)
        for side in (description.lhs_termlist, description.rhs_termlist)
    )
    if any(len(term) != 1 for term in left):
        raise ModelError(
            f"In {formula!r}, the response must be one column of labels or a sum of count "
            "columns. Write a column whose name is a number as Q('1')."
        )
    return Formula(tuple(term[0] for term in left), right)


class _Size(NamedTuple):
    terms: int  # besides the intercept; the fewest that there can be, unless ``exact``
    exact: bool
    factors: frozenset[str]
    main_effects: frozenset[str] = frozenset()


def _size(node: Any) -> _Size:
    """Count the terms of a part of a formula without listing them."""
    if node.type == "PYTHON_EXPR":
        return _Size(1, True, code := frozenset([node.token.extra]), code)
    if len(node.args) < 2:
        return _size(node.args[0]) if node.args else _Size(0, True, frozenset())
    left, right = map(_size, node.args)
    a, b, factors, main = left.terms, right.terms, left.factors | right.factors, left.main_effects
    if node.type == "**":
        power = str(getattr(node.args[1].token, "extra", ""))
        orders = range(1, min(int(power) if power.isdigit() else 1, len(main)) + 1)
        count = sum(comb(len(main), order) for order in orders)
        return _Size(max(count, a), left.exact and a == len(main), factors, main)
    if node.type == "-":
        count = max(a - b, 0) if right.exact else 0
        return _Size(count, left.exact and not right.factors, factors, main - right.factors)
    adds = node.type in ("+", "*")
    main = main | right.main_effects if adds else frozenset()
    if left.factors & right.factors:
        # Terms can coincide only in the factors of the other side.
        products = max(a >> len(right.factors), b >> len(left.factors), 1)
        return _Size(max(a, b, len(main)) if adds else products, False, factors, main)
    count = {"*": a + b + a * b, ":": a * b}.get(node.type, a + b)
    return _Size(count, left.exact and right.exact, factors, main)


def _refuse_lost_powers(node: Any) -> None:
    """In the algebra of terms, x**2, x*x and x:x are all just x."""
    codes = [arg.token.extra if arg.type == "PYTHON_EXPR" else None for arg in node.args]
    if node.type in ("**", "*", ":") and codes[0] and (node.type == "**" or codes[0] == codes[1]):
        power = node.args[1].token.extra if node.type == "**" else 2
        raise ModelError(
            f"In a formula, {node.origin.relevant_code()} means only {codes[0]}. For a power, "
            f"write I({codes[0]}**{power})."
        )
    for arg in node.args:
        _refuse_lost_powers(arg)


def find_term(option: str, given: str, terms: Mapping[str, Term]) -> Term:
    """The term that the user means, whatever the spacing or the factors' order."""
    if given in terms:
        return terms[given]
    if isinstance(given, str) and (parsed := _parse(f"0 + {given}").terms):
        for term in terms.values():
            if set(term) == set(parsed[0]):
                return term
    raise ModelError(f"{option}: the formula has no term {given!r}. {suggestion(given, terms)}")


def split_list(text: str) -> list[str]:
    """The items of a list with commas. Joined by commas again, they give the same text."""
    return split_outside_brackets(text, ",")


def same_term(one: str, other: str) -> bool:
    """Whether two names of terms differ only in spaces, quotes and the order of the factors."""
    factors = (
        sorted(split_outside_brackets(name.replace(" ", "").replace('"', "'"), ":"))
        for name in (one, other)
    )
    return next(factors) == next(factors)


def parse_hypothesis(hypothesis: Any, labels: Sequence[str]) -> tuple[Array, Array, list[str]]:
    """R, r and the rows' names, from text, a list of texts, R, or (R, r), for R·params = r."""
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    names = [f"_p{i}_" for i in range(len(labels))]
    if isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts):
        # Labels may start with a bracket, a sign or a digit, which patsy would take for algebra.
        alias = dict(zip(labels, names, strict=True))
        longest = sorted(labels, key=len, reverse=True)
        spaced = map(_however_spaced, longest)
        pattern = re.compile(rf"(?<![\w.])(?:({')|('.join(spaced)}))(?![\w\[])")
        hypothesis = pattern.sub(
            lambda m: alias.get(m[0], alias[longest[(m.lastindex or 1) - 1]]), ",".join(texts)
        )
        pieces = re.split(r"_p\d+_|[=,+*/]|\s-|^-", hypothesis)
        for piece in (p.strip() for p in pieces):
            if re.search(r"[^\d\s.()eE-]", piece):
                raise ModelError(f"No parameter is labelled {piece!r}. {suggestion(piece, labels)}")
    elif isinstance(hypothesis, tuple) and len(hypothesis) == 2:
        matrix, values = hypothesis
        labelled = isinstance(matrix, pd.DataFrame) and isinstance(values, pd.Series)
        if labelled and values.index.is_unique and set(values.index) == set(matrix.index):
            values = values[matrix.index]
        hypothesis = _by_label(matrix, labels), np.asarray(values)
    else:
        hypothesis = _by_label(hypothesis, labels)
    try:
        constraint = patsy.DesignInfo(names).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError) as error:
        reason = getattr(error, "message", error)
        raise ModelError(
            f"The hypothesis cannot be read: {reason}. Write it as {labels[-1] + ' = 0'!r}."
        ) from None
    rows = [_combination(row, labels) for row in constraint.coefs]
    return constraint.coefs, constraint.constants[:, 0] + 0.0, rows  # never -0


def _however_spaced(label: str) -> str:
    """A pattern for a label. patsy respaces the code of a call, and users type it as they did."""
    pattern, depth = "", 0
    for token in re.findall(r"""'[^']*'|"[^"]*"| ~ |[\w.]+|.""", label, re.DOTALL):
        if token == " ~ ":
            pattern += r"\s*~\s*"
        elif depth > 0 and token[0] in "'\"" and len(token) > 1:
            pattern += rf"""\s*['"]{re.escape(token[1:-1])}['"]"""
        elif depth <= 0 or token != " ":
            pattern += (r"\s*" if depth > 0 else "") + re.escape(token)
        depth += (token == "(") - (token == ")")
    return pattern


def _by_label(rows: Any, labels: Sequence[str]) -> Any:
    """A Series, a list of them or a DataFrame in the parameters' order, with 0 for the unnamed."""
    if isinstance(rows, list) and any(isinstance(row, pd.Series) for row in rows):
        return [_by_label(row, labels) for row in rows]
    if not isinstance(rows, pd.Series | pd.DataFrame):
        return rows
    given = rows.axes[-1]
    if list(given) == list(range(len(labels))):  # pandas' own numbering is no label
        return rows.to_numpy()
    if given.has_duplicates:
        raise ModelError(f"The hypothesis names {listing(given[given.duplicated()])} twice.")
    if len(unknown := given[~given.isin(labels)]):
        raise ModelError(
            f"No parameter is labelled {listing(unknown)}. {suggestion(unknown[0], labels)}"
        )
    return rows.reindex(labels, axis=rows.ndim - 1, fill_value=0.0).to_numpy(float)


def _combination(row: Array, labels: Sequence[str]) -> str:
    terms = []
    for i in np.flatnonzero(row).tolist():
        sign = "-" if row[i] < 0 else "+"
        multiple = "" if abs(row[i]) == 1 else f"{abs(row[i]):g} * "
        terms.append(f"{sign} {multiple}{labels[i]}")
    return " ".join(terms).removeprefix("+ ")
