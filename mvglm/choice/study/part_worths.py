"""The tables of part-worths, and of the importance that follows from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array, slices
from mvglm.choice.data.sets import Sets
from mvglm.choice.marginal_utility import MarginalUtility
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.study.attributes import Attribute, read_attributes
from mvglm.choice.study.importance import importance_of, mean_importance
from mvglm.core.parts import InMemory
from mvglm.data.table import with_level
from mvglm.errors import listing, needs_rows
from mvglm.inference.contrasts import Scale
from mvglm.inference.draws import credible_note, with_mean
from mvglm.inference.estimates import Estimates
from mvglm.report.tables import ResultTable

_UNKNOWN = "It is NaN where some part-worth is infinite or undetermined."
_INDIFFERENT = "Those whose part-worths are all fixed at 0 have none, and are left out of any mean."
_WIDENED = "Noise inflates the range of levels that are nearly tied, and the limits allow for that."
_AVERAGED = "The part-worths of {} depend on other variables, and are averaged over the fit's rows."
_COLUMNS = ["estimate", "std_err", "lower", "upper"]


class Segment(NamedTuple):
    """People whose coefficients have one distribution: everyone, or a latent class."""

    name: str  # empty for everyone
    estimates: Estimates[ChoiceSpec]
    share: Any = None  # with its gradient
    # If they differ: from θ, the working coefficients (k, R) of R kinds of them, and their weights.
    tastes: Callable[[Array], tuple[Array, Array]] | None = None


class _Levels(NamedTuple):
    """An attribute's utilities: ``rows`` (levels, K) times the coefficients, plus ``offsets``."""

    attribute: Attribute
    rows: Array
    offsets: Array
    is_averaged: bool


@dataclass(frozen=True)
class PartWorths:
    """Of a fit's attributes, each against its reference level."""

    estimates: Estimates[ChoiceSpec]
    segments: Sequence[Segment]
    given: Mapping[str, Any] | None

    @cached_property
    def _attributes(self) -> list[_Levels]:
        spec = self.estimates.spec
        return [_levels(spec, one) for one in read_attributes(spec, self.given)]

    def _worths(self, estimates: Estimates[ChoiceSpec], levels: _Levels) -> Array:
        """With their gradients, or their draws. The coefficients stand at their medians."""
        spec, theta = estimates.spec, estimates.theta
        every = np.arange(len(spec.linear.names))
        gradients = MarginalUtility(levels.attribute.name, every, levels.rows).gradients(estimates)
        if estimates.draws is None:
            values = gradients @ theta + levels.offsets
            found = np.c_[estimates.functions(values, gradients)[0], gradients]
        else:
            found = with_mean(gradients @ estimates.draws.T + levels.offsets[:, None])
        found[~spec.encoder.whitening.estimable(levels.rows.T)] = np.nan
        return found

    def table(self, alpha: float) -> ResultTable:
        values = [self._worths(s.estimates, one) for s in self.segments for one in self._attributes]
        keys = [
            (segment.name, one.attribute.name, level)
            for segment in self.segments
            for one in self._attributes
            for level in one.attribute.levels
        ]
        frame = self._frame(np.vstack(values), keys, ["attribute", "level"], alpha)
        return self._table(
            frame,
            "Part-worths",
            alpha,
            "The utility of each level, less that of the attribute's reference level, which is 0.",
            "They are at the median coefficients." if self.segments[0].tastes else "",
        )

    def importance(self, alpha: float) -> ResultTable:
        names, found = [one.attribute.name for one in self._attributes], {}
        for segment in self.segments:
            worths = [self._worths(segment.estimates, one) for one in self._attributes]
            ranges = partial(self._ranges, segment)
            found[segment.name] = importance_of(segment.estimates, ranges, worths)
        if len(found) > 1:
            found["all"] = mean_importance([*found.values()], [s.share for s in self.segments])
        values, below, above = map(
            np.concatenate, zip(*(one[:3] for one in found.values()), strict=True)
        )
        frame = self._frame(values, list(product(found, names)), ["attribute"], alpha)
        limits = frame[["lower", "upper"]] + np.c_[-below, above]
        differ = self.segments[0].tastes or len(found) > 1
        return self._table(
            frame.assign(**limits.clip(0, 1)),
            "Importance of the attributes",
            alpha,
            "The range of an attribute's part-worths, over the sum of all those ranges. It depends "
            "on the levels that were offered.",
            "Over all people it is the mean of each one's own." if differ else "",
            *dict.fromkeys(
                _INDIFFERENT if one.is_indifferent else _UNKNOWN
                for one in found.values()
                if np.isnan(one.values[0, 0])
            ),
            _WIDENED if (below > 0.001).any() else "",
        )

    def _ranges(self, segment: Segment, theta: Array) -> tuple[Array, Array]:
        """Each attribute's, for each kind of people (A, R); and their weights."""
        to_public = segment.estimates.spec.linear.to_public
        working, weights = theta[: to_public.shape[1], None], np.ones(1)
        if segment.tastes is not None:
            working, weights = segment.tastes(theta)
        each = (one.rows @ to_public @ working + one.offsets[:, None] for one in self._attributes)
        return np.array([np.ptp(worths, axis=0) for worths in each]), weights

    def _frame(
        self, values: Array, keys: list[Any], names: list[str], alpha: float
    ) -> pd.DataFrame:
        # Levels of any type stay as they are, and in their order.
        levels = [pd.Index(list(dict.fromkeys(one)), object) for one in zip(*keys, strict=True)]
        codes = [
            level.get_indexer(one)
            for level, one in zip(levels, zip(*keys, strict=True), strict=True)
        ]
        index = pd.MultiIndex(levels, codes, names=["class", *names])
        frame = pd.DataFrame(Scale().columns(values, self.estimates.covariance, alpha), index)
        return frame[_COLUMNS].droplevel("class") if not keys[0][0] else frame[_COLUMNS]

    def _table(self, frame: pd.DataFrame, title: str, alpha: float, *notes: str) -> ResultTable:
        covariance = self.estimates.covariance
        averaged = [one.attribute.name for one in self._attributes if one.is_averaged]
        intervals = (
            covariance.intervals(alpha) if covariance.draws is None else credible_note(alpha)
        )
        return ResultTable.of(
            frame,
            title,
            " ".join(filter(None, [*notes, intervals])),
            _AVERAGED.format(listing(averaged, quote=False)) if averaged else "",
            covariance.note,
            hide=covariance.blank,
            nested=True,
        )


