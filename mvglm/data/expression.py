"""One factor of a formula as a Python expression: which columns and names it uses."""

import ast
import builtins
import re
import unicodedata
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from mvglm.arrays import Array
from mvglm.data.bars import BAR_ADVICE
from mvglm.data.filling import filling_parts, works_with_na
from mvglm.data.formula import Formula
from mvglm.data.frozen import is_constant
from mvglm.data.harmless import Harmless
from mvglm.data.learnt import Learnt
from mvglm.data.precision import in_both_types, is_arithmetic, own_type
from mvglm.data.source import FrameSource, Source, clean
from mvglm.data.table import Column, Labels, Table, as_series, is_missing, widened
from mvglm.data.text import quoted_name
from mvglm.errors import DataError, ModelError, suggestion

# Among a model's variables, this marks a fit that was saved when terms saw only the complete rows,
# all numbers as float64, and no C() within I(). It must be rebuilt as it was.
FIRST_RULES = "<first rules>"

_ALIAS = re.compile(r"_(arguments|call_.*|(state|column)\d+)")  # the names of the rewritten code
_MAKES_TEXT = re.compile(r"(?<!\.)\b(_call_)?str(ing)?\b|\.format\b")
_FORMULA_NAMES = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
_FALLBACKS = {**vars(builtins), "np": np, "pd": pd, **_FORMULA_NAMES}
_FROM_R = {
    "cbind": "write the count columns as a sum: 'a + b + c ~ x'",
    "factor": "write C(x)",
    "as_factor": "write C(x)",
    "ordered": "pass categories=[...] for a response, or write C(x, Poly)",
    "relevel": "write C(x, Treatment('level'))",
    "poly": "write x + I(x**2)",
    "ns": "write cr(x, df=4, constraints='center')",
    "offset": "pass offset='column'",
}


class Scope:
    """What the names in a model's formulas mean: columns, the caller's variables, index levels."""

    def __init__(
        self, source: Source, variables: Mapping[str, Any], formulas: Iterable[Formula]
    ) -> None:
        self.source, self.variables = source, variables
        self.first_rules = FIRST_RULES in variables
        self.learnt = Learnt(source.learnt)
        if source.levels:
            codes = {code for f in formulas for term in (f.response, *f.terms) for code in term}
            source.hide_levels(self._levels_that_yield(codes))

    def _levels_that_yield(self, codes: Iterable[str]) -> set[str]:
        """The index levels whose names the formulas use for something of the caller's.

        A variable that cannot be meant keeps no level out: notebooks are full of those, such as
        the Series that a crosstab was made of, or what a loop left behind.
        """
        yielding: set[str] = set()
        needed: set[str] = set()
        for code in codes:
            try:
                nodes = list(ast.walk(ast.parse(code, mode="eval")))
            except SyntaxError:
                continue
            rivals, has_rows = self._rivals(nodes)
            operands = {
                operand.id
                for node in nodes
                if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare)
                for operand in ast.iter_child_nodes(node)
                if isinstance(operand, ast.Name)
            }
            for name, (level, value) in rivals.items():
                is_code = callable(value) or isinstance(value, ModuleType)
                unfit = not has_rows or (is_code and name in operands)
                (needed if unfit else yielding).add(level)
        return yielding - needed

    def _rivals(self, nodes: list[ast.AST]) -> tuple[dict[str, tuple[str, Any]], bool]:
        """A factor's levels that are variables too, and whether it has rows without them."""
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        known: Mapping[str, Any] = ChainMap(self.variables, _FALLBACKS)  # type: ignore[arg-type]
        rivals, has_rows = {}, False
        for node in nodes:
            if isinstance(node, ast.Name) and node not in called:
                column = self.column(node.id)
                if column and not (column in self.source.levels and node.id in known):
                    has_rows = True
                    continue
                has_rows |= self.source.can_add(known.get(node.id))
                if column:
                    rivals[node.id] = column, known[node.id]
            elif isinstance(node, ast.Attribute):
                has_rows |= bool(self.column(ast.unparse(node)))
            elif isinstance(node, ast.expr):
                has_rows |= _calls(node, "Q")
        return rivals, has_rows

    def column(self, name: str) -> str | None:
        """The column of this name. Python normalises accents in names, and files need not."""
        if name in self.source.names:
            return name
        wanted = unicodedata.normalize("NFKC", name)
        alike = (n for n in self.source.names if unicodedata.normalize("NFKC", n) == wanted)
        return next(alike, None)

    def no_column(self, name: str, code: str) -> DataError:
        hint = suggestion(name, self.source.names)
        spelt = next((n for n in self.source.names if hint == f"Did you mean {n!r}?"), "x")
        if not spelt.isidentifier():
            hint += f" In a formula, write it {quoted_name(spelt)}."
        for separator in (";", "\t"):
            if any(name in header.split(separator) for header in self.source.names):
                hint = f"It is part of a longer name: read the file with sep={separator!r}."
        if isinstance(self.source, FrameSource):
            index, across = self.source.frame.axes
            if name in across.names:
                hint = (
                    "It runs across the table's columns: fit mvglm.table_to_long(data) with "
                    "freq_weights='count'."
                )
            elif hint.startswith("Choose") and None in index.names and index.dtype.kind not in "iu":
                hint += " If it is in the index, name the levels with .rename_axis."
        where = "" if code == name else f" in {code}"
        return DataError(f"The data have no column {name!r}{where}. {hint}")


