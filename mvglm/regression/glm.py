"""A regression model as a multivariate GLM, in the public parameters."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.labels import label_index
from mvglm.data.table import Table
from mvglm.errors import DataError, ModelError, is_whole
from mvglm.inference.estimates import Estimates
from mvglm.regression.predictor import RegressionPredictor
from mvglm.regression.scale import SCALE
from mvglm.regression.scored import ScoredSpec
from mvglm.regression.specification import RegressionSpec


class MatrixForm:
    """The response matrix, the design and the link of a regression."""

    def __init__(self, spec: RegressionSpec) -> None:
        self.spec = spec
        self.categories = label_index(spec.categories)
        self.equations = label_index(spec.equations)

    @cached_property
    def responses(self) -> pd.DataFrame:
        sample = self.spec.sample
        cells = sample.local_cells("The response matrix")
        positions, row = np.unique(cells.table.positions, return_inverse=True)
        counts = cells.counts_by(row, len(self.categories)).T
        counts = counts if (counts % 1).any() else counts.astype(np.int64)
        return pd.DataFrame(counts, sample.local_source("").index[positions], self.categories)

    def _rows(self, rows: Any = slice(None)) -> Table:
        table = self.spec.sample.local_cells("The design matrix").table
        return table.whole().take(np.unique(table.positions)[rows])

    def _row(self, row: int) -> Table:
        n_rows = len(self.responses)
        if not is_whole(row) or not -n_rows <= row < n_rows:
            raise ModelError(f"row={row!r} must be a position among the {n_rows:,} rows of endog.")
        return self._rows([row])

    def covariates(self) -> pd.DataFrame:
        design = self.spec.encoder.location.design
        return pd.DataFrame(design.matrix(self._rows()).T, self.responses.index, design.names)

    def block_design(self, row: int) -> pd.DataFrame:
        if isinstance(self.spec, ScoredSpec):
            raise ModelError(
                "The scores multiply the slopes, so no design matrix gives the predictors. "
                "Use predict(params, which='linear')."
            )
        spec, design = self.spec, self.spec.encoder.location.design
        x = dict(zip(design.names, design.matrix(self._row(row))[:, 0], strict=True))
        spans, columns = spec.spans, {}
        for name in spec.fixed_part.parameters.names:
            if name.equation != SCALE:
                times = spans if name.equation is None else self.equations.isin([name.equation])
                sign = 1 if name.term is None else spec.sign
                columns[name.label] = times * (x[name.column] * sign) + 0.0  # no negative zeros
        return pd.DataFrame(columns, self.equations)

    def moments(self, params: Any, row: int) -> tuple[pd.Series, pd.DataFrame]:
        predictor = RegressionPredictor.of(Estimates.given(self.spec, params))
        p = predictor.probabilities(self._row(row))[:, 0]
        n, labels = self.responses.iloc[row].sum(), self.categories
        covariance = n * (np.diag(p) - np.outer(p, p))
        return pd.Series(n * p, labels), pd.DataFrame(covariance, labels, labels)

    @np.errstate(all="ignore")
    def link(self, probabilities: Any) -> pd.Series | pd.DataFrame:
        p = self._read("probabilities", probabilities, self.categories)
        if (p < 0).any() or not np.allclose(p.sum(axis=0), 1):
            raise DataError("The probabilities must not be negative, and must add up to 1.")
        eta = self.spec.contrasts @ self.spec.kernel.ratio.predictors(p[self.spec.modelled])
        return _like(probabilities, eta, self.equations)

    @np.errstate(all="ignore")
    def inverse_link(self, predictors: Any) -> pd.Series | pd.DataFrame:
        public = self._read("predictors", predictors, self.equations)
        eta = np.linalg.solve(self.spec.contrasts, public)
        p = np.zeros((len(self.categories), eta.shape[1]))
        p[self.spec.modelled] = np.exp(self.spec.kernel.ratio.log_probabilities(eta, None))
        if (np.isnan(p).any(axis=0) & np.isfinite(eta).all(axis=0)).any():
            raise DataError("The predictors of a cumulative model must increase.")
        return _like(predictors, p, self.categories)

    @staticmethod
    def _read(what: str, values: Any, labels: pd.Index) -> Array:
        named = values.keys() if isinstance(values, pd.Series | pd.DataFrame) else ()
        if set(named) == set(labels) and labels.inferred_type == "string":
            values = values[labels]
        array = np.atleast_2d(np.asarray(values, float)).T
        if array.ndim != 2 or len(array) != len(labels):
            raise DataError(
                f"Give {len(labels)} {what} in a row, for {', '.join(map(str, labels))}."
            )
        return array


def _like(given: Any, values: Array, labels: pd.Index) -> pd.Series | pd.DataFrame:
    if np.ndim(given) < 2:
        return pd.Series(values[:, 0], labels)
    return pd.DataFrame(values.T, given.index if isinstance(given, pd.DataFrame) else None, labels)
