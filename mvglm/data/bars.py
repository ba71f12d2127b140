"""lme4's notation for random effects, such as ``(1 + week | school/room)``, in a formula's text."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from mvglm.errors import ModelError

STRING = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')""")
_EXAMPLE = "'y ~ x + (1 | id)'"
BAR_ADVICE = (
    f"A random term stands in brackets in the main formula of a regression, as in {_EXAMPLE}. In a "
    "choice model, pass chooser= and alt_specific=, or random= to MixedLogit. For a logical or, "
    "write I((a > 0) | (b > 0))."
)


class Bar(NamedTuple):
    """One bracket with a bar, for one grouping."""

    effects: str  # the formula before the bar
    ids: tuple[str, ...]  # the columns whose combinations are the groups
    correlated: bool


def _marks(text: str) -> Iterator[tuple[int, str, int]]:
    """Each character outside strings, with its place and the brackets that lie around it."""
    depth = 0
    for at, character in enumerate(STRING.sub(lambda found: "_" * len(found[0]), text)):
        depth -= character in ")]}"
        yield at, character, depth
        depth += character in "([{"


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Joined by the separator again, the parts give the same text."""
    cuts = [at for at, mark, depth in _marks(text) if mark == separator and depth <= 0]
    return [text[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def split_bars(formula: str) -> tuple[str, list[Bar]]:
    """The formula without its random terms, and those."""
    formula, fixed, bars = formula.replace("\\\n", " "), "", []
    done, start, last, is_call = 0, 0, "~", False
    for at, mark, depth in _marks(formula):
        if depth == 0 and mark == "(":
            start, is_call = at, last.isalnum() or last in "_)]"
        last = last if mark.isspace() else mark
        if depth or mark != ")" or is_call:
            continue
        sides = split_outside_brackets(formula[start + 1 : at], "|")
        if len(sides) == 1:
            continue
        term, before, after = formula[start : at + 1], formula[:start].rstrip(), formula[at + 1 :]
        added = before[-1:] in ("~", "+") and after.lstrip()[:1] in ("", "+", "-", "#")
        if not added or "~" not in before:
            raise ModelError(
                f"The random term {term} must be added to the right side, as in {_EXAMPLE}. For a "
                f"logical or, write I{term}."
            )
        bars += _bars(term, sides)
        # Its place is kept by a term that changes nothing.
        fixed += formula[done:start].rstrip().removesuffix("+") + " 1" * before.endswith("~")
        done = at + 1
    return fixed + formula[done:], bars


def _bars(term: str, sides: list[str]) -> list[Bar]:
    """One for each level of a nesting."""
    correlated = len(sides) == 2
    if not (correlated or (len(sides) == 3 and not sides[1])) or not sides[0].strip():
        raise ModelError(
            f"The random term {term} cannot be read. Write (1 | id), (1 + x | id), or for "
            "uncorrelated effects (1 + x || id)."
        )
    bars, ids = [], list[str]()
    for level in split_outside_brackets(sides[-1], "/"):
        ids += (_column(term, code.strip()) for code in split_outside_brackets(level, ":"))
        bars.append(Bar(sides[0], tuple(dict.fromkeys(ids)), correlated))
    return bars


def _column(term: str, code: str) -> str:
    """Ids are labels in any case, so C() changes nothing."""
    if wrapped := re.fullmatch(r"(?:C|factor|as\.factor)\((.*)\)", code):
        code = wrapped[1].strip()
    if quoted := re.fullmatch(rf"Q\(\s*{STRING.pattern}\s*\)", code):
        return str(ast.literal_eval(quoted[1]))
    if not re.fullmatch(r"(?!\d)[\w.]+", code):
        raise ModelError(
            f"In {term}, the groups after the bar must be a column, a:b for the combinations of "
            "two, or a/b for b within a. Give crossed groups a term each, (1 | a) + (1 | b), and "
            f"write an odd name as Q('my id'). For a logical or, write I{term}."
        )
    return code
