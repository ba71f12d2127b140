"""Variances: how estimates get a covariance matrix, and its degrees of freedom."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.core.problem import Optimum
from mvglm.data.groups import Groups, check_cluster_count
from mvglm.errors import ModelError, check_option, refuse_unknown
from mvglm.inference.distributions import Reference
from mvglm.inference.estimator import Estimator
from mvglm.inference.group_level import GroupLevel
from mvglm.inference.sandwich import measured_score_variance, unseen_variance
from mvglm.inference.specification import Specification


@dataclass(frozen=True)
class Covariance:
    """That of the working parameters. It is zero along directions that are not determined."""

    matrix: Array
    df_inference: float = np.inf  # of t and F references
    unseen: Array | None = None  # see `unseen_variance`
    dispersion: float | None = None  # of a quasi-likelihood, whose statistics it divides
    free: Array | None = None  # under constraints, an orthonormal basis of what they leave
    levels: Sequence[GroupLevel] = ()  # they leave some functions fewer df

    @property
    def reference(self) -> Reference:
        return Reference(self.df_inference, whole_matrix=self.dispersion is None)

    def under(self, spec: Specification) -> Self:
        """Knowing what the specification's constraints fix, and what rests on its groups."""
        free = None if spec.constraints is None else spec.problem.space.basis
        return replace(self, free=free, levels=spec.group_levels)

    @property
    def fewest_df(self) -> float:
        """Those of a function of all the parameters."""
        return min([self.df_inference, *(level.df for level in self.levels)])

    def df_of(self, gradients: Array) -> Array:
        """For functions with these gradients, (m, k)."""
        df = np.full(len(gradients), float(self.df_inference))
        for level in self.levels:
            df[level.bears_on(gradients) & (df > level.df)] = level.df
        return df

    def reference_for(self, gradients: Array) -> Reference:
        """For the joint test of these functions."""
        df = self.df_of(gradients).min(initial=self.df_inference)
        if df == self.df_inference:
            return self.reference
        return Reference(int(df), whole_matrix=False)

    @property
    def note(self) -> str:
        """Says that a table's statistics are referred to t, if they are."""
        if self.levels:
            each = (
                f"{one.df:,} df where they rest on the groups of {one.name}" for one in self.levels
            )
            return (
                f"p-values and intervals are from t on {', on '.join(each)}, and otherwise normal."
            )
        df = self.df_inference
        return "" if np.isinf(df) else f"p-values and intervals are from t on {df:,} df."

    def std_errors(self, gradients: Array) -> Array:
        """The delta method, for gradients (..., k)."""
        flat = gradients.reshape(-1, gradients.shape[-1])
        # Scaled, since the square of a tiny probability's gradient would underflow.
        size = np.abs(flat).max(axis=1, keepdims=True, initial=1e-300)
        variance = np.einsum("ik,ik->i", flat / size @ self.matrix, flat / size)
        if self.free is not None:
            variance[np.linalg.norm(flat / size @ self.free, axis=1) < 1e-10] = 0.0
        variance[self.misses(flat / size)] = np.nan
        return (np.sqrt(np.maximum(variance, 0.0)) * size[:, 0]).reshape(gradients.shape[:-1])

    def of(self, gradients: Array, errors: Array) -> Array:
        """Of functions with these gradients (m, k), in agreement with their standard errors."""
        matrix = gradients @ self.matrix @ gradients.T
        for value, marked in ((0.0, errors == 0), (np.nan, np.isnan(errors))):
            matrix[marked] = matrix[:, marked] = value
        return (matrix + matrix.T) / 2

    def misses(self, gradients: Array) -> Array:
        """Which functions (m, k) rest on too few clusters to have a standard error."""
        if self.unseen is None:
            return np.zeros(len(gradients), dtype=bool)
        rounding = 1e-12 * np.abs(self.unseen).max() * (gradients**2).sum(axis=1)
        return np.einsum("ik,ik->i", gradients @ self.unseen, gradients) > rounding

    def misses_any(self, gradients: Array) -> bool:
        """Whether some combination of these functions does."""
        if self.unseen is None or not len(gradients):
            return False
        worst = np.linalg.eigh(gradients @ self.unseen @ gradients.T)[1][:, -1:]
        return bool(self.misses(worst.T @ gradients)[0])


