"""Odds ratios for other changes, the delta method, and standardized coefficients."""

import numpy as np
import pandas as pd
import pytest
from choices import travel_fit, trips
from numpy.testing import assert_allclose
from references import MARGINS, diet, mental
from scipy import special
from simulated import every_family, survey

import mvglm
from mvglm import BaselineCategory, Cumulative

FRAME = survey(300)
NUMBERS = ["odds_ratio", "lower", "upper", "pvalue"]


def test_as_in_r():
    fit = mental("ses + life_events")
    found = fit.odds_ratios(units={"life_events": "sd"}, method="profile").loc["life_events"]
    assert_allclose(
        found[["lower", "upper"]].astype(float), MARGINS["other"]["odds_ratio_per_sd"], 1e-4
    )
    assert found["pvalue"] == pytest.approx(fit.anova().loc["life_events", "pvalue"])
    ratio = fit.delta_method(lambda b: b["ses[T.high]"] / b["life_events"]).summary_frame()
    assert_allclose(
        ratio.loc[0, ["estimate", "std_err"]], list(MARGINS["other"]["ratio"].values()), 1e-6
    )


@every_family
@pytest.mark.parametrize("method", ["wald", "profile"])
def test_units_are_another_unit_of_the_column(family, method):
    fit = family.from_formula("y ~ center(x) * h", FRAME).fit()
    same = family.from_formula("y ~ center(x) * h", FRAME.assign(x=FRAME["x"] / -10)).fit()
    found = fit.odds_ratios(units={"x": -10}, method=method)
    assert_allclose(found[NUMBERS], same.odds_ratios(method=method)[NUMBERS], 1e-4)


def test_a_profile_interval_does_not_depend_on_the_reference():
    gators = mvglm.datasets.load("alligators")
    model = BaselineCategory.from_formula(
        "food ~ lake + size", gators, freq_weights="count", ref="fish"
    )
    expected = np.exp(model.fit().conf_int(method="profile", labels="bird ~ size[T.small]"))
    found = diet().odds_ratios("bird", "fish", factor="size", method="profile")
    assert_allclose(found[["lower", "upper"]], expected, 1e-5)


def test_between_two_profiles_through_splines_and_interactions():
    fit = Cumulative.from_formula("y ~ bs(x, df=4) * h + z", FRAME).fit()
    first, second = {"x": -1, "h": "u"}, {"x": 1.5, "h": "v"}
    found = fit.odds_ratios(between=(first, second), at={"z": 1})
    logits = [
        special.logit(fit.predict(one | {"z": 1}, "cumulative").iloc[0, 0])
        for one in (first, second)
    ]
    assert found["log_odds_ratio"].tolist() == [pytest.approx(logits[1] - logits[0])]
    assert found.index[0] == "x = 1.5, h = v vs x = -1, h = u"
    same = fit.odds_ratios(factor="x", units={"x": 2}, at={"x": -1, "h": "v"})
    assert_allclose(
        fit.odds_ratios(between=({"x": -1}, {"x": 1}), at={"h": "v"})[NUMBERS], same[NUMBERS]
    )
    local = fit.odds_ratios(kind="local", between=(first | {"z": 0}, second | {"z": 0}))
    p = np.log([fit.predict(one | {"z": 0}).iloc[0] for one in (first, second)])
    assert_allclose(local["log_odds_ratio"], -np.diff(p[1] - p[0]))


def test_choice_odds_ratios_for_units_and_between_profiles():
    fit = travel_fit("chosen ~ gc + I(gc**2) + ttme", chooser="~ hinc")
    b, between = fit.params, fit.odds_ratios(between=({"gc": 50}, {"gc": 80}))
    assert between["log_odds_ratio"].tolist() == [
        pytest.approx(30 * b["gc"] + 3900 * b["I(gc ** 2)"])
    ]
    per_ten = fit.odds_ratios(units={"hinc": 10, "ttme": 10}, method="profile")
    found = fit.odds_ratios(between=({"hinc": 20}, {"hinc": 30}), method="profile")
    assert_allclose(found[NUMBERS], per_ten[per_ten["term"] == "hinc"][NUMBERS], 1e-5)
    assert_allclose(
        per_ten.loc["ttme", "upper"],
        np.exp(10 * fit.conf_int(method="profile", labels="ttme").iloc[0, 1]),
        1e-5,
    )


