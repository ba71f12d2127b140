"""The degrees of freedom of a joint test of contrasts or effects.

One slope of a cumulative model moves every category, so their contrasts make one hypothesis and
not several. Too few degrees of freedom only test less of it; too many spoil the test's level.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.inference.averages import key_names
from mvglm.inference.effects import Target
from mvglm.inference.specification import Specification


class Reach(NamedTuple):
    """The coefficients through which a variable acts; inf if it needs none, as an offset."""

    each: float  # those that make two of its values differ, in one stratum
    every: float
    strata: list[str]  # the results' columns that it interacts with

    def rows(
        self, keys: pd.DataFrame, variable: str, contrast: str, most: float = np.inf
    ) -> pd.DataFrame:
        """For a `Freedom`, with at ``most`` so many independent contrasts in a stratum."""
        strata = [name for name in self.strata if name in keys]
        stratum = keys.groupby(strata, sort=False, dropna=False).ngroup() if strata else 0
        counts = {"each": self.each, "within": self.each * most, "all": self.every}
        return pd.DataFrame(
            {"variable": variable, "contrast": keys[contrast], "stratum": stratum} | counts
        )


class Freedom(NamedTuple):
    """How many coefficients must be zero for some contrasts or effects to vanish."""

    # For each: its ``variable``, its ``contrast``, and its ``stratum`` of the variables that this
    # interacts with; and the number for ``each`` contrast, ``within`` a stratum, and in ``all``.
    rows: pd.DataFrame
    most: float = np.inf  # for all variables, which can share terms

    def of(self, chosen: Array) -> float:
        strata = self.rows[chosen].groupby(["variable", "stratum"])
        most = strata[["each", "within", "all"]].first()
        most["each"] = np.minimum(strata["contrast"].nunique() * most["each"], most["within"])
        variables = most.groupby("variable")
        return min(np.minimum(variables["each"].sum(), variables["all"].first()).sum(), self.most)

    def take(self, rows: Array) -> "Freedom":
        return Freedom(self.rows.iloc[rows], self.most)


class Reaches:
    """Those of a model, where some variables are set and some grouped by."""

    def __init__(self, spec: Specification, given: list[str], over: list[str], free: int) -> None:
        """``free`` is the number of the quantity's values that can change independently."""
        self.spec, self.free = spec, free
        self.variable_of = dict(zip(key_names(given, over), [*given, *over], strict=True))
        self.groups = list(self.variable_of)[len(given) :]

    def _terms(self, variables: Collection[str]) -> set[str]:
        return {term for name in variables for term in self.spec.terms_using(name)}

    def _count(self, terms: Collection[str]) -> int:
        """Their free coefficients."""
        parameters = self.spec.parameters
        return self.spec.problem.space.rank(parameters.to_public[parameters.in_terms(terms)])

    def _each(self, terms: Collection[str]) -> int:
        """How many predictors they move independently. Their average shifts are what is tested."""
        columns = Counter(name.column for name in self.spec.parameters.names if name.term in terms)
        return min(max(columns.values(), default=1), self.free)

    def _of(self, variables: Collection[str]) -> Reach:
        terms = self._terms(variables)
        if not (count := self._count(terms)) or self.spec.sample.offset in variables:
            return Reach(self.free, np.inf, [])
        fixed = {key: name for key, name in self.variable_of.items() if name not in variables}
        strata = [key for key, name in fixed.items() if terms & self._terms([name])]
        return Reach(self._each(terms), count, strata)

    def of_columns(self) -> dict[str, Reach]:
        """For the contrasts of each column of the results."""
        found = {key: self._of([name]) for key, name in self.variable_of.items()}
        every = self.spec.terms
        for key in self.groups:
            if not self._terms([self.variable_of[key]]):  # they differ through all the others
                found[key] = Reach(self._each(every), self._count(every), [])
        averaged = self._count(
            self._terms({*self.spec.variables.names} - {*self.variable_of.values()})
        )
        return found | {"category": Reach(np.inf, self.spec.problem.space.dimension - averaged, [])}

    def of_effects(self, targets: list[Target], keys: pd.DataFrame) -> Freedom:
        """For the rows of these targets' effects."""
        moved = {
            t.variable.name: t.factor.columns if t.factor else [t.variable.key] for t in targets
        }
        numbers = {target.variable.name for target in targets if target.variable.levels is None}
        rows = []
        for name, columns in moved.items():
            reach = self._of(columns)
            own = [key for key, one in self.variable_of.items() if one in columns]
            # A curve has other slopes at other values, and each alternative's attribute its own.
            reach = reach._replace(strata=[*reach.strata, *own * (name in numbers), "changed"])
            rows.append(reach.rows(keys[keys["variable"] == name], name, "contrast"))
        most = self._of([one for columns in moved.values() for one in columns]).every
        return Freedom(pd.concat(rows).sort_index(), most)
