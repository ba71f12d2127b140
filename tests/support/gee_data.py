"""Repeated responses whose marginal models are known."""

import numpy as np
import pandas as pd
from scipy import special

THRESHOLDS = np.array([-1.0, 0.1, 1.2])
INTERCEPTS = np.array([0.3, -0.2, 0.0])


def repeated(rng, n_groups, size=4, nominal=False, effect=0.0, correlation=0.5, missed=0.0):
    """A normal copula joins a group's errors, so each response follows its logit model exactly.

    ``arm`` is a group's, and ``null`` and ``x`` vary within it. Only ``x`` has the ``effect``: as
    the slope of the cumulative model, or of the first category against the last.
    """
    group, visit = np.divmod(np.arange(n_groups * size), size)
    x, null = rng.normal(size=(2, len(group)))
    shared, own = rng.normal(size=(n_groups, 3))[group], rng.normal(size=(len(group), 3))
    uniform = special.ndtr(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
    if nominal:
        y = (INTERCEPTS + np.outer(x, [effect, 0, 0]) - np.log(-np.log(uniform))).argmax(axis=1)
    else:
        y = np.digitize(special.logit(uniform[:, 0]) - effect * x, THRESHOLDS)
    frame = pd.DataFrame({"id": group, "visit": visit, "arm": group % 2, "x": x, "null": null})
    return frame.assign(y=y)[(rng.uniform(size=len(group)) >= missed) | (visit == 0)]
