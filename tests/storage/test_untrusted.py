"""Opening and using a file runs no code from it."""

import collections
import datetime as dt
import enum
import math
import os
import pickle
from decimal import Decimal
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from simulated import assert_same_fit
from stored_kinds import PEOPLE, reopened

import mvglm
from mvglm import Cumulative, storage

SAVED = Path(__file__).parents[1] / "saved"
NAMES = {
    "numpy": np,
    "log": np.log,
    "expit": special.expit,
    "special": special,
    "math": math,
    "bs": patsy.bs,
    "mean": PEOPLE["x"].mean(),
    "top": np.float32(3.3),
    "knots": PEOPLE["x"].quantile([0.3, 0.7]),
    "edges": np.array([-9, 0, 9]),
    "bins": pd.IntervalIndex.from_breaks([-9, 0, 9]),
    "some": {"a", "b"},
    "first": PEOPLE["g"].unique()[:1],
    "scores": pd.Series({"a": 1.0, "b": 3.0, "c": 4.0}),
    "order": ["c", "a", "b"],
    "start": pd.Timestamp("2022-01-01"),
    "week": dt.timedelta(days=7),
    "column": "x",
    "means": PEOPLE[["x", "z"]].mean(),
    "counts": collections.Counter(PEOPLE["g"]),
    "dt": dt,
}
ORDINARY = [
    "np.log(w) + I(x**2) + Q('z') + Q(column)",
    "numpy.sqrt(w) + log(w) + expit(x) + special.erf(z) + I(x * math.pi * z)",
    "I(x > mean) + I(short >= top) + I((x > 0) & (g != 'a')) + I(2**z / 10**3)",
    "bs(x, knots=knots) + cr(z, df=3, constraints='center') + scale(w)",
    "pd.cut(x, edges) + pd.cut(z, bins) + pd.cut(w, np.arange(0, 9, 2), labels=False)",
    "g.isin(some) + g.isin(first):x + np.where(x > 0, z, 0) + abs(z) + x.clip(-1, 1)",
    "g.map(scores) + k.astype(float) + x.apply(np.tanh) + gap.fillna(0) + h.str.upper()",
    "I(x - means.x) + pow(z - means.loc['z'], 2) + g.map(counts)",
    "I(day > dt.datetime(2021, 1, 1)) + day.dt.is_month_end + x.mod(2)",
    "C(g, Treatment('b'), levels=order) + C(k, levels=range(4)) + stage.cat.codes",
    "I(day > start) + I((day - start) / week) + day.dt.month + I(day < pd.Timestamp('2021'))",
]


def as_format_1(term, variables=None):
    """A released file, with another term and other variables."""

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            return dict if name == "restore" else super().find_class(module, name)

    class Edited:
        def __reduce__(self):
            return storage.restore, (state,)

    with (SAVED / "format1_spline.pickle").open("rb") as stream:
        state = Reader(stream).load()
    state["formula"] = ("impairment",), ((), (term,))
    state["variables"], state["fit"] = cloudpickle.dumps(variables or {}), None
    return pickle.dumps(Edited())


