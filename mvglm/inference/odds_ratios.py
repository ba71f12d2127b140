"""The table of odds ratios, and which columns of a design have one.

exp(coefficient) is an odds ratio only if its column can be one unit higher while the others stay
as they are. The columns of a spline move together, as do ``x`` and ``I(x**2)``. An indicator such
as ``I(x > 1)`` ties nothing: it is level while x moves, and it jumps where x hardly does.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.factor import Factor
from mvglm.data.sample import Rows
from mvglm.data.table import Labels
from mvglm.errors import ModelError, check_option, listing
from mvglm.inference.capabilities import Need, require
from mvglm.inference.distributions import wald_columns
from mvglm.inference.draws import posterior_columns
from mvglm.inference.estimates import Estimates
from mvglm.inference.profile import Profile
from mvglm.inference.specification import Specification
from mvglm.inference.variables import Variables, setting_in_words
from mvglm.report.tables import ResultTable


def level_steps(factor: Factor) -> list[tuple[int, int]] | None:
    """For each column of a factor's contrasts, a level and a base that differ by one in it alone.

    None if some column has no such pair, as with sum or polynomial contrasts.
    """
    assert factor.levels is not None
    coding = factor.contrast() if isinstance(factor.contrast, type) else factor.contrast
    if coding is None:
        return [(level, 0) for level in range(1, len(factor.levels))]
    if hasattr(coding, "code_without_intercept"):
        coding = coding.code_without_intercept(factor.levels)
    matrix = np.asarray(getattr(coding, "matrix", coding), float)
    places = {tuple(row): level for level, row in enumerate(matrix.round(9).tolist())}
    # The reference level is tried first, since it is the usual base.
    bases, steps = np.argsort(np.abs(matrix).sum(axis=1), kind="stable"), []
    for unit in np.eye(matrix.shape[1]):
        pairs = ((places.get(tuple((matrix[b] + unit).round(9).tolist())), int(b)) for b in bases)
        found = next(((level, base) for level, base in pairs if level is not None), None)
        if found is None:
            return None
        steps.append(found)
    return steps


class Columns:
    """The terms of a model's linear predictor, and its offset."""

    def __init__(self, spec: Specification) -> None:
        self.designs, self.factors = spec.designs, spec.sample.factors
        self.offset, self.sample = spec.sample.offset, spec.sample

    @cached_property
    def _used(self) -> list[Factor]:
        return list(dict.fromkeys(f for design in self.designs for f in design.factors))

    @cached_property
    def offset_columns(self) -> set[str]:
        """The names of the columns that are the offset too, whose slope is one more."""
        bare = {f.code for f in self._used if f.levels is None and f.name == self.offset}
        return {name for design in self.designs for name in design.names if name in bare}

    @property
    def offset_note(self) -> str:
        """A sentence on them, if there are any."""
        if self.offset_columns <= self.tied.keys():
            return ""
        return f"{self.offset} is also the offset, so its log odds ratio is its coefficient plus 1."

    @cached_property
    def tied_factors(self) -> set[Factor]:
        """Those whose variables cannot move one of their columns and nothing else."""
        used = self._used
        tied = {f for f in used if f.levels and level_steps(f) is None}
        if self.offset is not None and not self.offset_columns:
            tied |= {f for f in used if f.expression.column == self.offset}
        computed = [f for f in used if f.expression.column is None and not f.levels and f.columns]
        shared = {name for f in computed for name in f.columns}
        related = [f for f in used if f in computed or f.expression.column in shared]
        offset = [self.offset] if self.offset in shared - {f.name for f in related} else []
        if _tied(related, offset):  # only then are the data read
            free = self.sample.learnt.recall(
                "indicators", lambda: self.sample.codes_where(_is_free, computed)
            )
            related = [f for f in related if f.code not in free]
            tied |= {f for f in _tied(related, offset) if f.levels is None}
        return tied

    @cached_property
    def tied(self) -> dict[str, tuple[str, list[str]]]:
        """For each column that cannot move alone, its term and the variables to move instead."""
        found = {}
        for design in self.designs:
            for name, term in zip(design.names, design.term_of, strict=True):
                factors = [self.factors.by_code[code] for code in design.terms[term]]
                causes = [f for f in factors if f in self.tied_factors]
                if len(factors) == 1 and (levels := factors[0].levels) and not design.has_intercept:
                    # A column for every level: as one rises, another must fall.
                    causes = factors if design.term_of.count(term) == len(levels) else causes
                if causes:
                    found[name] = term, [variable for f in causes for variable in f.columns]
        return found

    def left_out(self, remedy: Callable[[str], str]) -> str:
        """A sentence on the tied columns, if any; ``remedy`` words the call for a variable."""
        if not self.tied:
            return ""
        terms = dict.fromkeys(term for term, _ in self.tied.values())
        names = dict.fromkeys(name for _, variables in self.tied.values() for name in variables)
        return (
            f"No odds ratio is given for {listing(terms, quote=False)}, where a column cannot "
            f"rise by one unit alone. Use {listing(dict.fromkeys(map(remedy, names)), 4, False)}."
        )


