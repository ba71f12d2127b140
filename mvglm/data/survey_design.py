"""How a survey's sample was drawn, as the user states it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.errors import ModelError, check_option, listing

METHODS = {
    "jk1": "jackknife",
    "brr": "BRR",
    "fay": "Fay's BRR",
    "bootstrap": "bootstrap",
    "sdr": "SDR",
}
SINGLE_PSU = ("refuse", "certainty", "center", "average")


@dataclass(frozen=True)
class SurveyDesign:
    """The design of a survey, for ``from_formula(..., design=)``. It names columns of the data.

    Give either ``strata`` and ``psu``, for linearisation, or ``replicates``.

    Parameters
    ----------
    weights : str, optional
        The sampling weights. Without them all rows weigh the same.
    strata : str, optional
    psu : str, optional
        The primary sampling units, whose numbers may start again in each stratum. By default each
        row is one, or in a choice model each chooser.
    fpc : str, optional
        For the finite-population correction: how many PSUs the row's stratum has in the population.
    single_psu : {"refuse", "certainty", "center", "average"}
        A stratum with one PSU cannot show its variance. It can add none, as if the PSU were certain
        to be drawn; be compared with the mean of all PSUs, which errs on the safe side; or add the
        average of the other strata.
    replicates : list of str, optional
        The columns of replicate weights, each with the sampling weight in it.
    method : {"jk1", "brr", "fay", "bootstrap", "sdr"}, optional
        Of the R replicates. Their squared deviations are multiplied by (R − 1) / R, 1 / R,
        1 / (R (1 − rho)²), 1 / (R − 1) or 4 / R.
    rho : float, optional
        Fay's coefficient.
    scale : float or list of float, optional
        That multiplier for any other method; one for each replicate, for a stratified jackknife.
    mse : bool
        Take the deviations from the full sample's estimate, and not from the replicates' mean.
    df : int, optional
        The degrees of freedom, in the place of PSUs − strata or replicates − 1.

    Examples
    --------
    >>> import mvglm
    >>> wine = mvglm.datasets.load("wine")
    >>> design = mvglm.SurveyDesign(psu="judge")
    >>> mvglm.Cumulative.from_formula("rating ~ contact", wine, design=design).fit().df_inference
    8

    References
    ----------
    Heeringa, S. G., West, B. T. and Berglund, P. A. (2017). Applied Survey Data Analysis, 2nd ed.
    Chapman and Hall.
    """

    weights: str | None = None
    _: KW_ONLY
    strata: str | None = None
    psu: str | None = None
    fpc: str | None = None
    single_psu: str = "refuse"
    replicates: Sequence[str] = ()
    method: str | None = None
    rho: float | None = None
    scale: float | Sequence[float] | None = None
    mse: bool = False
    df: int | None = None

    def __post_init__(self) -> None:
        for option in ("weights", "strata", "psu", "fpc"):
            if not isinstance(value := getattr(self, option), str | None):
                raise ModelError(
                    f"A SurveyDesign's {option}= must be the name of one column, and not a "
                    f"{type(value).__name__}. For several stages, give the first stage's PSUs."
                )
        check_option("single_psu", self.single_psu, SINGLE_PSU)
        check_option("mse", self.mse, (False, True))
        if self.df is not None and not (isinstance(self.df, Real) and 0 < float(self.df) < np.inf):
            raise ModelError(f"df={self.df!r} must be a positive number.")
        given = () if self.replicates is None else self.replicates
        if not pd.api.types.is_list_like(given):
            raise ModelError(
                "replicates= must be a list of columns, such as [c for c in data if "
                "c.startswith('rep')]."
            )
        object.__setattr__(self, "replicates", tuple(map(str, given)))
        if self.replicates:
            self._check_replicates()
        elif self.mse or any(one is not None for one in (self.method, self.rho, self.scale)):
            raise ModelError("method=, rho=, scale= and mse= need the columns in replicates=.")

    def _check_replicates(self) -> None:
        if self.strata or self.psu or self.fpc or self.weights is None:
            raise ModelError(
                "replicates= goes with the full sample's weights=, and without strata=, psu= or "
                "fpc=: the replicates already allow for those."
            )
        if len({*self.replicates, self.weights}) <= max(len(self.replicates), 2):
            raise ModelError(
                "replicates= must name two columns or more, once each, and not weights=."
            )
        if (self.method is None) == (self.scale is None):
            raise ModelError(
                f"Give replicates= either a method=, one of {listing(METHODS)}, or the scale= of "
                "their squared deviations. The survey's documentation says which."
            )
        if self.method is not None:
            check_option("method", self.method, METHODS)
        is_share = isinstance(self.rho, Real) and 0 <= float(self.rho) < 1
        if not (is_share if self.method == "fay" else self.rho is None):
            raise ModelError("method='fay' and its rho=, from 0 to below 1, go together.")
        if self.scale is not None:
            scale = pd.to_numeric(pd.Series(self.scale), errors="coerce").to_numpy(float)
            if (
                len(scale) not in (1, len(self.replicates))
                or not (np.isfinite(scale) & (scale >= 0)).all()
                or not scale.any()
            ):
                raise ModelError("scale= must be a positive number, or one for each replicate.")
            object.__setattr__(self, "scale", tuple(scale.tolist()))

    @property
    def _columns(self) -> list[str]:
        """Those besides the weights."""
        return [*filter(None, [self.strata, self.psu, self.fpc]), *self.replicates]

    @property
    def _multipliers(self) -> Array:
        """Of each replicate's squared deviation."""
        count = len(self.replicates)
        usual = {"jk1": (count - 1) / count, "bootstrap": 1 / (count - 1), "sdr": 4 / count}
        balanced = 1 / (count * (1 - (self.rho or 0)) ** 2)
        return np.broadcast_to(self.scale or usual.get(str(self.method), balanced), count)


def read_design(options: dict[str, Any]) -> SurveyDesign | None:
    """A model's ``design``, which is left among its options as plain values, with its weights."""
    given = options["design"]
    if given is None:
        if options["subpop"] is not None:
            raise ModelError("subpop= goes with design=. Without a design, just select the rows.")
        return None
    design = SurveyDesign(**given) if isinstance(given, dict) else given
    if not isinstance(design, SurveyDesign):
        raise ModelError(f"design= must be a mvglm.SurveyDesign, not {type(given).__name__}.")
    weights = options["weights"]
    if weights is not None and not (isinstance(weights, str) and weights == design.weights):
        raise ModelError("With design=, the weights belong in SurveyDesign(weights=...).")
    options |= {"design": dict(vars(design)), "weights": design.weights}
    return design
