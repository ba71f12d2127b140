"""A term that the formula computes equals the same column computed beforehand."""

import pickle
import types
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from term_data import FRAME, assert_same, fitted, sample, trips

import mvglm
from mvglm import ConditionalLogit, Cumulative, DataError, ModelError

GAPS = FRAME.assign(
    x=FRAME["x"].mask(FRAME.index % 7 == 1),
    z=FRAME["z"].mask(FRAME.index % 5 == 1),
    g=FRAME["g"].mask(FRAME.index % 9 == 2),
    y=FRAME["y"].mask(FRAME.index % 31 == 3),
)


def by_pandas(code, frame, **names):
    return eval(code, {"np": np, "pd": pd, "I": lambda v: v, **names, **dict(frame.items())})


ROW_DEPENDENT = [
    "np.minimum(k, k.quantile(.9))",
    "np.minimum(x, x.quantile(.999))",
    "x.clip(upper=x.mean() + 2.5 * x.std())",
    "I(x - np.mean(x))",
    "I(k / k.max())",
    "I(k > k.median())",
    "k.rank()",
    "x.shift()",
    "x.diff().fillna(0)",
    "x.cumsum()",
    "x.groupby(g).rolling(2).mean().droplevel(0)",
    "pd.qcut(x, 3)",
    "pd.cut(k, 3, labels=False)",
    "x.groupby(g).transform('mean')",
    "g.astype('category').cat.codes",
    "g.map(g.value_counts())",
    # These change no row of the fit, but would change those of new data.
    "x.fillna(x.mean())",
    "np.minimum(np.sign(x), np.sign(x).quantile(.9))",
    "x.clip(upper=x.mean() + 8 * x.std())",
]


@pytest.mark.parametrize("code", ROW_DEPENDENT)
def test_a_term_of_other_rows_is_fitted_as_written_and_never_moved(code):
    fit = fitted(f"y ~ {code}")
    expected = fitted("y ~ made", FRAME.assign(made=by_pandas(code, FRAME)))
    for one in (fit, pickle.loads(pickle.dumps(fit))):
        assert_same(one, expected)
        assert_allclose(one.predict(), expected.predict())
        for call in (partial(one.predict, FRAME), one.get_margeff):
            with pytest.raises(ModelError, match="other rows"):
                call()
    with pytest.raises(ModelError, match="other partitions"):
        fitted(f"y ~ {code}", dd.from_pandas(FRAME, npartitions=3))


@pytest.mark.parametrize("code", ["np.minimum(k, k.quantile(.9))", "x.diff()", "x.rank()"])
def test_a_term_sees_rows_that_are_dropped_for_other_columns(code):
    expected = fitted("y ~ made + z", GAPS.assign(made=by_pandas(code, GAPS)))
    assert_same(fitted(f"y ~ {code} + z", GAPS), expected)


def test_a_numpy_statistic_is_not_spoilt_by_a_gap():
    made = (GAPS["x"] > GAPS["x"].median()).astype(float).mask(GAPS["x"].isna())
    assert_same(fitted("y ~ I(x > np.median(x))", GAPS), fitted("y ~ made", GAPS.assign(made=made)))


def test_many_rows_are_not_evaluated_in_blocks():
    frame, code = sample(40_000), "np.minimum(k, k.quantile(.9))"
    frame["made"] = by_pandas(code, frame)
    fit = fitted(f"y ~ {code}", frame, scale=f"~ {code}")
    assert_same(fit, fitted("y ~ made", frame, scale="~ made"), 1e-6)


def test_the_rows_of_the_fit_are_evaluated_once():
    class Root:
        lengths = ()

        def __call__(self, values):
            type(self).lengths += (len(values),)
            return np.sqrt(values)

    frame = sample(20_000)
    model = Cumulative.from_formula("y ~ root(z) + g", frame, eval_env={"root": Root()})
    before = Root.lengths
    assert [n for n in before if n > 1000] == [20_000]
    fit = model.fit()
    fit.anova(), fit.predict(), fit.get_prediction().summary_frame()
    assert Root.lengths == before


def test_a_response_of_other_rows():
    frame = FRAME.assign(made=pd.qcut(FRAME["x"], 3, labels=False))
    assert_same(fitted("pd.qcut(x, 3, labels=False) ~ k", frame), fitted("made ~ k", frame))


def test_a_lag_in_choice_data_follows_the_rows_as_given():
    frame = trips()
    frame["made"] = frame["x"].shift().fillna(0)
    ours, expected = (
        ConditionalLogit.from_formula(f"y ~ x + {term}", frame, case="case", alt="alt").fit()
        for term in ("x.shift().fillna(0)", "made")
    )
    assert_same(ours, expected)


