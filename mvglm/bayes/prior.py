"""The normal part of a prior: the user's for some parameters, and the default for the rest.

The rest keep the distribution that the default gives them *given* the user's parameters. So a
prior on a slope leaves that of the intercept at the covariates' means as it was.
"""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from mvglm.arrays import Array
from mvglm.bayes.joint import Joint
from mvglm.core.subspace import span_and_complement
from mvglm.data.formula import same_term
from mvglm.errors import ModelError, listing, suggestion
from mvglm.inference.parameters import Parameters


def read_prior(joint: Joint[Any], prior_sd: Any, prior_mean: Any) -> tuple[Array, Array]:
    """The user's mean and sd for each parameter; the sd is NaN where none was given."""
    sd, mean = (
        _by_label(joint, *pair) for pair in (("prior_sd", prior_sd), ("prior_mean", prior_mean))
    )
    labels = joint.spec.parameters.labels
    if (sd <= 0).any():
        raise ModelError(f"prior_sd must be positive, and is not for {listing(labels[sd <= 0])}.")
    if (lacking := np.isnan(sd) & ~np.isnan(mean)).any():
        raise ModelError(f"prior_mean= needs a prior_sd= too, for {listing(labels[lacking])}.")
    return np.nan_to_num(mean), sd


def _by_label(joint: Joint[Any], option: str, given: Any) -> Array:
    """From one number for all, or one for each of some labels, columns or terms."""
    parameters, allowed = joint.spec.parameters, joint.may_be_given()
    values = np.full(len(allowed), np.nan)
    if not isinstance(given, Mapping | pd.Series):
        return values if given is None else np.where(allowed, _number(option, given), values)
    chosen = [
        (_marked(parameters, option, str(name)), name, value) for name, value in given.items()
    ]
    # A label overrules its term, whichever is written first.
    for marked, name, value in sorted(chosen, key=lambda one: -one[0].sum()):
        if not (marked & allowed).any():
            cause = "is aliased, and has no estimate"
            if not parameters.aliased[marked].any():
                cause = "belongs to the covariance, whose prior is set by covariance_df="
            raise ModelError(f"{option}: {name!r} {cause}.")
        values[marked & allowed] = _number(f"{option}[{name!r}]", value)
    return values


def _marked(parameters: Parameters, option: str, name: str) -> Array:
    if name in parameters.labels:
        return np.asarray(parameters.labels == name)
    names = parameters.names
    marked = np.array([name == n.column or bool(n.term and same_term(name, n.term)) for n in names])
    if not marked.any():
        known = dict.fromkeys([*(n.term or n.column for n in names), *parameters.labels])
        raise ModelError(f"{option}: no term or parameter is {name!r}. {suggestion(name, known)}")
    return marked


def _number(option: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ModelError(
            f"{option}={value!r} must be a finite number. Pass one for all parameters, or a dict "
            "by label or term, such as {'x': 0.5}."
        )
    return float(value)


class NormalPrior:
    """−½‖rows·θ − targets‖², where some rows are first multiplied by `Joint`'s unit."""

    def __init__(self, joint: Joint[Any], mean: Array, sd: Array) -> None:
        self.joint, self.given = joint, ~np.isnan(sd)
        to_public, given = joint.spec.parameters.to_public, self.given
        centre, root = joint.default_prior()
        # In the default's own standard coordinates, keep what the user's parameters leave open.
        rest = span_and_complement((to_public[given, : len(centre)] @ root).T)[1]
        default = np.pad(
            np.linalg.solve(root.T, rest).T, ((0, 0), (0, to_public.shape[1] - len(root)))
        )
        self.rows = np.vstack([default, to_public[given] / sd[given, None]])
        self.targets = np.r_[default[:, : len(root)] @ centre, mean[given] / sd[given]]
        self.rescaled = np.r_[np.zeros(len(default), bool), joint.rescaled[given]]
        self.n_rescaled = joint.problem.space.rank(self.rows[self.rescaled])

    def __call__(self, thetas: Array) -> tuple[Array, Array]:
        """The log density (C,), up to a constant, and its gradient."""
        values = thetas @ self.rows.T
        if not self.n_rescaled:
            values -= self.targets
            return (values * values).sum(axis=1) / -2, -values @ self.rows
        log_unit = thetas @ self.joint.log_unit
        units = np.where(self.rescaled, np.exp(log_unit)[:, None], 1.0)
        gaps = values * units - self.targets
        by_unit = self.n_rescaled - (gaps * values * units) @ self.rescaled
        gradient = np.outer(by_unit, self.joint.log_unit) - (gaps * units) @ self.rows
        return self.n_rescaled * log_unit - (gaps * gaps).sum(axis=1) / 2, gradient

    def moments(self) -> tuple[Array, Array]:
        """Each parameter's mean and sd, before any restriction; NaN if its prior is not normal."""
        to_public, used = self.joint.spec.parameters.to_public, self.rows.any(axis=0)
        lengths = np.linalg.norm(self.rows, axis=1)
        spread = linalg.solve(self.rows[:, used].T / lengths, to_public[:, used].T).T / lengths
        is_normal = to_public[:, used].any(axis=1) & (self.given | ~self.joint.rescaled)
        mean, sd = spread @ self.targets, np.linalg.norm(spread, axis=1)
        mean[np.abs(mean) < 1e-9 * sd] = 0.0
        return np.where(is_normal, mean, np.nan), np.where(is_normal, sd, np.nan)
