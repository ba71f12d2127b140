"""What a Bayesian fit needs of a choice model's sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from mvglm.arrays import sums_by
from mvglm.base.summary import SummaryParts
from mvglm.bayes.loo import Pointwise
from mvglm.bayes.predictive import Grouped, groups_by
from mvglm.bayes.results import BayesResults
from mvglm.choice.predictor import SetPredictor, most_probable
from mvglm.choice.results import ChoiceResults
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.summary import plain_parts
from mvglm.data.table import Labels
from mvglm.errors import ModelError
from mvglm.inference.estimates import Estimates


class BayesChoiceResults(BayesResults, ChoiceResults):
    """The posterior of a choice model: `BayesResults` with `ChoiceResults`."""

    _spec: ChoiceSpec
    _estimates: Estimates[ChoiceSpec]

    def _pointwise(self) -> Pointwise:
        spec, draws, predictor = self._spec, self._estimates.draws, SetPredictor(self._estimates)
        assert draws is not None
        kernel: Any = spec.problem_at(self._estimates.optimum).kernel
        sets, encoded = spec.sets, list(spec.encoder.encode(spec.sets))
        log_p = (
            kernel.log_chosen_by_draw(draws, piece)
            for _, _, block, _ in encoded
            for _, piece in predictor.pieces_for_draws(block)
        )
        which = np.argsort(np.concatenate([places for places, *_ in encoded]))
        chosen = np.array(list(map(str, spec.alternatives)))[sets.alt[sets.starts]]
        return Pointwise(log_p, which, sets.frequencies, sets.cases[sets.number], chosen)

    def _grouped(self, estimates: Estimates[Any], by: list[str]) -> Grouped:
        predictor, market = SetPredictor(estimates), self._population(None, None, over=by)
        sets, labels = market.sets, list(market.labels)
        if self._spec.alternatives_are_ids:
            raise ModelError(
                "The alternatives are ids of a few rows each, so they make no table of counts. "
                "Use loo(), or plot_residuals()."
            )
        columns, how = {name: market.by_unit(name) for name in by}, "The groups are those of by=."
        if not by:
            best = most_probable(sets, predictor.probabilities(market))
            columns = {"most probable": Labels(best, labels, declared=True)}
            how = "The sets are grouped by their most probable alternative."
        group, titles = groups_by(columns, len(sets))
        chosen = np.eye(len(labels))[sets.alt[sets.starts]] * sets.frequencies[:, None]
        observed = sums_by(group, chosen, len(titles))
        return Grouped(predictor, market, sets.frequencies, group, observed, titles, labels, how)

    def _summary_parts(self, alpha: float) -> SummaryParts:
        return plain_parts(self._spec, self._extra_summary(alpha))
