"""The rule for printed numbers, and that it holds wherever a number is printed."""

import re
from functools import cache

import maketables
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import survey

import mvglm
from mvglm import BaselineCategory, Cumulative
from mvglm.report.digits import label, number, ratio
from mvglm.report.tables import HypothesisTest, ResultTable, grid_of

SIZES = st.builds(lambda m, e: m * 10.0**e, st.floats(1, 10), st.integers(-15, 15))
VALUES = SIZES | SIZES.map(lambda size: -size)


def digits(text):
    return len(re.sub(r"e.*|\D", "", text).lstrip("0"))


@cache
def fit_in(unit, family=Cumulative):
    return family.from_formula("y ~ x", survey().assign(x=lambda d: d["x"] * unit)).fit()


@settings(max_examples=300)
@given(VALUES, st.booleans())
def test_a_number_has_three_digits_at_least_and_ten_at_most(value, small):
    text = number(value, small=small)
    assert 3 <= digits(text) <= 10
    assert float(text) == pytest.approx(value, rel=0.00501, abs=0)
    if 0.01 <= abs(value) < 1e4 and not small:
        assert text == f"{value:.4f}"


@settings(max_examples=300)
@given(VALUES, st.integers(0, 4))
def test_a_statistic_keeps_its_decimals_within_ten_digits(value, decimals):
    text = number(value, decimals)
    assert digits(text) <= 10
    assert float(text) == pytest.approx(value, rel=1e-9, abs=0.501 * 10**-decimals)
    assert float(text) or not text.startswith("-")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.0034, "1.0034"), (1.0, "1.0000"), (1.0000349, "1.0000349"), (0.999877, "0.999877"),
        (1 + 2.5e-12, "1+2.50e-12"), (1 - 2.5e-12, "1-2.50e-12"), (np.inf, "inf"), (np.nan, "nan"),
    ],
)  # fmt: skip
def test_a_ratio_shows_its_distance_from_one(value, text):
    assert ratio(value) == text


def test_labels_stay_as_typed_unless_they_were_computed():
    given = [2.0, 12345.678, 0.1 + 0.2, 1 / 3, np.float32(1 / 3), pd.Interval(0, 2 / 3), ("a", 7)]
    shown = ["2.0", "12345.678", "0.3", "0.333333", "0.333333", "(0, 0.666667]", "a, 7"]
    assert list(map(label, given)) == shown


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float64", "Float32", object, "category"])
def test_the_dtype_does_not_change_the_digits(dtype):
    frame = pd.DataFrame({2 / 3: pd.Series([1 / 30, 1 / 300, 1e-9, None]).astype(dtype)})
    grid = grid_of(frame.assign(by=1 / 7).set_axis(np.arange(1, 5) / 3), ["by"], blank="-")
    assert grid.header == ["", "0.666667"]
    assert grid.rows == [
        ["0.142857"], ["0.333333", "0.033333"], ["0.666667", "0.003333"], ["1.0", "1.00e-09"],
        ["1.33333", "-"],
    ]  # fmt: skip


@pytest.mark.parametrize("unit", [1e-9, 2e4, 1e12])
def test_the_units_of_a_covariate_lose_no_digits(unit):
    fit = fit_in(unit)
    slope, error = number(fit.params["x"]), number(fit.bse["x"])
    exports = [fit, fit.t_test("x"), fit.t_test("x").to_latex(), maketables.ETable([fit]).df.values]
    for text in map(str, exports):
        assert slope in text
        assert error in text
    for result in (fit, fit.odds_ratios(), fit.get_margeff(), fit.get_prediction(), fit.gof()):
        assert max(map(digits, re.findall(r"[\d.]+", str(result)))) <= 10


@pytest.mark.parametrize("unit", [2e4, 1e12])
def test_an_odds_ratio_for_one_dollar_is_not_printed_as_one(unit):
    table = fit_in(unit).odds_ratios()
    for text in (str(table), table.to_latex()):
        assert not re.search(r"1\.0+\s", text)
        assert ratio(table["odds_ratio"].iloc[0]) in text


def test_maketables_obeys_a_format_that_is_asked_for():
    fit = fit_in(2e4)
    assert f"{fit.params['x']:.8f}" in maketables.ETable([fit], coef_fmt="b:.8f").df.to_string()


def test_pandas_options_for_latex_still_work():
    text = ResultTable({"a_b": [1 / 3], "c": ["5%"]}).to_latex(float_format="%.2f", index=False)
    assert r"a\_b" in text
    assert r"0.33 & 5\%" in text


def test_models_of_a_census_can_be_told_apart():
    people = survey().assign(n=100_000)
    fits = [Cumulative.from_formula(f, people, freq_weights="n").fit() for f in ("y ~ g", "y ~ h")]
    assert all(f"{fit.aic:.1f}"[:-2] in str(mvglm.compare(*fits)) for fit in fits)


@pytest.mark.parametrize(("pvalue", "text"), [(0.0, "p < 0.0001"), (0.012345, "p = 0.0123")])
def test_a_tests_p_value_is_printed_as_in_a_table(pvalue, text):
    assert f"on 1 df, {text}\n" in str(HypothesisTest(5.0, pvalue, 1, "A test", "nothing"))


@pytest.mark.parametrize(
    ("unit", "exponentiate"), [(1e-9, False), (2e4, False), (2e4, True), (1e12, True)]
)
def test_the_heatmap_rounds_no_effect_away(unit, exponentiate):
    fit = fit_in(unit, BaselineCategory)
    figure = fit.plot_coefficients("heatmap", exponentiate=exponentiate)
    texts = [text.get_text() for text in figure.axes[0].texts]
    plt.close(figure)
    assert len(texts) >= 3
    assert all(len(text) <= 8 and not re.fullmatch(r"−?[01]\.0+", text) for text in texts)
