"""ConditionalProbit in sets of more than four, where it simulates."""

import pickle
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probit_data import choices, probit, true_parameters

import mvglm
from mvglm.probit import correlated as correlated_probit
from mvglm.probit import specification as probit_spec

DATA = choices(400, 5, seed=3, offered=0.95)


@pytest.fixture(scope="module")
def fit():
    return probit(DATA).fit(progress=False)


@pytest.fixture
def simulating_four(monkeypatch):
    """Call it to have sets of four simulated, so that there is an exact answer to compare with."""

    def switch():
        for module in (correlated_probit, probit_spec):
            monkeypatch.setattr(module, "MOST_DIMENSIONS", 2)

    return switch


def travel(**options):
    trips = mvglm.datasets.load("travelmode")
    model = probit(trips, "chosen ~ gc + ttme", chooser="~ hinc", ref="air", **options)
    return model.fit(progress=False)


def test_ghk_finds_the_exact_fit_of_travel_mode_within_its_stated_error(simulating_four):
    exact = travel()
    simulating_four()
    for found in (travel(), travel(rng=1), travel(draws=512)):
        stated = found.integration
        assert abs(found.llf - exact.llf) < 3 * stated.llf_error < 0.5
        assert ((found.params - exact.params) / exact.bse).abs().max() < 3 * stated.estimate_error
        assert stated.estimate_error < 0.07
        assert_allclose(found.bse, exact.bse, rtol=0.05)
    assert stated.points == 512


def test_the_stated_error_is_the_spread_over_seeds():
    fit = probit(DATA, draws=32).fit(progress=False)
    models = [probit(DATA, draws=32, rng=seed) for seed in range(1, 26)]
    llfs = [model.loglike(fit.params) for model in models]
    steps = np.array([fit.cov_params() @ model.score(fit.params) / fit.bse for model in models])
    assert np.std(llfs, ddof=1) == pytest.approx(fit.integration.llf_error, rel=0.4)
    assert steps.std(axis=0).max() == pytest.approx(fit.integration.estimate_error, rel=0.4)


def test_eight_alternatives_recover_known_parameters():
    # With a few thousand sets the maximum is often singular, and Wald gaps then mean little.
    fit = probit(choices(8000, 8, offered=0.5)).fit(progress=False)
    gaps = (fit.params - true_parameters(8)) / fit.bse
    assert len(gaps) == 36
    assert gaps.abs().max(skipna=False) < 3.3  # one chance in thirty, over 36 estimates
    assert fit.integration.estimate_error < 0.1
    assert "GHK with scrambled Sobol points" in str(fit)


def test_row_order_changes_nothing_and_the_seed_little(fit):
    shuffled = probit(DATA.sample(frac=1, random_state=0)).fit(progress=False)
    assert_array_equal(shuffled.params, fit.params)
    other = probit(DATA, rng=np.random.default_rng(5)).fit(progress=False)
    assert 0 < ((other.params - fit.params) / fit.bse).abs().max() < 0.25


def test_too_few_draws_are_warned_of():
    # So rough a likelihood may peak anywhere, at a singular covariance too.
    with (
        warnings.catch_warnings(action="ignore", category=mvglm.IdentificationWarning),
        pytest.warns(mvglm.ConvergenceWarning, match="larger draws="),
    ):
        probit(DATA.assign(n=100), draws=8, freq_weights="n").fit(progress=False)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_the_unit_of_sampling_weights_changes_nothing(fit, unit):
    weighted = probit(DATA.assign(w8=unit), weights="w8").fit(progress=False)
    assert_allclose(weighted.params, fit.params, rtol=1e-6)
    assert weighted.llf == pytest.approx(unit * fit.llf)
    assert weighted.integration.estimate_error == pytest.approx(
        fit.integration.estimate_error, 1e-4
    )


def test_predictions_match_choices_made_by_drawing_errors(fit):
    case = DATA[DATA["case"] == DATA.groupby("case").size().idxmax()]
    errors = np.random.default_rng(0).multivariate_normal(
        np.zeros(4), fit.error_covariance(), 10**6, method="cholesky"
    )
    utilities = fit.predict(case, which="linear").to_numpy() + np.c_[np.zeros(10**6), errors]
    alone = fit.predict(case)
    assert_allclose(alone.iloc[0], np.bincount(utilities.argmax(axis=1)) / 10**6, atol=2e-3)
    assert_allclose(fit.predict(DATA[DATA["case"] < 30]).loc[alone.index], alone, atol=1e-12)


def test_marginal_effects_are_slopes_of_the_predictions(fit):
    some = DATA[DATA["case"] < 100]
    above, below = (
        fit.predict(some.assign(x=some["x"] + h * (some["alt"] == "b"))).mean()
        for h in (1e-3, -1e-3)
    )
    effects = fit.get_margeff(variables="x", newdata=some).summary_frame()
    assert_allclose(effects.query("changed == 'b'")["estimate"], (above - below) / 2e-3, atol=3e-4)


def test_a_saved_fit_keeps_its_points(fit):
    again = pickle.loads(pickle.dumps(fit))
    assert again.integration == fit.integration
    assert str(again) == str(fit)
    fixed = probit(DATA, draws=fit.integration.points)
    assert fixed.loglike(fit.params) == pytest.approx(fit.llf, abs=1e-9)


def test_clusters_of_one_set_give_the_sandwich():
    model = probit(DATA, draws=32)
    sandwich = model.fit(cov_type="HC0", progress=False)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": "case"}, progress=False)
    assert_allclose(clustered.bse, sandwich.bse * np.sqrt(400 / 399), rtol=1e-9)


def test_memory_is_far_below_sets_times_draws():
    model, params = probit(DATA, draws=4096), true_parameters(5)
    tracemalloc.start()
    model.score(params)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * 4096 * 8 / 2


def test_progress_is_counted_and_an_interrupt_leaves_the_model_usable(monkeypatch, fit):
    class Bar:
        passes, closed = 0, False

        def __enter__(self):
            return self

        def __exit__(self, *error):
            self.closed = True

        def update(self):
            self.passes += 1
            if self.passes == 3:
                raise KeyboardInterrupt

    bar, model, threads = Bar(), probit(DATA), threading.active_count()
    monkeypatch.setattr(probit_spec, "progress_bar", lambda *_: bar)
    with pytest.raises(KeyboardInterrupt):
        model.fit()
    assert bar.closed
    assert threading.active_count() == threads
    assert_array_equal(model.fit(progress=False).params, fit.params)


def test_a_simulated_singular_maximum_is_reached_and_named():
    angles = 2 * np.pi * np.arange(5) / 5
    data = choices(120, 5, factor=1.5 * np.c_[np.cos(angles), np.sin(angles)])
    with pytest.warns(mvglm.IdentificationWarning) as caught:
        fit = probit(data).fit(progress=False)
    assert "chol[e,e] = 0" in str(caught[0].message)
    assert fit.converged
    model = probit(data, draws=fit.integration.points)
    assert model.loglike(fit.params) == pytest.approx(fit.llf, abs=1e-9)
    score = model.score(fit.params)
    assert score @ fit.cov_params() @ score < 0.02**2  # what is left, in standard errors
