"""The likelihood and the default prior of the conditional and the nested logit."""

from __future__ import annotations

import numpy as np

from mvglm.arrays import Array
from mvglm.bayes.joint import SLOPE_SD, Joint
from mvglm.choice.kernel import SetBlock, weighted_gram
from mvglm.choice.specification import ChoiceSpec


class ChoiceJoint(Joint[ChoiceSpec]):
    """The coefficients' prior follows the differences between the alternatives of a set.

    So it is the same in any units or coding of the attributes, and for any ``ref``.
    """

    def __init__(self, spec: ChoiceSpec) -> None:
        spec.sample.local_sets("fit_bayes()")
        super().__init__(spec, spec.problem)
        self.blocks: list[SetBlock] = self.problem.blocks.collect(lambda block: block)

    def default_prior(self) -> tuple[Array, Array]:
        spread = self.problem.blocks.total(_differences) / self.spec.nobs
        return np.zeros(len(spread)), SLOPE_SD * np.linalg.inv(np.linalg.cholesky(spread)).T

    def default_in_words(self) -> str:
        return (
            f"N(0, {SLOPE_SD:g}²) for the change in utility over a typical difference between two "
            "alternatives, in any mix of the columns."
        )


def _differences(block: SetBlock) -> Array:
    """Σ weight·dd′, for the difference d of two alternatives that are drawn from a set."""
    centred = block.x - block.x.mean(axis=1, keepdims=True)
    return weighted_gram(centred, block.weights * 2 / max(len(block.alt) - 1, 1))
