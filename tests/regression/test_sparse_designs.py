"""Designs with many levels are kept sparse, which must change no result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import assert_same_fit, by_site, every_family, survey

import mvglm
from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative
from mvglm.data import design
from mvglm.regression.sparse import SparseKernel


def with_levels(n, levels):
    """Each level has subjects of every category, so that its estimates are finite."""
    frame = survey(n)
    level = frame.groupby("y", observed=True).cumcount() % levels
    return frame.assign(level=pd.Categorical(level), count=1 + np.arange(n) % 3)


FRAME = with_levels(500, 40).assign(site=np.arange(500) % 100)


@pytest.fixture
def both(monkeypatch):
    """A sparse and a dense model. The limit is lowered, so that they can be small."""

    def models(family, formula, frame=FRAME, **options):
        for limit in (20, np.inf):
            monkeypatch.setattr(design, "_MANY_COLUMNS", limit)
            model = family.from_formula(formula, frame, **options)
            assert isinstance(model._spec.kernel, SparseKernel) == (limit == 20)
            yield model

    return models


@every_family
def test_each_family(both, family):
    sparse, dense = ((model.fit(), by_site(model)) for model in both(family, "y ~ x + level"))
    for fit, expected in zip(sparse, dense, strict=True):
        assert_same_fit(fit, expected)
        assert_allclose(fit.cov_params(), expected.cov_params(), atol=1e-9)
    assert_allclose(sparse[0].predict(), dense[0].predict(), atol=1e-9)
    for table in (
        lambda fit: fit.get_prediction(FRAME[:5].assign(x=3.0)),
        lambda fit: fit.margins({"x": [0, 1]}),
    ):
        found, expected = (table(fits[1]).summary_frame() for fits in (sparse, dense))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        (Cumulative, "y ~ x + level", {"offset": "z", "sign": "-", "link": "cloglog"}),
        (Cumulative, "y ~ level + x", {"nonparallel": ["x"]}),
        (Cumulative, "y ~ x + level", {"thresholds": "equidistant", "weights": "count"}),
        (AdjacentCategory, "y ~ level + x", {"nonparallel": ["x"], "freq_weights": "count"}),
        (ContinuationRatio, "y ~ x:level", {"link": "probit"}),
        (BaselineCategory, "y ~ 0 + level:z", {}),
    ],
    ids=["offset", "nonparallel", "weights", "counts", "interaction", "no intercept"],
)
def test_options(both, family, formula, options):
    cov_type = "HC0" if "weights" in options else "eim"
    sparse, dense = (model.fit(cov_type=cov_type) for model in both(family, formula, **options))
    assert_same_fit(sparse, dense)
    assert_allclose(sparse.predict(FRAME[:20]), dense.predict(FRAME[:20]), atol=1e-9)


def test_an_aliased_column(both):
    with pytest.warns(mvglm.IdentificationWarning, match=r"I\(2 \* x\)"):
        sparse, dense = (m.fit() for m in both(Cumulative, "y ~ level + x + I(2 * x)"))
    assert_same_fit(sparse, dense)


def test_a_level_with_one_response(both):
    frame = FRAME.assign(y=FRAME["y"].mask(FRAME["level"] == 7, "none"))
    with pytest.warns(mvglm.SeparationWarning, match=r"level\[T\.7\]"):
        sparse, dense = (m.fit() for m in both(Cumulative, "y ~ level + x", frame))
    assert sparse.params["level[T.7]"] == np.inf
    assert_same_fit(sparse, dense)


@pytest.mark.parametrize("family", [BaselineCategory, Cumulative])
def test_penalised_fits(both, family):
    models = both(family, "y ~ x + level")
    sparse, dense = (model.fit_regularized([0.1, 0.01], 0.5, folds=3) for model in models)
    assert_allclose(sparse.params, dense.params, atol=1e-6)
    assert_allclose(sparse.cv["log_loss"], dense.cv["log_loss"], atol=1e-4)


def test_the_blocks_grow_with_the_non_zeros_and_not_the_levels():
    def bytes_per_row(levels):
        model = Cumulative.from_formula("y ~ x + level", with_levels(4000, levels))
        assert model.fit().converged
        arrays = {}
        for block in model._spec.problem.blocks.collect(lambda block: block):
            held = [*vars(block).values(), block.raw.data, block.raw.indices, block.raw.indptr]
            # The basis is one matrix of columns by columns, which all blocks share.
            arrays |= {id(a): a for a in held if isinstance(a, np.ndarray) and a is not block.basis}
        return sum(a.nbytes for a in arrays.values()) / 4000

    # Dense rows would take 8 bytes for each level.
    assert bytes_per_row(320) == bytes_per_row(160) < 100


@every_family
def test_the_sandwich(both, family):
    assert_same_fit(*(model.fit() for model in both(family, "y ~ x + level", weights="count")))


def test_the_posterior(both):
    sparse, dense = (model._joint() for model in both(Cumulative, "y ~ x + level"))
    thetas = dense.problem.starts[0] + np.linspace(0, 0.01, 2)[:, None]
    for found, expected in zip(
        *(j.log_likelihood(thetas, True) for j in (sparse, dense)), strict=True
    ):
        assert_allclose(found, expected, atol=1e-8)
    assert_allclose(sparse.default_prior()[1], dense.default_prior()[1], atol=1e-8)
