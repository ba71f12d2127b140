"""The posterior predictive check: a table of counts beside tables that the fit would give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from mvglm.arrays import Array, sums_by
from mvglm.base.frames import long_frame
from mvglm.data.screening import whole_numbers
from mvglm.data.table import Column, as_labels, as_series, patterns
from mvglm.errors import ModelError, check_alpha
from mvglm.inference.predictor import Predictor
from mvglm.inference.specification import Meaning
from mvglm.inference.variables import setting_in_words
from mvglm.limits import MAX_GROUPS
from mvglm.report.document import Printable, Summary
from mvglm.report.tables import ResultTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

REPLICATES = 1000


class Grouped(NamedTuple):
    """The units of a fit, in the rows of a table."""

    predictor: Predictor[Any]
    units: Any
    subjects: Array  # in each unit
    group: Array  # of each unit
    observed: Array  # (groups, J)
    names: list[str]  # of the groups
    labels: list[Any]  # of the outcomes
    how: str  # the groups were made


def groups_by(columns: Mapping[str, Column], length: int) -> tuple[Array, list[str]]:
    """Each row's group, in the order of the columns' levels, and the groups in words."""
    labels = {name: as_labels(column) for name, column in columns.items()}
    number, example = patterns(labels.values(), length)
    if len(example) > MAX_GROUPS:
        raise ModelError(
            f"by={list(columns)!r} makes {len(example):,} groups, and the limit is "
            f"{MAX_GROUPS:,}. Group a number with pd.cut."
        )
    values = {name: as_series(columns[name][example]) for name in labels}
    table = pd.DataFrame(values, range(len(example)))
    table = table.sort_values(list(table)) if values else table
    names = map(setting_in_words, table.to_dict("records"))
    return np.argsort(table.index)[number], list(names) or ["all"]


@dataclass(frozen=True, repr=False)
class PredictiveCheck(Printable):
    """The observed counts, beside those of tables that were simulated from the posterior.

    Attributes
    ----------
    table : DataFrame
        A row for each group and category: ``observed``, ``expected``, the ``lower`` and ``upper``
        limits of the simulated counts, and ``prob_higher``, the share of them above the observed,
        with ties as a half.
    prob_worse : float
        The share of simulated tables whose G² is at least that of the observed one, at the same
        draw. Near 0, the model does not fit. It tends to 0.5 more than a p-value does.
    """

    table: pd.DataFrame
    prob_worse: float
    _alpha: float
    _how: str
    _meaning: Meaning

    @classmethod
    def _of(
        cls, grouped: Grouped, meaning: Meaning, alpha: float, rng: np.random.Generator
    ) -> Self:
        check_alpha(alpha)
        expected, drawn = _simulated(grouped, rng)
        observed = grouped.observed[..., None]
        gaps = (special.rel_entr(one, expected).sum(axis=(0, 1)) for one in (drawn, observed))
        lower, upper = np.quantile(drawn, [alpha / 2, 1 - alpha / 2], axis=2, method="nearest")
        columns = {
            "observed": grouped.observed.round().astype(np.int64),
            "expected": expected.mean(axis=2),
            "lower": lower.astype(np.int64),
            "upper": upper.astype(np.int64),
            "prob_higher": (np.sign(drawn - observed).mean(axis=2) + 1) / 2,
        }
        rows = pd.DataFrame({"group": grouped.names})
        table = long_frame({k: v.T for k, v in columns.items()}, grouped.labels, rows)
        worse = float(np.mean(next(gaps) >= next(gaps) - 1e-9))
        return cls(table.reset_index(drop=True), worse, alpha, grouped.how, meaning)

    @property
    def _notes(self) -> tuple[str, str]:
        table = self.table
        outside = (table["observed"] < table["lower"]) | (table["observed"] > table["upper"])
        return (
            f"{self._how} The limits hold {100 * (1 - self._alpha):g}% of the simulated counts, "
            f"and {outside.sum():,} of {len(table):,} observed counts lie outside them.",
            f"{self.prob_worse:.1%} of the simulated tables fit worse than the observed one, by "
            "G². A share near 0 shows a lack of fit.",
        )

    def _document(self) -> Summary:
        title = "Posterior predictive check"
        return ResultTable.of(
            self.table, title, *self._notes, stub="category", group=["group"]
        )._document()

    def plot(self, ax: Axes | Sequence[Axes] | None = None) -> Figure:
        """Plot each observed count against the range of the simulated ones.

        Parameters
        ----------
        ax : Axes or list of Axes, optional
            One for each group.

        Returns
        -------
        Figure
            A panel for each group.
        """
        from mvglm.bayes import plots

        return plots.predictive(self.table, self._meaning, self._notes, ax)


def _simulated(grouped: Grouped, rng: np.random.Generator) -> Array:
    """The expected counts and the simulated ones, (2, groups, J, draws)."""
    subjects = whole_numbers(grouped.subjects, "predictive_check()")
    n_groups, count = grouped.observed.shape
    total: Any = 0.0
    for found in grouped.predictor.gradients(grouped.units):
        p = found.of_every(count)[1].transpose(1, 2, 0)
        p, sizes = p / p.sum(axis=2, keepdims=True), subjects[found.units, None]
        both = np.stack([p * sizes[..., None], rng.multinomial(sizes, p)], axis=1)
        total += sums_by(grouped.group[found.units], both.reshape(len(p), -1), n_groups)
    return np.reshape(total, (n_groups, 2, -1, count)).transpose(1, 0, 3, 2)
