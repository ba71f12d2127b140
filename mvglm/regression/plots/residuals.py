"""The plots of a regression's residuals."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from mvglm.arrays import Array
from mvglm.data.factor import sorted_levels
from mvglm.data.screening import whole_numbers
from mvglm.data.table import Labels
from mvglm.errors import DataError, ModelError, check_option
from mvglm.inference.distributions import critical_value
from mvglm.inference.estimates import Estimates
from mvglm.regression.checks.goodness import fit_on_own_table
from mvglm.regression.observations import Observations
from mvglm.regression.specification import RegressionSpec
from mvglm.report.plots.binning import similar_groups
from mvglm.report.plots.canvas import Canvas, evenly, name_ticks
from mvglm.report.plots.style import GREY, Style, looks

_MOST_POINTS = 4000
# A table of counts can stand for more subjects than memory holds.
_MOST_SUBJECTS = 2_000_000
_POINTS, _MEANS = (look.colour for look in looks(2, False))
_QUANTILE = "Randomised quantile residual"


class _Subjects(NamedTuple):
    """A quantile residual for each subject."""

    values: Array
    cell: Array
    weights: Array
    note: str


def plot(
    estimates: Estimates[RegressionSpec],
    x: str | None,
    kind: str,
    rng: np.random.Generator,
    ax: Any,
    observations: type[Observations] = Observations,
) -> Figure:
    """See `RegressionResults.plot_residuals`."""
    check_option("kind", kind, ("quantile", "qq", "standardized"))
    if x is not None and kind != "quantile":
        raise ModelError(f"kind={kind!r} has its own x axis. Leave out x, or use kind='quantile'.")
    if kind == "standardized":
        return _standardized(estimates, rng, ax)
    rows = observations(estimates, "plot_residuals()")
    if kind == "qq":
        return _normal_quantiles(_subjects(rows, rng), ax)
    places, levels = _x_of_cells(rows, x)
    label = rows.fitted_label if x is None else str(x)
    return _against(_subjects(rows, rng), places, levels, label, rng, ax)


def _subjects(rows: Observations, rng: np.random.Generator) -> _Subjects:
    cells, note = rows.cells, ""
    most = max(_MOST_SUBJECTS, len(cells))
    if (total := cells.frequencies.sum()) > most:
        counts = whole_numbers(cells.frequencies, "A residual for each subject")
        rows.cells = replace(cells, frequencies=rng.binomial(counts, most / total).astype(float))
        note = f"From a random {100 * most / total:.2g}% of the subjects."
    values, cell = rows.quantile_residuals(rng)
    return _Subjects(values, cell, (cells.weights / cells.frequencies)[cell], note)


def _x_of_cells(rows: Observations, x: str | None) -> tuple[Array, list[Any] | None]:
    """Each cell's place along the axis, NaN if it has none; and the levels of a factor."""
    if x is None:
        return rows.fitted(), None
    sample = rows.spec.sample
    [cells] = sample.cells_with([str(x)], "x=").collect(lambda cells: cells)
    column = cells.table[str(x)]
    if isinstance(column, Labels):
        levels = column.used() if column.declared else sorted_levels(column.used())
        codes = column.codes_in(levels)
        places = np.where(codes < 0, np.nan, codes)
    elif column.ndim == 1 and column.dtype.kind not in "mM":
        places, levels = column.astype(float), None
    else:
        raise DataError(f"x={x!r} must be one column of numbers or labels. Convert it first.")
    if not np.isfinite(places).any():
        raise DataError(f"x={x!r} is missing in every row of the fit.")
    return places, levels


def _against(
    subjects: _Subjects,
    places: Array,
    levels: list[Any] | None,
    label: str,
    rng: np.random.Generator,
    ax: Any,
) -> Figure:
    known = np.isfinite(places[subjects.cell])
    x, y, weights = places[subjects.cell[known]], subjects.values[known], subjects.weights[known]
    canvas = Canvas(ax)
    [axes] = canvas.axes
    shown = _sample(y, rng)
    jitter = 0.0 if levels is None else rng.uniform(-0.25, 0.25, len(shown))
    _scatter(axes, x[shown] + jitter, y[shown], Style(_POINTS), len(shown))

    groups = similar_groups(x, np.ones(len(x))) if levels is None else x.astype(np.intp)
    totals = np.bincount(groups, weights)
    with np.errstate(invalid="ignore"):
        centres, means = (np.bincount(groups, weights * v) / totals for v in (x, y))
        # Under the model each residual has variance 1.
        errors = np.sqrt(np.bincount(groups, weights**2)) / totals
    margin = critical_value(0.05, np.inf) * errors
    axes.vlines(centres, means - margin, means + margin, color=_MEANS, linewidth=2, zorder=3)
    axes.plot(centres, means, "D", color=_MEANS, mec="black", mew=0.6, label="mean", zorder=4)
    _guides(axes)
    if levels is not None:
        name_ticks(axes, "x", levels)
    canvas.label(label, _QUANTILE)
    return canvas.finish(
        "Diamonds: group means with 95% intervals, which should hold 0.",
        subjects.note,
        _sample_note(len(shown), len(y)),
        "" if known.all() else f"Left out: {(~known).sum():,} without a value of {label}.",
    )


