"""Unlabelled alternatives and the opt-out, against the same models with columns made by hand."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from conjoint import ATTRIBUTES, conjoint, logit
from numpy.testing import assert_allclose

import mvglm
from mvglm.errors import DataError, ModelError

FILE = conjoint()
NONE = FILE["none"]
PLAIN = "chosen ~ price + brand + size"
CURVED = "chosen ~ np.log(price) + brand + C(size) + center(price):income"
LABELLED = {"alt": "alt", "opt_out": "none"}


def fit(formula=PLAIN, data=FILE, family=mvglm.ConditionalLogit, **options):
    options = {"case": "case", "opt_out": "none"} | options
    return family.from_formula(formula, data, **options).fit()


def by_hand(terms, data=FILE):
    """The design of the products alone, zeros for the opt-out, and a column for its constant."""
    x = patsy.dmatrix(terms, data[~data["none"]], return_type="dataframe").iloc[:, 1:]
    x = x.reindex(data.index, fill_value=0.0)
    x.insert(0, "opt_out ~ Intercept", data["none"].astype(float))
    return x


def fit_of_columns(x, data=FILE, response="chosen", family=mvglm.ConditionalLogit, **options):
    names = [f"x{i}" for i in range(x.shape[1])]
    data = data.assign(**dict(zip(names, x.to_numpy().T, strict=True)))
    formula = f"{response} ~ 0 + {' + '.join(names)}"
    return family.from_formula(formula, data, case="case", alt="alt", **options).fit()


def assert_same(one, other):
    assert_allclose(one.params, other.params, rtol=1e-6, atol=1e-8)
    assert_allclose(one.bse, other.bse, rtol=1e-6)
    assert one.llf == pytest.approx(other.llf, abs=1e-8)


def written(**cells):
    """The file with other cells in the opt-out's rows."""
    columns = {name: FILE[name].astype(object).mask(NONE, cell) for name, cell in cells.items()}
    return FILE.assign(**columns).infer_objects()


def utility(params, data):
    terms = params["price"] * data["price"] + params["size"] * data["size"]
    terms += data["brand"].map({"A": 0, "B": params["brand[T.B]"], "C": params["brand[T.C]"]})
    return terms.mask(data["none"], params.iloc[0])


@pytest.fixture(scope="module")
def plain():
    return fit()


@pytest.fixture(scope="module")
def curved():
    return fit(CURVED)


class TestUnlabelled:
    products = FILE[FILE.groupby("case")["none"].transform("sum") == 0]

    def test_there_are_no_constants_and_the_summary_says_why(self):
        found = fit(data=self.products, opt_out=None)
        assert_same(
            found, fit("chosen ~ 0 + price + brand + size", self.products, opt_out=None, alt="alt")
        )
        assert found.model.alternatives == [1, 2, 3]
        assert "alt= was not given" in " ".join(str(found.summary()).split())

    def test_row_order_numbers_them_and_leaves_the_fit(self, plain):
        shuffled = FILE.sample(frac=1, random_state=1)
        found = fit(data=shuffled)
        assert_same(found, plain)
        number = (~shuffled["none"]).groupby(shuffled["case"]).cumsum().astype(object)
        rows = shuffled.assign(
            p=logit(shuffled, utility(found.params, shuffled)),
            number=number.mask(shuffled["none"], "opt_out").astype(str),
        )
        expected = rows.pivot(index="case", columns="number", values="p").fillna(0)
        assert list(found.predict()) == [1, 2, 3, "opt_out"]
        assert_allclose(found.predict(), expected)

    def test_new_sets_may_be_larger_and_need_not_mark_an_opt_out(self, plain):
        new = FILE[~NONE].head(7).assign(case=0)
        expected = logit(new, utility(plain.params, new))
        shares = plain.shares(new[["case", *ATTRIBUTES]])
        assert list(shares.index) == [1, 2, 3, 4, 5, 6, 7]
        assert_allclose(shares["estimate"], expected)

    @pytest.mark.parametrize(
        "options",
        [
            {"chooser": "~ income"},
            {"alt_specific": "~ price"},
            {"ref": 1},
            {"alternatives": [1, 2, 3]},
            {"family": mvglm.NestedLogit, "nests": {"a": [1, 2], "b": [3]}},
            {"family": mvglm.OrderedGEV},
            {"family": mvglm.ConditionalProbit},
        ],
    )
    def test_what_needs_labels_says_so(self, options):
        with pytest.raises(ModelError, match=r"needs labelled alternatives.*Pass alt="):
            fit(**options)

    def test_mistakes_are_named(self, plain):
        with pytest.raises(ModelError, match="without labels have no constants"):
            fit("chosen ~ 1", opt_out=None)
        with pytest.raises(DataError, match=r"case=\['person', 'task'\]"):
            fit(data=self.products.assign(case=self.products["case"] % 4), opt_out=None)
        with pytest.raises(DataError, match="seems to name the chosen alternative"):
            fit(data=FILE.assign(chosen=1 + FILE["case"] % 2))
        with pytest.raises(ModelError, match="like= is for labelled"):
            plain.predict(FILE, like={4: 1})


