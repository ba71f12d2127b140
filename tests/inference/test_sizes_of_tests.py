"""The default tests keep their 5% size on small, sparse, clustered and weighted samples."""

import numpy as np
import pandas as pd
import pytest
from null_designs import DESIGNS, pvalues
from simulated import assert_rate, by_site, sites

from mvglm import Cumulative

pytestmark = pytest.mark.filterwarnings("ignore::mvglm.SeparationWarning")

RUNS = 90


@pytest.mark.parametrize("design", DESIGNS)
def test_default_tests_keep_their_size(design):
    found = pvalues(design, RUNS, np.random.default_rng(0))
    assert found.isna().mean().max() < 0.05
    assert_rate(found.to_numpy() < 0.05, 0.05)


def test_intervals_cover_with_clusters():
    rng, covered = np.random.default_rng(0), []
    for _ in range(RUNS):
        fit = by_site(Cumulative.from_formula("y ~ arm + x", sites(rng, 24, 10)))
        frames = fit.tidy()[-2:], fit.get_prediction({"arm": 1, "x": 0}).summary_frame()
        limits, truth = pd.concat(frames), np.r_[0, 0, [0.25] * 4]
        covered.append((limits["lower"] < truth) & (truth < limits["upper"]))
    assert_rate(covered, 0.95)


def test_the_robust_tests_have_power():
    rng = np.random.default_rng(0)
    frame = sites(rng, 40, 30, effect=1)
    frame.loc[(frame["null"] == "a") & frame["y"].isin([1, 2]) & (frame["x"] > 0), "y"] = 1
    bent = frame.assign(x=np.exp(frame["x"]))
    for fit in (by_site, lambda model: model.fit()):
        assert (
            fit(Cumulative.from_formula("y ~ x * null", frame, weights="w")).test_parallel().pvalue
            < 0.01
        )
        assert fit(Cumulative.from_formula("y ~ x", bent, weights="w")).test_lipsitz().pvalue < 0.05
