"""Predicted probabilities beside what happened, in one form for every model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.core.newton import Objective
from mvglm.data.sample import Sample
from mvglm.data.source import FrameSource, as_frame
from mvglm.errors import DataError, ModelError, counted

# The likelihood of a slope on the forecasts' predictors, which comes last, and of changes to
# their intercepts; and how many of those there are.
Recalibration = tuple[Objective[Sums], int]
_OF_UNITS = ("sizes", "observed", "weights", "counts", "fold")


@dataclass(frozen=True)
class Outcomes:
    """What a model predicts."""

    labels: Sequence[Any]
    name: str  # of the response
    subject: str  # the word for one who responds
    ordinal: bool  # if so, every unit has every outcome, in order
    recalibration: Callable[[Forecasts], Recalibration]
    has_hit_rate: bool = False  # which studies of choices report


@dataclass(frozen=True)
class Forecasts:
    """Units of subjects with the same response and forecast. Each has a row for each outcome."""

    outcomes: Outcomes
    p: Array  # of each row
    codes: Array  # of each row: its place in the labels
    sizes: Array  # each unit's number of rows
    observed: Array  # which of its rows happened
    weights: Array
    counts: Array  # its subjects
    fold: Array  # only the forecasts of one fold come from one fit
    notes: Sequence[str] = ()

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def unit_of_row(self) -> Array:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def y(self) -> Array:
        """Each unit's outcome."""
        return self.codes[self.starts + self.observed]

    @property
    def p_observed(self) -> Array:
        return self.p[self.starts + self.observed]

    @property
    def happened(self) -> Array:
        """Marks the rows of the observed outcomes."""
        return np.bincount(self.starts + self.observed, minlength=len(self.p)) > 0

    @property
    def table(self) -> Array:
        """The probabilities as (J, n), if every unit has every outcome."""
        return self.p.reshape(len(self.sizes), -1).T

    def reweighted(self, ratios: Array) -> Forecasts:
        """With each unit so many times."""
        scaled = replace(self, weights=self.weights * ratios, counts=self.counts * ratios)
        kept, rows = ratios > 0, np.repeat(ratios > 0, self.sizes)
        of_units: dict[str, Any] = {name: getattr(scaled, name)[kept] for name in _OF_UNITS}
        return replace(self, p=self.p[rows], codes=self.codes[rows], **of_units)

    @staticmethod
    def of_folds(folds: Sequence[Forecasts]) -> Forecasts:
        """The forecasts of several fits, together."""
        parts = [replace(one, fold=one.fold + number) for number, one in enumerate(folds)]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("p", "codes", *_OF_UNITS)
        }
        return replace(folds[0], **joined)

    def answered(self, incomplete: int, unit: str) -> Forecasts:
        """Without the units that have no forecast, and with a note of all that were left out."""
        known = ~np.isnan(self.p_observed)
        if not known.any():
            raise DataError(f"The fit has a prediction for no {unit} of these data.")
        unknown = self.counts[~known].sum()
        reasons = [
            *([f"{counted(incomplete, unit)} with missing values"] if incomplete else []),
            *(
                [f"{counted(unknown, self.outcomes.subject)} without a prediction"]
                if unknown
                else []
            ),
        ]
        notes = [f"Left out: {' and '.join(reasons)}."] if reasons else []
        return replace(self.reweighted(known), notes=[*self.notes, *notes])


def check_new_data(newdata: Any, resampling: Mapping[str, Any]) -> None:
    """Refuse options of resampling beside new data."""
    if isinstance(newdata, str):
        raise ModelError(f"The first argument is the new data. Pass method={newdata!r}.")
    for name in (name for name, value in resampling.items() if value is not None):
        raise ModelError(
            f"{name}= is for resampling the fit's own data, and new data are scored as they are. "
            "Leave out one of them."
        )


def observed_columns(sample: Sample, response: Sequence[str], newdata: Any) -> list[str]:
    """The columns of the response and of the weights, which new data must have to be scored."""
    names = FrameSource(as_frame(newdata, "newdata")).names
    weights = [sample.roles[role] for role in ("freq_weights", "weights") if role in sample.roles]
    for name in (name for name in [*response, *weights] if name not in names):
        if name.startswith("<"):
            raise DataError(
                f"The model's {name.strip('<>')} came as values, which new data do not have. Put "
                f"theirs in a column named {name!r}."
            )
        if name in response:
            raise DataError(
                f"The new data lack the response {name!r}, with which the predictions are "
                "compared. Add it; for the predictions alone, use predict()."
            )
        raise DataError(
            f"The new data lack the column {name!r}, which weights the fit's rows. Add it; for "
            f"equal weights, newdata.assign(**{{{name!r}: 1}})."
        )
    return [*response, *weights]
