"""A mixed logit's tastes as amounts of money."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.marginal_utility import MarginalUtility
from mvglm.choice.mixed.population import TasteDistribution
from mvglm.choice.mixed.profile import MixedProfile
from mvglm.choice.mixed.results import MixedResults
from mvglm.choice.mixed.wtp_space import WtpMixedSpec, WtpTerms
from mvglm.choice.wtp_results import WtpProfile, WtpResults
from mvglm.errors import ModelError
from mvglm.inference.estimates import Estimates
from mvglm.report.tables import ResultTable


class WtpDistribution(TasteDistribution):
    """Of the amounts w and of the scale, and not of their products."""

    random: WtpTerms

    def _split(self, theta: Array, utility: MarginalUtility) -> tuple[Array, Array]:
        """Over each person's scale, which cancels from a ratio. The price's is then −1 for all."""
        terms = self.random
        random = np.equal.outer(utility.positions, terms.positions)
        random &= terms.positions != terms.scale_at
        fixed = terms.parameters.coefficients(theta)[0][utility.positions] * ~random.any(axis=1)
        scale = terms.parameters.scale_row @ theta
        return (utility.slopes @ fixed + utility.fixed) / scale, utility.slopes @ random

    def ratio(
        self,
        numerator: MarginalUtility,
        cost: MarginalUtility,
        units: float,
        quantiles: Sequence[float],
        alpha: float,
    ) -> pd.DataFrame:
        if self.random.has_random_scale and (numerator.fixed or cost.fixed):
            raise ModelError(
                f"{self.spec.sample.offset!r} is the offset, which the random scale does not "
                "multiply, so its worth has no such table. wtp() gives it at the median scale."
            )
        return super().ratio(numerator, cost, units, quantiles, alpha)


class WtpMixedProfile(WtpProfile, MixedProfile):
    """With the fit's own points."""


class WtpMixedResults(WtpResults, MixedResults):
    """A mixed logit with ``wtp_space``. All but the scale is in units of the price."""

    _spec: WtpMixedSpec
    _estimates: Estimates[WtpMixedSpec]
    _profile = WtpMixedProfile
    _population_class = WtpDistribution

    def random_coefficients(self, alpha: float = 0.05) -> ResultTable:
        table, spec = super().random_coefficients(alpha), self._spec
        but = ", but for the scale" if spec.random.has_random_scale else ""
        table.notes = [*table.notes, f"In units of {spec.wtp_space}{but}."]
        return table

    def _wtp_notes(self, utilities: list[MarginalUtility]) -> list[str]:
        at = self._spec.random.scale_at  # the scale cancels
        return super()._wtp_notes([one for one in utilities if at not in one.positions])

    def wtp_distribution(
        self,
        numerator: str,
        cost: str | None = None,
        *,
        units: float = 1.0,
        quantiles: Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95),
        alpha: float = 0.05,
    ) -> ResultTable:
        return super().wtp_distribution(
            numerator, self._cost(cost), units=units, quantiles=quantiles, alpha=alpha
        )
