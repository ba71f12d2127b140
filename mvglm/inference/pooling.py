"""Estimates pooled over imputed data sets, by Rubin's rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from mvglm.arrays import Array
from mvglm.core.information import Information
from mvglm.core.problem import Optimum
from mvglm.data.learnt import Learnt
from mvglm.errors import DataError, ModelError, listing
from mvglm.inference.estimates import Estimates, S
from mvglm.inference.estimator import Estimator
from mvglm.inference.imputations import Imputations
from mvglm.inference.parameters import Parameters
from mvglm.inference.specification import Specification
from mvglm.inference.standardized import column_spreads
from mvglm.inference.variables import Variable, Variables


@dataclass(frozen=True)
class Pooled(Estimator[Specification]):
    """The mean of the imputations' estimates."""

    name = "pooled"
    description = "Rubin's rules"
    has_likelihood = False

    def estimate(self, *arguments: Any) -> NoReturn:
        raise ModelError("A pooled fit has no data of its own to fit. Use each of fit.imputations.")


class _PooledVariables(Variables):
    """A number's mean and range are over all the imputations."""

    def __init__(self, each: Sequence[Variables]) -> None:
        vars(self).update(vars(each[0]))
        self.each = each

    def __getitem__(self, name: str) -> Variable:
        first, *_ = found = [one[name] for one in self.each]
        if not first.is_number:
            commonest = [one.typical for one in found]
            return replace(first, typical=max(first.levels or [None], key=commonest.count))
        low, high, spread = (
            np.array([getattr(one, of) for one in found]) for of in ("low", "high", "spread")
        )
        if first.levels is None:
            first = replace(first, typical=float(np.mean([one.typical for one in found])))
        return replace(first, low=low.min(), high=high.max(), spread=float(spread.mean()))


def pooled(each: Sequence[Estimates[S]], spec: S) -> Estimates[S]:
    """In the working parameters of ``spec``, which is the first one's, with its rows or without."""
    first, parameters, count = each[0], spec.parameters, len(each)
    _check_estimates(each)
    values = np.array([one.spec.parameters.public(one.theta) for one in each])
    theta = parameters.working(values.mean(axis=0))
    to_working = _inverse_jacobian(parameters, theta)

    def carried(matrices: Callable[[Estimates[S]], Any]) -> Any:
        changes = (to_working @ one.jacobian for one in each)
        return np.mean(
            [c @ matrices(one) @ c.T for c, one in zip(changes, each, strict=True)], axis=0
        )

    deviations = (values - values.mean(axis=0)) @ to_working.T
    between = deviations.T @ deviations * (1 + 1 / count) / (count - 1)
    basis, nobs = spec.problem.space.basis, np.mean([one.spec.nobs for one in each])
    imputations = Imputations(between, count, max(nobs - first.optimum.rank, 1.0))
    covariance = replace(
        first.covariance,
        matrix=carried(lambda one: one.covariance.matrix) + between,
        df_inference=min(one.covariance.df_inference for one in each),
        imputations=imputations,
    ).under(spec)
    model_based = Information(basis.T @ (carried(lambda one: one.model_based) + between) @ basis)
    nothing = basis[:, :0]
    optimum = Optimum(
        theta,
        np.nan,
        Information(model_based.inverse()),
        basis,
        first.optimum.rank,
        True,
        0,
        nothing,
        nothing,
    )
    optimum = replace(optimum, points=first.optimum.points, integration=first.optimum.integration)
    learnt = Learnt({"null fit": (np.nan, first.null_fit[1])})
    return Estimates(spec, optimum, covariance, Pooled(), first.variance, learnt, tuple(each))


def _inverse_jacobian(parameters: Parameters, theta: Array) -> Array:
    """By way of the linear map, as columns such as year² make the Jacobian ill-conditioned."""
    linear = parameters.from_public
    return np.linalg.pinv(linear @ parameters.jacobian(theta)) @ linear


def with_rows(estimates: Estimates[S]) -> Estimates[S]:
    """A pooled fit on the rows of its first imputation, which serve to state a hypothesis."""
    each = estimates.imputations
    return pooled(each, each[0].spec) if each else estimates


def missing_information(estimates: Estimates[Any]) -> Array:
    """Its fraction for each parameter of a pooled fit."""
    covariance, gradients = estimates.covariance, estimates.jacobian
    assert covariance.imputations is not None
    shares = covariance.imputations.shares(gradients, covariance.matrix)
    found = shares + (1 - shares) * 2 / (covariance.df_of(gradients) + 3)
    return np.where(estimates.public[1] > 0, found, np.nan)


