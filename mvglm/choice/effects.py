"""Shares, elasticities and marginal effects of a choice model.

An attribute moves for one alternative at a time, and a chooser's variable for all at once.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.base.frames import Elasticities, PosteriorMatrix
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.data.sets import Sets
from mvglm.choice.predictor import Market, SetPredictor, exact_where, fitted_markets
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.parts import InMemory, Parts
from mvglm.data.factor import Factor, sorted_levels
from mvglm.data.labels import find_label
from mvglm.data.table import as_labels
from mvglm.errors import Caution, DataError, ModelError, counted, listing
from mvglm.inference.averages import Population, Setting
from mvglm.inference.draws import credible_note, posterior_columns
from mvglm.inference.effects import Changes, Target, read_targets
from mvglm.inference.predictor import Gradients, Predictor, probability_intervals
from mvglm.inference.quantities import PROBABILITIES, Quantity, complements
from mvglm.inference.slopes import MOST_STEP_LEVELS
from mvglm.report.tables import ResultTable

ELASTICITIES = {
    "aggregate": "the column's predicted share",
    "individual": "the column's probability, averaged over the sets that offer both",
    "mean": "the column's probability, at the means of the variables",
}


def _total(
    predictor: SetPredictor,
    markets: Parts[Market],
    sums: Callable[[SetPredictor, Market], list[Any]],
) -> list[Any]:
    """Add up each of some sums over the markets, and the sets that have no answer."""
    travelling = predictor.beside(markets)

    def of(market: Market) -> list[Any]:
        own = copy(travelling)
        own.failures = Counter()
        return [*sums(own, market), own.failures]

    *found, failures = markets.total(of, lambda one, other: list(map(operator.add, one, other)))
    predictor.failures.update(failures)
    return found


def _share_sums(predictor: SetPredictor, market: Market) -> list[Any]:
    sets, weights = market.sets, market.weights
    contested = ((weights > 0) & (sets.sizes > 1))[sets.set_of_row]
    contests = np.bincount(market.shown[contested], minlength=len(market.labels))
    return [predictor.totals(market, weights), weights.sum(), contests, len(sets), len(sets.cases)]


def shares(predictor: SetPredictor, markets: Parts[Market], alpha: float) -> ResultTable:
    """The mean probability of each alternative."""
    estimates, labels = predictor.estimates, markets.first(lambda market: market.labels)
    totals, weight, contests, n_sets, n_cases = _total(predictor, markets, _share_sums)
    if not weight:
        raise DataError("No set is complete and has a positive weight, so there are no shares.")
    if not markets.in_memory:  # a partition may have lost all its sets
        n_cases = predictor.spec.sample.totals.n_cases
    means, certain = totals / weight, contests == 0
    p = means[:, 0]
    intervals = f". {estimates.covariance.intervals(alpha)}"
    if predictor.draws is None:
        found = np.array([p, complements(p), estimates.std_errors(means[:, 1:])])
        columns = probability_intervals(found, alpha, estimates.covariance.df_of(means[:, 1:]))
    else:
        columns, intervals = posterior_columns(means[:, 1:], alpha), f". {credible_note(alpha)}"
    columns = exact_where(certain & ~np.isnan(p), columns)
    frame = pd.DataFrame(columns, labels.rename(predictor.spec.sample.alt_name))
    note = f"Over {n_sets:,} sets"
    if n_sets < n_cases:
        note += f" of {n_cases:,}, the others being incomplete"
    return ResultTable.of(
        frame, "Predicted shares", note + intervals, hide=estimates.covariance.blank
    )


def _having(columns: list[str], market: Market) -> Array:
    """How many rows of each alternative have these columns, as the opt-out's may not."""
    shown = market.shown[~ChoiceSample.lacks(market.table, columns)]
    return np.bincount(shown, minlength=len(market.labels))


def _whose(spec: ChoiceSpec, markets: Parts[Market], target: Target) -> list[tuple[Any, Target]]:
    """The target for each alternative whose value moves, with its label."""
    columns = target.factor.columns if target.factor else [target.variable.key]
    if all(map(spec.describes_chooser, columns)):
        return [("all", target)]
    labels, rows = markets.total(
        lambda market: (market.labels, _having(columns, market)), lambda a, b: (a[0], a[1] + b[1])
    )
    return [(labels[a], target._replace(whose=a)) for a in np.flatnonzero(rows).tolist()]


