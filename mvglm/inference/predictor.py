"""Predictors: from rows to probabilities and their gradients, for any model."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy import special

from mvglm.arrays import Array
from mvglm.core.cone import Cone, margin_pieces
from mvglm.core.kernel import Block, Kernel
from mvglm.data.sample import Rows
from mvglm.data.table import Column
from mvglm.errors import Caution, ModelError, counted
from mvglm.inference.distributions import critical_value
from mvglm.inference.draws import posterior_columns
from mvglm.inference.estimates import ON_UNBOUNDED, Estimates
from mvglm.inference.quantities import PROBABILITIES, Quantity, complements
from mvglm.inference.specification import Specification
from mvglm.inference.variance import Covariance

FAILURES = {
    "aliased": Caution(
        "IdentificationWarning",
        "the data cannot identify them: they lie in an empty cell, or break a dependency "
        "among aliased columns",
    ),
    "undetermined": Caution(
        "IdentificationWarning",
        "the data cannot identify them: they depend on estimates that are infinite or undetermined",
    ),
}


class Units(Rows, Protocol):
    """What a model predicts for: subjects with a row each, or sets with a row an alternative.

    ``weights`` has a value for each unit.
    """

    @property
    def positions(self) -> Array:
        """Of a row of each unit, in the data as given."""

    def changed(self, columns: Mapping[str, Column], strict: bool = False) -> Self:
        """With other values in some columns. If ``strict``, those without an answer are refused."""

    def mean(self, values: Array, rows: Array) -> Array:
        """Each unit's mean over the marked rows, of values that are zero in the others."""

    def rows_of(self, whose: int | None) -> Array:
        """Marks the rows of one outcome's attributes, or with None all rows."""

    def take(self, units: Array) -> Self:
        """Some of the units, by their rising positions."""

    def by_unit(self, name: str) -> Column:
        """A column that describes whole units, with one value for each."""


class Gradients(NamedTuple):
    """The probabilities of S outcomes for each of n units."""

    outcomes: Array  # (S, n), or (S, 1) if they are the same for all
    units: Array  # (n,)
    p: Array  # (S, n)
    by_theta: Array  # (S, n, k); of a posterior, p at each draw instead, (S, n, D)

    def of_every(self, count: int) -> tuple[Array, Array]:
        """p and its gradients for all J outcomes in order, with 0 for one that is not offered."""
        p, slopes = np.zeros((count, len(self.units))), np.zeros((count, *self.by_theta.shape[1:]))
        places = self.outcomes, np.arange(len(self.units))
        p[places], slopes[places] = self.p, self.by_theta
        return p, slopes


U = TypeVar("U", bound=Units)


class Predictor(ABC, Generic[U]):
    """A fit's probabilities. It counts, by reason, the units that it had no answer for."""

    unit: ClassVar[str]
    reasons: ClassVar[dict[str, Caution]] = FAILURES
    theta: Array
    failures: Counter[str]
    draws: Array | None = None  # of θ, (D, k); see `inference.draws`

    @property
    def width(self) -> int:
        """That of a value with its gradient, or with its draws."""
        return 1 + len(self.theta if self.draws is None else self.draws)

    @abstractmethod
    def n_outcomes(self, units: U) -> int:
        """J: the categories, or the alternatives that these units could have."""

    @abstractmethod
    def gradients(self, units: U) -> Iterator[Gradients]:
        """For the units that have an answer, a few at a time."""

    def totals(self, units: U, weights: Array, quantity: Quantity = PROBABILITIES) -> Array:
        """Σ weight·quantity and its gradient: (Q, 1 + k). NaN if some unit has no answer."""
        count, seen = self.n_outcomes(units), 0
        out = np.zeros((count, self.width))
        for found in self.gradients(units):
            outcomes, places, p, by_theta = found
            seen += len(places)
            if not quantity.is_linear:
                total = quantity.totals if self.draws is None else quantity.totals_by_draw
                out[:-1] += total(*found.of_every(count), weights[places])
                continue
            values = np.concatenate([p[..., None], by_theta], axis=2) * weights[places, None]
            outcomes = np.broadcast_to(outcomes, p.shape).ravel()
            order = np.argsort(outcomes, kind="stable")
            present, starts = np.unique(outcomes[order], return_index=True)
            out[present] += np.add.reduceat(values.reshape(p.size, -1)[order], starts)
        out = quantity.of_linear(out) if quantity.is_linear else out[:-1]
        return out if seen == len(weights) else np.nan * out

    def small_change(
        self, units: U, key: str, ends: Array, weights: Array, quantity: Quantity
    ) -> Array:
        """The `totals` with a column at ``ends[0]``, less those at the nearby ``ends[1]``."""
        moved = (units.changed({key: end}) for end in ends)
        return difference(*(self.totals(one, weights, quantity) for one in moved))

    def cautions(self, what: str = "Predictions for {}", unit: str = "") -> list[Caution]:
        """One for each reason that results are NaN. ``what`` may have a place for the count."""
        return [
            Caution(
                category,
                f"{what.format(counted(count, unit or self.unit))} are NaN, because {why}.",
            )
            for reason, (category, why) in self.reasons.items()
            if (count := self.failures[reason])
        ]

    def nothing_to_draw(self) -> ModelError:
        """The refusal of a plot in which no probability has a value."""
        causes = [caution.message for caution in self.cautions("The probabilities")]
        return ModelError(" ".join(["There is nothing to draw.", *causes]))


