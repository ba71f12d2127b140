"""The stereotype model of a sample."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace
from mvglm.inference.parameters import Name
from mvglm.inference.specification import Meaning
from mvglm.regression.data.cells import Cells
from mvglm.regression.families import Family, Nominal
from mvglm.regression.scored import ScoredSpec
from mvglm.regression.specification import RegressionSpec
from mvglm.regression.stereotype import association
from mvglm.regression.stereotype.association import Directions
from mvglm.regression.stereotype.kernel import StereotypeKernel
from mvglm.regression.stereotype.parameters import PHI, StereotypeParameters
from mvglm.regression.stereotype.search import highest_maximum, rules_out_categories

_RUNNING_SCORE = 20
_BOOTSTRAP = (
    "Without effects the scores are not identified, so the LR is not chi-squared. Its p-value is "
    "from a parametric bootstrap of the slopes' normal limit"
)


@dataclass(frozen=True, kw_only=True)
class Scored(Family):
    """Each category against the last, with a score of its own on one linear predictor."""

    adjective = "Stereotype"
    takes_groups = False
    ratio = Nominal.ratio
    left_side = Nominal.left_side
    heading = Nominal.heading

    def loadings(self, modelled: Array) -> Array:
        return np.eye(len(modelled) - 1)[0]  # the other scores are parameters


class StereotypeSpec(ScoredSpec):
    """log(π_j / π_J) = α_j + φ_j·xβ, with φ_1 = 1."""

    kernel: StereotypeKernel
    parameters: StereotypeParameters
    has_chi_squared_lr = False
    refit_shortcut = staticmethod(partial(highest_maximum, near_start=True))
    runaway_remedy = (
        "Merge categories or levels, or fit AdjacentCategory or BaselineCategory, which find "
        "infinite estimates exactly and take method='firth'."
    )

    def __init__(self, linear: RegressionSpec) -> None:
        super().__init__(linear)
        q, p = linear.kernel.n_equations, linear.kernel.n_shared
        n_free = q - 1 if p else 0  # without a covariate there is nothing to score
        self.kernel = StereotypeKernel(
            ratio=linear.kernel.ratio,
            loadings=linear.kernel.loadings,
            n_own=1,
            n_shared=p,
            free=np.eye(q)[:, 1 : 1 + n_free],
        )
        self.encoder = replace(linear.encoder, kernel=self.kernel)
        origin = np.r_[np.zeros(q), linear.parameters.to_public[0, q:]]
        free = self.equations[1 : 1 + n_free]
        self.parameters = StereotypeParameters.of(linear.parameters, free, origin)
        start = np.r_[linear.problem.starts[0], 1 - np.arange(1, 1 + n_free) / q]
        self._problem = Problem(
            self.kernel,
            linear.problem.blocks,
            Subspace.whole(len(start)),
            (start,),
            shortcut=highest_maximum,
        )
        vars(self).pop("problem", None)  # the linear model's

    def variant(
        self, cells: Parts[Cells] | None = None, linear: bool = False, **changes: Any
    ) -> RegressionSpec:
        held = RegressionSpec(
            self.sample, replace(self.family, **changes), self.formula, None, cells
        )
        return StereotypeSpec(held).constrained(None if changes else self.constraints)

    def scores(self, theta: Array) -> tuple[Array, Array]:
        kernel = self.kernel
        gradient = np.pad(kernel.free, ((0, 1), (kernel.n_linear, 0)))
        return np.append(kernel.category_scores(theta), 0.0), gradient

    # The baseline-category model, whose working columns are the same

    @cached_property
    def baseline(self) -> RegressionSpec:
        return RegressionSpec(
            self.sample, Nominal(), self.formula.with_intercept(), None, self.cells
        )

    def in_baseline(self, theta: Array) -> tuple[Array, Array]:
        """The same probabilities in the parameters of `baseline`, and their Jacobian."""
        kernel, q = self.kernel, self.kernel.n_equations
        (intercepts, slopes, _), scores = kernel.split(theta), kernel.category_scores(theta)
        jacobian = np.zeros((q, 1 + len(slopes), len(theta)))
        jacobian[:, 0, :q] = np.eye(q)
        jacobian[:, 1:, q : kernel.n_linear] = scores[:, None, None] * np.eye(len(slopes))
        jacobian[:, 1:, kernel.n_linear :] = kernel.free[:, None] * slopes[:, None]
        return np.c_[intercepts, np.outer(scores, slopes)].ravel(), np.vstack(list(jacobian))

    def from_baseline(self, theta: Array) -> Array | None:
        table, space = theta.reshape(self.kernel.n_equations, -1), self.problem.space
        slopes = table[0, 1:]
        if np.abs(slopes).max(initial=0.0) > 1e-9:
            scores = table[1:, 1:] @ slopes / (slopes @ slopes)
        else:  # any scores will do
            scores = space.point(space.coordinates(self.problem.starts[0]))[self.kernel.n_linear :]
        found = np.r_[table[:, 0], slopes, scores]
        same = np.allclose(self.in_baseline(found)[0], theta, 0, 1e-7)
        return found if same and space.holds(Subspace(found, np.empty((len(found), 0)))) else None

    def maximise(self, *args: Any, **kwargs: Any) -> Optimum:
        optimum = super().maximise(*args, **kwargs)
        if optimum.runaway is None:
            return optimum
        # Its last step is mostly rounding. What runs away is what has grown large.
        parameters, values = self.parameters, self.parameters.public(optimum.theta)
        moving = np.array([name.column == PHI for name in parameters.names])
        moving &= np.abs(values) > _RUNNING_SCORE
        moving = moving if moving.any() else parameters.in_terms(self.terms)
        return replace(optimum, runaway=parameters.from_public @ (values * moving))

    # Smaller models

    def null_space(self) -> Subspace:
        return self.without_terms(set(self.terms))

    def lr_pvalue(
        self,
        found: tuple[float, int],
        larger: Subspace,
        smaller: Subspace,
        dispersion: float,
        df_denom: float,
    ) -> tuple[float, str] | None:
        big, small = (Directions.of(self.kernel, space) for space in (larger, smaller))
        # With one direction of either kind the model is linear; a change of unit is regular too.
        if min(big.shape) <= 1 or big.shape == small.shape:
            return None
        kept, roots, note = (0, 0), np.empty(0), f"{_BOOTSTRAP}."
        if small.shape[1]:
            if sum(big.shape) - sum(small.shape) != found[1]:  # other constraints are tested too
                return None
            roots = association.canonical(self._category_sums, small)[2] / np.sqrt(dispersion)
            kept, note = small.shape, f"{_BOOTSTRAP}, given the effects that remain."
        # Bartlett's factor for canonical correlations keeps the level in small samples.
        statistic = found[0] * max(1 - (sum(big.shape) + 3) / (2 * self.nobs), 0.0)
        return association.bootstrap_pvalue(statistic, roots, kept, big.shape, df_denom), note

    @property
    def _category_sums(self) -> Array:
        problem: Problem[Any] = self.problem
        return self.learnt.recall("category sums", lambda: association.category_sums(problem))

    def profiled(self, labels: list[str]) -> list[str]:
        every = self.parameters.labels
        self.parameters.refuse_curved(labels, "profiled")
        return labels or list(every.drop(every[self.parameters.curved]))

    # In words

    def following(self, equation: Any) -> Any:
        return self.modelled_labels[-1]

    @property
    def extremes(self) -> str:
        """The odds that the slopes describe."""
        return self.family.heading(self.equations[0], self.following(None))

    def placement(self, name: Name) -> tuple[str, str]:
        if name.equation is None:
            return f"Slopes, for {self.extremes}", name.column
        if name.column == PHI:
            return "Scores (phi)", str(name.equation)
        return super().placement(name)

    def meaning(self) -> Meaning:
        remark = f"The slopes are for {self.extremes}; the scores scale them for other categories."
        return (
            super().meaning()._replace(headings={self.equations[0]: self.extremes}, remark=remark)
        )

    def separation_in_words(self, optimum: Optimum) -> str:
        """A fit that runs away by separation is separated in `baseline` too, which can say how."""
        problem: Problem[Any] = self.problem
        if not rules_out_categories(problem, optimum.theta):
            return ""
        limit = self.baseline.maximise()
        return (
            "" if limit.direction is None else "; ".join(self.baseline.explain_separation(limit)[1])
        )
