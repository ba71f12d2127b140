"""Fits of measurements agree with R, and with the model that has each threshold as a parameter."""

import json
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from continuous_designs import CLUSTERS, measurements, misses
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from simulated import assert_rate

import mvglm
from mvglm import Cumulative
from mvglm.regression.continuous import uncertainty
from mvglm.regression.links import LINKS

R = json.loads((Path(__file__).parents[2] / "reference/continuous.json").read_text())
HEALTH = mvglm.datasets.load("health_sim").assign(id=lambda d: 10 * d["stratum"] + d["psu"])
TIED = measurements(np.random.default_rng(0), 120, cluster=3).assign(
    y=lambda d: (d["y"] * 3).round().clip(1, 8).astype(int) ** 2,
    k=lambda d: d.index % 3,
    x=lambda d: d["x"].mask(d.index == 4),
)


def fitted(formula, frame, fit=None, **options):
    return Cumulative.from_formula(formula, frame, continuous=True, **options).fit(**fit or {})


@pytest.mark.parametrize("orm", R["fits"], ids=lambda orm: orm["link"])
def test_agrees_with_orm(orm):
    fit = fitted("bmi ~ sex + education + age", HEALTH, link=orm["link"])
    rows, cuts = HEALTH.dropna().iloc[R["rows"]], fit.thresholds.iloc[[0, 99, -1]]
    means = fit.get_prediction(rows).summary_frame()
    found = {
        "llf": fit.llf,
        "params": fit.params,
        "bse": fit.bse,
        "thresholds": cuts["estimate"],
        "threshold_se": cuts["std_err"],
        "mean": means["estimate"],
        "mean_se": means["std_err"],
        "from_30": fit.predict(rows, "exceedance", y=29.99),
        "lr_education": fit.test_terms("education").statistic,
    }
    for name, values in found.items():
        assert_allclose(values, orm[name], 1e-5, err_msg=name)


@pytest.mark.parametrize(("name", "options"), [("HC0", {"cov_type": "HC0"}), ("cluster", CLUSTERS)])
def test_sandwiches_agree_with_robcov(name, options):
    fit = fitted("bmi ~ sex + education + age", HEALTH, options)
    assert_allclose(fit.bse, R["sandwiches"][name], 1e-6)


def same(one, other, columns=("estimate", "std_err", "lower", "upper")):
    assert_allclose(one[list(columns)], other[list(columns)], 2e-6, 1e-9)


@pytest.mark.parametrize(
    ("options", "of_fit"),
    [
        ({"link": "probit", "sign": "-", "offset": "w"}, {}),
        ({"link": "cloglog", "freq_weights": "k"}, {"cov_type": "HC0"}),
        ({"link": "loglog", "weights": "w", "freq_weights": "k"}, {}),
        ({"weights": "w"}, CLUSTERS),
    ],
)
def test_with_few_values_it_is_the_ordinary_model(options, of_fit):
    fit = fitted(formula := "y ~ x * arm", TIED, of_fit, **options)
    plain = Cumulative.from_formula(formula, TIED, **options).fit(**of_fit)
    count, new = len(plain.equations().equations), TIED.iloc[:3]
    assert_allclose([fit.llf, fit.llnull, fit.n_params], [plain.llf, plain.llnull, plain.n_params])
    same(fit.tidy(), plain.tidy()[count:])
    same(fit.thresholds, plain.tidy()[:count])
    assert_allclose(fit.anova(), plain.anova(), 1e-6)
    same(*(one.get_prediction(new, "mean").summary_frame() for one in (fit, plain)))
    same(*(one.get_margeff(which="mean").summary_frame() for one in (fit, plain)))
    values = plain.model.categories[:-1]
    same(
        fit.get_prediction(new, "exceedance", y=values).summary_frame(),
        plain.get_prediction(new, "exceedance").summary_frame(),
    )
    assert_allclose(
        fit.margins("arm", which="cumulative", y=values).cov(),
        plain.margins("arm", which="cumulative").cov(),
        1e-5,
        1e-12,
    )
    reached = plain.predict(new, "cumulative") >= 0.3
    assert fit.predict(new, "quantile", q=0.3).tolist() == reached.idxmax(axis=1).tolist()


def test_tests_and_residuals_are_those_of_the_ordinary_model():
    def answers(**options):
        big, small, held = (
            Cumulative.from_formula(formula, TIED.dropna(), **options)
            for formula in ("y ~ x + arm + null", "y ~ I(x + arm)", "y ~ x + arm")
        )
        big, held = big.fit(), held.fit_constrained("x = -1")
        return np.r_[
            big.anova("score")["statistic"],
            big.conf_int(method="profile", labels="x").iloc[0],
            big.odds_ratios(factor="null")["upper"],
            [*big.compare_lr_test(small.fit())],
            [*big.compare_lr_test(held)],
            mvglm.compare(held, big)["aic"],
            big.residuals(rng=0),
            big.latent_rsquared(),
            held.prob_superiority("arm").iloc[0],
        ]

    assert_allclose(answers(continuous=True), answers(), 1e-5)


