"""The delta method for the user's own function of the parameters."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import ModelError, suggestion
from mvglm.inference.draws import with_mean
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification

_STEP = 1e-3  # in standard errors, of parameters that are nearly uncorrelated


@np.errstate(all="ignore")
def differentiated(
    estimates: Estimates[Specification], function: Callable[[pd.Series], Any]
) -> tuple[pd.Index, Array]:
    """The labels of the function's values, and those with their gradients, (m, 1 + k)."""
    if not callable(function):
        raise ModelError(
            "delta_method() takes a function of params, such as lambda b: b['x'] / b['z']. For a "
            "linear combination in text, use t_test()."
        )
    parameters, theta, shown = estimates.spec.parameters, estimates.theta, estimates.public[0]

    def at(point: Array, held: bool = True) -> pd.Series:
        """Infinite and undetermined estimates are ``held`` as such."""
        public = parameters.public(point)
        public = np.where(np.isfinite(shown), public, shown) if held else public
        return _as_series(function, pd.Series(public, parameters.labels))

    values = at(theta)
    if estimates.draws is not None:
        return values.index, with_mean(np.transpose([at(point) for point in estimates.draws]))
    steps = _STEP * np.sqrt(np.nan_to_num(estimates.covariance.matrix.diagonal()).clip(0))
    gradients = np.zeros((len(values), len(theta)))
    for i in np.flatnonzero(steps > 1e-12):
        move = steps[i] * (np.arange(len(theta)) == i)
        near, far = ((at(theta + s * move) - at(theta - s * move)).to_numpy() for s in (1, 2))
        gradients[:, i] = (8 * near - far) / (12 * steps[i])
    # Such as exp(−inf): it has a value, but no standard error.
    gradients[values.to_numpy() != at(theta, held=False).to_numpy()] = np.nan
    return values.index, np.c_[values, gradients]


def central_differences(
    function: Callable[[Array], Array], theta: Array, step: float = 1e-6
) -> Array:
    """The gradients (m, k) of a function of the working parameters, which are of order one."""
    moves = step * np.eye(len(theta))
    return np.array([function(theta + m) - function(theta - m) for m in moves]).T / (2 * step)


@contextmanager
def unknown_label_explained(labels: pd.Index) -> Iterator[None]:
    """Around a call of the user's function of the parameters."""
    try:
        yield
    except KeyError as error:
        label = error.args[0]
        raise ModelError(
            f"No parameter is labelled {label!r}. {suggestion(label, labels)}"
        ) from error


def _as_series(function: Callable[[pd.Series], Any], params: pd.Series) -> pd.Series:
    with unknown_label_explained(params.index):
        found = function(params)
    if isinstance(found, pd.DataFrame):
        index = pd.MultiIndex.from_product([found.index, found.columns])
        return pd.Series(found.to_numpy(float).ravel(), index)
    labelled = isinstance(found, pd.Series | Mapping)
    try:
        return pd.Series(found if labelled else np.ravel(np.asarray(found, float)), dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(
            "The function must return numbers: one, an array, or a Series or dict with one for "
            "each label."
        ) from error
