"""Small, sparse, clustered and weighted samples whose margins and coefficients are known."""

import numpy as np
import pandas as pd
from null_designs import EVEN, RARE
from scipy import special
from simulated import by_site, litters, sites

from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative

# Family, sites, their size, shares of the categories, effect, and the model's options. With an
# effect, only the cumulative model is true.
DESIGNS = {
    "Cumulative, 40 subjects": (Cumulative, 40, 1, (12, 12, 7, 9), 1, {}),
    "Cumulative, 230 subjects, rare top grades": (Cumulative, 230, 1, RARE[:5], 1, {}),
    "Adjacent, 100 subjects": (AdjacentCategory, 100, 1, (5, 3, 2, 1), 0, {}),
    "Continuation, 100 subjects": (ContinuationRatio, 100, 1, (5, 3, 2, 1), 0, {}),
    "Baseline, 120 subjects": (BaselineCategory, 120, 1, (5, 3, 2), 0, {}),
    "Cumulative, 16 clusters of 20": (Cumulative, 16, 20, EVEN, 1, {}),
    "Cumulative, 300 weighted subjects": (Cumulative, 300, 1, EVEN, 1, {"weights": "w"}),
}


def missed(table, truth):
    """The share of the intervals that exist and miss."""
    outside = (truth < table["lower"].to_numpy()) | (truth > table["upper"].to_numpy())
    return outside[table["lower"].notna()].mean()


def of_margins(design, rng):
    """Of one sample: the share of each kind of interval that misses, and the tests' rejections."""
    family, n_sites, size, shares, effect, options = DESIGNS[design]
    frame = sites(rng, n_sites, size, shares, effect)
    if frame["y"].nunique() < len(shares):
        return {}
    model = family.from_formula("y ~ arm + x + null", frame, **options)
    fit = by_site(model) if size > 1 else model.fit()
    thresholds = special.logit(np.cumsum(shares)[:-1] / np.sum(shares))

    def true(arm=frame["arm"], x=frame["x"]):
        eta = effect * (arm - 0.5 + 0.5 * x).to_numpy()[:, None]
        p = np.diff(special.expit(thresholds - eta), prepend=0, append=1)
        return np.average(p, axis=0, weights=frame["w"] if options else None)

    p0, p1, margins = true(arm=0), true(arm=1), fit.margins("arm")
    found = {
        "Margins": (margins, np.r_[p0, p1]),
        "Differences": (margins.contrast(), p1 - p0),
        "Ratios": (margins.contrast(kind="ratio"), p1 / p0),
        "Odds ratios": (margins.contrast(kind="odds_ratio"), p1 / p0 * (1 - p0) / (1 - p1)),
        "Steps": (fit.get_margeff(variables="x", step={"x": 1}), true(x=frame["x"] + 1) - true()),
    }
    scores = np.arange(len(shares))
    found["Means"] = fit.margins("arm", which="mean", scores=scores), np.array([p0, p1]) @ scores
    shares_missed = {
        name: missed(one.summary_frame(), truth) for name, (one, truth) in found.items()
    }
    return shares_missed | {"Joint test": fit.margins("null").contrast().wald_test().pvalue < 0.05}


def of_named_tests(design, rng):
    """Of one sample: which tests reject, and whether the profile interval misses."""
    family, n_sites, size, shares, effect, options = DESIGNS[design]
    frame, flat = sites(rng, n_sites, size, shares, effect), sites(rng, n_sites, size, shares)

    def fitted(formula, family=family, frame=frame):
        model = family.from_formula(formula, frame, **options)
        return by_site(model) if size > 1 else model.fit()

    crossed, curved = fitted("y ~ arm * null + x"), fitted("y ~ arm + x + I(x**2) + I(x**3)")
    second = crossed.margins(["arm", "null"]).contrast("arm").contrast("null")
    tests = {
        "`test_variable`": crossed.test_variable("null"),
        "`nonlinear=True`": curved.test_variable("x", nonlinear=True),
        "Second differences": second.wald_test(),
    }
    if {0, 1} <= {*flat["y"]}:
        tests["`test_merge`"] = fitted("y ~ x + null", BaselineCategory, flat).test_merge(0, 1)
    found = {}
    if family is not BaselineCategory and not options:
        tests["A constraint"] = curved.compare_lr_test(
            curved.model.fit_constrained({"arm": -effect})
        )
        if size == 1:
            ratios = fitted("y ~ arm + x").odds_ratios(units={"x": 2}, method="profile")
            found["Profile odds ratios"] = missed(ratios, np.exp(-effect))
    return {name: test.pvalue < 0.05 for name, test in tests.items()} | found


LITTERS = {"12 litters of 8": (12, 8), "30 litters of 4": (30, 4), "30 litters of 12": (30, 12)}


def of_quasi(design, rng):
    """Of one sample of overdispersed counts: which tests reject, and which intervals miss."""
    model = Cumulative.from_formula("a + b + c ~ dose + g", litters(rng, *LITTERS[design]))
    fit = model.fit(cov_type="quasi")
    return {
        "`anova`": fit.anova().loc["g", "pvalue"] < 0.05,
        "`test_parallel`": fit.test_parallel().pvalue < 0.05,
        "Wald interval": missed(fit.tidy()[-1:], 0.3),
        "Profile interval": missed(fit.odds_ratios(method="profile")[-1:], np.exp(0.3)),
        "Differences": missed(fit.margins("g").contrast().summary_frame(), 0),
        "`anova` without it": model.fit().anova().loc["g", "pvalue"] < 0.05,
    }


def errors(of, design, runs, rng):
    """A row for each sample."""
    return pd.DataFrame(filter(None, (of(design, rng) for _ in range(runs)))).astype(float)
