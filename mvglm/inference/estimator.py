"""Estimators: how a specification becomes estimates."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from mvglm.arrays import Array
from mvglm.core.kernel import Kernel
from mvglm.core.problem import Optimum, Problem
from mvglm.inference.specification import Specification

SpecIn = TypeVar("SpecIn", bound=Specification, contravariant=True)


class Estimator(ABC, Generic[SpecIn]):
    """A model class lists those that it has in ``_estimators``."""

    name: ClassVar[str]  # the value of method=
    description: ClassVar[str]  # in the summary
    maximises_likelihood: ClassVar[bool] = False  # likelihood ratios and profiles need that
    has_likelihood: ClassVar[bool] = True  # estimating equations have none
    # If its fits have no tests, p-values or likelihood at all: why, after the name of the result.
    refusal: ClassVar[str] = ""

    @abstractmethod
    def estimate(
        self, spec: SpecIn, starts: tuple[Array, ...], maxiter: int, progress: bool
    ) -> Optimum:
        """The estimates, with the log-likelihood and the information there."""

    def shareable(self, spec: Specification, learnt: dict[str, Any]) -> dict[str, Any]:
        """What a fit has learnt, less anything that would give its rows away."""
        return learnt

    def specified(self, spec: Any) -> Any:
        """The specification that its estimates are of, given the model's."""
        return spec

    def score_variance(self, measured: Array, problem: Problem[Kernel], theta: Array) -> Array:
        """The variance of the estimating equations, given what the scores' spread shows."""
        return measured


class MaximumLikelihood(Estimator[Specification]):
    name = "ml"
    description = "maximum likelihood"
    maximises_likelihood = True

    def estimate(
        self, spec: Specification, starts: tuple[Array, ...], maxiter: int, progress: bool
    ) -> Optimum:
        return spec.maximise(None, starts, maxiter, progress)
