"""Odds ratios of a regression."""

from collections.abc import Mapping
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.labels import find_label
from mvglm.data.table import Table, as_series
from mvglm.errors import DataError, ModelError, check_option
from mvglm.inference.draws import with_mean
from mvglm.inference.estimates import Estimates
from mvglm.inference.odds_ratios import (
    Columns,
    LogOdds,
    OddsRatio,
    Wanted,
    column_units,
    odds_ratio_table,
)
from mvglm.inference.variables import Variables, setting_in_words
from mvglm.regression import ratios
from mvglm.regression.kernel import RowBlock
from mvglm.regression.predictor import RegressionPredictor
from mvglm.regression.scored import ScoredSpec
from mvglm.regression.specification import RegressionSpec
from mvglm.report.tables import ResultTable


class _Odds(NamedTuple):
    """The odds of ``category`` against ``versus``, as a combination of the public equations."""

    category: Any
    versus: Any
    weights: Array


def modelled_position(spec: RegressionSpec, option: str, label: Any) -> int:
    """Where a category stands among the kernel's."""
    code = int(spec.encoder.codes[find_label(option, label, spec.categories)])
    if code < 0:
        raise DataError(f"{option}={label!r} has no observations, so it has no odds.")
    return code


def _model_odds(spec: RegressionSpec, category: Any, versus: Any) -> list[_Odds]:
    """The odds whose logarithm is linear in the model."""
    q, labels = spec.kernel.n_equations, spec.modelled_labels
    own = [modelled_position(spec, "category", category)] if category is not None else None
    if isinstance(spec.kernel.ratio, ratios.Baseline):
        utilities = np.vstack([np.linalg.inv(spec.contrasts), np.zeros(q)])
        if versus is not None:
            other = modelled_position(spec, "versus", versus)
            pairs = [(j, other) for j in own or range(q + 1) if j != other]
        else:
            pairs = [(j, j + 1 if spec.family.ordinal else q) for j in own or range(q) if j < q]
        if not pairs:
            raise ModelError(f"Give versus= a category other than {category!r}.")
        return [_Odds(labels[j], labels[k], utilities[j] - utilities[k]) for j, k in pairs]
    if versus is not None or own == [q]:
        raise ModelError(
            f"In a {spec.title.lower()}, the odds of one category against another change with "
            "the covariates. Give category= alone, and not the last, for one equation; or pass "
            "kind='local'; or fit AdjacentCategory."
        )
    return [_Odds(*_sides(spec, labels[j]), np.eye(q)[j]) for j in own or range(q)]


def _sides(spec: RegressionSpec, label: Any) -> tuple[str, str]:
    if isinstance(spec.kernel.ratio, ratios.Cumulative):
        sides = f"<= {label}", f"> {label}"
        return sides if spec.sign > 0 else (sides[1], sides[0])
    return f"{label}", f"> {label}"


class Pairs(NamedTuple):
    """Comparisons between settings of the variables."""

    names: list[str]
    settings: list[dict[str, Any]]
    later: Array  # for each comparison, the places of its two settings
    earlier: Array

    def table(self, variables: Variables) -> Table:
        """A row for each setting."""
        columns = {
            key: as_series(variables[key].column([setting[key] for setting in self.settings]))
            for key in self.settings[0]
        }
        return variables.table(pd.DataFrame(columns))

    def changes(self, values: Array, known: Array) -> Array:
        """Differences of values (settings, ...); NaN unless both settings are ``known``."""
        change = values[self.later] - values[self.earlier]
        change[~(known[self.later] & known[self.earlier])] = np.nan
        return change


def _one_setting(variables: Variables, at: Mapping[str, Any]) -> dict[str, Any]:
    if len(settings := variables.settings(at)) != 1:
        raise ModelError("at= must give each variable one value.")
    return settings[0]


def _completed(variables: Variables, at: Mapping[str, Any]) -> dict[str, Any]:
    setting = _one_setting(variables, at)
    setting |= variables.typical(list(setting))
    return {name: setting[name] for name in variables.names}


