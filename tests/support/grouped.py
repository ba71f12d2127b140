"""Responses in groups, drawn from known models with normal random effects."""

import numpy as np
import pandas as pd
from textbook import DISTRIBUTIONS

import mvglm

CUTS = np.array([-1.5, 0.0, 1.5])


def layout(rng, n_groups, size, n_rooms=1):
    """``arm`` describes whole groups; ``week``, ``x`` and the factor ``null`` vary within them."""
    rows = np.arange(n_groups * size)
    frame = pd.DataFrame({"id": rows // size, "item": rows % size})
    return frame.assign(
        room=frame["id"] * n_rooms + frame["item"] * n_rooms // size,
        arm=frame["id"] % 2,
        week=frame["item"] / (size - 1),
        x=rng.normal(size=len(rows)),
        null=rng.choice(list("abc"), len(rows)),
    )


def effects(rng, codes, sd):
    """Each row's, for groups with these codes."""
    return sd * rng.normal(size=codes.max() + 1)[codes]


def probabilities(model, eta, link="logit"):
    """(n, J), from the public equations' predictors (n, J − 1), as the textbooks define them."""
    ones = np.ones((len(eta), 1))
    if model is mvglm.Cumulative:
        return np.diff(DISTRIBUTIONS[link].cdf(eta), prepend=0, append=1)
    if model is mvglm.ContinuationRatio:
        stops = DISTRIBUTIONS[link].cdf(eta)
        return np.c_[stops, ones] * np.c_[ones, np.cumprod(1 - stops, axis=1)]
    if model is mvglm.AdjacentCategory:
        eta = np.cumsum(eta[:, ::-1], axis=1)[:, ::-1]
    utilities = np.c_[eta, 0 * ones]
    odds = np.exp(utilities - utilities.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def draw(rng, model, eta, link="logit"):
    """Categories 1, 2, ..."""
    p = probabilities(model, np.asarray(eta), link)
    return 1 + (rng.uniform(size=(len(p), 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1)


def grouped(rng, n_groups, size, model=mvglm.Cumulative, slope=0.0, link="logit", **sds):
    """``x`` has this slope. The keywords are standard deviations: ``id``, ``room``, ``item``, and
    ``week`` for a random slope. Each of a nominal model's three categories has its own effects.
    """
    frame = layout(rng, n_groups, size, 3 if "room" in sds else 1)

    def shift():
        parts = [effects(rng, frame["id"], sds.get("week", 0)) * frame["week"]]
        parts += [effects(rng, frame[name], sd) for name, sd in sds.items() if name != "week"]
        return np.array(sum(parts))[:, None]

    if model is mvglm.BaselineCategory:
        eta = np.hstack([shift(), shift()]) - shift()
    else:
        eta = (CUTS if model is mvglm.Cumulative else CUTS / 3) + shift()
    return frame.assign(y=draw(rng, model, eta + slope * frame[["x"]].to_numpy(), link))
