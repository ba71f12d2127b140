"""How many digits a printed number has. `number` is the rule, and the rest are its uses."""

import math
from typing import Any

import numpy as np
import pandas as pd

MOST_DIGITS = 10


def number(value: float, decimals: int | None = None, *, small: bool = False) -> str:
    """Four decimals, or another form that has three significant digits at least and ten at most.

    ``decimals`` is for what has no units, such as z, G² and the AIC. Those are read by their
    differences, so they keep their decimals when large, and rounding error prints as zero.
    ``small`` says that others in the column need six decimals, so that this should match them.
    """
    size = abs(value)
    if not math.isfinite(value):
        return str(value)
    if decimals is not None:
        room = MOST_DIGITS - len(f"{size:.0f}")
        return f"{value:z.{min(decimals, room)}f}" if room >= 0 else f"{value:.{MOST_DIGITS}g}"
    if 0 < size < 1e-4 or size >= 1e7:
        return f"{value:.2e}"
    if 0 < size < 0.01 or (small and size < 1):
        return f"{value:z.6f}"
    return f"{value:z.4f}" if size < 1e4 else f"{value:.1f}"


def ratio(value: float, *, small: bool = False) -> str:
    """A number that is read by its distance from 1, as is the odds ratio for one more dollar."""
    distance = abs(value - 1)
    if not 0 < distance < 0.001:
        return number(value, small=small)
    if distance < 1e-7:
        return f"1{'+' if value > 1 else '-'}{number(distance)}"
    return number(value, 2 - math.floor(math.log10(distance)))


def count(value: float, separator: str = ",") -> str:
    """Subjects or degrees of freedom, which are usually whole."""
    whole = float(value).is_integer()
    return f"{value:{separator}.{MOST_DIGITS}g}" if whole else number(value)


def p_value(value: float) -> str:
    """Four decimals, down to <0.0001."""
    return "<0.0001" if value < 0.00005 else number(value, 4)


def label(value: Any) -> str:
    """The name of a row, a column or a section. A float stays as typed; a computed one is cut."""
    if isinstance(value, tuple):
        return ", ".join(map(label, value))
    if isinstance(value, pd.Interval):
        text = str(value)
        return f"{text[0]}{label((value.left, value.right))}{text[-1]}"
    if isinstance(value, float | np.floating):
        typed = float(f"{value:.{MOST_DIGITS}g}") == float(value)
        return str(value) if typed and abs(value) < 10**MOST_DIGITS else f"{value:.6g}"
    return str(value)


def share_of_draws(value: float) -> str:
    """A posterior probability, which some thousand draws give to three decimals at best."""
    return "<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}"


def level(alpha: float) -> str:
    """``95%``."""
    return f"{100 * (1 - alpha):g}%"
