"""Averages over a population, in groups and with variables set: margins and marginal effects."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.data.factor import sorted_levels
from mvglm.data.labels import column_names
from mvglm.data.source import as_frame, with_levels
from mvglm.data.survey import Survey
from mvglm.data.table import Column, Labels, as_labels, patterns, with_level
from mvglm.errors import Caution, DataError, ModelError, check_option, counted
from mvglm.inference.effects import Changes, Target, by_unit
from mvglm.inference.predictor import Predictor, U
from mvglm.inference.variables import Variables, setting_in_words
from mvglm.limits import MAX_AVERAGES, MAX_GROUPS, MAX_SURVEY_AVERAGES

Setting = dict[str, Any]  # a value for some variables
_Sums = dict[tuple[Any, ...], tuple[Array, float]]  # by group, with its weight
# The columns of results; a variable of such a name gets an underscore.
_TAKEN = {"category", "estimate", "std_err", "z", "pvalue", "lower", "upper"}
_TAKEN |= {"prob_above_0", "prob_above_1"}


class Averages(NamedTuple):
    """A row of keys for each average, with its value and gradient, (m, 1 + k)."""

    keys: pd.DataFrame
    values: Array


@dataclass(frozen=True)
class Population(Generic[U]):
    """Those over whom a fit's predictions are averaged."""

    parts: Parts[U]
    changes: Callable[[U], Changes[U]]  # it holds no data, and so can travel to workers
    predictor: Predictor[U]  # which counts the units without an answer
    labels: list[Any]  # of the quantity
    over: list[str]
    words: str  # who they are
    is_sample: bool = False  # they are the fit's own
    survey: Survey | None = None  # if given, the averages come with their `Survey.deviations`

    def cautions(self, found: Averages, what: str) -> list[Caution]:
        """Why some of the averages are NaN."""
        return self.predictor.cautions(what) if np.isnan(found.values[:, 0]).any() else []

    def margins(self, settings: list[Setting], whose: Mapping[str, int]) -> Averages:
        """The quantity at each setting. ``whose`` has the alternative of any attribute."""
        groups, means = self._means(partial(_at_settings, settings, whose))
        rows = [
            (*setting.values(), *group, label)
            for setting in settings
            for group in groups
            for label in self.labels
        ]
        names = [*key_names(settings[0], self.over), "category"]
        return Averages(pd.DataFrame(rows, columns=names), _flat(means.swapaxes(0, 1)))

    def effects(
        self, settings: list[Setting], targets: list[Target], changed: list[Any], shown: bool
    ) -> Averages:
        """Each target's effects. The ``settings`` get columns if ``shown``, as do ``changed``."""
        groups, means = self._means(partial(_effects, settings, targets))
        whose = [(label,) for label in changed] or [()] * len(targets)
        rows = [
            (
                target.variable.name,
                contrast,
                label,
                *of,
                *(setting.values() if shown else ()),
                *group,
            )
            for setting in settings
            for group in groups
            for target, of in zip(targets, whose, strict=True)
            for contrast in target.contrasts
            for label in self.labels
        ]
        names = ["variable", "contrast", "category", *(["changed"] if changed else [])]
        names += key_names(settings[0] if shown else {}, self.over, names)
        return Averages(pd.DataFrame(rows, columns=names), _flat(means.swapaxes(0, 1)))

    def _means(
        self, of: Callable[[Callable[[U], Changes[U]], U], Array]
    ) -> tuple[list[tuple[Any, ...]], Array]:
        """The groups in order, and the mean in each."""
        sums = partial(of, self.changes)
        found = self.parts.total(partial(_by_group, self.over, sums), partial(_added, self.over))
        found = {group: pair for group, pair in found.items() if pair[1] > 0}
        if not found:
            raise DataError("Nobody has all the variables and a positive weight to average over.")
        groups = list(found)
        for place in reversed(range(len(self.over))):
            declared = self.parts.first(partial(_declared, self.over[place]))
            others = sorted_levels({group[place] for group in groups}.difference(declared))
            rank = {level: i for i, level in enumerate([*declared, *others])}
            groups = [
                groups[i] for i in np.argsort([rank[g[place]] for g in groups], kind="stable")
            ]
        means = np.array([found[group][0] / found[group][1] for group in groups])
        if self.survey is None:
            return groups, means
        sums = partial(of, lambda units: by_unit(self.changes(units)))
        return groups, np.concatenate([means, self._deviations(sums, groups, means.shape[:-1])], -1)

    def _deviations(
        self, sums: Callable[[U], Array], groups: list[tuple[Any, ...]], shape: tuple[int, ...]
    ) -> Array:
        """Of the means, from who is in the sample (Graubard and Korn, 1999). Each is a ratio."""
        assert self.survey is not None
        codes, count = np.asarray(self.survey.units.codes), int(np.prod(shape[1:]))
        size, places = codes.max() + 1, {group: at for at, group in enumerate(groups)}
        if size * count * len(groups) > MAX_SURVEY_AVERAGES:
            raise ModelError(
                f"{count * len(groups):,} averages over {size:,} PSUs or rows pass the limit of "
                f"{MAX_SURVEY_AVERAGES:,} for their product. Ask for fewer at a time."
            )
        totals = np.zeros((len(groups), size, count + 1))

        def add(units: U) -> int:
            for group, some in _groups(self.over, units):
                own = np.c_[sums(some).reshape(count, -1).T, some.weights]
                np.add.at(totals[places[group]], codes[some.positions], own)
            return 0

        self.parts.total(add)
        whole = totals.sum(axis=1, keepdims=True)
        totals -= totals[..., -1:] * whole / whole[..., -1:]
        ratios = (totals[..., :-1] / whole[..., -1:]).swapaxes(0, 1).reshape(size, -1)
        return self.survey.deviations(np.arange(size), ratios).T.reshape(*shape, -1)


