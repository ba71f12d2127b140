"""What differs in a fit in willingness-to-pay space."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.profile import NonlinearProfile
from mvglm.choice.results import ChoiceResults
from mvglm.choice.wtp.specification import WtpSpec
from mvglm.errors import Caution
from mvglm.inference.capabilities import Need, has
from mvglm.inference.estimates import Estimates
from mvglm.inference.profile import Profile
from mvglm.inference.standardized import standardized
from mvglm.report.tables import ResultTable

if TYPE_CHECKING:
    from mvglm.base.model import Model

# In standard errors. Below this, the Wald interval of a ratio to the scale loses its level.
_CLEAR_SCALE = 4.0


class WtpProfile(NonlinearProfile):
    """Over positive scales. For an amount of money this is the likelihood's form of Fieller's."""

    estimates: Estimates[WtpSpec]

    def refit(self, value: float, starts: tuple[Array, ...]) -> tuple[float, Array | None]:
        llf, theta = super().refit(value, starts)
        spec = self.estimates.spec
        if theta is None or not self.weights @ spec.parameters.in_money:
            return llf, theta
        if spec.parameters.scale_row @ theta > 0:
            return llf, theta
        # A negative scale would give the amount the other sign, so the best is at a scale of zero.
        limit = spec.maximise(
            spec.problem.space.where(np.c_[self.row, spec.parameters.scale_row].T)
        )
        return limit.llf if limit.converged else np.nan, None

    def farthest(self, side: int) -> tuple[float, float]:
        parameters = self.estimates.spec.parameters
        at = parameters.scale_at
        if self.weights[at] and not parameters.signs[at] and side < 0:
            return self.estimate, 0.0
        return super().farthest(side)


class WtpResults(ChoiceResults):
    """A fit with ``wtp_space``. Its ``cost`` is the price, unless another is named."""

    _spec: WtpSpec
    _estimates: Estimates[WtpSpec]
    _profile: ClassVar[type[Profile]] = WtpProfile

    def __init__(self, model: Model[Any], estimates: Estimates[Any]) -> None:
        super().__init__(model, estimates)
        self._cautions += _weak_scale_cautions(estimates)

    def _cost(self, cost: str | None) -> str:
        spec = self._spec
        return str(spec.linear.labels[spec.parameters.scale_at]) if cost is None else cost

    def wtp(
        self,
        numerator: str | Sequence[str],
        cost: str | None = None,
        *,
        units: float = 1.0,
        alpha: float = 0.05,
    ) -> ResultTable:
        return super().wtp(numerator, self._cost(cost), units=units, alpha=alpha)

    def consumer_surplus(
        self,
        newdata: Any,
        cost: str | None = None,
        *,
        before: Any = None,
        like: Mapping[Any, Any] | None = None,
        alpha: float = 0.05,
    ) -> ResultTable:
        cost = self._cost(cost)
        return super().consumer_surplus(newdata, cost, before=before, like=like, alpha=alpha)

    def standardized_params(self, alpha: float = 0.05) -> ResultTable:
        spec, estimates = copy(self._spec), self._estimates
        # It finds each coefficient's column by its name, so the price's gets that back.
        names, at = list(spec.parameters.names), spec.parameters.scale_at
        names[at] = spec.linear.names[at]
        spec.parameters = replace(spec.parameters, names=names)
        table = standardized(replace(estimates, spec=spec), alpha)
        table.notes = [*table.notes, "They are in units of utility, and not of money."]
        return table


def _weak_scale_cautions(estimates: Estimates[WtpSpec]) -> list[Caution]:
    row = estimates.spec.parameters.scale_row
    scale, error = row @ estimates.theta, estimates.std_errors(row[None])[0]
    if not scale < _CLEAR_SCALE * error:
        return []
    remedy = "Use conf_int(method='profile')."
    if not has(estimates, Need.SCALED_RATIOS):
        remedy = "The tests of anova() still hold."
    message = (
        f"The data determine the coefficient of {estimates.spec.wtp_space!r} poorly: it is "
        f"{scale / error:.1f} standard errors from zero. Every amount of money is a ratio to it, "
        f"so their Wald tests and intervals are unreliable. {remedy}"
    )
    return [Caution("IdentificationWarning", message)]
