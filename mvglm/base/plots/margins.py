"""The plot of some margins, or of their contrasts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mvglm.errors import ModelError, listing
from mvglm.inference.quantities import Outcome
from mvglm.report.digits import level
from mvglm.report.plots.curves import Chart, Panel, check_panels, draw, read_scale
from mvglm.report.plots.style import setting

_FEWEST_FOR_CURVES = 4


@dataclass(frozen=True)
class Picture:
    """A ``summary_frame()``, the columns that say what its rows are, and its scale."""

    frame: pd.DataFrame
    keys: list[str]
    outcome: Outcome
    link: str

    def draw(
        self, x: str | None, scale: str, alpha: float | None, notes: tuple[str, ...], ax: Any
    ) -> Figure:
        """See `Margins.plot`."""
        frame, keys, outcome = self.frame, self.keys, self.outcome
        if keys[:2] == ["variable", "contrast"] and x in (None, "variable"):
            frame = frame.assign(variable=frame["variable"] + ": " + frame["contrast"])
            keys, x = [key for key in keys if key != "contrast"], "variable"
        if not np.isfinite(frame["estimate"]).any():
            raise ModelError("There is nothing to draw: no estimate is finite.")
        counts = {key: frame[key].nunique() for key in keys}
        others = [key for key in keys if key != "category"]
        x = x or max(others, key=counts.__getitem__, default="category")
        x = "category" if counts[x] == 1 and counts["category"] > 1 else x
        rest = sorted((k for k in keys if k != x and counts[k] > 1), key=lambda k: k != "category")
        held = [setting(k, frame[k].iloc[0]) for k in others if k != x and counts[k] == 1]
        series, splits = (rest[0], rest[1:]) if rest else ("category", [])
        places, levels = self._places(frame[x])
        codes, names = (
            (np.zeros(len(frame), int), [""]) if series == x else pd.factorize(frame[series])
        )
        groups = frame.groupby(splits, sort=False).ngroup().to_numpy() if splits else 0 * codes
        check_panels(x, listing(splits, quote=False), groups.max() + 1)
        at, order = np.unique(places, return_inverse=True)
        grid = np.full((3, groups.max() + 1, len(names), len(at)), np.nan)
        grid[:, groups, codes, order] = frame[["estimate", "lower", "upper"]].T
        grid[np.isinf(grid)] = np.nan
        panels = [
            Panel(
                ", ".join(setting(name, frame[name].iloc[row]) for name in splits),
                np.broadcast_to(at, grid.shape[2:]),
                grid[0, group],
                None if alpha is None else (grid[1, group], grid[2, group]),
            )
            for group, row in enumerate(np.unique(groups, return_index=True)[1])
        ]
        are_probabilities = self.link == "logit" and outcome.quantity.is_probability
        scale = read_scale(scale, are_probabilities)
        legend, colours, of_outcomes = list(names), None, series == "category" != x
        if of_outcomes and set(legend) <= set(outcome.labels):
            colours = len(outcome.labels), [outcome.labels.index(name) for name in names]
            legend = [outcome.quantity.legend(label) for label in legend]
        elif series != x and counts["category"] == 1 and outcome.quantity.which != "mean":
            held.append(f"{outcome.name}: {outcome.quantity.legend(frame['category'].iloc[0])}")
        chart = Chart(
            panels,
            legend,
            outcome.ordered and of_outcomes,
            levels,
            outcome.name if x == "category" else x,
            outcome.axis_label,
            outcome.name if series == "category" else series,
            [
                *notes,
                f"{'; '.join(held)}." if held else "",
                f"{level(alpha)} intervals." if alpha else "",
            ],
            colours=colours,
            scale="log" if self.link == "log" else scale,
            are_probabilities=are_probabilities and series != x,
            reference={"log": 1.0, "identity": 0.0}.get(self.link),
            columns=counts[splits[-1]] if len(splits) > 1 else None,
        )
        return draw(chart, ax)

    @staticmethod
    def _places(values: pd.Series) -> tuple[np.ndarray, list[Any] | None]:
        """Where each row stands along the axis, and the labels there unless they are numbers."""
        codes, levels = pd.factorize(values)
        if (
            values.dtype.kind in "if"
            and len(levels) >= _FEWEST_FOR_CURVES
            and values.name != "category"
        ):
            return values.to_numpy(float), None
        return codes.astype(float), [f"{v:.5g}" if isinstance(v, float) else v for v in levels]