@dataclass
class Expression:
    """A factor's code, with columns and stateful calls replaced by plain names."""

    code: str
    body: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # by the name that stands for each
    names: dict[str, Any] = field(default_factory=dict)
    stateful: list[tuple[str, Any, str]] = field(default_factory=list)  # name, function, arguments
    compared: set[str] = field(default_factory=set)  # columns tested against a value
    coding: str | None = None  # the further arguments of an enclosing C()
    captured: dict[str, str] = field(default_factory=dict)  # the caller's name of some ``names``
    filled: list[str] = field(default_factory=list)  # the columns whose gaps it sees to
    fillers: list[str] = field(default_factory=list)  # the parts of the body that do so
    takes_na: bool = False  # whether it can be tried with pd.NA in the gaps
    types: dict[str, Any] = field(default_factory=dict)  # of the fit's columns of short floats
    arithmetic: bool = False  # and nothing else
    first_rules: bool = False
    fixed: Column | None = None  # its values, if a saved fit has them

    @property
    def column(self) -> str | None:
        """The column, if the factor (or what C() encloses) is nothing more."""
        return self.columns.get(self.body)

    @property
    def key(self) -> str:
        """The name under which a table or a saved fit holds its values, fixed."""
        return f"<{self.code}>"

    @property
    def may_change(self) -> bool:
        """Whether it uses something of the caller's that may read more than could be copied."""
        return not all(is_constant(self.names[alias]) for alias in self.captured)

    def evaluate(self, code: str, table: Table, given: Mapping[str, Any] | None = None) -> Any:
        """Run the body or a part of it on these rows; ``given`` has columns to use as they are."""
        given = given or {}
        as_text = not self.first_rules and bool(_MAKES_TEXT.search(code))
        values = {
            alias: pd.Series(given[name]) if name in given else _as_variable(table[name], as_text)
            for alias, name in self.columns.items()
        }
        with np.errstate(all="ignore"):
            return eval(_compiled(code), {"_arguments": _arguments, **self.names, **values})

    @np.errstate(all="ignore")
    def values(self, code: str, table: Table) -> Column:
        """The same, where the result is a column: cleaned, and compared as pandas would."""
        evaluate = partial(self._cleaned, code, table)
        if self.first_rules:
            return widened(evaluate({}))
        own = {}
        for name in self.columns.values():
            column: Any = table.selected(table.columns[name])
            dtype = own_type(column)
            if dtype is None and not isinstance(column, Labels) and column.dtype.kind == "f":
                dtype = self.types.get(name)
            if dtype is not None and not (self.arithmetic and dtype.kind == "f"):
                own[name] = column.astype(dtype)
        return widened(in_both_types(evaluate, own) if own else evaluate({}))

    def unfilled_rows(self, table: Table) -> Array:
        """The rows in which a gap reaches the result, for code that `takes_na`."""
        nullable = {name: as_series(table[name]).convert_dtypes() for name in self.filled}
        return is_missing(self._cleaned(self.body, table, nullable))

    def _cleaned(self, code: str, table: Table, given: Mapping[str, Any]) -> Column:
        result = self.evaluate(code, table, given)
        if np.shape(result)[:1] != (len(table),):
            raise ValueError("it does not give one value for each row")
        has_index = isinstance(result, pd.Series | pd.DataFrame)
        if has_index and not isinstance(result.index, pd.RangeIndex):
            # groupby(...).rolling and the like give the rows back in another order.
            rows = result.index.get_level_values(-1)
            if rows.dtype.kind == "i" and np.array_equal(np.sort(rows), np.arange(len(table))):
                result = result.iloc[np.argsort(rows)]
        return clean(result, self.code)


