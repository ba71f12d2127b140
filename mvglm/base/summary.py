"""The parts of a summary that every model has."""

from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.errors import counted
from mvglm.inference.capabilities import Need, has
from mvglm.inference.comparison import information_criteria, pseudo_rsquared
from mvglm.inference.estimates import Estimates
from mvglm.inference.pooling import missing_information
from mvglm.inference.specification import Specification
from mvglm.inference.terms import lr_against_null, test_against_null
from mvglm.report.digits import count, number, p_value
from mvglm.report.document import Facts, Grid, Part, Summary, paragraphs
from mvglm.report.tables import HypothesisTest

_COLUMNS = {
    "deff": "deff is the variance over that of a simple random sample of the same size.",
    "fmi": "fmi is the fraction of the information that the missing values cost.",
}


class SummaryParts(NamedTuple):
    """What a family adds to a summary."""

    about: list[tuple[str, str]]  # the response
    unit: str  # what nobs counts
    model: list[str]  # in words
    tables: list[Part]  # below the coefficients
    tests: list[list[str]]  # rows below the test of all terms
    null_model: str
    notes: list[str]
    equal_shares: float | None = None  # the log-likelihood of a choice model without any term


def summarise(
    estimates: Estimates[Specification],
    own: SummaryParts,
    cautions: list[str],
    alpha: float,
    tested: Estimates[Specification] | None = None,
) -> Summary:
    """Facts, the model, the coefficients, the tests, and what to know about them.

    ``tested`` is the same fit with the covariance of the test of all terms, if that differs.
    """
    spec, converged = estimates.spec, estimates.optimum.converged
    testable = has(estimates, Need.CONVERGENCE | Need.NULL_MODEL) and not spec.irregular(None)
    rows, remarks = _overall_test(tested or estimates, own.null_model) if testable else ([], [])
    constraints = spec.constraints and f"Constraints: {spec.constraints}"
    rows += own.tests
    return Summary(
        spec.title if converged else f"{spec.title}: NOT CONVERGED",
        [
            _facts(estimates, own),
            *model_in_words(spec, *own.model, constraints),
            _coefficients(estimates, alpha),
            *own.tables,
            *([Grid(["", "statistic", "df", "p-value"], rows)] if rows else []),
            *paragraphs(
                *cautions,
                estimates.covariance.note,
                *remarks,
                *own.notes,
                *estimates.variance.notes(spec),
                *(_COLUMNS[name] for name in _further_columns(estimates)),
            ),
        ],
    )


def model_in_words(spec: Specification, *equations: object) -> list[Part]:
    """The formula and the equations. A rule parts them only after words about the data."""
    formula = f"Formula: {spec.description}"
    if not spec.data_in_words:
        return paragraphs(formula, *equations)
    return [*paragraphs(formula, *spec.data_in_words), *paragraphs(*equations)]


def _facts(estimates: Estimates[Specification], own: SummaryParts) -> Facts:
    spec, optimum, each = estimates.spec, estimates.optimum, estimates.imputations
    converged = f"yes, in {counted(optimum.iterations, 'iteration')}" if optimum.converged else "NO"
    if optimum.converged and optimum.direction is not None:
        converged = "to a limit (separation)"
    left = [
        *own.about,
        ("Method", (each[0] if each else estimates).estimator.description),
        ("Imputations", f"{len(each):,}, by Rubin's rules") if each else ("Converged", converged),
        ("Std. errors", estimates.variance.description),
    ]
    left += estimates.variance.facts(spec, estimates.covariance)
    if estimates.covariance.dispersion is not None:
        df = count(estimates.covariance.df_inference)
        left.append(("Dispersion", f"{number(estimates.dispersion)} on {df} df"))
    right = [(own.unit, count(spec.nobs)), ("Parameters", str(optimum.rank))]
    if not has(estimates, Need.LIKELIHOOD):
        return Facts(left, right)
    if not has(estimates, Need.UNWEIGHTED):
        return Facts(left, [*right, ("Pseudo-log-likelihood", number(optimum.llf, 3))])
    (aic, bic), llnull = information_criteria(estimates), estimates.null_fit[0]
    right += [
        ("Log-likelihood", number(optimum.llf, 3)),
        ("Null log-likelihood", number(llnull, 3)),
        ("AIC", number(aic, 2)),
        ("BIC", number(bic, 2)),
    ]
    left.append(("Pseudo R² (McFadden)", number(pseudo_rsquared(optimum.llf, llnull), 4)))
    if (equal := own.equal_shares) is not None:
        right.insert(-2, ("Equal-shares log-lik.", number(equal, 3)))
        left.append(("Rho² (equal shares)", number(pseudo_rsquared(optimum.llf, equal), 4)))
    return Facts(left, right)


