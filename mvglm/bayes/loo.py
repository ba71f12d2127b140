"""Leaving out one subject at a time, by Pareto-smoothed importance sampling.

See Vehtari, Gelman and Gabry (2017).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mvglm.arrays import Array, log_sum_exp
from mvglm.data.screening import whole_numbers
from mvglm.errors import Caution, DataError, ModelError, counted, listing
from mvglm.inference.comparison import different_rows
from mvglm.inference.specification import Specification
from mvglm.limits import MAX_DRAWN_VALUES
from mvglm.report.digits import number
from mvglm.report.document import Facts, Printable, Summary, paragraphs
from mvglm.report.tables import ResultTable

_HIGHEST_K = 0.7


class Pointwise(NamedTuple):
    """The observations of a fit, in an order that does not depend on the model."""

    log_p: Iterable[Array]  # (a few, D), for the distinct observations in turn
    which: Array  # of those, each observation is
    subjects: Array  # how many it stands for
    labels: pd.Index  # of its row or case
    responses: Array  # as text

    def by_subject(self, draws: int) -> Array:
        """The log-probabilities, (subjects, D)."""
        subjects = whole_numbers(self.subjects, "A log-likelihood for each subject")
        if subjects.sum() * draws > MAX_DRAWN_VALUES:
            raise ModelError(
                f"{subjects.sum():,} subjects by {draws:,} draws pass the limit of "
                f"{MAX_DRAWN_VALUES:,} for their product. Use loo(), which has no such limit."
            )
        return np.vstack(list(self.log_p))[np.repeat(self.which, subjects)]


@dataclass(frozen=True, repr=False)
class Loo(Printable):
    """How well a Bayesian fit predicts a subject whom it has not seen.

    Attributes
    ----------
    elpd : float
        The expected log predictive density, summed over the subjects. Higher is better.
    std_err : float
    p_loo : float
        The effective number of parameters.
    pointwise : DataFrame
        For each row or case and response: ``subjects``, and for one of them ``elpd`` and
        ``pareto_k``. Above 0.7, that marks an estimate that cannot be trusted.
    """

    elpd: float
    std_err: float
    p_loo: float
    pointwise: pd.DataFrame

    @classmethod
    def _of(cls, observations: Pointwise, draws: int, effective: float) -> Self:
        pieces = [_smoothed(log_p, min(effective / draws, 1.0)) for log_p in observations.log_p]
        elpd, fitted, pareto_k = np.hstack(pieces)[:, observations.which]
        subjects = whole_numbers(observations.subjects, "Leaving out one subject")
        columns = {"response": observations.responses, "subjects": subjects, "elpd": elpd}
        pointwise = pd.DataFrame(columns | {"pareto_k": pareto_k}, observations.labels)
        return cls(*_total(elpd, subjects), float(subjects @ (fitted - elpd)), pointwise)

    @property
    def _cautions(self) -> list[Caution]:
        doubtful = self.pointwise[self.pointwise["pareto_k"] > _HIGHEST_K]
        if doubtful.empty:
            return []
        message = (
            f"elpd is probably too high for {counted(doubtful['subjects'].sum(), 'subject')} "
            f"(Pareto k over {_HIGHEST_K}, in {listing(doubtful.index.unique())}): each moves the "
            "posterior too much to be left out by reweighting. A subject who is alone in a cell "
            "does that. Merge rare levels, or give a narrower prior_sd=."
        )
        return [Caution("SpecificationWarning", message)]

    def _document(self) -> Summary:
        left = [("elpd", number(self.elpd, 2)), ("Std. error", number(self.std_err, 2))]
        right = [
            ("Effective parameters", number(self.p_loo, 2)),
            ("Highest Pareto k", number(self.pointwise["pareto_k"].max(), 2)),
        ]
        note = "elpd sums each subject's log probability, as predicted from all the others."
        notes = paragraphs(note, *(caution.message for caution in self._cautions))
        return Summary("Leave-one-out cross-validation", [Facts(left, right), *notes])


@np.errstate(all="ignore")
def _smoothed(log_p: Array, efficiency: float) -> Array:
    """Each observation's log density without it and with it, and its Pareto k: (3, m)."""
    from arviz_stats.base import array_stats

    out = np.array([log_p[:, 0], log_p[:, 0], np.full(len(log_p), -np.inf)])
    varies = np.ptp(log_p, axis=1) > 1e-9  # a set of one alternative does not
    if len(log_p := log_p[varies]):
        weights, out[2, varies] = array_stats.psislw(log_p, efficiency)
        out[0, varies] = log_sum_exp(weights + log_p, 1) - log_sum_exp(weights, 1)
        out[1, varies] = log_sum_exp(log_p, 1) - np.log(log_p.shape[1])
    return out


def _total(values: Array, subjects: Array) -> tuple[float, float]:
    """Over the subjects, with its standard error."""
    n, total = subjects.sum(), float(subjects @ values)
    return total, float(np.sqrt(subjects @ (values - total / n) ** 2 * n / max(n - 1, 1)))


def loo_table(
    each: Sequence[Loo], specs: Sequence[Specification], names: Sequence[str]
) -> ResultTable:
    """A row for each fit, with its difference from the best."""
    first, best = each[0].pointwise, max(each, key=lambda one: one.elpd).pointwise
    observed = ["response", "subjects"]
    if not all(one.pointwise[observed].equals(first[observed]) for one in each):
        if len({spec.nobs for spec in specs}) > 1:
            raise different_rows(specs)
        raise DataError(
            "The fits are compared subject by subject, and their rows or responses differ. Fit "
            "them all on the same frame."
        )
    gaps = (one.pointwise["elpd"].to_numpy() - best["elpd"].to_numpy() for one in each)
    rows = [
        (one.elpd, one.std_err, one.p_loo, *_total(gap, first["subjects"].to_numpy()))
        for one, gap in zip(each, gaps, strict=True)
    ]
    columns = ["elpd", "std_err", "p_loo", "elpd_diff", "diff_std_err"]
    return ResultTable.of(
        pd.DataFrame(rows, pd.Index(names, name="model"), columns),
        f"Models of {specs[0].response_name}, by leave-one-out cross-validation",
        "A higher elpd predicts better. elpd_diff is against the best; one that is under 4, or "
        "under twice its standard error, does not tell the models apart.",
        *(
            f"{name}: {c.message}"
            for name, one in zip(names, each, strict=True)
            for c in one._cautions
        ),
    )
