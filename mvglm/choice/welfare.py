"""Willingness to pay, and changes in consumer surplus."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.data.sets import Sets
from mvglm.choice.kernel import SetBlock
from mvglm.choice.marginal_utility import MarginalUtility, marginal_utility, mean_of
from mvglm.choice.predictor import Market, SetPredictor
from mvglm.choice.specification import ChoiceSpec
from mvglm.errors import DataError, ModelError, counted, listing, warn
from mvglm.inference.draws import MEDIANS, credible_note, quotient_columns, with_mean
from mvglm.inference.estimates import Estimates
from mvglm.inference.predictor import difference
from mvglm.report.tables import ResultTable

# The share of a numerical slope, or of a sum of gradients, that is put down to rounding.
_ROUNDING = 1e-8


def interval_frame(
    estimates: Estimates[ChoiceSpec], values: Array, gradients: Array, index: Any, alpha: float
) -> pd.DataFrame:
    """Estimates with their standard errors and Wald intervals."""
    errors = estimates.std_errors(gradients)
    frame = pd.DataFrame(estimates.wald_columns(values, errors, alpha, gradients), index)
    return frame[["estimate", "std_err", "lower", "upper"]]


def mean_utilities(
    estimates: Estimates[ChoiceSpec], numerators: list[str], cost: str
) -> tuple[list[MarginalUtility], MarginalUtility]:
    """The marginal utilities of some attributes and of the cost, averaged over the fit's sets."""
    if not numerators:
        raise ModelError("numerator= is empty. Name an attribute, or a label of params.")
    below = mean_of(estimates, cost, partial(_cost, cost=cost, sets=None))
    above = [
        mean_of(estimates, name, partial(marginal_utility, option="numerator", name=name))
        for name in numerators
    ]
    refuse_zero_cost(estimates, below)
    return above, below


def refuse_zero_cost(estimates: Estimates[ChoiceSpec], cost: MarginalUtility) -> None:
    """A lasso may leave money no worth."""
    if estimates.covariance.is_absent and (cost.evaluate(estimates)[0] == 0).any():
        raise ModelError(
            f"The penalty has set the coefficient of {cost.name} to zero, so nothing has a value "
            "in its units. Pass a smaller alpha=, or L1_wt=0."
        )


def _cost(spec: ChoiceSpec, cost: str, sets: Sets | None) -> MarginalUtility:
    """Refuses a coefficient that is, in every variable of its term, only a part of the slope."""
    found = marginal_utility(spec, "cost", cost, sets)
    if found.rows is not None or not found.omitted:
        return found
    [position] = found.positions
    codes = sorted(code for _, code in spec.terms[str(spec.linear.names[position].term)])
    factors = [spec.sample.factors.by_code[code] for code in codes]
    variables = [name for factor in factors if factor.levels is None for name in factor.columns]
    variables = [name for name in variables if not spec.describes_chooser(name)]
    for name in variables:
        whole = marginal_utility(spec, "cost", name)
        own = whole.positions == position
        where = whole.slopes[:, own].any(axis=1)
        if where.any() and not whole.fixed and not whole.slopes[np.ix_(where, ~own)].any():
            return replace(found, omitted=())  # such as one group's own coefficient of the cost
    remedy = f"Name the variable: cost={variables[0]!r}." if variables else "Name the price."
    raise ModelError(
        f"cost={cost!r} is not the marginal utility of money, because it leaves out "
        f"{listing(found.omitted, quote=False)}. {remedy}"
    )


def averaging_notes(spec: ChoiceSpec, utilities: list[MarginalUtility]) -> list[str]:
    """Which terms each marginal utility counts, where it is more or less than a coefficient."""
    notes = []
    for one in utilities:
        terms = one.terms(spec)
        if one.rows is not None and (terms != [one.name] or len(one.positions) > 1):
            notes.append(
                f"The marginal utility of {one.name} runs through {listing(terms, quote=False)}, "
                "and is averaged over the alternatives and sets of the fit."
            )
        if one.omitted:
            others = listing(one.omitted, quote=False)
            notes.append(f"The marginal utility of {one.name} leaves out {others}.")
    return list(dict.fromkeys(notes))


def weak_cost_note(estimates: Estimates[ChoiceSpec], cost: MarginalUtility, alpha: float) -> str:
    """A reservation about a ratio whose denominator may be zero or positive."""
    if estimates.draws is None:
        values, errors = cost.evaluate(estimates)
        weak = values + estimates.critical_value(alpha) * errors >= 0
    else:
        distinct, which = np.unique(cost.slopes, axis=0, return_inverse=True)
        draws = replace(cost, slopes=distinct).by_draw(estimates, estimates.draws)
        weak = (np.quantile(draws, 1 - alpha / 2, axis=1) >= 0)[which.ravel()]
    if not weak.any():
        return ""
    if weak.all():
        rest = ", so this ratio and its interval mean little."
    else:
        rest = f" in {counted(weak.sum(), 'set')}, and dividing by it makes the mean unsteady."
    return "The cost coefficient is not clearly negative" + rest


