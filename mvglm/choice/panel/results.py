"""What a fit of people's own tastes adds."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from mvglm.choice.panel.known import KnownPeople
from mvglm.choice.panel.specification import PanelSpec
from mvglm.choice.predictor import SetPredictor
from mvglm.choice.results import ChoiceResults
from mvglm.errors import ModelError, refuse_unknown
from mvglm.inference.estimates import Estimates
from mvglm.validation.forecasts import Forecasts

_FROM_OWN_CHOICES = (
    "Each person is predicted from their own choices in the fit, so the scores are too good if "
    "these sets are among those."
)


class PanelResults(ChoiceResults):
    """The fit of a model whose tastes differ between people. It has all of `ChoiceResults` too.

    `predict`, `validate` and `plot_calibration` take ``conditional=True``, for further choices
    by the people of the fit.
    """

    _estimates: Estimates[PanelSpec]
    _known: KnownPeople | None = None

    def predict(
        self,
        newdata: Any = None,
        which: str = "prob",
        *,
        scores: Any = None,
        like: Mapping[Any, Any] | None = None,
        conditional: bool = False,
    ) -> pd.DataFrame | pd.Series:
        """Predict for every case; NaN where an attribute is missing.

        Parameters
        ----------
        newdata, which, scores, like
            As in `ChoiceResults.predict`.
        conditional : bool
            Average over each person's posterior tastes, given their choices in the fit, and not
            over the population's. New data then need the column of ``panel``.

        Returns
        -------
        DataFrame or Series
            A row for each case, in sorted order, and a column for each alternative.
        """
        if not conditional:
            return super().predict(newdata, which, scores=scores, like=like)
        if which == "linear":
            raise ModelError("conditional=True averages probabilities, and has no which='linear'.")
        return self._knowing(newdata, like).predict(newdata, which, scores=scores, like=like)

    def _knowing(self, newdata: Any, like: Any) -> Self:
        """The same fit, whose probabilities for these data use each person's own choices."""
        fit = copy(self)
        fit._known = KnownPeople(self._estimates, newdata, like)
        return fit

    def _for_predictions(self) -> SetPredictor:
        return self._known or super()._for_predictions()

    def _forecasts(self, newdata: Any, options: dict[str, Any]) -> Forecasts:
        refuse_unknown("This model's validation", options, ["like", "conditional"])
        like = options.get("like")
        if not options.get("conditional"):
            return super()._forecasts(newdata, {"like": like})
        found = self._knowing(newdata, like)._forecasts(newdata, {"like": like})
        return replace(found, notes=[*found.notes, _FROM_OWN_CHOICES])
