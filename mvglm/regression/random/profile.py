"""The profile likelihood of a model with random effects."""

from __future__ import annotations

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
        spec, structure = estimates.spec, estimates.spec.structure
        self.linear, spreads = np.split(estimates.theta, [spec.kernel.n_linear])
        if spec.constrains_spreads:
            raise ModelError(
                "Under constraints on the random effects, only the coefficients can be profiled. "
                "Name them in labels=."
            )
        [(self.first, self.second)] = structure.pairs[weights[len(self.linear) :] != 0].tolist()
        self.is_sd, self.is_defined = (
            self.first == self.second,
            not np.isnan(estimates.public[0][weights.argmax()]),
        )
        self.unit = np.linalg.norm(structure.to_raw[self.first])  # its sd, if the shifts' is 1
        # Orthonormal working effects, on which C is lower triangular in the new order.
        basis, factor = np.zeros_like(structure.effects.basis), structure.effects.factor(spreads)
        start, parameters = np.zeros_like(factor), iter(basis)
        for places in structure.places:
            order = sorted(places, key=lambda at: (at != self.first, at != self.second))
            axes = np.linalg.qr(structure.to_raw[np.ix_(order, places)].T)[0]
            for row, column in zip(*np.tril_indices(len(order)), strict=True):
                next(parameters)[places, order[column]] = axes[:, row]
            off_boundary = np.c_[factor[np.ix_(places, places)], 0.05 * np.eye(len(order))]
            start[np.ix_(places, order)] = axes @ np.linalg.qr(off_boundary.T @ axes).R.T
        self.effects, self.to_raw = replace(structure.effects, basis=basis), structure.to_raw
        self.factor = start * np.sign(np.diag(self.to_raw @ start))
        self.spec = spec.with_problem(spec.problem.with_kernel(effects=self.effects))

    @classmethod
    def of(cls, estimates: Estimates[RandomSpec], weights: Array) -> Profile:
        is_spread = weights[estimates.spec.parameters.spreads].any()
        return (cls if is_spread else Profile)(estimates, weights)

    def _entry(self, row: int, column: int) -> Array:
        """The function of θ that gives an entry of C."""
        return np.append(0 * self.linear, self.effects.basis[:, :, column] @ self.to_raw[row])

    def _starts(self, value: float) -> tuple[Array, ...]:
        """Scaling all of a column keeps an intercept and a slope that nearly cancel doing so."""
        i, j, raw = self.first, self.second, self.to_raw @ self.factor
        scaled, turned = raw.copy(), raw.copy()
        if self.is_sd:
            scaled[:, i] *= value / raw[i, i]
            turned[i, i] = value
        else:
            across = np.sqrt(1 - value**2)
            turned[j, [i, j]] = np.linalg.norm(raw[j]) * np.array([value, across])
            if value * raw[j, i] > 0:
                scaled[:, j] *= raw[j, i] * across / (value * raw[j, j])
        factors = (np.linalg.solve(self.to_raw, one) for one in (scaled, turned))
        return tuple(np.append(self.linear, self.effects.by_spreads(one)) for one in factors)

    def _held(self, rows: list[Array], value: float, starts: tuple[Array, ...]) -> Optimum:
        space = self.spec.problem.space.where(np.array(rows), np.full(len(rows), value))
        return self.spec.maximise(space, starts)

    def root(self, value: float) -> float:
        i, j, starts = self.first, self.second, self._starts(value)
        sd = self._entry(i, i)
        if self.is_sd:
            # With no effect, its column of C could be turned into the others.
            rows = [self._entry(row, i) for row in range(len(self.factor))] if value == 0 else [sd]
            fits = [self._held(rows, value, starts)]
        else:
            along, across = self._entry(j, i), self._entry(j, j)
            fits = [self._held([np.sqrt(1 - value**2) * along - value * across], 0.0, starts)]
            # The search may have passed through a standard deviation of 0, to the opposite sign.
            if value * (sd @ fits[0].theta) * (along @ fits[0].theta) < 0:
                fits = [self._held(rows, 0.0, starts) for rows in ([sd, along], [along, across])]
        llf = max(fit.llf for fit in fits) if all(fit.converged for fit in fits) else np.nan
        return float(np.sqrt(2 * np.maximum(self.top - llf, 0.0) / self.inflation))

    def farthest(self, side: int) -> tuple[float, float]:
        if not self.is_sd:
            return 1 - side * self.estimate, side
        return (self.estimate, 0.0) if side < 0 else (12 * self.unit, np.inf)

    def limit(self, side: int, target: float) -> float:
        if not self.is_defined:
            return side
        usual = 0.5 * self.unit if self.is_sd else 0.3
        step = min(target * self.std_err, 4 * usual) if self.std_err > 0 else usual
        return self._outwards(self.estimate, 0.0, side, step, target)
