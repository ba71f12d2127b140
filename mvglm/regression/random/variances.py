"""What a fit says of its variances: their tests, their boundary, and intraclass correlations."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import ModelError, listing
from mvglm.inference.capabilities import Need, require
from mvglm.inference.contrasts import Scale
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import likelihood_ratio, lr_test
from mvglm.progress import progress_bar
from mvglm.regression import families
from mvglm.regression.links import LINKS
from mvglm.regression.random.specification import RandomSpec
from mvglm.regression.random.structure import Effect
from mvglm.report.tables import HypothesisTest, ResultTable


def _without(estimates: Estimates[RandomSpec], gone: list[Effect], what: str) -> HypothesisTest:
    """The likelihood-ratio test that these effects are zero in every group."""
    spec, parameters = estimates.spec, estimates.spec.parameters
    places = [spec.structure.names.index(effect) for effect in gone]
    held = np.isin(spec.structure.pairs, places).any(axis=1)
    space = spec.restricted(parameters.to_public[parameters.spreads][held])

    def statistic() -> tuple[float, int]:
        smaller = (
            spec.plain_optimum(space) if held.all() else spec.maximise(space, (estimates.theta,))
        )
        gain, df = likelihood_ratio(estimates.optimum, smaller)
        # At a variance of zero the two fits are the same, but for rounding.
        return 0.0 if gain < 1e-9 * abs(smaller.llf) else gain, df

    found = estimates.learnt.recall(f"lr test {what}", statistic)
    kept = set(parameters.labels) - {effect.label for effect in gone}
    return lr_test(estimates, found, spec.zero_variances(kept), what, "their variances are zero")


def test_of_all(estimates: Estimates[RandomSpec]) -> HypothesisTest:
    """Against the model without random effects."""
    return _without(estimates, estimates.spec.structure.names, "of the random effects")


def tests_by_term(estimates: Estimates[RandomSpec], progress: bool) -> ResultTable:
    """Of each term in turn, but for one that another of its correlated effects contains."""
    what = "A likelihood-ratio test of a variance"
    require(estimates, Need.LIKELIHOOD_RATIOS, what)
    terms: dict[str, list[Effect]] = {}
    for block in estimates.spec.structure.blocks:
        names = [block.design.term_of[column] for column in block.columns]
        factors = {name: set(block.design.terms[name]) for name in names}
        for name, effect in zip(names, block.effects, strict=True):
            if not any(other > factors[name] for other in factors.values()):
                terms.setdefault(f"{name} | {effect.grouping}", []).append(effect)
    if estimates.spec.structure.names not in terms.values():
        require(estimates, Need.ROWS, what, "The summary has the test of all of them.")
        tests = {
            name: _without(estimates, gone, f"of {name}")
            for name, gone in progress_bar(terms.items(), "Testing variances", progress)
        }
        tests["all"] = test_of_all(estimates)
    else:
        tests = dict.fromkeys(terms, test_of_all(estimates))
    rows = [(test.statistic, test.df, test.pvalue) for test in tests.values()]
    bounded = any("large side" in note for test in tests.values() for note in test.notes)
    return ResultTable.of(
        pd.DataFrame(rows, pd.Index(list(tests), name="term"), ["statistic", "df", "pvalue"]),
        "Likelihood-ratio tests of the random effects",
        "Each row drops an effect with its correlations. A variance of zero is on the boundary, so "
        "the p-values are from mixtures of chi-squared distributions.",
        "Where several variances go at once, they err on the large side." if bounded else "",
    )


def boundary_notes(estimates: Estimates[RandomSpec]) -> list[str]:
    """Say plainly which variances are zero, and which correlations perfect."""
    spec, parameters = estimates.spec, estimates.spec.parameters
    edge, undefined = parameters.boundary(estimates.theta)
    values, free = estimates.public[0], edge & ~undefined & ~spec.fixed
    notes = []
    if len(zero := parameters.labels[free & (values == 0)]):
        notes.append(
            f"Estimated at zero: {listing(zero, quote=False)}. The groups differ no more than "
            "chance would make them, and the other estimates are those without that effect."
        )
    if len(perfect := parameters.labels[free & (values != 0)]):
        notes.append(
            f"Estimated at ±1: {listing(perfect, quote=False)}. The data show only one dimension "
            "in which the groups differ on those two effects."
        )
    diagonal = np.diag(spec.structure.raw_factor(estimates.theta[parameters.spreads]))
    if not edge.any() and not diagonal.all():
        notes.append(
            "The covariance of the effects is singular: one is estimated as an exact combination "
            "of the others."
        )
    if notes:
        notes[-1] += " conf_int(method='profile') shows what else the data allow."
    return notes


def intraclass_correlations(estimates: Estimates[RandomSpec], alpha: float) -> ResultTable:
    """The share of the latent variance that two rows of a group have in common."""
    spec, structure = estimates.spec, estimates.spec.structure
    if np.isinf(error := LINKS[spec.family.link].variance):
        raise ModelError("The cauchit link's error has no variance, so there is no ICC.")
    covariance, slopes = spec.parameters.covariance(estimates.theta)
    variances = np.diagonal(np.concatenate([covariance[None], slopes]), axis1=1, axis2=2)
    intercepts = np.array([effect.column == "Intercept" for effect in structure.names])
    if not intercepts.any():
        raise ModelError(
            "The intraclass correlation is that of a random intercept, and this has none."
        )
    rows: dict[Any, Array] = {}
    level, along = structure.effects.grouping, structure.effects.along
    for at in np.flatnonzero(intercepts).tolist():
        alike = intercepts & (along == along[at])
        shared = alike & np.array(spec.groupings.within[level[at]])[level]
        part, total = variances @ shared, variances @ alike
        share, effect = part[0] / (total[0] + error), structure.names[at]
        gradient = (part[1:] - share * total[1:]) / (total[0] + error)
        name = (
            effect.grouping if effect.equation is None else f"{effect.equation} | {effect.grouping}"
        )
        rows[name] = np.r_[share, np.zeros(spec.kernel.n_linear), gradient]
    columns = Scale("logit", 0.0, 1.0).columns(
        np.array(list(rows.values())), estimates.covariance, alpha
    )
    which = "" if isinstance(spec.family, families.Cumulative) else " of one equation"
    return ResultTable.of(
        pd.DataFrame(columns, pd.Index(list(rows), name="group")),
        "Intraclass correlations",
        f"The correlation of the latent responses{which} of two rows in the same group, given the "
        f"covariates. The error's variance is {error:.4g}. {100 * (1 - alpha):g}% intervals, made "
        "on the logit scale.",
        "" if intercepts.all() else "It holds where the columns with random slopes are 0.",
    )
