"""Averaged predictions and marginal effects, with their contrasts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mvglm.arrays import Array
from mvglm.base.frames import settings_in_words
from mvglm.base.functions import Functions
from mvglm.data.labels import find_labels
from mvglm.errors import ModelError, check_option, issue, listing
from mvglm.inference.averages import Averages, Population, Setting, where_in_words
from mvglm.inference.contrasts import KINDS, Scale, contrasted, contrasted_by_draw, paired_rows
from mvglm.inference.effects import Target
from mvglm.inference.estimates import Estimates
from mvglm.inference.freedom import Freedom, Reach, Reaches
from mvglm.inference.quantities import Outcome, Quantity
from mvglm.inference.sampled_averages import with_covariance
from mvglm.inference.specification import Specification
from mvglm.inference.variance import Covariance

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SAMPLED_NOTE = "The standard errors allow for their being a sample."
_GROUPS_NOTE = (
    "The groups of {} also differ in their other variables{}. For the "
    "effect of a variable alone, give it in at=."
)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Margins(Functions):
    """Predictions averaged over a population, or contrasts of them.

    It has everything in `Functions` too, and holds no row of the data.
    """

    _outcome: Outcome
    _reaches: Mapping[str, Reach]  # of the columns that can be contrasted
    _groups: list[str]  # the columns of over=

    def contrast(
        self,
        variable: str | None = None,
        kind: str = "difference",
        method: str = "first",
        *,
        ref: Any = None,
    ) -> Margins:
        """Compare the values of one column, at each value of the others.

        Parameters
        ----------
        variable : str, optional
            A variable of ``at`` or ``over``, or ``"category"``. If there is just one, that.
        kind : {"difference", "ratio", "odds_ratio"}
        method : {"first", "pairwise", "consecutive"}
            Each value against the first, against each earlier one, or against the one before.
        ref : optional
            The value to take in the place of the first.

        Returns
        -------
        Margins
            So a second call gives a second difference.
        """
        check_option("kind", kind, KINDS)
        if variable is None:
            varying = [n for n in self._keys if n != "category" and self._keys[n].nunique() > 1]
            if len(varying) != 1:
                choice = f"one of {listing(varying)}" if varying else "one that at= or over= varied"
                raise ModelError(f"Give contrast() the variable to compare: {choice}.")
            [variable] = varying
        name = self._key(variable, "variable")
        keys, later, earlier = paired_rows(self._keys, name, kind, method, ref)
        scale, pair = self._scale.of_contrast(kind, later, earlier), self._values[[later, earlier]]
        freedoms = [freedom.take(later) for freedom in self._freedoms]
        if name in self._reaches:
            independent = self._keys[name].nunique() - 1
            freedoms.append(Freedom(self._reaches[name].rows(keys, name, name, independent)))
        fixed = "" if _SAMPLED_NOTE in self._notes else ", which are taken as fixed"
        notes = [_GROUPS_NOTE.format(name, fixed)] if name in self._groups else []
        label = KINDS[kind][1].removesuffix("s")
        is_first, is_drawn = self._scale.link == "logit", self._covariance.draws is not None
        return replace(
            self,
            _keys=keys,
            _values=(contrasted_by_draw if is_drawn else contrasted)(kind, *pair),
            _scale=scale,
            _title=f"{KINDS[kind][1]} by {name} in the {self._title[0].lower()}{self._title[1:]}",
            _notes=(*self._notes, *notes),
            _tested=self._equality(pair, name) if is_first and not is_drawn else None,
            _freedoms=tuple(freedoms),
            _outcome=replace(self._outcome, axis_label=self._axis_label(label, is_first)),
        )

    def _equality(self, pair: Array, name: str) -> Array:
        """Equal probabilities are one hypothesis, whatever the kind. Logits are most normal."""
        logits = Scale("log").against_null(contrasted("odds_ratio", *pair))
        has_logits = self._scale[1:] == (0, 1) and name != "category" and np.isfinite(logits).all()
        return logits if has_logits else contrasted("difference", *pair)

    def _axis_label(self, kind: str, is_first: bool) -> str:
        before = self._outcome.axis_label.lower()
        if kind == "Odds ratio":
            return kind
        return f"{kind} {'in' if kind == 'Difference' and is_first else 'of'} {before}"

    def _view(self) -> dict[str, Any]:
        keys = self._keys
        others = [name for name in keys if name != "category"]
        # A single category, such as the mean, needs no section of its own.
        stub = others.pop() if others and keys["category"].nunique() == 1 else "category"
        if stub != "category" and self._outcome.quantity.which != "mean":
            others.append("category")
        return {"stub": stub} | ({"group": settings_in_words(keys, others)} if others else {})

    def plot(
        self,
        x: str | None = None,
        *,
        scale: str = "linear",
        alpha: float | None = 0.05,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure:
        """Plot the estimates with their intervals: curves for a number, points otherwise.

        Each category has a colour, and each value of the other variables a panel. With one
        category, the first of those variables has the colours instead.

        Parameters
        ----------
        x : str, optional
            The column on the horizontal axis; by default the one with the most values.
        scale : {"linear", "logit"}
            For probabilities. Ratios are always on a logarithmic axis.
        alpha : float or None
            One minus the level of the intervals; None for none.
        ax : Axes or list of Axes, optional
            One for each panel. A single one takes them all, in different styles.

        Returns
        -------
        Figure
        """
        from mvglm.base.plots import margins

        frame, x = self.summary_frame(alpha or 0.05), None if x is None else self._key(x, "x")
        picture = margins.Picture(frame, list(self._keys), self._outcome, self._scale.link)
        return picture.draw(
            x, scale, None if self._covariance.is_absent else alpha, self._notes, ax
        )


class Effects(Margins):
    """Marginal effects, with standard errors. It has everything in `Margins` too.

    Its ``summary_frame()`` begins with ``variable contrast category``, and then has any values
    that were set or grouped by.
    """

    def _view(self) -> dict[str, Any]:
        keys = self._keys
        heading, given = keys["variable"] + ": " + keys["contrast"], list(keys.columns[3:])
        if given[:1] == ["changed"]:  # in a choice model: whose attribute it is
            heading += [f", for {whose}" for whose in keys[given.pop(0)]]
        if given:
            heading += [f", at {setting}" for setting in settings_in_words(keys, given)]
        return {"stub": "category", "group": heading}


@dataclass(frozen=True)
class Request:
    """The options that `margins` and `get_margeff` share, for any model."""

    estimates: Estimates[Specification]
    population: Population[Any]
    population_of: Callable[[Estimates[Any]], Population[Any]]  # for each imputation
    quantity: Quantity
    at: Any
    settings: list[Setting]
    categories: Any

    def margins(self, whose: Mapping[str, int], *notes: str) -> Margins:
        """``whose`` has the alternative of any attribute that is set."""
        found, covariance = self._averages(lambda of: of.margins(self.settings, whose), "margins")
        scale, title = Scale("logit", *self.quantity.bounds), f"Average {self.quantity.name}"
        about = self._about(self.quantity.axis_label)
        return Margins(*found, covariance, scale, title, self._notes(notes), **about)

    def effects(self, targets: list[Target], changed: list[Any]) -> Effects:
        """``changed`` has, for a choice model, whose variable each target is."""
        shown = not (isinstance(self.at, str) and self.at not in self._spec.variables.names)
        found, covariance = self._averages(
            lambda of: of.effects(self.settings, targets, changed, shown), "effects"
        )
        reach = np.where(found.keys["contrast"] == "dy/dx", np.inf, np.ptp(self.quantity.bounds))
        return Effects(
            *found,
            covariance,
            Scale("identity", -reach, reach),
            f"Marginal effects on the {self.quantity.name}",
            self._notes(()),
            _freedoms=(self._reaches.of_effects(targets, found.keys),),
            **self._about(f"Effect on {self.quantity.axis_label.lower()}"),
        )

    @property
    def _spec(self) -> Specification:
        return self.estimates.spec

    def _averages(
        self, averages: Callable[[Population[Any]], Averages], what: str
    ) -> tuple[Averages, Covariance]:
        """Those of the chosen categories."""
        found, covariance = with_covariance(
            self.estimates, self.population_of, averages, self.population
        )
        issue(self.population.cautions(found, f"Some {what}"))
        if self.categories is None:
            return found, covariance
        labels = self.population.labels
        chosen = np.isin(range(len(labels)), find_labels("categories", self.categories, labels))
        rows = np.resize(chosen, len(found.values))  # the categories run fastest
        return Averages(found.keys[rows].reset_index(drop=True), found.values[rows]), covariance

    def _notes(self, own: Sequence[str]) -> tuple[str, ...]:
        who = self.population.words + (" in each group" if self.population.over else "")
        where = where_in_words(self._spec.variables, self.at, self.settings, who)
        if self.population.is_sample and self._spec.sample.design is not None:
            own = [_SAMPLED_NOTE, *own]
        return where, *own, self._spec.prediction_note, self.quantity.note

    @property
    def _reaches(self) -> Reaches:
        labels = self.population.labels
        free = len(labels) - (self.quantity.which == "prob")
        return Reaches(self._spec, list(self.settings[0]), self.population.over, free)

    def _about(self, axis_label: str) -> dict[str, Any]:
        """What contrasts and plots need to know."""
        spec, reaches, labels = self._spec, self._reaches, self.population.labels
        outcome = self.quantity, labels, spec.outcome_title, spec.meaning().ordered, axis_label
        return {
            "_outcome": Outcome(*outcome),
            "_reaches": reaches.of_columns(),
            "_groups": reaches.groups,
        }
