"""Mixed logit fits: known answers, invariances, and what is refused."""

import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tqdm
from numpy.testing import assert_allclose, assert_array_equal
from simulated_panels import fit_mixed, mixed_model, panel, panel_of

import mvglm
from mvglm import DataError, ModelError
from mvglm.choice.mixed.kernel import MixedKernel

TRAVEL = mvglm.datasets.load("travelmode")
DATA = panel([("normal", 1, 1), ("uniform", -1, 1.5), 0.5], 60, 8, alternatives=4, ragged=True)
ONE, TWO = {"x0": "normal"}, {"x0": "normal", "x1": "uniform"}

# From R, by the trapezoid rule with 1,601 points: the estimate, and its standard error from the
# observed information, the outer product of scores and the sandwich.
TRAVEL_LLF = -178.656794458
TRAVEL_ESTIMATES = {
    "air ~ Intercept": (9.48271553727, 2.11975866459, 2.88184080777, 1.66617834484),
    "train ~ Intercept": (9.64027466813, 2.11595773252, 2.85113193084, 1.74605801687),
    "bus ~ Intercept": (8.68405465992, 2.06175635234, 2.90444719688, 1.59398072106),
    "gc": (-0.0257237740484, 0.00819689854084, 0.00926606307442, 0.00769659428823),
    "ttme": (-0.208494200903, 0.0433770368312, 0.0568999247377, 0.0363104494144),
    "hinc_air": (0.0592869058838, 0.0210081532317, 0.020253490386, 0.0236548868155),
    "sd[ttme]": (0.130736615828, 0.0382899903825, 0.0484941285103, 0.0351491407793),
}


def travel(random, formula="chosen ~ gc + ttme + hinc_air", data=TRAVEL, **options):
    options = {"case": "case", "alt": "alt", "ref": "car"} | options
    return mvglm.MixedLogit.from_formula(formula, data, random=random, **options)


@pytest.fixture(scope="module")
def two():
    return fit_mixed(DATA, TWO)


@pytest.mark.parametrize(("column", "cov_type"), [(1, "nonrobust"), (2, "opg"), (3, "HC0")])
def test_travel_mode(column, cov_type):
    fit = travel({"ttme": "normal"}, rng=column).fit(cov_type=cov_type)
    known = pd.DataFrame(TRAVEL_ESTIMATES).T.loc[fit.params.index]
    assert abs(fit.llf - TRAVEL_LLF) < 1e-6
    assert ((fit.params - known[0]) / known[1]).abs().max() < 1e-4
    assert_allclose(fit.bse, known[column], rtol=1e-4)


@pytest.mark.parametrize(
    "term",
    [
        ("normal", -1, 1.5),
        ("lognormal", 0.2, 0.7),
        ("negative_lognormal", -0.5, 0.9),
        ("uniform", 1, 2),
        ("triangular", -1, 2.5),
    ],
)
def test_known_parameters_are_recovered(term):
    fit = fit_mixed(panel([term, 0.5], 300, 10, ragged=True), {"x0": term[0]})
    assert list(fit.params.index) == ["x0", "x1", "sd[x0]"]
    assert (np.abs(fit.params - [term[1], 0.5, term[2]]) < 3 * fit.bse).all()
    assert fit.bse["sd[x0]"] < 0.15 * term[2]


def test_correlated_coefficients_and_a_random_constant_are_recovered():
    rng, factor = np.random.default_rng(1), np.array([[1.2, 0.0], [-0.6, 0.8]])
    tastes = np.array([0.5, -1.0]) + rng.standard_normal((250, 2)) @ factor.T
    x = rng.standard_normal((250, 8, 2))
    utility = tastes[:, None, :1] * [1, 0] + tastes[:, None, 1:] * x + rng.gumbel(size=x.shape)
    person, turn, alt = np.indices(x.shape).reshape(3, -1)
    data = pd.DataFrame({"id": person, "turn": turn, "alt": np.array(["a", "b"])[alt]})
    data = data.assign(x=x.ravel(), chosen=(utility == utility.max(2, keepdims=True)).ravel())
    fit = mvglm.MixedLogit.from_formula(
        "chosen ~ x", data, case=["id", "turn"], alt="alt", panel="id",
        random={"x": "normal", "Intercept": "normal"}, correlated=True,
    ).fit(progress=False)  # fmt: skip
    spreads = ["chol[a ~ Intercept,a ~ Intercept]", "chol[x,a ~ Intercept]", "chol[x,x]"]
    assert list(fit.params.index) == ["a ~ Intercept", "x", *spreads]
    assert (np.abs(fit.params - [0.5, -1.0, 1.2, -0.6, 0.8]) < 3 * fit.bse).all()
    a, b, c = fit.params[spreads]
    assert_allclose(fit.cov_re, [[a * a, a * b], [a * b, b * b + c * c]])
    correlation = fit.random_correlations().iloc[0]
    assert_allclose(correlation["estimate"], b / np.hypot(b, c))
    assert -1 < correlation["lower"] < -0.6 < correlation["upper"] < 0
    assert_allclose(fit.t_test(spreads[1])["z"], fit.tvalues[spreads[1]])


