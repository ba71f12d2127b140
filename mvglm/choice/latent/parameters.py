"""The labelled parameters of a latent class logit, and the option ``shared=``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.latent.classes import Classes
from mvglm.choice.latent.membership import Membership
from mvglm.choice.panel.coefficients import named_coefficients
from mvglm.data.labels import column_names
from mvglm.errors import ModelError
from mvglm.inference.parameters import Name, Parameters
from mvglm.limits import check_parameter_count


@dataclass(frozen=True)
class ClassParameters:
    """Each class's own coefficients, then those that all share, then those of membership."""

    linear: Parameters  # of the conditional logit
    membership: Membership
    count: int
    shared: Array  # marks some of the linear ones

    @classmethod
    def read(
        cls, linear: Parameters, membership: Membership, count: int, shared: Any
    ) -> ClassParameters:
        keys = column_names("shared", shared)
        named = [at for key in keys for at in named_coefficients(linear, "shared", key)]
        marked = np.isin(range(len(linear.names)), named)
        if (marked | linear.aliased).all():
            raise ModelError(
                "shared= leaves no coefficient in which the classes could differ. Name fewer, or "
                "use ConditionalLogit."
            )
        size = count * (~marked).sum() + marked.sum() + (count - 1) * len(membership.design.names)
        check_parameter_count(size, f"There are {count} classes.")
        return cls(linear, membership, count, marked)

    @property
    def class_names(self) -> list[str]:
        return [f"class {number + 1}" for number in range(self.count)]

    @property
    def share_names(self) -> list[str]:
        return [f"share({name})" for name in self.class_names[:-1]]

    @property
    def shared_labels(self) -> list[str]:
        return list(self.linear.labels[self.shared])

    @cached_property
    def classes(self) -> Classes:
        own = self.linear.from_public[:, ~self.shared & ~self.linear.aliased]
        return Classes(self.count, np.linalg.qr(own)[0], len(self.membership.whitening.transform))

    @cached_property
    def parameters(self) -> Parameters:
        linear, classes, every = self.linear, self.classes, np.arange(self.count)
        names: list[Name] = []
        # For each: its row of ``to_public``, and how it moves φ.
        rows, moves = [], []

        def add(name: Name, row: Array, whose: Any, part: slice, column: Array) -> None:
            names.append(name)
            rows.append(row @ classes.from_theta[np.max(whose), part])
            moves.append(np.zeros(classes.from_theta.shape[:2]))
            moves[-1][whose, part] = column

        utilities, shares = slice(classes.n_columns), slice(classes.n_columns, None)
        for c, equation in enumerate(self.class_names):
            for at in np.flatnonzero(~self.shared):
                name = linear.names[at]._replace(equation=equation, column=linear.labels[at])
                add(name, linear.to_public[at], c, utilities, linear.from_public[:, at])
        for at in np.flatnonzero(self.shared):
            add(linear.names[at], linear.to_public[at], every, utilities, linear.from_public[:, at])
        for c, own in enumerate(map(self.membership.parameters, self.share_names)):
            for name, row, column in zip(own.names, own.to_public, own.from_public.T, strict=True):
                add(name, row, c, shares, column)
        phi = np.stack(moves, axis=-1)
        return Parameters(names, np.array(rows), classes.pack(phi[:, utilities], phi[:, shares]))

    def is_within(self, larger: ClassParameters) -> bool:
        """Whether the other has every column of this, and shares none that this does not."""
        own, theirs = ({*one.linear.labels[~one.shared]} for one in (self, larger))
        columns = {*self.membership.design.names} <= {*larger.membership.design.names}
        every = {*self.linear.labels} <= {*larger.linear.labels}
        return every and (self.count == 1 or (own <= theirs and columns))

    def from_smaller(self, smaller: ClassParameters) -> Array:
        """θ by that of a model within this one, which has as many classes."""
        theirs = smaller.parameters

        def matches(name: Name) -> Array:
            is_own = name.equation in self.class_names
            return theirs.labels.isin([name.label, name.column] if is_own else [name.label])

        same = np.array([matches(name) for name in self.parameters.names])
        return self.parameters.from_public @ same @ theirs.to_public
