"""Predictions for known people, their scores, and the equal-shares log-likelihood."""

import numpy as np
import pandas as pd
import pytest
from latent_designs import by_class, joint, model, survey
from scipy import special, stats
from simulated_panels import fit_mixed, panel

import mvglm

SURVEY = survey(0, tasks=8, log_odds=(0.3, 1.0))
EARLY, LATE = SURVEY[SURVEY["task"] < 6], SURVEY[SURVEY["task"] >= 6]


@pytest.fixture(scope="module")
def fit():
    return model(EARLY, membership="~ z", starts=2).fit()


def test_latent_classes_are_weighted_by_each_persons_posterior(fit):
    posterior = joint(fit.params, EARLY).pipe(lambda p: p.div(p.sum(axis=1), axis=0))
    wanted = (by_class(fit.params, LATE)[0] * posterior.loc[LATE["person"]].to_numpy()).sum(axis=1)
    found = fit.predict(LATE.sample(frac=1, random_state=0), conditional=True)
    assert np.allclose(found.to_numpy().ravel(), wanted)


def test_a_mixed_logit_averages_over_each_persons_posterior():
    data = panel([("normal", 0.5, 1.5), -1.0], 60, 6, ragged=True)
    is_late = (data["case"] % 6 == 5) | (data["case"] % 12 == 2)
    fit = fit_mixed(data[~is_late], {"x0": "normal"})
    b, z = fit.params, np.linspace(-7, 7, 701)
    odds = np.exp(
        np.outer(data["x0"], b["x0"] + b["sd[x0]"] * z) + b["x1"] * data[["x1"]].to_numpy()
    )
    p = pd.DataFrame(odds).pipe(lambda o: o / o.groupby(data["case"]).transform("sum"))
    posterior = p[~is_late & (data["chosen"] == 1)].groupby(data["person"]).prod() * stats.norm.pdf(
        z
    )
    weights = posterior.loc[data["person"][is_late]].to_numpy()
    wanted = (p[is_late] * weights).sum(axis=1) / weights.sum(axis=1)
    found = fit.predict(data[is_late], conditional=True).to_numpy()
    assert np.allclose(found[found > 0], wanted, atol=1e-6)


def test_hit_rate_and_log_loss_are_better_for_known_people(fit):
    chosen = LATE["chosen"].to_numpy().reshape(-1, 3) == 1
    scores = {}
    for conditional in (False, True):
        p = fit.predict(LATE, conditional=conditional).to_numpy()
        scores[conditional] = found = fit.validate(LATE, conditional=conditional)["estimate"]
        assert found["hit_rate"] == pytest.approx(np.mean(p[chosen] == p.max(axis=1)))
        assert found["log_loss"] == pytest.approx(-np.log(p[chosen]).mean())
    assert scores[True]["log_loss"] < scores[False]["log_loss"] - 0.1


def test_ties_share_the_hit(fit):
    assert fit.validate(LATE.assign(x=0.0, price=1.0)).loc["hit_rate", "estimate"] == pytest.approx(
        1 / 3
    )


def test_strangers_get_the_populations_predictions_and_are_named(fit):
    some = LATE.assign(person=LATE["person"].replace({149: 999}))
    with pytest.warns(mvglm.DataWarning, match="no choices by person 999"):
        found = fit.predict(some, conditional=True)
    assert np.allclose(found.loc[999], fit.predict(some).loc[999])
    assert np.allclose(found.loc[0], fit.predict(LATE, conditional=True).loc[0])
    with pytest.raises(mvglm.DataError, match=r"knows none of these people.*'0'"):
        fit.predict(LATE.assign(person=LATE["person"].astype(str)), conditional=True)


def test_without_a_panel_nobody_is_known():
    with pytest.raises(mvglm.ModelError, match="no panel="):
        model(EARLY, panel=None, starts=1).fit().predict(LATE, conditional=True)


def test_the_summary_gives_the_equal_shares_likelihood_and_its_rho_squared():
    data = panel([1.0], 40, 5, alternatives=4, ragged=True).assign(n=lambda d: 1 + d["case"] % 3)
    layout = {"case": "case", "alt": "alt", "freq_weights": "n"}
    fit = mvglm.ConditionalLogit.from_formula("chosen ~ 1", data, **layout, offset="x0").fit()
    sets = data.groupby("case")["n"].agg(["size", "first"])
    equal = -np.log(sets["size"]) @ sets["first"]
    words = " ".join(str(fit.summary()).split())
    assert f"Equal-shares log-lik.: {equal:.3f}" in words
    assert f"Rho² (equal shares): {1 - fit.llf / equal:.4f}" in words
    ranks = data.assign(rank=data.groupby("case")["x0"].rank())
    ranked = mvglm.RankOrderedLogit.from_formula("rank ~ 1", ranks, **layout).fit()
    equal = -special.gammaln(sets["size"] + 1) @ sets["first"]
    assert f"Equal-shares log-lik.: {equal:.3f}" in " ".join(str(ranked.summary()).split())
