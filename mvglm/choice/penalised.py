"""The conditional logit's penalised fit.

A chooser's column gets a slope for every alternative, as in a nominal model, so that ``ref``
changes no probability.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from mvglm.arrays import Array, log_sum_exp
from mvglm.base.summary import SummaryParts
from mvglm.choice.kernel import SetBlock
from mvglm.choice.logit import LogitKernel
from mvglm.choice.results import ChoiceResults
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.summary import plain_parts
from mvglm.core.parts import Parts
from mvglm.data.groups import Groups
from mvglm.inference.estimates import Estimates
from mvglm.penalised.loss import Fitted, Loss, Units, subjects_of
from mvglm.penalised.results import PenalisedResults


class PenalisedChoiceResults(PenalisedResults, ChoiceResults):
    """The penalised fit of a `ConditionalLogit`: `PenalisedResults` with `ChoiceResults`."""

    _spec: ChoiceSpec
    _estimates: Estimates[ChoiceSpec]

    def _summary_parts(self, alpha: float) -> SummaryParts:
        return plain_parts(self._spec)


class ChoiceLoss(Loss):
    """θ = change @ c."""

    def __init__(self, spec: ChoiceSpec, groups: Groups | None) -> None:
        spec.sample.local_sets("fit_regularized()")
        parts: Parts[Any] = spec.problem.blocks if groups is None else spec.clustered_blocks(groups)
        self.blocks: list[SetBlock] = parts.collect(lambda block: block)
        weights, counts, chosen = (
            np.concatenate(list(map(of, self.blocks)))
            for of in (lambda b: b.weights, subjects_of, lambda b: b.alt[0])
        )
        clusters = groups and np.concatenate([np.asarray(b.clusters) for b in self.blocks])
        self.units, self.ends = (
            Units(weights, counts, chosen, clusters),
            np.cumsum([*map(len, self.blocks)])[:-1],
        )
        self._set_coefficients(spec)

    def _set_coefficients(self, spec: ChoiceSpec) -> None:
        columns, sets = spec.encoder.columns, spec.sets
        at = len(columns.constants)
        changes, spreads, groups = [sparse.eye_array(at)], [np.full(at, np.inf)], [np.arange(at)]
        for part in columns.parts:
            rows = sets.starts if part.option == "chooser" else np.arange(len(sets.alt))
            x, weights = (
                part.design.matrix(sets.table.take(rows))[1:],
                sets.weights[sets.set_of_row[rows]],
            )
            sd = np.sqrt(np.average((x - np.average(x, 1, weights)[:, None]) ** 2, 1, weights))
            own = np.eye(1 if part.owners is None else len(part.owners))
            if part.option == "chooser":
                own = np.c_[own, -np.ones(len(own))]
            sd = np.where(sd > 0, sd, 1.0)
            changes.append(sparse.kron(sparse.diags_array(1 / sd), own))
            spreads.append(np.repeat(sd, own.shape[1]))
            groups.append(np.repeat(at + np.arange(len(sd)), own.shape[1]))
            at += len(sd)
        self.change = sparse.csr_array(sparse.block_diag(changes))
        self.spreads, self.groups = np.concatenate(spreads), np.concatenate(groups)
        self.start, self.is_common = np.zeros(len(self.groups)), np.zeros(len(self.groups), bool)

    def theta(self, c: Array) -> Array:
        return self.change @ c

    def at(self, weights: Array, c: Array) -> Fitted:
        return _Fitted(self, weights, c)


class _Fitted(Fitted):
    def __init__(self, loss: ChoiceLoss, weights: Array, c: Array) -> None:
        theta = loss.theta(c)
        utilities = (LogitKernel(n_columns=len(theta)).utilities(theta, b) for b in loss.blocks)
        logs = [values - log_sum_exp(values) for values in utilities]
        super().__init__(np.concatenate([one[0] for one in logs]), weights)
        self.change = loss.change
        self.parts = list(
            zip(
                (b.x for b in loss.blocks),
                map(np.exp, logs),
                np.split(weights, loss.ends),
                strict=True,
            )
        )

    def gradient(self) -> Array:
        # The columns are measured from the chosen alternative's.
        return sum(np.tensordot(x, p * w, 2) for x, p, w in self.parts) @ self.change

    def curvature(self, free: Array) -> tuple[Callable[[Array], Array], Array]:
        def times(v: Array) -> Array:
            theta, total = self.change @ v, np.zeros(self.change.shape[0])
            for x, p, w in self.parts:
                moved = np.tensordot(theta, x, 1)
                total += np.tensordot(x, (moved - (p * moved).sum(axis=0)) * p * w, 2)
            return total @ self.change

        variances = sum(
            np.einsum("ksn,ksn,sn->k", x, x, p * w) - np.einsum("ksn,sn->kn", x, p) ** 2 @ w
            for x, p, w in self.parts
        )
        return times, variances @ self.change**2
