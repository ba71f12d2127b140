"""Willingness to pay, and changes in consumer surplus."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import DataError, ModelError, listing
from mvglm.inference.choice_prediction import Market, SetPredictor, difference
from mvglm.inference.estimates import Estimates
from mvglm.report.tables import ResultTable
from mvglm.specs.choice import ChoiceSpec

_COLUMNS = ["estimate", "std_err", "lower", "upper"]


def other_terms_of(spec: ChoiceSpec, position: int) -> list[str]:
    """The other terms that the variables behind a coefficient enter."""
    term, factors = spec.parameters.names[position].term, spec.sample.factors.by_code

    def variables(name: str) -> set[str]:
        return {column for _, code in spec.terms[name] for column in factors[code].columns}

    if term not in spec.terms:
        return []
    return [other for other in spec.terms if other != term and variables(other) & variables(term)]


def weak_cost_note(estimates: Estimates, position: int, alpha: float) -> str:
    """A reservation about a ratio whose denominator may be zero or positive."""
    value, error = (part[position] for part in estimates.public)
    if value + estimates.critical_value(alpha) * error < 0:
        return ""
    return (
        "The cost coefficient is not clearly negative, so this ratio and its interval mean little."
    )


def willingness_to_pay(
    estimates: Estimates, numerators: list[str], cost: str, units: float, alpha: float
) -> ResultTable:
    """−units · β / β_cost for each numerator."""
    spec = estimates.spec
    assert isinstance(spec, ChoiceSpec)
    below = spec.linear.position("cost", cost)
    above = [spec.linear.position("numerator", label) for label in numerators]
    values = np.where(np.isfinite(estimates.public[0]), estimates.public[0], np.nan)
    ratio = -units * values[above] / values[below]
    gradients = -(units * estimates.jacobian[above] + np.outer(ratio, estimates.jacobian[below]))
    wald = estimates.wald_columns(ratio, estimates.std_errors(gradients / values[below]), alpha)
    others = list(dict.fromkeys(t for p in [*above, below] for t in other_terms_of(spec, p)))
    return ResultTable.of(
        pd.DataFrame(wald, numerators)[_COLUMNS],
        f"Willingness to pay, in units of {cost}",
        f"For a change of {units:+g} in each; a negative value is the compensation needed. "
        f"{100 * (1 - alpha):g}% delta-method intervals.",
        f"These are ratios of single coefficients: they leave out {listing(others)}."
        * bool(others),
        weak_cost_note(estimates, below, alpha),
    )


def surplus_change(
    predictor: SetPredictor, before: Market, after: Market, cost: str, alpha: float
) -> ResultTable:
    """The mean change in the expected best utility, in money."""
    spec, estimates = predictor.spec, predictor.estimates
    position = spec.linear.position("cost", cost)
    name = spec.parameters.names[position]
    if name.equation is not None or other_terms_of(spec, position):
        raise ModelError(
            f"Consumer surplus needs one marginal utility of money, but {cost!r} differs by "
            "alternative or enters other terms. Give the cost one generic, linear term."
        )
    cases = [
        market.sets.cases[market.sets.number[market.sets.weights > 0]] for market in (before, after)
    ]
    if absent := list(cases[0].difference(cases[1], sort=False)):
        raise DataError(
            f"The new data lack the cases {listing(absent)}, or have missing values there. The "
            "same cases must be compared before and after: pass both, with before=."
        )
    weights = pd.Series(before.sets.weights, before.sets.cases[before.sets.number])
    means = []
    for market in (after, before):
        own = weights.reindex(market.sets.cases[market.sets.number], fill_value=0).to_numpy()
        shares = own / weights.sum()
        means.append(_mean_surplus(predictor, market, shares, estimates.jacobian[position]))
    change = difference(*means)
    value, error = estimates.functions(change[:1], np.nan_to_num(change[None, 1:]))
    error[np.isnan(value)] = np.nan
    return ResultTable.of(
        pd.DataFrame(estimates.wald_columns(value, error, alpha), ["mean change"])[_COLUMNS],
        f"Change in consumer surplus, in units of {cost}",
        f"The mean for one choice, over {len(cases[0]):,} cases; {100 * (1 - alpha):g}% interval.",
        weak_cost_note(estimates, position, alpha),
    )


def _mean_surplus(predictor: SetPredictor, market: Market, shares: Array, cost: Array) -> Array:
    total, covered = np.zeros(1 + len(cost)), 0.0
    for which, _, block in predictor.blocks(market, levels=True):
        value, gradient = predictor.kernel.surplus(predictor.theta, block, cost)
        total += shares[which] @ np.c_[value, gradient]
        covered += shares[which].sum()
    return total if np.isclose(covered, 1, rtol=1e-12) else np.nan * total
