"""The calls behind the files of ``saved/``. Users hold such files: never write one again."""

import numpy as np
import pandas as pd
from survey_designs import REPLICATES, STRATIFIED, completed, health

import mvglm
from mvglm.datasets import load

TRIPS = {"formula": "chosen ~ gc + ttme", "data": load("travelmode"), "case": "case", "alt": "alt"}
NESTS = {"fly": ["air"], "ground": ["train", "bus", "car"]}


def spline_and_local_value():
    return mvglm.Cumulative.from_formula(
        "impairment ~ bs(life_events, df=3) + I(ses == level)",
        load("mental_impairment"),
        sign="-",
        eval_env={"level": "high"},
    ).fit()


def scale_and_clusters():
    model = mvglm.Cumulative.from_formula(
        "rating ~ contact", load("wine"), link="probit", scale="~ temperature"
    )
    return model.fit(cov_type="cluster", cov_kwds={"groups": "judge"})


def separated():
    return mvglm.BaselineCategory.from_formula(
        "food ~ lake * size", load("alligators"), freq_weights="count", ref="fish"
    ).fit()


def count_columns_by_firth():
    wide = load("toxicity").pivot(index="concentration", columns="outcome", values="count")
    return mvglm.ContinuationRatio.from_formula(
        "dead + malformation + normal ~ concentration", wide.reset_index(), nonparallel=True
    ).fit("firth")


def ranks_and_a_dummy_for_each_cluster():
    """It holds a term's values, and which estimates the sandwich cannot measure."""
    model = mvglm.Cumulative.from_formula("rating ~ bottle.rank() + C(judge)", load("wine"))
    return model.fit(cov_type="cluster", cov_kwds={"groups": "judge"})


def tastings():
    """The wine data, with an index and columns that the versions of pandas hold differently."""
    days = pd.date_range("2020-03-01", periods=72, freq="3D", tz="Europe/Paris")
    wine = load("wine").set_axis(pd.MultiIndex.from_arrays([days, [f"t{i}" for i in range(72)]]))
    return wine.assign(
        day=days.tz_localize(None),
        quarter=pd.Categorical(days.tz_localize(None).to_period("Q")),
        band=pd.cut(np.arange(72) % 5, [-1, 1, 4]),
        heat=wine["temperature"].astype(str),
        score=np.arange(72) * 7 % 11 / 4,
    )


def pandas_values():
    frame = tastings()
    names = {
        "degrees": pd.Series({"cold": 8.0, "warm": 20.0}),
        "knots": frame["score"].quantile([0.5]),
        "easter": pd.Timestamp("2020-04-12"),
        "log1p": np.log1p,
    }
    terms = (
        "heat.map(degrees) + bs(log1p(score), knots=knots / 2) + I(day > easter) + quarter + band"
    )
    return mvglm.Cumulative.from_formula(f"rating ~ {terms}", frame, eval_env=names).fit()


# Compiled from text, so that the file names no path.
FUNCTION = {"bent": eval("lambda v: np.maximum(v - 3, 0)", {"np": np})}


def own_function():
    adults = load("mental_impairment")
    model = mvglm.Cumulative.from_formula(
        "impairment ~ bent(life_events)", adults, eval_env=FUNCTION
    )
    return model.fit()


def classifier():
    from mvglm.sklearn import GLMClassifier

    adults = load("mental_impairment")
    unpenalised = GLMClassifier("cumulative", method="auto")
    return unpenalised.fit(adults[["life_events"]], adults["impairment"])


def transforms():
    frame = tastings().assign(w=lambda d: 1 + d["score"])
    terms = "cr(score, df=3, constraints='center') + C(contact, Sum) + standardize(day.dt.month)"
    return mvglm.AdjacentCategory.from_formula(f"rating ~ {terms}", frame, weights=frame["w"]).fit()


def travel(family, **options):
    return lambda: family.from_formula(**TRIPS | options).fit()


def ranked():
    trips = TRIPS["data"]
    trips = trips.assign(
        chosen=(trips["gc"] * (2 - trips["chosen"])).groupby(trips["case"]).rank("first")
    )
    return travel(mvglm.RankOrderedLogit, data=trips, formula="chosen ~ ttme")()


def simulated_probit():
    times = load("departure_sim")
    model = mvglm.ConditionalProbit.from_formula(
        "chosen ~ toll + delay", times[times["case"] <= 150], case="case", alt="alt", draws=64
    )
    return model.fit()


