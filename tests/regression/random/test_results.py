"""What a fit with random effects says: of its boundary, its groups, and its tests."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from grouped import CUTS, draw, effects, grouped, layout, probabilities
from numpy.testing import assert_allclose
from random_designs import DESIGNS, VARIANCES, pvalues
from scipy import optimize, stats
from simulated import assert_rate

import mvglm
from mvglm import BaselineCategory, Cumulative, DataError, ModelError
from mvglm.regression.random import known

WINE = mvglm.datasets.load("wine")
FRAME = grouped(np.random.default_rng(0), 12, 18, slope=0.5, id=1.2, room=0.9, week=2.5, item=0.6)


@cache
def fit_of(terms):
    return Cumulative.from_formula(f"y ~ {terms}", FRAME).fit()


def text(printed):
    return " ".join(str(printed).split())


# The boundary, and beyond


def test_a_variance_of_zero_is_the_fit_without_it():
    frame = grouped(np.random.default_rng(1), 30, 6)
    fit, plain = (Cumulative.from_formula(f"y ~ x{r}", frame).fit() for r in (" + (week | id)", ""))
    assert fit.converged
    assert fit.llf == pytest.approx(plain.llf, abs=1e-9)
    assert_allclose(fit.params, [*plain.params, 0, 0, np.nan], atol=1e-7)
    assert_allclose(fit.bse, [*plain.bse, *[np.nan] * 3], atol=1e-6)
    assert not fit.random_effects["id"].any(axis=None)
    assert "Estimated at zero: sd[Intercept | id], sd[week | id]." in text(fit)
    assert (fit.test_random_effects()["pvalue"] == 1).all()
    limits = fit.conf_int(method="profile", labels=list(fit.params.index[-3:]))
    assert list(limits[0]) == [0, 0, -1]
    assert (limits[1] > 0.5).all()


def test_a_perfect_correlation_is_said_plainly():
    fit = Cumulative.from_formula(
        "y ~ x + (1 + x | id)", grouped(np.random.default_rng(3), 30, 6, id=1.0)
    ).fit()
    assert fit.params["corr[Intercept, x | id]"] == 1
    assert fit.bse.isna().tolist() == [False] * 6 + [True]
    assert "Estimated at ±1: corr[Intercept, x | id]." in text(fit)
    nearby = fit.params.copy()
    nearby.iloc[-1] = 0.99
    assert (
        fit.model.loglike(nearby)
        < fit.model.loglike(fit.params)
        == pytest.approx(fit.llf, abs=2e-3)
    )


@pytest.mark.parametrize("seed", range(4))
def test_correlated_effects_are_found_from_any_origin(seed):
    """At a distant origin the intercept's effect is nearly the slope's, and that barely varies."""
    frame = grouped(np.random.default_rng(seed), 30, 6, id=1.0, week=0.3)
    near, far = (
        Cumulative.from_formula(
            "y ~ x + (week | id)", frame.assign(week=frame["week"] + origin)
        ).fit()
        for origin in (0, 400)
    )
    assert far.n_iter < 20
    assert far.llf == pytest.approx(near.llf, abs=1e-4)
    for label in ("x", "sd[week | id]"):
        assert far.params[label] == pytest.approx(near.params[label], abs=2e-3)
        assert far.bse[label] == pytest.approx(near.bse[label], rel=5e-3)


def test_standard_errors_are_those_of_the_hessian():
    fit = fit_of("x + week + (week | id)")
    assert_allclose(fit.cov_params(), np.linalg.inv(-fit.model.hessian(fit.params)), atol=1e-4)


def test_separation_gives_the_limit():
    model = Cumulative.from_formula(
        "rating ~ temperature + contact + (1 | judge)", WINE, nonparallel=["temperature"]
    )
    with pytest.warns(mvglm.SeparationWarning, match="never 1 where temperature = 'warm'"):
        fit = model.fit()
    far = fit.params.replace({np.inf: 40, -np.inf: -40})
    far["4 ~ temperature[T.warm]"] = (
        fit.predict(WINE[WINE["temperature"] == "warm"], "linear").iloc[0, 3] - 40
    )
    assert model.loglike(far) == pytest.approx(fit.llf, abs=1e-5)
    assert_allclose(model.predict(far), fit.predict(), atol=1e-6)
    assert np.isfinite(fit.bse["sd[Intercept | judge]"])
    assert fit.anova()["pvalue"].max() < 0.001
    assert np.isfinite(
        fit.get_prediction(WINE.head(1), conditional=True).summary_frame()["std_err"][:4]
    ).all()


def test_a_perfect_order_within_groups_has_no_finite_spread():
    rng = np.random.default_rng(0)
    frame = layout(rng, 40, 3)
    frame["y"] = np.floor(2 + effects(rng, frame["id"], 1.5) + frame["x"]).clip(1, 4)
    with pytest.warns(
        mvglm.ConvergenceWarning, match=r"'sd\[Intercept \| id\]' moves on.*perfect order"
    ):
        fit = Cumulative.from_formula("y ~ x + (1 | id)", frame).fit()
    assert not fit.converged
    assert "NOT CONVERGED" in str(fit)
    with pytest.raises(DataError, match="predict 'y' perfectly"):
        Cumulative.from_formula("y ~ x + (1 | id)", frame.assign(y=frame["x"] > 0)).fit()


def test_two_sparse_crossed_groupings_get_a_warning():
    rng, rows = np.random.default_rng(0), np.arange(800)
    frame = pd.DataFrame({"id": rows // 2, "item": rows // 4 * 2 + rows % 2})
    shift = effects(rng, frame["id"], 1.5) + effects(rng, frame["item"], 1.5)
    frame["y"] = draw(rng, Cumulative, CUTS + shift[:, None])
    with pytest.warns(mvglm.ConvergenceWarning, match="both have few responses"):
        Cumulative.from_formula("y ~ (1 | id) + (1 | item)", frame).fit()


def test_a_crossed_variance_that_the_approximation_loses_gets_a_warning():
    """The exact likelihood has its maximum near the true 1."""
    rng, rows = np.random.default_rng(2), np.arange(1200)
    frame = pd.DataFrame({"id": rows // 2, "item": rows // 4 * 2 + rows % 2})
    shift = effects(rng, frame["id"], 2.0) + effects(rng, frame["item"], 1.0)
    frame["y"] = draw(rng, Cumulative, shift[:, None])
    with pytest.warns(mvglm.ConvergenceWarning, match="both have few responses"):
        fit = Cumulative.from_formula("y ~ (1 | id) + (1 | item)", frame).fit()
    assert fit.params["sd[Intercept | item]"] == 0


# Degrees of freedom


@pytest.mark.parametrize(
    ("terms", "dfs"),
    [
        ("arm + week + (1 | id)", {"1 ~ Intercept": 10, "arm": 10, "week": np.inf}),
        ("arm * week + x + (week | id)", {"arm": 10, "week": 10, "arm:week": 10, "x": np.inf}),
        ("arm + I(item < 6) + x + (1 | id/room)", {"arm": 10, "I(item < 6)[T.True]": 33}),
        ("arm + week + x + (1 | id) + (1 | item)", {"arm": 10, "week": 16, "x": np.inf}),
    ],
)
def test_coefficients_of_whole_groups_have_their_df(terms, dfs):
    fit = fit_of(terms)
    assert fit.df_inference == 10
    for label, df in dfs.items():
        reference = stats.norm() if np.isinf(df) else stats.t(df)
        pvalue, reach = (
            2 * reference.sf(abs(fit.tvalues[label])),
            reference.isf(0.025) * fit.bse[label],
        )
        assert fit.pvalues[label] == pytest.approx(pvalue)
        assert fit.t_test(label)["pvalue"].item() == pytest.approx(pvalue)
        assert fit.wald_test(label).pvalue == pytest.approx(pvalue)
        assert fit.conf_int().loc[label, 1] == pytest.approx(fit.params[label] + reach)
        if "Intercept" not in label:
            assert fit.odds_ratios().loc[label, "pvalue"] == pytest.approx(pvalue)


def test_a_likelihood_ratio_of_whole_groups_is_that_of_their_means():
    """In large groups the effects are as good as observed, so the test is the two-sample t."""
    frame = grouped(np.random.default_rng(2), 8, 4000, id=1.0)
    fit = Cumulative.from_formula("y ~ arm + (1 | id)", frame).fit()
    means = Cumulative.from_formula("y ~ C(id)", frame).fit().params.to_numpy()[2:] * (
        np.arange(8) > 0
    )
    expected = stats.ttest_ind(means[::2], means[1::2]).pvalue
    smaller = Cumulative.from_formula("y ~ (1 | id)", frame).fit()
    found = [fit.anova().loc["arm", "pvalue"], fit.llr_pvalue, fit.test_terms("arm").pvalue]
    found += [
        fit.compare_lr_test(smaller).pvalue,
        fit.odds_ratios(method="profile")["pvalue"].item(),
    ]
    assert_allclose(found, expected, rtol=0.01)
    assert stats.chi2.sf(fit.llr, 1) < 0.9 * expected


def test_standard_deviations_have_intervals_in_their_range_and_no_z():
    table = fit_of("arm * week + x + (week | id)").tidy().tail(3)
    assert table[["z", "pvalue"]].isna().all(axis=None)
    assert (table["lower"] > [0, 0, -1]).all()
    assert table["upper"].iloc[-1] < 1


@pytest.mark.parametrize(
    "label", ["x", "sd[Intercept | id]", "sd[week | id]", "corr[Intercept, week | id]"]
)
def test_a_profile_limit_is_where_the_best_likelihood_has_fallen(label):
    fit = fit_of("x + week + (week | id)")
    factor = 1 if label == "x" else 12 / 10.5
    others = fit.params.index.drop(label)
    bounds = [(0, 9) if "sd[" in o else (-1, 1) if "corr" in o else (None, None) for o in others]
    limit = fit.conf_int(0.3, "profile", labels=label).iloc[0, 1]
    best = optimize.minimize(
        lambda b: (
            -max(fit.model.loglike({label: limit, **dict(zip(others, b, strict=True))}), -1e4)
        ),
        fit.params[others],
        bounds=bounds,
        method="SLSQP",
    )
    assert 2 * (fit.llf + best.fun) == pytest.approx(factor * stats.chi2.isf(0.3, 1), abs=0.01)


# Comparing


def test_a_slope_is_tested_on_the_boundary():
    larger, smaller = fit_of("x + week + (week | id)"), fit_of("x + week + (1 | id)")
    statistic = 2 * (larger.llf - smaller.llf)
    expected = statistic, stats.chi2.sf(statistic, [1, 2]).mean(), 2
    assert tuple(larger.compare_lr_test(smaller)) == pytest.approx(expected)
    row = larger.test_random_effects().loc["week | id", ["statistic", "pvalue", "df"]]
    assert_allclose(row, expected, rtol=2e-3)
    assert list(larger.test_random_effects().index) == ["week | id", "all"]
    assert larger.compare_lr_test(fit_of("x + week + (week || id)")).df == 1


def test_groupings_are_matched_by_their_rows_and_not_their_names():
    larger = fit_of("x + (1 | id/room)")
    assert larger.compare_lr_test(fit_of("x + (1 | room)")).df == 1
    for other in ("x + (1 | item)", "x + (week | id)"):
        with pytest.raises(ModelError, match="not nested"):
            larger.compare_lr_test(fit_of(other))
    with pytest.raises(ModelError, match="other way round"):
        fit_of("x").compare_lr_test(larger)
    table = mvglm.compare(fit_of("x"), fit_of("x + (1 | id)"), larger)
    assert_allclose(table["lr"][1:], 2 * np.diff(table["llf"]))


def test_other_groups_of_the_same_name_are_no_special_case():
    larger = fit_of("x + week + (1 | id)")
    shuffled = FRAME.sample(frac=1, random_state=0)
    assert (
        larger.compare_lr_test(Cumulative.from_formula("y ~ x + (1 | id)", shuffled).fit()).df == 1
    )
    other = Cumulative.from_formula("y ~ x + (1 | id)", FRAME.assign(id=shuffled["id"].to_numpy()))
    with pytest.raises(ModelError, match="not nested"):
        larger.compare_lr_test(other.fit())


def test_a_nested_fit_is_compared_by_the_crossed_fits_approximation():
    larger = fit_of("x + (1 | id/room) + (1 | item)")
    own = larger.test_random_effects().loc["Intercept | item", "statistic"]
    assert larger.compare_lr_test(fit_of("x + (1 | id/room)")).statistic == pytest.approx(
        own, abs=1e-4
    )
    variances = larger.params[-3:].to_numpy() ** 2
    expected = variances[:2].sum() / (variances.sum() + np.pi**2 / 3)
    assert larger.icc().loc["id:room", "estimate"] == pytest.approx(expected)


def test_the_profile_of_a_slope_does_not_depend_on_its_origin():
    near = fit_of("x + week + (week | id)")
    far = Cumulative.from_formula(near.model.formula, FRAME.assign(week=FRAME["week"] + 2020)).fit()
    limits = [fit.conf_int(method="profile", labels="sd[week | id]") for fit in (near, far)]
    assert_allclose(*limits, rtol=2e-3)
    # So far away, the intercept is the slope's effect over all that time.
    assert_allclose(
        far.conf_int(method="profile", labels="sd[Intercept | id]") / 2020, limits[0], rtol=5e-3
    )


def test_fixed_intercepts_can_have_random_slopes():
    assert fit_of("week + C(id) + (0 + week | id)").df_inference == 11


def test_a_constraint_holds_a_standard_deviation():
    fit = fit_of("x + (1 | id/room)")
    held = fit.model.fit_constrained("sd[Intercept | id] = sd[Intercept | id:room]")
    assert held.params.iloc[-1] == pytest.approx(held.params.iloc[-2])
    assert held.n_params == 5
    assert held.model.loglike(held.params) == pytest.approx(held.llf, abs=2e-3)
    assert fit.compare_lr_test(held).statistic == pytest.approx(2 * (fit.llf - held.llf))
    with pytest.raises(ModelError, match="only the first standard deviation"):
        fit_of("x + week + (week | id)").model.fit_constrained("sd[week | id] = 1")
    with pytest.raises(ModelError, match="no correlations either"):
        fit_of("x + week + (week | id)").model.fit_constrained("sd[Intercept | id] = 0")
    with pytest.raises(ModelError, match="negative standard deviation"):
        fit.model.fit_constrained("sd[Intercept | id] = -1")


def test_structured_thresholds_are_constraints():
    free = fit_of("x + (1 | id)")
    fit = Cumulative.from_formula("y ~ x + (1 | id)", FRAME, thresholds="equidistant").fit()
    held = free.model.fit_constrained("1 ~ Intercept + 3 ~ Intercept = 2 * 2 ~ Intercept")
    assert_allclose(fit.params, held.params, atol=1e-5)
    assert fit.anova().loc["x", "statistic"] == pytest.approx(
        held.anova().loc["x", "statistic"], abs=1e-3
    )
    assert free.compare_lr_test(fit).df == 1


def test_the_test_of_parallel_slopes_has_power_and_agrees_with_the_others():
    rng = np.random.default_rng(0)
    frame = layout(rng, 200, 6)
    eta = CUTS + effects(rng, frame["id"], 1.0)[:, None] + np.outer(frame["week"], [-0.4, 0, 0.4])
    fit = Cumulative.from_formula(
        "y ~ week + (1 | id)", frame.assign(y=draw(rng, Cumulative, eta))
    ).fit()
    score, *others = (fit.test_parallel(method).statistic for method in (None, "lr", "wald"))
    assert score > 10
    assert_allclose(others, score, rtol=0.08)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.gof(),
        lambda fit: fit.test_hosmer_lemeshow(),
        lambda fit: fit.test_lipsitz(),
        lambda fit: fit.test_parallel("brant"),
        lambda fit: fit.latent_rsquared(),
        lambda fit: fit.test_iia(1),
        lambda fit: fit.anova("score"),
        lambda fit: fit.model.information(fit.params),
    ],
)
def test_what_takes_rows_as_independent_is_declined(call):
    with pytest.raises(ModelError, match="random effects"):
        call(fit_of("x + (1 | id)"))


# The groups


def test_intraclass_correlations():
    for terms, shared in (("(1 | id/room)", np.tri(2)), ("(1 | id) + (1 | item)", np.eye(2))):
        fit = fit_of(f"x + {terms}")
        expected = fit.delta_method(
            lambda b, shared=shared: shared @ b[-2:] ** 2 / (sum(b[-2:] ** 2) + np.pi**2 / 3)
        )
        columns = ["estimate", "std_err"]
        assert_allclose(fit.icc()[columns], expected.summary_frame()[columns], rtol=1e-5)
        assert_allclose(fit.cov_re, np.diag(fit.params[-2:] ** 2))


@pytest.mark.parametrize(
    "random", ["(week | id)", "(1 | id) + (1 | room)", "(1 | id) + (1 | item)"]
)
def test_modes_maximise_the_joint_density_and_predict_for_their_groups(random):
    fit = fit_of(f"x + {random}")
    modes, eta = fit.random_effects, fit.predict(which="linear").to_numpy()
    z = np.hstack(
        [
            np.eye(len(frame))[FRAME[name]]
            * (1 if effect == "Intercept" else FRAME[[effect]].to_numpy())
            for name, frame in modes.items()
            for effect in frame
        ]
    )
    u = np.concatenate([frame.to_numpy().T.ravel() for frame in modes.values()])
    sizes = [len(frame) for frame in modes.values() for _ in frame]
    which, group = np.repeat(range(2), sizes), np.concatenate([np.arange(size) for size in sizes])
    precision = np.linalg.inv(
        fit.cov_re.to_numpy()[np.ix_(which, which)] * (group[:, None] == group)
    )

    def log_p(shift):
        return np.log(
            probabilities(Cumulative, eta + (z @ u + shift)[:, None])[FRAME.index, FRAME["y"] - 1]
        )

    assert_allclose(z.T @ (log_p(1e-4) - log_p(-1e-4)) / 2e-4, precision @ u, atol=1e-5)
    curvature = (2 * log_p(0) - log_p(1e-3) - log_p(-1e-3)) / 1e-6
    sds = np.concatenate([frame.to_numpy().T.ravel() for frame in fit.random_effects_sd.values()])
    assert_allclose(sds**2, np.diag(np.linalg.inv(z.T * curvature @ z + precision)), rtol=1e-3)
    assert_allclose(
        fit.predict(which="linear", conditional=True), eta + (z @ u)[:, None], atol=1e-9
    )
    given = fit.predict(conditional=True)
    assert_allclose(given, probabilities(Cumulative, eta + (z @ u)[:, None]), atol=1e-9)
    averages = fit.margins(over="id", conditional=True).summary_frame()["estimate"]
    assert_allclose(averages, np.ravel(given.groupby(FRAME["id"]).mean()), atol=1e-9)


def test_new_groups_are_averaged_over():
    fit, rows = fit_of("x + (1 | id) + (1 | room)"), FRAME.head(2)
    with pytest.warns(mvglm.DataWarning, match=r"no group of the fit \(99\)"):
        found = fit.predict(rows.assign(id=[0, 99], room=99), conditional=True)
    assert_allclose(found[1:], fit.predict(rows[1:]), atol=1e-8)
    within = fit.params.copy()
    within[:3] += fit.random_effects["id"].loc[0, "Intercept"]
    within["sd[Intercept | id]"] = 0.0
    assert_allclose(found[:1], fit.model.predict(within, rows[:1]), atol=1e-8)
    with pytest.raises(DataError, match="lack 'id'"):
        fit.predict(rows.drop(columns="id"), conditional=True)
    with pytest.raises(ModelError, match="for a model with random effects"):
        fit_of("x").predict(conditional=True)


def test_intervals_for_known_groups_cover_their_own_probabilities():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        frame = layout(rng, 30, 12)
        eta = CUTS + (effects(rng, frame["id"], 1.0) + 0.5 * frame["x"].to_numpy())[:, None]
        fit = Cumulative.from_formula(
            "y ~ x + (1 | id)", frame.assign(y=draw(rng, Cumulative, eta))
        ).fit()
        truth = probabilities(Cumulative, eta)[:, 0]
        found = pd.concat(
            [
                fit.get_prediction(frame.head(1), conditional=True).summary_frame()[:1],
                fit.margins(conditional=True).summary_frame()[:1],
            ]
        )
        covered.append(
            (found["lower"] < [truth[0], truth.mean()])
            & (found["upper"] > [truth[0], truth.mean()])
        )
    assert_rate(covered, 0.95)


def test_many_effects_share_their_errors(monkeypatch):
    frame = grouped(np.random.default_rng(0), 900, 4, id=1.5)
    model = Cumulative.from_formula("y ~ x + (1 | id)", frame)
    exact = model.fit().margins(over="arm", conditional=True).summary_frame()
    monkeypatch.setattr(known, "_MOST_EXACT", 300)
    shared = model.fit().margins(over="arm", conditional=True).summary_frame()
    assert_allclose(shared["std_err"], exact["std_err"], rtol=0.1)


def test_effects_are_the_slopes_of_averaged_predictions():
    fit = fit_of("x + week + (week | id)")
    above, below = (fit.predict(FRAME.assign(week=FRAME["week"] + h)).mean() for h in (1e-4, -1e-4))
    found = fit.get_margeff(variables="week").summary_frame()["estimate"]
    assert_allclose(found, (above - below) / 2e-4, atol=1e-6)


@pytest.mark.parametrize("family", [Cumulative, BaselineCategory])
def test_simulation_draws_new_effects_for_the_groups(family):
    frame = grouped(np.random.default_rng(0), 300, 6, family, 0.5, id=1.2)
    fit = family.from_formula("y ~ x + (1 | id)", frame).fit()
    again, kept = (
        family.from_formula(
            "y ~ x + (1 | id)", frame.assign(y=fit.simulate(1, conditional=c))
        ).fit()
        for c in (False, True)
    )
    assert np.abs((again.params - fit.params) / fit.bse).max() < 3.5
    modes = [one.random_effects["id"].iloc[:, 0] for one in (fit, again, kept)]
    assert abs(modes[0].corr(modes[1])) < 0.2 < 0.6 < modes[0].corr(modes[2])


def test_the_caterpillar_plot_has_each_group_in_order():
    fit = fit_of("x + week + (week | id)")
    figure = fit.plot_random_effects()
    assert [axes.get_title() for axes in figure.axes] == ["Intercept", "week"]
    modes, axes = fit.random_effects["id"]["week"].sort_values(), figure.axes[1]
    assert_allclose(axes.lines[0].get_xdata(), modes)
    assert [label.get_text() for label in axes.get_yticklabels()] == list(map(str, modes.index))
    widths = [np.ptp(segment[:, 0]) for segment in axes.collections[0].get_segments()]
    assert_allclose(
        widths, 2 * 1.959964 * fit.random_effects_sd["id"]["week"][modes.index], rtol=1e-6
    )
    with pytest.raises(ModelError, match="group='judge'"):
        fit.plot_random_effects("judge")


def test_the_forest_plot_has_each_coefficients_own_interval():
    fit = fit_of("arm + week + (1 | id)")
    [axes] = fit.plot_coefficients(exponentiate=False).axes
    drawn = [segment[:, 0] for segment in axes.collections[0].get_segments()]
    assert_allclose(drawn, fit.conf_int().loc[["arm", "week"]])


def test_the_summary_and_the_equations_show_the_effects():
    fit = fit_of("arm + x + (1 | id/room)")
    for part in (
        "Cumulative logit random-effects model",
        "nested: 12 groups of id, with 18 responses each; 36 groups of id:room, with 6",
        "Random effects of id:room sd[Intercept]",
        "adaptive Gauss-Hermite quadrature",
        "t on 10 df where they rest on the groups of id",
        "LR test of the random effects",
    ):
        assert part in text(fit)
    assert text(fit.equations()).endswith("x + u[Intercept | id] + u[Intercept | id:room]")


# Levels


@pytest.mark.filterwarnings("ignore::mvglm.SeparationWarning")
@pytest.mark.parametrize(
    "design",
    ["Cumulative, 10 groups of 20", "Continuation, 30 groups of 6", "Cumulative, 100 groups of 2"],
)
def test_default_tests_keep_their_size(design):
    found = pvalues(DESIGNS[design], 40, np.random.default_rng(0))
    assert_rate(found.to_numpy() < 0.05, 0.05)
    assert found.notna().all(axis=None)


def test_the_test_of_a_variance_keeps_its_size():
    found = pvalues(VARIANCES["Intercept, 30 groups of 6"], 200, np.random.default_rng(0))
    assert_rate(found.to_numpy() < 0.05, 0.05)