def test_many_correlated_coefficients_need_few_points():
    rng, factor = np.random.default_rng(0), np.linalg.cholesky(0.5 * np.eye(5) + 1.5)
    data = panel_of(0.5 + rng.standard_normal((120, 5)) @ factor.T, 12, rng)
    fit = fit_mixed(data, {f"x{j}": "normal" for j in range(5)}, correlated=True)
    assert (np.abs(fit.params - np.r_[[0.5] * 5, factor[np.tril_indices(5)]]) < 3.5 * fit.bse).all()
    assert fit.integration.points <= 1024


def test_row_order_and_the_order_of_random_change_nothing(two):
    again = fit_mixed(DATA.sample(frac=1, random_state=0), dict(reversed(TWO.items())))
    assert again.llf == two.llf
    assert_array_equal(again.params, two.params)
    assert_array_equal(again.cov_params(), two.cov_params())
    assert_array_equal(again.posterior_means(), two.posterior_means())


def test_another_seed_agrees_within_the_integration_error(two):
    other = fit_mixed(DATA, TWO, rng=np.random.default_rng(5))
    assert 0 < ((other.params - two.params) / two.bse).abs().max() < 0.03
    assert_allclose(other.bse, two.bse, rtol=0.02)


def test_the_units_of_a_column_do_not_matter(two):
    fit = fit_mixed(DATA.assign(x0=DATA["x0"] * 1e6 + 1e8), TWO)
    assert_allclose(fit.params * [1e6, 1, 1, 1e6, 1], two.params, rtol=1e-4)


def test_draws_fixes_the_points_and_too_few_are_reported(two):
    fit = fit_mixed(DATA, TWO, draws=301)
    assert fit.integration.points == 301
    assert_allclose(fit.model.loglike(fit.params), fit.llf, atol=1e-3)
    assert "301 points" in " ".join(str(fit.summary()).split())
    six = {f"x{j}": "normal" for j in range(6)}
    with pytest.warns(mvglm.ConvergenceWarning, match="integration error is not small"):
        fit_mixed(panel([("normal", 1, 1.5)] * 6, 200, 8), six, draws=24)


def test_standard_deviations_are_positive_from_a_negative_start():
    usual = fit_mixed(DATA, ONE)
    fit = mixed_model(DATA, ONE).fit(start_params=usual.params * [1, 1, 1, -1], maxiter=1)
    assert_allclose(fit.params, usual.params, rtol=1e-6)
    assert_allclose(fit.cov_params(), usual.cov_params(), rtol=1e-3)


def test_frequency_weights_are_repeated_people():
    counted = DATA.assign(n=1 + DATA["person"] % 2)
    twins = DATA[counted["n"] == 2].eval("person = person + 1000").eval("case = case + 9000")
    weighted = fit_mixed(counted, ONE, "HC0", freq_weights="n")
    expanded = fit_mixed(pd.concat([DATA, twins]), ONE, "HC0")
    assert_allclose(weighted.llf, expanded.llf, rtol=1e-8)
    assert_allclose(weighted.params, expanded.params, rtol=1e-5)
    assert_allclose(weighted.bse, expanded.bse, rtol=1e-4)
    drawn = weighted.simulate(0).groupby(DATA["case"]).sum()
    assert_array_equal(drawn, counted.groupby("case")["n"].first())


def test_sampling_weights_have_no_unit_and_clusters_hold_people():
    sandwich = fit_mixed(DATA, ONE, "HC0")
    weighted = fit_mixed(DATA.assign(w=1e6), ONE, weights="w")
    assert_allclose(weighted.bse, sandwich.bse, rtol=1e-6)
    clustered = mixed_model(DATA, ONE).fit(cov_type="cluster", cov_kwds={"groups": "person"})
    assert_allclose(clustered.bse, sandwich.bse * np.sqrt(60 / 59), rtol=1e-6)


def test_an_offset_is_a_coefficient_held_at_one():
    plain, shifted = fit_mixed(DATA, ONE), fit_mixed(DATA, ONE, offset="x0")
    assert_allclose(plain.params - shifted.params, [1, 0, 0, 0], atol=1e-6)


def test_an_alternative_that_nobody_chose_drops_out():
    by_bus = TRAVEL.loc[(TRAVEL["alt"] == "bus") & (TRAVEL["chosen"] == 1), "case"]
    data = TRAVEL[~TRAVEL["case"].isin(by_bus)]
    with pytest.warns(mvglm.SeparationWarning, match="nobody chose 'bus'"):
        fit = travel({"ttme": "normal"}, data=data).fit()
    without = travel({"ttme": "normal"}, data=data[data["alt"] != "bus"]).fit()
    assert fit.params["bus ~ Intercept"] == -np.inf
    assert_allclose(fit.params[without.params.index], without.params, rtol=1e-4)
    assert (fit.predict()["bus"] == 0).all()
    with pytest.raises(ModelError, match="'bus ~ Intercept' is infinite"):
        travel({"Intercept": "normal"}, data=data).fit()


