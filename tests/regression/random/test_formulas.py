"""lme4's notation, the layouts of grouped data, and what is refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from choices import LONG, trips
from grouped import grouped, layout
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mvglm
from mvglm import BaselineCategory, Cumulative, DataError, ModelError

FRAME = grouped(np.random.default_rng(0), 24, 9, slope=0.5, id=1.2, room=0.8, week=2.0)
FRAME["number"] = FRAME["room"] % 3  # starts again in each group


def fit_of(terms, frame=FRAME, **options):
    return Cumulative.from_formula(f"y ~ {terms}", frame, **options).fit()


def assert_same(one, other, tolerance=1e-6):
    assert one.llf == pytest.approx(other.llf, abs=tolerance)
    assert_allclose(one.params, other.params, atol=tolerance)
    assert_allclose(one.bse, other.bse, atol=tolerance)
    assert one.df_inference == other.df_inference


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("(1|id)", "1 + (1 | id)"),
        ("(week|id) + x", "x + (1 + week | id)"),
        ("x+(0+week|C(id))+(1|Q('id'))", "x + (0 + week | id) + (1 | id)"),
        ("(week - 1 | id) + x - 1", "0 + x + (0 + week | id)"),
        ("x + (1 + week || id)", "x + (1 + week || id)"),
        ("x + (1 | id/number)", "x + (1 | id) + (1 | id:number)"),
        ("x + \\\n (1 | id)", "x + (1 | id)"),
        ("(1 | id) + (1 | id)", "1 + (1 | id)"),
        ("I((arm > 0) | (x > 1)) + (1 | id)", "I((arm > 0) | (x > 1)) + (1 | id)"),
        ("I(null == '(1 | id)') + x", "I(null == '(1 | id)') + x"),
    ],
)
def test_the_formula_is_read_as_meant(typed, meant):
    assert Cumulative.from_formula(f"y ~ {typed}", FRAME).formula == f"y ~ {meant}"


def test_labels():
    labels = Cumulative.from_formula("y ~ (1 + week | id) + (1 | id:number)", FRAME).exog_names
    assert labels[3:] == [
        "sd[Intercept | id]",
        "sd[week | id]",
        "corr[Intercept, week | id]",
        "sd[Intercept | id:number]",
    ]
    labels = BaselineCategory.from_formula("y ~ (1 + x || id)", FRAME.query("y < 4")).exog_names
    assert labels[4:6] == ["corr[1 ~ Intercept, 2 ~ Intercept | id]", "sd[1 ~ x | id]"]


def test_nesting_is_recognised_from_the_ids():
    spelt = fit_of("x + (1 | id/number)")
    assert_same(fit_of("x + (1 | id) + (1 | room)"), spelt)
    backwards = fit_of("x + (1 | room) + (1 | id)")
    assert_allclose(backwards.params.iloc[[-1, -2]], spelt.params[-2:], atol=1e-6)
    assert "nested" in str(backwards)
    assert "quadrature" in backwards.integration.method
    assert "crossed" in str(fit_of("x + (1 | id) + (1 | number)"))
    assert spelt.random_effects["id:number"].index.names == ["id", "number"]


def test_uncorrelated_effects_in_three_spellings():
    fit = fit_of("x + (1 + week || id)")
    assert_same(fit_of("x + (1 | id) + (0 + week | id)"), fit)
    held = Cumulative.from_formula("y ~ x + (1 + week | id)", FRAME)
    held = held.fit_constrained("corr[Intercept, week | id] = 0")
    assert held.llf == pytest.approx(fit.llf, abs=2e-3)
    assert_allclose(held.params[:-1], fit.params, atol=2e-3)


@pytest.mark.parametrize("random", ["(1 | id)", "(1 | id/room)", "(1 | id) + (1 | item)"])
@given(seed=st.integers(0, 1000))
def test_the_order_of_rows_and_the_kind_of_ids_change_nothing(random, seed):
    shuffled = FRAME.sample(frac=1, random_state=seed)
    ids = [lambda v: f"s{v:02}", lambda v: v + 2**60, lambda v: v / 2][seed % 3]
    fit, other = (
        fit_of(f"x + {random}"),
        fit_of(f"x + {random}", shuffled.assign(id=shuffled["id"].map(ids))),
    )
    assert_same(other, fit)
    assert_allclose(other.random_effects["id"], fit.random_effects["id"], atol=1e-5)
    assert list(other.random_effects["id"].index) == list(map(ids, range(24)))


@pytest.mark.parametrize("random", ["(1 | id)", "(1 | id) + (1 | number)"])
def test_counts_are_repeated_rows(random):
    counts = FRAME.groupby(["id", "arm", "number", "y"]).size()
    fit = fit_of(f"arm + {random}")
    assert_same(fit_of(f"arm + {random}", counts.reset_index(name="n"), freq_weights="n"), fit)
    table = counts.unstack(fill_value=0).add_prefix("y")
    assert_same(Cumulative.from_formula(f"y1 + y2 + y3 + y4 ~ arm + {random}", table).fit(), fit)


def test_a_row_of_counts_can_have_an_effect_of_its_own():
    table = pd.crosstab(FRAME["id"], FRAME["y"]).add_prefix("y")
    assert_same(
        Cumulative.from_formula("y1 + y2 + y3 + y4 ~ (1 | id)", table).fit(), fit_of("(1 | id)")
    )


def test_the_minus_sign_subtracts_the_effects():
    plus, minus = fit_of("x + (1 + week | id)"), fit_of("x + (1 + week | id)", sign="-")
    assert_allclose(minus.params * [1, 1, 1, -1, 1, 1, 1], plus.params, atol=1e-6)
    assert_allclose(minus.random_effects["id"], -plus.random_effects["id"], atol=1e-6)
    assert_allclose(minus.predict(conditional=True), plus.predict(conditional=True), atol=1e-6)


def test_the_units_and_origin_of_a_slope_change_no_probability():
    fit = fit_of("week + (1 + week | id)")
    far = fit_of("year + (1 + year | id)", FRAME.assign(year=2000 + 10 * FRAME["week"]))
    assert far.llf == pytest.approx(fit.llf, abs=2e-3)
    assert far.params["sd[year | id]"] * 10 == pytest.approx(fit.params["sd[week | id]"], rel=2e-3)
    assert_allclose(far.predict(conditional=True), fit.predict(conditional=True), atol=1e-3)


def test_the_reference_of_a_nominal_model_changes_no_probability():
    frame = grouped(np.random.default_rng(1), 40, 8, BaselineCategory, id=1.0)
    one, other = (
        BaselineCategory.from_formula("y ~ arm + (1 | id)", frame, ref=r).fit() for r in (1, 3)
    )
    assert one.llf == pytest.approx(other.llf, abs=2e-3)
    assert_allclose(one.predict(conditional=True), other.predict(conditional=True), atol=1e-3)
    assert_allclose(one.anova()["pvalue"], other.anova()["pvalue"], atol=1e-3)


def test_rows_with_missing_values_are_dropped_whatever_their_ids():
    gaps = FRAME.assign(
        week=FRAME["week"].mask(FRAME.index < 12), id=FRAME["id"].mask(FRAME.index < 3)
    )
    assert_same(fit_of("x + (1 + week | id)", gaps), fit_of("x + (1 + week | id)", FRAME[12:]))


def test_dask_gives_the_fit_in_memory():
    lazy = dd.from_pandas(FRAME, npartitions=4)
    ours, local = (fit_of("arm + x + (1 | id)", frame) for frame in (lazy, FRAME))
    assert_same(ours, local)
    pd.testing.assert_frame_equal(ours.random_effects["id"], local.random_effects["id"], atol=1e-6)
    for conditional in (False, True):
        found = ours.predict(conditional=conditional).compute()
        assert_allclose(found, local.predict(conditional=conditional), atol=1e-6)
    assert ours.test_parallel().statistic == pytest.approx(
        local.test_parallel().statistic, abs=1e-5
    )
    with pytest.raises(DataError, match=r"one partition.*shuffle\('id'\)"):
        fit_of("x + (1 | id)", dd.from_pandas(FRAME, npartitions=5))
    with pytest.raises(DataError, match="can have one grouping"):
        fit_of("x + (1 | id/room)", lazy)


ODD = FRAME.assign(
    one=1,
    row=range(len(FRAME)),
    lacking=FRAME["id"].mask(FRAME.index < 4),
    twin=FRAME["id"] + 100,
    spelt=np.where(FRAME.index == 0, "S0", "s" + FRAME["id"].astype(str)),
    alike=FRAME["id"] * 4 + FRAME["y"],
    dotted=np.where(FRAME.index < 4, ".", FRAME["id"].astype(str)),
    long=FRAME["id"] + 2.0**55,
)


@pytest.mark.parametrize(
    ("terms", "error", "cause"),
    [
        ("x + (1 | one)", DataError, "makes one group"),
        ("x + (1 | row)", DataError, "a group for each row"),
        ("x + (1 | lacking)", DataError, "'lacking' are missing in 4 rows"),
        ("x + (1 | spelt)", DataError, "differ only in case"),
        ("x + (1 | dotted)", DataError, "looks like a missing value"),
        ("x + (1 | long)", DataError, "floats too long"),
        ("x + (1 | alike)", DataError, "Separation: the response never changes within a group"),
        ("x + (1 | ids)", DataError, "Did you mean 'id'"),
        ("x + (1 | id) + (1 | twin)", DataError, "put the same rows together"),
        ("x + (1 + arm | id)", DataError, "changes within the groups"),
        ("C(id) + (1 | id)", DataError, "an intercept of its own"),
        ("x + (1 | id) + (x | id)", ModelError, "two effects of 'Intercept'"),
        ("x + (1 + one | id)", ModelError, "cannot be told apart"),
        ("x + (0 | id)", ModelError, "has no effect"),
        ("x + 1 | id", ModelError, "stands in brackets"),
        ("x * (1 | id)", ModelError, "must be added"),
        ("x + (1 | id + item)", ModelError, "a term each"),
        ("x + (1 | id | item)", ModelError, "cannot be read"),
        ("x + ((arm > 0) | (x > 0))", ModelError, "For a logical or"),
        ("x + (C(item) | id)", ModelError, "9 effects of 'id', and the limit is 6"),
        ("(null + x | id) + (x + week | room)", ModelError, "7 effects of 'id' and 'room'"),
    ],
)
def test_refusals_name_their_cause(terms, error, cause):
    with pytest.raises(error, match=cause):
        Cumulative.from_formula(f"y ~ {terms}", ODD)


def test_two_visits_cannot_show_a_slope():
    with pytest.raises(DataError, match="only an intercept can be random"):
        Cumulative.from_formula("minutes ~ (occasion | patient)", mvglm.datasets.load("insomnia"))


def test_too_many_crossed_effects_are_refused():
    frame = layout(np.random.default_rng(0), 6000, 4)
    frame = frame.assign(item=frame.index % 5999, y=frame.index % 3)
    with pytest.raises(ModelError, match=r"5,999 effects\. The limit is 5,000"):
        Cumulative.from_formula("y ~ (1 | id) + (1 | item)", frame)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fit_of("x + (1 | id)", scale="~ arm"), "scale= cannot"),
        (
            lambda: fit_of("x + (1 | id)", FRAME.assign(w=1.5 + FRAME["week"]), weights="w"),
            "sampling weights",
        ),
        (lambda: fit_of("x", nonparallel="~ (1 | id)"), "nonparallel"),
        (lambda: fit_of("x + (1 | id)").model.fit_gee("id"), "two ways to allow for groups"),
        (lambda: fit_of("x + (1 | id)").model.fit("firth"), "not offered with random effects"),
        (lambda: fit_of("x + (1 | id)").model.fit(cov_type="HC0"), "already allow"),
        (lambda: mvglm.MultinomialProbit.from_formula("y ~ (1 | id)", FRAME), "takes no random"),
        (
            lambda: mvglm.ConditionalLogit.from_formula(
                "chosen ~ gc + (1 | case)", trips(), **LONG
            ),
            "use MixedLogit",
        ),
    ],
)
def test_options_that_do_not_go_with_random_effects(call, cause):
    with pytest.raises(ModelError, match=cause):
        call()
