"""The mixed logit in willingness-to-pay space, against a plain product quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from priced import FORMULA, PlainWtpLogit, in_money, priced
from scipy import special, stats

import mvglm
from mvglm import DataError, ModelError

SMALL = priced(0.8, [1.0, -0.5], people=5, sets=4, alternatives=4, ragged=True)
RANDOM = {"scale": "lognormal", "x1": "normal"}
DATA = priced(("lognormal", 0, 0.6), [("normal", 1, 1), -0.5], people=50, sets=8)


def gradient(function, at, step=1e-4):
    moves = step * np.eye(len(at))
    return np.array([function(at + move) - function(at - move) for move in moves]) / (2 * step)


@pytest.mark.parametrize(
    ("random", "spreads"),
    [
        ({"x1": "normal"}, [0.8]),
        ({"x1": "lognormal", "x2": "normal"}, [0.6, 0.3, 0.5]),
        ({"scale": "lognormal"}, [0.7]),
        ({"scale": "lognormal", "x2": "triangular"}, [0.5, 1.2]),
        ({"scale": "lognormal", "x1": "normal"}, [0.5, -0.4, 0.7]),
        ({"scale": "lognormal", "x2": "negative_lognormal"}, [0.5, 0.3, 0.4]),
    ],
)
def test_the_value_and_derivatives_follow_the_formula(random, spreads):
    params = np.array([0.5, -0.4, 0.6, *spreads])
    model = in_money(SMALL, random=random, correlated=len(spreads) == 3, draws=8192)
    plain = PlainWtpLogit(SMALL, random, nodes=64 if "triangular" in random.values() else 32)
    assert_allclose(model.loglike(params), plain.loglike(params), atol=5e-3)
    assert_allclose(model.score(params), gradient(plain.loglike, params), atol=5e-3)
    curvature = gradient(lambda at: gradient(plain.loglike, at), params)
    assert_allclose(model.hessian(params), curvature, atol=2e-3 * np.abs(curvature).max())


@pytest.fixture(scope="module")
def fit():
    return in_money(DATA, random=RANDOM).fit(progress=False)


@pytest.fixture(scope="module")
def plain():
    return PlainWtpLogit(DATA, RANDOM, nodes=36)


def test_the_default_fit_is_the_exact_maximum(fit, plain):
    params = fit.params.to_numpy()
    assert list(fit.params.index) == ["x1", "x2", "scale", "sd[scale]", "sd[x1]"]
    assert (params[3:] > 0.3).all()
    assert abs(fit.llf - plain.loglike(params)) < 0.05
    assert np.abs(fit.cov_params() @ gradient(plain.loglike, params) / fit.bse).max() < 0.05
    assert_allclose(fit.predict(), plain.probabilities(params), atol=2e-3)


def test_the_population_is_described_in_money(fit):
    b, errors = fit.params, fit.bse
    table = fit.random_coefficients()
    assert_allclose(table.loc["x1", "estimate"][:3], b[["x1", "x1", "sd[x1]"]])
    assert_allclose(table.loc["x1", "std_err"][:3], errors[["x1", "x1", "sd[x1]"]], rtol=1e-5)
    scale = stats.lognorm(b["sd[scale]"], scale=np.exp(b["scale"]))
    assert_allclose(table.loc["scale", "estimate"], [scale.mean(), scale.median(), scale.std(), 1])
    assert_allclose(np.diag(fit.cov_re), b[["sd[scale]", "sd[x1]"]] ** 2)
    worth = fit.wtp_distribution("x1", quantiles=[0.9])
    expected = b["x1"], b["sd[x1]"], stats.norm.ppf(0.9, b["x1"], b["sd[x1]"])
    assert_allclose(worth["estimate"], expected, atol=1e-3)
    assert_allclose(worth["std_err"][:2], errors[["x1", "sd[x1]"]], rtol=1e-3)
    assert_allclose(fit.wtp(["x1", "x2"])[["estimate", "std_err"]], np.c_[b, errors][:2])


def test_each_persons_amount_follows_bayes_rule(fit):
    plain = PlainWtpLogit(DATA, RANDOM, nodes=90)  # a large scale makes a posterior narrow
    params = fit.params.to_numpy()
    weights, values = special.softmax(plain._joint(params), 1), plain.amounts(params)[:2].T
    means = weights @ values
    assert_allclose(fit.posterior_means()[["scale", "x1"]], means, atol=0.01)
    assert_allclose(fit.posterior_sds(), np.sqrt(weights @ values**2 - means**2), atol=0.02)


def test_surplus_divides_by_each_persons_own_scale(fit):
    before = DATA[DATA["person"] == 0]
    after = before[before["alt"] != "a"]

    def change(params):
        sides = [PlainWtpLogit(frame, RANDOM, nodes=36) for frame in (after, before)]
        money = [s.log_sums(params)[1] / s.amounts(params)[0] @ s.weights for s in sides]
        return np.mean(money[0] - money[1])

    found, params = fit.consumer_surplus(after, before=before).iloc[0], fit.params.to_numpy()
    slopes = gradient(change, params)
    expected = change(params), np.sqrt(slopes @ fit.cov_params() @ slopes)
    assert_allclose(found[["estimate", "std_err"]], expected, rtol=2e-3)
    dearer = fit.consumer_surplus(before.assign(x0=before["x0"] + 2), before=before)
    assert_allclose(dearer["estimate"], -2)


def test_simulated_choices_are_as_likely_as_predicted(fit):
    drawn = np.mean([fit.simulate(seed) for seed in range(30)], axis=0)
    p = fit.predict().to_numpy().ravel()
    assert abs((drawn - p) @ p / (p @ p)) < 0.02


def test_a_profile_limit_agrees_with_the_constrained_fit(fit):
    upper = fit.conf_int(method="profile", labels="sd[x1]", progress=False).iloc[0, 1]
    held = fit.model.fit_constrained({"sd[x1]": upper}, progress=False)
    assert_allclose([held.params["sd[x1]"], held.bse["sd[x1]"]], [upper, 0])
    assert_allclose(2 * (fit.llf - held.llf), stats.chi2.ppf(0.95, 1), atol=0.15)


def test_a_fixed_scale_is_preference_space_and_nests_in_a_random_one(fit):
    fixed = in_money(DATA, random={"x1": "normal"}).fit()
    usual = in_money(DATA, f"{FORMULA} + x0", random={"x1": "normal"}, wtp_space=None).fit()
    b = usual.params
    assert_allclose(fixed.llf, usual.llf)
    assert_allclose(fixed.params, np.r_[b[:2], b["x0"] ** 2, b["sd[x1]"]] / -b["x0"])
    assert_allclose(fixed.posterior_means(), usual.posterior_means() / -b["x0"], rtol=1e-6)
    assert_allclose(fixed.wtp_distribution("x1"), usual.wtp_distribution("x1", "x0"), rtol=1e-4)
    gain = 2 * (fit.llf - fixed.llf)
    for smaller in (fixed, usual):
        assert_allclose(fit.compare_lr_test(smaller).pvalue, stats.chi2.sf(gain, 1) / 2)
    with pytest.raises(ModelError, match="other way round"):
        usual.compare_lr_test(fit)


def test_a_saved_fit_answers_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit")
    loaded = mvglm.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.shares(DATA[:30]), fit.shares(DATA[:30]))


def test_mistakes_about_the_scale_are_named():
    with pytest.raises(ModelError, match="must be positive for everyone"):
        in_money(DATA, random={"scale": "normal"})
    with pytest.raises(ModelError, match="no coefficient but the scale"):
        in_money(DATA, random={"x0": "negative_lognormal"})
    with pytest.raises(DataError, match=r"'x0' comes out as \+"):
        in_money(DATA.assign(x0=-DATA["x0"]), random={"scale": "lognormal"}).fit()
    with pytest.raises(ModelError, match=r"such as \{'x2': 'normal'\}"):
        in_money(DATA, random=None)
