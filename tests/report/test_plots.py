"""The plots show the numbers that the fit's own tables give."""

import io
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from choices import GROUND, MODES, travel_fit, trips
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.legend import Legend
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import special
from simulated import LEVELS, every_family, every_ordinal, long_table, survey

import mvglm
from mvglm import BaselineCategory, Cumulative, ModelError
from mvglm.report.plots.legends import covers_data


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@cache
def fit_of(family):
    return family.from_formula("y ~ x + g", survey()).fit()


def gators_fit(frame=None):
    frame = mvglm.datasets.load("alligators") if frame is None else frame
    formula = "food ~ lake + size"
    return BaselineCategory.from_formula(formula, frame, freq_weights="count", ref="fish").fit()


def lines(ax):
    """The data of each named line."""
    named = (line for line in ax.lines if not line.get_label().startswith("_child"))
    return {line.get_label(): np.array(line.get_data(), float) for line in named}


def drawn(ax, kind):
    return [collection for collection in ax.collections if isinstance(collection, kind)]


def edges(band, x):
    """A filled band's lower and upper edge at each x."""
    heights = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1]
    return heights.min()[x], heights.max()[x]


def texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return [" ".join(text.get_text().split()) for text in figure.findobj(Text)]


@every_family
@pytest.mark.parametrize("kind", ["prob", "cumulative"])
def test_curves_and_bands_are_the_predictions(family, kind):
    fit = fit_of(family)
    figure = fit.plot_probabilities("x", by="g", kind=kind)
    assert [ax.get_title() for ax in figure.axes] == ["g = a", "g = b", "g = c"]
    curves, bands = lines(figure.axes[1]), drawn(figure.axes[1], PolyCollection)
    assert list(curves) == (LEVELS if kind == "prob" else [f"≤ {c}" for c in LEVELS[:-1]])
    for category, (x, y), band in zip(LEVELS, curves.values(), bands, strict=False):
        assert (x[0], x[-1]) == (survey()["x"].min(), survey()["x"].max())
        table = fit.get_prediction({"x": x, "g": "b"}, kind).summary_frame()
        wanted = table[table["category"] == category]
        assert_allclose([y, *edges(band, x)], wanted[["estimate", "lower", "upper"]].T, atol=1e-12)


def test_stacked_areas_and_bars_reach_the_cumulative_probabilities():
    fit, x = fit_of(Cumulative), np.linspace(-1, 1, 201)
    ax = fit.plot_probabilities("x", kind="stacked", at={"x": [-1, 1], "g": "c"}).axes[0]
    tops = [edges(band, x)[1] for band in drawn(ax, PolyCollection)]
    assert_allclose(tops, fit.predict({"x": x, "g": "c"}, "cumulative").T)
    ax = fit.plot_probabilities("g", kind="stacked", at={"x": 0}).axes[0]
    tops = [[bar.get_y() + bar.get_height() for bar in bars] for bars in ax.containers]
    assert_allclose(tops, fit.predict({"x": 0, "g": list("abc")}, "cumulative").T)


def observed(ax):
    return np.array([points.get_offsets()[:, 1] for points in drawn(ax, PathCollection)])


def test_observed_proportions_are_those_at_the_plotted_levels():
    frame = mvglm.datasets.load("alligators")
    counts = frame.pivot_table("count", ["size", "lake"], "food", "sum", observed=True)
    shares = counts.div(counts.sum(axis=1), axis=0)
    figure = gators_fit().plot_probabilities("lake", by="size")
    assert_allclose(observed(figure.axes[0]), shares.loc["large"].T)
    # Small is the commonest size, at which the points are drawn.
    assert_allclose(
        observed(gators_fit().plot_probabilities("lake").axes[0]), shares.loc["small"].T
    )


def test_too_few_subjects_at_the_plotted_levels_are_pooled():
    frame = survey(40)
    figure = Cumulative.from_formula("y ~ g + h", frame).fit().plot_probabilities("h")
    assert_allclose(observed(figure.axes[0]), pd.crosstab(frame["y"], frame["h"], normalize=1))
    assert any("pooled over g" in text for text in texts(figure))


def test_observed_proportions_do_not_depend_on_the_layout():
    subjects = survey().round({"x": 1})
    fits = (
        Cumulative.from_formula("y ~ x", subjects).fit(),
        Cumulative.from_formula("y ~ x", long_table(subjects, ["x"]), freq_weights="count").fit(),
    )
    assert_allclose(*(observed(fit.plot_probabilities("x").axes[0]) for fit in fits))


