"""Odds ratios of a conditional or rank-ordered logit."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.wtp.specification import in_preference_space
from mvglm.data.labels import find_label
from mvglm.errors import ModelError
from mvglm.inference.estimates import Estimates
from mvglm.inference.odds_ratios import (
    Columns,
    LogOdds,
    OddsRatio,
    Wanted,
    column_units,
    odds_ratio_table,
)
from mvglm.inference.variables import setting_in_words
from mvglm.report.tables import ResultTable


class _Contrast(NamedTuple):
    """The log odds ratio of one column, for ``one`` alternative against the ``other``."""

    one: Any
    other: Any
    column: str
    weights: Array  # of the parameters
    of_chooser: bool = False


def _contrasts(spec: ChoiceSpec, category: Any, versus: Any) -> Iterator[_Contrast]:
    names = spec.parameters.names
    places = {name[:3]: place for place, name in enumerate(names)}
    other = "any other" if versus is None else versus
    base = spec.alternatives[spec.ref] if versus is None else versus

    def of(term: str | None, column: str, equation: Any) -> Array:
        return (np.arange(len(names)) == places.get((equation, column, term), -1)).astype(float)

    own = spec.equations if category is None else [category]
    columns = {(n.term, n.column): n.equation is None for n in names if n.term is not None}
    for (term, column), generic in columns.items():
        if generic:
            side = "an alternative" if category is None else category
            yield _Contrast(side, other, column, of(term, column, None))
        elif any(option == "chooser" for option, _ in spec.terms[term]):
            for label in (label for label in own if label != base):
                weights = of(term, column, label) - of(term, column, base)
                yield _Contrast(label, base, column, weights, of_chooser=True)
        else:
            for label in (a for a in own if a != versus and (a, column, term) in places):
                yield _Contrast(label, other, column, of(term, column, label))


def odds_ratios(estimates: Estimates[ChoiceSpec], wanted: Wanted) -> ResultTable:
    """See `ChoiceResults.odds_ratios`."""
    spec = in_preference_space(estimates.spec)  # a log odds ratio is in units of utility
    estimates = estimates if spec is estimates.spec else replace(estimates, spec=spec)
    if not spec.is_logit:
        raise ModelError(
            f"In this {spec.title.lower()}, the odds of two alternatives depend on the others, so "
            "exp(coefficient) is no odds ratio. Use get_margeff() or elasticities()."
        )
    category, versus = (
        None if label is None else spec.equations[find_label(option, label, spec.equations)]
        for option, label in (("category", wanted.category), ("versus", wanted.versus))
    )
    if category is not None and category == versus:
        raise ModelError(f"Give versus= an alternative other than {category!r}.")
    if wanted.between is not None:
        return _between(estimates, category, versus, wanted)
    columns, units = Columns(spec), column_units(spec, wanted.units)
    found = [row for row in _contrasts(spec, category, versus) if row.column not in columns.tied]
    note = columns.left_out(lambda name: f"between=({{{name!r}: a}}, {{{name!r}: b}})")
    if not found:
        raise ModelError(
            note or "The model has no covariate for these odds, so it has no odds ratios."
        )
    odds = list(dict.fromkeys((row.one, row.other) for row in found))
    found.sort(key=lambda row: odds.index((row.one, row.other)))
    each = np.array([units[row.column] for row in found])
    rows = np.array([row.weights for row in found]) * each[:, None]
    rows[rows[:, spec.parameters.aliased].any(axis=1)] = np.nan
    # A chooser's variable that is the offset moves both sides of the odds alike.
    offset = [row.column in columns.offset_columns and not row.of_chooser for row in found]
    columns_used = Counter(row.column for row in found)
    named = []
    for one, other, column, *_ in found:
        label = f"{one} ~ {column}" if columns_used[column] > 1 else column
        named.append(OddsRatio(label, one, other, column, f"odds of {one} against {other}"))
    when = (
        "a column is one unit higher: the chooser's, or an attribute of the alternative that is "
        "named first"
    )
    notes = columns.offset_note if any(offset) else "", note
    log_odds = LogOdds(rows, each * offset)
    return odds_ratio_table(estimates, named, log_odds, wanted, when, *notes, units=each.tolist())


def _between(
    estimates: Estimates[ChoiceSpec], category: Any, versus: Any, wanted: Wanted
) -> ResultTable:
    """One alternative's attributes change, and the chooser's variables for both."""
    spec, encoder, variables = estimates.spec, estimates.spec.encoder, estimates.spec.variables
    (first, second), words = wanted.profiles(variables, {})
    own = {name: value for name, value in second.items() if spec.describes_chooser(name)}
    base = spec.alternatives[spec.ref] if versus is None else versus
    ones = [one for one in spec.equations if one != base] if category is None else [category]
    if alike := not spec.tells_alternatives_apart or (
        category is None and _only_generic(spec, first, second)
    ):
        alike = spec.sample.opt_out not in {category, versus} - {None}
        ones = [one for one in ones if one != spec.sample.opt_out or not alike][:1] or [base]
    rows, offsets = [], []
    for one in ones:
        sides = [one, one, base, base]
        frame = pd.concat(
            [variables.grid(s) for s in (second, first, first | own, first)], ignore_index=True
        )
        table = spec.sample.read_alone(frame, sides)
        x = encoder.columns.matrix(
            table, np.array([spec.alternatives.index(s) for s in sides]), True
        )
        signs = np.array([1.0, -1.0, -1.0, 1.0])
        known = encoder.whitening.estimable((x @ signs)[:, None])[0]
        rows.append(x @ signs if known else np.full(len(x), np.nan))
        offset = np.zeros(4) if encoder.offset is None else table.numbers(encoder.offset)
        offsets.append(np.nan_to_num(offset) @ signs)
    pairs = [("an alternative", "any other")] if alike else [(one, base) for one in ones]
    named = [
        OddsRatio(
            words if len(pairs) == 1 else f"{one} ~ {words}",
            one,
            other,
            words,
            f"odds of {one} against {other}",
        )
        for one, other in pairs
    ]
    when = "the values change as shown: the chooser's, and those of the alternative named first"
    held = {
        name: value
        for name, value in first.items()
        if value == second[name] and _interacts(spec, name)
    }
    when += f", at {setting_in_words(held)}" if held else ""
    return odds_ratio_table(
        estimates, named, LogOdds(np.array(rows), np.array(offsets)), wanted, when
    )


def _only_generic(spec: ChoiceSpec, first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether what changes enters only terms that are the same for all alternatives."""
    terms = {t for name in first if first[name] != second[name] for t in spec.terms_using(name)}
    shared = all(name.equation is None for name in spec.parameters.names if name.term in terms)
    return shared and terms.isdisjoint(spec.terms_using(spec.sample.alt))


def _interacts(spec: ChoiceSpec, name: str) -> bool:
    factors = spec.sample.factors.by_code
    used = (
        [v for _, code in spec.terms[term] for v in factors[code].columns]
        for term in spec.terms_using(name)
    )
    return any(len(set(names)) > 1 for names in used)
