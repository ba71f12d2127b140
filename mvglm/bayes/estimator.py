"""From a model and a prior to estimates that carry their draws."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.bayes.joint import Joint
from mvglm.bayes.prior import NormalPrior, read_prior
from mvglm.bayes.sampling import Run, sample
from mvglm.bayes.target import Target
from mvglm.core.information import Information
from mvglm.core.problem import Optimum
from mvglm.data.learnt import Learnt, plain_fields
from mvglm.errors import ModelError, listing
from mvglm.inference.estimates import Estimates
from mvglm.inference.estimator import Estimator
from mvglm.inference.specification import Specification
from mvglm.inference.variance import Covariance, ObservedInformation

S = TypeVar("S", bound=Specification)


@dataclass(frozen=True)
class Prior:
    """What a fit keeps of its prior. The moments are NaN where it is not normal."""

    mean: Array
    sd: Array
    given: Array  # marks the user's
    words: list[str]


class Bayes(Estimator[Specification]):
    name = "bayes"
    description = "Bayes, by HMC"
    has_likelihood = False
    refusal = (
        "belongs to maximum likelihood, and this fit is a posterior. Use conf_int() or "
        "probability() for a hypothesis, loo() or mvglm.compare() to choose between models, and "
        "predictive_check() for the fit. Or call the model's fit()."
    )

    def estimate(
        self, spec: Specification, starts: tuple[Array, ...], maxiter: int, progress: bool
    ) -> Optimum:
        raise ModelError("method='bayes' has options of its own. Call fit_bayes().")


def posterior(joint: Joint[S], prior_sd: Any, prior_mean: Any, run: Run) -> Estimates[S]:
    """The draws go into ``learnt``, from which `with_draws` takes them."""
    spec = joint.spec
    run.check(len(spec.parameters.names))
    prior = NormalPrior(joint, *read_prior(joint, prior_sd, prior_mean))
    chains, doubts = sample(Target(joint, prior), run)
    learnt = Learnt({"doubts": doubts})
    mean, sd = prior.moments()
    words = [*_in_words(joint, prior.given, mean, sd), *joint.own_in_words(prior.given)]
    learnt["chains"], learnt["prior"] = map(
        plain_fields, (chains, Prior(mean, sd, prior.given, words))
    )
    draws, space = _working(spec, chains.values), joint.problem.space
    nothing, matrix = np.empty((draws.shape[1], 0)), np.atleast_2d(np.cov(draws.T))
    optimum = Optimum(
        theta=draws.mean(axis=0),
        llf=np.nan,
        information=Information(np.linalg.pinv(space.reduce(matrix), hermitian=True)),
        basis=space.basis,
        rank=space.dimension,
        converged=True,
        iterations=chains.values.shape[1],
        unbounded=nothing,
        flat=nothing,
        points=getattr(joint.problem.kernel, "points", 0),
    )
    return Estimates(spec, optimum, Covariance(matrix), Bayes(), ObservedInformation(), learnt)


def with_draws(estimates: Estimates[S]) -> Estimates[S]:
    """They are kept as labelled, since θ may differ between machines."""
    draws = _working(estimates.spec, estimates.learnt["chains"]["values"])
    return replace(estimates, covariance=replace(estimates.covariance, draws=draws))


def _working(spec: Specification, values: Array) -> Array:
    return np.array([spec.parameters.working(one) for one in values.reshape(-1, values.shape[2])])


def _in_words(joint: Joint[Any], given: Array, mean: Array, sd: Array) -> list[str]:
    labels, by_default = joint.spec.parameters.labels, ~given & (joint.rescaled | ~np.isnan(sd))
    priors = pd.Series([f"N({m:.4g}, {s:.4g}²)" for m, s in zip(mean, sd, strict=True)], labels)
    groups = priors[given].groupby(priors[given], sort=False).groups
    own = [f"{prior} for {listing(names, 4, False)}" for prior, names in groups.items()]
    if len(groups) == 1 and not by_default.any():
        return [f"Prior: {next(iter(groups))} for each coefficient, independently."]
    if not groups:
        return [f"Prior: {joint.default_in_words()}"]
    rest = f" For the others, {joint.default_in_words()}" if by_default.any() else ""
    return [f"Prior: {listing(own, 8, False).replace(', N(', '; N(')}.{rest}"]
