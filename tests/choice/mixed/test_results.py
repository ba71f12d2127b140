"""What follows a mixed logit fit: tests, intervals, effects and willingness to pay."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from simulated_panels import PlainMixedLogit, fit_mixed, panel

import mvglm
from mvglm import ModelError

DATA = panel([("normal", 1, 0.5), ("negative_lognormal", 0, 0.8), 0.2], 60, 8, seed=3)
ONE, COST = {"x0": "normal"}, {"x1": "negative_lognormal"}


@pytest.fixture(scope="module")
def logit():
    formula = "chosen ~ 0 + x0 + x1 + x2"
    return mvglm.ConditionalLogit.from_formula(formula, DATA, case="case", alt="alt").fit()


@pytest.fixture(scope="module")
def one():
    return fit_mixed(DATA, ONE)


@pytest.fixture(scope="module")
def cost():
    return fit_mixed(DATA, COST)


@pytest.fixture(scope="module")
def both():
    return fit_mixed(DATA, ONE | COST)


@pytest.fixture(scope="module")
def correlated():
    return fit_mixed(DATA, ONE | COST, correlated=True)


def delta_method(fit, function):
    params = fit.params.to_numpy()
    moves = 1e-5 * np.eye(len(params))
    slopes = np.array([function(params + m) - function(params - m) for m in moves]).T / 2e-5
    return function(params), np.sqrt(np.diag(slopes @ fit.cov_params().to_numpy() @ slopes.T))


def test_tests_of_variances_allow_for_the_boundary(logit, one, both, correlated):
    def tails(test, weights):
        return sum(w * stats.chi2.sf(test.statistic, df) for df, w in weights.items())

    for larger, smaller, weights in [
        (one, logit, {1: 0.5}),
        (both, one, {1: 0.5}),
        (both, logit, {1: 0.5, 2: 0.25}),
        (correlated, one, {1: 0.5, 2: 0.5}),
        (correlated, both, {1: 1.0}),  # a covariance can have either sign
    ]:
        test = larger.compare_lr_test(smaller)
        assert_allclose(test.statistic, 2 * (larger.llf - smaller.llf))
        assert test.df == max(weights)
        assert_allclose(test.pvalue, tails(test, weights))
    assert_allclose(tuple(one.test_against_logit()), tuple(one.compare_lr_test(logit)))
    table = mvglm.compare(logit, one, both)
    assert_allclose(table["lr_pvalue"].iloc[2], both.compare_lr_test(one).pvalue)


def test_other_distributions_or_panels_are_not_nested(one, both):
    for other in (fit_mixed(DATA, {"x0": "uniform"}), fit_mixed(DATA, ONE, panel=None)):
        with pytest.raises(ModelError, match="not nested"):
            both.compare_lr_test(other)


def test_a_variance_estimated_at_zero_gives_the_logit():
    data = panel([1, -1], 60, 6, seed=1)
    logit = mvglm.ConditionalLogit.from_formula(
        "chosen ~ 0 + x0 + x1", data, case="case", alt="alt"
    )
    fit, logit = fit_mixed(data, ONE), logit.fit()
    assert fit.params["sd[x0]"] == 0
    assert_allclose(fit.params[:2], logit.params, rtol=1e-6)
    assert fit.test_against_logit().pvalue == 1
    assert "Estimated at zero" in str(fit.summary())
    assert fit.conf_int(method="profile", labels="sd[x0]").iloc[0, 0] == 0


@pytest.mark.parametrize("cov_type", ["HC0", "opg"])
def test_scores_that_vanish_at_zero_do_not_make_a_spread_significant(cov_type):
    data, random = panel([1, ("normal", -1, 1)], 60, 6, seed=1), ONE | {"x1": "normal"}
    fit = fit_mixed(data, random, cov_type)
    assert fit.params["sd[x0]"] == 0
    assert_allclose(fit.bse["sd[x0]"], fit_mixed(data, random).bse["sd[x0]"], rtol=0.01)


def test_anova_drops_a_term_with_its_spread(one):
    table = one.anova()
    without = mvglm.ConditionalLogit.from_formula(
        "chosen ~ 0 + x1 + x2", DATA, case="case", alt="alt"
    ).fit()
    assert_allclose(table.loc["x0"], np.take(one.compare_lr_test(without), [0, 2, 1]), rtol=1e-5)
    fixed = one.compare_lr_test(fit_mixed(DATA.drop(columns="x2"), ONE))
    assert_allclose(table.loc["x2"], [fixed.statistic, 1, fixed.pvalue], rtol=1e-5)
    with pytest.raises(ModelError, match="no score test of terms"):
        one.anova("score")


def test_a_dropped_term_takes_its_covariances_with_it(correlated):
    assert list(correlated.anova("wald")["df"]) == [3, 3, 1]


@pytest.mark.parametrize("label", ["x1", "sd[x1]"])
def test_profile_limits_are_where_the_exact_likelihood_has_fallen_enough(cost, label):
    plain, at = PlainMixedLogit(DATA, COST, nodes=50), cost.params.index.get_loc(label)
    for limit in cost.conf_int(method="profile", labels=label).iloc[0]:
        best = optimize.minimize(
            lambda free, held=limit: -plain.loglike(np.insert(free, at, held)),
            np.delete(cost.params.to_numpy(), at),
            bounds=[(-3, 3)] * 3,
        )
        assert_allclose(2 * (cost.llf + best.fun), stats.chi2.ppf(0.95, 1), atol=0.01)


@pytest.mark.parametrize("kind", ["normal", "negative_lognormal", "uniform", "triangular"])
def test_the_population_table_describes_the_distribution(kind):
    fit = fit_mixed(DATA, {"x1": kind})
    b, s = fit.params[["x1", "sd[x1]"]]
    sign, law = {
        "normal": (1, stats.norm(b, s)),
        "negative_lognormal": (-1, stats.lognorm(s, scale=np.exp(b))),
        "uniform": (1, stats.uniform(b - s, 2 * s)),
        "triangular": (1, stats.triang(0.5, b - s, 2 * s)),
    }[kind]
    expected = [sign * law.mean(), sign * law.median(), law.std(), law.sf(0) * (sign > 0)]
    assert_allclose(fit.random_coefficients().loc["x1", "estimate"], expected)


def test_shares_and_elasticities_with_their_standard_errors(cost):
    def shares(params, data=DATA):
        return PlainMixedLogit(data, COST, nodes=60).probabilities(params).mean().to_numpy()

    def elasticities(params):
        moved = (DATA.assign(x1=DATA["x1"] * (1 + h * (DATA["alt"] == "a"))) for h in (1e-4, -1e-4))
        above, below = (shares(params, data) for data in moved)
        return np.log(above / below) / 2e-4

    assert_allclose(cost.shares()[["estimate", "std_err"]].T, delta_method(cost, shares), rtol=1e-4)
    found = cost.elasticities("x1")
    expected = delta_method(cost, elasticities)
    assert_allclose([found.loc["a"], found.std_err.loc["a"]], expected, rtol=2e-3)


def test_new_data_need_no_person_and_effects_add_to_zero(both):
    new = DATA[DATA["case"] < 5].drop(columns=["person", "chosen"])
    assert_allclose(both.predict(new), both.predict().iloc[:5], atol=1e-12)
    effects = both.get_margeff(newdata=new).summary_frame()
    assert_allclose(effects.groupby(["variable", "changed"])["estimate"].sum(), 0, atol=1e-8)


def test_willingness_to_pay_with_a_fixed_cost_is_normal(one):
    def statistics(params):
        mean, deviation = -params[0] / params[1], abs(params[3] / params[1])
        return np.r_[mean, deviation, stats.norm.ppf([0.1, 0.5], mean, deviation)]

    table = one.wtp_distribution("x0", "x1", quantiles=[0.1, 0.5])
    assert list(table.index) == ["mean", "sd", "10%", "50%"]
    assert_allclose(table[["estimate", "std_err"]].T, delta_method(one, statistics), rtol=1e-3)
    assert_allclose(one.wtp("x0", "x1").iloc[0], table.loc["mean"], rtol=1e-4)


def test_willingness_to_pay_with_a_correlated_lognormal_cost(correlated):
    mean, log_cost, _, a, b, c = correlated.params
    z = np.random.default_rng(0).standard_normal((2, 1_000_000))
    draws = (mean + a * z[0]) / np.exp(log_cost + b * z[0] + c * z[1])
    # A lognormal factor exp(-t·η) shifts the mean of a normal by -t times their covariance.
    first = (mean - a * b) * np.exp(-log_cost + (b * b + c * c) / 2)
    second = ((mean - 2 * a * b) ** 2 + a * a) * np.exp(-2 * log_cost + 2 * (b * b + c * c))
    expected = [
        first,
        np.sqrt(second - first**2),
        *np.quantile(draws, [0.05, 0.25, 0.5, 0.75, 0.95]),
    ]
    assert_allclose(
        correlated.wtp_distribution("x0", "x1")["estimate"], expected, rtol=0.01, atol=3e-3
    )
    assert_allclose(correlated.wtp("x0", "x1")["estimate"], mean / np.exp(log_cost))


def test_a_cost_that_can_be_zero_gives_no_mean(one):
    table = one.wtp_distribution("x2", "x0")
    assert table["estimate"].isna().tolist() == [True, True] + [False] * 5
    with pytest.raises(ModelError, match=r"no mean.*negative_lognormal"):
        one.consumer_surplus(DATA, "x0")


@pytest.mark.parametrize(("name", "random"), [("cost", COST), ("both", ONE | COST)])
def test_consumer_surplus_uses_each_persons_own_cost(name, random, request):
    fit, better = request.getfixturevalue(name), DATA.assign(x2=DATA["x2"] + (DATA["alt"] == "a"))
    before, after = (PlainMixedLogit(data, random, nodes=32) for data in (DATA, better))

    def change(params):
        gains = after.log_sums(params)[1] - before.log_sums(params)[1]
        return np.array([gains.mean(axis=0) / -before.tastes(params)[1] @ before.weights])

    found = fit.consumer_surplus(better, "x1")[["estimate", "std_err"]]
    assert_allclose(found.T, delta_method(fit, change), rtol=2e-3)


def test_simulated_people_keep_their_tastes():
    data = panel([("normal", 0.5, 2)], 300, 8)
    fit = fit_mixed(data, ONE)
    assert fit.simulate(1).equals(fit.simulate(1))
    again = fit_mixed(data.assign(chosen=fit.simulate(1)), ONE)
    assert (np.abs(again.params - fit.params) < 3 * fit.bse).all()


def test_posterior_means_average_to_the_estimated_mean(one):
    # For a normal coefficient this is the likelihood equation of its mean.
    assert_allclose(one.posterior_means()["x0"].mean(), one.params["x0"], rtol=1e-6)


def test_the_summary_says_what_was_fitted_and_how_well(correlated):
    summary = correlated.summary()
    assert max(map(len, str(summary).splitlines())) <= 80
    text = " ".join(str(summary).split())
    for words in (
        "60 people",
        "-exp(coef + sd z)",
        "x1 (log)",
        "Correlations",
        "independent points",
    ):
        assert words in text
    assert "chol[x1,x0]" in summary.as_html()
