"""Repeated responses in which the hypotheses that GEE tests are true."""

import numpy as np
import pandas as pd
from gee_data import repeated

from mvglm import BaselineCategory, Cumulative, ModelError


def t_test(term):
    """That of the term's first coefficient."""
    return lambda fit: fit.pvalues[fit.params.index.str.endswith(term)].iloc[0]


TESTS = {
    "test_against_null": lambda fit: fit.test_against_null().pvalue,
    "anova, between": lambda fit: fit.anova().loc["arm", "pvalue"],
    "anova, within": lambda fit: fit.anova().loc["null", "pvalue"],
    "pvalues, between": t_test("arm"),
    "pvalues, within": t_test("null"),
    "test_parallel": lambda fit: fit.test_parallel().pvalue,
}


def visits(family, n_groups, effect=0.0):
    """Four visits, of which each but the first is missed by 15%."""
    nominal = family is BaselineCategory
    formula = "y ~ arm + null + x" if effect else "y ~ arm + null"

    def draw(rng):
        frame = repeated(rng, n_groups, 4, nominal, effect, missed=0.15)
        return family.from_formula(formula, frame).fit_gee("id", "visit")

    return draw, list(TESTS)[bool(effect) : -1 if nominal else None]


def clusters(family, n_groups, size):
    nominal = family is BaselineCategory

    def draw(rng):
        frame = repeated(rng, n_groups, size, nominal, correlation=0.3)
        return family.from_formula("y ~ arm + null", frame).fit_gee("id")

    return draw, list(TESTS)[: -1 if nominal else None]


DESIGNS = {
    "Cumulative, 10 subjects": visits(Cumulative, 10),
    "Cumulative, 30 subjects": visits(Cumulative, 30),
    "Cumulative, 100 subjects": visits(Cumulative, 100),
    "Cumulative, 30 subjects, a slope of 1": visits(Cumulative, 30, 1.0),
    "Cumulative, 10 clusters of 20": clusters(Cumulative, 10, 20),
    "Baseline, 10 subjects": visits(BaselineCategory, 10),
    "Baseline, 30 subjects": visits(BaselineCategory, 30),
    "Baseline, 100 subjects": visits(BaselineCategory, 100),
    "Baseline, 10 clusters of 20": clusters(BaselineCategory, 10, 20),
}


def pvalues(design, runs, rng):
    """A row for each sample, and a column for each test. A sample that is refused has NaN."""
    draw, names = DESIGNS[design]
    found = pd.DataFrame(np.nan, range(runs), names)
    for run in range(runs):
        try:
            fit = draw(rng)
        except ModelError:  # an infinite odds ratio
            continue
        found.loc[run] = [TESTS[name](fit) for name in names]
    return found
