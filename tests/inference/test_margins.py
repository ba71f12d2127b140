"""Margins, contrasts and effects: against R, and against predictions averaged by hand."""

import pickle
import tracemalloc
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from choices import every_variant, market, model_of, travel_fit, trips
from numpy.testing import assert_allclose
from references import MARGINS, column, diet, housing, mental
from scipy import stats
from simulated import LEVELS, by_site, count_columns, long_table, sites, survey
from statsmodels.tools.numdiff import approx_fprime

import mvglm
from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative

FRAME = survey(300).assign(w=lambda d: 1 + d["z"].abs())
QUANTITIES = ["prob", "cumulative", "exceedance", "conditional", "mean"]


def satisfaction(which):
    return housing().margins(["contact", "influence"], which=which)


FROM_R = {
    "at_ses": lambda: mental().margins("ses"),
    "at_events_over_ses": lambda: mental().margins({"life_events": [0, 9]}, over="ses"),
    "difference": lambda: mental().margins("ses").contrast(),
    "ratio": lambda: mental().margins("ses").contrast(kind="ratio"),
    "step": lambda: mental().get_margeff(variables="life_events", step={"life_events": 2}),
    "slope_over_ses": lambda: mental().get_margeff(variables="life_events", over="ses"),
    "nominal_over_lake": lambda: diet().margins("size", over="lake"),
    "exceedance": lambda: satisfaction("exceedance"),
    "mean_score": lambda: housing().margins(["influence", "contact"], which="mean"),
    "second_difference": lambda: (
        satisfaction("mean").contrast("contact").contrast("influence", method="consecutive")
    ),
}


@pytest.mark.parametrize("name", FROM_R)
def test_marginaleffects_and_emmeans(name):
    found, expected = FROM_R[name]().summary_frame(), MARGINS["averages"][name]
    assert_allclose(found["estimate"], column(expected, "estimate"), 1e-5, 1e-7)
    assert_allclose(found["std_err"], column(expected, "std_err"), 1e-4)


def test_marginal_odds_ratios_and_holm_as_in_r():
    found = mental().margins("ses").contrast(kind="odds_ratio").summary_frame()
    log, error = (
        np.array(column(MARGINS["averages"]["log_odds_ratio"], k)) for k in ("estimate", "std_err")
    )
    assert_allclose(np.log(found[["estimate", "upper"]].T), [log, log + 1.959964 * error], 1e-4)
    assert_allclose(found["pvalue"], 2 * stats.norm.sf(np.abs(log / error)), 1e-4)
    pairs = (
        housing()
        .margins(["influence", "contact"], which="mean")
        .contrast("influence", method="pairwise")
    )
    frame = pairs.summary_frame(adjust="holm").sort_values("influence", kind="stable")
    assert_allclose(np.sort(frame["pvalue"]), np.sort(MARGINS["holm"]), 1e-4)


def test_the_frames_have_the_stated_columns():
    margins = Cumulative.from_formula("y ~ x + g", FRAME).fit().margins({"g": ["c", "a"]}, over="h")
    frame = margins.summary_frame()
    assert list(frame) == ["g", "h", "category", "estimate", "std_err", "lower", "upper"]
    assert frame.iloc[[0, 5, 15], :3].to_numpy().tolist() == [
        ["c", "u", "none"], ["c", "v", "mild"], ["a", "v", "severe"]
    ]  # fmt: skip
    assert_allclose(np.sqrt(np.diag(margins.cov())), frame["std_err"])
    second = margins.contrast("g").contrast("h")
    assert second.summary_frame().iloc[0, :3].tolist() == ["a - c", "v - u", "none"]
    weights = np.kron([1, -1, -1, 1], np.eye(4))
    assert_allclose(second.summary_frame()["estimate"], weights @ frame["estimate"], atol=1e-15)
    assert_allclose(second.cov(), weights @ margins.cov().to_numpy() @ weights.T, atol=1e-15)


