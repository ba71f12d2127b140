"""What went wrong in a fit: estimates that are infinite, undetermined or unfinished."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mvglm.errors import Caution, listing
from mvglm.inference.capabilities import Need, has
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification
from mvglm.report.document import Printable, Summary, paragraphs
from mvglm.report.tables import grid_of


@dataclass(frozen=True, repr=False)
class Separation(Printable):
    """Which estimates are infinite, and why.

    Attributes
    ----------
    parameters : Series
        By label: ``inf``, ``-inf``, or NaN where either sign fits equally well.
    categories : list
        The categories or alternatives that the fit gives probability 0 for some subjects.
    reason : str
    remedy : str
    """

    parameters: pd.Series
    categories: list[Any]
    reason: str
    remedy: str
    _tests: str  # those that stay valid

    @property
    def message(self) -> str:
        """The text of the warning."""
        values = (
            f"{label} ({'any value' if np.isnan(value) else f'{value:+}'})"
            for label, value in self.parameters.items()
        )
        return (
            f"Separation: {self.reason}. These estimates are infinite or undetermined, and have "
            f"no Wald statistics: {listing(values, 20, quote=False)}. {self._tests} and the "
            f"other estimates are valid. {self.remedy}"
        )

    def _document(self) -> Summary:
        table = grid_of(self.parameters.to_frame("estimate"), blank="any value")
        reason = paragraphs(f"Cause: {self.reason}.", self.remedy)
        return Summary("Separation: infinite estimates", [table, *reason])


def _unsettled(estimates: Estimates[Specification]) -> pd.Series:
    parameters = estimates.spec.parameters
    values = pd.Series(estimates.public[0], parameters.labels)
    settled = parameters.aliased | parameters.boundary(estimates.theta)[1]
    return values[~np.isfinite(estimates.public[0]) & ~settled]


def find_separation(estimates: Estimates[Specification]) -> Separation | None:
    """The report, if some estimate is infinite."""
    spec, optimum = estimates.spec, estimates.optimum
    if optimum.direction is None:
        return None
    categories, reasons, remedy = estimates.learnt.recall(
        "separation", lambda: spec.explain_separation(optimum)
    )
    tests = "The log-likelihood, likelihood-ratio tests"
    if not has(estimates, Need.TRUE_LIKELIHOOD):
        tests = "The tests of anova()"
    cause = "; ".join(reasons)
    return Separation(_unsettled(estimates), list(categories), cause, remedy, tests)


def cautions_of_fit(
    estimates: Estimates[Specification], separation: Separation | None
) -> list[Caution]:
    """All that went wrong in the search."""
    optimum, parameters = estimates.optimum, estimates.spec.parameters
    found = [] if separation is None else [Caution("SeparationWarning", separation.message)]
    if not optimum.converged:
        cause = "If that is maxiter, raise it; otherwise simplify the model."
        if optimum.runaway is not None:
            moving = np.abs(parameters.to_public @ optimum.runaway)
            moving /= np.linalg.norm(parameters.to_public, axis=1) + parameters.aliased
            labels = listing(parameters.labels[moving > 0.1 * moving.max()])
            cause = (
                f"The likelihood keeps rising as {labels} moves on, so the data give no finite "
                f"estimate. {estimates.spec.runaway_remedy}"
            )
        message = (
            f"The fit did not converge in {optimum.iterations} iterations. Its numbers are not "
            f"estimates, and it has no standard errors. {cause}"
        )
        return [*found, Caution("ConvergenceWarning", message)]
    if separation is None and len(loose := _unsettled(estimates)):
        message = (
            f"The data do not identify {listing(loose.index, 12)}: other values fit equally well, "
            "so these estimates are NaN. Simplify the model."
        )
        found.append(Caution("IdentificationWarning", message))
    values = estimates.public[0]
    unmeasured = np.isfinite(values) & estimates.covariance.misses(estimates.jacobian)
    named = list(parameters.labels[unmeasured])
    found += estimates.variance.cautions(estimates.spec, estimates.covariance, named)
    if np.isnan(estimates.covariance.matrix).any():
        message = (
            f"cov_type={estimates.variance.name!r} gives a matrix that cannot be inverted here, "
            "so there are no standard errors. Try another cov_type."
        )
        found.append(Caution("IdentificationWarning", message))
    return found
