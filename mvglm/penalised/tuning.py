"""Choosing the size of a penalty: along a path, by cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import Caution, DataError, ModelError, check_option, is_whole
from mvglm.inference.resampling import fold_weights
from mvglm.penalised.loss import Loss, Units, mean_where_weighted
from mvglm.penalised.path import Path, Shape, is_number
from mvglm.progress import progress_bar

_PATIENCE = 4  # penalties past the best, at which the held-out loss is clearly higher


class Tuning(NamedTuple):
    """The options of ``fit_regularized`` that choose its penalty."""

    alpha: Any
    folds: int | None
    rule: str
    seed: int
    progress: bool = False

    def given(self) -> Array | None:
        """The penalties that the user lists, from the largest."""
        check_option("rule", self.rule, ("min", "near", "1se"))
        if self.folds is not None and not (is_whole(self.folds) and 2 <= self.folds <= 1000):
            raise ModelError(
                f"folds={self.folds!r} must be a whole number from 2 to 1,000, or None."
            )
        if self.alpha is None:
            return None
        values = list(self.alpha) if pd.api.types.is_list_like(self.alpha) else [self.alpha]
        if not values or not all(is_number(one) and one > 0 for one in values):
            raise ModelError(
                f"alpha={self.alpha!r} must be a positive number, a list to choose from, or "
                "None to cross-validate a whole path. For no penalty, call fit()."
            )
        return np.unique(np.array(values, dtype=float))[::-1]


@dataclass(frozen=True)
class Tuned:
    """A path of fits, and the one that was chosen."""

    alphas: Array
    thetas: Array  # at each
    chosen: int
    llf: float
    converged: bool
    iterations: int
    log_loss: Array  # held out, by fold and penalty; no rows without cross-validation
    fold_weights: Array
    parallel_wt: float | None
    ends_in_crossing: bool  # and a smaller penalty would seem to have been better

    @property
    def cv(self) -> tuple[Array, Array]:
        """The mean held-out log loss at each penalty, and its standard error."""
        return _mean_and_error(self.log_loss, self.fold_weights)

    @property
    def held_out(self) -> float:
        """The log loss of the chosen fit; 0 without cross-validation."""
        return float(self.cv[0][self.chosen]) if len(self.fold_weights) else 0.0

    def cautions(self) -> list[Caution]:
        message = (
            f"The penalised fit did not converge in {self.iterations} iterations. With so small a "
            "penalty the data leave some slopes all but free. Pass a larger alpha=."
        )
        found = [] if self.converged else [Caution("ConvergenceWarning", message)]
        if np.isinf(self.held_out):
            message = (
                "Cross-validation could not choose alpha: at each, the curves of some fold cross "
                "at a subject that it held out. The largest is used. Pass alpha=, or keep more "
                "terms parallel."
            )
            found.append(Caution("ConvergenceWarning", message))
        return found


@np.errstate(invalid="ignore")
def _mean_and_error(losses: Array, weights: Array) -> tuple[Array, Array]:
    mean = np.average(losses, 0, weights)
    return mean, np.sqrt(np.average((losses - mean) ** 2, 0, weights) / (len(weights) - 1))


def tune(loss: Loss, shape: Shape, tuning: Tuning) -> Tuned:
    """The best fit along a path.

    Where the deviations of a non-parallel model make its curves cross, its common slopes may still
    be crushed. They then get less of the penalty, on a new path.
    """
    shape.check()
    found = [_follow(loss, shape, tuning)]
    if found[0].ends_in_crossing and shape.parallel_wt is None:
        for weight in (0.1, 0.01, 0.001, 0.0):
            if found[-1].ends_in_crossing or not weight:
                found.append(_follow(loss, replace(shape, parallel_wt=weight), tuning))
    return min(found, key=lambda tuned: tuned.held_out)


def _follow(loss: Loss, shape: Shape, tuning: Tuning) -> Tuned:
    """With the folds in step. The fit that is chosen is polished."""
    given, weights = tuning.given(), loss.units.weights
    whole, is_one = Path(loss, shape, weights), given is not None and len(given) == 1
    alphas = (
        _sequence(whole, given[0] if is_one and given is not None else None)
        if given is None or is_one
        else given
    )
    held = np.empty((0, len(weights)))
    if tuning.folds is not None and not is_one:
        held = _held_out(loss.units, tuning.folds, np.random.default_rng(tuning.seed))
    folds, sizes = [Path(loss, shape, (weights - one).clip(0)) for one in held], held.sum(axis=1)
    fits: list[Array] = []
    losses, crosses = [], False
    for alpha in progress_bar(alphas, "Fitting the path", tuning.progress):
        found = whole.move_to(alpha)
        if crosses := bool(fits and not is_one and not found.point.is_a_distribution):
            break
        fits.append(found.c)
        shares = zip(folds, held / sizes[:, None], strict=True)
        losses.append([-mean_where_weighted(f.move_to(alpha).point.log_p, w) for f, w in shares])
        if given is None and _has_ended(whole, np.transpose(losses), sizes):
            break
    log_loss = np.nan_to_num(np.reshape(losses, (len(fits), -1)).T, nan=np.inf, posinf=np.inf)
    chosen = (
        _choice(log_loss, sizes, loss.units.counts.sum(), tuning.rule) if folds else len(fits) - 1
    )
    kept = whole.polished(fits[chosen], alphas[chosen])
    fits[chosen], llf = kept.c, -kept.point.value * weights.sum()
    thetas = np.array([loss.theta(c) for c in fits])
    if folds and loss.is_common.any():
        mean = np.append(np.average(log_loss, 0, sizes), np.inf if crosses else 0.0)
        crosses = bool(np.isinf(mean[mean[:-1].argmin() + 1 :][:_PATIENCE]).any())
    fitted = alphas[: len(fits)], thetas, chosen, llf, kept.converged, kept.iterations
    return Tuned(*fitted, log_loss, sizes, shape.parallel_wt, crosses and bool(folds))


def _sequence(path: Path, last: float | None) -> Array:
    """100 penalties over four powers of ten for a lasso. A ridge changes slowly, over more.

    The path goes on further if some coefficients are penalised more than others.
    """
    largest, is_ridge = path.largest_alpha(), path.shape.L1_wt < 0.01
    if last is not None:  # only warm starts are needed on the way
        steps = np.log(largest / last) / (1.0 if is_ridge else 0.25)
        count = int(np.clip(steps, 0, 100)) + 2
        return np.geomspace(max(largest, last), last, count)[int(steps <= 0) :]
    powers, steps = (9, 54) if is_ridge else (4, 99)
    further = round(min(np.log10(path.unevenness), 30) * steps / powers)
    return largest * 10 ** (-powers / steps * np.arange(steps + further + 1))


def _has_ended(whole: Path, losses: Array, sizes: Array) -> bool:
    """Where the fit is all but perfect, or well past the least held-out loss."""
    if not len(sizes):
        return whole.last.point.value < 1e-3 * whole.null_loss
    mean, error = _mean_and_error(losses, sizes)
    best = int(np.nanargmin(np.nan_to_num(mean, nan=np.inf)))
    rise = max(min(error[best], 0.1 * mean[best]), 0.01 * mean[best])
    return bool((~(mean[best:] < mean[best] + rise)).sum() >= _PATIENCE)


def _choice(log_loss: Array, sizes: Array, subjects: float, rule: str) -> int:
    mean, error = _mean_and_error(log_loss, sizes)
    slack = {"min": 0.0, "near": 0.25 / subjects, "1se": np.nan_to_num(error[mean.argmin()])}[rule]
    return int(np.argmax(mean <= mean.min() + slack))


def _held_out(units: Units, folds: int, rng: np.random.Generator) -> Array:
    """The weight of each unit in each fold.

    Like rows are pooled and put in order first, so that the layout of the data does not matter.
    """
    weights, counts, responses, clusters, keys = units
    if clusters is None and keys is not None:
        pairs, which = np.unique(np.c_[responses, keys], axis=0, return_inverse=True)
        pooled = np.bincount(which := which.ravel(), counts)
        held = (
            fold_weights(np.ones(len(pairs)), pooled, pairs[:, 0], None, folds, rng)[:, which]
            * weights
        )
    else:
        held = fold_weights(weights, counts, responses, clusters, folds, rng)
    if keys is not None:  # a fold that took all of a category could say nothing of it
        totals = np.bincount(responses, weights)
        held *= np.array([np.bincount(responses, one) < totals * (1 - 1e-9) for one in held])[
            :, responses
        ]
    if len(held := held[held.any(axis=1)]) < 2:
        raise DataError(
            "There are too few subjects or groups to cross-validate the penalty. Pass alpha=."
        )
    return held
