"""Choice models with normal errors: independent, or with a free covariance."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mvglm.arrays import Array, slices
from mvglm.choice.data.sample import ChoiceSample
from mvglm.choice.data.sets import Sets
from mvglm.choice.kernel import ChoiceKernel
from mvglm.choice.specification import ChoiceSpec
from mvglm.core.kernel import Block, KernelT
from mvglm.core.maximise import MAXITER, maximise
from mvglm.core.parts import InMemory, Parts
from mvglm.core.problem import Optimum, Problem
from mvglm.core.subspace import Subspace
from mvglm.data.groups import Groups
from mvglm.errors import Caution, ModelError, counted, listing
from mvglm.inference.parameters import Name, Parameters
from mvglm.integrate.orthant import MOST_DIMENSIONS
from mvglm.integrate.triangles import triangle
from mvglm.probit.correlated import (
    CorrelatedKernel,
    NumberedSets,
    independent_covariance,
    packed_factor,
)
from mvglm.probit.identification import flat_directions, identified_part
from mvglm.probit.independent import IndependentKernel
from mvglm.probit.search import Effort, search
from mvglm.progress import progress_bar

MOST_CORRELATED = 20  # alternatives: 189 parameters of the covariance
PREDICTION_POINTS = 512
_UNFITTED_POINTS = 1024  # for loglike() and its derivatives, when no draws= was given
_SETS_IN_A_BLOCK = 1024


@contextmanager
def _with_progress(problem: Problem[KernelT], show: bool) -> Iterator[Problem[KernelT]]:
    with progress_bar(None, "Fitting the probit", show) as bar:
        bar.unit = " passes"
        yield replace(problem, on_pass=bar.update) if show else problem


class IndependentSpec(ChoiceSpec):
    """Independent standard normal errors."""

    title = "Conditional probit model"
    is_logit = False

    @cached_property
    def independent(self) -> Problem[ChoiceKernel]:
        """The likelihood with independent errors."""
        return replace(self.logit, kernel=IndependentKernel(n_columns=self.n_columns))

    @cached_property
    def problem(self) -> Problem[ChoiceKernel]:
        return self.independent

    def prediction_kernel(self, optimum: Optimum) -> ChoiceKernel:
        return replace(self.independent.kernel, direction=optimum.direction)

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        with _with_progress(self.problem.within(space, starts), progress) as shown:
            return maximise(shown, maxiter)

    def null_fit(self) -> tuple[float, int]:
        plain = self.encoder.offset is None and self.constraints is None
        if plain and self.sample.totals.sizes == [len(self.equations)]:
            return super().null_fit()  # under any errors, the constants reproduce the shares
        return self._constants_only(self.independent)

    @property
    def description(self) -> str:
        errors = "free covariance" if self.errors_by_alternative else "independent errors"
        return f"{super().description}; {errors}"

    def in_words(self) -> list[str]:
        return [
            "Model: the choice has the highest V_j + e_j, where the errors e are independent "
            "N(0, 1). Alternatives substitute for each other much as in the conditional logit.",
            "Integration: Gauss-Hermite quadrature, with no simulation error.",
        ]


class CorrelatedSpec(IndependentSpec):
    """Normal errors whose differences from the reference's have any covariance."""

    errors_by_alternative = True

    def __init__(self, sample: ChoiceSample, ref: Any, draws: int | None, seed: int) -> None:
        super().__init__(sample, ref)
        others = np.flatnonzero(sample.offered & (np.arange(len(self.alternatives)) != self.ref))
        if len(others) >= MOST_CORRELATED:
            raise ModelError(
                f"{sample.alt!r} has {len(others) + 1} alternatives, and covariance='free' takes "
                f"at most {MOST_CORRELATED}. Pass covariance='independent', or describe what the "
                "alternatives share with MixedLogit or NestedLogit."
            )
        # An alternative that nobody chose has no error to speak of, so nothing may build on it.
        unchosen = self.learnt.recall("unchosen errors", lambda: sample.chosen[others] == 0)
        others = others[np.argsort(unchosen, kind="stable")]
        self.differenced = [self.alternatives[a] for a in others]
        self.draws, self.prediction_points = draws, max(draws or 0, PREDICTION_POINTS)
        self.is_simulated = sample.totals.sizes[-1] > MOST_DIMENSIONS + 1
        self.kernel = CorrelatedKernel(
            n_columns=self.n_columns,
            contrasts=np.eye(len(self.alternatives))[:, others],
            points=draws or _UNFITTED_POINTS,
            shrinkage=1e-3 if self.is_simulated else 1e-4,
            seed=seed,
        )
        self.factor_names = [
            Name(None, f"chol[{self.differenced[i]},{self.differenced[j]}]")
            for i, j in zip(*triangle(len(others)), strict=True)
        ][1:]
        self.parameters = Parameters.joined([self.linear, Parameters.unchanged(self.factor_names)])

    # The likelihood

    def _blocks(self, clusters: Array | None = None) -> Parts[Any]:
        if not self.is_simulated:
            return self.encoder.blocks(self.sets, clusters).with_threads(len(self.sets) > 5000)
        blocks = []
        for which, _, block, _ in self.encoder.encode(self.sets):
            utilities = self.kernel.utilities(self.logit_optimum.theta, block)
            utilities[0] = np.inf
            block = replace(block, clusters=None if clusters is None else clusters[which])
            numbered = NumberedSets.by_utility(block, utilities, which)[0]
            blocks += [numbered.take(some) for some in slices(len(block), _SETS_IN_A_BLOCK)]
        return InMemory(blocks, threaded=True)

    @cached_property
    def problem(self) -> Problem[CorrelatedKernel]:
        factor = packed_factor(independent_covariance(len(self.differenced)))
        start = np.append(np.zeros(self.n_columns), factor)
        blocks = self.sample.blocks(self._blocks)
        return Problem(self.kernel, blocks, Subspace.whole(len(start)), (start,))

    def problem_at(self, optimum: Optimum) -> Problem[CorrelatedKernel]:
        points = optimum.points or self.kernel.points
        return self.problem.with_kernel(direction=optimum.direction, points=points)

    def prediction_kernel(self, optimum: Optimum) -> CorrelatedKernel:
        return replace(self.kernel, direction=optimum.direction, points=self.prediction_points)

    def clustered_blocks(self, groups: Groups) -> Parts[Block]:
        return self._blocks(self.cluster_of_sets(groups))

    # Fitting

    @cached_property
    def independent_optimum(self) -> Optimum:
        """The fit with independent errors."""
        return self.recalled_fit("independent errors", self.independent)

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        effort = Effort(3, 6, 2) if self.is_simulated else Effort(5, 12, 3)
        if space is not None:  # a refit starts from the whole model's maximum too
            effort = Effort(1, 3, 2) if self.is_simulated else Effort(2, 6, 3)
        if (space := space or self.problem.space).columns is None:
            linear = self.independent_optimum
        else:
            linear = maximise(self.independent.within(space.leading(self.n_columns)))

        def search_identified(problem: Problem[CorrelatedKernel]) -> Optimum:
            with_common_points = replace(problem, blocks=self.logit.blocks)
            identified = identified_part(with_common_points)
            with _with_progress(problem.within(identified), progress) as shown:
                found = search(shown, starts, effort, self.is_simulated and not self.draws, maxiter)
            if not (n_held := problem.space.dimension - identified.dimension):
                return found
            predicting = with_common_points.with_kernel(points=self.prediction_points)
            ridges = flat_directions(predicting, found.theta, n_held)
            return replace(found, flat=np.c_[found.flat, ridges])

        start = np.append(linear.theta, self.problem.starts[0][self.n_columns :])
        problem = replace(self.problem.within(space), starts=(start,))
        return self.maximise_with_errors(linear, problem, search_identified)

    def profiled(self, labels: list[str]) -> list[str]:
        if refused := [name.label for name in self.factor_names if name.label in labels]:
            raise ModelError(
                f"{listing(refused)} has no profile interval: a column of the Cholesky factor "
                "fits equally well with either sign. Use method='wald', or error_correlation()."
            )
        return labels or list(self.linear.labels)

    def extends(self, other: ChoiceSpec) -> bool:
        if not isinstance(other, CorrelatedSpec):
            return isinstance(other, IndependentSpec)
        # An offset has a scale of its own, and then it matters which variance is fixed.
        pairs = [{spec.alternatives[spec.ref], spec.differenced[0]} for spec in (self, other)]
        return other.encoder.offset is None or pairs[0] == pairs[1]

    def check_proxies(self, sets: Sets) -> None:
        count = len(self.alternatives)
        pairs, repeats = np.unique(sets.set_of_row * count + sets.alt, return_counts=True)
        if (repeats > 1).any():
            doubled = listing(self.labels[np.unique(pairs[repeats > 1] % count)])
            raise ModelError(
                f"like= puts a new alternative beside {doubled}, but a free covariance does not "
                "say how a new error goes with the old ones. Let the new alternative replace the "
                "old, fit data in which both are offered, or use NestedLogit or MixedLogit."
            )

    # Describing

    def placement(self, name: Name) -> tuple[str, str]:
        if name in self.factor_names:
            return "Cholesky factor of the differences' covariance", name.label
        return super().placement(name)

    def in_words(self) -> list[str]:
        ref = self.alternatives[self.ref]
        return [
            "Model: the choice has the highest V_j + e_j, where the errors e are normal. The "
            f"differences e_j - e_{ref} have a free covariance, with the variance of "
            f"e_{self.differenced[0]} - e_{ref} fixed at 2 to set the scale.",
            "" if self.is_simulated else "Integration: deterministic, with no simulation error.",
        ]

    @property
    def lacks_attributes(self) -> bool:
        """Whether nothing ever makes one alternative better or worse with the others unchanged."""
        parts = self.encoder.columns.parts
        return (
            all(part.option == "chooser" or len(part.design.names) == 1 for part in parts)
            and self.encoder.offset is None
            and {*self.sample.totals.sizes} <= {1, len(self.equations)}
        )

    def review(self, optimum: Optimum) -> list[Caution]:
        found = []
        if self.lacks_attributes:
            found.append(
                "These data cannot identify a free covariance: no term varies between the "
                "alternatives of a set, so any estimate of it rests on the shape of the normal "
                "curve alone. Pass covariance='independent', or add an attribute such as a price."
            )
        elif optimum.flat.shape[1] and (
            apart := self.learnt.recall("never together", self._never_together)
        ):
            found.append(
                f"No set offers {listing(apart, quote=False)}, so the data say nothing of how "
                "their errors go together. Merge alternatives, or pass covariance='independent'."
            )
        factor = self.kernel.factor(optimum.theta)
        vanished = [self.differenced[j] for j in np.flatnonzero(factor.diagonal() == 0)]
        if vanished and optimum.converged:
            found.append(
                "The likelihood is highest where the covariance is singular "
                f"({listing((f'chol[{a},{a}] = 0' for a in vanished), quote=False)}): "
                f"{counted(len(factor) - len(vanished), 'common factor')} would explain the "
                f"{len(factor)} error differences exactly. The data identify a free covariance "
                f"only weakly. The fit keeps {self.kernel.shrinkage:.2%} of it as independent "
                "noise, and its standard errors and tests are rough. Add attributes or data, or "
                "pass covariance='independent'."
            )
        elif not optimum.converged and np.abs(factor).max() > 30:
            found.append(
                f"The errors of {self.differenced[0]!r} and {self.alternatives[self.ref]!r} are "
                "becoming identical, so their difference cannot set the scale. Choose another "
                "ref=, or put another alternative first in alternatives=."
            )
        return [Caution("IdentificationWarning", message) for message in found]

    def _never_together(self) -> list[str]:
        offers = np.zeros((len(self.sets), len(self.alternatives)))
        offers[self.sets.set_of_row, self.sets.alt] = 1.0
        apart = (offers.T @ offers == 0) & np.outer(self.sample.offered, self.sample.offered)
        names = self.alternatives
        return [f"both {names[i]!r} and {names[j]!r}" for i, j in np.argwhere(np.triu(apart))]
