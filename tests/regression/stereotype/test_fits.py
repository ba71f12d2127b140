"""The stereotype model's estimates, derivatives and search."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import FOLDER
from scipy import optimize, special
from stereotype_designs import FORMULA, sample

import mvglm
from mvglm import BaselineCategory, DataError, ModelError, Stereotype

CASES = json.loads((FOLDER / "stereotype.json").read_bytes())["cases"]


def textbook_llf(params, x, y):
    q = y.max()
    intercepts, scores = np.r_[params[:q], 0], np.r_[1, params[q : 2 * q - 1], 0]
    eta = intercepts + np.outer(x @ params[2 * q - 1 :], scores)
    return special.log_softmax(eta, axis=1)[np.arange(len(y)), y].sum()


def differences(function, at, step=1e-5):
    return (
        np.array([function(at + h) - function(at - h) for h in np.eye(len(at)) * step]) / step / 2
    )


def from_counts(counts):
    table = pd.DataFrame(counts, columns=list("abcd")[: len(counts[0])])
    return Stereotype.from_formula(" + ".join(table) + " ~ g", table.assign(g=list("uvw")))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["dataset"])
def test_agrees_with_vgam(case):
    data = mvglm.datasets.load(case["dataset"])
    model = Stereotype.from_formula(case["formula"], data, freq_weights=case["freq"])
    fit = model.fit()
    assert_allclose(fit.params, case["estimate"], atol=1e-6)
    assert_allclose(fit.llf, case["llf"], rtol=1e-10)
    assert_allclose(fit.predict().iloc[0], case["first_row"], atol=1e-5)
    for cov_type, key in {"nonrobust": "se", "HC0": "se_robust", "opg": "se_opg"}.items():
        assert_allclose(model.fit(cov_type=cov_type).bse, case[key], rtol=1e-5)
    test, n_categories = fit.test_against_baseline(), len(model.categories)
    assert_allclose(test.statistic, case["lr_baseline"], atol=1e-5)
    assert test.df == (n_categories - 2) * (len(fit.params) - 2 * n_categories + 2)


@given(st.integers(0, 10**6), st.integers(3, 6), st.integers(1, 3))
def test_likelihood_and_derivatives_are_the_textbooks(seed, n_categories, p):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(1, 1, (30, p)), np.arange(30) % n_categories
    model, params = Stereotype(y, x), rng.normal(0, 0.5, 2 * n_categories - 3 + p)
    assert_allclose(model.loglike(params), textbook_llf(params, x, y))
    assert_allclose(model.score(params), differences(model.loglike, params), atol=1e-6)
    assert_allclose(model.hessian(params), differences(model.score, params), atol=1e-6)
    p = model.predict(params).to_numpy()
    slopes = differences(lambda b: model.predict(b).to_numpy().ravel(), params)
    assert_allclose(model.information(params), slopes / p.ravel() @ slopes.T, atol=1e-6)


@pytest.mark.filterwarnings("ignore::mvglm.IdentificationWarning")
@pytest.mark.parametrize("seed", range(3))
def test_no_other_start_or_order_of_the_categories_fits_better(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(120, 3))
    y = (x @ rng.normal(size=(3, 4)) + rng.gumbel(size=(120, 4))).argmax(axis=1)
    llf = Stereotype(y, x).fit().llf
    assert_allclose(Stereotype(y, x, categories=[2, 0, 3, 1]).fit().llf, llf)
    for start in rng.normal(size=(3, 8)):
        assert -optimize.minimize(lambda b: -textbook_llf(b, x, y), start).fun < llf + 1e-6


def test_one_slope_gives_the_baseline_category_model():
    frame = sample(np.random.default_rng(0), 200, 2).eval("year = 2000 + x")
    fit, baseline = (
        m.from_formula("y ~ year", frame).fit() for m in (Stereotype, BaselineCategory)
    )
    for what in ("estimate", "std_err"):
        assert_allclose(fit.coef_table(what), baseline.coef_table(what), rtol=1e-6)
    assert str(fit.equations()) == str(baseline.equations())
    results = (
        lambda f: f.odds_ratios(1, 2),
        lambda f: f.odds_ratios(units={"year": 3}),
        lambda f: f.conf_int(method="profile", labels="0 ~ Intercept"),
        lambda f: f.get_margeff().summary_frame(),
        lambda f: f.margins({"year": [1999, 2001]}).summary_frame(),
        lambda f: f.get_prediction(frame.head()).summary_frame(),
        lambda f: f.anova(),
    )
    for result in results:
        assert_allclose(*(result(f).select_dtypes(float) for f in (fit, baseline)), rtol=2e-5)
    with pytest.raises(ModelError, match="nothing to test"):
        fit.test_against_baseline()


def test_even_scores_give_the_adjacent_category_model():
    frame = sample(np.random.default_rng(1), 200, 2)
    fit = Stereotype.from_formula(FORMULA, frame).fit_constrained(
        {"1 ~ phi": 2 / 3, "2 ~ phi": 1 / 3}
    )
    adjacent = mvglm.AdjacentCategory.from_formula(FORMULA, frame).fit()
    assert_allclose(fit.params[-3:], 3 * adjacent.params[-3:])
    assert_allclose(fit.anova(), adjacent.anova())
    columns = ["odds_ratio", "lower", "upper"]
    assert_allclose(fit.odds_ratios(kind="local")[columns][:3], adjacent.odds_ratios()[columns])


def test_scores_out_of_order_get_a_note():
    assert "out of order" not in str(from_counts([[40, 20, 10], [20, 20, 20], [10, 20, 40]]).fit())
    text = str(from_counts([[40, 10, 30, 10], [20, 20, 20, 20], [10, 30, 15, 40]]).fit())
    assert "out of order: they should fall, but rise from b to c." in " ".join(text.split())


def test_ends_that_are_hardly_apart_are_named():
    with pytest.warns(mvglm.IdentificationWarning, match="hardly tell 'a' from 'c'"):
        fit = from_counts([[31, 10, 30], [30, 30, 30], [30, 60, 31]]).fit()
    assert fit.converged
    assert np.isinf(fit.conf_int(method="profile", labels="b ~ phi")).any(axis=None)
    with pytest.warns(mvglm.ConvergenceWarning), pytest.warns(mvglm.IdentificationWarning):
        fit = from_counts([[30, 10, 30], [30, 30, 30], [30, 60, 30]]).fit()
    assert np.isinf(fit.params["b ~ phi"])


def test_separation_is_named():
    with (
        pytest.warns(mvglm.ConvergenceWarning, match=r"rising as 'g\[T.w\]' moves"),
        pytest.warns(mvglm.SeparationWarning, match="never 'b' where g = 'w'"),
    ):
        fit = from_counts([[10, 20, 30], [20, 20, 20], [30, 0, 0]]).fit()
    assert fit.bse.isna().all()
    assert np.isfinite(fit.params["b ~ phi"])
    with pytest.raises(ModelError, match="no finite estimates"):
        fit.anova()


def test_empty_categories_are_left_out():
    frame = sample(np.random.default_rng(2), 150, 2)
    with pytest.warns(mvglm.DataWarning, match="No observation"):
        fit = Stereotype.from_formula(FORMULA, frame, categories=[-1, 0, 1, 1.5, 2, 3]).fit()
    assert_allclose(fit.params, Stereotype.from_formula(FORMULA, frame).fit().params)
    with pytest.raises(DataError, match="needs three categories"):
        Stereotype.from_formula(FORMULA, frame.query("y < 2"))


def test_scores_without_slopes_are_not_identified():
    frame = sample(np.random.default_rng(2), 150, 2)
    with pytest.warns(mvglm.IdentificationWarning, match="do not identify '1 ~ phi'"):
        fit = Stereotype.from_formula("y ~ x + z", frame).fit_constrained("x = 0, z = 0")
    null = Stereotype.from_formula("y ~ 1", frame).fit()
    assert_allclose([fit.llf, fit.n_params], [null.llf, 3])
    assert_allclose(fit.params[:3], null.params, atol=1e-12)


def test_weak_ends_point_to_intervals_that_hold():
    text = str(from_counts([[22, 20, 18], [20, 20, 20], [19, 20, 22]]).fit())
    assert "intervals fail" in (text := " ".join(text.split()))
    assert "first equation of BaselineCategory" in text
