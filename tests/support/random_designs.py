"""Grouped samples in which the tested hypotheses about a random-effects model are true."""

import numpy as np
import pandas as pd
from grouped import grouped

from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative

FIXED = "y ~ arm + week + null"


def _smallest_p(fit, column):
    return fit.pvalues[next(label for label in fit.params.index if label.endswith(column))]


def _of_sd(fit, truth):
    """As a p-value: 0 if the default interval misses."""
    lower, upper = fit.conf_int().filter(like="Intercept | id]", axis=0).iloc[0]
    return float(not (lower > truth or upper < truth))


def tests(fit, truth):
    """``arm`` is between groups, and ``null`` within them."""
    terms = fit.anova(progress=False)["pvalue"]
    contrast = fit.margins("arm", categories=1).contrast().summary_frame()["pvalue"]
    found = {
        "all terms": fit.test_against_null().pvalue,
        "`anova`, between": terms["arm"],
        "`anova`, within": terms["null"],
        "`anova`, week": terms["week"],
        "t, between": _smallest_p(fit, "arm"),
        "t, week": _smallest_p(fit, "week"),
        "contrast": contrast.item(),
        "sd interval": _of_sd(fit, truth),
    }
    if not isinstance(fit.model, BaselineCategory):
        found["`test_parallel`"] = fit.test_parallel(progress=False).pvalue
    return found


def design(model, n_groups, size, random="(1 | id)", **sds):
    def draw(rng):
        frame = grouped(rng, n_groups, size, model, **sds)
        fit = model.from_formula(f"{FIXED} + {random}", frame).fit(progress=False)
        return tests(fit, sds["id"] * (np.sqrt(2) if model is BaselineCategory else 1))

    return draw


def no_variance(n_groups, size, term, random="(1 | id)", **sds):
    def draw(rng):
        frame = grouped(rng, n_groups, size, **sds)
        fit = Cumulative.from_formula(f"y ~ arm + week + {random}", frame).fit(progress=False)
        return {"variance": fit.test_random_effects(progress=False).loc[term, "pvalue"]}

    return draw


SLOPE, NESTED, CROSSED = "(1 + week | id)", "(1 | id) + (1 | room)", "(1 | id) + (1 | item)"
DESIGNS = {
    "Cumulative, 10 groups of 20": design(Cumulative, 10, 20, id=1.0),
    "Cumulative, 10 groups of 6": design(Cumulative, 10, 6, id=1.0),
    "Cumulative, 30 groups of 6": design(Cumulative, 30, 6, id=1.5),
    "Cumulative, 100 groups of 2": design(Cumulative, 100, 2, id=2.0),
    "Adjacent, 10 groups of 20": design(AdjacentCategory, 10, 20, id=0.5),
    "Continuation, 30 groups of 6": design(ContinuationRatio, 30, 6, id=1.0),
    "Baseline, 10 groups of 20": design(BaselineCategory, 10, 20, id=0.8),
    "Baseline, 30 groups of 8": design(BaselineCategory, 30, 8, id=0.8),
    "Slope, 10 groups of 20": design(Cumulative, 10, 20, SLOPE, id=1.0, week=2.0),
    "Slope, 30 groups of 8": design(Cumulative, 30, 8, SLOPE, id=1.0, week=2.0),
    "Slope, 100 groups of 5": design(Cumulative, 100, 5, SLOPE, id=1.0, week=2.0),
    "Nested, 10 groups of 3 × 8": design(Cumulative, 10, 24, NESTED, id=1.0, room=0.7),
    "Crossed, 30 × 10": design(Cumulative, 30, 10, CROSSED, id=1.0, item=0.7),
}
VARIANCES = {
    "Intercept, 10 groups of 20": no_variance(10, 20, "Intercept | id"),
    "Intercept, 30 groups of 6": no_variance(30, 6, "Intercept | id"),
    "Intercept, 100 groups of 2": no_variance(100, 2, "Intercept | id"),
    "A slope, 30 groups of 8": no_variance(30, 8, "week | id", SLOPE, id=1.0),
    "Rooms, 10 groups of 3 × 8": no_variance(10, 24, "Intercept | room", NESTED, id=1.0, room=0.0),
}


def pvalues(draw, runs, rng):
    """A row for each sample, and a column for each test."""
    return pd.DataFrame([draw(rng) for _ in range(runs)])
