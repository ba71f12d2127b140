"""The variances of a survey's design: by linearisation, and from replicate weights."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mvglm.arrays import Array
from mvglm.core.problem import Optimum
from mvglm.data.survey import Replicates, Stratified
from mvglm.data.survey_design import METHODS
from mvglm.errors import Caution, ModelError, counted, listing
from mvglm.inference.estimator import Estimator
from mvglm.inference.resampling import refit, reweighted
from mvglm.inference.sandwich import score_totals, unseen_variance
from mvglm.inference.specification import Specification
from mvglm.inference.variance import VARIANCES, Covariance, Variance
from mvglm.progress import progress_bar
from mvglm.report.digits import count

# A published table must be reproduced, so only what the sandwich hardly sees at all is withheld.
_MOST_ABSORBED = 0.9
_SINGLE_PSU = {
    "certainty": "they add no variance",
    "center": "they are compared with the mean of all PSUs",
    "average": "they add the other strata's average variance",
}


class DesignBased(Variance):
    """The model has the design, so the variance needs no options."""

    allows_sampling_weights = True

    @classmethod
    def read(cls, spec: Specification, groups: Any = None, **options: Any) -> Self:
        if spec.sample.design is None:
            raise ModelError(f"cov_type={cls.name!r} needs from_formula(..., design=).")
        return cls()

    @property
    def is_clustered(self) -> bool:
        return True

    def measured(self, spec: Specification, optimum: Optimum) -> tuple[Array, int]:
        deviations = self._of_scores(spec, optimum)
        return deviations.T @ deviations, len(deviations)

    def _of_scores(self, spec: Specification, optimum: Optimum) -> Array:
        survey, kernel = spec.survey, spec.problem_at(optimum).kernel
        return survey.deviations(
            *score_totals(kernel, spec.clustered_blocks(survey.units), optimum.theta)
        )

    @abstractmethod
    def deviations(self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]) -> Array:
        """Those of θ, in the rows of `Survey.deviations`."""

    def facts(self, spec: Specification, covariance: Covariance) -> list[tuple[str, str]]:
        design, size = spec.sample.design, round(spec.mean_weight * spec.nobs)
        whose = "Subpopulation size" if "subpop" in spec.sample.roles else "Population size"
        return [(whose, count(size))] if design and design.weights else []


class Linearized(DesignBased):
    """The sandwich, with the spread of the PSUs' scores within strata (Binder, 1983)."""

    name = "linearized"
    description = "linearized"

    def measured(self, spec: Specification, optimum: Optimum) -> tuple[Array, int]:
        survey, design = spec.survey, spec.sample.design
        assert isinstance(survey, Stratified)
        if (design and design.psu) or spec.chooser_ids:
            return super().measured(spec, optimum)
        # Each row is a PSU, and there may be millions.
        kernel, blocks = spec.problem_at(optimum).kernel, spec.clustered_blocks(survey.units)
        pieces = (
            (np.asarray(piece.clusters), scores * piece.weights[:, None])
            for block in blocks.collect(lambda one: one)
            for piece, scores in kernel.score_pieces(optimum.theta, block)
        )
        return survey.products(pieces), len(survey.stratum)

    def covariance(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> Covariance:
        bread, meat = optimum.inverse(), self.score_variance(spec, optimum, estimator)[0]
        found = Covariance(bread @ meat @ bread, spec.survey_facts["df"])
        # What rests on one PSU has far too small a variance, so most fits are spared the check.
        gradients = spec.parameters.jacobian(optimum.theta)
        usual = Covariance(bread * spec.mean_weight).std_errors(gradients)
        if not (found.std_errors(gradients) < 0.7 * usual).any():
            return found
        return replace(
            found, unseen=unseen_variance(spec, optimum, spec.survey.units, bread, _MOST_ABSORBED)
        )

    def deviations(self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]) -> Array:
        return self._of_scores(spec, optimum) @ optimum.inverse()

    def facts(self, spec: Specification, covariance: Covariance) -> list[tuple[str, str]]:
        found = spec.survey_facts
        own = [("Strata", count(found["strata"])), ("PSUs", count(found["psus"]))]
        return [*own, *super().facts(spec, covariance)]

    def notes(self, spec: Specification) -> list[str]:
        found, design, notes = spec.survey_facts, spec.sample.design, []
        assert design is not None
        if found["empty strata"]:
            notes.append(
                f"Strata without a row of the fit are not counted: {found['empty strata']:,}."
            )
        if found["single PSUs"]:
            notes.append(
                f"Strata with one PSU: {found['single PSUs']:,}; {_SINGLE_PSU[design.single_psu]}."
            )
        return [
            *notes,
            *([f"With the finite-population correction of {design.fpc}."] if design.fpc else []),
        ]

    def cautions(
        self, spec: Specification, covariance: Covariance, unmeasured: list[str]
    ) -> list[Caution]:
        if not unmeasured:
            return []
        message = (
            f"{listing(unmeasured, 8)} rest on one PSU, whose residuals the fit has made cancel. "
            "Their standard errors would be far too small, so they are NaN. Merge such levels."
        )
        return [Caution("IdentificationWarning", message)]


