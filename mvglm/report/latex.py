"""LaTeX that needs no package and fits an A4 page of the article class, at 10, 11 and 12pt.

Without packages TeX neither wraps a cell to a table's width nor breaks a table, so both are done
here, from estimated widths. Lengths are in ems of the tables' font.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from mvglm.report.panels import panels

Row = Sequence[str]

_LINE = 38.0  # in \footnotesize the line has 40.6, 38.9 and 39.0 at the three sizes
_GAP = 0.8  # between columns
_INDENT = 1.0  # a \quad
_BOLD = 1.2  # how much wider bold letters are
_LONGEST_WORD = 12.0  # in a paragraph or a cell, before it may break
_LABELS = (8.0, 12.0)  # the least that long labels get, and what the longest may claim
# A page has 49 lines at 12pt. A table that is longer than the first is cut into pieces, of
# which two fill a page.
_MOST_LINES, _PIECE_LINES = 32, 23

# Of Computer Modern, rounded up.
_WIDTHS = {
    character: width
    for width, characters in {
        0.28: "il.,:;'`![]|",
        0.4: "fjrstI()- ",
        0.45: "cez²",
        0.5: "0123456789ag$*/\\^{}_?",
        0.56: "bdhknopquvxyJS",
        0.79: 'wABCDEFGHKLNOPQRTUVXYZ&+<=>@~"',
        0.84: "m%#",
    }.items()
    for character in characters
}


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.capitalize() if letter.isupper() else name}$"


_ESCAPES = {
    **{c: "\\" + c for c in "&%$#_{}"},
    **{c: f"{{{c}}}" for c in "[]*"},  # after \\, these would be read as its arguments
    "\\": r"\textbackslash{}", "~": r"$\sim$", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''",
    "²": "$^2$", "≤": r"$\le$", "≥": r"$\ge$", "\n": " ", "\r": " ",
    "−": "$-$", "≈": r"$\approx$", "≠": r"$\ne$", "∞": r"$\infty$",
    # pdflatex has Greek letters only as mathematics, and none for those that look Latin.
    **dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True)),
    **{c: _greek(c) for c in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"},
}  # fmt: skip


def escape(text: str) -> str:
    """Text that LaTeX prints as it is."""
    escaped = "".join(_ESCAPES.get(character, character) for character in text)
    return re.sub(r"(?<=-)(?=-)|(?<=[!?])(?=`)", "{}", escaped)  # these pairs are ligatures


def _width(text: str) -> float:
    return sum(_WIDTHS.get(character, 1.05) for character in text)


def _pieces(word: str, room: float) -> Iterator[str]:
    """A word whole if it fits; otherwise cut after its punctuation, or at worst anywhere."""
    if _width(word.rstrip()) <= room:
        yield word
        return
    for piece in filter(None, re.split(r"(?<=[_:,(/])|(?=\[)", word)):
        yield from [piece] if _width(piece.rstrip()) <= room else piece


def _wrap(text: str, room: float, hanging: float = 0.0) -> list[str]:
    """Lines of at most ``room``, of which all but the first leave ``hanging`` free."""
    if _width(text) <= room:
        return [text]
    lines = [""]
    for word in text.split():
        for piece in _pieces(word + " ", room - hanging):
            if _width((lines[-1] + piece).rstrip()) > room - hanging * (len(lines) > 1):
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines if line.strip()] or [""]


def _breakable(text: str) -> str:
    words = (map(escape, _pieces(word, _LONGEST_WORD)) for word in text.split())
    return " ".join(r"\allowbreak{}".join(word) for word in words)


def _block(style: str, body: str) -> str:
    return f"{{\\par\\medskip{style}\n{body}\\par}}"


def title(text: str) -> str:
    """A centred heading that stays with what follows."""
    return _block(r"\medskip\centering\bfseries", _breakable(text)) + r"\nopagebreak"


def paragraphs(texts: Sequence[str]) -> str:
    """Notes, in the font of the tables."""
    return _block(r"\footnotesize\raggedright", "\\par\n".join(map(_breakable, texts)))


def _line(cells: Row) -> str:
    return " & ".join(cells) + r" \\"


def _heading(text: str, n_columns: int) -> str:
    return rf"\multicolumn{{{n_columns}}}{{@{{}}l@{{}}}}{{\textbf{{{escape(text)}}}}} \\"


def _ruled(head: Sequence[str], body: Sequence[str]) -> str:
    return "\n".join([r"\hline", *([*head, r"\hline"] if head else []), *body, r"\hline"])


def tabular(columns: str, header: Row, rows: Sequence[Row]) -> str:
    """One bare table at its natural size. A row of one cell heads those below it."""
    body = [
        _heading(row[0], len(columns)) if len(row) == 1 else _line([*map(escape, row)])
        for row in rows
    ]
    head = [_line([*map(escape, header)])] if header else []
    return f"\\begin{{tabular}}{{{columns}}}\n{_ruled(head, body)}\n\\end{{tabular}}"


def _full_width(columns: str, head: Sequence[str], body: Sequence[str]) -> str:
    return _block(
        rf"\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2}em}}\noindent",
        rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{columns}@{{}}}}"
        f"\n{_ruled(head, body)}\n\\end{{tabular*}}",
    )


def _lines(row: Row, rooms: Sequence[float], indent: str = "", upward: bool = False) -> list[str]:
    """A row as lines. Its cells start on the first one, or with ``upward`` end on the last."""
    first, *more = map(escape, _wrap(row[0], rooms[0] - _INDENT * bool(indent), _INDENT))
    cells = [[indent + first, *(indent + r"\quad " + line for line in more)]]
    cells += [[*map(escape, _wrap(*one))] for one in zip(row[1:], rooms[1:], strict=True)]
    step = -1 if upward else 1
    return [*map(_line, zip_longest(*(cell[::step] for cell in cells), fillvalue=""))][::step]


def facts(rows: Sequence[Row]) -> str:
    """Two pairs of a name and a value in each row. Only the first value can be long."""
    rooms = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    rooms[1] = max(_LINE - 3 * _GAP - sum(rooms) + rooms[1], _LABELS[0] / 2)
    return _full_width("lrlr", [], [line for row in rows for line in _lines(row, rooms)])


def grid(header: Row, rows: Sequence[Row]) -> str:
    """As many tables as the page's width and height call for, each under the header."""
    body = [row for row in rows if len(row) > 1]
    indent = r"\quad " if len(body) < len(rows) else ""
    stub, *widths = (max(map(_width, column)) for column in zip(header, *body, strict=True))
    stub += _INDENT * bool(indent)
    rooms = [stub, *(min(width, _LONGEST_WORD) for width in widths)]
    needs = [room + _GAP for room in rooms]
    least = min(stub, max(_LABELS[0], stub / 5), _LABELS[1])
    split = panels(needs, _LINE - least)
    # Where the columns need several tables anyway, share them out to leave the labels room.
    while least < _LINE and len(evener := panels(needs, _LINE - least - 1)) == len(split):
        split, least = evener, least + 1
    tables = []
    for panel in split:
        shown = [0, *panel]
        space = [_LINE - sum(needs[c] for c in panel), *(rooms[c] for c in panel)]
        head = _lines([header[c] for c in shown], space, upward=True)
        sections: list[tuple[list[str], list[list[str]]]] = [([], [])]
        for row in rows:
            if len(row) == 1:
                lines = _wrap(row[0], _LINE / _BOLD)
                sections.append(([_heading(line, len(shown)) for line in lines], []))
            else:
                sections[-1][1].append(_lines([row[c] for c in shown], space, indent))
        columns = "l" + "r" * len(panel)
        tables += [_full_width(columns, head, piece) for piece in _cut(sections, len(head))]
    return "\n".join(tables)


def _cut(sections: list[tuple[list[str], list[list[str]]]], n_head: int) -> list[list[str]]:
    """The lines of headings and their rows, in pieces between which a page may break."""
    sizes = [len(heading) + sum(map(len, rows)) for heading, rows in sections]
    room = (_MOST_LINES if sum(sizes) + n_head <= _MOST_LINES else _PIECE_LINES) - n_head
    pieces: list[list[str]] = [[]]
    for (heading, rows), size in zip(sections, sizes, strict=True):
        # A section that fits in a piece stays whole. Any other repeats its heading in each.
        start = size if size <= room else len(heading) + sum(map(len, rows[:1]))
        if pieces[-1] and len(pieces[-1]) + start > room:
            pieces.append([])
        pieces[-1] += heading
        for i, row in enumerate(rows):
            if i and len(pieces[-1]) + len(row) > room:
                pieces.append(list(heading))
            for line in row:
                if len(pieces[-1]) >= _MOST_LINES:  # a label of a page's length
                    pieces.append([])
                pieces[-1].append(line)
    return pieces
