"""What a file does not hold."""

import copy
import io
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from posteriors import short
from simulated import survey
from simulated_panels import mixed_model, panel
from stored_kinds import CLUSTERS, members, reopened

import mvglm
from mvglm import BaselineCategory, ConditionalLogit, Cumulative
from mvglm.sklearn import GLMClassifier

pytestmark = pytest.mark.filterwarnings("ignore::mvglm.SeparationWarning")


def patients(n):
    frame = survey(n).rename(index="patient-{}".format)
    ids = frame.index.to_series()
    return frame.assign(
        id="NS" + ids,
        coded=("EW" + ids).astype("category"),
        ward="patient-" + frame["site"].astype(str),
    )


def choices(n):
    frame = panel([("normal", 1, 1), -1], n // 4, 4)
    frame = frame.assign(**{c: "patient-" + frame[c].astype(str) for c in ("case", "person")})
    return frame.assign(
        offer="patient-" + frame.index.astype(str), x=frame["x0"].mask(frame.index == 5)
    )


def conditional(frame, formula, alt):
    with warnings.catch_warnings(action="ignore", category=mvglm.DataWarning):
        return ConditionalLogit.from_formula(formula, frame, case="case", alt=alt).fit()


def by_id(frame):
    ages = dict(zip(frame["id"], frame["x"], strict=True))
    names = {"ages": ages, "age_of": lambda ids: ids.map(ages) ** 2}
    return Cumulative.from_formula("y ~ id.map(ages) + age_of(id)", frame, eval_env=names).fit()


def by_lists(frame):
    names = {"some": "|".join(frame["id"][::3]), "order": [*"abc", *frame["id"]]}
    formula = "y ~ id.str.fullmatch(some) + C(g, levels=order)"
    return Cumulative.from_formula(formula, frame, eval_env=names).fit()


def ordinal(formula, **options):
    return lambda frame: Cumulative.from_formula(formula, frame).fit(**options)


def surveyed(frame):
    design = mvglm.SurveyDesign("w", strata="ward", psu="id")
    frame = frame.assign(w=1 + frame["z"].abs())
    return Cumulative.from_formula("y ~ x", frame, design=design, subpop=frame["z"] < 1).fit()


FITS = {
    "plain": (patients, ordinal("y ~ x + g")),
    "clusters": (patients, ordinal("y ~ x", cov_type="cluster", cov_kwds={"groups": "ward"})),
    "random effects": (patients, ordinal("y ~ x + (1 | ward)")),
    "gee": (patients, lambda frame: Cumulative.from_formula("y ~ x", frame).fit_gee("ward")),
    "posterior": (patients, lambda frame: short(Cumulative.from_formula("y ~ x", frame))),
    "two-way": (
        patients,
        ordinal("y ~ x", cov_type="cluster", cov_kwds={"groups": ["ward", "id"]}),
    ),
    "survey": (patients, surveyed),
    "pooled": (patients, lambda d: mvglm.pool([surveyed(d), surveyed(d.assign(x=d["x"] * 1.1))])),
    "steps": (patients, ordinal("y ~ I(x > 0) + pd.cut(z, [-9, 0, 9]) + center(x)")),
    "ranks": (patients, ordinal("y ~ I(x - x.mean()) + z.rank()")),
    "parts of ids": (patients, ordinal("y ~ x + C(id.str[-1]) + coded.str.len()")),
    "lookups": (patients, by_id),
    "codes of ids": (patients, ordinal("y ~ x + I(coded.cat.codes % 2)")),
    "lists of ids": (patients, by_lists),
    "separated": (
        lambda n: patients(n).assign(y=lambda d: np.digitize(d["x"] + d["z"], [-1, 1])),
        lambda frame: BaselineCategory.from_formula("y ~ x + z", frame).fit(),
    ),
    "dropped sets": (choices, lambda frame: conditional(frame, "chosen ~ x + x1", "alt")),
    "offers": (choices, lambda frame: conditional(frame, "chosen ~ 0 + x0 + x1", "offer")),
    "panel": (
        choices,
        lambda frame: mixed_model(frame[frame.columns.drop("x")], {"x0": "normal"}).fit(),
    ),
}


def numbers_in(path):
    found = []
    for name, content in members(path).items():
        if name.endswith(".npy"):
            found += np.load(io.BytesIO(content)).astype(float).ravel().tolist()
        else:
            found += map(float, re.findall(rb"-?\d+\.\d+(?:e-?\d+)?", content))
    return found


@pytest.mark.parametrize("name", FITS)
def test_a_file_has_no_id_and_no_value_and_does_not_grow(name, tmp_path):
    (make, fit), sizes = FITS[name], []
    for n in (200, 2000):
        fit(frame := make(n)).save(path := tmp_path / "fit")
        assert b"patient-" not in path.read_bytes()
        assert not np.isin(frame.select_dtypes("float").stack(), numbers_in(path)).any()
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0] + 150


