"""The plot of an ordinal model's slopes at each cut-point, beside the common ones."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mvglm.arrays import Array
from mvglm.base.plots.coefficients import refuse_too_large
from mvglm.base.plots.forest import IntervalPlot
from mvglm.base.plots.scales import Coefficient, coefficients, meaning_of
from mvglm.errors import ModelError
from mvglm.inference.capabilities import Need, require
from mvglm.inference.estimates import Estimates
from mvglm.regression import ratios
from mvglm.regression.data.cells import Cells
from mvglm.regression.scale import SCALE
from mvglm.regression.specification import RegressionSpec
from mvglm.report.digits import level
from mvglm.report.plots.canvas import MAX_PANELS


def plot(estimates: Estimates[RegressionSpec], exponentiate: bool, alpha: float, ax: Any) -> Figure:
    """Refit with every slope shared and with none, by the fit's own method and covariance."""
    spec = estimates.spec
    if len(spec.equations) < 2 or not _slopes(estimates, alpha):
        raise ModelError("Slopes by cut-point need three categories and a covariate.")
    require(estimates, Need.UNCONSTRAINED, "The plot of slopes by cut-point")
    parallel = estimates
    if spec.family.nonparallel:
        parallel = _converged(estimates.refit(spec.variant(nonparallel=False)))
    free, source = spec.variant(nonparallel=True, thresholds="flexible"), "the non-parallel model"
    try:
        slopes = _slopes(_converged(estimates.refit(free)), alpha)
    except ModelError:
        if not isinstance(free.kernel.ratio, ratios.Cumulative):
            raise
        # Non-parallel cumulative curves often cross. A binary fit at each cut always exists.
        slopes = [s for cut in free.modelled[:-1] for s in _at_cut(free, cut, estimates, alpha)]
        source = "a binary fit at each cut, since the non-parallel model has no valid fit"
    spans: dict[Any, float] = dict(zip(free.equations, free.spans, strict=True))
    slopes = [Coefficient(n, *np.divide(values, spans[n.equation])) for n, *values in slopes]
    slopes += _slopes(parallel, alpha)
    if exponentiate:
        refuse_too_large(slopes)
    intervals = IntervalPlot(meaning_of(free), exponentiate)
    note = f"Slopes from {source}, with {level(alpha)} intervals."
    count = len(intervals.rows(slopes))
    if count > MAX_PANELS or (count > 1 and isinstance(ax, Axes)):
        return intervals.forest(slopes, ax).finish(note)
    return intervals.panels(slopes, ax).finish(note, "Line and band: the common slope.")


def _converged(refit: Estimates[RegressionSpec]) -> Estimates[RegressionSpec]:
    if not refit.optimum.converged:
        description = refit.spec.description
        raise ModelError(f"The refit of {description} did not converge. Use fewer terms.")
    return refit


def _slopes(estimates: Estimates[RegressionSpec], alpha: float) -> list[Coefficient]:
    return [c for c in coefficients(estimates, alpha) if c.name.term and c.name.equation != SCALE]


def _at_cut(
    free: RegressionSpec, cut: int, like: Estimates[RegressionSpec], alpha: float
) -> list[Coefficient]:
    above = np.arange(len(free.categories)) > cut
    cells = free.sample.cells.expand(partial(_recoded, cut + above))
    binary = free.variant(cells)
    # Cluster covariances read the sample's own cells, which must be split in the same way.
    binary.encoder = replace(binary.encoder, codes=above.astype(np.int16))
    return _slopes(_converged(like.refit(binary)), alpha)


def _recoded(codes: Array, cells: Cells) -> list[Cells]:
    return [replace(cells, y=codes[cells.y])]
