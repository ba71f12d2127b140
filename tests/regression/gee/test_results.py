"""What a fit by GEE prints, refits, declines and saves."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from gee_data import repeated
from numpy.testing import assert_allclose
from stored_kinds import members, reopened

import mvglm
from mvglm import Cumulative, DataError, ModelError

FRAME = repeated(np.random.default_rng(1), 90, 3, effect=0.6, missed=0.2)
FRAME = FRAME.assign(id="patient-" + FRAME["id"].astype(str), visit=FRAME["visit"] * 6)
CALL = {"groups": "id", "time": "visit", "association": "category.exch"}


@pytest.fixture(scope="module")
def fit():
    return Cumulative.from_formula("y ~ x", FRAME).fit_gee(**CALL)


def test_the_summary_describes_the_groups(fit):
    text = " ".join(str(fit).split())
    for words in ("Association: category.exch", "90 (id)", "population-averaged", "t on 89 df"):
        assert words in text
    assert f"in a group: 1 to 3, mean {len(FRAME) / 90:.1f}" in text
    assert f"6 and 12 {fit.local_odds_ratios.iloc[-1, -1]:.4f}" in text
    assert "ikelihood" not in text


@pytest.mark.parametrize(
    "question",
    [
        lambda fit: fit.llf,
        lambda fit: fit.aic,
        lambda fit: fit.deviance,
        lambda fit: fit.gof(),
        lambda fit: fit.anova("lr"),
        lambda fit: fit.test_parallel("lr"),
        lambda fit: fit.test_parallel("brant"),
        lambda fit: fit.test_lipsitz(),
        lambda fit: fit.conf_int(method="profile"),
        lambda fit: mvglm.compare(fit, fit),
        lambda fit: fit.simulate(),
    ],
)
def test_what_needs_a_likelihood_is_declined(fit, question):
    with pytest.raises(ModelError, match=r"needs a likelihood|no joint distribution"):
        question(fit)


def test_effects_follow_the_sandwich(fit):
    ratios = fit.odds_ratios().iloc[0]
    assert_allclose(np.log([ratios["lower"], ratios["upper"]]), fit.conf_int().loc["x"])
    lowest = fit.delta_method(lambda b: 1 / (1 + np.exp(-b["0 ~ Intercept"] - b["x"])))
    margin = fit.margins(at={"x": [1]}).summary_frame()
    columns = ["estimate", "std_err"]
    assert_allclose(margin[columns][:1], lowest.summary_frame()[columns], rtol=1e-6)


def test_refits_use_the_same_equations(fit, tmp_path):
    free = Cumulative.from_formula("y ~ x", FRAME, nonparallel=True).fit_gee(**CALL)
    expected = free.wald_test("0 ~ x = 1 ~ x, 1 ~ x = 2 ~ x").pvalue
    joined = reopened(fit, tmp_path, data=FRAME.sample(frac=1, random_state=0))
    twins = reopened(fit, tmp_path, rows=True), joined, reopened(joined, tmp_path, rows=True)
    for twin in (fit, *twins, pickle.loads(pickle.dumps(fit))):
        assert twin.test_parallel("wald").pvalue == pytest.approx(expected)
    figure = joined.plot_coefficients("slopes")
    drawn = np.concatenate([line.get_ydata() for line in figure.axes[0].lines])
    plt.close(figure)
    assert all(np.isclose(drawn, slope).any() for slope in free.params[3:])


def test_slopes_that_cross_are_drawn_from_binary_fits():
    frame = repeated(np.random.default_rng(0), 20, 3, effect=0.6)
    frame["y"] = frame["y"].mask((frame["y"] == 1) & (frame["x"] > 0), 2)
    figure = Cumulative.from_formula("y ~ x", frame).fit_gee("id").plot_coefficients("slopes")
    drawn = np.concatenate([line.get_ydata() for line in figure.axes[0].lines])
    assert "binary fit" in " ".join(text.get_text() for text in figure.findobj(plt.Text))
    plt.close(figure)
    binary = Cumulative.from_formula("y ~ x", frame.assign(y=1 * (frame["y"] > 1))).fit_gee("id")
    assert np.isclose(drawn, binary.params["x"]).any()


def test_a_file_has_ids_only_with_its_rows(fit, tmp_path):
    loaded = reopened(fit, tmp_path)
    size, content = (tmp_path / "fit.mvglm").stat().st_size, members(tmp_path / "fit.mvglm")
    assert not any(b"patient-" in member for member in content.values())
    pd.testing.assert_frame_equal(loaded.local_odds_ratios, fit.local_odds_ratios)
    assert str(loaded.anova()) == str(fit.anova())
    for needs_rows in (loaded.test_parallel, lambda: loaded.plot_coefficients("slopes")):
        with pytest.raises(ModelError, match="data=frame"):
            needs_rows()
    larger = pd.concat([FRAME.assign(id=FRAME["id"] + f"/{i}") for i in range(9)])
    reopened(Cumulative.from_formula("y ~ x", larger).fit_gee(**CALL), tmp_path)
    assert (tmp_path / "fit.mvglm").stat().st_size < size + 100


def test_visits_are_found_again_by_their_values(tmp_path):
    model = Cumulative.from_formula("y ~ x", FRAME)
    fit = model.fit_gee(FRAME["id"].to_numpy(), FRAME["visit"].to_numpy())
    joined = reopened(fit, tmp_path, data=FRAME)
    assert joined.test_parallel("wald").pvalue == pytest.approx(fit.test_parallel("wald").pvalue)
    other = FRAME.assign(visit=np.roll(FRAME["visit"], 1))
    with pytest.raises(DataError, match="'visit' makes other visits"):
        reopened(model.fit_gee(**CALL), tmp_path, data=other)
