"""What a choice fit adds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from mvglm.base.frames import (
    Elasticities,
    PosteriorMatrix,
    Prediction,
    classification,
    long_frame,
    prediction_frame,
    read_which,
)
from mvglm.base.margins import Effects, Margins, Request
from mvglm.choice import effects, odds, validation, welfare
from mvglm.choice.comparison import ChoiceComparison, test_against_logit
from mvglm.choice.lazy import predict_lazily
from mvglm.choice.marginal_utility import MarginalUtility
from mvglm.choice.predictor import (
    Market,
    SetPredictor,
    exact_where,
    fitted_market,
    fitted_markets,
    most_probable,
    read_market,
)
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.study.results import ConjointResults
from mvglm.choice.summary import choice_summary
from mvglm.choice.typical import typical_market
from mvglm.core.parts import InMemory, Parts
from mvglm.data.groups import Groups
from mvglm.data.labels import column_names
from mvglm.data.opening import is_lazy
from mvglm.data.source import FrameSource
from mvglm.errors import ModelError, check_option, issue, refuse_unknown
from mvglm.inference.averages import Population, read_settings
from mvglm.inference.capabilities import Need, require
from mvglm.inference.estimates import Estimates
from mvglm.inference.odds_ratios import Wanted
from mvglm.inference.pooling import with_rows
from mvglm.inference.predictor import (
    Intervals,
    posterior_means,
    predictions_with_intervals,
)
from mvglm.inference.quantities import PROBABILITIES, Quantity
from mvglm.report.document import Part, Summary
from mvglm.report.tables import HypothesisTest, ResultTable
from mvglm.validation.forecasts import Forecasts
from mvglm.validation.influence import Deletions
from mvglm.validation.trial import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _predictions(
    which: str, scores: Any, predictor: SetPredictor, market: Market
) -> pd.DataFrame | pd.Series:
    quantity = read_which(which, scores, market.labels.tolist())
    market.check_size()
    if which == "linear":
        values = market.wide(predictor.utilities(market), np.nan).T
    elif predictor.draws is not None and not quantity.is_linear:
        values = market.by_case(posterior_means(predictor, market, quantity))
    else:
        values = quantity.for_prediction(market.wide(predictor.probabilities(market)).T)
    name = predictor.spec.sample.alt_name
    return prediction_frame(values, which, market.sets.cases, market.labels, name, False)


class ChoiceResults(ConjointResults):
    """The fit of a choice model. It has everything in `Results` and `ConjointResults` too.

    New data are long, like those of the fit, and need no response. An alternative is removed
    by leaving out its rows, and added by adding rows. A new one has no constant, chooser
    coefficients or nest of its own, so ``like={"new": "old"}`` lends it those of another.
    """

    _spec: ChoiceSpec
    _estimates: Estimates[ChoiceSpec]
    _comparison = ChoiceComparison

    @contextmanager
    def _predictor(
        self, what: str = "Some results", moved: Market | None = None
    ) -> Iterator[SetPredictor]:
        predictor = self._for_predictions() if moved is None else self._for_effects(moved)
        yield predictor
        issue(predictor.cautions(what))

    def _for_predictions(self) -> SetPredictor:
        return SetPredictor(self._estimates)

    def _for_effects(self, market: Market) -> SetPredictor:
        """The predictor for averages over this market as its attributes move."""
        return SetPredictor(self._estimates)

    def _population(
        self, newdata: Any, like: Any, at_means: bool = False, over: Sequence[str] = ()
    ) -> Market:
        if not at_means:
            return read_market(self._spec, newdata, like, weighted=True, over=over)
        if newdata is not None or over:
            raise ModelError(
                "The means are those of all the fit's own data. Leave out newdata and over."
            )
        return typical_market(self._spec)

    @contextmanager
    def _averaging(
        self, newdata: Any, like: Any, at_means: bool = False, moving: bool = False
    ) -> Iterator[tuple[SetPredictor, Parts[Market]]]:
        """The sets to average over, wherever they are, and their predictor."""
        here = newdata is not None or at_means or self._spec.sample.in_memory
        market = self._population(newdata, like, at_means) if here else None
        with self._predictor(moved=market if moving else None) as predictor:
            yield predictor, fitted_markets(self._spec) if market is None else InMemory([market])

    @property
    def deviance(self) -> float:
        """−2·llf. It tests nothing, but deviances subtract."""
        require(self._estimates, Need.LIKELIHOOD | Need.UNWEIGHTED, "The deviance")
        return -2 * self.llf

    @property
    def df_resid(self) -> float:
        """The alternatives beyond the first in each set, less the parameters."""
        df = self._spec.sample.totals.comparisons - self.n_params
        return int(df) if df.is_integer() else df

    # Prediction

    def predict(
        self,
        newdata: Any = None,
        which: str = "prob",
        *,
        scores: Any = None,
        like: Mapping[Any, Any] | None = None,
    ) -> pd.DataFrame | pd.Series:
        """Predict for every case; NaN where an attribute is missing.

        Parameters
        ----------
        newdata : DataFrame, optional
            By default the data of the fit. A Dask DataFrame gives a lazy result.
        which : {"prob", "cumulative", "exceedance", "conditional", "mean", "linear", "class"}
            Probabilities of being chosen (or ranked first), 0 where unavailable; functions of
            them in the alternatives' order, as in `RegressionResults.predict`; the utilities;
            or the most probable alternative.
        scores : list or dict, optional
            Of the alternatives, for the mean.
        like : dict, optional
            For each new alternative, the one whose parameters it takes.

        Returns
        -------
        DataFrame or Series
            A row for each case, in sorted order, and a column for each alternative.
        """
        if newdata is None and self._estimates.imputations:
            return self._mean_prediction(which, scores=scores, like=like)
        answer = partial(_predictions, which, scores)
        lazy = not self._spec.sample.in_memory if newdata is None else is_lazy(newdata)
        if lazy and cast(Any, self.model)._takes_dask():
            return predict_lazily(SetPredictor(self._estimates), newdata, like, answer)
        market = read_market(self._spec, newdata, like)
        with self._predictor("Predictions for {}") as predictor:
            return answer(predictor, market)

    def get_prediction(
        self,
        newdata: Any = None,
        which: str = "prob",
        *,
        scores: Any = None,
        like: Mapping[Any, Any] | None = None,
    ) -> Prediction:
        """Probabilities with delta-method standard errors and intervals, by case.

        Parameters
        ----------
        newdata, scores, like
            As in `predict`.
        which : {"prob", "cumulative", "exceedance", "conditional", "mean"}

        Returns
        -------
        Prediction
            Its ``summary_frame()`` has a row for each case and alternative.
        """
        self._with_errors("get_prediction(), unlike predict(),")
        market = read_market(self._spec, newdata, like)
        market.check_size()
        outcomes, cases = market.labels.tolist(), pd.DataFrame(index=market.sets.cases)

        @cache
        def compute(quantity: Quantity) -> Intervals:
            with self._predictor("Predictions for {}") as predictor:
                return predictions_with_intervals(predictor, self._estimates, market, quantity)

        def frame(quantity: Quantity, alpha: float) -> pd.DataFrame:
            columns = {name: market.by_case(one) for name, one in compute(quantity)(alpha).items()}
            if quantity == PROBABILITIES:
                columns = exact_where(market.certain().T, columns)
            return long_frame(columns, quantity.labels(outcomes), cases)

        compute(quantity := Quantity.read(which, scores, outcomes))
        return Prediction(frame, quantity, outcomes, self._estimates.draws is not None)

    def shares(
        self, newdata: Any = None, *, like: Mapping[Any, Any] | None = None, alpha: float = 0.05
    ) -> ResultTable:
        """Market shares: the weighted mean probabilities, with intervals.

        Parameters
        ----------
        newdata, like
            As in `predict`. New data must have the model's columns of weights, if any.
        alpha : float
            One minus the level.

        Returns
        -------
        ResultTable
            A DataFrame by alternative, with ``estimate std_err lower upper``.
        """
        if newdata is None and (self._spec.sample.design or self._estimates.imputations):
            columns = self.margins(like=like).summary_frame(alpha).set_index("category")
            title, note = "Predicted shares", "As margins() gives them."
            return ResultTable.of(columns.rename_axis(self._spec.sample.alt_name), title, note)
        with self._averaging(newdata, like) as (predictor, markets):
            return effects.shares(predictor, markets, alpha)

    # Effects

    def elasticities(
        self,
        variable: str,
        kind: str = "aggregate",
        *,
        newdata: Any = None,
        like: Mapping[Any, Any] | None = None,
    ) -> Elasticities | PosteriorMatrix:
        """Own and cross elasticities, with standard errors.

        Parameters
        ----------
        variable : str
            A numeric column. It is followed through every term that uses it.
        kind : {"aggregate", "individual", "mean"}
            Of the predicted shares; the average of each set's own; or at the means.
        newdata, like
            As in `shares`.

        Returns
        -------
        Elasticities
            A DataFrame: a row for the alternative whose variable rises by 1%, and a column for
            the one whose probability responds. A chooser's variable has the one row ``"all"``.
        """
        check_option("kind", kind, effects.ELASTICITIES)
        with self._averaging(newdata, like, kind == "mean", moving=True) as (predictor, markets):
            table, cautions = effects.elasticities(predictor, markets, variable, kind)
        issue(cautions)
        return table

    def _request(
        self,
        moving: bool,
        at: Any,
        over: Any,
        which: str,
        scores: Any,
        categories: Any,
        newdata: Any,
        like: Any,
    ) -> tuple[Request, Market]:
        spec, over = self._spec, column_names("over", over)
        at_means = isinstance(at, str) and at == "mean"  # which are each alternative's own
        is_sample = newdata is None and not at_means

        def population_of(estimates: Estimates[Any]) -> Population[Market]:
            whose = estimates.imputations[0] if is_sample and estimates.imputations else estimates
            if is_sample and not whose.spec.sample.in_memory:
                quantity = Quantity.read(which, scores, whose.spec.alternatives)
                found = effects.partitioned_population(SetPredictor(whose), quantity, over, words)
                return replace(found, is_sample=True)
            fit = self if whose is self._estimates else self.model._results_of(whose)
            market = fit._population(newdata, like, at_means, over)
            quantity = Quantity.read(which, scores, market.labels.tolist())
            predictor = fit._for_effects if moving else lambda _: SetPredictor(whose)
            found = effects.population_of(whose.spec, predictor, market, quantity, over, words)
            return replace(found, is_sample=is_sample)

        words = "the sets" if not at_means else "one set, with each alternative at its means"
        population, at = population_of(self._estimates), None if at_means else at
        market = population.parts.first(Market.emptied)
        quantity = Quantity.read(which, scores, market.labels.tolist())
        settings = read_settings(spec.variables, at)
        request = Request(
            self._estimates, population, population_of, quantity, at, settings, categories
        )
        return request, market

    def margins(
        self,
        at: Any = None,
        over: str | Sequence[str] | None = None,
        which: str = "prob",
        *,
        alt: Any = None,
        scores: Any = None,
        categories: Any = None,
        newdata: Any = None,
        like: Mapping[Any, Any] | None = None,
    ) -> Margins:
        """Shares at given values of some variables, or in groups of choosers.

        Parameters
        ----------
        at, which, scores, categories
            As in `RegressionResults.margins`.
        over : str or list of str, optional
            Average within the groups of these columns, which must be constant within a set.
        alt : label, optional
            The alternative whose attributes ``at`` sets. By default it sets those of all.
        newdata, like
            Other sets to average over, as in `shares`.

        Returns
        -------
        Margins
            With ``summary_frame``, ``contrast``, ``cov`` and ``plot``.

        Examples
        --------
        >>> fit.margins(at={"price": [10, 12]}, alt="bus").contrast()  # doctest: +SKIP
        """
        options = at, over, which, scores, categories, newdata, like
        request, market = self._request(False, *options)
        return request.margins(*effects.read_whose(self._spec, market, request.settings[0], alt))

    def get_margeff(
        self,
        at: Any = "overall",
        *,
        variables: str | Sequence[str] | None = None,
        step: Mapping[str, Any] | str | None = None,
        over: str | Sequence[str] | None = None,
        which: str = "prob",
        scores: Any = None,
        categories: Any = None,
        newdata: Any = None,
        like: Mapping[Any, Any] | None = None,
    ) -> Effects:
        """The effect of each variable on each probability.

        An attribute is changed for one alternative at a time, named in the column ``changed``.

        Parameters
        ----------
        at : "overall", "mean", dict or DataFrame
            Average over the sets; take one set with each alternative's mean attributes; or as in
            `margins`.
        variables, step
            As in `RegressionResults.get_margeff`.
        over, which, scores, categories, newdata, like
            As in `margins`.

        Returns
        -------
        Effects
            Its ``summary_frame()`` has a row for each variable, contrast, alternative that
            changes, and one that responds.
        """
        names, steps = column_names("variables", variables), self._spec.read_amounts("step", step)
        options = at, over, which, scores, categories, newdata, like
        request, spec = self._request(True, *options)[0], with_rows(self._estimates).spec
        return request.effects(*effects.moved_targets(spec, request.population.parts, names, steps))

    def odds_ratios(
        self,
        category: Any = None,
        versus: Any = None,
        *,
        units: Mapping[str, Any] | str | None = None,
        between: Sequence[Mapping[str, Any]] | None = None,
        method: str = "wald",
        alpha: float = 0.05,
        progress: bool = True,
    ) -> ResultTable:
        """Odds ratios with intervals, for a conditional or rank-ordered logit.

        Parameters
        ----------
        category, versus : label, optional
            The odds of ``category`` against ``versus``; by default of each alternative, and
            for the chooser's terms against the reference.
        units, between, method, alpha, progress
            As in `RegressionResults.odds_ratios`. An attribute changes for ``category`` alone.

        Returns
        -------
        ResultTable
            With the columns of `RegressionResults.odds_ratios`.
        """
        wanted = Wanted(category, versus, units, between, method, alpha, progress)
        return odds.odds_ratios(self._estimates, wanted)

    def wtp(
        self, numerator: str | Sequence[str], cost: str, *, units: float = 1.0, alpha: float = 0.05
    ) -> ResultTable:
        """Willingness to pay for one more unit: its marginal utility over minus that of the cost.

        With one term for each, this is −β_numerator / β_cost. Otherwise a variable is followed
        through its interactions, transforms and the offset, and its marginal utility is averaged
        over the sets of the fit.

        Parameters
        ----------
        numerator : str or list of str
            Variables, or labels of `params` such as that of a level.
        cost : str
            The variable of the cost, or the label of its coefficient.
        units : float
            The change to price. For the value of an hour saved, with time in minutes, −60.
        alpha : float
            One minus the level.

        Returns
        -------
        ResultTable
            A DataFrame by numerator, with ``estimate std_err lower upper``.
        """
        numerators = column_names("numerator", numerator)
        above, below = welfare.mean_utilities(self._estimates, numerators, cost)
        table = welfare.willingness_to_pay(self._estimates, above, below, units, alpha)
        table.notes = [*table.notes, *self._wtp_notes([*above, below])]
        return table

    def _wtp_notes(self, utilities: list[MarginalUtility]) -> list[str]:
        """What a model adds to a table of ratios of these."""
        return []

    def _check_cost(self, cost: MarginalUtility) -> None:
        """Refuse a marginal utility of money by which a model's surplus cannot be divided."""

    def consumer_surplus(
        self,
        newdata: Any,
        cost: str,
        *,
        before: Any = None,
        like: Mapping[Any, Any] | None = None,
        alpha: float = 0.05,
    ) -> ResultTable:
        """The mean change in consumer surplus, when the same cases face other sets.

        Parameters
        ----------
        newdata : DataFrame
            The sets after the change.
        cost : str
            As in `wtp`. It must enter linearly, and may interact with the chooser's variables.
        before : DataFrame, optional
            The sets before it; by default those of the fit.
        like : dict, optional
            As in `predict`.
        alpha : float
            One minus the level.

        Returns
        -------
        ResultTable
            One row with ``estimate std_err lower upper``, for one choice, in units of the cost.
        """
        markets = self._population(before, like), read_market(self._spec, newdata, like)
        money = welfare.cost_by_set(self._spec, cost, *markets)
        self._check_cost(money)
        with self._predictor() as predictor:
            return welfare.surplus_change(predictor, *markets, money, alpha)

    # Tests

    def test_against_logit(self) -> HypothesisTest:
        """The test of the conditional logit within a GEV or mixed logit model.

        Returns
        -------
        HypothesisTest
            The likelihood-ratio test; with clusters or sampling weights, a Wald or score test,
            which a mixed logit does not have.
        """
        return test_against_logit(self._for_tests("test_against_logit()"))

    # Row by row

    def _on_all_rows(self, values: Any, name: str) -> pd.Series:
        table, source = self._spec.sets.table, cast(FrameSource, self._spec.sample.source)
        return pd.Series(table.scattered(values), source.index, name=name)

    def simulate(self, rng: Any = None) -> pd.Series:
        """Draw new responses for the sets of the fit.

        Parameters
        ----------
        rng : int or Generator, optional

        Returns
        -------
        Series
            With the data's index: 1 for a chosen row, or ranks, or with ``freq_weights`` how
            many chose the row. NaN in sets that were dropped.
        """
        self._spec.sample.local_sets("simulate()")
        rng = np.random.default_rng(rng)
        drawn = self._spec.draw(self._estimates.for_simulation(rng).optimum, rng)
        series = self._on_all_rows(drawn, self._spec.response_name)
        return series if series.hasnans else series.astype(np.int64)

    def residuals(self) -> pd.Series:
        """The response residuals: 1 for a row chosen or ranked first, less its probability.

        Returns
        -------
        Series
            With the data's index; NaN in sets that were dropped.
        """
        with self._predictor() as predictor:
            values = -predictor.probabilities(fitted_market(self._spec, "residuals()"))
        values[self._spec.sets.starts] += 1
        return self._on_all_rows(values, "response")

    def pred_table(self) -> ResultTable:
        """The classification table.

        Returns
        -------
        ResultTable
            Counts of sets, by the chosen alternative (rows) and the most probable (columns).
        """
        market, size = fitted_market(self._spec, "pred_table()"), len(self._spec.labels)
        sets = market.sets
        with self._predictor() as predictor:
            p = predictor.probabilities(market)
        cells = np.ravel_multi_index((sets.alt[sets.starts], most_probable(sets, p)), (size, size))
        counts = np.bincount(cells, sets.weights, size * size)
        return classification(counts.reshape(size, size), market.labels)

    def _forecasts(self, newdata: Any, options: dict[str, Any]) -> Forecasts:
        refuse_unknown("A choice model's validation", options, ["like"])
        with self._predictor("Predictions for {}") as predictor:
            return validation.forecasts(predictor, newdata, options.get("like"))

    def _trial(self, groups: Groups | None) -> Trial:
        return validation.trial(self._spec, groups)

    def _deletions(self, by: str | None) -> Deletions:
        check_option("by", by or "set", ["set"])
        return validation.deletions(self._estimates)

    # Showing

    def _extra_summary(self, alpha: float) -> list[Part]:
        """Tables that a model adds below its coefficients."""
        return []

    def summary(self, alpha: float = 0.05) -> Summary:
        return choice_summary(self._estimates, self._extra_summary(alpha), self._cautions, alpha)

    def plot_probabilities(
        self,
        x: str,
        by: str | None = None,
        *,
        alt: Any = None,
        categories: Any = None,
        scale: str = "linear",
        alpha: float | None = 0.05,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure:
        """Plot the probabilities against a variable, with the others at their means.

        Parameters
        ----------
        x : str
            The variable on the horizontal axis.
        by : str, optional
            A panel for each level of this variable, or for three of its values.
        alt : label, optional
            Change the attribute of this alternative, and show how all respond. By default each
            curve is an alternative's probability against its own attribute.
        categories : label or list of labels, optional
            Draw only these alternatives.
        scale : {"linear", "logit"}
        alpha : float or None
            One minus the level of the bands; None for no bands.
        ax : Axes or list of Axes, optional
            Where to draw, one for each panel.

        Returns
        -------
        Figure
            A curve for each alternative.
        """
        from mvglm.choice import plots

        with self._predictor() as predictor:
            return plots.plot_probabilities(predictor, x, by, alt, categories, scale, alpha, ax)

    def plot_residuals(self, *, ax: Axes | None = None) -> Figure:
        """Plot observed less predicted shares, in groups of similar predicted probability.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Figure
            A point and a 95% interval for each alternative and group.
        """
        from mvglm.choice import plots

        with self._predictor() as predictor:
            return plots.plot_residuals(predictor, ax)
