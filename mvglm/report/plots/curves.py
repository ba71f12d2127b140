"""Draws probabilities: as curves, points, stacked areas or stacked bars."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mvglm.arrays import Array
from mvglm.errors import ModelError, check_option
from mvglm.report.plots.canvas import MAX_PANELS, Canvas, name_ticks, panel_size, ratio_locator
from mvglm.report.plots.style import GREY, INK, LITERAL, Style, looks, patterned, wrapped


class Observed(NamedTuple):
    """Proportions (J, m) of groups of subjects at x (m,)."""

    x: Array
    proportions: Array
    subjects: Array


class Panel(NamedTuple):
    """Each category's probabilities (J, n) at x (J, n), for a factor its levels' positions."""

    title: str
    x: Array
    estimate: Array
    limits: tuple[Array, Array] | None
    observed: Observed | None = None


@dataclass(frozen=True)
class Chart:
    """All that a plot of probabilities shows."""

    panels: list[Panel]
    categories: Sequence[Any]
    ordered: bool
    levels: Sequence[Any] | None  # of a factor on the x axis
    x_label: str
    y_label: str
    legend_title: str
    notes: list[str]
    stacked: bool = False
    colours: tuple[int, Sequence[int]] | None = None  # so many categories, of which these are shown
    scale: str = "linear"  # or "logit" or "log"
    are_probabilities: bool = True
    reference: float | None = None  # the height of no difference
    columns: int | None = None  # of the grid of panels


def check_panels(x: str, by: str, count: int) -> None:
    """Refuse a variable that cannot divide the plot."""
    if by == x:
        raise ModelError(f"x and by are both {x!r}. Give by= another variable, or leave it out.")
    if count > MAX_PANELS:
        raise ModelError(
            f"by={by!r} would make {count:,} panels, and the limit is {MAX_PANELS}. Plot against "
            "it instead, or use fewer of its levels."
        )


def draw(chart: Chart, ax: Any) -> Figure:
    """A panel on each Axes; a single Axes takes them all."""
    count, shown = chart.colours or (len(chart.categories), range(len(chart.categories)))
    # A category keeps its colour among others. Alone, it could be too pale.
    styles = [looks(count, chart.ordered)[j if len(shown) > 1 else 0] for j in shown]
    canvas = Canvas(ax, len(chart.panels), _size(chart), columns=chart.columns)
    overlaid = len(chart.panels) if len(canvas.axes) == 1 else 1
    if overlaid > 1 and chart.stacked and chart.levels is None:
        raise ModelError(
            f"Stacked areas would hide each other on one Axes. Pass ax= a list of {overlaid}, or "
            "use kind='cumulative'."
        )
    largest = max(
        (p.observed.subjects.max(initial=0) for p in chart.panels if p.observed), default=1
    )
    for number, panel in enumerate(chart.panels):
        axes, layer = canvas.axes[number // overlaid], number % overlaid
        own = styles
        if overlaid > 1:
            own = [patterned(s.colour, layer)._replace(hatch=s.hatch) for s in styles]
        elif panel.title:
            axes.set_title(wrapped(panel.title, 34), fontsize="medium", **LITERAL)
        shifts = _shifts(chart, layer, overlaid)
        if chart.stacked:
            _stack(axes, chart, panel, own, shifts[0], 0.8 / overlaid)
        elif chart.levels is None:
            _curves(axes, chart, panel, own)
        else:
            _points(axes, chart, panel, own, shifts)
        if panel.observed is not None:
            _observed(axes, chart, panel.observed, own, shifts, largest)
    for axes in canvas.axes:
        _set_axes(axes, chart, overlaid)
    canvas.label(chart.x_label, chart.y_label)
    if len(entries := _legend_entries(chart, styles, overlaid)) > 1 or chart.are_probabilities:
        canvas.legend(entries, chart.legend_title, chart.stacked)
    return canvas.finish(*chart.notes)


def read_scale(scale: str, are_probabilities: bool) -> str:
    """Refuse a logit axis for what has no odds."""
    check_option("scale", scale, ("linear", "logit"))
    if scale == "logit" and not are_probabilities:
        raise ModelError("scale='logit' is for curves or points of probabilities. Leave it out.")
    return scale


def with_only(chart: Chart, shown: list[int]) -> Chart:
    """The chart of the chosen categories, in the colours that they had."""
    if chart.stacked:
        raise ModelError("A stack needs all the categories. Leave out categories=, or kind=.")
    panels = [
        Panel(
            title,
            x[shown],
            estimate[shown],
            limits and (limits[0][shown], limits[1][shown]),
            seen and seen._replace(proportions=seen.proportions[shown]),
        )
        for title, x, estimate, limits, seen in chart.panels
    ]
    names = [chart.categories[j] for j in shown]
    return replace(chart, panels=panels, categories=names, colours=(len(chart.categories), shown))


def _size(chart: Chart) -> tuple[float, float] | None:
    if chart.levels is None:
        return None
    marks = len(chart.levels) * (3 if chart.stacked else len(chart.categories) + 1)
    width, height = panel_size(len(chart.panels))
    longest = max(len(str(level)) for level in chart.levels)
    return float(np.clip(0.1 * marks, width, 2.5 * width)), height + 0.04 * min(longest, 24)


def _shifts(chart: Chart, layer: int, layers: int) -> Array:
    """How far each category stands from its level's position, so that none hides another."""
    count = len(chart.categories)
    if chart.levels is None:
        return np.zeros(count)
    if chart.stacked:
        return np.full(count, 0.8 * ((layer + 0.5) / layers - 0.5))
    return 0.7 * ((np.arange(count) * layers + layer + 0.5) / (count * layers) - 0.5)


