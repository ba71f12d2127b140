"""Tests of terms by name, of a variable, of its non-linear part, and of merging categories."""

import warnings

import pytest
from choices import travel_fit
from numpy.testing import assert_allclose
from references import MARGINS, diet, housing, mental
from simulated import by_site, every_family, survey

import mvglm
from mvglm import BaselineCategory, Cumulative

FRAME = survey(400).assign(year=lambda d: 2000 + 5 * d["z"])
FROM_R = {
    "variable_lr": lambda: housing().test_variable("influence"),
    "variable_wald": lambda: housing().test_variable("influence", "wald"),
    "terms_lr": lambda: housing().test_terms(["contact : influence", "housing_type"]),
    "terms_wald": lambda: housing().wald_test("influence:contact, housing_type"),
    "nonlinear_lr": lambda: mental("ses + bs(life_events, df=3)").test_variable(
        "life_events", nonlinear=True
    ),
    "merge_lr": lambda: diet().test_merge("bird", "reptile"),
}


@pytest.mark.parametrize("name", FROM_R)
def test_as_in_r(name):
    found, expected = FROM_R[name](), MARGINS["tests"][name]
    assert (found.statistic, found.df) == (
        pytest.approx(expected["statistic"], rel=1e-6),
        expected["df"],
    )


@every_family
@pytest.mark.parametrize(
    ("variable", "curved", "straight"),
    [
        ("x", "cr(x, df=3, constraints='center') * h + z", "x * h + z"),
        ("year", "year + I(year**2) + I(year**3) + x", "year + x"),
        ("x", "x + I(x > 0) + np.abs(x):z", "x"),
    ],
)
def test_the_non_linear_part_is_the_difference_from_the_line(family, variable, curved, straight):
    big, small = (family.from_formula(f"y ~ {terms}", FRAME) for terms in (curved, straight))
    for fit in (lambda model: model.fit(), by_site):
        with warnings.catch_warnings(action="ignore", category=mvglm.IdentificationWarning):
            found, expected = (
                fit(big).test_variable(variable, nonlinear=True),
                fit(big).compare_lr_test(fit(small)),
            )
        assert_allclose(tuple(found), tuple(expected), 1e-4)


@pytest.mark.parametrize(
    ("family", "formula", "smaller"),
    [
        (Cumulative, "g / x", "x"),
        (Cumulative, "g:x", "x"),
        (Cumulative, "g:h", "h"),
        (BaselineCategory, "0 + g + x", "x"),
        (BaselineCategory, "g:center(x) + z", "x + z"),
    ],
)
def test_a_variables_terms_keep_what_is_not_its_effect(family, formula, smaller):
    big, small = (family.from_formula(f"y ~ {one}", FRAME) for one in (formula, smaller))
    for fit in (lambda model: model.fit(), by_site):
        with warnings.catch_warnings(action="ignore", category=mvglm.IdentificationWarning):
            found, expected = fit(big).test_variable("g"), fit(big).compare_lr_test(fit(small))
        assert_allclose(tuple(found), tuple(expected), 1e-5)


def test_slopes_by_group_in_a_scale_and_in_a_choice_model():
    big, small = (Cumulative.from_formula("y ~ x", FRAME, scale=s).fit() for s in ("~ g:z", "~ z"))
    assert_allclose(tuple(big.test_variable("g")), tuple(big.compare_lr_test(small)), 1e-5)
    big, small = travel_fit("chosen ~ ttme + gc:C(hinc > 30)"), travel_fit("chosen ~ ttme + gc")
    assert_allclose(tuple(big.test_variable("hinc")), tuple(big.compare_lr_test(small)), 1e-5)


def test_a_variable_is_tested_in_the_scale_and_in_choice_models_too():
    fit = Cumulative.from_formula("y ~ x + h", FRAME, scale="~ h").fit()
    assert_allclose(
        tuple(fit.test_variable("h")),
        tuple(fit.compare_lr_test(Cumulative.from_formula("y ~ x", FRAME).fit())),
    )
    curved = travel_fit("chosen ~ bs(gc, df=4) + ttme + ttme:hinc", chooser="~ hinc")
    for found, smaller in (
        (curved.test_variable("hinc"), travel_fit("chosen ~ bs(gc, df=4) + ttme")),
        (
            curved.test_variable("gc", nonlinear=True),
            travel_fit("chosen ~ gc + ttme + ttme:hinc", chooser="~ hinc"),
        ),
    ):
        assert_allclose(tuple(found), tuple(curved.compare_lr_test(smaller)), 1e-6)
    mixed = travel_fit(family=mvglm.MixedLogit, random={"ttme": "normal"})
    assert mixed.test_terms("ttme").pvalue == pytest.approx(
        mixed.anova().loc["ttme", "pvalue"], rel=1e-3
    )


def test_merging_does_not_depend_on_the_reference_or_the_family():
    tables = [
        family.from_formula("y ~ x + g", FRAME, **options).fit().test_merge(test="wald")
        for family, options in (
            (BaselineCategory, {}),
            (mvglm.AdjacentCategory, {"nonparallel": True}),
        )
    ]
    assert_allclose(*tables, 1e-6)
    fit = BaselineCategory.from_formula("y ~ x + g", FRAME, ref="mild").fit()
    slopes = [
        label for label in fit.params.index if label.startswith("none") and "Intercept" not in label
    ]
    assert tables[0].loc["none, mild", "statistic"] == pytest.approx(
        fit.wald_test(slopes).statistic
    )


@pytest.mark.parametrize(
    ("formula", "call", "cause"),
    [
        ("x * g", lambda f: f.test_terms("x:h"), "no term 'x:h'"),
        ("bs(x, df=4)", lambda f: f.test_terms("x"), r"use test_variable\(\)"),
        ("x + g", lambda f: f.test_variable("x", nonlinear=True), "enters only as a line"),
        ("x + g", lambda f: f.test_variable("g", nonlinear=True), "has levels"),
        ("np.exp(x)", lambda f: f.test_variable("x", nonlinear=True), "Add x itself"),
        ("x", lambda f: f.test_merge("none", "mild"), "on a BaselineCategory fit"),
        ("x", lambda f: by_site(f.model).test_terms("x", "lr"), "would ignore the clusters"),
    ],
)
def test_mistakes_are_named(formula, call, cause):
    with pytest.raises(mvglm.ModelError, match=cause):
        call(Cumulative.from_formula(f"y ~ {formula}", FRAME).fit())


def test_a_main_effect_within_an_interaction_gets_a_note():
    assert "influence:contact stays" in " ".join(housing().test_terms("contact").notes)
