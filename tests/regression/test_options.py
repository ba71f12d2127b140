"""The models' options, by the identities that they must satisfy."""

import numpy as np
import pandas as pd
import pytest
import textbook
from numpy.testing import assert_allclose
from scipy import optimize
from simulated import LEVELS, assert_same_fit, every_family, every_ordinal, survey
from statsmodels.miscmodels.ordinal_model import OrderedModel

import mvglm
from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative

FRAME = survey(600)


def test_the_minus_sign_gives_statsmodels_slopes():
    fit = Cumulative.from_formula("y ~ x + g", FRAME, sign="-").fit()
    theirs = OrderedModel.from_formula("y ~ x + g", FRAME, distr="logit")
    theirs = theirs.fit(method="newton", disp=False)
    slopes = ["x", "g[T.b]", "g[T.c]"]
    assert_allclose(fit.params[slopes], theirs.params[slopes], atol=1e-6)
    plus = Cumulative.from_formula("y ~ x + g", FRAME).fit()
    assert_allclose(plus.params[slopes], -fit.params[slopes])
    assert_allclose(plus.predict(), fit.predict())


@pytest.mark.parametrize(
    ("family", "one", "other"),
    [
        (Cumulative, {}, {}),
        (Cumulative, {"link": "cloglog"}, {"link": "loglog"}),
        (AdjacentCategory, {}, {}),
    ],
)
def test_reversing_the_order_mirrors_the_model(family, one, other):
    forward = family.from_formula("y ~ x", FRAME, **one).fit()
    backward = family.from_formula("y ~ x", FRAME, categories=LEVELS[::-1], **other).fit()
    assert backward.params["x"] == pytest.approx(-forward.params["x"])
    assert_allclose(backward.predict()[LEVELS], forward.predict(), atol=1e-10)


@pytest.mark.parametrize("order", [LEVELS, LEVELS[::-1]], ids=["forward", "reverse"])
def test_free_continuation_ratios_are_separate_binary_fits(order):
    fit = ContinuationRatio.from_formula("y ~ x", FRAME, nonparallel=True, categories=order).fit()
    for j, level in enumerate(order[:-1]):
        at_risk = FRAME[FRAME["y"].isin(order[j:])]
        binary = BaselineCategory.from_formula("I(y != level) ~ x", at_risk).fit()
        assert_allclose(fit.coef_table().loc[level], binary.params, atol=1e-9)


def test_the_free_adjacent_model_is_the_baseline_model():
    adjacent = AdjacentCategory.from_formula("y ~ x + g", FRAME, nonparallel=True).fit()
    baseline = BaselineCategory.from_formula("y ~ x + g", FRAME).fit()
    assert_allclose(adjacent.coef_table()[::-1].cumsum()[::-1], baseline.coef_table(), atol=1e-9)


def test_the_cloglog_link_joins_cumulative_and_continuation_models():
    fits = [
        family.from_formula("y ~ x + g", FRAME, link="cloglog").fit()
        for family in (Cumulative, ContinuationRatio)
    ]
    assert_allclose(fits[0].predict(), fits[1].predict(), atol=1e-10)


@pytest.mark.parametrize(
    ("thresholds", "pattern"),
    [
        ("equidistant", [[1, 0], [1, 1], [1, 2], [1, 3]]),
        ("symmetric", [[1, 0, -1], [1, -1, 0], [1, 1, 0], [1, 0, 1]]),
    ],
)
def test_structured_thresholds_reach_the_constrained_maximum(thresholds, pattern):
    wine = mvglm.datasets.load("wine")
    fit = Cumulative.from_formula("rating ~ contact", wine, thresholds=thresholds).fit()
    pattern, x = np.array(pattern), (wine["contact"] == "yes").to_numpy()

    def misfit(free):
        p = textbook.probabilities(Cumulative, pattern @ free[:-1] + free[-1] * x[:, None])
        return -np.log(np.maximum(p[np.arange(len(x)), wine["rating"].cat.codes], 1e-300)).sum()

    start = np.append(np.linalg.lstsq(pattern, [-2, -1, 1, 2], rcond=None)[0], 0)
    best = optimize.minimize(misfit, start, method="BFGS", jac="3-point", tol=1e-8)
    assert_allclose(fit.params, [*pattern @ best.x[:-1], best.x[-1]], atol=1e-5)
    assert fit.llf == pytest.approx(-best.fun)
    assert fit.n_params == len(start)


