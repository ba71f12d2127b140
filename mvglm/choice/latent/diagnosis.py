"""Naming what is wrong with the classes: empty, alike, separated, or hard to find."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.latent.kernel import LatentKernel
from mvglm.choice.latent.parameters import ClassParameters
from mvglm.choice.latent.search import hits
from mvglm.choice.panel.kernel import PersonBlock
from mvglm.core.problem import Optimum
from mvglm.errors import Caution, counted, listing

_EMPTY = 0.01  # people
_ALIKE = 1e-4  # in working coefficients, which are of order one


def review(classes: ClassParameters, optimum: Optimum, people: Array) -> list[Caution]:
    """Of a fit whose classes hold so many people each."""
    names, found = classes.class_names, []
    empty = people < _EMPTY
    if empty.any():
        which = listing(np.array(names)[empty], quote=False)
        found.append(f"Nobody is in {which}, whose coefficients therefore mean nothing.")
    coefficients, distinct = classes.classes.coefficients @ optimum.theta, ~empty
    for a, b in combinations(np.flatnonzero(~empty), 2):
        if distinct[b] and np.abs(coefficients[a] - coefficients[b]).max() < _ALIKE:
            distinct[b] = False
            found.append(
                f"The coefficients of {names[b]} are those of {names[a]}, so the data cannot "
                "divide people between them, and their standard errors do not hold."
            )
    if not found:
        return []
    return [Caution("IdentificationWarning", " ".join([*found, f"Fit classes={distinct.sum()}."]))]


def review_search(optimum: Optimum, unit: float) -> list[Caution]:
    """``unit`` is the mean weight."""
    heights = optimum.heights
    if heights is None or len(heights) == 1 or hits(heights / unit, optimum.llf / unit) > 1:
        return []
    message = (
        f"Only one of {len(heights):,} starts reached this log-likelihood, so there may be a "
        f"higher one. Pass starts={5 * len(heights)}, or fit fewer classes."
    )
    return [Caution("ConvergenceWarning", message)]


def separated_classes(
    kernel: LatentKernel, blocks: Sequence[PersonBlock], names: list[str], shares: Array
) -> list[str]:
    """In words, what the limit rules out in each class."""
    tallies = np.zeros((4, len(names)))
    for block in blocks:
        gone, absent, excluded = kernel.limit(block)
        members, passed_over = ~(absent | excluded), np.isfinite(block.offset)
        settled = (gone | ~passed_over).all(axis=1) & passed_over.any(axis=0)
        by_person = (
            gone.any(axis=1),
            settled,
            np.broadcast_to(passed_over.any(axis=0), settled.shape),
        )
        tallies[:3] += [(one.sum(axis=1) * members).sum(axis=1) for one in by_person]
        tallies[3] += absent.sum(axis=1)
    reasons = []
    for name, share, (affected, certain, sets, absent) in zip(
        names, shares, tallies.T, strict=True
    ):
        named = f"{name} ({share:.1%} of people)"
        if not sets:
            reasons.append(f"{name} is empty")
        elif certain == sets:
            reasons.append(f"every choice of the members of {named} is predicted perfectly")
        elif affected:
            reasons.append(
                f"the members of {named} never choose some alternatives or levels, which have "
                f"probability 0 in {counted(affected, 'set')}"
            )
        if absent and sets:
            reasons.append(f"membership= rules out {name} for {counted(absent, 'chooser')}")
    return reasons
