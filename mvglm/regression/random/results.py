"""What a fit with random effects adds."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mvglm.errors import Caution, check_option
from mvglm.inference.estimates import Estimates
from mvglm.inference.integration import Integration
from mvglm.regression.observations import Observations
from mvglm.regression.random import variances
from mvglm.regression.random.known import KnownGroups
from mvglm.regression.random.profile import SpreadProfile
from mvglm.regression.random.specification import RandomSpec
from mvglm.regression.random.summary import random_summary
from mvglm.regression.results import RegressionResults
from mvglm.report.document import Summary
from mvglm.report.tables import ResultTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mvglm.base.model import Model


class RandomEffectsResults(RegressionResults):
    """The fit of a regression with random effects. It has everything in `RegressionResults` too.

    The coefficients and odds ratios hold within a group. Predictions, margins, residuals and plots
    are averaged over the effects, unless ``conditional=True`` asks for those of known groups.

    Attributes
    ----------
    integration : Integration
        How the effects were integrated out, and the error that this leaves.
    """

    _spec: RandomSpec
    _estimates: Estimates[RandomSpec]
    _profile = SpreadProfile
    _dependence = "random effects", "the model without them, fitted with cov_type='cluster'"

    def __init__(self, model: Model[Any], estimates: Estimates[RandomSpec]) -> None:
        super().__init__(model, estimates)
        errors = estimates.optimum.integration or {}
        llf, estimate, std_err = (
            errors.get(f"{of}_error", np.nan) for of in ("llf", "estimate", "std_err")
        )
        if self._spec.groupings.nested:
            method, check = "adaptive Gauss-Hermite quadrature", "by the change from a coarser rule"
            points = self._spec.points(estimates.optimum)
            remedy = (
                "The effects are very large, or too many. Centre the variables of random slopes, "
                "or take out a random term."
            )
        else:
            method, points = "Laplace's approximation, corrected within each group", 1
            check = "from the size of that correction"
            remedy = (
                "Two crossed groupings both have few responses in a group, so standard deviations "
                "are likely too small. Keep the groups with more responses, or only one grouping."
            )
        self.integration = Integration(method, points, llf, estimate, std_err, check)
        if estimates.optimum.converged:
            # Laplace's error in the log-likelihood grows with the groups, and cancels in ratios.
            self._cautions += self.integration.cautions(remedy, self._spec.groupings.nested)
            if not errors:
                message = (
                    f"Only the finest rule found a maximum, so its error is not known. {remedy}"
                )
                self._cautions.append(Caution("ConvergenceWarning", message))

    # The groups

    @cached_property
    def _known(self) -> KnownGroups:
        return KnownGroups(self._estimates, "A result for the groups of the fit")

    def _given(self, conditional: bool, newdata: Any, errors: bool = True) -> Estimates[RandomSpec]:
        check_option("conditional", conditional, (False, True))
        if not conditional:
            return self._estimates
        self._known.check_new(newdata)
        return self._known.with_errors if errors else self._known.given(self._known.modes)

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """The conditional modes, by grouping: a row for each group and a column for each effect."""
        return self._known.frames()[0]

    @property
    def random_effects_sd(self) -> dict[str, pd.DataFrame]:
        """The standard deviations of `random_effects`, given the data and the estimates."""
        return self._known.frames()[1]

    def plot_random_effects(
        self, group: str | None = None, *, alpha: float = 0.05, ax: Axes | list[Axes] | None = None
    ) -> Figure:
        """The caterpillar plot: the groups in the order of their conditional modes.

        Parameters
        ----------
        group : str, optional
            Only this grouping, as `random_effects` names it.
        alpha : float
            One minus the level of the intervals.
        ax : Axes or list of Axes, optional
            One for each effect.

        Returns
        -------
        Figure
        """
        from mvglm.regression.random.plots import caterpillar

        modes, sds = self._known.frames()
        if group is not None:
            check_option("group", group, modes)
            modes = {group: modes[group]}
        remark = self._spec.meaning().remark.replace("slope", "effect")
        return caterpillar(modes, sds, remark, alpha, ax)

    def simulate(self, rng: Any = None, *, conditional: bool = False) -> pd.Series | pd.DataFrame:
        """Draw new effects for the groups, and then new responses for the rows of the fit.

        Parameters
        ----------
        rng : int or Generator, optional
        conditional : bool
            Keep each group's effects at their conditional modes.

        Returns
        -------
        Series or DataFrame
            As in `RegressionResults.simulate`.
        """
        rng, known = np.random.default_rng(rng), self._known
        effects = known.modes if conditional else rng.standard_normal(len(known.modes))
        return Observations(known.given(effects), "simulate()").simulate(rng)

    # The variances

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance matrix of the effects, labelled ``"<effect> | <grouping>"``."""
        structure, order = self._spec.structure, np.concatenate(self._spec.structure.places)
        labels = [f"{structure.names[at].name} | {structure.names[at].grouping}" for at in order]
        matrix = self._spec.parameters.covariance(self._estimates.theta)[0]
        return pd.DataFrame(matrix[np.ix_(order, order)], labels, labels)

    def icc(self, alpha: float = 0.05) -> ResultTable:
        """The intraclass correlation of each random intercept, on the latent scale.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        ResultTable
            A DataFrame by grouping, with ``estimate std_err lower upper``. Rows of one nested group
            share the effects of the groups around it too.
        """
        return variances.intraclass_correlations(self._estimates, alpha)

    def test_random_effects(self, *, progress: bool = True) -> ResultTable:
        """Likelihood-ratio tests that variances are zero, with the boundary allowed for.

        Parameters
        ----------
        progress : bool
            Show a bar if the refits take long.

        Returns
        -------
        ResultTable
            A DataFrame with ``statistic df pvalue`` for each random term that can be dropped on
            its own, and for all together.
        """
        return variances.tests_by_term(self._estimates, progress)

    def summary(self, alpha: float = 0.05) -> Summary:
        return random_summary(self._estimates, self.integration, self._cautions, alpha)