def test_an_infinite_spread_is_not_passed_off_as_an_estimate():
    tastes = np.where(np.arange(40) % 3, 1e4, -1e4)[:, None]
    with pytest.warns(mvglm.ConvergenceWarning, match=r"keeps rising.*sd\[x0\]"):
        fit = fit_mixed(panel_of(tastes, 5, np.random.default_rng(0)), ONE)
    assert not fit.converged
    assert "NOT CONVERGED" in str(fit.summary())


def test_a_saved_fit_is_the_same_fit(two, tmp_path):
    two.save(tmp_path / "fit", data=True)
    for restored in (mvglm.load(tmp_path / "fit"), pickle.loads(pickle.dumps(two))):
        assert str(restored.summary()) == str(two.summary())
        assert_allclose(restored.predict(), two.predict(), atol=1e-12)
        assert_allclose(restored.posterior_means(), two.posterior_means(), atol=1e-5)


def test_memory_does_not_grow_with_people_times_draws():
    model = mixed_model(panel([1, 1], 300, 10), TWO, draws=2048)
    tracemalloc.start()
    model.hessian([1, 1, 0.5, 0.5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 300 * 10 * 3 * 2048 * 8


def test_progress_is_shown_and_an_interrupt_leaves_the_model_usable(monkeypatch, two):
    screen, bars, calls, sums = io.StringIO(), [], [], MixedKernel.sums

    def at_once(steps, description, show):
        bars.append(tqdm.tqdm(steps, description, file=screen, mininterval=0, disable=False))
        return bars[-1]

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return sums(*arguments)

    monkeypatch.setattr("mvglm.choice.mixed.specification.progress_bar", at_once)
    monkeypatch.setattr(MixedKernel, "sums", interrupted)
    model = mixed_model(DATA, TWO)
    with pytest.raises(KeyboardInterrupt):
        model.fit()
    assert "points a person" in screen.getvalue()
    assert bars[0].disable  # as tqdm marks a closed bar
    assert_array_equal(model.fit().params, two.params)


@pytest.mark.parametrize(
    ("random", "options", "message"),
    [
        (None, {}, "random= must be a dict"),
        ({"x0": "ln"}, {}, "Did you mean 'lognormal'"),
        ({"price": "normal"}, {}, "'price', which is no coefficient"),
        (TWO, {"correlated": True}, "needs two or more normal"),
        (TWO, {"correlated": ["x0", "x1"]}, "correlated= names 'x1'"),
        (TWO, {"correlated": "yes"}, "must be True, False or a list"),
        (ONE, {"draws": 2}, "draws=2 must be"),
        (ONE, {"rng": "a"}, "must be a seed"),
        (ONE, {"panel": "alt"}, "panel='alt' differs within"),
        (ONE, {"panel": np.zeros(len(DATA))}, "panel= has one value"),
        (ONE, {"weights": DATA["case"] + 1}, "give each person one weight"),
        ({"x1": "lognormal"}, {}, "favour a negative one.*'negative_lognormal'"),
        ({"x0": "negative_lognormal"}, {}, "favour a positive one"),
        (ONE, {"cov_type": "eim"}, "every sequence of choices"),
    ],
)
def test_refusals(random, options, message):
    with pytest.raises((ModelError, DataError), match=message):
        fit_mixed(DATA, random, **options)


def test_a_cluster_cannot_split_a_person():
    with pytest.raises(DataError, match="must hold whole people"):
        mixed_model(DATA, ONE).fit(cov_type="cluster", cov_kwds={"groups": "case"})


def test_spreads_that_the_design_cannot_identify_are_refused():
    with pytest.raises(ModelError, match=r"cannot identify 'sd\[air ~ Intercept\]'.*panel="):
        travel({"air ~ Intercept": "normal"}, "chosen ~ 1")
    odd = DATA["person"] % 2
    apart = DATA.assign(x0=DATA["x0"] * odd, x1=DATA["x1"] * (1 - odd))
    with pytest.raises(ModelError, match=r"cannot identify 'chol\[x1,x0\]':"):
        mixed_model(apart, {"x0": "normal", "x1": "normal"}, correlated=True)
    with pytest.raises(ModelError, match="'x3' is aliased"):
        mixed_model(DATA.assign(x3=2 * DATA["x0"]), {"x3": "normal"})


def test_an_absurd_start_is_passed_over(two):
    fit = mixed_model(DATA, TWO).fit(start_params=two.params * 0 + 500)
    assert_array_equal(fit.params, two.params)