def _arguments(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, kwargs


def _unchanged(values: Any, *_: Any, **__: Any) -> Any:
    return values


def _as_variable(column: Column, as_text: bool) -> Any:
    """A copy, which the code may edit.

    Integers enter as floats, so that nothing overflows, unless they become text: 7 is not "7.0".
    """
    if isinstance(column, Labels) or column.dtype.kind in ("mMi" if as_text else "mM"):
        return as_series(column).copy()
    return column.copy() if column.ndim == 2 else as_series(column.astype(float))


@lru_cache(maxsize=1024)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


def parse_expression(code: str, scope: Scope) -> Expression:
    """Resolve every name in a factor, or refuse it by name."""
    if column := scope.column(code):
        return Expression(code, "_column0", {"_column0": column})
    try:
        tree = ast.parse(code, mode="eval").body
    except SyntaxError:
        if code == ".":
            raise ModelError("'.' for all other columns is R's. List the columns.") from None
        if "(" not in code:
            raise scope.no_column(code, code) from None
        raise ModelError(
            f"{code} is not a Python expression. Inside a call, write a column whose name has "
            "spaces or is a keyword as Q('my column')."
        ) from None
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.BitOr):
        raise ModelError(f"In {code!r}, | is R's notation. {BAR_ADVICE}")
    expression = Expression(code, first_rules=scope.first_rules)
    expression.fixed = scope.variables.get(expression.key)
    resolver = _Resolver(expression, scope, tree)
    inner: Any = tree
    resolved = []
    while _calls(inner, "I") and not scope.first_rules:
        inner = inner.args[0]
    if _calls(inner, "C"):
        rest = ast.Call(ast.Name("_arguments"), inner.args[1:], inner.keywords)
        resolver.local.add("_arguments")
        resolved.append(resolver.generic_visit(rest))
        expression.coding, tree = ast.unparse(rest), inner.args[0]
        resolver.root = tree
    body = resolver.visit(tree)
    if (supplied := scope.source.supplied) is not None:
        _check_harmless(expression, [*resolved, body], supplied)
    expression.body, expression.arithmetic = ast.unparse(body), is_arithmetic(body)
    if not expression.columns:
        raise scope.no_column(ast.unparse(tree), code)
    if scope.first_rules:
        return expression
    for part, names in filling_parts(body, expression.names):
        expression.fillers.append(ast.unparse(part))
        expression.filled += [
            name
            for alias, name in expression.columns.items()
            if alias in names and name not in expression.filled
        ]
    expression.takes_na = bool(expression.filled) and works_with_na(body, expression.names)
    return expression


def _check_harmless(expression: Expression, parts: list[Any], supplied: Collection[str]) -> None:
    if taken := [name for name in expression.captured.values() if _ALIAS.fullmatch(name)]:
        raise DataError(
            f"The saved formula names a variable {taken[0]}, which is not known to be harmless. If "
            "you trust the file, pass trusted=True; eval_env= does not serve."
        )
    names = expression.names | {state: function for state, function, _ in expression.stateful}
    given = [names[alias] for alias, name in expression.captured.items() if name in supplied]
    ours = [_unchanged, _arguments]
    check = Harmless(
        expression.code, expression.columns, names | {"_arguments": _arguments}, given + ours
    )
    for part in parts:
        check.visit(part)


