"""A choice fit's probabilities for any sets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from mvglm.arrays import Array, slices
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.data.sets import Sets, alternatives_in, group_rows
from mvglm.choice.kernel import SetBlock
from mvglm.choice.logit import LogitKernel
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.parts import InMemory, Parts
from mvglm.data.factor import sorted_levels
from mvglm.data.labels import find_label, label_index
from mvglm.data.screening import weight_column
from mvglm.data.source import FrameSource, Source, as_frame
from mvglm.data.table import MAY_BE_EMPTY, Column, Labels, Table, as_labels, is_missing, with_gaps
from mvglm.data.text import means_nothing
from mvglm.errors import DataError, ModelError, counted, listing, suggestion, warn
from mvglm.inference.estimates import ON_FLAT, Estimates
from mvglm.inference.predictor import (
    Gradients,
    Predictor,
    settled_in_limit,
)
from mvglm.inference.variance import ObservedInformation
from mvglm.limits import MAX_CHOICE_DESIGN

_SIMULATED_DRAWS = 500  # of a posterior, where each costs a simulation


@dataclass(frozen=True)
class Market:
    """Sets to predict for. Its alternatives are the model's, then any new ones."""

    sets: Sets
    shown: Array  # of each row: its place in ``labels``
    labels: pd.Index
    strict: bool  # refuse unseen levels, which in the fit's own dropped rows give NaN instead

    @property
    def table(self) -> Table:
        return self.sets.table

    @property
    def weights(self) -> Array:
        return self.sets.weights

    @property
    def positions(self) -> Array:
        return self.table.positions[self.sets.starts]

    def mean(self, values: Array, rows: Array) -> Array:
        return self.sets.count(values) / np.maximum(self.sets.count(rows), 1)

    def changed(self, columns: Mapping[str, Any], strict: bool = False) -> Self:
        """With other values in some columns, given for the rows of the sets."""
        table = self.table.detached()
        if MAY_BE_EMPTY in table:  # what the opt-out lacks, it goes on lacking
            columns = {
                name: with_gaps(column, table[MAY_BE_EMPTY] & is_missing(table[name]))
                if name in table
                else column
                for name, column in columns.items()
            }
        return replace(self, sets=replace(self.sets, table=table.joined(columns)), strict=strict)

    def rows_of(self, whose: int | None) -> Array:
        return np.ones(len(self.shown), dtype=bool) if whose is None else self.shown == whose

    def take(self, units: Array) -> Self:
        rows = np.bincount(units, minlength=len(self.sets))[self.sets.set_of_row] > 0
        return replace(self, sets=self.sets.keep_rows(rows), shown=self.shown[rows])

    def emptied(self) -> Self:
        """With its alternatives, and no set."""
        none = np.empty(0, np.intp)
        sets = Sets.unweighted(Table({}, 0), none, none, self.sets.cases[:0].copy(deep=True))
        return replace(self, sets=sets, shown=none)

    def by_unit(self, name: str) -> Column:
        column = self.table[name]
        if (
            varies := self.sets.varies(column.codes if isinstance(column, Labels) else column)
        ).any():
            raise DataError(
                f"over={name!r} differs within {self.sets.named(varies)}, so it does not put the "
                "choosers into groups."
            )
        return column[self.sets.starts]

    def certain(self) -> Array:
        """(cases, alternatives): whether the set alone makes the probability 0 or 1."""
        alone = self.sets.sizes[self.sets.set_of_row] == 1
        return self.wide(alone.astype(float), 1.0) == 1

    def check_size(self) -> None:
        """Refuse a table of cases by alternatives that is too large."""
        cases, alternatives = len(self.sets.cases), len(self.labels)
        if cases * alternatives > MAX_CHOICE_DESIGN:
            raise ModelError(
                f"{cases:,} cases by {alternatives:,} alternatives make {cases * alternatives:,} "
                f"numbers, and the limit is {MAX_CHOICE_DESIGN:,}. Predict for fewer cases at a "
                "time, or use shares()."
            )

    def wide(self, values: Array, absent: float = 0.0) -> Array:
        """Values by row as (cases, alternatives); NaN for a case without an answer."""
        self.check_size()
        sets = self.sets
        out = np.full((len(sets.cases), len(self.labels)), np.nan)
        out[sets.number[sets.count(np.isnan(values)) == 0]] = absent
        out[sets.number[sets.set_of_row], self.shown] = values
        return out

    def by_case(self, values: Array) -> Array:
        """Values by set (Q, n) as (Q, cases); NaN for a case that is incomplete."""
        out = np.full((len(values), len(self.sets.cases)), np.nan)
        out[:, self.sets.number] = values
        return out


