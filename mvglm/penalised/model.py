"""The method ``fit_regularized``."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from mvglm.base.declaration import explaining_unknown_options
from mvglm.base.model import Model
from mvglm.base.results import Results
from mvglm.core.parts import single_threaded_blas
from mvglm.data.groups import read_groups
from mvglm.errors import ModelError, issue, needs_rows, plain
from mvglm.inference.estimates import Estimates
from mvglm.inference.estimator import Estimator
from mvglm.integrate.points import read_seed
from mvglm.penalised.estimator import Penalised, penalised
from mvglm.penalised.path import Shape
from mvglm.penalised.results import PenalisedResults
from mvglm.penalised.tuning import Tuning

R = TypeVar("R", bound=Results)
P = TypeVar("P", bound=PenalisedResults)


class PenalisableModel(Model[R], Generic[R, P]):
    """A model that may have a penalised fit."""

    _penalised_results: type[P]

    @abstractmethod
    def _penalised(self) -> Penalised:
        """Refuses a model that has no such fit."""

    def _estimator(self, method: str) -> Estimator[Any]:
        return self._penalised() if method == Penalised.name else super()._estimator(method)

    def _results_of(self, estimates: Estimates[Any]) -> Any:
        if isinstance(estimates.estimator, Penalised):
            return self._penalised_results(self, estimates)
        return super()._results_of(estimates)

    @explaining_unknown_options
    def fit_regularized(
        self,
        alpha: float | Sequence[float] | None = None,
        L1_wt: float = 0.0,
        grouped: bool = False,
        standardize: bool = True,
        *,
        parallel_wt: float | None = None,
        folds: int | None = 10,
        groups: Any = None,
        rule: str = "min",
        rng: Any = None,
        progress: bool = True,
    ) -> P:
        """Minimise −llf / n + alpha·(L1_wt·Σ|c| + (1 − L1_wt) / 2·Σc²).

        Each c is a slope times its column's sd, and the intercepts are free. A nominal model has a
        slope for each of its J categories, so that ``ref`` changes no probability.

        Parameters
        ----------
        alpha : float or list of float, optional
            By default it is chosen by cross-validation along a path; from a list, among those.
        L1_wt : float
            0 is the ridge, 1 the lasso, and between them is the elastic net.
        grouped : bool
            In the place of Σ|c|, take the Euclidean norm of each column's slopes, so that a column
            leaves all equations together.
        standardize : bool
            False penalises the slopes in their own units.
        parallel_wt : float, optional
            A non-parallel slope is a common one plus a deviation in each equation, and both are
            penalised. This weights the common ones' penalty; 0 shrinks to the parallel fit. It is
            1, unless cross-validation lowers it to keep cumulative curves from crossing.
        folds : int or None
            The subjects of each category are spread over them, and choice sets stay whole. None
            only follows the path, to its last penalty.
        groups : str, Series or array, optional
            Clusters that the folds keep whole; by default the PSUs of any survey design.
        rule : {"min", "near", "1se"}
            Take the alpha with the least held-out log loss; or the largest within 0.25 of its sum
            over the subjects, which is steadier in small samples; or within a standard error.
        rng : int or Generator, optional
            For the folds; by default a fixed seed, so that fits repeat.
        progress : bool
            Show a bar if the path takes long.

        Returns
        -------
        PenalisedResults
            It has no standard errors and no tests.

        References
        ----------
        Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for generalized
        linear models via coordinate descent. Journal of Statistical Software, 33(1), 1-22.
        """
        spec, shape = self._spec, Shape(*map(plain, (L1_wt, grouped, standardize, parallel_wt)))
        if not spec.sample.has_rows:
            raise needs_rows("fit_regularized()")
        estimator = replace(self._penalised(), shape=shape)
        clusters = None if groups is None else read_groups(spec.sample.source, groups)
        if clusters is not None and clusters.crossed is not None:
            raise ModelError("groups= takes one column of ids here: no fold keeps two ways whole.")
        with single_threaded_blas():
            tuning = Tuning(alpha, folds, rule, read_seed(rng), progress)
            results: P = self._results_of(penalised(spec, estimator, tuning, clusters))
        issue(results._cautions)
        return results