def _profile_pair(spec: RegressionSpec, wanted: Wanted, at: Mapping[str, Any]) -> Pairs:
    settings, words = wanted.profiles(spec.variables, _one_setting(spec.variables, at))
    return Pairs([words], settings, np.array([1]), np.array([0]))


def level_pairs(
    spec: RegressionSpec, name: str, at: Mapping[str, Any], units: float | None = None
) -> Pairs:
    """Every two levels or bins of a variable, or else so many ``units`` more of it, or one."""
    variable, base = spec.variables[name], _completed(spec.variables, at)
    if variable.levels is not None and units is None:
        title, values = name, {str(level): level for level in variable.levels}
    elif units is None and (bins := _bins(spec, name)):
        title, values = bins
    else:
        settings = [base, base | {name: base[name] + (units or 1)}]
        more = "one unit more" if units is None else f"{units:+.6g}"
        return Pairs([f"{name}: {more}"], settings, np.array([1]), np.array([0]))
    earlier, later = np.triu_indices(len(values), 1)
    names = [f"{title}: {second} vs {first}" for first, second in combinations(values, 2)]
    return Pairs(names, [base | {name: value} for value in values.values()], later, earlier)


def _bins(spec: RegressionSpec, name: str) -> tuple[str, Any] | None:
    """The offset changes within a bin too, so a variable that is the offset has none."""
    return None if name == spec.sample.offset else spec.variables.bins(name)


def odds_ratios(
    estimates: Estimates[RegressionSpec],
    factor: str | None,
    kind: str | None,
    at: Mapping[str, Any] | None,
    wanted: Wanted,
) -> ResultTable:
    """Odds ratios by design column, between the levels of ``factor``, or between two profiles."""
    if factor is not None and wanted.between is not None:
        raise ModelError("Give factor= or between=, not both.")
    spec = estimates.spec
    ratio, kernel = spec.kernel.ratio, spec.kernel
    factor = None if factor is None else spec.variables.name_of(factor)
    linear = not kernel.n_scale and spec.family.link == "logit"
    native = {ratios.Cumulative: "cumulative", ratios.Baseline: "local"}.get(type(ratio))
    if kind is not None:
        check_option("kind", kind, ("cumulative", "local"))
        if not spec.family.ordinal:
            raise ModelError(f"kind={kind!r} needs ordered categories. Use category= and versus=.")
        if kind != native or not linear:
            return _from_probabilities(estimates, factor, kind, at or {}, wanted)
    if not linear:
        cause = "a scale formula" if kernel.n_scale else f"the {spec.family.link} link"
        remedy = "Pass kind='cumulative' or 'local' for those at given values, or use"
        raise ModelError(
            f"With {cause}, odds ratios change with the covariates and exp(coefficient) is not "
            f"one. {remedy if spec.family.ordinal else 'Use'} get_margeff()."
        )
    location, note = spec.encoder.location, ""
    # Each change has a value for each column of the design, and last for the offset.
    units: dict[str, float] = {}
    if factor is None and wanted.between is None:
        if at is not None:
            raise ModelError("at= applies with factor=, between= or kind=.")
        units = column_units(spec, wanted.units)
        columns, unit = Columns(spec), np.eye(len(location.names), len(location.names) + 1)
        unit[:, -1] = [name in columns.offset_columns for name in location.names]
        unit[~location.whitening.kept] = np.nan
        changes = {
            name: unit[i] * units[name]
            for i, name in enumerate(location.names)
            if name != "Intercept" and name not in columns.tied
        }
        compared = "a column is one unit higher (for a level: against the reference level)"
        if any(len(term) > 1 for term in spec.terms.values()):
            compared += ". With interactions, that holds where the other factors' columns are 0"
        note = columns.left_out(lambda name: f"odds_ratios(factor={name!r})")
        note += (
            " For a number, at= says from which value; or give two, in between=." if note else ""
        )
        notes = [columns.offset_note, note]
    else:
        [pairs] = _compared(spec, [factor] if factor else [], at or {}, wanted)
        table = pairs.table(spec.variables)
        x, offset = location.raw(table, strict=True), spec.sample.offset
        offsets = np.zeros(len(table)) if offset is None else table.numbers(offset)
        steps = pairs.changes(np.c_[x.T, offsets], location.whitening.estimable(x))
        changes, notes = dict(zip(pairs.names, steps, strict=True)), []
        moved = (
            [factor]
            if factor
            else [n for n, v in pairs.settings[0].items() if v != pairs.settings[1][n]]
        )
        held = {
            n: v for one in moved for n, v in _interacting(spec, one, pairs.settings[0]).items()
        }
        held = held if factor else {name: held[name] for name in held if name not in moved}
        compared = f"{factor} changes as shown" if factor else "the values change as shown"
        compared += f", at {setting_in_words(held)}" if held else ""
    if not changes:
        raise ModelError(note or "The model has no covariate, so it has no odds ratios.")
    notes += (
        ["They hold within a group: given its random effects."] if spec.has_random_effects else []
    )
    found: LogOdds | tuple[Array, Array]
    if isinstance(spec, ScoredSpec):
        versus = spec.following(None) if wanted.versus is None and kind is None else wanted.versus
        rows, found = _from_scores(spec, estimates.theta, changes, wanted.category, versus)
    else:
        rows, found = _from_coefficients(spec, changes, wanted.category, wanted.versus)
    each = [units[row.term] for row in rows] if units else ()
    return odds_ratio_table(estimates, rows, found, wanted, compared, *notes, units=each)


