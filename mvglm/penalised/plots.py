"""The plots of a path of penalties."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from mvglm.errors import ModelError, counted
from mvglm.report.plots.canvas import Canvas
from mvglm.report.plots.style import GREY, INK, looks

_NAMED = 8


def _along_alpha(ax: Any, label: str) -> Canvas:
    canvas = Canvas(ax)
    canvas.axes[0].set_xscale("log")
    canvas.label("alpha", label)
    return canvas


def _marked(canvas: Canvas, chosen: float, note: str) -> Figure:
    canvas.axes[0].axvline(chosen, color=INK, linewidth=0.8, linestyle="--")
    return canvas.finish(note)


def path(slopes: pd.DataFrame, chosen: float, ax: Any) -> Figure:
    """See `PenalisedResults.plot_path`."""
    if slopes.empty or len(slopes) < 2:
        raise ModelError("A path needs a slope, and two values of alpha. Leave out alpha=.")
    canvas = _along_alpha(ax, "Slope for one sd")
    [axes], alphas = canvas.axes, slopes.index.to_numpy()
    order = np.lexsort((-slopes.iloc[-1].abs(), -slopes.loc[chosen].abs()))
    named, others = slopes.iloc[:, order[:_NAMED]], slopes.iloc[:, order[_NAMED:]]
    curves = [np.c_[alphas, one] for one in others.to_numpy().T if one.any()]
    axes.add_collection(LineCollection(curves, colors=GREY, linewidths=0.5, alpha=0.4))
    styles = zip(named.items(), looks(named.shape[1], ordered=False), strict=True)
    lines = [
        (axes.plot(alphas, one, color=style.colour)[0], label) for (label, one), style in styles
    ]
    canvas.legend(lines, "Largest slopes")
    return _marked(canvas, chosen, "Dashed: the fit's alpha.")


def cross_validation(cv: pd.DataFrame, chosen: float, ax: Any) -> Figure:
    """See `PenalisedResults.plot_cv`."""
    canvas, cv = _along_alpha(ax, "Held-out log loss"), cv[np.isfinite(cv["log_loss"])]
    [axes], [style], mean = canvas.axes, looks(1, ordered=False), cv["log_loss"]
    axes.fill_between(
        cv.index, mean - cv["std_err"], mean + cv["std_err"], color=style.colour, alpha=0.2, lw=0
    )
    axes.plot(cv.index, mean, ".-", color=style.colour)
    kept = counted(cv.loc[chosen, "nonzero"], "slope")
    note = f"Band: one standard error over the folds. Dashed: the fit's alpha, with {kept}."
    return _marked(canvas, chosen, note)
