"""The option ``continuous=True``, and what it rules out."""

from collections.abc import Mapping
from functools import wraps
from typing import Any, cast

from mvglm.base.declaration import F
from mvglm.data.source import FrameSource, Source
from mvglm.errors import ModelError, check_option, needs_all_rows
from mvglm.inference.estimates import Estimates
from mvglm.inference.estimator import Estimator, MaximumLikelihood
from mvglm.regression.continuous.results import ContinuousResults
from mvglm.regression.continuous.specification import Continuous, ContinuousSpec
from mvglm.regression.data.measurement import Measurement
from mvglm.regression.data.sample import RegressionSample
from mvglm.regression.glm import MatrixForm
from mvglm.regression.model import RegressionModel
from mvglm.regression.specification import RegressionSpec

_GROUP = "Or group the response with pd.qcut, and leave out continuous=."
_CLUSTERS = "fit(cov_type='cluster', cov_kwds={'groups': ...})"
# Each option that must stay at its default, and why.
_DECLINED = {
    "nonparallel": f"it would give every distinct value its own slopes. Leave it out. {_GROUP}",
    "scale": f"its slopes and thresholds all enter one linear predictor. Leave it out. {_GROUP}",
    "thresholds": f"its thresholds are free, one for each distinct value. Leave it out. {_GROUP}",
    "categories": "its categories are the distinct values, in their own order. Leave it out.",
    "design": "the design's variance needs the scores of all thresholds at once. Pass weights=, "
    f"and the PSUs in {_CLUSTERS}. {_GROUP}",
    "subpop": "it goes with design=. Select the rows instead.",
}


def _declining(method: F, instead: str) -> F:
    @wraps(method)
    def checked(self: "MeasurementModel", *args: Any, **kwargs: Any) -> Any:
        self._refuse_continuous(f"The model's {method.__name__}()", instead)
        return method(self, *args, **kwargs)

    return cast(F, checked)


class MeasurementModel(RegressionModel):
    """A regression whose response may be a measurement."""

    def _specify(
        self, source: Source, variables: Mapping[str, Any], options: dict[str, Any]
    ) -> RegressionSpec:
        check_option("continuous", continuous := options.pop("continuous"), (True, False))
        specify = self._specify_continuous if continuous else super()._specify
        spec = specify(source, variables, options)
        options["continuous"] = bool(continuous)
        return spec

    def _specify_continuous(
        self, source: Source, variables: Mapping[str, Any], options: dict[str, Any]
    ) -> RegressionSpec:
        for name, why in _DECLINED.items():
            given, default = options[name], self._defaults[name]
            if given is not None and not (type(given) is type(default) and given == default):
                raise ModelError(f"continuous=True takes no {name}=: {why}")
        if self._formula.random:
            raise ModelError(
                "continuous=True takes no random terms: they would tie each group's thresholds "
                f"together. For dependent rows use {_CLUSTERS}. {_GROUP}"
            )
        if source.has_rows and not isinstance(source, FrameSource):
            raise needs_all_rows("continuous=True sorts the responses, which")
        family = Continuous(link=options["link"], sign=options["sign"])
        roles = {role: options[role] for role in ("freq_weights", "weights", "offset")}
        sample = RegressionSample(
            source, variables, [self._formula], roles, None, options["missing"], True,
            response=Measurement,
        )  # fmt: skip
        options |= sample.roles
        return ContinuousSpec(sample, family, self._formula, learnt=sample.learnt)

    def _refuse_continuous(self, what: str, instead: str = "Use fit().") -> None:
        if isinstance(self._spec, ContinuousSpec):
            raise ModelError(
                f"{what} needs the thresholds as parameters like any other, and continuous=True "
                f"has {len(self._spec.values) - 1:,}, which it profiles out. {instead} {_GROUP}"
            )

    def _results_of(self, estimates: Estimates[Any]) -> Any:
        if isinstance(estimates.spec, ContinuousSpec):
            return ContinuousResults(self, estimates)
        return super()._results_of(estimates)

    def _estimator(self, method: str) -> Estimator[Any]:
        if not isinstance(estimator := super()._estimator(method), MaximumLikelihood):
            self._refuse_continuous(f"method={method!r}")
        return estimator

    fit_gee = _declining(RegressionModel.fit_gee, f"For dependent rows use {_CLUSTERS}.")
    fit_bayes = _declining(RegressionModel.fit_bayes, "Use fit().")
    fit_regularized = _declining(RegressionModel.fit_regularized, "Use fit().")
    predict = _declining(RegressionModel.predict, "Use the fit's predict().")
    plot_probabilities = _declining(RegressionModel.plot_probabilities, "Use the fit's.")

    @property
    def _matrices(self) -> MatrixForm:
        self._refuse_continuous("The form of a multivariate GLM", "See the fit's thresholds.")
        return super()._matrices
