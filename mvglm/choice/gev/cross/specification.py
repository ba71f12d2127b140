"""The cross-nested logit of a sample."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations, compress
from typing import Any, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.gev.cross import search
from mvglm.choice.gev.cross.allocations import Allocations, CrossNestedParameters
from mvglm.choice.gev.cross.kernel import CrossNestedKernel
from mvglm.choice.gev.specification import NestedSpec, count_members
from mvglm.choice.kernel import SetBlock
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.maximise import MAXITER, maximise
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace
from mvglm.errors import Caution, ModelError, listing
from mvglm.inference.constraints import Constraints
from mvglm.inference.parameters import Name, Parameters
from mvglm.inference.specification import Specification

_REFIT_STARTS = 5  # beside the larger model's maximum
_BY_CRITERIA = "Compare the AIC or BIC with mvglm.compare(), or validate() on other data."


class CrossNestedSpec(NestedSpec):
    """Nests that overlap. An alternative's allocations to its nests add up to 1."""

    title = "Cross-nested logit model"
    has_irregular_hypotheses = True
    table_note = (
        f"{NestedSpec.table_note} Its interval is on the log scale, and an allocation's on the "
        "logit scale."
    )
    kernel: CrossNestedKernel
    parameters: CrossNestedParameters

    def __init__(self, sample: ChoiceSample, ref: Any, nests: Any, shared: bool) -> None:
        super().__init__(sample, ref, nests, shared)
        nested, members = self.kernel, self.kernel.members & sample.offered
        self.allocations = allocations = Allocations.of(members, nested.n_params)
        self.kernel = CrossNestedKernel(
            n_columns=self.n_columns,
            members=members,
            lambda_of=nested.lambda_of,
            allocations=allocations,
        )
        self.links = [
            Name(list(self.nests)[m], f"alpha[{self.alternatives[j]}]")
            for m, j in zip(allocations.nest, allocations.alt, strict=True)
        ]
        own = Parameters.unchanged(list(compress(self.links, ~allocations.last)))
        every = Parameters.joined([self.parameters, own])
        self.parameters = CrossNestedParameters(
            every.names,
            every.to_public,
            every.from_public,
            allocations=allocations,
            members=members,
            lambda_of=nested.lambda_of,
        )

    def _members(self, nests: Any) -> Array:
        counts = count_members(nests, self.sample)
        for name, row in zip(nests, counts, strict=True):
            if row.max() > 1:
                raise ModelError(f"nests[{name!r}] repeats {listing(self.labels[row > 1])}.")
        offered = dict(zip(nests, (counts > 0) & self.sample.offered, strict=True))
        for one, other in combinations(nests, 2):
            if offered[one].any() and (offered[one] == offered[other]).all():
                raise ModelError(
                    f"The nests {one!r} and {other!r} hold the same alternatives, so no data could "
                    "tell which is which. Leave out one of them."
                )
        return counts > 0

    # Fitting

    @cached_property
    def problem(self) -> Problem[CrossNestedKernel]:
        start = np.ones(self.kernel.n_params)
        start[: self.n_columns] = self.logit_optimum.theta
        start = self.allocations.put(start, self.allocations.equal)
        return Problem(self.kernel, self.logit.blocks, Subspace.whole(len(start)), (start,))

    def _centre(self, space: Subspace) -> Array | None:
        return search.centre(self.kernel, space, self.problem.starts[0])

    def has_room(self, space: Subspace) -> bool:
        """Whether some of it has positive λs, and allocations in [0, 1]."""
        return self._centre(space) is not None

    def constrained(self, constraints: Constraints | None) -> Self:
        spec = super().constrained(constraints)
        if constraints is None:
            return spec
        if (inside := self._centre(spec.problem.space)) is None:
            raise ModelError(
                f"No parameters of this model satisfy {constraints}: each lambda must be positive, "
                "and an alternative's allocations lie in [0, 1] and add up to 1 over its nests."
            )
        # An allocation of 1 fixes all the others of its alternative.
        space = self.allocations.face(spec.problem.space, inside)
        spec = spec.with_problem(spec.problem.within(space))
        held = space.fixes(np.eye(self.kernel.n_params)[self.kernel.lambdas])
        spec.parameters = replace(self.parameters, held=tuple(np.flatnonzero(held)))
        return spec

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        if space is None:
            self._refuse_unidentified()
        problem = replace(self.problem.within(space), starts=starts)
        return self._supremum(problem, maxiter, _REFIT_STARTS if space else search.STARTS)

    @property
    def refit_shortcut(self) -> Any:
        return partial(self._supremum, count=1)

    def _supremum(self, problem: Problem[CrossNestedKernel], maxiter: int, count: int) -> Optimum:
        """From the problem's starts and ``count`` others."""
        given, leading = problem.starts, problem.space.leading(self.n_columns)
        if leading.dimension == self.n_columns and problem.blocks is self.logit.blocks:
            linear = self.logit_optimum
        else:
            linear = maximise(replace(self.logit, blocks=problem.blocks, space=leading))
        start = np.append(linear.theta, self.problem.starts[0][self.n_columns :])
        highest = partial(search.highest, given=given, count=count, maxiter=maxiter)
        found = self.maximise_with_errors(linear, replace(problem, starts=(start,)), highest)
        return self._with_runaway(found)

    def _refuse_unidentified(self) -> None:
        k, inside = self.n_columns, self._centre(self.problem.space)
        assert inside is not None
        ridges = search.ridges(self.problem, inside)
        loose = np.linalg.norm(ridges[k:], axis=1) > 1e-6
        # Constraints may leave a parameter idle, which is then NaN and does no harm.
        harmless = self.constraints and search.of_errors_alone(ridges, k).shape == ridges.shape
        if harmless or not loose.any():
            return
        labels = self.parameters.labels[len(self.linear.names) :][loose]
        together: Array = self.logit.blocks.total(partial(_sets_with_two, self.kernel.members))
        apart = (together == 0) & (self.kernel.lambda_of >= 0)
        cause = (
            f"no set offers two alternatives of {listing(compress(self.nests, apart))}. Give each "
            "of them a nest of its own"
            if apart.any()
            else "the sets differ too little to show which alternatives draw on each other. Add an "
            "attribute that varies between sets, such as a price, or use fewer nests"
        )
        given = f", given {self.constraints}" if self.constraints else ""
        raise ModelError(
            f"These data cannot identify {listing(labels, 12)}{given}: {cause}; or fix such "
            "parameters with fit_constrained()."
        )

    # Smaller models

    @property
    def plain_errors(self) -> Array:
        own = self._centre(self.problem.space)[self.n_columns :]  # type: ignore[index]
        own[: len(self.dissimilarities)] = 1.0
        return own

    def logit_comparison(self) -> None:
        """Its likelihood ratio is not chi-squared; `CrossNestedResults` has another test."""
        return None

    def _nest_sets(self) -> list[frozenset[str]]:
        return [frozenset(map(str, self.labels[inside])) for inside in self.kernel.members]

    def extends(self, other: ChoiceSpec) -> bool:
        if not isinstance(other, NestedSpec):
            return type(other) is ChoiceSpec
        if self.shared and not other.shared and len(other.dissimilarities) > 1:
            return False
        # Each of its nests must be what empty links leave of one of these, or have λ = 1 here.
        theirs = other._lambda_of_nests().keys()
        mine = self._nest_sets()
        whole = frozenset(map(str, self.labels[self.kernel.members.sum(axis=0) == 1]))
        return all(any(one & whole <= nest <= one for one in mine) for nest in theirs)

    @property
    def _moving(self) -> Array:
        """The links that no constraint fixes."""
        return ~self.problem.space.fixes(self.allocations.rows)

    def irregular(self, null: Subspace | None) -> str:
        errors = np.eye(self.kernel.n_params)[self.n_columns :]
        if null is None or null.rank(errors) == self.problem.space.rank(errors):
            return ""
        return self._irregular(null, self._moving)

    def _irregular(self, null: Subspace, moving: Array) -> str:
        """Within a model in which these links are free."""
        allocations = self.allocations
        if (inside := self._centre(null)) is None:
            return (
                "the hypothesis has a lambda that is not positive, or an allocation beyond 0 or 1."
            )
        if (empty := (allocations.values(inside) == 0) & moving).any():
            return (
                f"{listing(name.label for name in compress(self.links, empty))} = 0 is on the "
                f"boundary, where no test statistic is chi-squared. {_BY_CRITERIA}"
            )
        rows = np.eye(len(inside))[self.kernel.lambdas]
        plain = np.append([null.satisfies(row[None], 1.0) for row in rows], True)
        # What an alternative has in two nests with λ = 1 can move from one to the other.
        idle = plain[self.kernel.lambda_of[allocations.nest]] & moving
        if (np.bincount(allocations.alt, idle) > 1).any():
            return (
                "with lambdas of 1 the allocations are not identified, so the statistic is not "
                "chi-squared. The cross-nested fit's test_against_logit() is valid."
            )
        return ""

    def irregular_against(self, smaller: Specification) -> str:
        space, k = self.problem.space, self.n_columns
        errors = np.eye(self.kernel.n_params)[k:]
        if not isinstance(smaller, NestedSpec):
            return self.irregular(space.where(errors, self.plain_errors))
        if not isinstance(smaller, CrossNestedSpec) or {*self._nest_sets()} != {
            *smaller._nest_sets()
        }:
            return (
                "the smaller model's nests are these with an allocation of 0. That is on the "
                f"boundary, where no test statistic is chi-squared. {_BY_CRITERIA}"
            )
        moving = dict(zip(self._links_by_members(), self._moving, strict=True))
        freed = np.array([moving[link] for link in smaller._links_by_members()])
        return smaller._irregular(smaller.problem.space, freed)

    def _links_by_members(self) -> list[tuple[frozenset[str], str]]:
        """The links, in terms that no name or order changes."""
        nests, links = self._nest_sets(), self.allocations
        return [(nests[m], str(self.labels[j])) for m, j in zip(links.nest, links.alt, strict=True)]

    # In words

    def placement(self, name: Name) -> tuple[str, str]:
        if name in self.links:
            return "Allocation (the last nest has the rest)", name.label
        return super().placement(name)

    def in_words(self) -> list[str]:
        return [
            "Model: P(j) = sum over its nests of P(j | nest) P(nest). Within a nest, P is "
            "proportional to (alpha_j exp(V_j))^(1 / lambda); for a nest, to the sum of those to "
            "the power lambda. alpha_j is the share of j that belongs to the nest.",
            *super().in_words()[1:],
        ]

    def _why_vanishing(self, labels: list[str]) -> str:
        held = dict.fromkeys(labels, 0.1)
        return (
            "in these data the nest's alternatives could be perfect substitutes, as is common "
            f"with a few hundred sets. Fix it, as in fit_constrained({held}); or try "
            f"{'' if self.shared else 'shared_lambda=True, or '}other nests."
        )

    def review(self, optimum: Optimum) -> list[Caution]:
        found, allocations = super().review(optimum), self.allocations
        if not optimum.converged:
            return found
        empty = (allocations.values(optimum.theta) == 0) & self._moving
        edge, undefined = self.parameters.boundary(optimum.theta)
        sentences = []
        if empty.any():
            pairs = zip(allocations.alt[empty], compress(self.links, empty), strict=True)
            gone = (f"{self.alternatives[j]!r} in {name.equation!r}" for j, name in pairs)
            values, labels = self.parameters.public(optimum.theta), self.parameters.labels
            shown = np.flatnonzero(edge & ~undefined & ~self.fixed)
            at = listing((f"{labels[i]} = {values[i]:g}" for i in shown), 12, quote=False)
            sentences.append(
                f"The likelihood is highest on the boundary{at and f' ({at})'}, with no part of "
                f"{listing(gone, 12, quote=False)}. An allocation of 0 or 1 has no standard error, "
                "and the others take it as known; conf_int(method='profile') does not. Nests "
                "without that overlap fit as well."
            )
        if undefined.any():
            sentences.append(
                f"{listing(self.parameters.labels[undefined])} is NaN: with these allocations no "
                "two alternatives are left in the nest."
            )
        return [Caution("IdentificationWarning", " ".join(sentences))] * bool(sentences) + found


def _sets_with_two(members: Array, block: SetBlock) -> Array:
    """How many sets offer two or more alternatives of each nest."""
    return (members[:, block.alt].sum(axis=1) > 1).sum(axis=1)
