"""Whether one regression model contains another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from mvglm.arrays import Array
from mvglm.core.parts import Parts
from mvglm.core.subspace import Subspace
from mvglm.data.table import Table
from mvglm.regression.active_equations import EveryEquation
from mvglm.regression.data.cells import Cells
from mvglm.regression.encoder import Encoder
from mvglm.regression.kernel import RowBlock, RowDerivatives
from mvglm.regression.scored import ScoredSpec
from mvglm.regression.specification import RegressionSpec


def columns_of(table: Table, model: int) -> Table:
    """One model's columns of a joint table, under their own names."""
    prefix = f"{model}:"
    own = {n.removeprefix(prefix): c for n, c in table.columns.items() if n.startswith(prefix)}
    return Table(own, table.full_length, table.rows)


def category_map(source: RegressionSpec, target: RegressionSpec) -> Array:
    """Where each of one model's categories stands in another's; -1 if nowhere."""
    place = {str(label): position for position, label in enumerate(target.categories)}
    return np.array([place.get(str(label), -1) for label in source.categories])


def subspace_through(points: Iterator[Array | None], dimension: int) -> Subspace | None:
    """The subspace of this dimension that holds the points; None if they lie on a curve."""
    found = list(islice(points, dimension + 3))
    known = np.array([point for point in found if point is not None])
    if len(known) < len(found):
        return None
    centre = known.mean(axis=0)
    axes, sizes, _ = np.linalg.svd((known - centre).T, full_matrices=False)
    if (sizes[dimension:] > 1e-7 * sizes[0]).any():
        return None
    return Subspace(centre, axes[:, :dimension])


def equivalent_parameters(
    specs: Sequence[RegressionSpec], cells: Parts[Cells], larger: int, smaller: int
) -> Iterator[Array | None]:
    """For random points of the smaller model, the larger one's equivalent parameters, or None.

    The smaller model's probabilities are put through the larger one's link, and the result must
    lie in the larger one's column space. This covers scores within factors, parallel within
    non-parallel, other references, and anything within a saturated model.
    """
    big, small = specs[larger], specs[smaller]
    if isinstance(big, ScoredSpec):
        wider = [big.baseline if i == larger else spec for i, spec in enumerate(specs)]
        for found in equivalent_parameters(wider, cells, larger, smaller):
            yield None if found is None else big.from_baseline(found)
        return
    order = small.encoder.codes[category_map(big, small)[big.modelled]]
    if sorted(order) != list(range(len(small.modelled))):
        yield None
        return
    start, space, rng = small.problem.starts[-1], small.problem.space, np.random.default_rng(0)
    pooled = cells.expand(lambda c: [c.pooled_if_shorter(list(c.table.columns))])
    linear = big.problem.space.leading(big.kernel.n_linear)
    while True:
        noise = rng.uniform(-1, 1, len(start)) / np.sqrt(len(start))
        own = small.kernel.split(noise)[0]
        own /= len(own) ** 2  # close thresholds must keep their order
        theta = space.point(space.coordinates(start + 0.3 * noise))
        gamma = np.zeros(big.kernel.n_scale)
        projection = _Projection(big.encoder, small.encoder, larger, smaller, order, theta, gamma)
        found = projection.exact(pooled, linear)
        if found is None and small.kernel.n_scale and big.kernel.n_scale:
            system = pooled.total(projection.scale_system)
            gamma = np.linalg.lstsq(system[:, :-1], system[:, -1], rcond=1e-12)[0][1:]
            found = replace(projection, gamma=gamma).exact(pooled, linear)
        # Constraints may hold the scale too.
        point = None if found is None else Subspace(found, np.empty((len(found), 0)))
        yield None if point and big.constraints and not big.problem.space.holds(point) else found


@dataclass(frozen=True)
class _Projection:
    """Least squares of the smaller model's predictors on the larger model's design."""

    big: Encoder
    small: Encoder
    larger: int  # the models' numbers in the joint table
    smaller: int
    order: Array  # the smaller model's code of each of the larger one's categories
    theta: Array  # of the smaller model
    gamma: Array  # the larger model's scale parameters, which are held fixed

    def exact(self, cells: Parts[Cells], space: Subspace) -> Array | None:
        """The larger model's parameters, if some within ``space`` leave no residual."""
        system = cells.total(self.normal_equations)
        target = space.basis.T @ (system[:, -1] - system[:, :-1] @ space.shift)
        linear = space.point(np.linalg.lstsq(space.reduce(system[:, :-1]), target, rcond=1e-13)[0])
        error = cells.total(partial(self.largest_error, linear), max)
        return np.append(linear, self.gamma) if error < 2e-7 else None

    def _pairs(self, cells: Cells) -> Iterator[tuple[RowBlock, RowBlock]]:
        for piece in cells.pieces(self.big.rows_per_block):
            big, small = (columns_of(piece.table, i) for i in (self.larger, self.smaller))
            yield self.big.points(big)[0], self.small.points(small)[0]

    @np.errstate(all="ignore")
    def _residuals(self, linear: Array, big: RowBlock, small: RowBlock) -> tuple[RowBlock, Array]:
        """What the larger model's numerators lack, on rows with usable probabilities."""
        kernel, theta = self.big.kernel, np.append(linear, self.gamma)
        p = np.exp(self.small.kernel.log_probabilities(self.theta, small))[self.order]
        usable = p.min(axis=0) > 1e-100
        big = big.take(usable)
        wanted = kernel.ratio.predictors(p[:, usable]) * np.exp(kernel.log_scale(theta, big))
        return big, wanted - kernel.numerators(theta, big)

    def normal_equations(self, cells: Cells) -> Array:
        kernel = replace(self.big.kernel, n_scale=0)
        system = np.zeros((kernel.n_params, kernel.n_params + 1))
        for pair in self._pairs(cells):
            block, residuals = self._residuals(np.zeros(kernel.n_params), *pair)
            ones = np.ones_like(residuals)
            rows = RowDerivatives(EveryEquation(), residuals[0], residuals, [ones])
            system[:, :-1] += kernel.total_information(rows, block)
            system[:, -1] += kernel.total_score(rows, block)
        return system

    def largest_error(self, linear: Array, cells: Cells) -> float:
        each = (self._residuals(linear, *pair)[1] for pair in self._pairs(cells))
        return max(float(np.abs(residuals).max(initial=0.0)) for residuals in each)

    def scale_system(self, cells: Cells) -> Array:
        """Least squares of the smaller model's log scale on a constant and the larger's columns."""
        system = np.zeros((len(self.gamma) + 1, len(self.gamma) + 2))
        for big, small in self._pairs(cells):
            log_scale = self.small.kernel.log_scale(self.theta, small)
            columns = np.vstack([big.weights, self.big.kernel.columns(big)[2], log_scale])
            system += columns[:-1] @ columns.T
        return system
