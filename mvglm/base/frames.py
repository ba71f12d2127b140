"""Predictions and matrices of estimates, with their standard errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.labels import label_index
from mvglm.errors import check_option
from mvglm.inference.distributions import wald_columns
from mvglm.inference.draws import MEANS, credible_note, posterior_columns
from mvglm.inference.quantities import QUANTITIES, Quantity
from mvglm.report.document import Printable, Summary, paragraphs
from mvglm.report.tables import MOST_ROWS, ResultTable, grid_of


@dataclass(frozen=True, repr=False)
class Prediction(Printable):
    """Predicted probabilities, or functions of them, with standard errors."""

    _frame: Callable[[Quantity, float], pd.DataFrame]
    _quantity: Quantity
    _outcomes: list[Any]
    _is_posterior: bool = False

    def summary_frame(self, alpha: float = 0.05, which: str | None = None) -> pd.DataFrame:
        """A row for each input row and category.

        Parameters
        ----------
        alpha : float
            One minus the level. The intervals are made on the logit scale, so they stay
            within the range of their quantity. Those of a Bayesian fit have equal tails.
        which : {"prob", "cumulative", "exceedance", "conditional", "mean"}, optional
            By default, what ``get_prediction`` was asked for.

        Returns
        -------
        DataFrame
            The input's index and variables, then ``category estimate std_err lower upper``.
        """
        if which in (None, self._quantity.which):
            return self._frame(self._quantity, alpha)
        return self._frame(Quantity.read(str(which), None, self._outcomes), alpha)

    def _document(self) -> Summary:
        frame = self.summary_frame()
        variables = list(frame.columns[: list(frame.columns).index("category")])
        headings = settings_in_words(frame, variables, str(frame.index.name or "row"))
        return ResultTable.of(
            frame.assign(**{"": headings}).drop(columns=variables),
            f"Predicted {self._quantity.name}",
            credible_note(0.05)
            if self._is_posterior
            else f"95% intervals, {self._quantity.intervals}.",
            self._quantity.note,
            stub="category",
            group=[""],
        )._document()


class Matrix(ResultTable):
    """A DataFrame of estimates that prints with their standard errors.

    Attributes
    ----------
    std_err : DataFrame
        Their standard errors, laid out in the same way.
    """

    _metadata = [*ResultTable._metadata, "std_err", "_df_inference"]  # noqa: RUF012  pandas' protocol
    _error_heading = "standard errors"

    @classmethod
    def with_errors(
        cls,
        values: pd.DataFrame,
        errors: pd.DataFrame,
        df_inference: float | Array,
        title: str,
        *notes: str,
    ) -> Self:
        """Wrap the estimates and their standard errors.

        Parameters
        ----------
        values, errors : DataFrame
            With the same rows and columns.
        df_inference : float or array
            The degrees of freedom of t, or ``inf`` for z; for all cells, or for each, row by row.
        title : str
        *notes : str
            Paragraphs below the tables.

        Returns
        -------
        Matrix
            The rows and columns of ``values``, with ``errors`` as its ``std_err``.
        """
        table = cls.of(values, title, *notes)
        table.std_err, table._df_inference = errors, df_inference
        return table

    def _document(self) -> Summary:
        errors = self.std_err.rename_axis(self._error_heading)
        shown = [self] if errors.isna().all(axis=None) else [self, errors]
        return Summary(self.title, [*map(grid_of, shown), *paragraphs(*self.notes)])


class Elasticities(Matrix):
    """A `Matrix` of elasticities."""

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each cell of the matrix.

        Parameters
        ----------
        alpha : float
            One minus the level of the Wald intervals.

        Returns
        -------
        DataFrame
            ``changed category estimate std_err z pvalue lower upper``.
        """
        pairs = pd.MultiIndex.from_product([self.index, self.columns])
        frame = pairs.to_frame(index=False, name=["changed", "category"])
        values = {"estimate": self.to_numpy().ravel(), "std_err": self.std_err.to_numpy().ravel()}
        return _with_intervals(frame.assign(**values), alpha, self._df_inference)


