"""Stratified two-stage samples of a finite population, with informative weights and gaps."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

import mvglm
from mvglm import BaselineCategory, Cumulative, SurveyDesign

FORMULA = "y ~ x + urban + g"  # urban describes the PSU; g has three levels, and no effect
PSUS, PEOPLE = 100, 50  # in each stratum; in each PSU
LINEARIZED = SurveyDesign("w", strata="stratum", psu="psu", fpc="n_psus", single_psu="center")


def _logistic(normal):
    return special.logit(stats.norm.cdf(normal))


@cache
def population(n_strata):
    """Its latent responses have correlation 0.1 within a PSU, and proportional odds."""
    rng, n_psus = np.random.default_rng(15), n_strata * PSUS
    psu = np.repeat(np.arange(n_psus), PEOPLE)

    def clustered(share):
        own = rng.normal(size=len(psu)) * np.sqrt(1 - share)
        return rng.normal(size=n_psus)[psu] * np.sqrt(share) + own

    x, urban = clustered(0.2), rng.integers(2, size=n_psus)[psu]
    y = np.digitize(0.6 * x + 0.4 * urban + _logistic(clustered(0.1)), [-0.6, 0.9])
    g = np.array(list("abc"))[np.digitize(clustered(0.1), [-0.4, 0.4])]
    return pd.DataFrame({"y": y, "x": x, "urban": urban, "g": g, "stratum": psu // PSUS})


def sample(rng, n_strata, n_psus=2, rate=0.4):
    """Within a PSU, the chance of selection depends on the response, and on g with it."""
    people = population(n_strata)
    drawn = np.argsort(rng.random((n_strata, PSUS)))[:, :n_psus] + PSUS * np.c_[:n_strata]
    frame = people.iloc[(drawn.reshape(-1, 1) * PEOPLE + np.arange(PEOPLE)).ravel()]
    frame = frame.assign(psu=np.tile(np.repeat(np.arange(n_psus), PEOPLE), n_strata) + 1)
    top = frame["y"] == 2
    chance = rate * np.where(top, np.where(frame["g"] == "c", 2.0, 1.2), 0.8)
    frame = frame.assign(w=PSUS / n_psus / chance, n_psus=PSUS)
    return frame[rng.random(len(frame)) < chance].reset_index(drop=True)


def with_replicates(frame, rho=0.0):
    """Balanced half-samples of a design with two PSUs in each stratum."""
    signs = linalg.hadamard(2 ** int(frame["stratum"].max() + 1).bit_length())[1:]
    signs = signs[frame["stratum"]] * np.where(frame["psu"] == 1, 1, -1)[:, None]
    weights = frame["w"].to_numpy()[:, None] * (1 + (1 - rho) * signs)
    columns = pd.DataFrame(weights, frame.index).add_prefix("rep")
    method = {"method": "fay", "rho": rho} if rho else {"method": "brr"}
    return frame.join(columns), SurveyDesign("w", replicates=list(columns), **method)


def imputed(rng, frame, m, column="x", others=("urban", "g", "y")):
    """Proper draws from a normal regression on the other columns."""
    known, values = frame[column].notna().to_numpy(), frame[column].to_numpy()
    z = np.c_[np.ones(len(frame)), pd.get_dummies(frame[list(others)].astype(str), drop_first=True)]
    z = z.astype(float)
    b, [squares], *_ = np.linalg.lstsq(z[known], values[known], rcond=None)
    root = np.linalg.cholesky(np.linalg.inv(z[known].T @ z[known]))
    for _ in range(m):
        sd = np.sqrt(squares / rng.chisquare(known.sum() - len(b)))
        draws = z @ (b + sd * root @ rng.normal(size=len(b))) + sd * rng.normal(size=len(z))
        yield frame.assign(**{column: np.where(known, values, draws)})


def _with_gaps(rng, frame):
    return frame.assign(x=frame["x"].mask(rng.random(len(frame)) < 0.2 + 0.15 * frame["y"]))


def _domain(frame):
    return frame["x"] > 0.5


@cache
def census(family, n_strata, domain=False):
    people = population(n_strata)
    fit = family.from_formula(FORMULA, people[_domain(people)] if domain else people).fit()
    return fit.params, fit.margins({"urban": 0}).summary_frame()["estimate"].iloc[0]


def _missed(lower, upper, truth):
    """As a p-value: 0 if the interval misses."""
    return float(lower <= truth <= upper)


def tests(fit, params, margin):
    limits = fit.conf_int()
    x, urban = (next(n for n in params.index if n.endswith(end)) for end in ("x", "urban"))
    found = {
        "Interval, x": _missed(*limits.loc[x], params[x]),
        "Interval, urban": _missed(*limits.loc[urban], params[urban]),
        "Margin": _missed(
            *fit.margins({"urban": 0}).summary_frame()[["lower", "upper"]].iloc[0], margin
        ),
        "`anova`": fit.anova(progress=False).loc["g", "pvalue"],
    }
    if fit.cov_type in ("linearized", "replicates") and not fit.imputations:
        found["Rao–Scott"] = fit.test_terms("g", "lr").pvalue
    if isinstance(fit.model, Cumulative):
        found["`test_parallel`"] = fit.test_parallel(progress=False).pvalue
    return found


def surveyed(family, n_strata, n_psus=2, rate=0.4, rho=None, domain=False, m=0, fpc="n_psus"):
    def draw(rng):
        frame, design = sample(rng, n_strata, n_psus, rate), replace(LINEARIZED, fpc=fpc)
        if rho is not None:
            frame, design = with_replicates(frame, rho)
        frames = imputed(rng, _with_gaps(rng, frame), m) if m else [frame]
        subpop = _domain(frame) if domain else None
        fits = [family.from_formula(FORMULA, d, design=design, subpop=subpop).fit() for d in frames]
        return tests(mvglm.pool(fits) if m else fits[0], *census(family, n_strata, domain))

    return draw


def simple(family, n, m):
    def draw(rng):
        frames = imputed(rng, _with_gaps(rng, population(15).sample(n, random_state=rng)), m)
        fits = [family.from_formula(FORMULA, frame).fit() for frame in frames]
        return tests(mvglm.pool(fits), *census(family, 15))

    return draw


def two_way(n_rows, n_columns, share):
    """Each way has this share of the variance of the covariates and of the latent response."""

    def draw(rng):
        a, b = np.indices((n_rows, n_columns, 2)).reshape(3, -1)[:2]

        def normal():
            shared = rng.normal(size=n_rows)[a] + rng.normal(size=n_columns)[b]
            return shared * np.sqrt(share) + rng.normal(size=len(a)) * np.sqrt(1 - 2 * share)

        x, g = normal(), np.digitize(normal(), [-0.4, 0.4])
        y = np.digitize(0.6 * x + _logistic(normal()), [-0.6, 0.9])
        model = Cumulative.from_formula("y ~ x + C(g)", {"y": y, "x": x, "g": g, "a": a, "b": b})
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": ["a", "b"]})
        return {
            "Interval, x": _missed(*fit.conf_int().loc["x"], -0.6),
            "`anova`": fit.anova(progress=False).loc["C(g)", "pvalue"],
            "`test_parallel`": fit.test_parallel(progress=False).pvalue,
        }

    return draw


DESIGNS = {
    "15 strata × 2 PSUs": surveyed(Cumulative, 15),
    "50 strata × 2 PSUs": surveyed(Cumulative, 50),
    "4 strata × 3 PSUs": surveyed(Cumulative, 4, 3),
    "4 strata × 30 PSUs, of 100": surveyed(Cumulative, 4, 30),
    "The same without `fpc=`": surveyed(Cumulative, 4, 30, fpc=None),
    "15 × 2, about 90 people": surveyed(Cumulative, 15, rate=0.06),
    "15 × 2, a subpopulation of 30%": surveyed(Cumulative, 15, domain=True),
    "15 × 2, baseline-category": surveyed(BaselineCategory, 15),
    "15 × 2, BRR": surveyed(Cumulative, 15, rho=0.0),
    "15 × 2, Fay's BRR": surveyed(Cumulative, 15, rho=0.5),
    "15 × 2, 5 imputations": surveyed(Cumulative, 15, m=5),
    "No design, 100 people, 5 imputations": simple(Cumulative, 100, 5),
    "No design, 500 people, 20 imputations": simple(Cumulative, 500, 20),
    "No design, 300 people, 5 imputations, baseline-category": simple(BaselineCategory, 300, 5),
    "Two-way, 10 × 10": two_way(10, 10, 0.2),
    "Two-way, 10 × 10, independent": two_way(10, 10, 0.0),
    "Two-way, 40 × 25": two_way(40, 25, 0.2),
}


# The bundled survey, as tests/reference/surveys.R has it.
STRATIFIED = SurveyDesign("weight", strata="stratum", psu="psu")
REPLICATES = [f"r{r}" for r in range(1, 9)]


def health():
    data = mvglm.datasets.load("health_sim")
    for r, name in enumerate(REPLICATES, start=1):
        data[name] = data["weight"] * (0.5 + (2 * data["stratum"] + data["psu"]) * r % 11 / 10)
    return data.assign(well=(data["health"] > "fair").astype(int), n_psus=3 + data["stratum"])


def completed(data):
    """Five data sets, filled by a rule that needs no random numbers."""
    fills = (pd.Series(20 + np.arange(len(data)) * (i + 1) % 13, data.index) for i in range(1, 6))
    return [data.assign(bmi=data["bmi"].fillna(fill)) for fill in fills]
