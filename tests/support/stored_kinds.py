"""A fit of each kind that saving must handle, and the questions that are put to it."""

import warnings
import zipfile
from functools import cache, partial

import cross_nested
import latent_designs
import numpy as np
import pandas as pd
import probit_data
from choices import market, model_of, nobody_chose, trips
from conjoint import conjoint
from priced import in_money, priced
from simulated import count_columns, survey
from simulated_panels import mixed_model, panel

import mvglm
from mvglm import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative, SurveyDesign

PEOPLE = survey(240).assign(
    w=lambda d: 1 + d["z"].abs(),
    k=lambda d: d["site"] % 4,
    gap=lambda d: d["z"].mask(d.index % 9 == 0),
    short=lambda d: (d["x"].round(1) + 3).astype("float32"),
    stage=lambda d: pd.Categorical.from_codes(d["site"] % 3, ["low", "mid", "high"], ordered=True),
    day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.index * 9, "D"),
    low=lambda d: d["z"] < 1,
    wave=lambda d: d.index % 7,
    band=lambda d: pd.cut(d["z"], [-9, 0, 9]),
)
CLUSTERS = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
STRATIFIED = SurveyDesign("w", strata="k", psu="site")
_WAVES = {f"r{i}": PEOPLE["w"] * (PEOPLE["wave"] != i) * 7 / 6 for i in range(7)}
REPLICATED, JACKKNIFE = (
    PEOPLE.assign(**_WAVES),
    SurveyDesign("w", replicates=[*_WAVES], method="jk1"),
)
NAMES = {"cut": 0.3, "edges": [-9, -0.5, 0.5, 9], "scores": {"a": 1, "b": 2, "c": 5}, "np": np}


def regression(family, formula, frame=PEOPLE, fit=None, **options):
    return family.from_formula(formula, frame, eval_env=NAMES, **options).fit(**fit or {}), frame


def ordinal(formula, **options):
    return partial(regression, Cumulative, formula, **options)


def choice(variant, formula="y ~ price + time", fit=None, **options):
    frame = market(variant, 150).assign(site=lambda d: d["case"] % 20)
    frame["w"] = 1 + frame["site"] / 7
    return model_of(variant, frame, formula, **options).fit(**fit or {}), frame


def travel(family, frame, **options):
    formula = options.pop("formula", "chosen ~ gc + ttme")
    return family.from_formula(formula, frame, case="case", alt="alt", **options).fit(), frame


def mixed():
    frame = panel([("normal", 1, 1), ("lognormal", 0, 0.4), -1], 60, 4)
    random = {"x0": "normal", "x1": "lognormal"}
    return mixed_model(frame, random, draws=64).fit(progress=False), frame


def random_scale():
    frame = priced(("lognormal", 0, 0.6), [("normal", 1, 1), -0.5], 60, 4)
    model = in_money(frame, random={"scale": "lognormal", "x1": "normal"}, draws=64)
    return model.fit(progress=False), frame


def opting_out():
    frame, formula = conjoint(), "chosen ~ price + brand + C(size) + C(size):center(income)"
    return mvglm.ConditionalLogit.from_formula(
        formula, frame, case="case", opt_out="none"
    ).fit(), frame


def latent(**design):
    frame = latent_designs.survey(0, 60, **design)
    frame["case"] = 6 * frame["person"] + frame["task"]
    options = {"case": "case", "membership": "~ z", "starts": 2}
    model = latent_designs.model(frame, "chosen ~ x + price", **options)
    return model.fit(), frame


def simulated_probit():
    frame = probit_data.choices(120, 5)
    return probit_data.probit(frame, draws=32).fit(progress=False), frame


def from_arrays():
    frame = PEOPLE[["y", "x", "z", "k"]]
    model = Cumulative(frame["y"], frame[["x", "z"]].to_numpy(), freq_weights=frame["k"])
    return model.fit(), frame


def constrained():
    return Cumulative.from_formula("y ~ x + g", PEOPLE).fit_constrained(
        "x = 0.5, g[T.b] = g[T.c]"
    ), PEOPLE


