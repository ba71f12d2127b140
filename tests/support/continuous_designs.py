"""Skewed measurements whose slopes, means, quantiles and probabilities are known."""

import numpy as np
import pandas as pd
from scipy import integrate, stats

from mvglm import Cumulative

ERRORS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
PROFILES = pd.DataFrame({"x": 0.5, "arm": [0, 1], "null": "a"})


def measurements(rng, n, link="logit", cluster=1):
    """y = exp((x + arm + error) / 4). Within clusters, the errors' normal scores correlate."""
    ids = np.arange(n) // cluster
    frame = pd.DataFrame({"x": rng.normal(size=n), "arm": ids % 2, "id": ids})
    frame["null"] = rng.permutation(np.resize(list("abcd"), n))
    scores = np.sqrt(0.4) * rng.normal(size=n)[ids] + np.sqrt(0.6) * rng.normal(size=n)
    errors = ERRORS[link].ppf(stats.norm.cdf(scores))
    return frame.assign(y=np.exp((frame["x"] + frame["arm"] + errors) / 4), w=rng.uniform(1, 4, n))


def truths(link):
    """By the options that ask for it, the value at both PROFILES."""
    error, eta = ERRORS[link], (PROFILES["x"] + PROFILES["arm"]).to_numpy()
    mean = integrate.quad(lambda e: np.exp(e / 4) * error.pdf(e), -60, 60, points=[0])[0]
    return {
        "mean": ({"which": "mean"}, np.exp(eta / 4) * mean),
        "median": ({"which": "quantile"}, np.exp((eta + error.ppf(0.5)) / 4)),
        "0.9 quantile": ({"which": "quantile", "q": 0.9}, np.exp((eta + error.ppf(0.9)) / 4)),
        "exceedance": ({"which": "exceedance", "y": 1.25}, error.sf(4 * np.log(1.25) - eta)),
    }


def _misses(frame, truth):
    return not frame["lower"].iloc[0] <= truth <= frame["upper"].iloc[0]


def errors_of(fit, known, contrasts):
    """Which 95% intervals miss the truth, and whether the default test rejects a true null."""
    found = {
        "slope": _misses(fit.tidy().set_index("term").loc[["x"]], -1),
        "test of 3 df": fit.test_terms("null").pvalue < 0.05,
    }
    for name, (options, truth) in known.items():
        found[name] = _misses(fit.get_prediction(PROFILES, **options).summary_frame(), truth[0])
        if contrasts:
            margins = fit.margins(PROFILES, **options)
            found[f"{name}, margin"] = _misses(margins.summary_frame(), truth[0])
            difference = margins.contrast("arm").summary_frame()
            found[f"{name}, difference"] = _misses(difference, truth[1] - truth[0])
    return found


CLUSTERS = {"cov_type": "cluster", "cov_kwds": {"groups": "id"}}
# The sample, and the options of the model and of the fit.
DESIGNS = {
    "logit, n = 30": ((30, "logit"), {}, {}),
    "logit, n = 200": ((200, "logit"), {}, {}),
    "probit, n = 30": ((30, "probit"), {}, {}),
    "cloglog, n = 200": ((200, "cloglog"), {}, {}),
    "sampling weights, n = 200": ((200, "logit"), {"weights": "w"}, {}),
    "40 clusters of 5": ((200, "logit", 5), {}, CLUSTERS),
}


def misses(design, runs, rng, contrasts=True):
    """A row for each sample without separation, and a column for each interval or test."""
    sample, of_model, of_fit = DESIGNS[design]
    known, found = truths(link := sample[1]), []
    for _ in range(runs):
        frame = measurements(rng, *sample)
        model = Cumulative.from_formula(
            "y ~ x + arm + null", frame, link=link, continuous=True, **of_model
        )
        if (fit := model.fit(**of_fit)).separation is None:
            found.append(errors_of(fit, known, contrasts))
    return pd.DataFrame(found)
