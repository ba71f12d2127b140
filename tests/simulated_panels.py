"""Panels of choices by people with known tastes. Nothing here uses mvglm."""

import numpy as np
import pandas as pd


def coefficient(kind, location, spread, rng, size):
    """Draws of one random coefficient, from NumPy's own distributions."""
    if kind == "uniform":
        return rng.uniform(location - spread, location + spread, size)
    if kind == "triangular":
        return rng.triangular(location - spread, location, location + spread, size)
    if kind == "normal":
        return rng.normal(location, spread, size)
    return rng.lognormal(location, spread, size) * (1 if kind == "lognormal" else -1)


def panel_of(tastes, sets, rng, alternatives=3, ragged=False):
    """Long data with columns x0, x1, ... for the people whose coefficients are the rows."""
    people, columns = tastes.shape
    x = rng.standard_normal((people, sets, alternatives, columns))
    offered = np.ones(x.shape[:3], dtype=bool)
    if ragged:
        offered[:, :, 2:] = rng.uniform(size=offered[:, :, 2:].shape) < 0.7
        offered &= (np.arange(sets) <= rng.integers(sets, size=(people, 1)))[..., None]
    utility = np.einsum("ntak,nk->nta", x, tastes) + rng.gumbel(size=offered.shape)
    best = np.where(offered, utility, -np.inf).argmax(axis=2)
    person, turn, alt = np.nonzero(offered)
    frame = {"person": person, "case": person * sets + turn, "alt": np.array(list("abcdefgh"))[alt]}
    frame["chosen"] = (alt == best[person, turn]).astype(int)
    return pd.DataFrame(frame | {f"x{j}": x[offered][:, j] for j in range(columns)})


def panel(terms, people, sets, seed=0, **shape):
    """Each of ``terms`` is a fixed coefficient, or (distribution, location, spread)."""
    rng = np.random.default_rng(seed)
    tastes = [
        np.full(people, term) if np.isscalar(term) else coefficient(*term, rng, people)
        for term in terms
    ]
    return panel_of(np.column_stack(tastes), sets, rng, **shape)
