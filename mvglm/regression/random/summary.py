"""The summary of a fit with random effects."""

from contextlib import suppress
from itertools import compress

import numpy as np

from mvglm.base.summary import SummaryParts, summarise, test_row
from mvglm.errors import Caution, ModelError, listing
from mvglm.inference.capabilities import Need, has
from mvglm.inference.estimates import Estimates
from mvglm.inference.integration import Integration
from mvglm.regression.random.specification import RandomSpec
from mvglm.regression.random.variances import boundary_notes, test_of_all
from mvglm.regression.summary import about_response, model_in_words
from mvglm.report.document import Summary, paragraphs


def random_summary(
    estimates: Estimates[RandomSpec],
    integration: Integration,
    cautions: list[Caution],
    alpha: float,
) -> Summary:
    """With the groups, the test of their effects, and the error of the integrals."""
    spec, rows, notes = estimates.spec, [], _group_level_notes(estimates)
    groups = spec.groups_in_words()
    how = "" if len(groups) == 1 else ", nested" if spec.groupings.nested else ", crossed"
    model = [
        *model_in_words(spec),
        f"Normal effects u{how}: {'; '.join(groups)}. The slopes hold within a group.",
    ]
    if has(estimates, Need.LIKELIHOOD_RATIOS):
        with suppress(ModelError):  # constraints may keep a variance from zero
            if (test := test_of_all(estimates)).df > 0:
                rows.append(test_row(test, "of the random effects"))
                notes.append("The test of the random effects allows for the boundary at zero.")
    tables = []
    if estimates.optimum.converged:
        error = integration.summary_lines() if estimates.optimum.integration else []
        tables = [*paragraphs(*boundary_notes(estimates)), *error]
    null_model = "no fixed terms"
    own = SummaryParts(about_response(spec), "Responses", model, tables, rows, null_model, notes)
    return summarise(estimates, own, [*(c.message for c in cautions), spec.dropped], alpha)


def _group_level_notes(estimates: Estimates[RandomSpec]) -> list[str]:
    """Name the coefficients that have each grouping's df."""
    spec, notes = estimates.spec, []
    names = spec.plain.parameters.names
    left = np.ones(len(names), dtype=bool)
    for level in spec.group_levels:
        own = left & level.bears_on(estimates.jacobian[: len(names)])
        columns = dict.fromkeys(name.column for name in compress(names, own))
        if columns:
            notes.append(
                f"Resting on the groups of {level.name}: {listing(columns, 8, quote=False)}."
            )
        left &= ~own
    return notes
