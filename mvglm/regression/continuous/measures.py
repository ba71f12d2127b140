"""What ``which=`` asks of a measurement: its mean, quantiles, or probabilities at given values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import ModelError
from mvglm.inference.quantities import Quantity
from mvglm.regression.data.measurement import Measurement, places_among

MEASURES = "mean", "quantile", "exceedance", "cumulative"
TIED = 1e-9  # a share that falls short of q by less has reached it


@dataclass(frozen=True, kw_only=True)
class Measure(Quantity):
    """One of `MEASURES`, at its ``points``: shares for quantiles, and otherwise values."""

    points: tuple[float, ...]
    response: Measurement = field(compare=False)

    @classmethod
    def asked(cls, which: str, q: Any, y: Any, response: Any) -> Self:
        if not isinstance(which, str) or which not in MEASURES:
            raise ModelError(
                f"With continuous=True there is no which={which!r}, and no category to predict. "
                "Use 'mean'; 'quantile' with q=, which is 0.5 for the median; 'exceedance' or "
                "'cumulative' with y=; or in predict(), 'linear'."
            )
        if q is not None and which != "quantile":
            raise ModelError("q= goes with which='quantile'. Pass that too.")
        if (y is not None) != (which in MEASURES[2:]):
            raise ModelError(
                "which='exceedance' or 'cumulative' and y= go together, as in which='exceedance', "
                f"y={response.values[len(response.values) // 2]:.3g} for P({response.name} > y)."
            )
        given: Any
        option, given = ("y", y) if y is not None else ("q", 0.5 if q is None else q)
        listed = pd.Series(
            list(given) if pd.api.types.is_list_like(given) else [given], dtype=object
        )
        points = pd.to_numeric(listed, errors="coerce").to_numpy(float)
        valid = np.isfinite(points) if option == "y" else (points > 0) & (points < 1)
        if not (len(points) and valid.all()):
            kind = "a finite number" if option == "y" else "a number between 0 and 1, such as 0.5"
            raise ModelError(f"{option}={given!r} must be {kind}, or a list of them.")
        return cls(which, points=tuple(dict.fromkeys(points.tolist())), response=response)

    # In words

    @property
    def name(self) -> str:
        return self._words[0].format(self.response.name)

    @property
    def axis_label(self) -> str:
        return self._words[1].format(self.response.name)

    @property
    def _words(self) -> tuple[str, str, str]:
        return {
            "mean": ("mean of {}", "Mean of {}", ""),
            "quantile": ("quantiles of {}", "Quantile of {}", "q = {:g}"),
            "exceedance": ("probabilities of {} > y", "Probability of exceeding", "> {:g}"),
            "cumulative": ("probabilities of {} ≤ y", "Cumulative probability", "≤ {:g}"),
        }[self.which]

    @property
    def is_probability(self) -> bool:
        return self.which in MEASURES[2:]

    @property
    def intervals(self) -> str:
        return "by Woodruff's method" if self.which == "quantile" else super().intervals

    def labels(self, outcomes: Sequence[Any] = ()) -> list[Any]:
        return ["mean"] if self.which == "mean" else list(self.points)

    def legend(self, label: Any) -> Any:
        return label if self.which == "mean" else self._words[2].format(label)

    # In numbers

    @property
    def bounds(self) -> tuple[float, float]:
        values = self.response.values
        return (0.0, 1.0) if self.is_probability else (float(values[0]), float(values[-1]))

    @property
    def places(self) -> Array:
        """The last distinct value up to each point; −1 if there is none."""
        return places_among(self.response.values, np.array(self.points))

    def for_prediction(self, p: Array) -> Array:
        """From the shares of the distinct values, (J, n)."""
        values, below = self.response.values, np.cumsum(p, axis=0)
        if self.which == "mean":
            return (values @ p)[None]
        if self.which == "quantile":
            return np.array([values[(below >= q - TIED).argmax(axis=0)] for q in self.points])
        below = below[self.places] * (self.places >= 0)[:, None]
        return below if self.which == "cumulative" else 1 - below
