"""A saved fit answers as the fit did. Without its rows it does so, or names data=."""

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from stored_kinds import KINDS, PEOPLE, answer, fit_of, reopened

import mvglm

every_kind = pytest.mark.parametrize("kind", KINDS)


def drawn(figure):
    lines = [line.get_xydata().round(8).tolist() for ax in figure.axes for line in ax.lines]
    texts = [text.get_text() for text in figure.findobj(plt.Text)]
    return lines, texts


def new_rows(fit, frame):
    if hasattr(fit, "shares"):
        return frame[frame["case"] < 9]
    return frame[:9] if "x1" not in str(fit.params) else frame[["x", "z"]].to_numpy()[:9]


def without_rows(fit, frame):
    """What every fit must still answer."""
    new, last = new_rows(fit, frame), fit.params.index[-1]
    questions = {
        "summary": lambda f: f.summary(0.1),
        "tidy": lambda f: f.tidy(),
        "cov_params": lambda f: f.cov_params(),
        "criteria": lambda f: (f.llf, f.llnull, f.nobs, f.df_resid, f.df_model, f.separation),
        "deviance": lambda f: (f.deviance, f.aic, f.bic, f.llr_pvalue),
        "overall test": lambda f: f.test_against_null(),
        "wald": lambda f: f.wald_test(last),
        "t": lambda f: f.t_test(last),
        "anova": lambda f: f.anova("wald"),
        "odds ratios": lambda f: f.odds_ratios(),
        "forest": lambda f: drawn(f.plot_coefficients()),
        "standardized": lambda f: f.standardized_params(),
        "delta method": lambda f: f.delta_method(lambda b: b[last] ** 2),
        "margins": lambda f: f.margins(newdata=new),
        "predict": lambda f: f.predict(new),
        "linear": lambda f: f.predict(new, "linear"),
        "intervals": lambda f: f.get_prediction(new).summary_frame(),
    }
    if hasattr(fit, "draws"):
        questions |= {"draws": lambda f: f.draws, "prior": lambda f: f.prior}
    if not hasattr(fit, "shares"):
        return questions | {
            "equations": lambda f: f.equations(),
            "pairs": lambda f: f.odds_ratios(factor="g"),
            "bins": lambda f: f.odds_ratios(factor="x"),
            "grid": lambda f: f.grid(x=[0, "mean"]),
        }
    price = next(name for name in ("price", "gc", "x2", "x") if name in frame)
    questions |= {
        "shares": lambda f: f.shares(new),
        "elasticities": lambda f: f.elasticities(price, newdata=new),
        "wtp": lambda f: f.wtp(f.params.index[0].removeprefix("class 1 ~ "), price),
        "surplus": lambda f: f.consumer_surplus(new.assign(**{price: 1}), price, before=new),
        "market": lambda f: f.market_shares(new[new["case"] == new["case"].iloc[0]]),
        "logit": lambda f: f.test_against_logit(),
    }
    own = "class_shares", "random_coefficients", "error_correlation", "test_independent_errors"
    return questions | {n: lambda f, n=n: getattr(f, n)() for n in own if hasattr(fit, n)}


def with_rows(fit):
    questions = {
        "own rows": lambda f: f.predict(),
        "residuals": lambda f: f.residuals() if hasattr(f, "shares") else f.residuals("pearson"),
        "simulate": lambda f: f.simulate(0),
        "own margins": lambda f: f.margins(which="cumulative"),
        "table": lambda f: f.pred_table(),
    }
    if hasattr(fit, "draws"):
        questions |= {"loo": lambda f: f.loo(), "check": lambda f: f.predictive_check()}
    if hasattr(fit, "integration"):  # these take long
        return questions
    questions |= {
        "lr": lambda f: f.anova(),
        "effects": lambda f: f.get_margeff(),
        "profile": lambda f: f.conf_int(method="profile", labels=f.params.index[-1]),
        "refit": lambda f: f.model.fit().params.round(6),
        "compare": lambda f: mvglm.compare(f, fit),
    }
    if hasattr(fit, "shares"):
        return questions | {"iia": lambda f: f.test_iia(f.model.alternatives[0])}
    return questions | {
        "gof": lambda f: f.gof(),
        "parallel": lambda f: f.test_parallel(),
        "lipsitz": lambda f: f.test_lipsitz(),
        "range": lambda f: f.grid("x"),
    }


@every_kind
def test_without_its_rows(kind, tmp_path):
    fit, frame = fit_of(kind)
    loaded = reopened(reopened(fit, tmp_path), tmp_path)
    assert type(loaded) is type(fit)
    for name, question in without_rows(fit, frame).items():
        found, expected = answer(question, loaded), answer(question, fit)
        assert found == expected or (kind in ("types", "continuous") and "data=frame" in found), (
            name
        )
    for name, question in with_rows(fit).items():
        found = answer(question, loaded)
        assert "data=frame" in found or found == answer(question, fit), name


@every_kind
def test_with_its_rows(kind, tmp_path):
    fit, frame = fit_of(kind)
    twins = reopened(fit, tmp_path, rows=True), reopened(fit, tmp_path, data=frame)
    for name, question in (with_rows(fit) | {"summary": str}).items():
        expected = answer(question, fit)
        assert [answer(question, twin) for twin in twins] == [expected] * 2, name


def test_what_needs_rows_says_what_does_not(tmp_path):
    loaded = reopened(fit_of("baseline")[0], tmp_path)
    with pytest.raises(mvglm.ModelError, match=r"data=frame.*anova\('wald'\) needs no rows"):
        loaded.anova()
    with pytest.raises(mvglm.ModelError, match=r"data=frame.*observed=False"):
        loaded.plot_probabilities("x")
    with pytest.raises(mvglm.ModelError, match=r"save\(data=True\) needs the rows"):
        loaded.save(tmp_path / "again", data=True)


def test_curves_are_drawn_over_a_given_range(tmp_path):
    fit = fit_of("baseline")[0]
    options = {"by": "g", "at": {"x": [-1, 1]}, "observed": False}
    curves = [
        drawn(one.plot_probabilities("x", **options)) for one in (reopened(fit, tmp_path), fit)
    ]
    assert curves[0] == curves[1]


def test_a_new_alternative_borrows_parameters(tmp_path):
    fit, frame = fit_of("chooser")
    new = frame[:8].assign(alt=frame["alt"][:8].astype(str).replace("bus", "coach"))
    shares = [one.shares(new, like={"coach": "bus"}) for one in (reopened(fit, tmp_path), fit)]
    pd.testing.assert_frame_equal(*shares)


def test_a_limit_that_single_rows_decide_needs_them(tmp_path):
    frame = PEOPLE.assign(y=pd.cut(PEOPLE["x"], [-9, -0.5, 0.5, 9], labels=False))
    with pytest.warns(mvglm.SeparationWarning):
        fit = mvglm.BaselineCategory.from_formula("y ~ x + z", frame).fit()
    loaded = reopened(fit, tmp_path)
    for question in (str, lambda f: f.odds_ratios(), lambda f: drawn(f.plot_coefficients())):
        assert answer(question, loaded) == answer(question, fit)
    with pytest.raises(mvglm.ModelError, match=r"Under separation.*data=frame"):
        loaded.predict(frame)
    assert reopened(fit, tmp_path, data=frame).predict(frame).equals(fit.predict())
