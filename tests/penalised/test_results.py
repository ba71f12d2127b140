"""What a penalised fit prints, draws and declines."""

import pickle
import re
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from choices import LONG, market, model_of, trips
from matplotlib import pyplot as plt
from matplotlib.text import Text
from numpy.testing import assert_allclose
from simulated import survey

from mvglm import (
    BaselineCategory,
    ConditionalLogit,
    Cumulative,
    DataError,
    ModelError,
    Stereotype,
    compare,
    load,
)

FRAME = survey(150)
FORMULA = "y ~ x + z + g + h"
INFERENCE = re.compile(r"\bnan\b|\binf\b|95%|0\.975|p-?value|P>\||\bp [=<]|std.err", re.IGNORECASE)


@cache
def fit_of(kind):
    if kind == "choice":
        formula, options = "chosen ~ gc + ttme", LONG | {"chooser": "~ hinc"}
        model = ConditionalLogit.from_formula(formula, trips(), **options)
    else:
        model = (Cumulative if kind == "ordinal" else BaselineCategory).from_formula(FORMULA, FRAME)
    return model.fit_regularized([0.1, 0.03, 0.01, 0.003], L1_wt=1, folds=3)


every_kind = pytest.mark.parametrize("kind", ["nominal", "ordinal", "choice"])


@pytest.fixture(autouse=True)
def _closing_figures():
    yield
    plt.close("all")


def words(printed):
    return " ".join(str(printed).split())


def text_of(figure):
    return words(" ".join(text.get_text() for text in figure.findobj(Text)))


@every_kind
def test_no_table_has_an_interval_or_a_test(kind):
    fit = fit_of(kind)
    tables = [fit.summary(), fit.margins(), fit.get_margeff()]
    tables += [fit.odds_ratios(), fit.standardized_params()]
    if kind == "choice":
        tables += [fit.shares(), fit.wtp("ttme", "gc"), fit.elasticities("gc")]
        tables += [fit.consumer_surplus(trips().assign(ttme=0), "gc")]
    else:
        tables += [margins := fit.margins({"g": ["a", "b"]}), margins.contrast()]
    for table in tables:
        for text in (str(table), table._repr_html_()):
            assert re.search(r"\d\.\d{3}", text)
            assert not INFERENCE.search(text), text


@every_kind
def test_no_plot_speaks_of_intervals_that_it_lacks(kind):
    fit = fit_of(kind)
    coefficients = text_of(fit.plot_coefficients())
    assert "A penalised fit has no intervals" in coefficients
    for text in (coefficients, text_of(fit.plot_probabilities("gc" if kind == "choice" else "x"))):
        assert not INFERENCE.search(text), text


def test_margins_and_odds_ratios_are_those_of_the_estimates():
    fit = fit_of("ordinal")
    margins = fit.margins({"g": ["b"]}).summary_frame()
    assert_allclose(margins["estimate"], fit.predict(FRAME.assign(g="b")).mean())
    assert f"{np.exp(fit.params['x']):.4f}" in str(fit.odds_ratios())


def test_the_summary():
    fit = BaselineCategory.from_formula(FORMULA, FRAME).fit_regularized(0.1, 1, grouped=True)
    text = words(fit)
    assert list(fit.coef_table().columns[(fit.coef_table() == 0).all()]) == ["g[T.c]", "h[T.v]"]
    assert "h[T.v]" not in text
    slope = fit.params["none ~ x"]
    for part in (
        "Penalty: grouped lasso",
        "Slopes not zero: 9 of 15",
        f"Log loss, as fitted: {-fit.model.loglike(fit.params) / 150:.4f}",
        f"x {slope:.4f} {slope * FRAME['x'].std():.4f}",
        "Slopes of zero are not listed",
    ):
        assert part in text
    assert "held out" not in text
    tuned = fit_of("ordinal")
    assert f"Log loss, held out: {tuned.cv['log_loss'].min():.4f}" in words(tuned)


