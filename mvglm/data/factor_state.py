"""What a factor has learnt, as a saved fit holds it: levels, contrasts, knots, and no row."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy.contrasts import code_contrast_matrix

from mvglm.arrays import Array
from mvglm.data.dependence import VALUES
from mvglm.data.expression import Scope, parse_expression
from mvglm.data.factor import Factor
from mvglm.data.fingerprint import same_total, weighted_total
from mvglm.data.learnt import is_few, plain_fields
from mvglm.data.table import Column, Labels, Table, plain_column, stored_columns
from mvglm.data.transforms import TRANSFORMS
from mvglm.errors import needs_rows

# Their attributes are the arguments that make them.
CONTRASTS = patsy.Treatment, patsy.Sum, patsy.Poly, patsy.Helmert, patsy.Diff, patsy.ContrastMatrix
# Of made-up rows, in standard deviations. Far out, a term may fail or be huge.
_SPREADS = np.linspace(-1.5, 1.5, 7), np.array([-6, -3.5, -2.3, 2.1, 2.8, 4, 7])
_WEIGHTS = np.linspace(0.5, 3.5, 7)


def state_of(factor: Factor, subjects: float) -> dict[str, Any]:
    """Plain values. A stateful transform of the user's own is left out."""
    expression, kinds = factor.expression, {kind: name for name, kind in TRANSFORMS.items()}
    transforms = {name: expression.names[name] for name, *_ in expression.stateful}
    state: dict[str, Any] = {
        "width": factor.width,
        "levels": factor.levels,
        "types": {name: dtype.name for name, dtype in expression.types.items()},
        "row_dependent": factor.row_dependent,
        "lagged": factor.lagged,
        "transforms": {
            name: (kinds[type(one)], plain_fields(one))
            for name, one in transforms.items()
            if type(one) in kinds
        },
    }
    contrast = factor.contrast
    if contrast is None or type(contrast) in CONTRASTS or any(contrast is c for c in CONTRASTS):
        state["contrast"] = contrast
    elif isinstance(contrast, list | tuple | np.ndarray | pd.DataFrame):
        state["contrast"] = np.asarray(contrast, float)
    else:
        codings = (partial(code_contrast_matrix, i, factor.levels, contrast) for i in (False, True))
        state["codings"] = [_attempted(coding) for coding in codings]
    if expression.may_change and factor.witnesses and state["transforms"].keys() == {*transforms}:
        probes = (partial(_probe, factor, factor.witnesses, subjects, one) for one in _SPREADS)
        state["probes"] = list(filter(None, map(_attempted, probes)))
    return state


def _attempted(call: Callable[[], Any]) -> Any:
    """The user's code need not work on what the fit never asked of it."""
    with suppress(Exception):
        return call()


def read_factor(code: str, scope: Scope) -> Factor:
    """A factor of a formula, with its state if a saved fit has that."""
    factor = Factor(expression := parse_expression(code, scope))
    if (state := scope.learnt.get("factors", {}).get(code)) is None:
        return factor
    factor.recalled, factor.width, factor.levels = True, state["width"], state["levels"]
    factor.row_dependent, factor.lagged = state["row_dependent"], state["lagged"]
    expression.types = {name: np.dtype(dtype) for name, dtype in state["types"].items()}
    for name, *_ in expression.stateful:
        if name in state["transforms"]:
            kind, values = state["transforms"][name]
            expression.names[name] = TRANSFORMS[kind](**values)
        elif not scope.source.has_rows:
            expression.names[name] = _Unlearnt(code)
    factor.contrast = state["contrast"] if "contrast" in state else _Codings(*state["codings"])
    probes = [_probed(factor, **probe) for probe in state.get("probes", [])]
    if not scope.source.has_rows:
        factor.row_free, factor.witnesses = not factor.row_dependent, next(iter(probes), None)
    return factor


@dataclass(frozen=True)
class _Codings:
    """What a contrast of the user's own gave for the fit's levels, by patsy's protocol."""

    reduced: Any
    full: Any

    def code_without_intercept(self, levels: Any) -> Any:
        return self.reduced

    def code_with_intercept(self, levels: Any) -> Any:
        return self.full


class _Unlearnt:
    """A stateful transform of the user's own. Its state could hold rows, so it is not stored."""

    def __init__(self, code: str) -> None:
        self.code = code

    def __call__(self, *_: Any, **__: Any) -> Any:
        raise needs_rows(f"The term {self.code}, which learns from the data in its own way,")


def _probe(
    factor: Factor, witnesses: Table, subjects: float, places: Array
) -> dict[str, Any] | None:
    """Made-up rows and a total of their values, to tell if a function is still the same."""
    inputs = {}
    for shift, name in enumerate(factor.columns):
        if (column := _made_up(witnesses[name], subjects, places)) is None:
            return None
        inputs[name] = column[np.roll(np.arange(len(column)), 2 * shift)]
    values = factor.evaluate(Table(inputs, len(_WEIGHTS)))
    return {"inputs": {n: plain_column(c) for n, c in inputs.items()}, "total": _total(values)}


def _made_up(column: Column, subjects: float, places: Array) -> Column | None:
    """Round numbers or times about the mean, or the levels in turn. None for ids and matrices."""
    if isinstance(column, Labels):
        if not is_few(len(column.levels), subjects):
            return None
        codes = np.resize(
            np.unique(column.codes)[:: 1 if places is _SPREADS[0] else -1], len(places)
        )
        return Labels(codes, column.levels, column.declared, column.ordered)
    if column.dtype.kind in "mM":
        seconds = (
            column[~np.isnat(column)].astype(unit := f"{column.dtype.kind}8[s]").view(np.int64)
        )
        made_up = _made_up(seconds, subjects, places)
        return None if made_up is None else np.asarray(made_up).view(unit).astype(column.dtype)
    if column.ndim > 1 or column.dtype.kind not in "if":
        return None
    known = column[np.isfinite(column)]
    if not len(known) or not (spread := known.std()):
        return None
    step = 10.0 ** (np.floor(np.log10(spread)) - 1)
    step = step if (known % 1).any() else max(step, 1.0)
    return (np.round((known.mean() + spread * places) / step) * step).astype(column.dtype)


def _total(values: Column) -> tuple[float, float]:
    first, size = weighted_total(values, _WEIGHTS).tolist()
    return first, size


def _probed(factor: Factor, inputs: dict[str, Any], total: tuple[float, float]) -> Table:
    """The made-up rows with their values, which must be those that the fit's own code gave."""
    table = Table(stored_columns(inputs), len(_WEIGHTS))
    values = factor.evaluate(table)
    if not same_total(_total(values), total):
        raise factor.changed()
    return table.joined({VALUES: values})
