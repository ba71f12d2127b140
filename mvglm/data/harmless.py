"""What the formula of a file that is not trusted may use.

A formula is Python. These functions, methods and operators only compute values from values: none
reaches a file, the network or an object's insides. Whatever is not listed is refused.
"""

import ast
import importlib
import operator
from collections.abc import Collection, Iterator, Mapping
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import patsy.builtins

from mvglm.data.frozen import is_own_function
from mvglm.errors import DataError

_PATSY = "I C center standardize scale bs cr cc te Treatment Sum Poly Helmert Diff ContrastMatrix"
# By module. Every ufunc of these modules is harmless too.
_FUNCTIONS = {
    "numpy": "where select clip round around digitize interp isin isclose nan_to_num array asarray "
    "column_stack mean median average std var sum min max quantile percentile nansum nanmean "
    "nanmedian nanstd nanmin nanmax nanquantile nanpercentile cumsum arange linspace ones_like "
    "zeros_like searchsorted unique sinc float32 float64 int8 int16 int32 int64 datetime64 "
    "timedelta64 bool_ stack hstack vstack concatenate fix any all dot diff cumprod prod ptp "
    "r_ c_ pi e nan inf",
    "pandas": "cut qcut isna isnull notna notnull to_numeric to_datetime to_timedelta Categorical "
    "Timestamp Timedelta Interval get_dummies NA NaT",
    "datetime": "date datetime timedelta",
    "patsy.builtins": _PATSY,
    "patsy": _PATSY,
    "builtins": "abs pow min max round len sum sorted list tuple range int float bool str object",
    "math": "log log1p log2 log10 exp sqrt floor ceil sin cos pi e inf",
    "scipy.special": "",
}
_MODULES = {*_FUNCTIONS, "scipy"} - {"builtins"}
_METHOD_NAMES = (
    "abs add sub mul div pow eq ne lt le gt ge clip round astype between isin where mask map "
    "replace get fillna ffill bfill isna isnull notna notnull combine_first to_numpy values "
    "mean median mode std var sum min max count quantile unique nunique value_counts rank shift "
    "diff pct_change cumsum cumcount cummax cummin groupby rolling expanding iloc T tolist "
    "cat codes categories str lower upper title strip startswith endswith contains len slice split "
    "dt year quarter month day hour minute second days weekday dayofweek day_of_week dayofyear "
    "day_name month_name date total_seconds normalize to_period floor ceil isocalendar week "
    "is_month_start is_month_end is_leap_year days_in_month seconds mod floordiv truediv multiply "
    "divide subtract any all size prod loc match fullmatch casefold lstrip rstrip isdigit "
    "reorder_categories set_categories rename_categories as_ordered"
)
_METHODS = _METHOD_NAMES.split()
_APPLYING = ("apply", "transform")  # given text, they call the method of that name
_SYNTAX = (
    ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Subscript, ast.Slice, ast.List,
    ast.Tuple, ast.Set, ast.Dict, ast.operator, ast.unaryop, ast.boolop, ast.cmpop,
    ast.Load,
)  # fmt: skip
_ARITHMETIC = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}  # fmt: skip
# A few characters must not ask for a number of a billion digits, or for a billion values.
_LARGEST_EXPONENT = 1000
_MOST_VALUES = 1e7
_GENERATORS = {"range", "arange", "linspace", "cut", "qcut"}


def harmless_named(path: str) -> Any:
    """The harmless function, constant or module of a dotted name, or None."""
    if path in _MODULES:
        return importlib.import_module(path)
    module, _, name = path.rpartition(".")
    if module not in _FUNCTIONS:
        return None
    value = vars(importlib.import_module(module)).get(name)
    return value if isinstance(value, np.ufunc) or name in _FUNCTIONS[module].split() else None


def harmless_name(value: Any) -> str | None:
    """The dotted name of a harmless function or module."""
    return next((path for path in _possible_names(value) if harmless_named(path) is value), None)


def _possible_names(value: Any) -> Iterator[str]:
    if isinstance(value, ModuleType):
        yield value.__name__
    elif callable(value):
        # patsy's transforms have the names of their classes.
        yield from (
            f"patsy.builtins.{n}" for n, one in vars(patsy.builtins).items() if one is value
        )
        yield from (f"{module}.{getattr(value, '__name__', '')}" for module in _FUNCTIONS)


