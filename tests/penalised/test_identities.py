"""Penalised fits that must equal other fits."""

import numpy as np
import pandas as pd
import pytest
from choices import LONG, trips
from numpy.testing import assert_allclose
from simulated import LEVELS, count_columns, every_family, every_ordinal, long_table, survey

from mvglm import BaselineCategory, ConditionalLogit, Cumulative

FRAME = survey(200)
FORMULA = "y ~ x + z + g"
PENALTIES = [{"alpha": 0.1}, {"alpha": 0.02, "L1_wt": 1}]
PENALTIES += [{"alpha": 0.05, "L1_wt": 0.5, "grouped": True}]
every_penalty = pytest.mark.parametrize("penalty", PENALTIES, ids=["ridge", "lasso", "grouped"])


def assert_same_estimates(fit, expected):
    assert list(fit.params.index) == list(expected.params.index)
    assert_allclose(fit.params, expected.params, atol=1e-6)
    assert fit.llf == pytest.approx(expected.llf, abs=1e-5)


@every_family
def test_a_vanishing_penalty_gives_maximum_likelihood(family):
    model = family.from_formula(FORMULA, FRAME)
    assert_same_estimates(model.fit_regularized(1e-10), model.fit())


@pytest.mark.parametrize(
    "options",
    [
        {"sign": "-", "offset": "z"},
        {"thresholds": "equidistant"},
        {"nonparallel": ["x"], "link": "probit"},
    ],
    ids=str,
)
def test_a_vanishing_penalty_keeps_the_models_options(options):
    model = Cumulative.from_formula("y ~ g + x", FRAME, **options)
    assert_same_estimates(model.fit_regularized(1e-10), model.fit())


def test_a_vanishing_penalty_gives_the_conditional_logit():
    model = ConditionalLogit.from_formula("chosen ~ gc + ttme", trips(), chooser="~ hinc", **LONG)
    assert_same_estimates(model.fit_regularized(1e-11), model.fit())


@every_family
def test_a_large_lasso_leaves_the_intercepts(family):
    fit = family.from_formula(FORMULA, FRAME).fit_regularized(1, 1)
    assert (fit.coef_table().iloc[:, 1:] == 0).all(axis=None)
    assert fit.n_params == 3
    assert_allclose(fit.predict().iloc[0], FRAME["y"].value_counts(normalize=True)[LEVELS])


@every_ordinal
@pytest.mark.parametrize("penalty", [{"alpha": 1e8}, {"alpha": 1, "L1_wt": 1}], ids=str)
def test_free_common_slopes_give_the_parallel_fit(family, penalty):
    model = family.from_formula(FORMULA, FRAME, nonparallel=True)
    fit = model.fit_regularized(**penalty, parallel_wt=0)
    parallel = family.from_formula(FORMULA, FRAME).fit()
    assert_allclose(fit.coef_table(), parallel.coef_table(), atol=1e-6)


@every_penalty
def test_the_reference_category_changes_no_probability(penalty):
    first, last = (
        BaselineCategory.from_formula(FORMULA, FRAME, ref=ref).fit_regularized(**penalty)
        for ref in ("none", "severe")
    )
    assert "severe ~ x" in first.params
    assert_allclose(first.predict(), last.predict(), atol=1e-7)


@every_penalty
def test_the_reference_alternative_changes_no_probability(penalty):
    air, car = (
        ConditionalLogit.from_formula(
            "chosen ~ gc + ttme", trips(), chooser="~ hinc", ref=ref, **LONG
        ).fit_regularized(**penalty)
        for ref in ("air", "car")
    )
    assert "car ~ hinc" in air.params
    assert_allclose(air.predict(), car.predict(), atol=1e-7)


@pytest.mark.parametrize("family", [BaselineCategory, Cumulative])
def test_the_layout_changes_nothing_not_even_the_folds(family):
    by = ["g", "h"]
    table = count_columns(FRAME, by)
    models = [
        family.from_formula("y ~ g + h", FRAME),
        family.from_formula("y ~ g + h", FRAME.sample(frac=1, random_state=0)),
        family.from_formula("y ~ g + h", long_table(FRAME, by), freq_weights="count"),
        family.from_formula(f"{' + '.join(LEVELS)} ~ g + h", table),
    ]
    rows, *others = (model.fit_regularized([0.1, 0.03, 0.01], 0.5, folds=3) for model in models)
    for fit in others:
        assert_same_estimates(fit, rows)
        assert_allclose(fit.cv["log_loss"], rows.cv["log_loss"], atol=1e-4)


def test_the_units_of_a_column_change_no_probability():
    fit, rescaled = (
        BaselineCategory.from_formula(FORMULA, frame).fit_regularized(0.02, 0.5)
        for frame in (FRAME, FRAME.assign(x=1e6 + 1e3 * FRAME["x"], z=1e-6 * FRAME["z"]))
    )
    assert_allclose(rescaled.predict(), fit.predict(), atol=1e-7)


@every_penalty
def test_a_conditional_logit_of_choosers_alone_is_the_baseline_model(penalty):
    long = FRAME.reset_index(names="case").merge(pd.DataFrame({"alt": LEVELS}), how="cross")
    long["chosen"] = 1 * (long["alt"] == long["y"])
    choice = ConditionalLogit.from_formula(
        "chosen ~ 1", long, chooser="~ x + z + g", ref="severe", **LONG
    ).fit_regularized(**penalty)
    nominal = BaselineCategory.from_formula(FORMULA, FRAME).fit_regularized(**penalty)
    assert_allclose(choice.params[nominal.params.index], nominal.params, atol=1e-6)


def test_a_ridge_shares_a_slope_between_equal_columns():
    twice = Cumulative.from_formula("y ~ x + copy", FRAME.assign(copy=FRAME["x"]))
    once = Cumulative.from_formula("y ~ x", FRAME).fit_regularized(0.05).params["x"]
    assert_allclose(twice.fit_regularized(0.1).params[["x", "copy"]], np.full(2, once / 2))
