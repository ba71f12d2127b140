"""Mistakes get a message that names the column, the cause and the remedy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from simulated import LEVELS, every_family, every_ordinal, long_table, survey

import mvglm
from mvglm import BaselineCategory, Cumulative, DataError, ModelError

N = 240
FRAME = survey(N).assign(
    person=[f"p{i}" for i in range(N)],
    when=pd.date_range("2020-01-01", periods=N),
    dose=np.resize([0.0, 1, 2], N),
    commas=np.resize(["0,5", "1,5", "2,25"], N),
    stray=np.resize(["1", "2", "3.5", "4", "n/a"], N),
    region=np.resize(["north", "North", "south"], N),
    padded=np.resize(["north", "north ", "south"], N),
    minus=np.resize([1, 2, -9], N),
    endless=np.resize([1, 2, np.inf], N),
    broken=np.resize(["north", "south", "#REF!", "-"], N),
    ledger=np.resize(["1.5-", "2.5-", "3", "4"], N),
    mass=[f"{60 + i % 20} kg" for i in range(N)],
    only="mild",
    **{"left;right": "1;2"},
    Intercept=1.0,
)


@every_family
@pytest.mark.parametrize(
    ("formula", "options", "error", "says"),
    [
        ("only ~ x", {"categories": LEVELS}, DataError, "'only' has only the category 'mild'"),
        ("x ~ z", {}, DataError, "'x' looks continuous.*pd.cut"),
        ("y ~ person", {}, DataError, "'person'.*identifier"),
        ("y ~ when", {}, DataError, "'when' holds dates.*dt.year"),
        ("y ~ x", {"freq_weights": "minus"}, DataError, "'minus' has negative"),
        ("y ~ x", {"freq_weights": "endless"}, DataError, "'endless' is infinite"),
        ("minus + dose ~ x", {}, DataError, "'minus' has negative"),
        ("y ~ endless", {}, DataError, "'endless' is infinite"),
        ("y ~ np.log(dose)", {}, DataError, r"np.log\(dose\) is NaN or infinite.*dose = 0"),
        ("y ~ np.sqrt(x)", {}, DataError, r"np.sqrt\(x\) is NaN"),
        ("y ~ I(x^2)", {}, ModelError, r"\*\*"),
        ("y ~ x + x**2", {}, ModelError, r"write I\(x\*\*2\)"),
        ("y ~ g + x*x", {}, ModelError, r"write I\(x\*\*2\)"),
        ("y ~ men's", {}, ModelError, r"Q\("),
        ("y ~ Intercept", {}, ModelError, "rename"),
        ("y ~ broken", {}, DataError, "'#REF!', '-'|'-', '#REF!'"),
        ("cbind(dose, dose) ~ x", {}, ModelError, r"a \+ b"),
        ("y ~ factor(g)", {}, ModelError, r"C\(x\)"),
        ("y ~ log(dose)", {}, ModelError, "np.log"),
        ("y ~ doze", {}, DataError, "Did you mean 'dose'"),
        ("y ~ x", {"freq_weight": "dose"}, ModelError, "Did you mean 'freq_weights'"),
        ("y ~ x", {"offset": "Dose"}, DataError, "Did you mean 'dose'"),
        ("y ~ x", {"categories": LEVELS[1:]}, DataError, "'none'"),
        ("y ~ commas", {}, DataError, "'commas' holds numbers as text.*'0,5'.*decimal="),
        ("y ~ stray", {}, DataError, "'stray' holds numbers as text.*'n/a'"),
        ("y ~ ledger", {}, DataError, "'ledger' holds numbers as text.*'1.5-'"),
        ("y ~ mass", {}, DataError, "'mass' holds numbers as text, with the unit 'kg'"),
        ("y ~ left", {}, DataError, "sep=';'"),
        ("y ~ region", {}, DataError, "'[Nn]orth' and '[Nn]orth'"),
        ("y ~ padded", {}, DataError, "'north '"),
        ("y ~ x", {"weights": np.ones(3)}, DataError, "3.*240"),
    ],
)
def test_bad_models(family, formula, options, error, says):
    with pytest.raises(error, match=says):
        family.from_formula(formula, FRAME, **options).fit()


@every_ordinal
@pytest.mark.parametrize("dtype", [str, "category"])
def test_alphabetical_order_is_never_taken_for_the_real_one(family, dtype):
    frame = FRAME.assign(y=FRAME["y"].astype(str).astype(dtype))
    with pytest.raises(DataError, match=r"order of the response 'y'.*categories="):
        family.from_formula("y ~ x", frame)


@pytest.mark.parametrize(
    ("model", "fit", "says"),
    [
        ({"link": "logistic"}, {}, "Did you mean 'logit'"),
        ({"nonparallel": ["xx"]}, {}, "Did you mean 'x'"),
        ({"parallel": False}, {}, "nonparallel=True"),
        ({}, {"method": "frith"}, "Did you mean 'firth'"),
        ({}, {"cov_type": "cluster"}, "groups"),
    ],
)
def test_bad_options(model, fit, says):
    with pytest.raises(ModelError, match=says):
        Cumulative.from_formula("y ~ x", FRAME, **model).fit(**fit)


@pytest.mark.parametrize("formula", ["y ~ C(region)", "y ~ C(commas)", "y ~ meant"])
def test_doubtful_labels_can_be_insisted_on(formula):
    frame = FRAME.assign(meant=FRAME["region"].astype("category"))
    assert Cumulative.from_formula(formula, frame).fit().n_params == 5


@every_family
def test_forgotten_counts_are_noticed(family):
    with pytest.warns(mvglm.DataWarning, match="freq_weights='count'"):
        family.from_formula("y ~ g", long_table(FRAME, ["g", "h"])).fit()


@pytest.mark.parametrize("total", [1, 100])
def test_shares_in_place_of_counts_are_noticed(total):
    shares = pd.crosstab(FRAME["g"], FRAME["y"].astype(str), normalize="index").round(3) * total
    formula, frame = " + ".join(LEVELS) + " ~ g", shares.reset_index().assign(n=[80, 90, 70])
    with pytest.warns(mvglm.DataWarning, match="look like shares"):
        Cumulative.from_formula(formula, frame).fit()
    assert Cumulative.from_formula(formula, frame, freq_weights="n").fit().converged


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("C(many) ~ x", "600 categories, and the limit is 500"),
        ("y ~ C(many):C(more)", "limit is 5,000"),
        ("C(more) ~ C(many)", "limit is 5,000"),
    ],
)
def test_limits_are_checked_before_allocating(formula, says):
    frame = survey(12_000).assign(many=np.arange(12_000) % 600, more=np.arange(12_000) % 401)
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match=says):
            BaselineCategory.from_formula(formula, frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10e6


def test_errors_and_warnings_have_the_usual_parents():
    from statsmodels.tools import sm_exceptions

    assert issubclass(DataError, ValueError)
    assert issubclass(ModelError, ValueError)
    assert issubclass(mvglm.SeparationWarning, sm_exceptions.PerfectSeparationWarning)
    assert issubclass(mvglm.ConvergenceWarning, sm_exceptions.ConvergenceWarning)