@every_kind
def test_inference_is_refused_with_the_cause(kind):
    fit, term = fit_of(kind), "gc" if kind == "choice" else "x"
    names = ["bse", "tvalues", "pvalues", "aic", "bic", "llr_pvalue", "conf_int", "cov_params"]
    names += ["anova", "get_prediction", "get_influence", "test_against_null"]
    names += [] if kind == "choice" else ["gof", "test_hosmer_lemeshow", "test_lipsitz"]
    names += ["test_parallel"] if kind == "ordinal" else []
    calls = [lambda name=name: getattr(fit, name)() for name in names]
    calls += [lambda: fit.test_terms(term), lambda: compare(fit, fit.model.fit())]
    for call in calls:
        with pytest.raises(ModelError, match=r"penalised fit.*biased on purpose.*validate\(\)"):
            call()


@every_kind
def test_validation(kind):
    fit = fit_of(kind)
    loss = fit.validate(repeats=5).loc["log_loss"]
    assert loss["apparent"] == pytest.approx(-fit.llf / fit.nobs)
    assert loss["apparent"] < loss["corrected"] < 1.2 * loss["apparent"]


def test_validation_refits_with_the_same_penalty():
    frame = FRAME.assign(third=np.arange(150) % 3)
    penalty, log_p = {"alpha": 0.05, "L1_wt": 0.5}, []
    for _, held in frame.groupby("third"):
        rest = Cumulative.from_formula(FORMULA, frame.drop(held.index)).fit_regularized(**penalty)
        log_p += [*np.log(rest.predict(held).to_numpy()[np.arange(50), held["y"].cat.codes])]
    fit = Cumulative.from_formula(FORMULA, frame).fit_regularized(**penalty)
    table = fit.validate(method="cv", folds=3, repeats=1, groups="third")
    assert table.loc["log_loss", "corrected"] == pytest.approx(-np.mean(log_p), abs=1e-6)


def test_plot_path_draws_the_path():
    fit = fit_of("ordinal")
    figure = fit.plot_path()
    (*lines, chosen), [legend] = figure.axes[0].lines, figure.legends
    assert list(chosen.get_xdata()) == [fit.alpha] * 2
    columns = {"x": FRAME["x"], "z": FRAME["z"], "h[T.v]": FRAME["h"] == "v"}
    columns |= {f"g[T.{level}]": FRAME["g"] == level for level in "bc"}
    drawn = dict(zip((text.get_text() for text in legend.texts), lines, strict=True))
    assert set(drawn) == set(columns)
    for name, line in drawn.items():
        assert_allclose(line.get_xdata(), fit.path.index)
        assert_allclose(line.get_ydata(), fit.path[name] * columns[name].std())


@every_kind
def test_plot_cv_draws_the_held_out_loss(kind):
    fit = fit_of(kind)
    figure, cv = fit.plot_cv(), fit.cv
    (curve, chosen), [band] = figure.axes[0].lines, figure.axes[0].collections
    assert list(chosen.get_xdata()) == [fit.alpha] * 2
    assert_allclose(curve.get_xydata(), np.c_[cv.index, cv["log_loss"]])
    edges = np.r_[cv["log_loss"] - cv["std_err"], cv["log_loss"] + cv["std_err"]]
    assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), np.unique(edges))
    slopes = np.count_nonzero(fit.params) - 3
    assert f"with {slopes} slopes" in text_of(figure)


