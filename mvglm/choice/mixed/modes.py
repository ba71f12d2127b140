"""Each person's choices as a function of their tastes, and the tastes that are likeliest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.mixed.tastes import Tastes
from mvglm.integrate.normal_rule import transformed

# The mode only places the points, so a rough one costs a little efficiency and no more.
_MODE_GAIN = 1e-3
_RIDGE_GAIN = 0.3
_MODE_STEPS = 40
_SAFE_EXPONENT = 60.0


class Choices(NamedTuple):
    """The alternatives that n people passed over, measured from the ones they chose."""

    base: Array  # (n, A, T): utility at the median tastes
    x: Array  # (n, A, T, d): the columns with random coefficients

    def of(self, people: slice | Array) -> Choices:
        return Choices(self.base[people], self.x[people])

    def astype(self, dtype: type) -> Choices:
        return Choices(self.base.astype(dtype), self.x.astype(dtype))

    def given(self, deviations: Array) -> tuple[Array, Array]:
        """At tastes (n, d, R): the log-probability of all choices (n, R), and p (n, A, T, R)."""
        n, d, length = deviations.shape
        v = transformed(self.x.reshape(n, -1, d), deviations).reshape(*self.base.shape, length)
        v += self.base[..., None]
        if v.max() < _SAFE_EXPONENT:
            lost, chosen = 0.0, 1.0
        else:
            top = v.max(axis=1, initial=0.0)
            v -= top[:, None]
            lost, chosen = top.sum(axis=1), np.exp(-top)
        np.exp(v, out=v)
        totals = v.sum(axis=1)
        totals += chosen
        v /= totals[:, None]
        return -(np.log(totals, out=totals).sum(axis=1) + lost), v


def posterior_modes(
    tastes: Tastes, theta: Array, choices: Choices, axes: Array, start: Array | None = None
) -> tuple[Array, Array]:
    """Each person's likeliest z (n, d, 1), and a root (n, d, d) of its approximate covariance.

    Both are in the orthonormal ``axes``. A ``start`` keeps its last coordinate. The steps are
    Gauss–Newton's, halved for whoever they do not serve.
    """
    n, d = len(choices.base), tastes.dimension
    modes, steps, roots = np.zeros((n, d, 1)), np.zeros((n, d, 1)), np.tile(np.eye(d), (n, 1, 1))
    gain = _MODE_GAIN
    if start is not None:
        modes, gain = start.copy(), _RIDGE_GAIN
    best, active = np.full(n, -np.inf), np.arange(n)
    for _ in range(_MODE_STEPS):
        trial, theirs = modes[active] + steps[active], choices.of(active)
        z = axes @ trial
        deviations, _, exp_eta = tastes.deviations(theta, z)
        log_chosen, p = theirs.given(deviations)
        value = log_chosen[:, 0] - (z**2).sum(axis=(1, 2)) / 2
        rose = value >= best[active]
        failed, moved = active[~rose], active[rose]
        steps[failed] /= 2
        if len(moved):
            trial, p, x = trial[rose], p[rose], theirs.x[rose]
            means = (p * x).sum(axis=1)
            rows = (len(moved), -1, x.shape[-1])
            information = (p * x).reshape(rows).swapaxes(1, 2) @ x.reshape(rows)
            information -= means.swapaxes(1, 2) @ means
            jacobian = tastes.jacobian(theta, z[rose], exp_eta[rose]) @ axes
            across = jacobian.swapaxes(1, 2)
            root = _inverse_root(across @ information @ jacobian + np.eye(d))
            slope = root @ (-across @ means.sum(axis=1)[..., None] - trial)
            slope[:, -1] *= start is None
            modes[moved], best[moved], roots[moved] = trial, value[rose], root.swapaxes(1, 2)
            step = roots[moved] @ slope
            steps[moved] = step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / 2, 1)
            moved = moved[(slope**2).sum(axis=(1, 2)) > gain]
        active = np.union1d(failed, moved)
        if not len(active):
            return modes + steps, roots
    return modes, roots


def _inverse_root(matrices: Array) -> Array:
    """The inverse of each lower Cholesky factor."""
    if matrices.shape[-1] == 1:
        return matrices**-0.5
    return np.linalg.inv(np.linalg.cholesky(matrices))
