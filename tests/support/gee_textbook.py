"""GEE as the paper writes it, a group and a pair at a time, with no code of the package."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import statsmodels.api as sm
import textbook
from scipy import optimize


def pair_tables(frame, size, by_visit):
    """By pair of visits; or one table of every two rows in both orders."""
    tables = {}
    for _, rows in frame.sort_values("visit").groupby("id"):
        for a, b in (combinations if by_visit else permutations)(rows.itertuples(), 2):
            key = (a.visit, b.visit) if by_visit else None
            tables.setdefault(key, np.zeros((size, size)))[a.y, b.y] += 1
    return tables


def poisson(tables, interaction, fixed=False):
    """The loglinear model with row and column effects for each table."""
    size = len(interaction)
    margins = np.hstack([np.repeat(np.eye(size), size, 0), np.tile(np.eye(size), (size, 1))[:, 1:]])
    x, own = np.kron(np.eye(len(tables)), margins), np.tile(interaction.ravel(), len(tables))
    design = {"exog": x, "offset": own} if fixed else {"exog": np.c_[x, own]}
    return sm.GLM(np.ravel(tables), family=sm.families.Poisson(), **design).fit(tol=1e-12)


def interactions(frame, size, association, ordinal, by_visit):
    """A function from two visits to the (J, J) logarithms that carry their odds ratios."""
    tables = pair_tables(frame, size, by_visit)
    every = list(tables.values())
    pattern = np.outer(range(size), range(size)) if ordinal else np.eye(size)
    if association == "category.exch":
        each = {key: poisson([one], pattern).params[-1] * pattern for key, one in tables.items()}
        return lambda s, t: each[min(s, t), max(s, t)]
    common = 0 * pattern
    if association == "uniform":
        common = poisson(every, pattern).params[-1] * pattern
    elif association == "time.exch":

        def scored(free):
            return np.outer(np.append(0, free), np.append(0, free))

        def misfit(free):
            return poisson(every, scored(free), fixed=True).resid_deviance

        start = np.arange(1, size) / 2
        common = scored(optimize.least_squares(misfit, start, ftol=1e-13, xtol=1e-13).x)
    return lambda s, t: common


def joint(interaction, rows, columns):
    table = np.exp(interaction)
    while np.abs(table.sum(axis=1) / rows - 1).max() > 1e-13:
        table = table * (rows / table.sum(axis=1))[:, None]
        table = table * columns / table.sum(axis=0)
    return table


def by_group(frame, probabilities, params, interaction):
    """Each group's D′V⁻¹(y − π) and D′V⁻¹D, without the last category."""
    p = probabilities(params)
    gradients = textbook.jacobian(lambda at: probabilities(pd.Series(at, params.index)), params)
    residuals, visits = np.eye(p.shape[1])[frame["y"]] - p, frame["visit"].to_numpy()

    def covariance(s, t):
        both = np.diag(p[s]) if s == t else joint(interaction(visits[s], visits[t]), p[s], p[t])
        return (both - np.outer(p[s], p[t]))[:-1, :-1]

    scores, informations = [], []
    for rows in frame.groupby("id").indices.values():
        d = gradients[rows, :-1].reshape(-1, len(params))
        weighted = np.linalg.solve(np.block([[covariance(s, t) for t in rows] for s in rows]), d)
        scores.append(weighted.T @ residuals[rows, :-1].ravel())
        informations.append(weighted.T @ d)
    return np.array(scores), np.array(informations)