def test_a_given_alpha_has_no_cross_validation():
    fit = fit_of("ordinal").model.fit_regularized(1e6)
    for call in (lambda: fit.cv, fit.plot_cv, fit.plot_path):
        with pytest.raises(ModelError, match="Leave out alpha="):
            call()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Cumulative.from_formula("y ~ x + (1 | site)", FRAME), "no random effects"),
        (lambda: Cumulative.from_formula("y ~ x", FRAME, scale="~ z"), "no scale=.*nonparallel="),
        (lambda: Cumulative.from_formula("z ~ x", FRAME, continuous=True), "continuous=True"),
        (
            lambda: Cumulative.from_formula(
                "y ~ x", FRAME, nonparallel=True, thresholds="equidistant"
            ),
            "equidistant thresholds with nonparallel=",
        ),
        (lambda: Stereotype.from_formula("y ~ x + z", FRAME), "not linear.*AdjacentCategory"),
        (lambda: model_of("nested", market("nested", 60)), "NestedLogit has no.*ConditionalLogit"),
    ],
    ids=["random", "scale", "continuous", "thresholds", "stereotype", "nested"],
)
def test_a_model_without_a_penalised_fit(make, message):
    model = make()
    with pytest.raises(ModelError, match=message):
        model.fit_regularized(0.1)


@pytest.mark.parametrize(
    ("option", "values", "message"),
    [
        ("alpha", [0, -1, np.nan, np.inf, "cv", True, [], [0.1, 0]], r"positive number.*fit\(\)"),
        ("L1_wt", [-0.1, 1.5, np.nan, "lasso", None], r"L1_wt=.*0 \(ridge\) to 1 \(lasso\)"),
        ("parallel_wt", [-1, np.inf], "parallel_wt=.*not negative"),
        ("folds", [0, 1, 2.5, "10", 10**6], "folds=.*whole number from 2"),
        ("rule", ["1SE", None], "rule=.*'1se'"),
        ("grouped", ["g"], "grouped='g'"),
        ("standardize", ["no"], "standardize='no'"),
        ("groups", [["site", "g"]], "one column of ids"),
        ("l1_wt", [1], "Did you mean 'L1_wt'"),
    ],
    ids=lambda value: value if str(value).isidentifier() else "",
)
def test_a_bad_option(option, values, message):
    for value in values:
        with pytest.raises(ModelError, match=message):
            fit_of("ordinal").model.fit_regularized(**{option: value})


def test_one_group_cannot_be_cross_validated():
    with pytest.raises(DataError, match=r"too few subjects or groups.*alpha="):
        fit_of("ordinal").model.fit_regularized(groups=np.ones(150))


def test_fit_points_to_fit_regularized():
    with pytest.raises(ModelError, match=r"Call fit_regularized\(\)"):
        fit_of("ordinal").model.fit("regularized")


def test_a_saved_wide_fit_holds_nothing_that_spans_its_rows(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20, 200))).add_prefix("x").assign(y=np.arange(20) % 3)
    fit = Cumulative.from_formula("y ~ " + " + ".join(frame.columns[:-1]), frame).fit_regularized(9)
    fit.save(tmp_path / "fit")
    with zipfile.ZipFile(tmp_path / "fit") as archive:
        numbers = sum(f.file_size for f in archive.infolist() if not f.filename.endswith("json"))
    assert numbers < 8 * frame.size
    assert_allclose(load(tmp_path / "fit").predict(frame), fit.predict())
    assert_allclose(load(tmp_path / "fit", frame).model.fit_regularized(9).params, fit.params)
    with pytest.raises(ModelError, match="saved only with data=True"):
        load(tmp_path / "fit").plot_path()
    assert_allclose(pickle.loads(pickle.dumps(fit)).path, fit.path)
    with pytest.warns(Warning) as caught:  # noqa: PT030
        fit.model.fit()
    assert any("use fit_regularized()" in str(one.message) for one in caught)


def test_a_cost_that_the_lasso_dropped_prices_nothing():
    frame = trips()
    fit = ConditionalLogit.from_formula("chosen ~ gc + ttme", frame, **LONG).fit_regularized(9, 1)
    for ask in (lambda: fit.wtp("ttme", "gc"), lambda: fit.consumer_surplus(frame, "gc")):
        with pytest.raises(ModelError, match="set the coefficient of gc to zero"):
            ask()


def test_a_path_is_drawn_on_given_axes():
    ax = plt.subplots()[1]
    fit_of("nominal").plot_path(ax=ax)
    assert ax.get_xlim()[0] < fit_of("nominal").path.index.min()
