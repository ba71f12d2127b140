"""Estimates with their covariance, and the delta method for any function of them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.cone import Cone, RecalledCone
from mvglm.core.information import Information
from mvglm.core.kernel import Kernel
from mvglm.core.maximise import MAXITER
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace
from mvglm.data.learnt import Learnt
from mvglm.errors import ModelError
from mvglm.inference import distributions
from mvglm.inference.draws import posterior_columns
from mvglm.inference.estimator import Estimator, MaximumLikelihood
from mvglm.inference.specification import Specification, SpecT
from mvglm.inference.variance import Covariance, ObservedInformation, Variance

# The share of a function's gradient along undetermined directions that is put down to rounding.
ON_UNBOUNDED = 3e-8
ON_FLAT = 1e-5

S = TypeVar("S", bound=Specification)


@dataclass(frozen=True)
class Estimates(Generic[SpecT]):
    """A specification, fitted by an estimator, with the covariance of a variance."""

    spec: SpecT
    optimum: Optimum
    covariance: Covariance
    estimator: Estimator[Any]
    variance: Variance
    learnt: Learnt = field(default_factory=Learnt)  # from the rows, of this fit in particular
    imputations: tuple[Estimates[SpecT], ...] = ()  # the fits that it pools

    @classmethod
    def given(cls, spec: S, params: Any) -> Estimates[S]:
        """The user's parameters, as a fit without a covariance."""
        theta = spec.parameters.read("params", params)
        nothing, unknown = np.empty((len(theta), 0)), np.full((len(theta), len(theta)), np.nan)
        optimum = Optimum(
            theta, np.nan, Information(nothing[:0]), nothing, len(theta), False, 0, nothing, nothing
        )
        return Estimates(
            spec, optimum, Covariance(unknown), MaximumLikelihood(), ObservedInformation()
        )

    def refit(self, spec: S, starts: tuple[Array, ...] = ()) -> Estimates[S]:
        """Another model, by the same estimator and variance. One that is not valid is refused."""
        found = estimate(spec, self.estimator, self.variance, starts)
        spec.review(found.optimum)
        return found

    def for_simulation(self, rng: np.random.Generator) -> Self:
        """Of a posterior, one draw; so new responses allow for the parameters' uncertainty."""
        if self.draws is None:
            return self
        optimum = replace(self.optimum, theta=rng.choice(self.draws))
        return replace(self, optimum=optimum, covariance=replace(self.covariance, draws=None))

    def thinned(self, most: int) -> Self:
        """With evenly spaced draws, if it is a posterior that has more than so many."""
        if self.draws is None or len(self.draws) <= most:
            return self
        kept = self.draws[np.linspace(0, len(self.draws) - 1, most).round().astype(int)]
        return replace(self, covariance=replace(self.covariance, draws=kept))

    @property
    def is_clustered(self) -> bool:
        return self.variance.is_clustered

    @property
    def n_clusters(self) -> int:
        """0 if there are none, or no estimates to count them for."""
        df = self.covariance.df_inference
        return int(df) + 1 if self.variance.groups and np.isfinite(df) else 0

    @property
    def theta(self) -> Array:
        return self.optimum.theta

    @property
    def draws(self) -> Array | None:
        """Of θ, (D, k), if this is a posterior."""
        return self.covariance.draws

    @cached_property
    def public_draws(self) -> Array:
        """Of a posterior's parameters, (K, D), with zero for the aliased."""
        assert self.draws is not None
        return np.transpose([self.spec.parameters.public(theta) for theta in self.draws])

    @property
    def df_inference(self) -> float:
        if self.imputations:
            return float(self.covariance.df_of(self.jacobian).min())
        return self.covariance.fewest_df

    @property
    def dispersion(self) -> float:
        return self.covariance.dispersion or 1.0

    def critical_value(self, alpha: float) -> float:
        """The multiplier of a two-sided interval."""
        return distributions.critical_value(alpha, self.df_inference)

    def wald_columns(
        self, values: Array, errors: Array, alpha: float, gradients: Array | None = None
    ) -> dict[str, Array]:
        """The usual columns of a table of estimates. Without ``gradients``, on the fewest df."""
        df = self.df_inference if gradients is None else self.covariance.df_of(gradients)
        return distributions.wald_columns(values, errors, alpha, df)

    def parameter_columns(self, alpha: float) -> dict[str, Array]:
        """Those of the parameters."""
        if self.draws is not None:
            aliased = self.spec.parameters.aliased[:, None]
            return posterior_columns(np.where(aliased, np.nan, self.public_draws), alpha, 0)
        columns = self.wald_columns(*self.public, alpha, self.jacobian)
        return self.spec.parameters.within_range(columns)

    @cached_property
    def problem(self) -> Problem[Kernel]:
        return self.spec.problem_at(self.optimum)

    @cached_property
    def model_based(self) -> Array:
        """The covariance that the model itself gives, whatever ``cov_type`` is."""
        return self.optimum.inverse()

    @cached_property
    def deviations(self) -> Array:
        """Of θ, under a survey's design; see `DesignBased.deviations`."""
        return self.variance.deviations(self.spec, self.optimum, self.estimator)  # type: ignore[attr-defined]

    @property
    def design_effects(self) -> Array:
        """The parameters' variances, over those of a simple random sample of the same size."""
        usual = Covariance(self.model_based * self.spec.mean_weight).std_errors(self.jacobian)
        return (self.public[1] / np.where(usual > 0, usual, np.nan)) ** 2

    @cached_property
    def null_fit(self) -> tuple[float, int]:
        """The log-likelihood and the number of parameters of the model without covariates."""
        spec = self.spec if self.spec.contains_null else self.spec.unconstrained
        return self.learnt.recall("null fit", spec.null_fit)

    @cached_property
    def cone(self) -> Cone:
        """The directions to infinity, in the coordinates of ``optimum.unbounded``."""
        problem, basis = self.spec.margin_problem(self.optimum), self.optimum.unbounded
        if self.spec.sample.has_rows or not basis.shape[1]:
            return Cone(problem.kernel, problem.blocks, basis)
        return RecalledCone(problem.kernel, basis, **self.learnt["cone"])

    def limits(self, gradients: Array) -> Array:
        """For functions with gradients (m, k): 0 if determined, else ±inf, or NaN if either."""
        optimum, out = self.optimum, np.zeros(len(gradients))
        sizes = np.linalg.norm(gradients, axis=1)
        along = gradients @ optimum.unbounded
        loose = np.flatnonzero(np.linalg.norm(along, axis=1) > ON_UNBOUNDED * sizes)
        out[loose] = np.nan
        if optimum.direction is not None and len(loose):
            signs = np.sign(gradients[loose] @ optimum.direction)
            certain = (signs != 0) & self.cone.never_lowers(along[loose] * signs[:, None])
            out[loose[certain]] = signs[certain] * np.inf
        on_ridge = np.linalg.norm(gradients @ optimum.flat, axis=1) > ON_FLAT * sizes
        out[on_ridge] = np.nan
        if optimum.runaway is not None:
            # A scale or the like that runs off has a sign; what it leaves loose has none.
            speed = gradients @ optimum.runaway
            alone = ~gradients[:, : self.problem.kernel.n_linear].any(axis=1)
            running = alone & (np.abs(speed) > 1e-3 * sizes * np.linalg.norm(optimum.runaway))
            out[running] = np.sign(speed[running]) * np.inf
        return out

    def std_errors(self, gradients: Array) -> Array:
        """The delta method, for gradients (..., k)."""
        return self.covariance.std_errors(gradients)

    def functions(self, values: Array, gradients: Array) -> tuple[Array, Array]:
        """Values and standard errors, with the limits of those that are not determined."""
        limits = self.limits(gradients)
        errors = self.std_errors(gradients)
        if self.spec.constraints is not None:  # what they fix at zero is zero, and not rounding
            rounding = 1e-12 * np.linalg.norm(gradients, axis=1) * np.linalg.norm(self.theta)
            values = np.where(np.abs(values) <= rounding, 0.0, values)
        return np.where(limits == 0, values, limits), np.where(limits == 0, errors, np.nan)

    @cached_property
    def jacobian(self) -> Array:
        return self.spec.parameters.jacobian(self.theta)

    def combinations(self, rows: Array) -> tuple[Array, Array]:
        """Values and standard errors of ``rows @ params``; aliased parameters count as zero."""
        return self.functions(rows @ self.spec.parameters.public(self.theta), rows @ self.jacobian)

    @cached_property
    def public(self) -> tuple[Array, Array]:
        """The parameters and their standard errors."""
        if self.draws is not None:
            columns = self.parameter_columns(0.05)
            return columns["estimate"], columns["std_err"]
        parameters = self.spec.parameters
        values, errors = self.functions(parameters.public(self.theta), self.jacobian)
        values[parameters.aliased] = errors[parameters.aliased] = np.nan
        edge, undefined = parameters.boundary(self.theta)
        errors[edge & ~self.spec.fixed], values[undefined] = np.nan, np.nan
        return values, errors

    def public_covariance(self) -> pd.DataFrame:
        labels, aliased = self.spec.parameters.labels, self.spec.parameters.aliased
        if self.draws is not None:
            return pd.DataFrame(np.where(aliased, np.nan, self.public_draws.T), None, labels).cov()
        return pd.DataFrame(self.covariance.of(self.jacobian, self.public[1]), labels, labels)


