"""The default tests keep their 5% size with few groups, and the estimates find the truth."""

import numpy as np
import pytest
from gee_data import INTERCEPTS, THRESHOLDS, repeated
from gee_designs import pvalues
from simulated import assert_rate

from mvglm import BaselineCategory, Cumulative


@pytest.mark.filterwarnings("ignore::mvglm.SeparationWarning")
@pytest.mark.filterwarnings("ignore:The cluster sandwich is degenerate")
@pytest.mark.parametrize(
    "design", ["Cumulative, 10 subjects", "Baseline, 30 subjects", "Baseline, 100 subjects"]
)
def test_default_tests_keep_their_size(design):
    found = pvalues(design, 60, np.random.default_rng(0))
    assert found.isna().mean().max() < 0.05
    assert_rate(found.to_numpy() < 0.05, 0.05)


@pytest.mark.parametrize(
    ("family", "truth"),
    [(Cumulative, [*THRESHOLDS, 0.7]), (BaselineCategory, [INTERCEPTS[0], 0.7, INTERCEPTS[1], 0])],
)
def test_the_association_sharpens_a_slope_within_groups(family, truth):
    frame = repeated(np.random.default_rng(0), 3000, 4, family is BaselineCategory, 0.7, 0.7, 0.2)
    model = family.from_formula("y ~ x", frame)
    fit, independent = (model.fit_gee("id", "visit", one) for one in ("uniform", "independence"))
    assert (np.abs(fit.params - truth) < 3 * fit.bse).all()
    assert fit.bse.iloc[-1] < 0.9 * independent.bse.iloc[-1]
