"""From what was stored to a model or a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mvglm.core.problem import Optimum
from mvglm.data import fingerprint
from mvglm.data.dependence import VALUES
from mvglm.data.formula import Formula
from mvglm.data.groups import Groups
from mvglm.data.learnt import Learnt
from mvglm.data.sample import Sample
from mvglm.data.source import AbsentSource, FrameSource, Source
from mvglm.data.table import Table, stored_columns
from mvglm.errors import DataError
from mvglm.inference.constraints import Constraints
from mvglm.inference.estimates import Estimates
from mvglm.inference.estimator import Estimator
from mvglm.inference.specification import Specification
from mvglm.inference.variance import VARIANCES, Covariance
from mvglm.storage import format1
from mvglm.storage.joining import joined
from mvglm.storage.names import resolve
from mvglm.storage.state import FORMAT_VERSION, computed_terms, for_pickle, id_names
from mvglm.storage.values import decode, stored_index

MODELS: dict[str, Any] = {}  # by the names that files use; `public_model` enters each class


@dataclass(frozen=True)
class Opening:
    """The options of `mvglm.load`."""

    data: Any = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    trusted: bool = False


def open_stored(stored: dict[str, Any], how: Opening) -> Any:
    """The model or fit of a state of any format."""
    if (version := stored["format_version"]) > FORMAT_VERSION:
        raise DataError(
            f"This fit was saved in format {version}, and this release of mvglm reads up to format "
            f"{FORMAT_VERSION}. Upgrade mvglm."
        )
    if "imputations" in stored:
        return _pooled(stored["imputations"], how)
    if version > 1:
        return _opened(decode(stored), how)
    state = format1.migrated(stored)
    whole = _opened(state, replace(how, data=None))
    if how.data is None or state["fit"] is None:
        return whole
    # It has no fingerprint, so its own rows give one.
    again = for_pickle(whole.model._recipe(True), whole._spec, whole._estimates, rows=False)
    return _opened(decode(again) | {"names": state["names"]}, how)


def _pooled(states: list[dict[str, Any]], how: Opening) -> Any:
    frames = [None] * len(states) if how.data is None else how.data
    if not isinstance(frames, list | tuple) or len(frames) != len(states):
        raise DataError(f"It pools {len(states)} fits, so data= must be a list of their frames.")
    pairs = zip(states, frames, strict=True)
    first, *others = (_opened(decode(state), replace(how, data=data)) for state, data in pairs)
    return first._pooled_with(others)


def _opened(state: dict[str, Any], how: Opening) -> Any:
    variables, supplied = resolve(state["names"], how.variables, how.trusted)
    fit, rows = state["fit"], state["rows"]
    data = state.get("lazy_rows") if how.data is None else how.data
    source: Source
    if data is not None:
        (source, ids), rows = joined(data, state), None
    else:
        source = AbsentSource(state["columns"]) if rows is None else _own_rows(rows)
        ids = {role: Groups(name, rows and rows[role]) for role, name in id_names(fit).items()}
    if rows is not None:
        variables |= stored_columns(rows["fixed_terms"])
    source.learnt, source.supplied = state["learnt"], None if how.trusted else supplied
    model = object.__new__(MODELS[state["model"]])
    model._build(source, Formula.from_plain(state["formula"]), variables, state["options"])
    model._array_layout = state["array_layout"]
    if source.has_rows:
        _check_terms(model._spec.sample, (rows or {}).get("witnesses", {}))
    if fit is None:
        return model
    estimator: Any = model._estimator(fit["method"])
    groups = ids.get("clusters")
    groups = groups and groups._replace(crossed=ids.get("second clusters"))
    if "association" in fit:  # see `OfVisits`
        own = {"association": fit["association"], "groups": groups, "visits": ids.get("visits")}
        estimator = replace(estimator, **own)
    spec = model._spec.constrained(fit["constraints"] and Constraints(**fit["constraints"]))
    return model._results_of(_estimates(estimator.specified(spec), estimator, fit, groups))


def _own_rows(rows: dict[str, Any]) -> FrameSource:
    columns, index = stored_columns(rows["columns"]), rows["index"] and stored_index(rows["index"])
    [length] = {len(column) for column in columns.values()}
    numbered = pd.RangeIndex(length, name="row")
    if index is not None and len(index) != length:
        raise ValueError("its index and its columns differ in length")
    source = FrameSource(pd.DataFrame(index=numbered if index is None else index), columns)
    source.has_index = index is not None
    source.note = "A saved fit keeps only its model's columns. Open it with data= for the others."
    return source


def _check_terms(sample: Sample, witnesses: dict[str, Any]) -> None:
    """Refuse code that gives these rows other values than it did. Format 1 has ``witnesses``."""
    computed = computed_terms(sample)
    for factor in computed:
        if then := stored_columns(witnesses.get(factor.code, {})):
            factor.witnesses = Table(then, len(then[VALUES]))
            factor.check_unchanged()
    if "fingerprint" not in sample.learnt:
        return
    totals = fingerprint.of_terms(sample.fitted_rows, sample.columns, computed)
    for factor, total in zip(computed, totals, strict=True):
        if fingerprint.same_total(total, sample.learnt["fingerprint"]["terms"][factor.code]):
            continue
        if factor.expression.may_change and not factor.row_dependent:
            raise factor.changed()
        raise DataError(
            f"The term {factor.code} has other values on these rows than it had in the fit. Give "
            "them the order and the dtypes that they had."
        )


def _estimates(
    spec: Specification, estimator: Estimator[Any], fit: dict[str, Any], groups: Groups | None
) -> Estimates[Specification]:
    """The working parameters of the saving machine need not be those of this one."""
    parameters, position = spec.parameters, {label: i for i, label in enumerate(fit["labels"])}
    order, learnt = [position[label] for label in parameters.labels], Learnt(fit["learnt"])
    variance = VARIANCES[fit["cov_type"]](groups, **fit["cov_kwds"])
    if fit["covariance"] is None:
        optimum = Optimum.from_plain(fit["optimum"]).mapped(
            parameters.from_public[:, np.argsort(order)]
        )
        return Estimates(
            spec, optimum, Covariance.absent(len(optimum.theta)), estimator, variance, learnt
        )
    then = fit["to_public"][order]
    change = np.eye(then.shape[1]) + parameters.from_public @ (then - parameters.to_public)
    optimum = Optimum.from_plain(fit["optimum"]).mapped(change)
    unseen = None if fit["unseen"] is None else change @ fit["unseen"] @ change.T
    matrix = change @ fit["covariance"] @ change.T
    df = np.inf if spec.group_levels else fit["df_inference"]  # which is the fewest of theirs
    covariance = Covariance(
        matrix, df, unseen, fit["dispersion"], failed=fit.get("failed", ())
    ).under(spec)
    return Estimates(spec, optimum, covariance, estimator, variance, learnt)
