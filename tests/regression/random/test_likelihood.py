"""The integrals equal sums over a fine grid, and their derivatives equal differences."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from grouped import CUTS, draw, effects, grouped, layout, probabilities
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative
from mvglm.regression.random import nested

seeds = st.integers(0, 2**32 - 1)
GRID = np.arange(-7, 7.01, 0.2)
SHARES = stats.norm.pdf(GRID) * 0.2
LINE = np.arange(-14, 14.01, 0.05)
ORDINAL = [
    *product([Cumulative, ContinuationRatio], ["logit", "probit", "cloglog", "loglog", "cauchit"]),
    (AdjacentCategory, "logit"),
]


def model_of(family, link, formula, frame, **options):
    options |= {} if link == "logit" else {"link": link}
    return family.from_formula(formula, frame, **options)


def on_grid(family, link, eta, shifts, y):
    """P(Y = y) of each row (n, nodes), for predictors (n, q) and shifts (n, nodes, 1 or q)."""
    moved = eta[:, None] + shifts
    with np.errstate(over="ignore"):
        p = probabilities(family, moved.reshape(-1, moved.shape[-1]), link)
    return p.reshape(*moved.shape[:2], -1)[np.arange(len(y)), :, np.asarray(y) - 1]


def by_group(p, codes):
    return pd.DataFrame(p).groupby(np.asarray(codes)).prod().to_numpy()


def plane(sd, other, corr):
    """Nodes (2, K) of a bivariate normal, and their shares."""
    a, b = (axis.ravel() for axis in np.meshgrid(GRID, GRID))
    nodes = np.array([sd * a, other * (corr * a + np.sqrt(1 - corr**2) * b)])
    return nodes, np.outer(SHARES, SHARES).ravel()


def assert_derivatives(model, params, tolerance=1e-5):
    steps = 1e-4 * np.eye(len(params))
    score = [(model.loglike(params + h) - model.loglike(params - h)) / 2e-4 for h in steps]
    hessian = [(model.score(params + h) - model.score(params - h)) / 2e-4 for h in steps]
    assert_allclose(model.score(params), score, rtol=tolerance, atol=tolerance)
    assert_allclose(model.hessian(params), hessian, rtol=10 * tolerance, atol=10 * tolerance)


@pytest.mark.parametrize(("family", "link"), ORDINAL)
@given(seed=seeds)
def test_an_intercept_with_counts_an_offset_and_free_slopes(family, link, seed):
    rng = np.random.default_rng(seed)
    frame = layout(rng, 8, 4).assign(y=np.arange(32) % 3 + 1, n=rng.integers(1, 3, 32))
    options = {"freq_weights": "n", "offset": "x", "nonparallel": ["arm"]}
    model = model_of(family, link, "y ~ week + arm + (1 | id)", frame, **options)
    week, sd, arm = rng.normal(), rng.uniform(0.1, 1.2), rng.uniform(-0.4, 0.4, 2)
    params = np.r_[-1, 1, week, arm, sd]
    eta = (
        [-1, 1]
        + (week * frame[["week"]].to_numpy() + frame[["x"]].to_numpy())
        + np.outer(frame["arm"], arm)
    )
    p = on_grid(family, link, eta, sd * LINE[:, None], frame["y"]) ** frame[["n"]].to_numpy()
    assert model.loglike(params) == pytest.approx(
        np.log(by_group(p, frame["id"]) @ stats.norm.pdf(LINE) * 0.05).sum(), abs=1e-5
    )


@pytest.mark.parametrize(("family", "link"), ORDINAL)
def test_a_correlated_slope(family, link):
    frame = grouped(np.random.default_rng(0), 8, 5, family, id=1.0)
    model = model_of(family, link, "y ~ x + (1 + week | id)", frame)
    params, (nodes, shares) = np.r_[CUTS, 0.3, 0.6, 0.8, -0.4], plane(0.6, 0.8, -0.4)
    shifts = nodes[0] + np.outer(frame["week"], nodes[1])
    p = on_grid(family, link, CUTS + 0.3 * frame[["x"]].to_numpy(), shifts[..., None], frame["y"])
    assert model.loglike(params) == pytest.approx(
        np.log(by_group(p, frame["id"]) @ shares).sum(), abs=1e-4
    )
    assert_derivatives(model, params, 1e-3 if link == "cauchit" else 1e-5)


@given(seed=seeds, corr=st.floats(-0.95, 0.95))
def test_a_nominal_model_has_correlated_effects_in_its_equations(seed, corr):
    frame = layout(np.random.default_rng(seed), 6, 4).assign(y=np.arange(24) // 2 % 3 + 1)
    model, (nodes, shares) = (
        BaselineCategory.from_formula("y ~ x + (1 | id)", frame),
        plane(0.7, 1.3, corr),
    )
    params = np.r_[0.2, 0.5, -0.1, -0.3, 0.7, 1.3, corr]
    p = on_grid(
        BaselineCategory,
        "logit",
        np.outer(frame["x"], [0.5, -0.3]) + np.array([0.2, -0.1]),
        nodes.T,
        frame["y"],
    )
    assert model.loglike(params) == pytest.approx(
        np.log(by_group(p, frame["id"]) @ shares).sum(), abs=1e-6
    )


def test_three_nested_levels():
    frame = grouped(np.random.default_rng(1), 4, 12, id=1.0, room=1.0).assign(
        pair=np.arange(48) // 2
    )
    model = Cumulative.from_formula("y ~ x + (1 | pair) + (1 | id) + (1 | room)", frame)
    params, (grid, weights) = np.r_[CUTS, 0.3, 0.5, 0.9, 0.7], special.roots_hermitenorm(25)
    shifts, weights = (
        0.9 * grid[:, None, None] + 0.7 * grid[:, None] + 0.5 * grid,
        weights / weights.sum(),
    )
    p = on_grid(
        Cumulative, "logit", CUTS + 0.3 * frame[["x"]].to_numpy(), shifts.reshape(-1, 1), frame["y"]
    )
    for size in (2, 2, 3):  # rows in a pair, pairs in a room, rooms in a group
        p = p.reshape(-1, size, p.shape[1] // 25, 25).prod(axis=1) @ weights
    assert model.loglike(params) == pytest.approx(np.log(p).sum(), abs=1e-6)
    assert_derivatives(model, params)


@pytest.mark.parametrize(
    ("family", "random", "spreads"),
    [
        (BaselineCategory, "(1 | id)", [0.8, 1.1, 0.3]),
        (Cumulative, "(1 + x | id) + (1 | room)", [0.8, 0.5, 0.3, 0.6]),
        (AdjacentCategory, "(1 + x || id)", [0.5, 0.3]),
        (Cumulative, "(1 + x | id) + (1 | item)", [0.8, 0.5, 0.3, 0.6]),
        (ContinuationRatio, "(1 | id) + (1 | item) + (1 | room)", [0.8, 0.5, 0.6]),
        (BaselineCategory, "(1 | id) + (1 | item)", [0.8, 0.6, 0.3, 0.5, 0.7, -0.2]),
    ],
)
def test_derivatives(family, random, spreads):
    frame = grouped(np.random.default_rng(2), 7, 6, family, id=1.0, room=0.5)
    model = family.from_formula(f"y ~ x + {random}", frame)
    linear = [0.2, 0.4, -0.1, 0.3] if family is BaselineCategory else [*CUTS, 0.3]
    # The correction of crossed groups has few nodes, so its score is its slope only so far.
    assert_derivatives(model, np.r_[linear, spreads], 1e-3 if "item" in random else 1e-5)


def test_a_large_group_is_taken_in_pieces(monkeypatch):
    frame = grouped(np.random.default_rng(3), 5, 60, id=1.0, room=0.5)
    model = Cumulative.from_formula("y ~ x + (1 | id/room)", frame)
    params = np.r_[CUTS, 0.1, 1.0, 0.5]
    whole = model.hessian(params)
    monkeypatch.setattr(nested, "_AT_ONCE", 2**13)
    monkeypatch.setattr(nested, "_MOST_KEPT", 0)
    assert_allclose(model.hessian(params), whole, rtol=1e-7)


def test_the_rule_is_refined_until_its_error_is_small():
    frame = grouped(np.random.default_rng(4), 150, 2, id=4.0)
    fit = Cumulative.from_formula("y ~ x + (1 | id)", frame).fit()

    def exact(params):
        eta = params[:3] + params[3] * frame[["x"]].to_numpy()
        p = on_grid(Cumulative, "logit", eta, params[4] * LINE[:, None], frame["y"])
        return np.log(by_group(p, frame["id"]) @ stats.norm.pdf(LINE) * 0.05).sum()

    params = fit.params.to_numpy()
    step = fit.cov_params() @ optimize.approx_fprime(params, exact, 1e-7)
    assert fit.integration.points > 11
    assert np.abs(step / fit.bse).max() < 1e-3
    assert fit.llf == pytest.approx(exact(params), abs=1e-3)
    assert fit.integration.estimate_error < 1e-3


@pytest.mark.filterwarnings("ignore:With this approximation")
@pytest.mark.parametrize(("n_blocks", "people", "sds"), [(150, 2, (1.5, 1.5)), (30, 10, (2, 0.7))])
def test_the_stated_error_of_crossed_groups_is_of_the_true_size(n_blocks, people, sds):
    """In blocks of a few people by two items, the exact integral has three dimensions."""
    rng, rows = np.random.default_rng(5), np.arange(n_blocks * people * 2)
    frame = pd.DataFrame({"id": rows // 2, "item": rows // (2 * people) * 2 + rows % 2})
    shift = effects(rng, frame["id"], sds[0]) + effects(rng, frame["item"], sds[1])
    frame["y"] = draw(rng, Cumulative, CUTS + shift[:, None])
    grid, weights = special.roots_hermitenorm(24)
    weights = weights / weights.sum()

    def exact(params):
        shifts = (params[3] * grid[:, None] + params[4] * grid).reshape(-1, 1)
        p = on_grid(Cumulative, "logit", np.tile(params[:3], (len(rows), 1)), shifts, frame["y"])
        first, second = p.reshape(n_blocks, people, 2, 24, 24).transpose(2, 0, 1, 3, 4)
        by_items = ((first * weights[:, None]).swapaxes(2, 3) @ second).prod(axis=1)
        return np.log(by_items @ weights @ weights).sum()

    fit = Cumulative.from_formula("y ~ (1 | id) + (1 | item)", frame).fit()
    step = fit.cov_params() @ optimize.approx_fprime(fit.params.to_numpy(), exact, 1e-6)
    true, stated = np.abs(step / fit.bse).max(), fit.integration.estimate_error
    assert 0.8 * true < stated < 6 * true
    assert 0.8 < fit.integration.llf_error / abs(exact(fit.params.to_numpy()) - fit.llf) < 4


def test_a_crossed_term_without_variance_leaves_the_exact_fit():
    """Laplace's approximation alone would be lower by 4, and spoil the test of that term."""
    frame = grouped(np.random.default_rng(2), 200, 3, id=2.0)
    one, both = (
        Cumulative.from_formula(f"y ~ x + (1 | id){more}", frame).fit()
        for more in ("", " + (1 | item)")
    )
    assert both.params["sd[Intercept | item]"] == 0
    assert both.llf == pytest.approx(one.llf, abs=2e-3)
    assert_allclose(both.params[:-1], one.params, atol=1e-3)
    assert_allclose(both.bse[:-1], one.bse, rtol=1e-3)