def test_a_random_term_is_saved_with_its_values():
    fit = fitted("y ~ I(x + rng.normal(size=len(x)))", names={"rng": np.random.default_rng(0)})
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(), fit.predict())


def test_codes_that_differ_between_partitions_are_refused():
    lazy = dd.from_pandas(FRAME.sort_values("g", ignore_index=True), npartitions=4)
    with pytest.raises(ModelError, match="other partitions"):
        fitted("y ~ g.cat.codes", lazy.astype({"g": "category"}))
    known = FRAME.astype({"g": "category"})
    lazy = dd.from_pandas(known.sort_values("g", ignore_index=True), npartitions=4)
    assert_same(fitted("y ~ g.cat.codes", lazy), fitted("y ~ g.cat.codes", known))


# The caller's variables

KNOT = 2


def hinge_at_global(values):
    return np.maximum(values - KNOT, 0)


def answers(fit):
    new = {"z": [1.5, 9.0]}
    found = [fit.predict(new), fit.get_margeff().summary_frame()["estimate"], fit.predict()]
    return [*found, pickle.loads(pickle.dumps(fit)).predict(new)]


@pytest.mark.parametrize(
    "code",
    [
        "outer(z)",
        "by_default(z)",
        "np.maximum(z - box.knot, 0)",
        "np.maximum(z - nested['knots'][0], 0)",
        "bound(z)",
        "vectorised(z)",
    ],
)
def test_a_fit_does_not_follow_later_changes(code):
    knot, knots = 2, np.array([2.0])
    box, nested = types.SimpleNamespace(knot=2), {"knots": [2]}

    def inner(values):
        return np.maximum(values - knot, 0)

    names = {
        "outer": lambda values: 1 * inner(values),
        "by_default": lambda values, at=knots: np.maximum(values - at[0], 0),
        "bound": partial(lambda at, values: np.maximum(values - at[0], 0), knots),
        "vectorised": np.vectorize(lambda value: max(value - knot, 0.0)),
    }
    fit = fitted(f"y ~ {code}", names=names | {"box": box, "nested": nested})
    knot = knots[0] = box.knot = nested["knots"][0] = 3
    for found, expected in zip(
        answers(fit), answers(fitted("y ~ np.maximum(z - 2, 0)")), strict=True
    ):
        assert_allclose(found, expected, 1e-7)


def test_a_change_that_cannot_be_kept_out_is_refused():
    class Settings:
        knot = 2

    fit = fitted("y ~ np.maximum(z - Settings.knot, 0)", names={"Settings": Settings})
    before = fit.predict()
    Settings.knot = 3
    assert_array_equal(fit.predict(), before)
    for call in (partial(fit.predict, {"z": 3}), fit.get_margeff, partial(pickle.dumps, fit)):
        with pytest.raises(ModelError, match="'Settings' reads has changed"):
            call()


def test_an_imported_function_is_saved_by_name_and_watched(monkeypatch):
    fit = fitted("y ~ x + hinge(z)", names={"hinge": hinge_at_global})
    assert b"KNOT" not in pickle.dumps(fit)
    monkeypatch.setitem(globals(), "KNOT", 3)
    for call in (partial(fit.predict, {"x": 0, "z": 3}), fit.test_lipsitz):
        with pytest.raises(ModelError, match="'hinge' reads has changed"):
            call()


class Study:
    knot = 2


def test_a_change_between_saving_and_opening_is_refused(monkeypatch):
    stored = pickle.dumps(fitted("y ~ np.maximum(z - Study.knot, 0)", names={"Study": Study}))
    assert pickle.loads(stored).converged
    monkeypatch.setattr(Study, "knot", 3)
    with pytest.raises(ModelError, match="'Study' reads has changed"):
        pickle.loads(stored)


def test_a_function_that_edits_its_argument_changes_no_column():
    def capped(values):
        values[values > 1] = 1
        return values

    fit = fitted("y ~ capped(x) + x", names={"capped": capped})
    assert_same(fit, fitted("y ~ np.minimum(x, 1) + x"))


# Missing values


def zero_for_gaps(values):
    return values.fillna(0)


def positive(values):
    assert not values.isna().all() or len(values) < len(FRAME)
    return values > 0


