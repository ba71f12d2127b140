"""What a fit of measurements shows, saves and refuses."""

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from continuous_designs import CLUSTERS, measurements
from numpy.testing import assert_allclose
from stored_kinds import answer, members, reopened

import mvglm
from mvglm import Cumulative, DataError, ModelError

FRAME = measurements(np.random.default_rng(0), 90, cluster=3)


def model(formula="y ~ x + arm", frame=FRAME, **options):
    return Cumulative.from_formula(formula, frame, continuous=True, **options)


FIT = model().fit()


def test_the_summary_counts_the_thresholds_and_lists_the_slopes():
    text = str(FIT)
    assert "89 thresholds" in text
    assert len(text.splitlines()) < 30
    assert list(FIT.params.index) == ["x", "arm"]
    assert str(FIT.equations()).startswith("logit P(y <= j) = a_j - ")


def test_distinct_values_are_not_taken_for_the_cells_of_a_table():
    frame = FRAME.assign(size=1 + FRAME.index % 4)
    assert model("y ~ arm", frame).fit().nobs == 90
    assert model("y ~ arm", frame, weights="size").fit().cov_type == "HC0"


def test_rows_without_an_answer_are_nan():
    new = pd.DataFrame({"x": [0, np.nan], "arm": 1}, index=["a", "b"])
    assert FIT.predict(new, "quantile", q=[0.2, 0.8]).isna().sum(axis=1).tolist() == [0, 2]
    assert FIT.get_prediction(new[1:]).summary_frame()["upper"].isna().all()


def test_a_quantiles_limits_are_where_the_probabilitys_cross_q():
    new, values = FRAME[:1], np.sort(FRAME["y"])
    found = FIT.get_prediction(new, "quantile").summary_frame().iloc[0]
    band = FIT.get_prediction(new, "cumulative", y=values).summary_frame()
    crossings = [(band[end].to_numpy() >= 0.5).argmax() for end in ("upper", "lower")]
    assert np.abs(np.searchsorted(values, found[["lower", "upper"]]) - crossings).max() <= 2
    assert_allclose(FIT.margins(new, which="quantile").summary_frame()["std_err"], found["std_err"])


def test_residuals_and_simulation():
    assert abs(FIT.residuals("probability").sum()) < 1e-7  # the logit's score equation
    assert_allclose(FIT.residuals("response"), FRAME["y"] - FIT.fittedvalues)
    draws = pd.concat([FIT.simulate(seed) for seed in range(30)], axis=1)
    assert np.isin(draws, FRAME["y"]).all()
    assert_allclose((draws > 1).mean(axis=None), FIT.predict(which="exceedance", y=1).mean(), 0.05)


def test_plots_draw_the_predictions():
    [ax] = FIT.plot_predictions("x", which="quantile", q=[0.1, 0.9], at={"arm": 1}).axes
    x, heights = ax.lines[1].get_xydata().T
    assert_allclose(heights, FIT.predict({"x": x, "arm": 1}, "quantile", q=0.9))
    [ax] = FIT.plot_predictions("arm", average=True).axes
    assert_allclose(ax.lines[0].get_ydata(), FIT.margins("arm").summary_frame()["estimate"])
    assert_allclose(ax.collections[-1].get_offsets()[:, 1], FRAME.groupby("arm")["y"].mean())
    assert len(FIT.plot_probabilities("x", alpha=None).axes[0].lines) == 3
    points = FIT.plot_residuals().axes[0].collections[0].get_offsets()
    assert_allclose(points, np.c_[FIT.predict(), FIT.residuals(rng=0)])
    plt.close("all")


def test_a_saved_fit_holds_the_responses_and_no_covariate(tmp_path):
    fit = model(sign="-", offset="w").fit(**CLUSTERS)
    loaded = reopened(fit, tmp_path)
    stored = b"".join(members(tmp_path / "fit.mvglm").values())
    assert np.sort(FRAME["y"]).tobytes() in stored
    assert not any(value.tobytes() in stored for value in FRAME["x"].to_numpy())
    for question in (str, lambda f: f.predict(FRAME), lambda f: f.thresholds["estimate"]):
        assert answer(question, loaded) == answer(question, fit)
    with pytest.raises(ModelError, match=r"data=frame.*give the rows away"):
        loaded.get_prediction(FRAME)
    for options in ({"rows": True}, {"data": FRAME[::-1]}):
        whole = reopened(fit, tmp_path, **options)
        assert str(whole.margins("arm", which="quantile")) == str(
            fit.margins("arm", which="quantile")
        )


