"""A regression's predictions as frames, for new data in any form."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.base.frames import long_frame, prediction_frame, read_which
from mvglm.data.design import Factors
from mvglm.data.labels import label_index
from mvglm.data.source import FrameSource, as_frame
from mvglm.data.table import Table
from mvglm.errors import DataError, ModelError, issue
from mvglm.inference.estimates import Estimates
from mvglm.inference.predictor import (
    Intervals,
    posterior_means,
    predictions_with_intervals,
)
from mvglm.inference.quantities import Quantity
from mvglm.regression.predictor import RegressionPredictor, Subjects
from mvglm.regression.specification import RegressionSpec


def new_rows(
    factors: Factors, offset_name: str | None, newdata: Any, offset: Any, ids: Sequence[str] = ()
) -> tuple[Table, pd.Index]:
    """The model's variables and any ``ids`` in new data, and its index."""
    source = FrameSource(as_frame(newdata, "newdata"))
    if offset is not None:
        if offset_name is None:
            raise ModelError("The model was fitted without an offset, so predictions take none.")
        if isinstance(offset, float | int):
            offset = np.full(len(source.index), float(offset))
        name = source.column_for("offset", offset)
        source = FrameSource(source.frame, {offset_name: source.table([name])[name]})
    elif offset_name == "<offset>" and offset_name not in source.names:
        raise ModelError("The model's offset was an array. Pass offset= for the new rows too.")
    return factors.read_new(source, [*filter(None, [offset_name]), *ids]), source.index


def rows_of(spec: RegressionSpec, newdata: Any, offset: Any) -> tuple[Table, pd.Index]:
    """The rows to predict for, and their index."""
    sample = spec.sample
    if newdata is not None:
        return new_rows(sample.factors, sample.offset, newdata, offset, sample.given_ids)
    if offset is not None:
        raise ModelError("offset= goes with newdata. Pass the data too.")
    purpose = "Predicting without new data"
    return sample.local_cells(purpose).table.whole(), sample.local_source(purpose).index


def predict(
    estimates: Estimates[RegressionSpec], newdata: Any, which: str, scores: Any, offset: Any
) -> Any:
    """What `RegressionResults.predict` returns."""
    spec = estimates.spec
    request = _Request(spec, which, scores, strict=newdata is not None)
    lazy = spec.sample.source.lazy_rows() if newdata is None else newdata
    if hasattr(lazy, "map_partitions"):
        return _predict_lazily(estimates, lazy, request, offset)
    table, index = rows_of(spec, newdata, offset)
    return request.answer(RegressionPredictor.of(estimates), table, index, estimates)


class _Request:
    """What to predict, and its labels. It holds no data."""

    def __init__(self, spec: RegressionSpec, which: str, scores: Any, strict: bool) -> None:
        self.quantity = read_which(which, scores, spec.categories)
        self.which, self.strict, self.contrasts = which, strict, spec.contrasts
        self.columns = label_index(spec.equations if which == "linear" else spec.categories)
        self.name, self.ordered = spec.response_name, spec.family.ordinal

    def answer(
        self,
        predictor: RegressionPredictor,
        table: Table,
        index: pd.Index,
        estimates: Estimates[RegressionSpec] | None = None,
    ) -> pd.DataFrame | pd.Series:
        if self.which == "linear":
            values = predictor.linear(table, self.contrasts, estimates, self.strict)
        elif predictor.draws is not None and not self.quantity.is_linear:
            values = posterior_means(predictor, Subjects.of(table, self.strict), self.quantity)
        else:
            values = self.quantity.for_prediction(predictor.probabilities(table, self.strict))
        issue(predictor.cautions())
        return self.frame(values, index)

    def frame(self, values: Array, index: pd.Index) -> pd.DataFrame | pd.Series:
        return prediction_frame(values, self.which, index, self.columns, self.name, self.ordered)


def _predict_lazily(
    estimates: Estimates[RegressionSpec], frame: Any, request: _Request, offset: Any
) -> Any:
    if request.which == "linear" and estimates.optimum.unbounded.shape[1]:
        raise ModelError("Infinite linear predictors are not computed lazily. Pass a pandas frame.")
    if hasattr(offset, "map_partitions"):
        frame, offset = frame.assign(**{"<offset>": offset}), "<offset>"
    elif np.ndim(offset) and not isinstance(offset, pd.Series):
        raise DataError(
            "With a Dask DataFrame, offset must be a column name, a Series or a number: the "
            "partitions cannot be matched to an array."
        )
    predictor = RegressionPredictor.of(estimates, portable=True)
    factors, ids = estimates.spec.sample.factors, estimates.spec.sample.given_ids

    # This goes to the workers, so it must not refer to the estimates, which hold the data.
    def predict_partition(partition: pd.DataFrame) -> pd.DataFrame | pd.Series:
        table, index = new_rows(factors, predictor.encoder.offset, partition, offset, ids)
        return request.answer(replace(predictor, failures=Counter()), table, index)

    meta = request.frame(np.empty((len(request.columns), 0)), frame._meta.index)
    return frame.map_partitions(predict_partition, meta=meta)


class RowIntervals:
    """Probabilities and standard errors at some rows, computed once for each kind."""

    def __init__(self, estimates: Estimates[RegressionSpec], newdata: Any, offset: Any) -> None:
        spec = estimates.spec
        self.estimates, self.spec, self.strict = estimates, spec, newdata is not None
        self.table, self.index = rows_of(spec, newdata, offset)
        self.found: dict[Quantity, Intervals] = {}

    def compute(self, quantity: Quantity) -> Intervals:
        if quantity not in self.found:
            predictor, units = (
                RegressionPredictor.of(self.estimates),
                Subjects.of(self.table, self.strict),
            )
            self.found[quantity] = predictions_with_intervals(
                predictor, self.estimates, units, quantity
            )
            issue(predictor.cautions())
        return self.found[quantity]

    def frame(self, quantity: Quantity, alpha: float) -> pd.DataFrame:
        rows = self.table.frame(
            [*self.spec.sample.variables, *self.spec.sample.given_ids]
        ).set_axis(self.index)
        columns = self.compute(quantity)(alpha)
        return long_frame(columns, quantity.labels(self.spec.categories), rows)
