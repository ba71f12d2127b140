"""From a model and a penalty to estimates without a covariance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from mvglm.arrays import Array
from mvglm.core.information import Information
from mvglm.core.problem import Optimum
from mvglm.data.groups import Groups
from mvglm.data.learnt import Learnt, plain_fields
from mvglm.errors import ModelError
from mvglm.inference.estimates import Estimates
from mvglm.inference.estimator import Estimator
from mvglm.inference.specification import Specification
from mvglm.inference.variance import Covariance, ObservedInformation
from mvglm.penalised.loss import Loss
from mvglm.penalised.path import Shape
from mvglm.penalised.tuning import Tuned, Tuning, tune

S = TypeVar("S", bound=Specification)


@dataclass(frozen=True)
class Penalised(Estimator[Specification]):
    """Its specifications are unwhitened."""

    name = "regularized"
    description = "penalised likelihood"
    refusal = (
        "is not given for a penalised fit: its estimates are biased on purpose, so the usual "
        "formulas would mislead. Use validate() to see how well it predicts, or the model's fit() "
        "or fit_bayes() for inference."
    )

    loss_of: Callable[[Any, Groups | None], Loss]
    shape: Shape = field(default_factory=Shape)
    alpha: float | None = None

    def specified(self, spec: S) -> S:
        return spec.unwhitened()

    def shareable(self, spec: Specification, learnt: dict[str, Any]) -> dict[str, Any]:
        """The path of more columns than rows spans those rows. Only its zeros are kept."""
        n_rows = min(spec.nobs, spec.sample.learnt["fingerprint"]["n_rows"])
        if sum(len(design.names) for design in spec.designs) <= n_rows:
            return learnt
        path = learnt["path"]
        kept = (np.arange(len(path["thetas"])) == path["chosen"])[:, None] | (path["thetas"] == 0)
        return learnt | {"path": path | {"thetas": np.where(kept, path["thetas"], np.nan)}}

    def estimate(
        self, spec: Specification, starts: tuple[Array, ...], maxiter: int, progress: bool
    ) -> Optimum:
        if self.alpha is None:
            raise ModelError("method='regularized' has options of its own. Call fit_regularized().")
        return optimum_of(
            tune(self.loss_of(spec, None), self.shape, Tuning(self.alpha, None, "min", 0))
        )


def optimum_of(tuned: Tuned) -> Optimum:
    """Its rank counts the parameters that are not zero."""
    theta = tuned.thetas[tuned.chosen]
    nothing, rank = np.empty((len(theta), 0)), np.count_nonzero(theta)
    state = int(rank), tuned.converged, tuned.iterations
    return Optimum(theta, tuned.llf, Information(nothing[:0]), nothing, *state, nothing, nothing)


def penalised(spec: S, estimator: Penalised, tuning: Tuning, groups: Groups | None) -> Estimates[S]:
    """All that was tuned goes into ``learnt``. The ``groups`` stay with the fit, to validate it."""
    variance, design = ObservedInformation(groups), spec.sample.design
    if groups is None and design is not None and design.psu:
        groups = spec.survey.units
    spec = estimator.specified(spec)
    tuned = tune(estimator.loss_of(spec, groups), estimator.shape, tuning)
    optimum = optimum_of(tuned)
    spec.review_penalised(optimum)
    as_labelled = replace(tuned, thetas=tuned.thetas @ spec.parameters.to_public.T)
    shape = replace(estimator.shape, parallel_wt=tuned.parallel_wt)
    learnt = Learnt(path=plain_fields(as_labelled), penalty=plain_fields(shape))
    learnt["tuning"] = {"rule": tuning.rule, "groups": groups and groups.name}
    covariance = Covariance.absent(len(optimum.theta))
    return Estimates(spec, optimum, covariance, estimator, variance, learnt)
