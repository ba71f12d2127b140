"""Penalised fits against glmnet's."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from references import FOLDER, case_id, data_of

import mvglm

CASES = json.loads((FOLDER / "penalised.json").read_bytes())["cases"]


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_against_glmnet(case):
    columns = case["formula"].replace("~", "+").split(" + ")
    frame = data_of(case).dropna(subset=columns)
    for name, levels in (case["levels"] or {}).items():
        frame[name] = pd.Categorical(frame[name].astype(str), levels)
    # A binomial fit has one slope for a column, as an ordinal model has; a multinomial has J.
    family = mvglm.Cumulative if case["family"] == "binomial" else mvglm.BaselineCategory
    model = family.from_formula(case["formula"], frame, freq_weights=case["freq"])
    fit, expected = model.fit_regularized(**case["options"]), np.array(case["coefficients"])
    assert fit.converged
    assert_allclose(fit.coef_table(), expected, atol=1e-6)
    assert np.array_equal(fit.coef_table() == 0, expected == 0)
    assert fit.llf == pytest.approx(case["llf"], abs=1e-5)
