"""About the expected information of an ordinal model, for the score test of parallel slopes.

The exact one is a sum over every set of responses that a group could give. Here each row has its
expected information W given the effects, averaged over their normal posterior, and the effects are
then eliminated as in a linear model: X′WX − X′WA (I + A′WA)⁻¹ A′WX. Unlike the observed
information, that is positive definite however sparse the data are. It errs on the large side, so
the test errs on the safe one.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mvglm.arrays import Array
from mvglm.integrate.hermite import hermite_rule
from mvglm.regression.random.crossed import CrossedBlock, CrossedKernel
from mvglm.regression.random.kernel import MarginalKernel
from mvglm.regression.random.nested import GroupBlock


@np.errstate(all="ignore")
def linear_information(
    kernel: MarginalKernel, theta: Array, shift: Array, block: GroupBlock | CrossedBlock
) -> Array:
    """That of the linear parameters, of which ``shift`` moves the predictors as an effect does."""
    if isinstance(block, GroupBlock):
        runs = (CrossedBlock.of(run.rows, run.tree.codes) for run in block.runs(2048))
        return np.sum([linear_information(kernel, theta, shift, run) for run in runs], axis=0)
    crossed = CrossedKernel(
        regression=kernel.regression, effects=kernel.effects, direction=kernel.direction
    )
    found, plain = (
        crossed.laplace(theta, block),
        replace(kernel.regression, direction=kernel.direction),
    )
    assert found is not None
    [a], offset = found.rows.loadings, 0.0 if block.rows.offset is None else block.rows.offset
    sd = np.sqrt(np.einsum("in,ijn,jn->n", a, found.curvature.row_covariances(), a))
    total, with_shift = np.zeros((len(shift),) * 2), np.zeros((len(sd), len(shift)))
    [nodes], log_weights = hermite_rule(5, 1)
    for node, weight in zip(nodes, np.exp(log_weights - nodes**2 / 2), strict=True):
        rows = replace(block.rows, offset=offset + found.shift[0] + node * sd)
        for some, piece in plain.small_pieces(rows):
            p, gradients = plain.probability_gradients(theta, piece)
            roots = (
                gradients
                * np.sqrt(np.where(p > 1e-200, weight * piece.weights / p, 0.0))[..., None]
            )
            total += np.tensordot(roots, roots, ((0, 1), (0, 1)))
            with_shift[some] += np.einsum("jnk,jn->nk", roots, roots @ shift)
    with_effects = found.gathered(with_shift[None])
    curvature = found.curvature_of((with_shift @ shift)[None, None])
    return total - with_effects.T @ curvature.solve(with_effects)
