"""Over which subjects a regression's predictions are averaged."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mvglm.core.parts import InMemory, Parts
from mvglm.data.screening import weight_column
from mvglm.data.source import FrameSource, as_frame
from mvglm.data.table import Table
from mvglm.errors import DataError
from mvglm.inference.averages import Population, Setting
from mvglm.inference.estimates import Estimates
from mvglm.inference.quantities import Quantity
from mvglm.regression.changes import changes_of
from mvglm.regression.data.cells import Cells
from mvglm.regression.predictions import new_rows
from mvglm.regression.predictor import RegressionPredictor, Subjects
from mvglm.regression.specification import RegressionSpec


def population_of(
    estimates: Estimates[RegressionSpec],
    quantity: Quantity,
    settings: list[Setting],
    over: list[str],
    weights: Any = None,
    newdata: Any = None,
) -> Population[Subjects]:
    """The subjects of the fit or of ``newdata``; just one, if the settings leave nothing open."""
    spec, variables, words = estimates.spec, estimates.spec.variables, "the subjects of the fit"
    cells: Parts[Cells]
    if newdata is not None:
        cells, words = _new_cells(spec, newdata, settings[0], over, weights), "the new data"
    elif len(settings[0]) == len(variables.names) > 0 and not over:
        cells = _cells(variables.table(variables.grid(settings[0])), np.ones(1))
    else:
        cells = _fitted_cells(spec, over, weights)
    predictor = RegressionPredictor.of(estimates, portable=not cells.in_memory)
    changes = partial(changes_of, predictor, quantity, variables.steps, variables.sloped)
    size = min(predictor.encoder.rows_per_block, 8192)  # the derivatives must stay in the cache
    size = int(np.clip(2**21 // len(spec.modelled) ** 2, 256, size)) if size > 256 else size
    names = list(dict.fromkeys([*predictor.variables, *over]))
    parts = cells.with_threads(False).expand(partial(_subjects, names, size, newdata is not None))
    return Population(parts, changes, predictor, quantity.labels(spec.categories), over, words)


def _subjects(names: list[str], size: int, strict: bool, cells: Cells) -> Iterator[Subjects]:
    table = cells.table
    columns = {name: table.columns[name] for name in names}
    used = replace(cells, table=Table(columns, table.full_length, table.rows, table.derived))
    return (Subjects(piece.table, piece.weights, strict) for piece in used.pieces(size))


def _cells(table: Table, weights: np.ndarray) -> Parts[Cells]:
    return InMemory([Cells(table, np.zeros(len(table), int), weights, weights)])


def _read_weights(table: Table, name: str) -> np.ndarray:
    values = weight_column(table, name, "weights")
    if np.isnan(values).any():
        raise DataError("weights= has missing values in rows that are averaged over. Fill them in.")
    return values


def _fitted_cells(spec: RegressionSpec, over: list[str], weights: Any) -> Parts[Cells]:
    sample = spec.sample
    if weights is None:
        return spec.pooled if {*over} <= {*sample.keys} else sample.cells_with(over, "over=")
    name = weights if isinstance(weights, str) else "<weights>"
    if isinstance(weights, str):
        sample.source.require(name, "weights=")
        cells = sample.cells_with([*over, name], "over=")
    else:
        column = {name: sample.local_source("weights= as an array").aligned("weights", weights)}
        cells = sample.cells_with(over, "over=")
        cells = cells.expand(lambda part: [replace(part, table=part.table.joined(column))])
    # Naming the fit's own frequencies must not square them.
    repeated = name != sample.roles.get("freq_weights")

    def reweighted(part: Cells) -> list[Cells]:
        values = _read_weights(part.table, name)
        return [replace(part, weights=part.frequencies * values if repeated else values)]

    return cells.expand(reweighted)


def _new_cells(
    spec: RegressionSpec, newdata: Any, setting: Setting, over: list[str], weights: Any
) -> Parts[Cells]:
    """Their complete rows. They need no column that is to be set, and count once by default."""
    sample, frame = spec.sample, as_frame(newdata, "newdata")
    source = FrameSource(frame)
    frame = frame.assign(
        **{name: value for name, value in setting.items() if name not in source.names}
    )
    table = new_rows(sample.factors, sample.offset, frame, None)[0]
    extra = [source.require(name, "over=") for name in over if name not in table]
    roles = [sample.roles.get(role) for role in ("freq_weights", "weights")]
    if weights is None and (own := [name for name in roles if name in source.names]):
        raise DataError(
            f"The new data have the fit's column {own[0]!r}. To weight the average by it, pass "
            f"weights={own[0]!r}; otherwise drop it."
        )
    name = None if weights is None else source.column_for("weights", weights)
    table = table.joined(source.table(filter(None, [*extra, name])).columns)
    table = table.take(sample.needs.complete(table))
    if not len(table):
        raise DataError("No row of the new data has all of the model's variables.")
    return _cells(table, np.ones(len(table)) if name is None else _read_weights(table, name))
