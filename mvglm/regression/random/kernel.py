"""What the likelihoods of nested and of crossed groups share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

from mvglm.arrays import Array
from mvglm.core.kernel import Kernel
from mvglm.errors import ModelError
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.random.effects import Effects, GivenEffects, active_design


class Posterior(NamedTuple):
    """The normal approximation to the standardised effects u of one grouping, given the data."""

    groups: Any  # (G,): each one's code in its piece of the data, or its label
    modes: Array  # (G, d)
    covariances: Array  # (G, d, d)


@dataclass(frozen=True, kw_only=True)
class MarginalKernel(Kernel):
    """A regression's likelihood, with the effects integrated out."""

    regression: RegressionKernel
    effects: Effects

    @property
    def n_linear(self) -> int:
        return self.regression.n_linear

    @property
    def n_params(self) -> int:
        return self.n_linear + len(self.effects.basis)

    @property
    def concave(self) -> bool:
        return False

    def given(self, theta: Array, rows: RowBlock) -> GivenEffects:
        """The rows as functions of their effects."""
        kernel = replace(self.regression, direction=self.direction)
        return GivenEffects.of(kernel, self.effects, theta, rows)

    def columns(self, rows: RowBlock) -> tuple[Array, Array]:
        """The active design, and the columns of the effects."""
        return active_design(self.regression, rows), self.regression.columns(rows)[2]

    @abstractmethod
    def posteriors(self, theta: Array, block: Any) -> list[Posterior]:
        """One for each grouping."""

    def scores(self, theta: Array, block: Any) -> NoReturn:
        raise ModelError("With random effects, a row has no score of its own.")

    def expected_information(self, theta: Array, block: Any) -> NoReturn:
        raise ModelError(
            "With random effects, the expected information would need a sum over every set of "
            "responses that a group could give. Use the observed information."
        )

    # The margins are those of the rows, whatever the effects are.

    def margins(self, direction: Array, block: Any) -> Array:
        return self.regression.margins(direction, block)

    def margin_rows(self, block: Any) -> Array:
        return self.regression.margin_rows(block)