def test_the_delta_method_keeps_labels_and_agrees_with_the_built_in():
    frame = FRAME.assign(year=2000 + 5 * FRAME["x"])
    fit = Cumulative.from_formula("y ~ year + I(year**2)", frame).fit(
        cov_type="cluster", cov_kwds={"groups": "site"}
    )
    found = fit.delta_method(lambda b: fit.model.predict(b, {"year": 2003}).iloc[0]).summary_frame()
    expected = fit.get_prediction({"year": 2003}).summary_frame().set_index("category")
    assert_allclose(
        found.loc[expected.index, ["estimate", "std_err"]], expected[["estimate", "std_err"]], 1e-5
    )
    same = fit.delta_method(lambda b: b)
    assert_allclose(same.summary_frame()[["lower", "upper"]], fit.conf_int(), 1e-6)
    slopes = fit.delta_method(lambda b: {"a": b["mild ~ Intercept"] - b["none ~ Intercept"]})
    assert_allclose(
        tuple(slopes.wald_test()), tuple(fit.wald_test("mild ~ Intercept = none ~ Intercept")), 1e-4
    )


def test_a_function_of_an_infinite_estimate_has_no_error():
    frame = FRAME[(FRAME["g"] != "b") | (FRAME["y"] != "mild")]
    with pytest.warns(mvglm.SeparationWarning):
        fit = BaselineCategory.from_formula("y ~ g", frame).fit()
    labels = ["mild ~ g[T.b]", "mild ~ g[T.c]"]
    found = fit.delta_method(lambda b: np.exp(b[labels])).summary_frame()
    assert_allclose(found["std_err"], np.exp(fit.params[labels]) * fit.bse[labels])
    assert found["estimate"].iloc[0] == 0


@every_family
def test_standardized_slopes_are_those_of_standardized_columns(family):
    frame = FRAME.assign(b=1.0 * (FRAME["h"] == "v"), x=3 + 7 * FRAME["x"])
    found = family.from_formula("y ~ x + b", frame).fit().standardized_params()
    scaled = frame.assign(**{name: frame[name] / frame[name].std() for name in "xb"})
    same = family.from_formula("y ~ x + b", scaled).fit()
    assert_allclose(
        found[["estimate", "std_err"]].T, [same.params[found.index], same.bse[found.index]], 1e-6
    )


def test_fully_standardized_slopes_and_those_of_choices():
    fit = Cumulative.from_formula("y ~ x + z", FRAME, link="probit").fit()

    def standardized(b):
        return (
            b[["x", "z"]]
            * FRAME[["x", "z"]].std()
            / np.sqrt((FRAME[["x", "z"]] @ b[["x", "z"]]).var() + 1)
        )

    expected = fit.delta_method(standardized).summary_frame()
    pd.testing.assert_frame_equal(
        pd.DataFrame(fit.standardized_params(latent=True)).drop(columns="sd"), expected
    )
    found = travel_fit(chooser="~ hinc").standardized_params()["sd"]
    assert_allclose(found[["gc", "air ~ hinc"]], [trips()["gc"].std(), trips()["hinc"][::4].std()])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f: f.odds_ratios(units={"x": 2}), r"between=\(\{'x': a\}"),
        (lambda f: f.odds_ratios(units={"h": 2}), "has levels and no unit"),
        (lambda f: f.odds_ratios(between={"x": [0, 1]}), "must be two dicts"),
        (lambda f: f.odds_ratios(between=({"x": 0}, {"x": 0})), "differ in some"),
        (lambda f: f.odds_ratios(kind="local", method="profile"), "no profile interval"),
        (lambda f: f.odds_ratios(method="exact"), "method='exact' is not known"),
        (lambda f: f.delta_method("z / 2"), "takes a function of params"),
        (lambda f: f.delta_method(lambda b: b["zz"]), "Did you mean 'z'"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(mvglm.ModelError, match=cause):
        call(Cumulative.from_formula("y ~ bs(x, df=3) + z + h", FRAME).fit())
