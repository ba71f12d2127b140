"""Scores corrected for optimism, by the bootstrap or by cross-validation."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Block
from mvglm.core.maximise import MAXITER
from mvglm.core.parts import InMemory
from mvglm.data.groups import FEWEST_CLUSTERS
from mvglm.errors import ModelError, check_option, counted, is_whole, warn
from mvglm.inference.capabilities import Need, has, require
from mvglm.inference.estimates import Estimates
from mvglm.inference.resampling import refit, reweighted
from mvglm.progress import progress_bar
from mvglm.report.tables import ResultTable
from mvglm.validation.forecasts import Forecasts
from mvglm.validation.scores import score_table, scores
from mvglm.validation.trial import Trial

_MOST_FOLDS = 1000  # their shares of every unit are held at once
_PATIENCE = 30
_LOST_OUTCOME = "lost an outcome"
_SEPARATED = "had infinite estimates"
_UNDETERMINED = "lost a level"
_IMPOSSIBLE = "gave an outcome no valid probability"
_UNFINISHED = "did not converge"
_SAME_PENALTY = (
    "Every refit has the fit's alpha. If that was chosen on these data, as it is by default, the "
    "corrected scores are still somewhat too good."
)
_TOO_WIDE = (
    "With many columns for its subjects, the bootstrap finds only part of the optimism. Use "
    "method='cv' then."
)


def check_refits(estimates: Estimates[Any], dependence: tuple[str, str] | None) -> None:
    """Refuse a fit that resampling cannot validate."""
    what, held_out = "validate() by resampling", "Pass data that the fit has not seen"
    if estimates.imputations:
        raise ModelError(
            f"{what} needs one data set, and this fit pools several. {held_out}, or validate each "
            "of fit.imputations."
        )
    if estimates.draws is not None:
        raise ModelError(f"{what} would sample a posterior many times. {held_out}, or use loo().")
    if dependence is not None:
        raise ModelError(
            f"{what} is not offered for {dependence[0]}. {held_out}, or validate {dependence[1]}."
        )
    if estimates.spec.is_simulated:
        raise ModelError(f"{what} would simulate the likelihood in every refit. {held_out}.")
    require(estimates, Need.CONVERGENCE | Need.ROWS, what, "Or pass new data.")
    if estimates.optimum.direction is not None:
        raise ModelError(
            "The fit has infinite estimates (see fit.separation), so it gives probability 0 to "
            "outcomes that its data happen to lack. Every resample lacks them too, and so cannot "
            f"show that loss. {held_out}, or validate a finite fit: one by fit_regularized(), or "
            "with rare levels and outcomes merged, or of a regression by fit(method='firth')."
        )


class _Refits:
    """Fits of resamples, with a tally of those that had no ordinary fit.

    Those are the most overfitted, so leaving them out would flatter the model. They are fitted
    with the weight of one more subject, spread over all units and outcomes.
    """

    def __init__(self, estimates: Estimates[Any], trial: Trial) -> None:
        self.estimates, self.trial, self.own = estimates, trial, trial.forecast(estimates.optimum)
        self.total = self.failed = self.unfinished = 0
        self.steadied = Counter[str]()

    @cached_property
    def _one_more(self) -> list[Block]:
        subjects = self.trial.pool.counts.sum()
        return [replace(one, weights=one.weights / subjects) for one in self.trial.indifferent()]

    def _fit(self, blocks: InMemory[Block]) -> tuple[Forecasts | None, str]:
        """The forecasts for all units, if they are valid, and any fault of the fit."""
        estimates = self.estimates
        # So near its start, a Newton search that is long is on its way to an edge.
        maxiter = _PATIENCE if estimates.estimator.maximises_likelihood else MAXITER
        try:
            optimum = refit(estimates.spec, estimates.estimator, estimates.theta, blocks, maxiter)
        except ModelError:  # curves that cross
            return None, _IMPOSSIBLE
        if optimum.direction is not None:
            return None, _SEPARATED
        forecasts = self.trial.forecast(optimum)
        if not (np.isfinite(optimum.llf) and (forecasts.p_observed > 0).all()):
            return None, _IMPOSSIBLE
        if not optimum.converged:
            return forecasts, _UNFINISHED
        is_determined = optimum.basis.shape[1] >= estimates.optimum.basis.shape[1]
        return forecasts, "" if is_determined else _UNDETERMINED

    def forecasts(self, ratios: Array) -> Forecasts | None:
        """For all units, by the fit in which each has its weight times this ratio."""
        self.total += 1
        blocks: Any = reweighted(self.trial.blocks, ratios)
        y = self.own.y
        lost = self.trial.needs_every_outcome and not np.bincount(y, ratios)[y].all()
        found, fault = (None, _LOST_OUTCOME) if lost else self._fit(blocks)
        if not fault:
            return found
        found, still = self._fit(InMemory([*blocks.pieces, *self._one_more], blocks.threaded))
        if found is None:
            self.failed += 1
        else:
            self.steadied[fault] += 1
            self.unfinished += still == _UNFINISHED
        return found

    def notes(self) -> list[str]:
        """Refuses a result that rests on few of the refits, and warns if many are missing."""
        notes = []
        if self.steadied:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in self.steadied.most_common())
            note = (
                f"Of {self.total:,} refits, {causes}. They count, each fitted with the weight of "
                f"one more {self.own.outcomes.subject} spread over all outcomes, which keeps every "
                "probability above 0."
            )
            if self.unfinished:
                note += f" Even so {self.unfinished:,} found no maximum, and count as they ended."
            if self.steadied.total() > self.total / 2:
                note += " With so many, the correction is rough: the data are sparse for the model."
            notes.append(note)
        if self.failed:
            failure = f"Of {self.total:,} refits, {self.failed:,} gave no valid probabilities"
            remedy = "Simplify the model, or pass data that the fit has not seen."
            if self.failed > self.total / 2:
                raise ModelError(f"{failure}, so the model is too unstable to resample. {remedy}")
            notes.append(f"{failure} and are left out, so the scores may be too good. {remedy}")
            if self.failed > self.total / 20:
                warn("ConvergenceWarning", notes[-1])
        return notes


def _bootstrap(refits: _Refits, apparent: Array, rng: np.random.Generator) -> Array:
    """The corrected scores that one resample gives."""
    ratios = refits.trial.pool.bootstrap(rng)
    if (forecasts := refits.forecasts(ratios)) is None:
        return np.nan * apparent
    tested = scores(forecasts)
    corrected = apparent + tested - scores(forecasts.reweighted(ratios), slope=False)
    # A refit's slope on its own resample is 1, or for an estimator that shrinks no measure of it.
    return np.append(corrected[:-1], tested[-1])


def _cross_validation(refits: _Refits, folds: int, rng: np.random.Generator, bar: Any) -> Array:
    """The scores of every subject's forecast by the fit without its fold."""
    held_out = []
    for shares in refits.trial.pool.folds(refits.own.y, folds, rng):
        if shares.any() and (forecasts := refits.forecasts(1 - shares)) is not None:
            held_out.append(forecasts.reweighted(shares))
        bar.update()
    return (
        scores(Forecasts.of_folds(held_out))
        if held_out
        else np.nan * scores(refits.own, slope=False)
    )


