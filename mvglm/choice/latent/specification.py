"""The latent class logit: a conditional logit in each of a few classes of people."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.kernel import SetBlock
from mvglm.choice.latent import search
from mvglm.choice.latent.diagnosis import review_search, separated_classes
from mvglm.choice.latent.kernel import LatentKernel
from mvglm.choice.latent.membership import MemberEncoder, Membership
from mvglm.choice.latent.parameters import ClassParameters
from mvglm.choice.latent.set_kernel import LatentSetKernel
from mvglm.choice.panel.kernel import PersonBlock
from mvglm.choice.panel.specification import PanelSpec
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.information import Information
from mvglm.core.maximise import MAXITER
from mvglm.core.parts import InMemory, single_threaded_blas
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.data.screening import whole_numbers
from mvglm.errors import Caution, ModelError, listing
from mvglm.inference.constraints import Constraints
from mvglm.inference.parameters import Name
from mvglm.inference.specification import Meaning, aliasing_cautions
from mvglm.progress import progress_bar

NO_CHI_SQUARED = (
    "the smaller model leaves the shares of some classes unidentified, so the statistic does not "
    "have a chi-squared distribution. Compare the BIC, with mvglm.compare()."
)


class LatentSpec(PanelSpec):
    """Each person is in one class, whose coefficients they use for all their choices."""

    title = "Latent class logit model"
    runaway_remedy = "Fit fewer classes, or share some coefficients between them with shared=."
    has_score_tests = False
    has_irregular_hypotheses = True
    refit_shortcut = staticmethod(search.supremum_near)

    def __init__(
        self, sample: ChoiceSample, ref: Any, count: int, shared: Any, starts: int | None, seed: int
    ) -> None:
        super().__init__(sample, ref)
        if count > self.panel.people:
            raise ModelError(
                f"classes={count} is more than the {self.panel.people:,.10g} people. Fit fewer, "
                "and check that panel= names the person."
            )
        self.starts, self.seed = starts, seed
        self.membership = Membership.learn(sample, count, lambda: self.people)
        self.encoder = MemberEncoder(**vars(self.encoder), membership=self.membership)
        self.by_class = ClassParameters.read(self.linear, self.membership, count, shared)
        self.classes, self.parameters = self.by_class.classes, self.by_class.parameters
        self.class_names = self.by_class.class_names
        self.designs.append(self.membership.design)
        self.terms |= {
            term: frozenset(("membership", code) for code in codes)
            for term, codes in self.membership.terms.items()
        }

    @cached_property
    def person_blocks(self) -> list[PersonBlock]:
        covariates = np.empty((self.classes.n_covariates, len(self.people)))
        covariates[:, self.people.of_set] = self.membership.of_sets(self.sets)[0]
        blocks = self.people.blocks(self.encoder)
        return [replace(block, covariates=covariates[:, block.number]) for block in blocks]

    # Fitting

    @cached_property
    def problem(self) -> Problem[LatentKernel]:
        return Problem(
            LatentKernel(classes=self.classes),
            self.sample.blocks(lambda: InMemory(self.person_blocks)),
            Subspace.whole(self.classes.n_params),
            tuple(islice(self._random_starts(), 1)),
        )

    def _random_starts(self) -> Iterable[Array]:
        return search.random_starts(self.classes, self.logit_optimum.theta, self.seed)

    def margin_problem(self, optimum: Optimum) -> Problem[Any]:
        problem: Problem[Any] = self.problem_at(optimum)
        if not self.sample.has_rows:
            return problem
        members = problem.blocks.expand(lambda block: [problem.kernel.with_members(block)])
        return replace(problem, blocks=members)

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        unit, wanted = self.mean_weight, 1 if self.classes.count == 1 else self.starts
        problem = self.problem.within(space).with_weights_over(unit)
        every = chain(starts, islice(self._random_starts(), wanted or search.MOST_STARTS))
        fewest = len(starts) + (wanted or search.FEWEST_STARTS)
        with single_threaded_blas(), progress_bar(every, "Starts", progress) as bar:
            found = search.highest(problem, bar, fewest, maxiter).with_weights_times(unit)
        return self._by_falling_share(found, problem.space)

    def maximum_near(self, space: Subspace, start: Array) -> Optimum:
        """From one start, with the classes left in their places. For data without weights."""
        with single_threaded_blas():
            return search.supremum_near(self.problem.within(space), MAXITER, start)

    def _by_falling_share(self, optimum: Optimum, space: Subspace) -> Optimum:
        """Unless the constraints tell the classes apart."""
        order = np.argsort(-self.class_shares(optimum)[:, 0].round(9), kind="stable")
        change = self.classes.reordering(order)
        if not space.holds(Subspace(change @ space.shift, change @ space.basis)):
            return optimum
        optimum = optimum.mapped(change)
        unbounded, flat = (span_and_complement(v)[0] for v in (optimum.unbounded, optimum.flat))
        basis, triangle = np.linalg.qr(optimum.basis)
        back = np.linalg.inv(triangle)
        information = Information(back.T @ optimum.information.matrix @ back)
        return replace(
            optimum, basis=basis, information=information, unbounded=unbounded, flat=flat
        )

    def review(self, optimum: Optimum) -> list[Caution]:
        return review_search(optimum, self.mean_weight) if optimum.converged else []

    def explain_separation(self, optimum: Optimum) -> tuple[list[Any], list[str], str]:
        kernel, shares = self.kernel_at(optimum), self.class_shares(optimum)[:, 0]
        reasons = separated_classes(kernel, self.person_blocks, self.class_names, shares)
        if self.unchosen:
            reasons.insert(0, f"nobody chose {listing(self.unchosen)}")
        remedy = (
            "For finite estimates, fit fewer classes, share those coefficients with shared=, or "
            "fix them with fit_constrained()."
        )
        return self.unchosen, reasons, remedy

    def cautions(self) -> list[Caution]:
        design, whitening = self.membership.design, self.membership.whitening
        return [*super().cautions(), *aliasing_cautions(design.names, whitening, " of membership=")]

    # Smaller models

    @property
    def is_identified_without_terms(self) -> bool:
        return False

    def constrained(self, constraints: Constraints | None) -> Self:
        spec = super().constrained(constraints)
        spec.contains_null = constraints is None  # the null model has one class
        return spec

    def irregular(self, null: Subspace | None) -> str:
        if self.classes.count == 1:
            return ""
        if null is None:
            return NO_CHI_SQUARED
        coefficients = self.classes.coefficients
        pairs = zip(*np.triu_indices(self.classes.count, 1), strict=True)
        alike = any(null.satisfies(coefficients[a] - coefficients[b]) for a, b in pairs)
        return NO_CHI_SQUARED if alike else ""

    def irregular_against(self, other: Any) -> str:
        count = other.classes.count if isinstance(other, LatentSpec) else 1
        return "" if count == self.classes.count else NO_CHI_SQUARED

    def extends(self, other: ChoiceSpec) -> bool:
        if self.constraints is not None and self.irregular_against(other):
            return False
        if not isinstance(other, LatentSpec):
            return type(other) is ChoiceSpec
        return (
            self.people.same_as(other.people)
            and other.classes.count <= self.classes.count
            and other.by_class.is_within(self.by_class)
        )

    def image_of(self, other: ChoiceSpec) -> Subspace | None:
        if not isinstance(other, LatentSpec) or other.classes.count != self.classes.count:
            return None
        mapping, space = self.by_class.from_smaller(other.by_class), other.problem.space
        return Subspace(mapping @ space.shift, span_and_complement(mapping @ space.basis)[0])

    # After the fit

    def kernel_at(self, optimum: Optimum) -> LatentKernel:
        return LatentKernel(classes=self.classes, direction=optimum.direction)

    def prediction_kernel(self, optimum: Optimum) -> LatentSetKernel:
        return self.kernel_at(optimum).of_sets()

    def class_shares(self, optimum: Optimum) -> Array:
        """Each class's mean probability over the people, with its gradient, (C, 1 + k)."""
        kernel, total, weight = self.prediction_kernel(optimum), np.zeros(1), 0.0
        for block in self.person_blocks:
            sets = kernel.of_membership(block.covariates)
            p, gradients = kernel.logit.probability_gradients(optimum.theta, sets)
            total = total + np.c_[p @ block.weights, block.weights @ gradients]
            weight += block.weights.sum()
        return total / weight

    def posterior(self, optimum: Optimum) -> Array:
        """Each person's probability of each class given their choices, (C, people)."""
        kernel, found = self.kernel_at(optimum), np.empty((self.classes.count, len(self.people)))
        for block in self.person_blocks:
            found[:, block.number] = kernel.by_class(optimum.theta, block).posterior
        return found

    def given_choices(self, optimum: Optimum, block: SetBlock, who: Array) -> Array:
        by_class = self.prediction_kernel(optimum).by_class(optimum.theta, block)
        return np.einsum("cn,csn->sn", self.posterior(optimum)[:, who], by_class)

    def of_class(self, position: int) -> Self:
        """The model whose `linear` parameters are one class's, as functions of all of θ."""
        spec, own = copy(self), self.classes.coefficients[position]
        spec.linear = replace(self.linear, to_public=self.linear.to_public @ own)
        return spec

    def draw(self, optimum: Optimum, rng: np.random.Generator) -> Array:
        """Each subject gets a new class, and keeps it for all their choices."""
        people, kernel = self.people, self.prediction_kernel(optimum)
        prior, drawn = np.empty((len(people), self.classes.count)), np.zeros(len(self.sets.table))
        for some in self.person_blocks:
            prior[some.number] = self.kernel_at(optimum).by_class(optimum.theta, some).prior.T
        members = rng.multinomial(whole_numbers(people.frequencies, "simulate()"), prior)
        for which, rows, block, _ in self.encoder.encode(self.sets):
            p = kernel.by_class(optimum.theta, block).transpose(2, 0, 1)
            drawn[rows] = rng.multinomial(members[people.of_set[which]], p).sum(axis=1).T
        return drawn

    # In words

    @property
    def description(self) -> str:
        parts = [super().description, f"classes={self.classes.count}"]
        if labels := self.by_class.shared_labels:
            parts.append(f"shared {', '.join(labels)}")
        return "; ".join([*parts, *self.panel_description])

    def placement(self, name: Name) -> tuple[str, str]:
        if name.equation in self.class_names:
            return name.equation.capitalize(), name.column
        if name.label in self.by_class.shared_labels:
            return "Common to all classes", name.label
        which = name.equation.removeprefix("share(").removesuffix(")")
        return f"Membership of {which}, against {self.class_names[-1]}", name.column

    def meaning(self) -> Meaning:
        shown = [*self.class_names, *self.by_class.share_names]
        headings = {name: name for name in shown}
        return Meaning(headings, "Class", shown, False, False, "")

    @property
    def slope_equations(self) -> list[Any]:
        return self.class_names

    @property
    def outcome_title(self) -> str:
        return super().meaning().title

    def in_words(self) -> list[str]:
        each = self.panel_in_words("class")
        logit = "a logit of the person's covariates" if self.membership.terms else "constant"
        return [
            f"Model: a conditional logit in each class, averaged over the classes, whose "
            f"probabilities are {logit}. {each}"
        ]
