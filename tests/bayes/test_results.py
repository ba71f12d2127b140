"""Every result is the summary of its value at each draw, and none is a test."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import patsy
import probit_data
import pytest
from numpy.testing import assert_allclose
from posteriors import PEOPLE, regression_probabilities, short, travel
from scipy import special
from simulated import LEVELS, every_family

import mvglm
from mvglm import Cumulative, ModelError
from mvglm.inference.estimates import Estimates

COLUMNS = ["estimate", "std_err", "lower", "upper"]
every_choice = pytest.mark.parametrize("kind", ["logit", "nested", "probit", "independent"])


@pytest.fixture(scope="module")
def fit():
    return short(Cumulative.from_formula("y ~ x + g", PEOPLE))


def summarised(draws, alpha=0.05):
    """(draws, ...) as rows of `COLUMNS`."""
    flat = np.reshape(draws, (len(draws), -1))
    ends = np.quantile(flat, [alpha / 2, 1 - alpha / 2], axis=0)
    return np.c_[flat.mean(axis=0), flat.std(axis=0, ddof=1), ends.T]


def by_draw(fit, frame):
    x = patsy.dmatrix("x + C(g, levels=[*'abc'])", frame, return_type="dataframe")
    x.columns = ["Intercept", "g[T.b]", "g[T.c]", "x"]
    return regression_probabilities(type(fit.model), fit.draws, LEVELS[:-1], x)


def test_the_parameters(fit):
    assert_allclose(np.c_[fit.params, fit.bse, fit.conf_int(0.1)], summarised(fit.draws, 0.1))
    assert_allclose(fit.cov_params(), fit.draws.cov())
    assert_allclose(fit.tidy()["prob_above_0"], (fit.draws > 0).mean())
    gap = fit.draws["x"] - fit.draws["g[T.b]"]
    assert_allclose(fit.t_test("x - g[T.b] = 1")[COLUMNS], summarised(gap - 1))
    found = fit.delta_method(lambda b: np.exp(b["x"])).summary_frame()
    assert_allclose(found[COLUMNS], summarised(np.exp(fit.draws["x"])))
    found = fit.standardized_params().loc[["x"], COLUMNS]
    assert_allclose(found, summarised(fit.draws["x"] * PEOPLE["x"].std()))
    assert (len(fit.draws), fit.method, fit.cov_type, fit.df_model) == (
        200,
        "bayes",
        "posterior",
        3,
    )


@every_family
def test_predictions_and_margins(family):
    fit = short(family.from_formula("y ~ x + g", PEOPLE))
    p = by_draw(fit, PEOPLE)
    hazards = (p / np.cumsum(p[..., ::-1], axis=2)[..., ::-1])[..., :-1]
    for which, values in {
        "prob": p,
        "conditional": hazards,
        "mean": p @ [[1], [2], [3], [4]],
    }.items():
        expected = summarised(values, 0.2)
        assert_allclose(fit.get_prediction(which=which).summary_frame(0.2)[COLUMNS], expected)
        predicted = pd.DataFrame(fit.predict(which=which)).iloc[:, : values.shape[2]]
        assert_allclose(np.ravel(predicted), expected[:, 0])
        assert_allclose(
            fit.margins(which=which).summary_frame()[COLUMNS], summarised(values.mean(1))
        )
    above, below = (by_draw(fit, PEOPLE.assign(x=PEOPLE["x"] + step)) for step in (1e-5, -1e-5))
    slopes = fit.get_margeff(variables="x").summary_frame()[COLUMNS]
    assert_allclose(slopes, summarised((above - below).mean(axis=1) / 2e-5), atol=1e-8)


def test_contrasts(fit):
    a, b = (by_draw(fit, PEOPLE.assign(g=level)).mean(axis=1) for level in "ab")
    margins = fit.margins(at={"g": ["a", "b"]})
    assert_allclose(margins.draws, np.c_[a, b])
    assert_allclose(margins.cov(), np.cov(np.c_[a, b].T))
    found = margins.contrast().summary_frame()
    assert_allclose(found[COLUMNS], summarised(b - a))
    assert_allclose(found["prob_above_0"], (b > a).mean(axis=0))
    found, logs = (
        margins.contrast(kind="odds_ratio").summary_frame(),
        special.logit(b) - special.logit(a),
    )
    assert_allclose(found["estimate"], np.exp(logs.mean(axis=0)))
    assert_allclose(found[COLUMNS[1:]], summarised(np.exp(logs))[:, 1:])


def test_odds_ratios_and_the_latent_response(fit):
    found, ends = fit.odds_ratios(units={"x": 2}).loc["x"], fit.conf_int().loc["x"]
    assert_allclose(
        found[["odds_ratio", "lower", "upper"]].tolist(), np.exp(2 * np.r_[fit.params["x"], ends])
    )
    p = by_draw(fit, pd.DataFrame({"x": [0, 1], "g": "a"}))
    logs = np.diff(np.log(p[..., :-1] / p[..., 1:]), axis=1)
    local = fit.odds_ratios(factor="x", kind="local", at={"x": 0, "g": "a"})
    assert_allclose(local[["log_odds_ratio", "std_err"]], summarised(logs)[:, :2])
    x = patsy.dmatrix("g + x", PEOPLE, return_type="dataframe").iloc[:, 1:]
    explained = (x @ fit.draws[x.columns].T).var()
    assert fit.latent_rsquared() == pytest.approx(np.mean(explained / (explained + np.pi**2 / 3)))
    found = fit.standardized_params(latent=True).loc[["x"], COLUMNS]
    assert_allclose(
        found, summarised(fit.draws["x"] * x["x"].std() / np.sqrt(explained + np.pi**2 / 3))
    )
    odds = np.exp(-fit.draws["x"])  # the difference of two logistics has a closed form
    higher = odds * (odds - 1 - np.log(odds)) / (odds - 1) ** 2
    assert_allclose(fit.prob_superiority("x").iloc[:, :3], summarised(higher)[:, [0, 2, 3]], 1e-6)


def test_the_multinomial_probit():
    fit = short(mvglm.MultinomialProbit.from_formula("y ~ x", PEOPLE, ref="mild"), 40)
    each = [fit.model.predict(draw, PEOPLE[:5]) for _, draw in fit.draws.iterrows()]
    assert_allclose(
        fit.get_prediction(PEOPLE[:5]).summary_frame()[COLUMNS], summarised(each), atol=1e-6
    )


def at_each_draw(fit):
    """Fits with the exact probabilities of maximum likelihood, one at each draw."""
    given = (Estimates.given(fit._spec, draw) for _, draw in fit.draws.iterrows())
    fits = [object.__new__(mvglm.ChoiceResults) for _ in range(len(fit.draws))]
    for one, estimates in zip(fits, given, strict=True):
        one._estimates, one._spec = estimates, fit._spec
    return fits


@every_choice
def test_a_choice_model(kind):
    fit, frame = travel(kind, 40)
    each, cheaper = at_each_draw(fit), frame.assign(gc=frame["gc"] - 20 * (frame["alt"] == "bus"))
    p = np.array([one.predict() for one in each])
    assert_allclose(fit.predict(), p.mean(axis=0), atol=1e-5)
    assert_allclose(fit.get_prediction().summary_frame()[COLUMNS], summarised(p), atol=1e-5)
    assert_allclose(fit.shares(), summarised(p.mean(axis=1)), atol=1e-5)
    few = frame[:12]
    for how in ("aggregate", "individual"):
        expected = summarised([one.elasticities("gc", how, newdata=few) for one in each])
        found = fit.elasticities("gc", how, newdata=few).summary_frame()[COLUMNS]
        assert_allclose(found, expected, atol=2e-3)
    worth = -fit.draws["ttme"] / fit.draws["gc"]
    assert_allclose(fit.wtp("ttme", "gc").iloc[0, [0, 2, 3]], worth.quantile([0.5, 0.025, 0.975]))
    gains = [one.consumer_surplus(cheaper, "gc", before=few).iloc[0, 0] for one in each]
    found = fit.consumer_surplus(cheaper, "gc", before=few).iloc[0, [0, 2, 3]]
    assert_allclose(found, np.quantile(gains, [0.5, 0.025, 0.975]), atol=1e-5)
    chosen = np.log(
        (p * frame.pivot(index="case", columns="alt", values="chosen").fillna(0).to_numpy()).sum(2)
    )
    assert_allclose(
        fit.to_arviz(True).log_likelihood["response"].to_numpy().reshape(40, -1), chosen, atol=1e-5
    )


def test_error_correlations():
    fit = travel("probit", 40)[0]
    below, last = fit.draws["chol[train,air]"], fit.draws["chol[train,train]"]
    found = fit.error_correlation().summary_frame().set_index(["row", "column"])
    assert_allclose(
        found.loc[[("air", "train")], COLUMNS], summarised(below / np.hypot(below, last))
    )
    assert fit.error_covariance().loc["train", "train"] == pytest.approx(
        np.mean(below**2 + last**2)
    )


def test_five_alternatives_are_simulated():
    fit = short(probit_data.probit(probit_data.choices(12, 5), draws=32), 40)
    assert fit.integration.points == 32
    assert_allclose(
        fit.predict(), np.mean([one.predict() for one in at_each_draw(fit)], 0), atol=0.01
    )


def test_new_responses_vary_with_the_parameters():
    frame = pd.DataFrame({"y": [0, 1], "n": [20, 20]})
    fit = mvglm.BaselineCategory.from_formula("y ~ 1", frame, freq_weights="n").fit_bayes()
    counts = [fit.simulate(seed)[0].sum() for seed in range(300)]
    assert np.var(counts) == pytest.approx(
        10 * 80 / 41, rel=0.25
    )  # beta-binomial; a binomial has 10


def test_the_probability_of_a_hypothesis():
    frame = PEOPLE.assign(age=pd.cut(PEOPLE["z"], [-9, 0, 9], labels=["<30", ">= 30 and up"]))
    fit = short(Cumulative.from_formula("y ~ x + I(x > 0) + age + g", frame))
    x, step, age = (fit.draws[c] for c in ("x", "I(x > 0)[T.True]", "age[T.>= 30 and up]"))
    expected = {
        "x > 0.5": x > 0.5,
        "0.2 <= x < 2 * I(x > 0)[T.True] + 1": (x > 0.2) & (x < 2 * step + 1),
        "I(x>0)[T.True] > 0 and age[T.>= 30 and up] < 0, x > .1": (step > 0)
        & (age < 0)
        & (x > 0.1),
        "-1 < g < 0.5": (fit.draws[["g[T.b]", "g[T.c]"]] + 0.25).abs().max(axis=1) < 0.75,
        "g > 0": (fit.draws[["g[T.b]", "g[T.c]"]] > 0).all(axis=1),
        lambda d: d["x"].abs() < 0.7: x.abs() < 0.7,
    }
    for hypothesis, holds in expected.items():
        assert fit.probability(hypothesis) == holds.mean()
    wrong = {
        "x = 0": "no inequality",
        "x": "no inequality",
        "xx > 0": "Did you mean",
        3: "Give an",
        "x * x > 0": "linear in",
    }
    for hypothesis, message in (wrong | {lambda d: d["x"]: "True or False"}).items():
        with pytest.raises(ModelError, match=message):
            fit.probability(hypothesis)


def test_no_p_value_is_printed_and_tests_are_declined(fit):
    probit = travel("probit", 40)[0]
    for shown in (fit, probit, fit.odds_ratios(), fit.get_margeff(), fit.t_test("x"), fit.tidy()):
        assert not any(word in str(shown) for word in ("pvalue", "p-value", "P>|", "Wald", "delta"))
    declined = [
        *(lambda n=n: getattr(fit, n) for n in ("pvalues", "tvalues", "llf", "aic", "deviance")),
        lambda: fit.llr_pvalue,
        *(fit.anova, fit.gof, fit.test_parallel, fit.test_lipsitz, fit.test_hosmer_lemeshow),
        *(fit.test_against_null, probit.test_independent_errors, probit.test_against_logit),
        lambda: fit.wald_test("x"),
        lambda: fit.test_terms("x"),
        lambda: fit.test_variable("x"),
        lambda: fit.conf_int(method="profile"),
        lambda: fit.odds_ratios(method="profile"),
        lambda: fit.coef_table("pvalue"),
        lambda: fit.compare_lr_test(fit),
        lambda: fit.plot_coefficients("slopes"),
        lambda: mvglm.pool([fit, fit]),
    ]
    for question in declined:
        with pytest.raises(ModelError, match="this fit is a posterior"):
            question()
    with pytest.raises(ModelError, match=r"count the rows of \.draws"):
        fit.get_margeff().wald_test()


def test_plots(fit):
    [interval] = fit.plot_coefficients(exponentiate=False).axes[0].collections
    drawn = [segment[:, 0] for segment in interval.get_segments()]
    assert_allclose(drawn, fit.conf_int().loc[["g[T.b]", "g[T.c]", "x"]])
    [axes] = fit.plot_trace("x").axes
    assert_allclose(np.ravel([line.get_ydata() for line in axes.lines[:4]]), fit.draws["x"])
    [axes] = fit.plot_posterior("x", alpha=0.2).axes
    assert_allclose(axes.lines[1].get_xdata(), fit.conf_int(0.2).loc["x"])
    titles = [axes.get_title() for axes in fit.plot_posterior().axes]
    assert titles == list(fit.params.index)
    curves = fit.plot_probabilities("x", at={"g": "a"}, observed=False).axes[0].lines
    x, y = curves[0].get_data()
    assert_allclose(y, by_draw(fit, pd.DataFrame({"x": x, "g": "a"}))[..., 0].mean(axis=0))
    plt.close("all")


def test_small_probabilities_keep_their_digits():
    fit = short(Cumulative.from_formula("y ~ x", PEOPLE, link="probit"), 40)
    far = pd.DataFrame({"x": [-25.0, 25.0]})
    each = [fit.model.predict(draw, far, "conditional") for _, draw in fit.draws.iterrows()]
    assert_allclose(fit.predict(far, "conditional"), np.mean(each, axis=0), 1e-6)
    probit, frame = travel("probit", 40)
    extreme = frame[:8].assign(ttme=4 * frame["ttme"])
    each = [one.elasticities("gc", "individual", newdata=extreme) for one in at_each_draw(probit)]
    assert_allclose(
        probit.elasticities("gc", "individual", newdata=extreme), np.mean(each, 0), 0.01, 0.01
    )


def test_a_scale_covariate_far_from_zero_is_named():
    def fit(origin):
        return short(Cumulative.from_formula("y ~ x", PEOPLE, scale=f"~ I(z + {origin})"))

    assert fit(1).prior["sd"].notna().tolist() == [False] * 4 + [True]
    with pytest.warns(mvglm.SpecificationWarning, match=r"too skewed.*center\(\)"):
        fit(30)
    with pytest.raises(ModelError, match=r"overflow.*center\(\)"):
        fit(2000)
