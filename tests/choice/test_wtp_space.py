"""The conditional logit in willingness-to-pay space, against its formula and preference space."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from priced import FORMULA, in_money, priced
from scipy import optimize, special, stats

import mvglm
from mvglm import DataError, ModelError

DATA = priced(0.8, [2.0, -1.0], 60, 5).assign(
    age=lambda d: d["person"] % 7,
    noise=lambda d: np.random.default_rng(3).standard_normal(len(d)),
    gain=lambda d: -d["x0"],
    listed=lambda d: d["alt"].map({"a": 1.0, "b": 2.0, "c": 4.0}).astype(float),
)
MODEL = in_money(DATA)
FIT = MODEL.fit()
USUAL = in_money(DATA, f"{FORMULA} + x0", wtp_space=None).fit()


def loglike(params, price="x0"):
    v = params[2] * (DATA[["x1", "x2"]] @ np.asarray(params[:2]) - DATA[price])
    return special.log_softmax(v.to_numpy().reshape(-1, 3), 1).ravel() @ DATA["chosen"]


def highest(function, start):
    return -optimize.minimize(lambda at: -function(at), start).fun


def gradient(function, at, step=1e-5):
    moves = step * np.eye(len(at))
    return np.array([function(at + move) - function(at - move) for move in moves]) / (2 * step)


def test_the_likelihood_and_its_derivatives_follow_the_formula():
    at = np.array([1.0, 0.5, 0.3])
    assert MODEL.exog_names == ["x1", "x2", "scale"]
    assert_allclose(MODEL.loglike(at), loglike(at))
    assert_allclose(MODEL.score(at), gradient(loglike, at), rtol=1e-6)
    assert_allclose(MODEL.hessian(at), gradient(MODEL.score, at), rtol=1e-6)
    assert_allclose(FIT.cov_params(), np.linalg.inv(-MODEL.hessian(FIT.params)), rtol=1e-6)
    assert MODEL.fit(start_params=FIT.params).n_iter == 0


def test_it_is_the_fit_of_preference_space():
    b = USUAL.params
    assert_allclose(FIT.params, [-b["x1"] / b["x0"], -b["x2"] / b["x0"], -b["x0"]])
    assert_allclose(FIT.wtp(["x1", "x2"])["std_err"], FIT.bse[:2])
    dearer = DATA.assign(x0=DATA["x0"] + (DATA["alt"] == "a"))
    for answer in (
        lambda fit: [fit.llf, fit.llnull, fit.aic],
        lambda fit: fit.predict(dearer),
        lambda fit: fit.shares(dearer),
        lambda fit: fit.elasticities("x0"),
        lambda fit: fit.margins({"x0": [0, 1]}, alt="a").summary_frame()["std_err"],
        lambda fit: fit.anova(),
        lambda fit: fit.odds_ratios(method="profile")[["odds_ratio", "lower", "pvalue"]],
        lambda fit: fit.standardized_params(),
        lambda fit: fit.simulate(0),
    ):
        assert_allclose(answer(FIT), answer(USUAL), rtol=1e-6)
    assert_allclose(FIT.consumer_surplus(dearer), USUAL.consumer_surplus(dearer, "x0"))
    assert not FIT.plot_coefficients().axes[0].get_xlabel().startswith("Odds")


@pytest.mark.parametrize("spelt", ["x0", "Q('x0')"])
def test_the_price_may_stand_in_the_formula_too(spelt):
    fit = in_money(DATA, f"chosen ~ 0 + {spelt} + x1 + x2").fit()
    pd.testing.assert_series_equal(fit.params, FIT.params)


def test_the_summary_states_the_equation_and_the_units():
    text = " ".join(str(FIT.summary()).split())
    assert "V_j = scale * (W_j - x0_j)" in text
    assert "in units of x0" in text


def test_a_profile_limit_is_where_the_likelihood_has_fallen_enough():
    limits, best = FIT.conf_int(method="profile").to_numpy(), FIT.params.to_numpy()
    for at, pair in enumerate(limits):
        for value in pair:
            held = highest(lambda rest: loglike(np.insert(rest, at, value)), np.delete(best, at))  # noqa: B023
            assert_allclose(2 * (FIT.llf - held), stats.chi2.ppf(0.95, 1), atol=1e-4)


def test_a_weak_price_is_named_and_leaves_amounts_without_a_bound():
    sign = -np.sign(in_money(DATA, f"{FORMULA} + noise", wtp_space=None).fit().params["noise"])
    with pytest.warns(mvglm.IdentificationWarning, match="coefficient of 'noise' poorly"):
        fit = in_money(DATA.assign(noise=sign * DATA["noise"]), wtp_space="noise").fit()
    limits = fit.conf_int(method="profile", labels=["x1", "scale"])
    assert (limits.loc["x1", 1], limits.loc["scale", 0]) == (np.inf, 0)
    lower = limits.loc["x1", 0]
    held = highest(lambda b: loglike([sign * lower, b[0], sign * b[1]], "noise"), [0, 0.01])
    assert lower > 0
    assert_allclose(2 * (fit.llf - held), stats.chi2.ppf(0.95, 1), atol=1e-3)


def test_constraints_hold_amounts_of_money():
    fit = MODEL.fit_constrained("x1 = 1.5")
    assert_allclose([fit.params["x1"], fit.bse["x1"], fit.n_params], [1.5, 0, 2])
    assert_allclose(fit.llf, highest(lambda rest: loglike([1.5, *rest]), [-1, 1]))
    assert fit.anova()["df"].tolist() == [0, 1, 1]
    assert_allclose(FIT.compare_lr_test(fit).statistic, 2 * (FIT.llf - fit.llf))
    tied = MODEL.fit_constrained("x1 - x2 = 2, scale = 0.7")
    assert_allclose(tied.llf, highest(lambda w: loglike([2 + w[0], w[0], 0.7]), [-1]))
    with pytest.raises(ModelError, match="rule out"):
        fit.test_terms("x1")
    for text, cause in {
        "scale = 0": "No positive scale",
        "x1 = 1, x1 = 2": "contradict",
        "x1 = scale": "only some of them are in units of money",
    }.items():
        with pytest.raises(ModelError, match=cause):
            MODEL.fit_constrained(text)


def test_models_nest_across_the_two_spaces():
    for larger, smaller in ((FIT, None), (USUAL, "x0")):
        small = in_money(DATA, "chosen ~ 0 + x1 + x0", wtp_space=smaller).fit()
        assert_allclose(larger.compare_lr_test(small).statistic, 2 * (FIT.llf - small.llf))


def test_imputations_are_pooled_in_money():
    fits = [in_money(DATA.assign(x1=DATA["x1"] + k * DATA["noise"])).fit() for k in (-0.3, 0, 0.3)]
    values, within = np.array([f.params for f in fits]), np.mean([f.bse**2 for f in fits], 0)
    pooled = mvglm.pool(fits)
    assert_allclose(pooled.params, values.mean(0))
    assert_allclose(pooled.bse**2, within + (1 + 1 / 3) * values.var(0, ddof=1))


def test_a_saved_fit_answers_in_money(tmp_path):
    fit = MODEL.fit_constrained("x2 = -1")
    fit.save(tmp_path / "fit")
    loaded = mvglm.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.wtp("x1"), fit.wtp("x1"))


def test_it_runs_on_dask():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=3)
    fit = in_money(frame).fit()
    assert_allclose([fit.params, fit.bse], [FIT.params, FIT.bse], rtol=1e-8)
    assert_allclose(fit.wtp("x1"), FIT.wtp("x1"), rtol=1e-8)


CHEAPEST = 1 * (DATA["x0"] == DATA.groupby("case")["x0"].transform("min"))
MISTAKES = {
    "also enters x0:age": lambda: in_money(DATA, "chosen ~ x1 + x0:age"),
    r"also enters I\(x0 \*\* 2\)": lambda: in_money(DATA, "chosen ~ x1 + I(x0**2)"),
    "x0 in alt_specific=, the offset": lambda: in_money(DATA, alt_specific="~ x0", offset="x0"),
    "no column 'cost'": lambda: in_money(DATA, wtp_space="cost"),
    "a name and not a term": lambda: in_money(DATA, wtp_space="np.log(x0)"),
    "name of the column of prices": lambda: in_money(DATA, wtp_space=True),
    "must be a column of numbers": lambda: in_money(DATA, wtp_space="alt"),
    "Rename that column": lambda: in_money(DATA.assign(scale=DATA["x1"]), "chosen ~ scale"),
    "combination of 'a ~ Intercept'": lambda: in_money(DATA, "chosen ~ x1", wtp_space="listed"),
    r"'gain' comes out as \+0": lambda: in_money(DATA, wtp_space="gain").fit(),
    "'x0' is infinite or undetermined": lambda: in_money(DATA.assign(chosen=CHEAPEST)).fit(),
    "search stopped": lambda: MODEL.fit(maxiter=0),
    "must be positive": lambda: MODEL.fit(start_params=[1, 1, 0]),
    "no posterior mean": MODEL.fit_bayes,
    "would shrink the scale": MODEL.fit_regularized,
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named(cause):
    with pytest.raises((DataError, ModelError), match=cause):
        MISTAKES[cause]()
