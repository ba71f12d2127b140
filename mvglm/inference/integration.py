"""How far a fit is from the one that exact integrals would give."""

from dataclasses import dataclass, field

import numpy as np

from mvglm.errors import Caution
from mvglm.report.document import Part, Printable, Summary, paragraphs

# Past these, the integration error is no longer small beside the sampling error.
_TOLERABLE_ESTIMATES = 0.2
_TOLERABLE_LLF = 1.0
_MORE_DRAWS = "Pass a larger draws=, or if you gave one, leave it out."


@dataclass(frozen=True, repr=False)
class Integration(Printable):
    """How the likelihood's integrals were computed, and with what error.

    Attributes
    ----------
    method : str
    points : int
        The points in one integral; their mean, if the number varies.
    llf_error : float
        The root-mean-square error of the log-likelihood.
    estimate_error : float
        That of the worst estimate, as a fraction of its standard error. NaN without a maximum.
    std_err_error : float
        The relative error of the worst standard error. NaN if it was not measured.
    check : str
        How the errors were measured.
    """

    method: str
    points: int
    llf_error: float
    estimate_error: float
    std_err_error: float = field(default=np.nan, compare=False)
    check: str = "with independent points"

    def summary_lines(self) -> list[Part]:
        """What a summary says of the integration.

        Returns
        -------
        list of paragraphs
        """
        error = f"{_rounded(self.llf_error)} in the log-likelihood"
        if not np.isnan(self.estimate_error):
            error += f" and {_rounded(self.estimate_error)} standard errors in the worst estimate"
        if self.std_err_error >= 0.0005:
            error += f". The worst standard error is off by about {self.std_err_error:.1%}"
        points = f", {self.points:,} points" if self.points > 1 else ""
        return paragraphs(
            f"Integration: {self.method}{points}. Its error, measured {self.check}, is {error}."
        )

    def cautions(self, remedy: str = _MORE_DRAWS, of_llf: bool = True) -> list[Caution]:
        """A warning if the error matters.

        Parameters
        ----------
        remedy : str
        of_llf : bool
            Whether that of the log-likelihood alone is a reason.

        Returns
        -------
        list of (category, message)
        """
        llf_matters = of_llf and self.llf_error > _TOLERABLE_LLF
        if not (self.estimate_error > _TOLERABLE_ESTIMATES or llf_matters):
            return []
        rule = f"{self.points:,} points" if self.points > 1 else "this approximation"
        message = (
            f"With {rule} the integration error is not small: about {self.llf_error:.2g} in the "
            f"log-likelihood and {self.estimate_error:.2g} standard errors in the estimates. "
            + remedy
        )
        return [Caution("ConvergenceWarning", message)]

    def _document(self) -> Summary:
        return Summary("Integration error", self.summary_lines())


def _rounded(error: float) -> str:
    return "below 1e-06" if error < 1e-6 else f"about {float(f'{error:.2g}'):g}"
