"""What a Bayesian fit needs of a regression's rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from mvglm.arrays import Array, sums_by
from mvglm.base.summary import SummaryParts
from mvglm.bayes.loo import Pointwise
from mvglm.bayes.predictive import Grouped, groups_by
from mvglm.bayes.results import BayesResults
from mvglm.inference.estimates import Estimates
from mvglm.limits import MAX_GROUPS
from mvglm.regression.checks.grouped import fitted_score
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.predictor import RegressionPredictor, Subjects
from mvglm.regression.results import RegressionResults
from mvglm.regression.specification import RegressionSpec
from mvglm.regression.summary import plain_parts
from mvglm.report.plots.binning import similar_groups


class BayesRegressionResults(BayesResults, RegressionResults):
    """The posterior of a regression: `BayesResults` with `RegressionResults`."""

    _spec: RegressionSpec
    _estimates: Estimates[RegressionSpec]

    def _pointwise(self) -> Pointwise:
        spec, draws, kernel = self._spec, self._estimates.draws, self._spec.kernel
        assert draws is not None
        cells, labels = spec.sample.local_cells("loo()"), np.array(list(map(str, spec.categories)))
        cells = cells.take(np.lexsort((labels[cells.y], cells.table.positions)))
        pieces = cells.pieces(spec.encoder.rows_per_block)
        block, which = RowBlock.joined(list(map(spec.encoder.block, pieces))).distinct()
        log_p = (
            _log_observed(kernel, draws, one) for _, one in kernel.small_pieces(block, len(draws))
        )
        index = spec.sample.local_source("loo()").index[cells.table.positions]
        return Pointwise(log_p, which, cells.frequencies, index, labels[cells.y])

    def _grouped(self, estimates: Estimates[Any], by: list[str]) -> Grouped:
        spec, predictor = self._spec, RegressionPredictor.of(estimates)
        cells = spec.sample.cells_with(by, "by=").first(lambda cells: cells)
        number, example = cells.patterns([*spec.sample.keys, *by])
        table, counts = cells.table.take(example), cells.counts_by(number, len(spec.categories))
        subjects, names = counts.sum(axis=0), by or spec.sample.variables
        how = "The groups are those of by=." if by else "The groups are the covariate patterns."
        if by or len(example) <= min(spec.nobs / 5, MAX_GROUPS):
            group, titles = groups_by({name: table[name] for name in names}, len(table))
        else:
            score = fitted_score(spec, predictor.fitted(table))
            group = similar_groups(score, subjects, int(np.clip(spec.nobs // 20, 2, 10)))
            titles = [f"group {at + 1}" for at in range(group.max() + 1)]
            what = (
                "mean category" if spec.family.ordinal else "probability of not being the reference"
            )
            how = f"The subjects are grouped by their fitted {what}, from low to high."
        observed, units = sums_by(group, counts.T, len(titles)), Subjects.of(table, False)
        return Grouped(predictor, units, subjects, group, observed, titles, spec.categories, how)

    def _summary_parts(self, alpha: float) -> SummaryParts:
        return plain_parts(self._spec)


@np.errstate(all="ignore")
def _log_observed(kernel: RegressionKernel, draws: Array, block: RowBlock) -> Array:
    """(n, D)."""
    eta, y = kernel.predictors_by_draw(draws, block), np.repeat(block.y, len(draws))
    eta, q = np.pad(eta.reshape(len(eta), -1), ((1, 1), (0, 0))), kernel.n_equations
    active = eta[kernel.ratio.active_equations(y, q).indices(y, q) + 1, np.arange(len(y))]
    return kernel.ratio.for_sampling().local(active, None, y, 0).log_p.reshape(len(block), -1)
