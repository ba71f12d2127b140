"""The profile likelihood of a model with random effects."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import numpy as np

from mvglm.arrays import Array
from mvglm.core.problem import Optimum
from mvglm.errors import ModelError
from mvglm.inference.estimates import Estimates
from mvglm.inference.profile import Profile
from mvglm.regression.random.specification import RandomSpec


class SpreadProfile(Profile):
    """With its effects first in the Cholesky factor C, the parameter is held by a linear equation.

    The first standard deviation is C₁₁, and the first correlation is C₂₁ / √(C₂₁² + C₂₂²).
    """

    def __init__(self, estimates: Estimates[RandomSpec], weights: Array) -> None:
        super().__init__(estimates, weights)
        spec, structure, spreads = (
            estimates.spec,
            estimates.spec.structure,
            estimates.spec.parameters.spreads,
        )
        if spec.constraints is not None and spec.constraints.rows[:, spreads].any():
            raise ModelError(
                "Under constraints on the random effects, only the coefficients can be profiled. "
                "Name them in labels=."
            )
        [(self.first, self.second)] = structure.pairs[weights[spreads] != 0].tolist()
        self.covariance = spec.parameters.covariance(estimates.theta)[0]
        self.order = list(dict.fromkeys([self.first, self.second, *range(len(structure.names))]))
        self.pairs = [sorted(pair, key=self.order.index) for pair in structure.pairs.tolist()]
        to_working = np.linalg.inv(structure.to_raw)
        self.units = 1 / np.linalg.norm(
            to_working, axis=0
        )  # of each effect, for entries of order 1
        basis = np.zeros_like(structure.effects.basis)
        for one, (column, row) in zip(basis, self.pairs, strict=True):
            one[:, column] = to_working[:, row] * self.units[row]
        self.spec = copy(spec)
        vars(self.spec)["problem"] = spec.problem.with_kernel(
            effects=replace(structure.effects, basis=basis)
        )
        self.is_sd, self.linear = self.first == self.second, estimates.theta[: spec.kernel.n_linear]
        self.is_defined = (
            self.is_sd
            or self.covariance[self.first, self.first] * self.covariance[self.second, self.second]
            > 0
        )

    @classmethod
    def of(cls, estimates: Estimates[RandomSpec], weights: Array) -> Profile:
        is_spread = weights[estimates.spec.parameters.spreads].any()
        return (cls if is_spread else Profile)(estimates, weights)

    def _entry(self, column: int, row: int) -> Array:
        """The function of θ that gives an entry of C."""
        place = len(self.linear) + self.pairs.index([column, row])
        return self.units[row] * np.eye(len(self.linear) + len(self.pairs))[place]

    def _start(self, value: float) -> Array:
        """The estimates, moved off the boundary, with this value."""
        covariance = self.covariance + np.diag((0.05 * self.units) ** 2)
        order, factor = np.ix_(self.order, self.order), np.zeros_like(covariance)
        factor[order] = np.linalg.cholesky(covariance[order])
        if self.is_sd:
            factor[self.first, self.first] = value
        else:
            sd = np.linalg.norm(factor[self.second])
            factor[self.second, self.order[:2]] = sd * value, sd * np.sqrt(1 - value**2)
        return np.append(
            self.linear, [factor[row, column] / self.units[row] for column, row in self.pairs]
        )

    def _held(self, rows: list[Array], value: float, start: Array) -> Optimum:
        space = self.spec.problem.space.where(np.array(rows), np.full(len(rows), value))
        return self.spec.maximise(space, (start,))

    def root(self, value: float) -> float:
        i, j, start = self.first, self.second, self._start(value)
        sd = self._entry(i, i)
        if self.is_sd:
            # With no effect, its column of C could be rotated into the others.
            others = [
                self._entry(i, row) for column, row in self.pairs if column == i and not value
            ]
            fits = [self._held(others or [sd], value, start)]
        else:
            along, across = self._entry(i, j), self._entry(j, j)
            fits = [self._held([np.sqrt(1 - value**2) * along - value * across], 0.0, start)]
            # The search may have passed through a standard deviation of 0, to the opposite sign.
            if value * (sd @ fits[0].theta) * (along @ fits[0].theta) < 0:
                fits = [
                    self._held([sd, along], 0.0, start),
                    self._held([along, across], 0.0, start),
                ]
        llf = max(fit.llf for fit in fits) if all(self._reached(fit) for fit in fits) else np.nan
        return float(np.sqrt(2 * np.maximum(self.top - llf, 0.0) / self.inflation))

    @staticmethod
    def _reached(fit: Optimum) -> bool:
        return fit.converged or fit.runaway is not None

    def farthest(self, side: int) -> tuple[float, float]:
        if not self.is_sd:
            return 1 - side * self.estimate, side
        return (self.estimate, 0.0) if side < 0 else (20 * self.units[self.first], np.inf)

    def limit(self, side: int, target: float) -> float:
        if not self.is_defined:
            return side
        usual = 0.5 * self.units[self.first] if self.is_sd else 0.3
        step = min(target * self.std_err, 4 * usual) if self.std_err > 1e-6 * usual else usual
        return self._outwards(self.estimate, 0.0, side, step, target)
