"""A survey's design in its data: the strata and PSUs of all rows, or their replicate weights.

Rows outside the subpopulation, and those with missing values, still count here. Another sample
would have had other numbers of them, and that is a part of the variance.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mvglm.arrays import Array, sums_by
from mvglm.data.groups import Groups, as_ids, lies_within
from mvglm.data.screening import numeric_column
from mvglm.data.source import FrameSource, Source
from mvglm.data.survey_design import SurveyDesign
from mvglm.data.table import Labels, Table, as_labels, is_missing, patterns
from mvglm.errors import DataError, ModelError, counted, listing, warn


def design_columns(design: SurveyDesign | None, source: Source) -> list[str]:
    """Those that a model must read besides the weights."""
    if design is not None and source.has_rows and not isinstance(source, FrameSource):
        raise DataError("design= needs the data in memory. Pass the Dask frame's .compute().")
    return [source.require(name, "design=") for name in (design._columns if design else [])]


def subpopulation(name: str, table: Table) -> list[Table]:
    """Its rows, and those where that is not known, which are then dropped as missing."""
    labels, shown = as_labels(table[name]), name.strip("<>")
    if others := [level for level in labels.used() if level not in (0, 1)]:
        raise DataError(
            f"subpop= must be True or False in each row, but {shown!r} has {listing(others, 3)}. "
            "Pass a condition, such as data['age'] >= 65."
        )
    if 1 not in labels.used():
        raise DataError(f"No row is in the subpopulation: {shown!r} is never True.")
    return [table.take(np.array([*(level == 1 for level in labels.levels), True])[labels.codes])]


def check_rows_are_units(design: SurveyDesign | None, grouped: bool) -> None:
    """A row of several subjects cannot be taken for a PSU without saying so."""
    if grouped and design is not None and not (design.psu or design.replicates):
        raise ModelError(
            "With counts or freq_weights=, a row stands for several subjects, so the design must "
            "name its psu=. If each subject was drawn alone, give each a row."
        )


def check_whole_sets(table: Table, case: Sequence[str]) -> None:
    """Refuse a subpopulation that takes only some alternatives of a choice set."""
    whole = table.whole()
    sets = patterns((as_labels(whole[name]) for name in case), len(whole))[0]
    if not lies_within(sets, np.bincount(table.positions, minlength=len(whole))):
        raise DataError(
            f"subpop= differs between rows of the same {listing(case)}. It selects choosers; to "
            "take an alternative away, delete its rows."
        )


class Survey(ABC):
    """What turns the totals of its units into the variance of their sum."""

    units: Groups  # a code for each row of the data
    facts: dict[str, Any]  # plain values, with the "df"

    @abstractmethod
    def deviations(self, units: Array, totals: Array) -> Array:
        """D, such that D′D is the covariance of the sum of these units' weighted totals (u, m)."""


def read_survey(design: SurveyDesign, table: Table, used: Array, ids: Sequence[str]) -> Survey:
    """``used`` has the positions of the fit's rows. ``ids`` tell its choosers apart, if any."""
    choosers = _choosers(design, table, used, ids) if ids else None
    survey: Survey = (Replicates if design.replicates else Stratified)(
        design, table, used, choosers
    )
    survey.facts["df"] = design.df or survey.facts["df"]
    return survey


def _choosers(design: SurveyDesign, table: Table, used: Array, ids: Sequence[str]) -> Array:
    """A code for each row's. All rows of one must have the same place in the design."""
    codes = patterns((as_labels(table[name]) for name in ids), len(table))[0]
    for name in design._columns:
        if not lies_within(codes[used], as_labels(table[name]).codes[used]):
            raise DataError(
                f"The design's column {name!r} differs between rows of the same {listing(ids)}. "
                "Give all of a chooser's rows the same value."
            )
    return codes


