"""What every model reads from its data."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.data.design import Factors
from mvglm.data.expression import Scope
from mvglm.data.factor import Factor
from mvglm.data.factor_state import state_of
from mvglm.data.formula import Formula
from mvglm.data.screening import MissingCounts, RequiredValues
from mvglm.data.survey import Survey, design_columns, read_survey, subpopulation
from mvglm.data.survey_design import SurveyDesign
from mvglm.data.table import Table


class Rows(Protocol):
    """Rows of the data, each with the weight that it has in an average."""

    @property
    def table(self) -> Table: ...

    @property
    def weights(self) -> Array: ...


class Sample(ABC):
    """The factors of a model's formulas, and the columns that play other roles."""

    columns: list[str]  # all that is read from the source
    every_factor: list[Factor]  # with those of the response
    captured: dict[str, Any]  # the caller's variables that the formulas use
    missing_counts: MissingCounts
    needs: RequiredValues  # of a row to predict for

    def __init__(
        self,
        scope: Scope,
        formulas: Sequence[Formula],
        roles: Mapping[str, Any],
        design: SurveyDesign | None,
    ) -> None:
        """``roles`` has the options that name a column, or give its values: weights, for one."""
        self.source, self.factors = scope.source, Factors(formulas, scope)
        self.learnt, self.has_rows = scope.learnt, scope.source.has_rows
        self.roles = {
            role: self.source.column_for(role, value)
            for role, value in roles.items()
            if value is not None
        }
        self.design, self.design_columns = design, design_columns(design, self.source)
        self.offset = self.roles.get("offset")
        # What the probabilities depend on.
        self.variables = list(dict.fromkeys(filter(None, [*self.factors.variables, self.offset])))

    def _held(self) -> Parts[Table]:
        """The columns, in the rows of any subpopulation."""
        tables, name = self.source.hold(self.columns), self.roles.get("subpop")
        return tables if name is None else tables.expand(partial(subpopulation, name))

    def read_survey(self, ids: Sequence[str] = ()) -> Survey:
        """The design over all rows. ``ids`` are the columns that tell choosers apart."""
        assert self.design is not None
        used = self.fitted_rows.collect(lambda rows: rows.table.positions)
        table = self.source.read(self.columns).first(lambda table: table)
        return read_survey(self.design, table, np.concatenate(used), ids)

    @property
    @abstractmethod
    def fitted_rows(self) -> Parts[Any]:
        """The `Rows` that enter the fit."""

    def codes_where(
        self, holds: Callable[[Factor, Rows], bool], factors: Iterable[Factor]
    ) -> list[str]:
        """The codes of the factors of which something holds in all rows of the fit."""
        return [f.code for f in factors if self.fitted_rows.total(partial(holds, f), operator.and_)]

    @property
    def can_whiten(self) -> bool:
        """Not if it is that of a penalised fit which was saved without its rows."""
        return self.has_rows or "whitening" in self.learnt

    def learn_for_storage(self, subjects: float) -> None:
        """Put into `learnt` what opening a saved fit needs of the factors."""
        labelled = self.learnt.recall("labelled", lambda: self.factors.plain_labelled(subjects))
        left_out = (name for name, stored in labelled.items() if not stored["declared"])
        self.learnt.recall(
            "unlabelled", lambda: [*filter(self.factors.needs_every_level, left_out)]
        )
        self.learnt.recall(
            "factors", lambda: {f.code: state_of(f, subjects) for f in self.every_factor}
        )
