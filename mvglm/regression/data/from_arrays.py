"""``Model(endog, exog)``: arrays as a frame and a formula, so that there is one way in."""

from typing import Any

import numpy as np
import pandas as pd

from mvglm.data.formula import Formula
from mvglm.data.source import FrameSource, as_frame, library_of
from mvglm.errors import DataError, ModelError


def _numbered(frame: pd.DataFrame, stem: str) -> pd.DataFrame:
    return frame.set_axis([f"{stem}{i + 1}" for i in range(frame.shape[1])], axis=1)


def as_columns(values: Any, stem: str) -> tuple[pd.DataFrame, bool]:
    """A frame of the values, and whether its names had to be made up from ``stem``."""
    if hasattr(values, "dask"):
        raise DataError("Dask data need a formula: call .from_formula('y ~ x', frame).")
    library = library_of(values)
    if library == "pyarrow":
        values = values.to_pandas()
    if isinstance(values, pd.DataFrame) or hasattr(values, "get_columns"):
        frame = as_frame(values)
        unnamed = list(frame.columns) == list(range(frame.shape[1]))
    elif isinstance(values, pd.Series | pd.Categorical | pd.CategoricalIndex):
        frame = pd.Series(values).to_frame()
        unnamed = getattr(values, "name", None) is None
    elif library == "polars" and hasattr(values, "to_frame"):  # as an array, an Enum has no order
        frame, unnamed = as_frame(values.to_frame()), not values.name
    elif np.ndim(values) in (1, 2):
        frame, unnamed = pd.DataFrame(values).infer_objects(), True
        if hasattr(values, "design_info"):
            frame.columns, unnamed = values.design_info.column_names, False
    else:
        raise DataError(f"Arrays must have one or two dimensions, not {np.ndim(values)}.")
    return _numbered(frame, stem) if unnamed else frame.rename(columns=str), unnamed


def _ones(frame: pd.DataFrame) -> int | None:
    """The position of the first column of ones."""
    first = frame.iloc[:1].to_numpy(object).ravel()
    candidates = (i for i, value in enumerate(first) if value is not pd.NA and value == 1)
    return next((i for i in candidates if frame.iloc[:, i].eq(1).all()), None)


def source_of_arrays(endog: Any, exog: Any) -> tuple[FrameSource, Formula, int | None]:
    """The data, their formula, and where ``exog`` had a column of ones, which is the intercept."""
    if isinstance(endog, str):
        raise ModelError(f"For a formula, call .from_formula({endog!r}, data).")
    response = as_columns(endog, "y")[0]
    if list(response.columns) == ["y1"]:
        response.columns = ["y"]
    covariates, unnamed = (response.iloc[:, :0], True) if exog is None else as_columns(exog, "x")
    if len(covariates) != len(response):
        raise DataError(f"endog has {len(response):,} rows and exog {len(covariates):,}.")
    constant = _ones(covariates)
    if constant is not None:
        covariates = covariates.drop(columns=covariates.columns[constant])
        if unnamed:
            covariates = _numbered(covariates, "x")
    indexed = [isinstance(part, pd.Series | pd.DataFrame) for part in (endog, exog)]
    if not indexed[1]:
        covariates = covariates.set_axis(response.index)
    source = FrameSource(covariates)
    for name, column in response.items():
        if name in covariates.columns:
            raise DataError(f"{name!r} is in both endog and exog. Take it out of exog.")
        source.add(str(name), column if indexed[0] else column.set_axis(source.index))
    terms = ((), *((name,) for name in covariates.columns))
    return source, Formula(tuple(response.columns), terms), constant


def frame_of_array(values: Any, names: list[str], constant: int | None) -> pd.DataFrame:
    """New rows for a model of arrays, with or without the column of ones."""
    array = np.asarray(values)
    width = len(names) + (constant is not None)
    if array.ndim == 1:
        array = array[:, None] if len(names) == 1 and len(array) != width else array[None]
    if array.ndim == 2 and constant is not None and array.shape[1] == width:
        array = np.delete(array, constant, axis=1)
    if array.ndim != 2 or array.shape[1] != len(names):
        raise DataError(f"The new data have shape {np.shape(values)}; exog had {width} columns.")
    return pd.DataFrame(array, columns=names).infer_objects()