class Replicated(DesignBased):
    """The spread of the estimates, over a fit for each set of replicate weights."""

    name = "replicates"
    description = "replicate weights"

    @classmethod
    def read(cls, spec: Specification, groups: Any = None, **options: Any) -> Self:
        if spec.is_simulated:
            raise ModelError(
                f"A {spec.title.lower()} has a simulated likelihood, whose error would add to the "
                "spread of the replicates. Give the design strata= and psu= instead."
            )
        return super().read(spec)

    def _fits(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> list[Optimum]:
        survey = spec.survey
        assert isinstance(survey, Replicates)
        blocks = spec.clustered_blocks(survey.units)
        return [
            refit(spec, estimator, optimum.theta, reweighted(blocks, ratios))
            for ratios in progress_bar(survey.ratios, "Fitting replicates", True)
        ]

    def _spread(self, spec: Specification, optimum: Optimum, fits: list[Optimum]) -> Array:
        survey, determined = spec.survey, optimum.basis @ np.linalg.pinv(optimum.basis)
        assert isinstance(survey, Replicates)
        return survey.spread(np.array([fit.theta - optimum.theta for fit in fits]) @ determined)

    def deviations(self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]) -> Array:
        return self._spread(spec, optimum, self._fits(spec, optimum, estimator))

    def covariance(
        self, spec: Specification, optimum: Optimum, estimator: Estimator[Any]
    ) -> Covariance:
        fits, df = self._fits(spec, optimum, estimator), spec.survey_facts["df"]
        deviations = self._spread(spec, optimum, fits)
        failed = [not fit.converged or fit.basis.shape[1] < optimum.basis.shape[1] for fit in fits]
        if not any(failed):
            return Covariance(deviations.T @ deviations, df)
        # Whatever some replicate leaves undetermined has no standard error.
        loose = np.hstack(
            [np.c_[fit.unbounded, fit.flat] if fit.converged else optimum.basis for fit in fits]
        )
        assert spec.sample.design is not None
        names = np.array(spec.sample.design.replicates)[failed].tolist()
        return Covariance(deviations.T @ deviations, df, loose @ loose.T, failed=names)

    def facts(self, spec: Specification, covariance: Covariance) -> list[tuple[str, str]]:
        design = spec.sample.design
        assert design is not None
        method = f" ({METHODS[design.method]})" if design.method else ""
        return [
            ("Replicates", f"{len(design.replicates):,}{method}"),
            *super().facts(spec, covariance),
        ]

    def cautions(
        self, spec: Specification, covariance: Covariance, unmeasured: list[str]
    ) -> list[Caution]:
        if not covariance.failed:
            return []
        message = (
            f"{counted(len(covariance.failed), 'replicate')} ({listing(covariance.failed)}) lost a "
            "category or a level, or separated the categories, and so gave no finite estimate of "
            f"{listing(unmeasured, 8) or 'some combinations of the parameters'}. Leaving a "
            "replicate out would make the standard errors too small, so those are NaN. Merge rare "
            "categories or levels, or in a regression use fit(method='firth')."
        )
        return [Caution("SeparationWarning", message)]


VARIANCES.update({Linearized.name: Linearized, Replicated.name: Replicated})
