"""A simulated panel of choices with the shape of the well-known electricity-supplier survey."""

import numpy as np
import pandas as pd

# Price, contract length, a local and a well-known supplier, time-of-day and seasonal rates.
ATTRIBUTES = ["pf", "cl", "loc", "wk", "tod", "seas"]
_MEANS = [-1.0, -0.2, 2.4, 1.7, -9.7, -9.9]
_DEVIATIONS = [0.2, 0.4, 1.9, 1.3, 2.5, 1.6]


def suppliers(people: int = 361, sets: int = 12, seed: int = 0) -> pd.DataFrame:
    """Long data: ``person case alt chosen`` and `ATTRIBUTES`, with independent normal tastes.

    Each set offers four suppliers. One with time-of-day or seasonal rates has no fixed price.
    """
    rng = np.random.default_rng([6, seed])
    shape = (people, sets, 4)
    tariff, firm = rng.integers(4, size=shape), rng.integers(3, size=shape)
    price, contract = np.array([7, 9, 0, 0])[tariff], rng.choice([0, 1, 5], shape)
    x = np.stack([price, contract, firm == 1, firm == 2, tariff == 2, tariff == 3], axis=-1)
    tastes = rng.normal(_MEANS, _DEVIATIONS, (people, len(ATTRIBUTES)))
    utility = np.einsum("ntak,nk->nta", x, tastes) + rng.gumbel(size=shape)
    chosen = utility == utility.max(axis=2, keepdims=True)
    person, turn, alt = np.indices(shape).reshape(3, -1)
    frame = pd.DataFrame({"person": person, "case": person * sets + turn, "alt": alt + 1})
    frame["chosen"] = chosen.ravel().astype(int)
    return frame.join(pd.DataFrame(x.reshape(-1, len(ATTRIBUTES)), columns=ATTRIBUTES))
