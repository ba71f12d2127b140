"""Fits along a path of penalties, each started from the last, and their cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.core.elastic_net import Minimum, Penalty, minimise
from mvglm.errors import ModelError, check_option
from mvglm.penalised.loss import Fitted, Loss

_PRECISE = 1e-9  # of the gradient, at the fit that is kept
_ROUGH = 1e-4
_MAXITER = 500


@dataclass(frozen=True)
class Shape:
    """All of a penalty but its size."""

    L1_wt: float = 0.0
    grouped: bool = False
    standardize: bool = True
    parallel_wt: float | None = None  # None lets `tune` lower it

    @property
    def common_wt(self) -> float:
        """The ``parallel_wt`` that is in force."""
        return 1.0 if self.parallel_wt is None else self.parallel_wt

    def check(self) -> None:
        bounded = ("L1_wt", self.L1_wt, 1.0), ("parallel_wt", self.common_wt, np.inf)
        for name, value, most in bounded:
            if not (is_number(value) and 0 <= value <= most):
                span = "from 0 (ridge) to 1 (lasso)" if name == "L1_wt" else "that is not negative"
                raise ModelError(f"{name}={value!r} must be a number {span}.")
        for name in ("grouped", "standardize"):
            check_option(name, getattr(self, name), (True, False))

    def penalty(self, loss: Loss, alpha: float) -> Penalty:
        units = np.isfinite(loss.spreads) / (1.0 if self.standardize else loss.spreads)
        size = alpha * np.where(loss.is_common, self.common_wt, 1.0) * units
        groups = loss.groups if self.grouped and self.L1_wt else None
        return Penalty(groups, self.L1_wt * size, (1 - self.L1_wt) * size * units)


def is_number(value: Any) -> bool:
    """Whether an option is a finite number, which True and False are not."""
    return (
        isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))
    )


class Path:
    """The fits of some weights, at ever smaller penalties."""

    def __init__(self, loss: Loss, shape: Shape, weights: Array) -> None:
        self.loss, self.shape, self._at = loss, shape, partial(loss.at, weights / weights.sum())
        unit = shape.penalty(loss, 1.0)
        self._sizes = np.maximum(unit.l1, unit.l2)
        held = Penalty(None, np.where(self._sizes > 0, 1e100, 0.0), 0 * unit.l2)
        self.last = minimise(self._at, held, [loss.start], _PRECISE, _MAXITER)
        self.null_loss = self.last.point.value
        self._past: list[tuple[float, Array]] = []

    @property
    def unevenness(self) -> float:
        """The largest of the coefficients' penalties over the smallest."""
        sizes = self._sizes[self._sizes > 0]
        return float(sizes.max() / sizes.min()) if len(sizes) else 1.0

    def largest_alpha(self) -> float:
        """That at which the first slope enters; near a ridge, one that leaves little of any."""
        lasso, ridge = (
            replace(self.shape, L1_wt=one).penalty(self.loss, 1.0) for one in (1.0, 0.0)
        )
        slopes, used = lasso.norms(self.last.point.gradient()), lasso.l1 > 0
        entering = np.max(slopes[used] / lasso.l1[used], initial=1e-8) * (1 + 1e-6)
        # So large a ridge leaves the predictor a spread of about 0.01.
        crushing = 100 * np.linalg.norm(slopes[used] / ridge.l2[used])
        if self.shape.L1_wt == 1:
            return float(entering)
        return float(
            max(
                min(entering / max(self.shape.L1_wt, 1e-300), crushing / (1 - self.shape.L1_wt)),
                1e-8,
            )
        )

    def move_to(self, alpha: float) -> Minimum[Fitted]:
        """To what the plot of a path or a cross-validation can tell apart."""
        starts, penalty = [self.last.c], self.shape.penalty(self.loss, alpha)
        if len(self._past) == 2 and alpha < self._past[1][0]:
            (first, before), (second, c) = self._past
            ahead = c + (c - before) * min(np.log(second / alpha) / np.log(first / second), 1.0)
            starts.insert(
                0, np.where((penalty.over_group(ahead * c) > 0) | (penalty.l1 == 0), ahead, 0.0)
            )
        rough = min(_ROUGH, 0.02 * alpha * self._sizes[self._sizes > 0].min(initial=np.inf))
        self.last = minimise(self._at, penalty, starts, max(rough, _PRECISE), _MAXITER)
        self._past = [*self._past[-1:], (alpha, self.last.c)]
        return self.last

    def polished(self, c: Array, alpha: float) -> Minimum[Fitted]:
        """The precise fit, from a start near it."""
        return minimise(self._at, self.shape.penalty(self.loss, alpha), [c], _PRECISE, _MAXITER)
