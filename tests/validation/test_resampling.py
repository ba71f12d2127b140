"""The bootstrap and cross-validation."""

import json

import numpy as np
import pandas as pd
import pytest
from choices import LONG, market
from hypothesis import given
from hypothesis import strategies as st
from references import FOLDER
from simulated import LEVELS, by_site, count_columns, long_table, survey
from stored_kinds import fit_of
from validation_designs import scores_of

import mvglm
from mvglm import BaselineCategory, ConditionalLogit, Cumulative, ModelError
from mvglm.inference.resampling import bootstrap_ratios, fold_weights, refit
from mvglm.validation import optimism

R = json.loads((FOLDER / "validation.json").read_bytes())
PEOPLE = survey(120)
each_plan = pytest.mark.parametrize("plan", [{"repeats": 3}, {"folds": 3, "repeats": 1}])


@given(st.integers(0, 999), st.integers(2, 7), st.sampled_from([1, 4, 500]))
def test_folds_share_out_whole_subjects_evenly_in_each_stratum(seed, folds, most):
    rng = np.random.default_rng(seed)
    counts, strata = rng.integers(1, most + 1, 30), rng.integers(3, size=30)
    each = rng.uniform(1, 2, 30)
    held = fold_weights(counts * each, counts, strata, None, folds, rng) / each
    np.testing.assert_allclose(held.sum(axis=0), counts)
    np.testing.assert_allclose(held, held.round(), atol=1e-9)
    for members in (strata == 0, strata == 1, strata == 2, strata >= 0):
        assert np.ptp(held[:, members].sum(axis=1)) < 1 + 1e-6


@given(st.integers(0, 999))
def test_clusters_stay_whole(seed):
    rng = np.random.default_rng(seed)
    clusters, counts = rng.permutation(60) % 12, rng.uniform(0.5, 3, 60)
    held = fold_weights(counts, counts, rng.integers(3, size=60), clusters, 4, rng)
    np.testing.assert_allclose(held.sum(axis=0), counts)
    assert [len(set(clusters[fold > 0])) for fold in held] == [3] * 4
    times = pd.Series(bootstrap_ratios(counts, clusters, rng)).groupby(clusters)
    assert times.nunique().max() == 1
    assert times.first().sum() == pytest.approx(12)


@each_plan
def test_every_layout_of_the_same_subjects_validates_alike(plan):
    by = ["g", "h"]
    first, *others = (
        Cumulative.from_formula(f"{response} ~ g + h", frame, **options).fit().validate(**plan)
        for response, frame, options in (
            ("y", PEOPLE, {}),
            ("y", PEOPLE.sample(frac=1, random_state=0), {}),
            ("y", long_table(PEOPLE, by), {"freq_weights": "count"}),
            (" + ".join(LEVELS), count_columns(PEOPLE, by), {}),
            ("y", PEOPLE.assign(w=7.3), {"weights": "w"}),
        )
    )
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-7)


@each_plan
def test_repeated_sets_validate_as_their_counts_do(plan):
    frame = market("conditional", 60)
    copies = [
        frame[frame["count"] > i].assign(case=lambda d, i=i: d["case"] + 60 * i) for i in (0, 1, 2)
    ]
    counted = ConditionalLogit.from_formula("y ~ price", frame, freq_weights="count", **LONG).fit()
    repeated = ConditionalLogit.from_formula("y ~ price", pd.concat(copies), **LONG).fit()
    np.testing.assert_allclose(counted.validate(**plan), repeated.validate(**plan), atol=1e-7)


@pytest.mark.parametrize(
    ("family", "method"),
    [(Cumulative, "ml"), (BaselineCategory, "firth"), (mvglm.NestedLogit, "ml")],
)
def test_leaving_out_each_cluster_is_fitting_without_it(family, method):
    frame, formula, options = PEOPLE, "y ~ x + z", {}
    if family is mvglm.NestedLogit:
        frame, formula = market("nested", 200).assign(site=lambda d: d["case"]), "y ~ price + time"
        options = LONG | {"nests": {"ab": ["a", "b"], "cde": list("cde")}, "shared_lambda": True}
    frame = frame.assign(site=frame["site"] % 3, w=1.0 + frame["site"] % 4 * (method == "ml"))

    def fit(rows):
        return family.from_formula(formula, rows, weights="w", **options).fit(method=method)

    parts = [(fit(frame[frame["site"] != s]), frame[frame["site"] == s]) for s in range(3)]
    each = [one.validate(rows)["estimate"][:2] for one, rows in parts]
    sizes = [(rows.drop_duplicates("case") if options else rows)["w"].sum() for _, rows in parts]
    found = fit(frame).validate(method="cv", groups="site", repeats=1)["corrected"][:2]
    np.testing.assert_allclose(found, np.average(each, 0, sizes), rtol=1e-6)


