"""Simulated panels with the shapes of two well-known surveys: of electricity and of cameras."""

import numpy as np
import pandas as pd

# Price, contract length, a local and a well-known supplier, time-of-day and seasonal rates.
ATTRIBUTES = ["pf", "cl", "loc", "wk", "tod", "seas"]
_MEANS = [-1.0, -0.2, 2.4, 1.7, -9.7, -9.9]
_DEVIATIONS = [0.2, 0.4, 1.9, 1.3, 2.5, 1.6]
BRANDS = ["brand1", "brand2", "brand3", "brand4"]
FEATURES = ["pixels", "zoom", "video", "swivel", "wifi"]


def suppliers(
    people: int = 361, sets: int = 12, seed: int = 0, skewed: bool = False
) -> pd.DataFrame:
    """Long data: ``person case alt chosen`` and `ATTRIBUTES`, with independent normal tastes.

    Each set offers four suppliers. One with time-of-day or seasonal rates has no fixed price.
    If ``skewed``, the three costs' coefficients are lognormal instead, and strongly correlated.
    """
    rng = np.random.default_rng([6, seed])
    shape = (people, sets, 4)
    tariff, firm = rng.integers(4, size=shape), rng.integers(3, size=shape)
    price, contract = np.array([7, 9, 0, 0])[tariff], rng.choice([0, 1, 5], shape)
    x = np.stack([price, contract, firm == 1, firm == 2, tariff == 2, tariff == 3], axis=-1)
    tastes = rng.normal(_MEANS, _DEVIATIONS, (people, len(ATTRIBUTES)))
    if skewed:
        logs = rng.normal(0, 0.8, (people, 1)) + rng.normal(0, 0.2, (people, 3))
        tastes[:, [0, 4, 5]] = np.take(_MEANS, [0, 4, 5]) * np.exp(logs)
    return _chosen(x, tastes, ATTRIBUTES, rng)


def cameras(people: int = 332, sets: int = 16, seed: int = 0) -> pd.DataFrame:
    """Long data: ``person case alt chosen``, `BRANDS`, `FEATURES` and ``price``.

    Each set offers four cameras and none. People differ widely in how much they want any camera
    at all, which correlates the brands strongly, and in their lognormal dislike of price.
    """
    rng = np.random.default_rng([7, seed])
    shape = (people, sets, 4)
    brand = rng.permuted(np.broadcast_to(np.arange(4), shape), axis=2)
    price = rng.choice([0.8, 1.3, 1.8, 2.3, 2.8], (*shape, 1))
    x = np.concatenate([np.eye(4)[brand], rng.integers(2, size=(*shape, 5)), price], axis=-1)
    x = np.pad(x, ((0, 0), (0, 0), (0, 1), (0, 0)))
    keenness, care = rng.standard_normal((2, people, 1))
    brands = 2 + 6 * keenness + 1.2 * rng.standard_normal((people, 4))
    features = 1.2 + 0.8 * care + 1.2 * rng.standard_normal((people, 5))
    cost = -np.exp(1 + 0.3 * keenness + 0.8 * rng.standard_normal((people, 1)))
    return _chosen(x, np.hstack([brands, features, cost]), [*BRANDS, *FEATURES, "price"], rng)


def _chosen(
    x: np.ndarray, tastes: np.ndarray, names: list[str], rng: np.random.Generator
) -> pd.DataFrame:
    """The choices among x (people, sets, alternatives, columns), as long data."""
    shape = x.shape[:3]
    utility = np.einsum("ntak,nk->nta", x, tastes) + rng.gumbel(size=shape)
    chosen = utility == utility.max(axis=2, keepdims=True)
    person, turn, alt = np.indices(shape).reshape(3, -1)
    frame = pd.DataFrame({"person": person, "case": person * shape[1] + turn, "alt": alt + 1})
    frame["chosen"] = chosen.ravel().astype(int)
    return frame.join(pd.DataFrame(x.reshape(-1, len(names)), columns=names))
