"""Each mistake, and each way in which GEE can fail, is named."""

import numpy as np
import pytest
from gee_data import repeated
from numpy.testing import assert_allclose
from stored_kinds import reopened

import mvglm
from mvglm import Cumulative, DataError, ModelError

FRAME = repeated(np.random.default_rng(2), 30, 3, effect=0.5)
AGREEING = FRAME.assign(y=FRAME.groupby("id")["y"].transform("first"))


def model(frame=FRAME, **options):
    return Cumulative.from_formula("y ~ x", frame, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"groups": FRAME["id"].mask(FRAME.index < 2)}, "'id' are missing in 2 rows"),
        ({"time": FRAME["visit"].mask(FRAME.index < 1)}, "visits 'visit' are missing in 1 row"),
        ({"time": FRAME["visit"] // 2}, "id = 0 has 2 responses at visit = 0"),
        ({"groups": "visit", "time": "id"}, "'visit' makes 3 groups"),
        ({"groups": FRAME.index}, "Each of the 90 groups .* has one row"),
        ({"groups": None}, "groups= must say"),
        ({"time": "vist"}, "Did you mean 'visit'"),
        ({"association": "exchangeable"}, "'uniform'"),
        ({"association": "time_exch"}, "Did you mean 'time.exch'"),
        ({"association": "category.exch"}, "needs time="),
        ({"association": "category.exch", "time": "x"}, "time= has 90 values"),
    ],
)
def test_mistakes_in_the_call(call, message):
    with pytest.raises((DataError, ModelError), match=message):
        model().fit_gee(**{"groups": "id"} | call)


def test_weights_without_a_meaning():
    with pytest.raises(DataError, match=r"vary within 30 of the groups.*'independence'"):
        model(weights=np.exp(FRAME["null"])).fit_gee("id")
    with pytest.raises(DataError, match=r"counts subjects with the same responses"):
        model(freq_weights=1 + FRAME["arm"]).fit_gee("id", "visit")
    with pytest.raises(DataError, match="whole numbers"):
        model(freq_weights=20.5 + FRAME["arm"]).fit_gee("id")


def test_models_and_data_without_gee():
    with pytest.raises(ModelError, match=r"model\.fit_gee\(groups="):
        model().fit(method="gee")
    with pytest.raises(ModelError, match=r"no GEE\. Use BaselineCategory"):
        mvglm.MultinomialProbit.from_formula("y ~ x", FRAME).fit_gee("id")
    lazy = pytest.importorskip("dask.dataframe").from_pandas(FRAME, 2)
    with pytest.raises(DataError, match=r"Dask.*cov_type='cluster'"):
        model(lazy).fit_gee("id")


@pytest.mark.parametrize(
    ("association", "message"),
    [
        ("uniform", "local odds ratio is infinite. Use association='independence'"),
        ("category.exch", "visits 0 and 1 agree as fully"),
        ("time.exch", "empty cells: no group has 0 with 1"),
    ],
)
def test_perfect_agreement(association, message):
    with pytest.raises(ModelError, match=message):
        model(AGREEING).fit_gee("id", "visit", association)


def test_a_visit_at_which_all_answer_alike():
    frame = FRAME.assign(y=FRAME["y"].where(FRAME["visit"] > 0, 3))
    with pytest.raises(ModelError, match="visits 0 and 1 say nothing"):
        model(frame).fit_gee("id", "visit", "category.exch")
    rest = model(frame[frame["visit"] > 0]).fit_gee("id", "visit")
    assert_allclose(model(frame).fit_gee("id", "visit").local_odds_ratios, rest.local_odds_ratios)


def test_a_group_past_the_limit():
    large = model(repeated(np.random.default_rng(0), 6, 700))
    with pytest.raises(ModelError, match=r"700 distinct rows.* is 625.*association='independence'"):
        large.fit_gee("id")
    assert_allclose(large.fit_gee("id", association="independence").params, large.fit().params)


def test_odds_ratios_that_no_covariance_has(tmp_path):
    """Pairs can disagree strongly, but not all the pairs of a large group."""
    rng = np.random.default_rng(0)
    frame = repeated(rng, 200, 2)
    frame["y"] = frame["y"].mask(frame["visit"] == 1, 3 - frame["y"].shift(fill_value=0))
    frame.loc[frame.index < 12, "id"] = 0
    with pytest.warns(mvglm.SpecificationWarning, match="not positive definite"):
        fit = model(frame).fit_gee("id")
    assert fit.converged
    assert fit.local_odds_ratios.iloc[0, 0] < 1
    assert abs(fit.tvalues["x"]) < 3
    assert "not positive definite" in " ".join(str(reopened(fit, tmp_path)).split())


def test_an_unfinished_fit_has_no_standard_errors(tmp_path):
    with pytest.warns(mvglm.ConvergenceWarning) as caught:
        fit = model().fit_gee("id", maxiter=1)
    assert "association='independence'" in str(caught[-1].message)
    assert fit.bse.isna().all()
    assert "NOT CONVERGED" in str(reopened(fit, tmp_path))


def test_a_coefficient_of_one_group_has_no_test():
    with pytest.warns(mvglm.IdentificationWarning, match="one or very few clusters"):
        fit = Cumulative.from_formula("y ~ I(id == 1) + x", FRAME).fit_gee("id")
    assert fit.bse[-2:].isna().tolist() == fit.anova()["pvalue"].isna().tolist() == [True, False]
