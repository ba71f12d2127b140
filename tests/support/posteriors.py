"""Posteriors by other routes than the package's sampler, and the fits that several tests share."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import textbook
from choices import GROUND, LONG, trips
from scipy import stats
from simulated import survey

import mvglm

PEOPLE = survey(80, seed=3)


def short(model, draws=200, **options):
    """A run too short to be trusted, for tests of what is computed from it."""
    with warnings.catch_warnings(action="ignore", category=mvglm.ConvergenceWarning):
        return model.fit_bayes(draws=draws, **options)


@cache
def travel(kind, draws=200):
    family, options = {
        "logit": (mvglm.ConditionalLogit, {}),
        "nested": (mvglm.NestedLogit, {"nests": GROUND}),
        "probit": (mvglm.ConditionalProbit, {}),
        "independent": (mvglm.ConditionalProbit, {"covariance": "independent"}),
    }[kind]
    frame = trips().query("case % 3 == 0 and not (case % 2 == 0 and alt == 'bus' and chosen == 0)")
    model = family.from_formula("chosen ~ gc + ttme", frame, **LONG | options)
    return short(model, draws), frame


def importance_moments(draws, log_posterior, count=40_000):
    """The posterior's means and sds. The draws only shape the proposal, a wider t."""
    proposal = stats.multivariate_t(draws.mean(), 1.2 * draws.cov(), df=6, seed=0)
    points = pd.DataFrame(proposal.rvs(count), columns=draws.columns)
    with np.errstate(all="ignore"):
        logs = np.nan_to_num(log_posterior(points), nan=-np.inf) - proposal.logpdf(points)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    assert 1 / (weights @ weights) > 2000
    mean = weights @ points
    return mean, np.sqrt(weights @ (points - mean) ** 2)


def assert_posterior(draws, log_posterior):
    """Within four times the Monte Carlo error of 2,000 draws on each side."""
    mean, sd = importance_moments(draws, log_posterior)
    assert (np.abs(draws.mean() - mean) / sd).max() < 0.12
    assert np.abs(draws.std() / sd - 1).max() < 0.1


def regression_probabilities(family, points, equations, x, link="logit", offset=0.0, scale=None):
    """(draws, n, J), for parameters by label and the design's columns ``x``."""
    slopes = [[points.get(f"{e} ~ {c}", points.get(c)) for e in equations] for c in x]
    eta = np.einsum("nc,ced->dne", x, slopes) + np.reshape(offset, (-1, 1))
    if scale is not None:
        eta /= np.exp(np.outer(points[f"log(scale) ~ {scale.name}"], scale))[..., None]
    p = textbook.probabilities(family, eta.reshape(-1, len(equations)), link)
    return p.reshape(*eta.shape[:2], -1)
