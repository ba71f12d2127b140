"""The files of ``saved/`` open, under the lowest and the newest versions of everything."""

import json
import pickle
import sys
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_fits import FUNCTION, LATER_FITS, POSTERIORS, SAVED_FITS, classifier, pooled, tastings
from simulated import assert_same_fit
from stored_kinds import reopened

import mvglm

SAVED = Path(__file__).parents[1] / "saved"
EVERY_FIT = SAVED_FITS | LATER_FITS
pytestmark = pytest.mark.filterwarnings(
    *(
        f"ignore::mvglm.{kind}Warning"
        for kind in ("Separation", "Identification", "Specification", "Convergence")
    )
)


@cache
def fresh(name):
    return EVERY_FIT[name]()


def data_of(fit):
    return fit._spec.sample.source.frame


def tolerance(name):
    """A simulated likelihood's search stops within its own noise, which differs by processor."""
    return 1e-3 if name == "simulated_probit" else 1e-6


def assert_answers(stored, name):
    expected = fresh(name)
    assert_allclose(stored.params, expected.params, tolerance(name), tolerance(name))
    assert list(stored.params.index) == list(expected.params.index)
    assert (stored.method, stored.cov_type) == (expected.method, expected.cov_type)
    assert (stored.separation is None) == (expected.separation is None)
    assert stored.summary().title == expected.summary().title
    assert stored.method == "gee" or stored.llnull == pytest.approx(expected.llnull)
    if name == "penalised":
        assert_allclose(stored.cv, expected.cv, atol=1e-4)
    else:
        assert_allclose(stored.bse, expected.bse, 10 * tolerance(name))
        assert stored.df.equals(expected.df)


@pytest.mark.parametrize("name", SAVED_FITS)
def test_format_1_opens_whole(name):
    stored = mvglm.load(SAVED / f"format1_{name}.pickle", eval_env=FUNCTION)
    assert_same_fit(stored, fresh(name), 1e-6)
    assert_answers(stored, name)
    found, expected = stored.predict(), fresh(name).predict()
    assert_allclose(found, expected, atol=1e-6)
    assert (list(found.index), list(found.columns)) == (
        list(expected.index),
        list(expected.columns),
    )


@pytest.mark.parametrize("name", EVERY_FIT)
def test_format_2_opens_without_its_rows_and_with_them(name):
    path, data = SAVED / f"format2_{name}.mvglm", data_of(fresh(name))
    alone, joined = (mvglm.load(path, rows, FUNCTION) for rows in (None, data))
    expected = fresh(name).predict()
    for stored in (alone, joined):
        assert_answers(stored, name)
    assert_allclose(joined.predict(), expected, atol=tolerance(name))
    if name != "degenerate":  # a rank has no value on new rows
        assert_allclose(alone.predict(data), expected, atol=tolerance(name))


@pytest.mark.parametrize("name", POSTERIORS)
def test_format_2_opens_a_posterior(name):
    """Chains part ways on other processors, so a new run agrees only to its Monte Carlo error."""
    path, expected = SAVED / f"format2_{name}.mvglm", POSTERIORS[name]()
    alone, joined = mvglm.load(path), mvglm.load(path, data_of(expected))
    assert alone.draws.shape == expected.draws.shape
    assert_allclose(alone.draws.mean(), alone.params)
    assert_allclose((alone.params - expected.params) / expected.bse, 0, atol=0.25)
    assert_allclose(alone.prior, expected.prior)
    assert_allclose(alone.predict(data_of(expected)), expected.predict(), atol=0.03)
    assert joined.loo().elpd == pytest.approx(expected.loo().elpd, abs=1)


def test_format_2_opens_a_pooled_fit():
    expected, path = pooled(), SAVED / "format2_pooled.mvglm"
    joined = mvglm.load(path, [data_of(fit) for fit in expected.imputations])
    for stored in (mvglm.load(path), joined):
        assert_allclose([stored.params, stored.bse], [expected.params, expected.bse], 1e-6)
        assert_allclose(stored.df, expected.df, 1e-5)
    assert_allclose(joined.predict(), expected.predict(), atol=1e-6)


