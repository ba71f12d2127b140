"""Choice data: what is read, what is refused, and what is warned of."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from choices import GROUND, LONG, MODES, nobody_chose, travel_fit, trips
from numpy.testing import assert_allclose
from simulated import assert_same_fit

import mvglm
from mvglm import DataError, ModelError, NestedLogit, OrderedGEV, RankOrderedLogit


def edited(column, rows, value):
    frame = trips().assign(rank=[1, 2, 3, 4] * 210)
    frame[column] = frame[column].astype(object if isinstance(value, str) else float)
    frame.loc[rows, column] = value
    return frame


def nested(nests, **options):
    return {"family": NestedLogit, "nests": nests, **options}


def ranked(rows, value):
    return {"formula": "rank ~ gc", "data": edited("rank", rows, value), "family": RankOrderedLogit}


REFUSALS = {
    r"no choice in 1 set \(case = 1\)": {"data": edited("chosen", [3], 0)},
    r"more than one in 1 set \(case = 2\)": {"data": edited("chosen", [4], 1)},
    r"'chosen' must be 1 or True.*RankOrderedLogit": {"data": edited("chosen", [4], 2)},
    r"'air' is repeated within 1 set \(case = 1\)": {"data": pd.concat([trips(), trips()[:1]])},
    r"'hinc' does not vary.*chooser='~ hinc'": {"formula": "chosen ~ gc + hinc"},
    r"does not vary": {"formula": "chosen ~ I(hinc + gc / 3 - gc / 3)"},
    r"chooser term invt varies within 210 sets": {"chooser": "~ invt"},
    r"weights='gc' differs within": {"weights": "gc"},
    r"'gc' is infinite": {"data": edited("gc", [5], np.inf)},
    r"'gc' holds numbers as text": {"data": edited("gc", [5], "n/a")},
    r"'air' and 'Air '": {"data": edited("alt", [4], "Air ")},
    r"case='case' is missing in 1 row": {"data": edited("case", [4], np.nan)},
    r"gc: 1": {"data": edited("gc", [5], np.nan), "missing": "raise"},
    r"one partition.*2 sets .case = 53, 158.*shuffle.'case'": {"data": dd.from_pandas(trips(), 4)},
    r"case=.*wide_to_long": {"case": None},
    r"one row.*wide_to_long": {"data": trips().query("chosen == 1")},
    r"'car', which alternatives= does not list": {"alternatives": MODES[:3]},
    r"Did you mean 'car'": {"ref": "Car"},
    r"Nobody chose ref='bus'": {"data": nobody_chose(trips(), "bus"), "ref": "bus"},
    r"no column to fit": {"formula": "chosen ~ 0"},
    r"nests= leaves out 'train'": nested({"a": ["air"], "b": ["bus", "car"]}),
    r"nests= repeats 'bus'": nested(GROUND | {"coach": ["bus"]}),
    r"'buss'.*Did you mean 'bus'": nested({"a": ["air", "buss"], "b": ["train", "car"]}),
    r"at least two nests": nested({"all": MODES}),
    r"nests= must be a dict": nested(None),
    r"shared_lambda='no'": nested(GROUND, shared_lambda="no"),
    r"order of the alternatives in 'alt' is not given": {"family": OrderedGEV},
    r"overlap=4.*1 to 3": {"family": OrderedGEV, "alternatives": MODES, "overlap": 4},
    r"tied ranks in 1 set \(case = 1\)": ranked([1], 1),
    r"rank below 1": ranked([1], 0),
    r"no rank in 1 set": ranked([0, 1, 2, 3], np.nan),
    r"skipped rank and a missing one": ranked([1], np.nan),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises((DataError, ModelError), match=message):
        travel_fit(**REFUSALS[message])


def test_requests_without_an_answer():
    fit, frame = travel_fit(), trips()
    requests = {
        "firth": lambda: fit.model.fit("firth"),
        "'gc' differs within": lambda: fit.model.fit("ml", "cluster", {"groups": "gc"}),
        "lack the column 'gc'": lambda: fit.predict(frame.drop(columns="gc")),
        "compute": lambda: fit.get_prediction(dd.from_pandas(frame, 2)),
        "offset= was given as values": lambda: travel_fit(offset=frame["invc"] / 99).predict(frame),
        "'psize', which weights": lambda: travel_fit(weights="psize").shares(frame.iloc[:, :7]),
        "no variable 'invt'": lambda: fit.elasticities("invt"),
        "labelled 'cost'": lambda: fit.wtp("ttme", "cost"),
        "lack the cases 1": lambda: fit.consumer_surplus(frame[4:], "gc"),
        "one marginal utility": lambda: travel_fit("chosen ~ gc + I(gc ** 2)").consumer_surplus(
            frame, "gc"
        ),
        "leave two": lambda: fit.test_iia(MODES[:3]),
        "not for this nested": lambda: travel_fit(**nested(GROUND)).test_iia("air"),
        "no such test": fit.test_against_logit,
    }
    for message, request in requests.items():
        with pytest.raises((DataError, ModelError), match=message):
            request()


def test_other_forms_of_the_same_data():
    frame, expected = trips(), travel_fit()
    taken = frame.query("chosen == 1")["alt"].to_numpy().repeat(4)
    for chosen in frame["chosen"] == 1, frame["chosen"].map({0: "no", 1: "Yes"}), taken:
        assert_same_fit(travel_fit(data=frame.assign(chosen=chosen)), expected)
    assert_same_fit(travel_fit(data=pl.from_pandas(frame), alternatives=MODES), expected)
    assert frame.equals(trips())


def test_rounding_is_not_variation_within_a_set():
    noisy = travel_fit(chooser="~ I(hinc + gc / 3 - gc / 3)")
    assert noisy.llf == pytest.approx(travel_fit(chooser="~ hinc").llf)


def test_a_missing_attribute_drops_its_whole_set():
    with pytest.warns(mvglm.DataWarning, match=r"2 sets \(case = 2, 3\).*gc: 2") as caught:
        fit = travel_fit(data=edited("gc", [5, 9], np.nan))
    assert caught[0].filename.endswith("choices.py")
    assert_same_fit(fit, travel_fit(data=trips().query("case not in (2, 3)")))
    assert list(fit.predict().index[fit.predict().isna().all(axis=1)]) == [2, 3]


def test_an_aliased_column_is_named_and_dropped():
    with pytest.warns(mvglm.IdentificationWarning, match=r"I\(gc \+ hinc\) = gc"):
        fit = travel_fit("chosen ~ gc + ttme + I(gc + hinc)")
    assert np.isnan(fit.params["I(gc + hinc)"])
    assert_allclose(fit.params.dropna(), travel_fit().params)


@pytest.mark.parametrize("options", [{}, nested(GROUND)], ids=["conditional", "nested"])
def test_an_alternative_that_nobody_chose(options):
    frame = nobody_chose(trips(), "bus")
    with pytest.warns(mvglm.SeparationWarning, match="nobody chose 'bus'"):
        fit = travel_fit(data=frame, **options)
    without = travel_fit(data=frame[frame["alt"] != "bus"], alternatives=MODES, **options)
    assert fit.params["bus ~ Intercept"] == -np.inf
    assert_allclose(fit.params[without.params.index], without.params, rtol=1e-6)
    assert_allclose(fit.bse[without.params.index], without.bse, rtol=1e-6)
    assert (fit.predict()["bus"] == 0).all()


def test_the_reference_of_a_ranking_is_one_that_was_ranked():
    frame = trips().assign(rank=lambda t: t["gc"].where(t["alt"] != "car"))
    frame["rank"] = frame.groupby("case")["rank"].rank(method="first")
    with pytest.warns(mvglm.SeparationWarning, match="'car'"):
        fit = travel_fit("rank ~ ttme", frame, RankOrderedLogit)
    assert list(fit.params.index[~np.isfinite(fit.params)]) == ["car ~ Intercept"]


def test_separation_by_an_attribute():
    frame = trips().assign(tip=lambda t: t["chosen"] * (t["case"] < 20))
    with pytest.warns(mvglm.SeparationWarning, match=r"tip \(\+inf\)"):
        fit = travel_fit("chosen ~ gc + ttme + tip", frame)
    rest = travel_fit(data=frame[frame["case"] >= 20])
    assert fit.llf == pytest.approx(rest.llf)
    assert_allclose(fit.params.drop("tip"), rest.params, rtol=1e-6)


def test_constants_alone_do_not_identify_lambda():
    with pytest.warns(mvglm.IdentificationWarning, match="ground ~ lambda"):
        fit = travel_fit("chosen ~ 1", **nested(GROUND))
    assert np.isnan(fit.params["ground ~ lambda"])


def test_wide_to_long_undoes_a_pivot():
    frame = trips()
    wide = frame.pivot(index="case", columns="alt", values=["gc", "ttme"])
    wide.columns = [f"{name}_{mode}" for name, mode in wide.columns]
    wide = wide.join(frame.query("chosen == 1").set_index("case")[["alt", "hinc"]])
    wide = wide.rename(columns={"alt": "mode"}).drop(columns="ttme_car").reset_index()
    with pytest.raises(DataError, match="'ttme' has no column for 'car'"):
        mvglm.wide_to_long(wide, "mode", MODES, case="case")
    long = mvglm.wide_to_long(wide, "mode", MODES, case="case", attributes={"ttme": {"car": 0}})
    pd.testing.assert_frame_equal(long, frame[list(long)])
    assert mvglm.ConditionalLogit.from_formula("chosen ~ gc + ttme", long, **LONG).fit().converged


def test_wide_to_long_leaves_out_what_was_not_available():
    wide = pd.DataFrame({"mode": ["bus", "car"], "bus.av": [1, 0], "car.av": 1, "car.owner": 1})
    long = mvglm.wide_to_long(wide, "mode", ["bus", "car"], available="av", sep=".")
    assert long.to_numpy().tolist() == [[1, "bus", 1, 1], [1, "car", 0, 1], [2, "car", 1, 1]]
    with pytest.raises(DataError, match="'mode' has 'car'"):
        mvglm.wide_to_long(wide, "mode", ["bus", "tram"])


@pytest.mark.parametrize("alternatives", [[1, 2], [1.0, 2.0]])
@pytest.mark.parametrize("suffix", ["", ".0"])
@pytest.mark.parametrize("dtype", [int, float, "category"])
def test_wide_to_long_matches_whole_numbers_however_stored(alternatives, suffix, dtype):
    wide = pd.DataFrame({"pick": [2.0, 1.0], f"fare_1{suffix}": [5, 6], f"fare_2{suffix}": [7, 8]})
    long = mvglm.wide_to_long(wide.astype({"pick": dtype}), "pick", alternatives)
    assert long[["chosen", "fare"]].to_numpy().tolist() == [[0, 5], [1, 7], [1, 6], [0, 8]]
