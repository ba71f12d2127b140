"""The sampler's diagnostics, leave-one-out cross-validation and the predictive check."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from posteriors import PEOPLE, short, travel
from scipy import special, stats
from simulated import survey

import mvglm
from mvglm import BaselineCategory, ConvergenceWarning, Cumulative, DataError, ModelError
from mvglm.bayes.sampling import Chains
from mvglm.core.hmc import Sampler
from mvglm.core.walls import Walls


def sampled(density, size, walls=None, mode=0.0, count=1500):
    start, rng = np.full(size, mode), np.random.default_rng(0)
    return Sampler(density, walls, start, np.eye(size), 4, 0.8, rng, lambda: None).draw(count)


def test_the_sampler_learns_a_metric_and_needs_only_a_rough_gradient():
    sd = np.array([0.02, 1.0, 30.0])

    def density(x, is_end):
        return -((x / sd) ** 2).sum(axis=1) / 2, -x / sd**2 * (1.0 if is_end else 1.1) + 0.1 / sd

    draws = sampled(density, 3).positions / sd
    assert array_stats.ess(draws.transpose(2, 0, 1)).min() > 1500
    assert_allclose(draws.mean(axis=(0, 1)), 0, atol=0.1)
    assert_allclose(draws.std(axis=(0, 1)), 1, atol=0.06)


def test_trajectories_bounce_off_walls():
    quadrant = Walls(np.eye(2)[None], np.eye(2))
    found = sampled(lambda x, _: (-(x**2).sum(axis=1) / 2, -x), 2, quadrant, mode=0.1)
    assert not found.divergent.any()
    assert_allclose(found.positions.mean(axis=(0, 1)), stats.halfnorm.mean(), atol=0.05)
    assert_allclose(found.positions.std(axis=(0, 1)), stats.halfnorm.std(), atol=0.05)


def test_a_seed_repeats():
    model = Cumulative.from_formula("y ~ x", PEOPLE)
    first, again, other = (short(model, 40, rng=seed).draws for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert short(model, 40).draws.equals(short(model, 40).draws)


def test_a_short_run_warns_and_says_what_to_do():
    with pytest.warns(ConvergenceWarning, match="under 400 effective draws.*Leave out draws="):
        fit = Cumulative.from_formula("y ~ x", PEOPLE).fit_bayes(draws=100)
    assert not fit.converged
    assert "NOT CONVERGED" in fit.summary().title


def test_chains_that_differ_or_diverge_are_reported():
    values = np.random.default_rng(0).normal(size=(4, 6000, 2))
    values[0, :, 1] += 0.5
    chains = Chains.judged(values, np.arange(24_000).reshape(4, -1) < 240, np.ones(2, bool))
    mixing, divergence = (caution.message for caution in chains.cautions(pd.Index(["a", "b"])))
    assert "R-hat is over 1.01 for 'b'" in mixing
    assert "draws=96000" in mixing
    assert "240 of 24,000 trajectories diverged" in divergence


def test_arviz_gets_the_chains():
    fit = short(Cumulative.from_formula("y ~ x + g", PEOPLE), chains=2)
    tree = fit.to_arviz()
    assert_allclose(
        tree.posterior["params"].sel(parameter="x"), fit.draws["x"].to_numpy().reshape(2, -1)
    )
    assert int(tree.sample_stats["diverging"].sum()) == fit.divergences


def test_loo_is_that_of_refitting_without_each_subject():
    table = pd.DataFrame({"x": [0, 0, 1, 1, 2, 2], "y": [0, 1] * 3, "n": [9, 4, 6, 6, 2, 8]})
    fit = BaselineCategory.from_formula("y ~ x", table, freq_weights="n").fit_bayes(2.0, 8000)
    a, b = np.meshgrid(*[np.linspace(-7, 7, 201)] * 2)  # the exact posterior, on a grid
    p = np.array([special.expit((1 - 2 * y) * (a + b * x)) for x, y, _ in table.to_numpy()])
    posterior = (p ** table["n"].to_numpy()[:, None, None]).prod(axis=0) * np.exp(
        -(a**2 + b**2) / 8
    )
    exact = np.log(posterior.sum() / (posterior / p).sum(axis=(1, 2)))
    loo, each = fit.loo(), np.repeat(exact, table["n"])
    assert_allclose(loo.pointwise["elpd"], exact, atol=0.03)
    assert loo.elpd == pytest.approx(each.sum(), abs=0.2)
    assert loo.std_err == pytest.approx(np.sqrt(len(each)) * each.std(ddof=1), rel=0.05)
    fitted = np.log((posterior * p).sum(axis=(1, 2)) / posterior.sum())
    assert loo.p_loo == pytest.approx(table["n"] @ (fitted - exact), abs=0.15)


def test_loo_warns_of_a_subject_who_is_alone():
    frame = PEOPLE.assign(alone=PEOPLE.index == 7)
    with pytest.warns(mvglm.SpecificationWarning, match="Pareto k over 0.7, in 7"):
        BaselineCategory.from_formula("y ~ alone", frame).fit_bayes(prior_sd=10).loo()


def test_fits_are_compared_subject_by_subject():
    frame = survey(200)
    fits = [
        BaselineCategory.from_formula(
            "y ~ h", frame, categories=["mild", "none", "severe", "moderate"]
        ),
        Cumulative.from_formula("y ~ x + z", frame),
    ]
    fits = [model.fit_bayes() for model in fits]
    table = mvglm.compare(fits, names=["null", "true"])
    gaps = np.subtract(*(fit.loo().pointwise["elpd"] for fit in fits))
    assert_allclose(table.loc["null", "elpd_diff":], [gaps.sum(), gaps.std() * np.sqrt(200)])
    assert table.loc["null", "elpd_diff"] < -2 * table.loc["null", "diff_std_err"]
    for rows, message in ((frame[:150], "different observations"), (frame[::-1], "same frame")):
        with pytest.raises(DataError, match=message):
            mvglm.compare(fits[1], Cumulative.from_formula("y ~ x", rows).fit_bayes())
    with pytest.raises(ModelError, match="all with fit_bayes"):
        mvglm.compare(fits[1], fits[1].model.fit())


def test_the_predictive_check_finds_an_omitted_variable_and_passes_the_true_model():
    frame = survey(1500)
    right, wrong = (
        Cumulative.from_formula(f, frame).fit_bayes() for f in ("y ~ x + z + g", "y ~ x")
    )
    assert 0.05 < right.predictive_check("g").prob_worse < 0.95
    assert 0.05 < right.predictive_check().prob_worse < 0.95
    check = wrong.predictive_check("g")
    assert check.prob_worse < 0.005
    assert (
        check.table["observed"].tolist() == np.ravel(pd.crosstab(frame["g"], frame["y"])).tolist()
    )
    assert_allclose(
        check.table["expected"], np.ravel(wrong.predict().groupby(frame["g"]).sum()), 0.01
    )
    assert [axes.get_title() for axes in check.plot().axes] == ["g = a", "g = b", "g = c"]
    plt.close("all")


def test_simulated_counts_are_beta_binomial():
    frame = pd.DataFrame({"y": [0, 1], "n": [60, 140]})
    fit = BaselineCategory.from_formula("y ~ 1", frame, freq_weights="n").fit_bayes(prior_sd=100)
    found = fit.predictive_check(alpha=0.2).table.iloc[0]
    assert_allclose(
        found[["lower", "upper"]].tolist(), stats.betabinom(200, 60, 140).ppf([0.1, 0.9]), atol=2
    )


def test_choices_are_checked_in_their_classification_table():
    fit, frame = travel("logit")
    assert (
        fit.predictive_check().table["observed"].tolist() == np.ravel(fit.pred_table().T).tolist()
    )
    by_size = fit.predictive_check("psize").table.groupby("group", sort=False)["observed"].sum()
    assert by_size.tolist() == frame.groupby("psize")["chosen"].sum().tolist()
