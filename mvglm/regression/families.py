"""The regression families: what sets each apart, in numbers and in words."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mvglm.arrays import Array
from mvglm.data.labels import find_label
from mvglm.errors import DataError, check_option
from mvglm.regression import ratios
from mvglm.regression.links import LINKS


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """A ratio, a link, and which slopes the equations share."""

    ordinal: ClassVar[bool] = True
    adjective: ClassVar[str]
    takes_groups: ClassVar[bool] = True  # random effects, and GEE
    integrates: ClassVar[bool] = False  # for its probabilities
    remarks: ClassVar[tuple[str, ...]] = ()  # for the summary

    link: str = "logit"
    nonparallel: bool | tuple[str, ...] = False
    sign: str = "+"
    thresholds: str = "flexible"
    ref: Any = None

    def __post_init__(self) -> None:
        check_option("link", self.link, LINKS)
        check_option("sign", self.sign, ("+", "-"))
        check_option("thresholds", self.thresholds, ("flexible", "equidistant", "symmetric"))

    @property
    def title(self) -> str:
        return f"{self.adjective} {self.link} model"

    @abstractmethod
    def ratio(self, n_equations: int) -> ratios.Ratio:
        """The map from predictors to probabilities."""

    @abstractmethod
    def left_side(self, response: str, category: Any, following: Any) -> str:
        """What equation j models. ``following`` is the next category, or the reference."""

    @abstractmethod
    def heading(self, category: Any, following: Any) -> str:
        """The same, as a short heading."""

    def modelled(self, categories: list[Any], totals: Array) -> Array:
        """The positions of the categories in the kernel's order; the last has no equation."""
        return np.flatnonzero(totals)

    def loadings(self, modelled: Array) -> Array:
        """What multiplies the shared predictor in each of the kernel's equations."""
        return np.ones(len(modelled) - 1)

    def contrasts(self, n_equations: int) -> Array:
        """The public equations as combinations of the kernel's."""
        return np.eye(n_equations)

    def constraints(self, n_equations: int) -> Array:
        """Combinations of the equations that must vanish."""
        return np.empty((0, n_equations))


class Nominal(Family):
    """Each category against a reference."""

    ordinal = False
    adjective = "Baseline-category"

    def ratio(self, n_equations: int) -> ratios.Ratio:
        return ratios.Baseline()

    def left_side(self, response: str, category: Any, following: Any) -> str:
        return f"log(P({response} = {category}) / P({response} = {following}))"

    def heading(self, category: Any, following: Any) -> str:
        return f"{category} vs {following}"

    def modelled(self, categories: list[Any], totals: Array) -> Array:
        seen = np.flatnonzero(totals)
        ref = seen[-1] if self.ref is None else find_label("ref", self.ref, categories)
        if not totals[ref]:
            raise DataError(
                f"ref={self.ref!r} has no observations, so no odds against it exist. "
                f"Choose another, such as ref={categories[totals.argmax()]!r}."
            )
        return np.append(seen[seen != ref], ref)


class Adjacent(Family):
    """Each category against the next. The kernel takes each against the last."""

    adjective = "Adjacent-category"
    ratio = Nominal.ratio
    left_side = Nominal.left_side
    heading = Nominal.heading

    def loadings(self, modelled: Array) -> Array:
        # Distances among the declared categories, so that an empty one keeps its place.
        return (modelled[-1] - modelled[:-1]).astype(float)

    def contrasts(self, n_equations: int) -> Array:
        return np.eye(n_equations) - np.eye(n_equations, k=1)


class Cumulative(Family):
    """Each category and those below it, against those above."""

    adjective = "Cumulative"

    def ratio(self, n_equations: int) -> ratios.Ratio:
        return ratios.Cumulative(LINKS[self.link], n_equations)

    def left_side(self, response: str, category: Any, following: Any) -> str:
        return f"{self.link} P({response} <= {category})"

    def heading(self, category: Any, following: Any) -> str:
        return f"up to {category}"

    def modelled(self, categories: list[Any], totals: Array) -> Array:
        seen = np.flatnonzero(totals)
        # Structured thresholds give an empty inner category a width of its own.
        return seen if self.thresholds == "flexible" else np.arange(seen[0], seen[-1] + 1)

    def constraints(self, n_equations: int) -> Array:
        gaps = np.diff(np.eye(n_equations), axis=0)
        if self.thresholds == "equidistant":
            return np.diff(gaps, axis=0)
        if self.thresholds == "symmetric":
            return (gaps - gaps[::-1])[: len(gaps) // 2]
        return gaps[:0]


class Continuation(Family):
    """Each category against those above it."""

    adjective = "Continuation-ratio"

    def ratio(self, n_equations: int) -> ratios.Ratio:
        return ratios.Continuation(LINKS[self.link])

    def left_side(self, response: str, category: Any, following: Any) -> str:
        return f"{self.link} P({response} = {category} | {response} >= {category})"

    def heading(self, category: Any, following: Any) -> str:
        return f"{category} vs higher"
