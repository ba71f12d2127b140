"""Simulated markets, against the logit formula written out."""

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import mvglm

LAYOUT = {"case": ["person", "task"], "opt_out": "none"}
DATA = mvglm.datasets.load("conjoint_sim").query("person <= 100")
RIVALS = pd.DataFrame({"brand": ["Boom", "Coda"], "price": [150, 100]}, ["big", "cheap"])
LAUNCH = pd.concat([RIVALS, pd.DataFrame({"brand": "Aria", "price": 120}, ["ours"])])
COLUMNS = ["estimate", "std_err"]


@pytest.fixture(scope="module")
def fit():
    formula = "chosen ~ brand + price + price:age"
    return mvglm.ConditionalLogit.from_formula(formula, DATA, **LAYOUT).fit()


def shares(b, products, ages=DATA["age"], opt_out=True):
    brands = [b.get(f"brand[T.{brand}]", 0.0) for brand in products["brand"]]
    v = brands + np.outer(b["price"] + b["price:age"] * np.asarray(ages), products["price"])
    v = np.c_[v, np.full(len(v), b["opt_out ~ Intercept"])] if opt_out else v
    return special.softmax(v, axis=1).mean(axis=0)


def agree(found, fit, function):
    wanted = fit.delta_method(function).summary_frame()
    return np.allclose(found.summary_frame()[COLUMNS], wanted[COLUMNS], atol=1e-8)


def test_shares_are_averaged_over_the_choosers_with_the_opt_out(fit):
    found = fit.market_shares(RIVALS)
    assert found.summary_frame()["category"].tolist() == ["big", "cheap", "opt_out"]
    assert agree(found, fit, lambda b: shares(b, RIVALS))
    forced = fit.market_shares(RIVALS, opt_out=False)
    assert agree(forced, fit, lambda b: shares(b, RIVALS, opt_out=False))


def test_the_difference_between_two_scenarios_has_its_own_error(fit):
    found = fit.market_shares({"today": RIVALS, "launch": LAUNCH}).contrast("scenario")
    assert agree(found, fit, lambda b: shares(b, LAUNCH) - np.insert(shares(b, RIVALS), 2, 0))
    assert found.summary_frame()["scenario"].unique().tolist() == ["launch - today"]


def test_a_curve_of_share_against_price(fit):
    prices = [50, 100, 150, 200]
    curve = fit.market_shares(LAUNCH, at={"price": prices}, alt="ours", categories="ours")
    markets = [LAUNCH.assign(price=[150, 100, price]) for price in prices]
    assert agree(curve, fit, lambda b: [shares(b, one)[2] for one in markets])
    [line] = (one for one in curve.plot().axes[0].lines if len(one.get_xdata()) == 4)
    assert np.allclose(line.get_xydata(), curve.summary_frame()[["price", "estimate"]])
    plt.close("all")


def test_the_choosers_may_be_given_set_or_grouped(fit, tmp_path):
    fit.save(tmp_path / "fit.mvglm")
    bare = mvglm.load(tmp_path / "fit.mvglm")
    with pytest.raises(mvglm.ModelError, match=r"choosers' 'age'.*choosers="):
        bare.market_shares(RIVALS)
    people = pd.DataFrame({"age": [20, 30, 70], "old": [0, 0, 1]})
    found = bare.market_shares(RIVALS, over="old", choosers=people)
    assert agree(found, fit, lambda b: [*shares(b, RIVALS, [20, 30]), *shares(b, RIVALS, [70])])
    assert agree(bare.market_shares(RIVALS.assign(age=40)), fit, lambda b: shares(b, RIVALS, [40]))


@given(st.lists(st.tuples(st.sampled_from(["Aria", "Boom"]), st.integers(0, 300)), min_size=1))
def test_any_number_of_products_in_any_order(fit, rows):
    products = pd.DataFrame(rows, columns=["brand", "price"])
    found = fit.market_shares(products).summary_frame()
    assert np.allclose(found["estimate"], shares(fit.params, products))
    assert found["category"].tolist() == [*range(len(rows)), "opt_out"]