def _calls(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == name and bool(node.args)


class _Resolver(ast.NodeTransformer):
    def __init__(self, expression: Expression, scope: Scope, root: ast.expr) -> None:
        self.expression, self.scope, self.root = expression, scope, root
        self.in_option = False
        self.local = {node.arg for node in ast.walk(root) if isinstance(node, ast.arg)}
        self.local |= {
            node.id
            for node in ast.walk(root)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }

    def _alias(self, column: str) -> ast.Name:
        columns = self.expression.columns
        alias = next((a for a in columns if columns[a] == column), f"_column{len(columns)}")
        columns[alias] = column
        return ast.Name(alias)

    def _capture(self, name: str, alias: str) -> Any:
        value = self.scope.variables[name]
        if isinstance(value, pd.DataFrame):
            raise ModelError(
                f"{self.expression.code} reaches into the DataFrame {name!r}, so new data could "
                "not take its place. Write the column's name alone."
            )
        self.expression.captured[alias], self.expression.names[alias] = name, value
        return value

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name, scope = node.id, self.scope
        if name in self.local:
            return node
        if column := scope.column(name):
            return self._alias(column)
        if name in scope.variables:
            value = scope.variables[name]
            is_argument = self.in_option or (isinstance(value, list) and node is not self.root)
            if scope.source.is_vector(value) and not is_argument:
                scope.source.add(name, value)
                return self._alias(name)
            self._capture(name, name)
        elif name in _FALLBACKS and node is not self.root:
            self.expression.names[name] = _FALLBACKS[name]
        else:
            raise scope.no_column(name, self.expression.code)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        column = self.scope.column(ast.unparse(node))  # such as Sepal.Length
        return self._alias(column) if column else self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        """Knots or bins are no column, even if there are as many as rows."""
        before = self.in_option
        self.in_option = node.arg in ("knots", "bins", "levels", "labels")
        self.generic_visit(node)
        self.in_option = before
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        for side in (node.left, *node.comparators):
            self._note_compared(side)
        return node

    def _note_compared(self, node: ast.expr) -> None:
        if isinstance(node, ast.Name) and node.id in self.expression.columns:
            self.expression.compared.add(self.expression.columns[node.id])

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        if name == "Q" and len(node.args) == 1:
            given = node.args[0]
            text = given.value if isinstance(given, ast.Constant) else None
            wanted = str(self._capture(given.id, given.id) if isinstance(given, ast.Name) else text)
            if column := self.scope.column(wanted):
                return self._alias(column)
            raise self.scope.no_column(wanted, self.expression.code)
        function = None
        if name is None or name in self.local:
            node.func = self.visit(node.func)
            if isinstance(node.func, ast.Attribute):
                owner = self.expression.names.get(getattr(node.func.value, "id", ""))
                function = getattr(owner, node.func.attr, None)
                if node.func.attr in ("isin", "eq", "ne", "map", "replace"):
                    self._note_compared(node.func.value)
        else:
            function = self.expression.names[f"_call_{name}"] = self._function(name)
            node.func = ast.Name(f"_call_{name}")
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if hasattr(function, "__patsy_stateful_transform__"):
            if not node.args:  # the learners take the data first
                node.args = [keyword.value for keyword in node.keywords if keyword.arg == "x"]
                node.keywords = [keyword for keyword in node.keywords if keyword.arg != "x"]
            state = f"_state{len(self.expression.stateful)}"
            arguments = ast.unparse(ast.Call(ast.Name("_arguments"), node.args, node.keywords))
            self.expression.stateful.append((state, function, arguments))
            node.func = ast.Name(state)
        return node

    def _function(self, name: str) -> Any:
        """A column or a variable named C or I must not hide the formula's function."""
        if name in ("C", "I"):
            return _unchanged
        if callable(self.scope.variables.get(name)):
            return self._capture(name, f"_call_{name}")
        if name in _FALLBACKS:
            return _FALLBACKS[name]
        if name in _FROM_R:
            raise ModelError(f"In {self.expression.code}, {name}() is R's: {_FROM_R[name]}.")
        hint = f"Write np.{name}." if hasattr(np, name) else suggestion(name, _FORMULA_NAMES)
        raise ModelError(f"In {self.expression.code}, the function {name} is not defined. {hint}")
