"""Test statistics, their p-values and notes, and Wald tests of linear hypotheses."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.information import unit_diagonal
from mvglm.core.problem import Optimum
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.errors import ModelError
from mvglm.inference.capabilities import Need, has, reference_of
from mvglm.inference.distributions import Reference, adjusted_f, lr_pvalue
from mvglm.inference.draws import credible_note, posterior_columns
from mvglm.inference.estimates import Estimates
from mvglm.inference.group_level import bartlett_factor, bartlett_note
from mvglm.inference.rao_scott import RAO_SCOTT
from mvglm.inference.specification import Specification
from mvglm.inference.variance import Sandwich
from mvglm.report.tables import TESTS, HypothesisTest, ResultTable

Statistic = tuple[float, int]  # on the scale of chi-squared, with its degrees of freedom


def restrictions(larger: Subspace, smaller: Subspace) -> Array:
    """Orthonormal rows, within ``larger``, that are constant on its part ``smaller``."""
    return (larger.basis @ span_and_complement(larger.basis.T @ smaller.basis)[1]).T


def quadratic_form(vector: Array, matrix: Array) -> tuple[float, int, bool]:
    """v′M⁻v, the rank of M, and whether M has no negative eigenvalue."""
    if not (np.isfinite(matrix).all() and np.isfinite(vector).all()):
        return np.nan, len(vector), True
    scaled, scale = unit_diagonal(matrix)
    values, vectors = np.linalg.eigh(scaled)
    used = np.abs(values) > 1e-11
    along = (vector * scale) @ vectors[:, used]
    return float(along @ (along / values[used])), int(used.sum()), bool((values[used] > 0).all())


def wald_statistic(
    estimates: Estimates[Specification], values: Array, gradients: Array
) -> Statistic:
    """The test that these functions are all zero; NaN if one is infinite or undetermined."""
    space = estimates.spec.problem.space
    sizes = np.linalg.norm(gradients, axis=1)
    sizes[sizes == 0] = 1.0
    # Orthonormal gradients keep year and year² from looking like one hypothesis.
    left, spread, right = np.linalg.svd(gradients / sizes[:, None] @ space.basis, False)
    df = int((spread > 1e-11).sum())
    if (estimates.limits(gradients) != 0).any():
        return np.nan, df
    rows = right[:df] @ space.basis.T
    contrasts = left[:, :df].T @ (values / sizes) / spread[:df]
    statistic, rank, _ = quadratic_form(
        contrasts, rows @ estimates.covariance.for_test(rows) @ rows.T
    )
    measured = rank == df and not estimates.covariance.misses_any(rows)
    return statistic if measured else np.nan, df


def likelihood_ratio(larger: Optimum, smaller: Optimum) -> Statistic:
    """Twice the gain, and its degrees of freedom; NaN unless both searches converged."""
    gain = max(2 * (larger.llf - smaller.llf), 0.0)
    return gain if larger.converged and smaller.converged else np.nan, larger.rank - smaller.rank


def hypothesis_test(
    found: Statistic,
    reference: Reference,
    kind: str,
    what: str,
    null: str,
    notes: Sequence[str] = (),
    table: pd.DataFrame | None = None,
) -> HypothesisTest:
    """A statistic, referred to the chi-squared or the adjusted F distribution."""
    statistic, df = found
    fvalue, df_denom, pvalue = adjusted_f(statistic, df, reference)
    title = f"{TESTS.get(kind, kind).capitalize()} test {what}".strip()
    return HypothesisTest(statistic, pvalue, df, title, null, notes, table, fvalue, df_denom, kind)


def lr_test(
    estimates: Estimates[Specification],
    found: Statistic,
    zero_variances: Array,
    what: str,
    null: str,
    smaller: Subspace | None = None,
) -> HypothesisTest:
    """A likelihood ratio within this fit: chi-squared, a mixture on a boundary, or scaled F.

    With random effects, the ``smaller`` model's parameters give Bartlett's correction.
    """
    found, reference = (found[0] / estimates.dispersion, found[1]), reference_of(estimates, "lr")
    spec = estimates.spec
    own = smaller and spec.lr_pvalue(
        found, spec.problem.space, smaller, estimates.dispersion, reference.df
    )
    if own or (not has(estimates, Need.UNIT_DISPERSION) and not len(zero_variances)):
        notes = method_notes(estimates, "lr", [found] if own else [])
        test = hypothesis_test(found, reference, "lr", what, null, notes)
        return replace(test, pvalue=own[0], notes=[*notes, own[1]]) if own else test
    factor = (
        bartlett_factor(spec.group_levels, spec.problem.space, smaller, found[1])
        if smaller
        else 1.0
    )
    pvalue, remarks = lr_pvalue(found[0] / factor, found[1], zero_variances)
    test = hypothesis_test(found, reference, "lr", what, null, [*remarks, *bartlett_note([factor])])
    return replace(test, pvalue=pvalue)


def test_frame(
    results: dict[str, Statistic], reference: Reference | Sequence[Reference]
) -> pd.DataFrame:
    """Statistics and degrees of freedom by term, with p-values from one reference or one each."""
    references = [reference] * len(results) if isinstance(reference, Reference) else reference
    frame = pd.DataFrame(
        [
            (*found, *adjusted_f(*found, one))
            for found, one in zip(results.values(), references, strict=True)
        ],
        pd.Index(list(results), name="term"),
        ["statistic", "df", "fvalue", "df_denom", "pvalue"],
    )
    finite = any(np.isfinite(one.df) for one in references)
    return frame if finite else frame.drop(columns=["fvalue", "df_denom"])


def method_notes(
    estimates: Estimates[Specification], test: str, results: Iterable[Statistic]
) -> list[str]:
    """What a kind of test rests on for this fit, and why any result is NaN."""
    notes = []
    if estimates.imputations:
        notes.append(f"By the D1 rule, over {len(estimates.imputations):,} imputations.")
    if estimates.spec.sample.design is not None:
        adjusted = (
            f"From the design, on {estimates.covariance.df_inference:,} df, with an adjusted F."
        )
        notes.append(RAO_SCOTT if test == "lr" else adjusted)
    elif estimates.n_clusters:
        sandwich = test != "wald" or isinstance(estimates.variance, Sandwich)
        source = "sandwich" if sandwich else estimates.variance.description
        notes.append(f"From the {source} of {estimates.n_clusters:,} clusters, with an adjusted F.")
    elif not has(estimates, Need.UNIT_DISPERSION):
        notes.append(f"Divided by the dispersion, {estimates.dispersion:.4g}, and referred to F.")
    elif test == "wald" or not has(estimates, Need.TRUE_LIKELIHOOD):
        notes.append(f"Covariance: {estimates.variance.description}.")
    elif test == "score":
        notes.append("From the expected information.")
    causes = (_no_statistic(estimates, test, df) for value, df in results if np.isnan(value))
    return [*notes, *dict.fromkeys(causes)]


def _no_statistic(estimates: Estimates[Specification], test: str, df: int) -> str:
    covariance = estimates.covariance
    if df > covariance.df_inference and covariance.reference.whole_matrix:
        units = "clusters" if estimates.variance.groups else "replicates, or PSUs beyond the strata"
        return (
            f"NaN: a test of {df:,} df needs more than {df:,} {units}. Test fewer parameters at a "
            "time."
        )
    if test != "wald" or not estimates.optimum.converged:
        return "NaN: a fit did not converge, or the data say nothing of the hypothesis."
    if covariance.failed:
        return "NaN: some replicates leave these estimates undetermined. Use test='score'."
    if covariance.unseen is not None and estimates.optimum.direction is None:
        return "NaN: some of these estimates rest on too few clusters for the sandwich."
    cause = "NaN: infinite or undetermined estimates have no Wald test."
    can_score = estimates.spec.is_identified_without_terms and has(estimates, Need.LIKELIHOOD)
    if has(estimates, Need.CHI_SQUARED_LR) or can_score:
        return f"{cause} Call anova() with no argument."
    return cause


def refuse_irregular(reason: str) -> None:
    """Decline a test for which the model gives a reason."""
    if reason:
        raise ModelError(f"There is no such test: {reason}")


def _check_regular(spec: Specification, rows: Array, constants: Array) -> None:
    if spec.has_irregular_hypotheses:
        null = spec.problem.space.where(*spec.parameters.on_working(rows, constants))
        refuse_irregular(spec.irregular(null))


def wald_test(estimates: Estimates[Specification], hypothesis: Any) -> HypothesisTest:
    """The joint test of linear hypotheses on the public parameters."""
    rows, constants, names = estimates.spec.parameters.read_hypothesis(hypothesis)
    if estimates.spec.constraints is not None:
        estimates.spec.constraints.check_hypothesis(rows, constants)
    _check_regular(estimates.spec, rows, constants)
    values = rows @ estimates.spec.parameters.public(estimates.theta) - constants
    found = wald_statistic(estimates, values, rows @ estimates.jacobian)
    null = "; ".join(f"{name} = {value:g}" for name, value in zip(names, constants, strict=True))
    notes = method_notes(estimates, "wald", [found])
    reference = estimates.covariance.reference_for(rows @ estimates.jacobian)
    return hypothesis_test(found, reference, "wald", "", null, notes)


def z_tests(estimates: Estimates[Specification], hypothesis: Any, alpha: float) -> ResultTable:
    """Each linear hypothesis on its own."""
    rows, constants, names = estimates.spec.parameters.read_hypothesis(hypothesis)
    if estimates.draws is not None:
        names = [f"{n} {-c:+g}" if c else n for n, c in zip(names, constants, strict=True)]
        found = posterior_columns(rows @ estimates.public_draws - constants[:, None], alpha, 0)
        return ResultTable.of(
            pd.DataFrame(found, names), "Linear combinations", credible_note(alpha)
        )
    for at in range(len(rows)):
        _check_regular(estimates.spec, rows[[at]], constants[[at]])
    values, errors = estimates.combinations(rows)
    gradients = rows @ estimates.jacobian
    against_null = estimates.wald_columns(values - constants, errors, alpha, gradients)
    columns = estimates.wald_columns(values, errors, alpha, gradients) | {
        c: against_null[c] for c in ("z", "pvalue")
    }
    nulls = "; ".join(f"{n} = {c:g}" for n, c in zip(names, constants, strict=True) if c)
    return ResultTable.of(
        pd.DataFrame(columns, names),
        "Wald tests of linear combinations",
        f"Tested against zero{', except ' + nulls if nulls else ''}; "
        f"{100 * (1 - alpha):g}% intervals.",
        estimates.covariance.note,
    )