def _levels(spec: ChoiceSpec, attribute: Attribute) -> _Levels:
    """One row serves, unless the attribute's worth depends on other variables."""
    is_averaged, sample = _interacts(spec, attribute), spec.sample
    if is_averaged and not sample.has_rows:
        raise needs_rows(f"Averaging the part-worths of {attribute.name} over its interactions")
    parts = sample.parts if is_averaged else InMemory([_any_row(spec)])
    sums = parts.total(partial(_design_sums, spec.holding(), attribute.settings))
    rows = sums[:, :-1] / sums[:, -1:]
    offsets = np.array([one.get(sample.offset or "", 0.0) for one in attribute.settings], float)
    base = _reference(spec, attribute, rows)
    changes = rows - rows[base]
    changes[np.abs(changes) < 1e-12 * np.abs(rows).max(axis=0)] = 0.0
    return _Levels(attribute, changes, offsets - offsets[base], is_averaged)


def _reference(spec: ChoiceSpec, attribute: Attribute, rows: Array) -> int:
    """The model's own reference level, or else the first."""
    name = next(iter(attribute.settings[0]))
    if name != spec.sample.alt and spec.variables[name].is_number:
        return 0
    changing = np.ptp(rows, axis=0) > 1e-12 * np.abs(rows).max(axis=0)
    return int((rows[:, changing] == 0).all(axis=1).argmax())


def _interacts(spec: ChoiceSpec, attribute: Attribute) -> bool:
    own, sample = {*attribute.settings[0]}, spec.sample
    for codes in spec.terms.values():
        options = {option for option, _ in codes}
        used = {name for _, code in codes for name in sample.factors.by_code[code].columns}
        used |= {sample.alt} if options & {"chooser", "alt_specific"} else set()
        if used & own and used - own:
            return True
    return False


def _design_sums(spec: ChoiceSpec, settings: list[dict[str, Any]], sets: Sets) -> Array:
    """At each setting: the weighted sum of the products' columns, and last their weight."""
    columns, name = spec.encoder.columns, spec.sample.alt
    products = np.flatnonzero(~spec.sample.is_opt_out(sets.table))
    sums = np.zeros((len(settings), len(columns.names) + 1))
    for some in slices(len(products), 2**19 // len(columns.names)):
        table, alt = sets.table.take(products[some]).detached(), sets.alt[products[some]]
        weights, every = sets.weights[sets.set_of_row[products[some]]], np.ones(len(alt), bool)
        for total, setting in zip(sums, settings, strict=True):
            if name in setting:
                alt = np.full(len(alt), spec.alternatives.index(setting[name]))
            moved = {n: with_level(table[n], every, v) for n, v in setting.items() if n in table}
            x = columns.matrix(table.joined(moved), alt, strict=True)
            total += np.append(x @ weights, weights.sum())
    return sums


def _any_row(spec: ChoiceSpec) -> Sets:
    first = next(label for label in spec.equations if label != spec.sample.opt_out)
    table = spec.sample.read_alone(spec.variables.grid({}), [first])
    alt = np.array([spec.alternatives.index(first)])
    return Sets.unweighted(table, alt, np.ones(1, int), pd.RangeIndex(1))
