"""Over which subjects a regression's predictions are averaged."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.core.parts import InMemory, Parts
from mvglm.data.labels import column_names
from mvglm.data.screening import weight_column
from mvglm.data.source import FrameSource, as_frame
from mvglm.data.table import Table
from mvglm.errors import DataError, listing
from mvglm.inference.averages import Population, Setting
from mvglm.inference.estimates import Estimates
from mvglm.inference.quantities import Quantity
from mvglm.regression.changes import changes_of
from mvglm.regression.data.cells import Cells
from mvglm.regression.data.sample import RegressionSample
from mvglm.regression.predictions import new_rows
from mvglm.regression.predictor import RegressionPredictor, Subjects
from mvglm.regression.specification import RegressionSpec


def population_of(
    estimates: Estimates[RegressionSpec],
    quantity: Quantity,
    settings: list[Setting],
    over: Any,
    weights: Any = None,
    newdata: Any = None,
) -> Population[Subjects]:
    """The subjects of the fit or of ``newdata``; just one, if the settings leave nothing open."""
    estimates, cells, over, words, is_sample = averaged_over(
        estimates, settings, over, weights, newdata
    )
    spec, variables = estimates.spec, estimates.spec.variables
    predictor = RegressionPredictor.of(estimates, portable=not cells.in_memory)
    changes = partial(changes_of, predictor, quantity, variables.steps, variables.sloped)
    cached = max(2**21 // len(spec.modelled) ** 2, 256)  # the derivatives must stay in the cache
    size = min(predictor.encoder.rows_per_block, 8192, cached)
    names = list(dict.fromkeys([*predictor.variables, *over]))
    parts = cells.with_threads(False).expand(partial(_subjects, names, size, newdata is not None))
    labels = quantity.labels(spec.categories)
    return Population(parts, changes, predictor, labels, over, words, is_sample)


def averaged_over(
    estimates: Estimates[Any], settings: list[Setting], asked: Any, weights: Any, newdata: Any
) -> tuple[Estimates[Any], Parts[Cells], list[str], str, bool]:
    """The fit to ask, the cells, their groups' columns, who they are, and if they are its own."""
    spec, variables, words = estimates.spec, estimates.spec.variables, "the subjects of the fit"
    cells: Parts[Cells]
    (over, given), is_sample = _read_over(asked, variables.names), False
    if newdata is not None:
        cells, words = _new_cells(spec, newdata, settings[0], over, given, weights), "the new data"
    elif len(settings[0]) == len(variables.names) > 0 and not (over or spec.sample.given_ids):
        cells = _cells(variables.table(variables.grid(settings[0])), np.ones(1))
    elif estimates.imputations:
        return averaged_over(estimates.imputations[0], settings, asked, weights, None)
    else:
        cells, is_sample = _fitted_cells(spec, over, given, weights), True
    return estimates, cells, over, words, is_sample


def _read_over(over: Any, taken: list[str]) -> tuple[list[str], dict[str, pd.Series]]:
    """The names of the groups' columns, and those among them that come as values."""
    names, given = [], {}
    for one in over if isinstance(over, list | tuple) else [over]:
        if isinstance(one, pd.Series):
            name = f"{one.name} group" if one.name in taken else one.name or "group"
            given[f"<{name}>"], one = one, f"<{name}>"
        names += column_names("over", one)
    return names, given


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


def _fitted_cells(
    spec: RegressionSpec, over: list[str], given: dict[str, Any], weights: Any
) -> Parts[Cells]:
    sample, name = spec.sample, weights if isinstance(weights, str) else "<weights>"
    named = [one for one in over if one not in given]
    if weights is None and {*over} <= {*sample.keys} and sample.design is None:
        return spec.pooled
    if isinstance(weights, str):
        named.append(sample.source.require(name, "weights="))
    elif weights is not None:
        given = given | {name: weights}
    cells = sample.cells_with(named, "over=")
    if given:
        source = sample.local_source("over= or weights= as values, and not as a column's name,")
        columns = {key: source.aligned(key.strip("<>"), values) for key, values in given.items()}
        cells = cells.expand(lambda part: [replace(part, table=part.table.joined(columns))])
    if weights is None:
        return cells
    # Giving the fit's own frequencies must not square them.
    own = cells.total(partial(_are_frequencies, name), operator.and_)

    def reweighted(part: Cells) -> list[Cells]:
        values = 1.0 if own else _read_weights(part.table, name)
        return [replace(part, weights=part.frequencies * values)]

    return cells.expand(reweighted)


def _are_frequencies(name: str, cells: Cells) -> bool:
    rows = cells.table.positions
    return np.allclose(
        _read_weights(cells.table, name), np.bincount(rows, cells.frequencies)[rows], atol=0
    )


def _new_cells(
    spec: RegressionSpec,
    newdata: Any,
    setting: Setting,
    over: list[str],
    given: dict[str, Any],
    weights: Any,
) -> Parts[Cells]:
    """Their complete rows. They need no column that is to be set, and count once by default."""
    sample, frame = spec.sample, as_frame(newdata, "newdata")
    source = FrameSource(frame)
    frame = frame.assign(**{name: value for name, value in setting.items() if name not in over})
    table = new_rows(sample.factors, sample.offset, frame, None, sample.given_ids)[0]
    for key, values in given.items():
        source.add(key, values)
    extra = [source.require(name, "over=") for name in over if name not in table]
    if weights is None:
        _refuse_unnamed_weights(sample, source)
    name = None if weights is None else source.column_for("weights", weights)
    table = table.joined(source.table(filter(None, [*extra, name])).columns)
    table = table.take(sample.needs.complete(table))
    if not len(table):
        raise DataError("No row of the new data has all of the model's variables.")
    return _cells(table, np.ones(len(table)) if name is None else _read_weights(table, name))


def _refuse_unnamed_weights(sample: RegressionSample, source: FrameSource) -> None:
    """New rows that have the fit's weights or counts may or may not be meant to count once."""
    roles = [sample.roles.get(role) for role in ("freq_weights", "weights")]
    counts = sample.response.variables if sample.response.is_counts else []
    if own := [name for name in roles if name in source.names]:
        raise DataError(
            f"The new data have the fit's column {own[0]!r}. To weight the average by it, pass "
            f"weights={own[0]!r}; otherwise drop it."
        )
    if counts and {*counts} <= {*source.names}:
        raise DataError(
            f"The new data have the counts {listing(counts)}. To weight the average by them, pass "
            "their sum in each row as weights=; otherwise drop them."
        )
