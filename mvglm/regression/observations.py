"""A regression fit row by row: residuals, new responses and the classification table."""

import numpy as np
import pandas as pd
from scipy import special

from mvglm.arrays import Array
from mvglm.base.frames import classification
from mvglm.data.labels import label_index
from mvglm.data.screening import whole_numbers
from mvglm.errors import check_option
from mvglm.inference.estimates import Estimates
from mvglm.regression.predictor import RegressionPredictor
from mvglm.regression.specification import RegressionSpec
from mvglm.report.tables import ResultTable


class Observations:
    """The rows of the data that entered a fit."""

    fitted_label = "Fitted mean category (the first is 1)"

    def __init__(self, estimates: Estimates[RegressionSpec], purpose: str) -> None:
        spec = estimates.spec
        self.spec, self.cells = spec, spec.sample.local_cells(purpose)
        self.index = spec.sample.local_source(purpose).index
        self.columns = label_index(spec.categories)
        self.positions, first, self.row_of_cell = np.unique(
            self.cells.table.positions, return_index=True, return_inverse=True
        )
        self.counts = self.cells.counts_by(self.row_of_cell, len(self.columns))
        self.p = RegressionPredictor.of(estimates).fitted(self.cells.table.take(first))

    def _on_all_rows(self, values: Array, fill: float = np.nan) -> Array:
        out = np.full((len(self.index), *values.shape[1:]), fill)
        out[self.positions] = values
        return out

    @np.errstate(divide="ignore", invalid="ignore")
    def residuals(self, kind: str, rng: np.random.Generator) -> pd.Series | pd.DataFrame:
        check_option("kind", kind, ("quantile", "pearson", "response", "deviance"))
        if kind == "quantile":
            values, cell = self.quantile_residuals(rng)
            return pd.Series(values, self.index[self.cells.table.positions[cell]], name=kind)
        # A frequency weight repeats a row; it does not make the row's residual larger.
        sample, counts = self.spec.sample, self.counts
        if "freq_weights" in sample.roles:
            repeats = self.cells.table.whole().take(self.positions)
            counts = counts / repeats.numbers(sample.roles["freq_weights"])
        expected = self.p * counts.sum(axis=0)
        if kind == "deviance":
            values = np.sqrt(np.abs(2 * special.rel_entr(counts, expected).sum(axis=0)))
            return pd.Series(self._on_all_rows(values), self.index, name=kind)
        values = counts - expected
        if kind == "pearson":
            values = np.where(values == 0, 0.0, values / np.sqrt(expected))
        return pd.DataFrame(self._on_all_rows(values.T), self.index, self.columns)

    def shares(self) -> Array:
        """The probabilities below each cell's category, of it, and above it: (3, cells)."""
        at = self.cells.y, self.row_of_cell
        below = np.cumsum(np.vstack([0 * self.p[:1], self.p[:-1]]), axis=0)[at]
        above = np.cumsum(np.vstack([0 * self.p[:1], self.p[:0:-1]]), axis=0)[::-1][at]
        return np.array([below, self.p[at], above])

    def fitted(self) -> Array:
        """Each cell's mean."""
        return (np.arange(1, len(self.p) + 1) @ self.p)[self.row_of_cell]

    def quantile_residuals(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """One for each subject, standard normal if the model is right; and each one's cell."""
        repeats = whole_numbers(self.cells.frequencies, "A residual for each subject")
        cell = np.repeat(np.arange(len(self.cells)), repeats)
        (below, own, above), share = self.shares()[:, cell], rng.uniform(size=len(cell))
        below, above = below + share * own, above + (1 - share) * own
        return np.copysign(special.ndtri(np.minimum(below, above)), below - above), cell

    def simulate(self, rng: np.random.Generator) -> pd.Series | pd.DataFrame:
        sample = self.spec.sample
        drawn = rng.multinomial(
            whole_numbers(self.counts.sum(axis=0), "simulate()"), (self.p / self.p.sum(axis=0)).T
        )
        if sample.response.is_counts or "freq_weights" in sample.roles:
            return pd.DataFrame(self._on_all_rows(drawn, 0), self.index, self.columns)
        codes = self._on_all_rows(drawn.argmax(axis=1), -1)
        labels = pd.Categorical.from_codes(codes, self.columns, self.spec.family.ordinal)
        return pd.Series(labels, self.index, name=self.spec.response_name)

    def classification_table(self) -> ResultTable:
        size = len(self.columns)
        places = self.cells.y * np.int64(size) + self.p.argmax(axis=0)[self.row_of_cell]
        table = np.bincount(places, self.cells.weights, size * size).reshape(size, size)
        return classification(table, self.columns)
