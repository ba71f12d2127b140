"""The scores of new data, against their definitions and R."""

import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from choices import LONG, market, travel_fit, trips
from hypothesis import given
from hypothesis import strategies as st
from references import FOLDER
from simulated import LEVELS, count_columns, every_family, long_table, survey
from sklearn import metrics
from stored_kinds import fit_of, reopened

import mvglm
from mvglm import BaselineCategory, ConditionalLogit, Cumulative, DataError, ModelError

R = json.loads((FOLDER / "validation.json").read_bytes())
SEEN, OTHERS = survey(150), survey(120, seed=1)


def scores(fit, newdata, **options):
    return fit.validate(newdata, **options)["estimate"]


def c_index(score, higher, weights):
    """Over the pairs that ``higher`` (n, n) marks."""
    pairs, score = higher * np.outer(weights, weights), score.round(9)
    return (pairs * (1 + np.sign(score[:, None] - score))).sum() / (2 * pairs.sum())


@given(st.integers(0, 999), st.integers(2, 7), st.booleans())
def test_weighted_scores_with_ties_follow_their_definitions(seed, count, ordinal):
    rng = np.random.default_rng(seed)
    y, w = np.arange(90) % count, rng.uniform(0.2, 3, 90)
    frame = pd.DataFrame({"y": y, "x": (y / 3 + rng.normal(size=90)).round(), "w": w})
    family = Cumulative if ordinal else BaselineCategory
    fit = family.from_formula("y ~ x", frame, weights="w").fit()
    frame["x"] = (y / 3 + rng.normal(size=90)).round()
    p, happened = fit.predict(frame).to_numpy(), np.eye(count)[y]
    if ordinal:
        squares = (np.cumsum(p - happened, axis=1) ** 2).sum(axis=1) / (count - 1)
        c = c_index(p @ np.arange(count), y[:, None] > y, w)
    else:
        squares, pairs = ((p - happened) ** 2).sum(axis=1), permutations(range(count), 2)
        c = np.mean([c_index(p[:, i], np.outer(y == i, y == j), w) for i, j in pairs])
    expected = [metrics.log_loss(y, p, sample_weight=w), np.average(squares, weights=w), c]
    np.testing.assert_allclose(scores(fit, frame)[:3], expected, rtol=1e-9)


def test_the_nominal_concordance_is_scikit_learns_one_against_one():
    fit = BaselineCategory.from_formula("y ~ x + g", SEEN).fit()
    c = metrics.roc_auc_score(OTHERS["y"].cat.codes, fit.predict(OTHERS), multi_class="ovo")
    assert scores(fit, OTHERS)["concordance"] == pytest.approx(c)


def test_the_slope_and_harrells_c_are_those_of_rms():
    wine = mvglm.datasets.load("wine")
    seen = wine["judge"].astype(int) <= 5
    fit = Cumulative.from_formula("rating ~ temperature + contact", wine[seen]).fit()
    found = scores(fit, wine[~seen])
    assert found["calibration_slope"] == pytest.approx(R["new_data"]["slope"], rel=1e-5)
    assert found["concordance"] == pytest.approx(R["new_data"]["c"])


@pytest.mark.filterwarnings("ignore:No observation")
@pytest.mark.parametrize("absent", [None, "none", "mild", "severe"])
@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.parametrize("family", [Cumulative, mvglm.ContinuationRatio])
def test_the_slope_is_that_of_a_fit_to_the_linear_predictor(family, link, absent):
    fit = family.from_formula("y ~ x + z", SEEN, link=link).fit()
    others = OTHERS.assign(eta=OTHERS[["x", "z"]] @ fit.params[["x", "z"]])[OTHERS["y"] != absent]
    slope = family.from_formula("y ~ eta", others, link=link).fit().params["eta"]
    assert scores(fit, others)["calibration_slope"] == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("absent", [None, "mild", "severe"])
def test_a_nominal_fit_and_the_same_choice_fit_have_the_same_scores(absent):
    def as_sets(frame):
        rows = frame.reset_index(names="case").merge(pd.DataFrame({"alt": LEVELS}), how="cross")
        return rows.assign(chosen=rows["alt"] == rows["y"].astype(str))

    nominal = BaselineCategory.from_formula("y ~ x + z", SEEN).fit()
    choice = ConditionalLogit.from_formula("chosen ~ 1", as_sets(SEEN), chooser="~ x + z", **LONG)
    others = OTHERS[OTHERS["y"] != absent]
    found = scores(choice.fit(), as_sets(others)).drop("hit_rate")
    np.testing.assert_allclose(found, scores(nominal, others), 1e-6)


