"""Populations in which a fit's true scores are those of a large further sample."""

from functools import partial

import numpy as np
import pandas as pd
from choices import LONG, market
from simulated import sites

import mvglm


def _covariates(rng, n, width):
    return pd.DataFrame(rng.normal(size=(n, width))).add_prefix("x")


def graded(rng, n, width=8, cuts=(-1.0, 0.2, 1.3)):
    """Only two covariates matter. g has a rare level."""
    frame = _covariates(rng, n, width).assign(g=rng.choice(list("abc"), n, p=[0.6, 0.3, 0.1]))
    latent = frame["x0"] + 0.5 * frame["x1"] + rng.logistic(size=n)
    return frame.assign(y=np.digitize(latent, cuts), w=np.exp(0.3 * latent.clip(-3, 3)))


def unordered(rng, n, width=5, constants=(0.0, 0.0, 0.0)):
    frame = _covariates(rng, n, width).assign(g=rng.choice(list("abc"), n, p=[0.6, 0.3, 0.1]))
    utilities = np.c_[frame["x0"], 0.7 * frame["x1"], np.zeros(n)] + constants
    return frame.assign(y=(utilities + rng.gumbel(size=(n, 3))).argmax(axis=1))


def clustered(rng, n):
    """Sites of ten, with six covariates of the site that have no effect."""
    frame = sites(rng, n // 10, 10, effect=1.5)
    return frame.join(_covariates(rng, n // 10, 6), on="site")


def choices(rng, n):
    frame = market("conditional", n, rng.integers(2**31))
    return frame.join(_covariates(rng, len(frame), 5).set_axis(frame.index))


def _terms(width):
    return "y ~ " + " + ".join(f"x{i}" for i in range(width))


def _fit(family, formula, frame, fit=None, **options):
    return family.from_formula(formula, frame, **options).fit(**fit or {})


ordinal, nominal = partial(_fit, mvglm.Cumulative), partial(_fit, mvglm.BaselineCategory)
BY_SITE = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
RARE = (-1.0, 1.0, 3.6, 4.4)
# The population, the size of a sample, and its fit.
DESIGNS = {
    "ordinal": (graded, 100, partial(ordinal, _terms(8))),
    "rare categories": (partial(graded, cuts=RARE), 100, partial(ordinal, _terms(4))),
    "sampling weights": (graded, 150, partial(ordinal, _terms(8), weights="w")),
    "clusters": (clustered, 300, partial(ordinal, _terms(6) + " + x + arm", fit=BY_SITE)),
    "nominal": (unordered, 120, partial(nominal, _terms(5))),
    "sparse nominal": (unordered, 80, partial(nominal, _terms(2) + " + g")),
    "firth": (unordered, 50, partial(nominal, _terms(3), fit={"method": "firth"})),
    "choice": (
        choices,
        100,
        partial(_fit, mvglm.ConditionalLogit, _terms(5) + " + price + time", **LONG),
    ),
}


def scores_of(design, runs, resamples, seed=0, population=4000):
    """For samples with finite estimates: (runs, [true, apparent, bootstrap, cv], measures)."""
    draw, size, fit_to = DESIGNS[design]
    rng, found = np.random.default_rng(seed), []
    while len(found) < runs:
        others = draw(rng, population)
        fit = fit_to(sample := draw(rng, size))
        if fit.separation is None and set(others["y"]) == set(sample["y"]):
            bootstrap = fit.validate(repeats=resamples, rng=rng)
            folds = fit.validate(method="cv", repeats=1, rng=rng)
            true = fit.validate(others)["estimate"]
            found.append([true, bootstrap["apparent"], bootstrap["corrected"], folds["corrected"]])
    return np.array(found)