def test_curves_from_parameters_given_by_hand():
    model = Cumulative.from_formula("y ~ x", survey())
    ax = model.plot_probabilities([-1, 0, 2, 0.5], "x", kind="cumulative").axes[0]
    for threshold, (x, y) in zip([-1, 0, 2], lines(ax).values(), strict=True):
        assert_allclose(y, special.expit(threshold + 0.5 * x))
    assert not ax.collections


def test_ordered_categories_run_from_dark_to_light():
    ax = fit_of(Cumulative).plot_probabilities("x").axes[0]
    lightness = [np.dot(line.get_color()[:3], [0.2126, 0.7152, 0.0722]) for line in ax.lines]
    assert (np.diff(lightness) > 0.1).all()


def test_the_forest_shows_the_odds_ratios():
    fit = gators_fit()
    ax, table = fit.plot_coefficients().axes[0], fit.odds_ratios()
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio")
    points, whiskers = lines(ax), drawn(ax, LineCollection)
    for (category, rows), ends in zip(table.groupby("category", sort=False), whiskers, strict=True):
        assert_allclose(points[f"{category} vs fish"][0], rows["odds_ratio"])
        assert_allclose(np.array(ends.get_segments())[..., 0], rows[["lower", "upper"]])
        assert [tick.get_text() for tick in ax.get_yticklabels()] == list(rows["term"])


def test_probit_coefficients_are_not_called_odds_ratios():
    fit = Cumulative.from_formula("y ~ x", survey(), link="probit").fit()
    ax = fit.plot_coefficients().axes[0]
    assert ax.get_xlabel() == "Coefficient"
    assert_allclose(lines(ax)["common to all"][0], fit.params["x"])


def test_a_heat_map_of_six_diagnoses_by_twelve_symptoms():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(900, 12))).add_prefix("symptom")
    formula = "diagnosis ~ " + " + ".join(frame)
    noisy = frame.to_numpy() @ rng.normal(0, 0.4, (12, 6)) + rng.gumbel(size=(900, 6))
    fit = BaselineCategory.from_formula(formula, frame.assign(diagnosis=noisy.argmax(axis=1))).fit()
    ax, table = fit.plot_coefficients("heatmap").axes[0], fit.coef_table().iloc[:, 1:]
    assert_allclose(ax.images[0].get_array(), table)
    assert ax.images[0].norm(0.0) == 0.5
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(table)
    for text in ax.texts:
        column, row = text.get_position()
        value = float(text.get_text().replace("−", "-"))
        assert value == pytest.approx(table.iloc[row, column], abs=0.005)
        significant = fit.coef_table("pvalue").iloc[row, column + 1] < 0.05
        assert (text.get_weight() == "bold") == significant
    assert len(ax.texts) == 60


@every_ordinal
def test_slopes_by_cut_point_are_the_nonparallel_fits(family):
    fit = family.from_formula("y ~ g", survey()).fit()
    free = family.from_formula("y ~ g", survey(), nonparallel=True).fit()
    ax = fit.plot_coefficients("slopes").axes[0]
    found = {name: data[1, 0] for name, data in lines(ax).items()}
    assert found.pop("common slope") == pytest.approx(fit.params[ax.get_title()])
    assert_allclose(list(found.values()), free.coef_table()[ax.get_title()], rtol=1e-6)


def test_slopes_come_from_binary_fits_where_the_curves_cross():
    frame = survey(60, seed=3)
    with pytest.raises(ModelError, match="cross"):
        Cumulative.from_formula("y ~ x + z", frame, nonparallel=True).fit()
    figure = Cumulative.from_formula("y ~ x + z", frame).fit().plot_coefficients("slopes")
    for level in LEVELS[:-1]:
        binary = smf.logit("low ~ x + z", frame.assign(low=1 * (frame["y"] <= level))).fit(disp=0)
        assert lines(figure.axes[0])[f"up to {level}"][1, 0] == pytest.approx(binary.params["x"])


def test_infinite_estimates_are_marked():
    frame = mvglm.datasets.load("alligators").query("not (lake == 'George' and food == 'bird')")
    with pytest.warns(mvglm.SeparationWarning):
        fit = gators_fit(frame)
    assert "−∞" in texts(fit.plot_coefficients(exponentiate=False))
    assert "−∞" in texts(fit.plot_coefficients("heatmap"))
    assert lines(fit.plot_probabilities("lake").axes[0])["bird"][1, -1] == 0


