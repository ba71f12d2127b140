"""One description of a printed result, rendered as text, HTML or LaTeX.

Content is always plain text. Each renderer escapes it, so users' labels never become markup.
"""

from __future__ import annotations

import csv
import html
import io
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from mvglm.report import latex
from mvglm.report.panels import panels

WIDTH = 80
_TABLE = '<table class="dataframe">'  # so that notebooks style it as they do pandas' tables


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _pad(text: str, width: int, right: bool = False) -> str:
    space = " " * (width - _width(text))
    return space + text if right else text + space


def _wrap(text: str, hanging: str = "") -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent=hanging, break_on_hyphens=False)


def _wrap_heading(text: str) -> list[str]:
    return textwrap.wrap(text, 24) or [""]


class Part(ABC):
    """A section of a document."""

    @abstractmethod
    def as_text(self) -> str:
        """Plain text, at most 80 columns wide.

        Returns
        -------
        str
        """

    @abstractmethod
    def as_html(self) -> str:
        """An HTML fragment. That of a table holds its `data`, for ``pd.read_html``.

        Returns
        -------
        str
        """

    @abstractmethod
    def as_latex(self) -> str:
        """A LaTeX fragment that needs no package and fits an A4 page.

        Returns
        -------
        str
        """

    def _displayed(self) -> str:
        """The HTML that a reader sees."""
        return self.as_html()

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return _without_mathematics(self._displayed())


class Table(Part):
    """One of a summary's ``tables``. It prints alone, and exports as statsmodels' tables do."""

    @property
    @abstractmethod
    def data(self) -> list[list[str]]:
        """The rows as printed, after any header. They have full labels instead of sections."""

    @abstractmethod
    def as_latex_tabular(self) -> str:
        """The table for a float of your own: unlike `as_latex`, it is not fitted to the page.

        Returns
        -------
        str
            One ``tabular`` environment.
        """

    def as_csv(self) -> str:
        """The rows of `data` as comma-separated values.

        Returns
        -------
        str
        """
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(self.data)
        return text.getvalue()


@dataclass(frozen=True, repr=False)
class Text(Part):
    """Paragraphs."""

    paragraphs: Sequence[str]

    def as_text(self) -> str:
        return "\n".join(line for text in self.paragraphs for line in _wrap(text, hanging="  "))

    def as_html(self) -> str:
        style = "margin:0.3em 0;max-width:48em"
        return "".join(f'<p style="{style}">{html.escape(text)}</p>' for text in self.paragraphs)

    def as_latex(self) -> str:
        return latex.paragraphs(self.paragraphs)


@dataclass(frozen=True, repr=False)
class Facts(Table):
    """Named values in two columns."""

    left: Sequence[tuple[str, str]]
    right: Sequence[tuple[str, str]]

    @property
    def data(self) -> list[list[str]]:
        pairs = zip_longest(self.left, self.right, fillvalue=("", ""))
        return [[a[0] and a[0] + ":", a[1], b[0] and b[0] + ":", b[1]] for a, b in pairs]

    def as_text(self) -> str:
        lines = []
        for row in self.data:
            left = row[0] + " " + _pad(row[1], 40 - len(row[0]), right=True)
            right = row[2] + " " + _pad(row[3], 35 - len(row[2]), right=True)
            if _width(left + right) + 3 > WIDTH:
                lines += _wrap(f"{row[0]} {row[1]}", hanging="  ")
                left = " " * 41
            lines.append(f"{left}   {right}".rstrip())
        return "\n".join(filter(None, lines))

    def as_html(self) -> str:
        rows = (_html_row(row[:2]) + _html_row(row[2:]) for row in self.data)
        return _TABLE + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"

    def as_latex(self) -> str:
        return latex.facts(self.data)

    def as_latex_tabular(self) -> str:
        return latex.tabular("lrlr", [], self.data)