@pytest.mark.parametrize("name", ["degenerate", "pandas3", "nested", "latent"])
def test_format_2_opens_with_its_own_rows(name):
    stored = mvglm.load(SAVED / f"format2_{name}_with_data.mvglm")
    assert_answers(stored, name)
    assert_allclose(stored.predict(), fresh(name).predict(), atol=1e-6)
    assert_allclose(stored.anova()["statistic"], fresh(name).anova()["statistic"], 1e-5)


@pytest.mark.parametrize("name", ["format1_clusters", "format2_clusters"])
def test_pickle_opens_them_too(name):
    stored = pickle.loads((SAVED / f"{name}.pickle").read_bytes())
    assert_same_fit(stored, fresh("clusters"), 1e-6)
    assert_allclose(
        stored.anova("score")["pvalue"], fresh("clusters").anova("score")["pvalue"], 1e-5
    )


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("load", [mvglm.load, lambda path: pickle.loads(path.read_bytes())])
def test_a_pickled_classifier_opens(version, load):
    stored, expected = load(SAVED / f"format{version}_classifier.pickle"), classifier()
    new = pd.DataFrame({"life_events": [0, 4.5, 9]})
    assert_allclose(stored.predict_proba(new), expected.predict_proba(new), 1e-6)
    assert str(stored.results_) == str(expected.results_)
    if version == 1:
        assert_allclose(
            stored.results_.residuals("pearson"), expected.results_.residuals("pearson"), 1e-5
        )


def test_a_function_in_format_1_needs_trust_and_its_own_python():
    path = SAVED / "format1_function.pickle"
    with pytest.raises(mvglm.DataError, match=r"eval_env=\{'bent': bent\}, or trusted=True"):
        mvglm.load(path)
    refusal = pytest.raises(mvglm.DataError, match=r"another version of Python.*eval_env")
    for load in (lambda: mvglm.load(path, trusted=True), lambda: pickle.loads(path.read_bytes())):
        with nullcontext() if sys.version_info[:2] == (3, 11) else refusal:
            assert_same_fit(load(), fresh("function"), 1e-6)


def test_format_1_takes_a_whole_frame_too():
    path, frame = SAVED / "format1_pandas2.pickle", tastings()
    assert mvglm.load(path, data=frame).gof(by="judge").df == fresh("pandas2").gof(by="judge").df
    with pytest.raises(mvglm.DataError, match="'score' differ"):
        mvglm.load(path, data=frame.assign(score=frame["score"] / 2))


def test_a_file_with_fewer_clusters_than_are_now_taken_opens(tmp_path):
    """``rating ~ contact`` on the wine data, by BaselineCategory and clustered by temperature."""
    stored = mvglm.load(SAVED / "format1_two_clusters.pickle")
    for fit in (stored, reopened(stored, tmp_path), reopened(stored, tmp_path, data=tastings())):
        assert fit.df_inference == 1
        assert fit.bse.notna().all()
        assert "needs more than 4 clusters" in " ".join(str(fit).split())


@pytest.mark.parametrize("name", ["fillna", "float32", "winsorised", "centred"])
def test_files_keep_the_meaning_that_their_terms_had(name, tmp_path):
    """The numbers are those that the release which wrote the files gave."""
    then = json.loads((SAVED / "format1_terms.json").read_text())[name]
    stored = mvglm.load(SAVED / f"format1_{name}.pickle")
    for fit in (stored, pickle.loads(pickle.dumps(stored)), reopened(stored, tmp_path, rows=True)):
        assert (fit.nobs, len(fit.predict().dropna())) == (then["nobs"], then["predicted"])
        assert_allclose(fit.params, then["params"])
        assert_allclose(fit.bse, then["bse"])
        assert_allclose(fit.model.fit().params, then["params"], 1e-6)
        assert_allclose(fit.anova("lr")["statistic"], then["anova"], 1e-6)
        assert_allclose(fit.predict().mean(), then["mean"])
    assert str(reopened(stored, tmp_path)) == str(stored)
