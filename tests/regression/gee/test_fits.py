"""GEE solves the equations of the paper, in any layout of the data."""

import json
from pathlib import Path

import gee_textbook
import numpy as np
import pandas as pd
import pytest
import textbook
from gee_data import repeated
from numpy.testing import assert_allclose
from scipy import stats
from simulated import every_family

import mvglm
from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative
from mvglm.regression.gee.joint import joint_tables

FRAME = repeated(np.random.default_rng(3), 60, 3, effect=0.6, missed=0.2).reset_index(drop=True)
TERMS = "arm + x"


def fitted(family=Cumulative, frame=FRAME, time="visit", association="uniform", **options):
    return family.from_formula(f"y ~ {TERMS}", frame, **options).fit_gee("id", time, association)


def assert_same(fit, expected):
    assert_allclose(fit.params, expected.params, atol=1e-7)
    assert_allclose(fit.bse, expected.bse, rtol=1e-6)
    assert_allclose(fit.anova()["pvalue"], expected.anova()["pvalue"], rtol=1e-5)


def oracle(fit, family, frame, association, by_visit, link="logit", scale=None):
    size = frame["y"].nunique()

    def probabilities(params):
        eta = textbook.predictors(params, range(size - 1), TERMS, frame, scale)
        return textbook.probabilities(family, eta, link)

    ordinal = family is not BaselineCategory
    interaction = gee_textbook.interactions(frame, size, association, ordinal, by_visit)
    return *gee_textbook.by_group(frame, probabilities, fit.params, interaction), interaction


def assert_solves(fit, scores, informations):
    bread = np.linalg.inv(informations.sum(axis=0))
    assert_allclose(bread @ scores.sum(axis=0), 0, atol=1e-6)
    assert_allclose(fit.cov_params(), bread @ scores.T @ scores @ bread, atol=1e-6)
    assert fit.df_inference == len(scores) - 1 == fit.n_groups - 1


def test_the_insomnia_fit_is_multgees():
    path = Path(__file__).parents[2] / "reference" / "gee.json"
    expected = json.loads(path.read_text())["insomnia_independence"]
    frame = mvglm.datasets.load("insomnia")
    model = Cumulative.from_formula("minutes ~ occasion * treatment", frame)
    fit = model.fit_gee("patient", "occasion", "independence")
    assert fit.params.to_dict() == pytest.approx(expected["params"], abs=1e-8)
    assert fit.bse.to_dict() == pytest.approx(expected["bse"], abs=1e-8)


@pytest.mark.parametrize(
    ("family", "association", "time", "options"),
    [
        (Cumulative, "uniform", "visit", {}),
        (Cumulative, "uniform", None, {"link": "probit", "scale": "~ arm"}),
        (Cumulative, "category.exch", "visit", {"link": "loglog"}),
        (Cumulative, "independence", None, {"link": "cauchit"}),
        (AdjacentCategory, "time.exch", None, {}),
        (ContinuationRatio, "uniform", "visit", {"link": "cloglog"}),
        (BaselineCategory, "uniform", None, {}),
        (BaselineCategory, "category.exch", "visit", {}),
        (BaselineCategory, "time.exch", "visit", {}),
    ],
)
def test_the_estimates_solve_the_equations(family, association, time, options):
    fit = fitted(family, FRAME, time, association, **options)
    *parts, interaction = oracle(fit, family, FRAME, association, time is not None, **options)
    assert_solves(fit, *parts)
    shown = fit.local_odds_ratios
    shown = shown.sort_index().loc[0, 2] if association == "category.exch" else shown
    assert_allclose(np.log(shown), np.diff(np.diff(interaction(0, 2)), axis=0), atol=1e-5)


def test_groups_of_many_rows():
    frame = repeated(np.random.default_rng(0), 8, 16, effect=0.5, correlation=0.3, missed=0.1)
    fit = fitted(frame=frame, time=None)
    assert_solves(fit, *oracle(fit, Cumulative, frame, "uniform", False)[:2])


@pytest.mark.parametrize("family", [Cumulative, BaselineCategory])
def test_the_default_tests_use_the_jackknife(family):
    fit = fitted(family)
    scores, informations, _ = oracle(fit, family, FRAME, "uniform", True)
    changes = np.linalg.solve(informations.sum(axis=0) - informations, scores[..., None])[..., 0]
    count, of_x = len(scores), fit.params.index.str.endswith("x")
    matrix = (changes.T @ changes * (count - 1) / count)[np.ix_(of_x, of_x)]
    slopes, df = fit.params[of_x], of_x.sum()
    statistic = slopes @ np.linalg.solve(matrix, slopes)
    pvalue = stats.f.sf(statistic * (count - df) / (count - 1) / df, df, count - df)
    for found in (fit.anova().loc["x"], fit.test_terms("x"), fit.test_variable("x")):
        assert (found.statistic, found.pvalue) == pytest.approx((statistic, pvalue), rel=1e-5)
    assert "jackknife" in str(fit.anova())
    assert fit.test_against_null().pvalue == pytest.approx(fit.test_terms(["arm", "x"]).pvalue)
    assert f"{fit.test_against_null().fvalue:.2f}" in fit.summary().tables[-1].data[1]
    plain = slopes @ np.linalg.solve(fit.cov_params().loc[of_x, of_x], slopes)
    assert fit.anova("wald").loc["x", "statistic"] == pytest.approx(plain)


