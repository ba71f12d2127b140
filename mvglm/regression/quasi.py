"""Overdispersed counts: the multinomial's variance times a dispersion (Wedderburn, 1974)."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.core.problem import Optimum
from mvglm.data.factor import Weighted
from mvglm.data.labels import column_names
from mvglm.data.screening import weight_column
from mvglm.errors import DataError, ModelError
from mvglm.inference.estimator import Estimator
from mvglm.inference.specification import Specification
from mvglm.inference.variance import Covariance, Variance
from mvglm.regression.checks.goodness import check_table_columns, discrepancies, pattern_table
from mvglm.regression.data.sample import Reader
from mvglm.regression.predictor import RegressionPredictor
from mvglm.regression.specification import RegressionSpec

_FEWEST_IN_A_GROUP = 2  # on average


@dataclass(frozen=True)
class Quasi(Variance):
    """The dispersion is Pearson's X² over its degrees of freedom."""

    name = "quasi"
    description = "quasi-likelihood"
    is_dispersed = True

    by: tuple[str, ...] = ()  # the columns that tell groups with the same covariates apart

    @classmethod
    def read(cls, spec: Specification, groups: Any = None, **options: Any) -> Self:
        if not isinstance(spec, RegressionSpec):
            raise ModelError(
                "cov_type='quasi' is for the grouped counts of a regression. For choices that "
                "belong together, use cov_type='cluster'."
            )
        return super().read(spec, by=tuple(column_names("by", options.get("by"))))

    def covariance(self, spec: Any, optimum: Optimum, estimator: Estimator[Any]) -> Covariance:
        x2, n_groups = self._pearson(spec, RegressionPredictor.at(spec, optimum))
        df = n_groups * (len(spec.modelled) - 1) - optimum.rank
        if spec.nobs < _FEWEST_IN_A_GROUP * n_groups:
            raise DataError(
                f"cov_type='quasi' measures how groups of subjects vary, but {spec.nobs:,.10g} "
                f"subjects make {n_groups:,.10g} groups here, and a single subject cannot be "
                "overdispersed. For subjects who belong together, use cov_type='cluster'."
            )
        if df <= 0 or not x2 > 1e-12 * df:
            raise DataError(
                "The model fits its table exactly, so nothing is left to measure a dispersion. "
                "If several groups, such as litters, share their covariates, name their column: "
                "cov_kwds={'by': 'litter'}."
            )
        df = int(df) if float(df).is_integer() else df
        return Covariance(optimum.inverse() * x2 / df, df, dispersion=x2 / df)

    def _pearson(self, spec: RegressionSpec, predictor: RegressionPredictor) -> tuple[float, float]:
        """X² and the number of groups: the rows of count columns, or else covariate patterns."""
        sample, by = spec.sample, list(self.by)
        if sample.response.is_counts and not by:
            x2, n_rows = sample.rows.total(partial(_of_rows, sample.reader, predictor)).tolist()
            return x2, n_rows
        cells = sample.cells_with(by, "cov_kwds['by']")
        check_table_columns(spec, by, cells)
        names = list(dict.fromkeys([*by, *sample.keys]))
        table, observed = pattern_table(cells, names, len(spec.categories))
        return discrepancies(observed, predictor.fitted(table) * observed.sum(axis=0))[1], len(
            table
        )


def _of_rows(reader: Reader, predictor: RegressionPredictor, part: Weighted) -> Array:
    counts = reader.response.counts(part.table).T
    expected = predictor.fitted(part.table) * counts.sum(axis=0)
    repeats = weight_column(part.table, reader.roles.get("freq_weights"), "counts")
    # X² is proportional to the counts, so this counts each row so many times.
    return np.array([discrepancies(counts * repeats, expected * repeats)[1], repeats.sum()])