def _compared(
    spec: RegressionSpec, names: list[str], at: Mapping[str, Any], wanted: Wanted
) -> list[Pairs]:
    if wanted.between is not None:
        return [_profile_pair(spec, wanted, at)]
    units = spec.read_amounts("units", wanted.units)
    return [level_pairs(spec, name, at, units.get(name)) for name in names]


def _interacting(spec: RegressionSpec, name: str, setting: dict[str, Any]) -> dict[str, Any]:
    """The settings that the effect of a variable depends on."""
    by_level = spec.variables[name].levels is not None or _bins(spec, name)
    factors, related = spec.sample.factors.by_code, set()
    for codes in spec.encoder.location.design.terms.values():
        columns = {column for code in codes for column in factors[code].columns}
        if name in columns:
            plain = by_level or all(factors[code].expression.column for code in codes)
            related |= columns - ({name} if plain else set())
    return {key: value for key, value in setting.items() if key in related}


def _from_coefficients(
    spec: RegressionSpec, changes: dict[str, Array], category: Any, versus: Any
) -> tuple[list[OddsRatio], LogOdds]:
    """The rows of the table, and their log odds ratios."""
    columns, n_own, q = spec.encoder.location.names, len(spec.own_names), spec.kernel.n_equations
    parameters, spans = spec.fixed_part.parameters.names, spec.spans
    equation = [q if n.equation is None else spec.equations.index(n.equation) for n in parameters]
    column = [columns.index(name.column) for name in parameters]
    adjacent = isinstance(spec.kernel.ratio, ratios.Baseline)
    any_cut = _Odds(*(("j", "j + 1") if adjacent else _sides(spec, "j")), np.eye(q)[0] / spans[0])
    general = spec.family.ordinal and category is None and versus is None
    shared = [name for name, change in changes.items() if general and not change[:n_own].any()]
    listed = [(any_cut, name) for name in shared]
    listed += [
        (o, n) for o in _model_odds(spec, category, versus) for n in changes if n not in shared
    ]
    rows = np.array(
        [
            np.append(odds.weights, odds.weights @ spans)[equation] * changes[name][column]
            for odds, name in listed
        ]
    )
    rows = np.pad(rows, ((0, 0), (0, len(spec.parameters.names) - len(parameters))))
    offsets = np.array([odds.weights @ spans * changes[name][-1] for odds, name in listed])
    names = [(odds.category, odds.versus, name) for odds, name in listed]
    return _named(spec, names), LogOdds(rows, offsets)