class TestTheDesign:
    @pytest.mark.parametrize(
        "terms",
        [
            CURVED.partition("~")[2],
            "bs(price, df=4) + brand * standardize(size)",
            "C(brand, Sum) + I(price > 3) + center(income):size",
        ],
    )
    def test_its_row_is_zero_and_teaches_nothing(self, terms):
        x, found = by_hand(terms), fit(f"chosen ~ {terms}")
        assert list(found.params.index) == [name.replace(".0]", "]") for name in x]
        assert_same(found, fit_of_columns(x))

    @pytest.mark.parametrize(
        "cells",
        [
            {"price": 0, "size": 0, "brand": "none"},
            {"price": "", "size": "", "brand": ""},
            {"price": "-", "size": "n/a", "brand": "-"},
            {"price": 0, "size": 0, "brand": 0, "income": 0},
            {"brand": "Neither of these", "income": np.nan},
        ],
    )
    def test_every_way_of_writing_nothing_is_the_same(self, cells, curved):
        data = written(**cells)
        found = fit(CURVED, data)
        assert list(found.params.index) == list(curved.params.index)
        assert_same(found, curved)
        assert_allclose(found.predict(FILE), curved.predict())
        assert_allclose(curved.predict(data), curved.predict())
        effects = (one.get_margeff(variables="price").summary_frame() for one in (found, curved))
        pd.testing.assert_frame_equal(*effects, atol=1e-7)

    @pytest.mark.parametrize(
        "options",
        [
            {"opt_out": NONE},
            {"opt_out": NONE.to_numpy()},
            {"opt_out": FILE["alt"] == "none"},
            {"data": FILE.assign(none=NONE.astype(int))},
            {"data": FILE.assign(none=NONE.map({True: 1}))},
            LABELLED,
            LABELLED | {"data": FILE.drop(columns="none")},
            LABELLED | {"data": FILE.assign(none=FILE["person"] % 2)},
            LABELLED | {"data": FILE.assign(alt=FILE["alt"].mask(NONE))},
            LABELLED | {"data": FILE.assign(alt=FILE.groupby("case").cumcount())},
        ],
    )
    def test_every_way_of_declaring_it_is_the_same(self, options, plain):
        assert_same(fit("chosen ~ 0 + price + brand + size", **options), plain)

    def test_with_labels_it_has_a_constant_and_the_choosers_terms(self):
        options = {"chooser": "~ income", "alt_specific": "~ size", **LABELLED}
        found = fit("chosen ~ price", written(income=np.nan), **options)
        labels = FILE["alt"].to_numpy()[:, None] == np.array(["none", "x", "y", "z"])
        own = np.c_[labels[:, :3], FILE["price"], labels[:, :3] * FILE[["income"]].to_numpy()]
        x = pd.DataFrame(np.c_[own, labels[:, 1:] * FILE[["size"]].to_numpy()]).fillna(0)
        assert found.model.ref == "z"
        assert_same(found, fit_of_columns(x))

    def test_a_choosers_variable_may_be_blank_in_its_row(self):
        x = by_hand("price").assign(own=NONE * FILE["income"])
        found = fit("chosen ~ price + I(none * income)", written(income=np.nan))
        assert_same(found, fit_of_columns(x))
        products = FILE[~NONE].head(2)
        expected = logit(products, found.params["price"] * products["price"])
        assert_allclose(found.predict(products.drop(columns="none")).iloc[0], expected)

    def test_a_status_quo_keeps_its_values_and_its_zeros(self):
        data = written(price=0.0, size=1.0 + FILE["person"] % 3, brand="current")
        found = fit("chosen ~ brand + size + center(price):income", data)
        centred = (data["price"] - data["price"].mean()) * data["income"]
        assert_same(found, fit_of_columns(by_hand("brand").assign(s=data["size"], p=centred)))
        assert "values of its own in size, price" in " ".join(str(found.summary()).split())

    def test_a_status_quos_zero_has_no_logarithm(self):
        with pytest.raises(DataError, match=r"of the opt-out, as at price = 0.*taken as real"):
            fit(CURVED, written(price=0, size=2))

    def test_a_status_quos_gaps_are_zero_with_a_warning(self):
        data = written(price=FILE["income"].where(FILE["person"] % 2 == 0))
        with pytest.warns(UserWarning, match="values in some sets and none in others .price"):
            found = fit("chosen ~ np.log(price)", data)
        x = by_hand("1").assign(p=np.log(data["price"]).fillna(0))
        assert_same(found, fit_of_columns(x))

    def test_an_empty_offset_is_zero(self):
        found = fit("chosen ~ price", offset="size")
        assert_same(
            found, fit_of_columns(by_hand("price"), FILE.fillna({"size": 0}), offset="size")
        )

    @pytest.mark.parametrize(
        ("family", "options"),
        [
            (mvglm.RankOrderedLogit, {}),
            (mvglm.NestedLogit, {"nests": {"buy": ["x", "y", "z"], "out": ["none"]}}),
            (mvglm.ConditionalProbit, {"covariance": "independent"}),
        ],
    )
    @pytest.mark.filterwarnings("ignore:.*outside")
    def test_the_other_models_take_it(self, family, options):
        y = "rank" if family is mvglm.RankOrderedLogit else "chosen"
        found = fit(f"{y} ~ 0 + np.log(price)", family=family, **LABELLED, **options)
        assert_same(found, fit_of_columns(by_hand("np.log(price)"), FILE, y, family, **options))

    def test_a_mixed_logit_takes_both(self):
        options = {"case": "case", "panel": "person", "draws": 64, "rng": 0}
        found = mvglm.MixedLogit.from_formula(
            "chosen ~ price", FILE, opt_out="none", random={"price": "normal"}, **options
        )
        zeros = FILE.fillna({"price": 0}).astype({"none": float})
        expected = mvglm.MixedLogit.from_formula(
            "chosen ~ 0 + none + price", zeros, alt="alt", random={"price": "normal"}, **options
        )
        assert found.loglike([-1, -0.5, 0.3]) == pytest.approx(expected.loglike([-1, -0.5, 0.3]))