def over(one, other):
    return one / other.fillna(3) > 0.1


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        ("I(x > 0)", "x"),
        ("I(g == 'a')", "g"),
        ("g.isin(['a'])", "g"),
        ("np.where(x > 0, 1, 0)", "x"),
        ("I(x.fillna(0) * (z > 2))", "z"),
        ("np.where(pd.isna(x), 0, z > 2)", "z"),
        ("I(x.fillna(z) > 1)", "x.fillna(z)"),
        ("np.where(pd.isna(x), z, x)", "x.fillna(z)"),
        ("x.fillna(0)", "k"),
        ("g.fillna('unstated')", "k"),
        ("x.isna()", "k"),
        ("np.nan_to_num(x)", "k"),
        ("x.where(x.notna(), 1)", "k"),
        ("x.replace(np.nan, 1)", "k"),
        ("x.add(z, fill_value=0)", "x.fillna(z)"),
        ("x.apply(lambda v: 0 if pd.isna(v) else v)", "k"),
        ("zero_for_gaps(x)", "k"),
        ("positive(x)", "x"),
        ("over(x, z)", "x"),
        ("I(x.notna() & (x > 0))", "k"),
        ("np.isnan(x)", "k"),
        ("np.fmax(x, 0)", "k"),
        ("np.where(x.isna(), 2, np.where(x > 0, 1, 0))", "k"),
    ],
)
def test_a_gap_drops_the_row_unless_the_term_fills_it(code, needed):
    names = {"zero_for_gaps": zero_for_gaps, "positive": positive, "over": over}
    made = pd.Series(by_pandas(code, GAPS, **names))
    made = made.astype(float) if made.dtype == bool else made
    frame = GAPS.assign(made=made.where(by_pandas(needed, GAPS).notna()))
    fit, expected = fitted(f"y ~ {code}", frame, names=names), fitted("y ~ made", frame)
    assert_same(fit, expected)
    assert_same(fitted(f"y ~ {code}", dd.from_pandas(frame, npartitions=3), names=names), expected)
    for found in (fit.predict(), fit.predict(frame), pickle.loads(pickle.dumps(fit)).predict()):
        assert_allclose(found, expected.predict(), 1e-7)
    assert_allclose(fit.predict(frame[1:3]), expected.predict()[1:3], 1e-7)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_lone_gap_in_new_data_is_filled(gap, dtype):
    frame = GAPS.astype({"g": dtype})
    fit = fitted("y ~ x.fillna(0) + g.fillna('a').str.upper()", frame)
    assert_allclose(fit.predict({"x": gap, "g": gap}), fit.predict({"x": 0, "g": "a"}))


def test_transforms_learn_from_the_rows_that_are_left():
    left = GAPS.dropna(subset=["y", "z"]).fillna({"x": 0})
    fit = fitted("y ~ center(x.fillna(0)) + bs(x=z, df=4)", GAPS)
    assert_same(fit, fitted("y ~ center(x) + bs(z, df=4)", left))
    left = GAPS.dropna(subset="y")
    left = left.assign(x=(left["x"] - left["x"].mean()).fillna(0))
    assert_same(fitted("y ~ np.nan_to_num(center(x))", GAPS), fitted("y ~ x", left))


def test_a_gap_is_counted_only_where_it_costs_a_row():
    assert fitted("y ~ x.fillna(0) + I(x**2)", GAPS).nobs == len(GAPS.dropna(subset=["x", "y"]))
    assert fitted("y ~ x.fillna(0)", GAPS.dropna(subset="y"), missing="raise").converged
    with pytest.raises(DataError, match=r"1 row \(x.shift\(\): 1\)"):
        fitted("y ~ x.shift()", missing="raise")


def test_margins_of_a_filled_variable_move_the_values_that_exist():
    frame = GAPS.dropna(subset="y")
    fit = fitted("y ~ x.fillna(0) + x.isna() + g.fillna('unstated')", frame)
    above, below = (fit.predict(frame.assign(x=frame["x"] + h)).mean() for h in (1e-5, -1e-5))
    effects = fit.get_margeff().summary_frame().reset_index()
    assert_allclose(effects.query("variable == 'x'")["estimate"], (above - below) / 2e-5, 1e-6)
    assert fit.grid()["x"].item() == pytest.approx(frame["x"].mean())


# Types

GRADES = FRAME.assign(gpa=np.random.default_rng(2).choice([2.7, 3.0, 3.3, 3.7], len(FRAME)))


def honours(values):
    return np.where(np.asarray(values) >= 3.3, 1.0, 0.0)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float16", "float32[pyarrow]"])
