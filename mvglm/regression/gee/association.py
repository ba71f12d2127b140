"""The working association: local odds ratios of the tables of two responses from one group.

The tables ignore the covariates, and each has margins of its own. A loglinear model of them
is fitted once, before the coefficients (Touloumis, Agresti and Kateri, 2013).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import special

from mvglm.arrays import Array
from mvglm.core.kernel import INFEASIBLE, Sums
from mvglm.core.newton import Precise, Search, Status, newton
from mvglm.data.learnt import MOST_LISTED
from mvglm.errors import ModelError, listing
from mvglm.regression.gee.joint import column_effects, divided, joint_tables
from mvglm.regression.gee.panel import Panel

ASSOCIATIONS = ("uniform", "independence", "category.exch", "time.exch")
MAX_VISITS = MOST_LISTED  # of "category.exch", whose summary and file name them
_FEWEST_IN_A_TABLE = 5  # on average; with fewer, each table's own margins explain all of it
_MAXITER = 60
_APART = 5.0  # two neighbouring scores so far apart have the odds ratio exp(25)


@dataclass(frozen=True)
class Association:
    """Two responses have the odds ratios of the table exp(strength · pattern)."""

    pattern: Array  # (J, J), symmetric, and 0 on the diagonal
    strength: Array  # one number; or (T, T) by visits, NaN for two that no group has
    is_pooled: bool = False  # estimated from one table of all pairs of rows
    share: float = 1.0  # of the estimated log odds ratios, if those made no covariance matrix

    @classmethod
    def none(cls, n_categories: int) -> Self:
        return cls(np.zeros((n_categories, n_categories)), np.zeros(()))

    def interaction(self, first: Array, second: Array) -> Array:
        """For n pairs of visits: (J, J, n), or (J, J) if it is the same for all."""
        if self.strength.ndim:
            return self.pattern[..., None] * self.strength[first, second]
        return self.pattern * self.strength

    def halved(self) -> Self:
        return replace(self, strength=np.asarray(self.strength / 2), share=self.share / 2)


def estimate_association(
    name: str, panel: Panel, categories: list[Any], ordinal: bool, visits: Sequence[Any]
) -> Association:
    """``visits`` has the labels of the panel's visits, for messages."""
    size, n_visits = len(categories), len(panel.visits)
    if name == "independence":
        return Association.none(size)
    # Ordered categories are as far apart as their ranks, and unordered ones all equally far.
    distance = np.subtract.outer(np.arange(size), np.arange(size)) ** 2
    pattern = (distance if ordinal else distance > 0) / -2
    if name == "category.exch":
        return Association(pattern, _strength_by_visits(panel, pattern, visits))
    by_visits = _tables_by_visits(panel) if n_visits > 1 else None
    tables = _pooled_table(panel) if by_visits is None else by_visits[1]
    if name == "time.exch":
        return Association(_scored_pattern(tables, categories), np.ones(()), by_visits is None)
    strength = _strength(tables, pattern, "Two responses of a group", "'independence'")
    return Association(pattern, np.array(strength), by_visits is None)


# The tables, (J, J, L)


def _pooled_table(panel: Panel) -> Array:
    """Every two rows of a group, in both orders."""
    table: Any = 0.0
    for block in panel.blocks:
        counts = block.counts.sum(axis=2)
        table += (counts * block.weights) @ counts.T - np.diag(counts @ block.weights)
    return table[..., None]


def _tables_by_visits(panel: Panel) -> tuple[Array, Array] | None:
    """The pairs of visits (2, L) that some group has, and their tables; None if too sparse."""
    n_visits, size, pairs, cells, weights = (
        len(panel.visits),
        len(panel.blocks[0].counts),
        [],
        [],
        [],
    )
    for block in panel.blocks:
        (first, second), y = np.triu_indices(block.visits.shape[1], 1), block.counts.argmax(axis=0)
        pairs.append((block.visits[:, first] * n_visits + block.visits[:, second]).ravel())
        cells.append((y[:, first] * size + y[:, second]).ravel())
        weights.append(np.repeat(block.weights, len(first)))
    seen, table = np.unique(np.concatenate(pairs), return_inverse=True)
    if len(table) < _FEWEST_IN_A_TABLE * len(seen):
        return None
    places = np.concatenate(cells) * len(seen) + table
    tables = np.bincount(places, np.concatenate(weights), size * size * len(seen))
    return np.array(np.divmod(seen, n_visits)), tables.reshape(size, size, -1)


# Their loglinear models


@np.errstate(all="ignore")
def _sums(tables: Array, interaction: Array, design: Array) -> tuple[Sums, Array]:
    """The profile likelihood, given ∂interaction/∂θ (J, J, d); and the total residuals."""
    rows = tables.sum(axis=1)
    fitted = joint_tables(interaction, rows, tables.sum(axis=0))
    given_row = divided(fitted, rows[:, None])
    llf, residuals = float(special.xlogy(tables, given_row).sum()), (tables - fitted).sum(axis=2)
    if not np.isfinite(llf):
        return INFEASIBLE, residuals
    centred = design[..., None] - np.einsum("jkn,jkd->jdn", given_row, design)[:, None]
    weighted = centred * fitted[:, :, None]
    by_column = weighted.sum(axis=0)
    information = np.tensordot(weighted, centred, ((0, 1, 3), (0, 1, 3)))
    information -= np.tensordot(by_column, column_effects(fitted, by_column), ((0, 2), (0, 2)))
    return Sums(llf, np.tensordot(residuals, design), information), residuals