def test_a_separated_fit_holds_no_table_of_patterns(tmp_path):
    """Symptoms that together tell the diagnosis: the cone has a row for most patients."""
    symptoms = pd.DataFrame(np.random.default_rng(0).random((150, 8)) < 0.4).add_prefix("s")
    frame = symptoms.assign(y=np.digitize(symptoms.sum(axis=1), [2.5, 3.5]))
    fit = BaselineCategory.from_formula("y ~ " + " + ".join(symptoms), frame).fit()
    assert str(reopened(fit, tmp_path)) == str(fit)
    arrays = [c for name, c in members(tmp_path / "fit.mvglm").items() if name.endswith(".npy")]
    assert max(len(np.load(io.BytesIO(content))) for content in arrays) <= 2 * len(fit.params)


def test_alternatives_that_are_ids_are_not_needed_to_predict(tmp_path):
    fit = conditional(frame := choices(40), "chosen ~ 0 + x0 + x1", "offer")
    loaded, expected = reopened(fit, tmp_path), fit.predict(frame[:6])
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(
        loaded.predict(frame[:6]), expected[frame["offer"][:6]], check_names=False
    )
    assert reopened(fit, tmp_path, data=frame).predict().equals(fit.predict())


def test_with_data_it_has_the_models_columns_alone(tmp_path):
    frame = patients(200)
    names = {"zscore": lambda v: (v - frame["x"].mean()) / frame["x"].std()}
    model = Cumulative.from_formula("y ~ zscore(x)", frame, eval_env=names)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": "ward"})
    loaded = reopened(fit, tmp_path, rows=True, eval_env=names)
    assert b"patient-" not in (tmp_path / "fit.mvglm").read_bytes()
    held = np.isin(frame[["x", "z"]], numbers_in(tmp_path / "fit.mvglm"))
    assert held.mean(axis=0).tolist() == [1, 0]
    assert loaded.predict().index.identical(pd.RangeIndex(200, name="row"))
    with pytest.raises(mvglm.DataError, match="no index to align it with"):
        loaded.model.fit(cov_type="cluster", cov_kwds={"groups": frame["site"]})
    with pytest.raises(mvglm.DataError, match="Open it with data= for the others"):
        loaded.model.fit(**CLUSTERS)


def test_with_data_it_has_no_id_of_those_who_were_filtered_out(tmp_path):
    frame = choices(200).astype({"case": "category"})
    fit = conditional(frame[:120], "chosen ~ x0", "alt")
    assert reopened(fit, tmp_path, rows=True).predict().equals(fit.predict())
    assert frame["case"].iloc[-1].encode() not in (tmp_path / "fit.mvglm").read_bytes()


def test_what_depends_on_many_labels_needs_them(tmp_path):
    frame = patients(200)
    loaded = reopened(ordinal("y ~ I(coded.cat.codes % 2)")(frame), tmp_path)
    with pytest.raises(mvglm.ModelError, match="all the levels of 'coded' needs the rows"):
        loaded.predict(frame[5:9])
    loaded = reopened(fit := ordinal("y ~ g + id.str.len()")(frame), tmp_path)
    with pytest.raises(mvglm.ModelError, match=r"values of 'id' needs the rows.*at="):
        loaded.odds_ratios(factor="g")
    found = loaded.odds_ratios(factor="g", at={"id": "new"})
    assert_allclose(found["odds_ratio"], fit.odds_ratios(factor="g")["odds_ratio"])


class Ranks:
    def memorize_chunk(self, x):
        self.seen = np.sort(x)

    def memorize_finish(self):
        pass

    def transform(self, x):
        return np.interp(x, self.seen, np.linspace(0, 1, len(self.seen)))


def test_the_state_of_a_transform_of_the_users_own_is_not_stored(tmp_path):
    frame, names = patients(200), {"ranks": patsy.stateful_transform(Ranks)}
    fit = Cumulative.from_formula("y ~ ranks(x)", frame, eval_env=names).fit()
    loaded = reopened(fit, tmp_path, eval_env=names)
    assert not np.isin(frame["x"], numbers_in(tmp_path / "fit.mvglm")).any()
    with pytest.raises(mvglm.ModelError, match=r"ranks\(x\).*data=frame"):
        loaded.predict(frame)
    assert_allclose(
        reopened(fit, tmp_path, data=frame, eval_env=names).predict(frame[:3]), fit.predict()[:3]
    )


@pytest.mark.parametrize("method", ["regularized", "auto", "ml"])
def test_a_pickled_classifier_has_no_training_row(method):
    sizes = []
    for frame in map(FITS["separated"][0], (200, 2000)):
        features = frame[["x", "z"]]
        classifier = GLMClassifier(method=method).fit(features, frame["y"], 1 + frame["site"])
        stored = pickle.dumps(classifier)
        assert not any(value.tobytes() in stored for value in features.to_numpy().ravel())
        twin = pickle.loads(pickle.dumps(pickle.loads(stored)))
        assert_allclose(twin.predict_proba(features), classifier.predict_proba(features))
        assert str(twin.results_) == str(classifier.results_)
        sizes.append(len(stored))
    assert sizes[1] < sizes[0] + 150
    for same in (classifier, copy.copy(classifier), copy.deepcopy(classifier)):
        assert len(same.results_.residuals("pearson")) == 2000
