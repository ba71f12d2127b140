"""Options that name labels or columns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from mvglm.errors import ModelError, listing, plain, suggestion


def label_list(option: str, labels: Any) -> list[Any]:
    """An option's ordered list of distinct labels."""
    if isinstance(labels, set | frozenset) or not pd.api.types.is_list_like(labels):
        raise ModelError(f"{option} must be a list of labels in order, not {labels!r}.")
    labels = [plain(label) for label in labels]
    if len(set(labels)) < len(labels):
        repeated = {label for label in labels if labels.count(label) > 1}
        raise ModelError(f"{option} lists {listing(repeated)} more than once.")
    return labels


def find_label(option: str, label: Any, labels: Sequence[Any]) -> int:
    """The position of a label, typed as itself or as it prints."""
    if pd.api.types.is_hashable(label):
        for matches in (lambda known: known == label, lambda known: str(known) == str(label)):
            for position, known in enumerate(labels):
                if matches(known):
                    return position
    raise ModelError(f"{option}={label!r} is not among the labels. {suggestion(label, labels)}")


def find_labels(option: str, given: Any, labels: Sequence[Any]) -> list[int]:
    """The positions of one label or of several, in the order of ``labels``."""
    is_one = not pd.api.types.is_list_like(given) or (isinstance(given, tuple) and given in labels)
    if not (found := {find_label(option, one, labels) for one in ([given] if is_one else given)}):
        raise ModelError(f"{option}= is empty. {suggestion('', labels)}")
    return sorted(found)


def column_names(option: str, given: object) -> list[str]:
    """An option that takes one column name or several."""
    if given is None:
        return []
    names = [given] if isinstance(given, str | int) else given
    if not isinstance(names, list | tuple | pd.Index):
        raise ModelError(f"{option} must be a column name or a list of them.")
    return [str(name) for name in names]


def label_index(labels: Sequence[Any]) -> pd.Index:
    """Labels as an index, in which a tuple stays one label."""
    return pd.Index(labels, tupleize_cols=False)
