"""A choice model whose independent units are people."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

from mvglm.arrays import Array
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.kernel import SetBlock
from mvglm.choice.panel.kernel import PersonBlock
from mvglm.choice.panel.people import PanelTotals, People
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.kernel import Block
from mvglm.core.parts import InMemory, Parts
from mvglm.core.problem import Optimum
from mvglm.data.groups import Groups
from mvglm.errors import span


class PanelSpec(ChoiceSpec):
    """Each person keeps their tastes for all their choices."""

    is_logit = False

    def __init__(self, sample: ChoiceSample, ref: Any) -> None:
        super().__init__(sample, ref)
        self.panel = self.learnt.record("people", PanelTotals, lambda: self.people.totals())
        self.has_expected_information = self.panel.most_sets == 1
        self.mean_weight = self.panel.mean_weight
        self.chooser_ids = [sample.roles["panel"]] if "panel" in sample.roles else sample.case

    @cached_property
    def people(self) -> People:
        return People.read(self.sample)

    @cached_property
    def person_blocks(self) -> list[PersonBlock]:
        return self.people.blocks(self.encoder)

    @abstractmethod
    def given_choices(self, optimum: Optimum, block: SetBlock, who: Array) -> Array:
        """The probabilities (S, n) for these people (n,), given their choices in the fit."""

    def read_groups(self, groups: Any) -> Groups:
        found = super().read_groups(groups)
        self._cluster_of_people(found)  # refuses clusters that split a person, before a long fit
        return found

    def _cluster_of_people(self, groups: Groups) -> Array:
        """Each person's cluster id."""
        return self.people.shared(
            self.cluster_of_sets(groups),
            f"The cluster id {groups.name!r}",
            "A cluster must hold whole people; cov_type='HC0' already clusters by person.",
        )

    def clustered_blocks(self, groups: Groups) -> Parts[Block]:
        clusters = self._cluster_of_people(groups)
        return InMemory(replace(b, clusters=clusters[b.number]) for b in self.person_blocks)

    @property
    def panel_description(self) -> list[str]:
        """A part of `description`, if there is a panel."""
        panel = self.sample.roles.get("panel")
        return [f"panel {panel.strip('<>')}"] if panel else []

    def panel_in_words(self, tastes: str) -> str:
        """Who keeps their ``tastes``, and for how many choices."""
        if "panel" not in self.sample.roles:
            return f"Each choice has its own {tastes} (no panel=)."
        count, choices = self.panel.people, span(self.panel.fewest_sets, self.panel.most_sets)
        return f"{count:,.10g} people each keep their {tastes} for {choices} choices."
