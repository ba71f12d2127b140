"""The summary of a penalised fit."""

from __future__ import annotations

import textwrap

import numpy as np

from mvglm.base.summary import SummaryParts, by_section
from mvglm.errors import Caution
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification
from mvglm.inference.standardized import column_spreads
from mvglm.penalised.path import Shape
from mvglm.penalised.tuning import Tuned
from mvglm.report.digits import count, number
from mvglm.report.document import Facts, Summary, paragraphs

_MOST_SHOWN = 60


def penalised_summary(
    estimates: Estimates[Specification],
    tuned: Tuned,
    shape: Shape,
    own: SummaryParts,
    cautions: list[Caution],
) -> Summary:
    """It lists the slopes that are not zero, or the largest of many."""
    spec, values = estimates.spec, tuned.thetas[tuned.chosen]
    names, spreads = spec.parameters.names, column_spreads(spec)
    is_slope = np.array([name.term is not None for name in names])
    per_sd = values * [spreads[name.column] if name.term else np.nan for name in names]
    kept = np.flatnonzero(is_slope & (values != 0))
    shown = {*np.flatnonzero(~is_slope), *kept[np.argsort(-np.abs(per_sd[kept]))[:_MOST_SHOWN]]}
    cells = [
        [number(value), number(per_sd[at]) if is_slope[at] else ""] if at in shown else []
        for at, value in enumerate(values)
    ]
    left = [*own.about, ("Penalty", _kind(shape)), ("alpha", f"{tuned.alphas[tuned.chosen]:.4g}")]
    if shape.parallel_wt is not None:
        left.append(("parallel_wt", f"{shape.parallel_wt:g}"))
    right = [
        (own.unit, count(spec.nobs)),
        ("Slopes not zero", f"{len(kept):,} of {is_slope.sum():,}"),
        ("Log loss, as fitted", number(-tuned.llf / spec.nobs / spec.mean_weight)),
    ]
    if len(tuned.fold_weights):
        right.append(("Log loss, held out", number(tuned.cv[0][tuned.chosen])))
    hidden = ""
    if len(kept) > _MOST_SHOWN:
        hidden = f"The {_MOST_SHOWN} largest slopes are listed; params has all."
    elif len(kept) < is_slope.sum():
        hidden = "Slopes of zero are not listed."
    return Summary(
        f"{spec.title}: penalised{'' if tuned.converged else ', NOT CONVERGED'}",
        [
            Facts(left, right),
            *paragraphs(f"Formula: {textwrap.shorten(spec.description, 300)}"),
            *paragraphs(*spec.data_in_words, *own.model),
            by_section(spec, ["", "coef", "per sd"], cells),
            *paragraphs(
                *(caution.message for caution in cautions),
                _choice(tuned, **estimates.learnt["tuning"]),
                f"{hidden} The estimates are shrunk, and have no standard errors or tests.".strip(),
                *own.notes,
            ),
        ],
    )


def _kind(shape: Shape) -> str:
    kind = {0.0: "ridge", 1.0: "lasso"}.get(shape.L1_wt, f"elastic net ({shape.L1_wt:g})")
    kind = f"grouped {kind}" if shape.grouped and shape.L1_wt else kind
    return kind if shape.standardize else f"{kind}, own units"


def _choice(tuned: Tuned, rule: str, groups: str | None) -> str:
    if not (folds := len(tuned.fold_weights)) or np.isinf(tuned.held_out):
        return ""
    within = {"near": "0.25, in its sum,", "1se": "a standard error"}.get(rule)
    what = f"is the largest within {within} of the least" if within else "has the least"
    whole = f", which keep the groups of {groups.strip('<>')} whole" if groups else ""
    edge = " It is the smallest that was tried." if tuned.chosen == len(tuned.alphas) - 1 else ""
    if tuned.ends_in_crossing:
        edge = " At smaller ones the cumulative curves cross."
    return (
        f"alpha {what} held-out log loss in {folds} folds{whole}.{edge} Having been chosen for it, "
        "that loss is a little too low."
    )
