"""The summary of a Bayesian fit."""

from __future__ import annotations

import numpy as np

from mvglm.base.summary import SummaryParts, by_section, limit_headings, model_in_words
from mvglm.bayes.estimator import Prior
from mvglm.bayes.sampling import Chains
from mvglm.errors import Caution, listing
from mvglm.inference.draws import credible_note
from mvglm.inference.estimates import Estimates
from mvglm.inference.specification import Specification
from mvglm.report.digits import count, number
from mvglm.report.document import Facts, Grid, Summary, paragraphs

# Of a posterior sd to the default prior's. Under separation it is about a half.
_NARROWED = 0.4


def bayes_summary(
    estimates: Estimates[Specification],
    chains: Chains,
    prior: Prior,
    own: SummaryParts,
    cautions: list[Caution],
    alpha: float,
) -> Summary:
    """It takes no test from ``own``."""
    spec, (n_chains, length) = estimates.spec, chains.divergent.shape
    left = [
        *own.about,
        ("Method", estimates.estimator.description),
        ("Draws", f"{n_chains} chains × {length:,}"),
        ("Divergences", f"{chains.divergent.sum():,}"),
    ]
    right = [
        (own.unit, count(spec.nobs)),
        ("Parameters", str(estimates.optimum.rank)),
        ("Fewest effective draws", f"{np.nanmin(chains.ess):,.0f}"),
        ("Highest R-hat", f"{np.nanmax(chains.rhat):.3f}"),
    ]
    doubtful = any(caution.category == "ConvergenceWarning" for caution in cautions)
    return Summary(
        f"{spec.title}: posterior{', NOT CONVERGED' if doubtful else ''}",
        [
            Facts(left, right),
            *model_in_words(spec, *own.model, *prior.words),
            _parameters(estimates, chains, prior, alpha),
            *own.tables,
            *paragraphs(
                *(caution.message for caution in cautions),
                f"{credible_note(alpha)} ESS is the effective number of draws.",
                _prior_note(estimates, prior),
                *own.notes,
            ),
        ],
    )


def _parameters(
    estimates: Estimates[Specification], chains: Chains, prior: Prior, alpha: float
) -> Grid:
    columns, rows = estimates.parameter_columns(alpha), []
    for at, name in enumerate(estimates.spec.parameters.names):
        cells = [number(columns[key][at]) for key in ("estimate", "std_err", "lower", "upper")]
        spread = "" if np.isnan(prior.sd[at]) else f"{prior.sd[at]:.3g}"
        cells += [spread, f"{chains.ess[at]:.0f}", f"{chains.rhat[at]:.3f}"]
        rows.append([cells[0], "(aliased)", *[""] * 5] if name.aliased else cells)
    header = ["", "mean", "sd", *limit_headings(alpha), "prior sd", "ESS", "R-hat"]
    return by_section(estimates.spec, header, rows)


def _prior_note(estimates: Estimates[Specification], prior: Prior) -> str:
    mean, sd = estimates.public
    matters = ~prior.given & ((sd > _NARROWED * prior.sd) | (abs(mean - prior.mean) > 2 * prior.sd))
    if not matters.any():
        return ""
    labels = listing(estimates.spec.parameters.labels[matters], quote=False)
    return (
        f"The default prior matters for {labels}: the data say little there, or allow very large "
        "values, as an empty cell does. Try a prior of your own, with prior_sd=."
    )
