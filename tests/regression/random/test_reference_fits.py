"""Fits with random effects equal those of ordinal and lme4."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from references import FOLDER, case_id, data_of
from scipy import stats

import mvglm
from mvglm.regression.random.search import supremum

REFERENCE = json.loads((FOLDER / "random_effects.json").read_bytes())
WINE = mvglm.datasets.load("wine")


def judged(terms="temperature + contact + (1 | judge)"):
    return mvglm.Cumulative.from_formula(f"rating ~ {terms}", WINE)


@pytest.mark.parametrize("case", REFERENCE["fits"], ids=case_id)
def test_estimates_errors_and_modes(case):
    family = getattr(mvglm, case["model"])
    fit = family.from_formula(case["formula"], data_of(case), link=case["link"]).fit()
    assert fit.llf == pytest.approx(case["llf"], abs=1e-3)
    assert_allclose((fit.params - case["params"]) / fit.bse, 0, atol=1e-3)
    assert_allclose(fit.bse[: len(case["bse"])], case["bse"], rtol=1e-3)
    [modes], [sds] = fit.random_effects.values(), fit.random_effects_sd.values()
    assert_allclose(modes["Intercept"][:9], case["modes"], atol=1e-3)
    if "mode_sds" in case:
        assert_allclose(sds["Intercept"][:9], case["mode_sds"], rtol=1e-3)


def test_laplace_without_its_correction_is_that_of_clmm():
    spec = judged("contact + (1 | judge) + (1 | bottle)")._spec
    optimum = supremum(spec.problem.with_kernel(corrected=False), [], 50, exact=False)
    assert optimum.llf == pytest.approx(REFERENCE["laplace"]["llf"], abs=1e-5)
    assert_allclose(
        spec.parameters.public(optimum.theta), REFERENCE["laplace"]["params"], atol=1e-3
    )


def test_likelihood_ratios():
    fit, expected = judged().fit(), REFERENCE["wine"]
    row = fit.anova().loc["contact"]
    assert row["statistic"] == pytest.approx(expected["lr_contact"], abs=1e-4)
    assert row["pvalue"] == pytest.approx(stats.chi2.sf(row["statistic"], 1))  # within judges
    own = fit.test_random_effects().loc["Intercept | judge"]
    compared = fit.compare_lr_test(judged("temperature + contact").fit())
    for statistic, pvalue in ((own["statistic"], own["pvalue"]), tuple(compared)[:2]):
        assert statistic == pytest.approx(expected["lr_judge"], abs=1e-4)
        assert pvalue == pytest.approx(stats.chi2.sf(statistic, 1) / 2)


def test_the_profile_of_the_standard_deviation():
    """R takes the chi-squared as it is. Bartlett's factor for 9 groups on 8 df is 9 / 7.5."""
    alpha = stats.chi2.sf(stats.chi2.isf(0.05, 1) * 7.5 / 9, 1)
    limits = judged().fit().conf_int(alpha, "profile", labels="sd[Intercept | judge]")
    assert_allclose(np.ravel(limits), REFERENCE["wine"]["profile_sd"], atol=2e-3)
