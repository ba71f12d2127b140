"""A regression's probabilities against a variable."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mvglm.arrays import Array
from mvglm.data.labels import column_names, find_label, find_labels
from mvglm.errors import ModelError, check_alpha, check_option, issue, listing
from mvglm.inference.averages import read_settings
from mvglm.inference.capabilities import Need, require
from mvglm.inference.contrasts import Scale
from mvglm.inference.estimates import Estimates
from mvglm.inference.predictor import predictions_with_intervals
from mvglm.inference.quantities import Quantity
from mvglm.inference.sampled_averages import with_covariance
from mvglm.inference.variables import Variable
from mvglm.regression.plots.observed import Axis, observed_proportions, usual_values
from mvglm.regression.population import population_of
from mvglm.regression.predictor import RegressionPredictor, Subjects
from mvglm.regression.specification import RegressionSpec
from mvglm.report.digits import level
from mvglm.report.plots.curves import (
    Chart,
    Observed,
    Panel,
    check_panels,
    draw,
    read_scale,
    with_only,
)
from mvglm.report.plots.style import setting, shown_name

_POINTS = 201
_AVERAGED_POINTS = 41  # each is a pass over the rows
_FEWEST = 20  # subjects in a panel


@dataclass(frozen=True)
class Options:
    """Those of `RegressionResults.plot_probabilities`."""

    kind: str = "prob"
    which: str = "prob"
    scores: Any = None
    categories: Any = None
    scale: str = "linear"
    average: bool = False
    observed: bool = True
    alpha: float | None = 0.05


def plot(
    estimates: Estimates[RegressionSpec], x: str, by: Any, at: Any, options: Options, ax: Any
) -> Figure:
    """See `RegressionResults.plot_probabilities`."""
    quantity = _read_quantity(estimates.spec, options)
    predict = _averaged if options.average else _predict
    return plot_of(estimates, quantity, predict, x, by, at, options, ax)


def plot_of(
    estimates: Estimates[RegressionSpec],
    quantity: Quantity,
    predict: Callable[[Any, dict[str, Any], Any, float], dict[str, Array]],
    x: str,
    by: Any,
    at: Any,
    options: Options,
    ax: Any,
) -> Figure:
    """For any quantity, whose estimates and limits on a grid ``predict`` gives."""
    spec, stacked = estimates.spec, options.kind == "stacked"
    alpha = None if stacked or estimates.covariance.is_absent else options.alpha
    if alpha is not None:
        check_alpha(alpha)
    if estimates.imputations:  # imputed values were not observed
        options = replace(options, observed=False)
    if options.observed:
        instead = "Or pass observed=False, and for a number its range in at=."
        require(estimates, Need.ROWS, f"Drawing the observed {quantity.plural}", instead)
    points = _AVERAGED_POINTS if options.average else _POINTS
    along, across, fixed = _read_settings(spec, x, column_names("by", by), at, points)
    grid = {variable.name: values for variable, values in (*across, along)} | fixed
    columns = predict(estimates, grid, quantity, alpha or 0.05)
    named = ([setting(variable.name, value) for value in values] for variable, values in across)
    titles = [", ".join(settings) for settings in product(*named)]
    levels = None if along[0].levels is None else along[1]
    places = np.asarray(along[1] if levels is None else range(len(levels)), float)
    held = fixed if options.average else spec.variables.typical(list(grid)) | fixed
    seen, pooled = _observed(spec, along, across, held, fixed) if options.observed else (None, [])
    labels, panels = quantity.labels(spec.categories), []
    for i, title in enumerate(titles):
        estimate, lower, upper = (
            np.split(columns[name], len(titles), axis=1)[i]
            for name in ("estimate", "lower", "upper")
        )
        dots = None if seen is None else seen[i]
        if dots is not None:
            dots = dots._replace(
                proportions=quantity.for_prediction(dots.proportions)[: len(labels)]
            )
        limits = None if alpha is None else (lower, upper)
        panels.append(Panel(title, np.broadcast_to(places, estimate.shape), estimate, limits, dots))
    settings = listing((setting(*item) for item in held.items()), quote=False)
    others = [shown_name(name) for name in spec.variables.names if name not in grid]
    are_probabilities = quantity.is_probability
    notes = [
        f"At {settings}." if held else "",
        f"Averaged over the subjects' {listing(others, 4, False)}."
        if options.average and others
        else "",
        quantity.note,
        "" if alpha is None else f"Pointwise {level(alpha)} intervals.",
        _observed_note(stacked, quantity.plural, pooled, across) if options.observed else "",
    ]
    chart = Chart(
        panels,
        [quantity.legend(label) for label in labels],
        spec.family.ordinal,
        levels,
        shown_name(along[0].name),
        quantity.axis_label,
        spec.sample.response.name_or(""),
        notes,
        stacked=stacked,
        scale=read_scale(options.scale, are_probabilities and not stacked),
        are_probabilities=are_probabilities,
        columns=len(across[-1][1]) if len(across) > 1 else None,
    )
    if options.categories is not None:
        chart = with_only(chart, find_labels("categories", options.categories, labels))
    return draw(chart, ax)


def _read_quantity(spec: RegressionSpec, options: Options) -> Quantity:
    kind, which = options.kind, options.which
    check_option("kind", kind, ("prob", "cumulative", "stacked"))
    if kind != "prob" and which not in ("prob", kind):
        raise ModelError(f"kind={kind!r} cannot show which={which!r}. Leave out kind=.")
    return Quantity.read(kind if kind == "cumulative" else which, options.scores, spec.categories)


def _read_settings(
    spec: RegressionSpec, x: str, by: list[str], at: Mapping[str, Any], points: int
) -> tuple[Axis, list[Axis], dict[str, Any]]:
    """The values along the x axis, those of the panels, and the one of each other variable."""
    if not isinstance(at, Mapping):
        raise ModelError("at= must be a dict of variables and values, such as {'age': 40}.")
    variables = spec.variables
    given = {variables[name].name: _values(variables[name], value) for name, value in at.items()}
    along, across = variables[x], list[Axis]()
    for variable in (variables[name] for name in dict.fromkeys(by)):
        across.append(
            (variable, given.pop(variable.name, []) or usual_values(spec.sample, variable))
        )
        check_panels(along.name, variable.name, prod(len(values) for _, values in across))
    values = given.pop(along.name, None) or along.span(2)
    if along.levels is None:
        if min(values) == max(values):
            raise ModelError(
                f"{x!r} has the one value {values[0]:g}, so there is no curve to draw. Give a "
                f"range, as in at={{{x!r}: [low, high]}}."
            )
        values = np.linspace(min(values), max(values), points).tolist()
    if several := [name for name, listed in given.items() if len(listed) > 1]:
        raise ModelError(
            f"at= gives {listing(several)} several values. Give one, or pass by={several[0]!r} "
            "for a panel at each."
        )
    return (along, values), across, {name: listed[0] for name, listed in given.items()}


def _values(variable: Variable, given: Any) -> list[Any]:
    values = variable.read(given)
    if not values:
        raise ModelError(f"at= gives {variable.name!r} no value.")
    if not variable.is_number:
        levels = variable.levels or []
        values = [levels[find_label(f"at: {variable.name}", value, levels)] for value in values]
    elif not np.isfinite(np.asarray(values, float)).all():
        raise ModelError(f"at= gives {variable.name!r} a value that is not finite.")
    return list(dict.fromkeys(values))


def _predict(
    estimates: Estimates[RegressionSpec], at: dict[str, Any], quantity: Quantity, alpha: float
) -> dict[str, Array]:
    variables = estimates.spec.variables
    predictor, table = RegressionPredictor.of(estimates), variables.table(variables.grid(at))
    found = predictions_with_intervals(predictor, estimates, Subjects.of(table, True), quantity)
    issues, columns = predictor.cautions("The plot has gaps: {}", "point"), found(alpha)
    if np.isnan(columns["estimate"]).all():
        raise predictor.nothing_to_draw()
    issue(issues)
    return columns


def _averaged(
    estimates: Estimates[RegressionSpec], at: dict[str, Any], quantity: Quantity, alpha: float
) -> dict[str, Array]:
    settings = read_settings(estimates.spec.variables, at)
    of = partial(population_of, quantity=quantity, settings=settings, over=[])
    population = of(estimates)
    found, covariance = with_covariance(
        estimates, of, lambda one: one.margins(settings, {}), population
    )
    if np.isnan(found.values[:, 0]).all():
        raise population.predictor.nothing_to_draw()
    issue(population.cautions(found, "The plot has gaps: some averages"))
    columns = Scale("logit", *quantity.bounds).columns(found.values, covariance, alpha)
    return {name: column.reshape(len(settings), -1).T for name, column in columns.items()}


def _observed(
    spec: RegressionSpec,
    along: Axis,
    across: list[Axis],
    held: dict[str, Any],
    fixed: dict[str, Any],
) -> tuple[list[Observed], list[str]]:
    """The proportions, and the variables that they are pooled over.

    Subjects at other levels than the curves' would make a good fit look bad, so they are left
    out, unless too few would remain at levels that the user did not ask for.
    """
    levels = {name: v for name, v in held.items() if v in (spec.variables[name].levels or ())}
    seen = observed_proportions(spec.sample, along, across, levels)
    if min(panel.subjects.sum() for panel in seen) < _FEWEST and levels.keys() - fixed.keys():
        levels = {name: value for name, value in levels.items() if name in fixed}
        seen = observed_proportions(spec.sample, along, across, levels)
    return seen, [shown_name(name) for name in held if name not in levels]


def _observed_note(stacked: bool, what: str, pooled: list[str], across: list[Axis]) -> str:
    note = f"Open markers: observed {what}"
    if stacked:
        note = "Dots: observed boundaries"
    if numbers := [shown_name(variable.name) for variable, _ in across if variable.levels is None]:
        note += f" of the subjects nearest in {' and '.join(numbers)}"
    return f"{note}, pooled over {listing(pooled, 4, quote=False)}." if pooled else f"{note}."