def _normal_quantiles(subjects: _Subjects, ax: Any) -> Figure:
    order = np.argsort(subjects.values)
    weights, count = subjects.weights[order], len(order)
    shares = (np.cumsum(weights) - weights / 2) / weights.sum()
    # Neighbouring points overlap in the middle, but never in the tails.
    tail = np.arange(min(count, _MOST_POINTS // 4))
    shown = np.unique(np.r_[tail, evenly(count, _MOST_POINTS // 2), count - 1 - tail])
    shares, effective = shares[shown], weights.sum() ** 2 / (weights @ weights)
    expected = special.ndtri(shares)
    canvas = Canvas(ax, size=(4.2, 4.0))
    [axes] = canvas.axes
    _scatter(axes, expected, subjects.values[order[shown]], Style(_POINTS), 1)
    # The order statistics of uniform numbers have beta distributions.
    shape = effective * shares + 0.5, effective * (1 - shares) + 0.5
    lower, upper = (special.ndtri(special.betaincinv(*shape, p)) for p in (0.025, 0.975))
    axes.fill_between(expected, lower, upper, color=GREY, alpha=0.2, linewidth=0, zorder=0)
    axes.axline((0, 0), slope=1, color=GREY, linewidth=1, zorder=1)
    canvas.label("Standard normal quantile", _QUANTILE)
    return canvas.finish("Band: pointwise 95%, if the model is right.", subjects.note)


def _standardized(
    estimates: Estimates[RegressionSpec], rng: np.random.Generator, ax: Any
) -> Figure:
    spec = estimates.spec
    fit = fit_on_own_table(estimates, [])
    residuals, expected = fit.standardized_residuals.to_numpy(), fit.expected.to_numpy()
    row, category = np.nonzero(np.isfinite(residuals) & (expected > 0))
    if not len(row):
        raise ModelError(
            "The model fits its table exactly, so it has no standardised residuals. Use "
            "kind='quantile' against a column that the model leaves out."
        )
    shown = _sample(residuals[row, category], rng)
    canvas = Canvas(ax)
    [axes] = canvas.axes
    entries = []
    for j, look in enumerate(looks(len(spec.categories), spec.family.ordinal)):
        rows = row[shown][category[shown] == j]
        points = _scatter(axes, expected[rows, j], residuals[rows, j], look, len(shown))
        entries.append((points, spec.categories[j]))
    _guides(axes)
    canvas.label("Fitted count", "Standardised residual")
    canvas.legend(entries, spec.sample.response.name_or(""))
    sparse = "Many fitted counts are small, so large residuals are to be expected."
    return canvas.finish(
        f"A point for each cell of {fit.table_description}.",
        _sample_note(len(shown), len(row)),
        "" if fit.valid else sparse,
    )


def _sample(values: Array, rng: np.random.Generator) -> Array:
    """The positions to draw: all, or a random few with the most extreme."""
    if len(values) <= _MOST_POINTS:
        return np.arange(len(values))
    extreme = np.argpartition(-np.abs(values), 20)[:20]
    return np.union1d(extreme, rng.choice(len(values), _MOST_POINTS, replace=False))


def _sample_note(shown: int, total: int) -> str:
    return f"Drawn: {shown:,} of {total:,} points, with the most extreme." if shown < total else ""


def _scatter(ax: Axes, x: Array, y: Array, look: Style, n_drawn: int) -> Any:
    area, opacity = (22, 0.8) if n_drawn <= 300 else (8, 0.35)
    return ax.scatter(
        x, y, area, color=look.colour, marker=look.marker, alpha=opacity, linewidths=0
    )


def _guides(ax: Axes) -> None:
    for height in (-2, 0, 2):
        ax.axhline(height, color=GREY, linewidth=0.8, linestyle=":" if height else "-", zorder=1)
