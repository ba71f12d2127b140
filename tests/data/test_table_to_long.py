"""Tables of counts in every layout, as long frames."""

import doctest
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from simulated import LEVELS, assert_same_fit, survey

import mvglm
from mvglm import Cumulative, DataError, ModelError, table_to_long

FRAME = survey().assign(dose=lambda d: d["site"] % 3 * 2.5, one=1)
FRAME = FRAME.query("not (g == 'a' and dose == 0 and y == 'mild')")  # an empty cell
TEXT = FRAME.astype({"y": str})
TYPED = pd.DataFrame(
    {
        "sex": ["m", "m", "f", "f"],
        "party": ["rep", "dem"] * 2,
        "low": [11, 20, 31, 14],
        "mid": [25, 16, 17, 19],
        "high": [3, None, 12, 22],
    }
)


def crosstab(data, **options):
    return pd.crosstab([data["g"], data["dose"]], data["y"], **options)


def pivot(data, values, aggfunc="sum", **options):
    return data.pivot_table(values, ["g", "dose"], "y", aggfunc, observed=True, **options)


LAYOUTS = {
    "crosstab": crosstab,
    "margins": lambda d: crosstab(d, margins=True),
    "named margins": lambda d: crosstab(d, margins=True, margins_name="Grand total"),
    "transposed": lambda d: crosstab(d, margins=True).T,
    "stacked": lambda d: crosstab(d, margins=True).stack(),
    "labels in columns": lambda d: crosstab(d, margins=True).reset_index().set_index("dose"),
    "two levels across": lambda d: pd.crosstab(d["g"], [d["dose"], d["y"]], margins=True),
    "pivot": lambda d: pivot(d, "one"),
    "values and aggfunc": lambda d: pivot(d, ["one"], ["sum"], margins=True),
    "size": lambda d: d.groupby(["g", "dose", "y"], observed=True).size(),
    "value_counts": lambda d: d.value_counts(["g", "dose", "y"]),
    "within groups": lambda d: d.groupby(["g", "dose"])["y"].value_counts(),
    "unsorted": lambda d: d.groupby(["g", "dose"])["y"].value_counts(sort=False),
    "one column": lambda d: d.value_counts(["g", "dose", "y"]).to_frame(),
    "long already": lambda d: d.value_counts(["dose", "g", "y"]).reset_index(),
}


def fitted(long, formula="y ~ g + dose"):
    return Cumulative.from_formula(formula, long, freq_weights="count").fit()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_table_fits_as_its_subjects_do(layout):
    expected = Cumulative.from_formula("y ~ g + dose", FRAME).fit()
    table = LAYOUTS[layout](FRAME)
    before = table.copy()
    long = table_to_long(table)
    assert table.equals(before)
    assert sorted(long) == ["count", "dose", "g", "y"]
    assert long["count"].dtype == np.int64
    assert_same_fit(fitted(long), expected)
    of_text = LAYOUTS[layout](TEXT)
    with pytest.raises(DataError, match="order of the response 'y' is not given"):
        fitted(table_to_long(of_text))
    assert_same_fit(fitted(table_to_long(of_text, {"y": LEVELS})), expected)


def order(column):
    ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    return list(column.cat.categories) if ordered else None


def test_a_typed_table_keeps_its_order():
    long = table_to_long(TYPED, columns="y")
    assert [order(long[name]) for name in ("sex", "party", "y")] == [
        ["m", "f"],
        ["rep", "dem"],
        ["low", "mid", "high"],
    ]
    assert long["count"].tolist() == [11, 25, 3, 20, 16, 0, 31, 17, 12, 14, 19, 22]
    levels = {name: order(long[name]) for name in ("sex", "party", "y")}
    counts = TYPED.iloc[:, 2:].to_numpy()
    unnamed = TYPED.set_index(["sex", "party"]).rename_axis([None, None])
    for same in (
        table_to_long(counts, levels),
        table_to_long(counts.reshape(2, 2, 3).tolist(), levels),
        table_to_long(unnamed, rows=["sex", "party"], columns="y"),
        table_to_long(TYPED.to_dict("list"), columns="y"),
        table_to_long(pd.Series(counts.ravel(), pd.MultiIndex.from_frame(long.iloc[:, :3]))),
        table_to_long(long),
    ):
        pd.testing.assert_frame_equal(same, long)


