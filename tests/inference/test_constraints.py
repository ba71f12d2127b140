"""fit_constrained equals the model that is written with the constraints built in."""

import numpy as np
import pandas as pd
import pytest
from choices import LONG, trips
from numpy.testing import assert_allclose
from references import MARGINS, diet, mental
from scipy import stats
from simulated import every_family, every_ordinal, survey

import mvglm
from mvglm import BaselineCategory, Cumulative

FRAME = survey(300)
TRIPS = trips().assign(half=lambda d: -0.02 * d["gc"])
CLUSTERS = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}


def test_as_in_vgam_and_clm():
    expected, columns = MARGINS["constraints"], diet().coef_table().columns[1:]
    merged = diet().model.fit_constrained([f"bird ~ {c} = reptile ~ {c}" for c in columns])
    small = merged.t_test("bird ~ size[T.small] - fish ~ size[T.small]").iloc[0]
    assert_allclose([merged.llf, *small[:2]], list(expected["merged"].values()), 1e-6)
    held = mental("ses + life_events").model.fit_constrained({"life_events": -0.5})
    found = held.llf, held.params["ses[T.high]"], held.bse["ses[T.high]"]
    assert_allclose(found, list(expected["held"].values()), 1e-6)


@every_ordinal
@pytest.mark.parametrize("options", [{}, {"method": "firth"}, CLUSTERS], ids=str)
def test_a_fixed_slope_is_an_offset(family, options):
    fit = family.from_formula("y ~ x + z + g", FRAME).fit_constrained("x = 0.5", **options)
    same = family.from_formula("y ~ z + g", FRAME, offset=0.5 * FRAME["x"]).fit(**options)
    assert_allclose(fit.params.drop("x"), same.params, 1e-6)
    assert_allclose(fit.cov_params().drop(index="x", columns="x"), same.cov_params(), 1e-5, 1e-10)
    assert (fit.params["x"], fit.bse["x"]) == (pytest.approx(0.5), 0)
    assert np.isnan(fit.pvalues["x"])
    for name in ("llf", "llnull", "aic", "n_params", "df_model", "df_resid", "llr_pvalue"):
        assert getattr(fit, name) == pytest.approx(getattr(same, name))
    pd.testing.assert_frame_equal(
        fit.anova().drop("x"), same.anova(), check_frame_type=False, check_dtype=False, rtol=1e-5
    )
    assert_allclose(
        fit.margins("g").summary_frame()["std_err"],
        same.margins("g").summary_frame()["std_err"],
        1e-5,
    )


@every_ordinal
def test_equal_slopes_are_the_parallel_model(family):
    free = family.from_formula("y ~ x", FRAME, nonparallel=True)
    fit, same = (
        free.fit_constrained("none ~ x = mild ~ x = moderate ~ x"),
        family.from_formula("y ~ x", FRAME).fit(),
    )
    assert (fit.llf, fit.n_params, fit.gof().df) == (pytest.approx(same.llf), 4, same.gof().df)
    assert_allclose(
        fit.conf_int(method="profile").loc["mild ~ x"],
        same.conf_int(method="profile").loc["x"],
        1e-5,
    )
    assert_allclose(tuple(free.fit().compare_lr_test(fit)), tuple(same.test_parallel("lr")), 1e-6)
    assert (
        fit.gof(simulate=20, rng=0).g2_simulated_pvalue
        == same.gof(simulate=20, rng=0).g2_simulated_pvalue
    )


def test_thresholds_can_be_fixed_far_from_their_estimates():
    values = pd.Series({"none ~ Intercept": -3.0, "mild ~ Intercept": 3.0})
    fit = Cumulative.from_formula("y ~ x", FRAME).fit_constrained(values)
    assert fit.converged
    assert_allclose(fit.params[values.index], values)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.wald_test("x = 0, z = 0"),
        lambda fit: fit.test_terms(["x", "z"]),
        lambda fit: fit.test_variable("x"),
    ],
)
def test_a_hypothesis_must_agree_with_the_constraints(call):
    model = Cumulative.from_formula("y ~ x + z", FRAME)
    with pytest.raises(mvglm.ModelError, match="rule out this hypothesis"):
        call(model.fit_constrained("x = 0.3"))


@pytest.mark.parametrize(
    ("given", "cause"),
    [("", "Give an equation"), ({"x": "z"}, "a finite number"), ({"x": np.nan}, "a finite number")],
)
def test_constraints_that_say_nothing(given, cause):
    with pytest.raises(mvglm.ModelError, match=cause):
        Cumulative.from_formula("y ~ x + z", FRAME).fit_constrained(given)


@every_family
def test_constrained_fits_are_nested_by_their_constraints(family):
    model, prefix = (
        family.from_formula("y ~ x + z", FRAME),
        "none ~ " * (family is BaselineCategory),
    )
    x, z = f"{prefix}x", f"{prefix}z"
    one, both, other = map(
        model.fit_constrained, (f"{x} = 1", f"{x} = 1, {z} = 0", f"{x} = 2, {z} = 0")
    )
    test = one.compare_lr_test(both)
    assert (test.statistic, test.df) == (pytest.approx(2 * (one.llf - both.llf)), 1)
    assert mvglm.compare(model.fit(), one, both)["lr_df"].tolist()[1:] == [1, 1]
    with pytest.raises(mvglm.ModelError, match="not nested"):
        one.compare_lr_test(other)
    clustered = model.fit(**CLUSTERS)
    assert_allclose(
        tuple(clustered.compare_lr_test(both)),
        tuple(clustered.wald_test(f"{x} = 1, {z} = 0")),
        1e-6,
    )


