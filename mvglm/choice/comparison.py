"""Comparing choice fits."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.choice.joint_design import joint_design
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.wtp.specification import in_preference_space
from mvglm.core.problem import Optimum
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.errors import ModelError
from mvglm.inference.capabilities import Need, has, require
from mvglm.inference.comparison import Comparison
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import likelihood_ratio, lr_test
from mvglm.inference.terms import restriction_test
from mvglm.report.tables import HypothesisTest


class ChoiceComparison(Comparison[ChoiceSpec]):
    """Fits of the same choices from the same sets."""

    def __init__(self, fits: Sequence[Estimates[ChoiceSpec]], by: list[str]) -> None:
        if by:
            raise ModelError("by= is for regression models: choice data have no table for G².")
        super().__init__(fits, by)
        self.models = list(map(in_preference_space, self.specs))  # whatever their labels
        self._joint = joint_design(self.specs)

    def _differences(self, i: int) -> tuple[Array, Array]:
        """The working columns and the offset of one model."""
        values = self._joint(i)
        return values[:-1], values[-1]

    def contains(self, larger: int, smaller: int) -> bool:
        spec = self.models[larger]
        if not spec.extends(self.models[smaller]):
            return False
        (big, big_offset), (small, small_offset) = map(self._differences, (larger, smaller))
        space = self.specs[smaller].problem.space.leading(len(small))
        combination = space.point(np.random.default_rng(0).uniform(0.5, 1, space.dimension))
        wanted = combination @ small + small_offset - big_offset
        error = wanted - np.linalg.solve(big @ big.T, big @ wanted) @ big
        if np.abs(error).max() >= 1e-6 or spec.constraints is None:
            return bool(np.abs(error).max() < 1e-6)
        image = self._image(larger, smaller)
        return image is not None and spec.problem.space.holds(image)

    def restriction(self, larger: int, smaller: int) -> Subspace | None:
        spec, other = self.specs[larger], self.specs[smaller]
        loses_spreads = len(spec.zero_variances(other.present_labels))
        return None if loses_spreads else self._image(larger, smaller)

    def _image(self, larger: int, smaller: int) -> Subspace | None:
        """The smaller model in the larger one's parameters, if its errors are the same or plain."""
        spec, other = self.models[larger], self.models[smaller]
        if (image := spec.image_of(other)) is not None:
            return image
        own, theirs = (one.parameters.names[len(one.linear.names) :] for one in (spec, other))
        if theirs and own != theirs:
            return None
        (big, big_offset), (small, small_offset) = map(self._differences, (larger, smaller))
        found = np.linalg.solve(big @ big.T, big @ np.vstack([small, small_offset - big_offset]).T)
        mapping = linalg.block_diag(found[:, :-1], np.eye(len(own), len(theirs)))
        shift = np.append(found[:, -1], np.zeros(len(own)) if theirs else spec.plain_errors)
        space = other.problem.space
        return Subspace(
            mapping @ space.shift + shift, span_and_complement(mapping @ space.basis)[0]
        )


def _with_plain_errors(spec: ChoiceSpec) -> Subspace:
    """The parameters with independent errors."""
    problem = spec.problem
    return problem.space.where(np.eye(problem.kernel.n_params)[spec.n_columns :], spec.plain_errors)


def test_plain_errors(
    estimates: Estimates[ChoiceSpec], plain: Optimum, model: str, null: str
) -> HypothesisTest:
    """The test of the fit ``plain``, with the same utilities and independent errors."""
    spec = estimates.spec
    require(estimates, Need.UNCONSTRAINED, f"The test against {model}")
    if has(estimates, Need.INFORMATIVE_SCORE) and not has(estimates, Need.TRUE_LIKELIHOOD):
        space = _with_plain_errors(spec)
        return restriction_test(estimates, space, f"against {model}", null, learnt=estimates.learnt)
    require(
        estimates,
        Need.LIKELIHOOD_RATIOS,
        "The likelihood-ratio test",
        "A variance of zero has no Wald test either; see the intervals of random_coefficients().",
    )
    found = likelihood_ratio(estimates.optimum, plain)
    return lr_test(estimates, found, spec.zero_variances(()), f"against {model}", null)


def test_against_logit(estimates: Estimates[ChoiceSpec]) -> HypothesisTest:
    """The test of the conditional logit with the same utilities."""
    spec = estimates.spec
    logit = spec.logit_comparison()
    if logit is None:
        raise ModelError(
            f"A {spec.title.lower()} is not a generalisation of the conditional logit, so there "
            "is no such test. Compare the AIC with mvglm.compare()."
        )
    model = "the conditional logit"
    return test_plain_errors(estimates, logit, model, f"{model} holds")