@pytest.mark.parametrize(
    "code",
    [
        "I(gpa >= 3.3)",
        "I(gpa == 3.7)",
        "gpa.between(3.3, 3.7)",
        "I(z * (gpa > 3.7 - 1))",
        "honours(gpa)",
    ],
)
def test_short_floats_compare_as_in_pandas(dtype, code):
    short = GRADES.astype({"gpa": dtype})
    plain = GRADES.astype({"gpa": dtype.lower().removesuffix("[pyarrow]")})
    frame = GRADES.assign(made=np.asarray(by_pandas(code, plain, honours=honours), float))
    fit = fitted(f"y ~ {code}", short, names={"honours": honours})
    expected = fitted("y ~ made", frame)
    assert_same(fit, expected)
    for one in (fit, pickle.loads(pickle.dumps(fit))):
        for new in (short, GRADES, plain.astype({"gpa": float})):
            assert_allclose(one.predict(new), expected.predict(), 1e-7)


def test_short_floats_in_new_data_levels_and_transforms():
    short = GRADES.astype({"gpa": "float32"})
    fit = fitted("y ~ I(gpa >= 3.3)", GRADES)
    assert_allclose(fit.predict(short), fit.predict())
    fit = fitted("y ~ C(gpa)", short)
    assert_allclose(fit.predict(GRADES), fit.predict())
    assert_same(fitted("y ~ center(gpa >= 3.3)", short), fitted("y ~ center(gpa >= 3.3)", GRADES))


@pytest.mark.parametrize(
    "code",
    [
        "np.log(z)",
        "I((z + 2000) * 0.1 - 200)",
        "np.log(np.exp(40 * z))",
        "bs(z.abs(), df=4)",
        "np.maximum(z - 2.5, 0)",
        "x:z",
    ],
)
def test_arithmetic_on_short_floats_keeps_full_precision(code):
    short = FRAME.astype({"x": "float32", "z": "float32"})
    fit, expected = (
        fitted(f"y ~ {code}", f) for f in (short, short.astype({"x": float, "z": float}))
    )
    assert_same(fit, expected, 1e-12)
    assert_allclose(*(f.get_margeff().summary_frame()["estimate"] for f in (fit, expected)), 1e-9)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(-999, 999), st.sampled_from([10, 100, 3, 7]), st.sampled_from(["<", ">=", "=="]))
def test_any_threshold_selects_the_rows_that_pandas_does(numerator, denominator, operator):
    values = (numerator + FRAME["k"].clip(2, 4) - 3) / denominator
    frame, code = (
        FRAME.assign(v=values.astype("float32")),
        f"v {operator} {numerator / denominator}",
    )
    model = Cumulative.from_formula(f"y ~ I(1.0 * ({code}))", frame)
    assert_array_equal(model.exog.iloc[:, -1], by_pandas(code, frame))


def test_small_integers_do_not_overflow():
    frame = FRAME.assign(k=(10 * FRAME["k"]).astype("int8"))
    assert_same(
        fitted("y ~ I(k**3)", frame), fitted("y ~ made", frame.assign(made=1e3 * FRAME["k"] ** 3))
    )


def test_integers_are_spelt_without_a_decimal_point():
    assert_same(fitted("y ~ I(k.astype(str) == '1')"), fitted("y ~ I(k == 1)"))


def test_a_product_in_short_floats_depends_on_no_other_row():
    names = {"loadings": np.random.default_rng(0).normal(size=(3, 2)).astype("f4")}
    fit = fitted("y ~ I(np.column_stack([x, z, k]).astype('f4') @ loadings)", names=names)
    assert_allclose(fit.predict(FRAME[:1]), fit.predict()[:1], 1e-5)


def test_a_factor_stays_one_inside_identity():
    assert_same(fitted("y ~ I(C(k > 3, Sum))"), fitted("y ~ C(k > 3, Sum)"))
    assert_same(fitted("y ~ I(C(k % 3))"), fitted("y ~ C(k % 3)"))


# Hypotheses


def test_a_hypothesis_may_space_a_term_as_the_formula_did():
    fit = fitted("y ~ x + I(x**2) + C(g,Treatment('b'))")
    for typed, place in [("I(x**2) = 0", -1), ('C(g,Treatment("b"))[T.a] = 0', 2)]:
        assert fit.wald_test(typed).pvalue == pytest.approx(fit.pvalues.iloc[place])


