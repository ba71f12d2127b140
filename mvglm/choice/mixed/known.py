"""The mixed logit's probabilities for people whose earlier choices are known."""

import numpy as np

from mvglm.arrays import Array, slices, softmax
from mvglm.choice.kernel import SetBlock
from mvglm.choice.logit import LogitKernel
from mvglm.choice.mixed.kernel import MixedKernel
from mvglm.choice.panel.kernel import PersonBlock


@np.errstate(all="ignore")
def given_choices(
    kernel: MixedKernel, theta: Array, people: list[PersonBlock], sets: SetBlock, who: Array
) -> Array:
    """(S, n): each set's logit, averaged over the posterior tastes of its person ``who`` (n,)."""
    logit = LogitKernel(n_columns=kernel.n_linear, direction=kernel.direction)
    median = np.where(logit.alive(sets), logit.utilities(theta, sets), -np.inf)
    random, found = np.tensordot(kernel.tastes.columns, sets.x, 1), np.empty(sets.alt.shape)
    order = np.argsort(who, kind="stable")
    bounds = np.searchsorted(who[order], np.arange(sum(map(len, people)) + 1))
    for block in people:
        if not len(block := block.take(np.flatnonzero(np.diff(bounds)[block.number]))):
            continue
        for sample in kernel.sampler(theta, block).samples(kernel.points):
            each = block.number[sample.people], sample.deviations, sample.pooled_weights()
            for person, deviations, weights in zip(*each, strict=True):
                own = order[bounds[person] : bounds[person + 1]]
                for some in (
                    own[s] for s in slices(len(own), 2**20 // (len(median) * len(weights)))
                ):
                    v = np.tensordot(random[..., some], deviations, (0, 0)) + median[:, some, None]
                    found[:, some] = softmax(v) @ weights
    return found / found.sum(axis=0)  # the weights may have single precision
