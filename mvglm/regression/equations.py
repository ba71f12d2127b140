"""Fitted equations, written out."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from mvglm.report.document import WIDTH, Printable, Summary, Text
from mvglm.report.latex import escape

# A coefficient and its column; the intercept's column is empty.
Product = tuple[float, str]


@dataclass(frozen=True)
class Equation:
    """left = terms, or terms / exp(divisor)."""

    left: str
    terms: Sequence[Product]
    divisor: Sequence[Product] = ()

    def pieces(self, digits: int, latex: bool) -> list[str]:
        """The right side, in pieces between which a line may break."""
        pieces = _sum(self.terms, digits, latex)
        if not self.divisor:
            return pieces
        divisor = _sum(self.divisor, digits, latex)
        pieces[0] = "(" + pieces[0]
        pieces[-1] += ")"
        divisor[0] = ("/ \\exp(" if latex else "/ exp(") + divisor[0]
        divisor[-1] += ")"
        return pieces + divisor


def _sum(terms: Sequence[Product], digits: int, latex: bool) -> list[str]:
    pieces: list[str] = []
    for value, column in terms:
        size = "?" if math.isnan(value) else f"{abs(value):.{digits}g}"
        if latex:
            mantissa, _, exponent = size.replace("inf", r"\infty").partition("e")
            size = mantissa + (rf" \times 10^{{{int(exponent)}}}" if exponent else "")
            column = column and rf"\,\textrm{{{escape(column)}}}"
        size = "" if column and abs(value) == 1 else f"{size} "
        plus, minus = ("+ ", "- ") if pieces else ("", "-")
        pieces.append(f"{minus if value < 0 else plus}{size}{column}".strip())
    return pieces or ["0"]


@dataclass(frozen=True, repr=False)
class Equations(Printable):
    """The fitted equations."""

    equations: Sequence[Equation]
    digits: int = 4

    def _document(self) -> Summary:
        lines = [f"{e.left} = {' '.join(e.pieces(self.digits, False))}" for e in self.equations]
        return Summary("Fitted equations", [Text(lines)])

    def as_text(self) -> str:
        """The equations as plain text.

        Returns
        -------
        str
            Its lines break between terms.
        """
        lines = []
        for equation in self.equations:
            lines += textwrap.wrap(f"{equation.left} =", WIDTH)
            for piece in equation.pieces(self.digits, False):
                if len(lines[-1]) + len(piece) >= WIDTH:
                    lines.append("   ")
                lines[-1] += " " + piece
        return "\n".join(lines)

    def as_latex(self) -> str:
        """The equations for a LaTeX document.

        Returns
        -------
        str
            An ``align*`` environment, which needs amsmath.
        """
        lines = []
        for equation in self.equations:
            pieces = equation.pieces(self.digits, True)
            rows = [" ".join(pieces[i : i + 2]) for i in range(0, len(pieces), 2)]
            left = escape(equation.left.replace("<=", "≤").replace(">=", "≥"))
            lines.append(rf"&\textrm{{{left}}} \\ &\quad = " + " \\\\\n&\\qquad ".join(rows))
        return "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}\n"
