"""What the plots of calibration and of influence draw."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from choices import travel_fit, trips
from simulated import survey
from statsmodels.stats.proportion import proportion_confint

from mvglm import BaselineCategory, Cumulative, ModelError

SEEN, OTHERS = survey(200), survey(300, seed=1)


@pytest.fixture(autouse=True)
def _close():
    yield
    plt.close("all")


def test_calibration_has_the_proportions_of_like_subjects_with_wilsons_intervals():
    fit = Cumulative.from_formula("y ~ g", SEEN).fit()
    [axes] = fit.plot_calibration(OTHERS, "cumulative", categories="mild", alpha=0.1).axes
    assert axes.get_title() == "y ≤ mild"
    p = fit.predict(OTHERS, "cumulative")["mild"].round(10)
    groups = (OTHERS["y"] <= "mild").groupby(p)
    np.testing.assert_allclose(axes.lines[0].get_xydata(), groups.mean().reset_index())
    limits = proportion_confint(groups.sum(), groups.size(), 0.1, "wilson")
    np.testing.assert_allclose(np.array(axes.collections[0].get_segments())[..., 1].T, limits)


def test_a_choice_fit_has_a_panel_for_each_alternative_or_one_for_all():
    fit = travel_fit()
    panels = fit.plot_calibration().axes
    together = fit.plot_calibration(trips(), ax=plt.subplots()[1]).axes[0]
    assert [axes.get_title() for axes in panels] == [f"alt = {a}" for a in fit.predict().columns]
    for axes, line in zip(panels, together.lines, strict=False):
        np.testing.assert_allclose(axes.lines[0].get_xydata(), line.get_xydata())
        assert len(line.get_xdata()) == 10


def test_a_nominal_fit_has_no_cumulative_calibration():
    with pytest.raises(ModelError, match="is for an ordinal regression"):
        BaselineCategory.from_formula("y ~ x", SEEN).fit().plot_calibration(which="cumulative")


def test_the_influence_plot_names_the_farthest_rows_as_written():
    frame = SEEN.set_axis([f"$\\row {i}$" for i in SEEN.index])
    influence = Cumulative.from_formula("y ~ x", frame).fit().get_influence()
    table, figure = influence.summary_frame(), influence.plot(labels=2)
    figure.canvas.draw()
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata(), table.iloc[:, :2])
    assert [t.get_text() for t in figure.axes[0].texts] == list(table["cooks_d"].nlargest(2).index)