@every_family
def test_residual_plots(family):
    fit = fit_of(family)
    wanted = np.c_[survey()["z"], fit.residuals(rng=5)]
    assert_allclose(
        drawn(fit.plot_residuals("z", rng=5).axes[0], PathCollection)[0].get_offsets(), wanted
    )
    assert_allclose(
        observed(fit.plot_residuals(kind="qq", rng=5).axes[0])[0], np.sort(wanted[:, 1])
    )


def test_standardised_residuals_are_those_of_the_table():
    fit = gators_fit()
    ax = fit.plot_residuals(kind="standardized").axes[0]
    assert_allclose(observed(ax), fit.gof().standardized_residuals.T)


def test_labels_stay_text():
    names = ["_first", r"$\nosuch$", "<50%", "$5 to $10"]
    frame = survey().rename(columns={"x": r"$\x$"})
    frame["y"] = frame["y"].cat.rename_categories(names)
    frame["g"] = frame["g"].map({"a": r"$\a$", "b": "_b", "c": "a level with a long name " * 9})
    fit = Cumulative.from_formula(r"y ~ Q('$\\x$') + g", frame).fit()
    assert {*names, r"$\x$", r"g = $\a$"} <= set(texts(fit.plot_probabilities(r"$\x$", "g")))
    assert {*names, r"$\a$", "_b"} <= set(texts(fit.plot_probabilities("g", kind="stacked")))
    assert r"$\a$" in texts(fit.plot_residuals("g"))
    for kind in "forest", "heatmap", "slopes":
        assert "g[T._b]" in texts(fit.plot_coefficients(kind))


def test_plots_go_on_the_users_axes():
    fit, choice = fit_of(Cumulative), travel_fit()
    figure, axes = plt.subplots(3, 3, figsize=(9, 9))
    settings = dict(plt.rcParams)
    returned = [
        fit.plot_probabilities("x", "g", ax=axes[0]),
        fit.plot_probabilities("x", "g", ax=axes[1, 0]),
        fit.plot_coefficients(ax=axes[1, 1]),
        fit.plot_coefficients("heatmap", ax=axes[1, 2]),
        fit.plot_residuals(ax=axes[2, 0]),
        choice.plot_probabilities("gc", ax=axes[2, 1]),
        choice.plot_residuals(ax=axes[2, 2]),
    ]
    assert all(one is figure for one in returned)
    assert all(ax.has_data() and ax.get_xlabel() for ax in axes.ravel())
    assert len(axes[1, 0].lines) == 3 * len(LEVELS)
    assert (len(plt.get_fignums()), *figure.get_size_inches()) == (1, 9, 9)
    assert dict(plt.rcParams) == settings


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (lambda fit: fit.plot_probabilities("xx"), "Did you mean 'x'"),
        (lambda fit: fit.plot_probabilities("x", "x"), "both 'x'"),
        (lambda fit: fit.plot_probabilities("x", kind="stack"), "Did you mean 'stacked'"),
        (lambda fit: fit.plot_probabilities("x", at={"g": ["a", "b"]}), "by='g'"),
        (lambda fit: fit.plot_probabilities("x", "g", ax=plt.subplots(2)[1]), "3 panels"),
        (lambda fit: fit.plot_coefficients("slopes"), "no cut-points"),
        (lambda fit: fit.plot_residuals(ax=plt.figure()), "takes matplotlib Axes"),
    ],
)
def test_refusal(request_, message):
    with pytest.raises(ModelError, match=message):
        request_(fit_of(BaselineCategory))


@pytest.mark.parametrize("options", [{}, {"family": mvglm.NestedLogit, "nests": GROUND}])
def test_choice_curves_are_predictions_at_the_means(options):
    fit = travel_fit(chooser="~ hinc", **options)
    means = trips().groupby("alt", observed=True)[["gc", "ttme", "hinc"]].mean()

    def predicted(name, whose, value):
        changed = means.copy()
        changed.loc[whose, name] = value
        return fit.predict(changed.reset_index().assign(case=1)).iloc[0]

    for mode, (x, y) in lines(fit.plot_probabilities("gc", alt="air").axes[0]).items():
        assert y[9] == pytest.approx(predicted("gc", "air", x[9])[mode])
    for mode, (x, y) in lines(fit.plot_probabilities("gc").axes[0]).items():
        assert y[9] == pytest.approx(predicted("gc", mode, x[9])[mode])
    curves = lines(fit.plot_probabilities("hinc").axes[0])
    assert_allclose([y[0] for _, y in curves.values()], predicted("hinc", MODES, 2.0))
    assert_allclose(
        lines(fit.plot_coefficients(exponentiate=False).axes[0])["bus"][0], fit.params["bus ~ hinc"]
    )