CHOICE = {
    mvglm.ConditionalLogit: {},
    mvglm.NestedLogit: {"nests": {"fly": ["air"], "ground": ["train", "bus", "car"]}},
    mvglm.OrderedGEV: {"alternatives": ["train", "bus", "car", "air"]},
    mvglm.MixedLogit: {"random": {"ttme": "normal"}},
    mvglm.ConditionalProbit: {"covariance": "independent"},
}


def travel(family, formula="chosen ~ gc + ttme", **options):
    return family.from_formula(formula, TRIPS, **LONG | CHOICE.get(family, {}) | options)


@pytest.mark.parametrize(
    ("family", "options"),
    [*((f, {}) for f in CHOICE), (mvglm.ConditionalProbit, {"covariance": "free"})],
)
@pytest.mark.filterwarnings(
    "ignore::mvglm.SpecificationWarning", "ignore::mvglm.IdentificationWarning"
)
def test_choice_models(family, options):
    model = travel(family, **options)
    fit, same = (
        model.fit_constrained("gc = -0.02"),
        travel(family, "chosen ~ ttme", offset="half", **options).fit(),
    )
    assert_allclose(fit.params.drop("gc"), same.params, 2e-3, 1e-4)
    assert_allclose(fit.bse.drop("gc"), same.bse, 5e-3)
    assert (fit.llf, fit.llnull, fit.n_params) == (
        pytest.approx(same.llf, abs=1e-3),
        pytest.approx(same.llnull),
        same.n_params,
    )
    assert model.fit().compare_lr_test(fit).df == 1
    assert "(fixed)" in str(fit)


def test_a_standard_deviation_cannot_be_fixed_below_zero():
    with pytest.raises(mvglm.ModelError, match="negative standard deviation"):
        travel(mvglm.MixedLogit).fit_constrained("sd[ttme] = -0.1")


def test_the_errors_own_parameters_can_be_fixed():
    logit = travel(mvglm.ConditionalLogit).fit()
    for family, constraint, mixture in (
        (mvglm.NestedLogit, "ground ~ lambda = 1", 1),
        (mvglm.MixedLogit, "sd[ttme] = 0", 0.5),
    ):
        free, fit = travel(family).fit(), travel(family).fit_constrained(constraint)
        assert_allclose(fit.params[logit.params.index], logit.params, 1e-4)
        test = free.compare_lr_test(fit)
        assert test.pvalue == pytest.approx(mixture * stats.chi2.sf(test.statistic, 1))
        assert test.pvalue == pytest.approx(free.test_against_logit().pvalue, rel=1e-3)
        assert "LR test" not in str(fit)
    probit = travel(mvglm.ConditionalProbit, covariance="free")
    assert probit.fit_constrained("chol[bus,train] = 0.2").params[
        "chol[bus,train]"
    ] == pytest.approx(0.2)


def test_a_lognormal_and_a_triangle_that_ends_at_zero():
    lognormal = travel(mvglm.MixedLogit, random={"ttme": "negative_lognormal"})
    assert lognormal.fit_constrained("ttme = -2").params["ttme"] == pytest.approx(-2)
    with pytest.raises(mvglm.ModelError, match="is a logarithm"):
        lognormal.fit_constrained("ttme = gc")
    model = travel(mvglm.MixedLogit, random={"ttme": "triangular"})
    fit = model.fit_constrained("sd[ttme] = -ttme")
    score = model.score(fit.params)
    assert fit.params["sd[ttme]"] == pytest.approx(-fit.params["ttme"])
    assert abs(score["sd[ttme]"] - score["ttme"]) * fit.bse["ttme"] < 0.02


def test_a_threshold_can_be_fixed_far_from_the_start():
    model = Cumulative.from_formula("y ~ x", FRAME)
    fit = model.fit_constrained("none ~ Intercept = 3")
    assert_allclose(model.score(fit.params).drop("none ~ Intercept"), 0, atol=1e-6)
    whole = model.fit_constrained(dict(model.fit().params))
    assert (whole.n_params, whole.llf) == (0, pytest.approx(model.fit().llf))
    assert "(fixed)" in str(whole)


def test_what_the_constraints_make_equal_has_no_error():
    fit = Cumulative.from_formula("y ~ x + g", FRAME).fit_constrained("g[T.b] = g[T.c]")
    found = fit.margins("g", which="mean").contrast(method="pairwise")
    assert found.summary_frame().iloc[2][["estimate", "std_err"]].tolist() == [
        pytest.approx(0, abs=1e-12),
        0,
    ]
    assert found.wald_test().df == fit.wald_test("g").df == fit.anova().loc["g", "df"] == 1


def test_a_hypothesis_that_they_rule_out_is_not_tested():
    fit = Cumulative.from_formula("y ~ x + g", FRAME).fit_constrained("g[T.b] + g[T.c] = 1")
    assert fit.anova()["pvalue"].isna().tolist() == [True, False]
    assert "LR test" not in str(fit)
    for call in (fit.test_against_null, lambda: fit.test_terms("g")):
        with pytest.raises(mvglm.ModelError, match="rule out"):
            call()
    for call in (fit.test_parallel, fit.test_lipsitz):
        with pytest.raises(mvglm.ModelError, match="the fit without them"):
            call()


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        ("x = 1, x = 2", "contradict each other"),
        ("xx = 1", "Did you mean 'x'"),
        ({"xx": 1}, "Did you mean 'x'"),
        ("none ~ Intercept = 1, mild ~ Intercept = 0", "thresholds must still increase"),
    ],
)
def test_mistakes_are_named(constraints, cause):
    with pytest.raises(mvglm.ModelError, match=cause):
        Cumulative.from_formula("y ~ x", FRAME).fit_constrained(constraints)