@pytest.mark.parametrize("strength", [-3, 0.5, 12])
def test_joint_tables_have_their_margins_and_odds_ratios(strength):
    rows, columns = np.random.default_rng(0).dirichlet(np.ones(4), (2, 50)).transpose(0, 2, 1)
    columns[:, 0] = rows[:, 0]  # where proportional fitting is slowest
    interaction = -strength * np.subtract.outer(range(4), range(4)) ** 2 / 2
    tables = joint_tables(interaction, rows, columns)
    assert_allclose([tables.sum(axis=1), tables.sum(axis=0)], [rows, columns], rtol=1e-10)
    assert_allclose(np.diff(np.diff(np.log(tables), axis=0), axis=1), strength, atol=1e-9)


@every_family
@pytest.mark.parametrize(("time", "association"), [(None, "uniform"), ("visit", "category.exch")])
def test_neither_the_order_of_rows_nor_the_labels_matter(family, time, association):
    shuffled = FRAME.sample(frac=1, random_state=0)
    shuffled = shuffled.assign(id="p" + shuffled["id"].astype(str), visit=shuffled["visit"] * 2 % 3)
    assert_same(*(fitted(family, frame, time, association) for frame in (shuffled, FRAME)))


@pytest.mark.parametrize("association", ["uniform", "time.exch"])
def test_a_nominal_fit_has_no_order_of_categories(association):
    one = fitted(BaselineCategory, association=association)
    other = fitted(BaselineCategory, association=association, categories=[2, 0, 3, 1], ref=0)
    assert_allclose(other.predict()[[0, 1, 2, 3]], one.predict(), atol=1e-8)


def test_counts_are_repeated_rows():
    frame = FRAME.assign(x=np.sign(FRAME["x"]), count=1 + FRAME.index % 3)
    rows = frame.loc[frame.index.repeat(frame["count"])].reset_index(drop=True)
    fit = fitted(frame=frame, time=None, freq_weights="count")
    assert_solves(fit, *oracle(fit, Cumulative, rows, "uniform", False)[:2])
    wide = (
        pd.crosstab([rows["id"], rows["arm"], rows["x"]], rows["y"]).add_prefix("n").reset_index()
    )
    assert_same(Cumulative.from_formula("n0 + n1 + n2 + n3 ~ arm + x", wide).fit_gee("id"), fit)


@pytest.mark.parametrize("time", [None, "visit"])
def test_a_groups_weight_counts_it_so_many_times(time):
    twice = FRAME["id"] % 3 == 0
    copies = pd.concat([FRAME, FRAME[twice].assign(id=lambda d: d["id"] + 100)], ignore_index=True)
    fit = fitted(time=time, weights=0.3 * (1 + twice))
    assert_allclose(fit.params, fitted(frame=copies, time=time).params, atol=1e-8)
    assert_same(fit, fitted(time=time, weights=1000 * (1 + twice)))


def test_independence_takes_any_weights():
    """With the canonical link, only G / (G − 1) sets it apart from the cluster sandwich."""
    model = BaselineCategory.from_formula("y ~ arm + x", FRAME, weights=np.exp(FRAME["null"] / 2))
    fit = model.fit_gee("id", association="independence")
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": "id"})
    assert_allclose(fit.params, clustered.params, atol=1e-9)
    assert_allclose(fit.cov_params() * 60 / 59, clustered.cov_params(), atol=1e-7)


def test_irregular_times_are_pooled():
    fit = fitted(time="null")
    assert_same(fit, fitted(time=None))
    assert "as without time=" in " ".join(str(fit).split())


def test_dropped_rows_need_no_id():
    gaps = FRAME.index % 7 == 0
    frame = FRAME.assign(**{name: FRAME[name].mask(gaps) for name in ("x", "id", "visit")})
    assert_same(fitted(frame=frame), fitted(frame=FRAME[~gaps]))


def test_the_models_options():
    fit = fitted()
    shifted = fitted(sign="-", offset=0.5 * FRAME["x"])
    assert_allclose(shifted.params, fit.params * [1, 1, 1, -1, -1] - [0, 0, 0, 0, 0.5], atol=1e-8)
    with pytest.warns(mvglm.IdentificationWarning, match="Aliased"):
        aliased = Cumulative.from_formula("y ~ arm + x + I(2 * x)", FRAME).fit_gee("id", "visit")
    assert_allclose(aliased.bse[:-1], fit.bse)
    even = fitted(thresholds="equidistant")
    scores, informations, _ = oracle(even, Cumulative, FRAME, "uniform", True)
    basis = np.delete(np.eye(5), 2, axis=1)
    basis[2, :2] = -1, 2
    assert_allclose(scores.sum(axis=0) @ basis, 0, atol=1e-6)
    influence = basis @ np.linalg.solve(basis.T @ informations.sum(0) @ basis, basis.T @ scores.T)
    assert_allclose(even.cov_params(), influence @ influence.T, atol=1e-7)


def test_separation_is_the_limit_of_a_large_offset():
    frame = FRAME.assign(cured=1.0 * (FRAME["id"] < 8))
    frame["y"] = frame["y"].where(frame["cured"] == 0, 0)
    with pytest.warns(mvglm.SeparationWarning, match=r"cured \(\+inf\).*method='firth'"):
        fit = Cumulative.from_formula("y ~ arm + x + cured", frame).fit_gee("id", "visit")
    limit = fitted(frame=frame, offset=40 * frame["cured"])
    assert fit.params["cured"] == np.inf
    assert_allclose(fit.params[:-1], limit.params, atol=1e-7)
    assert_allclose(fit.bse[:-1], limit.bse, rtol=1e-6)
    assert "no argument" not in str(fit.anova())
