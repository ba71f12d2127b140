"""The posterior of a probit's covariance."""

from __future__ import annotations

from typing import Any

from mvglm.choice.bayes.results import BayesChoiceResults
from mvglm.choice.specification import ChoiceSpec
from mvglm.errors import Caution
from mvglm.inference.estimates import Estimates
from mvglm.probit.error_moments import integration_error
from mvglm.probit.results import ProbitResults
from mvglm.probit.specification import CorrelatedSpec
from mvglm.report.document import Part


class BayesProbitResults(BayesChoiceResults, ProbitResults):
    """The posterior of a `ConditionalProbit`: `BayesResults` with `ProbitResults`."""

    def __init__(self, model: Any, estimates: Estimates[ChoiceSpec]) -> None:
        super().__init__(model, estimates)
        self.integration = integration_error(self._estimates)
        if isinstance(self._spec, CorrelatedSpec) and self._spec.lacks_attributes:
            message = (
                "No term varies between the alternatives of a set, so the data say next to nothing "
                "of a free covariance, and its posterior is mostly its prior. Pass "
                "covariance='independent', or add an attribute such as a price."
            )
            self._cautions.append(Caution("IdentificationWarning", message))

    def _extra_summary(self, alpha: float) -> list[Part]:
        return ProbitResults._extra_summary(self, alpha)
