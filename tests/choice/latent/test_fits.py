"""The latent class logit against its textbook likelihood, and against known truth."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from latent_designs import LAYOUT, by_class, joint, loglike, model, survey
from scipy import optimize, special
from statsmodels.tools.numdiff import approx_fprime

import mvglm

FORMULA = "chosen ~ x + price"
OPTIONS = {"membership": "~ z", "shared": "price"}
SETS = {"case": LAYOUT["case"], "alt": "alt"}


@pytest.fixture(scope="module")
def data():
    whole = survey(1, log_odds=(0.7, 1.0), constants=[[0, 0.5, 0], [0, 0, 1]])
    unavailable = (whole["chosen"] == 0) & (whole["w"] > 1.2)
    return whole[~unavailable & (whole["task"] <= 2 + whole["person"] % 5)]


@pytest.fixture(scope="module")
def fit(data):
    return model(data, FORMULA, **OPTIONS).fit()


def test_the_fit_is_the_maximum_of_the_textbook_likelihood(fit, data):
    def textbook(values):
        return loglike(pd.Series(values, fit.params.index), data)

    assert fit.llf == pytest.approx(textbook(fit.params), abs=1e-8)
    assert np.abs(approx_fprime(fit.params.to_numpy(), textbook, centered=True)).max() < 1e-4
    assert list(fit.params.index[[0, 2, 6, 7]]) == [
        "class 1 ~ a ~ Intercept",
        "class 1 ~ x",
        "price",
        "share(class 1) ~ Intercept",
    ]


@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from([None, "x", "Intercept"]))
def test_the_derivatives_are_those_of_the_likelihood(seed, classes, shared):
    data = survey(seed, people=25, tasks=3)
    own = model(data, FORMULA, classes=classes, shared=shared, membership="~ z")
    at = np.random.default_rng(seed).normal(size=len(own.exog_names))
    assert own.loglike(at) == pytest.approx(loglike(pd.Series(at, own.exog_names), data, classes))
    assert np.allclose(own.score(at), approx_fprime(at, own.loglike, centered=True), atol=1e-5)
    assert np.allclose(own.hessian(at), approx_fprime(at, own.score, centered=True), atol=1e-5)


def test_the_sandwich_sums_scores_by_person(fit, data):
    def each(values):
        return np.log(joint(pd.Series(values, fit.params.index), data).sum(axis=1).to_numpy())

    scores, bread = approx_fprime(fit.params.to_numpy(), each, centered=True), fit.cov_params()
    robust = fit.model.fit(cov_type="HC0").cov_params()
    assert np.allclose(robust, bread @ (scores.T @ scores) @ bread.to_numpy(), atol=1e-6)


def test_it_recovers_three_classes_in_the_order_of_their_shares():
    tastes = [[-1.0, -1.5], [2.0, -0.3], [0.3, -3.5]]
    data = survey(2, people=500, tasks=8, tastes=tastes, log_odds=(-0.8, 0))
    fit = model(data, classes=3).fit()
    shares = fit.class_shares()
    assert shares["estimate"].is_monotonic_decreasing
    assert abs(shares["estimate"].iloc[2] - special.softmax([-0.8, 0, 0])[0]) < 0.06
    found, errors = (fit.coef_table(of).iloc[:3, :2].to_numpy() for of in ("estimate", "std_err"))
    order = np.argsort(found[:, 0])[[0, 2, 1]]
    assert (np.abs(found[order] - tastes) < 3.5 * errors[order]).all()
    assert len(fit.start_llfs) >= 20
    reached = (fit.start_llfs > fit.llf - 0.01).sum()
    assert f"{reached} of {len(fit.start_llfs)} starts reached" in str(fit.summary())


def test_posterior_classes_follow_bayes_rule(fit, data):
    wanted = joint(fit.params, data)
    assert np.allclose(fit.posterior_classes(), wanted.div(wanted.sum(axis=1), axis=0))
    assert fit.posterior_classes().index.name == "person"


def test_shares_of_classes_average_the_membership_model(fit, data):
    z = data.groupby("person")["z"].first()

    def share(b):
        return special.expit(b["share(class 1) ~ Intercept"] + b["share(class 1) ~ z"] * z).mean()

    wanted = fit.delta_method(share).summary_frame()[["estimate", "std_err"]].iloc[0]
    assert np.allclose(fit.class_shares().iloc[0, :2], wanted)


def test_predictions_and_margins_average_the_classes(fit, data):
    def shares(b, rows):
        p, prior = by_class(b, rows)
        return (p * prior).sum(axis=1).groupby(rows["alt"]).sum() / fit.nobs

    wanted = fit.delta_method(lambda b: shares(b, data.assign(z=1.0))).summary_frame()
    found = fit.margins(at={"z": 1.0}).summary_frame()
    assert np.allclose(found[["estimate", "std_err"]], wanted[["estimate", "std_err"]], atol=1e-7)
    assert np.allclose(fit.predict().mean(), shares(fit.params, data))


def test_each_class_has_its_own_willingness_to_pay(fit):
    wanted = fit.delta_method(lambda b: -b[["class 1 ~ x", "class 2 ~ x"]] / b["price"])
    found = fit.wtp("x", "price")
    assert found.index.tolist() == [("class 1", "x"), ("class 2", "x")]
    assert np.allclose(found, wanted.summary_frame()[found.columns])


def test_a_rise_in_every_price_costs_that_much_surplus(data):
    fit = model(data, starts=2).fit()
    change = fit.consumer_surplus(data.assign(price=data["price"] + 2), "price")
    assert np.allclose(change[["estimate", "std_err"]], [[-2, 0]], atol=1e-8)


def test_surplus_is_refused_if_a_class_likes_to_pay():
    data = survey(3, tastes=[[1.5, -1.0], [-1.0, 1.0]])
    with pytest.raises(mvglm.ModelError, match=r"not negative in class 2.*shared=\['price'\]"):
        model(data, starts=2).fit().consumer_surplus(data, "price")


def test_row_order_seeds_and_counts_do_not_matter(fit, data):
    shuffled = model(data.sample(frac=1, random_state=0), FORMULA, **OPTIONS, rng=5, starts=3).fit()
    assert np.allclose(shuffled.params, fit.params, atol=1e-6)
    some = data[data["person"] % 3 == 0]
    repeated = pd.concat([data, some.assign(person=some["person"] + 1000)])
    counted = data.assign(n=1 + (data["person"] % 3 == 0))
    one = model(repeated, FORMULA, **OPTIONS, starts=3).fit()
    other = model(counted, FORMULA, **OPTIONS, freq_weights="n", starts=3).fit()
    assert np.allclose([*one.params, *one.bse, one.bic], [*other.params, *other.bse, other.bic])
    assert np.allclose(one.class_shares(), other.class_shares())
    assert one.entropy_rsquared == pytest.approx(other.entropy_rsquared)


def test_one_class_is_the_conditional_logit(data):
    logit = mvglm.ConditionalLogit.from_formula(FORMULA, data, **SETS).fit()
    one = model(data, FORMULA, classes=1).fit()
    assert np.allclose([*one.params, *one.bse], [*logit.params, *logit.bse])
    assert (one.bic, one.llr_pvalue) == pytest.approx((logit.bic, logit.llr_pvalue))


def test_numbers_of_classes_are_compared_by_bic_and_not_by_chi_squared(data):
    logit = mvglm.ConditionalLogit.from_formula("chosen ~ 0 + x + price", data, **SETS).fit()
    two = model(data, starts=3).fit()
    table = mvglm.compare(logit, two)
    assert table["bic"].is_monotonic_decreasing
    assert table["lr_pvalue"].isna().all()
    assert "Compare the BIC" in table.notes[-1]
    for test in (
        lambda: two.compare_lr_test(logit),
        two.test_against_logit,
        two.test_against_null,
        lambda: two.llr_pvalue,
        lambda: two.test_terms(["x", "price"]),
        lambda: two.wald_test("class 1 ~ x = class 2 ~ x, class 1 ~ price = class 2 ~ price"),
    ):
        with pytest.raises(mvglm.ModelError, match="not have a chi-squared"):
            test()
    pvalues = model(data, shared="price", starts=3).fit().anova()["pvalue"]
    assert pvalues.isna().tolist() == [True, False]  # without x the classes are alike


def test_models_of_as_many_classes_have_the_usual_tests(fit, data):
    free = model(data, FORMULA, membership="~ z", starts=3)
    equal = "class 1 ~ price = class 2 ~ price"
    assert free.fit_constrained(equal).llf == pytest.approx(fit.llf)
    test = free.fit().compare_lr_test(fit)
    assert (test.statistic, test.df) == pytest.approx((2 * (free.fit().llf - fit.llf), 1))
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": data["person"] % 25}}
    larger = free.fit(**clusters)
    found = larger.compare_lr_test(fit.model.fit(**clusters))
    assert found.pvalue == pytest.approx(larger.wald_test(equal).pvalue)


def test_a_profile_limit_lowers_the_textbook_likelihood_by_the_right_amount(fit):
    upper = fit.conf_int(method="profile", labels="class 2 ~ x").iloc[0, 1]
    held = fit.params.index == "class 2 ~ x"

    def loss(free):
        values = np.insert(free, held.argmax(), upper)
        return -fit.model.loglike(values), -np.asarray(fit.model.score(values))[~held]

    best = optimize.minimize(loss, fit.params[~held], jac=True)
    assert 2 * (fit.llf + best.fun) == pytest.approx(3.8415, abs=1e-3)


def test_simulated_choices_keep_each_person_in_one_class():
    data = survey(4, people=400)
    fit = model(data, starts=2).fit()
    again = model(data.assign(chosen=fit.simulate(0)), starts=2).fit()
    assert (np.abs(again.params - fit.params) < 4 * fit.bse).all()


def test_default_tests_and_intervals_hold_their_level():
    misses = []
    for seed in range(60):
        fit = model(survey(seed, 120), "chosen ~ 0 + x + price + w", starts=1).fit()
        first = "class 1" if fit.params["class 1 ~ x"] > 0 else "class 2"
        limits = [fit.conf_int().loc[f"{first} ~ x"], fit.class_shares().loc[first].iloc[2:]]
        truths = 1.5, special.expit(0.5)
        misses += [not low < t < high for (low, high), t in zip(limits, truths, strict=True)]
        misses.append(fit.test_terms("w").pvalue < 0.05)
    assert 2 <= sum(misses) <= 19  # of 180, where 9 are expected


# A named cause


def test_a_class_that_never_takes_an_alternative_is_named_and_the_rest_is_fitted():
    data = survey(0, constants=[[0, 0, 0], [0, 0, -50]])
    own, label = model(data, FORMULA, ref="a", starts=3), "class 2 ~ c ~ Intercept"
    with pytest.warns(mvglm.SeparationWarning, match="members of class 2 .* never choose"):
        fit = own.fit()
    assert fit.separation.parameters.to_dict() == {label: -np.inf}
    far = own.fit_constrained({label: -40.0})
    assert fit.llf == pytest.approx(loglike(far.params, data))
    assert np.allclose(fit.bse.drop(label), far.bse.drop(label), rtol=1e-4)
    assert np.allclose(fit.shares(), far.shares(), rtol=1e-4)


def test_a_class_that_always_takes_one_alternative_is_named():
    data = survey(0, constants=[[0, 0, 0], [0, 0, 50]], log_odds=(1.5, 0))
    with pytest.warns(mvglm.SeparationWarning, match="every choice of the members of class 2"):
        fit = model(data, FORMULA, ref="a", starts=3).fit()
    assert fit.params["class 2 ~ c ~ Intercept"] == np.inf
    assert abs(fit.params["class 1 ~ x"] - 1.5) < 3 * fit.bse["class 1 ~ x"]


def test_a_covariate_that_rules_out_a_class_is_named():
    data = survey(5, tasks=10, tastes=[[3, -1], [-3, -1]])
    data["flag"] = (data["member"] == 0) & (data["person"] % 2 == 0)
    with pytest.warns(mvglm.SeparationWarning, match="membership= rules out class 2"):
        fit = model(data, membership="~ flag", starts=3).fit()
    assert fit.separation.parameters.to_dict() == {"share(class 1) ~ flag[T.True]": np.inf}


def test_a_class_too_many_for_people_who_are_all_alike_is_named():
    one = survey(6, people=1, tasks=20, tastes=[[1, -1], [1, -1]])
    data = pd.concat([one.assign(person=person) for person in range(10)], ignore_index=True)
    # It may come out empty, or like the other: both fit equally well.
    with pytest.warns((mvglm.IdentificationWarning, mvglm.SeparationWarning)) as caught:
        fit = model(data, starts=3).fit()
    assert re.search("class 2.*Fit classes=1", str(caught[-1].message))
    assert fit.n_params == 5
    with pytest.warns(mvglm.IdentificationWarning, match="class 2 are those of class 1"):
        model(data, starts=3).fit_constrained("share(class 1) ~ Intercept = 0")


def test_an_empty_class_is_named(data):
    with pytest.warns(mvglm.IdentificationWarning, match="Nobody is in class 1.*classes=1"):
        model(data.head(60), starts=1).fit_constrained(
            {"share(class 1) ~ Intercept": -30, "class 1 ~ x": 0, "class 1 ~ price": 0}
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"membership": "~ x"}, "membership term x varies within"),
        ({"membership": "~ task"}, "task differs between the sets of person"),
        ({"shared": "prise"}, "shared= names 'prise'.*Did you mean 'price'"),
        ({"shared": ["x", "price"]}, "no coefficient in which the classes could differ"),
        ({"classes": 2.5}, "classes=2.5 must be a whole number"),
        ({"classes": 21}, "from 1 to 20"),
        ({"starts": 0}, "starts=0 must be"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises((mvglm.ModelError, mvglm.DataError), match=message):
        model(data, **options)


def test_results_by_person_are_saved_only_with_the_data(fit, data, tmp_path):
    fit.save(tmp_path / "bare.mvglm")
    fit.save(tmp_path / "whole.mvglm", data=True)
    bare, whole = (mvglm.load(tmp_path / f"{name}.mvglm") for name in ("bare", "whole"))
    assert str(bare.summary()) == str(fit.summary())
    assert np.allclose(bare.class_shares(), fit.class_shares())
    pd.testing.assert_frame_equal(whole.posterior_classes(), fit.posterior_classes())
    for by_person in (bare.posterior_classes, lambda: bare.predict(data, conditional=True)):
        with pytest.raises(mvglm.ModelError, match="data=True"):
            by_person()


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_the_opt_outs_row_need_not_repeat_the_covariates_of_membership(blank):
    clean = mvglm.datasets.load("conjoint_sim").query("person <= 40")
    options = {"alt": None, "opt_out": "none", "membership": "~ age", "starts": 2}
    typed = clean.assign(age=clean["age"].mask(clean["none"] == 1, blank))
    one, other = (model(data, "chosen ~ price", **options).fit() for data in (clean, typed))
    assert np.allclose(one.params, other.params)
