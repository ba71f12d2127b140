"""A regression's probabilities against a variable."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mvglm.arrays import Array
from mvglm.data.labels import find_label
from mvglm.errors import ModelError, check_alpha, check_option, issue, listing
from mvglm.inference.capabilities import Need, require
from mvglm.inference.estimates import Estimates
from mvglm.inference.predictor import probabilities_with_errors, probability_intervals
from mvglm.inference.variables import Variable
from mvglm.regression.plots.observed import Axis, observed_proportions, usual_values
from mvglm.regression.predictor import RegressionPredictor, Subjects
from mvglm.regression.specification import RegressionSpec
from mvglm.report.plots.curves import Chart, Observed, Panel, check_panels, draw
from mvglm.report.plots.style import level, setting, shown_name

_POINTS = 201
_FEWEST = 20  # subjects in a panel


def plot(
    estimates: Estimates[RegressionSpec],
    x: str,
    by: str | None,
    kind: str,
    at: Mapping[str, Any],
    observed: bool,
    alpha: float | None,
    ax: Any,
) -> Figure:
    """See `RegressionResults.plot_probabilities`."""
    check_option("kind", kind, ("prob", "cumulative", "stacked"))
    if alpha is not None:
        check_alpha(alpha)
    if observed:
        instead = "Or pass observed=False, and for a number its range in at=."
        require(estimates, Need.ROWS, "Drawing the observed proportions", instead)
    spec, cumulative = estimates.spec, kind == "cumulative"
    along, across, fixed = _read_settings(spec, x, by, at)
    axes = [axis for axis in (across, along) if axis is not None]
    alpha = None if kind == "stacked" else alpha
    grid = {variable.name: values for variable, values in axes} | fixed
    columns = _predict(estimates, grid, cumulative, alpha or 0.05)

    titles = [""] if across is None else [setting(across[0].name, value) for value in across[1]]
    levels = None if along[0].levels is None else along[1]
    places = np.asarray(along[1] if levels is None else range(len(levels)), float)
    held = spec.variables.typical(list(grid)) | fixed
    seen, pooled = _observed(spec, along, across, held, fixed) if observed else (None, [])
    panels = []
    for i, title in enumerate(titles):
        estimate, lower, upper = (
            np.split(columns[name], len(titles), axis=1)[i]
            for name in ("estimate", "lower", "upper")
        )
        dots = None if seen is None else seen[i]
        if dots is not None and cumulative:
            dots = dots._replace(proportions=np.cumsum(dots.proportions, axis=0)[:-1])
        limits = None if alpha is None else (lower, upper)
        panels.append(Panel(title, np.broadcast_to(places, estimate.shape), estimate, limits, dots))

    settings = listing((setting(*item) for item in held.items()), quote=False)
    notes = [
        f"At {settings}." if held else "",
        "" if alpha is None else f"Pointwise {level(alpha)} intervals.",
        _observed_note(kind, pooled, across) if observed else "",
    ]
    chart = Chart(
        panels,
        [f"≤ {category}" for category in spec.categories[:-1]] if cumulative else spec.categories,
        spec.family.ordinal,
        levels,
        shown_name(along[0].name),
        "Cumulative probability" if cumulative else "Probability",
        spec.sample.response.name_or(""),
        notes,
        stacked=kind == "stacked",
    )
    return draw(chart, ax)


def _read_settings(
    spec: RegressionSpec, x: str, by: str | None, at: Mapping[str, Any]
) -> tuple[Axis, Axis | None, dict[str, Any]]:
    """The values along the x axis, those of the panels, and the one of each other variable."""
    if not isinstance(at, Mapping):
        raise ModelError("at= must be a dict of variables and values, such as {'age': 40}.")
    variables = spec.variables
    given = {variables[name].name: _values(variables[name], value) for name, value in at.items()}
    along, across = variables[x], None
    if by is not None:
        variable = variables[by]
        across = variable, given.pop(variable.name, None) or usual_values(spec.sample, variable)
        check_panels(along.name, variable.name, len(across[1]))
    values = given.pop(along.name, None) or along.span(2)
    if along.levels is None:
        if min(values) == max(values):
            raise ModelError(
                f"{x!r} has the one value {values[0]:g}, so there is no curve to draw. Give a "
                f"range, as in at={{{x!r}: [low, high]}}."
            )
        values = np.linspace(min(values), max(values), _POINTS).tolist()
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
    estimates: Estimates[RegressionSpec], at: dict[str, Any], cumulative: bool, alpha: float
) -> dict[str, Array]:
    variables = estimates.spec.variables
    predictor, table = RegressionPredictor.of(estimates), variables.table(variables.grid(at))
    found = probabilities_with_errors(predictor, estimates, Subjects.of(table, True), cumulative)
    if np.isnan(found[0]).all():
        raise predictor.nothing_to_draw()
    issue(predictor.cautions("The plot has gaps: {}", "point"))
    return probability_intervals(found, alpha, estimates.df_inference)


def _observed(
    spec: RegressionSpec,
    along: Axis,
    across: Axis | None,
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


def _observed_note(kind: str, pooled: list[str], across: Axis | None) -> str:
    note = "Open markers: observed proportions"
    if kind == "stacked":
        note = "Dots: observed boundaries"
    if across is not None and across[0].levels is None:
        note += f" of the subjects nearest in {shown_name(across[0].name)}"
    return f"{note}, pooled over {listing(pooled, 4, quote=False)}." if pooled else f"{note}."