def estimate(
    spec: S,
    estimator: Estimator[S],
    variance: Variance,
    starts: tuple[Array, ...] = (),
    maxiter: int = MAXITER,
    progress: bool = False,
) -> Estimates[S]:
    """Fit a model. Unless the search converges, the covariance is NaN."""
    optimum = estimator.estimate(spec, starts, maxiter, progress)
    if spec.constraints is not None:
        _check_constraints(spec, optimum)
    covariance = Covariance(np.full((len(optimum.theta),) * 2, np.nan))
    if optimum.converged:
        covariance = variance.covariance(spec, optimum, estimator)
    return Estimates(spec, optimum, covariance.under(spec), estimator, variance)


def _check_constraints(spec: Specification, optimum: Optimum) -> None:
    point = Subspace(optimum.theta, np.empty((len(optimum.theta), 0)))
    if not np.isfinite(optimum.llf):
        raise ModelError(
            f"Given {spec.constraints}, no start was found at which every observation has a "
            "positive probability. Any thresholds must still increase, and any λ be positive. If "
            "that is possible, pass such start_params=."
        )
    if not spec.problem.space.holds(point) or spec.has_negative_spread(optimum.theta):
        raise ModelError(
            f"The maximum given {spec.constraints} has a negative standard deviation or diagonal "
            "of a Cholesky factor. Constrain the variances too, or other parameters."
        )
