"""Mixed logits that have no estimates, and what to say of them.

Integration error would hide a ridge in the likelihood, so these are found from the design.
"""

from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.mixed.random_terms import RandomTerms
from mvglm.choice.mixed.set_kernel import MixedSetKernel
from mvglm.choice.panel.kernel import PersonBlock
from mvglm.core.information import unit_diagonal
from mvglm.core.parts import Parts
from mvglm.core.problem import Optimum
from mvglm.core.subspace import null_space
from mvglm.errors import ModelError, listing


def refuse_unidentified(random: RandomTerms, people: list[PersonBlock], sets: Parts[Any]) -> None:
    """Refuse spreads that other values would replace without changing any probability."""
    single_choices = all(block.offset.shape[1] == 1 for block in people)
    if sum(map(len, people)) < 2 and not single_choices:
        raise ModelError(
            "panel= has one value, but tastes can only vary between people. Pass the column that "
            "identifies the chooser."
        )
    if labels := _unidentified_covariances(random, people):
        raise ModelError(
            f"The data cannot identify {listing(labels)}: other values give every person's "
            "utilities the same covariance. Take one of those coefficients out of random= or "
            "correlated=."
        )
    if single_choices and (labels := _too_few_patterns(random, sets)):
        raise ModelError(
            f"The data cannot identify {listing(labels)}: with one choice a person and so few "
            "different choice sets, other values fit equally well. Pass panel= if people chose "
            "more than once, add an attribute that varies, or make fewer coefficients random."
        )


def _in_null_space(random: RandomTerms, gram: Array) -> list[str]:
    """The spreads, which come last, that have a part in the null space."""
    ridges = null_space(unit_diagonal(gram)[0], 1e-12)[-len(random.names) :]
    involved = np.linalg.norm(ridges, axis=1) > 1e-3
    return [name.label for name in compress(random.names, involved)]


def _unidentified_covariances(random: RandomTerms, people: list[PersonBlock]) -> list[str]:
    """Normal coefficients act only through XΣX′, so that must determine Σ."""
    tastes = random.tastes
    i, j, gram = tastes.factor_rows, tastes.factor_columns, np.zeros((len(tastes.factor_rows),) * 2)
    for block in people:
        x = np.tensordot(tastes.columns[: tastes.dimension], block.x, 1)
        own = np.einsum("iatn,jatn->nij", x, x).reshape(len(block), -1)
        products = (own.T @ own).reshape((tastes.dimension,) * 4)
        gram += products[i[:, None], i, j[:, None], j] + products[i[:, None], j, j[:, None], i]
    gram[np.abs(gram) < 1e-20 * gram.max()] = 0.0  # rounding, where columns never meet
    # The shape of any other distribution tells its variance apart from the rest.
    shaped = (np.array(tastes.kinds) != "normal")[i] & (i == j)
    return _in_null_space(random, gram + np.diag(np.diag(gram) * shaped))


def _too_few_patterns(random: RandomTerms, sets: Parts[Any]) -> list[str]:
    """The rank of the expected information, at parameters that are in no way special."""
    tastes = random.tastes
    theta = np.random.default_rng(0).uniform(0.5, 1.0, tastes.n_params)
    theta[: tastes.n_columns] /= np.sqrt(tastes.n_columns)
    kernel = MixedSetKernel.of(tastes, 0, points=32 + 8 * tastes.dimension)
    with np.errstate(all="ignore"):
        gram = sets.total(partial(kernel.expected_information, theta))
    return _in_null_space(random, gram) if np.isfinite(gram).all() else []


def refuse_infinite(random: RandomTerms, logit: Optimum) -> None:
    """A coefficient that is infinite for everyone has no distribution."""
    medians = random.tastes.medians
    along = np.linalg.norm(medians @ logit.unbounded, axis=1) / np.linalg.norm(medians, axis=1)
    if labels := [label for label, part in zip(random.labels, along, strict=True) if part > 1e-7]:
        raise ModelError(
            f"The coefficient of {listing(labels)} is infinite or undetermined (separation), so "
            "it has no distribution. Take it out of random=; ConditionalLogit shows the cause."
        )


def wrong_sign(random: RandomTerms, wrong: Array) -> ModelError:
    """The refusal of a lognormal that the data put on the other side of zero."""
    first = np.flatnonzero(wrong)[0]
    label, kind = random.labels[first], random.kinds[first]
    has, wants, other = ("positive", "negative", "negative_lognormal")
    if kind == other:
        has, wants, other = wants, has, "lognormal"
    return ModelError(
        f"{kind!r} makes the coefficient of {label!r} {has} for everyone, but the data favour a "
        f"{wants} one. Pass random={{{label!r}: {other!r}}}, or 'normal' to allow both signs."
    )
