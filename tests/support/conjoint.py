"""A simulated conjoint file: unlabelled products, and a "none of these" row in most sets."""

import numpy as np
import pandas as pd

ATTRIBUTES = ["price", "brand", "size"]
WORTH = {"A": 0.0, "B": 0.6, "C": -0.4}


def conjoint(n=240, seed=0):
    """Two or three products a set. `alt` labels the rows, and `none` marks the opt-out's."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"case": np.repeat(np.arange(n), 4), "alt": np.tile(["x", "y", "z", "none"], n)}
    )
    frame["person"], frame["none"] = frame["case"] // 4, frame["alt"] == "none"
    frame["income"] = rng.uniform(1, 3, n)[frame["person"]]
    frame["price"] = rng.uniform(1, 5, 4 * n).round(2)
    frame["brand"] = rng.choice(list(WORTH), 4 * n)
    frame["size"] = rng.choice([1.0, 2.0, 4.0], 4 * n)
    frame[ATTRIBUTES] = frame[ATTRIBUTES].mask(frame["none"])
    frame = frame[frame["alt"].isin(["x", "y"]) | (rng.uniform(size=4 * n) < 0.8)]
    utility = frame["brand"].map(WORTH) - 0.7 * frame["price"] + 0.3 * frame["size"]
    utility = utility.fillna(-1.0) + rng.gumbel(size=len(frame))
    by_set = utility.groupby(frame["case"])
    frame = frame.assign(chosen=(utility == by_set.transform("max")).astype(int))
    return frame.assign(rank=by_set.rank(ascending=False)).reset_index(drop=True)


def logit(frame, utility):
    """Each row's probability."""
    weight = np.exp(utility)
    return weight / weight.groupby(frame["case"]).transform("sum")
