"""The likelihood of a regression at several θ at once, and the order of its thresholds."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mvglm.arrays import Array
from mvglm.bayes.joint import Joint
from mvglm.core.parts import InMemory
from mvglm.core.walls import Walls
from mvglm.errors import ModelError
from mvglm.regression import ratios
from mvglm.regression.bayes.prior import DefaultPrior
from mvglm.regression.kernel import RowBlock
from mvglm.regression.scale import SCALE
from mvglm.regression.sparse import SparseKernel
from mvglm.regression.specification import RegressionSpec

_SMALL = 2**17  # numbers in a stacked design, below which NumPy's overhead is most of the work


class RegressionJoint(Joint[RegressionSpec]):
    """A regression without random effects, whose rows are in memory."""

    def __init__(self, spec: RegressionSpec) -> None:
        if spec.has_random_effects:
            raise ModelError(
                "fit_bayes() takes no random effects: their variances need a prior and a sampler "
                "of their own. Use fit(), which integrates them out."
            )
        self._default = DefaultPrior(spec, spec.sample.local_cells("fit_bayes()"))
        kernel, encoder, blocks = spec.kernel, spec.encoder, spec.problem.blocks
        # Unless there is an offset, the origin of the scale covariates only sets the others' unit.
        shift = encoder.scale_shift * (encoder.offset is None)
        self.blocks = blocks.collect(partial(_centred, shift))
        # Larger data have been pooled already if that helps, and a sparse problem joins its own.
        if len(self.blocks) < 8 and not isinstance(kernel, SparseKernel):
            self.blocks = RowBlock.gathered([RowBlock.joined(self.blocks).distinct()[0]])
        pieces = InMemory(self.blocks, isinstance(blocks, InMemory) and blocks.threaded)
        quick = replace(kernel, ratio=kernel.ratio.for_sampling())
        super().__init__(spec, replace(spec.problem, kernel=quick, blocks=pieces))
        self.log_unit[kernel.n_linear :] = shift if spec.scale_centre is None else spec.scale_centre
        names = spec.parameters.names
        self.rescaled = np.array([n.equation != SCALE and self.log_unit.any() for n in names])
        if isinstance(kernel.ratio, ratios.Cumulative) and kernel.n_equations > 1:
            gaps = np.kron(np.diff(np.eye(kernel.n_equations), axis=0), np.eye(kernel.n_own))
            gaps = np.pad(gaps, ((0, 0), (0, kernel.n_params - gaps.shape[1])))
            if kernel.n_own == 1:
                self.positive = gaps
            else:
                rows = np.unique(np.hstack([kernel.columns(b)[0] for b in self.blocks]), axis=1)
                self.walls = Walls(gaps.reshape(-1, kernel.n_own, kernel.n_params), rows)

    def default_prior(self) -> tuple[Array, Array]:
        offset = sum(b.offset @ b.weights for b in self.blocks if b.offset is not None)
        return self._default.moments(offset / self.spec.nobs)

    def default_in_words(self) -> str:
        return self._default.in_words()

    def own_in_words(self, given: Array) -> list[str]:
        if self.walls:
            return ["The cumulative curves are kept from crossing at any row of the data."]
        return ["The thresholds are kept in order."] if len(self.positive) else []

    def review(self, thetas: Array) -> list[str]:
        log_units = thetas @ self.log_unit
        if np.abs(log_units).max() > 100:
            raise self.spec.overflow()
        message = (
            f"The scale covariates in {self.spec.scale_formula} lie far from zero, where the other "
            "parameters are measured. So their posteriors are too skewed for a mean and an sd, "
            "though predictions are right. Wrap those covariates in center()."
        )
        return [message] if log_units.std() > 1 else []

    @cached_property
    def _stacked(self) -> tuple[Array, Array, Array] | None:
        """For small data: the active equations' design (s, k, n), its weighted twin, the offset."""
        kernel, block = self.spec.kernel, self.blocks[0]
        size = kernel.n_equations * len(block) * kernel.n_params
        if len(self.blocks) > 1 or kernel.n_scale or size > _SMALL:
            return None
        active = kernel.ratio.active_equations(block.y, kernel.n_equations)
        padded = np.pad(kernel.stacked_design(block), ((1, 1), (0, 0), (0, 0)))
        design = padded[active.indices(block.y, kernel.n_equations) + 1, np.arange(len(block))]
        offset = kernel.numerators(np.zeros(kernel.n_params), block, active)
        return design.swapaxes(1, 2).copy(), design * block.weights[:, None], offset[:, None]

    def log_likelihood(self, thetas: Array, accurate: bool) -> tuple[Array, Array]:
        if self._stacked is None:
            return super().log_likelihood(thetas, accurate)
        (design, weighted, offset), block = self._stacked, self.blocks[0]
        eta = thetas @ design + offset
        y = np.concatenate([block.y] * len(thetas))
        log_p, first, _ = self.problem.kernel.ratio.local(eta.reshape(len(eta), -1), None, y, 1)
        values = log_p.reshape(len(thetas), -1) @ block.weights
        return values + 0 * values, (first.reshape(eta.shape) @ weighted).sum(
            axis=0
        )  # NaN for -inf


def _centred(shift: Array, block: RowBlock) -> RowBlock:
    return (
        replace(block, x=block.x - np.pad(shift, (len(block.x) - len(shift), 0))[:, None])
        if shift.any()
        else block
    )
