"""Choice fits on Dask DataFrames equal those in memory."""

import pickle

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from choices import market, model_of, nobody_chose
from conjoint import conjoint
from numpy.testing import assert_allclose

import mvglm
from mvglm.data import partitioned

DATA = market("nested", 150).assign(person=lambda d: d["case"] % 25)
CLUSTERS = {"cov_type": "cluster", "cov_kwds": {"groups": "person"}}
pytestmark = pytest.mark.filterwarnings("ignore:.*outside")


@pytest.fixture(autouse=True, scope="module")
def as_on_a_cluster():
    """Work reaches a partition as a copy, which must hold no frame and no other partition."""

    class Strict(cloudpickle.Pickler):
        def reducer_override(self, value):
            assert not isinstance(value, dd.DataFrame | partitioned.Partitions)
            assert not (isinstance(value, pd.DataFrame) and len(value))
            return super().reducer_override(value)

    class Sink(list):
        write = list.append

    def task(function, original=partitioned._task):
        Strict(sink := Sink()).dump(function)
        return original(pickle.loads(b"".join(sink)))

    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr(partitioned, "_task", task)
        yield


def lazy(frame, cuts=(100,)):
    """Whole sets, cut at these cases."""
    place = np.searchsorted(cuts, frame["case"], side="right")
    parts = [dask.delayed(frame[place == i]) for i in range(len(cuts) + 1)]
    return dd.from_delayed(parts, meta=frame.iloc[:0], verify_meta=False)


def assert_same(ours, local):
    assert list(ours.params.index) == list(local.params.index)
    assert_allclose(ours.params, local.params, rtol=1e-6, atol=1e-8)
    assert_allclose(ours.bse, local.bse, rtol=1e-6)
    assert ours.llf == pytest.approx(local.llf, abs=1e-8)


def assert_same_table(ours, local):
    ours, local = (t.summary_frame() if hasattr(t, "summary_frame") else t for t in (ours, local))
    pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(local), atol=1e-7)


@pytest.fixture(scope="module")
def fits():
    """A conjoint file with gaps, a level that one partition lacks, and one that is all dropped."""
    frame = conjoint(120)
    frame.loc[(frame["case"] < 60) & (frame["brand"] == "C"), "brand"] = "B"
    frame.loc[(frame["case"] % 59 == 1) & (frame["alt"] == "x"), "price"] = np.nan
    frame = frame.fillna({"brand": "-"}).assign(count=1 + frame["case"] % 2)
    formula = "chosen ~ np.log(price) + brand + size + center(size):income"
    options = {"case": "case", "opt_out": "none", "freq_weights": "count"}
    with pytest.warns(mvglm.DataWarning, match=r"Dropped 3 sets \(case = 1, 60, 119\)"):
        return [
            mvglm.ConditionalLogit.from_formula(formula, data, **options).fit()
            for data in (lazy(frame, (60, 119)), frame)
        ]


@pytest.mark.parametrize("variant", ["shared", "ranked"])
def test_each_model(variant):
    frame = market(variant, 150).assign(person=lambda d: d["case"] % 25)
    assert_same(*(model_of(variant, data).fit(**CLUSTERS) for data in (lazy(frame), frame)))


def test_each_covariance():
    models = [model_of("conditional", data, chooser="~ income") for data in (lazy(DATA), DATA)]
    for cov_type in ("eim", "HC0"):
        assert_same(*(both := [model.fit(cov_type=cov_type) for model in models]))
    assert_same_table(*(fit.anova() for fit in both))


def test_fits_are_compared():
    small, other, large = (
        model_of("conditional", lazy(DATA), f"y ~ {terms}").fit()
        for terms in ("I(2 * price)", "np.log(price)", "price + time")
    )
    assert large.compare_lr_test(small).statistic == pytest.approx(2 * (large.llf - small.llf))
    with pytest.raises(mvglm.ModelError, match="nested"):
        large.compare_lr_test(other)


def test_the_fit_and_its_summary(fits):
    assert_same(*fits)
    assert str(fits[0].summary()) == str(fits[1].summary())


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.shares(),
        lambda fit: fit.margins(at={"price": 2}, alt=1, over="count"),
        lambda fit: fit.get_margeff(at="mean", variables="brand"),
        lambda fit: fit.get_margeff(variables="price"),
        lambda fit: fit.elasticities("price"),
        lambda fit: fit.elasticities("price", "individual"),
        lambda fit: fit.wtp(["brand[T.C]", "size"], "price"),
        lambda fit: fit.predict(conjoint(5)),
    ],
)
def test_after_the_fit(fits, call):
    assert_same_table(*map(call, fits))


def test_predictions_are_lazy(fits):
    ours, local = fits
    assert_same_table(ours.predict().compute(), local.predict())
    new = conjoint(6, seed=1)
    assert_same_table(local.predict(lazy(new, (2, 2))).compute(), local.predict(new))


def test_it_is_saved_without_rows(fits, tmp_path):
    fits[0].save(path := tmp_path / "fit.mvglm")
    assert_same_table(mvglm.load(path).predict(conjoint(5)), fits[1].predict(conjoint(5)))


def test_an_alternative_that_nobody_chose():
    frame = nobody_chose(DATA.assign(chosen=DATA["y"]), "b")
    with pytest.warns(UserWarning, match="nobody chose 'b'"):
        ours, local = (model_of("conditional", data).fit() for data in (lazy(frame), frame))
    assert_same(ours, local)
    assert_same_table(ours.shares(), local.shares())


def test_a_response_of_labels_that_one_partition_would_take_for_flags():
    frame = pd.DataFrame({"case": np.repeat(range(6), 2), "alt": [0, 1] * 6})
    frame["y"] = np.repeat([0, 1, 0, 1, 1, 1], 2)
    fit = model_of("conditional", lazy(frame, (3,)), "y ~ 1").fit()
    assert fit.params.item() == pytest.approx(np.log(2 / 4))


def test_a_set_in_several_partitions_is_named():
    frame = DATA.sort_values("case", ignore_index=True)
    cut = int(np.flatnonzero(frame["case"].duplicated())[40])
    split = dd.from_pandas(frame, 1).repartition(divisions=[0, cut, len(frame) - 1])
    named = rf"case and person = \({frame['case'][cut]},"
    with pytest.raises(mvglm.DataError, match=rf"{named}.*shuffle\(\['case', 'person'\]\)"):
        model_of("conditional", split, case=["case", "person"])
    whole = split.shuffle("case").persist()
    assert_same(*(model_of("conditional", data).fit() for data in (whole, frame)))


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.residuals(),
        lambda fit: fit.simulate(),
        lambda fit: fit.pred_table(),
        lambda fit: fit.get_prediction(),
        lambda fit: fit.get_influence(),
        lambda fit: fit.validate(),
        lambda fit: fit.consumer_surplus(conjoint(5), "price"),
        lambda fit: fit.model.fit_bayes(),
        lambda fit: fit.model.fit_regularized(),
    ],
)
def test_what_needs_every_row_is_refused(fits, call):
    with pytest.raises(mvglm.DataError, match="would bring every row of the Dask"):
        call(fits[0])


def test_other_models_and_designs_are_refused():
    for family in (mvglm.MixedLogit, mvglm.ConditionalProbit):
        with pytest.raises(mvglm.DataError, match=r"does not take a Dask.*compute"):
            family.from_formula("y ~ price", lazy(DATA), case="case", alt="alt")
    with pytest.raises(mvglm.DataError, match="design= needs the data in memory"):
        model_of("conditional", lazy(DATA), design=mvglm.SurveyDesign(weights="count"))
