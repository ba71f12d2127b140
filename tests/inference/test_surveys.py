"""Design-based fits against R's survey, identities, and samples of a finite population."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import random_designs
import survey_designs
from choices import market, model_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import SURVEYS
from scipy import stats
from simulated import every_family
from survey_designs import REPLICATES, STRATIFIED, health

import mvglm
from mvglm import BaselineCategory, Cumulative, DataError, ModelError, SurveyDesign
from mvglm.inference.rao_scott import weighted_f_tail

pytestmark = pytest.mark.filterwarnings("ignore:Dropped:mvglm.DataWarning")
DATA = health()
FORMULA = "health ~ age + sex + education"


def binary(design=STRATIFIED, data=DATA, formula="well ~ age + education + bmi", **options):
    return BaselineCategory.from_formula(formula, data, ref=0, design=design, **options).fit()


def ordinal(design=STRATIFIED, data=DATA, formula=FORMULA, **options):
    return Cumulative.from_formula(formula, data, design=design, **options).fit()


def assert_as_in_r(fit, expected):
    order = [0, 3, 1, 2, 4][: len(fit.params)]  # patsy puts factors first
    assert_allclose(fit.params.iloc[order], expected["estimate"], 1e-7)
    assert_allclose(fit.bse.iloc[order], expected["se"], 1e-6)


def test_an_ordinal_fit_is_svyolrs():
    fit, order = ordinal(sign="-"), [6, 3, 4, 5, 0, 1, 2]
    assert_allclose(fit.params.iloc[order], SURVEYS["ordinal"]["estimate"], atol=1e-5)
    assert_allclose(fit.bse.iloc[order], SURVEYS["ordinal"]["se"], 1e-3)  # its Hessian is numerical
    assert fit.df_inference == 15
    assert_allclose(fit.pvalues, 2 * stats.t.sf(fit.tvalues.abs(), 15))


@pytest.mark.parametrize(
    ("name", "changes"), [("plain", {}), ("fpc", {"fpc": "n_psus"}), ("rows", {"psu": None})]
)
def test_linearisation(name, changes):
    fit = binary(replace(STRATIFIED, **changes))
    assert_as_in_r(fit, SURVEYS["designs"][name])
    assert fit.df_inference == SURVEYS["designs"][name]["df"]


def test_without_psus_each_row_is_one():
    data = DATA.assign(row=DATA.index, stratum=DATA["stratum"].mask(DATA.index == 5, 99))
    design = replace(STRATIFIED, single_psu="center")
    rows, named = (ordinal(replace(design, psu=psu), data) for psu in (None, "row"))
    assert_allclose(rows.cov_params(), named.cov_params(), 1e-8)
    assert_allclose(rows.anova("score"), named.anova("score"), 1e-8)


def test_a_subpopulation_keeps_the_design_and_ignores_what_lies_outside():
    old = DATA["age"] >= 75
    assert old.groupby([DATA["stratum"], DATA["psu"]]).sum().min() == 0
    assert_as_in_r(binary(subpop=old), SURVEYS["designs"]["subpop"])
    spoilt = DATA.assign(bmi=np.exp(DATA["bmi"]).where(old, -9), old=1.0 * old).iloc[::-1]
    fit = binary(data=spoilt, formula="well ~ age + education + np.log(bmi)", subpop="old")
    assert_as_in_r(fit, SURVEYS["designs"]["subpop"])
    assert "Subpopulation size" in str(fit)


@pytest.mark.parametrize(
    ("remedy", "in_r"), [("certainty", "certainty"), ("center", "adjust"), ("average", "average")]
)
def test_a_stratum_with_one_psu(remedy, in_r):
    lonely, formula = DATA.query("stratum > 2 or psu == 1"), "well ~ age + education"
    with pytest.raises(DataError, match=r"'stratum' has one PSU in 1, 2.*subpop=.*single_psu"):
        binary(data=lonely, formula=formula)
    fit = binary(replace(STRATIFIED, single_psu=remedy), lonely, formula)
    assert_as_in_r(fit, SURVEYS["designs"][in_r])
    assert "Strata with one PSU: 2" in str(fit)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((method, {"method": method}) for method in ("jk1", "brr", "bootstrap", "sdr")),
        ("fay", {"method": "fay", "rho": 0.3}),
        ("mse", {"method": "brr", "mse": True}),
        ("scale", {"scale": np.arange(1, 9) / 10}),
    ],
)
def test_replicate_weights(name, options):
    fit = binary(SurveyDesign("weight", replicates=REPLICATES, **options))
    assert_as_in_r(fit, SURVEYS["replicates"][name])
    assert (fit.cov_type, fit.df_inference) == ("replicates", 7)


def test_a_subpopulation_in_few_psus_has_their_df():
    assert binary(subpop=DATA["age"] >= 65).df_inference == 15
    assert ordinal(subpop=(DATA["stratum"] < 7) & (DATA["psu"] == 1)).df_inference == 5


def test_replicates_without_weight_or_with_a_missing_code():
    design = SurveyDesign("weight", replicates=REPLICATES, method="brr")
    with pytest.raises(DataError, match="replicates 'r3' give the rows of the fit no weight"):
        ordinal(design, DATA.assign(r3=0))
    with pytest.warns(mvglm.DataWarning, match="3 of the replicate weights are negative"):
        ordinal(design, DATA.assign(r3=DATA["r3"].mask(DATA.index < 3, -9)))


def test_a_replicate_that_loses_a_level_is_reported():
    data = DATA.assign(rare=(DATA["stratum"] == 1) & (DATA["psu"] == 1))
    data.loc[data["rare"], "r3"] = 0
    design = SurveyDesign("weight", replicates=REPLICATES, method="brr")
    with pytest.warns(mvglm.SeparationWarning, match=r"1 replicate \('r3'\).*rare\[T.True\]"):
        fit = ordinal(design, data, "health ~ age + rare")
    assert list(fit.bse.index[fit.bse.isna()]) == ["rare[T.True]"]
    assert "'r3'" in str(fit)


def test_wald_and_rao_scott_tests():
    fit, expected = binary(formula="well ~ age + sex + education"), SURVEYS["tests"]
    wald = fit.anova().loc["education"]
    assert_allclose(wald["statistic"], expected["wald"], 1e-6)
    assert_allclose(wald["pvalue"], stats.f.sf(expected["wald"] * 14 / 30, 2, 14), 1e-5)
    smaller = binary(formula="well ~ age + sex")
    for test in (fit.test_terms("education", "lr"), fit.compare_lr_test(smaller)):
        assert_allclose(test.statistic, expected["lr"], 1e-6)
        assert_allclose(test.pvalue, expected["lr_pvalue"], atol=2e-7)  # Davies's accuracy in R
    assert_allclose(fit.anova("lr").loc["education", "pvalue"], test.pvalue)


@given(st.floats(0.01, 60), st.integers(1, 12), st.integers(1, 10**6))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_equal_design_effects_give_the_f_distribution(value, count, df):
    found = weighted_f_tail(value, np.ones(count), df)
    assert_allclose(found, stats.f.sf(value / count, count, df), atol=1e-8)


def test_margins_count_the_covariates_as_a_sample():
    fit = binary(formula="well ~ age + sex + education")
    found = fit.margins(at={"sex": "female"}, categories=1).summary_frame()
    assert_allclose(found[["estimate", "std_err"]].iloc[0], [*SURVEYS["margin"].values()], 1e-6)
    # With a term for the groups, their averaged predictions are their weighted means.
    found = fit.margins(over="sex", categories=1).summary_frame()
    assert_allclose(found["estimate"], SURVEYS["means"]["estimate"], 1e-7)
    assert_allclose(found["std_err"], SURVEYS["means"]["se"], 1e-6)


def test_an_effect_is_the_contrast_of_its_margins_and_a_plot_shows_those():
    fit, columns = ordinal(), ["estimate", "std_err", "lower", "upper"]
    effect = fit.get_margeff(variables="sex").summary_frame()
    assert_allclose(effect[columns], fit.margins("sex").contrast().summary_frame()[columns], 1e-7)
    slope = fit.get_margeff(variables="age").summary_frame()
    step = fit.get_margeff(variables="age", step={"age": 1e-3}).summary_frame()
    assert_allclose(slope["std_err"], step["std_err"] * 1e3, 1e-3)
    figure = fit.plot_probabilities("age", at={"age": [30, 70]}, average=True, observed=False)
    band = figure.axes[0].collections[0].get_paths()[0].vertices
    lower = fit.margins(at={"age": 30}).summary_frame()["lower"].iloc[0]
    assert_allclose(band[band[:, 0] == 30, 1].min(), lower)


@every_family
def test_one_stratum_gives_the_cluster_sandwich(family):
    fit = family.from_formula(FORMULA, DATA, design=SurveyDesign("weight", psu="stratum")).fit()
    model = family.from_formula(FORMULA, DATA, weights="weight")
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": "stratum"})
    assert_allclose(fit.cov_params(), clustered.cov_params(), 1e-7)
    assert_allclose(fit.anova("score"), clustered.anova("score"), 1e-6)
    if family is not BaselineCategory:
        assert_allclose(fit.test_lipsitz().pvalue, clustered.test_lipsitz().pvalue, 1e-6)


@pytest.mark.parametrize("variant", ["conditional", "ranked", "nested", "ordered"])
def test_choice_models_take_designs(variant):
    frame = market(variant, 400).assign(
        site=lambda d: d["case"] % 20, w=lambda d: 1 + d["case"] % 3
    )
    fit = model_of(variant, frame, design=SurveyDesign("w", psu="site")).fit()
    model = model_of(variant, frame, weights="w")
    assert_allclose(fit.bse, model.fit(cov_type="cluster", cov_kwds={"groups": "site"}).bse, 1e-6)
    columns = {f"r{i}": frame["w"] * (frame["site"] != i) * 20 / 19 for i in range(20)}
    design = SurveyDesign("w", replicates=list(columns), method="jk1")
    jackknife = model_of(variant, frame.assign(**columns), design=design).fit()
    each = [
        model_of(variant, frame[frame["site"] != i], weights="w").fit().params for i in range(20)
    ]
    assert_allclose(jackknife.bse, np.std(each, axis=0) * np.sqrt(19), 1e-4)


def test_the_shares_of_a_logit_with_constants_are_the_weighted_proportions():
    trips = mvglm.datasets.load("travelmode").assign(w=lambda d: 1 + d["case"] % 5)
    options = {"case": "case", "alt": "alt", "design": SurveyDesign("w")}
    shares = mvglm.ConditionalLogit.from_formula("chosen ~ gc", trips, **options).fit().shares()
    air = trips[trips["alt"] == "air"]
    p, n = np.average(air["chosen"], weights=air["w"]), len(air)
    totals = air["w"] * (air["chosen"] - p) / air["w"].sum()
    assert_allclose(shares.loc["air", ["estimate", "std_err"]], [p, totals.std() * n**0.5], 1e-6)
    with pytest.raises(DataError, match="subpop= differs between rows of the same 'case'"):
        mvglm.ConditionalLogit.from_formula(
            "chosen ~ gc", trips, subpop=trips["gc"] > 50, **options
        )


@given(st.integers(0, 2**32 - 1), st.floats(1e-4, 1e4))
@settings(max_examples=10, derandomize=True, deadline=None)
def test_the_order_the_ids_and_the_unit_of_the_weights_do_not_matter(seed, unit):
    other = DATA.sample(frac=1, random_state=seed)
    other["psu"] = "area " + (other["stratum"] * 2 + other["psu"]).astype(str)
    other["stratum"], other["weight"] = pd.Categorical(-other["stratum"]), other["weight"] * unit
    fit, expected = ordinal(data=other), ordinal()
    assert_allclose(fit.bse, expected.bse, 1e-6)
    assert_allclose(fit.design_effects, expected.design_effects, 1e-6)
    assert_allclose(fit.anova("lr"), expected.anova("lr"), 1e-5, 1e-9)


def test_the_summary_shows_the_design():
    fit = ordinal()
    words = " ".join(str(fit).split())
    assert f"Strata: 15 PSUs: 30 Population size: {DATA['weight'].sum():,}" in words
    assert f"{fit.conf_int().loc['age', 1]:.4f} {fit.design_effects['age']:.2f}" in words
    equal, plain = ordinal(SurveyDesign(psu="stratum")), ordinal(None)
    assert_allclose(equal.design_effects, (equal.bse / plain.bse) ** 2)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"weights": DATA["weight"]}, "name of one column"),
        ({"weights": "weight", "replicates": "r1"}, "list of columns"),
        ({"weights": "weight", "replicates": REPLICATES}, "method="),
        ({"weights": "weight", "replicates": REPLICATES, "method": "fay"}, "rho="),
        ({"weights": "weight", "psu": "psu", "replicates": REPLICATES}, "already allow"),
        ({"weights": "weight", "method": "brr"}, "need the columns"),
        ({"weights": "weight", "strata": "stratun"}, "Did you mean 'stratum'"),
        ({"strata": "stratum", "psu": "bmi"}, "'bmi' is missing in"),
        ({"strata": "stratum", "psu": "psu", "fpc": "psu"}, "several values"),
        ({"strata": "stratum", "psu": "psu", "fpc": "stratum"}, "below the number"),
        ({"strata": "stratum", "psu": "stratum"}, "No stratum of the fit has two"),
        ({"weights": "age", "replicates": REPLICATES, "method": "brr"}, "do not average"),
    ],
)
def test_bad_designs(options, says):
    with pytest.raises((ModelError, DataError), match=says):
        ordinal(SurveyDesign(**options))


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: ordinal(None, subpop=DATA["age"] > 50), "goes with design="),
        (lambda: ordinal(subpop="sex"), "True or False"),
        (lambda: ordinal(subpop=DATA["age"] > 500), "No row is in"),
        (lambda: ordinal(weights="age"), "belong in SurveyDesign"),
        (lambda: ordinal(SurveyDesign("weight"), freq_weights="psu"), "name its psu="),
        (lambda: ordinal().model.fit(cov_type="HC0"), "would ignore the design"),
        (lambda: ordinal(None).model.fit(cov_type="linearized"), "design="),
        (lambda: ordinal().model.fit_gee("stratum"), "already allows"),
        (lambda: ordinal(formula="health ~ age + (1 | stratum)"), "random effects"),
        (lambda: ordinal().aic, "sampling weights"),
    ],
)
def test_what_would_ignore_the_design_is_refused(call, says):
    with pytest.raises((ModelError, DataError), match=says):
        call()


def test_two_way_clusters_are_sandwichs():
    data = DATA.assign(a=DATA.index % 23)
    model = BaselineCategory.from_formula("well ~ age + sex", data, ref=0)
    for groups in (["a", "stratum"], data[["stratum", "a"]], data[["a", "stratum"]].to_numpy()):
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups})
        assert_allclose(fit.bse.iloc[[0, 2, 1]], SURVEYS["two_way"], 1e-6)
        assert fit.df_inference == 14
    model = Cumulative.from_formula(FORMULA, data.assign(area=2 * data["stratum"] + data["psu"]))
    nested, outer = (
        model.fit(cov_type="cluster", cov_kwds={"groups": ids})
        for ids in (["area", "stratum"], ["stratum"])
    )
    assert_allclose(nested.bse, outer.bse)


@pytest.mark.filterwarnings("ignore::mvglm.SeparationWarning")
@pytest.mark.parametrize(
    "name", ["15 strata × 2 PSUs", "15 × 2, a subpopulation of 30%", "Two-way, 40 × 25"]
)
def test_intervals_cover_and_tests_hold_their_size(name):
    found = random_designs.pvalues(survey_designs.DESIGNS[name], 70, np.random.default_rng(1))
    assert found.notna().all(axis=None)
    assert ((found < 0.05).sum() <= stats.binom.isf(0.001, 100, 0.05)).all()
    assert 0.015 < (found < 0.05).mean(axis=None) < 0.085
