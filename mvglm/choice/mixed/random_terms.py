"""The options ``random=`` and ``correlated=``, and the parameters that they add."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.mixed.tastes import BOUNDED, DISTRIBUTIONS, LOGNORMAL_SIGNS, Tastes
from mvglm.choice.panel.coefficients import named_coefficients
from mvglm.errors import ModelError, listing, suggestion
from mvglm.inference.parameters import LogParameters, Name, Parameters

MAX_RANDOM = 40
# What users of mlogit and xlogit type.
_ABBREVIATIONS = {"n": "normal", "ln": "lognormal", "u": "uniform", "t": "triangular"}


@dataclass(frozen=True)
class RandomTerms:
    """The d random coefficients."""

    fixed: Parameters  # of the logit
    positions: Array  # (d,) among those
    kinds: tuple[str, ...]
    correlated: Array  # (d,): which are correlated with one another
    sizes: Array  # (d,): how much each column typically differs, where it differs at all

    @classmethod
    def read(
        cls, fixed: Parameters, random: Any, correlated: Any, sizes: Callable[[Array], Array]
    ) -> RandomTerms:
        """``sizes`` gives the `typical_size` of each of some columns (k, d)."""
        kind_at = _read_random(fixed, random)
        positions = np.array(sorted(kind_at))
        kinds = tuple(kind_at[position] for position in positions)
        marked = _read_correlated(fixed, positions, kinds, correlated)
        return cls(fixed, positions, kinds, marked, sizes(fixed.from_public[:, positions]))

    @cached_property
    def labels(self) -> list[str]:
        return list(self.fixed.labels[self.positions])

    @property
    def kind_of(self) -> dict[str, str]:
        return dict(zip(self.labels, self.kinds, strict=True))

    @property
    def by_kind(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for label, kind in self.kind_of.items():
            found.setdefault(kind, []).append(label)
        return found

    @property
    def correlated_labels(self) -> list[str]:
        return list(compress(self.labels, self.correlated))

    @cached_property
    def tastes(self) -> Tastes:
        pairs = np.outer(self.correlated, self.correlated)
        free = np.tril(pairs) | np.eye(len(pairs), dtype=bool)
        return Tastes(
            self.kinds,
            (self.fixed.from_public[:, self.positions] / self.sizes).T,
            self.fixed.to_public[self.positions] * self.sizes[:, None],
            *np.nonzero(free),
        )

    def units(self, theta: Array) -> Array:
        """What divides each coefficient of `tastes`, to give it in the units that users see."""
        return self.sizes

    @cached_property
    def names(self) -> list[Name]:
        """Those of the spread parameters."""
        labels, names = self.labels, []
        for i, j in zip(self.tastes.factor_rows, self.tastes.factor_columns, strict=True):
            label = f"chol[{labels[i]},{labels[j]}]" if self.correlated[i] else f"sd[{labels[i]}]"
            names.append(Name(None, label, self.fixed.names[self.positions[i]].term))
        return names

    @cached_property
    def in_medians(self) -> Parameters:
        """All the parameters, with a lognormal's median in the place of its logarithm."""
        # A lognormal's spread is a ratio, and so has no unit.
        units = np.where(self.tastes.signs != 0, 1.0, self.sizes)[self.tastes.factor_rows]
        spreads = Parameters(self.names, np.diag(1 / units), np.diag(units))
        return Parameters.joined([self.fixed, spreads])

    @cached_property
    def parameters(self) -> LogParameters:
        linear = self.in_medians
        signs = np.zeros(len(linear.names))
        signs[self.positions] = self.tastes.signs
        return LogParameters(linear.names, linear.to_public, linear.from_public, signs=signs)


def typical_size(column: Array, differences: list[Array]) -> float:
    """A median, so that neither outliers nor a rare level upset the scale of the spreads.

    ``differences`` are the working columns (k, ...), less those of the chosen rows.
    """
    sizes = np.concatenate([np.abs(np.tensordot(column, x, 1)).ravel() for x in differences])
    return float(np.median(sizes[sizes > 1e-7 * np.linalg.norm(column)]))


def no_distributions(example: dict[str, str]) -> ModelError:
    """The refusal of a ``random=`` that is empty, or no dict."""
    return ModelError(
        f"random= must be a dict such as {example}, with a distribution for each coefficient that "
        "varies between people. Without any, use ConditionalLogit."
    )


def _read_random(fixed: Parameters, random: Any) -> dict[int, str]:
    if not isinstance(random, Mapping) or not random:
        raise no_distributions({fixed.labels[-1]: "normal"})
    kind_at: dict[int, str] = {}
    for key, kind in random.items():
        if not isinstance(kind, str) or kind not in DISTRIBUTIONS:
            hint = suggestion(_ABBREVIATIONS.get(str(kind), kind), DISTRIBUTIONS)
            raise ModelError(f"random[{key!r}]={kind!r} is not a known distribution. {hint}")
        for position in named_coefficients(fixed, "random", key):
            label = fixed.labels[position]
            if fixed.aliased[position]:
                raise ModelError(
                    f"{label!r} is aliased: the columns before it determine it, so it cannot be "
                    "random. Remove one of them from the formula, or it from random=. For an error "
                    "that some alternatives share, write 0 + and give all but one of those, and "
                    "all but one of the others, a 0/1 column for a constant."
                )
            if kind_at.setdefault(position, kind) != kind:
                raise ModelError(f"random= gives {label!r} two distributions. Name it once.")
    if len(kind_at) > MAX_RANDOM:
        raise ModelError(
            f"random= makes {len(kind_at)} coefficients random, and the limit is {MAX_RANDOM}. "
            "Name single coefficients by their labels, instead of whole terms."
        )
    return kind_at


def _read_correlated(
    fixed: Parameters, positions: Array, kinds: tuple[str, ...], correlated: Any
) -> Array:
    able = np.array([kind not in BOUNDED for kind in kinds])
    if isinstance(correlated, bool | np.bool_):
        marked = able & correlated
        if not correlated:
            return marked
    elif isinstance(correlated, list | tuple | set):
        named = [at for key in correlated for at in named_coefficients(fixed, "correlated", key)]
        if unable := [fixed.labels[at] for at in named if at not in positions[able]]:
            raise ModelError(
                f"correlated= names {listing(unable)}, but only coefficients that random= makes "
                f"{listing(['normal', *LOGNORMAL_SIGNS])} can be correlated. Leave it out."
            )
        marked = np.isin(positions, named)
    else:
        raise ModelError(
            f"correlated={correlated!r} must be True, False or a list of random coefficients."
        )
    if marked.sum() < 2:
        raise ModelError(
            "correlated= needs two or more normal or lognormal coefficients in random=. Add one, "
            "or leave correlated= out."
        )
    return marked
