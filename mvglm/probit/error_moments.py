"""What a probit fit says of its errors: their covariance, and the error of simulating them."""

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.base.frames import Matrix, PosteriorMatrix
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.labels import label_index
from mvglm.errors import Caution, ModelError, listing
from mvglm.inference.draws import posterior_columns
from mvglm.inference.estimates import Estimates
from mvglm.inference.integration import Integration
from mvglm.integrate.triangles import places, triangle
from mvglm.probit.ghk_error import REPORTING, simulation_errors
from mvglm.probit.specification import CorrelatedSpec

# A 95% interval is then about as long as the range of a correlation.
_VAGUE_CORRELATION = 0.5


class ErrorMoments:
    """The covariance of the errors less the reference's, and their correlations."""

    def __init__(self, estimates: Estimates[ChoiceSpec]) -> None:
        spec = estimates.spec
        if not isinstance(spec, CorrelatedSpec):
            raise ModelError(
                "This probit's errors are independent N(0, 1): their differences have variance 2 "
                "and correlation 0.5. To estimate those, fit three or more alternatives with "
                "covariance='free'."
            )
        self.estimates, self.spec, self.size = estimates, spec, len(spec.differenced)
        self.values = spec.kernel.covariance(estimates.theta)[triangle(self.size)]
        self.gradients = np.zeros((len(self.values), len(estimates.theta)))
        self.gradients[1:] = spec.kernel.moment_jacobian(estimates.theta)[spec.n_columns :]

    def covariances(self) -> tuple[Array, Array]:
        """The packed estimates and standard errors."""
        return self.estimates.functions(self.values, self.gradients)

    def correlations(self) -> tuple[Array, Array]:
        """The packed estimates and standard errors."""
        i, j = (places(self.size).diagonal()[index] for index in triangle(self.size))
        values, relative = self.values, self.gradients / self.values[:, None].clip(1e-300)
        scale = np.sqrt(values[i] * values[j])
        rho = np.where(i == j, 1.0, values / scale)
        gradients = self.gradients / scale[:, None] - rho[:, None] * (relative[i] + relative[j]) / 2
        return self.estimates.functions(rho, np.where((i == j)[:, None], 0.0, gradients))

    def _draws(self) -> dict[str, Array]:
        """Of a posterior's packed entries, (entries, D)."""
        assert self.estimates.draws is not None
        covariances = self.spec.kernel.moments(self.estimates.draws).T[self.spec.n_columns : -1]
        i, j = (places(self.size).diagonal()[index] for index in triangle(self.size))
        correlations = covariances / np.sqrt(covariances[i] * covariances[j])
        return {
            "Covariance": covariances,
            "Correlation": np.where((i == j)[:, None], 1.0, correlations),
        }

    def matrix(self, what: str, note: str) -> Matrix:
        """The "Covariance" or the "Correlation", by alternative."""
        spec, labels = self.spec, label_index(self.spec.differenced)
        title = f"{what} of the errors, less the error of {spec.alternatives[spec.ref]}"
        if self.estimates.draws is not None:
            draws, keys = self._draws()[what][places(self.size)], ["row", "column"]
            return PosteriorMatrix._of_draws(draws, (labels, labels), keys, title, note)
        packed = self.covariances() if what == "Covariance" else self.correlations()
        values, errors = (pd.DataFrame(part[places(self.size)], labels, labels) for part in packed)
        return Matrix.with_errors(values, errors, self.estimates.df_inference, title, note)

    def _columns(self, alpha: float) -> list[list[Array]]:
        """Each entry's estimate, error and limits: as a variance, a covariance, a correlation."""
        if self.estimates.draws is not None:
            cov, rho = (
                list(posterior_columns(one, alpha).values()) for one in self._draws().values()
            )
            return [cov, cov, rho]
        sides = np.array([[-1.0], [1.0]]) * self.estimates.critical_value(alpha)
        (value, error), (r, r_error) = self.covariances(), self.correlations()
        with np.errstate(all="ignore"):
            return [
                [value, error, *(value * np.exp(sides * error / value))],
                [value, error, *(value + sides * error)],
                [r, r_error, *np.tanh(np.arctanh(r) + sides * r_error / (1 - r**2))],
            ]

    def table(self, alpha: float) -> pd.DataFrame:
        """Variances, covariances and correlations, with intervals that stay within their range."""
        (i, j), names = triangle(self.size), self.spec.differenced
        pairs = pd.Index([f"{names[a]}, {names[b]}" for a, b in zip(i, j, strict=True)])
        variances, covariances, correlations = self._columns(alpha)
        sections = (
            ("Variance", names, i == j, variances),
            ("Covariance", pairs[i != j], i != j, covariances),
            ("Correlation", pairs[i != j], i != j, correlations),
        )
        return pd.concat(
            pd.DataFrame(
                np.transpose(columns)[shown],
                list(map(str, labels)),
                ["estimate", "std_err", "lower", "upper"],
            ).assign(kind=kind)
            for kind, labels, shown, columns in sections
        )

    def cautions(self) -> list[Caution]:
        """A warning if the data leave a correlation almost anywhere."""
        table = self.table(0.05)
        vague = table[(table["kind"] == "Correlation") & (table["std_err"] > _VAGUE_CORRELATION)]
        if vague.empty:
            return []
        pairs = listing((f"({pair})" for pair in vague.index), quote=False)
        message = (
            f"The data identify a free covariance only weakly: the correlation of {pairs} has a "
            f"standard error above {_VAGUE_CORRELATION}. Pass covariance='independent', or add "
            "attributes that differ between the alternatives."
        )
        return [Caution("IdentificationWarning", message)]


def integration_error(estimates: Estimates[ChoiceSpec]) -> Integration | None:
    """The error of a simulated fit, measured with points that the fit never saw."""
    spec = estimates.spec
    if not (isinstance(spec, CorrelatedSpec) and spec.is_simulated):
        return None
    return estimates.learnt.record("integration", Integration, lambda: _measured(spec, estimates))


def _measured(spec: CorrelatedSpec, estimates: Estimates[ChoiceSpec]) -> Integration:
    optimum = estimates.optimum
    llf_error, score_error = simulation_errors(spec.problem_at(optimum), optimum.theta, REPORTING)
    worst = np.nan
    if optimum.converged:
        rows = estimates.jacobian[np.isfinite(estimates.public[0])] @ optimum.basis
        errors = optimum.information.variances(rows, optimum.basis.T @ score_error @ optimum.basis)
        variances = optimum.information.variances(rows)
        relative = errors[variances > 0] / variances[variances > 0]
        worst = float(np.sqrt(relative.max(initial=0) / spec.mean_weight))
    return Integration("GHK with scrambled Sobol points", optimum.points, llf_error, worst)
