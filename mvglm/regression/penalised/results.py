"""A regression's penalised fit, and the loss of its rows."""

from __future__ import annotations

from typing import Any

from mvglm.base.summary import SummaryParts
from mvglm.data.groups import Groups
from mvglm.errors import ModelError
from mvglm.inference.estimates import Estimates
from mvglm.penalised.estimator import Penalised
from mvglm.penalised.results import PenalisedResults
from mvglm.regression.kernel import RowBlock
from mvglm.regression.penalised.loss import RegressionLoss
from mvglm.regression.results import RegressionResults
from mvglm.regression.sparse import SparseBlock, SparseKernel, joined
from mvglm.regression.specification import RegressionSpec
from mvglm.regression.summary import plain_parts


class PenalisedRegressionResults(PenalisedResults, RegressionResults):
    """The penalised fit of a regression: `PenalisedResults` with `RegressionResults`."""

    _spec: RegressionSpec
    _estimates: Estimates[RegressionSpec]

    def _summary_parts(self, alpha: float) -> SummaryParts:
        return plain_parts(self._spec)


def penalised_regression(spec: RegressionSpec) -> Penalised:
    """Its estimator, unless the model has parameters that no penalty is defined for."""
    family, cause = spec.family, ""
    if spec.has_random_effects:
        cause = (
            "random effects. Make the groups a factor, whose levels a ridge shrinks as they would"
        )
    elif spec.scale_formula is not None:
        cause = "scale=. Use nonparallel= instead, which is shrunk towards parallel slopes"
    elif family.nonparallel and family.thresholds != "flexible":
        cause = f"{family.thresholds} thresholds with nonparallel=. Leave one of them out"
    if cause:
        raise ModelError(f"fit_regularized() takes no {cause}.")
    if spec.sample.has_rows:
        spec.sample.local_cells("fit_regularized()")
    return Penalised(_loss_of)


def _loss_of(spec: RegressionSpec, groups: Groups | None) -> RegressionLoss:
    parts = spec.problem.blocks if groups is None else spec.clustered_blocks(groups)
    blocks: list[Any] = parts.collect(lambda block: block)
    block = joined(blocks) if isinstance(spec.kernel, SparseKernel) else RowBlock.joined(blocks)
    x, first = block.raw if isinstance(block, SparseBlock) else block.x, int(spec.has_constant)
    rest = {
        name: getattr(block, name) for name in ("y", "weights", "squares", "offset", "clusters")
    }
    rows = RowBlock(x=x[first:], **rest)
    return RegressionLoss(spec.family, spec.modelled, rows, spec.kernel.n_own - first, bool(first))