class Stratified(Survey):
    """PSUs drawn within strata, as if with replacement but for any correction."""

    def __init__(
        self, design: SurveyDesign, table: Table, used: Array, choosers: Array | None
    ) -> None:
        self.single_psu = design.single_psu
        columns = {
            name: _ids(design, table, name) for name in filter(None, [design.strata, design.psu])
        }
        strata = columns.get(design.strata or "", Labels(np.zeros(len(table), int), [""]))
        known = np.flatnonzero(table.complete(columns))
        if design.psu is None and choosers is None:
            psus, examples = np.arange(len(known)), np.arange(len(known))
        else:
            inner = columns[design.psu] if design.psu else as_labels(np.asarray(choosers))
            psus, examples = patterns([strata[known], inner[known]], len(known))
        codes = np.full(len(table), -1)
        codes[known] = psus
        self.units, self.stratum = Groups(design.psu or "row", codes), strata.codes[known[examples]]
        self.sizes = np.bincount(self.stratum, minlength=len(strata.levels))
        # A stratum that has no row of the fit adds nothing to the variance, and so no df.
        present = np.bincount(strata.codes[used], minlength=len(self.sizes)) > 0
        unsampled = 1 - self._sampled_shares(design, table, strata, known)
        self.lonely = present & (self.sizes == 1) & (unsampled > 0)
        self.multipliers = unsampled * self.sizes / np.maximum(self.sizes - 1, 1) * present
        n_strata, n_psus = int(present.sum()), int(self.sizes[present].sum())
        self._check(design, strata, n_psus - n_strata)
        if (n_found := int(np.count_nonzero(np.bincount(codes[used])))) < 2:
            raise DataError("All rows of the fit are in one PSU, which cannot show a variance.")
        if self.single_psu == "average":
            self.multipliers *= n_strata / (n_strata - self.lonely.sum())
        self.facts = {
            "strata": n_strata,
            "psus": n_psus,
            # A subpopulation cannot have more df than the PSUs that it is found in would give.
            "df": min(n_psus - n_strata, n_found - 1 if design.psu else n_psus),
            "empty strata": int(((self.sizes > 0) & ~present).sum()),
            "single PSUs": int(self.lonely.sum()),
        }

    def _check(self, design: SurveyDesign, strata: Labels, df: int) -> None:
        if df < 1:
            raise DataError(
                "No stratum of the fit has two PSUs, so the design shows no variance. Check that "
                "strata= and psu= are not swapped."
            )
        if self.lonely.any() and self.single_psu == "refuse":
            named = listing(strata.levels[at] for at in np.flatnonzero(self.lonely))
            raise DataError(
                f"{design.strata!r} has one PSU in {named}, and one cannot show a variance. If you "
                "selected rows, pass all of them, with subpop=. Otherwise merge each such stratum "
                "with a similar one, or give the design single_psu='center', 'average' or "
                "'certainty'."
            )
        if not self.multipliers.any():
            raise DataError(
                f"By {design.fpc!r} every PSU was drawn, so there is no sampling error."
            )

    def _sampled_shares(
        self, design: SurveyDesign, table: Table, strata: Labels, known: Array
    ) -> Array:
        if design.fpc is None:
            return np.zeros(len(self.sizes))
        values, codes = numeric_column(table, design.fpc, "counts")[known], strata.codes[known]
        population = np.full(len(self.sizes), np.inf)
        population[codes] = values
        for wrong, fault in (
            (np.isnan(values), "is missing"),
            (population[codes] != values, "has several values"),
            (values < self.sizes[codes], "is below the number of PSUs drawn"),
        ):
            if wrong.any():
                named = listing(strata.levels[at] for at in np.unique(codes[wrong]))
                where = f" in the strata {named}" if design.strata else ""
                raise DataError(
                    f"fpc={design.fpc!r} {fault}{where}. "
                    "It must be the number of PSUs that the stratum has in the population, and not "
                    "the fraction that was drawn."
                )
        return self.sizes / population

    def _by_stratum(self, units: Array, totals: Array) -> Array:
        return sums_by(self.stratum[units], totals, len(self.sizes))

    def _centres(self, sums: Array) -> Array:
        """What the PSUs of each stratum are compared with, from the strata's sums."""
        means = sums / np.maximum(self.sizes, 1)[:, None]
        if self.single_psu == "center":
            means[self.lonely] = sums.sum(axis=0) / len(self.stratum)
        return means

    def deviations(self, units: Array, totals: Array) -> Array:
        every = -self._centres(self._by_stratum(units, totals))[self.stratum]
        every[units] += totals
        every *= np.sqrt(self.multipliers)[self.stratum, None]
        return every

    def products(self, pieces: Iterable[tuple[Array, Array]]) -> Array:
        """D′D of the `deviations`, from a few whole PSUs at a time, so that D is never held."""
        squares: Any = 0.0
        sums: Any = 0.0
        for units, totals in pieces:
            squares += totals.T * self.multipliers[self.stratum[units]] @ totals
            sums += self._by_stratum(units, totals)
        centres = self._centres(sums)
        half = centres.T * self.multipliers @ (sums - centres * self.sizes[:, None] / 2)
        return squares - half - half.T


