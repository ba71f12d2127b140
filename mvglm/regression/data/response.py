"""The response of a regression: its categories, their order, and each row's counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.data import text
from mvglm.data.expression import Scope
from mvglm.data.factor import FactorSummary, Weighted, sorted_levels
from mvglm.data.factor_state import read_factor
from mvglm.data.labels import label_list
from mvglm.data.learnt import Learnt
from mvglm.data.nonresponse import is_nonresponse
from mvglm.data.screening import weight_column
from mvglm.data.table import Table, as_labels
from mvglm.errors import DataError, ModelError, listing
from mvglm.limits import MAX_CATEGORIES

MEANT = "If the labels are meant, list them in categories=[...]."


class Response:
    """One column of labels, or a column of counts for each category."""

    def __init__(self, codes: Sequence[str], scope: Scope) -> None:
        self.factors = [read_factor(code, scope) for code in codes]
        self.is_counts = len(codes) > 1
        self.name = " + ".join(factor.name for factor in self.factors)
        self.variables = list(dict.fromkeys(c for f in self.factors for c in f.columns))
        self.categories: list[Any] = []
        self.listed = False  # whether the user listed them, in categories= or levels=
        self.declared = False  # whether they are a Categorical's

    def name_or(self, default: str) -> str:
        """The name of a column of labels; count columns have none that reads well."""
        return default if self.is_counts else self.name

    def learn(self, parts: Parts[Weighted], categories: Any, ordinal: bool) -> None:
        """Settle the categories and their order."""
        given = None if categories is None else label_list("categories", categories)
        for factor in self.factors:
            factor.learn_state(parts)
        self.listed = given is not None or self.factors[0].listed is not None
        if self.is_counts:
            self._order_columns(given)
        elif given is not None and self.factors[0].recalled:
            self.categories = given
        else:
            self.categories = self._order_labels(parts.total(self._summarise), given, ordinal)
        if len(self.categories) > MAX_CATEGORIES:
            raise ModelError(
                f"The response {self.name[:60]!r} has {len(self.categories):,} categories, and the "
                f"limit is {MAX_CATEGORIES}. Merge categories; for a measurement, use Cumulative "
                "with continuous=True, or group it with pd.cut."
            )

    def learn_used(self, rows: Parts[Weighted], learnt: Learnt) -> None:
        """Settle what depends on the rows that stand for somebody."""

    @property
    def n_equations(self) -> int:
        """Those of the design."""
        return len(self.categories) - 1

    def _order_columns(self, given: list[Any] | None) -> None:
        names = [factor.name for factor in self.factors]
        if given is not None and sorted(map(str, given)) != sorted(names):
            raise ModelError(
                f"categories= must list the count columns {listing(names, 12)} in some order."
            )
        self.categories = names if given is None else given
        self.factors = [self.factors[names.index(str(name))] for name in self.categories]

    def _summarise(self, part: Weighted) -> FactorSummary:
        [factor] = self.factors
        summary = factor.summarise(part)
        if summary.width > 1:
            raise ModelError(f"Write the count columns of {self.name} as a sum: 'a + b + c ~ x'.")
        if summary.levels is not None:
            return summary
        distinct = pd.unique(np.asarray(factor.values(part.table)))
        if len(distinct) > 10 * MAX_CATEGORIES:
            raise self._continuous(len(distinct), summary)
        return replace(summary, levels=dict.fromkeys(as_labels(distinct).levels))

    def _continuous(self, count: int, summary: FactorSummary) -> DataError:
        return DataError(
            f"The response {self.name!r} looks continuous: it has {count:,} different values for "
            f"{summary.subjects:,.0f} subjects, where the limit is {MAX_CATEGORIES} categories. "
            "Use Cumulative with continuous=True, which gives each value a threshold, or group it "
            f"with pd.cut. {MEANT}"
        )

    def _order_labels(
        self, summary: FactorSummary, given: list[Any] | None, ordinal: bool
    ) -> list[Any]:
        seen = list(summary.levels or ())
        given = given or self.factors[0].listed
        if given is not None:
            if unlisted := sorted_levels(set(seen) - set(given)):
                raise DataError(
                    f"The response {self.name!r} has {listing(unlisted)}, which categories= does "
                    f"not list ({listing(given, 12)}). Add or correct them, or drop those rows."
                )
            return given
        numeric = all(isinstance(label, int | float) for label in summary.declared or seen)
        self.declared = summary.declared is not None
        if not self.declared and self.factors[0].expression.coding is None:
            self._check_is_categorical(seen, summary, numeric)
        order = list(summary.declared or sorted_levels(seen))
        natural = numeric and summary.declared is None
        if ordinal and not (summary.ordered or natural):
            unranked = [label for label in seen if is_nonresponse(label)]
            grades = [label for label in order if label not in unranked]
            raise DataError(
                f"The order of the response {self.name!r} is not given, and an ordinal model "
                f"needs it. Pass categories=[...] with {listing(grades, 12)} from lowest to "
                "highest, or make the column an ordered Categorical."
                + (f" First drop the non-responses: {listing(unranked)}." if unranked else "")
            )
        return order

    def _check_is_categorical(self, seen: list[Any], summary: FactorSummary, numeric: bool) -> None:
        count, subjects = len(seen), summary.subjects
        thin = count > 12 and count > subjects / 5
        if numeric:
            fractional = any(label % 1 for label in seen)
            if thin or (fractional and (count > 25 or count > max(5, subjects / 2))):
                raise self._continuous(count, summary)
            return
        text.check_labels(self.name, seen[: 10 * MAX_CATEGORIES], MEANT)
        if thin and count > subjects / 2:
            raise DataError(
                f"The response {self.name!r} has {count:,} different labels for {subjects:,.0f} "
                f"subjects, so it looks like an identifier or free text. {MEANT}"
            )

    def codes(self, table: Table) -> Array:
        """Each row's category, for a response of labels."""
        return as_labels(self.factors[0].values(table)).codes_in(self.categories)

    def counts(self, table: Table) -> Array:
        """(n, J), for a response of count columns."""
        values = Table({f.name: f.values(table) for f in self.factors}, len(table))
        return np.column_stack([weight_column(values, name, "counts") for name in values.columns])
