"""Coefficients for one standard deviation of their columns."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from mvglm.arrays import Array, slices
from mvglm.data.design import Design
from mvglm.data.sample import Rows
from mvglm.errors import ModelError
from mvglm.inference.draws import credible_note, posterior_columns
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification
from mvglm.report.tables import ResultTable

Spread = Callable[[], tuple[float, Array]] | None  # gives one with its gradient, or its draws


def column_spreads(spec: Specification) -> dict[str, float]:
    """The weighted standard deviation of each column of the designs, on n − 1."""

    def learn() -> dict[str, float]:
        found, rows = {}, spec.sample.fitted_rows
        for design in spec.designs:
            origin = rows.first(lambda part: design.matrix(part.table.take(slice(0, 1))))  # noqa: B023
            weight, first, second = rows.total(partial(_moments, design, origin))
            variances = np.maximum(second / weight - (first / weight) ** 2, 0.0)
            for name, term, variance in zip(design.names, design.term_of, variances, strict=True):
                used = (
                    v
                    for code in design.terms[term]
                    for v in spec.sample.factors.by_code[code].columns
                )
                count = max(map(spec.n_rows, used), default=spec.nobs)
                found[name] = float(np.sqrt(variance * count / max(count - 1, 1)))
        return found

    return spec.sample.learnt.recall("column spreads", learn)


def _moments(design: Design, origin: Array, part: Rows) -> Array:
    total = np.zeros((3, len(origin)))
    for rows in slices(len(part.table), 4096):
        x, weights = design.matrix(part.table.take(rows)) - origin, part.weights[rows]
        total += [np.full(len(x), weights.sum()), x @ weights, (x * x) @ weights]
    return total


def standardized(
    estimates: Estimates[Specification],
    alpha: float,
    response_spread: Spread = None,
) -> ResultTable:
    """Divided too by any ``response_spread``."""
    spec, spreads = estimates.spec, column_spreads(estimates.spec)
    names = spec.parameters.names
    shown = [
        i
        for i, name in enumerate(names)
        if name.term and name.column in spreads and name.equation in (None, *spec.slope_equations)
    ]
    if not shown:
        raise ModelError("The model has no covariate, so it has no slopes to standardize.")
    sd = np.array([spreads[names[i].column] for i in shown])
    units = "the linear predictor"
    if response_spread is not None:
        units = "the latent response, in its own standard deviations,"
    of_kind = _by_delta_method if estimates.draws is None else _by_draw
    columns, note = of_kind(estimates, shown, sd, alpha, response_spread)
    aliased = spec.parameters.aliased[shown]
    columns = {name: np.where(aliased, np.nan, column) for name, column in columns.items()}
    return ResultTable.of(
        pd.DataFrame({"sd": sd} | columns, spec.parameters.labels[shown]),
        "Standardized coefficients",
        f"How far {units} moves when a column rises by its sd, which is taken as known. {note}",
        estimates.covariance.note,
        hide=estimates.covariance.blank,
    )


def _by_delta_method(
    estimates: Estimates[Specification], shown: list[int], sd: Array, alpha: float, spread: Spread
) -> tuple[dict[str, Array], str]:
    values, gradients = estimates.spec.parameters.coefficients(estimates.theta)
    values, gradients = sd * values[shown], sd[:, None] * gradients[shown]
    if spread is not None:
        size, slopes = spread()
        values, gradients = values / size, (gradients - np.outer(values / size, slopes)) / size
    columns = estimates.wald_columns(*estimates.functions(values, gradients), alpha, gradients)
    return columns, estimates.covariance.intervals(alpha)


def _by_draw(
    estimates: Estimates[Specification], shown: list[int], sd: Array, alpha: float, spread: Spread
) -> tuple[dict[str, Array], str]:
    draws = sd[:, None] * estimates.public_draws[shown] / (1.0 if spread is None else spread()[1])
    return posterior_columns(draws, alpha, 0), credible_note(alpha)
