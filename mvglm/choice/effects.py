"""Shares, elasticities and marginal effects of a choice model.

An attribute moves for one alternative at a time, and a chooser's variable for all at once.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.base.frames import Elasticities, PosteriorMatrix
from mvglm.choice.predictor import Market, SetPredictor, exact_where
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.parts import InMemory
from mvglm.data.factor import sorted_levels
from mvglm.data.labels import find_label
from mvglm.data.table import Table, as_labels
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


def shares(predictor: SetPredictor, market: Market, alpha: float) -> ResultTable:
    """The mean probability of each alternative."""
    sets, weights, estimates = market.sets, market.weights, predictor.estimates
    if not weights.any():
        raise DataError("No set is complete and has a positive weight, so there are no shares.")
    means = predictor.totals(market, weights / weights.sum())
    contested = ((weights > 0) & (sets.sizes > 1))[sets.set_of_row]
    certain = np.bincount(market.shown[contested], minlength=len(p := means[:, 0])) == 0
    intervals = f". {estimates.covariance.intervals(alpha)}"
    if predictor.draws is None:
        found = np.array([p, complements(p), estimates.std_errors(means[:, 1:])])
        columns = probability_intervals(found, alpha, estimates.covariance.df_of(means[:, 1:]))
    else:
        columns, intervals = posterior_columns(means[:, 1:], alpha), f". {credible_note(alpha)}"
    columns = exact_where(certain & ~np.isnan(p), columns)
    frame = pd.DataFrame(columns, market.labels.rename(predictor.spec.sample.alt_name))
    note = f"Over {len(sets):,} sets"
    if len(sets) < len(sets.cases):
        note += f" of {len(sets.cases):,}, the others being incomplete"
    return ResultTable.of(
        frame, "Predicted shares", note + intervals, hide=estimates.covariance.blank
    )


def _whose(spec: ChoiceSpec, market: Market, target: Target) -> list[tuple[Any, Target]]:
    """The target for each alternative whose value moves, with its label."""
    columns = target.factor.columns if target.factor else [target.variable.key]
    if all(map(spec.describes_chooser, columns)):
        return [("all", target)]
    having = market.shown[~spec.sample.lacks(market.table, columns)]
    return [(market.labels[a], target._replace(whose=a)) for a in np.unique(having).tolist()]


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


def elasticities(
    predictor: SetPredictor, market: Market, name: str, kind: str
) -> tuple[Elasticities | PosteriorMatrix, list[Caution]]:
    """By whose variable changes and whose probability responds; and why any is NaN."""
    sets, variables = market.sets, predictor.spec.variables
    target = Target(variables.movable(name))
    if not variables.has_slope(target.variable):
        raise ModelError(
            f"{name!r} enters as a factor, which has no percentage change. Use get_margeff()."
        )
    if not (targets := _whose(predictor.spec, market, target)):
        raise DataError(f"No alternative of these sets has a value of {name!r}.")
    found = []
    totals = predictor.totals(market, sets.weights)
    # A probability of 0 has no percentage change, so such a row counts as not offered.
    possible = predictor.probabilities(market) != 0 if kind == "individual" else None
    logarithms = _Logarithms if predictor.draws is None else _LogarithmsByDraw
    averaged = predictor if possible is None else logarithms(predictor, market, ~possible)
    changes = Changes(averaged, PROBABILITIES, variables.steps, variables.sloped, market)
    for _, moved in targets:
        rows = market.rows_of(moved.whose)
        with np.errstate(divide="ignore", invalid="ignore"):
            change = changes.slope(moved, relative=True)
            if possible is not None:  # over the sets that offer both alternatives
                offering = sets.count(rows & possible if (rows & possible).any() else rows) > 0
                both = (sets.weights * offering)[sets.set_of_row] * possible
                count = np.bincount(market.shown, both, len(change))[:, None]
                found.append(change / np.where(count > 0, count, np.nan))
            elif predictor.draws is not None:
                found.append(change / totals)
            else:
                ratio = change / totals[:, :1]
                ratio[:, 1:] -= ratio[:, :1] * totals[:, 1:] / totals[:, :1]
                found.append(ratio)
    values = np.array(found)
    index = pd.Index([label for label, _ in targets], name=f"{name} of", tupleize_cols=False)
    notes = [f"When the row's {name} rises by 1%: the % change in {ELASTICITIES[kind]}."]
    cautions = []
    if possible is not None and not possible.all():
        ruled_out = counted((~possible).sum(), "row")
        notes.append(f"An alternative with probability 0 counts as not offered ({ruled_out}).")
    offered = np.bincount(market.shown, minlength=len(totals)) > 0
    if len(unchosen := market.labels[offered & (totals[:, 0] == 0)]):
        notes.append(
            f"The elasticities of {listing(unchosen)} are NaN, because a probability of 0 has no "
            "percentage change."
        )
        cautions.append(Caution("IdentificationWarning", notes[-1]))
    unexplained = np.isnan(values[:, ~offered | (totals[:, 0] > 0), 0])
    if unexplained.any() and not predictor.failures.total():
        notes.append("A cell is NaN where no set offers both alternatives.")
    title, axes, rest = f"Elasticities for {name}", (index, market.labels), values[..., 1:]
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
    spec: ChoiceSpec, market: Market, names: list[str], steps: Mapping[str, float]
) -> tuple[list[Target], list[Any]]:
    """What to move for the marginal effects, and whose it is."""
    variables, found = spec.variables, []
    for target in read_targets(variables, names, steps):
        if target.variable.key == spec.sample.opt_out_column:
            continue
        if target.factor in variables.steps and target.variable.levels is None:
            target = _by_level(target, spec.sets.table)
        found += _whose(spec, market, target) if target.contrasts else []
    return [target for _, target in found], [label for label, _ in found]


def _by_level(step: Target, table: Table) -> Target:
    """A number that moves in steps, such as ``np.floor(x)``, with its values as levels."""
    levels = sorted_levels(as_labels(step.values(table)).used())
    if len(levels) > MOST_STEP_LEVELS:
        raise ModelError(
            f"{step.variable.name} moves in {len(levels):,} steps, so it has neither a slope nor a "
            "few levels to compare. Make it a column."
        )
    return step._replace(variable=replace(step.variable, levels=levels)) if levels[1:] else step