def test_a_fits_own_clusters_and_psus_stay_whole():
    model = Cumulative.from_formula("y ~ x", PEOPLE)
    expected = model.fit().validate(groups="site", repeats=3)
    assert "25 clusters (site)" in expected.notes[0]
    surveyed = Cumulative.from_formula("y ~ x", PEOPLE, design=mvglm.SurveyDesign(psu="site"))
    for fit in (by_site(model), surveyed.fit()):
        np.testing.assert_allclose(fit.validate(repeats=3), expected, atol=1e-7)


def test_the_default_seed_is_fixed():
    fit = Cumulative.from_formula("y ~ x", PEOPLE).fit()
    assert fit.validate(repeats=2).equals(fit.validate(repeats=2))
    assert not fit.validate(repeats=2).equals(fit.validate(repeats=2, rng=1))


@pytest.mark.parametrize("kind", ["binary", "ordinal"])
def test_the_bootstrap_agrees_with_rms(kind):
    people = mvglm.datasets.load("health_sim")[:150]
    y = people["health"].cat.codes // (2 if kind == "binary" else 1)
    fit = Cumulative.from_formula("y ~ age + sex + education", people.assign(y=y)).fit()
    table, rms = fit.validate(repeats=150), R[f"{kind}_bootstrap"]
    expected = {"concordance": (np.array(rms["Dxy"]) + 1) / 2, "calibration_slope": rms["Slope"]}
    for name, (apparent, corrected) in (
        expected | ({"rps": rms["B"]} if "B" in rms else {})
    ).items():
        assert table.loc[name, "apparent"] == pytest.approx(apparent, abs=1e-6)
        assert abs(table.loc[name, "corrected"] - corrected) < 3 * table.loc[name, "mc_error"]


@pytest.mark.parametrize("design", ["ordinal", "nominal"])
def test_corrected_scores_are_near_the_true_ones_and_apparent_ones_are_not(design):
    found = scores_of(design, runs=12, resamples=5, population=1000)
    errors = found[:, 1:] - found[:, :1]
    apparent, bootstrap, folds = np.abs(errors.mean(axis=0) / errors.std(axis=0, ddof=1)) * 12**0.5
    assert (apparent > 3).all()
    assert (bootstrap < 3).all()
    assert (folds[:3] < 3).all()


@pytest.mark.parametrize(
    ("family", "rows", "formula", "options", "cause"),
    [
        (BaselineCategory, PEOPLE[:60], "y ~ g", {}, "had infinite estimates"),
        (Cumulative, PEOPLE.assign(y=np.r_[1, np.arange(119) % 2 * 2]), "y ~ x", {}, "lost an out"),
        (
            Cumulative,
            PEOPLE.assign(x=PEOPLE.index == 0, y=(PEOPLE.index + 1) % 3),
            "y ~ x",
            {},
            "level",
        ),
        (Cumulative, PEOPLE, "y ~ x + z", {"nonparallel": True}, "no valid probability"),
    ],
)
def test_refits_without_ordinary_estimates_count_and_are_named(
    family, rows, formula, options, cause
):
    table = family.from_formula(formula, rows, **options).fit().validate(repeats=10)
    assert cause in table.notes[1]
    assert np.isfinite(table[:3]).all(axis=None)


@pytest.mark.parametrize("formula", ["y ~ price", "y ~ 0 + price + I(alt == 'e')"])
def test_an_alternative_that_a_refit_never_sees_chosen_keeps_a_probability(formula):
    frame = market("conditional", 60)
    choosers = frame["case"][(frame["alt"] == "e") & (frame["y"] == 1)]
    choosers = choosers.iloc[frame.groupby("case").size()[choosers].argsort()]
    frame = frame[~frame["case"].isin(choosers.iloc[:-1])]
    table = ConditionalLogit.from_formula(formula, frame, **LONG).fit().validate(folds=3, repeats=1)
    assert table.notes[1].startswith("Of 3 refits, 1 ")
    assert 0 < -table.loc["log_loss", "optimism"] < 1


