"""The cross-nested logit as the textbooks write it, and choices drawn from it."""

import numpy as np
import pandas as pd

import mvglm

NESTS = {"left": ["a", "b"], "right": ["b", "c"], "alone": ["d"]}
SLOPES = {"a ~ Intercept": 0.2, "b ~ Intercept": 0.5, "c ~ Intercept": -0.1, "x": 1.0, "w": -0.5}
TRUTH = SLOPES | {"left ~ lambda": 0.4, "right ~ lambda": 0.5, "left ~ alpha[b]": 0.4}
LOGIT = TRUTH | {"left ~ lambda": 1.0, "right ~ lambda": 1.0}

# An alternative in three nests, one of them its own, and two that share two nests.
WEB = {"p": ["a", "b", "c"], "q": ["b", "c", "d"], "own": ["b"]}
WEB_TRUTH = SLOPES | {"p ~ lambda": 0.4, "q ~ lambda": 0.6, "p ~ alpha[b]": 0.4}
WEB_TRUTH |= {"q ~ alpha[b]": 0.35, "p ~ alpha[c]": 0.6}


def generating_function(params, nests, y):
    """G(y), for y = exp(V) by case and alternative."""
    total, left = 0.0, dict.fromkeys("abcd", 1.0)
    for nest, members in nests.items():
        dissimilarity, inner = params.get(f"{nest} ~ lambda", params.get("lambda", 1.0)), 0.0
        for label in members:
            share = params.get(f"{nest} ~ alpha[{label}]", left[label])
            left[label] -= share
            inner = inner + (share * y[:, "abcd".index(label)]) ** (1 / dissimilarity)
        total = total + inner**dissimilarity
    return total


def exp_utilities(params, frame):
    """Cases by alternatives; 0 where one is not offered."""
    cases, rows = np.unique(frame["case"], return_inverse=True)
    y, columns = (
        np.zeros((len(cases), 4)),
        np.searchsorted(list("abcd"), frame["alt"].to_numpy(str)),
    )
    y[rows, columns] = np.exp(params["x"] * frame["x"] + params["w"] * frame["w"])
    return y * np.exp([params.get(f"{label} ~ Intercept", 0.0) for label in "abcd"])


def probabilities(params, nests, frame):
    """P(j) = ∂ log G / ∂V_j, by a complex step."""
    y = exp_utilities(params, frame)
    steps = [generating_function(params, nests, y * (1 + 1e-20j * unit)) for unit in np.eye(4)]
    return np.log(steps).imag.T / 1e-20


def market(n, seed=0, params=TRUTH, nests=NESTS, offered=0.9):
    """Long data, in which each alternative is in a set with the probability ``offered``."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"case": np.arange(n).repeat(4), "alt": list("abcd") * n})
    frame = frame.assign(x=rng.normal(size=4 * n), w=rng.normal(size=4 * n))
    present = rng.random((n, 4)) < offered
    present[np.arange(n), rng.integers(4, size=n)] = True
    frame = frame[present.ravel()].reset_index(drop=True)
    p = probabilities(params, nests, frame)
    picked = (p.cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)
    return frame.assign(y=(picked[:, None] == np.arange(4))[present].astype(int))


def model_of(frame, nests=NESTS, formula="y ~ x + w", family=mvglm.CrossNestedLogit, **options):
    nests = {} if nests is None else {"nests": nests}
    return family.from_formula(formula, frame, case="case", alt="alt", **nests, **options)