MODELS = {
    "baseline": partial(BaselineCategory.from_formula, "y ~ x * g + z"),
    "cumulative": partial(Cumulative.from_formula, "y ~ x + I(x**2) + g + z", sign="-"),
    "adjacent": partial(AdjacentCategory.from_formula, "y ~ x + g + z", nonparallel=["z"]),
    "continuation": partial(ContinuationRatio.from_formula, "y ~ x * z + g", link="cloglog"),
    "stages": partial(ContinuationRatio.from_formula, "y ~ x + z + g", nonparallel=True),
    "partial": partial(Cumulative.from_formula, "y ~ x + z + g", nonparallel=["z"], link="probit"),
    "offset": partial(Cumulative.from_formula, "y ~ x + z + g", offset="x", sign="-"),
    "scale": partial(Cumulative.from_formula, "y ~ x + z + g", scale="~ x"),
    "probit": partial(mvglm.MultinomialProbit.from_formula, "y ~ x + g"),
}


def by_hand(fit, function):
    """A function of ``predict(params, ...)``, with its standard error by differences."""
    params = fit.params.to_numpy()
    jacobian = np.atleast_2d(approx_fprime(params, function, centered=True))
    return function(params), np.sqrt(np.diag(jacobian @ fit.cov_params().to_numpy() @ jacobian.T))


@pytest.mark.parametrize("which", QUANTITIES)
@pytest.mark.parametrize("name", MODELS)
def test_they_are_averaged_predictions(name, which):
    frame = FRAME[:120]
    fit = MODELS[name](frame, weights="w").fit()
    count = {"prob": 4, "mean": 1}.get(which, 3)

    def mean(params, **values):
        found = fit.model.predict(params, frame.assign(**values), which).to_numpy()
        return np.average(found.reshape(len(frame), -1), 0, frame["w"])[:count]

    def slope(b):
        return (mean(b, x=frame["x"] + 1e-3) - mean(b, x=frame["x"] - 1e-3)) / 2e-3

    def stepped(b):
        return mean(b, x=frame["x"] + frame["x"].std()) - mean(b)

    effects = partial(fit.get_margeff, variables="x", which=which)
    for found, function in (
        (fit.margins({"g": "b", "x": 0.5}, which=which), partial(mean, g="b", x=0.5)),
        (effects(), slope),
        (effects(step={"x": frame["x"].std()}), stepped),
    ):
        found, (estimate, std_err) = found.summary_frame(), by_hand(fit, function)
        assert_allclose(found["estimate"], estimate, 1e-4, 1e-7)
        assert_allclose(found["std_err"], std_err, 1e-4)


def test_many_categories_have_the_same_slopes():
    frame = FRAME.assign(y=pd.qcut(FRAME["x"] + 2 * FRAME["z"].to_numpy()[::-1], 11, labels=False))
    fit = BaselineCategory.from_formula("y ~ x", frame).fit()
    effects = (fit.get_margeff(step=step).summary_frame() for step in (None, {"x": 1e-6}))
    assert_allclose(
        *(one[["estimate", "std_err"]] / by for one, by in zip(effects, (1, 1e-6), strict=True)),
        1e-4,
        1e-7,
    )


@pytest.mark.parametrize("which", QUANTITIES[1:])
def test_predictions_of_every_quantity(which):
    fit, new, scores = Cumulative.from_formula("y ~ x + g", FRAME).fit(), FRAME[:3], [0, 1, 3, 10]
    p, options = fit.predict(new).to_numpy(), {"scores": scores} if which == "mean" else {}
    expected = {
        "cumulative": p.cumsum(axis=1),
        "exceedance": 1 - p.cumsum(axis=1),
        "conditional": p / (1 - p.cumsum(axis=1) + p),
        "mean": p @ scores,
    }[which]
    assert_allclose(fit.predict(new, which, **options), expected, atol=1e-14)
    found = fit.get_prediction(new, which, **options).summary_frame()
    estimate, std_err = by_hand(
        fit,
        lambda b: (
            fit.model.predict(b, new, which, **options).to_numpy().reshape(3, -1)[:, :3].ravel()
        ),
    )
    assert_allclose(found[["estimate", "std_err"]].T, [estimate, std_err], 1e-6)


def test_scores_are_numeric_categories_themselves():
    doses = FRAME.assign(y=np.array([0, 5, 10, 50])[FRAME["y"].cat.codes])
    numbers, labels = (Cumulative.from_formula("y ~ x", d).fit() for d in (doses, FRAME))
    given = labels.predict(
        which="mean", scores=dict(zip(LEVELS[::-1], [50, 10, 5, 0], strict=True))
    )
    assert_allclose(numbers.predict(which="mean"), given)
    assert_allclose(labels.predict(which="mean"), labels.fittedvalues @ [1, 2, 3, 4])


