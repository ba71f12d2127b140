"""Coefficients as a heat map of equations by terms."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mvglm.base.plots.scales import Coefficient, axis_label, intervals, nonfinite_label
from mvglm.inference.specification import Meaning
from mvglm.report.digits import level, number
from mvglm.report.plots.canvas import Canvas, name_ticks, ratio_locator
from mvglm.report.plots.style import INK

_MOST_LABELLED = 600


def heatmap(
    coefficients: list[Coefficient],
    meaning: Meaning,
    exponentiate: bool,
    alpha: float,
    ax: Any,
) -> Figure:
    """A shared slope is repeated in every equation, as in `coef_table`."""
    used = dict.fromkeys(one.name.equation for one in coefficients)
    equations = [e for e in meaning.headings if e in used or None in used]
    others = [e for e in used if e is not None and e not in meaning.headings]
    row_of = {e: i for i, e in enumerate(equations + others)}
    columns = {c: i for i, c in enumerate(dict.fromkeys(one.name.column for one in coefficients))}
    cells: dict[tuple[int, int], Coefficient] = {}
    for one in coefficients:
        applies_to = equations if one.name.equation is None else [one.name.equation]
        for equation in applies_to:
            cells[row_of[equation], columns[one.name.column]] = one
    values = np.full((len(row_of), len(columns)), np.nan)
    for place, one in cells.items():
        values[place] = one.estimate
    top = np.abs(values[np.isfinite(values)]).max(initial=0.0) or 1.0

    headings = [meaning.headings.get(e, str(e)) for e in row_of]
    margins = [0.075 * min(max(map(len, labels)), 36) for labels in (headings, columns)]
    size = np.array([0.58, 0.42]) * values.shape[::-1]
    size = np.clip(size, (2.2, 1.7), (14, 11)) + np.array([1.2 + margins[0], 0.5 + margins[1] / 2])
    canvas = Canvas(ax, size=(size[0], size[1]))
    [axes] = canvas.axes
    colours = mpl.colormaps["RdBu_r"].with_extremes(bad="#d0d0d0")
    image = axes.imshow(
        values.clip(-top, top), colours, vmin=-top, vmax=top, aspect="auto", interpolation="nearest"
    )
    bar = axes.figure.colorbar(image, ax=axes, label=axis_label(meaning, exponentiate), pad=0.02)
    if exponentiate:
        low, high = np.exp([-top, top])
        ticks = [t for t in ratio_locator(low, high).tick_values(low, high) if low <= t <= high]
        bar.set_ticks(np.log(ticks).tolist(), labels=[f"{tick:.10g}" for tick in ticks])
    name_ticks(axes, "x", list(columns))
    name_ticks(axes, "y", headings)
    axes.tick_params(length=0)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    cell_width = axes.bbox.width / axes.figure.dpi / len(columns)
    labelled = values.size <= _MOST_LABELLED and bool(cell_width > 0.3)
    _label_cells(axes, cells, top, exponentiate, labelled)
    canvas.label("Term", meaning.title or "Equation")
    return canvas.finish(
        f"Bold: the {level(alpha)} interval excludes {int(exponentiate)}."
        if labelled and np.isfinite(intervals(coefficients)[1:]).any()
        else "",
        "Grey: no estimate." if np.isnan(values).any() else "",
        meaning.remark,
    )


def _label_cells(
    ax: Axes,
    cells: dict[tuple[int, int], Coefficient],
    top: float,
    exponentiate: bool,
    numbers: bool,
) -> None:
    """An infinite estimate has the colour of the largest finite one, so it is always marked."""
    sizes: dict[int, float] = {}
    for (_, column), one in cells.items():
        if np.isfinite(one.estimate):
            sizes[column] = max(sizes.get(column, 0.0), abs(one.estimate))
    for (row, column), one in cells.items():
        value = one.estimate
        if np.isinf(value):
            text = nonfinite_label(one, exponentiate)
        elif not numbers:
            continue
        elif np.isnan(value):
            text = "aliased" if one.name.aliased else "?"
        else:
            text = _ratio(value, sizes[column]) if exponentiate else _short(value, sizes[column])
        style: dict[str, Any] = {"color": "white" if abs(value) > 0.6 * top else INK}
        style["weight"] = "bold" if one.lower > 0 or one.upper < 0 else "normal"
        ax.text(column, row, text, ha="center", va="center", fontsize=8, **style)


def _short(value: float, largest: float) -> str:
    """A term's cells share their decimals, which its ``largest`` value sets.

    A cell has no room for a table's digits, but as there, only zero is printed as zero.
    """
    text = number(value, int(np.searchsorted([-100, -10, -0.1, -0.01], -largest)))
    if not 1e-3 <= largest < 1000 or (value and not float(text)):
        text = f"{value:.1g}".replace("e-0", "e-").replace("e+0", "e")
    return text.replace("-", "−")


def _ratio(logarithm: float, largest: float) -> str:
    if logarithm and largest < 1e-3:
        return ("1+" if logarithm > 0 else "1−") + _short(abs(logarithm), largest)
    ratio = np.exp(logarithm)
    return number(ratio, 3) if largest < 0.1 else _short(ratio, ratio)
