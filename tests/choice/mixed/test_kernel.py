"""The mixed logit's integrals and their derivatives, against a plain product quadrature."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulated_panels import PlainMixedLogit, fit_mixed, mixed_model, panel

from mvglm.choice.mixed.ridge import Ridge

KINDS = ["normal", "lognormal", "negative_lognormal", "uniform", "triangular"]
SMALL = panel([0.5, -0.5, 0.3], people=5, sets=4, alternatives=4, ragged=True)
quick = settings(max_examples=5)
locations = st.lists(st.floats(-1, 0.7), min_size=3, max_size=3)


def gradient(function, at, step=1e-4):
    moves = step * np.eye(len(at))
    return np.array([function(at + move) - function(at - move) for move in moves]) / (2 * step)


@pytest.mark.parametrize("kind", KINDS)
@quick
@given(locations, st.floats(0.05, 1.2))
def test_one_coefficient_has_the_exact_value_and_derivatives(kind, location, spread):
    params, model = np.array([*location, spread]), mixed_model(SMALL, {"x1": kind}, draws=1024)
    plain = PlainMixedLogit(SMALL, {"x1": kind}, nodes=200)
    assert_allclose(model.loglike(params), plain.loglike(params), atol=1e-5)
    assert_allclose(model.score(params), gradient(plain.loglike, params), atol=1e-4)
    assert_allclose(model.hessian(params), gradient(model.score, params), atol=1e-3)


@quick
@given(st.sampled_from(KINDS), st.sampled_from(KINDS), locations, st.floats(-0.6, 0.6))
def test_two_coefficients_have_the_value_and_derivatives(first, second, location, shared):
    random = {"x0": first, "x2": second}
    correlated = first.endswith("normal") and second.endswith("normal")
    params = np.array([*location, 0.8, *[shared] * correlated, 0.5])
    model = mixed_model(SMALL, random, correlated=correlated, draws=8192)
    plain = PlainMixedLogit(SMALL, random, nodes=30)
    assert_allclose(model.loglike(params), plain.loglike(params), atol=5e-3)
    assert_allclose(model.score(params), gradient(plain.loglike, params), atol=5e-3)
    curvature = gradient(lambda at: gradient(plain.loglike, at), params)
    assert_allclose(model.hessian(params), curvature, atol=2e-3 * np.abs(curvature).max())


@pytest.mark.parametrize("last", [0.7, 0.0], ids=["full rank", "singular"])
@pytest.mark.parametrize("kind", ["normal", "lognormal"])
def test_few_points_give_the_information_of_correlated_tastes_that_choices_pin_down(kind, last):
    data = panel([(kind, 0.3, 1), ("normal", -1, 2), 0.5], people=4, sets=20)
    random, params = {"x0": kind, "x1": "normal"}, np.array([0.3, -1, 0.5, 0.8, 1.8, last])
    model = mixed_model(data, random, correlated=True, draws=512)
    plain, move = PlainMixedLogit(data, random, nodes=80), np.random.default_rng(0).normal(size=6)
    after, before = (gradient(plain.loglike, params + step * move) for step in (1e-3, -1e-3))
    assert_allclose(model.score(params), (after + before) / 2, atol=0.02)
    change = (after - before) / 2e-3
    assert_allclose(model.hessian(params) @ move, change, atol=0.01 * np.abs(change).max())


def test_the_stated_error_holds_where_a_lognormal_bends_the_posterior():
    # Nearly collinear columns leave a thin curve of tastes that suit a person's choices.
    data = panel([("normal", 2, 4), ("negative_lognormal", 1, 1)], people=40, sets=12)
    data["x1"] = data["x0"] + 0.1 * data["x1"]
    random, params = {"x0": "normal", "x1": "negative_lognormal"}, np.array([2, 1, 4, 0.5, 1.0])
    exact = PlainMixedLogit(data, random, nodes=150).loglike(params)
    errors, stated = [], []
    for seed in range(10):
        model = mixed_model(data, random, correlated=True, draws=256, rng=seed)
        sums = model._spec.problem.sums(model._spec.parameters.working(params), 0)
        errors.append(sums.llf - exact)
        stated.append(sums.llf_noise)
    error = np.sqrt(np.mean(np.square(errors)))
    assert error < 0.06
    assert 0.5 < error / np.sqrt(np.median(stated)) < 2


def test_a_ridge_has_the_volume_and_slopes_of_its_map():
    rng = np.random.default_rng(0)

    def anywhere(start):
        root = np.triu(rng.normal(size=(1, 3, 3)), 1) + np.diag(rng.uniform(0.5, 2, 3))
        return start + rng.normal(size=(3, 1)) * [[1], [1], [0]], root

    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    ridge = Ridge.traced(*anywhere(np.zeros((1, 3, 1))), axes, anywhere)
    for v in (-9, -5.5, -2, 0.3, 4, 5.9, 7):
        x, pull = np.r_[v, rng.normal(size=2)], rng.normal(size=3)
        jacobian = gradient(lambda at: ridge.z(at[None, :, None])[0].ravel(), x)
        stretch = gradient(lambda at: ridge.z(at[None, :, None])[1].item(), x)
        assert_allclose(ridge.z(x[None, :, None])[1], np.linalg.slogdet(jacobian)[1], atol=1e-4)
        slopes = ridge.slopes(x[None, :, None], pull[None, :, None]).ravel()
        assert_allclose(slopes, jacobian @ pull + stretch, atol=1e-4)


@pytest.fixture(scope="module")
def three():
    """A default fit with three kinds of coefficient, and the quadrature of its likelihood."""
    terms = [("normal", 1, 1), ("negative_lognormal", 0, 0.8), ("triangular", 0.5, 2)]
    data, random = panel(terms, 30, 8), {f"x{j}": t[0] for j, t in enumerate(terms)}
    return fit_mixed(data, random, cov_type="HC0"), PlainMixedLogit(data, random, nodes=24)


def test_the_default_fit_is_the_exact_maximum_and_its_sandwich_is_by_person(three):
    fit, plain = three
    params = fit.params.to_numpy()
    assert (params[3:] > 0.3).all()
    assert abs(fit.llf - plain.loglike(params)) < 0.05
    influence = np.linalg.solve(fit.model.hessian(params), gradient(plain.by_person, params))
    assert np.abs(influence.sum(axis=1) / fit.bse).max() < 0.03
    assert_allclose(fit.bse, np.linalg.norm(influence, axis=1), rtol=0.02)


def test_posterior_moments_follow_bayes_rule(three):
    fit, plain = three
    means, deviations = plain.posterior(fit.params.to_numpy())
    assert fit.posterior_means().index.equals(pd.RangeIndex(30, name="person"))
    assert_allclose(fit.posterior_means(), means, atol=0.01)
    assert_allclose(fit.posterior_sds(), deviations, atol=0.01)


def test_predictions_average_over_the_population(three):
    fit, plain = three
    expected = plain.probabilities(fit.params.to_numpy())
    assert_allclose(fit.predict(), expected, atol=2e-3)
    assert_allclose(fit.predict().sum(axis=1), 1, atol=1e-12)


def test_the_stated_error_is_the_spread_between_seeds():
    data = panel([("normal", 1, 1.5)] * 3, 50, 6)
    random = dict.fromkeys(["x0", "x1", "x2"], "normal")
    fits = [fit_mixed(data, random, draws=128, rng=seed) for seed in range(10)]
    stated = [(fit.integration.llf_error, fit.integration.estimate_error) for fit in fits]
    moves = np.std([fit.params for fit in fits], axis=0, ddof=1) / fits[0].bse
    seen = np.std([fit.llf for fit in fits], ddof=1), moves.max()
    ratios = np.mean(stated, axis=0) / seen
    assert ((ratios > 0.5) & (ratios < 2)).all()


def test_a_long_panel_does_not_underflow():
    data = panel([("normal", 0.5, 0.5), -0.5], people=4, sets=1200)
    params = np.array([0.5, -0.5, 0.5])
    plain = PlainMixedLogit(data, {"x0": "normal"}, nodes=300)
    assert plain.by_person(params).min() < -745  # whose exponential is zero in double precision
    found = mixed_model(data, {"x0": "normal"}, draws=128).loglike(params)
    assert_allclose(found, plain.loglike(params), atol=1e-3)
