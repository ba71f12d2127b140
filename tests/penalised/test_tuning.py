"""The path of penalties, and the choice among them by cross-validation."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from choices import market, model_of
from numpy.testing import assert_allclose
from simulated import survey

from mvglm import BaselineCategory, Cumulative, ModelError, SurveyDesign, load

FRAME = survey(150).assign(third=np.repeat([0, 1, 2], [30, 50, 70]), w=1 + np.arange(150) % 4 / 3)
FORMULA = "y ~ x + z + g + h"
ALPHAS = [0.3, 0.03, 0.003]


@cache
def model():
    return Cumulative.from_formula(FORMULA, FRAME)


def assert_cv(fit, losses, sizes):
    """Of the held-out losses by alpha and fold. Fits on the way along a path are rough."""
    mean = np.average(losses, 1, sizes)
    variance = np.average((losses - mean[:, None]) ** 2, 1, sizes) / (len(sizes) - 1)
    assert list(fit.cv.index) == ALPHAS
    assert_allclose(fit.cv["log_loss"], mean, atol=2e-4)
    assert_allclose(fit.cv["std_err"], np.sqrt(variance), atol=2e-4)
    assert fit.alpha == ALPHAS[mean.argmin()]


# The folds share the whole sample's sds, so only in own units is a fold's fit a fit of its rows.
@pytest.mark.parametrize(
    ("family", "options"), [(BaselineCategory, {}), (Cumulative, {"weights": "w"})]
)
def test_the_held_out_loss_is_that_of_refits(family, options):
    penalty = {"L1_wt": 0.5, "standardize": False}
    weights = FRAME["w"] if options else pd.Series(1.0, FRAME.index)
    losses = np.zeros((3, 3))
    for fold, held in FRAME.groupby("third"):
        rest = family.from_formula(FORMULA, FRAME.drop(held.index), **options)
        for at, alpha in enumerate(ALPHAS):
            p = rest.fit_regularized(alpha, **penalty).predict(held).to_numpy()
            log_p = np.log(p[np.arange(len(held)), held["y"].cat.codes])
            losses[at, fold] = -np.average(log_p, weights=weights[held.index])
    whole = family.from_formula(FORMULA, FRAME, **options)
    fit = whole.fit_regularized(ALPHAS[::-1], **penalty, folds=3, groups="third")
    assert_cv(fit, losses, weights.groupby(FRAME["third"]).sum())
    assert_allclose(fit.params, whole.fit_regularized(fit.alpha, **penalty).params, atol=1e-6)


def test_the_held_out_loss_of_choices_is_that_of_refits():
    frame = market("conditional", 150).assign(third=lambda d: d["case"] % 3)
    frame = frame[frame.groupby("case")["y"].transform("size") > 1]
    losses, sizes = np.zeros((3, 3)), frame.groupby("third")["case"].nunique()
    for fold, held in frame.groupby("third"):
        rest, held = model_of("conditional", frame.drop(held.index)), model_of("conditional", held)
        for at, alpha in enumerate(ALPHAS):
            params = rest.fit_regularized(alpha, standardize=False).params
            losses[at, fold] = -held.loglike(params) / sizes[fold]
    whole = model_of("conditional", frame)
    assert_cv(
        whole.fit_regularized(ALPHAS, standardize=False, folds=3, groups="third"), losses, sizes
    )


def test_clusters_stay_whole():
    """Each subject is there four times. Folds that part the copies reward learning the noise."""
    rng = np.random.default_rng(0)
    x, y = np.repeat(rng.normal(size=(40, 30)), 4, axis=0), np.repeat(np.arange(40) % 3, 4)
    copies = BaselineCategory(y, x)
    parted = copies.fit_regularized([10, 0.01], folds=4)
    whole = copies.fit_regularized([10, 0.01], folds=4, groups=np.arange(160) // 4)
    assert (parted.alpha, whole.alpha) == (0.01, 10)
    assert parted.cv.loc[0.01, "log_loss"] < np.log(3) < whole.cv.loc[0.01, "log_loss"]


def test_a_surveys_units_are_the_groups():
    design = SurveyDesign("w", psu="site")
    surveyed = Cumulative.from_formula(FORMULA, FRAME, design=design).fit_regularized(
        ALPHAS, folds=3
    )
    weighted = Cumulative.from_formula(FORMULA, FRAME, weights="w")
    assert_allclose(surveyed.cv, weighted.fit_regularized(ALPHAS, folds=3, groups="site").cv)
    assert "keep the groups of site whole" in " ".join(str(surveyed).split())


def test_the_rules():
    fits = {r: model().fit_regularized(rule=r, folds=3) for r in ("min", "near", "1se")}
    cv = fits["min"].cv
    best = cv["log_loss"].idxmin()
    for rule, slack in {"min": 0, "near": 0.25 / 150, "1se": cv.loc[best, "std_err"]}.items():
        assert fits[rule].alpha == cv.index[cv["log_loss"] <= cv["log_loss"][best] + slack].max()
    assert fits["1se"].alpha > fits["near"].alpha > fits["min"].alpha > cv.index.min()


def test_the_folds_repeat_unless_rng_differs():
    first, again, seeded = (
        model().fit_regularized(ALPHAS, folds=3, **options).cv for options in ({}, {}, {"rng": 7})
    )
    assert first.equals(again)
    assert not first.equals(seeded)


def test_a_lassos_path_starts_where_the_first_slope_enters():
    fit = model().fit_regularized(L1_wt=1, folds=None)
    path = fit.path
    assert path.index.is_monotonic_decreasing
    assert (len(path), fit.alpha) == (100, path.index[-1])
    assert_allclose(path.iloc[-1], fit.params)
    assert np.count_nonzero(path.iloc[0, 3:]) == 0
    assert model().fit_regularized(0.999 * path.index[0], 1).n_params == 4
    assert_allclose(path.iloc[20], model().fit_regularized(path.index[20], 1).params, atol=2e-3)


def test_a_category_of_one_subject_is_never_held_out():
    frame = FRAME.assign(y=FRAME["y"].astype(str).mask(FRAME.index == 0, "rare"))
    fit = BaselineCategory.from_formula("y ~ x", frame).fit_regularized(ALPHAS, folds=3)
    assert fit.cv["log_loss"].max() < np.log(4)


def wide(n, seed):
    """The first three of 200 columns matter."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(n, 200))).add_prefix("x")
    eta = 2 * (x["x0"] - x["x1"] + x["x2"])
    return np.digitize(rng.logistic(size=n) - eta, [-1.5, 1.5]), x


