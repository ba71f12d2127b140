"""Refusing text that is probably not the set of labels that it would be taken for."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from mvglm.errors import DataError, listing

_NUMBER = re.compile(
    r"[(<>]?\s*[-+−]?[$€£]?\s*[-+−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£]?[-−)]?"
)
_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]*\s*([^\d\s.,][^\d]*)")
# A few doses such as '5 mg' are levels. More values than this in one unit are measurements.
_MOST_DOSES = 12
_PLAIN_BOUND = re.compile(r"[<>]")
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?)([ T]\d\d?:\d\d.*)?")
_SPREADSHEET_ERRORS = {"#n/a", "#name?"} | {
    f"#{code}!" for code in ("value", "div/0", "null", "ref", "num", "spill", "calc", "error")
}
_DASHES = {"-", "--", "–", "—"}
# Never a real label, unlike the next: North America, no treatment, a negative result.
_MISSING = {"nan", "n/a", "n.a.", "<na>", "null", "?", "."} | _SPREADSHEET_ERRORS
_MISSING_AMONG_NUMBERS = _MISSING | _DASHES | {"na", "none", "missing", "unknown"}
# Marks that cannot tell two labels apart. Signs can (AA+, A-, C#), and so can a decimal point.
_STRAY = re.compile(r'[.,;:](?!\d)|["“”]|(?<=[^\W\d])[\'’](?=[^\W\d])')
_JOINER = re.compile(r"(?<=[^\W\d])[-–_](?=[^\W\d])")


def _key(label: str) -> str:
    visible = unicodedata.normalize("NFKC", label).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(visible.casefold().split())


def _unpunctuated(label: str) -> str:
    return _key(_JOINER.sub(" ", _STRAY.sub("", label))) or label


def as_number(label: Any) -> float | None:
    """The finite number that a label is or spells, if any."""
    if isinstance(label, bool) or not isinstance(label, int | float | str) or not _is_float(label):
        return None
    return float(label) if math.isfinite(float(label)) else None


def means_nothing(label: Any) -> bool:
    """Whether a label could be a way of leaving a cell empty."""
    if not isinstance(label, str):
        return bool(label == 0)
    return as_number(label) == 0 or _key(label) in _MISSING_AMONG_NUMBERS | {"", "no", "nothing"}


def quoted_name(name: str) -> str:
    """The column as a formula must spell it."""
    return name if name.isidentifier() else f"Q({name!r})"


def check_numbers_as_text(name: str, levels: Sequence[Any], remedy: str = "") -> None:
    """Refuse a column of numbers that was read as text."""
    text = [level for level in levels if isinstance(level, str)]
    units = Counter(found[1] for level in text if (found := _WITH_UNIT.fullmatch(level.strip())))
    for unit, count in units.most_common(1):
        if count > max(_MOST_DOSES, 0.8 * len(text)):
            raise DataError(
                f"{name!r} holds numbers as text, with the unit {unit!r}. Remove it with "
                f".str.removesuffix, and convert the column with pd.to_numeric. {remedy}".strip()
            )
    numbers = [level for level in text if _NUMBER.fullmatch(level.strip())]
    others = [level for level in text if not _NUMBER.fullmatch(level.strip())]
    words = [level for level in others if _key(level) not in _MISSING_AMONG_NUMBERS]
    exact = [level for level in numbers if not _PLAIN_BOUND.match(level.strip())]
    if not exact or (words and len(exact) < max(3, 2 * len(words))):
        return
    unreadable = others + [level for level in numbers if not _is_float(level)]
    cause = f"because of {listing(unreadable)}" if unreadable else f"such as {listing(numbers, 3)}"
    raise DataError(
        f"{name!r} holds numbers as text, {cause}. Read the file with decimal=, thousands= or "
        f"na_values=, or convert the column with pd.to_numeric. {remedy}".strip()
    )


def _is_float(text: Any) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _variants(levels: Sequence[Any], key: Callable[[str], str]) -> list[list[str]]:
    """The groups of labels that share a key."""
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[key(level)].append(level)
    return [group for group in spellings.values() if len(group) > 1]


def _pairs(variants: list[list[str]]) -> str:
    return "; ".join(" and ".join(map(repr, group)) for group in variants[:5])


def check_spelling(name: str, levels: Sequence[Any], remedy: str) -> None:
    """Refuse labels that differ only in case or spaces."""
    if variants := _variants(levels, _key):
        raise DataError(
            f"{name!r} has labels that differ only in case or spaces: {_pairs(variants)}. "
            f"Merge them with .str.strip().str.lower(). {remedy}"
        )


def check_punctuation(name: str, levels: Sequence[Any], remedy: str) -> None:
    """Refuse labels that differ only in case, spaces or punctuation."""
    check_spelling(name, levels, remedy)
    if variants := _variants(levels, _unpunctuated):
        groups = [sorted(group, key=len) for group in variants[:5]]
        merged = {label: group[0] for group in groups for label in group[1:]}
        raise DataError(
            f"{name!r} has labels that differ only in punctuation: {_pairs(variants)}. "
            f"Merge them with .replace({merged}). {remedy}"
        )


def check_labels(name: str, levels: Sequence[Any], remedy: str) -> None:
    """Refuse every kind of ambiguous text. ``remedy`` says how to insist on the labels."""
    text = [level for level in levels if isinstance(level, str)]
    if text and all(_DATE.fullmatch(level.strip()) for level in text):
        raise DataError(
            f"{name!r} holds dates as text, such as {listing(text, 3)}. Convert it with "
            f"pd.to_datetime and then to a number of days or years. {remedy}"
        )
    check_numbers_as_text(name, text, remedy)
    check_ids(name, text, remedy)


def check_ids(name: str, levels: Sequence[Any], remedy: str) -> None:
    """Refuse labels that are the same but for their spelling, or stand for a missing value."""
    text = [level for level in levels if isinstance(level, str)]
    check_spelling(name, text, remedy)
    signs = any("+" in level for level in text)  # beside a plus, a dash is a minus
    missing = _MISSING if signs else _MISSING | _DASHES
    if markers := [level for level in text if _key(level) in missing]:
        raise DataError(
            f"{name!r} has the label {listing(markers)}, which looks like a missing value. "
            f"Read the file with na_values={markers!r}, or replace it by None. {remedy}"
        )
