"""What a model class needs to take ``wtp_space=``."""

from collections.abc import Mapping
from typing import Any

from mvglm.choice.model import ChoiceModel, R
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.wtp.formula import with_price
from mvglm.choice.wtp.specification import WtpSpec
from mvglm.data.source import Source
from mvglm.inference.estimates import Estimates


class WtpModel(ChoiceModel[R]):
    """Given a price, its `_specify_errors` returns a `WtpSpec`."""

    _wtp_results: type[R]

    def _specify(
        self, source: Source, variables: Mapping[str, Any], options: dict[str, Any]
    ) -> ChoiceSpec:
        if options["wtp_space"] is not None:
            self._formula = with_price(self._formula, options["wtp_space"], source)
        return super()._specify(source, variables, options)

    def _results_of(self, estimates: Estimates[Any]) -> R:
        if isinstance(estimates.spec, WtpSpec):
            return self._wtp_results(self, estimates)
        return super()._results_of(estimates)
