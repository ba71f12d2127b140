"""The last steps of a conjoint study, for any choice fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mvglm.base.margins import Margins, Request
from mvglm.base.results import Results
from mvglm.choice import effects
from mvglm.choice.predictor import SetPredictor
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.study import simulator
from mvglm.choice.study.attributes import design_levels
from mvglm.choice.study.part_worths import PartWorths, Segment
from mvglm.core.parts import InMemory
from mvglm.data.labels import column_names
from mvglm.errors import ModelError, listing
from mvglm.inference.averages import read_settings
from mvglm.inference.estimates import Estimates
from mvglm.inference.quantities import PROBABILITIES
from mvglm.report.tables import ResultTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ConjointResults(Results):
    """Part-worths and the market simulator. Every `ChoiceResults` has them."""

    _spec: ChoiceSpec
    _estimates: Estimates[ChoiceSpec]

    def _segments(self) -> list[Segment]:
        return [Segment("", self._estimates)]

    def _part_worths(self, levels: Mapping[str, Any] | None) -> PartWorths:
        return PartWorths(self._estimates, self._segments(), levels)

    def part_worths(
        self, levels: Mapping[str, Any] | None = None, *, alpha: float = 0.05
    ) -> ResultTable:
        """The utility of each level of each attribute, against the attribute's reference level.

        An attribute is followed through its transforms, and averaged over what it interacts with.
        Columns that are the dummies or the effects coding of one factor count as one attribute.

        Parameters
        ----------
        levels : dict, optional
            Other values for some attributes, such as ``{"price": [10, 20]}``. By default a number
            has those of the data if they are at most 12, and otherwise five over its range.
        alpha : float
            One minus the level of the intervals.

        Returns
        -------
        ResultTable
            A DataFrame by any latent class, attribute and level, with ``estimate std_err lower
            upper``. A reference level has 0.
        """
        return self._part_worths(levels).table(alpha)

    def importance(
        self, levels: Mapping[str, Any] | None = None, *, alpha: float = 0.05
    ) -> ResultTable:
        """The range of each attribute's part-worths, as a share of the sum of those ranges.

        Where tastes differ it is the mean of people's own, since opposite tastes would cancel in
        the mean part-worths.

        Parameters
        ----------
        levels, alpha
            As in `part_worths`.

        Returns
        -------
        ResultTable
            A DataFrame by attribute, with ``estimate std_err lower upper``. Latent classes have
            rows each, and then ``"all"``.
        """
        return self._part_worths(levels).importance(alpha)

    def plot_part_worths(
        self,
        levels: Mapping[str, Any] | None = None,
        *,
        alpha: float = 0.05,
        ax: Sequence[Axes] | None = None,
    ) -> Figure:
        """Plot the part-worths, with a panel for each attribute.

        Parameters
        ----------
        levels, alpha
            As in `part_worths`.
        ax : list of Axes, optional
            One for each attribute.

        Returns
        -------
        Figure
        """
        from mvglm.choice.study import plots

        intervals = self._estimates.covariance.intervals(alpha)
        return plots.plot_part_worths(self.part_worths(levels, alpha=alpha), intervals, ax)

    def plot_importance(
        self,
        levels: Mapping[str, Any] | None = None,
        *,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the importance of the attributes, as bars.

        Parameters
        ----------
        levels, alpha
            As in `part_worths`.
        ax : Axes, optional

        Returns
        -------
        Figure
        """
        from mvglm.choice.study import plots

        intervals = self._estimates.covariance.intervals(alpha)
        return plots.plot_importance(self.importance(levels, alpha=alpha), intervals, ax)

    def market_shares(
        self,
        products: Any,
        at: Any = None,
        over: str | Sequence[str] | None = None,
        *,
        alt: Any = None,
        opt_out: bool = True,
        choosers: Any = None,
        categories: Any = None,
        like: Mapping[Any, Any] | None = None,
    ) -> Margins:
        """Simulate a market: the shares of a few products that everyone is offered.

        Parameters
        ----------
        products : DataFrame, or dict of DataFrames
            A row of attributes for each, named by the index or by a column ``"product"``. In a
            model with labels, the column of ``alt`` says whose constant each has. A dict holds
            several scenarios, whose difference is ``.contrast("scenario")``.
        at : dict, optional
            Values to give some variables, as in `ChoiceResults.margins`. With
            ``at={"price": [...]}`` and ``alt``, ``.plot()`` is a curve of share against price.
        over : str or list of str, optional
            Give the shares within the groups of these columns of the choosers.
        alt : label, optional
            The product whose attributes ``at`` sets. By default it sets those of all.
        opt_out : bool
            Whether the model's opt-out, if it has one, is offered too.
        choosers : DataFrame, optional
            The people to average over, if the model has variables that describe them and the
            products do not set those. By default those of the fit.
        categories : label or list of labels, optional
            Give only these products' shares.
        like : dict, optional
            As in `ChoiceResults.predict`.

        Returns
        -------
        Margins
            With ``summary_frame``, ``contrast``, ``cov`` and ``plot``. The products are its
            ``category``.

        Examples
        --------
        >>> fit.market_shares({"today": rivals, "launch": with_ours}).contrast()  # doctest: +SKIP
        """
        spec, over = self._spec, column_names("over", over)
        scenarios = simulator.read_scenarios(spec, products, opt_out)
        people, weights = simulator.read_choosers(spec, scenarios, choosers, over)
        markets = simulator.markets(spec, scenarios, people, weights, like)
        by = over if None in scenarios else [simulator.SCENARIO, *over]
        predictor = SetPredictor(self._estimates)
        population = effects.population_of(
            spec, lambda _: predictor, markets[0], PROBABILITIES, by, "the choosers"
        )
        population = replace(population, parts=InMemory(markets))
        settings = read_settings(spec.variables, at)
        request = Request(
            self._estimates,
            population,
            lambda _: population,
            PROBABILITIES,
            at,
            settings,
            categories,
        )
        whose, set_for = effects.read_whose(spec, markets[0], settings[0], alt)
        found = request.margins(whose)
        averaged = [name for name in people if name not in [*over, *settings[0]]]
        notes = [set_for]
        if averaged:
            notes.append(f"Averaged over the choosers' {listing(averaged, quote=False)}.")
        if any(len(one) < len(population.labels) for one in scenarios.values()):
            notes.append("A product that a scenario lacks has a share of 0 there.")
        return replace(
            found,
            _title="Market shares",
            _notes=tuple(filter(None, notes)),
            _groups=over,
            _reaches={},
            _outcome=replace(found._outcome, name="Product", ordered=False, axis_label="Share"),
        )

    def _learn_for_storage(self) -> None:
        super()._learn_for_storage()
        with suppress(ModelError):  # a fit that was opened without its rows may lack them
            design_levels(self._spec)
