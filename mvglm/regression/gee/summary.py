"""The summary of a fit by GEE, and its working association as tables and in words."""

from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from mvglm.base.summary import SummaryParts, summarise
from mvglm.errors import Caution
from mvglm.inference.estimates import Estimates
from mvglm.regression.gee.association import Association
from mvglm.regression.gee.estimator import Report
from mvglm.regression.specification import RegressionSpec
from mvglm.regression.summary import about_response, model_in_words
from mvglm.report.digits import count, label, ratio
from mvglm.report.document import Grid, Part, Summary

_FEW_GROUPS = 30
_MOST_SHOWN = 12  # categories of a table of odds ratios


def local_odds_ratios(
    spec: RegressionSpec, association: Association, visits: list[Any]
) -> pd.DataFrame:
    """In the declared order of the categories, wherever the reference is."""
    order = np.argsort(spec.modelled)
    names = [label(spec.modelled_labels[i]) for i in order]
    steps = [f"{one} vs {other}" for one, other in pairwise(names)]
    local = np.diff(np.diff(association.pattern[np.ix_(order, order)], axis=0), axis=1)
    if not association.strength.ndim:
        return pd.DataFrame(np.exp(local * association.strength), steps, steps)
    pairs = _pairs_seen(association)
    values = np.vstack([np.exp(local * association.strength[pair]) for pair in pairs])
    index = [(visits[s], visits[t], step) for s, t in pairs for step in steps]
    names_of_index = ["visit", "other visit", "categories"]
    return pd.DataFrame(values, pd.MultiIndex.from_tuples(index, names=names_of_index), steps)


def _pairs_seen(association: Association) -> list[tuple[int, int]]:
    pairs = combinations(range(len(association.strength)), 2)
    return [pair for pair in pairs if np.isfinite(association.strength[pair])]


def cautions(association: Association, converged: bool) -> list[Caution]:
    """What went wrong with the association."""
    found = []
    if association.share < 1:
        message = (
            "The estimated local odds ratios give some group a working covariance that is not "
            f"positive definite, so their logarithms were divided by {1 / association.share:g}. "
            "The estimates and standard errors remain valid. association='independence' needs no "
            "such repair."
        )
        found.append(Caution("SpecificationWarning", message))
    if not converged and association.pattern.any():
        message = (
            "Estimating equations with a working association need not have a solution. Those of "
            "association='independence' are the easiest to solve."
        )
        found.append(Caution("ConvergenceWarning", message))
    return found


def gee_summary(
    estimates: Estimates[RegressionSpec],
    jackknifed: Estimates[RegressionSpec],
    name: str,
    association: Association,
    report: Report,
    found: list[Caution],
    alpha: float,
) -> Summary:
    """``name`` is that of the association."""
    spec, (least, mean, most) = estimates.spec, report.sizes
    about = about_response(spec)
    sizes = count(most) if least == most else f"{count(least)} to {count(most)}, mean {mean:,.1f}"
    about += [("Association", name), ("Responses in a group", sizes)]
    model = [
        *model_in_words(spec),
        "The slopes are population-averaged: they compare all responses at different values of "
        "a covariate, and not those of one group.",
    ]
    words, tables = _working(spec, name, association, report.visits)
    notes = [words]
    if association.is_pooled and report.has_visits:
        notes.append(
            "Too few groups share each pair of times, so the odds ratios are from one table of "
            "all pairs of responses, as without time=."
        )
    if estimates.optimum.converged and spec.terms:
        notes.append("The test of all terms and anova() use a jackknife of the groups.")
        if report.n_groups < _FEW_GROUPS:
            notes[-1] += (
                f" Prefer them to the t tests: with {report.n_groups} groups the sandwich tends "
                "to be too small."
            )
    own = SummaryParts(about, "Responses", model, tables, [], "intercepts only", notes)
    messages = [*(caution.message for caution in found), spec.dropped]
    return summarise(estimates, own, messages, alpha, jackknifed)


def _working(
    spec: RegressionSpec, name: str, association: Association, visits: list[Any]
) -> tuple[str, list[Part]]:
    """A sentence on the association, and any table of it."""
    if name == "independence":
        return "The rows are fitted as independent; the standard errors allow for the groups.", []
    if name == "time.exch":
        words = "The working odds ratios are from scores that were fitted to the categories."
        if len(spec.modelled) > _MOST_SHOWN:
            return f"{words} They are in local_odds_ratios.", []
        frame = local_odds_ratios(spec, association, visits)
        rows = [[str(step), *map(ratio, row)] for step, row in frame.iterrows()]
        return words, [Grid(["Working local odds ratios", *frame.columns], rows)]
    between = "any two adjacent categories" if spec.family.ordinal else "any two categories"
    words = f"Two responses of a group have the same working odds ratio for {between}"
    if name == "uniform":
        return f"{words}: {ratio(float(np.exp(association.strength)))}.", []
    rows = [
        [f"{label(visits[s])} and {label(visits[t])}", ratio(np.exp(association.strength[s, t]))]
        for s, t in _pairs_seen(association)
    ]
    return f"{words}, given their visits.", [Grid(["Visits", "working odds ratio"], rows)]
