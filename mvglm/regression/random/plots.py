"""The caterpillar plot of conditional modes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mvglm.errors import ModelError
from mvglm.inference.distributions import critical_value
from mvglm.report.digits import level
from mvglm.report.plots.canvas import Canvas, evenly, name_ticks
from mvglm.report.plots.style import GREY, INK, LITERAL, wrapped

_MOST_NAMED, _MOST_DRAWN = 40, 500


def caterpillar(
    modes: dict[str, pd.DataFrame], sds: dict[str, pd.DataFrame], remark: str, alpha: float, ax: Any
) -> Figure:
    """A panel for each effect of each grouping, with the groups in the order of their modes."""
    critical = critical_value(alpha, np.inf)
    panels = [(name, column) for name, frame in modes.items() for column in frame]
    named = max((len(frame) for frame in modes.values() if len(frame) <= _MOST_NAMED), default=0)
    canvas = Canvas(ax, len(panels), (4.0, max(3.4, 1.2 + 0.16 * named)), share_y=False)
    if len(canvas.axes) < len(panels):
        raise ModelError(f"This plot has {len(panels)} panels. Give ax= an Axes for each.")
    canvas.label("Conditional mode", "")
    for axes, (name, column) in zip(canvas.axes, panels, strict=True):
        count = len(modes[name])
        ranks = evenly(count, _MOST_DRAWN)
        rows = np.argsort(modes[name][column].to_numpy(), kind="stable")[ranks]
        mode, reach = (
            modes[name][column].to_numpy()[rows],
            critical * sds[name][column].to_numpy()[rows],
        )
        few = count <= _MOST_NAMED
        axes.hlines(
            ranks + 1, mode - reach, mode + reach, color=GREY, linewidth=1.2 if few else 0.4
        )
        axes.plot(mode, ranks + 1, "o", color=INK, markersize=4 if few else 1.5, zorder=3)
        axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
        if few:
            labels = (
                ":".join(map(str, one)) if isinstance(one, tuple) else one
                for one in modes[name].index[rows]
            )
            name_ticks(axes, "y", list(labels), ranks + 1)
        axes.set_ylabel(wrapped(name if few else f"{name}, by rank", 40), **LITERAL)
        axes.set_title(wrapped(column, 34), fontsize="medium", **LITERAL)
    thinned = any(len(frame) > _MOST_DRAWN for frame in modes.values())
    return canvas.finish(
        f"{level(alpha)} intervals, given the estimates.",
        remark,
        f"At most {_MOST_DRAWN} groups are drawn, evenly spaced in rank." if thinned else "",
    )