@pytest.mark.parametrize(
    ("labels", "kept"),
    [
        (["high", "low"], False),
        (["low", "high"], True),
        (["agree", "Disagree", "neutral"], False),
        (["1", "10", "2"], False),
        (["1 poor", "2 fair", "3 good"], True),
        (["A", "B", "C"], True),
    ],
)
def test_only_an_order_that_sorting_does_not_explain_is_kept(labels, kept):
    table = pd.DataFrame([[3, 8, 4][: len(labels)]] * 2, ["a", "b"], labels)
    assert order(table_to_long(table)["column"]) == (labels if kept else None)
    assert order(table_to_long(table.to_numpy(), {"g": [0, 1], "y": labels})["y"]) == labels


def test_the_order_of_counts_or_of_raw_data_is_none():
    y = pd.Series(["mid"] * 2 + ["low"] * 3 + ["high"], name="y")
    for table in (y.value_counts(), y.value_counts(sort=False), y.groupby(y).size().sort_values()):
        assert order(table_to_long(table)["y"]) is None


def test_a_categorical_stays_as_it_is():
    y = FRAME["y"].cat.as_unordered().cat.add_categories("fatal")
    assert table_to_long(y.value_counts())["y"].dtype == y.dtype
    assert table_to_long([5, 7], {"y": pd.Categorical(["b", "a"])})["y"].dtype == "category"


def test_positions_are_categories():
    for table in ([[5, 9, 3], [8, 2, 6], [4, 4, 7]], pd.DataFrame(np.eye(3) + 4)):
        assert "row[T.2]" in fitted(table_to_long(table), "column ~ row").params
    assert list(table_to_long(np.ones((2, 2, 2)))) == ["axis_0", "axis_1", "axis_2", "count"]


def test_subtotals():
    counts = TYPED.fillna(0).set_index(["sex", "party"])
    table = counts.copy()
    for sex in "mf":
        table.loc[(sex, "Total"), :] = counts.loc[sex].sum()
    table.loc[("Total", "Total"), :] = counts.sum()
    table["Row total"] = table.sum(axis=1)
    pd.testing.assert_frame_equal(table_to_long(table), table_to_long(counts))


def test_levels_that_only_sound_like_totals():
    table = pd.DataFrame([[1, 2, 7], [3, 4, 1]], ["a", "b"], ["None", "Some", "All"])
    assert table_to_long(table, {"column": list(table)})["count"].sum() == 18
    assert table_to_long(table.to_numpy(), {"g": [0, 1], "y": list(table)})["count"].sum() == 18
    assert table_to_long(table.rename(columns={"All": "Not at all"}))["count"].sum() == 18


@pytest.mark.parametrize("normalize", ["index", "columns", "all"])
def test_shares(normalize):
    with pytest.warns(mvglm.DataWarning, match="adds up to 1,.*normalize="):
        table_to_long(crosstab(FRAME, normalize=normalize))


