"""The measures of how well forecasts did."""

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.newton import Precise, Status, newton
from mvglm.errors import counted, listing
from mvglm.report.tables import ResultTable
from mvglm.validation.forecasts import Forecasts, Outcomes

_TIED = 1e-11  # forecasts of like subjects differ by this much, or less, through rounding


def scores(forecasts: Forecasts, slope: bool = True) -> Array:
    """The log loss, the Brier or ranked score, the concordance, any hit rate, and the slope."""
    ordinal, shares = forecasts.outcomes.ordinal, forecasts.weights / forecasts.weights.sum()
    with np.errstate(divide="ignore"):
        log_loss = -np.log(forecasts.p_observed) @ shares
    return np.array(
        [
            log_loss,
            (_ranked_probability if ordinal else _brier)(forecasts) @ shares,
            (_harrell if ordinal else _hand_and_till)(forecasts),
            *([_hits(forecasts) @ shares] if forecasts.outcomes.has_hit_rate else []),
            calibration_slope(forecasts) if slope and np.isfinite(log_loss) else np.nan,
        ]
    )


def _brier(forecasts: Forecasts) -> Array:
    return np.add.reduceat((forecasts.p - forecasts.happened) ** 2, forecasts.starts)


def _hits(forecasts: Forecasts) -> Array:
    """Whether the likeliest outcome happened. Those that tie for it share the credit."""
    best = np.maximum.reduceat(forecasts.p, forecasts.starts)[forecasts.unit_of_row]
    likeliest = forecasts.p >= best * (1 - _TIED)
    return likeliest[forecasts.happened] / np.bincount(forecasts.unit_of_row, likeliest)


def _ranked_probability(forecasts: Forecasts) -> Array:
    below = np.cumsum(forecasts.table[:-1], axis=0)
    return ((below - (forecasts.y <= np.arange(len(below))[:, None])) ** 2).mean(axis=0)


def _ranks(values: Array) -> Array:
    order = np.argsort(values)
    rising, ranks = values[order], np.zeros(len(values), dtype=np.int64)
    ranks[order[1:]] = np.cumsum(np.diff(rising) > _TIED * rising[1:])
    return ranks


def _weight_above(groups: Array, ranks: Array, weights: Array) -> tuple[Array, Array]:
    """For each item, the weight in its group that outranks it, with half of ties; and all of it."""
    place = np.unique(groups * (ranks.max() + 1) + ranks, return_inverse=True)[1]
    level, totals = np.bincount(place, weights), np.bincount(groups, weights)
    return np.cumsum(totals)[groups] - (np.cumsum(level) - level / 2)[place], totals[groups]


def _harrell(forecasts: Forecasts) -> float:
    """Two categories are compared at the highest bit in which their codes differ."""
    y, weights, count = forecasts.y, forecasts.weights, len(forecasts.outcomes.labels)
    ranks, sums = _ranks(np.arange(count) @ forecasts.table), np.zeros(2)
    for bit in range((count - 1).bit_length()):
        higher, groups = (y >> bit) & 1, forecasts.fold * count + (y >> (bit + 1))
        sums += np.array(_weight_above(groups, ranks, weights * higher)) @ (weights * (1 - higher))
    return sums[0] / sums[1] if sums[1] else np.nan


def _hand_and_till(forecasts: Forecasts) -> float:
    """The mean over outcomes i and j of the c with which P(i) tells those with i from j."""
    unit, happened = forecasts.unit_of_row, forecasts.happened
    weights, count = forecasts.weights[unit], len(forecasts.outcomes.labels)
    groups = forecasts.fold[unit] * count + forecasts.codes
    found = _weight_above(groups, _ranks(forecasts.p), weights * happened)
    pair = pd.factorize(forecasts.codes.astype(np.int64) * count + forecasts.y[unit])[0]
    right, every = (np.bincount(pair, one * weights * ~happened) for one in found)
    return float(np.mean(right[every > 0] / every[every > 0])) if every.any() else np.nan


@np.errstate(all="ignore")  # a trial point may overflow
def calibration_slope(forecasts: Forecasts) -> float:
    """NaN if the forecasts do not vary, or if they separate the outcomes."""
    if np.ptp(forecasts.y) == 0 and len(forecasts.outcomes.labels) > 1:
        return np.nan
    objective, n_intercepts = forecasts.outcomes.recalibration(forecasts)
    search = newton(objective, np.append(np.zeros(n_intercepts), 1.0), 100, Precise(1e-10))
    # An intercept may be on its way to infinity, and the slope be settled all the same.
    if search.status not in (Status.CONVERGED, Status.DRIFTING) or abs(search.step[-1]) > 1e-4:
        return np.nan
    information = search.sums.information
    explained = information[-1, :-1] @ np.linalg.pinv(information[:-1, :-1]) @ information[:-1, -1]
    least = 1e-10 * max(information[-1, -1], 1e-3 * forecasts.weights.sum())
    return float(search.theta[-1]) if information[-1, -1] - explained > least else np.nan


def score_table(
    outcomes: Outcomes, columns: dict[str, Array], title: str, *notes: str
) -> ResultTable:
    """The scores, with what they mean."""
    second = "rps" if outcomes.ordinal else "brier"
    hit_rate = ["hit_rate"] if outcomes.has_hit_rate else []
    index = pd.Index(
        ["log_loss", second, "concordance", *hit_rate, "calibration_slope"], name="measure"
    )
    frame = pd.DataFrame(columns, index)
    meaning = (
        "Lower is better for the log loss and the "
        + ("ranked probability score (rps). " if outcomes.ordinal else "Brier score. ")
        + "The concordance is "
        + ("Harrell's c of the mean category" if outcomes.ordinal else "Hand and Till's pairwise c")
        + ": 0.5 by chance, and at best 1. "
        + ("The hit rate is how often the likeliest alternative was chosen. " if hit_rate else "")
        + "A calibration slope below 1 means that the predictions are too extreme."
    )
    unknown = frame.drop(columns="mc_error", errors="ignore").isna().any(axis=1).tolist()
    no_pairs = "There is no concordance, as no two who were predicted together differ in outcome."
    which = "apparent " * bool(frame.iloc[-1].notna().any() and np.isnan(frame.iloc[-1, 0]))
    no_slope = (
        f"There is no {which}calibration slope, as the predictions or the outcomes do not vary, or "
        "the one separates the other."
    )
    finite = np.isfinite(frame.iloc[0, 0])
    gaps = no_pairs * unknown[2], no_slope * bool(unknown[-1] and finite)
    return ResultTable.of(frame, title, *notes, *gaps, meaning)


def on_new_data(forecasts: Forecasts) -> ResultTable:
    """See `Results.validate`."""
    outcomes, impossible, note = forecasts.outcomes, forecasts.p_observed == 0, ""
    if impossible.any():
        labels = listing(outcomes.labels[code] for code in np.unique(forecasts.y[impossible]))
        note = (
            "The log loss is infinite, and there is no calibration slope, because the fit gives "
            f"probability 0 to the outcome of "
            f"{counted(forecasts.counts[impossible].sum(), outcomes.subject)} ({labels}). Its own "
            "data lacked that outcome or were separated, or these lie far outside them."
        )
    title = f"Validation on new data: {counted(forecasts.counts.sum(), outcomes.subject)}"
    return score_table(outcomes, {"estimate": scores(forecasts)}, title, *forecasts.notes, note)