def _read_plan(
    trial: Trial, drawn: str, method: str | None, repeats: int | None, folds: int | None
) -> tuple[int, int]:
    """The repeats, and the folds or for the bootstrap 0."""
    if method is None:
        method = "bootstrap" if folds is None else "cv"
    check_option("method", method, ("bootstrap", "cv"))
    if repeats is None:
        repeats = 5 if method == "cv" else 200
    if not is_whole(repeats) or repeats < 1:
        raise ModelError(f"repeats={repeats!r} must be a whole number, such as 200.")
    size = trial.pool.size
    if size < (2 if method == "cv" else FEWEST_CLUSTERS):
        advice = "Pass method='cv'." if size > 1 else "Pass data that the fit has not seen."
        raise ModelError(f"The fit has {drawn}, which is too few to resample. {advice}")
    if method == "bootstrap":
        if folds is not None:
            raise ModelError("folds= is for method='cv'. The bootstrap takes repeats=.")
        return repeats, 0
    most = min(size, _MOST_FOLDS)
    if folds is not None and not (is_whole(folds) and 2 <= folds <= most):
        raise ModelError(f"folds={folds!r} must be a whole number from 2 to {most:,}, for {drawn}.")
    return repeats, folds or min(10, size)


def by_resampling(
    estimates: Estimates[Any],
    trial: Trial,
    method: str | None,
    repeats: int | None,
    folds: int | None,
    rng: Any,
    progress: bool,
) -> ResultTable:
    """See `Results.validate`."""
    refits, rng = _Refits(estimates, trial), np.random.default_rng(rng)
    outcomes, drawn = refits.own.outcomes, counted(trial.pool.size, refits.own.outcomes.subject)
    if trial.groups is not None:
        drawn = f"{counted(trial.pool.size, 'cluster')} ({trial.groups.name.strip('<>')})"
    penalised = not has(estimates, Need.COVARIANCE)
    if penalised and method is None:
        method = "cv"
    repeats, folds = _read_plan(trial, drawn, method, repeats, folds)
    apparent = scores(refits.own)
    if folds:
        with progress_bar(None, "Cross-validating", progress) as bar:
            bar.total = repeats * folds
            found = [_cross_validation(refits, folds, rng, bar) for _ in range(repeats)]
        title = "Validation by cross-validation"
        how = (
            f"{counted(repeats, 'random division')} of {drawn} into {folds:,} folds. In a small "
            "sample this understates the calibration slope, which the bootstrap does not."
        )
    else:
        steps = progress_bar(range(repeats), "Bootstrapping", progress)
        found = [_bootstrap(refits, apparent, rng) for _ in steps]
        title, how = "Validation by the bootstrap", f"{counted(repeats, 'resample')} of {drawn}."
    undefined = np.isnan(apparent)
    if folds and apparent[2] > 0.5 + 1e-6:  # a fit may separate its own data, but not the folds
        undefined[-1] = False
    each = np.ma.masked_invalid(np.where(undefined, np.nan, found))
    corrected = each.mean(axis=0).filled(np.nan)
    columns = {
        "apparent": apparent,
        "optimism": apparent - corrected,
        "corrected": corrected,
        "mc_error": np.ma.sqrt(each.var(axis=0, ddof=1) / each.count(axis=0)).filled(np.nan),
    }
    reading = (
        "The apparent scores are of the fit's own data, and the corrected ones are to be expected "
        "of new data; mc_error is their standard deviation from seed to seed. They do not allow "
        "for any choice of the model by the same data."
    )
    of_penalty = [_SAME_PENALTY, _TOO_WIDE * (not folds)] * penalised
    notes = [f"{how} {reading}", *of_penalty, *refits.own.notes, *refits.notes()]
    return score_table(outcomes, columns, title, *notes)
