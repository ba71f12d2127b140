"""The probit kernels against closed forms, general quadrature and numerical derivatives."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from mvglm.integrate.fixed_rule import ABSOLUTE, ACCURATE, quick_orthant
from mvglm.integrate.ghk import log_simulated
from mvglm.integrate.orthant import log_orthant
from mvglm.integrate.points import uniform_points
from mvglm.probit.correlated import (
    CorrelatedKernel,
    NumberedSets,
    independent_covariance,
    packed_factor,
)
from mvglm.probit.independent import IndependentKernel, log_highest

seeds = st.integers(0, 2**32 - 1)


def random_covariances(rng, n, size, floor):
    loadings = rng.normal(size=(n, size, size))
    return loadings @ loadings.swapaxes(1, 2) + floor * np.eye(size)


def simulated(limits, covariance, count, order):
    points = uniform_points(count, limits.shape[1] - 1, seed=1)[None]
    return log_simulated(limits, covariance, lambda _: points, count, order)


def one_factor(limits, loadings):
    """log P for X = loadings·Z + independent noise of the remaining variance, on a fine grid."""
    z, step = np.linspace(-70, 70, 28001, retstep=True)
    rest = (limits[:, None] - np.outer(loadings, z)) / np.sqrt(1 - loadings**2)[:, None]
    terms = special.log_ndtr(rest).sum(axis=0) - z**2 / 2
    return special.logsumexp(terms) + np.log(step / np.sqrt(2 * np.pi))


def correlations_of(loadings):
    return (np.outer(loadings, loadings) + np.diag(1 - loadings**2))[None]


@given(seeds, st.sampled_from([2, 3]), st.sampled_from([1e-6, 0.1]))
def test_orthants_at_zero_follow_sheppards_formula(seed, size, floor):
    covariance = random_covariances(np.random.default_rng(seed), 50, size, floor)
    spreads = np.sqrt(covariance.diagonal(0, 1, 2))
    rho = (covariance / spreads[:, None] / spreads[..., None])[:, *np.triu_indices(size, 1)]
    exact = 0.5**size + np.arcsin(rho).sum(axis=1) / (2 ** (size - 1) * np.pi)
    assert_allclose(np.exp(log_orthant(np.zeros((50, size)), covariance, 0).value), exact, 1e-9)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("reach", [1, 12])
@given(seed=seeds)
def test_orthants_keep_their_digits_in_the_tails(size, reach, seed):
    rng = np.random.default_rng(seed)
    limits, loadings = rng.uniform(-reach, reach, size), rng.uniform(-0.99, 0.99, size)
    found = log_orthant(limits[None], correlations_of(loadings), 0).value[0]
    assert found == pytest.approx(one_factor(limits, loadings), rel=1e-9, abs=1e-10)


@given(seeds, st.sampled_from([1, 2, 4, 9]), st.sampled_from([0.3, 8.0]))
def test_quadrature_for_independent_errors(seed, rivals, reach):
    leads = np.random.default_rng(seed).normal(0, reach, rivals)
    exact = one_factor(leads / np.sqrt(2), np.full(rivals, 0.5**0.5))
    assert log_highest(leads[:, None], 0).value[0] == pytest.approx(exact, abs=1e-9)


def test_ghk_agrees_with_the_exact_integral_for_four_alternatives():
    rng = np.random.default_rng(0)
    limits, covariance = rng.normal(size=(8, 3)), random_covariances(rng, 8, 3, 1.0)
    exact, found = log_orthant(limits, covariance, 2), simulated(limits, covariance, 2**15, 2)
    for part, wanted in zip(found, exact, strict=True):
        assert_allclose(part, wanted, atol=2e-4)


@pytest.mark.parametrize("first_limit", [0.5, -45.0])
def test_ghk_in_seven_dimensions_and_past_underflow(first_limit):
    limits, loadings = np.linspace(-1, 2, 7), np.linspace(0.7, -0.4, 7)
    limits[0] = first_limit
    found = simulated(limits[None], correlations_of(loadings), 2**14, 2)
    assert found.value[0] == pytest.approx(one_factor(limits, loadings), rel=1e-5, abs=2e-3)
    assert np.isfinite(found.second).all()


def random_problem(seed, count, size, independent=False):
    rng = np.random.default_rng(seed)
    block = NumberedSets(
        x=rng.normal(size=(2, size, 5)),
        alt=np.transpose([rng.permutation(count)[:size] for _ in range(5)]),
        offset=rng.normal(size=(size, 5)),
        weights=rng.uniform(0.5, 2, 5),
        numbers=np.arange(5),
    )
    if independent:
        return IndependentKernel(n_columns=2), block, rng.normal(size=2)
    kernel = CorrelatedKernel(
        n_columns=2,
        contrasts=np.eye(count)[:, 1:],
        points=16,
        shrinkage=0.05,
        always_shrunk=seed % 2,
    )
    theta = np.append([0.0, 0.0], packed_factor(independent_covariance(count - 1)))
    return kernel, block, theta + rng.uniform(-0.4, 0.4, len(theta))


def numerical(function, theta):
    steps = 1e-5 * np.eye(len(theta))
    return np.array([function(theta + step) - function(theta - step) for step in steps]) / 2e-5


SHAPES = [(3, 1, False), (3, 2, False), (3, 3, False), (5, 4, False), (5, 5, False), (5, 4, True)]


@pytest.mark.parametrize(("count", "size", "independent"), SHAPES)
@given(seed=seeds)
def test_derivatives_are_those_of_the_likelihood(count, size, independent, seed):
    kernel, block, theta = random_problem(seed, count, size, independent)
    sums = kernel.sums(theta, block, 2)
    score = numerical(lambda t: kernel.sums(t, block, 0).llf, theta)
    hessian = numerical(lambda t: kernel.sums(t, block, 1).score, theta)
    assert_allclose(sums.score, score, rtol=1e-6, atol=1e-6)
    assert_allclose(sums.information, -hessian, rtol=1e-6, atol=1e-5)
    assert_allclose(block.weights @ kernel.scores(theta, block), sums.score, atol=1e-10)


@pytest.mark.parametrize(("count", "size", "independent"), SHAPES)
def test_gradients_of_the_probabilities(count, size, independent):
    kernel, block, theta = random_problem(0, count, size, independent)
    p, gradients = kernel.probability_gradients(theta, block)
    assert_allclose(p.sum(axis=0), 1)
    wanted = numerical(lambda t: kernel.probabilities(t, block), theta)
    assert_allclose(gradients, wanted.transpose(1, 2, 0), atol=1e-8)


@given(seeds, st.sampled_from([2, 3, 4]))
def test_independent_errors_are_a_special_case(seed, size):
    kernel, block, theta = random_problem(seed, 5, size)
    theta[2:] = packed_factor(independent_covariance(4))
    free, plain = kernel.sums(theta, block, 2), IndependentKernel(n_columns=2).sums(theta, block, 2)
    assert free.llf == pytest.approx(plain.llf, abs=1e-8)
    assert_allclose(free.information[:2, :2], plain.information, atol=1e-7)


@pytest.mark.parametrize("independent", [True, False])
def test_the_expected_maximum(independent):
    kernel, block, theta = random_problem(0, 4, 3, independent)
    value, gradient = kernel.expected_maximum(theta, block)
    wanted = numerical(lambda t: kernel.expected_maximum(t, block)[0], theta)
    assert_allclose(gradient, wanted.T, atol=1e-7)

    # As V_0 rises from minus infinity, the expected maximum grows at the rate of its share.
    def share(fall):
        lowered = replace(block, offset=block.offset - fall * np.eye(3)[:, :1])
        return kernel.probabilities(theta, lowered)[0]

    rest = replace(block, x=block.x[:, 1:], alt=block.alt[1:], offset=block.offset[1:])
    gain = value - kernel.expected_maximum(theta, rest)[0]
    nodes, weights = special.roots_legendre(40)
    assert_allclose(gain, 8 * weights @ [share(8 + 8 * node) for node in nodes], atol=1e-7)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_fixed_rule_agrees_with_the_adaptive_one(size):
    rng = np.random.default_rng(size)
    root = rng.normal(size=(2000, size, 4)) + rng.normal(size=(2000, 1, 4)) * rng.uniform(
        0, 3, (2000, 1, 1)
    )
    covariance = root @ root.swapaxes(1, 2)
    limits = rng.normal(0, 2.5, (2000, size)) * np.sqrt(covariance.diagonal(0, 1, 2))
    moments = np.c_[limits, covariance[(slice(None), *np.tril_indices(size))]].T
    exact, found = log_orthant(limits, covariance, 1), quick_orthant(moments, size, 1, ACCURATE)
    np.testing.assert_allclose(found.value, exact.value, atol=1e-4)
    np.testing.assert_allclose(found.first, exact.first, rtol=1e-3, atol=1e-3)
    rough = quick_orthant(moments, size, 0, ABSOLUTE).value
    np.testing.assert_allclose(np.exp(rough), np.exp(exact.value), atol=1e-4)