def test_a_choice_slope_is_that_of_a_fit_to_the_utilities():
    fit = ConditionalLogit.from_formula("y ~ price + time", market("conditional"), **LONG).fit()
    others = market("conditional", seed=1)
    others["v"] = others[["price", "time"]] @ fit.params[["price", "time"]]
    slope = ConditionalLogit.from_formula("y ~ v", others, **LONG).fit().params["v"]
    assert scores(fit, others)["calibration_slope"] == pytest.approx(slope, rel=1e-6)


@every_family
def test_a_fits_own_data_give_its_likelihood_and_a_slope_of_one_in_any_layout(family):
    table, columns = long_table(SEEN, ["g", "h"]), count_columns(SEEN, ["g", "h"])
    for formula, frame, options in (
        ("y ~ g + h", SEEN, {}),
        ("y ~ g + h", table, {"freq_weights": "count"}),
        (" + ".join(LEVELS) + " ~ g + h", columns, {}),
    ):
        fit = family.from_formula(formula, frame, **options).fit()
        found = scores(fit, frame)[["log_loss", "calibration_slope"]]
        np.testing.assert_allclose(found, [-fit.llf / 150, 1])


@pytest.mark.parametrize("kind", ["gaps", "gee", "posterior", "ranked", "ordered, weights"])
def test_a_fit_saved_without_rows_scores_new_data(kind, tmp_path):
    fit, frame = fit_of(kind)
    found = scores(reopened(fit, tmp_path), frame)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found, scores(fit, frame))


def test_an_outcome_of_probability_zero_is_named():
    with pytest.warns(mvglm.DataWarning):
        fit = Cumulative.from_formula("y ~ x", SEEN[SEEN["y"] != "mild"]).fit()
    table = fit.validate(OTHERS)
    assert table.loc["log_loss", "estimate"] == np.inf
    assert f"{(OTHERS['y'] == 'mild').sum()} subjects ('mild')" in table.notes[0]
    assert np.isfinite(table.loc[["rps", "concordance"], "estimate"]).all()


def test_incomplete_rows_and_sets_are_left_out_and_counted():
    fit, gaps = Cumulative.from_formula("y ~ x", SEEN).fit(), OTHERS.copy()
    gaps.loc[0, "x"] = gaps.loc[1, "y"] = np.nan
    assert fit.validate(gaps).notes[0] == "Left out: 2 rows with missing values."
    np.testing.assert_allclose(scores(fit, gaps), scores(fit, OTHERS[2:]))
    fit, gaps = travel_fit(), trips().astype({"gc": float, "chosen": float})
    gaps.loc[0, "gc"] = gaps.loc[5, "chosen"] = np.nan
    assert fit.validate(gaps).notes[0] == "Left out: 2 sets with missing values."
    np.testing.assert_allclose(scores(fit, gaps), scores(fit, trips()[8:]))


def test_the_options_of_predict_apply_to_new_data():
    fit = Cumulative.from_formula("y ~ x", SEEN, offset=SEEN["z"].to_numpy()).fit()
    assert scores(fit, SEEN, offset="z")["log_loss"] == pytest.approx(-fit.llf / 150)
    fit, renamed = travel_fit(), trips().astype({"alt": str}).replace("bus", "coach")
    np.testing.assert_allclose(scores(fit, renamed, like={"coach": "bus"}), scores(fit, trips()))


def test_alternatives_that_are_ids_are_scored_as_one_outcome():
    frame = market("conditional", 80).assign(alt=lambda rows: np.arange(len(rows)))
    fit = ConditionalLogit.from_formula("y ~ 0 + price", frame, **LONG).fit()
    p = fit.predict().to_numpy()[frame["case"], frame["alt"]]
    assert scores(fit, frame)["concordance"] == pytest.approx(metrics.roc_auc_score(frame["y"], p))


@pytest.mark.parametrize(
    ("newdata", "options", "error", "message"),
    [
        (OTHERS.drop(columns="y"), {}, DataError, "lack the response 'y'"),
        (OTHERS.drop(columns="site"), {}, DataError, "lack the column 'site', which weights"),
        (OTHERS.assign(y="grave"), {}, DataError, "'grave', which is none of the fit's categories"),
        (OTHERS.assign(site=0), {}, DataError, "Every count or weight"),
        (OTHERS, {"folds": 5}, ModelError, "folds= is for resampling"),
        (OTHERS, {"like": {}}, ModelError, "no option 'like'"),
        ("cv", {}, ModelError, "Pass method='cv'"),
    ],
)
def test_new_data_that_cannot_be_scored_are_refused(newdata, options, error, message):
    fit = Cumulative.from_formula("y ~ x", SEEN, freq_weights="site").fit()
    with pytest.raises(error, match=message):
        fit.validate(newdata, **options)
