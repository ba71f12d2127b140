"""Levels of the index, wherever a column can be named."""

import pickle
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import LEVELS, assert_same_fit, by_site, long_table, survey
from simulated_panels import mixed_model, panel
from stored_kinds import members, reopened

import mvglm
from mvglm import ConditionalLogit, Cumulative, DataError

FRAME = survey().assign(n=np.arange(400) % 3 + 1, w=np.linspace(0.5, 2, 400))
INDEXED = FRAME.set_index(["y", "x", "g", "h", "site", "n", "w"])
COLUMNS = " + ".join(LEVELS)


def fitted(formula, data, variables=None, **options):
    return Cumulative.from_formula(formula, data, eval_env=variables or {}, **options).fit()


def test_a_crosstab_is_data():
    g, h = FRAME["g"], FRAME["h"]  # these must not be taken for the levels
    table = pd.crosstab([g, h], FRAME["y"])
    fit = Cumulative.from_formula(f"{COLUMNS} ~ g + C(h)", table).fit()
    assert_same_fit(fit, fitted("y ~ g + C(h)", FRAME))
    assert fit.predict().index.identical(table.index)
    pd.testing.assert_frame_equal(fit.predict(table[::-1]), fit.predict()[::-1])
    assert "g = a, h = u" in str(fit.get_prediction())
    with pytest.raises(DataError, match=r"no column 'y'.*table_to_long"):
        fitted("y ~ g", table)


@pytest.mark.parametrize(
    "options", [{}, {"freq_weights": "n"}, {"weights": "w"}, {"offset": "w"}, {"scale": "~ h"}]
)
def test_options_name_levels(options):
    fit, expected = (
        by_site(Cumulative.from_formula("y ~ center(x) + g + z", data, **options))
        for data in (INDEXED, FRAME)
    )
    assert_same_fit(fit, expected)
    assert_allclose(fit.predict(INDEXED[:5]), expected.predict(FRAME[:5]))
    assert_allclose(fit.predict(FRAME[:5]), expected.predict(INDEXED[:5]))


def test_checks_of_fit_name_levels():
    fit, expected = fitted("y ~ g", INDEXED), fitted("y ~ g", FRAME)
    assert str(fit.gof(by="h")) == str(expected.gof(by="h"))
    assert str(fit.get_margeff(weights="w")) == str(expected.get_margeff(weights="w"))


def test_a_column_wins():
    frame = FRAME.set_axis(pd.Index(FRAME["z"], name="x"))
    assert_same_fit(fitted("y ~ x", frame), fitted("y ~ x", FRAME))


@pytest.mark.parametrize(
    ("formula", "variables"),
    [
        ("y ~ site", {"site": FRAME["z"].to_numpy()}),
        ("y ~ I(x - site)", {"site": 2}),
        ("y ~ I(Q('x') - site)", {"site": 2}),
        ("y ~ I(v - site)", {"site": 2, "v": FRAME["z"].to_numpy()}),
        ("y ~ g.map(site)", {"site": pd.Series({"a": 0, "b": 1, "c": 5})}),
        ("y ~ C(g, Treatment(site))", {"site": "b"}),
        ("y ~ x.map(site) + site(z)", {"site": np.tanh}),
        ("y ~ x.map(round)", {}),
    ],
)
def test_a_variable_that_can_be_meant_wins(formula, variables, tmp_path):
    frame = FRAME.assign(round=FRAME["site"]).set_index(["site", "round"])
    fit = fitted(formula, frame, variables)
    assert_same_fit(fit, fitted(formula, frame.reset_index(drop=True), variables))
    data = frame.assign(given=FRAME["z"].to_numpy())
    loaded = reopened(fit, tmp_path, data=data, eval_env=variables, trusted=True)
    assert_allclose(loaded.predict(), fit.predict())
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ center(x) + I(x * z)", "y ~ I(Q('x') * z)"])
@pytest.mark.parametrize("left_over", [3.0, FRAME["x"][:7], FRAME["x"], FRAME])
def test_a_variable_that_cannot_be_meant_is_passed_over(formula, left_over):
    assert_same_fit(fitted(formula, INDEXED, {"x": left_over}), fitted(formula, FRAME))


@pytest.mark.parametrize("name", ["time", "round"])
def test_a_module_or_a_function_is_no_operand(name):
    frame, formula = FRAME.rename(columns={"x": name}), f"y ~ I(z * {name})"
    assert_same_fit(fitted(formula, frame.set_index(name), {"time": time}), fitted(formula, frame))


def test_the_series_that_became_the_index():
    with pytest.warns(mvglm.DataWarning, match="'site' is your Series.*reset_index"):
        fitted("y ~ site", FRAME.set_index("site"), {"site": FRAME["site"]})
    with pytest.raises(DataError, match="index lacks the rows"):
        fitted("y ~ x", INDEXED, offset=FRAME["z"])