class TestMessages:
    def test_other_empty_rows_are_missing(self):
        data = FILE.assign(price=FILE["price"].mask(FILE.index == 0))
        with pytest.warns(UserWarning, match=r"Dropped 1 set \(case = 0\).*\(price: 1\)"):
            found = fit(data=data)
        assert_same(found, fit(data=FILE[FILE["case"] > 0]))
        assert found.predict().loc[0].isna().all()

    def test_an_undeclared_one_is_recognised(self):
        always = FILE[NONE.groupby(FILE["case"]).transform("any")]
        with pytest.raises(DataError, match="declare it with opt_out='none'"):
            fit(data=always, alt="alt", opt_out=None)
        with pytest.raises(DataError, match=r"opt_out= and a column.*isna"):
            fit(data=always, opt_out=None, missing="raise")
        with pytest.warns(UserWarning, match="declare it with opt_out="):
            fit(opt_out=None)

    @pytest.mark.parametrize(
        ("options", "error", "message"),
        [
            ({"opt_out": "neither"}, DataError, "not a column, and without alt="),
            ({"opt_out": "nome", "alt": "alt"}, ModelError, "Did you mean 'none'"),
            ({"opt_out": "brand"}, DataError, "must be True or 1"),
            ({"opt_out": True}, ModelError, "does not say which rows"),
            ({"opt_out": ["x", "y"], "alt": "alt"}, ModelError, "must be one label"),
            ({"opt_out": FILE["price"] > 9}, DataError, "marks no row"),
            ({"opt_out": FILE["alt"] != "x"}, DataError, "marks several rows"),
            ({"opt_out": NONE.astype(float).mask(FILE.index == 0)}, DataError, "is missing in"),
        ],
    )
    def test_a_wrong_declaration(self, options, error, message):
        with pytest.raises(error, match=message):
            fit(**options)

    def test_new_data_that_forget_to_mark_it(self, plain):
        with pytest.warns(UserWarning, match="lack the column 'none', so they have no opt-out"):
            plain.predict(FILE.drop(columns="none"))

    def test_codes_among_the_products_are_still_found(self):
        with pytest.raises(DataError, match="missing-value code"):
            fit(data=FILE.assign(price=FILE["price"].mask(~NONE & (FILE["case"] < 4), 999)))


