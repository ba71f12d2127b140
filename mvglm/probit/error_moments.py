"""What a probit fit says of its errors: their covariance, and the error of simulating them."""

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.base.frames import Matrix
from mvglm.choice.specification import ChoiceSpec
from mvglm.data.labels import label_index
from mvglm.errors import Caution, ModelError, listing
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

    def matrix(self, what: str, packed: tuple[Array, Array], note: str) -> Matrix:
        """Packed estimates and standard errors, by alternative."""
        spec, labels = self.spec, label_index(self.spec.differenced)
        values, errors = (pd.DataFrame(part[places(self.size)], labels, labels) for part in packed)
        title = f"{what} of the errors, less the error of {spec.alternatives[spec.ref]}"
        return Matrix.with_errors(values, errors, self.estimates.df_inference, title, note)

    def table(self, alpha: float) -> pd.DataFrame:
        """Variances, covariances and correlations, with intervals that stay within their range."""
        (i, j), names = triangle(self.size), self.spec.differenced
        pairs = pd.Index([f"{names[a]}, {names[b]}" for a, b in zip(i, j, strict=True)])
        sides = np.array([[-1.0], [1.0]]) * self.estimates.critical_value(alpha)
        (cov, cov_error), (rho, rho_error) = self.covariances(), self.correlations()
        with np.errstate(all="ignore"):
            variance_limits = cov * np.exp(sides * cov_error / cov)
            rho_limits = np.tanh(np.arctanh(rho) + sides * rho_error / (1 - rho**2))
        sections = (
            ("Variance", names, i == j, [cov, cov_error, *variance_limits]),
            ("Covariance", pairs[i != j], i != j, [cov, cov_error, *(cov + sides * cov_error)]),
            ("Correlation", pairs[i != j], i != j, [rho, rho_error, *rho_limits]),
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
