"""Tests of terms by their names, and of a variable in all the terms that it enters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.core.rank import whiten
from mvglm.core.subspace import Subspace
from mvglm.data.design import Design
from mvglm.data.formula import same_term
from mvglm.data.sample import Rows
from mvglm.data.table import Column, Table
from mvglm.errors import ModelError, listing, suggestion
from mvglm.inference.capabilities import Need, require
from mvglm.inference.estimates import Estimates
from mvglm.inference.pooling import with_rows
from mvglm.inference.specification import Specification
from mvglm.inference.terms import restriction_test
from mvglm.inference.variables import Variable
from mvglm.report.tables import HypothesisTest

# A change of a design's columns in some rows, and the size that tells it from rounding.
_Change = Callable[[Design, Table], tuple[Array, Array]]


def of_terms(
    estimates: Estimates[Specification], given: Sequence[str], test: str | None
) -> HypothesisTest:
    """That every coefficient of these terms is zero."""
    spec, terms = estimates.spec, []
    for name in given:
        if not (found := [term for term in spec.terms if same_term(name, term)]):
            advice = " For a variable in all its terms, use test_variable()."
            raise ModelError(
                f"The model has no term {name!r}. {suggestion(name, spec.terms)}{advice}"
            )
        terms += found
    if not terms:
        raise ModelError(f"Name the terms to test. {suggestion('', spec.terms)}")
    named = listing(dict.fromkeys(terms), 12, quote=False)
    result = _without(
        estimates, terms, test, f"of {named}", f"all coefficients of {named} are zero"
    )
    above = [
        t
        for t in spec.terms
        if t not in terms and any(spec.terms[t] > spec.terms[one] for one in terms)
    ]
    if above:
        note = (
            f"{listing(above, quote=False)} stays, so this is the effect where the other factors' "
            "columns are 0. For the whole of a variable, use test_variable()."
        )
        result = replace(result, notes=[*result.notes, note])
    return result


def _without(
    estimates: Estimates[Specification], terms: list[str], test: str | None, what: str, words: str
) -> HypothesisTest:
    spec = estimates.spec
    tested = spec.parameters.in_terms(terms)
    kept = list(spec.parameters.labels[~tested])
    if spec.constraints is not None:  # which may hold one of them away from zero
        spec.restricted(spec.parameters.to_public[tested])
    return restriction_test(estimates, spec.without_terms(set(terms)), what, words, test, kept)


def of_variable(
    estimates: Estimates[Specification], given: str, nonlinear: bool, test: str | None
) -> HypothesisTest:
    """That a variable has no effect, or only a linear one."""
    estimates = with_rows(estimates)
    spec = estimates.spec
    name = given if given in spec.sample.factors.variables else spec.variables.name_of(given)
    if not (terms := spec.terms_using(name)):
        if name != spec.sample.offset:
            raise ModelError(f"{given!r} has only random slopes. Use test_random_effects().")
        raise ModelError(f"{given!r} is only the offset, which has no coefficient to test.")
    require(estimates, Need.ROWS, "test_variable()", "test_terms(terms, 'wald') needs no rows.")
    named = listing(terms, 12, quote=False)
    if nonlinear:
        null = _linear_in(spec, spec.variables.movable(name), terms)
        words = f"{name} has a linear effect, in {named}"
        return restriction_test(estimates, null, f"of the non-linear part of {name}", words, test)
    what, words = (
        f"of {name}",
        f"{name} has no {'fixed ' if spec.has_random_effects else ''}effect, in {named}",
    )
    # Its terms can hold more than its effect: g:x has the slope of x, and 0 + g the intercept.
    if not any(f.row_dependent and name in f.columns for f in spec.sample.factors):
        one = spec.sample.fitted_rows.first(lambda rows: rows.table.take(slice(0, 1))[name])
        rows = _vanishing(spec, terms, partial(_shifts, name, one))
        if spec.problem.space.where(rows).dimension > spec.without_terms(set(terms)).dimension:
            _refuse_random(spec, name, terms, "Fit the model without it too")
            return restriction_test(estimates, spec.restricted(rows), what, words, test)
    return _without(estimates, terms, test, what, words)


def _refuse_random(spec: Specification, name: str, terms: list[str], advice: str) -> None:
    if len(spec.zero_variances(list(spec.parameters.labels[~spec.parameters.in_terms(terms)]))):
        raise ModelError(f"{name!r} has random coefficients. {advice}, and use compare_lr_test().")


def _vanishing(spec: Specification, terms: list[str], change: _Change) -> Array:
    """Functions of θ that are zero if a change of these terms' columns moves no predictor."""
    parameters, rows = spec.parameters, []
    in_no_design = parameters.in_terms(terms)
    for design, predictors in spec.predictors():
        changes = partial(_changes, partial(change, design))
        found = whiten(spec.sample.fitted_rows, changes, False, np.full(len(design.names), 1e-8))
        for equations in predictors:
            place = np.array(
                [
                    design.names.index(n.column)
                    if n.column in design.names and n.equation in equations
                    else -1
                    for n in parameters.names
                ]
            )
            in_no_design &= place < 0
            rows.append(np.pad(found.factor, ((0, 0), (0, 1)))[:, place] @ parameters.to_public)
    return np.vstack([*rows, parameters.to_public[in_no_design]])


def _changes(
    change: Callable[[Table], tuple[Array, Array]], part: Rows
) -> Iterator[tuple[Array, Array]]:
    for rows in slices(len(part.table), 4096):
        found, size = change(part.table.take(rows).detached())
        found = np.nan_to_num(found, posinf=0.0, neginf=0.0)  # a gap has no value to change
        found[np.abs(found) <= 1e-13 * size] = 0.0
        yield found, np.ones(found.shape[1])


def _linear_in(spec: Specification, variable: Variable, terms: list[str]) -> Subspace:
    """The parameters under which every row's predictors are straight lines in the variable."""
    name = variable.name
    if not variable.is_number:
        raise ModelError(
            f"{name!r} has levels, and so no linear part. Compare this fit with one that has "
            "scores for them, by compare_lr_test()."
        )
    _refuse_random(spec, name, terms, "Fit it as a line too")
    null = spec.restricted(_vanishing(spec, terms, partial(_bends, variable)))
    if null.dimension == spec.problem.space.dimension:
        raise ModelError(f"{name!r} enters only as a line. Add a spline of it, or I({name}**2).")
    if null.dimension <= spec.without_terms(set(terms)).dimension:
        raise ModelError(
            f"{listing(terms, quote=False)} cannot make a straight line in {name}, so the line is "
            f"no special case of this model. Add {name} itself to the formula."
        )
    return null


def _shifts(name: str, one: Column, design: Design, table: Table) -> tuple[Array, Array]:
    """How far each row's columns are from those at one value of the variable."""
    here = design.matrix(table)
    there = design.matrix(table.joined({name: one[np.zeros(len(table), np.intp)]}))
    return here - there, np.abs(here) + np.abs(there)


def _bends(variable: Variable, design: Design, table: Table) -> tuple[Array, Array]:
    """How far each row's columns are from the line between the ends of the variable's range."""
    share = (table.numbers(variable.key) - variable.low) / (variable.high - variable.low)
    here = design.matrix(table)
    low, high = (
        design.matrix(table.joined({variable.key: np.full(len(table), end)}))
        for end in (variable.low, variable.high)
    )
    return here - low - share * (high - low), np.abs(here) + np.abs(low) + np.abs(high)
