"""Simulated data with known parameters, and the model variants that tests run over."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mvglm

LEVELS = ["none", "mild", "moderate", "severe"]
THRESHOLDS = np.array([-1.0, 0.2, 1.3])
SLOPES = {"x": 0.7, "z": -0.4, "g[T.b]": 0.5, "g[T.c]": -0.3}
FAMILIES = [
    mvglm.BaselineCategory,
    mvglm.Cumulative,
    mvglm.AdjacentCategory,
    mvglm.ContinuationRatio,
]
ORDINAL = FAMILIES[1:]

every_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
every_ordinal = pytest.mark.parametrize("family", ORDINAL, ids=lambda family: family.__name__)


def survey(n=400, seed=0):
    """Subjects from a proportional-odds model with `THRESHOLDS` and `SLOPES`; h has no effect."""
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.normal(size=n), rng.integers(3, size=n)
    eta = SLOPES["x"] * x + SLOPES["z"] * z + np.array([0, SLOPES["g[T.b]"], SLOPES["g[T.c]"]])[g]
    codes = (rng.logistic(size=n)[:, None] > THRESHOLDS + eta[:, None]).sum(axis=1)
    return pd.DataFrame(
        {
            "y": pd.Categorical.from_codes(codes, LEVELS, ordered=True),
            "x": x,
            "z": z,
            "g": np.array(["a", "b", "c"])[g],
            "h": rng.choice(["u", "v"], n),
            "site": rng.integers(25, size=n),
        }
    )


def uneven_survey():
    """Sorted by the response, with missing values and a level that only the last rows have."""
    frame = survey(3000)
    frame.loc[:59, "g"] = "late"
    frame = frame.assign(last=frame["g"] == "late").sort_values(["last", "y"], ignore_index=True)
    frame.loc[::97, "x"] = np.nan
    return frame.assign(count=np.arange(len(frame)) % 3, w=1 + frame["z"].abs())


def long_table(subjects, by):
    return subjects.groupby([*by, "y"], observed=False).size().rename("count").reset_index()


def count_columns(subjects, by):
    table = subjects.groupby([*by, "y"], observed=False).size().unstack()
    return table.set_axis(list(table.columns), axis=1).reset_index()


def assert_same_fit(fit, expected, tolerance=1e-7):
    assert list(fit.params.index) == list(expected.params.index)
    np.testing.assert_allclose(fit.params, expected.params, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(fit.bse, expected.bse, rtol=tolerance)
    assert fit.llf == pytest.approx(expected.llf, rel=1e-10, abs=1e-9)
    assert fit.nobs == expected.nobs


def by_site(model):
    return model.fit(cov_type="cluster", cov_kwds={"groups": "site"})


def sites(rng, n_sites, size, shares=(1, 1, 1, 1), effect=0.0, correlation=0.4):
    """Subjects whose latent responses are correlated within sites, yet logistic one by one.

    So the proportional-odds model holds. ``arm`` is a site's, and ``null`` never has an effect.
    """
    site = np.repeat(np.arange(n_sites), size)
    n = len(site)
    frame = pd.DataFrame({"site": site, "arm": site % 2, "x": rng.normal(size=n)})
    frame["null"], frame["w"] = rng.choice(list("abc"), n), rng.lognormal(0, 0.6, n)
    shared, own = rng.normal(size=n_sites)[site], rng.normal(size=n)
    error = special.logit(special.ndtr(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own))
    thresholds = special.logit(np.cumsum(shares)[:-1] / np.sum(shares))
    latent = effect * (frame["arm"] - 0.5 + 0.5 * frame["x"]) + error
    return frame.assign(y=np.digitize(latent, thresholds))


def assert_rate(events, rate):
    """Within the binomial's central 99.9%, for each column."""
    low, high = stats.binom.interval(0.999, len(events), rate)
    counts = np.sum(events, axis=0)
    assert np.all((low <= counts) & (counts <= high)), counts


def litters(rng, count=30, size=12, correlation=0.2):
    """Dirichlet-multinomial counts about a proportional-odds model; g has no effect."""
    frame = pd.DataFrame({"dose": np.arange(count) % 5, "g": np.arange(count) % 3}).astype(
        {"g": str}
    )
    frame["g"] = "g" + frame["g"]
    below = special.expit(np.array([-1.2, 0.2]) + 0.3 * frame[["dose"]].to_numpy())
    means = np.diff(below, prepend=0, append=1)
    counts = [rng.multinomial(size, rng.dirichlet(p * (1 / correlation - 1))) for p in means]
    return frame.join(pd.DataFrame(counts, columns=list("abc")))