def gee(family, formula, time=None, association="uniform", **options):
    frame = PEOPLE.assign(person=PEOPLE.index // 3, visit=PEOPLE.index % 3)[PEOPLE.index % 11 > 0]
    model = family.from_formula(formula, frame, **options)
    return model.fit_gee("person", time, association), frame


def posterior(family, formula, frame, **options):
    return family.from_formula(formula, frame, **options).fit_bayes(draws=40), frame


def penalised(family, formula, frame, fit, **options):
    return family.from_formula(formula, frame, **options).fit_regularized(**fit), frame


EMPTY_CELL = PEOPLE[(PEOPLE["g"] != "b") | (PEOPLE["y"] != "mild")]
KINDS = {
    "baseline": partial(regression, BaselineCategory, "y ~ x * g", ref="mild"),
    "adjacent": partial(regression, AdjacentCategory, "y ~ x + h", nonparallel=["h"]),
    "continuation": partial(regression, ContinuationRatio, "y ~ x + g", link="cloglog"),
    "nominal probit": partial(regression, mvglm.MultinomialProbit, "y ~ x"),
    "splines": ordinal("y ~ bs(x, df=4) + cr(z, df=3, constraints='center') + center(w) + g"),
    "tensor": ordinal("y ~ te(cr(x, df=3), cc(z, df=3), constraints='center')"),
    "steps": ordinal("y ~ pd.cut(x, edges) + I(z > cut) + np.log(w) + g.map(scores) + Q('h')"),
    "contrasts": ordinal("y ~ C(g, Treatment('b')) + C(k, Sum) + C(stage, Poly) + standardize(x)"),
    "types": ordinal("y ~ gap.fillna(0) + I(short >= 3.3) + I(stage > 'low') + day.dt.year + band"),
    "gaps": ordinal("y ~ gap + g", offset="x", sign="-", thresholds="equidistant"),
    "rows": ordinal("y ~ I(x - x.mean()) + z.shift(1)"),
    "scale": ordinal("y ~ x + g", scale="~ h", link="probit"),
    "clusters": ordinal("y ~ x + g", fit=CLUSTERS),
    "weights": ordinal("y ~ x + g", weights="w"),
    "two-way": ordinal("y ~ x + g", fit=CLUSTERS | {"cov_kwds": {"groups": ["site", "wave"]}}),
    "survey": ordinal("y ~ gap + g", design=STRATIFIED, subpop="low"),
    "replicates": ordinal("y ~ x + g", frame=REPLICATED, design=JACKKNIFE),
    "sparse": ordinal("y ~ x + z + g + h", frame=PEOPLE[:28]),
    "firth": ordinal("y ~ x + g", fit={"method": "firth"}),
    "unfinished": ordinal("y ~ x + g", fit={"maxiter": 1}),
    "aliased": ordinal("y ~ x + I(2 * x) + g"),
    "empty cell": partial(regression, BaselineCategory, "y ~ x + g", EMPTY_CELL),
    "counts": partial(
        regression, BaselineCategory, "none + mild + severe ~ g", count_columns(PEOPLE, ["g", "h"])
    ),
    "arrays": from_arrays,
    "constrained": constrained,
    "quasi": partial(
        regression, Cumulative, "y ~ g + h", fit={"cov_type": "quasi", "cov_kwds": {"by": "k"}}
    ),
    "random slope": ordinal("y ~ x + g + (1 + z | site)"),
    "crossed": partial(regression, AdjacentCategory, "y ~ x + g + (1 | site) + (1 | stage:h)"),
    "gee": partial(gee, Cumulative, "y ~ x + g", "visit", "category.exch"),
    "nominal gee": partial(gee, BaselineCategory, "y ~ x + g", ref="mild"),
    "stereotype": partial(regression, mvglm.Stereotype, "y ~ x + g"),
    "continuous": ordinal("z ~ x + g", continuous=True),
    "penalised": partial(
        penalised, BaselineCategory, "y ~ x + I(2 * x) + g", PEOPLE, {"folds": 3, "groups": "site"}
    ),
    "penalised choices": partial(
        penalised,
        mvglm.ConditionalLogit,
        "chosen ~ gc + ttme",
        trips(),
        {"alpha": 0.02, "L1_wt": 1},
        case="case",
        alt="alt",
        chooser="~ hinc",
    ),
    "conditional": partial(choice, "conditional"),
    "ranked": partial(choice, "ranked"),
    "nested, clusters": partial(choice, "nested", fit=CLUSTERS),
    "ordered, weights": partial(choice, "ordered", weights="w"),
    "choices in a survey": partial(choice, "conditional", design=SurveyDesign("w", psu="site")),
    "unchosen": partial(travel, mvglm.ConditionalLogit, nobody_chose(trips(), "bus")),
    "chooser": partial(
        travel,
        mvglm.ConditionalLogit,
        trips(),
        formula="chosen ~ gc + np.log(1 + ttme) + I(invt > 600)",
        chooser="~ hinc",
    ),
    "cross-nested": partial(
        travel,
        mvglm.CrossNestedLogit,
        cross_nested.market(600, 1),
        formula="y ~ x + w",
        nests=cross_nested.NESTS,
    ),
    "opt-out": opting_out,
    "in money": partial(travel, mvglm.ConditionalLogit, trips(), wtp_space="gc"),
    "mixed": mixed,
    "random scale": random_scale,
    "latent classes": latent,
    "separated class": partial(latent, constants=[[0, 0, 0], [-50, 0, 0]]),
    "probit": partial(travel, mvglm.ConditionalProbit, trips()),
    "independent probit": partial(
        travel, mvglm.ConditionalProbit, trips(), covariance="independent"
    ),
    "simulated probit": simulated_probit,
    "posterior": partial(posterior, Cumulative, "y ~ x + I(2 * x) + g", PEOPLE, scale="~ h"),
    "probit's posterior": partial(
        posterior, mvglm.ConditionalProbit, "chosen ~ gc", trips()[:160], case="case", alt="alt"
    ),
}


@cache
def fit_of(kind):
    """The fit and its frame."""
    with warnings.catch_warnings(action="ignore"):
        return KINDS[kind]()


def answer(question, fit):
    """What the user would see: a printed result, or the refusal."""
    with warnings.catch_warnings(action="ignore"):
        try:
            found = question(fit)
        except (mvglm.DataError, mvglm.ModelError) as error:
            return f"Refused: {error}"
    if type(found) in (pd.DataFrame, pd.Series):
        return found.reset_index(drop=True).to_csv(float_format="%.7g")
    return str(found)


def reopened(fit, folder, **options):
    """Through a file. ``data=True`` goes to save(), and all else to load()."""
    fit.save(path := folder / "fit.mvglm", data=options.pop("rows", False))
    return mvglm.load(path, **options)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
