"""The observed proportions that go with a plot of a regression's probabilities."""

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.data.table import as_labels
from mvglm.inference.variables import Variable
from mvglm.regression.data.cells import Cells
from mvglm.regression.data.sample import RegressionSample
from mvglm.report.plots.binning import N_BINS, bin_of, bin_sums, groups_of_bins, panel_values
from mvglm.report.plots.curves import Observed

Axis = tuple[Variable, list[Any]]  # a variable, and the values at which it is drawn


def usual_values(sample: RegressionSample, variable: Variable) -> list[Any]:
    """A factor's levels, or a few values of a number."""
    if variable.levels is not None:
        return variable.levels
    sums = sample.cells.total(partial(_bin_sums, variable))
    return panel_values(sums, variable.low, variable.high)


def _bin_sums(variable: Variable, cells: Cells) -> Array:
    cells = cells.take(cells.table.complete([variable.name]))  # a term may fill the gaps
    return bin_sums(cells.table.numbers(variable.name), cells.weights, variable.low, variable.high)


def observed_proportions(
    sample: RegressionSample, x: Axis, by: list[Axis], fixed: Mapping[str, Any]
) -> list[Observed]:
    """For each panel, among the subjects who have the ``fixed`` levels."""
    count, found = len(sample.categories), []
    n_bins = N_BINS if x[0].levels is None else len(x[1])
    groups = np.tile(np.arange(n_bins), (prod(len(values) for _, values in by), 1))
    tally_in = partial(_tally, x, by, dict(fixed))
    if x[0].levels is None:  # merged first, as there may be as many categories as subjects
        subjects = sample.cells.total(partial(tally_in, groups, 0))[..., -1]
        groups = np.array([groups_of_bins(panel) for panel in subjects])
    for tally in sample.cells.total(partial(tally_in, groups, count)):
        tally = tally[tally[:, -1] > 0].T
        weights = tally[:count].sum(axis=0)
        found.append(Observed(tally[-2] / weights, tally[:count] / weights, tally[-1]))
    return found


def _tally(
    x: Axis, by: list[Axis], fixed: dict[str, Any], groups: Array, count: int, cells: Cells
) -> Array:
    """By panel and group of bins: any categories' weights, the weighted sum of x, the subjects."""
    variable, values = x
    cells = cells.take(cells.table.complete([axis[0].name for axis in (x, *by)]))
    if variable.levels is None:
        place = cells.table.numbers(variable.name)
        bins = bin_of(place, values[0], values[-1])
        kept = (place >= values[0]) & (place <= values[-1])
    else:
        bins = _level_codes(cells, variable.name, values)
        place, kept = bins, bins >= 0
    panel, width = np.zeros(len(cells), np.intp), groups.max() + 1
    for axis in by:
        kept &= (place_in_axis := _panel_of(cells, *axis)) >= 0
        panel = panel * len(axis[1]) + place_in_axis
    for name, level in fixed.items():
        kept &= _level_codes(cells, name, [level]) == 0
    key, size = panel[kept] * width + groups[panel[kept], bins[kept]], len(groups) * width
    weights = cells.weights[kept]
    by_category: Array = np.empty(0)
    if count:
        by_category = np.bincount(key * count + cells.y[kept], weights, size * count)
    sums = [np.bincount(key, w, size) for w in (weights * place[kept], cells.frequencies[kept])]
    return np.column_stack([by_category.reshape(size, count), *sums]).reshape(-1, width, count + 2)


def _level_codes(cells: Cells, name: str, levels: list[Any]) -> Array:
    return as_labels(cells.table[name]).codes_in(levels).astype(np.intp)


def _panel_of(cells: Cells, variable: Variable, values: list[Any]) -> Array:
    """A subject's own level, or the nearest value of a number."""
    if variable.levels is not None:
        return _level_codes(cells, variable.name, values)
    order = np.argsort(values)
    ascending = np.asarray(values, float)[order]
    borders = (ascending[:-1] + ascending[1:]) / 2
    return order[np.searchsorted(borders, cells.table.numbers(variable.name))]
