"""Pooled fits against mice and mitml, and against Rubin's rules applied to each fit's results."""

import pickle
from functools import cache

import numpy as np
import pytest
import random_designs
import survey_designs
from numpy.testing import assert_allclose
from references import SURVEYS
from scipy import stats
from stored_kinds import answer, fit_of, reopened
from survey_designs import STRATIFIED, completed, health

import mvglm
from mvglm import BaselineCategory, Cumulative, DataError, ModelError

FRAMES = completed(health())


def fits_of(formula="health ~ age + bmi + sex", frames=FRAMES, family=Cumulative, **options):
    return [family.from_formula(formula, frame, **options).fit() for frame in frames]


@cache
def fits(design=None):
    return fits_of(design=design)


def rubin(estimates, errors):
    variance = np.mean(np.square(errors), axis=0) + 1.2 * np.var(estimates, axis=0, ddof=1)
    return np.mean(estimates, axis=0), np.sqrt(variance)


def test_rubins_rules_and_d1_are_those_of_mice_and_mitml():
    fit = mvglm.pool(fits_of("health ~ age + bmi + I((bmi - 27) ** 2)", sign="-"))
    for ours, name in ((fit.params, "estimate"), (fit.bse, "se"), (fit.df, "df"), (fit.fmi, "fmi")):
        assert_allclose(ours, SURVEYS["pooled"][name], 1e-6)
    assert_allclose(fit.pvalues, 2 * stats.t.sf(fit.tvalues.abs(), SURVEYS["pooled"]["df"]), 1e-4)
    for test in (fit.test_variable("bmi"), fit.wald_test(list(fit.params.index[-2:]))):
        assert_allclose([test.fvalue, test.df_denom, test.pvalue], [*SURVEYS["d1"].values()], 1e-5)


@pytest.mark.parametrize("design", [None, STRATIFIED])
def test_every_result_follows_rubins_rules(design):
    each, fit = fits(design), mvglm.pool(fits(design))
    assert_allclose([fit.params, fit.bse], rubin([f.params for f in each], [f.bse for f in each]))
    assert (fit.df < each[0].df_inference).all()
    assert_allclose(fit.anova().loc["bmi", "pvalue"], fit.pvalues["bmi"])
    assert_allclose(fit.odds_ratios()["upper"], np.exp(fit.conf_int()[1].iloc[3:]))
    for ask in (lambda f: f.margins(over="education"), lambda f: f.get_margeff()):
        frames = [ask(one).summary_frame() for one in each]
        expected = rubin(*([frame[name] for frame in frames] for name in ("estimate", "std_err")))
        assert_allclose(ask(fit).summary_frame()[["estimate", "std_err"]].T, expected, 1e-6)
    # The test of an average is on Barnard and Rubin's df, as a coefficient's is.
    found = fit.get_margeff().summary_frame()
    share = 1.2 * np.var([frame["estimate"] for frame in frames], axis=0, ddof=1) / expected[1] ** 2
    complete = each[0].df_inference if design else fit.nobs - fit.n_params
    df = 1 / (share**2 / 4 + (complete + 3) / (complete + 1) / complete / (1 - share))
    assert_allclose(found["pvalue"], 2 * stats.t.sf(found["z"].abs(), df), 1e-4)
    point = {"age": 40, "bmi": 35, "sex": "male"}
    columns = ["estimate", "std_err", "lower", "upper"]
    predicted = fit.get_prediction(point).summary_frame()[columns]
    assert_allclose(predicted, fit.margins(at=point).summary_frame()[columns])
    assert_allclose(fit.predict(), np.mean([one.predict() for one in each], axis=0))
    assert (fit.predict(which="class").astype(str) == fit.predict().idxmax(axis=1)).all()


def test_a_choice_models_ratios_have_their_own_df():
    trips, options = mvglm.datasets.load("travelmode"), {"case": "case", "alt": "alt"}
    frames = (trips.assign(invt=np.roll(trips["invt"], 4 * i)) for i in range(4))
    formula = "chosen ~ gc + ttme + invt"
    fit = mvglm.pool(
        mvglm.ConditionalLogit.from_formula(formula, d, **options).fit() for d in frames
    )
    ratio, limits = fit.delta_method(lambda b: -b["ttme"] / b["gc"]), ["lower", "upper"]
    assert_allclose(fit.wtp("ttme", "gc")[limits], ratio.summary_frame()[limits], 1e-6)
    assert_allclose(fit.shares(trips)[limits], fit.margins(newdata=trips).summary_frame()[limits])


def test_a_prediction_without_an_answer_is_counted_once():
    with pytest.warns(mvglm.IdentificationWarning, match="Aliased"):
        each = fits_of("health ~ bmi + twice", [d.assign(twice=2 * d["bmi"]) for d in FRAMES])
    with pytest.warns(mvglm.IdentificationWarning, match="Predictions for 1 row are NaN"):
        mvglm.pool(each).get_prediction({"bmi": 25, "twice": 0})


