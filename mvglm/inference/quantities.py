"""What ``which=`` asks for: the probabilities of the outcomes, or a function of them in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.labels import find_label
from mvglm.errors import ModelError, check_option, listing
from mvglm.inference.draws import with_mean

# How a title names each, and a legend one of its outcomes.
_WORDS = {
    "prob": ("probabilities", "Probability", "{}"),
    "cumulative": ("probabilities of a category or one below it", "Cumulative probability", "≤ {}"),
    "exceedance": ("probabilities of a higher category", "Probability of exceeding", "> {}"),
    "conditional": (
        "probabilities of a category, given it or a higher one",
        "Probability, given no lower category",
        "{}",
    ),
    "mean": ("mean score", "Mean score", "{}"),
}
QUANTITIES = tuple(_WORDS)


def _from_top(values: Array) -> Array:
    """Each outcome's value and those after it. Summed this way, small ones keep their digits."""
    return np.cumsum(values[::-1], axis=0)[::-1]


def complements(p: Array) -> Array:
    """1 − p for probabilities (J, n), accurate when one of them is near 1."""
    top = p == p.max(axis=0)
    lone = top & (p > 0.5)
    return np.where(lone, np.where(lone, 0.0, p).sum(axis=0), 1 - p)


@dataclass(frozen=True)
class Quantity:
    """Q functions of J probabilities. One that is the same for everybody is left out."""

    which: str = "prob"
    scores: tuple[float, ...] = ()

    @classmethod
    def read(cls, which: str, scores: Any, outcomes: Sequence[Any]) -> Self:
        check_option("which", which, QUANTITIES)
        if which != "mean":
            if scores is not None:
                raise ModelError("scores= goes with which='mean'. Pass that too.")
            return cls(which)
        if scores is None:
            numeric = all(type(label) in (int, float) for label in outcomes)
            scores = outcomes if numeric else range(1, len(outcomes) + 1)
        elif isinstance(scores, Mapping | pd.Series):
            at = {find_label("scores", label, outcomes): one for label, one in dict(scores).items()}
            scores = [at[position] for position in sorted(at)]
        values = pd.to_numeric(pd.Series(scores, dtype=object), errors="coerce").to_numpy(float)
        if len(values) != len(outcomes) or not np.isfinite(values).all() or not np.ptp(values):
            raise ModelError(
                f"scores= must give a number to each of {listing(outcomes, 12)}, and not the same "
                "to all."
            )
        return cls(which, tuple(values.tolist()))

    # In words

    @property
    def name(self) -> str:
        return _WORDS[self.which][0]

    @property
    def axis_label(self) -> str:
        return _WORDS[self.which][1]

    @property
    def is_probability(self) -> bool:
        return self.which != "mean"

    @property
    def plural(self) -> str:
        """What its observed counterparts are called."""
        return "proportions" if self.is_probability else f"{self.which}s"

    @property
    def intervals(self) -> str:
        """How those of single rows are made."""
        return "made on the logit scale"

    def labels(self, outcomes: Sequence[Any]) -> list[Any]:
        """What the column ``category`` calls the Q."""
        return {"prob": list(outcomes), "mean": ["mean"]}.get(self.which, list(outcomes[:-1]))

    def legend(self, label: Any) -> Any:
        return label if (form := _WORDS[self.which][2]) == "{}" else form.format(label)

    @property
    def note(self) -> str:
        scores = listing((f"{score:g}" for score in self.scores), 12, quote=False)
        return f"The categories' scores are {scores}." if self.scores else ""

    # In numbers

    @property
    def bounds(self) -> tuple[float, float]:
        return (min(self.scores), max(self.scores)) if self.scores else (0.0, 1.0)

    @property
    def is_linear(self) -> bool:
        """Whether its average is its value at the averaged probabilities."""
        return self.which != "conditional"

    def of_linear(self, p: Array) -> Array:
        """(Q, ...) from probabilities (J, ...), or from their gradients, sums or changes."""
        if self.which == "mean":
            return np.tensordot(self.scores, p, 1)[None]
        if self.which == "cumulative":
            return np.cumsum(p[:-1], axis=0)
        return _from_top(p[1:]) if self.which == "exceedance" else p

    @np.errstate(invalid="ignore", divide="ignore")
    def for_prediction(self, p: Array) -> Array:
        """With the last outcome too, so that the columns are the same whatever is asked for."""
        if self.which == "conditional":
            return p / _from_top(p)
        if self.which == "cumulative":
            return (sums := np.cumsum(p, axis=0)) / sums[-1]  # so that rounding takes none past 1
        if self.which == "exceedance":
            return np.vstack([np.minimum(self.of_linear(p), 1.0), 0 * p[:1]])
        return self.of_linear(p)

    @np.errstate(invalid="ignore", divide="ignore")
    def of(self, p: Array, gradients: Array) -> tuple[Array, Array, Array]:
        """From p (J, n) and its gradients (J, n, k): the distances to both `bounds`, and gradients.

        Each distance is summed from its own end, so that it is accurate when it is small.
        """
        if self.which == "prob":
            return p, complements(p), gradients
        if self.which == "mean":
            (low, high), scores = self.bounds, np.array(self.scores)
            return (scores - low)[None] @ p, (high - scores)[None] @ p, self.of_linear(gradients)
        above, by_above = _from_top(p[1:]), _from_top(gradients[1:])
        if self.which == "conditional":
            reached = p[:-1] + above
            here, later = p[:-1] / reached, above / reached
            slopes = later[..., None] * gradients[:-1] - here[..., None] * by_above
            return here, later, slopes / reached[..., None]
        below = np.cumsum(p[:-1], axis=0)
        lower = below < 0.5
        slopes = np.where(lower[..., None], np.cumsum(gradients[:-1], axis=0), -by_above)
        below, above = np.where(lower, below, 1 - above), np.where(lower, 1 - below, above)
        return (below, above, slopes) if self.which == "cumulative" else (above, below, -slopes)

    def totals(self, p: Array, gradients: Array, weights: Array) -> Array:
        """Its weighted sums with their gradients, (Q, 1 + k)."""
        values, _, slopes = self.of(p, gradients)
        return np.c_[(values + self.bounds[0]) @ weights, weights @ slopes]

    def without_constant(self, p: Array) -> Array:
        """(Q, ...) from probabilities (J, ...)."""
        return self.of_linear(p) if self.is_linear else self.for_prediction(p)[:-1]

    def totals_by_draw(self, p: Array, by_draw: Array, weights: Array) -> Array:
        """As `totals`, for a posterior: (Q, 1 + D)."""
        return with_mean(weights @ self.without_constant(by_draw))


PROBABILITIES = Quantity()


@dataclass(frozen=True)
class Outcome:
    """What some margins are of, for their contrasts and plots."""

    quantity: Quantity
    labels: list[Any]  # of the quantity
    name: str  # of the response
    ordered: bool
    axis_label: str