def _from_scores(
    spec: ScoredSpec, theta: Array, changes: dict[str, Array], category: Any, versus: Any
) -> tuple[list[OddsRatio], LogOdds | tuple[Array, Array]]:
    """The same for (φ_j − φ_k)·β, which is linear only where the scores are fixed."""
    parameters, every = spec.parameters, _model_odds(spec, category, versus)
    rows = np.zeros((len(changes), len(parameters.names)))
    slopes = [parameters.labels.get_loc(name) for name in spec.encoder.location.names[1:]]
    rows[:, slopes] = [change[1:-1] for change in changes.values()]
    weights = np.array([odds.weights for odds in every])
    gaps, by_theta = (weights @ part[:-1] for part in spec.scores(theta))
    names = _named(spec, [(odds.category, odds.versus, name) for odds in every for name in changes])
    if spec.problem.space.fixes(spec.scores(theta)[1]).all():
        return names, LogOdds(np.kron(gaps[:, None], rows), np.zeros(len(names)))
    index = rows @ parameters.to_public
    gradients = np.kron(gaps[:, None], index) + np.kron(by_theta, (index @ theta)[:, None])
    return names, (np.kron(gaps, index @ theta), gradients)


def _from_probabilities(
    estimates: Estimates[RegressionSpec],
    factor: str | None,
    kind: str,
    at: Mapping[str, Any],
    wanted: Wanted,
) -> ResultTable:
    """Odds ratios that the model does not hold constant, at one setting of the covariates."""
    spec = estimates.spec
    predictor, labels = RegressionPredictor.of(estimates), spec.modelled_labels
    q = len(labels) - 1
    top = np.tri(q, q + 1) if kind == "cumulative" else np.eye(q, q + 1)
    bottom = 1 - top if kind == "cumulative" else np.eye(q, q + 1, 1)
    chosen = [factor] if factor else spec.sample.factors.variables
    compared_pairs = _compared(spec, chosen, at, wanted)
    terms = [name for pairs in compared_pairs for name in pairs.names]
    if not terms:
        raise ModelError("The model has no covariate, so it has no odds ratios.")
    changes = []
    for pairs in compared_pairs:
        block, _, usable = predictor.evaluate(pairs.table(spec.variables), strict=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_odds = _log_odds(predictor, block, top, bottom)
            changes.append(pairs.changes(log_odds.swapaxes(0, 1), usable))
    found = np.concatenate(changes).swapaxes(0, 1)
    values, gradients = found[..., 0], found[..., 1:]
    sides = list(pairwise(labels))
    if kind == "cumulative":
        sides = [(f"<= {label}", f"> {label}") for label in labels[:-1]]
    names = [(*pair, name) for pair in sides for name in terms]
    start = _completed(spec.variables, at)
    base = setting_in_words(start if wanted.between is None else compared_pairs[0].settings[0])
    compared = f"a variable changes as shown, from {base}. At other values the ratios differ"
    return odds_ratio_table(
        estimates,
        _named(spec, names),
        (values.ravel(), gradients.reshape(values.size, -1)),
        wanted,
        compared,
        spec.prediction_note,
    )


def _log_odds(predictor: RegressionPredictor, block: RowBlock, top: Array, bottom: Array) -> Array:
    """Of the categories in ``top`` against those in ``bottom``, with gradients: (q, n, 1 + k)."""
    if predictor.draws is not None:
        p = predictor.kernel.probabilities_by_draw(predictor.draws, block)
        return with_mean(np.log(np.tensordot(top, p, 1) / np.tensordot(bottom, p, 1)))
    p, slopes = predictor.kernel.probability_gradients(predictor.theta, block)
    over, under = (np.tensordot(s, slopes, 1) / (s @ p)[..., None] for s in (top, bottom))
    return np.dstack([np.log(top @ p) - np.log(bottom @ p), over - under])


def _named(spec: RegressionSpec, compared: list[Any]) -> list[OddsRatio]:
    """Labels and words for each category, what it is set against, and term."""
    subject = spec.sample.response.name_or("response")

    def event(side: Any) -> str:
        return f"{subject} {side}" if str(side).startswith(("<= ", "> ")) else f"{subject} = {side}"

    alone = len({term for *_, term in compared}) == len(compared)
    return [
        OddsRatio(
            term if alone or str(category) in ("j", "<= j", "> j") else f"{category} ~ {term}",
            category,
            versus,
            term,
            f"odds of {event(category)} against {event(versus)}",
        )
        for category, versus, term in compared
    ]