@pytest.mark.parametrize(
    ("family", "grouped"),
    [(Cumulative, False), (BaselineCategory, True)],
    ids=["ordinal", "nominal"],
)
def test_the_lasso_finds_the_true_slopes_among_more_columns_than_rows(family, grouped):
    fit = family(*wide(120, 0)).fit_regularized(L1_wt=1, grouped=grouped, folds=3, rule="1se")
    slopes = fit.coef_table().iloc[0, 1:]
    assert set(slopes.abs().nlargest(3).index) == {"x0", "x1", "x2"}
    assert list(np.sign(slopes.iloc[:3])) == [1, -1, 1]
    assert np.count_nonzero(slopes) < 20
    y, x = wide(500, 1)
    assert -np.log(fit.predict(x).to_numpy()[np.arange(500), y]).mean() < 0.75 * np.log(3)


def test_a_ridge_of_more_columns_than_rows_keeps_them_all():
    fit = Cumulative(*wide(40, 0)).fit_regularized(0.5)
    assert (fit.converged, fit.n_params) == (True, 202)
    assert "The 60 largest slopes are listed" in str(fit)


def strong_effects(n, seed):
    """Proportional odds, with a rare middle category."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 6))).add_prefix("x")
    latent = frame @ [1.5, -1, 1, 0, 0, 0] + rng.logistic(size=n)
    return frame.assign(y=np.digitize(latent, [-1.5, -0.15, 0.15, 1.5]))


@pytest.mark.parametrize("L1_wt", [0, 1])
def test_crossing_curves_do_not_leave_the_common_slopes_crushed(L1_wt):
    frame, new, formula = strong_effects(200, 0), strong_effects(2000, 1), "y ~ x0+x1+x2+x3+x4+x5"
    free = Cumulative.from_formula(formula, frame, nonparallel=True)
    fit = free.fit_regularized(L1_wt=L1_wt, folds=4)
    parallel = Cumulative.from_formula(formula, frame).fit_regularized(L1_wt=L1_wt, folds=4)
    with warnings.catch_warnings(action="ignore"):  # the curves may cross at extreme new rows
        assert np.nanmean(np.abs(fit.predict(new) - parallel.predict(new))) < 0.02
    again = free.fit_regularized(fit.alpha, L1_wt, parallel_wt=fit.parallel_wt)
    assert_allclose(again.params, fit.params, atol=1e-5)


def test_crossing_is_named():
    frame = strong_effects(200, 0)
    free = Cumulative.from_formula("y ~ x0+x1+x2+x3+x4+x5", frame, nonparallel=True)
    assert "curves cross" in " ".join(str(free.fit_regularized(parallel_wt=1, folds=4)).split())
    with pytest.raises(ModelError, match=r"cross within the data.*larger alpha="):
        free.fit_regularized(1e-4)


@pytest.mark.parametrize("L1_wt", [0, 1])
def test_in_own_units_the_path_reaches_the_small_columns(L1_wt):
    frame = strong_effects(400, 0).assign(x0=lambda d: 1e5 * d["x0"])
    free = Cumulative.from_formula("y ~ x0 + x1 + x2", frame)
    fit = free.fit_regularized(L1_wt=L1_wt, standardize=False, folds=3)
    assert_allclose(fit.params[-2:], free.fit().params[-2:], rtol=0.2)


def test_validation_keeps_the_groups_of_the_fit(tmp_path):
    frame = FRAME.assign(pair=np.arange(150) // 2)
    fit = Cumulative.from_formula(FORMULA, frame).fit_regularized(ALPHAS, groups="pair")
    fit.save(tmp_path / "fit", data=True)
    expected = fit.validate(groups="pair", repeats=1, folds=2)
    for one in (fit, load(tmp_path / "fit"), load(tmp_path / "fit", data=frame)):
        assert str(one.validate(repeats=1, folds=2)) == str(expected)


@pytest.mark.parametrize(
    "options",
    [{"standardize": False}, {"alpha": np.geomspace(1e3, 1e-4, 15)}],
    ids=["units", "list"],
)
def test_common_slopes_are_not_crushed_in_own_units_or_among_given_alphas(options):
    frame = strong_effects(200, 0).assign(x1=lambda d: 1e4 * d["x1"])
    free = Cumulative.from_formula("y ~ x0 + x1 + x2", frame, nonparallel=True)
    assert free.fit_regularized(folds=4, **options).params.filter(like="x0").mean() < -1