def test_refits_that_fail_altogether_are_a_warning_and_then_a_refusal(monkeypatch):
    fit, failures = Cumulative.from_formula("y ~ x", PEOPLE).fit(), []

    def failing(*arguments):
        if failures:
            raise failures.pop()
        return refit(*arguments)

    monkeypatch.setattr(optimism, "refit", failing)
    failures += [ModelError()] * 2  # each resample has two tries
    with pytest.warns(mvglm.ConvergenceWarning, match="Of 4 refits, 1 gave no valid"):
        assert np.isfinite(fit.validate(repeats=4)).all(axis=None)
    failures += [ModelError()] * 6
    with pytest.raises(ModelError, match="too unstable"):
        fit.validate(repeats=4)


@each_plan
def test_a_model_without_covariates_has_no_slope_and_ranks_by_chance(plan):
    table = Cumulative.from_formula("y ~ 1", PEOPLE).fit().validate(**plan)
    assert table.loc["concordance", "corrected"] == pytest.approx(0.5)
    assert table.loc["calibration_slope"].isna().all()
    assert "no calibration slope" in table.notes[1]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("gee", {}, "not offered for a fit by GEE"),
        ("random slope", {}, "not offered for random effects"),
        ("posterior", {}, r"use loo\(\)"),
        ("empty cell", {}, "infinite estimates"),
        ("unfinished", {}, "has converged"),
        ("two-way", {}, "Two-way clusters.*groups="),
        ("replicates", {}, "Replicate weights.*groups="),
        ("quasi", {}, "quasi.*groups="),
        ("baseline", {"groups": "h"}, r"2 clusters \(h\), which is too few"),
        ("baseline", {"folds": 241}, "from 2 to 240"),
        ("baseline", {"method": "bootstrap", "folds": 5}, "is for method='cv'"),
        ("baseline", {"method": "boot"}, "Did you mean 'bootstrap'"),
        ("baseline", {"repeats": 0}, "whole number"),
        ("baseline", {"B": 100}, "no option 'B'"),
    ],
)
def test_what_cannot_be_resampled_is_refused(kind, options, message):
    with pytest.raises(ModelError, match=message):
        fit_of(kind)[0].validate(**options)


def test_fits_without_rows_point_to_new_data():
    fit = fit_of("baseline")[0]
    with pytest.raises(ModelError, match="Or pass new data"):
        fit._without_rows().validate()
    with pytest.raises(ModelError, match="pools several"):
        mvglm.pool(
            [fit, BaselineCategory.from_formula("y ~ x * g", survey(240, 1), ref="mild").fit()]
        ).validate()


def test_a_penalised_fit_says_that_its_alpha_is_held():
    model = Cumulative.from_formula("y ~ x + z", PEOPLE)
    assert "the fit's alpha" in str(model.fit_regularized(0.01).validate(repeats=2))
    assert "alpha" not in str(model.fit().validate(repeats=2))


def test_a_penalised_fit_to_wide_noise_is_found_to_predict_nothing():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(60, 100))).add_prefix("x")
    frame = noise.assign(y=rng.integers(3, size=60))
    fit = Cumulative.from_formula("y ~ " + " + ".join(noise), frame).fit_regularized(0.01)
    table = fit.validate(repeats=1)
    assert table.loc["concordance", "apparent"] > 0.95
    assert table.loc["concordance", "corrected"] < 0.65
    assert table.loc["log_loss", "corrected"] > np.log(3)
    assert table.loc["calibration_slope", "corrected"] < 0.5
    assert "no apparent calibration slope" in str(table)
    bootstrapped = fit.validate(method="bootstrap", repeats=2)
    assert "only part of the optimism" in " ".join(str(bootstrapped).split())


@pytest.mark.parametrize("family", [BaselineCategory, mvglm.Stereotype])
def test_a_sparse_design_validates_as_a_dense_one(family, monkeypatch):
    rng, rows = np.random.default_rng(0), np.arange(40 * 9)
    y = np.where(rows < 120, rows // 40, rng.choice(3, len(rows), p=[0.5, 0.3, 0.2]))
    frame = pd.DataFrame({"y": y, "x": rng.normal(y), "g": rows % 40})
    tables = []
    for many in (40, 1000):
        monkeypatch.setattr("mvglm.data.design._MANY_COLUMNS", many)
        fit = family.from_formula("y ~ x + C(g)", frame).fit()
        assert fit._spec.designs[0].is_sparse == (many == 40)
        tables.append(fit.validate(repeats=2))
    assert "one more subject" in " ".join(str(tables[0]).split())
    np.testing.assert_allclose(*tables, rtol=1e-5)
