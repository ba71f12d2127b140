"""A fit's own subjects, ready to be resampled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Block
from mvglm.core.parts import InMemory
from mvglm.core.problem import Optimum
from mvglm.data.groups import Groups, read_groups
from mvglm.data.table import Table, row_hashes
from mvglm.errors import ModelError
from mvglm.inference.estimates import Estimates
from mvglm.inference.resampling import bootstrap_ratios, fold_weights
from mvglm.validation.forecasts import Forecasts


@dataclass(frozen=True)
class Pool:
    """Units of like subjects. They are drawn in an order that no layout of the data changes."""

    examples: Array  # rising: one of the given units for each
    counts: Array
    weights: Array
    clusters: Array | None
    order: Array

    @classmethod
    def of(cls, hashes: Array, counts: Array, weights: Array, clusters: Array | None) -> Self:
        """``hashes`` stand for each unit's covariates and response."""
        each = weights / counts
        each = (each / each.max()).astype(np.float32)  # without their unit, or any rounding
        keys = row_hashes(Table({"each": each}, len(each)), ["each"], hashes)
        if clusters is not None:  # numbered by what they hold
            clusters = np.unique(clusters, return_inverse=True)[1]
            contents = np.bincount(clusters, counts * (keys >> np.uint64(32)))
            clusters = np.argsort(np.argsort(contents))[clusters]
            keys = row_hashes(Table({"id": clusters}, len(keys)), ["id"], keys)
        _, first, unit = np.unique(keys, return_index=True, return_inverse=True)
        examples, order = np.unique(first, return_inverse=True)
        counts, weights = (np.bincount(order[unit], values) for values in (counts, weights))
        return cls(
            examples, counts, weights, None if clusters is None else clusters[examples], order
        )

    @property
    def size(self) -> int:
        """The subjects, or the clusters."""
        return round(self.counts.sum()) if self.clusters is None else int(self.clusters.max()) + 1

    def bootstrap(self, rng: np.random.Generator) -> Array:
        """What multiplies each unit's weight."""
        ratios = np.empty(len(self.order))
        ratios[self.order] = bootstrap_ratios(*self._in_order(), rng)
        return ratios

    def folds(self, strata: Array, folds: int, rng: np.random.Generator) -> Array:
        """The share of each unit that each fold holds out, (folds, n)."""
        (counts, clusters), shares = self._in_order(), np.empty((folds, len(self.order)))
        ones = np.ones(len(counts))
        shares[:, self.order] = fold_weights(ones, counts, strata[self.order], clusters, folds, rng)
        return shares

    def _in_order(self) -> tuple[Array, Array | None]:
        return self.counts[self.order], None if self.clusters is None else self.clusters[self.order]


class Trial(NamedTuple):
    """What resampling needs of a family of models."""

    pool: Pool
    groups: Groups | None
    blocks: InMemory[Any]  # of the pool's units, with their numbers as ``clusters``
    forecast: Callable[[Optimum], Forecasts]  # for those units
    # Blocks of the same total weight, in which the covariates tell nothing and all can happen.
    indifferent: Callable[[], list[Block]]
    needs_every_outcome: bool  # whether each has parameters of its own


def clusters_of(estimates: Estimates[Any], groups: Any) -> Groups | None:
    """The clusters that resamples keep whole: those given, or else the fit's own."""
    spec, variance = estimates.spec, estimates.variance
    found = variance.groups if groups is None else read_groups(spec.sample.source, groups)
    design, fault = spec.sample.design, ""
    if found is not None:
        fault = "Two-way clusters cannot both stay whole" if found.crossed else ""
    elif design is not None and design.replicates:
        fault = "Replicate weights do not show which rows were sampled together"
    elif design is not None and design.psu:
        found = spec.survey.units._replace(name=design.psu)
    elif variance.is_dispersed:
        fault = "Under cov_type='quasi' the subjects of a row are not independent"
    if fault:
        raise ModelError(f"{fault}. Pass groups= with one column of ids to resample by.")
    return found
