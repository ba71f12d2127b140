"""log P(X ≤ a) for X ~ N(0, Σ) by the simulator of Geweke, Hajivassiliou and Keane.

With Σ = C·C′ and a point u of the unit cube, P is the mean over the points of Π_i Φ(b_i), where

    b_i = (a_i − Σ_{j<i} C_ij·e_j) / C_ii   and   e_i = Φ⁻¹(u_i·Φ(b_i)).

Write b = ψ·v, with v = (1, e_0, e_1, ...) and ψ lower triangular. The derivatives are those of
the simulated value itself, so Newton's method converges as it does on an exact likelihood.
They are taken by ψ at each point, and carried to a and packed(Σ) once for each integral.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from mvglm.arrays import Array, slices
from mvglm.likelihood.normal import LogProbability, log_density
from mvglm.likelihood.triangles import (
    cholesky_jacobian,
    places,
    product_curvature,
    triangle,
    unpacked_slopes,
)

_POINTS_AT_ONCE = 4096  # over all integrals: their work then stays in the cache
_UNDERFLOW = -30.0


@np.errstate(all="ignore")
def log_simulated(
    limits: Array, covariance: Array, uniforms: Callable[[slice], Array], count: int, order: int
) -> LogProbability:
    """For limits (n, m) and covariances (n, m, m), with derivatives as in `log_orthant`.

    ``uniforms`` gives the points (n or 1, m − 1, count) of some of the integrals.
    """
    n, m = limits.shape
    try:
        factor = np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        factor = np.full_like(covariance, np.nan)
    psi = np.concatenate([limits[..., None], -np.tril(factor, -1)[..., :-1]], axis=2)
    psi /= factor.diagonal(0, 1, 2)[..., None]
    found = LogProbability.zeros(m * (m + 1) // 2, n, order)
    for some in slices(n, _POINTS_AT_ONCE // count):
        for whole, part in zip(found, _simulate(psi[some], uniforms(some), order), strict=False):
            whole[some] = part
    return _by_covariance(found, psi, factor, order) if order else found


def _simulate(psi: Array, u: Array, order: int) -> tuple[Array, ...]:
    """log P, and its derivatives by packed(ψ) up to ``order``."""
    (n, m, _), count = psi.shape, u.shape[-1]
    u = np.broadcast_to(u, (n, m - 1, count)).swapaxes(0, 1)
    b, log_cdf, v = np.empty((3, m, n, count))
    v[0] = 1.0
    for i in range(m):
        b[i] = _combined(psi[:, i, : i + 1], v[: i + 1])
        cdf = special.ndtr(b[i])
        np.log(cdf, out=log_cdf[i])
        if i < m - 1:
            special.ndtri(cdf * u[i], out=v[i + 1])
        if b[i].min() < _UNDERFLOW:
            far = b[i] < _UNDERFLOW
            log_cdf[i][far] = special.log_ndtr(b[i][far])
            if i < m - 1:
                v[i + 1][far] = special.ndtri_exp(log_cdf[i][far] + np.log(u[i][far]))
    terms = log_cdf.sum(axis=0)
    top = terms.max(axis=1)
    shares = np.exp(terms - top[:, None])
    total = shares.sum(axis=1)
    value = top + np.log(total / count)
    if order == 0:
        return (value,)
    shares /= total[:, None]

    ratio, e = np.exp(log_density(b) - log_cdf), v[1:]
    slope = u * np.exp((e - b[:-1]) * (e + b[:-1]) / 2)  # de / db
    by_b = ratio.copy()  # the total derivatives of the log product, from the last step back
    for i in range(m - 2, -1, -1):
        by_b[i] += slope[i] * _combined(psi[:, i + 1 :, i + 1], by_b[i + 1 :])
    first = _moments(by_b * shares, v)[:, *triangle(m)]
    if order == 1:
        return value, first
    bend = -ratio * (ratio + b)
    bend[:-1] += (by_b - ratio)[:-1] * (e * slope - b[:-1])
    second = _mean_curvature(psi, v, slope, by_b, bend, shares)
    return value, first, second - first[:, None] * first[..., None]


def _combined(coefficients: Array, values: Array) -> Array:
    """Σ_j coefficients[:, j]·values[j], for values (j, n, count)."""
    return np.einsum("nj,jnr->nr", coefficients, values)


def _moments(left: Array, right: Array) -> Array:
    """(n, p, q): the products of (p, n, count) and (q, n, count), summed over the points."""
    return left.transpose(1, 0, 2) @ right.transpose(1, 2, 0)


def _mean_curvature(
    psi: Array, v: Array, slope: Array, by_b: Array, bend: Array, shares: Array
) -> Array:
    """∇²P / P by packed(ψ).

    A change in ψ_kj moves b_k by v_j, and then b_i by T_ik·v_j. ``bend`` is the curvature that
    arises at each b_i, and the rest comes from the products ψ_ij·v_j.
    """
    m, at = len(v), places(len(v))
    moves = np.empty((m, *v.shape))  # T
    passed, pairs, squares, pulls = np.empty((4, m * (m + 1) // 2, *shares.shape))
    weighted = v * shares
    for i in range(m):
        row = slice(at[i, 0], at[i, i] + 1)
        for k in range(i):
            moves[i, k] = _combined(psi[:, i, k + 1 : i + 1], passed[at[k:i, k]])
        moves[i, i] = 1.0
        passed[row] = moves[i, : i + 1] * slope[i] if i < m - 1 else 0.0  # how e_i moves
        np.multiply(v[i], weighted[: i + 1], out=squares[row])
        np.multiply(by_b[i], weighted[: i + 1], out=pulls[row])
    for k in range(m):
        row = slice(at[k, 0], at[k, k] + 1)
        np.einsum("inr,ilnr->lnr", bend[k:] * moves[k:, k], moves[k:, : k + 1], out=pairs[row])
        pairs[row] += by_b[k] * by_b[: k + 1]
    i, j = triangle(m)
    through_b = _moments(pairs, squares)[:, at[i[:, None], i], at[j[:, None], j]]
    cross = _moments(pulls, passed)[:, at[i[:, None], j], at[j[:, None] - 1, i]] * (j[:, None] > i)
    return through_b + cross + cross.swapaxes(1, 2)


@cache
def _sources(m: int) -> tuple[Array, Array, Array]:
    """Each entry of packed(ψ) is ± one of (a, packed(C)) over another: the sign and the places."""
    (i, j), at = triangle(m), m + places(m)
    return np.where(j == 0, 1.0, -1.0), np.where(j == 0, i, at[i, j - 1]), at[i, i]


def _by_covariance(found: LogProbability, psi: Array, factor: Array, order: int) -> LogProbability:
    """The chain rule from ψ to (a, C), and on to (a, Σ)."""
    (n, m, _), size = psi.shape, found.first.shape[1]
    (i, j), (signs, above, below) = triangle(m), _sources(m)
    shrink = 1 / factor[:, i, i]
    by_factor = np.zeros((n, size, m + size))
    by_factor[:, range(size), above] = signs * shrink
    by_factor[:, range(size), below] = -psi[:, i, j] * shrink
    onward = np.zeros((n, m + size, m + size))
    onward[:, range(m), range(m)] = 1.0
    onward[:, m:, m:] = cholesky_jacobian(factor)
    first = (found.first[:, None] @ by_factor @ onward)[:, 0]
    if order == 1:
        return found._replace(first=first)
    dividing = (np.arange(m + size)[:, None] == below) * (found.first * shrink)[:, None]
    half = (by_factor.swapaxes(1, 2) @ found.second / 2 - dividing) @ by_factor
    second = half + half.swapaxes(1, 2)
    second[:, m:, m:] -= product_curvature(unpacked_slopes(first[:, m:], m))
    return LogProbability(found.value, first, onward.swapaxes(1, 2) @ second @ onward)
