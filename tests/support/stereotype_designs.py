"""Samples from a true stereotype model, for the levels of its tests and intervals."""

from contextlib import suppress

import numpy as np
import pandas as pd

from mvglm import AdjacentCategory, ModelError, Stereotype

FORMULA = "y ~ x + z + null"
EVEN, TIED = (1, 2 / 3, 1 / 3, 0), (1, 0.5, 0.5, 0)


def sample(rng, n, effect, scores=EVEN, clusters=0):
    """x has the slope ``effect``, z half of it, and null none. A cluster repeats its subjects."""
    distinct = n // 2 if clusters else n
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=distinct),
            "z": rng.integers(2, size=distinct),
            "null": rng.normal(size=distinct),
            "id": np.arange(distinct) % (clusters or n),
            "w": rng.uniform(0.3, 3, distinct),
        }
    )
    utilities = np.outer(effect * (frame["x"] + frame["z"] / 2), scores)
    frame["y"] = (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)
    return pd.concat([frame] * (n // distinct), ignore_index=True)


def _adjacent(fit, frame):
    return fit.compare_lr_test(AdjacentCategory.from_formula(FORMULA, frame).fit()).pvalue


# Each gives the p-value of a true hypothesis. That of a t test stands for its interval.
TESTS = {
    "test_against_null": lambda fit, frame, design: fit.test_against_null().pvalue,
    "test_terms": lambda fit, frame, design: fit.test_terms("null").pvalue,
    "test_against_baseline": lambda fit, frame, design: fit.test_against_baseline().pvalue,
    "adjacent": lambda fit, frame, design: _adjacent(fit, frame),
    "test_merge": lambda fit, frame, design: fit.test_merge(1, 2).pvalue,
    "test_lipsitz": lambda fit, frame, design: fit.test_lipsitz().pvalue,
    "test_hosmer_lemeshow": lambda fit, frame, design: fit.test_hosmer_lemeshow().pvalue,
    "null slope": lambda fit, frame, design: fit.pvalues["null"],
    "slope": lambda fit, frame, design: fit.t_test({"x": design["effect"]})["pvalue"].iloc[0],
    "score": lambda fit, frame, design: fit.t_test({"1 ~ phi": design.get("scores", EVEN)[1]})[
        "pvalue"
    ].iloc[0],
}


def pvalues(runs, rng, weights=None, tests=TESTS, **design):
    """A row for each sample, and a column for each test that applies. A refusal is NaN."""
    skipped = {"adjacent" if design.get("scores") == TIED else "test_merge"}
    skipped |= {"test_against_null"} if design["effect"] else set()
    found = pd.DataFrame(np.nan, range(runs), [name for name in tests if name not in skipped])
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "id"}} if "clusters" in design else {}
    for run in range(runs):
        frame = sample(rng, **design)
        fit = Stereotype.from_formula(FORMULA, frame, weights=weights).fit(**options)
        for name in found:
            with suppress(ModelError):
                found.loc[run, name] = TESTS[name](fit, frame, design)
    return found
