"""Checks of fit for sparse data, on groups of subjects with similar fitted responses."""

import numpy as np
import pandas as pd
from scipy import special

from mvglm.arrays import Array
from mvglm.data.formula import Formula
from mvglm.data.source import FrameSource
from mvglm.data.table import Labels
from mvglm.errors import ModelError, check_option, is_whole
from mvglm.inference.capabilities import Need, has, reference_of, require
from mvglm.inference.distributions import chi2_pvalue
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import hypothesis_test, likelihood_ratio, method_notes
from mvglm.inference.score import ScoreTest
from mvglm.regression.checks.goodness import MORE_TERMS, OTHER_CHECKS, discrepancies
from mvglm.regression.data.sample import RegressionSample
from mvglm.regression.predictor import RegressionPredictor
from mvglm.regression.scored import ScoredSpec
from mvglm.regression.specification import RegressionSpec
from mvglm.report.tables import HypothesisTest

_NULL = "the model's probabilities are right"


def fitted_score(spec: RegressionSpec, p: Array) -> Array:
    """One number by which subjects with these probabilities (J, n) are grouped."""
    if isinstance(spec, ScoredSpec):  # the linear predictor, whatever order the scores are in
        return special.expit(np.subtract(*np.log(p[spec.modelled[[-1, 0]]].clip(1e-300))))
    return np.arange(len(p)) @ p if spec.family.ordinal else 1 - p[spec.modelled[-1]]


def _groups(estimates: Estimates[RegressionSpec], wanted: int, name: str) -> tuple[Array, Array]:
    """Each cell's group and expected counts (J, n). Equal scores stay in one group."""
    spec = estimates.spec
    if not is_whole(wanted) or wanted < 3:
        raise ModelError(f"groups={wanted!r} must be a whole number, and at least 3.")
    cells = spec.sample.local_cells(name)
    p = RegressionPredictor.of(estimates).fitted(cells.table)
    tie = np.unique(fitted_score(spec, p).round(10), return_inverse=True)[1]
    sizes = np.bincount(tie, cells.frequencies)
    middle = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    group = np.unique(np.floor(middle * wanted + 1e-9), return_inverse=True)[1][tie]
    if group.max() < 2 or len(sizes) < 2 * (group.max() + 1):
        other = "Use gof(), which suits such data"
        if not has(estimates, Need.TRUE_LIKELIHOOD):
            other = "Add the interactions and test them with anova()"
        raise ModelError(
            f"{name} pools subjects with similar fitted values, but there are only {len(sizes)} "
            f"different ones. {other}{', or ask for fewer groups' if len(sizes) >= 6 else ''}."
        )
    return group, p * cells.frequencies


def hosmer_lemeshow(estimates: Estimates[RegressionSpec], groups: int) -> HypothesisTest:
    """Fagerland, Hosmer and Bofin (2008) if nominal; Fagerland and Hosmer (2013) if ordinal."""
    what = "The Hosmer-Lemeshow test"
    require(estimates, Need.LIKELIHOOD | Need.FIXED_EFFECTS_ONLY, what, MORE_TERMS)
    require(estimates, Need.LIKELIHOOD_RATIOS, what, OTHER_CHECKS)
    spec = estimates.spec
    group, fitted = _groups(estimates, groups, "The Hosmer-Lemeshow test")
    cells, g, q = spec.sample.local_cells(""), int(group.max()) + 1, spec.kernel.n_equations
    expected = np.array([np.bincount(group, row, g) for row in fitted])
    observed = cells.counts_by(group, len(expected))
    statistic = discrepancies(observed, expected)[1]
    df = (g - 2) * q
    if spec.family.ordinal and spec.kernel.n_own == 1 and not isinstance(spec, ScoredSpec):
        df += q - 1  # with one shared slope, the groups use up one trend, not one an equation
    columns: dict[str, Array] = {}
    for category, seen, predicted in zip(spec.categories, observed, expected, strict=True):
        columns |= {f"{category} obs": seen, f"{category} exp": predicted}
    table = pd.DataFrame(columns, pd.RangeIndex(1, g + 1, name="group"))
    small = int((expected[spec.modelled] < 1).sum())
    rough = f"{small} expected counts are under 1, so the p-value is rough. Use fewer groups."
    title, notes = f"Hosmer-Lemeshow test, {g} groups", [rough] if small else []
    return HypothesisTest(statistic, chi2_pvalue(statistic, df), df, title, _NULL, notes, table)


