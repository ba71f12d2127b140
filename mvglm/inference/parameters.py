"""The parameters that users see, and their map to the working parameters of a kernel."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.data.formula import parse_hypothesis, same_term, split_list
from mvglm.errors import ModelError, listing, suggestion


class Name(NamedTuple):
    """What a parameter is."""

    equation: Any  # None for one that the equations share
    column: str
    term: str | None = None  # None unless it belongs to a term that can be tested
    aliased: bool = False

    @property
    def label(self) -> str:
        return self.column if self.equation is None else f"{self.equation} ~ {self.column}"


@dataclass(frozen=True)
class Parameters:
    """K public parameters over k working ones. Here the map is linear."""

    names: list[Name]
    to_public: Array  # (K, k); zero for an aliased parameter
    from_public: Array  # (k, K)

    def __post_init__(self) -> None:
        if not self.labels.is_unique:
            twice = listing(self.labels[self.labels.duplicated()])
            raise ModelError(f"Two parameters would be labelled {twice}. Rename a column.")

    @classmethod
    def joined(cls, parts: Sequence[Parameters]) -> Parameters:
        """Independent groups of parameters, one after another."""
        return cls(
            [name for part in parts for name in part.names],
            linalg.block_diag(*(part.to_public for part in parts)),
            linalg.block_diag(*(part.from_public for part in parts)),
        )

    @classmethod
    def unchanged(cls, names: list[Name]) -> Parameters:
        """Parameters that the kernel takes as they are."""
        return cls(names, np.eye(len(names)), np.eye(len(names)))

    @cached_property
    def labels(self) -> pd.Index:
        return pd.Index([name.label for name in self.names])

    @cached_property
    def aliased(self) -> Array:
        return np.array([name.aliased for name in self.names], dtype=bool)

    def public(self, theta: Array) -> Array:
        """The public values, with zero for the aliased."""
        return self.to_public @ theta

    def jacobian(self, theta: Array) -> Array:
        """∂ public / ∂θ, (K, k)."""
        return self.to_public

    def working(self, values: Array) -> Array:
        """θ from public values."""
        return self.from_public @ values

    def in_public(self, theta: Array, sums: Sums) -> Sums:
        """The score and the information by the public parameters."""
        return sums.in_basis(self.from_public)

    def on_working(self, rows: Array, values: Array) -> tuple[Array, Array]:
        """The equations ``rows @ params = values`` as linear ones in θ, if they are."""
        return rows @ self.to_public, values

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """What multiplies each column in the linear predictor, with its gradient."""
        return self.public(theta), self.jacobian(theta)

    def boundary(self, theta: Array) -> tuple[Array, Array]:
        """Which lie at the edge of their range, and which of those have no value there."""
        return np.zeros(len(self.names), dtype=bool), np.zeros(len(self.names), dtype=bool)

    def within_range(self, columns: dict[str, Array]) -> dict[str, Array]:
        """The parameters' Wald tests and intervals, amended for those whose range has an edge."""
        return columns

    def in_terms(self, terms: Collection[str]) -> Array:
        """Marks the parameters of these terms."""
        return np.array([name.term in terms for name in self.names], dtype=bool)

    def read_hypothesis(self, given: Any) -> tuple[Array, Array, list[str]]:
        """R, r and the rows' names. A term's name, unless it is a label, means all its own."""
        if isinstance(given, Mapping):
            for label, value in given.items():
                self.position("A constraint", label)
                if not isinstance(value, Real) or not np.isfinite(float(value)):
                    raise ModelError(
                        f"{label!r} must be given a finite number, not {value!r}. Write an "
                        "equation of two parameters as text, such as 'x = z'."
                    )
            given = [f"{label} = {float(value)!r}" for label, value in given.items()]
        texts = [given] if isinstance(given, str) else given
        if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
            given = [
                one for text in texts for part in split_list(text) for one in self.spelt_out(part)
            ]
            if not "".join(given).strip():
                raise ModelError(f"Give an equation, such as {self.labels[-1] + ' = 0'!r}.")
        rows, constants, names = parse_hypothesis(given, list(self.labels))
        if (aliased := rows.any(axis=0) & self.aliased).any():
            raise ModelError(f"{listing(self.labels[aliased])} is aliased, and has no estimate.")
        return rows, constants, names

    def spelt_out(self, text: str) -> list[str]:
        """``g`` or ``g = 0`` as an equation for each coefficient of that term or column."""
        name = re.sub(r"\s*=\s*0$", "", text.strip())
        if name in self.labels:
            return [text]
        used = (n for n in self.names if not n.aliased and n.term is not None)
        return [n.label for n in used if same_term(name, str(n.term)) or name == n.column] or [text]

    def read(self, option: str, given: Any) -> Array:
        """θ from the user's parameters: a sequence in order, or a Series or dict by label."""
        if isinstance(given, pd.Series | Mapping):
            given = dict(given)
            for label in given:
                self.position(option, label)
            if absent := [label for label in self.labels[~self.aliased] if label not in given]:
                raise ModelError(f"{option} lacks {listing(absent)}.")
            given = [given.get(label, 0.0) for label in self.labels]
        values = np.array(given, dtype=float)
        if values.shape != (len(self.names),):
            raise ModelError(
                f"{option} has shape {values.shape}, but the model has {len(self.names)} "
                f"parameters: {listing(self.labels)}."
            )
        values[self.aliased & np.isnan(values)] = 0.0
        if not np.isfinite(values).all():
            raise ModelError(
                f"{option} is not finite at {listing(self.labels[~np.isfinite(values)])}."
            )
        return self.working(values)

    def position(self, option: str, label: str) -> int:
        """Where a label stands."""
        if label not in self.labels:
            raise ModelError(
                f"{option}: no parameter is labelled {label!r}. {suggestion(label, self.labels)}"
            )
        return int(self.labels.get_loc(label))


