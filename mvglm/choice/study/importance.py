"""Each attribute's share of the ranges of the part-worths, with limits that allow for ties.

A range is the largest of several differences, so noise inflates it where levels are nearly tied.
The delta method alone then misses often, and not only for that attribute. So the lower limit falls
by what the attribute's own inflation could add, and the upper rises by what the others' could take.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.core.information import covariance_root
from mvglm.inference.delta import central_differences
from mvglm.inference.draws import with_mean
from mvglm.inference.estimates import Estimates

_ROUNDING = 1e-10  # of a utility
_TIED = 2.5  # standard errors, within which a level may be the best or the worst
_NOISE_DRAWS = 2000


class Importance(NamedTuple):
    """By attribute."""

    values: Array  # with their gradients, or their draws
    below: Array  # how much further the limits reach
    above: Array
    is_indifferent: bool = False  # every part-worth is fixed at zero


@np.errstate(invalid="ignore")
def importance_of(
    estimates: Estimates[Any], ranges: Callable[[Array], tuple[Array, Array]], worths: list[Array]
) -> Importance:
    """``ranges`` gives those (A, R) of R kinds of people at θ, and their weights.

    ``worths`` has each attribute's part-worths, with their gradients.
    """
    theta, count = estimates.theta, len(worths)

    def at(point: Array, inflation: Any = 0.0) -> Array:
        found, weights = ranges(point)
        found = found - np.reshape(inflation, (-1, 1))
        found[found < _ROUNDING] = 0.0
        return np.nan_to_num(found / found.sum(axis=0)) @ weights

    if estimates.draws is not None:
        values = with_mean(np.transpose([at(point) for point in estimates.draws]))
    else:
        values = np.c_[at(theta), central_differences(at, theta)]
    is_known = all(np.isfinite(one).all() for one in worths)
    if not (is_known and values[:, 0].any()):
        return Importance(np.nan * values, np.zeros(count), np.zeros(count), is_known)
    if estimates.draws is not None or not np.isfinite(estimates.std_errors(values[:, 1:])).all():
        return Importance(values, np.zeros(count), np.zeros(count))
    inflation = np.array([_inflation(one, estimates.covariance.matrix) for one in worths])
    own = np.diag(inflation)
    low, high = (np.diag([at(theta, one) for one in each]) for each in (own, inflation - own))
    return Importance(values, values[:, 0] - low, np.maximum(high - values[:, 0], 0.0))


def _inflation(worths: Array, covariance: Array) -> float:
    """The range of the noise, if all that may be the best were tied, and all that may be worst."""
    values, gradients = worths[:, 0], worths[:, 1:]
    noise = np.random.default_rng(0).standard_normal((len(values), _NOISE_DRAWS))
    noise = covariance_root(gradients @ covariance @ gradients.T) @ np.c_[noise, -noise]

    def near(level: Any) -> Array:
        return np.abs(values - values[level]) <= _TIED * (noise - noise[level]).std(axis=1)

    best, worst = noise[near(values.argmax())], noise[near(values.argmin())]
    return float(best.max(axis=0).mean() - worst.min(axis=0).mean())


def mean_importance(each: Sequence[Importance], shares: Sequence[Array]) -> Importance:
    """Over those classes that care about anything. Their shares come with their gradients."""
    pairs = [pair for pair in zip(each, shares, strict=True) if not pair[0].is_indifferent]
    total = np.sum([share for _, share in pairs], axis=0)
    pairs = [(one, (s - s[0] * np.r_[0.0, total[1:]] / total[0]) / total[0]) for one, s in pairs]
    values = [s[0] * one.values + one.values[:, :1] * np.r_[0.0, s[1:]] for one, s in pairs]
    below, above = np.sum([s[0] * np.array(one[1:3]) for one, s in pairs], axis=0)
    return Importance(np.sum(values, axis=0), below, above)
