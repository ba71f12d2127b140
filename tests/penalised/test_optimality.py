"""The estimates minimise the stated objective, by likelihoods that share no code with the fit."""

import numpy as np
import pandas as pd
import patsy
import pytest
from choices import market, model_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from simulated import FAMILIES, ORDINAL, every_family, every_ordinal, survey
from textbook import jacobian, probabilities

from mvglm import (
    AdjacentCategory,
    BaselineCategory,
    ContinuationRatio,
    Cumulative,
    MultinomialProbit,
)

FRAME = survey(200).assign(z=lambda d: 50 + 10 * d["z"], w=1 + np.arange(200) % 4 / 3)
TERMS = "x + z + g + h"
PENALTIES = {
    "ridge": {"alpha": 0.1},
    "lasso": {"alpha": 0.03, "L1_wt": 1},
    "grouped": {"alpha": 0.05, "L1_wt": 0.7, "grouped": True},
    "own units": {"alpha": 0.04, "L1_wt": 0.5, "standardize": False},
}
every_penalty = pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)


def assert_stationary(kind, slopes, scores, sd, penalty):
    """The KKT conditions of one column's slopes, given the derivatives of llf / n in them."""
    alpha, l1 = penalty["alpha"], penalty.get("L1_wt", 0)
    unit = sd if penalty.get("standardize", True) else 1.0
    slopes, scores = np.asarray(slopes) * unit, np.asarray(scores) / unit
    common = penalty.get("parallel_wt", 1)

    def groups(shift):
        """The weight, the coefficients and the scores of each, if the slopes share ``shift``."""
        if kind == "shared":
            return [(common, slopes[:1], scores.sum(keepdims=True))]
        own, rest = (slopes - shift, scores), [(common, np.r_[shift], np.r_[scores.sum()])]
        if kind == "nominal":
            own, rest = (np.r_[slopes, 0] - shift, np.r_[scores, -scores.sum()]), []
        pairs = [own] if penalty.get("grouped") else zip(*np.array(own)[..., None], strict=True)
        return rest + [(1, *pair) for pair in pairs]

    def size(shift):
        return sum(w * (l1 * (c @ c) ** 0.5 + (1 - l1) * (c @ c) / 2) for w, c, _ in groups(shift))

    # The likelihood does not depend on the shift, so it is the one with the least penalty.
    bounds = min(*slopes, 0), max(*slopes, 0)
    shift = minimize_scalar(size, bounds=bounds, options={"xatol": 1e-9}).x
    for weight, c, score in groups(shift):
        moved, step = c + score, alpha * weight
        shrunk = moved * max(1 - step * l1 / max(np.linalg.norm(moved), 1e-300), 0)
        assert np.abs(shrunk / (1 + step * (1 - l1)) - c).max() < 1e-6


def optimal_fit(family, penalty, frame=FRAME, terms=TERMS, **options):
    """A fit that has been checked by the textbook's likelihood."""
    fit = family.from_formula(f"y ~ {terms}", frame, **options).fit_regularized(**penalty)
    x = patsy.dmatrix(terms, frame, return_type="dataframe")
    table, y = fit.coef_table()[x.columns], frame["y"].cat.codes.to_numpy()
    eta = x.to_numpy() @ table.to_numpy().T
    if "offset" in options:
        eta += frame[[options["offset"]]].to_numpy()
    weights = frame["w"].to_numpy() if "weights" in options else np.ones(len(y))

    def log_p(move):
        p = probabilities(family, eta + move, options.get("link", "logit"))
        return np.log(p[np.arange(len(y)), y])

    scores = x.T @ (jacobian(log_p, np.zeros(len(table))) * weights[:, None]) / weights.sum()
    assert fit.converged
    assert_allclose(scores.loc["Intercept"], 0, atol=1e-7)
    free = options.get("nonparallel", [])
    for name in x.columns[1:]:
        kind = "nonparallel" if free is True or name in free else "shared"
        kind = "nominal" if family is BaselineCategory else kind
        sd = np.cov(x[name], aweights=weights, ddof=0) ** 0.5
        assert_stationary(kind, table[name], scores.loc[name], sd, penalty)
    return fit


@every_family
@every_penalty
def test_each_family(family, penalty):
    assert optimal_fit(family, penalty).params["x" if family in ORDINAL else "none ~ x"] > 0


