"""Predictions for the people of a fit, from the choices that they made in it."""

from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.panel.people import People
from mvglm.choice.panel.specification import PanelSpec
from mvglm.choice.predictor import Market, SetPredictor, read_market
from mvglm.errors import DataError, ModelError, listing, needs_rows, warn
from mvglm.inference.estimates import Estimates


class KnownPeople(SetPredictor):
    """For the sets of some data. Anyone else in them has the population's probabilities."""

    spec: PanelSpec

    def __init__(self, estimates: Estimates[PanelSpec], newdata: Any, like: Any) -> None:
        super().__init__(estimates)
        spec = self.spec
        if (panel := spec.sample.roles.get("panel")) is None:
            raise ModelError(
                "conditional=True uses each person's other choices, but this model has no panel=."
            )
        if not spec.sample.has_rows:
            raise needs_rows("Predicting from a person's own choices")
        sets = read_market(spec, newdata, like, over=[panel]).sets
        people = People.of(sets, panel)
        places = spec.people.ids.get_indexer(people.ids)
        self.of_case = np.full(len(sets.cases), -1)
        self.of_case[sets.number] = places[people.of_set]
        name, strangers = people.ids.name, people.ids[places < 0]
        if len(strangers) == len(places) > 0:
            raise DataError(
                f"The fit knows none of these people: {name!r} has {listing(strangers)} here, and "
                f"had {listing(spec.people.ids)}. For new people, leave out conditional=True."
            )
        if len(strangers):
            warn(
                "DataWarning",
                f"The fit has no choices by {name} {listing(strangers)}, whose predictions are "
                "therefore the population's.",
            )

    def probabilities(self, market: Market) -> Array:
        out = np.full(len(market.shown), np.nan)
        for which, rows, block in self.blocks(market):
            who = self.of_case[market.sets.number[which]]
            if (known := who >= 0).any():
                own = self.spec.given_choices(self.estimates.optimum, block.take(known), who[known])
                out[rows[:, known]] = own
            if not known.all():
                out[rows[:, ~known]] = self.kernel.probabilities(self.theta, block.take(~known))
        return out
