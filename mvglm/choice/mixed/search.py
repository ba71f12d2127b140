"""The mixed logit's maximum, found with more and more points.

Several starts are followed with few points. Each further stage begins where the last ended,
and so needs a step or two. The stages end when the integration error is small enough.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.choice.mixed.kernel import MixedKernel
from mvglm.choice.mixed.tastes import Tastes
from mvglm.choice.panel.kernel import PersonBlock
from mvglm.core.newton import Search, Status, newton
from mvglm.core.noisy import NoisySums, WithinNoise
from mvglm.core.problem import Optimum, Problem
from mvglm.core.starts import contenders, search_from_each
from mvglm.core.subspace import Subspace
from mvglm.integrate.points import MAX_DRAWS

# The root-mean-square errors that an automatic fit aims at.
ESTIMATE_ERROR = 0.03  # in standard errors
STD_ERR_ERROR = 0.0125  # relative
LLF_ERROR = 0.12

_FIRST_POINTS = 64
_MOST_POINTS = 2**15
_STAGE_ITERATIONS = 25
_SMALL_ROWS = 15_000
# In rows of data times points; a core does some 10^8 of them a second.
_THREADED_WORK = 5e7
_LONG_WORK = 4e9

_Search = Search[NoisySums]


@dataclass(frozen=True)
class Refinement:
    """One search. The kernel's own number of points is not used."""

    problem: Problem[MixedKernel]
    to_public: Array  # the functions of θ whose errors count
    bar: Any = None  # of progress

    @property
    def tastes(self) -> Tastes:
        return self.problem.kernel.tastes

    @property
    def _correlated(self) -> bool:
        return len(self.tastes.factor_rows) > self.tastes.dimension

    @cached_property
    def _rows(self) -> int:
        return self.problem.blocks.total(lambda block: block.offset.size)

    def sums(self, points: int, free: Array, order: int) -> NoisySums:
        kernel, space = replace(self.problem.kernel, points=points), self.problem.space

        def of_block(block: PersonBlock) -> NoisySums:
            if self.bar is not None:
                self.bar.set_postfix_str(f"{points:,} points a person", refresh=False)
                self.bar.update()
            return kernel.sums(space.point(free), block, order)

        blocks = self.problem.blocks.with_threads(self._rows * points > _THREADED_WORK)
        return space.restrict(blocks.total(of_block))

    def search(
        self,
        points: int,
        start: Array | _Search,
        maxiter: int,
        gains: tuple[float, float],
        patience: int = 3,
        rough: bool = False,
    ) -> _Search:
        """The maximum with these points, with positive standard deviations."""

        def objective(free: Array, order: int) -> NoisySums:
            sums = self.sums(points, free, order)
            return sums.steadied() if rough else sums

        rule = WithinNoise(gains, self._diverged, patience)
        return self._with_positive_diagonal(newton(objective, start, maxiter, rule))

    def _diverged(self, free: Array) -> bool:
        return self.tastes.diverged(self.problem.space.point(free))

    def _with_positive_diagonal(self, search: _Search) -> _Search:
        space, tastes = self.problem.space, self.tastes
        theta, sums = space.point(search.theta), search.sums
        signs = tastes.sign_flips(theta)
        free, flips = space.coordinates(signs * theta), space.reduce(np.diag(signs))
        if not sums.is_finite or not np.allclose(space.point(free), signs * theta):
            return search
        return replace(search, theta=free, sums=sums.in_basis(flips), step=flips @ search.step)

    def maximise(self, starts: list[Array], draws: int | None, maxiter: int) -> Optimum:
        """With ``draws`` points in the end, or with as many as accuracy needs."""
        origins = [self.problem.space.coordinates(start) for start in starts]
        points, divergences, error_ratio = min(_FIRST_POINTS, draws or _FIRST_POINTS), 0, np.inf
        found = self._rough_maxima(points, origins, maxiter)
        while True:
            points = min(points * (2 if error_ratio < 1.5 else 4), draws or _MOST_POINTS)
            resume = partial(self._continued, points, maxiter, draws)
            found = search_from_each(resume, found, _displaces)
            cheap = self._rows < _SMALL_ROWS and not self._correlated
            exploring = points <= (1024 if cheap else 256)
            if exploring and len(found) == 1 and (wider := self._wider_start(found[0])):
                found = contenders([*found, resume(wider)], _displaces)
            best = found[0]
            if draws is None:
                divergences = divergences + 1 if best.status is Status.DRIFTING else 0
                error_ratio = self._error_ratio(best, points)
            hopeless = draws is None and (divergences == 2 or _out_of_iterations(best, maxiter))
            if error_ratio <= 1 or hopeless or points == (draws or _MOST_POINTS):
                return self._optimum(best, points, draws is None)

    def _rough_maxima(self, points: int, origins: list[Array], maxiter: int) -> list[_Search]:
        """From each start; on large data, those of some of the people."""
        n_people = self.problem.blocks.total(len)
        thinned = self.problem.thinned(max(_SMALL_ROWS * n_people // self._rows, 300))
        problem = self.problem if thinned is None else thinned[0]
        # Without correlations, points that stay still are accurate enough here, and cheaper.
        root = _SymmetricRoot(problem.with_kernel(may_move=self._correlated))
        sample = replace(self, problem=root.problem)
        many = self._correlated and problem.blocks.total(len) >= 3 * problem.space.dimension

        def search(origin: Array) -> _Search:
            start = sample._approached(points, origin, maxiter) if many else origin
            most = min(maxiter, _STAGE_ITERATIONS * (1 + many))
            return sample.search(points, start, most, (0.3, 5.0), rough=True)

        found = search_from_each(search, map(root.from_cholesky, origins), _displaces)
        return [replace(end, theta=root.to_cholesky(end.theta)) for end in found]

    def _approached(self, points: int, origin: Array, maxiter: int) -> _Search | Array:
        """Near a maximum, by the steps of Berndt, Hall, Hall and Hausman.

        Far from it, the products of many people's scores serve as well as the information does.
        """

        def objective(free: Array, order: int) -> NoisySums:
            sums = self.sums(points, free, 1)
            return replace(sums, information=sums.score_products)

        gain = len(origin) / 10
        rule = WithinNoise((gain, 2 * gain), self._diverged, 3)
        end = newton(objective, origin, min(maxiter // 4, _STAGE_ITERATIONS), rule)
        return origin if end.status is Status.DRIFTING else end

    def _wider_start(self, search: _Search) -> _Search | None:
        """A further start, if a spread may be zero: a higher maximum can lie beyond a dip."""
        if not search.converged:
            return None
        space, tastes = self.problem.space, self.tastes
        theta, diagonal = space.point(search.theta), tastes.n_columns + tastes.diagonal
        variances = search.sums.solver.variances(space.basis[diagonal])
        doubtful = diagonal[(theta[diagonal] ** 2 < variances) & (theta[diagonal] < 1)]
        theta[doubtful] = 1.5
        return replace(search, theta=space.coordinates(theta)) if len(doubtful) else None

    def _continued(self, points: int, maxiter: int, draws: int | None, search: _Search) -> _Search:
        if search.status is Status.DRIFTING:
            # Too few points can lead a search astray, so it must run off again with more.
            space = self.problem.space
            search = replace(search, theta=space.coordinates(0.15 * space.point(search.theta)))
        if points == draws:
            return self.search(points, search, maxiter, (1e-10, 1e-3), patience=8)
        most = min(maxiter, search.iterations + _STAGE_ITERATIONS)
        return self.search(points, search, most, (1e-10, np.inf))

    def _errors(self, search: _Search) -> tuple[float, float]:
        """Those of the worst estimate and the worst standard error, in standard errors."""
        sums, rows = search.sums, self.to_public @ self.problem.space.basis
        rows = rows[np.linalg.norm(rows, axis=1) > 1e-9 * np.linalg.norm(self.to_public, axis=1)]
        information = sums.solver
        variances = information.variances(rows)
        noise = information.variances(rows, sums.score_noise) / variances
        # The log of a noisy integral is biased, and unlike the noise this does not average out.
        # It reaches the estimates the more, the more spreads each coefficient has.
        bias = sums.llf_noise / np.sqrt(self.problem.blocks.total(lambda b: b.weights.sum()))
        bias *= len(self.tastes.factor_rows) / self.tastes.dimension
        gaps = [information.variances(rows, gap) / variances / 2 for gap in sums.information_gaps]
        return (
            float(np.hypot(np.sqrt(noise.max(initial=0.0)), bias)),
            float(np.linalg.norm(gaps, axis=0).max(initial=0.0)),
        )

    def _error_ratio(self, search: _Search, points: int) -> float:
        """How many times the errors exceed their aims."""
        # A small model gets more points regardless: they cost little, and steady the errors.
        cheap = self.tastes.dimension > 1 and points < 1024 and self._rows < _SMALL_ROWS
        if cheap or not search.converged:
            return np.inf
        return max(np.divide(self._errors(search), (ESTIMATE_ERROR, STD_ERR_ERROR)))

    def _value(self, search: _Search, points: int, refine: bool) -> tuple[float, float, int]:
        """The log-likelihood, its error, and its points.

        Its error grows with the people, while that of the estimates does not. So it may get
        further points, which cost little without derivatives.
        """
        sums = replace(search.sums, llf=search.llf)
        if search.converged and not refine:
            sums = self.sums(points, search.theta, 0)
        while sums.is_finite:
            error = float(np.hypot(np.sqrt(sums.llf_noise), sums.llf_noise / 2))  # with its bias
            wanted = LLF_ERROR * (4 if self._rows * points > _LONG_WORK else 1)
            if not refine or error <= wanted or points >= MAX_DRAWS:
                return sums.llf, error, points
            points = min(points * (2 if error < 1.5 * wanted else 4), MAX_DRAWS)
            sums = self.sums(points, search.theta, 0)
        return sums.llf, np.nan, points

    def _with_exact_zeros(self, search: _Search) -> _Search:
        """A spread whose maximum is at zero ends beside it, by the size of the noise."""
        space, sums = self.problem.space, search.sums
        information = sums.solver
        std_errors = np.sqrt(information.variances(space.basis))
        noise = np.sqrt(np.abs(information.variances(space.basis, sums.score_noise)))
        theta = space.point(search.theta)
        tolerance = np.clip(5 * noise, 0.002 * std_errors, 0.05 * std_errors)
        theta[self.tastes.zero_columns(np.abs(theta) <= tolerance)] = 0.0
        return replace(search, theta=space.coordinates(theta))

    def _optimum(self, search: _Search, points: int, refine: bool) -> Optimum:
        """The record of a search that used these points."""
        errors = np.nan, np.nan
        if search.converged:
            search = self._with_exact_zeros(search)
            errors = self._errors(search)
        llf, llf_error, llf_points = self._value(search, points, refine and search.converged)
        # The spreads run off together, so the point itself is the direction.
        optimum = Optimum.of(replace(search, step=search.theta), self.problem.space)
        integration = {"llf_points": llf_points, "llf_error": llf_error}
        integration |= {"estimate_error": errors[0], "std_err_error": errors[1]}
        return replace(optimum, llf=llf, points=points, integration=integration)


class _SymmetricRoot:
    """A problem whose factor has each entry below the diagonal once more above it.

    A Cholesky factor has false maxima: where a diagonal entry nears zero, the entries below it can
    no longer turn to where they should be. The covariance's symmetric root has no such trap.
    The original's space may hold whole coefficients at zero, but no single entry of the factor.
    """

    def __init__(self, original: Problem[MixedKernel]) -> None:
        kernel, self.space = original.kernel, original.space
        self.triangular = tastes = kernel.tastes
        below = np.flatnonzero(tastes.factor_rows != tastes.factor_columns)
        self.full = replace(
            tastes,
            factor_rows=np.r_[tastes.factor_rows, tastes.factor_columns[below]],
            factor_columns=np.r_[tastes.factor_columns, tastes.factor_rows[below]],
        )
        spread = np.eye(tastes.n_params)[np.r_[: tastes.n_params, tastes.n_columns + below]]
        spread /= np.linalg.norm(spread, axis=0)
        direction = None if kernel.direction is None else spread @ kernel.direction
        self.problem = replace(
            original,
            kernel=replace(kernel, tastes=self.full, direction=direction),
            space=Subspace(spread @ self.space.shift, spread @ self.space.basis),
        )

    def from_cholesky(self, free: Array) -> Array:
        """This problem's free parameters, from the original's."""
        theta, full = self.space.point(free), self.full
        axes, sizes, _ = np.linalg.svd(self.triangular.unpack(theta)[1])
        root = axes * sizes @ axes.T
        theta = np.r_[theta[: full.n_columns], root[full.factor_rows, full.factor_columns]]
        return self.problem.space.coordinates(theta)

    def to_cholesky(self, free: Array) -> Array:
        """The original's free parameters, from this problem's."""
        theta, tastes = self.problem.space.point(free), self.triangular
        root = self.full.unpack(theta)[1]
        factor = np.linalg.cholesky(root @ root.T + 1e-8 * np.eye(len(root)))
        theta = np.r_[theta[: tastes.n_columns], factor[tastes.factor_rows, tastes.factor_columns]]
        return self.space.coordinates(theta)


def _out_of_iterations(search: _Search, maxiter: int) -> bool:
    return not search.converged and search.iterations >= maxiter


def _displaces(better: _Search, other: _Search) -> bool:
    high, low = better.sums, other.sums
    if not (high.is_finite and low.is_finite):
        return True
    if not better.converged and other.converged:
        return high.llf - low.llf > 1 + 5 * np.sqrt(high.llf_noise + low.llf_noise)
    unfinished = better.step @ high.score + other.step @ low.score
    if high.llf - low.llf > 2 * unfinished + 4 * np.sqrt(high.llf_noise + low.llf_noise):
        return True
    if not other.converged or not high.solver.is_definite:
        return True
    gap = better.theta - other.theta
    distance = max(gap @ high.information @ gap, gap @ low.information @ gap)
    return bool(distance < 0.2 + 4 * (high.gain_noise + unfinished))