def _search(sums: Callable[[Array], Sums], start: Array, rule: type[Precise]) -> Search[Sums]:
    return newton(lambda theta, order: sums(theta), start, _MAXITER, rule(drift_gain=1e-8))


def _strength(tables: Array, pattern: Array, who: str, instead: str) -> float:
    """The one log odds ratio of these tables."""
    unit = np.abs(pattern).max() ** 0.5  # keeps the parameter moderate with many categories
    tables, design = tables / tables.sum(), pattern[..., None] / unit

    def sums(theta: Array) -> Sums:
        return _sums(tables, design @ theta, design)[0]

    if sums(np.zeros(1)).information[0, 0] < 1e-12:
        raise ModelError(
            f"{who} say nothing of their odds ratio: too few groups have both, or one of the "
            f"two never varies. Use association={instead}."
        )
    search = _search(sums, np.zeros(1), Precise)
    if not search.converged:
        how, value = ("agree", "infinite") if search.theta[0] > 0 else ("disagree", "0")
        raise ModelError(
            f"{who} {how} as fully as their totals allow, so their local odds ratio is {value}. "
            f"Use association={instead}. If rows were copied by mistake, drop the copies."
        )
    return float(search.theta[0] / unit)


def _strength_by_visits(panel: Panel, pattern: Array, visits: Sequence[Any]) -> Array:
    found = _tables_by_visits(panel) if len(visits) <= MAX_VISITS else None
    if found is None:
        raise ModelError(
            f"association='category.exch' has an odds ratio for each pair of visits, and time= "
            f"has {len(visits):,} values. It takes at most {MAX_VISITS}, with "
            f"{_FEWEST_IN_A_TABLE} groups to a pair on average. Round the times to the planned "
            "visits, or use association='uniform'."
        )
    strength = np.full((len(visits), len(visits)), np.nan)
    for i, (first, second) in enumerate(found[0].T):
        who = f"The responses at the visits {listing([visits[first]])} and "
        who += listing([visits[second]])
        estimate = _strength(found[1][..., i : i + 1], pattern, who, "'uniform'")
        strength[first, second] = strength[second, first] = estimate
    return strength


def _widest_gap(free: Array) -> float:
    return float(np.diff(np.sort(np.append(free, 0.0))).max())


class _UntilScoresPart(Precise):
    """A score that runs off gains ever less, so the likelihood takes long to look level."""

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        return Status.DRIFTING if _widest_gap(theta) > _APART else super().status(theta, sums, step)


def _scored_sums(tables: Array, sign: float, free: Array) -> Sums:
    if _widest_gap(free) > 1.5 * _APART:
        return INFEASIBLE
    scores, eye = np.append(free, 0.0), np.eye(len(tables))[:, :-1]
    gaps = np.subtract.outer(scores, scores)
    design = -sign * gaps[..., None] * (eye[:, None] - eye)
    sums, residuals = _sums(tables, -sign * gaps**2 / 2, design)
    if not sums.is_finite:
        return INFEASIBLE
    return replace(sums, information=sums.information - sign * (residuals + residuals.T)[:-1, :-1])


def _scored_pattern(tables: Array, categories: list[Any]) -> Array:
    """Goodman's (1979) RC model, with the same scores for rows and columns."""
    tables = tables / tables.sum()
    root = np.sqrt((tables.sum(axis=(0, 2)) + tables.sum(axis=(1, 2))) / 2)
    residuals = _sums(tables, np.zeros(tables.shape[:2]), np.zeros((*tables.shape[:2], 1)))[1]
    # The likelihood can have several maxima. Correspondence analysis finds the likely ones.
    values, vectors = np.linalg.eigh(divided(residuals + residuals.T, 2 * np.outer(root, root)))
    if np.abs(values).max() < 1e-10:
        return np.zeros_like(residuals)
    sign = 1.0 if values[-1] >= -values[0] else -1.0
    leading = [i for i in np.argsort(-sign * values)[:3] if sign * values[i] > 1e-10]
    starts = [divided(vectors[:, i], root) * np.sqrt(abs(values[i])) for i in leading]
    sums = partial(_scored_sums, tables, sign)
    ends = [_search(sums, (start - start[-1])[:-1], _UntilScoresPart) for start in starts]
    best = max(ends, key=lambda search: search.llf)
    if not best.converged:
        raise ModelError(
            "association='time.exch' has no finite local odds ratios, as the tables of two "
            f"responses from a group have empty cells{_never_together(tables, categories)}. Use "
            "association='uniform' or 'independence', or merge rare categories."
        )
    scores = np.append(best.theta, 0.0)
    return -sign * np.subtract.outer(scores, scores) ** 2 / 2


def _never_together(tables: Array, categories: list[Any]) -> str:
    total = tables.sum(axis=2)
    empty = np.argwhere(np.triu(total + total.T == 0))
    pairs = (f"{categories[j]!r} with {categories[k]!r}" for j, k in empty)
    return f": no group has {listing(pairs, 4, quote=False)}" if len(empty) else ""
