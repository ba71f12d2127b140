"""Comparing fits of the same observations."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Generic

import numpy as np
import pandas as pd

from mvglm.core.subspace import Subspace
from mvglm.errors import DataError, ModelError, listing
from mvglm.inference.capabilities import Need, has, require
from mvglm.inference.estimates import Estimates
from mvglm.inference.hypotheses import likelihood_ratio, lr_test, refuse_irregular
from mvglm.inference.rao_scott import has_rao_scott
from mvglm.inference.specification import Specification, SpecT
from mvglm.inference.terms import restriction_test
from mvglm.report.tables import TESTS, HypothesisTest, ResultTable


def information_criteria(estimates: Estimates[Specification]) -> tuple[float, float]:
    """AIC and BIC, with n the number of subjects."""
    require(estimates, Need.COVARIANCE | Need.LIKELIHOOD | Need.UNWEIGHTED, "AIC or BIC")
    llf, k = estimates.optimum.llf, estimates.optimum.rank
    return 2 * k - 2 * llf, float(np.log(estimates.spec.nobs) * k - 2 * llf)


def pseudo_rsquared(llf: float, llnull: float) -> float:
    """McFadden's; NaN if the null model leaves nothing to explain."""
    return 1 - llf / llnull if llnull else np.nan


class Comparison(ABC, Generic[SpecT]):
    """Fits that have been checked to share their observations."""

    def __init__(self, fits: Sequence[Estimates[SpecT]], by: list[str]) -> None:
        """``by`` names further columns of the table for G² and X²."""
        for fit in fits:
            needs = Need.MAXIMUM if has_rao_scott(fit) else Need.UNWEIGHTED | Need.MAXIMUM
            require(fit, needs, "A likelihood-ratio comparison")
            require(fit, Need.ROWS, "A comparison", "llf, aic and bic need no rows.")
        self.fits, self.specs, self.by = fits, [fit.spec for fit in fits], by

    @abstractmethod
    def contains(self, larger: int, smaller: int) -> bool:
        """Whether one model is a special case of another."""

    @abstractmethod
    def restriction(self, larger: int, smaller: int) -> Subspace | None:
        """A special case as a subspace of the larger model's parameters, if it is one.

        A regression's random effects are left free.
        """

    def kept(self, larger: int, smaller: int) -> Collection[str]:
        """The labels of the larger model's spreads that its special case has too."""
        return self.specs[smaller].present_labels

    def goodness(self) -> tuple[list[tuple[float, float, float]], str]:
        """Each fit's G², X² and df on a common table, and what that table is."""
        return [(np.nan,) * 3] * len(self.fits), ""

    def _test(self, larger: int, smaller: int) -> HypothesisTest:
        big, small = self.fits[larger], self.fits[smaller]
        refuse_irregular(big.spec.irregular_against(small.spec))
        null = f"the smaller model holds, {self._name(smaller)}, within {self._name(larger)}"
        if not all(has(fit, Need.INDEPENDENT_ROWS) for fit in (big, small)):
            return self._clustered_test(larger, smaller, null)
        if has(big, Need.UNIT_DISPERSION):
            instead = "Fit the larger model with that too."
            require(small, Need.UNIT_DISPERSION, "The likelihood-ratio test", instead)
        # Only the same approximation cancels from a ratio.
        alike = small.spec.approximated_as(big.spec)
        optimum = (
            small.optimum if alike is None else alike.maximise(alike.problem.space, (small.theta,))
        )
        found = likelihood_ratio(big.optimum, optimum)
        needs_space = big.spec.group_levels or not big.spec.has_chi_squared_lr
        space = self.restriction(larger, smaller) if needs_space else None
        return lr_test(
            big, found, big.spec.zero_variances(self.kept(larger, smaller)), "", null, space
        )

    def _clustered_test(self, larger: int, smaller: int, null: str) -> HypothesisTest:
        refusal = "A likelihood-ratio test would ignore the clusters"
        if not self.fits[larger].is_clustered:
            raise ModelError(f"{refusal}. Fit the larger model with cov_type='cluster' too.")
        if (space := self.restriction(larger, smaller)) is None:
            raise ModelError(
                f"{refusal}, and '{self._name(smaller)}' is no linear restriction of "
                f"'{self._name(larger)}' that a Wald test could take. Use the larger fit's "
                "anova() or wald_test()."
            )
        test = "lr" if has_rao_scott(self.fits[larger]) else None
        return restriction_test(self.fits[larger], space, "of the smaller model", null, test)

    def _name(self, position: int) -> str:
        return model_names(self.specs)[position]

    def lr_test(self) -> HypothesisTest:
        """The second fit against the first, which must contain it."""
        if self.contains(0, 1):
            return self._test(0, 1)
        if self.contains(1, 0):
            raise ModelError(
                "The argument is the larger model. Call it the other way round: "
                "larger.compare_lr_test(restricted)."
            )
        raise ModelError(
            f"The models are not nested: neither '{self._name(0)}' nor '{self._name(1)}' is a "
            "special case of the other, so there is no likelihood-ratio test. Compare their AIC "
            "with mvglm.compare()."
        )

    def table(self, names: Sequence[str] | None) -> ResultTable:
        """A row for each fit."""
        for fit in self.fits:
            require(fit, Need.UNWEIGHTED, "AIC or BIC", "Use compare_lr_test() or anova().")
        goodness, described = self.goodness()
        rows = []
        remarks: list[str] = []
        kinds: list[str] = []
        for i, fit in enumerate(self.fits):
            test = (np.nan, np.nan, np.nan)
            pair = next((p for p in ((i, i - 1), (i - 1, i)) if i and self.contains(*p)), None)
            try:
                if pair is not None and (found := self._test(*pair)).df > 0:
                    test = found.statistic, found.df, found.pvalue
                    remarks += found.notes
                    kinds.append(TESTS[found.kind])
            except ModelError as declined:  # the rest of the table still serves
                remarks.append(str(declined))
            optimum = fit.optimum
            rows.append(
                (optimum.llf, optimum.rank, *information_criteria(fit), *goodness[i], *test)
            )
        columns = ["llf", "n_params", "aic", "bic", "g2", "x2", "df", "lr", "lr_df", "lr_pvalue"]
        labels = names or model_names(self.specs)
        if not all(has(fit, Need.UNIT_DISPERSION) for fit in self.fits):
            remarks.insert(0, "aic, bic, g2 and x2 take the counts as multinomial.")
        if any(fit.is_clustered for fit in self.fits):
            used = " or ".join(dict.fromkeys(kinds))
            remarks.insert(0, "aic, bic, g2 and x2 take the rows as independent.")
            if used:
                remarks.insert(0, f"Because of the clusters, lr holds the {used} test.")
        return ResultTable.of(
            pd.DataFrame(rows, pd.Index(labels, name="model"), columns),
            f"Models of {self.fits[0].spec.response_name}",
            described,
            "lr tests a model against the one above it, where one contains the other.",
            *dict.fromkeys(remarks),
            blank="",
            hide=[] if not np.isnan(goodness[0][0]) else ["g2", "x2", "df"],
        )


def model_names(specs: Sequence[Specification]) -> list[str]:
    """Their formulas and options, and their kinds if those differ."""
    if len({spec.title for spec in specs}) == 1:
        return [spec.full_description for spec in specs]
    return [f"{spec.title.removesuffix(' model')}: {spec.full_description}" for spec in specs]


def different_rows(specs: Sequence[Specification]) -> DataError:
    """The refusal to compare fits of different data, with the columns that may be to blame."""
    missing = [spec.sample.missing_counts.missing for spec in specs]
    lacking = list(dict.fromkeys(name for counts in missing for name in counts))
    blamed = [name for name in lacking if not all(name in counts for counts in missing)]
    cause = (
        f"Missing values in {listing(blamed)} cost some of them rows: fit all on "
        f"data.dropna(subset={lacking!r})."
        if blamed
        else "Fit all on the same rows, with the same weights."
    )
    counts = " and ".join(dict.fromkeys(f"{spec.nobs:,.10g}" for spec in specs))
    return DataError(f"The fits use different observations (n = {counts}). {cause}")
