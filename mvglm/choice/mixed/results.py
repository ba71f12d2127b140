"""What a mixed logit fit adds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice import welfare
from mvglm.choice.marginal_utility import MarginalUtility
from mvglm.choice.mixed.population import TasteDistribution
from mvglm.choice.mixed.profile import MixedProfile
from mvglm.choice.mixed.specification import MixedSpec
from mvglm.choice.panel.results import PanelResults
from mvglm.choice.study.part_worths import Segment
from mvglm.errors import Caution, ModelError, listing
from mvglm.inference.capabilities import Need, has
from mvglm.inference.estimates import Estimates
from mvglm.inference.integration import Integration
from mvglm.report.digits import number
from mvglm.report.document import Grid, Part, paragraphs
from mvglm.report.tables import ResultTable, grid_of

if TYPE_CHECKING:
    from mvglm.base.model import Model


class MixedResults(PanelResults):
    """The fit of a mixed logit. It has everything in `PanelResults` too.

    Probabilities, shares and effects are averaged over the population's coefficients.
    ``predict(which="linear")`` gives the utilities at the median coefficients, and `wtp` is
    at those too. `consumer_surplus` uses each person's own coefficient of the cost.

    Attributes
    ----------
    integration : Integration
        The points in each person's integral, and the error that they leave.
    """

    _spec: MixedSpec
    _estimates: Estimates[MixedSpec]
    _profile = MixedProfile
    _population_class = TasteDistribution
    _dependence = "a mixed logit", "the ConditionalLogit, with cov_type='cluster' for a panel"

    def __init__(self, model: Model[Any], estimates: Estimates[MixedSpec]) -> None:
        super().__init__(model, estimates)
        spec, optimum = self._spec, estimates.optimum
        self._distribution = self._population_class(estimates)
        assert optimum.integration is not None
        method = "adaptive " + ("quadrature" if spec.tastes.dimension == 1 else "Sobol sampling")
        if (more := optimum.integration["llf_points"]) > optimum.points:
            method += f" (with {more:,} points for the final log-likelihood)"
        errors = (optimum.integration[f"{of}_error"] for of in ("llf", "estimate", "std_err"))
        unweighted = Integration(method, optimum.points, *errors)
        self.integration = replace(unweighted, llf_error=unweighted.llf_error * spec.mean_weight)
        if optimum.converged:
            self._cautions += unweighted.cautions() or _std_err_cautions(unweighted.std_err_error)
        elif spec.draws is not None and optimum.runaway is None:
            message = f"draws={spec.draws} may be too few for the search. Leave it out."
            self._cautions.append(Caution("ConvergenceWarning", message))

    # The population

    def _boundary_note(self) -> str:
        """Which spreads are estimated at zero, if any."""
        spec = self._spec
        zero = spec.at_zero(self._estimates.theta) - spec.n_columns
        if not (labels := [spec.random.names[at].label for at in zero]):
            return ""
        note = f"Estimated at zero, where Wald tests and intervals do not hold: {listing(labels)}."
        if not has(self._estimates, Need.TRUE_LIKELIHOOD):
            return note
        return f"{note} conf_int(method='profile') shows how large such a spread could be."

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
            self._distribution.moments(alpha),
            "Random coefficients, across people",
            f"{100 * (1 - alpha):g}% delta-method intervals.",
            self._boundary_note(),
        )

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of the random coefficients; for a lognormal, of its logarithm."""
        labels = self._spec.random.labels
        matrix = self._distribution.covariance(self._estimates.theta)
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
        if not self._spec.random.correlated.any():
            raise ModelError("This model's coefficients are independent. Pass correlated=True.")
        return ResultTable.of(
            self._distribution.correlations(alpha),
            "Correlations of the random coefficients",
            f"{100 * (1 - alpha):g}% intervals, made on Fisher's scale.",
            self._boundary_note(),
        )

    def _segments(self) -> list[Segment]:
        rule = self._spec.prediction_kernel(self._estimates.optimum)

        def tastes(theta: Array) -> tuple[Array, Array]:
            deviations = rule.tastes.deviations(theta, rule.nodes)[0]
            return theta[: rule.n_columns, None] + rule.tastes.columns.T @ deviations, rule.weights

        return [Segment("", self._estimates, tastes=tastes)]

    # Each person

    @cached_property
    def _posterior(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self._distribution.posterior()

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
        """The standard deviations around `posterior_means`, taking the estimates as known.

        Returns
        -------
        DataFrame
            A row for each person and a column for each random coefficient.
        """
        return self._posterior[1].copy()

    # Money

    def _wtp_notes(self, utilities: list[MarginalUtility]) -> list[str]:
        if not any(np.isin(one.positions, self._spec.random.positions).any() for one in utilities):
            return []
        return ["At the median coefficients; wtp_distribution() shows how people differ."]

    def _check_cost(self, cost: MarginalUtility) -> None:
        if self._distribution.may_vanish(cost):
            raise ModelError(f"Consumer surplus has no mean in this model. {self._vanishing(cost)}")

    def _vanishing(self, cost: MarginalUtility) -> str:
        remedy = "Make it 'negative_lognormal', or fixed."
        if len(terms := cost.terms(self._spec)) > 1:
            remedy = f"Fix the coefficients of {listing(terms, quote=False)}, or keep one term."
        return (
            f"Some people's coefficient of {cost.name!r} is near zero, and dividing by it gives "
            f"values without bound. {remedy}"
        )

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
            As in `wtp`. Where one enters several terms, the covariates are averaged over the
            sets of the fit, so the spread is that of the tastes alone.
        units : float
            The change to price, as in `wtp`.
        quantiles : list of float
            Between 0.001 and 0.999.
        alpha : float
            One minus the level.

        Returns
        -------
        ResultTable
            A DataFrame with ``estimate std_err lower upper`` of the mean, the standard deviation
            and each quantile. The first two are NaN if the cost's coefficient can be zero.
        """
        spec, population = self._spec, self._distribution
        [above], below = welfare.mean_utilities(self._estimates, [numerator], cost)
        frame = population.ratio(above, below, units, quantiles, alpha)
        failures = welfare.warn_undetermined(self._estimates, [above, below])
        unbounded = population.may_vanish(below)
        return ResultTable.of(
            frame * np.nan if failures else frame,
            f"Willingness to pay for {numerator} across people, in units of {cost}",
            f"For a change of {units:+g}; {100 * (1 - alpha):g}% delta-method intervals.",
            *welfare.averaging_notes(spec, [above, below]),
            f"It has no mean or sd. {self._vanishing(below)}" if unbounded else "",
            welfare.weak_cost_note(self._estimates, below, alpha),
            *failures,
            self._boundary_note(),
        )

    # Tests

    def _extra_summary(self, alpha: float) -> list[Part]:
        tables = self._population_tables() if self.converged else []
        return [*tables, *self.integration.summary_lines()]

    def _population_tables(self) -> list[Part]:
        """The distribution of each random coefficient, and their correlations."""
        random = self._spec.random
        values = self.random_coefficients()["estimate"].to_numpy().reshape(-1, 4)
        rows = [
            [label, kind.replace("negative_", "-"), *map(number, row[:3]), f"{row[3]:.1%}"]
            for label, kind, row in zip(random.labels, random.kinds, values, strict=True)
        ]
        parts: list[Part] = [Grid(["Across people", "", "mean", "median", "sd", "positive"], rows)]
        if random.correlated.any():
            grid = grid_of(self._distribution.correlations(0.05)[["estimate", "std_err"]])
            parts.append(replace(grid, header=["Correlations", "coef", "std err"]))
        return [*parts, *paragraphs(self._boundary_note())]


def _std_err_cautions(std_err_error: float) -> list[Caution]:
    message = (
        f"The integration leaves an error of about {std_err_error:.0%} in the worst standard "
        "error. Pass a larger draws=, or drop spreads that the data hardly determine."
    )
    return [Caution("ConvergenceWarning", message)] if std_err_error > 0.15 else []
