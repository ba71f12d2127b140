"""The caller's variables and functions that a formula names.

Each is stored as one of ``{"value": plain data}``, ``{"import": "module:name"}``, ``{}`` if it must
be given again, ``{"digest": text}`` if that is a long list, or in pickles alone
 ``{"pickle": bytes}`` of a dict that has it.
"""

import hashlib
import pickle
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping, Set
from itertools import islice
from numbers import Real
from types import ModuleType
from typing import Any

import cloudpickle
import pandas as pd

from mvglm.data.learnt import MOST_LISTED, is_few
from mvglm.data.sample import Sample
from mvglm.errors import DataError, ModelError, listing
from mvglm.storage.unpickling import trusted_loads
from mvglm.storage.values import is_plain

Names = dict[str, dict[str, Any]]


def _captured(sample: Sample) -> dict[str, Any]:
    fixed = {factor.key for factor in sample.every_factor}
    return {name: value for name, value in sample.captured.items() if name not in fixed}


def names_for_pickle(sample: Sample) -> Names:
    """All of them, with their code."""
    captured = _captured(sample)
    plain = {name: {"value": value} for name, value in captured.items() if is_plain(value)}
    others = {name: value for name, value in captured.items() if name not in plain}
    try:
        pickled = {"pickle": cloudpickle.dumps(others, protocol=4)}
    except (pickle.PicklingError, TypeError) as error:
        raise ModelError(
            f"A name in the formula cannot be pickled: {error}. Make it a column, or use save()."
        ) from None
    return plain | dict.fromkeys(others, pickled)


def names_for_file(sample: Sample, subjects: float, rows: bool) -> Names:
    """No code. Without the ``rows``, no long list either: it may have an entry for each subject."""
    computed_from = {
        name
        for factor in sample.every_factor
        for alias, name in factor.expression.captured.items()
        if re.search(rf"\b{alias}\b", factor.expression.body)  # and not only levels or contrasts
    }
    stored: Names = {}
    for name, value in _captured(sample).items():
        if not is_plain(value):
            stored[name] = {"import": path} if (path := _import_path(value)) else {}
            continue
        if rows or is_few(len(list(islice(_entries(value), MOST_LISTED + 1))), subjects):
            stored[name] = {"value": value}
        else:  # the factor's own state has its levels and contrasts
            stored[name] = {"digest": _digest(value)} if name in computed_from else {"value": None}
    return stored


def _entries(value: Any) -> Iterator[Any]:
    if isinstance(value, str):  # a pattern may list ids too
        yield from value.split("|")
    elif not pd.api.types.is_list_like(value):
        yield value
    else:
        for one in value.values() if isinstance(value, Mapping) else value:
            yield from _entries(one)


def _digest(value: Any) -> str:
    """The same for a dict and a Series, in any order, and whatever the type of the numbers."""

    def text(part: Any) -> str:
        if isinstance(part, Mapping | pd.Series):
            return str(sorted((text(key), text(one)) for key, one in part.items()))
        if pd.api.types.is_list_like(part):
            return str((sorted if isinstance(part, Set) else list)(map(text, part)))
        return f"{float(part):.9g}" if isinstance(part, Real) else str(part)

    return hashlib.sha256(text(value).encode(errors="replace")).hexdigest()[:16]


def _import_path(value: Any) -> str | None:
    if isinstance(value, ModuleType):
        return value.__name__
    module, name = (str(getattr(value, key, "")) for key in ("__module__", "__qualname__"))
    found = module != "__main__" and getattr(sys.modules.get(module), name, None) is value
    return f"{module}:{name}" if found else None


def resolve(
    names: Names, given: Mapping[str, Any], trusted: bool
) -> tuple[dict[str, Any], list[str]]:
    """The variables, and which of them the user gave. A stored value is the fit's, and stays."""
    variables = {name: how["value"] for name, how in names.items() if "value" in how}
    supplied = [name for name in names if name not in variables and name in given]
    variables |= {name: given[name] for name in supplied}
    for name in supplied:
        if "digest" in names[name] and _digest(given[name]) != names[name]["digest"]:
            raise DataError(f"eval_env gives {name!r} other values than it had in the fit.")
    left = {name: how for name, how in names.items() if name not in variables}
    made_by_code = [name for name, how in left.items() if how.keys() & {"import", "pickle"}]
    if absent := [name for name in left if name not in made_by_code]:
        raise DataError(
            f"The formula uses {listing(absent)}, which the file does not hold. Pass "
            f"{_eval_env(absent)}."
        )
    if made_by_code and not trusted:
        raise DataError(
            f"The formula uses {listing(left)}, which only code from the file could make. For "
            f"single functions pass {_eval_env(made_by_code)}, or trusted=True if you trust the "
            "file."
        )
    unpickled: dict[bytes, Any] = {}
    for name, how in left.items():
        try:
            if "import" in how:
                variables[name] = pkgutil.resolve_name(how["import"])
                continue
            if how["pickle"] not in unpickled:
                unpickled[how["pickle"]] = trusted_loads(how["pickle"])
            variables[name] = unpickled[how["pickle"]][name]
        except (ImportError, AttributeError, pickle.UnpicklingError) as error:
            raise DataError(
                f"The formula uses {name!r}, which cannot be made here: {error}. Open the file "
                f"with mvglm.load(path, {_eval_env(list(left))})."
            ) from None
    return variables, supplied


def _eval_env(names: list[str]) -> str:
    return "eval_env={" + ", ".join(f"{name!r}: {name}" for name in names) + "}"
