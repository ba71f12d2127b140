"""Fits from R and numbers from print, and the calls that should reproduce them."""

import json
from functools import cache
from pathlib import Path

import mvglm

FOLDER = Path(__file__).parents[1] / "reference"
FITS = {case["id"]: case for case in json.loads((FOLDER / "fits.json").read_bytes())["cases"]}
AFTER_FIT = json.loads((FOLDER / "after_fit.json").read_bytes())
MARGINS = json.loads((FOLDER / "margins.json").read_bytes())
SURVEYS = json.loads((FOLDER / "surveys.json").read_bytes())
PUBLISHED = json.loads((FOLDER / "published.json").read_bytes())["values"]

CLASSES = {
    "baseline": mvglm.BaselineCategory,
    "cumulative": mvglm.Cumulative,
    "adjacent": mvglm.AdjacentCategory,
    "continuation": mvglm.ContinuationRatio,
}


def data_of(case):
    return mvglm.datasets.load(case["dataset"])


def model_of(case, **changes):
    """The model that a reference record describes."""
    given, options = case["options"], {"freq_weights": case["freq"]}
    if case["model"] == "baseline":
        options["ref"] = given["ref"]
    else:
        parallel = given["parallel"]
        options["nonparallel"] = parallel if isinstance(parallel, list) else not parallel
    if case["link"] != "logit":
        options["link"] = case["link"]
    if given["scale"]:
        options["scale"] = given["scale"]
    options |= changes
    formula = options.pop("formula", case["formula"])
    return CLASSES[case["model"]].from_formula(formula, data_of(case), **options)


@cache
def fit_of(name, cov_type="nonrobust"):
    return model_of(FITS[name]).fit(cov_type=cov_type)


def label(record):
    term, equation = record["term"], record.get("equation")
    if term.startswith("scale:"):
        return f"log(scale) ~ {term.removeprefix('scale:')}"
    return term if equation is None else f"{equation} ~ {term}"


def column(records, key):
    return [record[key] for record in records]


def case_id(record):
    return record.get("id") or record.get("case") or record["dataset"]


@cache
def mental(formula="ses * life_events"):
    adults = mvglm.datasets.load("mental_impairment")
    return mvglm.Cumulative.from_formula(f"impairment ~ {formula}", adults).fit()


@cache
def housing():
    formula = "satisfaction ~ influence * contact + housing_type"
    houses = mvglm.datasets.load("housing")
    return mvglm.Cumulative.from_formula(formula, houses, freq_weights="count").fit()


@cache
def diet():
    gators = mvglm.datasets.load("alligators")
    return mvglm.BaselineCategory.from_formula(
        "food ~ lake + size", gators, freq_weights="count"
    ).fit()