Intervals = Callable[[float], dict[str, Array]]  # from alpha, the columns of a table, each (Q, n)


def predictions_with_intervals(
    predictor: Predictor[U],
    estimates: Estimates[Specification],
    units: U,
    quantity: Quantity = PROBABILITIES,
) -> Intervals:
    """Each unit's quantity. The predictor has counted its failures when this returns."""
    if predictor.draws is None:
        found = _with_errors(predictor, estimates, units, quantity)
        df = estimates.df_inference
        return partial(probability_intervals, found, df=df, bounds=quantity.bounds)

    @cache
    def columns(alpha: float) -> dict[str, Array]:
        count, names = predictor.n_outcomes(units), ["estimate", "std_err", "lower", "upper"]
        out = np.full((4, len(quantity.labels(range(count))), len(units.weights)), np.nan)
        for found in predictor.gradients(units):
            by_draw = quantity.without_constant(found.of_every(count)[1])
            out[:, :, found.units] = list(posterior_columns(by_draw, alpha).values())
        return dict(zip(names, out, strict=True))

    columns(0.05)
    return columns


def posterior_means(predictor: Predictor[U], units: U, quantity: Quantity) -> Array:
    """Of a quantity that is not linear in the probabilities, as ``predict`` lays it out: (J, n)."""
    out = np.full((count := predictor.n_outcomes(units), len(units.weights)), np.nan)
    for found in predictor.gradients(units):
        out[:, found.units] = quantity.for_prediction(found.of_every(count)[1]).mean(axis=2)
    return out


def _with_errors(
    predictor: Predictor[U],
    estimates: Estimates[Specification],
    units: U,
    quantity: Quantity = PROBABILITIES,
) -> Array:
    """The distances of a quantity to both of its bounds, and its standard errors: (3, Q, units).

    For a pooled fit, the df of each come fourth.
    """
    count, imputations = predictor.n_outcomes(units), estimates.covariance.imputations
    covariances = [
        estimates.covariance,
        *([Covariance(imputations.between)] if imputations else []),
    ]
    shape = 2 + len(covariances), len(quantity.labels(range(count))), len(units.weights)
    out = np.full(shape, np.nan)
    for found in predictor.gradients(units):
        if quantity != PROBABILITIES:
            *distances, gradients = quantity.of(*found.of_every(count))
            out[:, :, found.units] = *distances, *(one.std_errors(gradients) for one in covariances)
            continue
        outcomes, places, p, gradients = found
        if len(p) < count:  # the others are not offered
            out[:, :, places] = np.array([0.0, 1.0, 0.0, 0.0])[: len(out), None, None]
        out[:, outcomes, places] = (
            p,
            complements(p),
            *(one.std_errors(gradients) for one in covariances),
        )
    if imputations:
        shares = np.nan_to_num(out[3] / np.where(out[2] > 0, out[2], np.nan)) ** 2
        out[3] = imputations.df_at(shares, estimates.covariance.fewest_df)
    return out


def difference(after: Array, before: Array) -> Array:
    """Of values with their gradients, (..., 1 + k); exactly 0 where only rounding is left."""
    change = after - before
    size = np.maximum(np.abs(after), np.abs(before)).max(axis=-1, keepdims=True)
    return np.where((np.abs(change) <= 1e-13 * size).all(axis=-1, keepdims=True), 0.0, change)


def settled_in_limit(kernel: Kernel, cone: Cone, block: Block) -> Array:
    """Which units have the same limit in every direction to infinity.

    The block's responses must be outcomes that survive in the fit's own direction. Their
    margins are then finite or rising, and must be so in every other direction too.
    """
    settled = np.ones(len(block), dtype=bool)
    basis = cone.basis[: kernel.n_linear]
    for units, rows in margin_pieces(kernel, block, len(kernel.margins(cone.basis[:, 0], block))):
        along = rows @ basis
        loose = np.linalg.norm(along, axis=2) > ON_UNBOUNDED * np.linalg.norm(rows, axis=2)
        answers = np.ones(loose.shape, dtype=bool)
        answers[loose] = cone.never_lowers(along[loose])
        settled[units] = answers.all(axis=0)
    return settled


def probability_intervals(
    found: Array, alpha: float, df: float | Array, bounds: tuple[float, float] = (0.0, 1.0)
) -> dict[str, Array]:
    """Wald intervals on the logit scale, from what `_with_errors` gives."""
    (rise, rest, std_err, *own_df), low, width = found, bounds[0], bounds[1] - bounds[0]
    df = own_df[0] if own_df else df
    with np.errstate(divide="ignore", invalid="ignore"):
        logit = np.log(rise) - np.log(rest)
        reach = critical_value(alpha, df) * width * std_err / (rise * rest)
    certain = np.isinf(logit)  # a limit, or an unobserved category: no Wald interval
    reach = np.where(certain, np.nan, reach)
    return {
        "estimate": low + rise,
        "std_err": np.where(certain, np.nan, std_err),
        "lower": low + width * special.expit(logit - reach),
        "upper": low + width * special.expit(logit + reach),
    }
