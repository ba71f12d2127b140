"""The option ``wtp_space=``, and the term that it adds to the formula."""

from dataclasses import replace
from typing import Any

from mvglm.choice.data.sample import ChoiceSample
from mvglm.data.formula import Formula, same_term
from mvglm.data.source import Source
from mvglm.data.text import quoted_name
from mvglm.errors import DataError, ModelError, listing


def with_price(formula: Formula, price: Any, source: Source) -> Formula:
    """The formula with the price as its last term, whether or not it had that term."""
    if not isinstance(price, str):
        raise ModelError(
            "wtp_space= takes the name of the column of prices, such as wtp_space='price', not a "
            f"{type(price).__name__}."
        )
    if price not in source.names and "(" in price:
        raise DataError(
            f"wtp_space={price!r} is no column. It takes a name and not a term, so put those "
            "values in a column of the data."
        )
    source.require(price, f"wtp_space={price!r}")
    spellings = quoted_name(price), f"Q({price!r})"
    others = (t for t in formula.terms if not any(same_term(":".join(t), s) for s in spellings))
    return replace(formula, terms=(*others, spellings[:1]))


def check_price(sample: ChoiceSample, price: str) -> str:
    """The price's term. Refuses any other way in which it enters the utilities."""
    own, factors = quoted_name(price), sample.factors.by_code
    if factors[own].levels is not None or factors[own].width != 1:
        raise DataError(
            f"wtp_space={price!r} must be a column of numbers, and it holds labels or booleans. "
            f"Convert it, as with data[{price!r}].astype(float)."
        )
    others = [
        ":".join(term) + (f" in {option}=" if option else "")
        for option, formula in sample.formulas.items()
        for term in formula.terms
        if (option, term) != ("", (own,)) and any(price in factors[code].columns for code in term)
    ]
    if others := others + ["the offset"] * (sample.offset == price):
        raise ModelError(
            f"With wtp_space={price!r}, the scale is the only coefficient of the price, so that "
            f"money has one worth. But {price!r} also enters {listing(others, quote=False)}. "
            f"Remove that, or fit without wtp_space= and call wtp(..., cost={price!r}), which "
            "follows interactions and transforms."
        )
    return own