def describing_all(spec: S, each: Sequence[Specification]) -> S:
    """A specification without rows, whose typical values and spreads are those of all of these."""
    spec, spreads = copy(spec), [column_spreads(one) for one in each]
    spec.variables = _PooledVariables([one.variables for one in each])
    spec.sample.learnt["column spreads"] = {
        name: float(np.mean([one[name] for one in spreads])) for name in spreads[0]
    }
    return spec


def check_same_model(each: Sequence[Estimates[Any]], options: Sequence[dict[str, Any]]) -> None:
    """Refuse fits whose parameters do not mean the same."""
    if len(kinds := {_how_fitted(one) for one in each}) > 1:
        raise ModelError(f"The fits differ in their method or cov_type: {listing(sorted(kinds))}.")
    first, *others = (one.spec for one in each)
    for number, spec in enumerate(others, start=2):
        words = [f"{one.title}: {one.full_description}" for one in (first, spec)]
        if words[0] != words[1]:
            raise ModelError(
                f"Fits 1 and {number} are of different models: {' and '.join(map(repr, words))}."
            )
        mine, theirs = options[0], options[number - 1]
        if odd_options := [key for key in mine if not _are_same(mine[key], theirs[key])]:
            named = listing((f"{key}=" for key in odd_options), quote=False)
            raise ModelError(f"Fits 1 and {number} differ in their {named}. Give all the same.")
        _check_terms(first, spec, number)
        if spec.parameters.names != first.parameters.names:
            odd = {*spec.parameters.names} ^ {*first.parameters.names}
            differ = (
                f"differ in {listing(sorted({name.label for name in odd}))}"
                if odd
                else "differ in order"
            )
            raise DataError(
                f"The parameters of fits 1 and {number} {differ}. A level or category that some "
                "imputation lacks does this, as do cuts at quantiles. Merge it with another, and "
                "give cuts as numbers."
            )


def _how_fitted(estimates: Estimates[Any]) -> str:
    groups, association = estimates.variance.groups, getattr(estimates.estimator, "association", "")
    ids = [way.name for way in groups.ways] if groups else []
    return " ".join(
        filter(None, [estimates.estimator.name, association, estimates.variance.name, *ids])
    )


def _check_terms(first: Specification, other: Specification, number: int) -> None:
    for name, value in first.sample.captured.items():
        is_plain = isinstance(value, Real | str | list | tuple | dict | np.ndarray)
        if is_plain and not _are_same(value, other.sample.captured.get(name, value)):
            raise ModelError(
                f"The formula's {name!r} differs between fits 1 and {number}, so their "
                "coefficients mean different things. Compute it once, before the loop."
            )
    for one, two in zip(first.sample.every_factor, other.sample.every_factor, strict=True):
        if not _are_same(one.levels, two.levels):
            odd = {*(one.levels or ())} ^ {*(two.levels or ())}
            raise DataError(
                f"The levels of {one.code} differ in {listing(odd) if odd else 'order'} between "
                f"fits 1 and {number}. Merge a level that some imputation lacks with another, and "
                "give any cuts as numbers."
            )
        states = [
            [vars(factor.expression.names[name]) for name, *_ in factor.expression.stateful]
            for factor in (one, two)
        ]
        if one.row_dependent or not _are_same(*states):
            raise DataError(
                f"{one.code} takes its centre, scale or knots from the data, so its coefficients "
                f"may mean something else in fits 1 and {number}. Give those as numbers, as in "
                "I(x - 50), or bs(x, knots=[30, 50], lower_bound=0, upper_bound=100)."
            )


def _are_same(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return bool(np.array_equal(one, other))
    if isinstance(one, dict):
        return _are_same(list(one.items()), list(other.items()))
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_are_same, one, other))
    if np.asarray(one).dtype.kind != "f":
        return bool(np.array_equal(one, other))
    return np.shape(one) == np.shape(other) and np.allclose(one, other, 1e-10, 0)


def _check_estimates(each: Sequence[Estimates[Any]]) -> None:
    for number, one in enumerate(each, start=1):
        parameters = one.spec.parameters
        values, errors = one.public
        lacking = (
            ~np.isfinite(values + errors) & ~parameters.aliased & ~parameters.boundary(one.theta)[0]
        )
        if lacking.any():
            cause = (
                "is infinite or has no standard error"
                if one.optimum.converged
                else "did not converge"
            )
            raise DataError(
                f"In fit {number}, {listing(parameters.labels[lacking])} {cause}, so the fits "
                "cannot be pooled; see its warning. For separation, fit all with method='firth'."
            )
