"""The plots of a posterior."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mvglm.bayes.estimator import Prior
from mvglm.bayes.sampling import Chains
from mvglm.data.labels import column_names
from mvglm.errors import ModelError, check_alpha
from mvglm.inference.draws import posterior_columns
from mvglm.inference.parameters import Parameters
from mvglm.inference.specification import Meaning
from mvglm.integrate.normal import log_density
from mvglm.report.digits import level
from mvglm.report.plots.canvas import MAX_PANELS, Canvas, name_ticks
from mvglm.report.plots.style import GREY, INK, LITERAL, looks, wrapped

_DEFAULT_PANELS = 24


def _chosen(parameters: Parameters, labels: Any) -> tuple[list[int], str]:
    """The positions to draw, and a note if some are left out."""
    given = [parameters.position("labels", label) for label in column_names("labels", labels)]
    if parameters.aliased[given].any() or len(given) > MAX_PANELS:
        raise ModelError(f"labels= takes up to {MAX_PANELS} parameters that are not aliased.")
    every = np.flatnonzero(~parameters.aliased).tolist()
    if given or len(every) <= _DEFAULT_PANELS:
        return given or every, ""
    return every[:_DEFAULT_PANELS], f"The first {_DEFAULT_PANELS} of {len(every):,}; see labels=."


def _panels(ax: Any, titles: Sequence[str], height: float = 1.9) -> Canvas:
    if isinstance(ax, Axes) and len(titles) > 1:
        raise ModelError(f"The plot has {len(titles)} panels. Pass as many Axes, or none.")
    size = None if len(titles) == 1 else (3.0, height)
    canvas = Canvas(
        ax, len(titles), size, share_y=False, columns=min(len(titles), 3 + (len(titles) > 6))
    )
    for axes, title in zip(canvas.axes, titles, strict=True):
        axes.set_title(wrapped(title, 36, 2), fontsize="small", **LITERAL)
        axes.tick_params(labelsize="small")
    return canvas


def trace(parameters: Parameters, chains: Chains, labels: Any, ax: Any) -> Figure:
    """See `BayesResults.plot_trace`."""
    shown, note = _chosen(parameters, labels)
    canvas = _panels(ax, parameters.labels[shown])
    styles, divergent = looks(len(chains.values), ordered=False), np.nonzero(chains.divergent)
    for axes, at in zip(canvas.axes, shown, strict=True):
        values = chains.values[..., at]
        for chain, style in zip(values, styles, strict=True):
            axes.plot(chain, color=style.colour, linewidth=0.4, alpha=0.7)
        if len(divergent[0]):
            axes.plot(divergent[1], values[divergent], "x", color=INK, markersize=4)
        axes.margins(x=0)
    canvas.label("Draw", "Value")
    crosses = "Crosses mark divergences." if len(divergent[0]) else ""
    return canvas.finish(
        "A colour for each chain. They should overlap, with no trend.", crosses, note
    )


def densities(
    parameters: Parameters, chains: Chains, prior: Prior, labels: Any, alpha: float, ax: Any
) -> Figure:
    """See `BayesResults.plot_posterior`."""
    check_alpha(alpha)
    shown, note = _chosen(parameters, labels)
    canvas, [style] = _panels(ax, parameters.labels[shown]), looks(1, ordered=False)
    for axes, at in zip(canvas.axes, shown, strict=True):
        draws = chains.values[..., at].ravel()
        found = posterior_columns(draws, alpha)
        heights, edges = np.histogram(draws, 40, tuple(np.quantile(draws, [5e-4, 1 - 5e-4])))
        axes.stairs(
            heights / len(draws) / np.diff(edges), edges, fill=True, color=style.colour, alpha=0.5
        )
        x = np.linspace(edges[0], edges[-1], 200)
        normal = np.exp(log_density((x - prior.mean[at]) / prior.sd[at])) / prior.sd[at]
        axes.plot(x, normal, color=GREY, linestyle="--", linewidth=1)
        axes.plot([found["lower"], found["upper"]], [0, 0], color=INK, linewidth=3, clip_on=False)
        axes.plot(found["estimate"], 0, "o", color="white", mec=INK, clip_on=False, zorder=4)
        axes.set(yticks=[], ylim=(0, None))
        axes.locator_params(axis="x", nbins=5)
    canvas.label("Value", "Density")
    words = f"Point and bar: the mean and the {level(alpha)} interval. Dashed: a normal prior."
    return canvas.finish(words, note)


def predictive(table: pd.DataFrame, meaning: Meaning, notes: Sequence[str], ax: Any) -> Figure:
    """See `PredictiveCheck.plot`."""
    groups = table.groupby("group", sort=False)
    if groups.ngroups > MAX_PANELS:
        raise ModelError(
            f"The table has {groups.ngroups:,} groups, and a plot takes {MAX_PANELS}. Pass fewer "
            "columns in by=."
        )
    canvas = _panels(ax, [str(name) for name, _ in groups], 2.3)
    for axes, (_, rows) in zip(canvas.axes, groups, strict=True):
        places, colours = (
            np.arange(len(rows)),
            [s.colour for s in looks(len(rows), meaning.ordered)],
        )
        axes.bar(
            places, rows["upper"] - rows["lower"], 0.55, rows["lower"], color=colours, alpha=0.4
        )
        axes.hlines(rows["expected"], places - 0.275, places + 0.275, color=colours)
        axes.plot(places, rows["observed"], "o", color=INK, markersize=4, clip_on=False)
        axes.set_ylim(bottom=0)
        axes.locator_params(axis="y", integer=True)
        name_ticks(axes, "x", list(rows["category"]))
    canvas.label(meaning.title, "Count")
    return canvas.finish("Dots: observed. Bars and lines: simulated and expected.", *notes)
