"""What must hold for every ratio and link."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import textbook
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulated import LEVELS, assert_same_fit, count_columns, long_table, survey

from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative

PLAIN = [
    (BaselineCategory, {}),
    (AdjacentCategory, {}),
    *(
        (family, {"link": link})
        for family in (Cumulative, ContinuationRatio)
        for link in textbook.DISTRIBUTIONS
    ),
]
EXTENDED = [
    (AdjacentCategory, {"nonparallel": True}),
    (AdjacentCategory, {"nonparallel": ["g"]}),
    (ContinuationRatio, {"nonparallel": True, "link": "cloglog"}),
    (ContinuationRatio, {"nonparallel": ["g"]}),
    (Cumulative, {"nonparallel": ["g"]}),
    (Cumulative, {"nonparallel": ["g"], "scale": "~ h", "link": "probit"}),
    *((Cumulative, {"scale": "~ g + h", "link": link}) for link in textbook.DISTRIBUTIONS),
]
seeds = st.integers(0, 10_000)


def over(variants):
    names = ["-".join([family.__name__, *map(str, o.values())]) for family, o in variants]
    return pytest.mark.parametrize(("family", "options"), variants, ids=names)


def feasible_point(model, seed):
    names = model.exog_names
    params = pd.Series(np.random.default_rng(seed).uniform(-0.3, 0.3, len(names)), names)
    params[[f"{level} ~ Intercept" for level in LEVELS[:-1]]] += [-1.5, 0.0, 1.5]
    return params


@over(PLAIN + EXTENDED)
@given(seed=seeds)
def test_probabilities_and_likelihood_are_the_textbooks(family, options, seed):
    frame = survey(120, seed)
    model = family.from_formula("y ~ x + g", frame, **options)
    params = feasible_point(model, seed)
    eta = textbook.predictors(params, LEVELS[:-1], "x + g", frame, options.get("scale"))
    expected = textbook.probabilities(family, eta, options.get("link", "logit"))
    assert_allclose(model.predict(params), expected, atol=1e-13)
    assert_allclose(model.predict(params, which="linear"), eta, atol=1e-12)
    chosen = model.predict(params).to_numpy()[np.arange(120), frame["y"].cat.codes]
    assert model.loglike(params) == pytest.approx(np.log(chosen).sum())


@over(PLAIN + EXTENDED)
@given(seed=seeds)
def test_derivatives_equal_numerical_ones(family, options, seed):
    frame = survey(120, seed)
    model = family.from_formula("y ~ x + g", frame, offset=0.2 * frame["z"], **options)
    params = feasible_point(model, seed)
    assert_allclose(model.score(params), textbook.jacobian(model.loglike, params), 1e-6, 1e-6)
    assert_allclose(model.hessian(params), textbook.jacobian(model.score, params), 1e-6, 1e-6)


@over(PLAIN + EXTENDED)
def test_expected_information_is_the_variance_of_the_score(family, options):
    model = family.from_formula("y ~ x + g", survey(120), **options)
    params = feasible_point(model, 1)
    slopes = textbook.jacobian(model.predict, params)
    expected = np.einsum("njk,njl,nj->kl", slopes, slopes, 1 / model.predict(params))
    assert_allclose(model.information(params), expected, 1e-6, 1e-6)


@over(PLAIN)
@given(x=st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=20))
def test_probabilities_add_up_to_one_anywhere(family, options, x):
    model = family.from_formula("y ~ x", survey(60), **options)
    p = model.predict(feasible_point(model, 0), pd.DataFrame({"x": x}))
    assert (p >= 0).all(axis=None)
    assert_allclose(p.sum(axis=1), 1, rtol=1e-12)


@over(PLAIN + EXTENDED[:6])
@given(seed=seeds)
def test_the_three_layouts_agree(family, options, seed):
    subjects, by = survey(900, seed), ["g", "h"]
    expected = family.from_formula("y ~ g + h", subjects, **options).fit()
    counts = " + ".join(LEVELS) + " ~ g + h"
    for model in (
        family.from_formula("y ~ g + h", long_table(subjects, by), freq_weights="count", **options),
        family.from_formula(counts, count_columns(subjects, by), **options),
    ):
        fit = model.fit()
        assert_same_fit(fit, expected)
        assert_allclose([fit.aic, fit.bic], [expected.aic, expected.bic], rtol=1e-10)
        ours, theirs = fit.gof(), expected.gof()
        assert_allclose([ours.g2, ours.x2, ours.df], [theirs.g2, theirs.x2, theirs.df], 1e-7)


@given(seed=seeds, ref=st.sampled_from(LEVELS), order=st.permutations(LEVELS))
def test_the_reference_category_changes_no_probability(seed, ref, order):
    frame = survey(300, seed)
    usual = BaselineCategory.from_formula("y ~ x + g", frame).fit()
    other = BaselineCategory.from_formula("y ~ x + g", frame, ref=ref, categories=order).fit()
    assert list(other.predict().columns) == order
    assert_allclose(other.predict()[LEVELS], usual.predict(), atol=1e-10)
    assert not any(label.startswith(f"{ref} ~") for label in other.params.index)


@over(PLAIN)
@given(seed=seeds)
def test_two_categories_are_the_binomial_glm(family, options, seed):
    frame = survey(500, seed).assign(high=lambda f: (f["y"] > "mild").astype(int))
    link = sm.families.links.CDFLink(textbook.DISTRIBUTIONS[options.get("link", "logit")])
    glm = sm.GLM.from_formula("I(1 - high) ~ g + x", frame, family=sm.families.Binomial(link))
    expected = glm.fit(tol=1e-13, tol_criterion="params")
    fit = family.from_formula("high ~ g + x", frame, **options).fit(cov_type="eim")
    assert_allclose(fit.params, expected.params, atol=1e-7)
    assert_allclose(fit.bse, expected.bse, rtol=1e-6)
    assert fit.llf == pytest.approx(expected.llf)


@over(PLAIN)
@given(eta=st.lists(st.floats(-2.5, 2.5), min_size=3, max_size=3))
def test_the_link_undoes_its_inverse(family, options, eta):
    model = family.from_formula("y ~ x", survey(60), **options)
    eta = np.sort(eta) + np.array([0.0, 0.01, 0.02])
    assert_allclose(model.link_function(model.inverse_link(eta)), eta, atol=1e-9)


@over(PLAIN + EXTENDED)
@given(seed=seeds)
def test_margins_add_up_over_categories_and_groups(family, options, seed):
    frame = survey(300, seed)
    fit = family.from_formula("y ~ x + g", frame, **options).fit()
    whole, groups = fit.margins("g"), fit.margins("g", over="h")
    shares = np.kron(
        np.eye(3), np.kron(frame["h"].value_counts(normalize=True)[["u", "v"]], np.eye(4))
    )
    assert_allclose(shares @ groups.summary_frame()["estimate"], whole.summary_frame()["estimate"])
    assert_allclose(shares @ groups.cov().to_numpy() @ shares.T, whole.cov(), atol=1e-12)
    differences = whole.contrast().summary_frame()
    effects = fit.get_margeff(variables="g").summary_frame()
    assert_allclose(
        differences[["estimate", "std_err"]], effects[["estimate", "std_err"]], atol=1e-12
    )
    assert_allclose(differences.groupby("g")["estimate"].sum(), 0, atol=1e-12)
