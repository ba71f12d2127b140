"""What every model does: read its data, and fit."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.base.declaration import explaining_unknown_options
from mvglm.base.results import Results
from mvglm.core.kernel import Sums
from mvglm.core.maximise import MAXITER
from mvglm.core.parts import single_threaded_blas
from mvglm.data.formula import Formula, caller_variables, parse_formula
from mvglm.data.opening import open_source
from mvglm.data.source import Source
from mvglm.errors import ModelError, check_option, is_whole, issue, refuse_unknown
from mvglm.inference.constraints import Constraints
from mvglm.inference.estimates import Estimates, estimate
from mvglm.inference.estimator import Estimator, MaximumLikelihood
from mvglm.inference.specification import Specification
from mvglm.inference.variance import Variance, read_variance
from mvglm.storage import restore
from mvglm.storage.state import Recipe, for_pickle

R = TypeVar("R", bound=Results)
_OPTIMISERS = ("newton", "bfgs", "lbfgs", "nm", "powell", "cg", "ncg")


class Model(ABC, Generic[R]):
    """A model of particular data, not yet fitted."""

    _name: ClassVar[str]
    _defaults: ClassVar[dict[str, Any]]  # every option
    _estimators: ClassVar[tuple[Estimator[Any], ...]] = (MaximumLikelihood(),)
    _results: type[R]
    _spec: Specification
    _formula: Formula
    # For a model of arrays: the names of exog's columns, and where it had a column of ones.
    _array_layout: tuple[list[str], int | None] | None = None

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        """The body of every ``from_formula``, which passes its ``locals()``."""
        options = {name: arguments[name] for name in cls._defaults}
        formula = parse_formula(arguments["formula"])
        variables = caller_variables(arguments["eval_env"])
        model = object.__new__(cls)._build(
            open_source(arguments["data"]), formula, variables, options
        )
        model._check_plausibility(options)
        return model

    def _build(
        self, source: Source, formula: Formula, variables: Mapping[str, Any], given: dict[str, Any]
    ) -> Self:
        """Read the data, without `_check_plausibility`, so that any saved fit opens."""
        refuse_unknown(type(self).__name__, given, self._defaults)
        self._formula, self._options = formula, self._defaults | given
        with single_threaded_blas():  # its rounding depends on the number of threads
            self._spec = self._specify(source, variables, self._options)
        return self

    @abstractmethod
    def _specify(
        self, source: Source, variables: Mapping[str, Any], options: dict[str, Any]
    ) -> Specification:
        """Read the data. Leaves ``options`` as plain values that would build the model again."""

    @abstractmethod
    def _check_plausibility(self, options: dict[str, Any]) -> None:
        """Refuse data that could be fitted, but almost surely not as they were meant."""

    @property
    def formula(self) -> str:
        """The formula, with its terms expanded."""
        return str(self._formula)

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self._spec.response_name

    @property
    def exog_names(self) -> list[str]:
        """The labels of the parameters."""
        return list(self._spec.parameters.labels)

    @explaining_unknown_options
    def fit(
        self,
        method: str = "ml",
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        start_params: Any = None,
        maxiter: int = MAXITER,
        *,
        progress: bool = True,
        disp: bool | int = True,
    ) -> R:
        """Fit the model.

        Parameters
        ----------
        method : {"ml", "firth"}
            Maximum likelihood, or for a regression mean bias reduction, which stays finite
            under separation. statsmodels' names of optimisers, such as ``"bfgs"``, mean the first.
        cov_type : {"nonrobust", "eim", "opg", "HC0", "cluster", "quasi"}
            Observed or expected information, the outer product of scores, a sandwich, or for the
            grouped counts of a regression the information over Pearson's dispersion. With
            sampling weights the default is the sandwich, and a survey's design has its own.
        cov_kwds : dict, optional
            ``{"groups": ids}`` for clusters: a column name, a Series or an array, or a list of two
            for two-way clusters. There must be at least 5, and p-values and intervals are then
            from t and F. For ``"quasi"``, the groups are the rows of count columns, or else the
            covariate patterns; ``{"by": columns}`` divides the patterns further.
        start_params : Series, dict or array, optional
            Used if it fits better than the usual start.
        maxiter : int
        progress : bool
            Show a bar if a simulated likelihood takes long.
        disp : bool or int
            As in statsmodels, 0 shows nothing but warnings.

        Returns
        -------
        Results
            `RegressionResults`, `RandomEffectsResults`, `StereotypeResults`, `ContinuousResults`,
            `ChoiceResults`, `MixedResults` or `ProbitResults`.
        """
        return self._fit(
            self._spec, method, cov_type, cov_kwds, start_params, maxiter, bool(progress and disp)
        )

    @explaining_unknown_options
    def fit_constrained(
        self,
        constraints: Any,
        method: str = "ml",
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        start_params: Any = None,
        maxiter: int = MAXITER,
        *,
        progress: bool = True,
        disp: bool | int = True,
    ) -> R:
        """Fit the model with some parameters equal, fixed, or otherwise linearly constrained.

        Parameters
        ----------
        constraints : str, list of str, dict or (array, array)
            Equations in the labels of the parameters, such as ``"a ~ x = b ~ x, z = 0.5"``; a
            value for each of some labels; or (R, r) for R·params = r.
        method, cov_type, cov_kwds, start_params, maxiter, progress, disp
            As in `fit`.

        Returns
        -------
        Results
            With all the parameters. Each constraint costs one of `n_params`, and a parameter
            that is fixed has a standard error of 0. To test the constraints, pass it to the free
            fit's ``compare_lr_test``.
        """
        spec = self._spec.constrained(Constraints.read(self._spec.parameters, constraints))
        return self._fit(
            spec, method, cov_type, cov_kwds, start_params, maxiter, bool(progress and disp)
        )

    def _fit(
        self,
        spec: Specification,
        method: str,
        cov_type: str,
        cov_kwds: Mapping[str, Any] | None,
        start_params: Any,
        maxiter: int,
        progress: bool,
    ) -> R:
        variance = read_variance(spec, cov_type, cov_kwds or {})
        starts = (
            () if start_params is None else (spec.parameters.read("start_params", start_params),)
        )
        results = self._fit_quietly(spec, method, variance, starts, maxiter, progress)
        issue(results._cautions)
        return results

    def _fit_quietly(
        self,
        spec: Specification,
        method: str,
        variance: Variance,
        starts: tuple[Array, ...],
        maxiter: int,
        progress: bool,
    ) -> R:
        """Without the warnings, which the results keep."""
        estimates = self._estimate(
            spec, self._estimator(method), variance, starts, maxiter, progress
        )
        with single_threaded_blas():
            return self._results_of(estimates)

    def _estimate(
        self,
        spec: Specification,
        estimator: Estimator[Any],
        variance: Variance,
        starts: tuple[Array, ...],
        maxiter: int,
        progress: bool,
    ) -> Estimates[Any]:
        if not is_whole(maxiter) or maxiter < 0:
            raise ModelError(f"maxiter={maxiter!r} must be a whole number, not negative.")
        with single_threaded_blas():
            return estimate(spec, estimator, variance, starts, maxiter, progress)

    def _results_of(self, estimates: Estimates[Any]) -> R:
        return self._results(self, estimates)

    def _estimator(self, method: str) -> Estimator[Any]:
        estimators = {estimator.name: estimator for estimator in self._estimators}
        method = "ml" if isinstance(method, str) and method in _OPTIMISERS else method
        check_option("method", method, estimators)
        return estimators[method]

    # The likelihood at parameters that the user gives

    @property
    def _for_derivatives(self) -> Specification:
        """A specification whose parameters know how to convert derivatives."""
        return self._spec

    def _derivatives(self, params: Any, order: int, kind: str = "observed") -> Sums:
        spec = self._for_derivatives
        theta = spec.parameters.read("params", params)
        sums = spec.problem.sums(theta, order)
        if not np.isfinite(sums.llf):
            raise ModelError(
                "These parameters give an observation no positive probability, so the likelihood "
                "has no derivatives there. Any thresholds must increase."
            )
        if kind == "expected":  # over responses, the score averages to zero
            sums = Sums(sums.llf, np.zeros_like(theta), spec.problem.expected_information(theta))
        return spec.parameters.in_public(theta, sums)

    def loglike(self, params: Any) -> float:
        """The log-likelihood; −inf where the parameters are infeasible.

        Parameters
        ----------
        params : Series, dict or array
            By label, or in the order of `exog_names`.

        Returns
        -------
        float
        """
        spec = self._for_derivatives
        return float(spec.problem.sums(spec.parameters.read("params", params), 0).llf)

    def score(self, params: Any) -> pd.Series:
        """The gradient of the log-likelihood.

        Parameters
        ----------
        params : Series, dict or array
            As in `loglike`.

        Returns
        -------
        Series
            By parameter.
        """
        return pd.Series(self._derivatives(params, 1).score, self.exog_names)

    def information(self, params: Any, kind: str = "expected") -> pd.DataFrame:
        """The Fisher information.

        Parameters
        ----------
        params : Series, dict or array
            As in `loglike`.
        kind : {"expected", "observed"}

        Returns
        -------
        DataFrame
            A row and a column for each parameter.
        """
        check_option("kind", kind, ("observed", "expected"))
        matrix = self._derivatives(params, 2, kind).information
        return pd.DataFrame(matrix, self.exog_names, self.exog_names)

    def hessian(self, params: Any) -> pd.DataFrame:
        """The second derivatives of the log-likelihood: minus the observed information.

        Parameters
        ----------
        params : Series, dict or array
            As in `loglike`.

        Returns
        -------
        DataFrame
            A row and a column for each parameter.
        """
        return -self.information(params, "observed")

    def __repr__(self) -> str:
        spec = self._spec
        return f"<{type(self).__name__}: {spec.description}; n = {spec.nobs:,.10g}. Call .fit()>"

    def _recipe(self, rows: bool) -> Recipe:
        """What is stored to build the model again, with its ``rows`` or without."""
        return Recipe(self._name, self._formula, self._options, self._array_layout)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (for_pickle(self._recipe(True), self._spec, None, True),)

    def __copy__(self) -> Self:
        return self  # nothing in a model can be changed

    def __deepcopy__(self, memo: Any) -> Self:
        return self
