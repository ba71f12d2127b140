"""From choice sets to blocks of whole people."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.data.sets import Sets, sorted_codes
from mvglm.choice.encoder import SetEncoder
from mvglm.choice.panel.kernel import PersonBlock
from mvglm.errors import DataError, listing

_ROWS_IN_A_BLOCK = 6000
_MOST_PADDING = 0.12
_ROWS_WORTH_A_BLOCK = 600  # fewer cost less as padding than a block of their own does


@dataclass(frozen=True)
class PanelTotals:
    """How many people there are, how many sets each has, and their mean sampling weight."""

    people: float
    fewest_sets: int
    most_sets: int
    mean_weight: float


@dataclass(frozen=True)
class People:
    """Who made each choice. Without a panel, every set has a person of its own."""

    sets: Sets
    of_set: Array
    ids: pd.Index

    @classmethod
    def read(cls, sample: ChoiceSample) -> People:
        sets = sample.sets
        if "panel" not in sample.roles:
            return cls(sets, np.arange(len(sets)), sets.cases[sets.number])
        return cls.of(sets, sample.roles["panel"])

    @classmethod
    def of(cls, sets: Sets, name: str) -> People:
        """By the column of their ids."""
        codes, ids = sorted_codes(sets.table, [name], "panel")
        if (varies := sets.varies(codes)).any():
            raise DataError(
                f"panel={name.strip('<>')!r} differs within {sets.named(varies)}, but one person "
                "makes each choice. Pass the column that identifies the chooser."
            )
        return cls(sets, codes[sets.starts], ids.rename(name.strip("<>")))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def lengths(self) -> Array:
        """How many sets each person has."""
        return np.bincount(self.of_set)

    def same_as(self, other: People) -> bool:
        """Whether the same sets belong together, whatever the people are called."""
        return np.array_equal(pd.factorize(self.of_set)[0], pd.factorize(other.of_set)[0])

    def shared(self, values: Array, what: str, remedy: str) -> Array:
        """One value for each person, from a value for each set."""
        own = np.empty(len(self), values.dtype)
        own[self.of_set] = values
        if (differs := values != own[self.of_set]).any():
            who = listing(self.ids[np.unique(self.of_set[differs])])
            raise DataError(f"{what} differs between the sets of {self.ids.name} {who}. {remedy}")
        return own

    @cached_property
    def frequencies(self) -> Array:
        remedy = "In a panel it counts people who made the same choices, so give each person one."
        return self.shared(self.sets.frequencies, "freq_weights", remedy)

    @cached_property
    def sampling(self) -> Array | None:
        if self.sets.sampling is None:
            return None
        remedy = "A person's choices enter the likelihood together, so give each person one weight."
        return self.shared(self.sets.sampling, "weights", remedy)

    @property
    def weights(self) -> Array:
        return self.frequencies * (1.0 if self.sampling is None else self.sampling)

    def totals(self) -> PanelTotals:
        count, lengths = float(self.frequencies.sum()), self.lengths
        weight = 1.0 if self.sampling is None else np.average(self.sampling, 0, self.frequencies)
        return PanelTotals(count, int(lengths.min()), int(lengths.max()), float(weight))

    def blocks(self, encoder: SetEncoder) -> list[PersonBlock]:
        """People with sets of like size and number stand together, padded to one shape."""
        sets = self.sets
        # The last row stands in for the alternatives and sets that a person lacks.
        x = np.zeros((len(encoder.whitening.transform), len(sets.table) + 1))
        offset = np.append(np.zeros(len(sets.table)), -np.inf)
        for _, rows, block, _ in encoder.encode(sets):
            x[:, rows] = block.x
            if block.offset is not None:
                offset[rows] = block.offset - block.offset[0]
        weights = self.weights
        return [
            PersonBlock(
                x=x[:, rows],
                offset=offset[rows],
                number=who,
                weights=weights[who],
                squares=None if self.sampling is None else (weights * self.sampling)[who],
            )
            for who, rows in self._layouts()
        ]

    def _layouts(self) -> Iterator[tuple[Array, Array]]:
        """Groups of people (n,), and the rows of the alternatives they passed over (A, T, n)."""
        sets, lengths = self.sets, self.lengths
        widths = np.ones(len(self), int)
        np.maximum.at(widths, self.of_set, sets.sizes - 1)
        by_person, first = np.argsort(self.of_set, kind="stable"), np.cumsum(lengths) - lengths
        left = np.lexsort((-lengths, -widths))
        while len(left):
            width = widths[left[0]]
            who = left[: max(_ROWS_IN_A_BLOCK // (width * lengths[left[0]]), 1)]
            padded = width * np.maximum.accumulate(lengths[who]) * np.arange(1, len(who) + 1)
            waste = padded - np.cumsum(widths[who] * lengths[who])
            fits = waste <= np.maximum(_MOST_PADDING * padded, _ROWS_WORTH_A_BLOCK)
            who, left = np.split(left, [np.flatnonzero(fits)[-1] + 1])
            length = lengths[who].max()
            turn, position = np.arange(length)[:, None], np.arange(1, width + 1)[:, None, None]
            which = by_person[first[who] + np.minimum(turn, lengths[who] - 1)]
            real = (turn < lengths[who]) & (position < sets.sizes[which])
            yield who, np.where(real, sets.starts[which] + position, -1)
