"""log P(X ≤ a) for X ~ N(0, Σ) in up to three dimensions, by one fixed Gauss-Legendre rule.

It takes the paths of `normal.py`, on the scale of probabilities and without adapting, which is
many times faster. Each correlation grows as sin φ, and the nodes are spaced in tan(φ / 2).
Where such a rule cannot be trusted, `log_orthant` takes over.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from mvglm.arrays import Array, slices
from mvglm.integrate.normal import LogProbability
from mvglm.integrate.orthant import log_orthant
from mvglm.integrate.triangles import places

_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


class Rule(NamedTuple):
    """A number of nodes, and where they are enough."""

    nodes: int
    least_determinant: float  # of the correlations
    least_share: float  # that P must keep of its terms, which may cancel
    least_probability: float


ACCURATE = Rule(12, 2e-3, 1e-2, 1e-8)  # log P to 1e-4 at worst, and mostly to 1e-9
ABSOLUTE = Rule(8, 2e-3, -np.inf, -np.inf)  # P itself, for predictions
ROUGH = Rule(4, 0.0, 3e-2, 1e-200)  # for steering a sampler


@cache
def _legendre(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def _path(sine: Array, count: int) -> tuple[Array, Array, Array]:
    """sin φ, cos φ and the weights over 2π, each (count, ...), from φ = 0 to arcsin(sine)."""
    nodes, weights = _legendre(count)
    end = sine / (1 + np.sqrt(1 - sine * sine))
    t = np.multiply.outer(nodes, end)
    twice = 2 / (1 + t * t)
    return t * twice, twice - 1, twice * np.multiply.outer(weights / (2 * np.pi), end)


def _growth(h: Array, k: Array, rho: Array, count: int) -> Array:
    """P(X ≤ h, Y ≤ k) less its value under independence."""
    sine, cosine, weights = _path(rho, count)
    sine *= h * k
    sine -= (h * h + k * k) / 2
    cosine *= cosine
    sine /= cosine
    return np.einsum("i...,i...->...", np.exp(sine, out=sine), weights)


def _joining(h: Array, rho: Array, count: int) -> Array:
    """The change in P, (2, n), as X₀'s correlations with X₁ and X₂ grow from 0 together."""
    a, b, c, bc = h[0], h[1:], h[:0:-1], rho[0]
    free = 1 - bc * bc
    share = np.sqrt(rho[2] ** 2 + (rho[1] - rho[2] * bc) ** 2 / free) + 1e-300
    ab = rho[:0:-1] / share
    sine, cosine, weights = (part[:, None] for part in _path(share, count))
    r, s = ab * sine, ab[::-1] * sine
    rest, gap = 1 - r * r, b - r * a
    third = (c - s * a) * rest - (bc - r * s) * gap
    rest **= -0.5
    third *= rest / (cosine * np.sqrt(free))
    gap *= rest
    terms = special.ndtr(third, out=third) * np.exp(-0.5 * gap * gap) * rest
    return (terms * (weights * cosine)).sum(axis=0) * ab * np.exp(-a * a / 2)


def _density(z: Array) -> Array:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def _bivariate(h: Array, rho: Array, order: int, count: int) -> tuple[Array, ...]:
    """The terms of P, its slopes by the limits and by the correlation, and the determinant."""
    terms = np.array([special.ndtr(h).prod(axis=0), _growth(h[0], h[1], rho[0], count)])
    free = 1 - rho[0] ** 2
    given, density = (h[::-1] - rho * h) / np.sqrt(free), _density(h)
    by_rho = density[:1] * _density(given[:1]) / np.sqrt(free)
    return terms, density * special.ndtr(given) if order else h, by_rho, free


def _trivariate(h: Array, rho: Array, order: int, count: int) -> tuple[Array, ...]:
    """The same. ``rho[i]`` is the correlation of the other two."""
    n = h.shape[1]
    turned = (np.abs(rho).argmax(axis=0) + np.arange(3)[:, None]) % 3 * n + np.arange(n)
    g, r = h.take(turned), rho.take(turned)
    alone = special.ndtr(g)
    apart = alone[0] * np.array([alone[1] * alone[2], _growth(g[1], g[2], r[0], count)])
    terms = np.concatenate([apart, _joining(g, r, count)])
    determinant = 1 - (rho * rho).sum(axis=0) + 2 * rho.prod(axis=0)
    if not order:
        return terms, h, rho, determinant
    # Given X_i = h_i: the limits of the next variable and of the last, and their correlation.
    spreads, density = np.sqrt(1 - rho * rho), _density(h)
    u, v = (
        (h[_NEXT] - rho[_LAST] * h) / spreads[_LAST],
        (h[_LAST] - rho[_NEXT] * h) / spreads[_NEXT],
    )
    partial = (rho - rho[_NEXT] * rho[_LAST]) / (spreads[_NEXT] * spreads[_LAST])
    by_limit = density * (special.ndtr(u) * special.ndtr(v) + _growth(u, v, partial, count))
    beyond = special.ndtr((v - partial * u) / np.sqrt(1 - partial * partial))
    by_rho = (density * _density(u) * beyond)[_NEXT] / spreads
    return terms, by_limit, by_rho, determinant


def _quick(moments: Array, m: int, order: int, rule: Rule) -> tuple[Array, Array, Array]:
    """log P, its slopes (p, n), and where they can be trusted."""
    one, other = ([0], [1]) if m == 2 else (_NEXT, _LAST)
    variances, covariances = m + places(m).diagonal(), m + places(m)[one, other]
    inverse = moments[variances] ** -0.5
    h, pair = moments[:m] * inverse, inverse[one] * inverse[other]
    rho = moments[covariances] * pair
    of_size = _bivariate if m == 2 else _trivariate
    terms, by_limit, by_rho, determinant = of_size(h, rho, order, rule.nodes)
    p = terms.sum(axis=0)
    least = np.fmax(rule.least_share * np.abs(terms).max(axis=0), rule.least_probability)
    trusted = (p > least) & (determinant > rule.least_determinant)
    slopes = np.empty_like(moments[: len(moments) * order])
    if order:
        moved = by_rho * rho
        through_rho = moved if m == 2 else moved[_NEXT] + moved[_LAST]
        slopes[:m], slopes[covariances] = by_limit * inverse, by_rho * pair
        slopes[variances] = (by_limit * h + through_rho) * inverse * inverse / -2
    return np.log(np.maximum(p, 0.0)), slopes / p, trusted


@np.errstate(all="ignore")
def quick_orthant(moments: Array, m: int, order: int, rule: Rule) -> LogProbability:
    """From the m limits and then packed(Σ), (p, n); with first derivatives if ``order`` is 1."""
    n = moments.shape[1]
    value, slopes, exact = np.empty(n), np.empty((len(moments) * order, n)), np.ones(n, bool)
    for some in slices(n if m > 1 else 0, 2**13 // rule.nodes):  # so as to stay in the cache
        value[some], slopes[:, some], trusted = _quick(moments[:, some], m, order, rule)
        exact[some] = ~trusted
    if exact.any() and (exact := exact & np.isfinite(moments).all(axis=0)).any():
        rest = moments[:, exact].T
        found = log_orthant(rest[:, :m], rest[:, m + places(m)], order)
        value[exact], slopes[:, exact] = found.value, found.first.T
    return LogProbability(value, slopes.T, np.empty(0))