def _ids(design: SurveyDesign, table: Table, name: str) -> Labels:
    """A row that weighs nothing needs none."""
    labels = as_ids(name, table[name])
    lacking = is_missing(labels)
    if design.weights is not None and lacking.any():
        lacking &= numeric_column(table, design.weights, "weights") > 0
    if lacking.any():
        raise DataError(
            f"The design's column {name!r} is missing in {counted(lacking.sum(), 'row')}. Fill it "
            "in, or drop those rows if they were not a part of the sample."
        )
    return labels


class Replicates(Survey):
    """Other weights for the same rows, each set of which stands for another sample."""

    def __init__(
        self, design: SurveyDesign, table: Table, used: Array, choosers: Array | None
    ) -> None:
        self.design, codes = design, np.full(len(table), -1)
        own = used if choosers is None else choosers[used]
        _, first, codes[used] = np.unique(own, return_index=True, return_inverse=True)
        self.units, rows = Groups("row", codes), table.take(used[first])
        weights = numeric_column(rows, str(design.weights), "weights")
        # Each unit's weight in each replicate, over that in the full sample: (R, u).
        self.ratios = np.array(
            [numeric_column(rows, name, "weights") for name in design.replicates]
        )
        if len(lacking := np.flatnonzero(np.isnan(self.ratios).any(axis=1))):
            named = listing(design.replicates[at] for at in lacking.tolist())
            raise DataError(
                f"The replicate weights {named} are missing in rows of the fit. If a replicate "
                "leaves a row out, its weight there is 0."
            )
        if len(empty := np.flatnonzero(self.ratios.sum(axis=1) <= 0)):
            named = listing(design.replicates[at] for at in empty.tolist())
            raise DataError(
                f"The replicates {named} give the rows of the fit no weight, so they have no "
                "estimates. A subpopulation must be spread over several PSUs."
            )
        if count := int((self.ratios < 0).sum()):
            message = (
                f"{count:,} of the replicate weights are negative. Calibration can do that; if "
                "they are missing-value codes, correct them."
            )
            warn("DataWarning", message)
        self._check_scale(table)
        self.ratios /= weights
        self.facts = {"replicates": len(self.ratios), "df": len(self.ratios) - 1}

    def _check_scale(self, table: Table) -> None:
        """Factors in the place of weights would give the variance of an unweighted fit."""
        design, some = self.design, table.take(slice(None, None, len(table) // 20_000 + 1))
        weights = numeric_column(some, str(design.weights), "weights")
        means = np.mean(
            [numeric_column(some, name, "weights") for name in design.replicates], axis=0
        )
        known = (weights > 0) & ~np.isnan(means)
        ratios = means[known] / weights[known]
        # Over the replicates, a row weighs on average about what it does in the full sample.
        nearer_one = np.abs(means[known] - 1).mean() < np.abs(ratios - 1).mean() / 2
        if nearer_one or not 0.5 < ratios @ weights[known] / weights[known].sum() < 2:
            raise DataError(
                f"The columns of replicates= do not average to the weights {design.weights!r}. If "
                "they are factors, multiply each by the weights first. Otherwise they belong to "
                "other weights."
            )

    def spread(self, estimates: Array) -> Array:
        """`deviations`, from each replicate's estimates (R, m) less the full sample's."""
        multipliers = self.design._multipliers
        centre = 0.0 if self.design.mse else estimates[multipliers > 0].mean(axis=0)
        return (estimates - centre) * np.sqrt(multipliers)[:, None]

    def deviations(self, units: Array, totals: Array) -> Array:
        return self.spread((self.ratios[:, units] - 1) @ totals)