def lipsitz(
    estimates: Estimates[RegressionSpec], groups: int | None, method: str | None
) -> HypothesisTest:
    """Lipsitz, Fitzmaurice and Molenberghs (1996): the test of adding the groups as a factor."""
    spec = estimates.spec
    needs = Need.TESTS | Need.LIKELIHOOD | Need.FIXED_EFFECTS_ONLY
    require(estimates, needs, "The Lipsitz test", MORE_TERMS)
    most = int(spec.nobs / (5 * len(spec.modelled)))  # their bound, for five subjects a cell
    # Each group costs a parameter in every equation of its own, and clusters must be left over.
    all_own = spec.family.nonparallel is True or not spec.family.ordinal
    each = spec.kernel.n_equations if all_own else 1
    usual = min(np.clip(most, 6, 10), max(3, 1 + estimates.df_inference / (2 * each)))
    wanted = int(usual) if groups is None else groups
    if isinstance(spec, ScoredSpec):
        if method == "lr":
            raise ModelError(
                "The groups would change the scores too, so their likelihood ratio is not "
                "chi-squared. Leave out method=."
            )
        method = method or "score"
    if method is None:
        method = "lr" if has(estimates, Need.CHI_SQUARED_LR) and wanted <= most else "score"
    check_option("method", method, ("lr", "score"))
    if method == "lr":
        require(
            estimates, Need.LIKELIHOOD_RATIOS, "The likelihood-ratio test", "Leave out method=."
        )
    require(estimates, Need.CONVERGENCE | Need.UNCONSTRAINED, "The Lipsitz test")
    group, _ = _groups(estimates, wanted, "The Lipsitz test")
    larger, g = _with_groups(spec, group), int(group.max()) + 1
    if method == "lr":
        optimum = larger.maximise()
        larger.review(optimum)
        found = likelihood_ratio(optimum, estimates.optimum)
    else:
        null = larger.without_terms({"<group>"})
        score_test = ScoreTest(larger, larger.maximise(null), estimates)
        found = score_test.statistic(larger.problem.space, null)
    notes = method_notes(estimates, method, [found])
    if method == "lr" and g > most:
        notes.append(f"With {spec.nobs:,.0f} subjects in {g} groups it rejects too often.")
    what = f"of fit (Lipsitz), {g} groups"
    return hypothesis_test(found, reference_of(estimates, method), method, what, _NULL, notes)


def _with_groups(spec: RegressionSpec, group: Array) -> RegressionSpec:
    """The model with each cell's group as a further factor."""
    sample = spec.sample
    table, source = sample.local_cells("").table, sample.local_source("")
    for factor in sample.every_factor:  # they are evaluated again below
        factor.check_unchanged()
    codes = np.zeros(table.full_length, int)
    codes[table.positions] = group
    labels = Labels(codes, list(range(group.max() + 1)), declared=True)
    formula = Formula(spec.formula.response, (*spec.formula.terms, ("<group>",)))
    extended = RegressionSample(
        FrameSource(source.frame, source.columns | {"<group>": labels}),
        sample.captured,
        [formula, *filter(None, [spec.scale_formula])],
        sample.roles,
        sample.categories,
        missing="drop",
        ordinal=spec.family.ordinal,
        design=sample.design,
    )
    larger = RegressionSpec(extended, spec.family, formula, spec.scale_formula)
    return type(spec)(larger) if isinstance(spec, ScoredSpec) else larger