class _Logarithms(Predictor[Market]):
    """Of another predictor's probabilities; zero in the rows of a market that are ruled out."""

    def __init__(self, predictor: SetPredictor, market: Market, ruled_out: Array) -> None:
        self.predictor, self.theta, self.size = predictor, predictor.theta, len(market.labels)
        self.draws = predictor.draws
        self.skipped = market.sets.set_of_row[ruled_out] * self.size + market.shown[ruled_out]

    def n_outcomes(self, units: Market) -> int:
        return self.size

    def gradients(self, units: Market) -> Iterator[Gradients]:
        for outcomes, sets, p, by_theta in self.predictor.gradients(units):
            kept = ~np.isin(sets * self.size + outcomes, self.skipped)
            p = np.where(kept, p, 1.0)
            yield Gradients(outcomes, sets, np.log(p), by_theta * (kept / p)[..., None])


class _LogarithmsByDraw(_Logarithms):
    """Those of a posterior, which rules nothing out. Its probabilities have too few digits."""

    def gradients(self, units: Market) -> Iterator[Gradients]:
        kernel: Any = self.predictor.kernel
        for which, rows, block in self.predictor.blocks(units):
            for some, piece in self.predictor.pieces_for_draws(block):
                each = (piece.choosing(position) for position in range(len(rows)))
                logs = np.array([kernel.log_chosen_by_draw(self.draws, one) for one in each])
                yield Gradients(units.shown[rows[:, some]], which[some], logs.mean(axis=2), logs)


def _elasticity_sums(
    targets: list[Target],
    factors: tuple[list[Factor], list[Factor]],
    individual: bool,
    predictor: SetPredictor,
    market: Market,
) -> list[Any]:
    sets, size = market.sets, len(market.labels)
    totals = predictor.totals(market, sets.weights)
    # A probability of 0 has no percentage change, so such a row counts as not offered.
    possible = predictor.probabilities(market) != 0 if individual else market.rows_of(None)
    logarithms = _Logarithms if predictor.draws is None else _LogarithmsByDraw
    averaged = logarithms(predictor, market, ~possible) if individual else predictor
    changes = Changes(averaged, PROBABILITIES, *factors, market)
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = np.array([changes.slope(moved, relative=True) for moved in targets])

    def weight_of_both(rows: Array) -> Array:
        both = (sets.weights * (sets.count(rows) > 0))[sets.set_of_row] * possible
        return np.bincount(market.shown, both, size)

    own = (market.rows_of(moved.whose) for moved in targets if individual)
    both = np.array([[weight_of_both(rows & possible), weight_of_both(rows)] for rows in own])
    return [totals, slopes, both, int((~possible).sum()), np.bincount(market.shown, minlength=size)]


