"""The default prior, the user's, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from choices import GROUND, LONG, nobody_chose, trips
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from posteriors import PEOPLE, short
from simulated import count_columns, every_family

import mvglm
from mvglm import BaselineCategory, ConditionalLogit, Cumulative, ModelError
from mvglm.bayes.prior import NormalPrior, read_prior

sizes = st.floats(-6, 6).map(lambda power: 10.0**power)


def log_prior_gap(model, one, other):
    """The default prior's log density at one set of labelled parameters, less that at another."""
    joint = model._joint()
    prior = NormalPrior(joint, *read_prior(joint, None, None))
    values = prior(np.array([model._spec.parameters.read("params", p) for p in (one, other)]))[0]
    return values[0] - values[1]


@every_family
@given(size=sizes, origin=st.floats(-50, 50))
def test_units_origin_and_coding_do_not_change_the_prior(family, size, origin):
    def recoded(frame):
        frame = frame.assign(x=(frame["x"] + origin) * size, v=size * (frame["h"] == "u"))
        options = {"ref": "mild"} if family is BaselineCategory else {}
        return family.from_formula("y ~ v * x + I(x**2)", frame, **options)

    def plain(frame):
        return family.from_formula("y ~ I(x**2) + x * C(h, Sum)", frame)

    many = pd.concat([PEOPLE, PEOPLE.assign(y=PEOPLE["y"].array[::-1])], ignore_index=True)
    gaps = [
        log_prior_gap(make(many), *(make(many[start::2]).fit().params for start in (0, 1)))
        for make in (plain, recoded)
    ]
    assert gaps[1] == pytest.approx(gaps[0], rel=1e-4, abs=1e-6)


def test_units_change_no_probability():
    """The same seed meets the same working problem, so not even the Monte Carlo error differs."""
    fahrenheit = PEOPLE.assign(x=1800 * PEOPLE["x"] + 32, z=3 * PEOPLE["z"] + 10)
    fits = [
        short(Cumulative.from_formula("y ~ x * g", frame, scale="~ z"), 40)
        for frame in (PEOPLE, fahrenheit)
    ]
    assert_allclose(*(fit.predict() for fit in fits), atol=1e-4)
    frames = trips(), trips().assign(gc=lambda d: d["gc"] * 100 + 7, hinc=lambda d: d["hinc"] / 1e3)
    models = (
        ConditionalLogit.from_formula("chosen ~ gc", d, chooser="~ hinc", **LONG) for d in frames
    )
    assert_allclose(*(short(model, 40).predict() for model in models), atol=1e-4)


def test_without_data_the_posterior_is_the_printed_prior():
    frame = PEOPLE.assign(x=3 * PEOPLE["x"] + 10, tiny=1e-9)
    fit = BaselineCategory.from_formula("y ~ x", frame, freq_weights="tiny").fit_bayes()
    spread, centre = frame["x"].std(ddof=0), frame["x"].mean()
    assert_allclose(fit.prior.loc["mild ~ x"], [0, 2.5 / spread])
    assert_allclose(fit.bse, fit.prior["sd"], rtol=0.08)
    draws = fit.draws
    assert (draws["mild ~ Intercept"] + centre * draws["mild ~ x"]).std() == pytest.approx(5, 0.08)
    assert (draws["mild ~ x"] - draws["none ~ x"]).std() == pytest.approx(2.5 / spread, 0.08)
    assert "N(0, 2.5²)" in str(fit)


def test_a_prior_by_label_overrules_that_of_its_term_and_leaves_the_rest():
    frame = PEOPLE.assign(x=PEOPLE["x"] + 100, tiny=1e-9)
    model = mvglm.AdjacentCategory.from_formula("y ~ x + g", frame, freq_weights="tiny")
    fit = model.fit_bayes({"g[T.c]": 0.1, "g": 2, "x": 0.3}, prior_mean={"x": 1})
    labels, expected = ["g[T.b]", "g[T.c]", "x"], np.array([[0, 2], [0, 0.1], [1, 0.3]])
    assert_allclose(fit.prior.loc[labels], expected, atol=1e-9)
    assert_allclose((fit.params[labels] - expected[:, 0]) / expected[:, 1], 0, atol=0.1)
    assert_allclose(fit.bse[labels], expected[:, 1], rtol=0.08)
    means = [(frame["g"] == "b").mean(), (frame["g"] == "c").mean(), frame["x"].mean()]
    at_means = fit.draws["mild ~ Intercept"] + fit.draws[labels] @ np.array(means)
    assert (at_means.mean(), at_means.std()) == pytest.approx((0, 5), abs=0.45)
    assert "N(1, 0.3²) for x" in " ".join(str(fit).split())


