"""What an attribute is worth, when the opt-out does not have it."""

import numpy as np
import pytest
from conjoint import conjoint

import mvglm

FILE = conjoint()
PRODUCTS = FILE[~FILE["none"]]


def fit(formula, **options):
    return mvglm.ConditionalLogit.from_formula(
        formula, FILE, case="case", opt_out="none", **options
    ).fit()


def test_a_marginal_utility_is_averaged_over_the_products():
    found = fit("chosen ~ np.log(price) + size + brand + brand:income")
    b, by_set = found.params, PRODUCTS["case"]
    money = -(b["np.log(price)"] / PRODUCTS["price"]).groupby(by_set).mean().mean()
    income = FILE.groupby("case")["income"].first().mean()
    brand = b["brand[T.B]"] + (b["brand[B]:income"] - b["brand[A]:income"]) * income
    table = found.wtp(["size", "brand[T.B]"], "price")
    assert list(table["estimate"]) == pytest.approx([b["size"] / money, brand / money])


def test_surplus_has_each_choosers_own_price_and_may_leave_the_opt_out_alone():
    found = fit("chosen ~ price + price:income")
    b = found.params
    before = FILE[FILE.groupby("case")["none"].transform("any")]
    money = -(b["price"] + b["price:income"] * before["income"])
    weights = np.exp((-money * before["price"]).fillna(b.iloc[0]))
    loss = b.iloc[0] - np.log(weights.groupby(before["case"]).sum())
    change = found.consumer_surplus(before[before["none"]], "price", before=before)
    expected = (loss / money.groupby(before["case"]).first()).mean()
    assert change["estimate"].item() == pytest.approx(expected)


def test_odds_against_it_leave_its_utility_alone():
    found = fit("chosen ~ 0 + price + price:income", alt="alt")
    poor, rich = ({"price": 2, "income": income} for income in (1, 2))
    ratio = found.odds_ratios("x", "none", between=(poor, rich))["odds_ratio"].item()
    assert ratio == pytest.approx(np.exp(2 * found.params["price:income"]))
    ratio = found.odds_ratios(between=(poor, poor | {"price": 3}))["odds_ratio"].item()
    assert ratio == pytest.approx(np.exp(found.params[["price", "price:income"]].sum()))


def test_labels_are_tested_against_none():
    plain, labelled = fit("chosen ~ price"), fit("chosen ~ price", alt="alt")
    test = labelled.compare_lr_test(plain)
    assert (test.statistic, test.df) == pytest.approx((2 * (labelled.llf - plain.llf), 2))
