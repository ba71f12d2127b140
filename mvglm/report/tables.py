"""Tables and tests that print with the words needed to read them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from mvglm.report.digits import count, label, number, p_value, ratio, share_of_draws
from mvglm.report.document import Grid, Part, Printable, Summary, paragraphs
from mvglm.report.latex import escape

TESTS = {"lr": "likelihood-ratio", "wald": "Wald", "score": "score"}
MOST_ROWS = 120
_COUNTS = ("df", "df_denom", "lr_df", "n_params")
_STATISTICS = ("llf", "aic", "bic", "g2", "x2", "lr", "statistic", "fvalue")
_SHARES_OF_DRAWS = ("prob_above_0", "prob_above_1", "prob_higher")
_RATIOS = ("odds_ratio", "lower", "upper")


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def _float_format(column: pd.Series, frame: pd.DataFrame) -> Callable[[float], str]:
    """How to print the floats of a column, whatever its dtype."""
    if column.name in _COUNTS:
        return partial(count, separator="")
    if column.name in _STATISTICS:
        return partial(number, decimals=4)
    if str(column.name).endswith("pvalue"):
        return p_value
    if column.name in _SHARES_OF_DRAWS:
        return share_of_draws
    sizes = np.abs([value for value in column if _is_float(value)])
    small = bool(((sizes >= 1e-4) & (sizes < 0.01)).any() and not (sizes >= 1).any())
    is_ratio = column.name in _RATIOS and _RATIOS[0] in frame.columns
    return partial(ratio if is_ratio else number, small=small)


def _cells(column: pd.Series, frame: pd.DataFrame, blank: str) -> list[str]:
    written = _float_format(column, frame)
    return [
        blank if absent else written(float(value)) if _is_float(value) else label(value)
        for value, absent in zip(column, column.isna(), strict=True)
    ]


def grid_of(frame: pd.DataFrame, group: Sequence[str] = (), blank: str = "nan") -> Grid:
    """A frame as a table; a change in the ``group`` columns starts a new section."""
    half = MOST_ROWS // 2
    cut = len(frame) > MOST_ROWS
    shown = pd.DataFrame(frame).iloc[np.r_[:half, -half:0]] if cut else frame
    body = shown.drop(columns=list(group))
    columns = [_cells(column, body, blank) for _, column in body.items()]
    rows: list[list[str]] = []
    flat: list[list[str]] = []
    section = None
    for i, name in enumerate(shown.index):
        if cut and i == half:
            rows.append([f"... {len(frame) - MOST_ROWS:,} more rows ..."])
            flat.append(rows[-1])
        heading = label(tuple(shown[column].iloc[i] for column in group))
        if group and heading != section:
            rows.append([section := heading])
        rows.append([label(name), *(column[i] for column in columns)])
        flat.append([f"{heading}: {label(name)}", *rows[-1][1:]] if heading else rows[-1])
    corner = ", ".join(str(name) for name in shown.index.names if name is not None)
    return Grid([corner, *map(label, body.columns)], rows, flat)


class ResultTable(Printable, pd.DataFrame):
    """A DataFrame that prints with a title and notes. Selections are plain DataFrames.

    Attributes
    ----------
    title : str
    notes : list of str
        What the table compares, and any reservation.
    """

    _metadata = ["title", "notes", "_view"]  # noqa: RUF012  pandas' protocol
    title = ""
    notes: Sequence[str] = ()
    _view: dict[str, Any] = {}  # noqa: RUF012  replaced, never changed

    @classmethod
    def of(cls, frame: pd.DataFrame, title: str, *notes: str, **view: Any) -> Self:
        """Give a frame a title and notes.

        Parameters
        ----------
        frame : DataFrame
        title : str
        *notes : str
            Paragraphs below the table. Empty ones are left out.
        **view
            For printing only: ``stub``, the column that labels the rows; ``hide``, columns to
            leave out; ``group``, columns whose values head sections; ``blank``, the text for NaN;
            ``nested``, whether the outer levels of the index head sections.

        Returns
        -------
        ResultTable
            The same rows and columns.
        """
        table = cls(frame)
        table.title, table.notes, table._view = title, [note for note in notes if note], view
        return table

    def to_latex(self, *args: Any, **kwargs: Any) -> Any:
        """As pandas' method, but by default with the printed digits and with escaped labels.

        It gives every row and column in one table, and needs booktabs. `as_latex` gives what
        is printed, fitted to the page.

        Parameters
        ----------
        *args, **kwargs
            Those of ``DataFrame.to_latex``.

        Returns
        -------
        str or None
        """

        def escaped(written: Callable[[float], str]) -> Callable[[Any], str]:
            return lambda value: escape(written(value)) if _is_float(value) else str(value)

        formats = {name: escaped(_float_format(column, self)) for name, column in self.items()}
        defaults = {"formatters": None if "float_format" in kwargs else formats, "escape": True}
        return pd.DataFrame(self).to_latex(*args, **defaults | kwargs)

    def _document(self) -> Summary:
        view, frame = dict(self._view), pd.DataFrame(self)
        frame = frame.drop(columns=list(view.pop("hide", ())), errors="ignore")
        if view.pop("nested", False) and frame.index.nlevels > 1:
            view["group"] = frame.index.names[:-1]
            frame = frame.reset_index(view["group"])
        if (stub := view.pop("stub", None)) in frame.columns:
            frame = frame.set_index(stub)
        view["group"] = [column for column in view.get("group", ()) if column in frame.columns]
        return Summary(self.title, [grid_of(frame, **view), *paragraphs(*self.notes)])


@dataclass(frozen=True, repr=False)
class HypothesisTest(Printable):
    """A chi-squared or adjusted F test. It unpacks to ``(statistic, pvalue, df)``.

    Attributes
    ----------
    statistic, pvalue : float
        The statistic is on the scale of chi-squared. The p-value is NaN where the test has none;
        the notes then say why.
    df : int
    title, null : str
        The test's name, and its null hypothesis in words.
    notes : sequence of str
    table : DataFrame or None
        Further detail, such as the test of each term.
    fvalue, df_denom : float
        With clusters, the p-value is that of this F on ``df`` and ``df_denom`` degrees of freedom.
    kind : str
        ``"lr"``, ``"wald"`` or ``"score"``, if it is one of those.
    """

    statistic: float
    pvalue: float
    df: int
    title: str
    null: str
    notes: Sequence[str] = ()
    table: pd.DataFrame | None = None
    fvalue: float = np.nan
    df_denom: float = np.inf
    kind: str = ""

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue, self.df))

    def __getitem__(self, position: int) -> float:
        return tuple(self)[position]

    def __len__(self) -> int:
        return 3

    def _document(self) -> Summary:
        shown = p_value(self.pvalue)
        verdict = f"p < {shown[1:]}" if shown.startswith("<") else f"p = {shown}"
        if np.isnan(self.pvalue):
            verdict = "no p-value"
        result = f"Chi-squared = {number(self.statistic, 4)} on {self.df} df"
        if np.isfinite(self.df_denom):
            result = f"F = {number(self.fvalue, 4)} on {self.df} and {count(self.df_denom)} df"
        parts: list[Part] = paragraphs(f"Null hypothesis: {self.null}.", f"{result}, {verdict}")
        if self.table is not None:
            parts.append(grid_of(self.table))
        return Summary(self.title, parts + paragraphs(*self.notes))
