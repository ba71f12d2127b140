"""Errors, and the helpers that word and issue messages."""

import difflib
import os
import sys
import warnings
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np


class DataError(ValueError):
    """The data cannot be used as given. The message names the column and the remedy."""


class ModelError(ValueError):
    """The model or the request has no answer. The message names the cause and the remedy."""


NEEDS_ROWS = (
    "{what} needs the rows of the data, and the fit was stored without them, or pooled. Open it "
    "with mvglm.load(path, data=frame), or save it with fit.save(path, data=True); of a pooled "
    "fit, use each of fit.imputations. {instead}"
)


def needs_all_rows(purpose: str) -> DataError:
    """The refusal of work that cannot run on a Dask DataFrame's partitions."""
    return DataError(
        f"{purpose} would bring every row of the Dask DataFrame to this process. Fit on "
        "data.compute(), or on a sample that fits in memory."
    )


def needs_rows(what: str = "This", instead: str = "") -> ModelError:
    """The refusal of a fit that was stored without its rows."""
    return ModelError(NEEDS_ROWS.format(what=what, instead=instead).strip())


def caller_depth() -> int:
    """How many frames above the one that asks the user's own code is."""
    package = os.path.dirname(__file__) + os.sep
    frame, depth = sys._getframe(1), 0
    while frame.f_back and (
        frame.f_code.co_filename.startswith(package)
        or frame.f_globals.get("__name__") in ("functools", "contextlib")
    ):
        frame, depth = frame.f_back, depth + 1
    return depth


def warn(category: str, message: str) -> None:
    """Issue a warning of the named class of `mvglm.warning_classes`, at the caller's line."""
    from mvglm import warning_classes

    warnings.warn(message, getattr(warning_classes, category), stacklevel=caller_depth() + 1)


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that the user would type."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def listing(values: Iterable[Any], most: int = 6, quote: bool = True, unseen: int = 0) -> str:
    """The first few values, for a message. There are ``unseen`` more than are given."""
    items = list(values)
    shown = ", ".join(repr(plain(v)) if quote else str(v) for v in items[:most])
    more = max(len(items) - most, 0) + unseen
    return shown + (f" and {more:,} more" if more else "")


def counted(number: float, noun: str) -> str:
    """``1 row``, ``1,200 rows``."""
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


def span(least: int, most: int) -> str:
    """``2 to 4``, or ``4``."""
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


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


class Caution(NamedTuple):
    """Something that the user must hear: as a warning of this class, and in the summary."""

    category: str
    message: str


def issue(cautions: Iterable[Caution]) -> None:
    """Warn of each."""
    for caution in cautions:
        warn(*caution)


# What users of other packages type, and what does that here.
_ELSEWHERE = {
    "parallel": "Slopes are parallel unless you pass nonparallel=True or a list of terms.",
    "nominal": "Pass nonparallel=[...] with the terms that get a slope in each equation.",
    "distr": "Pass link=.",
    "reverse": "Pass categories= in the reverse order.",
    "refLevel": "Pass ref=.",
    "subset": "Select the rows first, as in data[mask].",
    "var_weights": "Pass freq_weights= for counts, or weights= for sampling weights.",
    "groups": "Pass cov_type='cluster', cov_kwds={'groups': ...} to fit(). A regression also has "
    "fit_gee(groups), and random terms such as (1 | id).",
    "nAGQ": "With random effects, the nodes are chosen for accuracy; see fit.integration.",
}


def refuse_unknown(owner: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse an option that does not exist, suggesting the nearest."""
    known = list(known)
    for name in given:
        if name not in known:
            hint = _ELSEWHERE.get(name) or suggestion(name, known)
            raise ModelError(f"{owner} has no option {name!r}. {hint}")


def is_whole(value: Any) -> bool:
    """Whether an option is a whole number, which True and False are not."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)
