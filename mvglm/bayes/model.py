"""The method ``fit_bayes``."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from mvglm.base.declaration import explaining_unknown_options
from mvglm.base.model import Model
from mvglm.base.results import Results
from mvglm.bayes.estimator import Bayes, posterior
from mvglm.bayes.joint import Joint
from mvglm.bayes.results import BayesResults
from mvglm.bayes.sampling import Run
from mvglm.core.parts import single_threaded_blas
from mvglm.errors import ModelError, issue, needs_rows
from mvglm.inference.estimates import Estimates
from mvglm.inference.estimator import Estimator
from mvglm.integrate.points import read_seed

R = TypeVar("R", bound=Results)
B = TypeVar("B", bound=BayesResults)


class BayesianModel(Model[R], Generic[R, B]):
    """A model that may have a posterior."""

    _bayes_results: type[B]

    @abstractmethod
    def _joint(self) -> Joint[Any]:
        """Refuses a model that has no Bayesian fit."""

    def _joint_with(self, covariance_df: float) -> Joint[Any]:
        raise ModelError("covariance_df= is for a ConditionalProbit with a free covariance.")

    def _estimator(self, method: str) -> Estimator[Any]:
        return Bayes() if method == Bayes.name else super()._estimator(method)

    def _results_of(self, estimates: Estimates[Any]) -> Any:
        if isinstance(estimates.estimator, Bayes):
            return self._bayes_results(self, estimates)
        return super()._results_of(estimates)

    @explaining_unknown_options
    def fit_bayes(
        self,
        prior_sd: float | Mapping[str, float] | None = None,
        draws: int | None = None,
        *,
        prior_mean: float | Mapping[str, float] | None = None,
        covariance_df: float | None = None,
        chains: int = 4,
        target_accept: float = 0.8,
        rng: Any = None,
        progress: bool = True,
    ) -> B:
        """Draw from the posterior, by Hamiltonian Monte Carlo.

        Parameters
        ----------
        prior_sd : float or dict, optional
            A number gives each parameter, as labelled, an independent N(0, sd²). A dict gives
            that to some labels, columns or terms. The default is weak, and does not depend on the
            covariates' units. Thresholds stay in order, and a nest's λ positive.
        draws : int, optional
            Of all chains together. By default the run goes on until every parameter has 2,000
            effective draws, or until 24,000 draws.
        prior_mean : float or dict, optional
            In the place of 0, for parameters that have a ``prior_sd``.
        covariance_df : float, optional
            For a probit with a free covariance: the degrees of freedom of its inverse Wishart
            prior, by default the number of alternatives. More keep it nearer to independent errors.
        chains : int
        target_accept : float
            The share of trajectories to accept. A higher one takes shorter steps.
        rng : int or Generator, optional
            By default a fixed seed, so that fits repeat.
        progress : bool
            Show a bar if the run takes long.

        Returns
        -------
        BayesResults
            Its ``params`` and ``bse`` are posterior means and standard deviations.

        References
        ----------
        Neal, R. M. (2011). MCMC using Hamiltonian dynamics. In Handbook of Markov Chain Monte
        Carlo, 113-162. Chapman and Hall.
        """
        spec, run = self._spec, Run(draws, chains, target_accept, read_seed(rng), progress)
        if not spec.sample.has_rows:
            raise needs_rows("fit_bayes()")
        if spec.has_sampling_weights:
            raise ModelError(
                "Sampling weights and survey designs give a pseudo-likelihood, whose posterior "
                "would have the wrong spread. Use fit(). If the weights count subjects, pass them "
                "as freq_weights=."
            )
        with single_threaded_blas():
            joint = self._joint() if covariance_df is None else self._joint_with(covariance_df)
            results: B = self._results_of(posterior(joint, prior_sd, prior_mean, run))
        issue(results._cautions)
        return results
