"""What the shared code needs of a regression whose categories have estimated scores."""

from abc import abstractmethod

from mvglm.arrays import Array
from mvglm.regression.specification import RegressionSpec


class ScoredSpec(RegressionSpec):
    """Its log odds are products of scores and slopes, and so are not linear in θ."""

    def __init__(self, linear: RegressionSpec) -> None:
        """``linear`` is the same model with its scores held."""
        vars(self).update(vars(linear))

    @abstractmethod
    def scores(self, theta: Array) -> tuple[Array, Array]:
        """Those of all modelled categories (J,), and their constant gradient (J, k)."""

    @property
    @abstractmethod
    def baseline(self) -> RegressionSpec:
        """The baseline-category model of the same formula, which contains this one."""

    @abstractmethod
    def from_baseline(self, theta: Array) -> Array | None:
        """The parameters that give the same probabilities as these of `baseline`, if any do."""