def _curves(ax: Axes, chart: Chart, panel: Panel, styles: list[Style]) -> None:
    for j, look in enumerate(styles):
        x = panel.x[j]
        # An attribute that never varies for this alternative gives a point, not a curve.
        dot = look.marker if x[0] == x[-1] else ""
        line = {"color": look.colour, "linestyle": look.dashes, "marker": dot}
        ax.plot(x, panel.estimate[j], label=str(chart.categories[j]), linewidth=2, **line)
        if panel.limits is not None:
            lower, upper = (limit[j] for limit in panel.limits)
            if dot:
                ax.vlines(x[:1], lower[:1], upper[:1], color=look.colour)
            else:
                opacity = min(0.16, 0.9 / len(styles))
                ax.fill_between(x, lower, upper, color=look.colour, alpha=opacity, linewidth=0)


def _points(ax: Axes, chart: Chart, panel: Panel, styles: list[Style], shifts: Array) -> None:
    for j, look in enumerate(styles):
        x, label = panel.x[j] + shifts[j], str(chart.categories[j])
        ax.plot(x, panel.estimate[j], label=label, clip_on=False, zorder=4, **look.point)
        if panel.limits is not None:
            ax.vlines(x, panel.limits[0][j], panel.limits[1][j], color=look.colour)


def _stack(
    ax: Axes, chart: Chart, panel: Panel, styles: list[Style], shift: float, width: float
) -> None:
    tops = np.cumsum(panel.estimate, axis=0)
    for j, look in enumerate(styles):
        x, p = panel.x[j], panel.estimate[j]
        fill = {"facecolor": look.colour, "hatch": look.hatch, "edgecolor": "white"}
        fill |= {"linewidth": 0.6, "label": str(chart.categories[j])}
        if chart.levels is None:
            ax.fill_between(x, tops[j] - p, tops[j], **fill)
        else:
            known = ~np.isnan(p)
            ax.bar(x[known] + shift, p[known], width, (tops[j] - p)[known], **fill)