@dataclass(frozen=True)
class Variance(ABC):
    """One value of ``cov_type``, with its options. `VARIANCES` lists them."""

    name: ClassVar[str]
    description: ClassVar[str]  # in summaries and notes
    allows_sampling_weights: ClassVar[bool] = False
    needs_groups: ClassVar[bool] = False
    is_dispersed: ClassVar[bool] = False  # its covariance has a `dispersion`

    # Each field is a key of ``cov_kwds``. Any that a class adds must hold plain values.
    groups: Groups | None = None  # the clusters, if the rows are not independent

    @classmethod
    def read(cls, spec: Specification, groups: Any = None, **options: Any) -> Self:
        """Refuse what does not suit the model before the fit, which may be long."""
        if spec.has_sampling_weights and not cls.allows_sampling_weights:
            raise ModelError(
                f"cov_type={cls.name!r} is not valid with sampling weights. Use 'HC0' or "
                "'cluster'; if the weights count subjects, pass them as freq_weights=."
            )
        return cls(None if groups is None else spec.read_groups(groups), **options)

    @abstractmethod
    def covariance(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> Covariance:
        """For estimates that have converged."""

    def score_variance(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> tuple[Array, int]:
        """The middle of the sandwich, and the number of clusters."""
        measured, count = measured_score_variance(spec, optimum, self.groups)
        measured = estimator.score_variance(measured, spec.problem_at(optimum), optimum.theta)
        return spec.score_variance(measured, optimum), count


class ObservedInformation(Variance):
    name = "nonrobust"
    description = "observed information"

    def covariance(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> Covariance:
        return Covariance(optimum.inverse())


class ExpectedInformation(Variance):
    name = "eim"
    description = "expected information"

    @classmethod
    def read(cls, spec: Specification, groups: Any = None, **options: Any) -> Self:
        variance = super().read(spec, groups)
        if not spec.has_expected_information:
            raise ModelError(
                "cov_type='eim' would need a sum over every sequence of choices that a person "
                "could make. Leave it out for the observed information, or pass 'HC0'."
            )
        return variance

    def covariance(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> Covariance:
        expected = spec.problem_at(optimum).expected_information(optimum.theta)
        return Covariance(optimum.inverse(spec.score_variance(expected, optimum)))


class OuterProduct(Variance):
    name = "opg"
    description = "outer product of scores"

    def covariance(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> Covariance:
        return Covariance(optimum.inverse(self.score_variance(spec, optimum, estimator)[0]))


class Sandwich(Variance):
    name = "HC0"
    description = "sandwich (HC0)"
    allows_sampling_weights = True

    def covariance(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> Covariance:
        bread, (meat, count) = optimum.inverse(), self.score_variance(spec, optimum, estimator)
        if self.groups is None:
            return Covariance(bread @ meat @ bread)
        check_cluster_count(self.groups.name, count)
        unseen = unseen_variance(spec, optimum, self.groups, bread)
        return Covariance(bread @ meat @ bread, count - 1, unseen)


class ClusterSandwich(Sandwich):
    name = "cluster"
    description = "cluster sandwich"
    needs_groups = True


VARIANCES: dict[str, type[Variance]] = {
    variance.name: variance
    for variance in (
        ObservedInformation,
        ExpectedInformation,
        OuterProduct,
        Sandwich,
        ClusterSandwich,
    )
}


def read_variance(spec: Specification, cov_type: str, cov_kwds: Mapping[str, Any]) -> Variance:
    """The options of ``fit()``. With sampling weights, the default is the sandwich."""
    check_option("cov_type", cov_type, VARIANCES)
    spec.check_cov_type(cov_type)
    variance, groups = VARIANCES[cov_type], cov_kwds.get("groups")
    refuse_unknown("cov_kwds", cov_kwds, [option.name for option in fields(variance)])
    if variance.needs_groups != (groups is not None):
        name = cov_type if variance.needs_groups else ClusterSandwich.name
        raise ModelError(
            f"cov_type={name!r} and cov_kwds={{'groups': 'column'}} go together. Pass both."
        )
    if variance is ObservedInformation and spec.has_sampling_weights:
        variance = Sandwich
    return variance.read(spec, **cov_kwds)