def _flat(means: Array) -> Array:
    return means.reshape(-1, means.shape[-1])


def key_names(setting: Collection[str], over: list[str], taken: Sequence[str] = ()) -> list[str]:
    """The results' columns for the variables that are set, and then for the groups."""
    groups = [f"observed {name}" if name in setting else name for name in over]
    names = (name.strip("<>") for name in (*setting, *groups))
    return [f"{name}_" if name in _TAKEN or name in taken else name for name in names]


def _declared(name: str, units: U) -> list[Any]:
    column = units.table.columns[name]
    return column.levels if isinstance(column, Labels) and column.declared else []


def _groups(over: list[str], units: U) -> Iterator[tuple[tuple[Any, ...], U]]:
    if not over:
        yield (), units
        return
    columns = [as_labels(units.by_unit(name)) for name in over]
    for name, column in zip(over, columns, strict=True):
        if (column.codes < 0).any():
            raise DataError(
                f"over={name!r} is missing for some of those who are averaged over. Fill it in, "
                "with a label such as 'unknown', or fit without those rows."
            )
    number, example = patterns(columns, len(units.weights))
    _check_groups(over, len(example))
    order = np.argsort(number, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(number))[:-1])
    for first, some in zip(example, members, strict=True):
        yield tuple(column.levels[column.codes[first]] for column in columns), units.take(some)


def _check_groups(over: list[str], count: int) -> None:
    if count > MAX_GROUPS:
        raise ModelError(
            f"over={over!r} makes {count:,} groups or more, and the limit is {MAX_GROUPS:,}. Group "
            "a number with pd.cut, or give it values with at=."
        )


def _by_group(over: list[str], sums: Callable[[U], Array], units: U) -> _Sums:
    return {group: (sums(some), float(some.weights.sum())) for group, some in _groups(over, units)}


def _added(over: list[str], one: _Sums, other: _Sums) -> _Sums:
    both = {
        g: (one[g][0] + other[g][0], one[g][1] + other[g][1]) for g in one.keys() & other.keys()
    }
    _check_groups(over, len(total := one | other | both))
    return total


def _set(units: U, setting: Setting, whose: Mapping[str, int]) -> dict[str, Column]:
    return {
        name: with_level(units.table[name], units.rows_of(whose.get(name)), value)
        for name, value in setting.items()
    }


def _at_settings(
    settings: list[Setting], whose: Mapping[str, int], changes: Callable[[U], Changes[U]], units: U
) -> Array:
    sums = changes(units)
    return np.array([sums.totals(_set(sums.units, one, whose), strict=True) for one in settings])


def _effects(
    settings: list[Setting], targets: list[Target], changes: Callable[[U], Changes[U]], units: U
) -> Array:
    found = []
    for setting in settings:
        sums = changes(units.changed(_set(units, setting, {})) if setting else units)
        if setting:  # a value that the model cannot take is refused, as in prediction
            changes(sums.units.take(np.arange(1))).totals({}, strict=True)
        found.append([one for target in targets for one in sums.of(target)])
    return np.array(found)


def read_settings(variables: Variables, at: Any) -> list[Setting]:
    """From a dict of values, the names of variables that take all their levels, or a frame."""
    if at is None:
        return [{}]
    if isinstance(at, str) and at not in variables.names and at in ("overall", "mean"):
        return [variables.typical() if at == "mean" else {}]
    if isinstance(at, list | tuple) and all(isinstance(one, Mapping) for one in at):
        at = pd.DataFrame(at)
    if isinstance(at, str | list | tuple):
        at = {name: _levels_of(variables, name) for name in column_names("at", at)}
    if isinstance(at, Mapping):
        settings = variables.settings(at)
    else:
        frame = with_levels(as_frame(at, "at"), variables.names)
        rows = frame[[name for name in frame if name in variables.names]].to_dict("records")
        settings = [variables.settings(row)[0] for row in rows]
    if not settings or not settings[0]:
        raise ModelError("at= must give a value to at least one of the model's variables.")
    if len(settings) > MAX_AVERAGES:
        raise ModelError(
            f"at= makes {counted(len(settings), 'combination')}, and the limit is "
            f"{MAX_AVERAGES:,}. Give fewer values, or use get_prediction() for single rows."
        )
    for name in settings[0]:
        variables.movable(name)
        if any(pd.isna(setting[name]) is True for setting in settings):
            raise ModelError(f"at= gives {name.strip('<>')!r} a missing value.")
    return settings


def _levels_of(variables: Variables, name: str) -> list[Any]:
    if name not in variables.names:
        check_option("at", name, ("overall", "mean", *variables.names))
    if (levels := variables[name].levels) is None:
        raise ModelError(f"{name!r} is a number. Give its values, as in at={{{name!r}: [1, 2]}}.")
    return levels


def where_in_words(variables: Variables, at: Any, settings: list[Setting], who: str) -> str:
    """A sentence on what was set, and what was averaged over."""
    if isinstance(at, str) and at == "mean" and at not in variables.names:
        return f"At {setting_in_words(settings[0])}."
    if not settings[0]:
        return f"Averaged over {who}."
    if len(settings[0]) < len(variables.names):
        return f"At the given values, and averaged over the other variables of {who}."
    return "At the given values."