def undefined_note(values: Array) -> str:
    """Why some comparisons of odds are NaN, if any are."""
    if not np.isnan(values).any():
        return ""
    return (
        "NaN marks what the fit does not determine: it rests on an aliased column, an empty cell, "
        "infinite estimates or curves that cross."
    )


def _is_free(factor: Factor, part: Rows) -> bool:
    """Whether a computed factor holds indicators, or the columns of a matrix in the data."""
    inputs = (part.table[name] for name in factor.columns)
    if any(not isinstance(x, Labels) and x.shape[1:] == (factor.width,) for x in inputs):
        return True
    return bool(np.isin(np.asarray(factor.values(part.table)), (0, 1)).all())


def _tied(factors: list[Factor], others: Iterable[str]) -> set[Factor]:
    """The factors with a column whose change is fixed by the changes of the other columns.

    That depends only on which variables each column uses, so arbitrary slopes stand in for the
    true ones. A column is free exactly if its row of slopes has a leverage of one.
    """
    owners = [f for f in factors for _ in range(min(f.width, len(f.columns) + 1))]
    uses = [*(f.columns for f in owners), *([name] for name in others)]
    variables = list(dict.fromkeys(name for names in uses for name in names))
    if not variables:
        return set()
    pattern = np.array([[name in names for name in variables] for names in uses])
    slopes: Array = pattern * np.random.default_rng(0).uniform(1, 2, pattern.shape)
    leverage = np.einsum("ij,ji->i", slopes, np.linalg.pinv(slopes))
    return {f for f, h in zip(owners, leverage, strict=False) if h < 1 - 1e-10}


class OddsRatio(NamedTuple):
    """What a row of the table compares."""

    label: str  # its index
    category: Any
    versus: Any
    term: str
    odds: str  # in words


class Wanted(NamedTuple):
    """The options of ``odds_ratios()`` that every model has."""

    category: Any
    versus: Any
    units: Any
    between: Any
    method: str
    alpha: float
    progress: bool

    def profiles(
        self, variables: Variables, base: dict[str, Any]
    ) -> tuple[list[dict[str, Any]], str]:
        """The two settings of ``between``, completed from ``base``, and their change in words."""
        given = self.between
        if not (
            isinstance(given, list | tuple)
            and len(given) == 2
            and all(isinstance(one, Mapping) for one in given)
        ):
            raise ModelError("between= must be two dicts, such as ({'age': 40}, {'age': 60}).")
        if self.units is not None:
            raise ModelError("between= gives the change itself. Leave out units=.")
        found = [variables.settings(one) for one in given]
        if any(len(settings) != 1 for settings in found) or found[0] == found[1]:
            raise ModelError("between= must give each variable one value, and differ in some.")
        named = [*found[0][0], *found[1][0]]
        first, second = (variables.typical([*base, *s[0]]) | base | s[0] for s in found)
        changed = [name for name in dict.fromkeys(named) if first[name] != second[name]]
        words = (setting_in_words({name: one[name] for name in changed}) for one in (second, first))
        return [first, second], " vs ".join(words)


def column_units(spec: Specification, given: Any) -> dict[str, float]:
    """For how many units each column's odds ratio is to be: those of the numbers in its term."""
    amounts, factors, units = spec.read_amounts("units", given), spec.sample.factors.by_code, {}
    unused = set(amounts)
    for design in spec.designs:
        for name, term in zip(design.names, design.term_of, strict=True):
            numbers = (factors[code] for code in design.terms[term] if factors[code].levels is None)
            own = [n for f in numbers if (n := _same_units(f)) in amounts]
            units[name] = float(np.prod([amounts[n] for n in own]))
            unused -= set(own)
    if unused and not isinstance(given, str):
        name = min(unused)
        raise ModelError(
            f"{name!r} has no column in its own units, so units= cannot scale one. Compare two of "
            f"its values: between=({{{name!r}: a}}, {{{name!r}: b}})."
        )
    return units


