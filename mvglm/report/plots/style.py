"""Colours and markers of categories, and users' labels as plain text."""

import textwrap
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_NOMINAL = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555", "#F0E442")
_MARKERS = "os^DvPX*"
_HATCHES = ("", "//", "..", "xx", "\\\\", "oo")
_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (9, 3)))
INK, GREY = "#222222", "#777777"
# Keywords for any text that holds a label, where "$" and "\" are ordinary characters.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class Style(NamedTuple):
    """How one category is drawn."""

    colour: Any
    marker: str = "o"
    dashes: Any = "-"
    hatch: str = ""

    @property
    def point(self) -> dict[str, Any]:
        """Options of ``Axes.plot`` for markers without a line."""
        return {"color": self.colour, "marker": self.marker, "linestyle": "", "markersize": 5}


def looks(count: int, ordered: bool) -> list[Style]:
    """Dark to light for ordered categories. Others take new patterns when the colours run out."""
    if ordered:
        return [Style(tuple(c)) for c in mpl.colormaps["viridis"](np.linspace(0, 0.88, count))]
    return [patterned(_NOMINAL[i % len(_NOMINAL)], i // len(_NOMINAL)) for i in range(count)]


def patterned(colour: Any, number: int) -> Style:
    """A colour with one of several markers, dashes and hatches that are easy to tell apart."""
    marker, dashes = _MARKERS[number % len(_MARKERS)], _DASHES[number % len(_DASHES)]
    return Style(colour, marker, dashes, _HATCHES[number % len(_HATCHES)])


def wrapped(label: Any, width: int = 28, lines: int = 3) -> str:
    """A label in a few short lines. A very long one loses its middle, since ends tell more."""
    text, room = str(label), (width - 4) * lines
    if len(text) > max(room, width):
        text = f"{text[: room // 2]}…{text[-room // 2 :]}"
    return textwrap.fill(text, width, break_on_hyphens=False)


def shown_name(name: str) -> str:
    """A variable's name; one that was passed as an array has its role in angle brackets."""
    return name[1:-1] if name.startswith("<") and name.endswith(">") else name


def setting(name: str, value: Any) -> str:
    """``x = 1.25``."""
    if isinstance(value, float):
        value = f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"
    return f"{shown_name(name)} = {value}"
