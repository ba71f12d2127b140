"""The cross-nested logit, against its generating function and the models that it contains."""

import numpy as np
import pandas as pd
import pytest
from cross_nested import (
    LOGIT,
    NESTS,
    TRUTH,
    WEB,
    WEB_TRUTH,
    exp_utilities,
    generating_function,
    market,
    model_of,
    probabilities,
)
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mvglm

SHARE = "left ~ alpha[b]"
APART = {"left": ["a", "b"], "c": ["c"], "alone": ["d"]}
DATA = market(1200, seed=1)


@pytest.fixture(scope="module")
def fit():
    return model_of(DATA).fit()


@pytest.fixture(scope="module")
def logit():
    return model_of(DATA, None, family=mvglm.ConditionalLogit).fit()


def differences(function, params, step=1e-5):
    """A row for each parameter."""
    moves = step * np.eye(len(params))
    return np.array([(function(params + h) - function(params - h)) / (2 * step) for h in moves])


def textbook_llf(params, nests, frame):
    chosen = frame.pivot(index="case", columns="alt", values="y").to_numpy() == 1
    return np.log(probabilities(params, nests, frame)[chosen]).sum()


SHARED = {k: v for k, v in WEB_TRUTH.items() if "lambda" not in k} | {"lambda": 1.4}


@pytest.mark.parametrize(("nests", "truth"), [(NESTS, TRUTH), (WEB, WEB_TRUTH), (WEB, SHARED)])
def test_the_likelihood_and_its_derivatives_are_the_textbooks(nests, truth):
    frame = market(60, 0, truth, nests, offered=0.7)
    model = model_of(frame, nests, shared_lambda="lambda" in truth)
    assert set(model.exog_names) == set(truth)
    params = pd.Series(truth)[model.exog_names]
    assert model.loglike(params) == pytest.approx(textbook_llf(params, nests, frame), rel=1e-12)
    assert_allclose(model.score(params), differences(model.loglike, params), atol=1e-6)
    assert_allclose(model.hessian(params), differences(model.score, params), atol=1e-5)
    p = probabilities(params, nests, frame)
    slopes = differences(lambda at: probabilities(at, nests, frame), params)
    expected = np.einsum("anj,bnj,nj->ab", slopes, slopes, 1 / np.where(p > 0, p, np.inf))
    assert_allclose(model.information(params), expected, atol=1e-5)


def test_the_fit_is_the_maximum_and_near_the_truth(fit):
    def loss(values):
        return -textbook_llf(dict(zip(TRUTH, values, strict=True)), NESTS, DATA) / 1200

    bounds = [(-2, 2)] * 5 + [(0.2, 0.9)] * 3
    found = optimize.minimize(loss, list(TRUTH.values()), method="SLSQP", bounds=bounds, tol=1e-12)
    assert fit.llf == pytest.approx(-1200 * found.fun, abs=1e-5)
    assert ((fit.params - pd.Series(TRUTH)).abs() < 3 * fit.bse).all()
    text = " ".join(str(fit).split())
    assert (
        f"b belongs {fit.params[SHARE]:.1%} to left, {1 - fit.params[SHARE]:.1%} to right" in text
    )
    assert "Score test against the conditional logit" in text
    assert "LR test against the conditional logit" not in text


def test_without_overlap_it_is_the_nested_logit():
    nested, cross = (
        model_of(DATA, APART, family=one).fit()
        for one in (mvglm.NestedLogit, mvglm.CrossNestedLogit)
    )
    assert cross.params.equals(nested.params)
    assert cross.test_against_logit().pvalue == nested.test_against_logit().pvalue
    with pytest.warns(mvglm.IdentificationWarning, match="'right ~ lambda' is NaN"):
        held = model_of(DATA).fit_constrained({SHARE: 1})
    assert (held.llf, held.n_params) == (pytest.approx(nested.llf), nested.n_params)
    assert_allclose(held.bse[nested.bse.index], nested.bse, rtol=1e-6)


def test_an_allocation_on_the_boundary_is_named_and_has_no_standard_error(tmp_path):
    frame = market(500, 2, TRUTH | {SHARE: 1.0})
    with pytest.warns(mvglm.IdentificationWarning, match="no part of 'b' in 'right'") as caught:
        fit = model_of(frame).fit()
    assert len(caught) == 1
    nested = model_of(frame, APART, family=mvglm.NestedLogit).fit()
    assert (fit.converged, fit.params[SHARE], fit.n_params) == (True, 1, len(TRUTH))
    assert fit.bse[[SHARE, "right ~ lambda"]].isna().all()
    assert np.isnan(fit.params["right ~ lambda"])
    assert_allclose(fit.bse[nested.bse.index], nested.bse, rtol=1e-6)
    assert_allclose(fit.shares(), nested.shares(), rtol=1e-6)
    lower, upper = fit.conf_int(method="profile", labels=SHARE, progress=False).iloc[0]
    assert 0 < lower < upper == 1
    fit.save(tmp_path / "fit")
    assert str(mvglm.load(tmp_path / "fit")) == str(fit)