def test_a_standard_deviation_is_that_of_pandas_in_any_layout():
    frame = FRAME.assign(x=FRAME["x"].round())
    counted = Cumulative.from_formula("y ~ x", long_table(frame, ["x"]), freq_weights="count").fit()
    expected = (
        Cumulative.from_formula("y ~ x", frame).fit().get_margeff(step={"x": frame["x"].std()})
    )
    pd.testing.assert_frame_equal(
        counted.get_margeff(step="sd").summary_frame(), expected.summary_frame()
    )


def test_groups_are_subsets_and_dask_agrees():
    frame = FRAME.assign(h=pd.Categorical(FRAME["h"], ["v", "w", "u"]))
    fit = by_site(Cumulative.from_formula("y ~ x + g", frame))
    lazy = by_site(Cumulative.from_formula("y ~ x + g", dd.from_pandas(frame, npartitions=3)))
    for call in (
        lambda f, **k: f.margins("g", **k),
        lambda f, **k: f.get_margeff(step={"x": 1}, **k),
    ):
        found = call(fit, over="h").summary_frame()
        assert list(pd.unique(found["h"])) == ["v", "u"]
        subset = call(fit, newdata=frame[frame["h"] == "u"]).summary_frame()
        pd.testing.assert_frame_equal(
            found[found["h"] == "u"].drop(columns="h").reset_index(drop=True), subset
        )
        pd.testing.assert_frame_equal(call(lazy, over="h").summary_frame(), found, atol=1e-7)
    difference = fit.margins("g").contrast().summary_frame()
    assert_allclose(difference["pvalue"], 2 * stats.t.sf(difference["z"].abs(), 24))


def test_the_effect_on_the_treated():
    fit = Cumulative.from_formula("y ~ x * h", FRAME).fit()
    found = fit.margins("h", over="h", which="mean").contrast("h").summary_frame()
    treated = FRAME[FRAME["h"] == "v"]
    means = [fit.predict(treated.assign(h=h), "mean").mean() for h in "uv"]
    assert found.set_index("observed h")["estimate"]["v"] == pytest.approx(means[1] - means[0])


def test_effects_have_contrasts_too():
    fit = Cumulative.from_formula("y ~ x * h", FRAME).fit()
    effects = fit.get_margeff(variables="x", over="h", categories="none")
    assert_allclose(
        effects.contrast("h").summary_frame()["estimate"],
        np.diff(effects.summary_frame()["estimate"]),
    )


def test_a_joint_test_has_the_df_of_the_coefficients_behind_it():
    for family, formula, df in ((Cumulative, "g + x", 2), (BaselineCategory, "g + x", 6)):
        margins = family.from_formula(f"y ~ {formula}", FRAME).fit().margins("g", over="h")
        tests = [margins.contrast("g", kind).wald_test(by="h") for kind in ("difference", "ratio")]
        assert (tests[0].df, list(tests[0].table["df"])) == (df, [df, df])
        assert tuple(tests[0]) == tuple(tests[1])
    one = mental().margins("ses", which="mean").contrast()
    assert one.wald_test().pvalue == pytest.approx(one.summary_frame()["pvalue"][0])


def test_a_joint_test_of_some_contrasts_has_their_df():
    fit = Cumulative.from_formula("y ~ g + bs(x, df=4)", FRAME).fit()
    assert list(fit.margins("g").contrast(method="pairwise").wald_test("g").table["df"]) == [1] * 3
    assert fit.margins({"g": ["b", "c"]}).contrast().wald_test().df == 1
    assert fit.margins({"x": [-1, 0, 1]}).contrast(method="pairwise").wald_test().df == 2
    assert fit.get_margeff(variables="g").wald_test("contrast").table["df"].tolist() == [1, 1]
    plain = Cumulative.from_formula("y ~ g + x", FRAME).fit().get_margeff().wald_test("variable")
    assert (plain.df, plain.table["df"].tolist()) == (3, [2, 1])


