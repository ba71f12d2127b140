"""The nested logit and the ordered GEV."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.gev.kernel import GevKernel
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.kernel import Sums
from mvglm.core.maximise import MAXITER, maximise
from mvglm.core.newton import Precise, Status, StoppingRule, newton
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace
from mvglm.data.labels import find_label
from mvglm.errors import Caution, ModelError, is_whole, listing
from mvglm.inference.parameters import Name, Parameters

SMALL_LAMBDA, LARGE_LAMBDA = 0.01, 50.0  # a λ beyond these is on its way to 0, or to infinity


class GevSpec(ChoiceSpec):
    """Errors that are correlated within nests, by 1 − λ²."""

    is_logit = False
    errors_by_alternative = True
    kernel: GevKernel
    remedy = "Try other nests"
    table_note = "In the table, a dissimilarity is tested against 0, and not against 1."
    dissimilarities: list[Name]

    def _set_nests(self, members: Array, lambda_of: list[int], names: list[Name]) -> None:
        k = self.n_columns
        self.kernel = GevKernel(n_columns=k, members=members, lambda_of=np.array(lambda_of))
        self.dissimilarities = names
        self.parameters = Parameters.joined([self.linear, Parameters.unchanged(names)])

    @cached_property
    def problem(self) -> Problem[GevKernel]:
        start = np.append(self.logit_optimum.theta, np.ones(len(self.dissimilarities)))
        return Problem(
            self.kernel, self.logit.blocks, Subspace.whole(len(start)), (start,), _other_lambdas
        )

    def prediction_kernel(self, optimum: Optimum) -> GevKernel:
        return replace(self.kernel, direction=optimum.direction)

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        known = (
            self.recession_of(self.logit_optimum)
            if self.unchosen and not (space or self.constraints)
            else None
        )
        return self._with_runaway(maximise(self.problem.within(space, starts), maxiter, known))

    def _with_runaway(self, optimum: Optimum) -> Optimum:
        values = optimum.theta[self.kernel.lambdas]
        diverging = np.abs(values) > LARGE_LAMBDA
        settled = optimum.converged and not optimum.flat.size
        if settled or optimum.runaway is not None or not diverging.any():
            return optimum
        # So far out the likelihood looks level, though it is still rising.
        runaway = np.zeros_like(optimum.theta)
        runaway[self.kernel.lambdas] = diverging * values
        return replace(optimum, converged=False, runaway=runaway)

    def logit_comparison(self) -> Optimum | None:
        return self.logit_optimum

    def _lambda_of_nests(self) -> dict[frozenset[str], int]:
        """Which λ each nest of two or more has."""
        labels = np.array([str(label) for label in self.alternatives])
        nests = zip(self.kernel.members & self.sample.offered, self.kernel.lambda_of, strict=True)
        return {frozenset(labels[inside]): which for inside, which in nests if inside.sum() > 1}

    def extends(self, other: ChoiceSpec) -> bool:
        if type(other) is ChoiceSpec:
            return True
        if not isinstance(other, GevSpec) or type(other) is not type(self):
            return False
        mine, theirs = self._lambda_of_nests(), other._lambda_of_nests()
        # Nests that share a λ here must share one there, or both be absent, which is λ = 1.
        pairs = {(which, theirs.get(nest, -1)) for nest, which in mine.items()}
        return theirs.keys() <= mine.keys() and len(pairs) == len(set(mine.values()))

    def placement(self, name: Name) -> tuple[str, str]:
        if name in self.dissimilarities:
            return "Dissimilarity (1 is the conditional logit)", name.label
        return super().placement(name)

    def _why_vanishing(self, labels: list[str]) -> str:
        return (
            "within a nest the utilities predict the choices perfectly, or not at all. "
            f"{self.remedy}, or other terms."
        )

    def review(self, optimum: Optimum) -> list[Caution]:
        values = optimum.theta[self.kernel.lambdas]
        known = np.abs(optimum.flat[self.kernel.lambdas]).sum(axis=1) < 1e-5
        outside = [
            f"{name.label} = {value:.4g}"
            for name, value, is_known in zip(self.dissimilarities, values, known, strict=True)
            if is_known and not 0 < value <= 1
        ]
        near_zero = np.flatnonzero(known & (np.abs(values) < SMALL_LAMBDA))
        vanishing = [self.dissimilarities[i].label for i in near_zero]
        if vanishing and not optimum.converged:
            message = (
                f"{listing(vanishing)} is heading for 0, where the likelihood has no maximum: "
                f"{self._why_vanishing(vanishing)}"
            )
            return [Caution("SpecificationWarning", message)]
        if not (outside and optimum.converged):
            return []
        where = " for all values of the covariates" if values[known].min() > 0 else ""
        message = (
            f"{listing(outside, quote=False)} {'lies' if len(outside) == 1 else 'lie'} outside "
            f"(0, 1], so the model is not consistent with utility maximisation{where}. "
            f"{self.remedy}, or the conditional logit."
        )
        return [Caution("SpecificationWarning", message)]


def _other_lambdas(problem: Problem[GevKernel], best: Array) -> Iterator[Array]:
    """Points above the first maximum, if short searches from other λs reach any."""
    logit, k = problem.starts[0], problem.kernel.n_linear
    # The logit's coefficients are about β / λ, so they are scaled along with λ.
    starts = [np.append(logit[:k] * np.sqrt(value), logit[k:] * value) for value in (0.35, 2.5)]
    if (diverging := best[k:] > LARGE_LAMBDA).any():
        # The likelihood is smooth in 1 / λ at 0, so it goes on rising among negative λs. They are
        # held while the constants adapt, or the first steps would throw them back.
        for value in (-3.0, -LARGE_LAMBDA):
            start = np.append(logit[:k], np.where(diverging, value, best[k:]))
            held = problem.space.where(np.eye(len(best))[k:], start[k:])
            objective = problem.within(held).objective()
            search = newton(objective, held.coordinates(start), 30, Precise())
            yield held.point(search.theta)
    llf, space = problem.sums(best, 0).llf, problem.space
    for start in map(space.coordinates, starts):
        end = newton(problem.objective(), start, 15, _UnlessReturning(space, best))
        if end.llf > llf:
            yield space.point(end.theta)


@dataclass
class _UnlessReturning(StoppingRule[Sums]):
    """Most starts lead back to the ``known`` maximum, and are given up once a step aims at it."""

    space: Subspace
    known: Array

    def status(self, theta: Array, sums: Sums, step: Array) -> Status | None:
        returning = np.allclose(self.space.point(theta + step), self.known, rtol=0.05, atol=0.01)
        return Status.STALLED if returning else None


def count_members(nests: Any, sample: ChoiceSample) -> Array:
    """How often each nest of ``nests=`` lists each alternative, (M, J)."""
    if not isinstance(nests, Mapping) or not nests:
        raise ModelError(
            "nests= must be a dict such as {'ground': ['bus', 'car'], 'fly': ['air']}."
        )
    counts = np.zeros((len(nests), len(sample.alternatives)), int)
    for row, (name, labels) in zip(counts, nests.items(), strict=True):
        if isinstance(labels, Mapping):
            raise ModelError(
                f"nests[{name!r}] must list its alternatives, without allocations. To fix those of "
                f"a CrossNestedLogit, call fit_constrained({{'{name} ~ alpha[...]': 0.5}})."
            )
        listed = [labels] if np.isscalar(labels) else labels
        for label in listed:
            row[find_label(f"nests[{name!r}]: alternative", label, sample.alternatives)] += 1
    if absent := list(compress(sample.alternatives, ~counts.any(axis=0) & sample.offered)):
        raise ModelError(
            f"nests= leaves out {listing(absent)}. Each alternative must be in a nest, if only a "
            "nest of its own."
        )
    return counts


class NestedSpec(GevSpec):
    """Nests that divide the alternatives."""

    title = "Nested logit model"

    def __init__(self, sample: ChoiceSample, ref: Any, nests: Any, shared: bool) -> None:
        super().__init__(sample, ref)
        self.shared = shared
        members = self._members(nests)
        self.nests = {
            name: list(compress(self.alternatives, row))
            for name, row in zip(nests, members, strict=True)
        }
        sizes = (members & sample.offered).sum(axis=1)
        if sizes.max() < 2 or np.count_nonzero(sizes) < 2:
            raise ModelError(
                "nests= needs at least two nests, and one with two alternatives. Anything less "
                "is the ConditionalLogit."
            )
        free = [name for name, size in zip(nests, sizes, strict=True) if size > 1]
        lambda_of = [(0 if shared else free.index(name)) if name in free else -1 for name in nests]
        names = [Name(None, "lambda")] if shared else [Name(name, "lambda") for name in free]
        self._set_nests(members, lambda_of, names)

    def _members(self, nests: Any) -> Array:
        counts = count_members(nests, self.sample)
        if (repeated := counts.sum(axis=0) > 1).any():
            raise ModelError(
                f"nests= repeats {listing(self.labels[repeated])}. Each alternative must be in "
                "exactly one nest, if only a nest of its own. For nests that overlap, use "
                "CrossNestedLogit."
            )
        return counts > 0

    @property
    def description(self) -> str:
        nests = " ".join(f"({', '.join(map(str, labels))})" for labels in self.nests.values())
        shared = "; shared lambda" if self.shared else ""
        return f"{super().description}; nests {nests}{shared}"

    def in_words(self) -> list[str]:
        alone = list(compress(self.nests, self.kernel.lambda_of < 0))
        return [
            "Model: P(j) = P(j | nest) P(nest). Within a nest, P is proportional to "
            "exp(V_j / lambda); for a nest, to (sum of exp(V_k / lambda))^lambda.",
            f"lambda is fixed at 1 for {listing(alone)}: a nest of one has none." if alone else "",
        ]


class OrderedSpec(GevSpec):
    """Small (1987): a nest for each run of ``overlap`` + 1 neighbours, all with one ρ."""

    title = "Ordered GEV model"
    ordered = True
    remedy = "Check the order of the alternatives; try another overlap"

    def __init__(self, sample: ChoiceSample, ref: Any, overlap: Any) -> None:
        super().__init__(sample, ref)
        count = len(self.alternatives)
        if not is_whole(overlap) or not 0 < overlap < count:
            raise ModelError(f"overlap={overlap!r} must be a whole number from 1 to {count - 1}.")
        if count < 3:
            raise ModelError("An ordered GEV needs three alternatives. Use ConditionalLogit.")
        self.overlap = overlap
        behind = np.arange(count + overlap)[:, None] - np.arange(count)
        self._set_nests((behind >= 0) & (behind <= overlap), [0] * len(behind), [Name(None, "rho")])

    @property
    def description(self) -> str:
        return f"{super().description}; overlap {self.overlap}"

    def in_words(self) -> list[str]:
        return [
            f"Model: a nested logit with a nest for each run of {self.overlap + 1} neighbours, "
            "and one dissimilarity rho.",
            "Order: " + " < ".join(map(str, self.alternatives)),
        ]