def elasticities(
    predictor: SetPredictor, markets: Parts[Market], name: str, kind: str
) -> tuple[Elasticities | PosteriorMatrix, list[Caution]]:
    """By whose variable changes and whose probability responds; and why any is NaN."""
    variables, labels = predictor.spec.variables, markets.first(lambda market: market.labels)
    target = Target(variables.movable(name))
    if not variables.has_slope(target.variable):
        raise ModelError(
            f"{name!r} enters as a factor, which has no percentage change. Use get_margeff()."
        )
    if not (targets := _whose(predictor.spec, markets, target)):
        raise DataError(f"No alternative of these sets has a value of {name!r}.")
    moved, factors = [one for _, one in targets], (variables.steps, variables.sloped)
    sums = partial(_elasticity_sums, moved, factors, kind == "individual")
    totals, values, both, ruled_out, rows = _total(predictor, markets, sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        if kind == "individual":  # over the sets that offer both alternatives
            count = np.where(both[:, 0].any(axis=1, keepdims=True), both[:, 0], both[:, 1])
            values /= np.where(count > 0, count, np.nan)[..., None]
        elif predictor.draws is not None:
            values /= totals
        else:
            values /= totals[:, :1]
            values[..., 1:] -= values[..., :1] * totals[:, 1:] / totals[:, :1]
    index = pd.Index([label for label, _ in targets], name=f"{name} of", tupleize_cols=False)
    notes = [f"When the row's {name} rises by 1%: the % change in {ELASTICITIES[kind]}."]
    cautions = []
    if ruled_out:
        how_many = counted(ruled_out, "row")
        notes.append(f"An alternative with probability 0 counts as not offered ({how_many}).")
    offered = rows > 0
    if len(unchosen := labels[offered & (totals[:, 0] == 0)]):
        notes.append(
            f"The elasticities of {listing(unchosen)} are NaN, because a probability of 0 has no "
            "percentage change."
        )
        cautions.append(Caution("IdentificationWarning", notes[-1]))
    unexplained = np.isnan(values[:, ~offered | (totals[:, 0] > 0), 0])
    if unexplained.any() and not predictor.failures.total():
        notes.append("A cell is NaN where no set offers both alternatives.")
    title, axes, rest = f"Elasticities for {name}", (index, labels), values[..., 1:]
    if predictor.draws is not None:
        keys = ["changed", "category"]
        return PosteriorMatrix._of_draws(rest, axes, keys, title, *notes), cautions
    estimate = pd.DataFrame(values[..., 0], *axes)
    errors = pd.DataFrame(predictor.estimates.std_errors(rest), *axes)
    df = predictor.estimates.covariance.df_of(rest.reshape(estimate.size, -1))
    return Elasticities.with_errors(estimate, errors, df, title, *notes), cautions


def population_of(
    spec: ChoiceSpec,
    predictor_for: Callable[[Market], SetPredictor],
    market: Market,
    quantity: Quantity,
    over: list[str],
    words: str,
) -> Population[Market]:
    """The sets of a market. ``predictor_for`` may depend on which of them are averaged."""
    predictor, variables = predictor_for(market), spec.variables

    def changes(some: Market) -> Changes[Market]:
        own = predictor if some is market else predictor_for(some)
        own.failures = predictor.failures
        return Changes(own, quantity, variables.steps, variables.sloped, some)

    labels = quantity.labels(list(market.labels))
    return Population(InMemory([market]), changes, predictor, labels, over, words)


def partitioned_population(
    predictor: SetPredictor, quantity: Quantity, over: list[str], words: str
) -> Population[Market]:
    """The sets of a fit to a Dask DataFrame."""
    variables, markets = predictor.spec.variables, fitted_markets(predictor.spec, over)
    factors = variables.steps, variables.sloped
    changes = partial(Changes, predictor.beside(markets), quantity, *factors)
    labels = quantity.labels(list(predictor.spec.labels))
    return Population(markets, changes, predictor, labels, over, words)


def read_whose(
    spec: ChoiceSpec, market: Market, setting: Setting, alt: Any
) -> tuple[dict[str, int], str]:
    """The alternative of each attribute that is set, and that in words."""
    attributes = [name for name in setting if not spec.describes_chooser(name)]
    named = listing(attributes, quote=False)
    if alt is None:
        who = "Every alternative"
        who += "" if spec.has_attribute(spec.sample.opt_out, attributes) else " that has one"
        return {}, f"{who} gets that {named}; alt= names one." if attributes else ""
    if not attributes:
        raise ModelError("alt= says whose attribute at= sets, but at= sets no attribute.")
    position = find_label("alt", alt, list(market.labels))
    spec.require_attributes(market.labels[position], attributes)
    return dict.fromkeys(attributes, position), f"Only {alt} gets that {named}."


def moved_targets(
    spec: ChoiceSpec, markets: Parts[Market], names: list[str], steps: Mapping[str, float]
) -> tuple[list[Target], list[Any]]:
    """What to move for the marginal effects, and whose it is."""
    variables, found = spec.variables, []
    for target in read_targets(variables, names, steps):
        if target.variable.key == spec.sample.opt_out_column:
            continue
        if target.factor in variables.steps and target.variable.levels is None:
            target = _by_level(target, spec.sample.parts)
        found += _whose(spec, markets, target) if target.contrasts else []
    return [target for _, target in found], [label for label, _ in found]


def _by_level(step: Target, parts: Parts[Sets]) -> Target:
    """A number that moves in steps, such as ``np.floor(x)``, with its values as levels."""
    used = parts.total(lambda sets: set(as_labels(step.values(sets.table)).used()), operator.or_)
    levels = sorted_levels(used)
    if len(levels) > MOST_STEP_LEVELS:
        raise ModelError(
            f"{step.variable.name} moves in {len(levels):,} steps, so it has neither a slope nor a "
            "few levels to compare. Make it a column."
        )
    return step._replace(variable=replace(step.variable, levels=levels)) if levels[1:] else step
