"""load(data=) takes the rows of the fit, as users keep them, and no others."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import assert_same_fit
from stored_kinds import CLUSTERS, PEOPLE, fit_of, reopened

import mvglm
from mvglm import Cumulative

FRAME = PEOPLE.drop(columns=["day", "band"])
FORMULA = (
    "y ~ bs(x, df=2, degree=1) + np.log(w) + bs(short, df=1, degree=1) + gap "
    "+ C(k) + I(stage > 'low'):h + I(short >= 3.3)"
)


@pytest.fixture(scope="module")
def fit():
    return Cumulative.from_formula(FORMULA, FRAME).fit(**CLUSTERS)


FORMS = {
    "shuffled": lambda d: d.sample(frac=1, random_state=0),
    "from a CSV file": lambda d: pd.read_csv(io.StringIO(d.to_csv(float_format="%.15g"))),
    "other types": lambda d: d.astype({"k": float, "site": str, "y": object, "w": "Float64"}),
    "polars": lambda d: pl.from_pandas(d),
    "Dask": lambda d: dd.from_pandas(d, npartitions=3),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_rows_in_another_form(fit, form, tmp_path):
    joined = reopened(fit, tmp_path, data=FORMS[form](FRAME))
    assert_same_fit(joined, fit)
    assert_allclose(joined.anova("score")["statistic"], fit.anova("score")["statistic"], 1e-6)


def one_changed(name, value):
    return lambda d: d.assign(**{name: d[name].mask(d.index == 7, value)})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d[1:], "Those were 240, and these are 239"),
        (one_changed("x", 0.123), "the values of 'x' differ"),
        (one_changed("gap", np.nan), "the values of 'gap' differ"),
        (lambda d: d.assign(y=np.roll(d["y"], 1)), "combined in other rows"),
        (lambda d: d.drop(columns="w"), "no column has the values of 'w'"),
        (one_changed("site", 99), "'site' makes other clusters"),
        (lambda d: "people.csv", "must be a pandas or polars DataFrame"),
    ],
)
def test_other_rows_are_refused(fit, change, cause, tmp_path):
    with pytest.raises(mvglm.DataError, match=cause):
        reopened(fit, tmp_path, data=change(FRAME))


def test_numbers_stay_numbers(tmp_path):
    fit = Cumulative.from_formula("y ~ k", FRAME).fit()
    joined = reopened(fit, tmp_path, data=FRAME.astype({"k": "category"}))
    assert str(joined.get_margeff()) == str(fit.get_margeff())


def test_a_lag_needs_the_order_of_the_rows(tmp_path):
    fit, frame = fit_of("rows")
    with pytest.raises(mvglm.DataError, match=r"has other values.*the order"):
        reopened(fit, tmp_path, data=frame[::-1])


def test_what_was_given_as_values_is_found_among_the_columns(tmp_path):
    model = Cumulative.from_formula(
        "y ~ x", FRAME, weights=FRAME["w"], offset=FRAME["z"].to_numpy()
    )
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": FRAME["site"].to_numpy()})
    assert_allclose(reopened(fit, tmp_path, data=FRAME).anova("score"), fit.anova("score"))
    with pytest.raises(mvglm.DataError, match=r"values of 'offset'.*add them to the frame"):
        reopened(fit, tmp_path, data=FRAME.drop(columns="z"))


def test_the_other_columns_and_the_index_come_along(tmp_path):
    fit, frame = fit_of("steps")
    frame = frame.rename(index="p{}".format).assign(cut=5.0)  # the formula's cut is a number
    joined = reopened(fit, tmp_path, data=frame)
    assert joined.gof(by="site").g2 == pytest.approx(fit.gof(by="site").g2)
    assert joined.predict().index.equals(frame.index)


def test_a_dask_fit_saves_and_pickles(tmp_path):
    lazy = FORMS["Dask"](FRAME)
    fit = Cumulative.from_formula("y ~ center(x) + g", lazy).fit(**CLUSTERS)
    loaded = reopened(fit, tmp_path)
    assert str(loaded) == str(fit)
    assert_allclose(loaded.predict(lazy).compute(), fit.predict(FRAME))
    for twin in (reopened(fit, tmp_path, data=FRAME), pickle.loads(pickle.dumps(fit))):
        assert_allclose(twin.anova("score"), fit.anova("score"))


def test_data_is_a_flag_for_save_and_a_frame_for_load(fit, tmp_path):
    with pytest.raises(mvglm.ModelError, match=r"The DataFrame goes to mvglm\.load"):
        fit.save(tmp_path / "fit", data=FRAME)
    with pytest.raises(mvglm.ModelError, match="data=True is for save"):
        reopened(fit, tmp_path, data=True)
