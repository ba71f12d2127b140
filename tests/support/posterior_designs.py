"""Small and sparse samples from fixed parameters, for the coverage of credible intervals."""

from functools import partial

import choices
import numpy as np
import pandas as pd
import probit_data
from margin_designs import missed
from posteriors import short
from scipy import special

import mvglm


def _missed(fit, truth, margins, true_margins):
    ends = fit.conf_int().set_axis(["lower", "upper"], axis=1)
    own = truth.index[truth.index.str.contains("chol|lambda")]
    slopes = truth.index.difference(own)
    found = {"Coefficients": missed(ends.loc[slopes], truth[slopes].to_numpy())}
    found["Margins"] = missed(margins.summary_frame(), np.ravel(true_margins))
    if len(own):
        found["λ or Cholesky factor"] = missed(ends.loc[own], truth[own].to_numpy())
    return found | {"Diverged": fit.divergences / len(fit.draws)}


def _regression(family, n, intercepts, rng):
    """One covariate, and a factor whose third level has a tenth of the subjects."""
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": np.digitize(np.arange(n) / n, [0.5, 0.9])})
    slopes = np.array([[0.8, 0.5, -0.7], [-0.4, 0.0, 1.0], [0.3, -0.6, 0.0]])
    slopes = slopes[:1] if family is mvglm.Cumulative else slopes
    columns = ["x", "C(g)[T.1]", "C(g)[T.2]"]

    def true(g):
        eta = intercepts + np.c_[frame["x"], np.eye(3)[g, 1:]] @ slopes.T
        if family is mvglm.Cumulative:
            return np.diff(special.expit(eta), prepend=0, append=1)
        return special.softmax(np.c_[eta, np.zeros(n)], axis=1)

    frame["y"] = rng.multinomial(1, true(frame["g"])).argmax(axis=1)
    if frame["y"].nunique() < 4:
        return {}
    fit = short(family.from_formula("y ~ x + C(g)", frame), 1000, rng=rng)
    truth = {f"{j} ~ Intercept": value for j, value in enumerate(intercepts)}
    for j, row in enumerate(slopes):
        truth |= {
            c if len(slopes) == 1 else f"{j} ~ {c}": b for c, b in zip(columns, row, strict=True)
        }
    averages = [true(np.full(n, level)).mean(axis=0) for level in range(3)]
    return _missed(fit, pd.Series(truth), fit.margins("g"), averages)


def _nested(rng):
    frame, truth = choices.market("nested", 200, rng.integers(2**31)), choices.truth("nested")
    fit = short(choices.model_of("nested", frame), 1000, rng=rng)
    return _missed(fit, truth, fit.margins(), choices.probabilities("nested", truth, frame).mean(0))


def _probit(rng):
    frame, truth = probit_data.choices(200, 3, rng.integers(2**31)), probit_data.true_parameters(3)
    fit = short(probit_data.probit(frame), 1000, rng=rng)
    x, w = (frame[name].to_numpy().reshape(-1, 3) for name in "xw")
    errors = rng.multivariate_normal(np.zeros(3), probit_data.error_covariance(3), (2000, 200))
    best = (0.05 * np.arange(3) + x - 0.5 * w + errors).argmax(axis=2)
    return _missed(fit, truth, fit.margins(), np.bincount(best.ravel()) / best.size)


DESIGNS = {
    "Cumulative, 40 subjects": partial(_regression, mvglm.Cumulative, 40, np.array([-1, 0.2, 1.3])),
    "Baseline, 60 subjects, empty cells": partial(
        _regression, mvglm.BaselineCategory, 60, np.array([0.5, -0.5, -1.5])
    ),
    "Baseline, 400 subjects": partial(
        _regression, mvglm.BaselineCategory, 400, np.array([0.5, -0.5, -1.5])
    ),
    "Nested logit, 200 sets": _nested,
    "Free probit, 200 sets of 3": _probit,
}


def errors(design, runs, rng):
    """The share of each kind of 95% interval that misses, under the default prior."""
    return pd.DataFrame([DESIGNS[design](rng) for _ in range(runs)]).mean()