def test_the_order_of_the_fits_does_not_matter():
    one, other = mvglm.pool(fits()), mvglm.pool(reversed(fits()))
    for question in (
        str,
        lambda f: f.test_parallel(),
        lambda f: f.standardized_params(),
        lambda f: f.get_margeff(at="mean"),
        lambda f: f.plot_probabilities("bmi").axes[0].lines[0].get_xydata().round(8),
    ):
        assert answer(question, one) == answer(question, other)
        assert "Refused" not in answer(question, one)


@pytest.mark.parametrize(
    "kind",
    [
        "baseline",
        "scale",
        "firth",
        "clusters",
        "aliased",
        "constrained",
        "quasi",
        "random slope",
        "gee",
        "conditional",
        "nested, clusters",
        "mixed",
        "independent probit",
    ],
)
def test_copies_of_any_fit_pool_to_that_fit(kind):
    one = fit_of(kind)[0]
    fit = mvglm.pool([one, one, one])
    assert_allclose([fit.params, fit.bse], [one.params, one.bse], 1e-6, 1e-9)
    assert "Imputations: 3" in " ".join(str(fit).split())
    assert len(fit.anova())
    margins = (f.margins().summary_frame()[["estimate", "std_err"]] for f in (fit, one))
    assert_allclose(*margins, 1e-6)


def test_a_spline_with_given_knots_is_pooled():
    each = fits_of("health ~ bs(bmi, knots=[27], lower_bound=0, upper_bound=60) + center(age)")
    assert_allclose(mvglm.pool(each).params, np.mean([one.params for one in each], axis=0))


def _with_rare_level():
    rare = FRAMES[1].assign(sex=FRAMES[1]["sex"].astype(str).mask(FRAMES[1].index < 40, "other"))
    return fits_of(frames=[FRAMES[0].astype({"sex": str}), rare])


@pytest.mark.parametrize(
    ("given", "says"),
    [
        (lambda: fits()[:1], "two or more"),
        (lambda: fits()[0], "two or more"),
        (lambda: [one.model for one in fits()], r"\.fit\(\)"),
        (lambda: [fits()[0], fits_of("health ~ age")[1]], "different models"),
        (lambda: [fits()[0], fits_of(family=BaselineCategory)[1]], "different models"),
        (lambda: [fits()[0], fits_of(sign="-")[1]], "differ in their sign="),
        (lambda: [fits()[0], fits_of(link="probit")[1]], "different models"),
        (lambda: [fits()[0], fits(STRATIFIED)[1]], "differ in their"),
        (lambda: fits_of("health ~ bs(bmi, df=5)"), r"bs\(bmi, df=5\) takes its centre, scale or"),
        (lambda: fits_of("health ~ standardize(bmi)"), "Give those as numbers"),
        (_with_rare_level, "levels of sex differ in 'other'"),
        (
            lambda: [fits_of("health ~ I(bmi - k)", eval_env={"k": k})[0] for k in (27, 28)],
            "formula's 'k' differs",
        ),
        (
            lambda: [
                fits()[0].model.fit(cov_type="cluster", cov_kwds={"groups": ids})
                for ids in ("stratum", "age")
            ],
            "method or cov_type",
        ),
    ],
)
def test_fits_that_do_not_belong_together_are_refused(given, says):
    with pytest.raises((ModelError, DataError), match=says):
        mvglm.pool(given())


@pytest.mark.parametrize(
    "question",
    [lambda f: f.llf, lambda f: f.anova("lr"), lambda f: f.gof(), lambda f: f.residuals()],
)
def test_nothing_comes_from_one_imputation_alone(question):
    assert "fit.imputations" in answer(question, mvglm.pool(fits()))


def test_a_pooled_fit_is_saved_and_pickled(tmp_path):
    fit = mvglm.pool(fits(STRATIFIED))
    rowless = reopened(fit, tmp_path)
    assert (str(rowless), str(rowless.anova())) == (str(fit), str(fit.anova()))
    assert "data=" in answer(lambda f: f.margins("sex"), rowless)
    whole = [reopened(fit, tmp_path, rows=True), reopened(fit, tmp_path, data=FRAMES)]
    for one in (*whole, pickle.loads(pickle.dumps(fit))):
        assert str(one.margins("sex")) == str(fit.margins("sex"))
    with pytest.raises(DataError, match="list of their frames"):
        reopened(fit, tmp_path, data=FRAMES[0])


def test_intervals_cover_and_tests_hold_their_size():
    draw = survey_designs.DESIGNS["No design, 100 people, 5 imputations"]
    found = random_designs.pvalues(draw, 60, np.random.default_rng(1))
    assert ((found < 0.05).sum() <= stats.binom.isf(0.001, 60, 0.05)).all()
    assert 0.01 < (found < 0.05).mean(axis=None) < 0.09
