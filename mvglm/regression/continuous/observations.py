"""A measurement's fit row by row: residuals and new responses."""

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import ModelError, check_option
from mvglm.inference.estimates import Estimates
from mvglm.regression.continuous.distribution import Distribution
from mvglm.regression.continuous.measures import Measure
from mvglm.regression.continuous.predictor import ContinuousPredictor
from mvglm.regression.continuous.specification import ContinuousSpec
from mvglm.regression.observations import Observations


class Measurements(Observations):
    """Each cell is a row."""

    def __init__(self, estimates: Estimates[ContinuousSpec], purpose: str) -> None:
        self.spec, self.cells = estimates.spec, estimates.spec.sample.local_cells(purpose)
        self.index = self.spec.sample.local_source(purpose).index
        self.positions, self.distribution = self.cells.table.positions, Distribution(estimates)
        self.eta = ContinuousPredictor(self.distribution).linear(self.cells.table, False)[1]
        self.fitted_label = f"Fitted mean of {self.spec.response_name}"

    @np.errstate(all="ignore")
    def shares(self) -> Array:
        link, y = self.distribution.link, self.cells.y
        tails = link.tails(self.distribution.padded[[y, y + 1]] + self.eta)
        return np.exp([tails.log_cdf[0], tails.log_between()[0], tails.log_sf[1]])

    def fitted(self) -> Array:
        mean = Measure.asked("mean", None, None, self.spec.sample.response)
        return self.distribution.predict(mean, self.eta)[0]

    def residuals(self, kind: str, rng: np.random.Generator) -> pd.Series | pd.DataFrame:
        check_option("kind", kind, ("quantile", "probability", "response"))
        if kind == "quantile":
            return super().residuals(kind, rng)
        if kind == "response":
            values = self.distribution.values[self.cells.y] - self.fitted()
        else:
            values = [1.0, 0.0, -1.0] @ self.shares()
        return pd.Series(self._on_all_rows(values), self.index, name=kind)

    def simulate(self, rng: np.random.Generator) -> pd.Series:
        if (self.cells.frequencies != 1).any():
            raise ModelError(
                "simulate() draws one value for each row, and these rows have freq_weights. Fit "
                "a frame with a row for each subject: data.loc[data.index.repeat(counts)]."
            )
        shares = rng.uniform(size=len(self.eta))
        targets = self.distribution.link.quantile(shares, 1 - shares) - self.eta
        drawn = self._on_all_rows(self.distribution.inverse(targets))
        return pd.Series(drawn, self.index, name=self.spec.response_name)
