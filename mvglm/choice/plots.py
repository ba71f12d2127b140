"""The plots of a choice fit."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mvglm.arrays import Array
from mvglm.choice.data.sets import Sets
from mvglm.choice.predictor import Market, SetPredictor, fitted_market
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.typical import typical_market
from mvglm.core.parts import Parts
from mvglm.data.labels import find_label, find_labels
from mvglm.data.table import with_level
from mvglm.errors import ModelError, check_alpha
from mvglm.inference.distributions import critical_value
from mvglm.inference.predictor import predictions_with_intervals
from mvglm.inference.variables import Variable
from mvglm.report.digits import level
from mvglm.report.plots.binning import bin_sums, panel_values, similar_groups
from mvglm.report.plots.canvas import Canvas
from mvglm.report.plots.curves import Chart, Panel, check_panels, draw, read_scale, with_only
from mvglm.report.plots.style import GREY, looks, setting, shown_name

_POINTS = 61


def plot_probabilities(
    predictor: SetPredictor,
    x: str,
    by: str | None,
    alt: Any,
    categories: Any,
    scale: str,
    alpha: float | None,
    ax: Any,
) -> Figure:
    """See `ChoiceResults.plot_probabilities`."""
    spec = predictor.spec
    alpha = None if predictor.estimates.covariance.is_absent else alpha
    if alpha is not None:
        check_alpha(alpha)
    along, across = spec.variables.movable(x), None if by is None else spec.variables.movable(by)
    position = None if alt is None else find_label("alt", alt, spec.equations)
    _check_whose(spec, along, across, position)
    attributes = [variable.key for variable in (along, across) if variable is not None]
    if position is not None:
        spec.require_attributes(spec.equations[position], attributes)
    own_curves = position is None and not spec.describes_chooser(along.key)
    values = [None] if across is None else _panel_values(spec, across, position)
    if across is not None:
        check_panels(x, across.name, len(values))

    def named(variable: Variable) -> str:
        if spec.describes_chooser(variable.key):
            return shown_name(variable.name)
        whose = "the alternative" if position is None else spec.equations[position]
        return f"{shown_name(variable.name)} of {whose}"

    typical, panels = typical_market(spec), []
    drawn = [j for j, a in enumerate(spec.equations) if spec.has_attribute(a, [along.key])]
    for value in values:
        if own_curves:
            each = [
                _curves(predictor, typical, along, across, value, j, alpha)[:, j] for j in drawn
            ]
            found = np.stack(each, axis=1)
        else:
            found = _curves(predictor, typical, along, across, value, position, alpha)
        title = "" if across is None else setting(named(across), value)
        panels.append(Panel(title, found[0], found[1], None if alpha is None else tuple(found[2:])))
    if all(np.isnan(panel.estimate).all() for panel in panels):
        raise predictor.nothing_to_draw()
    notes = [
        "Each alternative's own attribute changes, one alternative at a time."
        if own_curves
        else "",
        "All alternatives are available, with the other variables at their means.",
        "" if alpha is None else f"Pointwise {level(alpha)} intervals.",
    ]
    y_label = "Probability of being " + ("ranked first" if spec.sample.ranked else "chosen")
    x_label, title, labels = named(along), shown_name(spec.sample.alt), spec.equations
    labels = [labels[j] for j in drawn] if own_curves else labels
    chart = Chart(
        panels,
        labels,
        spec.ordered,
        along.levels,
        x_label,
        y_label,
        title,
        notes,
        scale=read_scale(scale, True),
    )
    if categories is not None:
        chart = with_only(chart, find_labels("categories", categories, labels))
    return draw(chart, ax)


def _check_whose(
    spec: ChoiceSpec, along: Variable, across: Variable | None, position: int | None
) -> None:
    """An attribute must belong to some alternative, and alt= needs an attribute."""
    if not spec.describes_chooser(along.key):
        return
    attribute = across is not None and not spec.describes_chooser(across.key)
    if attribute and position is None:
        raise ModelError("by= is an attribute of the alternatives. Say whose it is, with alt=.")
    if position is not None and not attribute:
        raise ModelError(
            f"{along.name!r} describes the chooser, so it changes for all alternatives at once. "
            "Leave out alt=."
        )


def _observed(
    spec: ChoiceSpec, variable: Variable, position: int | None
) -> tuple[Parts[tuple[Array, Array]], float, float]:
    """A number's values and weights, one a set or one alternative's; and their range."""
    name, of_chooser = variable.name, spec.describes_chooser(variable.key)
    whose = None if position is None else np.flatnonzero(spec.sample.offered)[position]

    def read(own: bool, sets: Sets) -> list[tuple[Array, Array]]:
        values = sets.table.numbers(name)
        rows = ~np.isnan(values)  # a term may fill the gaps
        if own and (of_chooser or whose is not None):
            rows &= sets.place_in_set == 0 if of_chooser else sets.alt == whose
        return [(values[rows], sets.weights[sets.set_of_row[rows]])]

    for own in (True, False):
        parts = spec.sample.parts.expand(partial(read, own))
        ends = parts.collect(lambda p: (p[0].min(initial=np.inf), p[0].max(initial=-np.inf)))
        low, high = min(low for low, _ in ends), max(high for _, high in ends)
        if low <= high:
            break
    return parts, low, high


def _panel_values(spec: ChoiceSpec, variable: Variable, position: int | None) -> list[Any]:
    if variable.levels is not None:
        return variable.levels
    parts, low, high = _observed(spec, variable, position)
    return panel_values(parts.total(lambda part: bin_sums(*part, low, high)), low, high)


def _curves(
    predictor: SetPredictor,
    typical: Market,
    along: Variable,
    across: Variable | None,
    value: Any,
    position: int | None,
    alpha: float | None,
) -> Array:
    """Move a variable in copies of the typical set: x, p and its limits, (4, J, points)."""
    spec, estimates = predictor.spec, predictor.estimates
    if along.levels is None:
        _, low, high = _observed(spec, along, position)
        places = np.linspace(low, high, _POINTS)
    else:
        places = np.arange(len(along.levels), dtype=float)
    market, size = _repeated(typical, len(places)), len(typical.shown)
    point, positions = np.divmod(np.arange(len(market.shown)), size)

    def set_to(market: Market, variable: Variable, level: Any, rows: Any = True) -> Market:
        rows &= (positions == position) | spec.describes_chooser(variable.key)
        return market.changed({variable.key: with_level(market.table[variable.key], rows, level)})

    if across is not None:
        market = set_to(market, across, value)
    if along.levels is None:
        market = set_to(market, along, places[point])
    for place, label in enumerate(along.levels or ()):
        market = set_to(market, along, label, point == place)
    found = predictions_with_intervals(predictor, estimates, market)(alpha or 0.05)
    p, *limits = (found[name][typical.shown] for name in ("estimate", "lower", "upper"))
    return np.array([np.broadcast_to(places, p.shape), p, *limits])


def _repeated(market: Market, copies: int) -> Market:
    one, rows = market.sets, np.tile(np.arange(len(market.shown)), copies)
    table, sizes = one.table.take(rows).detached(), np.repeat(one.sizes, copies)
    sets = Sets.unweighted(table, one.alt[rows], sizes, pd.RangeIndex(copies))
    return replace(market, sets=sets, shown=market.shown[rows])


def plot_residuals(predictor: SetPredictor, ax: Any) -> Figure:
    """See `ChoiceResults.plot_residuals`."""
    spec = predictor.spec
    market = fitted_market(spec, "plot_residuals()")
    sets, p = market.sets, predictor.probabilities(market)
    if np.isnan(p).all():
        raise predictor.nothing_to_draw()
    residuals = -p
    residuals[sets.starts] += 1
    informative = ~np.isnan(p) & (sets.sizes[sets.set_of_row] > 1)
    canvas = Canvas(ax)
    [axes] = canvas.axes
    entries = []
    offered = np.flatnonzero(spec.sample.offered)
    for place, look in zip(offered, looks(len(offered), spec.ordered), strict=True):
        rows = np.flatnonzero((sets.alt == place) & informative)
        if not len(rows):
            continue
        own, which = p[rows], sets.set_of_row[rows]
        subjects, weights = sets.frequencies[which], sets.weights[which]
        groups = similar_groups(own, subjects, int(np.clip(subjects.sum() // 40, 3, 8)))
        totals = np.bincount(groups, weights)
        predicted = np.bincount(groups, weights * own) / totals
        excess = np.bincount(groups, weights * residuals[rows]) / totals
        variance = np.bincount(groups, weights**2 / subjects * own * (1 - own))
        margin = critical_value(0.05, np.inf) * np.sqrt(np.maximum(variance, 0.0)) / totals
        axes.vlines(predicted, excess - margin, excess + margin, color=look.colour, alpha=0.6)
        label = spec.alternatives[place]
        entries.append((axes.plot(predicted, excess, label=str(label), **look.point)[0], label))
    axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)
    canvas.label("Predicted share", "Observed less predicted share")
    canvas.legend(entries, shown_name(spec.sample.alt))
    return canvas.finish(
        "Sets are grouped by the alternative's probability. The 95% intervals should hold 0."
    )