TWO = {"a": ["x", "y"], "b": [1, 2]}
DOSES = pd.DataFrame({"dose": [0, 5], "no": [9, 4], "yes": [1, 6]})
REFUSALS = {
    "'everybody' in 'g' are the sum": (crosstab(FRAME, margins=True, margins_name="everybody"),),
    "3 in 'row' are the sum": (pd.crosstab(FRAME["g"], FRAME["y"], margins=True).to_numpy(),),
    "'All' in 'g' looks like a total.*aggfunc": (pivot(FRAME, "one", "mean", margins=True),),
    "with 65 for 55": (TYPED.assign(Total=[39, 36, 60, 65]),),
    "with 9 for 8": ([[1, 2, 3], [2, 2, 4], [4, 4, 9]], {"a": [1, 2, 3], "b": [1, 2, "Sum"]}),
    r"several values=.*table\['one'\]": (pivot(FRAME, ["one", "site"]),),
    "'mid' has negative values": (TYPED.assign(mid=[1, -1, 2, 3]),),
    "'table' has negative values": ([[1, -2], [3, 4]],),
    "infinite": ([[1, np.inf], [3, 4]],),
    "'mid' .* 'x'": (TYPED.assign(mid=[1, "x", 2, 3]),),
    "'high' must hold counts": (TYPED.set_index("sex").assign(high="many"),),
    "must hold counts, but it has 'a'": ([["a", 1], ["b", 2]],),
    "differ in length": ([[1, 2], [3]],),
    r"shape \(2, 3\).*2 for 'b'.*'Total'": (np.ones((2, 3)), TWO),
    r"np.reshape\(table, \(2, 2\)\)": (np.ones(4), TWO),
    "lists 'x' more than once": (np.ones(2), {"a": ["x", "x"]}),
    "sex = 'm' more than once": (TYPED.drop(columns="party"),),
    "column = 'no' more than once": (DOSES.set_index("dose")[["no", "no"]],),
    "ffill": (TYPED.assign(sex=["m", None, "f", None]),),
    "variable named 'count'": (TYPED.rename(columns={"sex": "count"}),),
    "Two variables .* 'g'": (pd.crosstab(FRAME["g"], FRAME["h"]).rename_axis(columns="g"),),
    "long already": (DOSES.assign(g=["a", "b"], count=1).iloc[:, [3, 0, 4]],),
    "rows='dose'": (DOSES,),
    "'y' has 'severe', which levels= does not list": (crosstab(TEXT), {"y": LEVELS[:3]}),
    "Did you mean 'dose'": (crosstab(TEXT), {"doze": [0]}),
    "levels must be a dict": (np.ones((2, 2)), ["a", "b"]),
    "a row for each subject": (FRAME[["g", "y"]],),
    "no counts": ([],),
    "not str": ("table.csv",),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises((DataError, ModelError), match=message):
        table_to_long(*REFUSALS[message])


def test_numbers_as_row_labels():
    assert table_to_long(DOSES, rows="dose")["dose"].tolist() == [0, 0, 5, 5]
    assert table_to_long(DOSES, rows=[])["count"].sum() == 25
    with pytest.raises(DataError, match="Did you mean 'dose'"):
        table_to_long(DOSES, rows="doze")
    with pytest.raises(ModelError, match="columns= has 2 names"):
        table_to_long(DOSES, rows="dose", columns=["a", "b"])


@settings(max_examples=40)
@given(
    arrays(int, array_shapes(min_dims=2, max_dims=4, max_side=3), elements=st.integers(0, 9)),
    st.data(),
)
def test_round_trip(counts, data):
    kinds = st.sampled_from([["none", "mild", "bad"], [0.5, 2, 10]])
    levels = {f"v{i}": data.draw(kinds)[:size] for i, size in enumerate(counts.shape)}
    long = table_to_long(counts, levels)
    assert list(zip(*(long[name] for name in levels), strict=True)) == [*product(*levels.values())]
    assert (long["count"].to_numpy().reshape(counts.shape) == counts).all()
    names, split = list(levels), data.draw(st.integers(1, counts.ndim - 1))
    table = long.pivot_table(
        "count",
        names[:split],
        names[split:],
        "sum",
        margins=data.draw(st.booleans()),
        observed=True,
    )
    again = table_to_long(table, levels)
    pd.testing.assert_frame_equal(again.sort_values(names, ignore_index=True), long)


def test_the_example():
    example = doctest.DocTestParser().get_doctest(table_to_long.__doc__, {}, "", None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
