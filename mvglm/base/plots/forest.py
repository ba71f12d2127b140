"""Coefficients with their intervals: as a forest, or in a panel for each term."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mvglm.arrays import Array
from mvglm.base.plots.scales import Coefficient, axis_label, intervals, nonfinite_label
from mvglm.inference.specification import Meaning
from mvglm.report.plots.canvas import Canvas, name_ticks, ratio_locator
from mvglm.report.plots.style import GREY, INK, LITERAL, Style, looks, wrapped

_SHARED = Style(INK, "s")


@dataclass(frozen=True)
class IntervalPlot:
    """Draws estimates with their intervals."""

    meaning: Meaning
    exponentiate: bool

    def rows(self, coefficients: list[Coefficient]) -> dict[str, list[Coefficient]]:
        """The equations of one column stand together; any other parameter stands alone."""
        rows: dict[str, list[Coefficient]] = {}
        for one in coefficients:
            together = one.name.equation in self.meaning.headings
            rows.setdefault(one.name.column if together else one.name.label, []).append(one)
        return rows

    def forest(self, coefficients: list[Coefficient], ax: Any) -> Canvas:
        """A row for each column of the design, with a colour for each equation."""
        rows, headings = self.rows(coefficients), self.meaning.headings
        ordered = [one for row in rows.values() for one in row]
        sizes = np.array([len(row) for row in rows.values()])
        heights = sizes + 1.4
        middles = np.cumsum(heights) - heights / 2
        positions = np.concatenate(
            [middle + np.arange(n) - (n - 1) / 2 for middle, n in zip(middles, sizes, strict=True)]
        )
        longest = min(max(map(len, rows)), 36)
        spacing = 0.16 if longest == 36 else 0.125
        canvas = Canvas(ax, size=(4.4 + 0.08 * longest, max(0.7 + spacing * heights.sum(), 2.0)))
        [axes] = canvas.axes
        limits = self._scale(axes, "x", intervals(ordered))
        self._draw_intervals(axes, "x", ordered, positions, limits)
        for middle, height in zip(middles[1::2], heights[1::2], strict=True):
            axes.axhspan(middle - height / 2, middle + height / 2, color="#f3f3f3", lw=0, zorder=0)
        axes.set_ylim(heights.sum(), 0)
        name_ticks(axes, "y", list(rows), middles)
        axes.tick_params(axis="y", length=0)
        canvas.label(axis_label(self.meaning, self.exponentiate), "Term")
        equations = {one.name.equation for one in coefficients}
        entries = [
            (_legend_handle(self._styles[e]), headings[e]) for e in headings if e in equations
        ]
        if entries:
            if None in equations:
                entries.append((_legend_handle(_SHARED), "common to all"))
            canvas.legend(entries, self.meaning.title)
        return canvas

    def panels(self, coefficients: list[Coefficient], ax: Any) -> Canvas:
        """A panel for each column: its slope in each equation, over a band for the common one."""
        rows, headings = self.rows(coefficients), self.meaning.headings
        size = max(3.1, min(0.3 * len(headings), 8)), 3.2
        canvas = Canvas(ax, len(rows), size, share_y=False)
        for axes, (column, row) in zip(canvas.axes, rows.items(), strict=True):
            limits = self._scale(axes, "y", intervals(row))
            own = [one for one in row if one.name.equation is not None]
            self._draw_intervals(axes, "y", own, np.arange(len(own)), limits)
            common = intervals([one for one in row if one.name.equation is None])
            if common.size and np.isfinite(common).all():
                middle, lower, upper = self._shown(common[:, 0])
                axes.axhline(middle, color=INK, linewidth=1.2, label="common slope")
                axes.axhspan(lower, upper, color=GREY, alpha=0.15, linewidth=0)
            axes.set_xlim(-0.5, len(own) - 0.5)
            name_ticks(axes, "x", list(headings.values()))
            axes.set_title(wrapped(column, 34), fontsize="medium", **LITERAL)
        canvas.label(self.meaning.title or "Cut-point", axis_label(self.meaning, self.exponentiate))
        return canvas

    @cached_property
    def _styles(self) -> dict[Any, Style]:
        labels = self.meaning.coloured
        return dict(zip(labels, looks(len(labels), self.meaning.ordered), strict=True))

    def _shown(self, values: Any) -> Any:
        return np.exp(values) if self.exponentiate else values

    def _scale(self, ax: Axes, axis: str, values: Array) -> Array:
        """Set up an axis for the finite values, with a line at no effect. Returns its limits."""
        finite = np.append(values[np.isfinite(values)], 0.0)
        room = 0.1 * (np.ptp(finite) or 10.0)  # for the arrows at the edges
        limits = np.array([finite.min() - room, finite.max() + room])
        if self.exponentiate:
            ax.set(**{f"{axis}scale": "log"})
            ticks = getattr(ax, f"{axis}axis")
            ticks.set_major_locator(ratio_locator(*np.exp(limits)))
            ticks.set_major_formatter(ticker.StrMethodFormatter("{x:.10g}"))
            ticks.set_minor_locator(ticker.NullLocator())
        ax.set(**{f"{axis}lim": self._shown(limits)})
        line = ax.axvline if axis == "x" else ax.axhline
        line(self._shown(0.0), color=GREY, linewidth=0.8, linestyle="--", zorder=1)
        return limits

    def _draw_intervals(
        self, ax: Axes, axis: str, coefficients: list[Coefficient], positions: Array, limits: Array
    ) -> None:
        """A point and a whisker for each; an arrow at the edge, or a word, if it is not finite."""
        flip = slice(None, None, 1 if axis == "x" else -1)
        found = intervals(coefficients)
        equations = [one.name.equation for one in coefficients]
        for equation in dict.fromkeys(equations):
            look = self._styles.get(equation, _SHARED)
            own = np.array([e == equation for e in equations]) & np.isfinite(found[0])
            estimate, lower, upper = self._shown(found[:, own])
            lines = ax.hlines if axis == "x" else ax.vlines
            lines(positions[own], lower, upper, color=look.colour)
            label = self.meaning.headings.get(equation, "common to all")
            ax.plot(*(estimate, positions[own])[flip], label=label, zorder=3, **look.point)
        for i in np.flatnonzero(~np.isfinite(found[0])):
            one, colour = coefficients[i], self._styles.get(equations[i], _SHARED).colour
            words: dict[str, Any] = {"color": colour, "fontsize": 8, "ha": "center", "va": "center"}
            if np.isnan(one.estimate):
                words |= {"rotation": 90 if axis == "y" else 0, "style": "italic"}
                x, y = (self._shown(limits.mean()), positions[i])[flip]
                ax.text(x, y, nonfinite_label(one, self.exponentiate), **words)
                continue
            edge, opposite = limits[::-1] if one.estimate > 0 else limits
            tip, tail = edge + np.array([0.005, 0.11]) * (opposite - edge)
            ax.annotate(
                nonfinite_label(one, self.exponentiate),
                (self._shown(tip), positions[i])[flip],
                (self._shown(tail), positions[i])[flip],
                arrowprops={"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0},
                **words,
            )


def _legend_handle(look: Style) -> Line2D:
    return Line2D([], [], color=look.colour, marker=look.marker, markersize=5)
