"""Estimates of functions of the parameters: their intervals, contrasts and joint tests.

Values come with their gradients by the working parameters, as rows (m, 1 + k).
"""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.information import covariance_root
from mvglm.data.labels import find_label
from mvglm.errors import ModelError, check_option
from mvglm.inference.distributions import wald_columns
from mvglm.inference.draws import posterior_columns, ratio_columns
from mvglm.inference.freedom import Freedom
from mvglm.inference.hypotheses import Statistic
from mvglm.inference.predictor import difference, probability_intervals
from mvglm.inference.variance import Covariance

# Each kind's sign in a label, and its name.
KINDS = {
    "difference": ("-", "Differences"),
    "ratio": ("/", "Ratios"),
    "odds_ratio": ("/", "Odds ratios"),
}


class Scale(NamedTuple):
    """The range of some estimates, and the scale on which their intervals are made."""

    link: str = "identity"  # or "log" for ratios, or "logit" for levels, which have no test
    low: Any = -np.inf  # one for all, or one for each
    high: Any = np.inf

    def columns(self, values: Array, covariance: Covariance, alpha: float) -> dict[str, Array]:
        """The estimates with their standard errors, tests and intervals."""
        if covariance.draws is not None and self.link == "log":
            return ratio_columns(values[:, 1:], alpha)
        if covariance.draws is not None:
            return posterior_columns(values[:, 1:], alpha, None if self.link == "logit" else 0)
        estimate, df = values[:, 0], covariance.df_of(values[:, 1:])
        errors = np.where(np.isfinite(estimate), covariance.std_errors(values[:, 1:]), np.nan)
        if self.link == "logit":
            distances = np.maximum([estimate - self.low, self.high - estimate], 0.0)
            return probability_intervals(np.vstack([distances, errors]), alpha, df, self[1:])
        if self.link == "identity":
            found = wald_columns(estimate, errors, alpha, df)
            return found | {end: found[end].clip(self.low, self.high) for end in ("lower", "upper")}
        with np.errstate(all="ignore"):
            errors = np.where(estimate > 0, errors, np.nan)
            found = wald_columns(np.log(estimate), errors / estimate, alpha, df)
            limits = {end: np.exp(found[end]) for end in ("lower", "upper")}
        return found | limits | {"estimate": estimate, "std_err": errors}

    @np.errstate(all="ignore")
    def against_null(self, values: Array) -> Array:
        """The functions that are zero if nothing differs."""
        if self.link == "identity":
            return values
        return np.c_[np.log(values[:, 0]), values[:, 1:] / values[:, :1]]

    def of_contrast(self, kind: str, later: Array, earlier: Array) -> "Scale":
        """That of such contrasts between these rows, if they have a meaning."""
        low, high = (
            np.broadcast_to(end, np.shape(end) or max(*later, *earlier) + 1) for end in self[1:]
        )
        if kind == "difference":
            return Scale("identity", low[later] - high[earlier], high[later] - low[earlier])
        if kind == "odds_ratio" and not (self.link == "logit" and self[1:] == (0, 1)):
            raise ModelError("Only probabilities have odds. Use kind='difference' or 'ratio'.")
        if (low < 0).any():
            raise ModelError(
                "These estimates can be negative, so their ratios have no sound interval. Use "
                "kind='difference'."
            )
        return Scale("log", 0.0)


@np.errstate(all="ignore")
def contrasted(kind: str, later: Array, earlier: Array) -> Array:
    """Of two sets of values with their gradients."""
    if kind == "difference":
        return difference(later, earlier)
    logs = []
    for values in (later, earlier):
        rest = 1 - values[:, :1] if kind == "odds_ratio" else np.ones((len(values), 1))
        logs.append(np.c_[np.log(values[:, :1] / rest), values[:, 1:] / (values[:, :1] * rest)])
    log_ratio = logs[0] - logs[1]
    log_ratio = np.where(np.isfinite(log_ratio[:, :1]), difference(*logs), log_ratio)
    return np.exp(log_ratio[:, :1]) * np.c_[np.ones(len(later)), log_ratio[:, 1:]]


