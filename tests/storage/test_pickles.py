"""Pickles and copies of a fit keep everything."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import assert_same_fit, every_family, survey

import mvglm
from mvglm import Cumulative

FRAME = survey(200).assign(secret=[f"confidential {i}" for i in range(200)])


@every_family
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda fit: pickle.loads(pickle.dumps(fit))]
)
def test_a_duplicate_answers_the_same(family, duplicate):
    frame = FRAME.assign(x=FRAME["x"].mask(FRAME.index == 3)).set_index(["h", "site"], drop=False)
    model = family.from_formula("y ~ center(x) + g", frame, offset=0.1 * frame["z"].to_numpy())
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": "site"})
    twin = duplicate(fit)
    assert_same_fit(twin, fit, 1e-12)
    assert str(twin.summary()) == str(fit.summary())
    pd.testing.assert_frame_equal(twin.predict(), fit.predict())
    assert_allclose(twin.anova(), fit.anova())


def test_a_new_process_predicts_with_splines_and_local_names(tmp_path):
    cut = 0.3  # noqa: F841  the formula uses it

    def squashed(values):
        return np.tanh(values)

    fit = Cumulative.from_formula("y ~ bs(x, df=4) + I(z > cut) + squashed(z)", FRAME).fit()
    (tmp_path / "fit").write_bytes(pickle.dumps(fit))
    code = "import pickle; fit = pickle.load(open('fit', 'rb'))\n"
    code += "print(*fit.predict({'x': 0.5, 'z': 1.0}).iloc[0])"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert_allclose(np.array(printed.split(), float), fit.predict({"x": 0.5, "z": 1.0}).iloc[0])


def test_a_separated_fit_stays_separated():
    frame = FRAME.assign(top=(FRAME["y"] == "severe") & (FRAME["h"] == "u"))
    with pytest.warns(mvglm.SeparationWarning):
        fit = Cumulative.from_formula("y ~ x + top", frame).fit()
    twin = pickle.loads(pickle.dumps(fit))
    assert_same_fit(twin, fit)
    assert twin.separation.reason == fit.separation.reason


def test_unused_columns_and_variables_are_not_stored():
    password = "confidential"  # noqa: F841  in scope, but not in the formula
    stored = pickle.dumps(Cumulative.from_formula("y ~ x + I(z > 0)", FRAME).fit())
    assert b"confidential" not in stored
    assert FRAME["site"].to_numpy().tobytes() not in stored


def test_what_a_fit_returns_can_go_to_another_process():
    fit = Cumulative.from_formula("y ~ g", FRAME).fit()
    for result in (fit.gof(), fit.get_prediction(), fit.get_margeff(), fit.anova()):
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