def test_a_profile_limit_is_where_the_likelihood_ratio_is_critical(fit):
    for limit in fit.conf_int(method="profile", labels=SHARE, progress=False).iloc[0]:
        test = fit.compare_lr_test(fit.model.fit_constrained({SHARE: limit}))
        assert (test.pvalue, test.df) == (pytest.approx(0.05, abs=1e-3), 1)


def test_constraints_may_leave_the_equal_shares_outside_the_range():
    model = model_of(market(1000, 3, WEB_TRUTH, WEB), WEB)
    known = {label: WEB_TRUTH[label] for label in ("p ~ lambda", "q ~ lambda")}
    with pytest.warns(mvglm.IdentificationWarning, match="no part of 'b' in 'q'"):
        fit = model.fit_constrained(known | {"p ~ alpha[b]": 0.9})
    assert fit.params["q ~ alpha[b]"] == 0
    assert np.isnan(fit.bse["q ~ alpha[b]"])
    forced = model.fit_constrained(known | {"p ~ alpha[b]": 1, "p ~ alpha[c]": 0.5})
    assert (forced.params["q ~ alpha[b]"], forced.n_params) == (0, 5)
    for impossible in ("p ~ alpha[b] = 0.7, q ~ alpha[b] = 0.7", "p ~ lambda = -1"):
        with pytest.raises(mvglm.ModelError, match="add up to 1"):
            model.fit_constrained(impossible)


def test_with_lambdas_of_one_the_allocation_has_no_estimate(fit, logit):
    with pytest.warns(mvglm.IdentificationWarning, match=r"do not identify 'left ~ alpha\[b\]'"):
        plain = fit.model.fit_constrained("left ~ lambda = 1, right ~ lambda = 1")
    assert (plain.llf, plain.n_params) == (pytest.approx(logit.llf), logit.n_params)
    with pytest.raises(mvglm.ModelError, match="not identified"):
        fit.compare_lr_test(plain)


def test_the_test_against_the_logit_is_the_score_test_at_equal_shares(fit, logit):
    params = pd.Series(LOGIT | dict(logit.params) | {SHARE: 0.5})
    score = fit.model.score(params).drop(SHARE)
    information = fit.model.information(params).loc[score.index, score.index]
    statistic = score @ np.linalg.solve(information, score)
    assert_allclose(tuple(fit.test_against_logit()), (statistic, stats.chi2.sf(statistic, 2), 2))


def test_likelihood_ratios_that_are_not_chi_squared_are_declined(fit, logit):
    nested = model_of(DATA, APART, family=mvglm.NestedLogit).fit()
    for smaller, reason in ((logit, "test_against_logit"), (nested, "on the boundary")):
        with pytest.raises(mvglm.ModelError, match=reason):
            fit.compare_lr_test(smaller)
        table = mvglm.compare(smaller, fit)
        assert table["lr_pvalue"].isna().all()
        assert reason in " ".join(str(table).split())
    for hypothesis in ("left ~ lambda = 1, right ~ lambda = 1", f"{SHARE} = 1"):
        with pytest.raises(mvglm.ModelError, match="chi-squared"):
            fit.wald_test(hypothesis)
    assert np.isnan(fit.pvalues[SHARE])
    assert fit.model.fit_constrained({SHARE: 0.3}).compare_lr_test(logit).df == 2
    assert fit.compare_lr_test(model_of(DATA, shared_lambda=True).fit()).df == 1


def test_predictions_and_welfare_follow_the_generating_function(fit):
    params, better = fit.params, DATA.assign(x=DATA["x"] + (DATA["alt"] == "b"))
    assert_allclose(fit.predict(better), probabilities(params, NESTS, better), atol=1e-12)

    def gain(at):
        after, before = (
            generating_function(at, NESTS, exp_utilities(at, one)) for one in (better, DATA)
        )
        return np.log(after / before).mean() / -at["w"]

    slopes, found = differences(gain, params), fit.consumer_surplus(better, "w").iloc[0]
    assert found["estimate"] == pytest.approx(gain(params))
    assert found["std_err"] == pytest.approx(np.sqrt(slopes @ fit.cov_params() @ slopes), rel=1e-6)

    def log_shares(factor):
        moved = DATA.assign(x=DATA["x"] * np.where(DATA["alt"] == "b", factor, 1))
        return np.log(probabilities(params, NESTS, moved).mean(axis=0))

    elasticities = (log_shares(1 + 1e-5) - log_shares(1 - 1e-5)) / 2e-5
    assert_allclose(fit.elasticities("x").loc["b"], elasticities, atol=1e-6)


