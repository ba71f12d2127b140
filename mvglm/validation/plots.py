"""The plots of calibration and of influence."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mvglm.arrays import Array
from mvglm.data.labels import find_labels
from mvglm.errors import ModelError, check_alpha, check_option, is_whole
from mvglm.inference.distributions import critical_value
from mvglm.report.digits import label, level
from mvglm.report.plots.binning import similar_groups
from mvglm.report.plots.canvas import MAX_PANELS, Canvas, evenly
from mvglm.report.plots.style import GREY, INK, LITERAL, looks, setting, wrapped
from mvglm.validation.forecasts import Forecasts

_USUAL_PANELS = 12
_MANY_POINTS = 4000


def _calibration(
    forecasts: Forecasts, code: int, cumulative: bool, bins: int, alpha: float
) -> Array:
    """For each group: the mean prediction, the observed proportion, and Wilson's limits."""
    if cumulative:
        p, happened = forecasts.table[: code + 1].sum(axis=0), forecasts.y <= code
        units = np.arange(len(p))
    else:
        rows = np.flatnonzero(
            (forecasts.codes == code) & (forecasts.sizes > 1)[forecasts.unit_of_row]
        )
        p, happened, units = (
            forecasts.p[rows],
            forecasts.happened[rows],
            forecasts.unit_of_row[rows],
        )
    weights, counts = forecasts.weights[units], forecasts.counts[units]
    groups = similar_groups(p.round(12), counts, bins)
    totals = np.bincount(groups, weights)
    predicted, observed = (np.bincount(groups, weights * one) / totals for one in (p, happened))
    # z² over Kish's effective size
    c = critical_value(alpha, np.inf) ** 2 * np.bincount(groups, weights**2 / counts) / totals**2
    centre, reach = observed + c / 2, np.sqrt(c * observed * (1 - observed) + c**2 / 4)
    return np.array([predicted, observed, (centre - reach) / (1 + c), (centre + reach) / (1 + c)])


def plot_calibration(
    forecasts: Forecasts, own: bool, which: str, categories: Any, bins: int, alpha: float, ax: Any
) -> Figure:
    """See `Results.plot_calibration`."""
    outcomes, cumulative = forecasts.outcomes, which == "cumulative"
    check_option("which", which, ("prob", "cumulative"))
    check_alpha(alpha)
    if not is_whole(bins) or bins < 3:
        raise ModelError(f"bins={bins!r} must be a whole number, and at least 3.")
    if cumulative and not outcomes.ordinal:
        raise ModelError("which='cumulative' is for an ordinal regression. Leave it out.")
    offered = np.unique(forecasts.codes[(forecasts.sizes > 1)[forecasts.unit_of_row]])
    offered = offered[:-1] if cumulative else offered
    if not len(offered):
        raise ModelError("There is nothing to draw, as no set has two alternatives.")
    codes = offered[evenly(len(offered), _USUAL_PANELS)]
    if categories is not None:
        codes = offered[
            find_labels("categories", categories, [outcomes.labels[c] for c in offered])
        ]
    if len(codes) > MAX_PANELS:
        raise ModelError(f"categories= makes {len(codes)} panels, and the limit is {MAX_PANELS}.")
    canvas = Canvas(ax, len(codes), share_y=False, columns=2 if len(codes) == 4 else None)
    styles, entries = looks(len(outcomes.labels), outcomes.ordinal), []
    together = len(canvas.axes) < len(codes)
    for panel, code in enumerate(codes):
        axes, look = canvas.axes[0 if together else panel], styles[code]
        predicted, observed, lower, upper = _calibration(forecasts, code, cumulative, bins, alpha)
        name = outcomes.labels[code]
        title = f"{outcomes.name} ≤ {name}" if cumulative else setting(outcomes.name, name)
        axes.vlines(predicted, lower, upper, color=look.colour, alpha=0.6)
        entries.append((axes.plot(predicted, observed, label=str(name), **look.point)[0], title))
        if not together:
            axes.set_title(wrapped(title), fontsize="medium", **LITERAL)
    for axes in canvas.axes:
        ends = min(axes.dataLim.min), max(axes.dataLim.max)
        axes.plot(ends, ends, color=GREY, linewidth=0.8, zorder=1)
    canvas.label("Predicted probability", "Observed proportion")
    if together:
        canvas.legend(entries, "")
    some = categories is None and len(codes) < len(offered)
    return canvas.finish(
        f"Groups of similar predictions, with {level(alpha)} intervals for independent "
        f"{outcomes.subject}s, which should meet the line.",
        "These are the fit's own data, which cannot show overfitting." * own,
        f"{len(codes)} of {len(offered):,} are shown; pass categories= for others." * some,
        *forecasts.notes,
    )


def plot_influence(
    frame: pd.DataFrame, unit: str, labels: int, notes: list[str], ax: Any
) -> Figure:
    """See `Influence.plot`."""
    if not is_whole(labels) or labels < 0:
        raise ModelError(f"labels={labels!r} must be a number of points, such as 5.")
    frame = frame[["hat_diag", "cooks_d"]].dropna()
    if not len(frame):
        raise ModelError(" ".join(["There is nothing to draw.", *filter(None, notes)]))
    leverage, distance = frame.to_numpy().T
    canvas = Canvas(ax)
    [axes] = canvas.axes
    many, colour = len(frame) > _MANY_POINTS, looks(1, False)[0].colour
    axes.plot(
        leverage, distance, "o", color=colour, ms=2 if many else 4, alpha=0.7, rasterized=many
    )
    middle = (leverage.min() + leverage.max()) / 2
    for point in np.argsort(-distance, kind="stable")[:labels]:
        left = leverage[point] > middle
        axes.annotate(
            wrapped(label(frame.index[point]), 36, 1),
            (leverage[point], distance[point]),
            (-5 if left else 5, 0),
            textcoords="offset points",
            ha="right" if left else "left",
            va="center",
            fontsize=8,
            color=INK,
            **LITERAL,
        )
    canvas.label("Leverage", "Cook's distance")
    return canvas.finish(f"A point for each {unit}.", *notes)
