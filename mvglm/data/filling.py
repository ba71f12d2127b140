"""Which parts of a term deal with missing values.

``x > 1`` and ``x.fillna(0) > 1`` give the same values, so only the code can say whether a gap was
filled or overlooked. Code that names a filler is then tried with pd.NA, which unlike NaN survives a
comparison, and so shows the gaps that it still overlooks.
"""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from mvglm.data.frozen import globals_of, is_own_function, names_in

# pd.NA passes through these, so they cannot be tried with it.
_NUMPY_FILLERS = {"isnan", "isnat", "isfinite", "fmax", "fmin"}
_FILLERS = {
    *("fillna", "ffill", "bfill", "interpolate", "combine_first", "nan_to_num"),
    *("isna", "isnull", "notna", "notnull"),
    *("nansum", "nanmean", "nanmedian", "nanmax", "nanmin"),
    *_NUMPY_FILLERS,
}
_FILLING_OPTIONS = {"fill_value", "na", "na_value"}
_LOOKUPS = {"replace", "map", "isin"}
_GAPS = {"nan", "NA", "NaT", "None"}
_BRANCHES = {"where", "mask"}


def filling_parts(node: ast.AST, names: Mapping[str, Any]) -> Iterator[tuple[ast.AST, set[str]]]:
    """The outermost parts that test for gaps or fill them, with the names that each sees to."""
    if _fills(node, names):
        yield node, {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        return
    inner = [found for part in ast.iter_child_nodes(node) for found in filling_parts(part, names)]
    if inner and isinstance(node, ast.Call) and _word(node.func) in _BRANCHES:
        # In np.where(pd.isna(x), z, x), a gap in z matters only where z is taken.
        branches = [getattr(node.func, "value", None), *node.args]
        bare = {branch.id for branch in branches if isinstance(branch, ast.Name)}
        yield node, bare.union(*(seen for _, seen in inner))
    else:
        yield from inner


def _word(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else ast.unparse(node)


def _fills(node: ast.AST, names: Mapping[str, Any]) -> bool:
    if isinstance(node, ast.Lambda | ast.ListComp | ast.GeneratorExp):
        return any(_is_filler(part, names) for part in ast.walk(node))
    if not isinstance(node, ast.Call):
        return False
    if _word(node.func) in _LOOKUPS and node.args:
        keys = getattr(node.args[0], "keys", node.args[:1])
        if any(_word(part) in _GAPS for key in keys if key for part in ast.walk(key)):
            return True
    return (
        any(_is_filler(part, names) for part in (node.func, *node.args))
        or any(isinstance(part, ast.Lambda) and _fills(part, names) for part in node.args)
        or any(keyword.arg in _FILLING_OPTIONS for keyword in node.keywords)
    )


def _is_filler(node: ast.AST, names: Mapping[str, Any]) -> bool:
    return not _FILLERS.isdisjoint(_words(node, names))


def works_with_na(body: ast.AST, names: Mapping[str, Any]) -> bool:
    """Whether the code would take pd.NA for a gap, as it does NaN."""
    return (_NUMPY_FILLERS | _LOOKUPS).isdisjoint(words_in(body, names))


def words_in(body: ast.AST, names: Mapping[str, Any]) -> set[str]:
    """The functions and attributes that some code names, within the user's functions too."""
    return {word for node in ast.walk(body) for word in _words(node, names)}


def _words(node: ast.AST, names: Mapping[str, Any]) -> Iterator[str]:
    """The name of a function or method, and if it is the user's, all that it names."""
    if isinstance(node, ast.Attribute):
        yield node.attr
        owner = names.get(getattr(node.value, "id", ""))
        yield from _named_by(getattr(owner, node.attr, None), set())
    elif isinstance(node, ast.Name):
        yield from _named_by(names.get(node.id), set())


def _named_by(function: Any, seen: set[int]) -> Iterator[str]:
    if not callable(function) or id(function) in seen:
        return
    seen.add(id(function))
    if isinstance(function, partial):
        yield from _named_by(function.func, seen)
        return
    for own in (function, getattr(function, "__func__", None), type(function).__call__):
        if is_own_function(own):
            yield from names_in(own.__code__)
            helpers = list(globals_of(own).values())
            with suppress(ValueError):  # a variable that has no value yet
                helpers += [cell.cell_contents for cell in own.__closure__ or ()]
            for helper in helpers:
                yield from _named_by(helper, seen)
            return
    yield getattr(function, "__name__", "")
