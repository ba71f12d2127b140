"""Profile-likelihood intervals."""

from typing import Any

import numpy as np

from mvglm.arrays import Array
from mvglm.errors import warn
from mvglm.inference.capabilities import Need, require
from mvglm.inference.distributions import critical_value
from mvglm.inference.estimates import Estimates
from mvglm.inference.group_level import bartlett_factor
from mvglm.inference.specification import Specification
from mvglm.progress import progress_bar

_MOST_REFITS = 60
_UNBOUNDED = 8192  # a limit beyond this many first steps is infinite


class Profile:
    """The root of the likelihood-ratio statistic, as a combination of parameters is held."""

    tolerance = 1e-6  # in that root; interpolation does the rest

    def __init__(self, estimates: Estimates[Specification], weights: Array) -> None:
        parameters = estimates.spec.parameters
        self.estimates, self.row = estimates, weights @ parameters.to_public
        self.estimate, self.std_err = (part[0] for part in estimates.combinations(weights[None]))
        if estimates.spec.has_random_effects:
            self.tolerance = 1e-3  # the accuracy that the integrals have
        self.top, self.solved = estimates.optimum.llf, [estimates.theta]
        space = estimates.spec.problem.space
        held = space.where(self.row[None])
        self.inflation = estimates.dispersion * bartlett_factor(
            estimates.spec.group_levels, space, held
        )
        # Moving a column's coefficient in all equations at once keeps thresholds in order.
        column = parameters.names[np.abs(weights).argmax()].column
        together = parameters.from_public @ [name.column == column for name in parameters.names]
        self.paths = [
            estimates.covariance.matrix @ self.row,
            together * np.sign(self.row @ together),
        ]

    @classmethod
    def of(cls, estimates: Estimates[Any], weights: Array) -> "Profile":
        """That of ``weights @ params``. A model may need several kinds."""
        return cls(estimates, weights)

    @classmethod
    def intervals(
        cls, estimates: Estimates[Specification], rows: Array, alpha: float, progress: bool
    ) -> Array:
        """(m, 2), for the combinations ``rows @ params``; NaN for a row of NaN."""
        what = "A profile-likelihood interval"
        require(estimates, Need.SCALED_RATIOS | Need.ROWS, what, "Use method='wald'.")
        target = critical_value(alpha, estimates.covariance.df_inference)
        limits = np.full((len(rows), 2), np.nan)
        known = np.flatnonzero(~np.isnan(rows).any(axis=1))
        for i in progress_bar(known.tolist(), "Profiling", progress):
            profile = cls.of(estimates, rows[i])
            limits[i] = profile.limit(-1, target), profile.limit(1, target)
        if np.isnan(limits[known]).any():
            warn("ConvergenceWarning", "Some profile limits are NaN: a refit did not converge.")
        return limits

    def refit(self, value: float, starts: tuple[Array, ...]) -> tuple[float, Array | None]:
        """The highest log-likelihood with ``row @ θ = value`` (NaN if unknown), and where."""
        spec = self.estimates.spec
        optimum = spec.maximise(spec.problem.space.where(self.row[None], np.array([value])), starts)
        return (optimum.llf, optimum.theta) if optimum.converged else (np.nan, None)

    def farthest(self, side: int) -> tuple[float, float]:
        """How far from the estimate the parameter can go, and the limit if it is not met there."""
        return np.inf, side * np.inf

    def root(self, value: float) -> float:
        row = self.row
        nearest = min(self.solved, key=lambda theta: abs(row @ theta - value))
        starts = tuple(
            start + path * (value - row @ start) / (row @ path)
            for start in (nearest, self.estimates.spec.problem.starts[0])
            for path in self.paths
            if row @ path > 0
        )
        llf, theta = self.refit(value, starts)
        if theta is not None:
            self.solved.append(theta)
        return float(np.sqrt(2 * np.maximum(self.top - llf, 0.0) / self.inflation))

    def limit(self, side: int, target: float) -> float:
        """Where the root is ``target``. An infinite estimate has one finite limit."""
        if self.std_err == 0:  # the constraints fix it
            return self.estimate
        if np.isnan(self.estimate) or self.estimate == side * np.inf:
            return side * np.inf
        if np.isfinite(self.estimate):
            return self._outwards(self.estimate, 0.0, side, target * self.std_err, target)
        inside, step = float(self.row @ self.estimates.theta), float(np.linalg.norm(self.row))
        for doubling in range(30):
            if (root := self.root(inside)) < target:
                return self._outwards(inside, root, side, step, target)
            if np.isnan(root):
                break
            inside -= side * step * 2**doubling
        return np.nan

    def _outwards(self, origin: float, root: float, side: int, step: float, target: float) -> float:
        """By secants in the distance from ``origin``, kept within the bracket so far."""
        farthest, bound = self.farthest(side)
        if not farthest:
            return bound
        farthest = min(farthest, _UNBOUNDED * step)
        inside, outside, last, distance = 0.0, np.inf, (0.0, root), min(step, farthest)
        for _ in range(_MOST_REFITS):
            root = self.root(origin + side * distance)
            if np.isnan(root):
                break
            if root < target and distance == farthest:
                return bound
            inside, outside = (distance, outside) if root < target else (inside, distance)
            slope, last = (root - last[1]) / (distance - last[0]), (distance, root)
            distance = min(distance + (target - root) / max(slope, 1e-30), 2.5 * distance, farthest)
            if abs(root - target) < self.tolerance or outside - inside < self.tolerance * step / 2:
                return float(origin + side * np.clip(distance, inside, outside))
            if not inside < distance < outside:
                distance = (inside + outside) / 2
        return np.nan
