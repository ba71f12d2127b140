"""The model of a measurement, on a sample. Its parameters are the slopes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from mvglm.arrays import Array
from mvglm.core.kernel import DIVERGES, Block
from mvglm.core.maximise import MAXITER, maximise
from mvglm.core.newton import Precise, newton
from mvglm.core.parts import InMemory, Parts
from mvglm.core.problem import Optimum, Problem
from mvglm.core.separation import find_recession
from mvglm.core.subspace import Subspace
from mvglm.data.groups import Groups, refuse_missing_ids
from mvglm.errors import ModelError, listing
from mvglm.inference.parameters import Name, Parameters
from mvglm.inference.specification import Meaning, Specification
from mvglm.regression import families
from mvglm.regression.continuous.kernel import ProfileKernel, RankedRows, Solution
from mvglm.regression.continuous.separation import PairKernel, loose_directions, pairs_within
from mvglm.regression.data.cells import Cells
from mvglm.regression.data.measurement import Measurement
from mvglm.regression.links import LINKS
from mvglm.regression.specification import RegressionSpec


class Continuous(families.Cumulative):
    """At every threshold it is the same binary regression, which is all that the design needs."""

    adjective = "Continuous cumulative"

    def modelled(self, categories: list[Any], totals: Array) -> Array:
        return np.array([0, len(categories) - 1])


class ContinuousSpec(RegressionSpec):
    """Its `kernel` and `encoder` are of one threshold, and its `problem` of the slopes alone."""

    has_expected_information = False  # of a cluster on its own
    runaway_remedy = "Simplify the model, or use another link."
    separation_remedy = "For finite estimates, merge levels or leave the term out."

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        assert isinstance(self.sample.response, Measurement)
        self.values, self.equations = self.sample.response.values, ["j"]
        # Every slope narrows the fitted spread, as in a linear model, and so inflates the ratio.
        self.fewest_for_lr = 20 * self.kernel.n_shared

    # Building

    def _parameters(self, shift: Array | None) -> Parameters:
        every = super()._parameters(shift)
        self.origin = every.to_public[0, 1:]  # the working columns where the raw ones are zero
        return Parameters(every.names[1:], every.to_public[1:, 1:], every.from_public[1:, 1:])

    def _likelihood(self) -> Problem[Any]:
        self.link, self.constant, count = LINKS[self.family.link], np.ones(1), self.kernel.n_shared
        return Problem(
            ProfileKernel(link=self.link, n_slopes=count),
            self.cells.expand(self._ranked),
            Subspace.whole(count),
            (np.zeros(count),),
            None if self.link.log_concave else _further_starts,
        )

    def _ranked(self, cells: Cells) -> list[RankedRows]:
        # Built in the data's own order, and with a row's columns together, for the cache's sake.
        order, count = np.argsort(cells.y, kind="stable"), len(cells)
        places, x, offset = (
            np.empty_like(order),
            np.empty((count, self.kernel.n_shared)),
            np.zeros(count),
        )
        places[order] = np.arange(count)
        for rows, block in self.encoder.point_blocks(cells.table):
            x[places[rows]] = block.x[1:].T
            offset[places[rows]] = 0.0 if block.offset is None else block.offset
        self._order, cells = order, cells.take(order)
        own: dict[str, Any] = {"weights": cells.weights, "squares": cells.squares}
        return [RankedRows(x=x.T, y=cells.y, offset=offset, positions=np.arange(count), **own)]

    # Fitting

    @cached_property
    def _loose(self) -> Array:
        return self.problem.blocks.first(partial(loose_directions, self._pair_kernel))

    @property
    def _pair_kernel(self) -> PairKernel:
        return PairKernel(link=self.link, n_slopes=self.kernel.n_shared)

    def margin_problem(self, optimum: Optimum) -> Problem[Any]:
        return self._pairs

    @cached_property
    def _pairs(self) -> Problem[Any]:
        pairs = self.problem.blocks.expand(
            lambda rows: pairs_within(self._loose, self.response_name, rows)
        )
        return replace(self._problem, kernel=self._pair_kernel, blocks=pairs)  # type: ignore[arg-type]

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        problem, recession = self.problem.within(space, starts), None
        if self._loose.shape[1]:
            free = Subspace(0 * problem.space.shift, problem.space.columns).within(self._loose)
            recession = find_recession(self._pair_kernel, self._pairs.blocks, free)
        optimum = maximise(problem, maxiter, recession)
        return replace(optimum, rank=optimum.rank + len(self.values) - 1)

    def problem_at(self, optimum: Optimum) -> Problem[Any]:
        whole = cache(partial(self.solution, optimum))
        return super().problem_at(optimum).with_kernel(whole=whole)

    def solution(self, optimum: Optimum) -> Solution:
        """The thresholds that go with these slopes."""
        kernel = ProfileKernel(
            link=self.link, n_slopes=len(optimum.theta), direction=optimum.direction
        )
        return self.problem.blocks.first(partial(kernel.solved, optimum.theta))

    def review(self, optimum: Optimum) -> list[Any]:
        return []

    def null_space(self) -> Subspace:
        return Specification.null_space(self)

    def null_fit(self) -> tuple[float, int]:
        totals = self.weighted_totals
        if self.encoder.offset is None and self.constraints is None:
            return float(special.xlogy(totals, totals / totals.sum()).sum()), len(totals) - 1
        null = self.maximise(self.null_space())
        return null.llf, null.rank

    # Variances

    def check_cov_type(self, name: str) -> None:
        if name not in ("nonrobust", "HC0", "cluster"):
            raise ModelError(
                f"cov_type={name!r} needs many subjects for each threshold, and continuous=True "
                "may have one. Leave it out, or use 'HC0' or 'cluster'."
            )

    def read_groups(self, groups: Any) -> Groups:
        if (found := super().read_groups(groups)).crossed is not None:
            raise ModelError(
                "Two-way clusters need a repair of the whole covariance matrix, which "
                "continuous=True never forms. Give one column of ids: that with fewer clusters."
            )
        return found

    def cluster_ids(self, groups: Groups) -> Array:
        """Those of the ranked rows."""
        ids = np.asarray(groups.codes)[self.sample.local_cells("").table.positions[self._order]]
        refuse_missing_ids(groups.name, ids < 0)
        return ids

    def clustered_blocks(self, groups: Groups) -> Parts[Block]:
        rows = self.problem.blocks.first(lambda rows: rows)
        return InMemory([replace(rows, clusters=self.cluster_ids(groups))])

    # In words

    def placement(self, name: Name) -> tuple[str, str]:
        return "Slopes", name.column

    def meaning(self) -> Meaning:
        meaning = super().meaning()
        return meaning._replace(remark=meaning.remark.replace("categories", "values"))

    def following(self, equation: Any) -> Any:
        return None

    def explain_separation(self, optimum: Optimum) -> tuple[list[Any], list[str], str]:
        assert optimum.direction is not None
        name, parameters = self.response_name, self.parameters
        moving = np.abs(parameters.to_public @ optimum.direction)
        moving = moving > 1e-6 * np.linalg.norm(parameters.to_public, axis=1)
        terms = dict.fromkeys(
            n.term for n, one in zip(parameters.names, moving, strict=True) if one
        )
        who = listing(terms, quote=False)
        if optimum.llf > -DIVERGES:
            reason = f"the order of {name} follows perfectly from {who} (complete separation)"
            return [], [reason], "Leave out any term that the response was computed from."
        rows = self.problem.blocks.first(lambda rows: rows)
        drift = optimum.direction @ rows.x
        # The rows that the direction leaves behind begin at these values.
        steps = np.minimum.accumulate(drift)
        cuts = np.unique(self.values[rows.y[1:][np.diff(steps) < -DIVERGES]])
        where = listing((f"{cut:.6g}" for cut in cuts), 3, quote=False)
        reason = f"the subjects fall into groups by {who} whose values of {name} do not overlap"
        firsts = np.flatnonzero(np.diff(rows.y, prepend=-1))
        highest, lowest = (f.reduceat(drift, firsts) for f in (np.maximum, np.minimum))
        if (highest - lowest > DIVERGES).any():
            reason += " but for ties"
        return (
            [],
            [reason + (f", the higher from {where} on" if where else "")],
            self.separation_remedy,
        )


def _further_starts(problem: Problem[Any], best: Array) -> Iterator[Array]:
    """With heavy tails there can be several maxima: try steeper, opposite and single slopes.

    The thresholds can have several too, and a search that meets the jump between two is given up.
    """
    space, columns = problem.space, 4 * np.eye(len(best))[:6]
    for start in (3 * best, -best, *columns, *-columns):
        search = newton(problem.objective(), space.coordinates(start), 20, Precise())
        if search.converged:
            yield space.point(search.theta)
