"""Standard deviations and correlations, as functions of a Cholesky factor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.kernel import Sums
from mvglm.errors import ModelError, listing
from mvglm.inference.parameters import Name, Parameters
from mvglm.regression.random.structure import Structure


@dataclass(frozen=True, kw_only=True)
class RandomParameters(Parameters):
    """The linear map gives the factor's entries, each in the place of the parameter of its pair."""

    structure: Structure

    @classmethod
    def of(cls, fixed: Parameters, structure: Structure) -> RandomParameters:
        names = []
        for one, other in ((structure.names[i], structure.names[j]) for i, j in structure.pairs):
            pair = f"corr[{one.name}, {other.name} | {one.grouping}]"
            names.append(Name(None, one.label if one == other else pair))
        columns, rows = structure.pairs.T
        to_public = (structure.to_raw @ structure.effects.basis)[:, rows, columns].T
        every = Parameters.joined([fixed, Parameters(names, to_public, np.linalg.inv(to_public))])
        return cls(every.names, every.to_public, every.from_public, structure=structure)

    @property
    def spreads(self) -> slice:
        """Where they stand, among both the public and the working parameters."""
        return slice(-len(self.structure.pairs), None)

    @property
    def is_sd(self) -> Array:
        """Among the spreads."""
        return self.structure.pairs[:, 0] == self.structure.pairs[:, 1]

    def covariance(self, theta: Array) -> tuple[Array, Array]:
        """That of the effects, and its derivatives (m, D, D) by the working spreads."""
        factor = self.structure.raw_factor(theta[self.spreads])
        slopes = self.structure.to_raw @ self.structure.effects.basis @ factor.T
        return factor @ factor.T, slopes + slopes.swapaxes(1, 2)

    @np.errstate(divide="ignore", invalid="ignore")
    def _moments(self, theta: Array) -> tuple[Array, Array]:
        """The public spreads and their gradients; NaN where a standard deviation of 0 has none."""
        (i, j), (covariance, slopes) = self.structure.pairs.T, self.covariance(theta)
        sd = np.sqrt(np.diag(covariance))
        of_log_sd = np.diagonal(slopes, axis1=1, axis2=2) / (2 * sd**2)
        corr = np.clip(covariance[i, j] / (sd[i] * sd[j]), -1, 1)
        corr = np.where(np.abs(corr) > 1 - 1e-15, np.sign(corr), corr)
        of_corr = slopes[:, i, j] / (sd[i] * sd[j]) - corr * (of_log_sd[:, i] + of_log_sd[:, j])
        return np.where(i == j, sd[i], corr), np.where(i == j, of_log_sd[:, i] * sd[i], of_corr).T

    def public(self, theta: Array) -> Array:
        values = super().public(theta)
        values[self.spreads] = np.nan_to_num(self._moments(theta)[0])
        return values

    def jacobian(self, theta: Array) -> Array:
        jacobian = self.to_public.copy()
        jacobian[self.spreads, self.spreads] = np.nan_to_num(self._moments(theta)[1])
        return jacobian

    def boundary(self, theta: Array) -> tuple[Array, Array]:
        edge, undefined = super().boundary(theta)
        values = self._moments(theta)[0]
        undefined[self.spreads] = np.isnan(values)
        edge[self.spreads] = np.isnan(values) | (np.abs(values) == np.where(self.is_sd, 0, 1))
        return edge, undefined

    @np.errstate(all="ignore")
    def within_range(self, columns: dict[str, Array]) -> dict[str, Array]:
        """Intervals on the log scale, and on Fisher's. At the boundary, z tests would not hold."""
        at, is_sd = self.spreads, self.is_sd
        value = columns["estimate"][at]
        reach = (columns["upper"][at] - value) / np.where(is_sd, value, 1 - value**2)
        for end, sign in (("lower", -1), ("upper", 1)):
            of_corr = np.tanh(np.arctanh(value) + sign * reach)
            columns[end][at] = np.where(is_sd, value * np.exp(sign * reach), of_corr)
        columns["z"][at] = columns["pvalue"][at] = np.nan
        return columns

    def working(self, values: Array) -> Array:
        (i, j), spreads, size = (
            self.structure.pairs.T,
            values[self.spreads],
            len(self.structure.names),
        )
        sd, corr = np.zeros(size), np.eye(size)
        sd[i[self.is_sd]] = spreads[self.is_sd]
        corr[i, j] = corr[j, i] = np.where(self.is_sd, 1.0, spreads)
        if sd.min() < 0 or np.linalg.eigvalsh(corr)[0] < -1e-12:
            raise ModelError(
                f"No covariance matrix has these values of {listing(self.labels[self.spreads])}. "
                "A standard deviation cannot be negative, nor a correlation beyond ±1."
            )
        factor = sd[:, None] * linalg.cholesky(corr + 2e-12 * (np.eye(size) - corr), lower=True)
        return super().working(np.append(values[: -len(spreads)], factor[j, i]))

    def in_public(self, theta: Array, sums: Sums) -> Sums:
        """θ is linear in the standard deviations but not in the correlations, so by differences."""
        if (edge := self.boundary(theta)[0]).any():
            raise ModelError(
                f"{listing(self.labels[edge])} is on the boundary, with no derivative."
            )
        inverse, values = self._inverse_jacobian(theta), self.public(theta)
        found, count = sums.in_basis(inverse), len(self.structure.pairs)
        if not found.information.size:
            return found
        room = np.where(self.is_sd, values[self.spreads], 1 - np.abs(values[self.spreads]))
        for at, step in zip(range(-count, 0), 1e-5 * room, strict=True):
            move = step * np.eye(len(values))[at]
            above, below = (self._inverse_jacobian(self.working(values + m)) for m in (move, -move))
            found.information[at] -= sums.score @ (above - below) / (2 * step)
        return found

    def _inverse_jacobian(self, theta: Array) -> Array:
        inverse = self.from_public.copy()
        inverse[self.spreads, self.spreads] = np.linalg.inv(self._moments(theta)[1])
        return inverse

    def on_working(self, rows: Array, values: Array) -> tuple[Array, Array]:
        """A block's first standard deviation is an entry of the factor. So, up to a scale, is a
        correlation with that first effect.
        """
        firsts = np.isin(self.structure.pairs[:, 0], [p[0] for p in self.structure.places])
        correlated = np.isin(self.structure.pairs[:, 0], self.structure.pairs[~self.is_sd, 0])
        for row, value in zip(rows, values, strict=True):
            used, n_fixed = row[self.spreads] != 0, np.count_nonzero(row[: -len(firsts)])
            alone = used.sum() == 1 and value == 0
            if alone and (used & self.is_sd & correlated).any():
                raise ModelError(
                    "An effect without variance has no correlations either. Take it out of the "
                    "formula, as in (0 + x | id)."
                )
            if (used & ~(firsts & (self.is_sd | alone))).any() or (used.any() and n_fixed):
                raise ModelError(
                    "Of a random term, a constraint can hold only the first standard deviation, or "
                    "set a correlation with that first effect to 0, and not beside a coefficient. "
                    "Write uncorrelated effects as (1 + x || id), and each has such a deviation."
                )
        return super().on_working(rows, values)
