"""All that is kept of a model and its fit."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import pandas as pd

from mvglm.data import fingerprint
from mvglm.data.factor import Factor
from mvglm.data.formula import Formula
from mvglm.data.groups import Groups
from mvglm.data.learnt import is_few, plain_fields
from mvglm.data.sample import Sample
from mvglm.data.source import FrameSource
from mvglm.data.table import Labels, Table, plain_column
from mvglm.errors import DataError, needs_rows
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification
from mvglm.storage.names import names_for_file, names_for_pickle
from mvglm.storage.values import encode, plain_index

FORMAT_VERSION = 2


class Recipe(NamedTuple):
    """What builds a model again."""

    name: str
    formula: Formula
    options: dict[str, Any]
    array_layout: Any  # see `RegressionModel`


@runtime_checkable
class OfVisits(Protocol):
    """An estimator that is a dataclass of these, and so can fit other models of the same rows."""

    association: str
    groups: Groups | None
    visits: Groups | None


def for_file(recipe: Recipe, estimates: Estimates[Specification], rows: bool) -> dict[str, Any]:
    """Plain values, with the model's columns if ``rows``, and never the index."""
    sample, state = estimates.spec.sample, _state(recipe, estimates.spec, estimates, rows)
    state["names"] = names_for_file(sample, estimates.spec.nobs, rows)
    if rows:
        if not sample.has_rows:
            raise needs_rows("save(data=True)")
        if not isinstance(sample.source, FrameSource):
            raise DataError(
                "save(data=True) would bring every row of the Dask DataFrame to this process. "
                "Leave out data=, and open the fit with mvglm.load(path, data=frame)."
            )
        state["rows"], index = _rows(sample, sample.source, estimates), sample.source.index
        # A Categorical that was filtered still lists the ids of those who are gone.
        for name, column in sample.source.table(sample.columns).columns.items():
            if not isinstance(column, Labels) or sample.factors.needs_every_level(name):
                continue
            if not is_few(len(column.levels), len(column)):
                state["rows"]["columns"][name] = plain_column(column.without_unused())
        if not index.identical(pd.RangeIndex(len(index))):
            state["rows"]["index"] = None
    return encode(state)


def for_pickle(
    recipe: Recipe, spec: Specification, estimates: Estimates[Specification] | None, rows: bool
) -> dict[str, Any]:
    """With the formula's functions, and if ``rows`` all the rows that the model has."""
    sample, state = spec.sample, _state(recipe, spec, estimates, rows)
    state["names"] = names_for_pickle(sample)
    if rows and isinstance(sample.source, FrameSource):
        state["rows"] = _rows(sample, sample.source, estimates)
    elif rows and sample.has_rows:
        state["lazy_rows"] = sample.source.lazy_frame  # type: ignore[attr-defined]
    return encode(state, keep_foreign=True)


def of_imputations(states: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """A pooled fit is stored as the fits that it pools."""
    return {"format_version": FORMAT_VERSION, "imputations": list(states)}


def computed_terms(sample: Sample) -> list[Factor]:
    """The factors that are more than a column."""
    return [factor for factor in sample.every_factor if factor.expression.column is None]


def _state(
    recipe: Recipe, spec: Specification, estimates: Estimates[Specification] | None, rows: bool
) -> dict[str, Any]:
    sample, computed = spec.sample, computed_terms(spec.sample)
    for factor in sample.every_factor:
        factor.check_unchanged()
    sample.learn_for_storage(spec.nobs)

    def fingerprints() -> dict[str, Any]:
        totals = fingerprint.of_terms(sample.fitted_rows, sample.columns, computed)
        tables = sample.source.read(sample.columns)
        return {
            "labels": list(tables.first(partial(Table.label_types, names=sample.columns))),
            "n_rows": tables.total(len),
            "columns": fingerprint.of_columns(tables, sample.columns),
            "terms": {factor.code: total for factor, total in zip(computed, totals, strict=True)},
        }

    sample.learnt.recall("fingerprint", fingerprints)
    learnt = dict(sample.learnt)
    if estimates is not None and estimates.covariance.is_absent:
        # A penalised fit has no use for it, and with more columns than rows it would span them.
        learnt.pop("whitening", None)
    return {
        "format_version": FORMAT_VERSION,
        "model": recipe.name,
        "formula": recipe.formula.plain(),
        "options": recipe.options,
        "array_layout": recipe.array_layout,
        "columns": sample.columns,
        "learnt": learnt,
        "fit": None if estimates is None else _fit(estimates, rows),
        "rows": None,
    }


def _ids(estimates: Estimates[Specification] | None) -> dict[str, Groups | None]:
    """The columns that a fit reads besides its model's. All fits have the key "clusters"."""
    ids = {"clusters": None if estimates is None else estimates.variance.groups}
    if ids["clusters"] is not None and ids["clusters"].crossed is not None:
        ids["second clusters"] = ids["clusters"].crossed
    if estimates is not None and isinstance(estimates.estimator, OfVisits):
        ids["visits"] = estimates.estimator.visits
    return ids


def id_names(fit: dict[str, Any] | None) -> dict[str, str]:
    """The names of those that a stored fit has."""
    roles = "clusters", "second clusters", "visits"
    return {role: fit[role] for role in roles if fit and fit.get(role) is not None}


def _fit(estimates: Estimates[Specification], rows: bool) -> dict[str, Any]:
    spec, estimator = estimates.spec, estimates.estimator
    for role, ids in _ids(estimates).items():
        if ids is not None:
            learn = partial(fingerprint.of_groups, spec.sample.source, spec.sample.columns, ids)
            estimates.learnt.recall(role, learn)
    learnt = dict(estimates.learnt)
    own = {"association": estimator.association} if isinstance(estimator, OfVisits) else {}
    optimum, to_public, covariance = (
        estimates.optimum,
        spec.parameters.to_public,
        estimates.covariance,
    )
    if absent := covariance.is_absent:  # as such fits are wide, they store no square matrix
        optimum = optimum.mapped(to_public)
    return own | {
        "method": estimates.estimator.name,
        "labels": list(spec.parameters.labels),
        "to_public": None if absent else to_public,
        "optimum": optimum.plain(),
        "cov_type": estimates.variance.name,
        "covariance": None if absent else covariance.matrix,
        "df_inference": estimates.df_inference,
        "unseen": covariance.unseen,
        "failed": list(covariance.failed),
        "dispersion": covariance.dispersion,
        "cov_kwds": {k: v for k, v in plain_fields(estimates.variance).items() if k != "groups"},
        "constraints": spec.constraints and plain_fields(spec.constraints),
        **{role: ids and ids.name for role, ids in _ids(estimates).items()},
        "learnt": learnt if rows else estimator.shareable(spec, learnt),
    }


def _rows(
    sample: Sample, source: FrameSource, estimates: Estimates[Specification] | None
) -> dict[str, Any]:
    columns = source.table(sample.columns).columns
    fixed = {
        f.key: f.expression.fixed for f in sample.every_factor if f.expression.fixed is not None
    }
    return {
        "index": plain_index(source.index) if source.has_index else None,
        "columns": {name: plain_column(column) for name, column in columns.items()},
        "fixed_terms": {key: plain_column(column) for key, column in fixed.items()},
        **{role: ids and ids.codes for role, ids in _ids(estimates).items()},
    }