@dataclass(frozen=True, kw_only=True)
class LogParameters(Parameters):
    """Where ``signs`` is not 0, the public value is the log of the linear one's size."""

    signs: Array

    def public(self, theta: Array) -> Array:
        values, logged = super().public(theta), self.signs != 0
        values[logged] = np.log(np.abs(values[logged]))
        return values

    def jacobian(self, theta: Array) -> Array:
        return self.to_public / self._link_slopes(theta)[:, None]

    def _link_slopes(self, theta: Array) -> Array:
        """∂ linear / ∂ public, for each parameter."""
        return np.where(self.signs != 0, self.to_public @ theta, 1.0)

    def working(self, values: Array) -> Array:
        values, logged = values.copy(), self.signs != 0
        values[logged] = self.signs[logged] * np.exp(values[logged])
        return super().working(values)

    def on_working(self, rows: Array, values: Array) -> tuple[Array, Array]:
        rows, values = rows.astype(float), values.astype(float)
        for i in np.flatnonzero(rows[:, self.signs != 0].any(axis=1)):
            used = np.flatnonzero(rows[i])
            first, *others = used
            paired = len(others) == 1 and self.signs[others[0]] and not rows[i].sum()
            if others and not (paired and self.signs[first]):
                raise ModelError(
                    f"{listing(self.labels[used])} cannot be constrained together, as a "
                    "lognormal's parameter is a logarithm. Fix it at a value, or make two equal."
                )
            ratio = np.exp(values[i] / rows[i, first])  # of the two medians, or else the median
            rows[i, used], values[i] = (
                self.signs[used] * [1, -ratio][: len(used)],
                0 if others else ratio,
            )
        return super().on_working(rows, values)

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """A lognormal stands at its median."""
        return self.to_public @ theta, self.to_public

    def in_public(self, theta: Array, sums: Sums) -> Sums:
        sums = sums.in_basis(self.from_public * self._link_slopes(theta))
        if not sums.information.size:
            return sums
        return replace(sums, information=sums.information - np.diag(sums.score * (self.signs != 0)))
