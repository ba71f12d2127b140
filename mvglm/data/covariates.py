"""Refusing covariates that a survey file has spoilt: with missing-value codes, or with labels."""

import operator
from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.data import text
from mvglm.data.factor import Factor, Weighted
from mvglm.data.nonresponse import is_conventional, missing_codes
from mvglm.data.table import Labels, as_labels
from mvglm.errors import DataError, listing
from mvglm.limits import MAX_PARAMETERS

_ENDS = 32  # how many of the lowest and of the highest values are tallied
_FEWEST_CODED = 3
# So many numbers beside a label are a measurement; and so many, even as text or without a label.
_SOME_NUMBERS, _MANY_NUMBERS = 5, 25

_Tally = tuple[Array, Array]  # sorted distinct values, and their subjects


def check_covariates(factors: Iterable[Factor], rows: Parts[Weighted], formula: bool) -> None:
    """Check the columns that enter as they are. Without a ``formula``, nobody can write C(x)."""
    factors = list(factors)
    bare = [f for f in factors if f.expression.column and f.expression.coding is None]
    how = "write" if formula else "use from_formula and write"
    if labelled := {f.name: f.levels for f in bare if f.levels is not None}:
        columns = rows.first(lambda part: part.table.label_types(labelled))
        for name, levels in labelled.items():
            remedy = f"If the labels are meant, {how} C({text.quoted_name(name)})."
            if columns[name].declared:
                _check_labelled_numbers(name, levels, columns[name], remedy)
            else:
                text.check_punctuation(name, levels, remedy)
    # Arithmetic takes a column's values at their word. Other code may be there to deal with them.
    literal = [f for f in factors if f in bare or f.expression.arithmetic]
    numeric = dict.fromkeys(name for f in literal if f.levels is None for name in f.columns)
    within_i = {
        name
        for factor in factors
        for alias, name in factor.expression.columns.items()
        if f"_call_I({alias})" in factor.expression.body
    }
    _check_codes([name for name in numeric if name not in within_i], factors, rows, formula)


def _check_labelled_numbers(name: str, used: list[object], column: Labels, remedy: str) -> None:
    """read_stata and read_spss make a Categorical of a number if any of its values has a label."""
    numbers = [level for level in used if text.as_number(level) is not None]
    n_plain = sum(not isinstance(level, str) for level in numbers)
    words = [level for level in column.levels if text.as_number(level) is None]
    if words:
        enough = n_plain >= _SOME_NUMBERS or len(numbers) >= _MANY_NUMBERS
        measured = enough and len(numbers) > len(words)
    else:
        measured = column.ordered and n_plain >= _MANY_NUMBERS
    if measured:
        beside = f" beside {listing(words)}" if words else ""
        raise DataError(
            f"{name!r} is a Categorical of {len(numbers):,} numbers{beside}, so each value would "
            "get a coefficient of its own. For one slope, read a Stata or SPSS file with "
            "convert_categoricals=False, or replace any labels by numbers or NaN and use "
            f".astype(float). {remedy}"
        )


def _check_codes(
    names: list[str], factors: list[Factor], rows: Parts[Weighted], formula: bool
) -> None:
    """Most columns are cleared by their extremes, which cost far less than a tally."""
    if not names:
        return
    extremes = np.array(rows.collect(partial(_extremes, names)))
    lows, highs = extremes[..., 0].min(axis=0).tolist(), extremes[..., 1].max(axis=0).tolist()
    suspects = [
        name
        for name, low, high in zip(names, lows, highs, strict=True)
        if high - low > 2 and (is_conventional(min(low, 0)) or is_conventional(max(high, 0)))
    ]
    if not suspects:
        return
    tallies = rows.total(partial(_tallies, suspects), _add_tallies)
    for name, (values, counts) in zip(suspects, tallies, strict=True):
        codes = missing_codes(values, counts, _FEWEST_CODED)
        if codes and not any(_indicates_codes(factor, name, codes, rows) for factor in factors):
            rest = values[~np.isin(values, codes)]
            shown = [int(code) if code % 1 == 0 else code for code in codes]
            remedy, if_real = "Drop its rows", "standardize the column"
            if formula:
                spelt = text.quoted_name(name)
                remedy = f"In the data, make it missing with .replace({shown}, np.nan)"
                if_real = f"write I({spelt}) for {spelt}"
            raise DataError(
                f"{name!r} has {listing(shown)}, apart from its other values ({rest[0]:g} to "
                f"{rest[-1]:g}). That looks like a missing-value code, which would distort the "
                f"slope. {remedy}. If the values are real, {if_real}."
            )


def _indicates_codes(factor: Factor, name: str, codes: list[float], rows: Parts[Weighted]) -> bool:
    """Whether a factor gives the coded rows a parameter of their own, as I(age < 0) does."""

    def values(part: Weighted) -> set[tuple[bool, object]]:
        coded, column = np.isin(part.table.numbers(name), codes), factor.values(part.table)
        seen = {side: as_labels(column[coded == side]).used() for side in (True, False)}
        return {(side, value) for side in seen for value in seen[side][:MAX_PARAMETERS]}

    if factor.width > 1:
        return False
    found = rows.total(values, operator.or_)
    of_coded = {value for coded, value in found if coded}
    apart = not any((False, mark) in found for mark in of_coded)
    return apart and (factor.levels is not None or len(found) == 2)


def _extremes(names: list[str], part: Weighted) -> list[tuple[float, float]]:
    columns = (part.table[name] for name in names)
    return [
        (0, 0)
        if isinstance(c, Labels) or c.ndim > 1 or c.dtype.kind in "mM"
        else (float(c.min()), float(c.max()))
        for c in columns
    ]


def _tallies(names: list[str], part: Weighted) -> list[_Tally]:
    return [_tally(np.asarray(part.table[name]), part.frequencies) for name in names]


def _add_tallies(one: list[_Tally], other: list[_Tally]) -> list[_Tally]:
    pairs = zip(one, other, strict=True)
    return [_tally(np.append(a[0], b[0]), np.append(a[1], b[1])) for a, b in pairs]


def _tally(values: Array, subjects: Array) -> _Tally:
    """Of the lowest and the highest values only, so that it is small and adds over partitions."""
    some = np.unique(values[:: max(len(values) // 10_000, 1)])
    if len(some) > 2 * _ENDS:
        outer = (values <= some[_ENDS]) | (values >= some[-_ENDS])
        values, subjects = values[outer], subjects[outer]
    codes, distinct = pd.factorize(values, sort=True)
    kept = np.arange(len(distinct))
    kept = kept[(kept < _ENDS) | (kept >= len(kept) - _ENDS)]
    return distinct[kept].astype(float), np.bincount(codes, subjects)[kept]