def warn_undetermined(
    estimates: Estimates[ChoiceSpec], utilities: list[MarginalUtility]
) -> list[str]:
    """Warn of each that gives no finite amount, and return the messages. The last is the cost."""
    spec, found = estimates.spec, []
    for one in utilities:
        if not np.isfinite(one.evaluate(estimates)[0]).all():
            cause = "is infinite or undetermined (see the warning of the fit)"
            if spec.linear.aliased[one.positions].any():
                cause = "rests on an aliased column"
            message = f"The marginal utility of {one.name} {cause}, so it gives no finite amount."
            found.append(message)
    if (utilities[-1].evaluate(estimates)[0] == 0).any():
        name = utilities[-1].name
        found.append(f"The marginal utility of {name} is 0, so nothing has a value in its units.")
    messages = list(dict.fromkeys(found))
    for message in messages:
        warn("IdentificationWarning", message)
    return messages


def willingness_to_pay(
    estimates: Estimates[ChoiceSpec],
    above: list[MarginalUtility],
    below: MarginalUtility,
    units: float,
    alpha: float,
) -> ResultTable:
    """−units times each marginal utility over that of the cost."""
    names = [one.name for one in above]
    if (draws := estimates.draws) is None:
        frame = interval_frame(estimates, *_ratios(estimates, above, below, units), names, alpha)
        intervals = estimates.covariance.intervals(alpha, " delta-method intervals.")
    else:
        worth = np.concatenate([one.by_draw(estimates, draws) for one in above])
        columns = quotient_columns(-units * worth / below.by_draw(estimates, draws), alpha)
        frame, intervals = pd.DataFrame(columns, names), credible_note(alpha, MEDIANS)
    return ResultTable.of(
        frame,
        f"Willingness to pay, in units of {below.name}",
        f"For a change of {units:+g} in each; a negative value is the compensation needed. "
        + intervals,
        *averaging_notes(estimates.spec, [*above, below]),
        weak_cost_note(estimates, below, alpha),
        *warn_undetermined(estimates, [*above, below]),
        hide=estimates.covariance.blank,
    )


def _ratios(
    estimates: Estimates[ChoiceSpec],
    above: list[MarginalUtility],
    below: MarginalUtility,
    units: float,
) -> tuple[Array, Array]:
    """With their gradients."""
    values = np.array([one.evaluate(estimates)[0][0] for one in above])
    price = below.evaluate(estimates)[0][0]
    price = price if np.isfinite(price) and price else np.nan
    with np.errstate(invalid="ignore"):
        ratio = -units * values / price
    gradients = units * np.concatenate([one.gradients(estimates) for one in above])
    gradients += np.where(np.isfinite(ratio), ratio, np.nan)[:, None] * below.gradients(estimates)
    return ratio, gradients / price


def cost_by_set(spec: ChoiceSpec, cost: str, before: Market, after: Market) -> MarginalUtility:
    """The marginal utility of the cost in each set of ``before``, which the change must keep."""
    cases = [sets.cases[sets.number[sets.weights > 0]] for sets in (before.sets, after.sets)]
    if absent := list(cases[0].difference(cases[1], sort=False)):
        raise DataError(
            f"The new data lack the cases {listing(absent)}, or have missing values there. The "
            "same cases must be compared before and after: pass both, with before=."
        )
    old, new = (_cost(spec, cost, market.sets) for market in (before, after))
    if old.rows is not None and not old.rows.any():
        raise DataError(f"No set has a value of {cost!r} before. Swap before= and the new data.")
    terms = old.terms(spec)
    if old.rows is None:
        if sum(name.term in terms for name in spec.linear.names) == 1:
            return old
        cause = f"{cost!r} holds only for some alternatives or people"
    elif old.omitted:
        cause = f"{cost!r} also enters {listing(old.omitted, quote=False)}"
    else:
        places = [_places(before, market)[market.sets.set_of_row] for market in (before, after)]
        slopes = np.tile(old.slopes[old.rows.argmax()], (len(before.sets), 1))
        # An opt-out may have no cost, and may be all that a set offers before or after.
        for one, place in ((new, places[1]), (old, places[0])):
            place[~np.asarray(one.rows)] = -1
            if np.array_equal(one.positions, old.positions):
                slopes[place[place >= 0]] = one.slopes[place >= 0]
        by_set = replace(old, slopes=slopes)
        priced = old.rows | spec.sample.lacks(before.table, spec.sample.variables)
        through = f"through {listing(terms, quote=False)}"
        if not priced.all() or _differs(by_set, old, places[0]):
            cause = f"that of {cost!r} differs between the alternatives of a set, {through}"
        elif _differs(by_set, new, places[1]):
            cause = f"that of {cost!r} is not the same in the new data, {through}"
        else:
            return by_set
    raise ModelError(
        f"Consumer surplus needs one marginal utility of money for each chooser, but {cause}. "
        "Give the cost one linear term for all alternatives, and name its variable in cost=. It "
        "may interact with variables of the chooser that the new data leave as they are."
    )


