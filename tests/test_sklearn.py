"""The scikit-learn classifier."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from simulated import FAMILIES, LEVELS, survey
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import mvglm
from mvglm.regression.specification import RegressionSpec
from mvglm.sklearn import GLMClassifier

# The peer's C= is the one spelling of "no penalty" that all supported versions take.
pytestmark = pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")

NAMES = ["baseline", "cumulative", "adjacent", "continuation"]
FRAME = survey()
X, Y = FRAME[["x", "z"]], FRAME["y"]


# Many of scikit-learn's toy data sets are separated, or have more columns than rows.
@pytest.mark.filterwarnings(
    "ignore::mvglm.SeparationWarning", "ignore::mvglm.IdentificationWarning"
)
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("baseline", {"alpha": [0.1, 0.001], "folds": 2, "standardize": True}),
        ("baseline", {"method": "auto"}),
        ("cumulative", {"alpha": 0.01}),
    ],
    ids=["tuned", "unpenalised", "ordinal"],
)
def test_scikit_learns_own_checks(family, options):
    results = check_estimator(GLMClassifier(family, **options), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    if family != "baseline":  # one check gives text labels in no order
        assert "order of the labels" in str(failed.pop("check_classifiers_classes"))
    assert len(results) > 50
    assert not failed


def test_the_baseline_family_is_unpenalised_logistic_regression():
    theirs = LogisticRegression(C=1e12, solver="newton-cg", tol=1e-10).fit(X, Y)
    ours = GLMClassifier(method="auto").fit(X, Y)
    assert list(ours.classes_) == list(theirs.classes_)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert list(ours.predict(X)) == list(theirs.predict(X))


@pytest.mark.parametrize(("name", "family"), [*zip(NAMES, FAMILIES, strict=True)], ids=NAMES)
def test_each_family_is_the_formula_model(name, family):
    classifier, fit = (
        GLMClassifier(name, method="auto").fit(X, Y),
        family.from_formula("y ~ x + z", FRAME).fit(),
    )
    assert (classifier.categories_, list(classifier.classes_)) == (LEVELS, sorted(LEVELS))
    assert_allclose(classifier.predict_proba(X), fit.predict()[sorted(LEVELS)], atol=1e-10)
    assert_allclose(np.c_[classifier.intercept_, classifier.coef_], fit.coef_table())
    assert_allclose(classifier.results_.bse, fit.bse)


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_in_a_pipeline_and_cross_validation(sparse_threshold):
    def scores(classifier):
        steps = (StandardScaler(), ["x", "z"]), (OneHotEncoder(drop="first"), ["g"])
        columns = make_column_transformer(*steps, sparse_threshold=sparse_threshold)
        pipeline = make_pipeline(columns, classifier)
        return cross_val_score(pipeline, FRAME, Y, cv=3, scoring="neg_log_loss")

    theirs = LogisticRegression(C=1e12, solver="newton-cg", tol=1e-10)
    assert_allclose(scores(GLMClassifier(method="auto")), scores(theirs), rtol=1e-6)


def test_a_grid_search_finds_the_ordinal_model_that_made_the_data():
    grid = {"family": ["baseline", "cumulative"]}
    search = GridSearchCV(GLMClassifier(method="auto"), grid, scoring="neg_log_loss").fit(X, Y)
    assert search.best_params_ == {"family": "cumulative"}


def test_whole_weights_count_rows_and_others_are_sampling_weights():
    counts = np.arange(len(Y)) % 3
    rows = np.repeat(np.arange(len(Y)), counts)
    repeated = GLMClassifier(method="auto").fit(X.iloc[rows], Y.iloc[rows])
    assert_allclose(
        GLMClassifier(method="auto").fit(X, Y, counts).results_.bse, repeated.results_.bse
    )
    weighted = GLMClassifier(method="auto").fit(X, Y, counts / 7)
    assert_allclose(weighted.coef_, repeated.coef_)
    assert weighted.results_.cov_type == "HC0"


def test_separated_classes_get_bias_reduced_estimates():
    flowers, species = load_iris(return_X_y=True)
    with pytest.warns(mvglm.SeparationWarning, match="Bias-reduced") as caught:
        classifier = GLMClassifier(method="auto").fit(flowers, species)
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(classifier.coef_, GLMClassifier(method="firth").fit(flowers, species).coef_)
    assert classifier.predict_proba(flowers).min() > 0
    with pytest.warns(mvglm.SeparationWarning, match="infinite"):
        limit = GLMClassifier(method="ml").fit(flowers, species)
    assert (limit.predict_proba(flowers)[:50, 0] == 1).all()


def test_an_aliased_feature_is_left_out():
    doubled = X.assign(twice=2 * X["x"])
    with pytest.warns(mvglm.IdentificationWarning, match="twice"):
        classifier = GLMClassifier(method="auto").fit(doubled, Y)
    assert (classifier.coef_[:, 2] == 0).all()
    assert_allclose(
        classifier.predict_proba(doubled), GLMClassifier(method="auto").fit(X, Y).predict_proba(X)
    )


@pytest.mark.filterwarnings("ignore::mvglm.IdentificationWarning")
@pytest.mark.parametrize("value", [0.0, 1.0, 5.0])
def test_feature_selection_drops_a_constant(value):
    selector = SelectFromModel(GLMClassifier(method="auto"), threshold=1e-9).fit(
        X.assign(c=value), Y
    )
    assert list(selector.get_feature_names_out()) == ["x", "z"]


def test_fitting_leaves_the_warning_filters_alone(monkeypatch):
    """Other threads share them, so they must stay as they are even during the search."""
    maximise, seen = RegressionSpec.maximise, []

    def watched(*args):
        seen.append(list(warnings.filters))
        return maximise(*args)

    monkeypatch.setattr(RegressionSpec, "maximise", watched)
    GLMClassifier(method="auto").fit(X, Y)
    assert seen == [warnings.filters]


def test_loading_the_warning_classes_leaves_the_filters_alone():
    code = "import warnings as w, mvglm; f = w.filters[:]; mvglm.DataWarning; assert w.filters == f"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_polars_enum_gives_the_order():
    y = pl.Series(Y.tolist(), dtype=pl.Enum(LEVELS))
    assert GLMClassifier("cumulative", alpha=0.1).fit(X.to_numpy(), y).categories_ == LEVELS


def test_text_labels_need_an_order():
    text = Y.astype(str).to_numpy()
    with pytest.raises(mvglm.DataError, match="Pass categories="):
        GLMClassifier("cumulative").fit(X, text)
    given = GLMClassifier("cumulative", categories=LEVELS).fit(X, text)
    assert_allclose(given.coef_, GLMClassifier("cumulative").fit(X, Y.cat.codes).coef_)


def test_the_order_of_text_labels_survives_cross_validation():
    """cross_val_predict numbers the labels as they are sorted, before the classifier sees them."""
    text, folds = Y.astype(str).to_numpy(), KFold(3)
    named = GLMClassifier("cumulative", categories=LEVELS, alpha=0.01)
    numbered = GLMClassifier("cumulative", alpha=0.01)
    found, expected = (
        cross_val_predict(classifier, X, y, cv=folds, method="predict_proba")
        for classifier, y in ((named, text), (numbered, Y.cat.codes))
    )
    assert_allclose(found, expected[:, np.argsort(LEVELS)])
    labels = cross_val_predict(named, X, text, cv=folds)
    assert list(labels) == [LEVELS[code] for code in expected.argmax(axis=1)]
    search = GridSearchCV(named, {"alpha": [0.01, 10]}, cv=folds, scoring="neg_log_loss")
    search.fit(X, text)
    assert (search.best_params_, search.best_estimator_.categories_) == ({"alpha": 0.01}, LEVELS)
    assert -search.best_score_ == pytest.approx(log_loss(text, found), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "cumulativ"}, "Did you mean 'cumulative'"),
        ({"link": "probit"}, "only the logit link"),
        ({"method": "newton"}, "method='newton'"),
        ({"method": "ml", "alpha": 0.1}, "method='ml' has no penalty"),
        ({"alpha": -1}, "alpha=-1 must be a positive number"),
        ({"L1_wt": 2}, "L1_wt=2"),
        ({"folds": 1}, "folds=1"),
        ({"categories": LEVELS[1:]}, "'none', which categories= does not list"),
    ],
)
def test_refusal(options, message):
    with pytest.raises(ValueError, match=message):
        GLMClassifier(**options).fit(X, Y)


def test_crossing_curves_give_no_negative_probability():
    classifier = GLMClassifier("cumulative", nonparallel=["x"], method="auto").fit(X, Y)
    with pytest.raises(mvglm.ModelError, match="cross"):
        classifier.predict_proba(pd.DataFrame({"x": [-500.0, 500.0], "z": 0.0}))


# The penalty


@pytest.mark.parametrize(("name", "family"), [*zip(NAMES, FAMILIES, strict=True)], ids=NAMES)
@pytest.mark.parametrize(
    "penalty",
    [
        {"alpha": 0.1},
        {"alpha": 0.05, "L1_wt": 0.5, "grouped": True},
        {"alpha": [0.1, 0.01], "L1_wt": 1, "standardize": False, "folds": 3},
    ],
    ids=["ridge", "grouped", "tuned"],
)
def test_the_penalty_is_that_of_fit_regularized(name, family, penalty):
    features = X * [1, 10]
    classifier = GLMClassifier(name, **penalty).fit(features, Y)
    fit = family(Y, features).fit_regularized(**penalty, rule="near")
    assert classifier.alpha_ == fit.alpha
    assert_allclose(np.c_[classifier.intercept_, classifier.coef_], fit.coef_table())
    assert_allclose(classifier.predict_proba(features), fit.predict()[sorted(LEVELS)])


def test_the_default_is_a_cross_validated_ridge_and_alpha_0_has_no_penalty():
    model = mvglm.BaselineCategory(Y, x := X[["x"]])
    tuned, plain = GLMClassifier().fit(x, Y), GLMClassifier(alpha=0).fit(x, Y)
    assert_allclose(tuned.results_.params, model.fit_regularized(folds=5, rule="near").params)
    assert_allclose(plain.results_.params, model.fit().params)
    assert tuned.alpha_ > plain.alpha_ == 0


def mostly_zero(n, columns):
    rng = np.random.default_rng(0)
    return rng.normal(1, size=(n, columns)) * (rng.uniform(size=(n, columns)) < 0.2)


@pytest.mark.parametrize(("columns", "has_results"), [(10, True), (400, False)])
def test_sparse_features_are_dense_ones(columns, has_results):
    features, y = np.c_[X[:100], mostly_zero(100, columns), np.zeros(100)], Y[:100]
    dense, compressed = (
        GLMClassifier(alpha=0.05, L1_wt=0.5).fit(form(features), y)
        for form in (np.asarray, sparse.csr_array)
    )
    assert hasattr(compressed, "results_") == has_results
    assert_allclose(compressed.coef_, dense.coef_, atol=1e-6)
    found = compressed.predict_proba(sparse.csc_matrix(features))
    assert_allclose(found, dense.predict_proba(features), atol=1e-6)


@pytest.mark.filterwarnings("ignore:No observation of 'y' is 'unseen'")
@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, None),
        ({"L1_wt": 1, "grouped": True, "categories": [*LEVELS, "unseen"]}, None),
        ({"alpha": [1, 0.1, 0.01], "folds": 3}, np.arange(400) % 3),
        ({"family": "cumulative", "link": "cloglog"}, np.arange(400) % 3 / 7),
        ({"family": "adjacent", "nonparallel": ["z"]}, None),
        ({"family": "continuation", "nonparallel": True, "L1_wt": 0.5}, None),
    ],
    ids=["ridge", "unseen", "tuned", "cumulative", "adjacent", "continuation"],
)
def test_many_slopes_get_the_same_fit_without_results(monkeypatch, options, weights):
    features, classifier = X.assign(site=FRAME["site"]), GLMClassifier(**{"alpha": 0.02} | options)
    ordinary = clone(classifier).fit(features, Y, weights)
    monkeypatch.setattr(mvglm.sklearn, "_MOST_SLOPES", 0)
    large = classifier.fit(features, Y, weights)
    assert (hasattr(ordinary, "results_"), hasattr(large, "results_")) == (True, False)
    assert large.alpha_ == ordinary.alpha_
    assert_allclose(large.intercept_, ordinary.intercept_, atol=1e-6)
    assert_allclose(large.coef_, ordinary.coef_, atol=1e-6)
    assert_allclose(large.predict_proba(features), ordinary.predict_proba(features), atol=1e-6)


def wide(return_X_y):
    options = {"n_informative": 10, "n_classes": 3, "n_clusters_per_class": 1, "class_sep": 2}
    return make_classification(90, 120, **options, random_state=1)


@pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")  # of the peer's coming defaults
@pytest.mark.parametrize(("load", "splits"), [(load_iris, 5), (load_wine, 5), (wide, 2)])
def test_the_default_predicts_as_well_as_a_tuned_logistic_regression(load, splits):
    """On these folds. With so few rows, the ratio varies by more than 5% with their seed."""
    tuned = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    folds = StratifiedKFold(splits, shuffle=True, random_state=0)
    ours, theirs = (
        -cross_val_score(one, *load(return_X_y=True), cv=folds, scoring="neg_log_loss").mean()
        for one in (GLMClassifier(), make_pipeline(StandardScaler(), tuned))
    )
    assert ours < 1.05 * theirs


@pytest.mark.parametrize("most_slopes", [0, 1000])
def test_copies_of_a_row_do_not_vouch_for_it(monkeypatch, most_slopes):
    monkeypatch.setattr(mvglm.sklearn, "_MOST_SLOPES", most_slopes)
    rng = np.random.default_rng(0)
    noise, classes = rng.normal(size=(540, 40)), rng.integers(3, size=540)
    noise[:, 0] = 1.7e18 + 86400e9 * rng.integers(8, size=540)  # a date
    weighted = GLMClassifier(standardize=True).fit(noise[:40], classes[:40], np.full(40, 10))
    assert log_loss(classes[40:], weighted.predict_proba(noise[40:])) < 1.15 * np.log(3)


def test_a_class_that_a_level_determines_is_learnt():
    levels = np.arange(120) % 12
    dummies = StandardScaler().fit_transform(np.eye(12)[levels])
    assert GLMClassifier().fit(dummies, levels % 3).predict_proba(dummies).max(axis=1).min() > 0.9


def test_a_large_fit_says_why_it_has_no_results(monkeypatch):
    monkeypatch.setattr(mvglm.sklearn, "_MOST_SLOPES", 0)
    with pytest.raises(AttributeError, match="has only coef_ and intercept_"):
        _ = GLMClassifier(alpha=1).fit(X, Y).results_
