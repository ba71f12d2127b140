"""Predictions that stay in the partitions of a Dask DataFrame."""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

import pandas as pd

from mvglm.choice.data.sets import alternatives_in, with_whole_sets
from mvglm.choice.predictor import Market, SetPredictor, market_of, require_columns
from mvglm.data.opening import open_source
from mvglm.data.source import FrameSource
from mvglm.data.table import Table
from mvglm.errors import issue


def predict_lazily(
    predictor: SetPredictor,
    newdata: Any,
    like: Mapping[Any, Any] | None,
    answer: Callable[[SetPredictor, Market], Any],
) -> Any:
    """``answer`` for each partition of new data, or of the fit's. It must hold no data."""
    sample, is_new = predictor.spec.sample, newdata is not None
    if is_new:
        require_columns(sample, source := open_source(newdata))
        given = with_whole_sets(source.read(sample.new_columns(source)), sample.case)
    else:
        given = sample.tables()
    predictor = predictor.beside(given)
    spec = predictor.spec

    def read(table: Table) -> list[Table]:
        rows = pd.DataFrame(index=pd.RangeIndex(len(table)))
        return [spec.sample.read_new(FrameSource(rows, table.columns))]

    tables: Any = given.expand(read)
    used = alternatives_in(tables, sample.alt).used()

    def predict(table: Table) -> Any:
        own = copy(predictor)
        own.failures = Counter()
        frame = answer(own, market_of(spec, table, used, like, is_new))
        issue(own.cautions("Predictions for {}"))
        return frame

    return tables.lazy_frame(predict)