@every_ordinal
def test_an_offset_is_a_covariate_with_a_known_coefficient(family):
    free = family.from_formula("y ~ x + z", FRAME).fit()
    frame = FRAME.assign(known=free.params["z"] * FRAME["z"])
    for offset in ("known", frame["known"][::-1], frame["known"].to_numpy()):
        fixed = family.from_formula("y ~ x", frame, offset=offset).fit()
        assert_allclose(fixed.params, free.params.drop("z"), atol=1e-9)
        assert_allclose(fixed.predict(), free.predict(), atol=1e-10)


@every_family
def test_arrays_give_the_formulas_fit(family):
    expected = family.from_formula("y ~ x + z", FRAME).fit()
    assert_same_fit(family(FRAME["y"], FRAME[["x", "z"]]).fit(), expected)
    x, codes = FRAME[["x", "z"]].to_numpy(), FRAME["y"].cat.codes.to_numpy()
    for endog, exog in ((codes, x), (codes, np.c_[np.ones(600), x]), (np.eye(4)[codes], x)):
        fit = family(endog, exog).fit()
        assert_allclose(fit.params, expected.params, atol=1e-9)
        assert_allclose(fit.predict(exog[:3]), expected.predict()[:3], atol=1e-10)


@every_family
def test_the_null_model_has_the_observed_shares(family):
    fit, counts = family.from_formula("y ~ x", FRAME).fit(), FRAME["y"].value_counts()
    assert fit.llnull == pytest.approx((counts * np.log(counts / 600)).sum())
    assert family.from_formula("y ~ 1", FRAME).fit().llf == pytest.approx(fit.llnull)


@every_family
def test_a_poor_start_changes_nothing(family):
    model = family.from_formula("y ~ x", FRAME)
    start = pd.Series(40.0, model.exog_names)
    assert_same_fit(model.fit(start_params=start), model.fit())


def test_count_columns_have_the_deviance_of_their_rows():
    gators = mvglm.datasets.load("alligators")
    wide = gators.pivot_table("count", ["lake", "size"], "food", "sum", observed=True).reset_index()
    formula = "fish + invertebrate + reptile + bird + other ~ lake + size"
    fit = BaselineCategory.from_formula(formula, wide, ref="fish").fit()
    assert (round(fit.deviance, 2), fit.df_resid, fit.nobs) == (17.08, 12, 219)


def test_a_scale_covariate_far_from_zero_only_changes_the_unit():
    frame = survey(400).assign(year=lambda rows: rows["z"] + 50)
    near, far = (Cumulative.from_formula("y ~ x", frame, scale=s).fit() for s in ("~ z", "~ year"))
    unit = np.exp(50 * near.params["log(scale) ~ z"])
    assert_allclose(far.params, np.append(near.params[:-1] * unit, near.params.iloc[-1]), 1e-6)
    assert_allclose(far.bse.iloc[-1], near.bse.iloc[-1], 1e-6)
    assert_allclose([far.llf, far.model.loglike(far.params)], near.llf)
    assert far.model.fit(start_params=far.params).n_iter == 0
    with pytest.raises(mvglm.ModelError, match="Wrap those covariates in center"):
        far.conf_int(method="profile")


@pytest.mark.parametrize("start", [[-1, 0, 1, 1e6], [1, 0, -1, 0]])
def test_a_hopeless_start_does_not_reach_firths_estimates(start):
    model = Cumulative.from_formula("y ~ x", FRAME)
    assert_same_fit(model.fit("firth", start_params=start), model.fit("firth"))


@pytest.mark.parametrize(
    "options", [{"disp": 0}, {"method": "bfgs"}, {"method": "newton"}], ids=str
)
def test_the_habits_of_statsmodels_give_the_usual_fit(options):
    model = Cumulative.from_formula("y ~ x + g", survey())
    fit = model.fit(**options)
    assert_same_fit(fit, model.fit())
    assert fit.method == "ml"
    pd.testing.assert_frame_equal(fit.fittedvalues, fit.predict())
