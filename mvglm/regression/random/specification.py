"""A regression with normal random effects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.kernel import Kernel
from mvglm.core.maximise import MAXITER, at_infinity, in_the_limit, maximise
from mvglm.core.parts import Parts, single_threaded_blas
from mvglm.core.problem import Optimum, Problem
from mvglm.core.separation import Recession
from mvglm.core.subspace import Subspace, span_and_complement
from mvglm.errors import DataError, ModelError, span
from mvglm.inference.group_level import GroupLevel
from mvglm.inference.parameters import Name
from mvglm.inference.specification import Specification
from mvglm.progress import progress_bar
from mvglm.regression.data.cells import Cells
from mvglm.regression.random.averaged import AveragedKernel
from mvglm.regression.random.crossed import CrossedKernel
from mvglm.regression.random.encoder import RandomEncoder
from mvglm.regression.random.expected import linear_information
from mvglm.regression.random.groups import Groupings, check_effect_count
from mvglm.regression.random.kernel import MarginalKernel
from mvglm.regression.random.levels import group_level_columns
from mvglm.regression.random.nested import NestedKernel, product_nodes
from mvglm.regression.random.parameters import RandomParameters
from mvglm.regression.random.search import ORDERS, laplace_errors, supremum
from mvglm.regression.random.structure import Structure, read_terms
from mvglm.regression.specification import RegressionSpec

# How much each start magnifies the coefficients of the model without effects, and its spreads.
_STARTS = ((1.05, 0.5), (1.4, 1.5))


class RandomSpec(RegressionSpec):
    """Its `kernel` predicts, averaged over the effects; its `problem` has the likelihood."""

    has_random_effects = True
    has_score_tests = False
    has_expected_information = False
    runaway_remedy = (
        "A standard deviation does this when, within every group, the covariates put the responses "
        "in a perfect order, or a category is given always or never. Simplify the random terms, "
        "merge categories, or use fit_gee() without those terms."
    )
    prediction_note = "The random effects are averaged over."
    separation_remedy = "For finite estimates, merge categories or levels."
    kernel: AveragedKernel
    encoder: RandomEncoder
    parameters: RandomParameters

    def __init__(self, plain: RegressionSpec) -> None:
        """``plain`` is the same model, with its formula's random terms ignored."""
        _check_options(plain)
        vars(self).update(vars(plain))
        self.plain, self.title = plain, plain.title.replace(" model", " random-effects model")
        blocks = read_terms(plain)
        ids = {term.grouping: term.ids for term in self.formula.random}
        sizes = Counter(effect.grouping for block in blocks for effect in block.effects)
        for name, size in sizes.items():
            check_effect_count(repr(name), size)
        learn = partial(Groupings.learn, plain, sizes)
        self.groupings = groupings = self.learnt.record("groupings", Groupings, learn)
        self.structure = Structure(blocks, groupings.names, self.equations, self.sign)
        self.parameters = RandomParameters.of(plain.parameters, self.structure)
        steepest = float(plain.kernel.loadings.max())
        self.kernel = AveragedKernel(
            **vars(plain.kernel),
            effects=self.structure.effects,
            smoothness=(np.pi if self.family.link in ("logit", "probit") else 1.0) / steepest,
        )
        shared: dict[str, Any] = vars(plain.encoder) | {"kernel": self.kernel}
        self.encoder = RandomEncoder(
            **shared,
            structure=self.structure,
            ids=[ids[name] for name in groupings.names],
            nested=groupings.nested,
        )
        self.group_levels = self._group_levels()

    def _group_levels(self) -> list[GroupLevel]:
        learn = partial(group_level_columns, self.encoder, self.parameters, self.cells)
        kernel, effects, levels = self.kernel, self.structure.effects, []
        equations = np.eye(kernel.n_equations) if effects.by_equation else kernel.loadings[:, None]
        for level, columns in enumerate(self.learnt.recall("group-level columns", learn)):
            name, count = self.groupings.names[level], self.groupings.counts[level]
            used = columns["constant"]
            if count <= used and (name, "Intercept") not in {
                (e.grouping, e.column) for e in self.structure.names
            }:
                used = min(
                    columns["between"].shape[1] - used, count - 1
                )  # fixed intercepts, random slopes
            if count <= used:
                raise DataError(
                    f"The fixed terms give each of the {count:,} groups of {name!r} an intercept "
                    "of its own, so nothing is left for their random effects. Take out either the "
                    "random term, or terms that describe whole groups."
                )
            own, shared = np.split(columns["between"], [kernel.n_own])
            linear = np.vstack([np.kron(equations, own), np.tile(shared, equations.shape[1])])
            spreads = np.eye(len(effects.basis))[
                :, effects.grouping[self.structure.pairs[:, 0]] == level
            ]
            directions = linalg.block_diag(linear, spreads)
            levels.append(GroupLevel(name, count, count - used, directions, equations.shape[1]))
        return sorted(levels, key=lambda one: one.df)

    # The likelihood

    @cached_property
    def problem(self) -> Problem[MarginalKernel]:  # type: ignore[override]
        effects, plain = self.structure.effects, self.plain.problem
        kernel: MarginalKernel = CrossedKernel(regression=self.plain.kernel, effects=effects)
        if self.groupings.nested:  # for parameters that the user gives, with no fit to choose
            order = ORDERS[effects.dimension][-2]
            kernel = NestedKernel(regression=self.plain.kernel, effects=effects, order=order)
        names = [*self.sample.keys, *self.formula.ids]
        blocks = self.cells.expand(lambda cells: [cells.pooled_if_shorter(names)])
        held = span_and_complement(plain.space.basis)[1].T
        return Problem(
            kernel,
            blocks.expand(self.encoder.group_blocks).with_threads(self.nobs > 50_000),
            Subspace.whole(kernel.n_params).where(np.pad(held, ((0, 0), (0, len(effects.basis))))),
            (self._starts(plain.starts[0])[0],),
        )

    def margin_problem(self, optimum: Optimum) -> Problem[Kernel]:
        return replace(self.problem, blocks=self.plain.problem.blocks)

    def problem_at(self, optimum: Optimum) -> Problem[MarginalKernel]:
        problem = self.problem.with_kernel(direction=optimum.direction)
        return problem.with_kernel(order=optimum.points) if optimum.points else problem

    def score_information(self, null: Optimum) -> Array:
        """For the test of parallel slopes alone, in which the spreads are taken as known."""
        problem = self.problem_at(null)
        shift = np.append(
            np.outer(self.kernel.loadings, self.constant), np.zeros(self.kernel.n_shared)
        )
        linear = problem.blocks.total(
            partial(linear_information, problem.kernel, null.theta, shift)
        )
        return linalg.block_diag(linear, np.eye(len(self.structure.pairs)))

    def _starts(self, linear: Array) -> list[Array]:
        unit = self.parameters.is_sd / self.kernel.loadings.max()
        return [np.append(factor * linear, spread * unit) for factor, spread in _STARTS]

    def _plain_problem(self, space: Subspace, starts: tuple[Array, ...]) -> Problem[Any]:
        count = self.kernel.n_linear
        starts = tuple(start[:count] for start in (*self.problem.starts[1:], *starts))
        return self.plain.problem.within(space.leading(count), starts)

    def plain_optimum(self, space: Subspace, starts: tuple[Array, ...] = ()) -> Optimum:
        """The supremum without the effects, for the linear parameters of a space."""
        return maximise(self._plain_problem(space, starts))

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        """The effects move no margin, so the same estimates are infinite as without them."""
        problem = self.problem.within(space)
        plain, whole = self.plain_optimum(problem.space, starts), problem.space
        if plain.direction is not None and plain.llf > -1e-9:
            raise DataError(
                f"Separation: the covariates predict {self.response_name!r} perfectly, so nothing "
                "is left for random effects to explain. Take out the term that does so."
            )
        usual = self._starts(plain.theta if plain.converged else self.plain.problem.starts[0])
        # Constraints may keep the coefficients from being magnified.
        usual += [np.append(plain.theta, usual[0][len(plain.theta) :])] if whole.shift.any() else []
        problem = replace(problem, starts=(*usual, *starts))
        idle = whole.leading(len(plain.theta)).dimension - plain.rank
        recession = Recession(plain.direction, plain.unbounded, idle).padded(
            len(self.structure.pairs)
        )
        if plain.unbounded.shape[1]:
            problem = in_the_limit(problem, recession, usual[0])
        with single_threaded_blas(), progress_bar(None, "Fitting", progress) as bar:
            bar.unit = " passes"
            shown: Problem[Any] = replace(problem, on_pass=bar.update)
            optimum = supremum(shown, self._freely_correlated(whole), maxiter, space is None)
        if plain.unbounded.shape[1]:
            optimum = at_infinity(optimum, problem, recession, whole.dimension - idle)
        optimum = self._tidied(optimum, whole)
        if isinstance(problem.kernel, NestedKernel) or space is not None or not optimum.converged:
            return optimum
        return replace(optimum, integration=laplace_errors(shown, optimum, self.parameters))

    def _freely_correlated(self, space: Subspace) -> list[Array]:
        """The places of the effects of each term whose covariance this space leaves alone."""
        if self.problem.kernel.effects is not self.structure.effects:  # a profile has its own order
            return []
        free = np.linalg.norm(space.basis[self.parameters.spreads], axis=1) > 1 - 1e-9
        held = self.structure.pairs[~free, 0]
        return [
            one for one in self.structure.places if len(one) > 1 and not np.isin(one, held).any()
        ]

    def points(self, optimum: Optimum) -> int:
        """The nodes of the quadrature at which each row was evaluated."""
        return product_nodes(optimum.points, self.structure.effects.sizes).shape[1]

    def _tidied(self, optimum: Optimum, space: Subspace) -> Optimum:
        """With exact zeros on the boundary, and a positive diagonal where the space allows."""
        effects, spreads = self.problem.kernel.effects, self.parameters.spreads
        theta = optimum.theta.copy()
        theta[spreads] = effects.snapped(theta[spreads])
        if space.holds(Subspace(theta, np.empty((len(theta), 0)))):
            optimum = replace(optimum, theta=theta)
        for column in np.flatnonzero(
            np.diag(self.structure.to_raw @ effects.factor(theta[spreads])) < 0
        ):
            signs = np.ones(len(theta))
            signs[spreads] = np.where(effects.basis[:, :, column].any(axis=1), -1, 1)
            if space.holds(Subspace(signs * space.shift, signs[:, None] * space.basis)):
                optimum = optimum.mapped(np.diag(signs))
        return optimum

    def has_negative_spread(self, theta: Array) -> bool:
        return bool(np.diag(self.structure.raw_factor(theta[self.parameters.spreads])).min() < 0)

    def variant(
        self, cells: Parts[Cells] | None = None, linear: bool = False, **changes: Any
    ) -> RandomSpec:
        spec = RandomSpec(self.plain.variant(cells, linear, **changes))
        return spec if changes else spec.constrained(self.constraints)

    # Smaller models

    def null_space(self) -> Subspace:
        """The intercepts, and all the random effects."""
        count, linear = len(self.structure.pairs), self.plain.null_space().basis
        return self.spanned_by(linalg.block_diag(linear, np.eye(count)))

    def null_fit(self) -> tuple[float, int]:
        null = self.maximise(self.null_space())
        return null.llf if null.converged else np.nan, null.rank

    def zero_variances(self, kept: Collection[str]) -> Array:
        gone = [
            len(block.effects) > 1
            for block in self.structure.blocks
            for effect in block.effects
            if effect.label not in kept and effect.label in self.present_labels
        ]
        return np.array(gone, dtype=bool)

    @property
    def fixed_part(self) -> RegressionSpec:
        if self.constraints is None:
            return self.plain
        plain = self.plain.with_problem(self._plain_problem(self.problem.space, ()))
        plain.constraints = self.constraints
        return plain

    @property
    def constrains_spreads(self) -> bool:
        return bool(self.constraints and self.constraints.rows[:, self.parameters.spreads].any())

    def approximated_as(self, larger: Specification) -> RandomSpec | None:
        """Quadrature within the groups of one grouping is all that the crossed kernel does."""
        is_crossed = isinstance(larger, RandomSpec) and not larger.groupings.nested
        if not (is_crossed and self.groupings.nested and len(self.groupings.names) > 1):
            return None
        kernel = CrossedKernel(regression=self.plain.kernel, effects=self.structure.effects)
        blocks = self.cells.expand(replace(self.encoder, nested=False).group_blocks)
        return self.with_problem(replace(self.problem, kernel=kernel, blocks=blocks))

    def effects_of(self, other: RegressionSpec) -> list[str] | None:
        if not isinstance(other, RandomSpec):
            return []
        if self.constrains_spreads and str(self.constraints) != str(other.constraints):
            return None
        if self.structure.effects.by_equation != other.structure.effects.by_equation:
            return None
        same, kept = self._same_groupings(other), []
        for theirs in other.structure.blocks:
            # Correlated effects of all the equations are the same whatever the reference is.
            present = (effect for effect in theirs.effects if effect.label in other.present_labels)
            wanted = {(same.get(effect.grouping), effect.column) for effect in present}
            each = (
                [e for e in own.effects if (e.grouping, e.column) in wanted]
                for own in self.structure.blocks
            )
            found = max(each, key=len)
            if {(effect.grouping, effect.column) for effect in found} != wanted:
                return None
            kept += [effect.label for effect in found]
        return kept

    def _same_groupings(self, other: RandomSpec) -> dict[str, str]:
        """The other's groupings that are also here, under their names here."""
        theirs, own = (
            list(zip(one.names, one.counts, one.signatures, strict=True))
            for one in (other.groupings, self.groupings)
        )
        # Of several alike, that of the same name comes last and stays.
        pairs = sorted(product(theirs, own), key=lambda pair: pair[0][0] == pair[1][0])
        return {a[0]: b[0] for a, b in pairs if a[1] == b[1] and abs(a[2] - b[2]) < 1e-6}

    # Variances

    def check_cov_type(self, name: str) -> None:
        if name != "nonrobust":
            raise ModelError(
                f"cov_type={name!r} is not offered with random effects, which already allow for "
                "the groups. Leave it out. For larger clusters, give them a random term too; for "
                "standard errors that do not rest on normal effects, use fit_gee() without any."
            )

    # In words

    def placement(self, name: Name) -> tuple[str, str]:
        if name in self.plain.parameters.names:
            return super().placement(name)
        place = self.parameters.names[self.parameters.spreads].index(name)
        grouping = self.structure.names[self.structure.pairs[place, 0]].grouping
        return f"Random effects of {grouping}", name.column.removesuffix(f" | {grouping}]") + "]"

    def effects_in_words(self, equation: Any) -> list[str]:
        every = (effect for block in self.structure.blocks for effect in block.effects)
        return [
            f"u[{e.name} | {e.grouping}]" + ("" if e.column == "Intercept" else f" {e.column}")
            for e in every
            if e.equation is None or e.equation == equation
        ]

    def groups_in_words(self) -> list[str]:
        """How many groups each grouping has, and their sizes."""
        found = self.groupings
        return [
            f"{count:,} groups of {name}, with {span(round(fewest), round(most))} responses each"
            for name, count, fewest, most in zip(
                found.names, found.counts, found.fewest, found.most, strict=True
            )
        ]


def _check_options(spec: RegressionSpec) -> None:
    if not spec.family.takes_groups:
        raise ModelError(
            f"A {spec.title.lower()} takes no random effects. Use BaselineCategory, or leave them "
            "out and pass cov_type='cluster' to fit()."
        )
    if spec.scale_formula is not None:
        raise ModelError("scale= cannot be combined with random effects. Use nonparallel= instead.")
    if spec.has_sampling_weights:
        raise ModelError(
            "With random effects, sampling weights would be needed for the groups and for the rows "
            "within them, and one column cannot say both. Leave out the random terms, and pass "
            "cov_type='cluster' to fit(). If the weights count responses, pass freq_weights=."
        )
