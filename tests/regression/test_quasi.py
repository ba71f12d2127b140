"""Overdispersed counts."""

import dask.dataframe as dd
import numpy as np
import pytest
from choices import travel_fit
from numpy.testing import assert_allclose
from references import MARGINS
from scipy import stats
from simulated import assert_same_fit, litters, survey

import mvglm
from mvglm import BaselineCategory, Cumulative

MICE = mvglm.datasets.load("toxicity").pivot(
    index="concentration", columns="outcome", values="count"
)
LITTERS = litters(np.random.default_rng(0))


def quasi(formula="a + b + c ~ dose + g", frame=LITTERS, by=None, **options):
    return Cumulative.from_formula(formula, frame, **options).fit(
        cov_type="quasi", cov_kwds=by and {"by": by}
    )


def test_as_glm_and_vgam():
    model = BaselineCategory.from_formula("dead + I(malformation + normal) ~ concentration", MICE)
    fit, expected = model.fit(cov_type="quasi"), MARGINS["quasi"]["binomial"]
    assert_allclose(
        [fit.scale, *fit.bse, *fit.pvalues],
        [expected["scale"], *expected["std_err"], *expected["pvalue"]],
        1e-5,
    )
    assert_allclose(
        fit.anova().iloc[0][["fvalue", "pvalue"]], [expected["f"], expected["f_pvalue"]], 1e-5
    )
    model = BaselineCategory.from_formula("dead + malformation + normal ~ concentration", MICE)
    fit, expected = model.fit(cov_type="quasi"), MARGINS["quasi"]["multinomial"]
    assert_allclose(
        [fit.scale, fit.df_inference, *fit.bse],
        [expected["scale"], expected["df"], *expected["std_err"]],
        1e-5,
    )


@pytest.mark.parametrize("test", ["lr", "wald", "score"])
def test_every_statistic_is_divided_and_referred_to_f(test):
    fit = quasi()
    plain, df = fit.model.fit(), 2 * len(LITTERS) - fit.n_params
    found, expected = fit.anova(test), plain.anova(test)
    assert_allclose(found["statistic"], expected["statistic"] / fit.scale)
    assert_allclose(found["pvalue"], stats.f.sf(found["statistic"] / found["df"], found["df"], df))
    assert fit.test_terms("g", test).pvalue == pytest.approx(found.loc["g", "pvalue"])


def test_comparisons_profiles_and_checks_follow():
    fit = quasi()
    assert fit.compare_lr_test(quasi("a + b + c ~ dose")).pvalue == pytest.approx(
        fit.anova().loc["g", "pvalue"]
    )
    upper = fit.conf_int(method="profile").loc["dose", 1]
    assert fit.compare_lr_test(fit.model.fit_constrained({"dose": upper})).pvalue == pytest.approx(
        0.05, rel=1e-4
    )
    assert fit.test_parallel().statistic == pytest.approx(
        fit.model.fit().test_parallel().statistic / fit.scale
    )
    assert "LR F test of all terms" in str(fit)
    for call in (
        fit.test_hosmer_lemeshow,
        lambda: fit.model.fit().compare_lr_test(quasi("a + b + c ~ dose")),
    ):
        with pytest.raises(mvglm.ModelError, match="would ignore the dispersion"):
            call()


def test_the_groups_are_the_same_in_any_layout():
    long = LITTERS.reset_index(names="litter").melt(
        ["litter", "dose", "g"], var_name="y", value_name="n"
    )
    options = {"formula": "y ~ dose + g", "by": "litter", "categories": list("abc")}
    assert_same_fit(quasi(frame=long, freq_weights="n", **options), quasi())
    assert_same_fit(quasi(frame=long.loc[long.index.repeat(long["n"])], **options), quasi())
    assert_same_fit(quasi(frame=dd.from_pandas(LITTERS, npartitions=3)), quasi())


def test_what_has_no_dispersion_is_refused():
    with pytest.raises(mvglm.DataError, match="a single subject cannot be overdispersed"):
        quasi("y ~ x", survey())
    with pytest.raises(mvglm.DataError, match="fits its table exactly"):
        quasi("y ~ g", survey(), nonparallel=True)
    with pytest.raises(mvglm.ModelError, match="grouped counts of a regression"):
        travel_fit().model.fit(cov_type="quasi")


def test_goodness_of_fit_has_no_p_value_that_ignores_the_dispersion():
    model = mvglm.Cumulative.from_formula("a + b + c ~ dose", litters(np.random.default_rng(0)))
    found, plain = model.fit(cov_type="quasi").gof(), model.fit().gof()
    assert (found.x2, found.valid, plain.valid) == (plain.x2, False, True)
    assert np.isnan([found.x2_pvalue, found.g2_pvalue]).all()