def exact_where(certain: Array, columns: dict[str, Array]) -> dict[str, Array]:
    """A probability that the set alone makes 0 or 1 has no error."""
    p = columns["estimate"]
    exact = {"estimate": p, "std_err": np.zeros_like(p), "lower": p, "upper": p}
    return {name: np.where(certain, exact[name], column) for name, column in columns.items()}


def most_probable(sets: Sets, p: Array) -> Array:
    """Each set's alternative with the highest of these probabilities by row."""
    return sets.alt[np.lexsort((sets.alt, -p, sets.set_of_row))[sets.starts]]


def fitted_market(spec: ChoiceSpec, purpose: str = "This") -> Market:
    """The sets of the fit, with their weights."""
    return _of_fit(spec.labels, spec.sample.local_sets(purpose))[0]


def fitted_markets(spec: ChoiceSpec, over: Sequence[str] = ()) -> Parts[Market]:
    """The same wherever they are, with the columns ``over`` too."""
    return spec.sample.parts_with(over, "over=").expand(partial(_of_fit, spec.labels))


def _of_fit(labels: pd.Index, sets: Sets) -> list[Market]:
    return [Market(replace(sets, depth=None), sets.alt, labels, False)]


def read_market(
    spec: ChoiceSpec,
    newdata: Any,
    like: Mapping[Any, Any] | None,
    weighted: bool = False,
    over: Sequence[str] = (),
) -> Market:
    """The complete sets of new data, or by default of all the data that the model was given.

    If they are ``weighted`` for an average, they have the columns ``over`` too.
    """
    sample, roles = spec.sample, []
    if newdata is None:
        table = sample.local_sets("Without new data, this").table.whole()
        if weighted:
            return fitted_markets(spec, over).first(lambda market: market)
    else:
        source = FrameSource(as_frame(newdata, "newdata"))
        roles = [sample.roles.get(role) for role in ("freq_weights", "weights") if weighted]
        require_columns(sample, source, [*filter(None, roles), *over], roles)
        table = sample.read_new(source, [*filter(None, roles), *over])
        _check_unmarked(sample, source, table)
    used = alternatives_in(InMemory([table]), sample.alt).used()
    return market_of(spec, table, used, like, newdata is not None, roles)


def market_of(
    spec: ChoiceSpec,
    table: Table,
    used: list[Any],
    like: Mapping[Any, Any] | None,
    is_new: bool,
    weights: Sequence[str | None] = (),
) -> Market:
    """Of rows that have been read. ``used`` are the labels that they, and any like them, have."""
    sample, known = spec.sample, set(spec.equations if is_new else spec.alternatives)
    new = sorted_levels(set(used) - known)
    listed = [a for a in spec.alternatives if spec.knows_alternatives or a == sample.opt_out]
    labels = list(dict.fromkeys([*listed, *new])) if sample.labelled else sorted_levels(used)
    sets = group_rows(table, sample.case, as_labels(table[sample.alt]).codes_in(labels), labels)
    if weights:
        one, other = (weight_column(sets.table, name, "weights")[sets.starts] for name in weights)
        sets = replace(sets, frequencies=np.nan_to_num(one * other))
    sets = sets.keep(sets.count(~sample.needs.complete(sets.table)) == 0)
    market = Market(sets, sets.alt, label_index(labels), is_new)
    if sample.labelled:
        return _with_proxies(spec, market, new, dict(like or {})) if new else market
    if like:
        raise ModelError("like= is for labelled alternatives; these differ only in attributes.")
    # Any number can stand for another.
    own = [spec.alternatives.index(a) if a == sample.opt_out else 0 for a in labels]
    return replace(market, sets=replace(sets, alt=np.array(own)[sets.alt]))


