"""What a mixed logit fit adds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import ModelError, listing
from mvglm.inference import welfare
from mvglm.inference.choice_prediction import SetPredictor, read_market
from mvglm.inference.estimates import Estimates
from mvglm.inference.goodness import column_names
from mvglm.inference.integration import Integration
from mvglm.inference.mixed_profile import mixed_profile_intervals
from mvglm.inference.taste_distribution import Population
from mvglm.report.document import Part
from mvglm.report.mixed import boundary_note, population_tables
from mvglm.report.tables import ResultTable
from mvglm.results.choice import ChoiceResults
from mvglm.specs.base import Caution
from mvglm.specs.mixed import MixedSpec
from mvglm.specs.zero_variances import boundary_pvalue

if TYPE_CHECKING:
    from mvglm.models.base import Model


class MixedResults(ChoiceResults):
    """The fit of a mixed logit. It has everything in `ChoiceResults` too.

    Probabilities, shares and effects are averaged over the population's coefficients.
    ``predict(which="linear")`` gives the utilities at the median coefficients.

    Attributes
    ----------
    integration : Integration
        The points in each person's integral, and the error that they leave.
    """

    _spec: MixedSpec

    def __init__(self, model: Model, estimates: Estimates) -> None:
        super().__init__(model, estimates)
        spec, optimum = self._spec, estimates.optimum
        self._population_tastes = Population(estimates)
        assert optimum.integration is not None
        method = "adaptive " + ("quadrature" if spec.tastes.dimension == 1 else "Sobol sampling")
        if (more := optimum.integration["llf_points"]) > optimum.points:
            method += f" (with {more:,} points for the final log-likelihood)"
        errors = (optimum.integration[f"{of}_error"] for of in ("llf", "estimate", "std_err"))
        unweighted = Integration(method, optimum.points, *errors)
        self.integration = replace(unweighted, llf_error=unweighted.llf_error * spec.weight_unit)
        if optimum.converged:
            self._cautions += unweighted.cautions() or _rough(unweighted.std_err_error)
        elif spec.draws is not None and optimum.runaway is None:
            message = f"draws={spec.draws} may be too few for the search. Leave it out."
            self._cautions.append(Caution("ConvergenceWarning", message))

    @cached_property
    def _in_medians(self) -> Estimates:
        return replace(self._estimates, spec=self._spec.in_medians)

    # The population

    def random_coefficients(self, alpha: float = 0.05) -> ResultTable:
        """Each random coefficient's mean, median, standard deviation and share above zero.

        Parameters
        ----------
        alpha : float
            One minus the level.

        Returns
        -------
        ResultTable
            A DataFrame by coefficient and statistic, with ``estimate std_err lower upper``.
        """
        return ResultTable.of(
            self._population_tastes.moments(alpha),
            "Random coefficients, across people",
            f"{100 * (1 - alpha):g}% delta-method intervals.",
            boundary_note(self._population_tastes),
        )

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of the random coefficients; for a lognormal, of its logarithm."""
        labels = self._spec.random.labels
        matrix = self._population_tastes.covariance(self._estimates.theta)
        return pd.DataFrame(matrix, labels, labels)

    def random_correlations(self, alpha: float = 0.05) -> ResultTable:
        """The correlations between coefficients; for a lognormal, of the logarithm of its size.

        Parameters
        ----------
        alpha : float
            One minus the level.

        Returns
        -------
        ResultTable
            A DataFrame by pair, with ``estimate std_err lower upper``.
        """
        if not self._spec.random.linked.any():
            raise ModelError("This model's coefficients are independent. Pass correlated=True.")
        return ResultTable.of(
            self._population_tastes.correlations(alpha),
            "Correlations of the random coefficients",
            f"{100 * (1 - alpha):g}% intervals, made on Fisher's scale.",
            boundary_note(self._population_tastes),
        )

    # Each person

    @cached_property
    def _posterior(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self._population_tastes.posterior()

    def posterior_means(self) -> pd.DataFrame:
        """Each person's expected coefficients, given their choices and the estimates.

        Returns
        -------
        DataFrame
            A row for each person (without a panel, each case) and a column for each random
            coefficient. A lognormal's is the coefficient itself, not its logarithm.
        """
        return self._posterior[0].copy()

    def posterior_sds(self) -> pd.DataFrame:
        """The standard deviations around `posterior_means`, taking the estimates as known."""
        return self._posterior[1].copy()

    # Money

    def wtp(
        self, numerator: str | Sequence[str], cost: str, *, units: float = 1.0, alpha: float = 0.05
    ) -> ResultTable:
        """Willingness to pay, −β_numerator / β_cost, at the median coefficients.

        With a fixed cost and a numerator that is not lognormal, this is the mean as well.

        Parameters
        ----------
        numerator, cost, units, alpha
            As in `ChoiceResults.wtp`.

        See Also
        --------
        wtp_distribution : How it varies between people.
        """
        numerators = column_names("numerator", numerator)
        table = welfare.willingness_to_pay(self._in_medians, numerators, cost, units, alpha)
        if {cost, *numerators} & set(self._spec.random.labels):
            note = "At the median coefficients; wtp_distribution() shows how people differ."
            table.notes = [*table.notes, note]
        return table

    def wtp_distribution(
        self,
        numerator: str,
        cost: str,
        *,
        units: float = 1.0,
        quantiles: Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95),
        alpha: float = 0.05,
    ) -> ResultTable:
        """How willingness to pay, −β_numerator / β_cost, is distributed across people.

        Parameters
        ----------
        numerator, cost : str
            Labels of `params`.
        units : float
            The change to price, as in `wtp`.
        quantiles : list of float
        alpha : float
            One minus the level.

        Returns
        -------
        ResultTable
            A DataFrame with ``estimate std_err lower upper`` of the mean, the standard deviation
            and each quantile. The first two are NaN if the cost's coefficient can be zero.
        """
        spec, population = self._spec, self._population_tastes
        above = spec.coefficient_position("numerator", numerator)
        below = spec.coefficient_position("cost", cost)
        others = [*welfare.other_terms_of(spec, above), *welfare.other_terms_of(spec, below)]
        return ResultTable.of(
            population.ratio(above, below, units, quantiles, alpha),
            f"Willingness to pay for {numerator} across people, in units of {cost}",
            f"For a change of {units:+g}; {100 * (1 - alpha):g}% delta-method intervals.",
            f"This ratio of single coefficients leaves out {listing(dict.fromkeys(others))}."
            * bool(others),
            f"It has no mean or sd. {_vanishing(cost)}" * population.may_vanish(below),
            welfare.weak_cost_note(self._in_medians, below, alpha),
            boundary_note(population),
        )

    def consumer_surplus(
        self,
        newdata: Any,
        cost: str,
        *,
        before: Any = None,
        like: Mapping[Any, Any] | None = None,
        alpha: float = 0.05,
    ) -> ResultTable:
        """The mean change in consumer surplus, with each person's own coefficient of the cost.

        Parameters
        ----------
        newdata, cost, before, like, alpha
            As in `ChoiceResults.consumer_surplus`.
        """
        if self._population_tastes.may_vanish(self._spec.coefficient_position("cost", cost)):
            raise ModelError(f"Consumer surplus has no mean in this model. {_vanishing(cost)}")
        markets = self._population(before, like), read_market(self._spec, newdata, like)
        return welfare.surplus_change(SetPredictor(self._in_medians), *markets, cost, alpha)

    # Tests

    def anova(self, test: str = "lr", *, progress: bool = True) -> ResultTable:
        """Type II tests of each term: of its mean and, if it is random, its spread together.

        Parameters
        ----------
        test : {"lr", "wald"}
            The likelihood-ratio test allows for the boundary at a variance of zero.
        progress : bool
            Show a bar if the refits take long.
        """
        if test == "score":
            raise ModelError(
                "The score of a standard deviation is always 0 at 0, so a score test cannot see "
                "it. Use test='lr' or 'wald'."
            )
        table, spec = super().anova(test, progress=progress), self._spec
        for term, (statistic, df, _) in table.iterrows() if test == "lr" else ():
            linked = spec.random.linked[spec.random_in({term})]
            if found := boundary_pvalue(statistic, int(df), linked):
                table.loc[term, "pvalue"] = found[0]
        note = "A random term's mean and spread are tested together"
        boundary = ", allowing for the boundary at a variance of zero" * (test == "lr")
        table.notes = [*table.notes, f"{note}{boundary}."]
        return table

    def _profile(self, positions: list[int], alpha: float, progress: bool) -> Array:
        return mixed_profile_intervals(self._estimates, positions, alpha, progress)

    def _extra_summary(self, alpha: float) -> list[Part]:
        tables = population_tables(self._population_tastes) if self.converged else []
        return [*tables, *self.integration.summary_lines()]


def _rough(std_err_error: float) -> list[Caution]:
    message = (
        f"The integration leaves an error of about {std_err_error:.0%} in the worst standard "
        "error. Pass a larger draws=, or drop spreads that the data hardly determine."
    )
    return [Caution("ConvergenceWarning", message)] * (std_err_error > 0.15)


def _vanishing(cost: str) -> str:
    return (
        f"Some people's coefficient of {cost!r} is near zero, and dividing by it gives values "
        "without bound. Make it 'negative_lognormal', or fixed."
    )