class Harmless(ast.NodeVisitor):
    """Refuses anything else in a factor whose names have been resolved.

    ``given`` has the values that the user gave. The others come from the file, and so are data or
    harmless functions, or from Python's builtins, which may be anything.
    """

    def __init__(
        self,
        code: str,
        columns: Collection[str],
        names: Mapping[str, Any],
        given: Collection[Any],
    ) -> None:
        self.code, self.columns, self.names = code, columns, names
        self.vouched = {name for name, value in names.items() if any(value is one for one in given)}

    def _refuse(self, what: str) -> NoReturn:
        raise DataError(
            f"The saved formula has the term {self.code}, and {what} is not known to be harmless. "
            "A formula is Python, so it was not run. If you trust the file, open it with "
            "mvglm.load(path, trusted=True). eval_env= serves only for single functions."
        )

    def generic_visit(self, node: ast.AST) -> None:
        if not isinstance(node, _SYNTAX):
            self._refuse("a lambda" if isinstance(node, ast.Lambda) else "such an expression")
        super().generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> None:
        if node.arg in (None, "inplace", "out"):  # a value must stay what it was when checked
            self._refuse(f"{node.arg}=" if node.arg else "**")
        self.visit(node.value)

    def visit_Constant(self, node: ast.Constant) -> None:
        """Any is harmless."""

    def _is_known(self, node: ast.expr) -> bool:
        """Whether this is a name or a dotted name that stands for no column."""
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id not in self.columns

    def _value(self, node: ast.expr) -> Any:
        """Of a known name."""
        if isinstance(node, ast.Name):
            if node.id not in self.names:
                self._refuse(node.id)
            return self.names[node.id]
        assert isinstance(node, ast.Attribute)
        owner = self._value(node.value)
        if isinstance(owner, ModuleType) and harmless_name(owner):
            value = harmless_named(f"{owner.__name__}.{node.attr}")
        else:
            value = None if node.attr.startswith("_") else getattr(owner, node.attr, None)
        if value is None:
            self._refuse(_spelt(node))
        return value

    def visit_Name(self, node: ast.Name) -> None:
        if node.id in self.columns:
            return
        value = self._value(node)
        allowed = node.id in self.vouched or not callable(value) or harmless_name(value)
        if isinstance(value, ModuleType) or not allowed:
            self._refuse(_spelt(node))

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if self._is_known(node):
            value, owner = self._value(node), self._value(node.value)
            listed = isinstance(owner, ModuleType) and harmless_name(owner)
            # One step from what the user gave: Study.knot, or helpers.hinge.
            given = getattr(node.value, "id", "") in self.vouched
            own = np.isscalar(value) or is_own_function(getattr(value, "__func__", value))
            if (listed and not isinstance(value, ModuleType)) or (given and own):
                return
            if isinstance(owner, pd.Series) and node.attr in owner.index and np.isscalar(value):
                return self.visit(node.value)  # such as means.x
            if isinstance(owner, ModuleType) or callable(owner):
                self._refuse(_spelt(node))
        if node.attr not in _METHODS:
            self._refuse(f".{node.attr}")
        self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        function = node.func
        if isinstance(function, ast.Attribute) and function.attr in _APPLYING:
            applied = node.args[0] if node.args else node
            is_method = isinstance(applied, ast.Constant) and applied.value in _METHODS
            if not (is_method or self._is_function(applied)):
                self._refuse(f"this use of .{function.attr}")
            function = function.value
        elif not isinstance(function, ast.Name | ast.Attribute):
            self._refuse("such a call")
        elif self._is_known(function):
            self._check_count(getattr(self._value(function), "__name__", ""), node)
        for part in (function, *node.args, *node.keywords):
            self.visit(part)

    def _is_function(self, node: ast.expr) -> bool:
        """Whether it surely is one when the code runs, and not a part of some data."""
        if not (self._is_known(node) and callable(self._value(node))):
            return False
        return not isinstance(node, ast.Attribute) or isinstance(
            self._value(node.value), ModuleType
        )

    def _check_count(self, function: str, call: ast.Call) -> None:
        if function == "pow" and len(call.args) > 1:
            self.visit_BinOp(ast.BinOp(call.args[0], ast.Pow(), call.args[1]))
        if function in _GENERATORS:
            numbers = map(self._number, (*call.args, *(one.value for one in call.keywords)))
            sizes = [1.0, *(abs(number) for number in numbers if number)]
            if not max(sizes) / min(sizes) <= _MOST_VALUES:
                self._refuse(f"so long a {function}")

    def visit_BinOp(self, node: ast.BinOp) -> None:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult) and any(map(self._is_sequence, (node.left, node.right))):
            self._refuse("repeating a list or a text")
        if isinstance(node.op, ast.Pow | ast.LShift):
            exponent, power = self._number(node.right) or 0.0, self._number(node) or 0.0
            if abs(exponent) > _LARGEST_EXPONENT or np.isinf(power):
                self._refuse("so large a power")

    def _is_sequence(self, node: ast.expr) -> bool:
        value = self._value(node) if self._is_known(node) else getattr(node, "value", None)
        return isinstance(node, ast.List | ast.Tuple) or isinstance(
            value, str | bytes | list | tuple
        )

    @np.errstate(all="ignore")
    def _number(self, node: ast.expr) -> Any:
        """The value of arithmetic on plain numbers, in floating point; None for anything else."""
        if isinstance(node, ast.UnaryOp):
            return self._number(node.operand)  # only its size matters
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            sides = self._number(node.left), self._number(node.right)
            return None if None in sides else _ARITHMETIC[type(node.op)](*sides)
        value = self._value(node) if self._is_known(node) else getattr(node, "value", None)
        return np.float64(value) if isinstance(value, int | float) else None


def _spelt(node: ast.expr) -> str:
    return ast.unparse(node).removeprefix("_call_")
