"""The prior of a nested logit's dissimilarities, and what its summary says of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mvglm.arrays import Array
from mvglm.bayes.joint import summed
from mvglm.choice.bayes.joint import ChoiceJoint
from mvglm.choice.bayes.results import BayesChoiceResults
from mvglm.choice.gev.specification import GevSpec
from mvglm.report.document import Part, paragraphs

_LOG_LAMBDA_SD = 0.75


_SMALL = 2**15  # numbers in a block, below which NumPy's overhead is most of the work


class NestedJoint(ChoiceJoint):
    """Each λ is lognormal about 1, the conditional logit."""

    def __init__(self, spec: GevSpec) -> None:
        super().__init__(spec)
        k, self.kernel = spec.n_columns, spec.kernel
        self.positive = np.eye(self.kernel.n_params)[k:]
        start = np.append(np.zeros(k), np.ones(len(self.positive)))  # the logit's may be infinite
        self.problem = replace(self.problem, starts=(start,))

    def own_prior(self, thetas: Array, given: Array) -> tuple[Array, Array]:
        count, gradient = len(self.positive), np.zeros_like(thetas)
        lambdas, default = thetas[:, -count:], ~given[-count:]
        logs = np.log(lambdas)
        gradient[:, -count:] = -(logs / _LOG_LAMBDA_SD**2 + 1) / lambdas * default
        return -(logs**2 / (2 * _LOG_LAMBDA_SD**2) + logs) @ default, gradient

    def own_in_words(self, given: Array) -> list[str]:
        own = given[-len(self.positive) :]
        return [
            "" if own.all() else f"The default prior of log(lambda) is N(0, {_LOG_LAMBDA_SD:g}²).",
            "A normal prior of lambda is cut off at 0." if own.any() else "",
        ]

    def log_likelihood(self, thetas: Array, accurate: bool) -> tuple[Array, Array]:
        if max(block.x.size for block in self.blocks) > _SMALL:
            return super().log_likelihood(thetas, accurate)
        return summed(self.kernel.sums_by_draw(thetas, block) for block in self.blocks)


class BayesNestedResults(BayesChoiceResults):
    """The posterior of a `NestedLogit`."""

    _spec: GevSpec

    def _extra_summary(self, alpha: float) -> list[Part]:
        labels = [name.label for name in self._spec.dissimilarities]
        inside = (self.draws[labels] <= 1).all(axis=1).mean()
        note = (
            f"The posterior probability that {'every ' if len(labels) > 1 else ''}lambda is at "
            f"most 1, as utility maximisation needs, is {inside:.3f}."
        )
        return paragraphs(note)
