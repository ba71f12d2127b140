"""The mixed logit: a conditional logit whose coefficients vary between people."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.kernel import SetBlock
from mvglm.choice.logit import LogitKernel
from mvglm.choice.mixed.identification import refuse_infinite, refuse_unidentified, wrong_sign
from mvglm.choice.mixed.kernel import MixedKernel
from mvglm.choice.mixed.known import given_choices
from mvglm.choice.mixed.random_terms import RandomTerms, typical_size
from mvglm.choice.mixed.search import Refinement
from mvglm.choice.mixed.set_kernel import MixedSetKernel
from mvglm.choice.mixed.tastes import Tastes
from mvglm.choice.panel.specification import PanelSpec
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.maximise import MAXITER, maximise
from mvglm.core.parts import InMemory
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace
from mvglm.data.screening import whole_numbers
from mvglm.errors import listing
from mvglm.inference.parameters import Name
from mvglm.progress import progress_bar

# For the likelihood at parameters that the user gives, where there is no fit to choose them.
_POINTS_WITHOUT_A_FIT = 4096
# How much each start magnifies the logit's coefficients, and its spreads.
_STARTS = ((1.3, 0.6), (2.5, 2.0), (1.0, 0.15))
_MEANINGS = {
    "normal": "coef + sd z, with z standard normal",
    "lognormal": "exp(coef + sd z), with z standard normal",
    "negative_lognormal": "-exp(coef + sd z), with z standard normal",
    "uniform": "uniform from coef - sd to coef + sd, so sd is the half-width",
    "triangular": "triangular from coef - sd to coef + sd, so sd is the half-width",
}


_ABSURD = 1e3  # working parameters are of order one, and such a start would overflow


class MixedSpec(PanelSpec):
    """Each person draws the random coefficients once, and keeps them for all their choices."""

    title = "Mixed logit model"
    has_score_tests = False  # the score of a standard deviation is always 0 at 0

    def __init__(
        self,
        sample: ChoiceSample,
        ref: Any,
        random: Any,
        correlated: Any,
        draws: int | None,
        seed: int,
    ) -> None:
        super().__init__(sample, ref)
        self.draws, self.seed, self.is_simulated = draws, seed, True
        self.random = self._random_terms(random, correlated)
        self.tastes, self.parameters = self.random.tastes, self.random.parameters
        if sample.has_rows:
            refuse_unidentified(self.random, self.person_blocks, self.logit.blocks)

    def _random_terms(self, random: Any, correlated: Any) -> RandomTerms:
        return RandomTerms.read(self.linear, random, correlated, self._typical_sizes)

    def _typical_sizes(self, columns: Array) -> Array:
        def learn() -> Array:
            differences = [block.x for block in self.person_blocks]
            return np.array([typical_size(column, differences) for column in columns.T])

        return self.learnt.recall("typical sizes", learn)

    # Fitting

    @property
    def _kernel_class(self) -> type[MixedKernel]:
        return MixedKernel

    @cached_property
    def problem(self) -> Problem[MixedKernel]:
        points = self.draws or _POINTS_WITHOUT_A_FIT
        return Problem(
            self._kernel_class(tastes=self.tastes, points=points, seed=self.seed),
            self.sample.blocks(lambda: InMemory(self.person_blocks)),
            Subspace.whole(self.tastes.n_params),
            tuple(self._starts(self.logit_optimum.theta)),
        )

    def problem_at(self, optimum: Optimum) -> Problem[MixedKernel]:
        points = optimum.points or self.problem.kernel.points
        return self.problem.with_kernel(direction=optimum.direction, points=points)

    def _starts(self, logit: Array) -> list[Array]:
        tastes = self.tastes
        # A lognormal starts on its own side of zero, wherever the logit is.
        medians = tastes.medians @ logit
        shortfall = np.maximum(0.05 - tastes.signs * medians, 0) * tastes.signs
        logit = logit + shortfall @ tastes.columns[: tastes.dimension]
        diagonal = tastes.factor_rows == tastes.factor_columns
        largest = np.where(tastes.signs[tastes.factor_rows] != 0, 1.2, np.inf)
        return [
            np.r_[factor * logit, diagonal * np.minimum(spread, largest)]
            for factor, spread in _STARTS
        ]

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        optimum = self._supremum(space or self.problem.space, starts, maxiter, progress)
        wrong = self._wrong_signs(optimum.theta)
        if not wrong.any():
            return optimum
        if space is None:
            raise wrong_sign(self.random, wrong)
        # The best that a smaller model can do with such a coefficient is to make it vanish.
        smaller = space.where(self.parameters.to_public[self._holding(wrong)])
        lost = space.dimension - smaller.dimension
        optimum = self.maximise(smaller, starts, maxiter, progress)
        return replace(optimum, rank=optimum.rank + lost)

    def _wrong_signs(self, theta: Array) -> Array:
        """Which lognormals have their median on the other side of zero."""
        return self.tastes.signs * self.tastes.unpack(theta)[0] < -1e-9

    def _refuse_infinite(self, logit: Optimum) -> None:
        refuse_infinite(self.random, logit)

    def _supremum(
        self, space: Subspace, starts: tuple[Array, ...], maxiter: int, progress: bool
    ) -> Optimum:
        logit = self.logit_optimum
        if space.columns is not None:
            logit = maximise(self.logit.within(space.leading(self.n_columns)))
        self._refuse_infinite(logit)
        given = [start for start in starts if np.abs(start).max() < _ABSURD]

        def search(problem: Problem[MixedKernel]) -> Optimum:
            with progress_bar(None, "Fitting", progress) as bar:
                bar.unit = " blocks"
                refinement = Refinement(problem, self.parameters.to_public, bar)
                every_start = [*self._starts(logit.theta), *given]
                return refinement.maximise(every_start, self.draws, maxiter)

        return self.maximise_with_errors(logit, self.problem.within(space), search)

    def _holding(self, gone: Array) -> Array:
        """The places of the parameters that vanish without the marked random coefficients."""
        tastes = self.tastes
        # Their columns of L go too, or what is left could be rotated freely.
        entries = np.flatnonzero(gone[tastes.factor_rows] | gone[tastes.factor_columns])
        return np.r_[self.random.positions[gone], len(self.linear.names) + entries]

    def without_terms(self, terms: set[str]) -> Subspace:
        gone = np.array([self.linear.names[at].term in terms for at in self.random.positions])
        held, space = self._holding(gone), super().without_terms(terms)
        return space.where(self.parameters.to_public[held[~self.fixed[held]]])

    # After the fit

    def prediction_kernel(self, optimum: Optimum) -> MixedSetKernel:
        return MixedSetKernel.of(self.tastes, self.seed, optimum.direction)

    def given_choices(self, optimum: Optimum, block: SetBlock, who: Array) -> Array:
        kernel = self.problem_at(optimum).kernel
        kernel = replace(kernel, points=max(kernel.points, _POINTS_WITHOUT_A_FIT))
        return given_choices(kernel, optimum.theta, self.person_blocks, block, who)

    def at_zero(self, theta: Array) -> Array:
        """The places in θ of the spreads that are estimated on the boundary."""
        return self.tastes.zero_columns(np.abs(theta) < 1e-12)

    def score_variance(self, measured: Array, optimum: Optimum) -> Array:
        """At a spread of zero everyone's score is zero, so the information stands in."""
        zero, basis, variance = self.at_zero(optimum.theta), optimum.basis, measured.copy()
        variance[zero] = variance[:, zero] = 0.0
        information = basis[zero] @ optimum.information.matrix @ basis[zero].T
        variance[np.ix_(zero, zero)] = information * self.mean_weight
        return variance

    @property
    def plain_errors(self) -> Array:
        return np.zeros(len(self.random.names))

    def logit_comparison(self) -> Optimum | None:
        logit = self.logit_optimum
        contained = (self.tastes.signs * (self.tastes.medians @ logit.theta) >= 0).all()
        return logit if contained else None

    def extends(self, other: ChoiceSpec) -> bool:
        if type(other) is ChoiceSpec:
            return self._keeps_signs(other)
        if not isinstance(other, MixedSpec):
            return False
        mine, theirs = self.random, other.random
        return (
            theirs.kind_of.items() <= mine.kind_of.items()
            and set(theirs.correlated_labels) <= set(mine.correlated_labels)
            and type(other.tastes) in (Tastes, type(self.tastes))
            and self.people.same_as(other.people)
            and self._keeps_signs(other)
        )

    def _keeps_signs(self, other: ChoiceSpec) -> bool:
        """Whether the other's coefficients lie on the side of zero that the lognormals here do."""
        theirs = other.linear.public(other.logit_optimum.theta)
        random = other.random.labels if isinstance(other, MixedSpec) else []
        return all(
            sign * theirs[other.linear.labels.get_loc(label)] >= 0
            for label, sign in zip(self.random.labels, self.tastes.signs, strict=True)
            if label in other.linear.labels and label not in random
        )

    def has_negative_spread(self, theta: Array) -> bool:
        return bool((theta[self.n_columns + self.tastes.diagonal] < -1e-9).any())

    def zero_variances(self, kept: Collection[str]) -> Array:
        names = [{f"sd[{x}]", f"chol[{x},{x}]"} for x in self.random.labels]
        gone = [one.isdisjoint(kept) and not one.isdisjoint(self.present_labels) for one in names]
        return self.random.correlated[gone]

    def draw(self, optimum: Optimum, rng: np.random.Generator) -> Array:
        """Each subject gets new tastes, and keeps them for all their choices."""
        people, tastes, drawn = self.people, self.tastes, np.zeros(len(self.sets.table))
        counts = whole_numbers(people.frequencies, "simulate()")
        logit = LogitKernel(n_columns=self.n_columns, direction=optimum.direction)
        blocks = [
            (people.of_set[which], rows, block)
            for which, rows, block, _ in self.encoder.encode(self.sets)
        ]
        at_once = max(2**20 // len(drawn), 1)
        for done in range(0, counts.max(), at_once):
            subjects = np.arange(done, min(done + at_once, counts.max()))
            z = rng.standard_normal((len(people), tastes.dimension, len(subjects)))
            deviations = tastes.deviations(optimum.theta, z)[0]
            for who, rows, block in blocks:
                random = np.tensordot(tastes.columns, block.x, 1)
                v = np.einsum("dsn,ndr->snr", random, deviations[who])
                median = logit.utilities(optimum.theta, block)
                v += np.where(logit.alive(block), median, -np.inf)[..., None]
                best = (v + rng.gumbel(size=v.shape)).argmax(axis=0)
                chose = best == np.arange(len(rows))[:, None, None]
                drawn[rows] += (chose & (subjects < counts[who, None])).sum(axis=2)
        return drawn

    # In words

    @property
    def description(self) -> str:
        parts = [f"{kind} {', '.join(labels)}" for kind, labels in self.random.by_kind.items()]
        if self.random.correlated.all():
            parts.append("correlated")
        elif labels := self.random.correlated_labels:
            parts.append(f"correlated {', '.join(labels)}")
        return "; ".join([super().description, *parts, *self.panel_description])

    def placement(self, name: Name) -> tuple[str, str]:
        if name in self.random.names:
            correlated = name.column.startswith("chol[")
            return "Cholesky factor of the covariance" if correlated else "Spreads", name.column
        heading, stub = super().placement(name)
        kind = self.random.kind_of.get(name.label, "")
        return heading, f"{stub} (log)" if kind.endswith("lognormal") else stub

    def in_words(self) -> list[str]:
        each = self.panel_in_words("coefficients")
        lines = [f"Model: the conditional logit, averaged over random coefficients. {each}"]
        for kind, labels in self.random.by_kind.items():
            lines.append(f"{listing(labels, 12, quote=False)}: {_MEANINGS[kind]}.")
        if self.random.correlated.any():
            lines.append("Where they are correlated, sd z is that row of chol times a vector of z.")
        return lines