@pytest.mark.parametrize("family", [Cumulative, ContinuationRatio])
@pytest.mark.parametrize("link", ["probit", "cloglog", "loglog", "cauchit"])
def test_other_links(family, link):
    optimal_fit(family, {"alpha": 0.05, "L1_wt": 0.5}, link=link)


@every_ordinal
@pytest.mark.parametrize(
    ("penalty", "nonparallel"),
    [
        ({"alpha": 0.1}, True),
        ({"alpha": 0.01, "L1_wt": 1, "parallel_wt": 0.5}, True),
        ({"alpha": 0.01, "L1_wt": 0.8, "grouped": True}, ["x", "z"]),
    ],
    ids=["ridge", "lasso", "grouped"],
)
def test_nonparallel_slopes(family, penalty, nonparallel):
    table = optimal_fit(family, penalty, nonparallel=nonparallel).coef_table()
    assert table.iloc[:, 1:].std().max() > 1e-3


@every_ordinal
def test_weights_and_an_offset(family):
    optimal_fit(family, PENALTIES["lasso"], terms="z + g", weights="w", offset="x")


@every_penalty
def test_the_conditional_logit(penalty):
    frame = market("conditional", 150)
    model = model_of("conditional", frame, chooser="~ income")
    fit = model.fit_regularized(**penalty)
    params, scores = fit.params, model.score(fit.params) / fit.nobs
    assert_allclose(scores.filter(like="Intercept"), 0, atol=1e-7)
    # Sets of one alternative say nothing, and are left out.
    frame = frame[frame.groupby("case")["y"].transform("size") > 1]
    for name in ("price", "time"):
        assert_stationary(
            "shared", params[[name]], scores[[name]], frame[name].std(ddof=0), penalty
        )
    own, sd = params.filter(like="income"), frame.groupby("case")["income"].first().std(ddof=0)
    assert_stationary("nominal", own, scores[own.index], sd, penalty)


def test_the_multinomial_probit():
    model, penalty = MultinomialProbit.from_formula("y ~ x + z", FRAME), PENALTIES["lasso"]
    params = model.fit_regularized(**penalty).params
    scores = model.score(params) / len(FRAME)
    assert_allclose(scores.filter(like="Intercept"), 0, atol=1e-7)
    for name in ("x", "z"):
        own = params.filter(like=f"~ {name}")
        assert_stationary("nominal", own, scores[own.index], FRAME[name].std(ddof=0), penalty)


@settings(max_examples=15)
@given(
    family=st.sampled_from(FAMILIES),
    seed=st.integers(0, 10**6),
    n=st.integers(12, 80),
    categories=st.integers(2, 5),
    alpha=st.floats(0.002, 1),
    l1=st.sampled_from([0, 0.3, 1]),
    grouped=st.booleans(),
    standardize=st.booleans(),
)
def test_any_data_and_penalty(family, seed, n, categories, alpha, l1, grouped, standardize):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3)) + rng.normal(size=(n, 1))
    ranks = (x[:, 0] + rng.logistic(size=n)).argsort().argsort()
    frame = pd.DataFrame(x * [0.1, 1, 20] + [0, 5, -30], columns=["a", "b", "c"])
    frame["y"] = pd.Categorical(ranks * categories // n, ordered=True)
    penalty = {"alpha": alpha, "L1_wt": l1, "grouped": grouped, "standardize": standardize}
    optimal_fit(family, penalty, frame, "a + b + c")


def test_the_conditions_fail_for_another_penalty():
    model = Cumulative.from_formula("y ~ x", FRAME)
    params = model.fit_regularized(0.1).params
    column = "shared", params[["x"]], model.score(params)[["x"]] / 200, FRAME["x"].std(ddof=0)
    assert_stationary(*column, {"alpha": 0.1})
    with pytest.raises(AssertionError):
        assert_stationary(*column, {"alpha": 0.1001})


@pytest.mark.parametrize("family", [BaselineCategory, AdjacentCategory])
def test_separated_data_get_finite_estimates_without_a_warning(family):
    frame = FRAME.assign(y=pd.qcut(FRAME["x"], 3, ["low", "middle", "high"]))
    assert optimal_fit(family, {"alpha": 1e-3}, frame).separation is None
