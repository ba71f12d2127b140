"""Hausman and McFadden's (1984) test: do the estimates change when alternatives are removed?"""

from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.maximise import maximise
from mvglm.data.labels import find_label
from mvglm.errors import ModelError, listing
from mvglm.inference.capabilities import Need, require
from mvglm.inference.distributions import chi2_pvalue
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification
from mvglm.report.tables import HypothesisTest


def dropped_outcomes(drop: list[Any], labels: list[Any], chosen: Array) -> list[int]:
    """The positions of the labels in ``drop``; ``chosen`` counts each label's subjects."""
    dropped = [find_label("drop", label, labels) for label in drop]
    if not dropped or np.count_nonzero(np.delete(chosen, dropped)) < 2:
        raise ModelError(
            "drop= must name at least one alternative, and leave two that were chosen."
        )
    return dropped


def test_iia(estimates: Estimates[Specification], drop: Any) -> HypothesisTest:
    """Compare the two fits on whatever the smaller one determines."""
    drop = list(drop) if pd.api.types.is_list_like(drop) else [drop]
    require(estimates, Need.FIXED_EFFECTS_ONLY, "The Hausman-McFadden test", "")
    if (problem := estimates.spec.without_outcomes(drop)) is None:
        raise ModelError(
            "The Hausman-McFadden test is for ConditionalLogit and BaselineCategory, not for "
            f"this {estimates.spec.title.lower()}. Fit one of those to the choices, and test that."
        )
    require(
        estimates,
        Need.LIKELIHOOD_RATIOS | Need.UNCONSTRAINED,
        "The Hausman-McFadden test",
        "Fit a nested logit, and call test_against_logit().",
    )
    full, restricted = estimates.optimum, maximise(problem)
    basis, df = restricted.basis, restricted.basis.shape[1]
    statistic = pvalue = np.nan
    notes = []
    if not (df and restricted.converged) or (estimates.limits(basis.T) != 0).any():
        notes.append("The two fits have no finite estimates in common to compare.")
    else:
        full_covariance = basis.T @ estimates.model_based @ basis
        # In units of the restricted fit's standard errors, the difference is I minus this.
        root = np.linalg.cholesky(restricted.information.matrix)
        values, vectors = np.linalg.eigh(np.eye(df) - root.T @ full_covariance @ root)
        along = (restricted.theta - full.theta) @ basis @ root @ vectors
        used = np.abs(values) > 1e-7
        statistic = float(along[used] @ (along[used] / values[used]))
        if values.min() > 1e-7:
            pvalue = chi2_pvalue(statistic, df)
        else:
            notes.append(
                "The difference of the two covariance matrices is not positive definite "
                f"({int((values <= 1e-7).sum())} of {df} eigenvalues are not positive), so the "
                "statistic is not chi-squared and has no p-value. That is no evidence either way: "
                "test a nested logit against the conditional logit instead."
            )
    null = f"the odds among the others are the same without {listing(drop)}"
    return HypothesisTest(statistic, pvalue, df, "Hausman-McFadden test", null, notes)
