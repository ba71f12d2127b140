"""The posterior probability of inequalities among the parameters."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import ModelError
from mvglm.inference.delta import unknown_label_explained
from mvglm.inference.parameters import Parameters


def probability(parameters: Parameters, draws: pd.DataFrame, hypothesis: Any) -> float:
    """The share of the draws in which all of it holds."""
    if callable(hypothesis):
        return float(_of_function(draws, hypothesis).mean())
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if not (isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts)):
        raise ModelError(f"Give an inequality, such as {_example(parameters)}, or a function.")
    values, holds = draws.fillna(0.0).to_numpy(), np.ones(len(draws), dtype=bool)
    for part in (part for text in texts for part in _parts(parameters, text)):
        if len(part) < 3 or any("=" in _masked(parameters, side) for side in part[::2]):
            raise ModelError(
                f"{''.join(part).strip()!r} is no inequality, and one exact value has probability "
                f"0. Write one such as {_example(parameters)}, or give a range, as in "
                "'-0.1 < x < 0.1'."
            )
        for left, sign, right in zip(part[:-2:2], part[1::2], part[2::2], strict=True):
            rows, constants = _difference(parameters, left, right)
            gaps = values @ rows.T - constants
            holds &= (gaps > 0 if sign == ">" else gaps < 0).all(axis=1)
    return float(holds.mean())


def _example(parameters: Parameters) -> str:
    return repr(f"{parameters.labels[~parameters.aliased][-1]} > 0")


def _difference(parameters: Parameters, left: str, right: str) -> tuple[Array, Array]:
    """R and r for R·params − r, with a row for each coefficient of a term that is named."""
    sides = product(parameters.spelt_out(left.strip()), parameters.spelt_out(right.strip()))
    try:
        return parameters.read_hypothesis([f"{one} = {other}" for one, other in sides])[:2]
    except ModelError as error:
        if "cannot be read" not in str(error):
            raise
        raise ModelError(
            f"Each side must be a number, or linear in the parameters, as in {_example(parameters)}"
            f"; {left.strip()!r} and {right.strip()!r} are not both. Otherwise pass a function."
        ) from None


def _masked(parameters: Parameters, text: str) -> str:
    """Categories and brackets may hold signs and joins of their own, as ``I(x > 1)`` does."""
    equations = {str(name.equation) for name in parameters.names if name.equation is not None}
    for equation in sorted(equations, key=len, reverse=True):
        text = re.sub(rf"{re.escape(equation)}(?=\s*~)", "_" * len(equation), text)
    count = 1
    while count:  # from the inside out
        text, count = re.subn(r"[(\[][^()\[\]]*[)\]]", lambda inner: "_" * len(inner[0]), text)
    return text


def _parts(parameters: Parameters, text: str) -> Iterator[list[str]]:
    """Each inequality, as its sides with the signs between them."""
    masked, part, start = _masked(parameters, text), [], 0
    for found in re.finditer(r"(?P<sign>[<>])=?|\s+and\s+|[&,]|$", masked):
        part.append(text[start : found.start()])
        start = found.end()
        if found["sign"]:
            part.append(found["sign"])
        else:
            yield part
            part = []


def _of_function(draws: pd.DataFrame, function: Callable[[pd.DataFrame], Any]) -> Array:
    with unknown_label_explained(draws.columns):
        holds = np.asarray(function(draws))
    if holds.shape != (len(draws),) or holds.dtype != bool:
        raise ModelError(
            "The function must give True or False for each row of the draws, as "
            f"lambda d: d[{draws.columns[-1]!r}] > 0 does."
        )
    return holds
