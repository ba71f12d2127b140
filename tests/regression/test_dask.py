"""Fits on Dask DataFrames equal those in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import LEVELS, assert_same_fit, count_columns, every_family, survey, uneven_survey

import mvglm


@pytest.fixture(scope="module")
def data():
    return uneven_survey()


def lazy(frame, partitions=4):
    return dd.from_pandas(frame, npartitions=partitions, sort=False)


def both(family, formula, frame, fit=None, **options):
    return [
        family.from_formula(formula, form, **options).fit(**(fit or {}))
        for form in (lazy(frame), frame)
    ]


@every_family
def test_fit_and_summary(family, data):
    assert "late" not in set(lazy(data).partitions[:-1]["g"].compute())
    ours, local = both(family, "y ~ x + z + g", data)
    assert_same_fit(ours, local)
    assert ours.llnull == pytest.approx(local.llnull)
    assert "Dropped 31 rows of 3,000" in str(ours.summary())


@pytest.mark.parametrize(
    "formula", ["y ~ bs(x, df=5) + standardize(z)", "y ~ center(x) * C(g, Sum) + I(z > 0)"]
)
def test_transforms_are_settled_over_all_partitions(formula, data):
    assert_same_fit(*both(mvglm.Cumulative, formula, data, freq_weights="count"))


@pytest.mark.parametrize(
    "fit",
    [
        {"cov_type": "HC0"},
        {"cov_type": "eim"},
        {"cov_type": "cluster", "cov_kwds": {"groups": "site"}},
        {"method": "firth"},
    ],
    ids=str,
)
def test_covariances_and_bias_reduction(fit, data):
    assert_same_fit(*both(mvglm.ContinuationRatio, "y ~ x + g", data, fit, freq_weights="count"))


def test_weights_offset_and_scale(data):
    options = {"weights": "w", "offset": "z", "scale": "~ h", "link": "probit"}
    assert_same_fit(*both(mvglm.Cumulative, "y ~ x", data, **options))


def test_dask_series_as_weights(data):
    frame = lazy(data)
    fit = mvglm.Cumulative.from_formula("y ~ z", frame, freq_weights=frame["count"] + 1).fit()
    local = mvglm.Cumulative.from_formula("y ~ z", data, freq_weights=data["count"] + 1).fit()
    assert_same_fit(fit, local)


def test_count_columns():
    table = count_columns(survey(2000), ["g", "h"])
    ours, local = both(mvglm.AdjacentCategory, " + ".join(LEVELS) + " ~ g + h", table)
    assert_same_fit(ours, local)
    assert (ours.deviance, ours.df_resid) == (pytest.approx(local.deviance), local.df_resid)


def test_likelihood_ratio_tests_and_tables(data):
    large, small = (both(mvglm.Cumulative, formula, data) for formula in ("y ~ g + h", "y ~ h"))
    assert_allclose(*(tuple(a.compare_lr_test(b)) for a, b in zip(large, small, strict=True)))
    assert_allclose(*(mvglm.compare(b, a) for a, b in zip(large, small, strict=True)))
    assert_allclose(*(fit.anova() for fit in large))
    assert_allclose(*(fit.test_parallel().statistic for fit in large))
    ours, local = (fit.gof(by="g") for fit in small)
    assert (ours.g2, ours.df) == (pytest.approx(local.g2), local.df)
    pd.testing.assert_frame_equal(ours.observed, local.observed)


def test_effects_and_lazy_prediction(data):
    ours, local = both(mvglm.BaselineCategory, "y ~ x + g", data)
    for which in ("prob", "linear"):
        predicted = ours.predict(which=which)
        assert dask.is_dask_collection(predicted)
        pd.testing.assert_frame_equal(predicted.compute(), local.predict(which=which))
    classes = local.predict(lazy(data), "class").compute()
    assert list(classes.dropna()) == list(local.predict(which="class").dropna())
    columns = ["estimate", "std_err"]
    effects = (fit.get_margeff().summary_frame()[columns] for fit in (ours, local))
    assert_allclose(*effects, atol=1e-8)


def test_empty_partitions_and_their_own_categoricals(data):
    kept = lazy(data, 6).astype({"g": "category"})
    kept = kept[kept["y"] != "none"]
    ours = mvglm.BaselineCategory.from_formula("y ~ x + g", kept, categories=LEVELS[1:]).fit()
    local = mvglm.BaselineCategory.from_formula(
        "y ~ x + g", data[data["y"] != "none"], categories=LEVELS[1:]
    )
    assert_same_fit(ours, local.fit())


def test_order_of_categories_survives_partitions_that_list_only_their_own(data):
    def trimmed(part):
        return part.assign(y=part["y"].cat.remove_unused_categories())

    frame = dd.from_map(trimmed, [data[:200], data[200:]], enforce_metadata=False)
    assert mvglm.Cumulative.from_formula("y ~ z", frame).categories == LEVELS
    apart = dd.from_map(trimmed, [data[:1200], data[1200:2900]], enforce_metadata=False)
    with pytest.raises(mvglm.DataError, match=r"order .* is not given"):
        mvglm.Cumulative.from_formula("y ~ z", apart)


def test_separation_and_aliasing_are_reported(data):
    frame = data[(data["g"] != "late") | (data["y"] != "mild")].assign(twice=2 * data["z"])
    with (
        pytest.warns(mvglm.SeparationWarning, match=r"mild ~ g\[T.late\]"),
        pytest.warns(mvglm.IdentificationWarning, match=r"twice = 2\*z"),
    ):
        ours, local = both(mvglm.BaselineCategory, "y ~ z + twice + g", frame)
    assert_same_fit(ours, local)
    pd.testing.assert_frame_equal(ours.predict().compute(), local.predict())


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.residuals(),
        lambda fit: fit.simulate(),
        lambda fit: fit.get_prediction(),
        lambda fit: fit.test_hosmer_lemeshow(),
        lambda fit: fit.model.endog,
        lambda fit: fit.save("unwritten", data=True),
    ],
)
def test_work_that_needs_every_row_is_refused(call, data):
    fit = mvglm.Cumulative.from_formula("y ~ x", lazy(data)).fit()
    with pytest.raises(mvglm.DataError, match="every row of the Dask DataFrame"):
        call(fit)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ I(z - z.mean())", {}, "other partitions"),
        ("y ~ cr(z, df=4)", {}, "needs all rows in one place"),
        ("y ~ z", {"freq_weights": np.ones(3000)}, "column name or a Dask Series"),
        ("y ~ np.log(count)", {}, "NaN or infinite"),
    ],
)
def test_refusals_name_their_cause(formula, options, cause, data):
    with pytest.raises(ValueError, match=cause):
        mvglm.Cumulative.from_formula(formula, lazy(data), **options)
