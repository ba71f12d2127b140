"""What a coefficient means, and the axis on which it is read."""

from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.errors import listing
from mvglm.inference.estimates import Estimates
from mvglm.inference.odds_ratios import Columns
from mvglm.inference.parameters import Name
from mvglm.inference.specification import Meaning, Specification


class Coefficient(NamedTuple):
    """A parameter with its estimate."""

    name: Name
    estimate: float
    lower: float
    upper: float


def coefficients(estimates: Estimates[Specification], alpha: float) -> list[Coefficient]:
    """Every parameter of a fit."""
    columns = estimates.parameter_columns(alpha)
    values = (columns[name] for name in Coefficient._fields[1:])
    return list(map(Coefficient, estimates.spec.parameters.names, *values))


def meaning_of(spec: Specification) -> Meaning:
    """The model's own, unless some of its columns have no odds ratio."""
    meaning, columns = spec.meaning(), Columns(spec)
    if not meaning.log_odds:
        return meaning
    terms = dict.fromkeys([*(term for term, _ in columns.tied.values()), *columns.offset_columns])
    if not terms:
        return meaning
    remark = f"For {listing(terms, 3, quote=False)}, exp(coefficient) is no odds ratio."
    return meaning._replace(log_odds=False, remark=f"{meaning.remark} {remark}".strip())


def axis_label(meaning: Meaning, exponentiated: bool) -> str:
    """The label of the axis."""
    if exponentiated:
        return "Odds ratio" if meaning.log_odds else "exp(coefficient)"
    return "Coefficient (log odds ratio)" if meaning.log_odds else "Coefficient"


def intervals(coefficients: list[Coefficient]) -> Array:
    """The estimates and their lower and upper limits, (3, m)."""
    return np.array([c[1:] for c in coefficients], dtype=float).reshape(-1, 3).T


def nonfinite_label(coefficient: Coefficient, exponentiated: bool) -> str:
    """Why an estimate is no finite number."""
    if coefficient.estimate == np.inf:
        return "∞" if exponentiated else "+∞"
    if coefficient.estimate == -np.inf:
        return "0" if exponentiated else "−∞"
    return "aliased" if coefficient.name.aliased else "undetermined"