def _same_units(factor: Factor) -> Any:
    """The variable of which a factor is the plain or the centred value, if any."""
    centred = re.fullmatch(r"(center|I)\((\w+|Q\([^()]*\))\)", factor.code)
    return factor.columns[0] if centred else factor.expression.column


class LogOdds(NamedTuple):
    """Log odds ratios that are ``rows @ params + constants``; a row of NaN is not determined."""

    rows: Array
    constants: Array

    def estimate(self, estimates: Estimates[Specification]) -> tuple[Array, Array]:
        values, errors = estimates.combinations(np.nan_to_num(self.rows))
        unknown = np.isnan(self.rows).any(axis=1)
        return np.where(unknown, np.nan, values + self.constants), np.where(unknown, np.nan, errors)

    def draws(self, estimates: Estimates[Specification]) -> Array:
        """Of a posterior, (m, D)."""
        return self.rows @ estimates.public_draws + self.constants[:, None]

    def profile(self, estimates: Estimates[Specification], wanted: Wanted) -> dict[str, Array]:
        """The limits, and the p-values of the likelihood-ratio tests that agree with them."""
        limits = Profile.intervals(estimates, self.rows, wanted.alpha, wanted.progress)
        roots = np.full(len(limits), np.nan)
        for i in np.flatnonzero(limits[:, 0] < limits[:, 1]):
            roots[i] = Profile(estimates, self.rows[i]).root(-self.constants[i])
        df = estimates.covariance.df_inference
        pvalues = wald_columns(roots, np.ones(len(roots)), wanted.alpha, df)["pvalue"]
        lower, upper = limits.T + self.constants
        return {"lower": lower, "upper": upper, "pvalue": pvalues}


def odds_ratio_table(
    estimates: Estimates[Specification],
    rows: list[OddsRatio],
    found: LogOdds | tuple[Array, Array],
    wanted: Wanted,
    when: str,
    *notes: str,
    units: Sequence[float] = (),
) -> ResultTable:
    """From the log odds ratios, or their values and gradients. ``when`` says what changes."""
    columns, kind, note = _log_odds_columns(estimates, found, wanted)
    frame = pd.DataFrame(rows)[["category", "versus", "term"]].set_axis([row.label for row in rows])
    if any(unit != 1 for unit in units):
        frame["units"], when = units, when.replace("one unit higher", "higher by its units")
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp([columns[name] for name in ("estimate", "lower", "upper")])
    evidence = {"pvalue": "pvalue"} if "pvalue" in columns else {"prob_above_1": "prob_above_0"}
    shown = evidence | {"log_odds_ratio": "estimate", "std_err": "std_err"}
    frame = frame.assign(odds_ratio=ratio, lower=lower, upper=upper)
    blank = estimates.covariance.blank
    intervals = estimates.covariance.intervals(wanted.alpha, f" {kind} intervals")
    return ResultTable.of(
        frame.assign(**{k: columns[v] for k, v in shown.items()}, odds=[row.odds for row in rows]),
        "Odds ratios of a penalised fit" if blank else f"Odds ratios with {intervals}",
        f"Each is the factor by which the odds above it are multiplied when {when}.",
        note,
        *notes,
        undefined_note(columns["estimate"]),
        stub="term",
        group=["odds"],
        hide=["category", "versus", "log_odds_ratio", "std_err", *blank],
    )


def _log_odds_columns(
    estimates: Estimates[Specification], found: LogOdds | tuple[Array, Array], wanted: Wanted
) -> tuple[dict[str, Array], str, str]:
    """With the kind of their intervals, and a note."""
    check_option("method", wanted.method, ("wald", "profile"))
    if wanted.method == "profile":
        require(estimates, Need.TESTS, "A profile interval")
    if estimates.draws is not None:
        draws = found.draws(estimates) if isinstance(found, LogOdds) else found[1]
        note = "The estimate is exp of the posterior mean of the log odds ratio."
        return posterior_columns(draws, wanted.alpha, 0), "credible", note
    if isinstance(found, LogOdds):
        (values, errors), gradients = found.estimate(estimates), found.rows @ estimates.jacobian
    else:
        (values, gradients), errors = found, estimates.std_errors(found[1])
    columns = estimates.wald_columns(values, errors, wanted.alpha, gradients)
    if wanted.method == "wald":
        return columns, "Wald", ""
    if not isinstance(found, LogOdds):
        raise ModelError(
            "These odds ratios are not linear in the parameters, so they have no profile "
            "interval here. Use method='wald'."
        )
    note = "The p-values are those of likelihood-ratio tests."
    return columns | found.profile(estimates, wanted), "profile-likelihood", note