def test_a_joint_test_in_one_stratum_is_nearly_that_of_its_coefficient():
    fit = Cumulative.from_formula("y ~ g * h + x", FRAME).fit()
    for contrasts in (fit.margins(["g", "h"]).contrast("h"), fit.get_margeff("g", variables="h")):
        test = contrasts.wald_test("g")
        assert (test.df, test.table["df"].tolist()) == (3, [1, 1, 1])
        assert test.table["pvalue"].iloc[0] == pytest.approx(fit.pvalues["h[T.v]"], abs=0.01)


def test_joint_tests_across_categories_and_groups_keep_their_size():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(100):
        frame = sites(rng, 300, 1)
        flat = Cumulative.from_formula("y ~ x + arm", frame).fit().margins("arm")
        frame["y"] = np.digitize(frame["x"] + rng.logistic(size=300), [-1, 0, 1])
        groups = Cumulative.from_formula("y ~ x + arm", frame).fit().margins(over="arm")
        pvalues.append(
            [one.wald_test().pvalue for one in (flat.contrast("category"), groups.contrast())]
        )
    assert (np.mean(np.array(pvalues) < 0.05, axis=0) < 0.15).all()
    assert "taken as fixed" in " ".join(str(groups.contrast()).split())


def test_counts_given_as_weights_are_not_squared():
    table, wide = long_table(FRAME, ["g", "h"]), count_columns(FRAME, ["g", "h"])
    expected = Cumulative.from_formula("y ~ g + h", FRAME).fit().margins().summary_frame()
    long = Cumulative.from_formula("y ~ g + h", table, freq_weights="count").fit()
    fit = Cumulative.from_formula("none + mild + moderate + severe ~ g + h", wide).fit()
    totals = wide[LEVELS].sum(axis=1)
    for found in (
        long.margins(weights=table["count"]),
        fit.margins(weights=totals),
        fit.margins(newdata=wide, weights=totals),
    ):
        assert_allclose(found.summary_frame()["estimate"], expected["estimate"])
    with pytest.raises(mvglm.DataError, match="have the counts"):
        fit.margins(newdata=wide)


def test_groups_as_a_series_and_settings_as_a_list():
    bands = pd.cut(FRAME["x"], 3)
    fit = Cumulative.from_formula("y ~ x + g", FRAME.assign(band=bands)).fit()
    expected = fit.margins({"g": ["a", "b"]}, "band").summary_frame()
    for options in ({}, {"newdata": FRAME.assign(g=np.nan)}):
        found = fit.margins([{"g": "a"}, {"g": "b"}], bands[::-1], **options).summary_frame()
        pd.testing.assert_frame_equal(found, expected.rename(columns={"band": "x group"}))


def test_intervals_stay_within_their_range():
    frame = pd.DataFrame({"g": list("aaabbb"), "y": [1, 2, 3] * 2, "n": [9, 1, 1, 1, 1, 9]})
    fit = BaselineCategory.from_formula("y ~ g", frame, freq_weights="n").fit()
    margins = fit.margins("g")
    for found, low, high in (
        (margins, 0, 1),
        (margins.contrast(), -1, 1),
        (fit.get_margeff(), -1, 1),
        (margins.contrast(kind="ratio"), 0, np.inf),
        (fit.margins("g", which="mean"), 1, 3),
    ):
        frame = found.summary_frame(0.001)
        assert (low <= frame["lower"]).all()
        assert (frame["upper"] <= high).all()


def test_an_empty_cell_has_a_margin_of_zero_and_no_ratio():
    frame = FRAME[(FRAME["g"] != "b") | (FRAME["y"] != "mild")]
    with pytest.warns(mvglm.SeparationWarning):
        margins = (
            BaselineCategory.from_formula("y ~ g + x", frame).fit().margins("g", categories="mild")
        )
    assert margins.summary_frame()["estimate"][1] == 0
    ratios = margins.contrast(kind="ratio").summary_frame()
    assert ratios["estimate"][0] == 0
    assert ratios["lower"].isna().tolist() == [True, False]


