"""The plots of part-worths and of importance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from mvglm.errors import ModelError
from mvglm.report.plots.canvas import MAX_PANELS, Canvas, name_ticks
from mvglm.report.plots.style import GREY, LITERAL, looks, wrapped

_LIMITS = ["estimate", "lower", "upper"]


def _by_segment(table: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    frame = pd.DataFrame(table).replace([np.inf, -np.inf], np.nan)
    if frame["estimate"].isna().all():
        raise ModelError("There is nothing to draw: no estimate is finite.")
    if "class" not in frame.index.names:
        return {"": frame}
    return {name: own.droplevel("class") for name, own in frame.groupby(level="class", sort=False)}


def _notes(table: pd.DataFrame, intervals: str) -> list[str]:
    finite = np.isfinite(table["estimate"]).all()
    return [intervals, "" if finite else "Infinite and undetermined estimates are left out."]


def plot_part_worths(table: pd.DataFrame, intervals: str, ax: Any) -> Figure:
    """A panel for each attribute, and a colour for each class."""
    segments = _by_segment(table)
    attributes = table.index.unique("attribute")
    if len(attributes) > MAX_PANELS:
        raise ModelError(f"There are more than {MAX_PANELS} attributes. Use plot_coefficients().")
    canvas = Canvas(ax, len(attributes), (2.5, 2.8), columns=min(len(attributes), 4))
    if len(canvas.axes) < len(attributes):
        raise ModelError(f"Pass ax= a list of {len(attributes)} Axes, one for each attribute.")
    handles = {}
    for axes, attribute in zip(canvas.axes, attributes, strict=True):
        for number, look in enumerate(looks(len(segments), False)):
            name, frame = list(segments.items())[number]
            own = frame[frame.index.get_level_values("attribute") == attribute]
            levels = own.index.get_level_values("level").tolist()
            is_number = all(type(level) in (int, float) for level in levels)
            x = np.array(levels, float) if is_number else np.arange(len(levels), dtype=float)
            gap = np.diff(np.sort(x)).min()
            shifted = x + 0.1 * gap * (number - (len(segments) - 1) / 2)
            estimate, lower, upper = own[_LIMITS].to_numpy().T
            axes.vlines(shifted, lower, upper, color=look.colour)
            style: dict[str, Any] = look.point | (
                {"linestyle": "-", "linewidth": 1} if is_number else {}
            )
            [handles[name]] = axes.plot(shifted, estimate, label=name, **style)
        name_ticks(axes, "x", [f"{v:.4g}" if type(v) is float else v for v in levels], x)
        axes.set_xlim(x.min() - gap / 2, x.max() + gap / 2)
        axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
        axes.set_title(wrapped(attribute, 26), fontsize="medium", **LITERAL)
    canvas.label("", "Part-worth")
    if len(segments) > 1:
        canvas.legend([(handle, name) for name, handle in handles.items()], "")
    return canvas.finish("Each against its reference level.", *_notes(table, intervals))


def plot_importance(table: pd.DataFrame, intervals: str, ax: Any) -> Figure:
    """Bars, with the most important attribute on top."""
    segments = _by_segment(table)
    order = list(segments.values())[-1]["estimate"].sort_values(ascending=False).index
    height = 0.8 / len(segments)
    canvas = Canvas(ax, size=(5.4, max(0.8 + len(order) * (0.2 + 0.16 * len(segments)), 2.0)))
    [axes], entries = canvas.axes, []
    for number, look in enumerate(looks(len(segments), False)):
        name, frame = list(segments.items())[number]
        estimate, lower, upper = frame.loc[order, _LIMITS].to_numpy().T
        y = np.arange(len(order)) + height * (number - (len(segments) - 1) / 2)
        bars = axes.barh(y, estimate, 0.9 * height, color=look.colour, label=name)
        entries.append((bars[0], name))
        axes.hlines(y, lower, upper, color="black", linewidth=1)
    axes.set_ylim(len(order) - 0.5, -0.5)
    name_ticks(axes, "y", list(order))
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    canvas.label("Importance", "")
    if len(segments) > 1:
        canvas.legend(entries, "")
    return canvas.finish(*_notes(table, intervals))