class TestAfterTheFit:
    def share_of_none(self, found, data):
        return logit(data, utility(found.params, data))[NONE].sum() / FILE["case"].nunique()

    def test_a_price_is_set_for_the_products_alone(self):
        found = fit(data=written(price=0, size=0, brand="-"))
        margins = found.margins(at={"price": 2.0, "brand": "B"}).summary_frame()
        expected = self.share_of_none(found, FILE.assign(price=2.0, brand="B"))
        assert margins["estimate"].iloc[-1] == pytest.approx(expected)
        shares = found.shares(FILE.assign(price=2.0, brand="B"))
        assert shares.loc["opt_out", "estimate"] == pytest.approx(expected)
        with pytest.raises(ModelError, match="the opt-out, which has no 'price'"):
            found.margins(at={"price": 2.0}, alt="opt_out")

    def test_effects_and_elasticities_move_the_products(self, plain):
        first, h = FILE["alt"] == "x", 1e-6
        base = self.share_of_none(plain, FILE)
        added, scaled = (
            self.share_of_none(plain, FILE.assign(price=FILE["price"] + h * first * unit))
            for unit in (1, FILE["price"])
        )
        effects = plain.get_margeff(variables="price").summary_frame()
        assert list(effects["changed"].unique()) == [1, 2, 3]
        assert effects["estimate"].iloc[3] == pytest.approx((added - base) / h, rel=1e-4)
        table = plain.elasticities("price")
        assert list(table.index) == [1, 2, 3]
        assert table.loc[1, "opt_out"] == pytest.approx((scaled / base - 1) / h, rel=1e-4)

    def test_surplus_is_the_change_in_the_log_sum(self, plain):
        after = FILE.assign(price=FILE["price"] + 1)
        sums = [np.exp(utility(plain.params, d)).groupby(d["case"]).sum() for d in (after, FILE)]
        expected = np.log(sums[0] / sums[1]).mean() / -plain.params["price"]
        assert plain.consumer_surplus(after, "price")["estimate"].item() == pytest.approx(expected)

    def test_it_has_no_curve_against_its_own_price(self, curved):
        [axes] = curved.plot_probabilities("price").axes
        assert [np.isfinite(line.get_ydata()).all() for line in axes.lines] == [True] * 3
        assert len(curved.plot_probabilities("price", "brand", alt=1).axes[0].lines) == 4

    def test_new_labels_need_no_like_for_its_constant_alone(self, plain):
        found = fit("chosen ~ 0 + price + brand + size", **LABELLED)
        new = FILE.replace({"alt": {"x": "w"}}).drop(columns="none")
        assert_allclose(found.predict(new)[["w", "none"]], plain.predict()[[1, "opt_out"]])

    @pytest.mark.parametrize("options", [{}, LABELLED, {"opt_out": NONE.to_numpy()}])
    def test_it_is_saved(self, options, tmp_path):
        data = written(price="-", size=0, brand="none")
        found, path = fit(CURVED, data, **options), tmp_path / "fit.mvglm"
        new, sample = data.assign(**{"<opt_out>": NONE}), found._spec.sample
        found.save(path)
        bare, joined = mvglm.load(path), mvglm.load(path, data=data)
        found.save(path, data=True)
        for opened in (bare, joined, mvglm.load(path), pickle.loads(pickle.dumps(found))):
            assert str(opened.summary()) == str(found.summary())
            pd.testing.assert_frame_equal(opened.predict(new), found.predict())
            for name in ("labelled", "opt_out", "opt_out_column"):
                assert getattr(opened._spec.sample, name) == getattr(sample, name)
