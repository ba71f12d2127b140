"""What a latent class fit adds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd
from scipy import special

from mvglm.arrays import Array
from mvglm.choice import welfare
from mvglm.choice.latent.diagnosis import review
from mvglm.choice.latent.search import hits
from mvglm.choice.latent.specification import NO_CHI_SQUARED, LatentSpec
from mvglm.choice.marginal_utility import MarginalUtility
from mvglm.choice.panel.results import PanelResults
from mvglm.choice.study.part_worths import Segment
from mvglm.data.labels import column_names
from mvglm.errors import ModelError
from mvglm.inference.contrasts import Scale
from mvglm.inference.estimates import Estimates
from mvglm.inference.profile import Profile
from mvglm.report.digits import number
from mvglm.report.document import Grid, Part, paragraphs
from mvglm.report.tables import ResultTable

if TYPE_CHECKING:
    from mvglm.base.model import Model


class _LocalProfile(Profile):
    """Each refit stays with the fit's own maximum, as another could swap the classes."""

    def refit(self, value: float, starts: tuple[Any, ...]) -> tuple[float, Any]:
        spec: Any = self.estimates.spec
        space = spec.problem.space.where(self.row[None], np.array([value]))
        optimum = spec.maximum_near(space, starts[0] if starts else self.solved[-1])
        return (optimum.llf, optimum.theta) if optimum.converged else (np.nan, None)


class LatentClassResults(PanelResults):
    """The fit of a latent class logit. It has everything in `PanelResults` too.

    Probabilities, shares and effects are averaged over the classes. `wtp`, `part_worths` and
    `importance` have rows for each class.
    """

    _spec: LatentSpec
    _estimates: Estimates[LatentSpec]
    _profile = _LocalProfile
    _dependence = (
        "a latent class logit",
        "the ConditionalLogit, with cov_type='cluster' for a panel",
    )

    def __init__(self, model: Model[Any], estimates: Estimates[LatentSpec]) -> None:
        super().__init__(model, estimates)
        spec, parameters = self._spec, self._spec.parameters

        def learn() -> Array:  # a saved fit's working parameters may differ
            found = spec.class_shares(estimates.optimum)
            return np.c_[found[:, 0], found[:, 1:] @ parameters.from_public]

        found = estimates.learnt.recall("class shares", learn)
        self._shares = np.c_[found[:, 0], found[:, 1:] @ parameters.to_public]
        self._cautions += review(spec.by_class, estimates.optimum, found[:, 0] * spec.panel.people)

    @property
    def start_llfs(self) -> pd.Series:
        """The log-likelihood that each start reached, highest first."""
        return pd.Series(np.sort(self._estimates.optimum.heights)[::-1], name="llf")  # type: ignore[arg-type]

    def class_shares(self, alpha: float = 0.05) -> ResultTable:
        """The share of people in each class.

        Parameters
        ----------
        alpha : float
            One minus the level.

        Returns
        -------
        ResultTable
            A DataFrame by class, with ``estimate std_err lower upper``.
        """
        estimates, spec = self._estimates, self._spec
        columns = Scale("logit", 0, 1).columns(self._shares, estimates.covariance, alpha)
        averaged = "Averaged over the people's covariates. " if spec.membership.terms else ""
        return ResultTable.of(
            pd.DataFrame(columns, pd.Index(spec.class_names, name="class")),
            "Shares of the classes",
            averaged
            + estimates.covariance.intervals(alpha, " intervals, made on the logit scale."),
        )

    def posterior_classes(self) -> pd.DataFrame:
        """Each person's probability of each class, given their choices and the estimates.

        Returns
        -------
        DataFrame
            A row for each person (without a panel, each case) and a column for each class. Its
            ``idxmax(axis=1)`` is the likeliest class.
        """
        spec = self._spec
        return pd.DataFrame(
            spec.posterior(self._estimates.optimum).T, spec.people.ids, spec.class_names
        )

    @property
    def entropy_rsquared(self) -> float:
        """How well people's classes are told: 0 if no better than by the shares, 1 if surely."""
        spec, optimum = self._spec, self._estimates.optimum

        def learn() -> float:
            left = special.entr(spec.posterior(optimum)).sum(axis=0)
            whole = special.entr(self._shares[:, 0]).sum()
            return 1 - np.average(left, weights=spec.people.weights) / whole if whole else np.nan

        return float(self._estimates.learnt.recall("entropy", learn))

    # By class

    def _segments(self) -> list[Segment]:
        spec = self._spec
        return [
            Segment(name, replace(self._estimates, spec=spec.of_class(at)), self._shares[at])
            for at, name in enumerate(spec.class_names)
        ]

    def wtp(
        self, numerator: str | Sequence[str], cost: str, *, units: float = 1.0, alpha: float = 0.05
    ) -> ResultTable:
        """Each class's willingness to pay for one more unit.

        Parameters
        ----------
        numerator, cost, units, alpha
            As in `ChoiceResults.wtp`. A label is the conditional logit's, without the class.

        Returns
        -------
        ResultTable
            A DataFrame by class and numerator, with ``estimate std_err lower upper``.
        """
        numerators, tables = column_names("numerator", numerator), {}
        for name, estimates, *_ in self._segments():
            utilities = welfare.mean_utilities(estimates, numerators, cost)
            tables[name] = welfare.willingness_to_pay(estimates, *utilities, units, alpha)
        first = tables[self._spec.class_names[0]]
        notes: dict[str, None] = {}
        for name, table in tables.items():
            for note in table.notes:
                is_common = all(note in one.notes for one in tables.values())
                notes[note if is_common else f"{name.capitalize()}: {note}"] = None
        frame = pd.concat({n: pd.DataFrame(t) for n, t in tables.items()}, names=["class", None])
        return ResultTable.of(frame, first.title, *notes, nested=True)

    def _check_cost(self, cost: MarginalUtility) -> None:
        for name, estimates, *_ in self._segments():
            if not (cost.evaluate(estimates)[0] < 0).all():
                raise ModelError(
                    f"Consumer surplus has no meaning in this fit, as the coefficient of "
                    f"{cost.name!r} is not negative in {name}. Give all classes one, with "
                    f"shared={cost.terms(self._spec)!r}."
                )

    # What it has not

    def test_against_logit(self) -> NoReturn:
        """Refused: a test of the number of classes has no chi-squared distribution.

        Returns
        -------
        Never
            It raises `ModelError`. Compare the BIC instead.
        """
        raise ModelError(f"There is no test against the conditional logit: {NO_CHI_SQUARED}")

    def _pooled_with(self, others: Sequence[Any]) -> NoReturn:
        raise ModelError(
            "Latent class fits cannot be pooled, because a class's number need not mean the same "
            "people in each imputation. Fit the complete cases."
        )

    def _extra_summary(self, alpha: float) -> list[Part]:
        spec, optimum = self._spec, self._estimates.optimum
        if spec.classes.count == 1:
            return []
        rows = [
            [str(name), number(row["estimate"]), number(row["std_err"])]
            for name, row in self.class_shares(alpha).iterrows()
        ]
        heights = self.start_llfs.to_numpy() / spec.mean_weight
        reached = hits(heights, optimum.llf / spec.mean_weight)
        words = f"{reached} of {len(heights)} starts reached this log-likelihood."
        if self.converged:
            words += f" Entropy R²: {self.entropy_rsquared:.2f} (1 if everyone's class is certain)."
        return [Grid(["Share of people", "estimate", "std err"], rows), *paragraphs(words)]