def test_row(test: HypothesisTest, what: str) -> list[str]:
    """A test as a row of the table of tests, under the name of its kind."""
    kind = "LR" if test.kind == "lr" else test.kind.capitalize()
    if not np.isfinite(test.df_denom):
        return statistic_row(f"{kind} test {what}", test.statistic, test.df, test.pvalue)
    row = statistic_row(f"{kind} F test {what}", test.fvalue, test.df, test.pvalue)
    row[2] += f", {round(test.df_denom, 1):g}"
    return row


def _overall_test(
    estimates: Estimates[Specification], against: str
) -> tuple[list[list[str]], list[str]]:
    """The rows of the test that no term matters, and any note on it."""
    statistic, df = lr_against_null(estimates)
    if df <= 0:
        return [], []
    test = test_against_null(estimates)
    if np.isnan(test.statistic):
        return [], [f"There is no test of all terms: {test.notes[-1].removeprefix('NaN: ')}"]
    if not test.df:
        return [], []
    if not has(estimates, Need.CHI_SQUARED_LR):
        return [test_row(test, "of all terms")], []
    if estimates.spec.fixed.any():
        against += " and the fixed"
    row = test_row(test, f"against {against}")
    if test.kind == "lr":
        return [row], list(test.notes)
    note = "There are too few subjects for the LR test to hold its level; the score test does."
    return [statistic_row(f"LR test against {against}", statistic, df, np.nan), row], [note]


def statistic_row(name: str, statistic: float, df: float, pvalue: float) -> list[str]:
    """A row of the table of tests; an absent p-value is left blank."""
    shown = "" if np.isnan(pvalue) else p_value(pvalue)
    return [name, number(statistic, 2), count(df), shown]


def _further_columns(estimates: Estimates[Specification]) -> dict[str, Array]:
    if estimates.imputations:
        return {"fmi": missing_information(estimates)}
    return {} if estimates.spec.sample.design is None else {"deff": estimates.design_effects}


def _coefficients(estimates: Estimates[Specification], alpha: float) -> Grid:
    """The coefficients under the heading of their equation."""
    spec, rows = estimates.spec, []
    values = np.transpose(list(estimates.parameter_columns(alpha).values())).tolist()
    further = _further_columns(estimates)
    for at, name in enumerate(spec.parameters.names):
        estimate, std_err, z, pvalue, lower, upper = values[at]
        cells = [number(std_err), number(z, 3), number(pvalue, 3), number(lower), number(upper)]
        if np.isnan(std_err) or std_err == 0:
            cause = "(aliased)" if name.aliased else "(fixed)" if std_err == 0 else ""
            cells = [cause, "", "", "", ""]
        elif np.isnan(z):
            cells[1:3] = "", ""
        cells += [number(column[at], 2) if std_err > 0 else "" for column in further.values()]
        rows.append([number(estimate), *cells])
    letter = "z" if np.isinf(estimates.df_inference) else "t"
    header = ["", "coef", "std err", letter, f"P>|{letter}|", *limit_headings(alpha), *further]
    return by_section(spec, header, rows)


def by_section(spec: Specification, header: list[str], cells: list[list[str]]) -> Grid:
    """The cells of each parameter that has any, under the heading that the model gives it."""
    sections: dict[str, list[list[str]]] = {}
    flat = []
    for name, own in zip(spec.parameters.names, cells, strict=True):
        if not own:
            continue
        heading, stub = spec.placement(name)
        sections.setdefault(heading, []).append([stub, *own])
        flat.append([name.label, *own])
    shown = [row for heading, rows in sections.items() for row in [[heading], *rows]]
    return Grid(header, shown, flat)


def limit_headings(alpha: float) -> list[str]:
    """Of the columns of an interval, as statsmodels prints them."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
