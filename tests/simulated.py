"""Simulated data with known parameters, and the model variants that tests run over."""

import numpy as np
import pandas as pd
import pytest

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