# Each is a file of format 1, and of format 2.
SAVED_FITS = {
    "degenerate": ranks_and_a_dummy_for_each_cluster,
    "spline": spline_and_local_value,
    "clusters": scale_and_clusters,
    "separated": separated,
    "firth": count_columns_by_firth,
    "nested": lambda: mvglm.NestedLogit.from_formula(**TRIPS, nests=NESTS).fit(),
    "mixed": lambda: mvglm.MixedLogit.from_formula(**TRIPS, random={"ttme": "normal"}).fit(),
    "probit": lambda: mvglm.ConditionalProbit.from_formula(**TRIPS, chooser="~ hinc").fit(),
    "pandas2": pandas_values,  # as these versions wrote it
    "pandas3": pandas_values,
    "function": own_function,  # by Python 3.11
}


# These are of format 2 alone.
def surveyed(**options):
    data = health().assign(adult=lambda d: d["age"] >= 30)
    return mvglm.Cumulative.from_formula("health ~ age + sex", data, **options).fit()


def pooled():
    models = (mvglm.Cumulative.from_formula("health ~ bmi", d) for d in completed(health())[:3])
    return mvglm.pool([model.fit() for model in models])


def headphones(family, formula="chosen ~ brand + battery + price", **options):
    def fit():
        survey, case = load("conjoint_sim").query("person <= 60"), ["person", "task"]
        return family.from_formula(formula, survey, case=case, opt_out="none", **options).fit()

    return fit


LATER_FITS = {
    "transforms": transforms,
    "constrained": lambda: mvglm.Cumulative.from_formula(
        "rating ~ contact + temperature", load("wine")
    ).fit_constrained("contact[T.yes] = -1"),
    "quasi": lambda: mvglm.Cumulative.from_formula("rating ~ contact", load("wine")).fit(
        cov_type="quasi", cov_kwds={"by": "judge"}
    ),
    "random_intercept": lambda: mvglm.Cumulative.from_formula(
        "minutes ~ occasion * treatment + (1 | patient)", load("insomnia")
    ).fit(),
    "random_crossed": lambda: mvglm.Cumulative.from_formula(
        "rating ~ contact + (1 | judge) + (1 | bottle)", load("wine")
    ).fit(),
    "random_slope": lambda: mvglm.ContinuationRatio.from_formula(
        "rating ~ temperature + (1 + contact | judge)", load("wine")
    ).fit(),
    "gee": lambda: mvglm.Cumulative.from_formula(
        "minutes ~ occasion * treatment", load("insomnia")
    ).fit_gee("patient", "occasion", "category.exch"),
    "penalised": lambda: mvglm.Cumulative.from_formula(
        "rating ~ contact + temperature", load("wine"), nonparallel=["contact"]
    ).fit_regularized(L1_wt=0.5, groups="judge", folds=3),
    "stereotype": lambda: mvglm.Stereotype.from_formula(
        "satisfaction ~ influence + contact", load("housing"), freq_weights="count"
    ).fit(),
    "continuous": lambda: mvglm.Cumulative.from_formula(
        "length ~ food", load("alligator_length"), continuous=True
    ).fit(),
    "two_way": lambda: mvglm.Cumulative.from_formula("rating ~ contact", load("wine")).fit(
        cov_type="cluster", cov_kwds={"groups": ["judge", "bottle"]}
    ),
    "survey": lambda: surveyed(design=STRATIFIED, subpop="adult"),
    "replicates": lambda: surveyed(
        design=mvglm.SurveyDesign("weight", replicates=REPLICATES, method="fay", rho=0.5)
    ),
    "nominal_probit": lambda: mvglm.MultinomialProbit.from_formula(
        "rating ~ contact", load("wine")
    ).fit(),
    "conditional": travel(mvglm.ConditionalLogit),
    "ordered": travel(mvglm.OrderedGEV, alternatives=["air", "train", "bus", "car"]),
    "ranked": ranked,
    "cross_nested": lambda: mvglm.CrossNestedLogit.from_formula(
        "chosen ~ toll + delay",
        load("departure_sim"),
        case="case",
        alt="alt",
        nests={f"from t{i}": [f"t{i}", f"t{i + 1}"] for i in range(1, 6)},
        shared_lambda=True,
    ).fit(),
    "opt_out": headphones(mvglm.ConditionalLogit),
    "wtp": headphones(mvglm.ConditionalLogit, "chosen ~ brand + battery", wtp_space="price"),
    "random_scale": headphones(
        mvglm.MixedLogit,
        "chosen ~ battery",
        wtp_space="price",
        random={"scale": "lognormal"},
        panel="person",
    ),
    "latent": headphones(mvglm.LatentClassLogit, panel="person", membership="~ age", starts=3),
    "simulated_probit": simulated_probit,
}
POSTERIORS = {
    "posterior": lambda: mvglm.Cumulative.from_formula("rating ~ contact", load("wine")).fit_bayes(
        {"contact": 2}, 1000
    ),
    "probit_posterior": lambda: mvglm.ConditionalProbit.from_formula(
        "chosen ~ gc + ttme", load("travelmode")[:240], case="case", alt="alt"
    ).fit_bayes(draws=1000),
}
