"""What the summary of a stereotype fit says of its scores."""

import numpy as np

from mvglm.base.summary import SummaryParts, test_row
from mvglm.errors import Caution, DataError, ModelError, listing
from mvglm.inference.estimates import Estimates
from mvglm.regression.stereotype.against_baseline import WHAT, against_baseline
from mvglm.regression.stereotype.search import LARGEST_SCORE
from mvglm.regression.stereotype.specification import StereotypeSpec
from mvglm.regression.summary import order_in_words

# Scores that range further, between ends that the data hardly tell apart, have run away.
_WIDEST_RANGE = 3


def with_scores(estimates: Estimates[StereotypeSpec], parts: SummaryParts) -> SummaryParts:
    """The parts of a regression's summary, with this model's words, test and notes."""
    spec, tests = estimates.spec, []
    first, last = spec.equations[0], spec.following(None)
    left = spec.family.left_side(spec.sample.response.name_or("Y"), "j", last)
    if not spec.kernel.n_shared:
        return parts._replace(model=[f"Model: {left} = a_j", order_in_words(spec)])
    model = [
        f"Model: {left} = a_j + phi_j x'b",
        order_in_words(spec),
        f"phi is 1 for {first} and 0 for {last}. A positive slope moves the response towards the "
        "categories with the higher scores.",
    ]
    try:
        if not np.isnan((test := against_baseline(estimates, None)).statistic):
            tests.append(test_row(test, WHAT))
    except (DataError, ModelError):  # the fit has no such test, or the larger model is too large
        pass
    notes = []
    if estimates.optimum.converged and not _have_run_away(estimates):
        notes = [_disorder(estimates), _weak_ends(estimates)]
    return parts._replace(model=model, tests=tests + parts.tests, notes=notes + parts.notes)


def _disorder(estimates: Estimates[StereotypeSpec]) -> str:
    labels, (scores, gradient) = (
        estimates.spec.modelled_labels,
        estimates.spec.scores(estimates.theta),
    )
    rising = np.flatnonzero(np.diff(estimates.functions(scores, gradient)[0]) > 1e-9)
    if not len(rising):
        return ""
    pairs = listing((f"from {labels[j]} to {labels[j + 1]}" for j in rising), quote=False)
    return (
        f"The scores are out of order: they should fall, but rise {pairs}. test_merge() tests "
        "whether two are equal, and fit_constrained() can make them so."
    )


def _weak_ends(estimates: Estimates[StereotypeSpec]) -> str:
    """A score is a ratio, and its confidence set is unbounded if the denominator may be 0."""
    spec, along = estimates.spec, np.zeros(len(estimates.theta))
    spec.kernel.split(along)[1][:] = spec.kernel.split(estimates.theta)[1]
    are_fixed = spec.problem.space.fixes(spec.scores(along)[1]).all()
    if are_fixed or not along @ along < 2 * estimates.std_errors(along):
        return ""
    return (
        f"{_hardly_apart(spec)} So the slopes' intervals fail: they miss far more often than they "
        "should. For these slopes, take the intervals of the first equation of BaselineCategory."
    )


def _hardly_apart(spec: StereotypeSpec) -> str:
    return (
        f"The covariates hardly tell {spec.equations[0]!r} from {spec.following(None)!r}, whose "
        "difference is the unit of the scores."
    )


def _have_run_away(estimates: Estimates[StereotypeSpec]) -> bool:
    spread = np.ptp(estimates.spec.scores(estimates.theta)[0])
    return bool(spread > LARGEST_SCORE or (spread > _WIDEST_RANGE and _weak_ends(estimates)))


def cautions_of_scores(estimates: Estimates[StereotypeSpec]) -> list[Caution]:
    """Why the estimates are infinite, or the scores far too large."""
    spec, optimum = estimates.spec, estimates.optimum
    if optimum.runaway is not None:
        reasons = estimates.learnt.recall("separation", lambda: spec.separation_in_words(optimum))
        if reasons:
            message = f"Separation: {reasons}. The stereotype model has no finite estimates here."
            return [Caution("SeparationWarning", message)]
    if not _have_run_away(estimates):
        return []
    scores, labels = spec.scores(estimates.theta)[0], spec.modelled_labels
    message = (
        f"{_hardly_apart(spec)} So the scores are far outside 0 to 1, and their intervals and the "
        f"slopes mean little. Put {labels[scores.argmax()]!r} and {labels[scores.argmin()]!r} at "
        "the ends of categories=, which changes no probability, or fit BaselineCategory."
    )
    return [Caution("IdentificationWarning", message)]
