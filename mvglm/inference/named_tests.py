"""Tests of terms by their names, and of a variable in all the terms that it enters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.core.rank import whiten
from mvglm.core.subspace import Subspace
from mvglm.data.design import Design
from mvglm.data.formula import same_term
from mvglm.data.sample import Rows
from mvglm.errors import ModelError, listing, suggestion
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification
from mvglm.inference.terms import restriction_test
from mvglm.inference.variables import Variable
from mvglm.report.tables import HypothesisTest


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
    kept = [name.label for name in spec.parameters.names if name.term not in terms]
    return restriction_test(estimates, spec.without_terms(set(terms)), what, words, test, kept)


def of_variable(
    estimates: Estimates[Specification], given: str, nonlinear: bool, test: str | None
) -> HypothesisTest:
    """That a variable has no effect, or only a linear one."""
    spec = estimates.spec
    name = given if given in spec.sample.factors.variables else spec.variables.name_of(given)
    if not (terms := spec.terms_using(name)):
        raise ModelError(f"{given!r} is only the offset, which has no coefficient to test.")
    named = listing(terms, 12, quote=False)
    if not nonlinear:
        return _without(estimates, terms, test, f"of {name}", f"{name} has no effect, in {named}")
    null = _linear_in(spec, spec.variables.movable(name), terms)
    words = f"{name} has a linear effect, in {named}"
    return restriction_test(estimates, null, f"of the non-linear part of {name}", words, test)


def _linear_in(spec: Specification, variable: Variable, terms: list[str]) -> Subspace:
    """The parameters under which every row's predictors are straight lines in the variable."""
    name, parameters = variable.name, spec.parameters
    if not variable.is_number:
        raise ModelError(
            f"{name!r} has levels, and so no linear part. Compare this fit with one that has "
            "scores for them, by compare_lr_test()."
        )
    if len(spec.zero_variances([n.label for n in parameters.names if n.term not in terms])):
        raise ModelError(
            f"{name!r} has random coefficients. Fit it as a line too, and use compare_lr_test()."
        )
    rows = []
    for design in spec.designs:
        bends = partial(_bends, design, variable)
        found = whiten(spec.sample.fitted_rows, bends, False, np.full(len(design.names), 1e-8))
        for equation in spec.equations:
            place = [
                design.names.index(n.column)
                if n.column in design.names and n.equation in (None, equation)
                else -1
                for n in parameters.names
            ]
            rows.append(np.pad(found.factor, ((0, 0), (0, 1)))[:, place] @ parameters.to_public)
    null = spec.restricted(np.vstack(rows))
    if null.dimension == spec.problem.space.dimension:
        raise ModelError(f"{name!r} enters only as a line. Add a spline of it, or I({name}**2).")
    if null.dimension <= spec.without_terms(set(terms)).dimension:
        raise ModelError(
            f"{listing(terms, quote=False)} cannot make a straight line in {name}, so the line is "
            f"no special case of this model. Add {name} itself to the formula."
        )
    return null


def _bends(design: Design, variable: Variable, part: Rows) -> Iterator[tuple[Array, Array]]:
    """How far each row's columns are from the line between the ends of the variable's range."""
    for rows in slices(len(part.table), 4096):
        table = part.table.take(rows).detached()
        share = (table.numbers(variable.key) - variable.low) / (variable.high - variable.low)
        here = design.matrix(table)
        low, high = (
            design.matrix(table.joined({variable.key: np.full(len(table), end)}))
            for end in (variable.low, variable.high)
        )
        bend = np.nan_to_num(here - low - share * (high - low))  # a gap has no place on the line
        bend[np.abs(bend) <= 1e-13 * (np.abs(here) + np.abs(low) + np.abs(high))] = 0.0
        yield bend, np.ones(len(table))