@dataclass(frozen=True, repr=False)
class Grid(Table):
    """A table whose first column holds labels. A row of one cell heads those below it.

    ``flat`` has the same rows for a program to read: each with its full label, and no headings.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    flat: Sequence[Sequence[str]] = ()

    @property
    def data(self) -> list[list[str]]:
        rows = [self.header, *(self.flat or self.rows)]
        return [[*row, *[""] * (len(self.header) - len(row))] for row in rows]

    def as_text(self) -> str:
        body = [row for row in self.rows if len(row) > 1]
        headings = [_wrap_heading(heading) for heading in self.header]
        columns = zip(headings, *body, strict=True)
        widths = [max(map(_width, [*lines, *cells])) + 2 for lines, *cells in columns]
        indent = "  " if len(body) < len(self.rows) else ""
        stub = widths[0] - 2 + len(indent)
        split = panels(widths, WIDTH - min(stub, 16))
        return "\n\n".join(self._panel(panel, widths, stub, indent) for panel in split)

    def _panel(self, columns: list[int], widths: list[int], stub: int, indent: str) -> str:
        used = sum(widths[c] for c in columns)
        extra = int(max(0, min(3, (WIDTH - stub - used) // max(len(columns), 1))))
        stub = WIDTH - used - extra * len(columns)

        def laid_out(label: str, cells: Iterable[str]) -> list[str]:
            own_lines = _wrap(label, hanging="    ") if _width(label) > stub else []
            sized = zip(cells, columns, strict=True)
            padded = "".join(_pad(cell, widths[c] + extra, right=True) for cell, c in sized)
            return [*own_lines, _pad("" if own_lines else label, stub) + padded]

        stacks = (_wrap_heading(self.header[c])[::-1] for c in columns)
        lowest, *higher = list(zip_longest(*stacks, fillvalue="")) or [()]
        lines = [line for cells in higher[::-1] for line in laid_out("", cells)]
        lines += [*laid_out(self.header[0], lowest), "-" * WIDTH]
        for row in self.rows:
            if len(row) == 1:
                lines += _wrap(row[0], hanging="  ")
            else:
                lines += laid_out(indent + " ".join(row[0].splitlines()), (row[c] for c in columns))
        return "\n".join(line.rstrip() for line in lines)

    def as_html(self) -> str:
        return Grid(self.header, self.data[1:])._displayed()

    def _displayed(self) -> str:
        head = _html_row(self.header, "th")
        span = f'<th colspan="{len(self.header)}" style="text-align:left">'
        rows = (
            f"{span}{html.escape(row[0])}</th>" if len(row) == 1 else _html_row(row)
            for row in self.rows
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"{_TABLE}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"

    def as_latex(self) -> str:
        return latex.grid(self.header, self.rows)

    def as_latex_tabular(self) -> str:
        return latex.tabular("l" + "r" * (len(self.header) - 1), self.header, self.rows)


def _without_mathematics(fragment: str) -> str:
    """Keep MathJax from typesetting labels that hold dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{fragment}</div>'


def _html_row(row: Sequence[str], tag: str = "td") -> str:
    return "".join(
        f'<{tag} style="text-align:{"right" if i else "left"}">{html.escape(cell)}</{tag}>'
        for i, cell in enumerate(row)
    )


class Printable(ABC):
    """A result that prints well in a terminal and in Jupyter, and exports."""

    @abstractmethod
    def _document(self) -> Summary:
        """What to print."""

    def as_text(self) -> str:
        """The result as plain text, at most 80 columns wide.

        Returns
        -------
        str
        """
        document = self._document()
        lines = [line.center(WIDTH).rstrip() for line in _wrap(document.title)]
        for part in document.parts:
            lines += ["=" * WIDTH, part.as_text()]
        return "\n".join([*lines, "=" * WIDTH])

    def as_html(self) -> str:
        """The result as an HTML fragment.

        Returns
        -------
        str
        """
        document = self._document()
        parts = "".join(part._displayed() for part in document.parts)
        return _without_mathematics(f"<p><strong>{html.escape(document.title)}</strong></p>{parts}")

    def as_latex(self) -> str:
        """The result as a LaTeX fragment that needs no package and fits an A4 page.

        Returns
        -------
        str
        """
        document = self._document()
        parts = (part.as_latex() for part in document.parts)
        return "\n".join([latex.title(document.title), *parts, "\\medskip\n"])

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


@dataclass(frozen=True, repr=False)
class Summary(Printable):
    """A printed result.

    Attributes
    ----------
    title : str
    parts : list
        The tables and paragraphs, in order.
    """

    title: str
    parts: list[Part] = field(default_factory=list)

    @property
    def tables(self) -> list[Table]:
        """The parts that are tables. In a fit's summary, ``tables[1]`` has the coefficients."""
        return [part for part in self.parts if isinstance(part, Table)]

    def as_csv(self) -> str:
        """The tables as comma-separated values, with an empty line between them.

        Returns
        -------
        str
        """
        return "\n".join(table.as_csv() for table in self.tables)

    def _document(self) -> Summary:
        return self


def paragraphs(*texts: Any) -> list[Part]:
    """A part for those of the texts that say something, if any do."""
    said = [text for text in texts if text]
    return [Text(said)] if said else []