@pytest.mark.parametrize("terms", ORDINARY)
def test_ordinary_formulas_just_work(terms, tmp_path):
    fit = Cumulative.from_formula(f"y ~ {terms}", PEOPLE, eval_env=NAMES).fit()
    (pickled := tmp_path / "pickled").write_bytes(pickle.dumps(fit, pickle.HIGHEST_PROTOCOL))
    for twin in (reopened(fit, tmp_path), reopened(fit, tmp_path, rows=True), mvglm.load(pickled)):
        assert_allclose(twin.predict(PEOPLE[:9]), fit.predict()[:9], 1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_format_1_needs_no_trust_for_such_variables(name):
    names = storage.format1._names(cloudpickle.dumps({name: NAMES[name]}, protocol=4))
    found, expected = names[name]["value"], NAMES[name]
    if isinstance(expected, pd.Series):
        found, expected = found.to_dict(), expected.to_dict()
    assert np.all(found == expected)


def test_terms_of_other_rows_just_work_with_their_rows(tmp_path):
    formula = "y ~ I(x - x.groupby(g).transform('mean')) + z.rank() + pd.qcut(w, 3)"
    fit = Cumulative.from_formula(formula, PEOPLE).fit()
    assert_allclose(reopened(fit, tmp_path, data=PEOPLE).predict(), fit.predict())


X = "life_events"
ACTIVE = [
    f"I({X} + (np.save('marker', 0) or 0))",
    f"I({X} + len({X}.to_csv('marker') or ''))",
    f"I({X} + len({X}.apply('to_csv', path_or_buf='marker') or ''))",
    f"I({X} + len({X}.transform(func='to_csv', path_or_buf='marker')))",
    f"I({X} + (pd.Series.to_pickle({X}, 'marker') or 0))",
    f"I({X} + open('marker', 'w').write(''))",
    f"I({X} + (__import__('os').mkdir('marker') or 0))",
    f"I({X} + (np.log.__class__.__name__ == ''))",
    f"I({X} + ([np][0].save('marker', 0) or 0))",
    f"{X}.map(lambda v: np.save('marker', v) or v)",
    f"I({X} + [np.save('marker', 0) or 0 for _ in [0]][0])",
    "ses.map({'low': 'open(\"marker\", \"w\")', 'high': '0'}).map(eval)",
    f"C({X}, levels=np.save('marker', 0))",
    f"center({X}, np.save('marker', 0))",
    f"I({X} + pow(9, 9**9))",
    f"I({X} + {X}.where({X} > 0, 0, inplace=True))",
    f"I({X} + 9**9**9)",
    f"I({X} + len([0] * 10**12))",
    f"I({X} + sum(range(10**12)))",
]


@pytest.mark.parametrize("term", ACTIVE)
@pytest.mark.parametrize("given", [None, {"np": np, "pd": pd}])
def test_anything_else_is_refused_before_it_runs(term, given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fit").write_bytes(as_format_1(term))
    with pytest.raises(mvglm.DataError, match=r"not known to be harmless.*trusted=True.*eval_env="):
        mvglm.load("fit", eval_env=given)
    assert os.listdir() == ["fit"]


@pytest.mark.parametrize(
    ("call", "variables"),
    [
        (f"{X}.apply(_arguments, path_or_buf='marker')", {"_arguments": "to_csv"}),
        (f"[{X}.apply(_state0, path_or_buf='marker'), center({X})]", {"_state0": "to_csv"}),
        (f"{X}.apply(s.days, path_or_buf='marker')", {"s": pd.Series([abs], ["days"])}),
    ],
)
def test_a_variable_cannot_pass_for_a_function(call, variables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fit").write_bytes(as_format_1(f"I({X} + len([{call}]))", variables))
    with pytest.raises(mvglm.DataError, match="not known to be harmless"):
        mvglm.load("fit")
    assert os.listdir() == ["fit"]


class Doubled:
    def __init__(self, times):
        self.times = times

    def code_without_intercept(self, levels):
        return patsy.ContrastMatrix(self.times * np.eye(3, 2, -1), ["b", "c"])


REGIONS = {site: site % 7 / 2 for site in range(50)}


@pytest.mark.parametrize(
    ("term", "own", "other"),
    [
        ("site.map(f)", REGIONS, REGIONS | {3: 9}),
        ("f(day)", lambda day: day.dt.year, lambda day: day.dt.month),
        ("f(x)", lambda x: x.clip(-2, 2), lambda x: x),
    ],
)
def test_another_function_or_lookup_is_refused(term, own, other, tmp_path):
    fit = Cumulative.from_formula(f"y ~ {term}", PEOPLE, eval_env={"f": own}).fit()
    assert_allclose(reopened(fit, tmp_path, eval_env={"f": own}).predict(PEOPLE), fit.predict())
    with pytest.raises(mvglm.DataError, match=r"other values than it had|no longer gives"):
        reopened(fit, tmp_path, eval_env={"f": other})


def test_a_contrast_of_the_users_own_keeps_its_meaning(tmp_path):
    fit = Cumulative.from_formula("y ~ C(g, f)", PEOPLE, eval_env={"f": Doubled(2)}).fit()
    loaded = reopened(fit, tmp_path, eval_env={"f": Doubled(5)})
    assert_allclose(loaded.predict(PEOPLE), fit.predict())


def test_a_module_that_the_user_gives_is_not_thereby_trusted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fit").write_bytes(as_format_1(f"I({X} + (os.mkdir('marker') or 0))", {"os": os}))
    for given, cause in ((None, "uses 'os'"), ({"os": os}, "os.mkdir is not known")):
        with pytest.raises(mvglm.DataError, match=cause):
            mvglm.load("fit", eval_env=given)
    assert os.listdir() == ["fit"]


def test_a_pickle_runs_nothing(tmp_path):
    class Active:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "marker"),)

    for content in (pickle.dumps(Active()), as_format_1(f"I({X} + k)", {"k": Active()})):
        (path := tmp_path / "fit").write_bytes(content)
        with pytest.raises(mvglm.DataError, match="trusted=True"):
            mvglm.load(path)
    assert os.listdir(tmp_path) == ["fit"]


def test_the_scale_formula_is_checked_too(tmp_path):
    fit = Cumulative.from_formula("y ~ x", PEOPLE, scale="~ z.map(lambda v: v)").fit()
    with pytest.raises(mvglm.DataError, match="a lambda is not known to be harmless"):
        reopened(fit, tmp_path)
    assert_allclose(reopened(fit, tmp_path, trusted=True).predict(PEOPLE), fit.predict())


def test_what_can_be_imported_needs_trust_alone(tmp_path):
    names = {"stats": stats}
    fit = Cumulative.from_formula("y ~ stats.norm.cdf(x)", PEOPLE, eval_env=names).fit()
    with pytest.raises(mvglm.DataError, match=r"uses 'stats'.*trusted=True"):
        reopened(fit, tmp_path)
    assert_allclose(reopened(fit, tmp_path, trusted=True).predict(PEOPLE), fit.predict())


class Study:
    knot = 0.5

    @staticmethod
    def hinge(values):
        return np.maximum(values, 0)


@pytest.mark.parametrize("rows", [False, True])
def test_own_functions_are_given_again_and_checked(rows, tmp_path):
    names = {"square": lambda v: v * v, "Study": Study, "cut": 0.3}
    formula = "y ~ square(x) + Study.hinge(z - Study.knot) + I(x > cut)"
    fit = Cumulative.from_formula(formula, PEOPLE, eval_env=names).fit()
    for trusted in (False, True):
        with pytest.raises(
            mvglm.DataError, match=r"does not hold. Pass eval_env=\{'square': square"
        ):
            reopened(fit, tmp_path, rows=rows, trusted=trusted)
    loaded = reopened(fit, tmp_path, rows=rows, eval_env=names | {"cut": 99})  # the fit's stays
    assert_allclose(loaded.predict(PEOPLE), fit.predict())
    with pytest.raises(mvglm.DataError, match=r"square\(x\) no longer gives the values"):
        reopened(fit, tmp_path, rows=rows, eval_env=names | {"square": lambda v: v**3})


@pytest.mark.parametrize(
    "labels",
    [
        [(1, "a"), (2, "b")],
        [Decimal("0.5"), Decimal(2)],
        [dt.date(2020, 1, 1), dt.date(2021, 1, 1)],
        [dt.time(9), dt.time(17)],
        pd.period_range("2020", periods=2, freq="Q"),
        pd.date_range("2020", periods=2, tz="Asia/Tokyo"),
        pd.to_timedelta([1, 2], "D"),
        [2**70, 2**70 + 1],
        [np.inf, 0.5],
        ["$", 'é"\n'],
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_come_back_as_they_were(labels, tmp_path):
    levels = pd.Index(labels, tupleize_cols=False)
    frame = PEOPLE.assign(y=pd.Categorical.from_codes(PEOPLE["k"] % 2, levels))
    frame["g"] = pd.Categorical.from_codes(1 * (frame["h"] == "u"), levels)
    fit = mvglm.BaselineCategory.from_formula("y ~ g", frame).fit()
    for twin in (reopened(fit, tmp_path), reopened(fit, tmp_path, rows=True)):
        assert repr(twin.model.categories) == repr(fit.model.categories)
        pd.testing.assert_frame_equal(twin.predict(frame), fit.predict())


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


def test_labels_of_the_users_own_class_go_only_into_pickles(tmp_path):
    frame = PEOPLE.assign(g=pd.Categorical.from_codes(PEOPLE["k"] % 2, list(Side)))
    fit = Cumulative.from_formula("y ~ g", frame).fit()
    with pytest.raises(mvglm.ModelError, match=r"is a Side.*text or numbers"):
        fit.save(tmp_path / "fit")
    assert not os.listdir(tmp_path)
    path = tmp_path / "fit"
    path.write_bytes(pickle.dumps(fit))
    with pytest.raises(mvglm.DataError, match=r"Side.*trusted=True"):
        mvglm.load(path)
    assert_same_fit(mvglm.load(path, trusted=True), fit)
