"""What leaving out each row, pattern or set would do to the estimates."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import ModelError, counted
from mvglm.inference.capabilities import Need, require
from mvglm.inference.estimates import Estimates
from mvglm.report.document import Printable, Summary, paragraphs
from mvglm.report.tables import grid_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ALONE = 1 - 1e-7  # with this share of the information in some direction, nothing else has any
_SHOWN = 10


class Contributions(NamedTuple):
    """What n units add to a fit."""

    places: Array  # in the index
    scores: Array  # (n, k)
    roots: Array  # (n, m, k): each one's expected information is its root′ root


class Deletions(NamedTuple):
    """The units that are left out in turn."""

    unit: str
    index: pd.Index
    contributions: Iterable[Contributions]  # a few at a time
    repeated: bool  # whether freq_weights repeat them, and only one of the repeats is left out


def information_roots(p: Array, gradients: Array, weights: Array) -> Array:
    """(n, J, k), from probabilities (J, n) and their gradients (J, n, k)."""
    return (gradients * np.sqrt(weights / np.where(p > 1e-200, p, np.inf))[..., None]).swapaxes(
        0, 1
    )


def check_deletions(estimates: Estimates[Any], dependence: tuple[str, str] | None) -> None:
    """Refuse a fit whose estimates do not maximise a sum over its rows or sets."""
    what = "get_influence()"
    if dependence is not None:
        raise ModelError(
            f"{what} takes the rows or sets as independent, and is not offered for "
            f"{dependence[0]}. Call it on {dependence[1]}."
        )
    require(estimates, Need.ROWS, what, "")
    require(estimates, Need.MAXIMUM, what, "Fit again without the rows in doubt.")


class Influence(Printable):
    """What each row, pattern or set does to a fit. Printing it shows the most influential."""

    def __init__(self, estimates: Estimates[Any], deletions: Deletions) -> None:
        spec, basis = estimates.spec, estimates.optimum.basis
        information = estimates.problem.expected_information(estimates.theta)
        values, vectors = np.linalg.eigh(basis.T @ information @ basis)
        seen = values > 1e-13 * values.max(initial=0.0)
        if not seen.any():
            raise ModelError("No estimate of the fit is free and finite, so nothing can move one.")
        # In these coordinates the information is the identity.
        axes = basis @ vectors[:, seen] / np.sqrt(values[seen])
        errors = estimates.public[1]
        in_errors = (estimates.jacobian @ axes).T / np.where(errors > 0, errors, np.nan)
        scale = axes.shape[1] * estimates.dispersion * spec.mean_weight
        table = np.full((len(deletions.index), 2 + len(errors)), np.nan)
        for places, scores, roots in deletions.contributions:
            roots = roots @ axes
            steps = _steps(roots, scores @ axes)
            leverage, distance = (roots**2).sum(axis=(1, 2)), (steps**2).sum(axis=1) / scale
            table[places] = np.c_[leverage, distance, steps @ in_errors]
        columns = ["hat_diag", "cooks_d", *(f"dfb_{label}" for label in spec.parameters.labels)]
        self._frame = pd.DataFrame(table, deletions.index, columns)
        self._labels, self._unit = spec.parameters.labels, deletions.unit
        self._repeated = deletions.repeated

    def summary_frame(self) -> pd.DataFrame:
        """Leverage, Cook's distance and DFBETAS.

        Returns
        -------
        DataFrame
            A row for each row of the data, pattern or set; NaN for one that was dropped.
            ``hat_diag`` is the trace of its block of the hat matrix, and ``cooks_d`` Cook's
            distance. ``dfb_<label>`` is a parameter's estimate less that without the row, in
            standard errors. Those two come from one scoring step.
        """
        return self._frame.copy()

    def plot(self, *, labels: int = 5, ax: Axes | None = None) -> Figure:
        """Plot Cook's distance against the leverage.

        Parameters
        ----------
        labels : int
            How many of the most influential are named.
        ax : Axes, optional

        Returns
        -------
        Figure
        """
        from mvglm.validation.plots import plot_influence

        return plot_influence(self._frame, self._unit, labels, self._notes(), ax)

    def _notes(self) -> list[str]:
        alone = (self._frame["hat_diag"].notna() & self._frame["cooks_d"].isna()).sum()
        repeats = f"Of a {self._unit} that freq_weights repeat, one repeat is left out."
        needed = (
            f"No distance exists for {counted(alone, self._unit)} without which some parameter "
            "would have no estimate."
        )
        return [repeats * self._repeated, needed * bool(alone)]

    def _document(self) -> Summary:
        used = np.flatnonzero(self._frame["hat_diag"].notna())
        distances = np.nan_to_num(self._frame["cooks_d"].to_numpy()[used], nan=np.inf)
        top = self._frame.iloc[used[np.argsort(-distances, kind="stable")[:_SHOWN]]]
        changes = top.iloc[:, 2:].to_numpy()
        most = np.nan_to_num(np.abs(changes), nan=-1.0).argmax(axis=1)
        largest = changes[np.arange(len(top)), most]
        moved = np.where(np.isnan(largest), "", self._labels[most])
        shown = top.iloc[:, :2].assign(**{"largest dfb": largest, "of": moved})
        reading = (
            f"The {len(top)} of {len(used):,} with the largest Cook's distance; summary_frame() "
            f"has all. A dfb is the estimate less that without the {self._unit}, in standard "
            "errors. Both come from one scoring step, which can understate a large change."
        )
        parts = paragraphs(reading, *self._notes())
        return Summary(f"Influence by {self._unit}", [grid_of(shown), *parts])


def _steps(roots: Array, scores: Array) -> Array:
    """(I − A′A)⁻¹ s for each unit's root A and score s, by way of A's shorter side."""
    across = roots.swapaxes(1, 2)
    is_wide = roots.shape[1] < roots.shape[2]
    hat = roots @ across if is_wide else across @ roots
    alone = np.trace(hat, axis1=1, axis2=2) > _ALONE
    alone[alone] = np.linalg.eigvalsh(hat[alone])[:, -1] > _ALONE
    hat[alone] = 0.0
    rest, scores = np.eye(hat.shape[1]) - hat, scores[..., None]
    if is_wide:
        steps = scores + across @ np.linalg.solve(rest, roots @ scores)
    else:
        steps = np.linalg.solve(rest, scores)
    return np.where(alone[:, None], np.nan, steps[..., 0])
