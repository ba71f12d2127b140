"""The conditional logit in willingness-to-pay space, and what the mixed logit shares with it."""

from typing import Any, ClassVar, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.specification import ChoiceSpec
from mvglm.choice.wtp.formula import check_price
from mvglm.choice.wtp.parameters import SCALE, WtpParameters, with_scale
from mvglm.core.problem import Optimum
from mvglm.core.subspace import Subspace
from mvglm.errors import Caution, DataError, ModelError, listing
from mvglm.inference.constraints import Constraints
from mvglm.inference.estimates import ON_UNBOUNDED
from mvglm.inference.parameters import Name
from mvglm.inference.specification import Meaning


class WtpSpec(ChoiceSpec):
    """V = scale · (xw − price). The price is a term like any other, and `linear` shows it so."""

    parameters: WtpParameters
    _preference_class: ClassVar[type[ChoiceSpec]] = ChoiceSpec

    def __init__(self, price: str, sample: ChoiceSample, *arguments: Any) -> None:
        self.wtp_space, self._price_term = price, check_price(sample, price)
        super().__init__(sample, *arguments)
        self.parameters = self._wtp_parameters()

    def _price_position(self) -> int:
        """Among the columns. Refuses a price whose effect the others could take over."""
        names, whitening = self.linear.names, self.encoder.whitening
        at = [name.term for name in names].index(self._price_term)
        if any(name.label == SCALE for name in names if name != names[at]):
            raise DataError(
                f"The formula has a column {SCALE!r}, which in willingness-to-pay space is the "
                "label of the price's parameter. Rename that column."
            )
        relations = np.eye(len(names))[~whitening.kept] != whitening.dependencies
        if (tied := relations[relations[:, at]].any(axis=0)).any():
            tied[at] = False
            raise DataError(
                f"Within the sets, {self.wtp_space!r} is a linear combination of "
                f"{listing(self.linear.labels[tied])}, so the data do not determine its "
                "coefficient, and nothing has a value in money. Remove one of those terms ('0 +' "
                "removes the constants), or use data in which the price varies on its own."
            )
        return at

    def _wtp_parameters(self) -> WtpParameters:
        at = self._price_position()
        linear, places = with_scale(self.linear, at), np.arange(len(self.linear.names))
        return WtpParameters(
            linear.names,
            linear.to_public,
            linear.from_public,
            scale_at=at,
            in_money=places != at,
            signs=np.zeros(len(places)),
        )

    def in_preference_space(self) -> ChoiceSpec:
        """The same model, with the same θ and constraints, labelled as without ``wtp_space``."""
        spec = object.__new__(self._preference_class)
        vars(spec).update(vars(self), parameters=self.linear)
        del vars(spec)["wtp_space"]
        return spec

    # Constraints

    def constrained(self, constraints: Constraints | None) -> Self:
        if constraints is not None:
            space = constraints.space(self.parameters, self.problem.space)
            row = self.parameters.scale_row
            if space.fixes(row[None])[0] and row @ space.shift <= 1e-9 * np.linalg.norm(row):
                raise ModelError(
                    f"No positive scale satisfies {constraints}: the constraints contradict each "
                    "other, or leave money no worth. To test the price, use anova()."
                )
        return super().constrained(constraints)

    def restricted(self, rows: Array) -> Subspace:
        space, scale = super().restricted(rows), self.parameters.scale_row[None]
        # At a scale of zero, any amounts satisfy any constraints.
        asked = Subspace.whole(len(space.shift)).where(rows).satisfies(scale)
        if self.constraints is not None and space.satisfies(scale) and not asked:
            raise self.constraints.conflict()
        return space

    @property
    def fixed(self) -> Array:
        if self.constraints is None:
            return super().fixed
        return self.parameters.fixed_in(self.problem.space)

    @property
    def present_labels(self) -> list[str]:
        # A ratio is zero where its numerator is.
        rows, space = self.parameters.to_public, self.problem.space
        zero = np.array([space.satisfies(row[None]) for row in rows]) & self.fixed
        return list(self.parameters.labels[~zero])

    # The scale

    def refuse_infinite_scale(self, optimum: Optimum) -> None:
        row = self.parameters.scale_row[: len(optimum.theta)]
        if np.linalg.norm(row @ optimum.unbounded) > ON_UNBOUNDED * np.linalg.norm(row):
            raise DataError(
                f"The coefficient of {self.wtp_space!r} is infinite or undetermined (separation), "
                "so nothing has a value in money. ConditionalLogit without wtp_space= shows the "
                "cause."
            )

    def review(self, optimum: Optimum) -> list[Caution]:
        self.refuse_infinite_scale(optimum)
        row, price = self.parameters.scale_row, self.wtp_space
        if (scale := row @ optimum.theta) > 1e-9 * np.linalg.norm(row):
            return super().review(optimum)
        if not optimum.converged:
            raise ModelError(
                f"The search stopped after {optimum.iterations} iterations, at a scale that is not "
                "positive, so nothing has a value in money. If that is maxiter, raise it; "
                "otherwise fit without wtp_space= to see the cause."
            )
        given = f"Given {self.constraints}, the" if self.constraints else "The"
        raise DataError(
            f"{given} coefficient of {price!r} comes out as {0.0 - scale:+.4g}: the data do not "
            "show that a higher price puts people off, so nothing has a value in money. If the "
            "column is a gain or minus the price, change its sign. If dearer alternatives are "
            "better in a way that the formula omits, add that. Or fit without wtp_space=."
        )

    # In words

    @property
    def description(self) -> str:
        return f"{super().description}; wtp_space {self.wtp_space}"

    def placement(self, name: Name) -> tuple[str, str]:
        heading, stub = super().placement(name)
        is_scale = name == self.parameters.names[self.parameters.scale_at]
        return f"Utility of one unit of {self.wtp_space}" if is_scale else heading, stub

    def meaning(self) -> Meaning:
        meaning = super().meaning()
        remark = f"In units of {self.wtp_space}, but for the scale. {meaning.remark}"
        return meaning._replace(log_odds=False, remark=remark.strip())

    def utility_in_words(self) -> str:
        price, offset = self.wtp_space, "" if self.sample.offset is None else " + offset"
        return (
            f"Utility, in willingness-to-pay space: V_j = scale * (W_j - {price}_j){offset}, where "
            "W_j sums the other coefficients times their columns. Each of those is in units of "
            f"{price}: what a chooser would pay for one more unit, or if negative would need as "
            "compensation."
        )


def in_preference_space(spec: ChoiceSpec) -> ChoiceSpec:
    """Any choice model, without ``wtp_space`` where that only changes the labels."""
    return spec.in_preference_space() if isinstance(spec, WtpSpec) else spec
