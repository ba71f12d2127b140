"""The draws follow the stated posterior: by importance sampling, and by calibration."""

import numpy as np
import pandas as pd
import patsy
import probit_data
import pytest
import textbook
from choices import LONG
from posteriors import PEOPLE, assert_posterior, regression_probabilities, short
from scipy import special, stats
from simulated import LEVELS

import mvglm
from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative

FEW = PEOPLE[:30].assign(far=lambda d: d["z"] + 1.5)
REGRESSIONS = {
    "baseline": (BaselineCategory, {}),
    "adjacent, offset": (AdjacentCategory, {"offset": "z"}),
    "continuation": (ContinuationRatio, {"link": "cloglog"}),
    "cumulative": (Cumulative, {}),
    "curves that could cross": (Cumulative, {"nonparallel": True}),
    "scale": (Cumulative, {"scale": "~ far"}),
}


def normal_prior(points, sd):
    return -((points / sd) ** 2).sum(axis=1).to_numpy() / 2


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_regression(name):
    family, options = REGRESSIONS[name]
    fit = family.from_formula("y ~ x", FEW, **options).fit_bayes(prior_sd=1.0)
    x, y = patsy.dmatrix("x", FEW, return_type="dataframe"), FEW["y"].cat.codes
    more = {
        "link": options.get("link", "logit"),
        "offset": FEW["z"].to_numpy() if "offset" in options else 0.0,
        "scale": FEW["far"] if "scale" in options else None,
    }

    def log_posterior(points):
        p = regression_probabilities(family, points, LEVELS[:-1], x, **more)
        inside = (p >= 0).all(axis=(1, 2))
        return np.log(p[:, range(len(y)), y] * inside[:, None]).sum(1) + normal_prior(points, 1.0)

    assert_posterior(fit.draws, log_posterior)
    assert min(fit.ess) >= 2000
    assert max(fit.rhat) <= 1.01


def test_equidistant_thresholds():
    fit = Cumulative.from_formula("y ~ x", FEW, thresholds="equidistant").fit_bayes(prior_sd=1.0)
    first, middle, last = (f"{level} ~ Intercept" for level in LEVELS[:-1])
    np.testing.assert_allclose(2 * fit.draws[middle], fit.draws[first] + fit.draws[last], atol=1e-9)
    x, y = patsy.dmatrix("x", FEW, return_type="dataframe"), FEW["y"].cat.codes

    def log_posterior(points):
        points = points.assign(**{middle: (points[first] + points[last]) / 2})
        p = regression_probabilities(Cumulative, points, LEVELS[:-1], x)
        return np.log(p[:, range(len(y)), y]).sum(axis=1) + normal_prior(points, 1.0)

    assert_posterior(fit.draws.drop(columns=middle), log_posterior)


def bivariate(h, k, rho):
    """P(X ≤ h, Y ≤ k), by Owen's T."""
    spread = np.sqrt(1 - rho**2)
    wedges = (special.owens_t(a, (b - rho * a) / (a * spread)) for a, b in ((h, k), (k, h)))
    return (special.ndtr(h) + special.ndtr(k)) / 2 - sum(wedges) - (h * k < 0) / 2


def probit_log_likelihood(v, covariance, y):
    """For utilities (draws, n, 3), and the errors' covariance (draws, 3, 3)."""
    total = 0.0
    for j in range(3):
        rivals = np.delete(np.eye(3), j, axis=0) - np.eye(3)[j]
        among = rivals @ covariance @ rivals.T
        sd = np.sqrt(among.diagonal(0, 1, 2))
        h = -v[:, y == j] @ rivals.T / sd[:, None]
        rho = (among[:, 0, 1] / sd.prod(axis=1))[:, None]
        total += np.log(bivariate(h[..., 0], h[..., 1], rho)).sum(axis=1)
    return total


def test_the_multinomial_probit():
    frame = FEW.assign(y=FEW["y"].cat.codes.clip(upper=2))
    fit = mvglm.MultinomialProbit.from_formula("y ~ x", frame).fit_bayes(prior_sd=2.0)

    def log_posterior(points):
        a, b = (points[[f"{j} ~ {c}" for j in (0, 1)]].to_numpy() for c in ("Intercept", "x"))
        v = np.pad(a[:, None] + b[:, None] * frame[["x"]].to_numpy(), ((0, 0), (0, 0), (0, 1)))
        return probit_log_likelihood(v, np.eye(3)[None], frame["y"]) + normal_prior(points, 2.0)

    assert_posterior(fit.draws, log_posterior)


