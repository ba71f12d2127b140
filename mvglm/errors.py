"""Errors, and the helpers that word and issue messages."""

import difflib
import os
import sys
import warnings
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np


class DataError(ValueError):
    """The data cannot be used as given. The message names the column and the remedy."""


class ModelError(ValueError):
    """The model or the request has no answer. The message names the cause and the remedy."""


def warn(category: str, message: str) -> None:
    """Issue a warning of the named class of `mvglm.warning_classes`, at the caller's line."""
    from mvglm import warning_classes

    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and (
        frame.f_code.co_filename.startswith(package)
        or frame.f_globals.get("__name__") in ("functools", "contextlib")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, getattr(warning_classes, category), stacklevel=level)


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that the user would type."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def listing(values: Iterable[Any], most: int = 6, quote: bool = True) -> str:
    """The first few values, for a message."""
    items = list(values)
    shown = ", ".join(repr(plain(v)) if quote else str(v) for v in items[:most])
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(number: float, noun: str) -> str:
    """``1 row``, ``1,200 rows``."""
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


def suggestion(given: Any, known: Iterable[Any]) -> str:
    """A sentence with the nearest known name, or else the known names."""
    by_key = {str(name).strip().casefold(): name for name in known}
    nearest = difflib.get_close_matches(str(given).strip().casefold(), by_key, n=1)
    if nearest:
        return f"Did you mean {plain(by_key[nearest[0]])!r}?"
    return f"Choose from {listing(by_key.values(), 12)}." if by_key else "There are none."


def check_option(name: str, value: Any, allowed: Collection[Any]) -> None:
    """Refuse a value that an option does not take."""
    if not np.isscalar(value) or value not in allowed:
        hint = suggestion(value, allowed)
        every = f" The options are {listing(allowed, 12)}." if hint.startswith("Did") else ""
        raise ModelError(f"{name}={value!r} is not known. {hint}{every}")


def check_alpha(alpha: float) -> None:
    """Refuse a significance level outside (0, 1)."""
    if not 0 < alpha < 1:
        raise ModelError(f"alpha={alpha!r} must lie between 0 and 1; 0.05 gives 95% intervals.")