def test_separated_data_have_a_finite_posterior_and_a_note():
    gators = mvglm.datasets.load("alligators")
    fit = BaselineCategory.from_formula(
        "food ~ lake * size", gators, freq_weights="count"
    ).fit_bayes()
    assert fit.separation is None
    assert fit.conf_int().abs().max(axis=None) < 20
    assert fit.predict().min(axis=None) > 1e-3
    assert "The default prior matters for" in str(fit)
    unchosen = ConditionalLogit.from_formula("chosen ~ gc", nobody_chose(trips(), "bus"), **LONG)
    assert 1e-4 < unchosen.fit_bayes().shares().loc["bus", "estimate"] < 0.01


def test_a_rare_level_does_not_rule_a_category_out():
    frame = pd.DataFrame({"g": ["a"] * 3 + ["b"], "y": [0, 1, 2, 0], "n": [2000, 2000, 2000, 3]})
    fit = BaselineCategory.from_formula("y ~ g", frame, freq_weights="n").fit_bayes()
    assert 0.02 < fit.predict().loc[3, 2] < 1 / 6  # which a uniform prior gives


def test_the_layout_of_the_data_does_not_matter():
    counts = count_columns(PEOPLE, ["g"])
    long, wide = (
        short(Cumulative.from_formula(*given), 40)
        for given in (("y ~ g", PEOPLE), ("none + mild + moderate + severe ~ g", counts))
    )
    assert_allclose(long.draws, wide.draws, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_sd": 0}, "must be positive"),
        ({"prior_sd": np.inf}, "finite number"),
        ({"prior_sd": [1, 2]}, "dict by label or term"),
        ({"prior_sd": {"xx": 1}}, "Did you mean 'x'"),
        ({"prior_sd": {"I(2 * x)": 1}}, "aliased"),
        ({"prior_mean": {"x": 1}}, "needs a prior_sd"),
        ({"covariance_df": 5}, "free covariance"),
        ({"draws": 5}, "at least 40"),
        ({"draws": 10**8}, "limit"),
        ({"chains": 1}, "from 2 to 100"),
        ({"target_accept": 80}, "from 0.5"),
        ({"prior": 1}, "Did you mean 'prior_sd'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ModelError, match=message):
        Cumulative.from_formula("y ~ x + I(2 * x)", PEOPLE).fit_bayes(**options)


def test_other_models_decline_with_the_reason():
    def choice(family, **options):
        return family.from_formula("chosen ~ gc", trips(), **LONG | options)

    ranks = trips().assign(chosen=lambda d: d.groupby("case")["ttme"].rank("first"))
    declined = {
        "random effects": Cumulative.from_formula("y ~ x + (1 | site)", PEOPLE),
        "pseudo-likelihood": Cumulative.from_formula("y ~ x", PEOPLE, weights=1 + PEOPLE["site"]),
        "simulate every person": choice(mvglm.MixedLogit, random={"gc": "normal"}),
        "rho": choice(mvglm.OrderedGEV, alternatives=["air", "train", "bus", "car"]),
        "single choices": mvglm.RankOrderedLogit.from_formula("chosen ~ gc", ranks, **LONG),
    }
    for reason, model in declined.items():
        with pytest.raises(ModelError, match=reason):
            model.fit_bayes()
    with pytest.raises(ModelError, match="more than 3"):
        choice(mvglm.ConditionalProbit).fit_bayes(covariance_df=2)
    with pytest.raises(ModelError, match="set by covariance_df"):
        choice(mvglm.ConditionalProbit, ref="air").fit_bayes({"chol[bus,bus]": 1})
    with pytest.raises(ModelError, match=r"Call fit_bayes\(\)"):
        choice(mvglm.NestedLogit, nests=GROUND).fit("bayes")
