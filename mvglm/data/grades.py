"""Refusing an order of categories that is probably not that of a scale."""

import re
from collections import defaultdict
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.data.nonresponse import missing_codes, nonresponse_labels
from mvglm.data.text import as_number
from mvglm.errors import DataError, listing

_FIRST_NUMBER = re.compile(r"((?<!\w)[-−])?(\d{1,3}(,\d{3})+|\d*\.\d+|\d+)")
_TIME_UNIT = re.compile(r"sec|min|hour|day|week|month|year")
_BOUND = re.compile(r"under|below|lessthan|upto|over|above|morethan")


def no_answers(labels: Sequence[Any], counts: Array) -> list[Any]:
    """The labels and codes that occur in a scale, and stand for no answer."""
    seen = {label: count for label, count in zip(labels, counts, strict=True) if count > 0}
    numbered = {number: label for label in seen if (number := as_number(label)) is not None}
    numbers = sorted(numbered)
    codes = missing_codes(np.array(numbers), np.array([seen[numbered[n]] for n in numbers]))
    worded = [label for label in nonresponse_labels(labels) if label in seen]
    return [*worded, *(numbered[code] for code in codes)]


def _stem_and_number(label: str) -> tuple[str, float] | None:
    """The letters before a label's first number with any unit of time, and that number."""
    if not (found := _FIRST_NUMBER.search(label)):
        return None
    stem = "".join(filter(str.isalpha, label[: found.start()].casefold()))
    if unit := _TIME_UNIT.search(label.casefold(), found.end()):  # 30 min come before 4 hours
        stem += unit[0]
    return _BOUND.sub("", stem), float(found[0].replace(",", "").replace("−", "-"))


def _sorted_as_text(labels: Sequence[Any]) -> bool:
    if not all(isinstance(label, str) for label in labels):
        return False
    return list(labels) in (sorted(labels), sorted(labels, key=str.casefold))


def check_digit_order(subject: str, labels: Sequence[Any], option: str) -> None:
    """Refuse labels that run 1, 10, 2. Those with other letters in front, as A2 and B1, may."""
    if not _sorted_as_text(labels):
        return
    numbers = defaultdict(list)
    for stem, number in filter(None, map(_stem_and_number, labels)):
        numbers[stem].append(number)
    if any(run != sorted(run) for run in numbers.values()):
        raise DataError(
            f"{subject} is ordered as text, not by its numbers: {listing(labels, 12)}. Pass "
            f"{option}=[...] with these labels from lowest to highest, or convert plain numbers "
            "with pd.to_numeric."
        )


def check_column_order(names: Sequence[str]) -> None:
    """Refuse a table's columns in alphabetical order, unless they are numbered or lettered."""
    numbers = [found[1] for found in map(_stem_and_number, names) if found]
    numbered = len(numbers) == len(names) and numbers == sorted(set(numbers))
    lettered = ascii_lowercase.startswith("".join(names).casefold())
    if len(names) > 2 and _sorted_as_text(names) and not (numbered or lettered):
        raise DataError(
            f"The count columns {listing(names, 12)} are in alphabetical order, as pd.crosstab "
            "and pivot leave them, and an ordinal model needs the order of the grades. Pass "
            "categories=[...] with them from lowest to highest, even if that is this order."
        )
