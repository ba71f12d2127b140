"""Seeded simulations with known truth: intervals cover, and tests keep their size."""

import numpy as np
import pandas as pd
import pytest
import textbook
from simulated import assert_rate, every_family

from mvglm import BaselineCategory, Cumulative

RUNS = 120
GROUPS = pd.CategoricalDtype(["a", "b"])
RNG = np.random.default_rng(0)
DESIGN = pd.DataFrame({"x": RNG.normal(size=1500), "g": RNG.choice(["a", "b"], 1500)})


def truth(family):
    if family is BaselineCategory:
        values = {"Intercept": (0.2, 0.4), "g[T.b]": (-0.5, 0.3), "x": (0.8, 0.3)}
        return {f"{j} ~ {name}": pair[j] for j in (0, 1) for name, pair in values.items()}
    return {"0 ~ Intercept": -0.6, "1 ~ Intercept": 0.6, "g[T.b]": -0.5, "x": 0.8}


def true_probabilities(family, frame):
    eta = textbook.predictors(truth(family), [0, 1], "g + x", frame.astype({"g": GROUPS}))
    return textbook.probabilities(family, eta)


def fits(family, p, frame=DESIGN, runs=RUNS):
    rng = np.random.default_rng(1)
    for _ in range(runs):
        y = rng.multinomial(1, p).argmax(axis=1)
        yield family.from_formula("y ~ g + x", frame.assign(y=y)).fit()


@every_family
def test_intervals_cover(family):
    def p(frame):
        return true_probabilities(family, frame)

    point = pd.DataFrame({"x": [1.0], "g": ["b"]})
    step = p(DESIGN.assign(g="b")) - p(DESIGN.assign(g="a"))
    slope = (p(DESIGN.eval("x = x + 1e-5")) - p(DESIGN.eval("x = x - 1e-5"))) / 2e-5
    true = np.r_[list(truth(family).values()), p(point)[0], step.mean(axis=0), slope.mean(axis=0)]
    covered = []
    for fit in fits(family, p(DESIGN)):
        frames = fit.tidy(), fit.get_prediction(point).summary_frame()
        limits = pd.concat([*frames, fit.get_margeff().summary_frame()])
        covered.append((limits["lower"].to_numpy() < true) & (true < limits["upper"].to_numpy()))
    assert_rate(covered, 0.95)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


@every_family
def test_checks_of_fit_keep_their_size(family):
    pvalues = []
    for fit in fits(family, true_probabilities(family, DESIGN)):
        tests = [fit.test_hosmer_lemeshow(), fit.test_lipsitz()]
        if family is not BaselineCategory:
            tests += [fit.test_parallel(), fit.test_parallel("brant")]
        pvalues.append([test.pvalue for test in tests])
    assert_rate(np.array(pvalues) < 0.05, 0.05)
    assert_rate(np.array(pvalues) < 0.5, 0.5)


def test_the_bootstrap_keeps_its_size_on_a_sparse_table():
    frame = DESIGN[:60].round({"x": 1})
    sample = fits(Cumulative, true_probabilities(Cumulative, frame), frame, runs=80)
    pvalues = np.array(
        [fit.gof(simulate=19, rng=i).x2_simulated_pvalue for i, fit in enumerate(sample)]
    )
    assert_rate(pvalues <= 0.05, 0.05)
    assert_rate(pvalues <= 0.5, 0.5)


def test_checks_of_fit_find_a_missing_square():
    bent = DESIGN.eval("x = 1.5 * x + 1.5 * (x**2 - 1)")
    [fit] = fits(Cumulative, true_probabilities(Cumulative, bent), runs=1)
    assert fit.test_lipsitz().pvalue < 0.001
    assert fit.test_hosmer_lemeshow().pvalue < 0.001