def _check_unmarked(sample: ChoiceSample, source: FrameSource, table: Table) -> None:
    """Warn of rows that look like the opt-out's, in new data that cannot say which those are."""
    name, absent = sample.opt_out_column, sample.cells.absent
    if sample.labelled or name is None or name in source.names or not absent:
        return
    blank = np.ones(len(table), dtype=bool)
    for column in map(table.__getitem__, absent):
        labels = as_labels(
            column if isinstance(column, Labels) or column.ndim < 2 else column[:, 0]
        )
        blank &= np.array([*map(means_nothing, labels.levels), True])[labels.codes]
    if blank.any():
        lack, remedy = f"the column {name!r}", "add that column, True in them"
        if name.startswith("<"):
            lack = "the values that opt_out= was given"
            remedy = "mark it in a column of both frames, and fit with that column's name"
        warn(
            "DataWarning",
            f"The new data lack {lack}, so they have no opt-out, though {listing(absent)} are "
            f"empty or zero in {counted(blank.sum(), 'row')}. If those are the opt-out, {remedy}.",
        )


def require_columns(
    sample: ChoiceSample, source: Source, extra: Sequence[str] = (), weights: Sequence[Any] = ()
) -> None:
    """Explain the absent columns that no formula names."""
    needed = [*sample.case, *[sample.alt] * sample.labelled, *sample.variables, *extra]
    for name in (n for n in needed if n not in source.names and n != sample.opt_out_column):
        if name.startswith("<"):
            raise DataError(
                f"The model's {name.strip('<>')}= was given as values, which new data do not "
                "have. Put them in a column of both frames, and fit with its name."
            )
        if name in weights:
            raise DataError(
                f"The new data lack the column {name!r}, which weights the average over their "
                f"sets. Add it; for equal weights, newdata.assign(**{{{name!r}: 1}})."
            )


def _with_proxies(spec: ChoiceSpec, market: Market, new: list[Any], like: dict[Any, Any]) -> Market:
    """Give each new alternative the parameters of an old one."""
    sample, labels = spec.sample, list(market.labels)
    usual = next(label for label in spec.equations if label != sample.opt_out)
    if spec.tells_alternatives_apart and (unknown := [label for label in new if label not in like]):
        hint = suggestion(unknown[0], spec.equations)
        raise DataError(
            f"The fit never saw the alternative {listing(unknown)}, so it has no constant or other "
            f"parameters of its own. Lend it those of another: like={{{unknown[0]!r}: "
            f"{usual!r}}}. {hint if hint.startswith('Did') else ''}".strip()
        )
    proxy = np.arange(len(labels))
    for label in new:
        old = spec.equations[find_label("like", like.get(label, usual), spec.equations)]
        proxy[labels.index(label)] = spec.alternatives.index(old)
    sets = replace(market.sets, alt=proxy[market.shown])
    spec.check_proxies(sets)
    as_seen = replace(sample.alt_type, codes=sets.alt, levels=spec.alternatives)
    table = sets.table.detached().joined({sample.alt: as_seen})
    return replace(market, sets=replace(sets, table=table))


def portable(estimates: Estimates[ChoiceSpec]) -> Estimates[ChoiceSpec]:
    """The fit without its data, to travel to workers."""
    spec = estimates.spec.holding()
    light = replace(estimates, spec=spec, variance=ObservedInformation(), imputations=())
    if estimates.optimum.unbounded.shape[1]:
        if (cone := estimates.cone.detached(100_000)) is None:
            raise ModelError(
                "A continuous covariate separates the choices, and the limit of such a fit needs "
                "all rows in one process. Drop that term, or pass new data as a pandas frame."
            )
        vars(light)["cone"] = cone
    return light