@every_variant
def test_a_choice_models_margins_are_its_shares(variant):
    frame = market(variant).assign(half=lambda d: d["case"] % 2)
    fit = model_of(variant, frame).fit()
    found = fit.margins({"price": [1, 2]}, over="half", alt="b").summary_frame()
    changed = frame.assign(price=frame["price"].mask(frame["alt"] == "b", 2))
    expected = fit.shares(changed[changed["half"] == 1])
    assert_allclose(found[-5:][list(expected)], expected)


@pytest.mark.parametrize("which", ["prob", "conditional", "mean"])
def test_a_choice_models_steps_and_groups(which):
    frame = trips().assign(rich=lambda d: d["hinc"] > 40)
    fit = travel_fit(data=frame, chooser="~ hinc")
    found = fit.get_margeff(step={"gc": 10, "hinc": "sd"}, over="rich", which=which).summary_frame()
    rich = frame[frame["rich"]]
    for name, whose, moved in (
        ("gc", "bus", rich["gc"] + 10 * (rich["alt"] == "bus")),
        ("hinc", "all", rich["hinc"] + frame["hinc"][::4].std()),
    ):
        change = (
            fit.predict(rich.assign(**{name: moved}), which) - fit.predict(rich, which)
        ).mean()
        rows = found[found["rich"] & (found["variable"] == name) & (found["changed"] == whose)]
        assert_allclose(rows["estimate"], np.atleast_1d(change)[: len(rows)], 1e-9)
    one = fit.get_prediction(frame[:4], which).summary_frame()
    assert_allclose(
        one[["estimate", "std_err"]],
        fit.margins(which=which, newdata=frame[:4]).summary_frame()[["estimate", "std_err"]],
    )


def test_a_million_rows_need_less_memory_than_half_a_column():
    frame = survey(1_000_000)
    fit = Cumulative.from_formula("y ~ x + z + g", frame).fit()
    tracemalloc.start()
    fit.get_margeff(), fit.margins("g")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame["x"].nbytes / 2


def test_margins_pickle_without_the_data():
    small, large = (
        Cumulative.from_formula("y ~ x + g", survey(n)).fit().margins("g") for n in (100, 2000)
    )
    assert len(pickle.dumps(large)) == len(pickle.dumps(small))
    assert str(pickle.loads(pickle.dumps(large)).contrast()) == str(large.contrast())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f: f.margins("x"), r"'x' is a number. Give its values"),
        (lambda f: f.margins({"g": ["a", "d"]}), "the level 'd', which the fit never saw"),
        (lambda f: f.margins({"gg": "a"}), "Did you mean 'g'"),
        (lambda f: f.margins({"x": 9}), "outside the spline's range"),
        (lambda f: f.margins({"x": np.nan}), "a missing value"),
        (lambda f: f.margins(over="hh"), "no column 'hh'"),
        (lambda f: f.margins(over="gap"), "over='gap' is missing"),
        (lambda f: f.margins(which="quantile"), "which='quantile' is not known"),
        (lambda f: f.margins(scores=[1, 2, 3, 4]), "goes with which='mean'"),
        (lambda f: f.margins(which="mean", scores=[1, 2]), "a number to each of"),
        (lambda f: f.margins("g", categories="mil"), "Did you mean 'mild'"),
        (lambda f: f.margins("g", over="h").contrast(), "one of 'g', 'h'"),
        (lambda f: f.margins({"g": "a"}).contrast("g"), "has no contrast"),
        (lambda f: f.margins({"g": ["a", "b", "a"]}).contrast(), "some values twice"),
        (lambda f: f.margins("g").wald_test(), r"Call contrast\(\) first"),
        (lambda f: f.margins("g", which="mean").contrast(kind="odds_ratio"), "Only probabilities"),
        (lambda f: f.margins("g", "h").contrast("g").contrast("h", "ratio"), "can be negative"),
        (lambda f: f.get_margeff(step={"g": 1}), "has levels and no unit"),
        (lambda f: f.get_margeff(step=10), "must be 'sd', or a dict"),
        (lambda f: f.get_margeff(step={"x": 1}), "outside the spline's range"),
    ],
)
def test_mistakes_are_named(call, cause):
    frame = FRAME.assign(gap=FRAME["h"].mask(FRAME["x"] > 2))
    with pytest.raises((mvglm.ModelError, mvglm.DataError), match=cause):
        call(Cumulative.from_formula("y ~ bs(x, df=3) + g", frame).fit())