class PosteriorMatrix(Matrix):
    """A `Matrix` of posterior means. Its ``std_err`` has their standard deviations."""

    _metadata = [*Matrix._metadata, "_draws", "_keys"]  # noqa: RUF012  pandas' protocol
    _error_heading = "posterior sds"

    @classmethod
    def _of_draws(
        cls, draws: Array, axes: tuple[pd.Index, pd.Index], keys: list[str], title: str, *notes: str
    ) -> Self:
        """From (rows, columns, D). ``keys`` name a row and a column in `summary_frame`."""
        found = posterior_columns(draws, 0.05)
        values, errors = (pd.DataFrame(found[name], *axes) for name in ("estimate", "std_err"))
        table = cls.with_errors(values, errors, np.inf, title, f"{MEANS}.", *notes)
        table._draws, table._keys = draws, tuple(keys)
        return table

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each cell of the matrix.

        Parameters
        ----------
        alpha : float
            One minus the level of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            The cell's row and column, then ``estimate std_err prob_above_0 lower upper``.
        """
        pairs = pd.MultiIndex.from_product([self.index, self.columns])
        columns = posterior_columns(self._draws.reshape(len(pairs), -1), alpha, 0)
        return pairs.to_frame(index=False, name=list(self._keys)).assign(**columns)


def settings_in_words(frame: pd.DataFrame, variables: list[str], unit: str = "") -> list[str]:
    """A heading for each row. Only the ends of a long frame are printed, so only they get one."""
    headings = [""] * len(frame)
    rows = range(len(frame))
    for row in {*rows[:MOST_ROWS], *rows[-MOST_ROWS:]}:
        values = [(name.strip("<>"), frame[name].iloc[row]) for name in variables[:6]]
        words = [f"{n} = {f'{v:.6g}' if isinstance(v, float) else v}" for n, v in values]
        headings[row] = ", ".join([f"{unit} {frame.index[row]}", *words] if unit else words)
    return headings


def long_frame(
    columns: dict[str, Array], categories: list[object], rows: pd.DataFrame
) -> pd.DataFrame:
    """Columns (J, n) as a row for each input row and category, after the rows' own columns."""
    taken = {"category", *columns}
    frame = rows.rename(columns=lambda name: f"{name}_" if name in taken else name)
    frame = frame.iloc[np.repeat(np.arange(len(rows)), len(categories))]
    labels = label_index(categories).take(np.tile(range(len(categories)), len(rows)))
    return frame.assign(category=labels.to_numpy(), **{k: v.T.ravel() for k, v in columns.items()})


def classification(counts: Array, labels: pd.Index) -> ResultTable:
    """A table of observed by most probable categories, with its share of right answers."""
    right, commonest = np.trace(counts) / counts.sum(), counts.sum(axis=1).max() / counts.sum()
    return ResultTable.of(
        pd.DataFrame(
            counts if (counts % 1).any() else counts.astype(np.int64),
            labels.rename("observed"),
            labels.rename("predicted"),
        ),
        "Classification table",
        f"Columns are the most probable category. It is right for {right:.1%} of the subjects; "
        f"always guessing the commonest is right for {commonest:.1%}.",
    )


def _with_intervals(frame: pd.DataFrame, alpha: float, df: float | Array) -> pd.DataFrame:
    """Add z, the p-value and the limits to a frame with estimates and standard errors."""
    found = wald_columns(frame["estimate"].to_numpy(), frame["std_err"].to_numpy(), alpha, df)
    return frame.drop(columns=["estimate", "std_err"]).assign(**found)


def read_which(which: str, scores: Any, outcomes: Sequence[Any]) -> Quantity:
    """The quantity for ``predict``, which also has utilities and classes."""
    check_option("which", which, (*QUANTITIES, "linear", "class"))
    return Quantity.read(which if which in QUANTITIES else "prob", scores, outcomes)


def prediction_frame(
    values: Array,
    which: str,
    index: pd.Index,
    columns: pd.Index,
    name: str,
    ordered: bool,
) -> pd.DataFrame | pd.Series:
    """What ``predict`` returns, from its values (columns, n); for classes, the probabilities."""
    if which == "class":
        codes = np.where(np.isnan(values[0]), -1, values.argmax(axis=0))
        return pd.Series(pd.Categorical.from_codes(codes, columns, ordered), index, name=name)
    if which == "mean":
        return pd.Series(values[0], index, name="mean")
    return pd.DataFrame(values.T, index, columns, copy=False)