def test_labelled_products_take_the_parameters_of_their_alternative():
    trips, nests = mvglm.datasets.load("travelmode"), {"f": ["air"], "g": ["train", "bus", "car"]}
    layout = {"case": "case", "alt": "alt", "nests": nests}
    fit = mvglm.NestedLogit.from_formula("chosen ~ gc + ttme", trips, **layout).fit()
    products = pd.DataFrame({"alt": ["car", "bus", "bus"], "gc": [90, 60, 99], "ttme": [0, 30, 5]})
    found = fit.market_shares(products.assign(product=["car", "local", "express"]))
    long = products.assign(case=1, alt=["car", "bus", "new"])
    wanted = fit.shares(long, like={"new": "bus"}).loc[["car", "bus", "new"]]
    assert np.allclose(found.summary_frame()[COLUMNS], wanted[COLUMNS])
    with pytest.raises(mvglm.DataError, match="Several products are named 'bus'"):
        fit.market_shares(products)
    with pytest.raises(mvglm.DataError, match="lack the column 'alt'"):
        fit.market_shares(products.drop(columns="alt"))


def test_latent_classes_give_the_shares_of_long_data():
    options = LAYOUT | {"panel": "person", "membership": "~ age", "starts": 2}
    fit = mvglm.LatentClassLogit.from_formula("chosen ~ brand + price", DATA, **options).fit()
    offer = pd.concat([RIVALS.assign(none=0), pd.DataFrame({"none": [1]})])
    long = DATA.query("task == 1 and none == 1")[["person", "task", "age"]].merge(offer, "cross")
    assert np.allclose(
        fit.market_shares(RIVALS).summary_frame()[COLUMNS], fit.shares(long)[COLUMNS]
    )


@pytest.mark.parametrize(
    ("products", "options", "message"),
    [
        (RIVALS.drop(columns="price"), {}, "products lack the column 'price'"),
        (RIVALS.assign(price=[1, None]), {}, "product 'cheap' has no 'price'"),
        (RIVALS.assign(brand="Zed"), {}, "never saw"),
        (RIVALS.iloc[:0], {}, "no products"),
        (RIVALS, {"at": {"price": [1]}, "alt": "bigg"}, "Did you mean 'big'"),
        (RIVALS, {"choosers": RIVALS}, "choosers= lacks 'age'"),
    ],
)
def test_mistakes_are_named(fit, products, options, message):
    with pytest.raises((mvglm.ModelError, mvglm.DataError), match=message):
        fit.market_shares(products, **options)


def test_a_fit_on_dask_has_the_same_market_and_part_worths(fit):
    data = dd.from_pandas(DATA, npartitions=2)
    lazy = mvglm.ConditionalLogit.from_formula(fit.model.formula, data, **LAYOUT).fit()
    assert agree(lazy.market_shares(RIVALS), fit, lambda b: shares(b, RIVALS))
    assert np.allclose(lazy.part_worths(), fit.part_worths())


def test_scenarios_are_matched_by_the_index_and_not_by_position(fit):
    numbered = LAUNCH.reset_index(drop=True)
    found = fit.market_shares({"all": numbered, "exit": numbered.drop(0)[::-1]}).contrast()
    assert agree(found, fit, lambda b: np.r_[0, shares(b, LAUNCH[1:])] - shares(b, LAUNCH))


def test_a_row_named_none_is_the_opt_out(fit):
    typed = pd.concat([RIVALS, pd.DataFrame({"brand": "-", "price": 0}, ["None"])])
    assert agree(fit.market_shares(typed), fit, lambda b: shares(b, RIVALS))


def test_a_column_made_for_the_opt_out_is_not_taken_as_zero():
    data = DATA.assign(none_age=DATA["none"] * DATA["age"])
    fit = mvglm.ConditionalLogit.from_formula("chosen ~ price + none_age", data, **LAYOUT).fit()
    with pytest.raises(mvglm.DataError, match="opt-out has its own 'none_age'"):
        fit.market_shares(RIVALS.assign(none_age=0))
