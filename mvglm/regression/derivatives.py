"""The derivatives of every category's probability by the predictors, in closed form.

Of the J × q derivatives only m differ, and only those are held for each row. Sums over rows are
taken of them, and spread out to (J, q) afterwards.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.regression import ratios
from mvglm.regression.links import Link


class Derivatives(NamedTuple):
    """At the predictors (q, n) of some rows."""

    total: Callable[[Array], Array]  # Σ weight·π, (J,)
    distinct: Array  # (m, n)
    rates: Callable[[Array], Array]  # of their logarithms (m, n), along a change (q, n) or (q, 1)
    spread: Callable[[Array], Array]  # from sums (m, c) of them to (J, q, c)


def has_closed_form(ratio: ratios.Ratio) -> bool:
    return type(ratio) in (ratios.Baseline, ratios.Cumulative, ratios.Continuation)


@np.errstate(all="ignore")
def derivatives_of(ratio: ratios.Ratio, eta: Array) -> Derivatives:
    """For a ratio that `has_closed_form`."""
    if not isinstance(ratio, ratios.LinkedRatio):
        return _baseline(eta)
    return (_cumulative if isinstance(ratio, ratios.Cumulative) else _continuation)(ratio.link, eta)


def _cumulative(link: Link, eta: Array) -> Derivatives:
    """∂π_j/∂η_j = f_j = −∂π_{j+1}/∂η_j."""
    cdf, sf, pdf, slope = link.values(eta)

    def total(weights: Array) -> Array:
        whole = weights.sum()
        below, above = np.r_[0, cdf @ weights, whole], np.r_[whole, sf @ weights, 0]
        return np.where(below[1:] < above[:-1], np.diff(below), -np.diff(above))

    def spread(sums: Array) -> Array:
        equations = np.arange(len(eta))
        out = np.zeros((len(eta) + 1, *sums.shape))
        out[equations, equations], out[equations + 1, equations] = sums, -sums
        return out

    return Derivatives(total, pdf, lambda change: slope() * change, spread)


def _pairs(
    p: Array, hazards: Array, rates: Callable[[Array], tuple[Array, Array]], symmetric: bool
) -> Derivatives:
    """∂π_j/∂η_e = −π_j·hazard_e for j > e. ``rates`` has those of log π and of log hazard."""
    q = len(hazards)
    equation, category = np.triu_indices(q + 1, 1)

    def by_pair(combine: np.ufunc, of_p: Array, of_hazards: Array) -> Array:
        out, start = np.empty((len(equation), p.shape[1])), 0
        for e in range(q):
            combine(of_p[e + 1 :], of_hazards[e], out=out[start : start + q - e])
            start += q - e
        return out

    def spread(sums: Array) -> Array:
        out = np.zeros((q + 1, q + 1, sums.shape[1]))
        out[category, equation] = -sums
        if symmetric:
            out[equation, category] = -sums
        out[np.arange(q + 1), np.arange(q + 1)] = -out.sum(axis=0)  # the π add up to one
        return out[:, :q]

    distinct = by_pair(np.multiply, p, hazards)
    return Derivatives(p.__matmul__, distinct, lambda d: by_pair(np.add, *rates(d)), spread)


def _baseline(eta: Array) -> Derivatives:
    p = ratios.with_reference(eta)
    p -= p.max(axis=0)
    np.exp(p, out=p)
    p /= p.sum(axis=0)

    def rates(change: Array) -> tuple[Array, Array]:
        of_p = ratios.with_reference(change) - np.einsum("en,en->n", p[:-1], change)
        return of_p, of_p

    return _pairs(p, p[:-1], rates, symmetric=True)


def _continuation(link: Link, eta: Array) -> Derivatives:
    cdf, sf, pdf, slope = link.values(eta)
    p = np.vstack([cdf, np.ones_like(cdf[:1])])
    reached = 1.0
    for stage, passed in enumerate(sf, 1):
        reached = reached * passed
        p[stage] *= reached
    hazards = pdf / sf  # not finite so far out that the caller must take logarithms instead

    def rates(change: Array) -> tuple[Array, Array]:
        of_p, lost = ratios.with_reference(pdf / cdf * change), 0.0
        for stage, passing in enumerate(hazards * change, 1):
            lost = lost + passing
            of_p[stage] -= lost
        return of_p, (slope() + hazards) * change

    return _pairs(p, hazards, rates, symmetric=False)
