"""The plots of a fit's coefficients."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mvglm.base.plots.forest import IntervalPlot
from mvglm.base.plots.heatmap import heatmap
from mvglm.base.plots.scales import Coefficient, coefficients, intervals, meaning_of
from mvglm.errors import ModelError, listing
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification

# The logarithm of the largest ratio that an axis is asked to show.
_LARGEST = 100


def plot(
    estimates: Estimates[Specification], kind: str, exponentiate: bool | None, alpha: float, ax: Any
) -> Figure:
    """See `Results.plot_coefficients`."""
    meaning, every = meaning_of(estimates.spec), coefficients(estimates, alpha)
    intercepts = [one for one in every if one.name.column == "Intercept"]
    # Intercepts would take over the scale, and a dissimilarity has no neutral value at 0.
    shown = [one for one in every if one.name.term is not None] or intercepts or every
    if exponentiate is None:
        ratios = kind == "forest" and meaning.log_odds and shown is not intercepts
        exponentiate = ratios and not _too_large(shown)
    elif exponentiate:
        refuse_too_large(shown)
    if kind == "heatmap":
        return heatmap(shown, meaning, exponentiate, alpha, ax)
    canvas = IntervalPlot(meaning, exponentiate).forest(shown, ax)
    kind = "Wald" if estimates.draws is None else "credible"
    return canvas.finish(
        estimates.covariance.intervals(alpha, f" {kind} intervals."), meaning.remark
    )


def _too_large(shown: list[Coefficient]) -> list[str]:
    sizes = np.nan_to_num(np.abs(intervals(shown)), posinf=0.0).max(axis=0)
    return [one.name.label for one, size in zip(shown, sizes, strict=True) if size > _LARGEST]


def refuse_too_large(shown: list[Coefficient]) -> None:
    """Refuse intervals that no axis of ratios could show."""
    if labels := _too_large(shown):
        raise ModelError(
            f"The interval of {listing(labels)} is too wide to exponentiate. Measure the variable "
            "in smaller units, or pass exponentiate=False."
        )
