"""Where a plot is drawn: a new figure, or the user's axes."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mvglm.arrays import Array
from mvglm.errors import ModelError, counted
from mvglm.report.plots.legends import keep_clear
from mvglm.report.plots.style import LITERAL, wrapped

MAX_PANELS = 36
_LEGEND_ROWS, _LEGEND_ENTRIES = 16, 48
_MAX_INCHES = 40


class Canvas:
    """The axes of one plot. The user's own figure is never resized or laid out again."""

    def __init__(
        self,
        ax: Any,
        panels: int = 1,
        size: tuple[float, float] | None = None,
        share_y: bool = True,
        columns: int | None = None,
    ) -> None:
        """``ax`` is None, one Axes for everything, or one for each panel."""
        self.is_new = ax is None
        columns = columns or (panels if panels <= 3 else int(np.ceil(np.sqrt(panels))))
        self.axes = (
            _new_axes(panels, columns, size, share_y) if ax is None else _given_axes(ax, panels)
        )
        self.figure: Figure = self.axes[0].figure.figure
        self._columns = columns if self.is_new else 1

    def label(self, x: str, y: str) -> None:
        """Name the axes; in a grid of panels, only along its edges."""
        for position, ax in enumerate(self.axes):
            if not self.is_new or position >= len(self.axes) - self._columns:
                ax.set_xlabel(wrapped(x, 60 if len(self.axes) == 1 else 36), **LITERAL)
            if position % self._columns == 0:
                ax.set_ylabel(wrapped(y, 40), **LITERAL)

    def legend(self, entries: Sequence[tuple[Artist, Any]], title: str, full: bool = False) -> None:
        """Beside a new figure, which grows to hold it; within the user's axes, unless ``full``."""
        if len(entries) > _LEGEND_ENTRIES:
            title = f"{title} ({_LEGEND_ENTRIES} of {len(entries)} shown)".strip()
            entries = [entries[i] for i in evenly(len(entries), _LEGEND_ENTRIES)]
        handles = [handle for handle, _ in entries]
        # The labels are filled in afterwards, or those that start with "_" would be skipped.
        blanks, columns = ["-"] * len(entries), -(-len(entries) // _LEGEND_ROWS)
        options: dict[str, Any] = {"ncols": columns, "alignment": "left"}
        if self.is_new:
            legend = self.figure.legend(
                handles, blanks, loc="outside right upper", frameon=False, **options
            )
        else:
            options |= {"fontsize": "small", "title_fontsize": "small", "loc": "best"}
            if full:
                options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
            legend = self.axes[-1].legend(handles, blanks, **options)
        legend.set_title(wrapped(title))
        legend.get_title().set(**LITERAL)
        for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
            text.set(text=wrapped(label), **LITERAL)
        if not (self.is_new or full):
            keep_clear(self.axes[-1], legend)
        if self.is_new:
            needed = np.array(legend.get_window_extent().size) / self.figure.dpi
            width, height = self.figure.get_size_inches()
            self.figure.set_size_inches(width + needed[0], max(height, needed[1] + 0.8))

    def finish(self, *notes: str) -> Figure:
        """Write the notes under the plot, and hand over its figure."""
        figure, note = self.figure, " ".join(filter(None, notes))
        style: dict[str, Any] = {"fontsize": 8, "color": "#555555", **LITERAL}
        if note and self.is_new:
            width, height = figure.get_size_inches()
            note = textwrap.fill(note, int(15 * width))
            figure.supxlabel(note, x=0.01, ha="left", **style)
            figure.set_size_inches(width, height + 0.14 * (note.count("\n") + 1))
        elif note:
            ax = self.axes[0]
            note = textwrap.fill(note, max(int(15 * ax.bbox.width / figure.dpi), 24))
            below: dict[str, Any] = {"xycoords": ax.xaxis.label, "textcoords": "offset points"}
            ax.annotate(note, (0.5, 0), (0, -4), ha="center", va="top", **below, **style)
        if "inline" in plt.get_backend():
            vars(figure)["_repr_mimebundle_"] = partial(_close_when_shown, figure)
        return figure


def _close_when_shown(figure: Figure, **_: Any) -> dict[str, Any]:
    """Jupyter shows a cell's value and then every open figure, so one that was shown must close."""
    plt.close(figure)
    return {}


def panel_size(panels: int) -> tuple[float, float]:
    """The usual width and height of one of so many panels, in inches."""
    return (5.4, 3.8) if panels == 1 else (3.1, 2.8)


def _new_axes(
    panels: int, columns: int, size: tuple[float, float] | None, share_y: bool
) -> list[Axes]:
    rows = -(-panels // columns)
    width, height = size or panel_size(panels)
    inches = np.minimum([width * columns + 0.4, height * rows + 0.3], _MAX_INCHES)
    grid = plt.subplots(
        rows, columns, figsize=tuple(inches), sharey=share_y, squeeze=False, layout="constrained"
    )[1].ravel()
    for ax in grid[panels:]:
        ax.remove()
    for ax in grid[:panels]:
        ax.spines[["top", "right"]].set_visible(False)
    return list(grid[:panels])


def _given_axes(ax: Any, panels: int) -> list[Axes]:
    axes = [ax] if isinstance(ax, Axes) else list(np.ravel(np.asarray(ax, dtype=object)))
    if not all(isinstance(one, Axes) for one in axes):
        raise ModelError(
            f"ax= takes matplotlib Axes, not {type(ax).__name__}. Make them with "
            "fig, ax = plt.subplots()."
        )
    if len(axes) not in (1, panels):
        raise ModelError(
            f"The plot has {counted(panels, 'panel')}, but ax= has {len(axes)} Axes. Pass one for "
            "each panel, or a single one."
        )
    return axes


def evenly(count: int, most: int) -> Array:
    """At most ``most`` of ``range(count)``, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def name_ticks(ax: Axes, axis: str, labels: Sequence[Any], positions: Array | None = None) -> None:
    """Put labels at 0, 1, ... or at ``positions``: slanted if crowded, and thinned if too many."""
    inches = (ax.bbox.width if axis == "x" else ax.bbox.height) / ax.figure.dpi
    kept = evenly(len(labels), max(int(7 * inches), 8))
    positions = kept if positions is None else positions[kept]
    texts, slant = [wrapped(labels[i], 36 if axis == "y" else 24, 2) for i in kept], {}
    longest = max(len(line) for text in texts for line in text.split("\n"))
    if axis == "x" and 0.085 * (longest + 1) * len(kept) > inches:
        slant = {"rotation": 90, "rotation_mode": "anchor", "ha": "right", "va": "center"}
        if len(kept) < 3 * inches:
            slant |= {"rotation": 40, "va": "top"}
    getattr(ax, f"{axis}axis").set_ticks(positions, texts, **slant, **LITERAL)


def ratio_locator(low: float, high: float) -> ticker.Locator:
    """Round numbers along a logarithmic axis, whatever its range."""
    decades = np.log10(high) - np.log10(low)
    if decades < 0.8:
        return ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    return ticker.LogLocator(subs=(1, 2, 5) if decades < 2.6 else (1,), numticks=8)
