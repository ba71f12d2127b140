"""The summary and the equations of a regression fit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvglm.base.summary import SummaryParts, statistic_row, summarise
from mvglm.errors import Caution, DataError, listing
from mvglm.inference.capabilities import Need, has
from mvglm.inference.estimates import Estimates
from mvglm.regression.checks.goodness import fit_on_own_table
from mvglm.regression.equations import Equation, Equations
from mvglm.regression.scale import SCALE
from mvglm.regression.scored import ScoredSpec
from mvglm.regression.specification import RegressionSpec
from mvglm.report.document import Summary


def model_in_words(spec: RegressionSpec) -> list[str]:
    """The equation that was fitted, and how to read its signs."""
    family, kernel, sign = spec.family, spec.kernel, spec.family.sign
    intercepts = ["a_j"] if spec.encoder.location.design.has_intercept else []
    slopes = ["x'b"] if kernel.n_shared else []
    if kernel.n_own > len(intercepts):
        slopes.append("w'b_j" if slopes else "x'b_j")
    if spec.sample.offset is not None:
        slopes.append("offset")
    if spec.has_random_effects:
        slopes.append("z'u" if family.ordinal else "z'u_j")
    right = f" {sign} ".join(intercepts + slopes)
    if kernel.n_scale:
        right = f"({right}) / exp(z'g)"
    following = "j + 1" if family.ordinal else spec.following(None)
    left = family.left_side(spec.sample.response.name_or("Y"), "j", following)
    lines = [f"Model: {left} = {right}"]
    if not family.ordinal:
        return [*lines, *family.remarks]
    lines.append(order_in_words(spec))
    if slopes:
        end = "lower" if sign == "+" else "higher"
        lines.append(f"A positive slope moves the response towards the {end} categories.")
    return lines


def order_in_words(spec: RegressionSpec) -> str:
    """The order of the categories."""
    order = [str(category) for category in spec.categories]
    order = order if len(order) <= 12 else [*order[:6], "...", *order[-3:]]
    return "Order: " + " < ".join(order)


def about_response(spec: RegressionSpec) -> list[tuple[str, str]]:
    """The first facts of a summary."""
    response = "Response", spec.sample.response.name_or("count columns")
    if spec.family.ordinal:
        return [response, ("Categories", f"{len(spec.categories)}, ordered")]
    return [response, ("Reference category", str(spec.following(None)))]


def plain_parts(spec: RegressionSpec) -> SummaryParts:
    """For the summary of a fit that has no tests."""
    return SummaryParts(
        about_response(spec), "Subjects", model_in_words(spec), [], [], "", [spec.dropped]
    )


def regression_summary(
    estimates: Estimates[RegressionSpec],
    deviance: tuple[float, float],
    cautions: list[Caution],
    alpha: float,
    amended: Callable[[SummaryParts], SummaryParts] = lambda parts: parts,
) -> Summary:
    """With the tests of fit. ``deviance`` comes with its degrees of freedom."""
    spec = estimates.spec
    sample, optimum = spec.sample, estimates.optimum
    about = about_response(spec)
    rows: list[list[str]] = []
    notes = []
    if sample.design is not None or estimates.imputations:
        allowed = "imputation" if sample.design is None else "design"
        notes.append(f"anova(), margins() and the other results allow for the {allowed}.")
    elif not has(estimates, Need.UNWEIGHTED):
        notes.append(
            f"With the sampling weights {listing([sample.roles['weights'].strip('<>')])}, G² and "
            "likelihood ratios are not valid. anova() and the other tests allow for the weights."
        )
    elif not has(estimates, Need.INDEPENDENT_ROWS):
        notes.append(
            "With clusters, G² and likelihood ratios are not valid. anova() and the other tests "
            "allow for the clusters."
        )
    elif optimum.converged:
        tests, note = estimates.learnt.recall("goodness of fit", lambda: _goodness(estimates))
        rows += [statistic_row(f"{name}, goodness of fit", *test) for name, test in tests.items()]
        notes.append(note)
        name = "rows as given" if sample.response.is_counts else "-2 log-likelihood"
        rows.append(statistic_row(f"Deviance ({name})", *deviance, np.nan))
        if not sample.response.is_counts:
            notes.append("The deviance is not a test of fit; only its differences are tests.")
    null_model = "intercepts only" if spec.has_constant else "no terms"
    own = SummaryParts(about, "Subjects", model_in_words(spec), [], rows, null_model, notes)
    return summarise(estimates, amended(own), [*(c.message for c in cautions), spec.dropped], alpha)


def _goodness(estimates: Estimates[RegressionSpec]) -> tuple[dict[str, tuple[Any, ...]], str]:
    """G² and X², each with its df and p-value, and a note on their table."""
    try:
        fit = fit_on_own_table(estimates, [])
    except DataError:  # the table is too large to bring from a cluster
        return {}, "G² and X² are left out: their table has nearly a cell for each row."
    tests = {"G²": (fit.g2, fit.df, fit.g2_pvalue), "X²": (fit.x2, fit.df, fit.x2_pvalue)}
    return tests, f"G² and X² refer to the table of {fit.table_description}. {fit.reason}"


def fitted_equations(estimates: Estimates[RegressionSpec], digits: int) -> Equations:
    """Each equation with its numbers."""
    spec, response = estimates.spec, estimates.spec.sample.response.name_or("Y")
    every = zip(spec.parameters.names, estimates.public[0], strict=True)
    fixed = set(spec.fixed_part.parameters.names)
    known = [(name, value) for name, value in every if name in fixed and not name.aliased]
    divisor = [(value, name.column) for name, value in known if name.equation == SCALE]
    equations, spans = [], spec.spans
    if isinstance(spec, ScoredSpec):  # the scores are multiplied out
        spans = spec.scores(estimates.theta)[0][:-1]
        known = [(name, value) for name, value in known if name.term or name.column == "Intercept"]
    for equation, span in zip(spec.equations, spans, strict=True):
        terms = []
        for name, value in known:
            if name.equation is None:
                terms.append((value * spec.sign * span, name.column))
            elif name.equation == equation:
                terms.append((value, "") if name.term is None else (value * spec.sign, name.column))
        if spec.sample.offset is not None:
            terms.append((spec.sign * span, spec.sample.offset.strip("<>")))
        terms += [(spec.sign * span, words) for words in spec.effects_in_words(equation)]
        left = spec.family.left_side(response, equation, spec.following(equation))
        equations.append(Equation(left, terms, divisor))
    return Equations(equations, digits)
