"""Variances: how estimates get a covariance matrix, and its degrees of freedom."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.information import covariance_root
from mvglm.core.problem import Optimum
from mvglm.data.groups import Groups, check_cluster_count
from mvglm.errors import Caution, ModelError, check_option, listing, refuse_unknown
from mvglm.inference.distributions import Reference
from mvglm.inference.estimator import Estimator
from mvglm.inference.group_level import GroupLevel
from mvglm.inference.imputations import Imputations
from mvglm.inference.sandwich import measured_score_variance, unseen_variance
from mvglm.inference.specification import Specification
from mvglm.report import digits


@dataclass(frozen=True)
class Covariance:
    """That of the working parameters. It is zero along directions that are not determined."""

    matrix: Array
    df_inference: float = np.inf  # of t and F references
    unseen: Array | None = None  # see `unseen_variance`
    dispersion: float | None = None  # of a quasi-likelihood, whose statistics it divides
    free: Array | None = None  # under constraints, an orthonormal basis of what they leave
    levels: Sequence[GroupLevel] = ()  # they leave some functions fewer df
    failed: Sequence[str] = ()  # the replicates that left something undetermined
    imputations: Imputations | None = None  # of a pooled fit
    draws: Array | None = None  # of a posterior, (D, k); see `inference.draws`
    is_absent: bool = False  # as for a penalised fit, whose tables have only estimates

    @classmethod
    def absent(cls, size: int) -> Self:
        return cls(np.broadcast_to(np.nan, (size, size)), is_absent=True)

    @property
    def reference(self) -> Reference:
        return Reference(self.df_inference, whole_matrix=self.dispersion is None)

    def under(self, spec: Specification) -> Self:
        """Knowing what the specification's constraints fix, and what rests on its groups."""
        free = None if spec.constraints is None else spec.problem.space.basis
        return replace(self, free=free, levels=spec.group_levels)

    def widened(self, loadings: Array) -> Self:
        """With further parameters of variance 1, whose covariances with θ are ``loadings``."""
        more = np.eye(len(loadings))
        return replace(
            self,
            matrix=np.block([[self.matrix, loadings.T], [loadings, more]]),
            unseen=None if self.unseen is None else linalg.block_diag(self.unseen, 0 * more),
            free=None if self.free is None else linalg.block_diag(self.free, more),
        )

    @property
    def fewest_df(self) -> float:
        """Those of a function of all the parameters."""
        return min([self.df_inference, *(level.df for level in self.levels)])

    def _complete_df(self, gradients: Array) -> Array:
        df = np.full(len(gradients), float(self.df_inference))
        for level in self.levels:
            df[level.bears_on(gradients) & (df > level.df)] = level.df
        return df

    def df_of(self, gradients: Array) -> Array:
        """For functions with these gradients, (m, k)."""
        df = self._complete_df(gradients)
        if self.imputations is None:
            return df
        return self.imputations.df_at(self.imputations.shares(gradients, self.matrix), df)

    def _hotelling(self, count: int) -> float:
        """The share of its df that a matrix from clusters has left for so many functions."""
        is_rough = self.reference.whole_matrix and np.isfinite(self.df_inference)
        share = 1 - (count - 1) / self.df_inference if is_rough else 1.0
        return share if share > 0 else np.nan

    def for_test(self, gradients: Array) -> Array:
        """That of θ, as the joint test of these functions takes it.

        Few imputations cannot show the whole matrix between them, so the D1 rule takes it to be
        proportional to the one within.
        """
        if self.imputations is None:
            return self.matrix
        increase, count = self.imputations.increase(gradients, self.matrix)
        return (self.matrix - self.imputations.between) * (1 + increase) / self._hotelling(count)

    def reference_for(self, gradients: Array) -> Reference:
        """For the joint test of these functions."""
        df = self._complete_df(gradients).min(initial=self.df_inference)
        if self.imputations is not None:
            df *= self._hotelling(self.imputations.increase(gradients, self.matrix)[1])
            return Reference(self.imputations.joint_df(gradients, self.matrix, df), False)
        if df == self.df_inference:
            return self.reference
        return Reference(int(df), whole_matrix=False)

    @property
    def note(self) -> str:
        """Says that a table's statistics are referred to t, if they are."""
        if self.imputations is not None:
            return "p-values and intervals are from t, on Barnard and Rubin's df."
        if self.levels:
            each = (
                f"{one.df:,} df where they rest on the groups of {one.name}" for one in self.levels
            )
            return (
                f"p-values and intervals are from t on {', on '.join(each)}, and otherwise normal."
            )
        df = self.df_inference
        return "" if np.isinf(df) else f"p-values and intervals are from t on {df:,} df."

    def intervals(self, alpha: float, kind: str = " intervals.") -> str:
        """What a table or plot says of them."""
        return "A penalised fit has no intervals." if self.is_absent else digits.level(alpha) + kind

    @property
    def blank(self) -> list[str]:
        """The columns that a table leaves unprinted."""
        return ["std_err", "z", "pvalue", "lower", "upper"] if self.is_absent else []

    def std_errors(self, gradients: Array) -> Array:
        """The delta method, for gradients (..., k)."""
        if self.is_absent:
            return np.full(gradients.shape[:-1], np.nan)
        flat = gradients.reshape(prod(gradients.shape[:-1]), gradients.shape[-1])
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

    @property
    def is_clustered(self) -> bool:
        return self.groups is not None

    def measured(self, spec: Specification, optimum: Optimum) -> tuple[Array, int]:
        """The variance of the score as the data show it, and the number of clusters."""
        return measured_score_variance(spec, optimum, self.groups)

    def score_variance(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> tuple[Array, int]:
        """The same as the middle of the sandwich."""
        measured, count = self.measured(spec, optimum)
        measured = estimator.score_variance(measured, spec.problem_at(optimum), optimum.theta)
        return spec.score_variance(measured, optimum), count

    # In words

    def facts(self, spec: Specification, covariance: Covariance) -> list[tuple[str, str]]:
        """For the top of a summary."""
        if self.groups is None:
            return []
        name, count = self.groups.name, covariance.df_inference + 1
        if self.groups.crossed is not None:
            return [("Clusters", f"{name} × {self.groups.crossed.name}")]
        return [("Clusters", f"{int(count):,} ({name})" if np.isfinite(count) else name)]

    def notes(self, spec: Specification) -> list[str]:
        """For the foot of a summary."""
        if self.groups is None or self.groups.crossed is None:
            return []
        return ["Two-way clusters: V1 + V2 - V12, raised towards V12 if that is no covariance."]

    def cautions(
        self, spec: Specification, covariance: Covariance, unmeasured: list[str]
    ) -> list[Caution]:
        """Why these parameters have no standard error."""
        if self.groups is None or not unmeasured:
            return []
        names = listing(one.name.strip("<>") for one in self.groups.ways)
        message = (
            f"The cluster sandwich is degenerate for {listing(unmeasured, 8)}: each rests on one "
            f"or very few clusters of {names}, whose residuals the fit has made cancel. "
            "Their standard errors would be far too small, so they are NaN. The other estimates "
            "are not affected. Merge such levels, transform a covariate that is extreme in a few "
            "clusters, or use fewer terms that describe whole clusters."
        )
        return [Caution("IdentificationWarning", message)]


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
        found = (unseen_variance(spec, optimum, one, bread) for one in self.groups.ways)
        unseen = _of_either([one for one in found if one is not None], bread)
        return Covariance(bread @ meat @ bread, count - 1, unseen)


class ClusterSandwich(Sandwich):
    name = "cluster"
    description = "cluster sandwich"
    needs_groups = True


def _of_either(unseen: list[Array], bread: Array) -> Array | None:
    """One `unseen_variance` that withholds at least what any of these does."""
    if len(unseen) < 2:
        return unseen[0] if unseen else None
    root = covariance_root(bread)
    to_units = np.linalg.pinv(root)
    values, vectors = np.linalg.eigh(to_units @ (unseen[1] - unseen[0]) @ to_units.T)
    return unseen[0] + (root @ vectors * values.clip(0)) @ (root @ vectors).T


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
    if (design := spec.sample.design) is not None:
        own = "replicates" if design.replicates else "linearized"
        if cov_type not in (ObservedInformation.name, own):
            raise ModelError(
                f"cov_type={cov_type!r} would ignore the design, which gives the standard errors. "
                "Leave it out. Clusters belong in the design's psu=."
            )
        variance = VARIANCES[own]
    if variance is ObservedInformation and spec.has_sampling_weights:
        variance = Sandwich
    return variance.read(spec, **cov_kwds)
