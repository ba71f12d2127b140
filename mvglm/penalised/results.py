"""What a penalised fit adds, for any model."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.base.results import Results
from mvglm.base.summary import SummaryParts
from mvglm.errors import ModelError
from mvglm.inference.estimates import Estimates
from mvglm.inference.standardized import column_spreads
from mvglm.penalised.path import Shape
from mvglm.penalised.summary import penalised_summary
from mvglm.penalised.tuning import Tuned
from mvglm.report.document import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class PenalisedResults(Results):
    """The fit of ``fit_regularized``. Its tables have estimates, and no standard error or test."""

    def __init__(self, model: Any, estimates: Estimates[Any]) -> None:
        learnt, spec = estimates.learnt, estimates.spec
        self._tuned, self._shape = Tuned(**learnt["path"]), Shape(**learnt["penalty"])
        estimator: Any = estimates.estimator
        self._estimates = replace(
            estimates, estimator=replace(estimator, shape=self._shape, alpha=self.alpha)
        )
        self.model, self._spec, self.separation = model, spec, None
        self._cautions = spec.cautions() + self._tuned.cautions()

    @property
    def alpha(self) -> float:
        """The size of the penalty."""
        return float(self._tuned.alphas[self._tuned.chosen])

    @property
    def parallel_wt(self) -> float:
        """The weight of a non-parallel model's common slopes in the penalty."""
        return self._shape.common_wt

    @property
    def cov_type(self) -> str:
        """``"none"``."""
        return "none"

    @property
    def n_params(self) -> int:
        """The number of parameters that are not zero."""
        return int(np.count_nonzero(self.params))

    @property
    def params(self) -> pd.Series:
        """The estimates, labelled as by ``fit()``."""
        return self._series(self._tuned.thetas[self._tuned.chosen])

    @property
    def path(self) -> pd.DataFrame:
        """The estimates at each alpha that was fitted. Only `params` are to the last digits."""
        if np.isnan(self._tuned.thetas).any():
            raise ModelError(
                "The path of a fit with more columns than rows would give the rows away, so it is "
                "saved only with data=True. Fit the model again."
            )
        return self._path

    @property
    def _path(self) -> pd.DataFrame:
        alphas = pd.Index(self._tuned.alphas, name="alpha")
        return pd.DataFrame(
            self._tuned.thetas, alphas, self._spec.parameters.labels.copy(), copy=True
        )

    @property
    def cv(self) -> pd.DataFrame:
        """By alpha: the held-out ``log_loss``, its ``std_err``, and the ``nonzero`` slopes."""
        if not len(self._tuned.fold_weights):
            raise ModelError("This fit was not cross-validated. Leave out alpha= and folds=.")
        mean, error = self._tuned.cv
        nonzero = (self._path.loc[:, self._is_slope] != 0).sum(axis=1)
        return pd.DataFrame({"log_loss": mean, "std_err": error, "nonzero": nonzero})

    @property
    def _is_slope(self) -> Array:
        return np.array([name.term is not None for name in self._spec.parameters.names])

    @abstractmethod
    def _summary_parts(self, alpha: float) -> SummaryParts: ...

    def summary(self, alpha: float = 0.05) -> Summary:
        own = self._summary_parts(alpha)
        return penalised_summary(self._estimates, self._tuned, self._shape, own, self._cautions)

    def plot_path(self, *, ax: Axes | None = None) -> Figure:
        """Plot each slope, times its column's sd, against alpha.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Figure
            The largest slopes are named.
        """
        from mvglm.penalised import plots

        spreads, names = column_spreads(self._spec), self._spec.parameters.names
        sd = [spreads[name.column] for name in names if name.term is not None]
        return plots.path(self.path.loc[:, self._is_slope] * sd, self.alpha, ax)

    def plot_cv(self, *, ax: Axes | None = None) -> Figure:
        """Plot the held-out log loss against alpha.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Figure
        """
        from mvglm.penalised import plots

        return plots.cross_validation(self.cv, self.alpha, ax)