@pytest.mark.parametrize(("family", "link"), [*ORDINAL, (BaselineCategory, "logit")])
def test_predictions_are_averages_and_their_errors_the_delta_method(family, link):
    frame = grouped(np.random.default_rng(6), 25, 8, family, 0.5, id=1.5, week=2.0)
    nominal, rows = family is BaselineCategory, frame.head(3)
    fit = model_of(family, link, f"y ~ x + (1{'' if nominal else ' + week'} | id)", frame).fit()

    def averaged(params):
        b, x = np.asarray(params), rows[["x"]].to_numpy()
        nodes, shares = plane(*b[-3:-1], np.clip(b[-1], -1, 1))
        if nominal:
            eta, shifts = b[[0, 2]] + x * b[[1, 3]], nodes.T
        else:
            eta, shifts = b[:3] + x * b[3], (nodes[0] + np.outer(rows["week"], nodes[1]))[..., None]
        categories = range(1, eta.shape[1] + 2)
        return np.transpose(
            [on_grid(family, link, eta, shifts, [j] * 3) @ shares for j in categories]
        )

    assert_allclose(fit.predict(rows), averaged(fit.params), atol=2e-6)
    by_hand = fit.delta_method(lambda b: averaged(b).ravel()).summary_frame()["std_err"]
    assert_allclose(fit.get_prediction(rows).summary_frame()["std_err"], by_hand, rtol=1e-3)


def test_predictions_with_four_equations_are_close():
    rng = np.random.default_rng(7)
    frame = layout(rng, 10, 5).assign(y=np.arange(50) // 2 % 5)
    model, sds = BaselineCategory.from_formula("y ~ (1 | id)", frame), [2.0, 1.5, 1.0, 2.5]
    p = model.predict([0.5, 0, -1, 0.3, *sds, *[0] * 6], frame.head(1))
    eta = [0.5, 0, -1, 0.3] + sds * rng.normal(size=(400_000, 4))
    assert_allclose(np.ravel(p), probabilities(BaselineCategory, eta).mean(axis=0), atol=2e-3)