def test_a_new_alternative_takes_the_allocations_of_the_one_it_is_like(fit):
    full = DATA.groupby("case").filter(lambda rows: len(rows) == 4).head(20)
    twin = pd.concat([full, full[full["alt"] == "b"].assign(alt="e")])
    params, y = fit.params, exp_utilities(fit.params, full)
    left, right, share = params[["left ~ lambda", "right ~ lambda", SHARE]]
    total = (y[:, 0] ** (1 / left) + 2 * (share * y[:, 1]) ** (1 / left)) ** left + y[:, 3]
    total += (y[:, 2] ** (1 / right) + 2 * ((1 - share) * y[:, 1]) ** (1 / right)) ** right
    assert_allclose(fit.predict(twin, like={"e": "b"})["d"], y[:, 3] / total)


def test_weights_and_clusters_are_repeated_sets(fit):
    twice = pd.concat([DATA.assign(case=2 * DATA["case"] + i, id=DATA["case"]) for i in (0, 1)])
    clustered = model_of(twice).fit(cov_type="cluster", cov_kwds={"groups": "id"})
    weighted = model_of(DATA.assign(w8=70.0), weights="w8").fit()
    assert_allclose(weighted.params, fit.params, atol=1e-6)
    assert_allclose(clustered.bse, weighted.bse, rtol=1e-3)
    statistics = (one.test_against_logit().statistic for one in (clustered, weighted))
    assert_allclose(*statistics, rtol=0.1)  # that of clusters is centred


def test_an_alternative_that_nobody_chose_has_no_allocation():
    frame = DATA[~DATA["case"].isin(DATA["case"][(DATA["alt"] == "b") & (DATA["y"] == 1)])]
    with pytest.warns(mvglm.SeparationWarning, match="nobody chose 'b'"):
        fit = model_of(frame).fit()
    assert np.isnan(fit.params[SHARE])
    rest = model_of(frame[frame["alt"] != "b"], None, family=mvglm.ConditionalLogit).fit()
    assert fit.llf == pytest.approx(rest.llf)


def test_a_lambda_that_vanishes_is_named_and_leaves_the_test_valid():
    model = model_of(market(300, 4).eval("site = case // 10"))
    with (
        pytest.warns(mvglm.ConvergenceWarning),
        pytest.warns(mvglm.SpecificationWarning, match=r"fit_constrained\({'left ~ lambda': 0.1"),
    ):
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": "site"})
    assert fit.test_against_logit().df_denom == 30 - 2


@pytest.mark.parametrize(
    ("nests", "cause"),
    [
        (NESTS | {"again": ["b", "a"]}, "'left' and 'again' hold the same"),
        (NESTS | {"left": ["a", "b", "a"]}, "repeats 'a'"),
        ({"left": ["a", "b"], "right": ["b", "c"]}, "leaves out 'd'"),
        ({"all": list("abcd")}, "at least two nests"),
        (None, "must be a dict"),
    ],
)
def test_faulty_nests_are_refused(nests, cause):
    with pytest.raises(mvglm.ModelError, match=cause):
        model_of(DATA, nests)


def test_nests_that_the_data_cannot_identify_are_refused():
    with pytest.raises(mvglm.ModelError, match=r"cannot identify .* Add an attribute"):
        model_of(market(200, offered=1), formula="y ~ 1").fit()
    apart = DATA.groupby("case").filter(lambda rows: not {"b", "c"} <= set(rows["alt"]))
    with pytest.raises(mvglm.ModelError, match="no set offers two alternatives of 'right'"):
        model_of(apart).fit()


def test_allocations_in_the_nests_are_refused_and_not_ignored():
    trips = mvglm.datasets.load("travelmode")
    nests = {"fast": {"air": 1, "train": 0.4}, "slow": {"train": 0.6, "bus": 1, "car": 1}}
    with pytest.raises(mvglm.ModelError, match=r"fit_constrained\(\{'fast ~ alpha"):
        mvglm.CrossNestedLogit.from_formula(
            "chosen ~ gc", trips, case="case", alt="alt", nests=nests
        )