@np.errstate(all="ignore")
def contrasted_by_draw(kind: str, later: Array, earlier: Array) -> Array:
    """Of two sets of values with their draws."""
    if kind == "difference":
        return difference(later, earlier)
    return later / earlier * ((1 - earlier) / (1 - later) if kind == "odds_ratio" else 1.0)


def paired_rows(
    keys: pd.DataFrame, variable: str, kind: str, method: str, ref: Any
) -> tuple[pd.DataFrame, Array, Array]:
    """The contrasts' keys, and for each the two rows that differ in this variable alone."""
    check_option("method", method, ("first", "pairwise", "consecutive"))
    codes = pd.DataFrame({name: pd.factorize(keys[name])[0] for name in keys})
    levels = list(pd.unique(keys[variable]))
    if ref is not None and method != "first":
        raise ModelError(f"ref= goes with method='first', and not with {method!r}.")
    base, places = 0 if ref is None else find_label("ref", ref, levels), range(len(levels))
    pairs = {
        "first": [(base, other) for other in places if other != base],
        "pairwise": list(combinations(places, 2)),
        "consecutive": list(pairwise(places)),
    }[method]
    if codes.duplicated().any():
        raise ModelError("at= has some values twice, so their contrasts could not be told apart.")
    # The categories run fastest, and the contrasts stand where their variable did.
    order = [*(name for name in keys if name != "category"), "category"]
    others = [name for name in order if name != variable]
    rows = codes.assign(_row=codes.index, _all=0).set_index(variable)
    wanted = pd.DataFrame(pairs, columns=["_earlier", "_later"], dtype=int).rename_axis(variable)
    found = wanted.reset_index().merge(rows, left_on="_later", right_index=True)
    earlier = rows.rename_axis("_earlier").reset_index()
    found = found.merge(earlier, on=[*others, "_all", "_earlier"]).sort_values(order)
    if found.empty:
        raise ModelError(
            f"No two rows differ in {variable!r} alone, so it has no contrast. Give it two values "
            "or more, at the same values of the others."
        )
    later, earlier = found["_row_x"].to_numpy(), found["_row_y"].to_numpy()
    names = [_operand(level) for level in levels]
    labels = np.array([f"{names[b]} {KINDS[kind][0]} {names[a]}" for a, b in pairs], object)
    paired = keys.iloc[later].reset_index(drop=True)
    paired[variable] = labels[found[variable]]
    return paired, later, earlier


def _operand(level: Any) -> str:
    text = f"{level:.6g}" if isinstance(level, float) else str(level)
    return f"({text})" if " - " in text or " / " in text or text.startswith("-") else text


def joint_statistic(
    values: Array, covariance: Covariance, freedoms: Sequence[Freedom], chosen: Array
) -> Statistic:
    """Wald's, that all the chosen functions are zero.

    If a few coefficients make them all vanish, the functions span only so many directions there,
    though more at the estimates. Only those with the largest variance are tested, as by Lütkepohl
    and Burda (1997); the others would add degrees of freedom and no evidence.
    """
    values = values[chosen]
    most_df = int(min([len(values), *(freedom.of(chosen) for freedom in freedoms)]))
    errors = covariance.std_errors(values[:, 1:])
    if not (np.isfinite(values).all() and np.isfinite(errors).all()):
        return np.nan, most_df
    if not np.isfinite(matrix := covariance.for_test(values[:, 1:])).all():
        return np.nan, most_df
    root = covariance_root(matrix)
    varying = errors > 0
    spread = np.linalg.svd(values[varying, 1:] / errors[varying, None] @ root, compute_uv=False)
    df = int((spread > 1e-6 * spread.max(initial=0)).sum())
    if most_df < df:
        # A category that barely changes is far from linear in the coefficients. Let it count less.
        contrasts = [freedoms[-1].rows[chosen][key].to_numpy() for key in ("variable", "contrast")]
        df, errors = most_df, pd.Series(errors).groupby(contrasts).transform("max").to_numpy()
    standardised = values[varying] / errors[varying, None]
    left, spread, _ = np.linalg.svd(standardised[:, 1:] @ root, full_matrices=False)
    tested = left[:, :df].T @ standardised / spread[:df, None]
    statistic = float(tested[:, 0] @ tested[:, 0])
    return np.nan if covariance.misses_any(tested[:, 1:]) else statistic, df