def test_choice_residuals_are_observed_less_predicted_shares():
    # With two values of the one covariate, each group is the travellers at one of them.
    frame = trips().assign(rich=lambda t: t["hinc"] > 30)
    fit = travel_fit("chosen ~ 0", frame, chooser="~ rich")
    taken = frame.query("chosen == 1")
    shares = pd.crosstab(taken["rich"], taken["alt"], normalize=0)
    for mode, (predicted, excess) in lines(fit.plot_residuals().axes[0]).items():
        assert_allclose(np.sort(predicted + excess), np.sort(shares[mode]))


def crossed_fit():
    return Cumulative.from_formula("y ~ x + z + g * h", survey()).fit()


def test_two_factors_make_a_grid_of_panels():
    fit = crossed_fit()
    figure = fit.plot_probabilities("x", by=["g", "h"], which="exceedance", categories=["mild"])
    assert figure.axes[0].get_subplotspec().get_geometry()[:2] == (3, 2)
    assert figure.axes[3].get_title() == "g = b, h = v"
    [(x, y)] = lines(figure.axes[3]).values()
    assert_allclose(y, fit.predict(fit.grid(x=x, g="b", h="v"), "exceedance")["mild"])


def test_proportional_odds_are_parallel_lines_on_the_logit_scale():
    fit = fit_of(Cumulative)
    [ax] = fit.plot_probabilities("x", which="cumulative", scale="logit").axes
    for x, y in lines(ax).values():
        assert_allclose(np.diff(ax.yaxis.get_transform().transform(y), 2), 0, atol=1e-9)
        assert_allclose(np.diff(special.logit(y)) / np.diff(x), fit.params["x"])


@pytest.mark.parametrize("which", ["prob", "mean"])
def test_averaged_curves_are_means_of_predictions(which):
    fit = crossed_fit()
    figure = fit.plot_probabilities("x", by="h", which=which, average=True)
    x, y = figure.axes[1].lines[0].get_data()
    expected = [
        np.ravel(fit.predict(survey().assign(x=v, h="v"), which).mean())[0] for v in x[::10]
    ]
    assert_allclose(y[::10], expected)


def test_a_plot_of_margins_shows_their_frame():
    margins = crossed_fit().margins({"x": [-1, 0, 1, 2], "h": ["u", "v"]}, categories="severe")
    [ax], frame = margins.plot().axes, margins.summary_frame()
    for (name, (x, y)), band in zip(lines(ax).items(), drawn(ax, PolyCollection), strict=True):
        wanted = frame.loc[frame["h"] == name, ["x", "estimate", "lower", "upper"]]
        assert_allclose([x, y, *edges(band, x)], wanted.T)
    assert margins.contrast("h", "ratio").plot().axes[0].get_yscale() == "log"


def test_plots_of_effects_and_of_shares_name_what_they_show():
    assert {"g: b - a", "x: dy/dx", "severe"} <= {*texts(crossed_fit().get_margeff().plot())}
    shares = travel_fit("chosen ~ gc + ttme").margins({"gc": [50, 100]}, alt="air")
    assert {*MODES, "gc", "100"} <= {*texts(shares.plot())}


@pytest.mark.parametrize(
    "plot",
    [
        lambda fit, **ax: fit.plot_probabilities("x", **ax),
        lambda fit, **ax: fit.plot_probabilities("x", by="h", kind="cumulative", **ax),
        lambda fit, **ax: fit.plot_probabilities("x", kind="stacked", **ax),
        lambda fit, **ax: fit.plot_probabilities("g", which="cumulative", scale="logit", **ax),
        lambda fit, **ax: fit.margins("g", over="h").plot(**ax),
        lambda fit, **ax: fit.get_margeff().plot(**ax),
    ],
)
@pytest.mark.parametrize("own_axes", [False, True])
def test_no_legend_covers_data(plot, own_axes):
    options = {"ax": plt.subplots(figsize=(5, 4), layout="constrained")[1]} if own_axes else {}
    figure = plot(crossed_fit(), **options)
    figure.draw_without_rendering()
    legends = figure.findobj(Legend)
    assert legends
    assert not any(covers_data(ax, legend) for ax in figure.axes for legend in legends)
