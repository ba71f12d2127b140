"""One factor of a formula as a Python expression: which columns and names it uses."""

from __future__ import annotations

import ast
import builtins
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from mvglm.data.source import Source
from mvglm.data.table import Column, Labels, Table, as_series
from mvglm.data.text import quoted_name
from mvglm.errors import DataError, ModelError, suggestion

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
    """What the names in a model's formulas mean: columns first, then the caller's variables."""

    def __init__(self, source: Source, variables: Mapping[str, Any]) -> None:
        self.source, self.variables = source, variables
        self.captured: dict[str, Any] = {}  # the caller's variables that the formulas use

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

    @property
    def column(self) -> str | None:
        """The column, if the factor (or what C() encloses) is nothing more."""
        return self.columns.get(self.body)

    def evaluate(self, code: str, table: Table) -> Any:
        """Run the body, or one of the argument lists, on these rows."""
        values = {alias: _exposed(table[name]) for alias, name in self.columns.items()}
        with np.errstate(all="ignore"):
            return eval(_compiled(code), {"_arguments": _arguments, **self.names, **values})


def _arguments(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, kwargs


def _unchanged(values: Any, *_: Any, **__: Any) -> Any:
    return values


def _exposed(column: Column) -> Any:
    """Integers enter arithmetic as floats, so that no power or product overflows."""
    if isinstance(column, Labels) or column.dtype.kind in "mM":
        return as_series(column)
    return column if column.ndim == 2 else as_series(column.astype(float))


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
        raise ModelError(
            f"In {code!r}, | is R's notation. Random effects are not fitted: for grouped rows use "
            "cov_type='cluster'. In a choice model, pass chooser= and alt_specific=. For a "
            "logical or, write I((a > 0) | (b > 0))."
        )
    expression = Expression(code)
    resolver = _Resolver(expression, scope, tree)
    if isinstance(tree, ast.Call) and getattr(tree.func, "id", "") == "C" and tree.args:
        rest = ast.Call(ast.Name("_arguments"), tree.args[1:], tree.keywords)
        resolver.local.add("_arguments")
        expression.coding, tree = ast.unparse(resolver.generic_visit(rest)), tree.args[0]
        resolver.root = tree
    expression.body = ast.unparse(resolver.visit(tree))
    if not expression.columns:
        raise scope.no_column(ast.unparse(tree), code)
    return expression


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

    def _capture(self, name: str) -> Any:
        value = self.scope.variables[name]
        if isinstance(value, pd.DataFrame):
            raise ModelError(
                f"{self.expression.code} reaches into the DataFrame {name!r}, so new data could "
                "not take its place. Write the column's name alone."
            )
        mutable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
        return self.scope.captured.setdefault(name, value.copy() if mutable else value)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name, scope = node.id, self.scope
        if name in self.local:
            return node
        if column := scope.column(name):
            return self._alias(column)
        if name in scope.variables:
            value = scope.variables[name]
            if scope.source.is_vector(value) and not self.in_option and (
                node is self.root or not isinstance(value, list)
            ):  # fmt: skip
                scope.source.add(name, value)
                return self._alias(name)
            self.expression.names[name] = self._capture(name)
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
            wanted = str(self._capture(given.id) if isinstance(given, ast.Name) else text)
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
            return self._capture(name)
        if name in _FALLBACKS:
            return _FALLBACKS[name]
        if name in _FROM_R:
            raise ModelError(f"In {self.expression.code}, {name}() is R's: {_FROM_R[name]}.")
        hint = f"Write np.{name}." if hasattr(np, name) else suggestion(name, _FORMULA_NAMES)
        raise ModelError(f"In {self.expression.code}, the function {name} is not defined. {hint}")