def _observed(
    ax: Axes, chart: Chart, seen: Observed, styles: list[Style], shifts: Array, largest: float
) -> None:
    """Open markers whose area follows the subjects; on a stack, at the boundaries."""
    heights = np.cumsum(seen.proportions, axis=0)[:-1] if chart.stacked else seen.proportions
    if chart.scale == "logit":  # which has no place for none or all
        heights = np.where((heights > 0) & (heights < 1), heights, np.nan)
    areas = 8 + (30 if chart.levels is None or chart.stacked else 75) * seen.subjects / largest
    for height, look, shift in zip(heights, styles, shifts, strict=False):
        face, edge = (look.colour, "white") if chart.stacked else ("none", look.colour)
        ring: dict[str, Any] = {"facecolors": [face], "edgecolors": [edge], "marker": look.marker}
        ax.scatter(seen.x + shift, height, areas, clip_on=False, zorder=3, **ring)


def _set_axes(ax: Axes, chart: Chart, overlaid: int) -> None:
    _set_heights(ax, chart)
    if chart.levels is None:
        ax.margins(x=0 if chart.stacked else 0.02)
        return
    ax.set_xlim(-0.5, len(chart.levels) - 0.5)
    if chart.stacked and overlaid > 1:
        shifts = np.array([_shifts(chart, layer, overlaid)[0] for layer in range(overlaid)])
        labels = [f"{level}, {panel.title}" for level in chart.levels for panel in chart.panels]
        name_ticks(ax, "x", labels, (np.arange(len(chart.levels))[:, None] + shifts).ravel())
        return
    name_ticks(ax, "x", chart.levels)
    if not chart.stacked:
        for position in range(1, len(chart.levels), 2):
            ax.axvspan(position - 0.5, position + 0.5, color="#f3f3f3", linewidth=0, zorder=0)


def _set_heights(ax: Axes, chart: Chart) -> None:
    """The whole unit interval for probabilities, unless everything would lie along the bottom."""
    if chart.reference is not None:
        ax.axhline(chart.reference, color=GREY, linewidth=0.8, zorder=1)
    if chart.scale != "linear":
        ax.set_yscale(chart.scale)
        ax.yaxis.set_major_locator(_locator(chart.scale, *ax.get_ylim()))
        ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:.10g}"))
        ax.yaxis.set_minor_locator(ticker.NullLocator())
    elif chart.are_probabilities:
        parts = [p.estimate for p in chart.panels] + [p.limits[1] for p in chart.panels if p.limits]
        parts += [p.observed.proportions for p in chart.panels if p.observed]
        highest = max(np.nan_to_num(part).max(initial=0) for part in parts)
        ax.set_ylim(0, 1.0 if chart.stacked or not 0 < highest < 0.6 else 1.1 * highest)


def _locator(scale: str, low: float, high: float) -> ticker.Locator:
    if scale == "log":
        return ratio_locator(low, high)
    tails = np.append(10.0 ** np.arange(-9, 0), 0.25)
    ticks = np.r_[tails, 0.5, 1 - tails[::-1]]
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    return ticker.FixedLocator(ticks.tolist(), 9) if len(ticks) > 2 else ticker.MaxNLocator(5)


def _legend_entries(chart: Chart, styles: list[Style], overlaid: int) -> list[tuple[Artist, Any]]:
    def handle(look: Style) -> Artist:
        if chart.stacked:
            return Patch(facecolor=look.colour, hatch=look.hatch, edgecolor="white")
        if chart.levels is None:
            return Line2D([], [], color=look.colour, linestyle=look.dashes, linewidth=2)
        return Line2D([], [], color=look.colour, marker=look.marker, linestyle="")

    entries = list(zip(map(handle, styles), chart.categories, strict=True))
    if chart.stacked:
        return entries[::-1]  # in the order of the stack
    if overlaid > 1:
        for layer, panel in enumerate(chart.panels):
            entries.append((handle(patterned(INK, layer)), panel.title))
    return entries