def test_a_name_has_one_meaning_in_a_model():
    with pytest.raises(DataError, match=r"'w' is a level of the index, but.*your variable"):
        fitted("y ~ I(z - w)", INDEXED, {"w": 2}, offset="w")


def test_odd_indexes():
    numbered = FRAME.set_index(["z", "x"]).rename_axis([1, 0])
    assert_allclose(fitted("y ~ Q('0')", numbered).params, fitted("y ~ x", FRAME).params)
    with pytest.raises(DataError, match="2 levels 'x'"):
        fitted("y ~ x", numbered.rename_axis(["x", "x"]))
    with pytest.raises(DataError, match=r"no column 'x'.*rename_axis"):
        fitted("y ~ x", numbered.rename_axis([None, None]))
    with pytest.raises(DataError, match="Did you mean 'site'"):
        fitted("y ~ sites", INDEXED)


def test_arrays_may_share_a_name_with_their_index():
    frame, y = FRAME.set_index("y", drop=False), np.zeros(400)  # noqa: F841  in the caller's scope
    assert_same_fit(Cumulative(frame["y"], frame[["x"]]).fit(), fitted("y ~ x", FRAME))


def test_the_checks_of_tables_see_levels():
    cells = long_table(FRAME, ["g", "h"]).set_index(["g", "h", "y"])
    with pytest.warns(mvglm.DataWarning, match="freq_weights='count'"):
        fitted("y ~ g", cells)
    with pytest.raises(DataError, match="looks like the counts of a table"):
        fitted("y ~ g", cells, weights="count")
    margins = pd.crosstab([FRAME["g"], FRAME["h"]], FRAME["y"], margins=True)
    with pytest.raises(DataError, match="where 'g' is 'All' are the sum"):
        fitted(f"{COLUMNS} ~ g", margins)
    with pytest.raises(DataError, match=r"in the row \('All', ''\)"):
        fitted(f"{COLUMNS} ~ 1", margins[1:])


def test_saved_fits(tmp_path):
    ids = "patient-" + FRAME.index.astype(str)
    frame = FRAME.assign(id=ids, site="patient-" + FRAME["site"].astype(str))
    frame = frame.set_index(["id", "site", "g", "x"])
    fit = by_site(Cumulative.from_formula("y ~ x + g", frame))
    assert_allclose(reopened(fit, tmp_path).predict(frame), fit.predict())
    for data in (frame, frame.reset_index(), frame[::-1]):
        assert_same_fit(by_site(reopened(fit, tmp_path, data=data).model), fit)
    with pytest.raises(DataError, match="the values of 'g' differ"):
        reopened(fit, tmp_path, data=frame.rename(index={"a": "b"}, level="g"))
    loaded = reopened(fit, tmp_path, rows=True)
    assert not any(b"patient-" in part for part in members(tmp_path / "fit.mvglm").values())
    assert_allclose(loaded.predict(), fit.predict())
    for name in ("id", "row"):
        with pytest.raises(DataError, match=f"no column '{name}'"):
            loaded.model.fit(cov_type="cluster", cov_kwds={"groups": name})


@pytest.mark.parametrize("level", ["x", "g", "site"])
def test_dask(level, tmp_path):
    frame = FRAME.set_index(level).sort_index()
    dd.from_pandas(frame, 3).to_parquet(tmp_path / "rows")
    expected = by_site(Cumulative.from_formula("y ~ x + g", frame))
    for lazy in (dd.from_pandas(frame, 3), dd.read_parquet(tmp_path / "rows")):
        fit = by_site(Cumulative.from_formula("y ~ x + g", lazy))
        assert_same_fit(fit, expected)
        assert_allclose(fit.predict().compute(), expected.predict(), atol=1e-8)
    assert_same_fit(by_site(reopened(expected, tmp_path, data=lazy).model), expected)


def test_choice_models(tmp_path):
    frame = panel([("normal", 1, 1), -1], 40, 4)
    indexed = frame.set_index(["person", "case", "alt"])
    fit, expected = (
        ConditionalLogit.from_formula("chosen ~ x0 + x1", data, case="case", alt="alt").fit()
        for data in (indexed, frame)
    )
    assert_same_fit(fit, expected)
    for one in (fit, expected, reopened(fit, tmp_path), reopened(fit, tmp_path, data=indexed)):
        pd.testing.assert_frame_equal(one.predict(indexed), expected.predict(frame))
    mixed = [mixed_model(data, {"x0": "normal"}).fit() for data in (indexed, frame)]
    assert_same_fit(*mixed)


def test_wide_to_long():
    wide = pd.DataFrame({"id": [7, 9], "mode": ["bus", "car"], "t_bus": [1, 2], "t_car": [3, 4]})
    found, expected = (
        mvglm.wide_to_long(data, "mode", ["bus", "car"], case="id")
        for data in (wide.set_index(["id", "mode"]), wide)
    )
    pd.testing.assert_frame_equal(found, expected)
