"""The summary of a choice fit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mvglm.base.summary import SummaryParts, summarise, test_row
from mvglm.choice.comparison import test_against_logit
from mvglm.choice.kernel import SetBlock
from mvglm.choice.logit import LogitKernel
from mvglm.choice.specification import ChoiceSpec
from mvglm.errors import Caution, ModelError, listing, span
from mvglm.inference.capabilities import Need, has
from mvglm.inference.estimates import Estimates
from mvglm.report.document import Part, Summary


def model_in_words(spec: ChoiceSpec) -> list[str]:
    """The utility, and how it gives the probabilities."""
    return [spec.utility_in_words(), *spec.in_words()]


def equal_shares_llf(spec: ChoiceSpec) -> float:
    """The log-likelihood if every available alternative were as likely."""
    return spec.learnt.recall("equal shares", lambda: spec.logit.blocks.total(_equal_shares))


def _equal_shares(block: SetBlock) -> float:
    kernel = LogitKernel(n_columns=len(block.x))
    return kernel.sums(np.zeros(len(block.x)), replace(block, offset=None), 0).llf


def about_choices(spec: ChoiceSpec) -> list[tuple[str, str]]:
    """The first facts of a summary."""
    sizes, count = spec.sample.totals.sizes, spec.sample.totals.n_alternatives
    offered = f"{count:,}"
    if sizes[0] < count:
        offered += f", {span(sizes[0], sizes[-1])} in a set"
    return [("Response", spec.response_name), ("Alternatives", offered)]


def plain_parts(spec: ChoiceSpec, tables: Sequence[Part] = ()) -> SummaryParts:
    """For the summary of a fit that has no tests."""
    return SummaryParts(
        about_choices(spec), "Choice sets", model_in_words(spec), [*tables], [], "", []
    )


def choice_summary(
    estimates: Estimates[ChoiceSpec], tables: list[Part], cautions: list[Caution], alpha: float
) -> Summary:
    """``tables`` go below the coefficients."""
    spec = estimates.spec
    tests, notes = [], []
    testable = has(estimates, Need.TRUE_LIKELIHOOD) or has(estimates, Need.INFORMATIVE_SCORE)
    if (
        has(estimates, Need.CONVERGENCE | Need.UNCONSTRAINED)
        and testable
        and spec.logit_comparison() is not None
    ):
        test = test_against_logit(estimates)
        tests, notes = [test_row(test, "against the conditional logit")], list(test.notes)
    if spec.sample.design is None and not has(estimates, Need.UNWEIGHTED):
        weights = listing([spec.sample.roles["weights"].strip("<>")])
        notes.append(f"With the sampling weights {weights}, likelihood ratios are not valid.")
    own = SummaryParts(
        about=about_choices(spec),
        unit="Choice sets",
        model=model_in_words(spec),
        tables=tables,
        tests=tests,
        null_model="constants only" if len(spec.encoder.columns.constants) else "equal shares",
        notes=[*notes, spec.table_note],
    )
    with suppress(ModelError):  # a file without rows may not have it
        own = own._replace(equal_shares=equal_shares_llf(spec))
    return summarise(estimates, own, [caution.message for caution in cautions], alpha)