TRIPLES = probit_data.choices(40, 3)
X, CHOSEN = (TRIPLES[name].to_numpy().reshape(-1, 3) for name in ("x", "chosen"))
COEFFICIENTS = ["b ~ Intercept", "c ~ Intercept", "x"]


def utilities(points):
    constants = np.c_[np.zeros(len(points)), points[COEFFICIENTS[:2]]]
    return constants[:, None] + np.multiply.outer(points["x"].to_numpy(), X)


@pytest.mark.parametrize("df", [None, 12])
def test_the_probit_with_a_free_covariance(df):
    fit = probit_data.probit(TRIPLES, "chosen ~ x").fit_bayes(prior_sd=2.0, covariance_df=df)
    # Fisher's z and a log variance: the covariance's own entries have tails too heavy for an sd.
    below, last = fit.draws["chol[c,b]"], fit.draws["chol[c,c]"]
    draws = fit.draws[COEFFICIENTS].assign(
        z=np.arcsinh(below / last), log_cc=np.log(below**2 + last**2)
    )
    wishart = stats.invwishart(df or 3, ((df or 3) - 2) * (np.eye(2) + 1))

    def log_posterior(points):
        rho, log_cc = np.tanh(points["z"].to_numpy()), points["log_cc"].to_numpy()
        errors = np.zeros((len(points), 3, 3))
        errors[:, 1, 1], errors[:, 2, 2] = 2.0, np.exp(log_cc)
        errors[:, 1, 2] = errors[:, 2, 1] = rho * np.sqrt(2 * np.exp(log_cc))
        log_jacobian = 1.5 * log_cc + np.log1p(-(rho**2))
        prior = wishart.logpdf(errors[:, 1:, 1:].T) + log_jacobian
        prior += normal_prior(points[COEFFICIENTS], 2.0)
        return probit_log_likelihood(utilities(points), errors, CHOSEN.argmax(axis=1)) + prior

    assert_posterior(draws, log_posterior)


@pytest.mark.parametrize("own_prior", [False, True])
def test_the_nested_logit(own_prior):
    nests = {"ac": ["a", "c"], "b": ["b"]}
    model = mvglm.NestedLogit.from_formula("chosen ~ x", TRIPLES, nests=nests, ref="a", **LONG)
    fit = model.fit_bayes(prior_sd=1.0 if own_prior else dict.fromkeys(COEFFICIENTS, 1.0))
    draws = fit.draws[COEFFICIENTS].assign(log_lambda=np.log(fit.draws["ac ~ lambda"]))

    def log_posterior(points):
        v, log_lambda = utilities(points), points["log_lambda"].to_numpy()
        lam = np.exp(log_lambda)[:, None]
        inclusive = lam * np.logaddexp(v[..., 0] / lam, v[..., 2] / lam)
        within = np.where(
            CHOSEN[:, 1], v[..., 1], ((v * CHOSEN).sum(2) - inclusive) / lam + inclusive
        )
        prior = log_lambda - lam[:, 0] ** 2 / 2 if own_prior else -((log_lambda / 0.75) ** 2) / 2
        llf = (within - np.logaddexp(inclusive, v[..., 1])).sum(axis=1)
        return llf + prior + normal_prior(points[COEFFICIENTS], 1.0)

    assert_posterior(draws, log_posterior)


@pytest.mark.parametrize("family", [BaselineCategory, Cumulative])
def test_simulation_based_calibration(family):
    """The rank of a truth from the prior among its posterior's draws is uniform (Talts et al.)."""
    rng, x, ranks = np.random.default_rng(0), np.linspace(-1.5, 1.5, 15), []
    while len(ranks) < 80:
        intercepts, slopes = rng.normal(0, 1.5, (2, 2))
        truth = np.c_[intercepts, slopes].ravel()
        if family is Cumulative:
            intercepts, slopes = np.sort(intercepts), slopes[:1]
            truth = np.r_[intercepts, slopes]
        p = textbook.probabilities(family, intercepts + np.outer(x, slopes))
        y = rng.multinomial(1, p).argmax(axis=1)
        if len(set(y)) == 3:  # a choice by the data alone leaves the ranks uniform
            model = family.from_formula("y ~ x", pd.DataFrame({"y": y, "x": x}))
            draws = short(model, 160, prior_sd=1.5, rng=rng).draws[::4][:39].to_numpy()
            # The likelihood is the function that shows a wrong dependence best.
            below = sum(model.loglike(draw) < model.loglike(truth) for draw in draws[:19])
            ranks.append([*((draws < truth).sum(axis=0) // 8), below // 4])
    for one in np.transpose(ranks):
        assert stats.chisquare(np.bincount(one, minlength=5)).pvalue > 0.001
