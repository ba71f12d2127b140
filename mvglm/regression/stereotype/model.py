"""The public class."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from mvglm.base.declaration import public_model
from mvglm.data.source import Source
from mvglm.errors import DataError, ModelError, listing
from mvglm.inference.estimator import Estimator
from mvglm.regression.firth import Firth
from mvglm.regression.model import RegressionModel
from mvglm.regression.stereotype.parameters import PHI
from mvglm.regression.stereotype.results import StereotypeResults
from mvglm.regression.stereotype.specification import Scored, StereotypeSpec


@public_model
class Stereotype(RegressionModel):
    """Anderson's model for an ordinal response: log(π_j / π_J) = α_j + φ_j xβ.

    The first category has the score φ = 1 and the last has 0. The others are estimated, in any
    order, and labelled ``"<category> ~ phi"``. The model takes no offset and no random terms.

    Examples
    --------
    >>> import mvglm
    >>> tenants = mvglm.datasets.load("housing")
    >>> model = mvglm.Stereotype.from_formula(
    ...     "satisfaction ~ housing_type + influence + contact", tenants, freq_weights="count"
    ... )
    >>> print(model.fit().params["medium ~ phi"].round(3))
    0.52

    References
    ----------
    Anderson, J. A. (1984). Regression and ordered categorical variables. Journal of the Royal
    Statistical Society B, 46, 1-30.
    """

    _family = Scored
    _results = StereotypeResults  # type: ignore[assignment]

    def _specify(
        self, source: Source, variables: Mapping[str, Any], options: dict[str, Any]
    ) -> StereotypeSpec:
        if options["offset"] is not None:
            raise ModelError(
                "The stereotype model takes no offset, since the scores would scale it. To have "
                "them do so, add its column z to the formula and call fit_constrained('z = 1')."
            )
        linear = super()._specify(source, variables, options)
        if np.count_nonzero(linear.totals) < 3:
            raise DataError(
                f"The stereotype model needs three categories, but {linear.response_name!r} has "
                f"only {listing(linear.modelled_labels)}, so no score is left to estimate. "
                "BaselineCategory fits the same logistic regression."
            )
        if PHI in linear.encoder.location.names:
            raise ModelError(f"{PHI!r} labels the scores. Rename that column, or write I({PHI}).")
        return StereotypeSpec(linear)

    def _estimator(self, method: str) -> Estimator[Any]:
        if method == Firth.name:
            raise ModelError(
                "The stereotype model has no Firth fit, as its predictors are not linear in the "
                "parameters. Use method='firth' on AdjacentCategory or BaselineCategory."
            )
        return super()._estimator(method)

    def _penalised(self) -> NoReturn:
        raise ModelError(
            "The stereotype model has no penalised fit, as its predictors are not linear in the "
            "parameters. Use fit_regularized() of AdjacentCategory or BaselineCategory."
        )

    def _joint(self) -> NoReturn:
        raise ModelError(
            "The stereotype model has no Bayesian fit: its scores would need a prior of their own. "
            "Use fit(), or fit_bayes() of AdjacentCategory or BaselineCategory."
        )