class SetPredictor(Predictor[Market]):
    """Evaluates markets, and counts the sets that it could not answer for."""

    unit = "set"

    def __init__(self, estimates: Estimates[ChoiceSpec]) -> None:
        spec = estimates.spec
        self.estimates, self.spec, self.theta = estimates, spec, estimates.theta
        self.kernel = spec.prediction_kernel(estimates.optimum)
        self.failures = Counter()
        self.draws = (estimates.thinned(_SIMULATED_DRAWS) if spec.is_simulated else estimates).draws

    def beside(self, parts: Parts[Any]) -> Self:
        """The predictor to use on these: for partitions, one that holds no data."""
        if parts.in_memory:
            return self
        predictor = copy(self)
        predictor.estimates = portable(self.estimates)
        predictor.spec = predictor.estimates.spec
        return predictor

    def blocks(
        self, market: Market, levels: bool = False
    ) -> Iterator[tuple[Array, Array, SetBlock]]:
        """The sets that have an answer, by size: their places, their rows and their block."""
        encoded = self.spec.encoder.encode(market.sets, market.strict, levels)
        for which, rows, block, estimable in encoded:
            usable = np.isfinite(block.x.sum(axis=(0, 1)))
            usable &= self.spec.sample.offered[block.alt].all(axis=0)
            self.failures["aliased"] += int((usable & ~estimable).sum())
            usable &= estimable
            if usable.any():
                settled = self._settled(block.take(usable) if not usable.all() else block)
                self.failures["undetermined"] += int((~settled).sum())
                usable[usable] = settled
            if usable.all():
                yield which, rows, block
            elif usable.any():
                yield which[usable], rows[:, usable], block.take(usable)

    def _settled(self, block: SetBlock) -> Array:
        optimum, settled = self.estimates.optimum, np.ones(len(block), dtype=bool)
        if optimum.unbounded.shape[1]:
            for logit, applies in self.kernel.as_logits(block):
                margins = LogitKernel(n_columns=len(logit.x), direction=optimum.direction)
                survivor = np.where(applies, margins.alive(logit).argmax(axis=0), -1)
                for position in np.unique(survivor[applies]):
                    piece = logit.take(some := survivor == position).choosing(position)
                    settled[some] &= settled_in_limit(margins, self.estimates.cone, piece)
        if optimum.flat.shape[1]:
            moves = self.kernel.probability_gradients(self.theta, block)[1] @ optimum.flat
            settled &= np.abs(moves).max(axis=(0, 2)) < ON_FLAT
        return settled

    def probabilities(self, market: Market) -> Array:
        """For each row; NaN in sets without an answer."""
        out = np.full(len(market.shown), np.nan)
        for _, rows, block in self.blocks(market):
            if self.draws is None:
                out[rows] = self.kernel.probabilities(self.theta, block)
                continue
            for some, piece in self.pieces_for_draws(block):
                out[rows[:, some]] = self.kernel.probabilities_by_draw(self.draws, piece).mean(
                    axis=2
                )
        return out

    def pieces_for_draws(self, block: SetBlock) -> Iterator[tuple[slice, SetBlock]]:
        """Few enough sets to stay in the cache, unless each draw is a call of the simulator."""
        size = 2 ** (22 if self.spec.is_simulated else 17) // (len(block.alt) * self.width)
        return ((some, block.take(some)) for some in slices(len(block), size))

    def utilities(self, market: Market) -> Array:
        """V for each row; ±inf where it diverges."""
        spec, estimates = self.spec, self.estimates
        out = np.full(len(market.shown), np.nan)
        for _, rows, block in self.blocks(market, levels=True):
            out[rows] = self.kernel.utilities(self.theta, block)
            if estimates.optimum.unbounded.shape[1]:
                gradients = np.zeros((rows.size, len(self.theta)))
                gradients[:, : spec.n_columns] = block.x.reshape(spec.n_columns, -1).T
                out[rows] += estimates.limits(gradients).reshape(rows.shape)
        return out

    def n_outcomes(self, units: Market) -> int:
        return len(units.labels)

    def gradients(self, units: Market) -> Iterator[Gradients]:
        for which, rows, block in self.blocks(units):
            if self.draws is not None:
                for some, piece in self.pieces_for_draws(block):
                    p = self.kernel.probabilities_by_draw(self.draws, piece)
                    yield Gradients(units.shown[rows[:, some]], which[some], p.mean(axis=2), p)
                continue
            for some in slices(len(block), 2**19 // (len(rows) * len(self.theta))):
                found = self.kernel.probability_gradients(self.theta, block.take(some))
                yield Gradients(units.shown[rows[:, some]], which[some], *found)