def test_pandas_hypotheses_are_read_by_label():
    fit = fitted("y ~ x + z + k")
    rows = pd.DataFrame({"k": [0, 1], "z": [-1, 0], "x": [1, 0]}, index=["same", "one"])
    for given_, text in [
        (rows.iloc[0], "x = z"),
        (rows, "x = z, k = 0"),
        ([rows.iloc[0], rows.iloc[1]], "x = z, k = 0"),
        ((rows, pd.Series({"one": 1, "same": 0})), "x = z, k = 1"),
    ]:
        assert fit.wald_test(given_).statistic == pytest.approx(fit.wald_test(text).statistic)
    with pytest.raises(ModelError, match="No parameter is labelled 'w'"):
        fit.wald_test(pd.Series({"w": 1.0}))


# Sizes

WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 40))).add_prefix("v")
WIDE = WIDE.assign(y=np.arange(90) % 3)


@pytest.mark.parametrize(
    ("terms", "count"),
    [
        ("*".join(WIDE.columns[:30]), "1,073,741,823 terms"),
        (f"({' + '.join(WIDE.columns[:40])})**4", "102,090 terms"),
        (f"({' + '.join(WIDE.columns[:32])})**3", "5,490 parameters"),
        (f"({' + '.join(WIDE.columns[:40])} + v0:v1)**4", "at least 102,090 terms"),
        ("bs(v0, df=10**7)", "10,000,002 parameters"),
        ("v1 + cr(v0, 6000)", "6,003 parameters"),
        ("cc(v0, df=6000)", "6,002 parameters"),
        ("te(cr(v0, df=80), cr(v1, df=80), constraints='center')", "6,401 parameters"),
        ("bs(v0, df=80):bs(v1, df=80)", "6,402 parameters"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_refusal_gives_the_true_count(terms, count):
    with pytest.raises(ModelError, match=f" {count}, and the limit is 5,000"):
        Cumulative.from_formula(f"y ~ {terms}", WIDE)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sets(st.sampled_from(["g", "C(k % 4)", "I(z > 2)", "x", "bs(z, df=3)"]), min_size=1),
        min_size=1,
        max_size=4,
    )
)
def test_the_count_is_that_of_patsy(terms):
    right = " + ".join(":".join(sorted(term)) for term in terms)
    count = patsy.dmatrix(right, FRAME).shape[1] * 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mvglm.limits, "MAX_PARAMETERS", 1)
        with pytest.raises(ModelError, match=f" {count} parameters"):
            mvglm.BaselineCategory.from_formula(f"y ~ {right}", FRAME)


def test_a_grid_is_refused_by_its_lengths():
    with pytest.raises(ModelError, match="3,000,000,000,000 rows, and the limit is 1,000,000"):
        fitted("y ~ x + z").grid(x=range(10**12), z=[1, 2, 3])


def test_a_refusal_counts_the_parameters_of_every_formula():
    with pytest.raises(ModelError, match=" 6,002 parameters"):
        Cumulative.from_formula("y ~ bs(v0, df=3000)", WIDE, nonparallel=True)
    with pytest.raises(ModelError, match=" 16,386 parameters"):
        Cumulative.from_formula("y ~ " + "*".join(WIDE.columns[:14]), WIDE, scale="~ v20")
    frame = trips(30).join(WIDE.drop(columns="y"))
    crossed = "~ " + "*".join(WIDE.columns[:13])
    with pytest.raises(ModelError, match=" 24,578 parameters"):
        ConditionalLogit.from_formula(
            "y ~ x", frame, case="case", alt="alt", chooser="~ age", alt_specific=crossed
        )


def test_a_choice_model_predicts_where_a_term_fills_the_gap():
    frame = trips()
    frame["x"] = frame["x"].mask((frame["alt"] == "r") | (frame.index % 7 == 0))
    frame["age"] = frame["age"].mask(frame["case"] % 5 == 0)
    options = {"case": "case", "alt": "alt"}
    fit = ConditionalLogit.from_formula(
        "y ~ x.fillna(0)", frame, chooser="~ age.fillna(0)", **options
    ).fit()
    filled = frame.fillna(0)
    expected = ConditionalLogit.from_formula("y ~ x", filled, chooser="~ age", **options).fit()
    assert_same(fit, expected)
    assert_allclose(fit.predict(), expected.predict())
    assert_allclose(fit.predict(frame), expected.predict())
    assert_allclose(fit.elasticities("x"), expected.elasticities("x"), atol=1e-9)
    assert fit.get_margeff(at="mean").summary_frame()["estimate"].notna().all()


def test_arithmetic_on_dates_is_a_number():
    frame = FRAME.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(FRAME["k"], "D"))
    names = {"start": pd.Timestamp("2020-01-01"), "one": pd.Timedelta(days=1)}
    assert_same(fitted("y ~ I((day - start) / one)", frame, names=names), fitted("y ~ k"))
