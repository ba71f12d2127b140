"""Refusing choice data that could be fitted, but almost surely not as they were meant."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.data.sets import Sets
from mvglm.data import text
from mvglm.data.counts import (
    COUNT_NAMES,
    LARGEST_TABLE,
    could_be_counts,
    counts_as_weights,
    is_table,
)
from mvglm.data.covariates import check_covariates
from mvglm.data.factor import Factor, Weighted
from mvglm.data.grades import check_digit_order, no_answers
from mvglm.data.table import as_labels, patterns
from mvglm.errors import DataError, listing


def check_choices(sample: ChoiceSample, ordinal: bool, listed: bool) -> None:
    """Check a choice model's data. ``listed`` says that the user passed ``alternatives=``."""
    parts, alternatives = sample.parts, sample.alternatives
    if not (listed or sample.alt_type.declared):
        remedy = "If they are different alternatives, list them in alternatives=[...]."
        text.check_punctuation(sample.alt, alternatives, remedy)
    if ordinal and not listed:
        offered = parts.total(partial(_offers, len(alternatives)))
        if found := no_answers(alternatives, offered):
            raise DataError(
                f"{sample.alt!r} has {listing(found)}, which looks like a non-response, and this "
                "model would place it in the order of the alternatives. Drop those rows, and the "
                "sets that chose it. If it has a place, list all in alternatives=[...]."
            )
        check_digit_order(repr(sample.alt), alternatives, "alternatives")
    if sample.ranked and sample.response.expression.column:
        _check_ranks(sample)
    if sample.design is None and sample.in_memory:
        _check_weights(sample)
    rows = parts.expand(partial(_rows_with_values, sample.factors.variables))
    check_covariates(sample.factors, rows, formula=True)


def _check_ranks(sample: ChoiceSample) -> None:
    name, counts = sample.response.name, sample.parts.total(partial(_rank_counts, sample.response))
    codes = no_answers(list(counts), np.array(list(counts.values())))
    if found := [code for code in codes if code > sample.totals.sizes[-1]]:
        raise DataError(
            f"{name!r} has {listing(found)}, which looks like a missing-value code and not a rank. "
            f"If it means below those ranked, use .replace({found}, np.nan); if the place is not "
            f"known, drop those rows. If it is a rank, write I({text.quoted_name(name)})."
        )


def _check_weights(sample: ChoiceSample) -> None:
    """Refuse counts as sampling weights. A cell is a set of alternatives and the choice from it."""
    sets, name = sample.sets, sample.roles.get("weights", "")
    if sets.sampling is None or "freq_weights" in sample.roles or len(sets) > LARGEST_TABLE:
        return
    if not could_be_counts(sets.sampling):
        return

    def by_set(rows: Array) -> Array:
        """Number the sets by their rows' numbers, in whatever order those stand."""
        return pd.factorize(np.add.reduceat(pd.util.hash_array(rows + 1), sets.starts))[0]

    offers = [*[sample.alt] * sample.labelled, *sample.variables]
    offers += [*filter(None, [sample.roles.get("panel")])]
    pattern = by_set(patterns((sets.table[c] for c in offers), len(sets.table))[0])
    place = sets.place_in_set
    decided = place < (1 if sets.depth is None else sets.depth[sets.set_of_row])
    outcome = by_set(np.where(decided, place * len(sample.alternatives) + sets.alt, -1))
    if is_table(pattern, outcome, outcome.max() + 1, name.casefold() in COUNT_NAMES):
        raise counts_as_weights(name, "choice set")


def _offers(count: int, sets: Sets) -> Array:
    return np.bincount(sets.alt, sets.frequencies[sets.set_of_row], count)


def _rank_counts(response: Factor, sets: Sets) -> Counter[Any]:
    ranks = as_labels(response.values(sets.table))
    counts = np.bincount(ranks.codes + 1, sets.frequencies[sets.set_of_row], len(ranks.levels) + 1)
    return Counter(dict(zip(ranks.levels, counts[1:].tolist(), strict=True)))


def _rows_with_values(names: list[str], sets: Sets) -> list[Weighted]:
    # A chooser's value is repeated in each row of the set, and must count once.
    subjects = (sets.frequencies / sets.sizes)[sets.set_of_row]
    kept = ~ChoiceSample.lacks(sets.table, names)
    rows = Weighted(sets.table, subjects)
    return [rows] if kept.all() else [rows.take(kept)] * bool(kept.any())
