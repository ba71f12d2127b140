"""Data as people have it gives the result of clean data."""

import io

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import LEVELS, assert_same_fit, every_family, survey

import mvglm
from mvglm import Cumulative, DataError, ModelError

CLEAN = survey(300).assign(flag=lambda f: f["h"] == "u", x=lambda f: f["x"].round(3))
HOLED = CLEAN.assign(x=CLEAN["x"].mask(CLEAN.index % 41 == 0), g=CLEAN["g"].mask(CLEAN.index == 7))
FORMULA = "y ~ x + g + flag"
FORMS = {
    "nullable": lambda f: f.convert_dtypes(),
    "arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda f: f.astype(object),
    "repeated index": lambda f: f.set_axis(np.arange(len(f)) % 7),
    "multi-index": lambda f: f.set_index(["site", "h"]),
    "shuffled": lambda f: f.sample(frac=1, random_state=0),
    "polars": pl.from_pandas,
    "dict": lambda f: {name: list(f[name]) for name in f},
}


@every_family
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_a_frame(family, form):
    fit = family.from_formula(FORMULA, FORMS[form](HOLED), categories=LEVELS).fit()
    assert_same_fit(fit, family.from_formula(FORMULA, HOLED.dropna()).fit())


@pytest.mark.parametrize(
    ("saved", "read"),
    [
        ({"encoding": "utf-8-sig", "lineterminator": "\r\n"}, {}),
        ({"sep": ";", "decimal": ","}, {"sep": ";", "decimal": ","}),
        ({"na_rep": "#N/A"}, {}),
    ],
)
def test_spreadsheet_files(saved, read):
    file = io.BytesIO()
    HOLED.rename(columns={"x": "âge en années"}).to_csv(file, index=False, **saved)
    frame = pd.read_csv(io.BytesIO(file.getvalue() + b"\n\n"), **read)
    fit = Cumulative.from_formula("y ~ Q('âge en années') + g + flag", frame, categories=LEVELS)
    expected = Cumulative.from_formula(FORMULA, HOLED).fit()
    assert_allclose(fit.fit().params, expected.params)


def test_one_mask_covers_every_formula_weight_and_offset():
    frame = HOLED.assign(count=1.0 + CLEAN["site"] % 3, known=0.1 * CLEAN["z"])
    frame.loc[1, "count"] = frame.loc[2, "known"] = frame.loc[3, "y"] = np.nan
    frame.loc[4, "h"] = None
    before = frame.copy()
    options = {"freq_weights": "count", "offset": "known", "scale": "~ h"}
    fit = Cumulative.from_formula("y ~ center(x) + g", frame, **options).fit()
    expected = Cumulative.from_formula("y ~ center(x) + g", frame.dropna(), **options).fit()
    assert_same_fit(fit, expected)
    assert f"Dropped {len(frame) - len(frame.dropna())} rows of 300" in str(fit.summary())
    pd.testing.assert_frame_equal(frame, before)
    with pytest.raises(DataError, match="x: 8"):
        Cumulative.from_formula("y ~ x", frame, missing="raise")


@pytest.mark.parametrize(
    "term", ["center(x)", "standardize(x)", "bs(x, df=5)", "cr(x, df=3, constraints='center')"]
)
def test_transforms_honour_frequencies(term):
    frame = CLEAN.assign(count=np.where(CLEAN["x"] > 0, 4, np.arange(300) % 2))
    repeated = frame.loc[frame.index.repeat(frame["count"])]
    fit = Cumulative.from_formula(f"y ~ {term}", frame, freq_weights="count").fit()
    expected = Cumulative(repeated["y"], np.asarray(patsy.dmatrix(term, repeated))).fit()
    assert_allclose(fit.params, expected.params, atol=1e-8)


@pytest.mark.parametrize(
    "terms", ["g * h + x", "g:x + g / h", "C(g, Sum) + C(h, Treatment('v')):z", "0 + g:h"]
)
def test_the_design_is_patsys(terms):
    model = mvglm.BaselineCategory.from_formula(f"y ~ {terms}", CLEAN)
    expected = patsy.dmatrix(terms, CLEAN, return_type="dataframe")
    pd.testing.assert_frame_equal(model.exog, expected)


def test_formulas_see_local_names_and_keep_their_values():
    cut = 0.3

    def halved(values):
        return values / 2

    fit = Cumulative.from_formula("y ~ I(x > cut) + halved(z)", CLEAN).fit()
    expected = Cumulative.from_formula("y ~ I(x > 0.3) + I(z / 2)", CLEAN).fit()
    cut += 5
    assert_allclose(fit.predict(CLEAN), expected.predict())


def test_later_changes_to_the_frame_do_not_reach_the_fit():
    frame = CLEAN.copy()
    fit = Cumulative.from_formula(FORMULA, frame).fit()
    before = fit.predict()
    frame.loc[:, "x"] = 0.0
    pd.testing.assert_frame_equal(fit.predict(), before)


@every_family
def test_prediction_keeps_every_row(family):
    fit = family.from_formula("y ~ bs(x, df=4) + g", CLEAN).fit()
    new = HOLED.set_axis(np.arange(300) % 7)
    p, complete = fit.predict(new), new.notna().all(axis=1).to_numpy()
    assert p.index.equals(new.index)
    assert p[~complete].isna().all(axis=None)
    assert_allclose(p[complete], fit.predict()[complete])
    row = CLEAN.iloc[[5]]
    for one in (row, row.iloc[0], row.iloc[0].to_dict(), row.astype({"g": "category"})):
        assert_allclose(fit.predict(one), fit.predict().iloc[[5]])


@pytest.mark.parametrize(
    ("formula", "new", "error", "says"),
    [
        ("y ~ g", {"g": "d"}, DataError, "'g' has the level 'd'"),
        ("y ~ g + x", {"g": "a"}, DataError, "lack the column 'x'"),
        ("y ~ I(x - x.mean())", {"x": [1, 2]}, ModelError, r"other rows.*center\(\)"),
        ("y ~ bs(x, df=4)", {"x": 99}, DataError, "outside the spline's range"),
    ],
)
def test_predictions_without_an_answer(formula, new, error, says):
    fit = Cumulative.from_formula(formula, CLEAN).fit()
    with pytest.raises(error, match=says):
        fit.predict(new)


@pytest.mark.parametrize("name", mvglm.datasets.catalog().index)
def test_each_data_set_is_described(name):
    frame, text = mvglm.datasets.load(name), str(mvglm.datasets.describe(name))
    gaps = {"health_sim": ["bmi"], "conjoint_sim": ["brand", "battery", "cancelling", "price"]}
    assert list(frame.columns[frame.isna().any()]) == gaps.get(name, [])
    assert all(column in text for column in frame)
