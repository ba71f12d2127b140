"""The stereotype model's tests, and what its fit shares with other regressions."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from stereotype_designs import FORMULA, sample

import mvglm
from mvglm import AdjacentCategory, BaselineCategory, ModelError, Stereotype
from mvglm.regression.stereotype.association import bootstrap_pvalue

FRAME = sample(np.random.default_rng(5), 300, 1.5).assign(pair=np.arange(300) // 2)
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "pair"}}


@cache
def fitted(family=Stereotype, formula=FORMULA):
    return family.from_formula(formula, FRAME).fit()


def test_the_bootstrap_has_the_known_limits():
    # The tabulated 5% point of the largest root of a Wishart matrix, 2 by 2 on 2 df.
    assert bootstrap_pvalue(8.594, np.empty(0), (0, 0), (2, 2), np.inf) == pytest.approx(0.05, 0.1)
    strong = np.array([1e3, 1.0])
    for shape, df in ((3, 4), 2), ((4, 2), 1):
        found = bootstrap_pvalue(stats.chi2.isf(0.05, df), strong, (3, 2), shape, np.inf)
        assert found == pytest.approx(0.05, 0.1)
    found = bootstrap_pvalue(stats.f.isf(0.05, 1, 8), strong, (3, 2), (3, 3), 8)
    assert found == pytest.approx(0.05, 0.1)


@pytest.mark.filterwarnings("ignore::mvglm.IdentificationWarning")
def test_every_route_to_the_null_model_is_bootstrapped():
    frame = sample(np.random.default_rng(1), 200, 0).assign(g=np.arange(200) % 5)
    fit = Stereotype.from_formula("y ~ C(g)", frame).fit()
    test = fit.test_against_null()
    assert test.pvalue > 1.2 * stats.chi2.sf(fit.llr, fit.df_model)
    others = [
        fit.llr_pvalue,
        fit.anova()["pvalue"].iloc[0],
        fit.test_terms("C(g)").pvalue,
        fit.test_variable("g").pvalue,
        fit.compare_lr_test(BaselineCategory.from_formula("y ~ 1", frame).fit()).pvalue,
    ]
    assert_allclose(others, test.pvalue)
    assert f"{test.pvalue:.4f}" in str(fit)
    assert "bootstrap" in str(fit)


def test_it_lies_between_the_adjacent_and_baseline_models():
    fit, adjacent, baseline = map(fitted, (Stereotype, AdjacentCategory, BaselineCategory))
    table = mvglm.compare(adjacent, fit, baseline)
    assert table["lr_df"].tolist()[1:] == [2, 4]
    assert_allclose(table["lr"][1:], 2 * np.diff(table["llf"]))
    assert_allclose(tuple(fit.test_against_baseline()), tuple(baseline.compare_lr_test(fit)))
    smaller = fit.compare_lr_test(fitted(formula="y ~ x + z"))
    assert_allclose(tuple(smaller), tuple(fit.test_terms("null")))
    for other in fitted(mvglm.Cumulative), fitted(BaselineCategory, "y ~ x + z"):
        with pytest.raises(ModelError, match="not nested"):
            fit.compare_lr_test(other)


def test_merging_is_the_test_of_equal_scores():
    fit = fitted()
    for pair, equation in {(1, 2): "1 ~ phi = 2 ~ phi", (0, 1): "1 ~ phi = 1"}.items():
        tied = fit.model.fit_constrained(equation)
        assert_allclose(tuple(fit.test_merge(*pair)), tuple(fit.compare_lr_test(tied)))
        wald = fit.test_merge(*pair, test="wald")
        assert_allclose(wald.statistic, fit.wald_test(equation).statistic)


def test_the_score_test_against_the_baseline_model():
    fit, baseline = fitted(), fitted(BaselineCategory).model
    point = fit.coef_table().to_numpy().ravel()
    score = baseline.score(point)
    expected = score @ np.linalg.solve(baseline.information(point), score)
    assert_allclose(fit.test_against_baseline("score").statistic, expected)


def test_clusters_and_designs_get_their_own_tests():
    frame = FRAME.assign(one=1.0)
    fit = Stereotype.from_formula(FORMULA, frame).fit(**CLUSTERED)
    design = mvglm.SurveyDesign(weights="one", psu="pair")
    survey = Stereotype.from_formula(FORMULA, frame, design=design).fit()
    assert_allclose(survey.bse, fit.bse)
    assert fit.test_against_baseline().kind == "score"
    assert_allclose(tuple(survey.test_against_baseline()), tuple(fit.test_against_baseline()))
    even = fit.wald_test({"1 ~ phi": 2 / 3, "2 ~ phi": 1 / 3})
    assert_allclose(tuple(fit.compare_lr_test(fitted(AdjacentCategory))), tuple(even))
    assert_allclose(
        tuple(fit.compare_lr_test(fitted(formula="y ~ 1"))), tuple(fit.wald_test("x, z, null"))
    )
    with pytest.raises(ModelError, match="test_against_baseline"):
        fitted(BaselineCategory).model.fit(**CLUSTERED).compare_lr_test(fit)
    with pytest.raises(ModelError, match="sampling weights"):
        survey.anova("lr")


def test_odds_ratios_follow_the_delta_method():
    fit = fitted()
    wanted = fit.delta_method(lambda b: (b["1 ~ phi"] - b["2 ~ phi"]) * b[["x", "z", "null"]])
    limits = np.exp(wanted.summary_frame()[["estimate", "lower", "upper"]])
    assert_allclose(fit.odds_ratios(1, 2)[["odds_ratio", "lower", "upper"]], limits, rtol=1e-6)


def test_a_profile_limit_costs_the_right_likelihood():
    fit = fitted()
    for label in ("1 ~ phi", "x"):
        limit = fit.conf_int(method="profile", labels=label).iloc[0, 0]
        loss = fit.llf - fit.model.fit_constrained({label: limit}).llf
        assert_allclose(2 * loss, stats.chi2.isf(0.05, 1), rtol=1e-5)


def test_a_saved_fit_answers_the_same(tmp_path):
    fit = fitted()
    fit.save(tmp_path / "fit.mvglm")
    loaded = mvglm.load(tmp_path / "fit.mvglm")
    assert str(loaded) == str(fit)
    assert tuple(loaded.test_against_baseline()) == tuple(fit.test_against_baseline())
    assert_allclose(loaded.predict(FRAME), fit.predict())


def test_the_heat_map_shows_the_slopes_for_the_ends_alone():
    figure = fitted().plot_coefficients("heatmap")
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["0 vs 3"]
    plt.close(figure)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda fit: fit.model.fit("firth"), "no Firth fit"),
        (lambda fit: fit.model.fit_gee("pair"), "no GEE"),
        (lambda fit: fit.model.fit_bayes(), "no Bayesian fit"),
        (lambda fit: fit.model.block_design(), "no design matrix"),
        (lambda fit: fit.model.fit_constrained("1 ~ Intercept = 0"), "cannot be constrained"),
        (lambda fit: fit.conf_int(method="profile", labels="1 ~ Intercept"), "cannot be profiled"),
        (lambda fit: fit.odds_ratios(1, method="profile"), "not linear"),
        (lambda fit: fit.test_parallel(), "test_against_baseline"),
        (lambda fit: fit.test_merge(0, 3), "cannot be equal"),
        (lambda fit: fit.test_lipsitz(method="lr"), "not chi-squared"),
        (lambda fit: fit.plot_coefficients("slopes"), "no cut-points"),
        (lambda fit: Stereotype.from_formula("y ~ x + (1 | pair)", FRAME), "no random effects"),
        (lambda fit: Stereotype.from_formula("y ~ x", FRAME, offset="z"), "no offset"),
        (lambda fit: Stereotype.from_formula("y ~ phi", FRAME.eval("phi = x")), "Rename"),
    ],
)
def test_refusals_give_the_reason(call, reason):
    with pytest.raises(ModelError, match=reason):
        call(fitted())


def test_influence_is_near_that_of_refits():
    frame = sample(np.random.default_rng(1), 300, 1.5).eval("x = x + 5")
    fit = Stereotype.from_formula(FORMULA, frame).fit()
    table = fit.get_influence().summary_frame()
    assert_allclose(table["hat_diag"].sum(), fit.n_params)
    row = table["cooks_d"].idxmax()
    without = Stereotype.from_formula(FORMULA, frame.drop(row)).fit()
    # One scoring step leaves out the curvature of the products of scores and slopes.
    assert_allclose(table.loc[row].iloc[2:], (fit.params - without.params) / fit.bse, atol=0.15)


@pytest.mark.filterwarnings("ignore::mvglm.IdentificationWarning")
def test_refits_may_exchange_the_first_and_last_categories():
    frame = sample(np.random.default_rng(3), 120, 0.0, clusters=4)

    def fit(rows):
        return Stereotype.from_formula(FORMULA, rows).fit()

    assert "converge" not in str(fit(frame).validate(repeats=20))
    each = [
        fit(frame.drop(rows.index)).validate(rows).iloc[0, 0] for _, rows in frame.groupby("id")
    ]
    found = fit(frame).validate(method="cv", groups="id", repeats=1)
    assert_allclose(found.loc["log_loss", "corrected"], np.mean(each), 1e-6)