@pytest.mark.parametrize("digits", [8, 1])
def test_groups_that_do_not_overlap_are_fitted_apart(digits, tmp_path):
    frame = FRAME.assign(y=(FRAME["y"] + 20 * FRAME["arm"]).round(digits))
    with pytest.warns(mvglm.SeparationWarning, match="groups by arm whose values of y"):
        fit = model("y ~ x:C(arm) + arm", frame).fit()
    apart = [model("y ~ x", rows).fit() for _, rows in frame.groupby("arm")]
    assert fit.params["arm"] == -np.inf
    assert_allclose(fit.params.drop("arm"), [one.params["x"] for one in apart], 1e-6)
    assert_allclose(fit.bse.drop("arm"), [one.bse["x"] for one in apart], 1e-6)
    assert_allclose(fit.llf, sum(one.llf for one in apart))
    assert str(reopened(fit, tmp_path)) == str(fit)
    with pytest.raises(ModelError, match=r"Separation.*no fitted distribution"):
        fit.predict()


@pytest.mark.filterwarnings("ignore::mvglm.SeparationWarning")
@pytest.mark.parametrize("seed", range(12))
def test_separation_with_ties_is_that_of_the_ordinary_model(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, 2, (12, 3)), columns=list("abc"))
    frame["y"] = (frame @ [2, 1, 0.5] + 0.6 * rng.normal(size=12)).round().clip(0, 3)
    fit, plain = (
        model("y ~ a + b + c", frame).fit(),
        Cumulative.from_formula("y ~ a + b + c", frame).fit(),
    )
    assert_allclose(fit.params, plain.params[-3:], 1e-6, 1e-8)
    assert_allclose([fit.llf, fit.n_params], [plain.llf, plain.n_params], atol=1e-8)
    assert_allclose(fit.anova("lr"), plain.anova("lr"), 1e-5, 1e-6)


def test_a_group_of_zeros_is_said_to_tie_with_the_others():
    frame = FRAME.assign(y=(FRAME["y"] - FRAME["y"].median()).clip(0) * FRAME["arm"])
    with pytest.warns(mvglm.SeparationWarning, match="do not overlap but for ties"):
        model(frame=frame).fit()


def test_fully_standardized_slopes_are_those_of_the_ordinary_model():
    frame = FRAME.assign(y=pd.qcut(FRAME["y"], 5, labels=False))
    fits = model(frame=frame).fit(), Cumulative.from_formula("y ~ x + arm", frame).fit()
    assert_allclose(*(fit.standardized_params(latent=True) for fit in fits), 1e-6, 1e-9)


@pytest.mark.parametrize("name", ["validate", "plot_calibration", "get_influence"])
def test_validation_is_declined_with_or_without_the_rows(name, tmp_path):
    for fit in (FIT, reopened(FIT, tmp_path)):
        with pytest.raises(ModelError, match=rf"^{name}\(\) is not offered with continuous=True"):
            getattr(fit, name)()


def test_a_response_among_the_covariates_is_named():
    with pytest.warns(mvglm.SeparationWarning, match=r"follows perfectly from np.log\(y\)"):
        assert model("y ~ np.log(y)").fit().llf == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Cumulative.from_formula("y ~ x", FRAME), "looks continuous.*continuous=True"),
        (lambda: model("null ~ x"), "'null' must hold numbers"),
        (lambda: model("arm + id ~ x"), "sum of count columns"),
        (lambda: model(nonparallel=["x"]), "no nonparallel="),
        (lambda: model(scale="~ x"), "no scale="),
        (lambda: model(thresholds="symmetric"), "no thresholds="),
        (lambda: model(categories=[1, 2]), "no categories="),
        (lambda: model(design=mvglm.SurveyDesign("w")), "no design=.*weights="),
        (lambda: model("y ~ x + (1 | id)"), "no random terms.*cluster"),
        (lambda: model(frame=dd.from_pandas(FRAME, 2)), "sorts the responses.*compute"),
        (lambda: model().fit(method="firth"), "'firth' needs the thresholds"),
        (lambda: model().fit_gee("id"), "fit_gee.*cluster"),
        (lambda: model().fit_bayes(), "fit_bayes"),
        (lambda: model().predict([0, 0]), "the fit's predict"),
        (lambda: model().block_design(), "multivariate GLM"),
        (lambda: model().fit(cov_type="opg"), "'HC0' or 'cluster'"),
        (lambda: model().fit("ml", "cluster", {"groups": ["id", "x"]}), "Two-way"),
        (lambda: model(link="probit").fit().odds_ratios(), "no odds ratio"),
        (lambda: FIT.gof(), "gof is for a response in categories"),
        (lambda: FIT.predict(which="median"), "0.5 for the median"),
        (lambda: FIT.predict(which="exceedance"), "y= go together"),
        (lambda: FIT.predict(which="quantile", q=50), "between 0 and 1"),
        (lambda: FIT.get_margeff(which="quantile"), "no slope in 'x'"),
        (lambda: FIT.margins({"x": range(9999)}, "id", "exceedance", y=range(9)), "the limit"),
        (lambda: FIT.compare_lr_test(model("y ~ w").fit()), "not nested"),
        (lambda: mvglm.pool([FIT, FIT]), "cannot be pooled"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((DataError, ModelError), match=message):
        call()
