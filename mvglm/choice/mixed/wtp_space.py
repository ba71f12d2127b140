"""The mixed logit in willingness-to-pay space."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.mixed.kernel import MixedKernel
from mvglm.choice.mixed.random_terms import RandomTerms, no_distributions
from mvglm.choice.mixed.scaled_kernel import ScaledKernel
from mvglm.choice.mixed.scaled_tastes import ScaledTastes
from mvglm.choice.mixed.specification import MixedSpec
from mvglm.choice.mixed.tastes import Tastes
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.wtp.parameters import SCALE, WtpParameters, with_scale
from mvglm.choice.wtp.specification import WtpSpec
from mvglm.core.problem import Optimum
from mvglm.errors import ModelError


@dataclass(frozen=True)
class WtpTerms(RandomTerms):
    """Random amounts of money. `fixed` has the scale in the place of the price's coefficient."""

    scale_at: int

    @classmethod
    def of(cls, terms: RandomTerms, scale_at: int) -> WtpTerms:
        """A random scale goes first: its row of the Cholesky factor then has a single entry."""
        order = np.argsort(terms.positions != scale_at, kind="stable")
        return cls(
            terms.fixed,
            terms.positions[order],
            tuple(terms.kinds[at] for at in order),
            terms.correlated[order],
            terms.sizes[order],
            scale_at,
        )

    @property
    def has_random_scale(self) -> bool:
        return bool(self.positions[0] == self.scale_at)

    @cached_property
    def tastes(self) -> Tastes:
        return ScaledTastes.of(super().tastes) if self.has_random_scale else super().tastes

    def units(self, theta: Array) -> Array:
        scale = self.parameters.scale_row @ theta
        return self.sizes * np.where(self.positions == self.scale_at, 1.0, scale)

    @cached_property
    def parameters(self) -> WtpParameters:  # type: ignore[override]
        logged, tastes = super().parameters, self.tastes
        coefficients = np.arange(len(self.fixed.names)) != self.scale_at
        return WtpParameters(
            logged.names,
            logged.to_public,
            logged.from_public,
            scale_at=self.scale_at,
            in_money=np.r_[coefficients, tastes.signs[tastes.factor_rows] == 0],
            signs=logged.signs,
        )


class WtpMixedSpec(WtpSpec, MixedSpec):
    """Each person has their own amounts w, and perhaps their own scale."""

    random: WtpTerms
    _preference_class = MixedSpec

    def _random_terms(self, random: Any, correlated: Any) -> WtpTerms:
        at = self._price_position()
        self._check_scale(random, correlated)
        fixed = with_scale(self.linear, at)
        return WtpTerms.of(RandomTerms.read(fixed, random, correlated, self._typical_sizes), at)

    def _check_scale(self, random: Any, correlated: Any) -> None:
        if not isinstance(random, Mapping) or not random:
            amounts = [name.label for name in self.linear.names if name.term != self._price_term]
            raise no_distributions({amounts[-1]: "normal"} if amounts else {SCALE: "lognormal"})
        named = [*random, *(correlated if isinstance(correlated, list | tuple | set) else [])]
        remedy = f"For a scale that differs between people, pass random={{{SCALE!r}: 'lognormal'}}."
        if any(key != SCALE and key in (self.wtp_space, self._price_term) for key in named):
            raise ModelError(
                f"In willingness-to-pay space {self.wtp_space!r} has no coefficient but the scale, "
                f"whose label is {SCALE!r}. {remedy}"
            )
        if (kind := random.get(SCALE, "lognormal")) != "lognormal":
            raise ModelError(
                f"The scale cannot be {kind!r}. It multiplies the whole utility, so it must be "
                "positive for everyone: anyone with a negative scale would prefer higher prices "
                f"and all that is worth less to them. {remedy}"
            )

    @property
    def _kernel_class(self) -> type[MixedKernel]:
        return ScaledKernel if self.random.has_random_scale else MixedKernel

    def _wtp_parameters(self) -> WtpParameters:
        return self.random.parameters

    def in_preference_space(self) -> ChoiceSpec:
        """With a random scale there is no such model, and this one is returned."""
        if self.random.has_random_scale:
            return self
        spec, own = super().in_preference_space(), self.random
        assert isinstance(spec, MixedSpec)
        spec.random = RandomTerms(self.linear, own.positions, own.kinds, own.correlated, own.sizes)
        spec.parameters = spec.random.parameters
        return spec

    def _refuse_infinite(self, logit: Optimum) -> None:
        self.refuse_infinite_scale(logit)
        super()._refuse_infinite(logit)

    def _wrong_signs(self, theta: Array) -> Array:
        # The scale's is left to `review`, as a fixed one's is.
        return super()._wrong_signs(theta) & (self.random.positions != self.random.scale_at)

    def extends(self, other: ChoiceSpec) -> bool:
        if isinstance(other, WtpMixedSpec) and other.random.has_random_scale:
            # The scale multiplies the columns and not the offset, so neither stands for the other.
            alike = (other.wtp_space, other.sample.offset) == (self.wtp_space, self.sample.offset)
            return alike and super().extends(other)
        return super().extends(other)

    def in_words(self) -> list[str]:
        lines = super().in_words()
        if self.random.has_random_scale:
            lines.append(
                "A person's scale multiplies all their utility, and is no amount of money."
            )
        return lines
