"""Leverage, Cook's distance and DFBETAS, against R and against refits."""

import json
import tracemalloc

import numpy as np
import pytest
from choices import market, model_of
from references import FOLDER
from simulated import LEVELS, count_columns, every_family, long_table, survey
from stored_kinds import fit_of

import mvglm
from mvglm import BaselineCategory, Cumulative, ModelError

R = json.loads((FOLDER / "validation.json").read_bytes())
ADULTS, PEOPLE = mvglm.datasets.load("mental_impairment"), survey(400)


def influence(fit, by=None):
    return fit.get_influence(by).summary_frame()


def assert_like_refit(row, fit, without, share=0.15):
    """To within a share of the largest change."""
    change = ((fit.params - without.params) / fit.bse).to_numpy()
    np.testing.assert_allclose(row.iloc[2:], change, atol=share * np.abs(change).max())


@pytest.mark.parametrize("link", R["glm"])
def test_two_categories_give_the_values_of_glm(link):
    adults = ADULTS.assign(ill=(ADULTS["impairment"] != "well").astype(int))
    found = influence(Cumulative.from_formula("ill ~ ses + life_events", adults, link=link).fit())
    np.testing.assert_allclose(found["hat_diag"], R["glm"][link]["hat"], rtol=1e-5)
    np.testing.assert_allclose(found["cooks_d"], R["glm"][link]["cook"], rtol=1e-5)


@every_family
def test_leverages_are_those_of_vgam(family):
    found = influence(family.from_formula("impairment ~ ses + life_events", ADULTS).fit())
    np.testing.assert_allclose(found["hat_diag"], R["vgam"][family.__name__], rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (BaselineCategory, {}),
        (Cumulative, {"sign": "-", "offset": "z"}),
        (Cumulative, {"scale": "~ h", "link": "probit"}),
        (mvglm.AdjacentCategory, {"weights": "site"}),
    ],
)
def test_dfbetas_are_near_the_change_without_the_row(family, options):
    fit = family.from_formula("y ~ x + g", PEOPLE, **options).fit()
    found = influence(fit)
    assert found["hat_diag"].sum() == pytest.approx(fit.n_params)
    for row in (1, found["cooks_d"].idxmax()):
        without = family.from_formula("y ~ x + g", PEOPLE.drop(row), **options).fit()
        assert_like_refit(found.loc[row], fit, without)


@pytest.mark.parametrize("variant", ["conditional", "nested", "ranked"])
def test_dfbetas_are_near_the_change_without_the_set(variant):
    frame = market(variant, 600)
    fit = model_of(variant, frame).fit()
    found = influence(fit)
    assert found["hat_diag"].sum() == pytest.approx(fit.n_params)
    case = found["cooks_d"].idxmax()
    assert_like_refit(found.loc[case], fit, model_of(variant, frame[frame["case"] != case]).fit())


def test_a_pattern_is_left_out_whole_in_any_layout():
    def fit_to(frame, response="y", **options):
        return BaselineCategory.from_formula(f"{response} ~ g + h", frame, **options).fit()

    fit, columns = fit_to(PEOPLE), count_columns(PEOPLE, ["g", "h"])
    found = influence(fit, "pattern")
    without = fit_to(PEOPLE[(PEOPLE["g"] != "b") | (PEOPLE["h"] != "v")])
    assert_like_refit(found.loc["b", "v"], fit, without)
    change = fit.params - without.params
    distance = change @ np.linalg.solve(fit.cov_params(), change) / fit.n_params
    assert found.loc[("b", "v"), "cooks_d"] == pytest.approx(distance, rel=0.15)
    table = fit_to(long_table(PEOPLE, ["g", "h"]), freq_weights="count")
    np.testing.assert_allclose(influence(table, "pattern"), found, atol=1e-7)
    np.testing.assert_allclose(influence(fit_to(columns, " + ".join(LEVELS))), found, atol=1e-7)


def test_a_row_that_freq_weights_repeat_has_the_influence_of_one_repeat():
    table = long_table(PEOPLE, ["g"])
    counted = influence(Cumulative.from_formula("y ~ g", table, freq_weights="count").fit())
    repeated = table.loc[table.index.repeat(table["count"])]
    each = influence(Cumulative.from_formula("y ~ g", repeated).fit())
    np.testing.assert_allclose(counted, each.groupby(level=0).first(), atol=1e-9)


def test_the_unit_of_sampling_weights_does_not_matter():
    fits = (
        Cumulative.from_formula("y ~ x", PEOPLE, weights=(1 + PEOPLE["site"]) * unit)
        for unit in (1, 90)
    )
    np.testing.assert_allclose(*(influence(model.fit()) for model in fits), atol=1e-8)


def test_dropped_rows_and_rows_that_a_parameter_needs_have_no_distance():
    frame = PEOPLE.assign(only=PEOPLE.index == (PEOPLE["y"] == "mild").idxmax())
    frame.loc[399, "x"] = np.nan
    found = Cumulative.from_formula("y ~ x + only", frame).fit().get_influence()
    table = found.summary_frame()
    assert list(table.index[table["cooks_d"].isna()]) == [frame["only"].idxmax(), 399]
    assert list(table.index[table["hat_diag"].isna()]) == [399]
    assert "No distance exists for 1 row" in str(found)


def test_infinite_estimates_have_no_dfbetas_and_the_others_do():
    fit = fit_of("empty cell")[0]
    missing = influence(fit).iloc[:, 2:].isna().any().to_numpy()
    np.testing.assert_array_equal(missing, np.isinf(fit.params))


def test_memory_is_linear_in_the_rows():
    fit = Cumulative.from_formula("y ~ x + z", survey(40_000)).fit()
    tracemalloc.start()
    fit.get_influence()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 40_000


@pytest.mark.parametrize(
    ("kind", "by", "message"),
    [
        ("gee", None, "not offered for a fit by GEE"),
        ("firth", None, "needs the maximum of the likelihood"),
        ("baseline", "set", "Choose from 'row', 'pattern'"),
        ("conditional", "row", "Choose from 'set'"),
    ],
)
def test_refusals(kind, by, message):
    with pytest.raises(ModelError, match=message):
        fit_of(kind)[0].get_influence(by)
