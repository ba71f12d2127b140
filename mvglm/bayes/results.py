"""What a Bayesian fit adds, for any model."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mvglm.base.results import Results
from mvglm.base.summary import SummaryParts
from mvglm.bayes import hypotheses
from mvglm.bayes.estimator import Prior, with_draws
from mvglm.bayes.loo import Loo, Pointwise, loo_table
from mvglm.bayes.predictive import REPLICATES, Grouped, PredictiveCheck
from mvglm.bayes.sampling import Chains
from mvglm.bayes.summary import bayes_summary
from mvglm.data.labels import column_names
from mvglm.errors import Caution, ModelError, issue
from mvglm.inference.capabilities import Need, require
from mvglm.inference.comparison import model_names
from mvglm.inference.estimates import Estimates
from mvglm.integrate.points import read_seed
from mvglm.report.document import Summary
from mvglm.report.tables import ResultTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class BayesResults(Results):
    """The fit of ``fit_bayes``. It has all of its model's results that need no test or likelihood.

    Each is computed at every draw. An estimate is a posterior mean, ``std_err`` a posterior
    standard deviation, and an interval has equal tails. In the place of a p-value, tables have
    ``prob_above_0``, or for a ratio ``prob_above_1``.
    """

    def __init__(self, model: Any, estimates: Estimates[Any]) -> None:
        self.model, self._estimates, self._spec = model, with_draws(estimates), estimates.spec
        learnt, self.separation = estimates.learnt, None
        self._chains, self._prior = Chains(**learnt["chains"]), Prior(**learnt["prior"])
        self._cautions = self._spec.cautions() + self._chains.cautions(self._spec.parameters.labels)
        self._cautions += [Caution("SpecificationWarning", text) for text in learnt["doubts"]]

    # The draws

    @property
    def draws(self) -> pd.DataFrame:
        """A row for each draw, chain after chain, and a column for each parameter."""
        parameters, values = self._spec.parameters, self._chains.values
        values = np.where(parameters.aliased, np.nan, values.reshape(-1, values.shape[2]))
        return pd.DataFrame(values, columns=parameters.labels.copy()).rename_axis("draw")

    @property
    def ess(self) -> pd.Series:
        """Each parameter's effective number of draws, for the bulk of its posterior."""
        return self._series(self._chains.ess)

    @property
    def ess_tail(self) -> pd.Series:
        """The same for its 5% and 95% quantiles."""
        return self._series(self._chains.tail_ess)

    @property
    def rhat(self) -> pd.Series:
        """The rank-normalised split R-hat, which is near 1 if the chains agree."""
        return self._series(self._chains.rhat)

    @property
    def divergences(self) -> int:
        """How many trajectories diverged after the warm-up. All of those were rejected."""
        return int(self._chains.divergent.sum())

    @property
    def converged(self) -> bool:
        """Whether the draws gave no cause for a `ConvergenceWarning`."""
        return not self._chains.cautions(self._spec.parameters.labels)

    @property
    def cov_type(self) -> str:
        """``"posterior"``."""
        return "posterior"

    @property
    def prior(self) -> pd.DataFrame:
        """The ``mean`` and ``sd`` of each normal prior, before thresholds are put in order."""
        return pd.DataFrame({"mean": self._series(self._prior.mean), "sd": self._prior.sd})

    def probability(self, hypothesis: Any) -> float:
        """The posterior probability of inequalities among the parameters.

        Parameters
        ----------
        hypothesis : str, list of str or callable
            Such as ``"bird ~ x > fish ~ x"``, ``"-0.1 < z < 0.1"`` or ``"x > 0 and z > 0"``. A
            term's name stands for all of its coefficients. Or a function that takes `draws`, and
            says in which rows the hypothesis holds.

        Returns
        -------
        float
            The share of the draws in which all of it holds.
        """
        return hypotheses.probability(self._spec.parameters, self.draws, hypothesis)

    # Checks

    @abstractmethod
    def _pointwise(self) -> Pointwise: ...

    @abstractmethod
    def _grouped(self, estimates: Estimates[Any], by: list[str]) -> Grouped: ...

    @cached_property
    def _loo(self) -> Loo:
        require(self._estimates, Need.ROWS, "loo()", "")
        return Loo._of(self._pointwise(), self._chains.divergent.size, self.ess.mean())

    def loo(self) -> Loo:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        One subject or choice is left out at a time, also where a row counts several. To compare
        fits, pass them to `mvglm.compare`.

        Returns
        -------
        Loo
        """
        issue(self._loo._cautions)
        return replace(self._loo, pointwise=self._loo.pointwise.copy())

    def _compared(
        self, fits: Sequence[Any], by: list[str], names: Sequence[str] | None
    ) -> ResultTable:
        if by or not all(isinstance(fit, BayesResults) for fit in fits):
            raise ModelError(
                "Bayesian fits are compared by loo(), with each other and without by=. Fit all "
                "with fit_bayes(), or all with fit()."
            )
        specs = [fit._spec for fit in fits]
        return loo_table([fit.loo() for fit in fits], specs, names or model_names(specs))

    def predictive_check(
        self, by: str | Sequence[str] | None = None, *, alpha: float = 0.05, rng: Any = None
    ) -> PredictiveCheck:
        """Set the table of counts beside up to 1,000 tables simulated from the posterior.

        Parameters
        ----------
        by : str or list of str, optional
            The columns whose groups are the table's rows; they need not be in the model. By
            default the covariate patterns, or if those are sparse, groups of similar fitted
            values. Choice sets are grouped by their most probable alternative.
        alpha : float
            One minus the share of the simulated counts that the limits hold.
        rng : int or Generator, optional
            By default a fixed seed.

        Returns
        -------
        PredictiveCheck
            It prints, and has ``table``, ``prob_worse`` and ``plot``.
        """
        require(self._estimates, Need.ROWS, "predictive_check()", "")
        grouped = self._grouped(self._estimates.thinned(REPLICATES), column_names("by", by))
        rng = np.random.default_rng(read_seed(rng))
        return PredictiveCheck._of(grouped, self._spec.meaning(), alpha, rng)

    # Showing

    @abstractmethod
    def _summary_parts(self, alpha: float) -> SummaryParts: ...

    def summary(self, alpha: float = 0.05) -> Summary:
        own = self._summary_parts(alpha)
        return bayes_summary(self._estimates, self._chains, self._prior, own, self._cautions, alpha)

    def plot_trace(
        self, labels: str | Sequence[str] | None = None, *, ax: Axes | Sequence[Axes] | None = None
    ) -> Figure:
        """Plot each chain's draws in order.

        Parameters
        ----------
        labels : str or list of str, optional
            By default the first 24 parameters.
        ax : Axes or list of Axes, optional
            One for each.

        Returns
        -------
        Figure
        """
        from mvglm.bayes import plots

        return plots.trace(self._spec.parameters, self._chains, labels, ax)

    def plot_posterior(
        self,
        labels: str | Sequence[str] | None = None,
        *,
        alpha: float = 0.05,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure:
        """Plot each parameter's posterior, over its prior.

        Parameters
        ----------
        labels, ax
            As in `plot_trace`.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        Figure
        """
        from mvglm.bayes import plots

        return plots.densities(self._spec.parameters, self._chains, self._prior, labels, alpha, ax)

    def to_arviz(self, log_likelihood: bool = False) -> Any:
        """The draws, for ArviZ. It needs ``pip install "mvglm[bayes]"``.

        Parameters
        ----------
        log_likelihood : bool
            Add that of each subject at each draw, which ArviZ's own ``loo`` needs.

        Returns
        -------
        xarray.DataTree
            Its ``posterior`` has ``params``, by chain, draw and parameter, and its
            ``sample_stats`` has ``diverging``.
        """
        try:
            from arviz_base import from_dict
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError('to_arviz() needs: pip install "mvglm[bayes]"') from error
        parameters, chains = self._spec.parameters, self._chains
        groups = {
            "posterior": {"params": chains.values[..., ~parameters.aliased]},
            "sample_stats": {"diverging": chains.divergent.copy()},
        }
        if log_likelihood:
            require(self._estimates, Need.ROWS, "The log-likelihood", "")
            by_subject = self._pointwise().by_subject(chains.divergent.size)
            groups["log_likelihood"] = {
                "response": by_subject.T.reshape(*chains.divergent.shape, -1)
            }
        coords = {"parameter": list(parameters.labels[~parameters.aliased])}
        return from_dict(
            groups, coords=coords, dims={"params": ["parameter"], "response": ["subject"]}
        )