def _differs(by_set: MarginalUtility, by_row: MarginalUtility, place: Array) -> bool:
    """Whether some row's slopes are not those of its set, which is at ``place`` unless −1."""
    if not np.array_equal(by_set.positions, by_row.positions):
        return bool((place >= 0).any())
    gaps = np.abs(by_row.slopes - by_set.slopes[place])[place >= 0]
    return bool((gaps > _ROUNDING * np.abs(by_set.slopes).max(axis=0)).any())


def _places(before: Market, market: Market) -> Array:
    """Which set of ``before`` each set of a market is; −1 for another case."""
    known = before.sets.cases[before.sets.number]
    return np.asarray(known.get_indexer(market.sets.cases[market.sets.number]))


def surplus_change(
    predictor: SetPredictor, before: Market, after: Market, cost: MarginalUtility, alpha: float
) -> ResultTable:
    """The mean change in the expected best utility, in money."""
    spec, estimates = predictor.spec, predictor.estimates
    refuse_zero_cost(estimates, cost)
    value, gradient = np.full(1, np.nan), np.full((1, predictor.width - 1), np.nan)
    if not (failures := warn_undetermined(estimates, [cost])):
        means = np.array([_mean_surplus(predictor, before, one, cost) for one in (after, before)])
        if predictor.draws is not None:
            value, gradient = np.split(difference(*means[:, None]), [1], axis=1)
        elif not np.isnan(means).any():
            value, gradient = _change(estimates, *means)
        if not np.isfinite(value).all() and not predictor.failures.total():
            failures.append(
                "The change in surplus is not finite: it gives or takes away an alternative whose "
                "utility is infinite or undetermined (see the warning of the fit)."
            )
            warn("IdentificationWarning", failures[0])
    count = np.count_nonzero(before.sets.weights)
    terms = listing(cost.terms(spec), quote=False)
    varies = np.ptp(cost.slopes, axis=0).max() > _ROUNDING * np.abs(cost.slopes).max()
    if predictor.draws is None:
        frame = interval_frame(estimates, value, gradient, ["mean change"], alpha)
        interval = f". {estimates.covariance.intervals(alpha, ' interval.')}"
    else:
        frame = pd.DataFrame(quotient_columns(gradient, alpha), ["mean change"])
        interval = f". {credible_note(alpha, MEDIANS)}"
    return ResultTable.of(
        frame,
        f"Change in consumer surplus, in units of {cost.name}",
        f"The mean for one choice, over {count:,} cases{interval}",
        f"Each case has its own marginal utility of money, through {terms}." if varies else "",
        weak_cost_note(estimates, cost, alpha),
        *failures,
        hide=estimates.covariance.blank,
    )


def _change(estimates: Estimates[ChoiceSpec], after: Array, before: Array) -> tuple[Array, Array]:
    """The value and gradient of a difference, from those of its sides.

    Each side may be infinite while the difference is not. What rounding leaves of it along
    the undetermined directions is therefore judged against the sides, and not against itself.
    """
    value, gradient = difference(after[:1], before[:1]), after[1:] - before[1:]
    size = np.linalg.norm(after[1:]) + np.linalg.norm(before[1:])
    undetermined = np.linalg.qr(np.c_[estimates.optimum.unbounded, estimates.optimum.flat])[0]
    if np.linalg.norm(along := gradient @ undetermined) <= _ROUNDING * size:
        gradient = gradient - undetermined @ along
        if np.linalg.norm(gradient) <= 1e-13 * size:
            gradient = np.zeros_like(gradient)
        return value, gradient[None]
    value, error = estimates.functions(value, gradient[None])
    return value, np.where(np.isnan(error), np.nan, gradient[None])


def _mean_surplus(
    predictor: SetPredictor, before: Market, market: Market, cost: MarginalUtility
) -> Array:
    """With its gradient; the cases are weighted as in ``before``."""
    places = _places(before, market)
    shares = np.where(places < 0, 0.0, before.sets.weights[places] / before.sets.weights.sum())
    total, covered = np.zeros(predictor.width), 0.0
    for which, _, block in predictor.blocks(market, levels=True):
        slopes = cost.slopes[np.zeros_like(which) if cost.rows is None else places[which]]
        total += _total_surplus(predictor, block, replace(cost, slopes=slopes), shares[which])
        covered += shares[which].sum()
    return total if np.isclose(covered, 1, rtol=1e-12) else np.nan * total


def _total_surplus(
    predictor: SetPredictor, block: SetBlock, cost: MarginalUtility, weights: Array
) -> Array:
    estimates, draws = predictor.estimates, predictor.draws
    kernel: Any = predictor.kernel  # that of a posterior is a `ChoiceKernel`
    if draws is None:
        prices = cost.gradients(estimates)
        return weights @ np.c_[kernel.surplus(predictor.theta, block, prices, cost.fixed)]
    total = np.zeros(len(draws))
    for some, piece in predictor.pieces_for_draws(block):
        prices = replace(cost, slopes=cost.slopes[some]).by_draw(estimates, draws)
        total -= weights[some] @ (kernel.expected_maximum_by_draw(draws, piece) / prices)
    return with_mean(total)
