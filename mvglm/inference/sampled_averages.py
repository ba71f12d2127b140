"""The covariance of averages whose population is itself uncertain: sampled, or in part imputed.

Their further sources of error become further parameters, so that all else is the delta method.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mvglm.core.information import covariance_root
from mvglm.errors import DataError
from mvglm.inference.averages import Averages, Population
from mvglm.inference.estimates import Estimates
from mvglm.inference.imputations import Imputations
from mvglm.inference.survey import DesignBased
from mvglm.inference.variance import Covariance


def with_covariance(
    estimates: Estimates[Any],
    population_of: Callable[[Estimates[Any]], Population[Any]],
    averages: Callable[[Population[Any]], Averages],
    population: Population[Any],
) -> tuple[Averages, Covariance]:
    """The ``population`` of a pooled fit's own subjects is that of its first imputation."""
    if population.is_sample and estimates.imputations:
        populations = [population, *map(population_of, estimates.imputations[1:])]
        pairs = zip(estimates.imputations, populations, strict=True)
        return _pooled(
            estimates, [with_covariance(e, population_of, averages, p) for e, p in pairs]
        )
    if not (population.is_sample and isinstance(estimates.variance, DesignBased)):
        return averages(population), estimates.covariance
    covariance, k = estimates.covariance, len(estimates.theta)
    keys, values = averages(replace(population, survey=estimates.spec.survey))
    # No more parameters are needed than there are averages, however many PSUs there are.
    own = np.nan_to_num(values[:, 1 + k :].T)
    of_theta, own = np.split(np.linalg.qr(np.hstack([estimates.deviations, own]), "r"), [k], axis=1)
    joint = covariance.widened(of_theta)
    return Averages(keys, np.hstack([values[:, : 1 + k], own.T])), joint


def _pooled(
    estimates: Estimates[Any], each: list[tuple[Averages, Covariance]]
) -> tuple[Averages, Covariance]:
    """Rubin's rules for the averages themselves, each over its own imputation's rows."""
    keys, count = each[0][0].keys, len(each)
    if not all(found.keys.equals(keys) for found, _ in each):
        raise DataError("The groups of over= differ between the imputations. Merge the rare ones.")
    values = np.array([found.values[:, 0] for found, _ in each])
    roots = np.hstack(
        [np.nan_to_num(found.values[:, 1:]) @ covariance_root(own.matrix) for found, own in each]
    )
    within = np.transpose(np.linalg.qr(roots.T, "r")) / np.sqrt(count)
    between = (values - values.mean(axis=0)).T * np.sqrt((1 + 1 / count) / (count - 1))
    is_between = np.arange(within.shape[1] + count) >= within.shape[1]
    assert estimates.covariance.imputations is not None
    imputations = Imputations(
        np.diag(1.0 * is_between), count, estimates.covariance.imputations.complete_df
    )
    covariance = Covariance(
        np.eye(len(is_between)), estimates.covariance.fewest_df, imputations=imputations
    )
    return Averages(keys, np.c_[values.mean(axis=0), within, between]), covariance
