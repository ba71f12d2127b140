"""Recognising the labels and the codes with which a survey file says "no answer"."""

import re
from collections.abc import Sequence
from itertools import product, takewhile
from typing import Any

import numpy as np

from mvglm.arrays import Array

# Labels

_NO_ANSWER = (
    r"refus(ed|al|e)( to (answer|say))?|ref|rf|declined( to (answer|say|state))?"
    r"|(prefers?|preferred|(would )?rather|(choose|chose)) not( to)? (say|answer|respond|disclose)"
    r"|(do not|dont) (want|wish) to (say|answer)|decline to (answer|say|state)"
    r"|no (answer|response|reply|data|information)|non ?response|(did not|didnt) (answer|respond)"
    r"|not (applicable|answered|asked|ascertained|available|stated|reported|recorded|specified"
    r"|assessed|evaluable|rated|in universe)|(does not|doesnt) apply|inapplicable|unanswered"
    r"|i?nap|iap|niu|n ?a|nan|dkna|dkref|(system )?missing( data| values?)?|unknown|not known"
    r"|(valid |legitimate )?skip(ped)?( on web)?|web blank|keine angabe|no contesta|ns nc"
)
# These can be the midpoint of a scale, as in "no, don't know, yes".
_NO_OPINION = (
    r"d ?k|(do not|dont|does not|doesnt) (know|remember|recall)|not sure|unsure|undecided"
    r"|no opinion|(cant|cannot|can not) (choose|say|tell|decide)|(hard|difficult) to say"
    r"|weiss nicht|ne sait pas|nsp|no sabe"
)
_ASIDE = r"or|i|n|count|vol|volunteered|spontaneous|(do not|dont) read( out)?"
_PHRASES = re.compile(rf"(({_NO_ANSWER}|{_NO_OPINION}|{_ASIDE}) )+")
_ONLY_ASIDES = re.compile(rf"(({_ASIDE}) )+")
_OPINION = re.compile(rf"\b({_NO_OPINION})\b")
# Beside "very sure" or "partial response", "not sure" or "no response" is the lowest grade.
_GRADED = ("sure", "decided", "know", "appl", "available", "response", "missing")


def _words(label: str) -> str:
    """Letters only, without Stata's ``.d:`` in front. Each word ends in a space."""
    bare = re.sub(r"^\.[a-z]\b|['’´`]", "", label.casefold())
    return "".join(f"{word} " for word in re.findall(r"[^\W\d_]+", bare))


def is_nonresponse(label: Any) -> bool:
    """Whether a label, taken alone, says that there is no answer."""
    words = _words(label) if isinstance(label, str) else ""
    return bool(_PHRASES.fullmatch(words)) and not _ONLY_ASIDES.fullmatch(words)


def nonresponse_labels(labels: Sequence[Any]) -> list[Any]:
    """Those labels of a scale, in its order, that stand for no answer."""
    if not (found := list(filter(is_nonresponse, labels))):
        return []
    words = {label: _words(label) for label in labels if isinstance(label, str)}
    grades = "".join(text for label, text in words.items() if label not in found)
    graded = [stem for stem in _GRADED if re.search(rf"\b{stem}", grades)]
    found = [label for label in found if not any(stem in words[label] for stem in graded)]
    scale = [label for label in labels if label not in found or _OPINION.search(words[label])]
    midpoint = scale[len(scale) // 2] if len(scale) % 2 else None
    return [label for label in found if label != midpoint] if len(found) < len(labels) else []


# Codes

_LONG_CODE = re.compile(r"-?(66+|77+|88+|9+[5-9]|99+\.9+)")
_SHORT_CODES = {-9, -8, -1, 8, 9}
_COMPANIONS = {-7, -6, -5, -4, -3, -2, 7}  # codes only beside another
# A gap is no accident if this many subjects were to be expected in it.
_EXPECTED_IN_GAP = 10
_WIDE_GAP = 15  # in steps of the scale
# Fewer values than this, unless they count up by one, are chosen levels such as doses or prices.
_MEASURED = 10


def _is_long_code(value: float) -> bool:
    return bool(_LONG_CODE.fullmatch(f"{value:.6g}" if value % 1 else f"{value:.0f}"))


def is_conventional(value: float) -> bool:
    """Whether files use this number for a missing value."""
    return value in _SHORT_CODES or value in _COMPANIONS or _is_long_code(value)


def missing_codes(values: Array, counts: Array, least: int = 1) -> list[float]:
    """The conventional codes that stand apart, among sorted distinct values with their counts.

    Unless it lies far from the rest, a code needs ``least`` subjects: one or two may be outliers.
    """
    numbers, size = values.tolist(), len(values)
    n_low = len(list(takewhile(lambda v: v < 0 and is_conventional(v), numbers)))
    n_high = len(list(takewhile(lambda v: v > 0 and is_conventional(v), reversed(numbers))))
    cuts = product(range(n_low + 1), range(size - n_high, size + 1))
    for start, stop in sorted(cuts, key=lambda cut: cut[1] - cut[0]):  # the most codes first
        if stop - start < 2:
            continue
        scale = values[start:stop]
        ends = [
            (values[:start][::-1], counts[:start][::-1], scale[::-1], counts[start]),
            (values[stop:], counts[stop:], scale, counts[stop - 1]),
        ]
        if all(_stand_apart(*end, least) for end in ends if len(end[0])):
            return numbers[:start] + numbers[stop:]
    return []


def _stand_apart(codes: Array, n_coded: Array, scale: Array, n_last: float, least: int) -> bool:
    """``scale`` runs towards the ``codes``, and its last value has ``n_last`` subjects."""
    bipolar = codes[0] == -1 and len(codes) >= max(2, scale.max() - 1) and codes[-1] == -len(codes)
    if bipolar or set(codes) <= _COMPANIONS:  # -2, -1, 1, 2 is a scale without a midpoint
        return False
    gap, span = abs(codes[0] - scale[-1]), np.ptp(scale)
    only_negatives = codes[0] < 0 <= scale.min()
    if _is_long_code(codes[0]) and (only_negatives or abs(codes[0]) > 4 * np.abs(scale).max()):
        return True
    by_ones = (np.abs(np.diff(scale)) == 1).all() and (scale.min() <= 1 or only_negatives)
    if not by_ones and len(scale) < _MEASURED:
        return False
    step = np.abs(np.diff(scale[-4:])).max()
    if only_negatives:
        step = min(step, 1)
    elif codes[0] == -1 or gap - step < span / 10:
        return False
    n_empty = int(np.clip(round(gap / step) - 1, 0, 1000))
    if n_coded.sum() < least and not (only_negatives and n_empty > _WIDE_GAP):
        return False
    # Were the codes real values, the counts would pass gradually from one side to the other.
    # One value within a scale may just be unpopular, so it needs more evidence.
    expected = np.geomspace(n_last, n_coded[0], n_empty + 2)[1:-1].sum()
    return bool(expected > _EXPECTED_IN_GAP * (2 if n_empty == 1 and not only_negatives else 1))
