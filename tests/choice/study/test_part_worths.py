"""Part-worths and importance, against the coefficients that they are made of."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from latent_designs import model, survey
from simulated_panels import fit_mixed, panel

import mvglm

LAYOUT = {"case": ["person", "task"], "opt_out": "none"}
FORMULA = "chosen ~ brand + C(battery) + cancelling + price"
DATA = mvglm.datasets.load("conjoint_sim").query("person <= 100")
COLUMNS = ["estimate", "std_err", "lower", "upper"]


def logit(formula=FORMULA, data=DATA):
    return mvglm.ConditionalLogit.from_formula(formula, data, **LAYOUT)


@pytest.fixture(scope="module")
def fit():
    return logit().fit()


def ranges(b):
    brand, battery = ([0, *b.filter(like=name)] for name in ("brand", "battery"))
    spans = np.array([np.ptp(brand), np.ptp(battery), b["cancelling[T.yes]"], 150 * b["price"]])
    return np.abs(spans) / np.abs(spans).sum()


def test_every_level_has_a_row_and_the_reference_is_zero(fit):
    table = fit.part_worths()
    assert table.index.unique("attribute").tolist() == ["brand", "battery", "cancelling", "price"]
    assert table.index[[0, 3, 6, 8]].get_level_values("level").tolist() == ["Aria", 10, "no", 50]
    assert (table.iloc[[0, 3, 6, 8]] == 0).all(axis=None)
    wanted = fit.delta_method(lambda b: [b["brand[T.Coda]"], 150 * b["price"]]).summary_frame()
    assert np.allclose(table.iloc[[2, -1]], wanted[COLUMNS])


def test_importance_is_the_share_of_each_range(fit):
    wanted = fit.delta_method(ranges).summary_frame()
    assert np.allclose(fit.importance().iloc[:, :2], wanted[COLUMNS[:2]], atol=1e-7)
    narrower = fit.importance({"price": [100, 150]})["estimate"]
    assert narrower["price"] < fit.importance().loc["price", "estimate"]


@pytest.mark.parametrize(
    "brand", ["C(brand, Sum)", "C(brand, Treatment('Coda'))", "B + K", "b + k"]
)
def test_the_coding_of_a_factor_does_not_change_its_importance(fit, brand):
    product = DATA["none"] == 0
    dummies = {n: 1 * (DATA["brand"] == level) for n, level in (("B", "Boom"), ("K", "Coda"))}
    effects = {n.lower(): (v - (DATA["brand"] == "Aria")) * product for n, v in dummies.items()}
    other = logit(FORMULA.replace("brand", brand), DATA.assign(**dummies, **effects)).fit()
    found = other.importance().sort_values("estimate")
    assert np.allclose(found, fit.importance().sort_values("estimate"), atol=1e-6)
    if "Treatment" in brand:
        assert other.part_worths().loc[("brand", "Coda"), "estimate"] == 0


def test_transforms_are_followed_and_interactions_averaged():
    fit = logit("chosen ~ np.log(price) + cancelling + cancelling:age").fit()
    b, table = fit.params, fit.part_worths({"price": [60, 120]})["estimate"]
    assert table["price", 120] == pytest.approx(b["np.log(price)"] * np.log(2))
    by_age = b["cancelling[yes]:age"] - b["cancelling[no]:age"]
    wanted = b["cancelling[T.yes]"] + by_age * DATA["age"].mean()
    assert table["cancelling", "yes"] == pytest.approx(wanted)
    assert "cancelling depend on other variables" in str(fit.part_worths())


def test_the_constants_of_labelled_alternatives_are_an_attribute():
    trips = mvglm.datasets.load("travelmode")
    fit = mvglm.ConditionalLogit.from_formula(
        "chosen ~ gc", trips, case="case", alt="alt", ref="bus"
    )
    fit = fit.fit()
    table = fit.part_worths()["estimate"]
    assert (table["alt", "bus"], table["alt", "air"]) == pytest.approx((0, fit.params.iloc[0]))
    assert table["gc"].index[[0, -1]].tolist() == [trips["gc"].min(), trips["gc"].max()]


def test_each_class_has_its_own_and_all_is_their_weighted_mean():
    fit = model(survey(0), starts=2).fit()

    def wanted(b):
        first = 1 / (1 + np.exp(-b["share(class 1) ~ Intercept"]))
        x, price = (
            b[[f"class 1 ~ {n}", f"class 2 ~ {n}"]].abs().to_numpy() for n in ("x", "price")
        )
        each = 2 * x / (2 * x + price)
        return [*each, each @ [first, 1 - first]]

    found = fit.importance({"x": [-1, 1], "price": [0, 1]}).xs("x", level="attribute")
    assert found.index.tolist() == ["class 1", "class 2", "all"]
    assert np.allclose(found.iloc[:, :2], fit.delta_method(wanted).summary_frame()[COLUMNS[:2]])


def test_opposite_tastes_do_not_cancel_in_the_importance():
    fit = fit_mixed(panel([("normal", 0.0, 2.0), -1.0], 150, 6), {"x0": "normal"})
    b, z = fit.params, np.random.default_rng(0).normal(size=10**6)
    own = np.abs(b["x0"] + b["sd[x0]"] * z)
    found = fit.importance({"x0": [0, 1], "x1": [0, 1]}).loc["x0", "estimate"]
    assert found == pytest.approx(np.mean(own / (own + abs(b["x1"]))), abs=0.002)
    assert found > 0.4


def test_a_posterior_summarises_its_draws():
    fit = logit(data=DATA.query("person <= 30")).fit_bayes()
    each = fit.draws.apply(ranges, axis=1, result_type="expand")
    assert np.allclose(fit.importance()["estimate"], each.mean())
    assert fit.part_worths().loc[("brand", "Boom"), "std_err"] == pytest.approx(fit.bse.iloc[1])


def test_a_level_that_nobody_chose_is_infinite_and_importance_says_so():
    took = DATA["chosen"].mul(DATA["brand"] == "Coda").groupby([DATA["person"], DATA["task"]])
    with pytest.warns(mvglm.SeparationWarning):
        fit = logit(data=DATA[took.transform("sum") == 0]).fit()
    assert fit.part_worths().loc[("brand", "Coda"), "estimate"] == -np.inf
    assert fit.importance()["estimate"].isna().all()
    assert "infinite or undetermined" in str(fit.importance())


def test_a_saved_fit_has_them_without_rows(fit, tmp_path):
    fit.save(tmp_path / "fit.mvglm")
    assert str(mvglm.load(tmp_path / "fit.mvglm").part_worths()) == str(fit.part_worths())


def test_the_plots_draw_the_tables(fit):
    panels = fit.plot_part_worths().axes
    assert [axes.get_title() for axes in panels] == ["brand", "battery", "cancelling", "price"]
    assert np.allclose(panels[3].lines[0].get_ydata(), fit.part_worths().loc["price", "estimate"])
    bars = [bar.get_width() for bar in fit.plot_importance().axes[0].patches]
    assert np.allclose(bars, fit.importance()["estimate"].sort_values(ascending=False))
    plt.close("all")


def test_labels_stay_text_in_the_plot():
    data = DATA.assign(brand=DATA["brand"].cat.rename_categories({"Boom": "$_{"}))
    figure = logit(data=data).fit().plot_part_worths()
    figure.canvas.draw()
    assert "$_{" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
    plt.close(figure)


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ({"prize": [1, 2]}, "no variable 'prize'"),
        ({"price": [1]}, "two or more values"),
        ({"brand": ["Aria", "Zed"]}, "never saw"),
        (pd.Index(["price"]), "must be a dict"),
    ],
)
def test_mistaken_levels_are_named(fit, levels, message):
    with pytest.raises((mvglm.ModelError, mvglm.DataError), match=message):
        fit.part_worths(levels)


def test_intervals_of_importance_hold_their_level_beside_an_attribute_of_no_worth():
    worths, covered = {"real": [0, 0.6, 1.2], "idle": [0, 0, 0, 0]}, []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({name: rng.integers(len(v), size=900) for name, v in worths.items()})
        utility = np.take(worths["real"], data["real"]) + rng.gumbel(size=900)
        data = data.assign(case=data.index // 3)
        data["y"] = utility == pd.Series(utility).groupby(data["case"]).transform("max")
        fit = mvglm.ConditionalLogit.from_formula("y ~ C(real) + C(idle)", data, case="case").fit()
        covered.append(fit.importance().loc["idle", "lower"] == 0)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("coding", ["boolean", "effects"])
def test_a_factor_of_four_levels_in_three_columns_is_one_attribute(coding):
    columns = {f"p{level}": DATA["price"] == level for level in (100, 150, 200)}
    if coding == "effects":
        columns = {name: 1 * one - (DATA["price"] == 50) for name, one in columns.items()}
    found = logit("chosen ~ brand + p100 + p150 + p200", DATA.assign(**columns)).fit().importance()
    assert found.index.tolist() == ["brand", "p100/p150/p200"]
    assert np.allclose(found, logit("chosen ~ brand + C(price)").fit().importance(), atol=1e-6)


def test_a_level_of_the_status_quo_alone_has_no_part_worth():
    with pytest.warns(mvglm.IdentificationWarning, match="Aliased"):
        fit = logit("chosen ~ C(battery)", DATA.fillna({"battery": 5})).fit()
    assert np.allclose(fit.part_worths(), logit("chosen ~ C(battery)").fit().part_worths())


def test_a_class_fixed_at_indifference_has_no_importance_and_no_worth_of_money():
    data = survey(0, tastes=[[1.5, -0.5], [0, 0]])
    fit = model(data, starts=2).fit_constrained("class 2 ~ x = 0, class 2 ~ price = 0")
    table = fit.importance()
    assert table.loc["class 2"].isna().all(axis=None)
    assert np.allclose(table.loc["all"], table.loc["class 1"])
    with pytest.warns(mvglm.IdentificationWarning, match="price is 0"):
        assert fit.wtp("x", "price")["estimate"].isna().tolist() == [False, True]
    with pytest.raises(mvglm.ModelError, match="not negative in class 2"):
        fit.consumer_surplus(data, "price")