def test_the_score_test_of_a_factor_is_kruskal_and_wallis():
    frame = measurements(np.random.default_rng(1), 50)
    found = fitted("y ~ null", frame).anova()["statistic"]  # the default in so small a sample
    expected = stats.kruskal(*(group for _, group in frame.groupby("null")["y"])).statistic
    assert_allclose(found * 49 / 50, expected, 1e-7)


def test_without_covariates_it_is_the_empirical_distribution():
    frame = measurements(np.random.default_rng(1), 40)
    fit, y = fitted("y ~ 1", frame, {"cov_type": "HC0"}), frame["y"]
    same(
        fit.margins().summary_frame(),
        pd.DataFrame({"estimate": [y.mean()], "std_err": y.std(ddof=0) / np.sqrt(40)}),
        ["estimate", "std_err"],
    )
    shares = [0.01, 0.25, 0.5, 0.99]
    expected = np.quantile(y, shares, method="inverted_cdf")
    assert fit.predict(which="quantile", q=shares).iloc[0].tolist() == expected.tolist()
    assert fit.predict(which="exceedance", y=[0, y.max()]).iloc[0].tolist() == [1, 0]


@given(st.integers(0, 999), st.sampled_from(["logit", "probit", "cloglog"]), st.integers(1, 4))
def test_only_the_order_matters_and_a_count_repeats_a_row(seed, link, digits):
    frame = measurements(rng := np.random.default_rng(seed), 50).round({"y": digits})
    frame["k"] = rng.integers(0, 4, 50)
    fit = fitted("y ~ x + arm", frame, link=link, freq_weights="k")
    rows = frame.loc[rng.permutation(frame.index.repeat(frame["k"]))]
    mirrored = fitted("I(-y ** 3) ~ x + arm", rows, link=link.replace("clog", "log"), sign="-")
    assert_allclose(mirrored.tidy()[["estimate", "std_err"]], np.c_[fit.params, fit.bse], 1e-6)
    assert_allclose(mirrored.llf, fit.llf)
    assert (np.diff(fit.thresholds["estimate"]) > 0).all()


def test_values_that_differ_by_rounding_are_tied():
    frame = pd.DataFrame({"y": [0.3, 0.1 + 0.2, 100.3 - 100, 0.5, 0.1], "x": [0, 1, 2, 1, 0.5]})
    fit = fitted("y ~ x", frame)
    assert len(fit.model.categories) == 3
    assert (fit.predict(which="cumulative", y=[0.3, 0.4]).diff(axis=1)[0.4] == 0).all()


@cache
def many(link):
    frame = measurements(np.random.default_rng(2), 1500, cluster=5)
    return fitted("y ~ x + arm", frame, CLUSTERS, link=link), frame


@pytest.mark.parametrize("link", ["cloglog", "cauchit"])
def test_interpolated_means_are_the_sums_over_all_values(link):
    fit, frame = many(link)
    eta = fit.thresholds["estimate"].to_numpy()[:, None] + fit.predict(which="linear").to_numpy()
    values = np.sort(frame["y"])
    expected = values[0] + np.diff(values) @ LINKS[link].values(eta)[1]
    assert_allclose(fit.predict(), expected, 1e-10)
    same(fit.get_prediction().summary_frame()[:3], fit.get_prediction(frame[:3]).summary_frame())


def test_interpolated_sandwiches_of_thresholds_are_near_the_exact(monkeypatch):
    fit, frame = many("cloglog")
    exact = fit.thresholds["std_err"]
    monkeypatch.setattr(uncertainty, "_MOST_EXACT", 0)
    rough = fitted("y ~ x + arm", frame, CLUSTERS, link="cloglog").thresholds["std_err"]
    assert 0 < np.abs(rough / exact - 1).max() < 0.03


def test_memory_is_linear_and_the_truth_is_found():
    frame = measurements(np.random.default_rng(3), 20_000)
    tracemalloc.start()
    fit = fitted("y ~ x + arm", frame)
    fit.get_prediction(), fit.get_prediction(which="quantile"), fit.get_margeff(), fit.residuals()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # a matrix of rows by thresholds has 3,200 MB
    assert (np.abs(fit.params + 1) < 3 * fit.bse).all()
    middle = fit.thresholds.iloc[1000:-1000]
    assert np.abs(middle["estimate"] - 4 * np.log(middle.index)).max() < 0.1
    assert_allclose(fit.predict(which="exceedance", y=1).mean(), (frame["y"] > 1).mean(), 0.01)
    assert stats.kstest(special.ndtr(fit.residuals(rng=0)), "uniform").pvalue > 0.01


def test_intervals_hold_their_level():
    assert_rate(misses("logit, n = 200", 30, np.random.default_rng(0), False).to_numpy(), 0.05)
