"""The mixed logit's likelihood: for each person, the integral over z of Π_t P(choice t | z).

The points follow each person's posterior, and so move with θ. The value, score and information
are each an estimate of the exact one, rather than exact derivatives of one another.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvglm.arrays import Array, log_sum_exp
from mvglm.choice.mixed.modes import Choices
from mvglm.choice.mixed.moving import MovingPoints
from mvglm.choice.mixed.posterior import PosteriorSample, Sampler
from mvglm.choice.mixed.set_kernel import MixedSetKernel
from mvglm.choice.mixed.still import StillPoints
from mvglm.choice.mixed.tastes import Tastes
from mvglm.choice.panel.kernel import PersonBlock, PersonKernel
from mvglm.core.noisy import NoisySums

# People are dealt into groups, each of which gives one measure of the error.
_GROUPS = 6
_MOST_FIXED = 20


class _Integrals(NamedTuple):
    """By person; a gap is half the difference between the halves, and so the size of the error."""

    llf: Array
    llf_gap: Array
    scores: Array
    score_gap: Array
    information: Array  # summed
    information_gaps: Array


@dataclass(frozen=True, kw_only=True)
class MixedKernel(PersonKernel):
    """Choices by people who each keep one draw of the random coefficients."""

    tastes: Tastes
    points: int  # for each person; even
    seed: int
    may_move: bool = True  # whether the points may move with θ, for more accurate derivatives

    @property
    def n_params(self) -> int:
        return self.tastes.n_params

    @property
    def n_linear(self) -> int:
        return self.tastes.n_columns

    def of_sets(self) -> MixedSetKernel:
        return MixedSetKernel.of(self.tastes, self.seed)

    def sampler(self, theta: Array, block: PersonBlock) -> Sampler:
        base = np.tensordot(theta[: self.n_linear], block.x, 1) + self.live_offset(block)
        random = np.tensordot(self.tastes.columns, block.x, 1)
        choices = Choices(
            np.ascontiguousarray(base.transpose(2, 0, 1)),
            np.ascontiguousarray(random.transpose(3, 1, 2, 0)),
        )
        return Sampler(self.tastes, theta, choices, block.number, self.seed)

    def _integrals(self, theta: Array, block: PersonBlock, order: int) -> _Integrals:
        sampler, n = self.sampler(theta, block), len(block)
        logs, halves = np.empty((n, 2)), np.zeros((n, 2, self.n_params))
        groups = np.arange(n) % _GROUPS == np.arange(_GROUPS)[:, None]
        derivatives = self._derivatives(sampler, block, groups, order) if order else None
        for sample in sampler.samples(self.points):
            logs[sample.people] = sample.log_likelihoods
            if derivatives is not None:
                halves[sample.people] = derivatives.add(sample)
        total = log_sum_exp(logs, 1)
        information = np.empty((0, 0)), np.empty((0, 0, 0))
        return _Integrals(
            total - np.log(2),
            (logs[:, 0] - logs[:, 1]) / 2,
            np.einsum("nh,nhp->np", np.exp(logs - total[:, None]), halves),
            (halves[:, 0] - halves[:, 1]) / 2,
            *(derivatives.information() if derivatives and order == 2 else information),
        )

    @property
    def moves_points(self) -> bool:
        """`MovingPoints` knows the form of `Tastes` itself, and not that of a variant.

        One dimension is integrated so exactly that its points need not move.
        """
        return self.may_move and type(self.tastes) is Tastes and self.tastes.dimension > 1

    def _derivatives(
        self, sampler: Sampler, block: PersonBlock, groups: Array, order: int
    ) -> MovingPoints | StillPoints:
        tastes, d = self.tastes, self.tastes.dimension
        # Moving costs more for each person. With independent tastes that are not skewed, it pays
        # only in a panel, and with few fixed coefficients.
        plain = len(tastes.factor_rows) == d and not len(tastes.lognormal)
        pays = not plain or (block.offset.shape[1] > 1 and self.n_linear - d <= _MOST_FIXED)
        method = MovingPoints if self.moves_points and pays else StillPoints
        return method(sampler, block.x.transpose(3, 1, 2, 0), block.weights, groups, order)

    @np.errstate(all="ignore")
    def sums(self, theta: Array, block: PersonBlock, order: int) -> NoisySums:
        try:
            found = self._integrals(theta, block, order)
        except np.linalg.LinAlgError:  # only where the parameters are absurd
            return NoisySums(-np.inf)
        weights = block.weights
        if not np.isfinite(found.llf.sum() + found.scores.sum() + found.information.sum()):
            return NoisySums(-np.inf)
        gaps = found.score_gap * weights[:, None]
        return NoisySums(
            float(weights @ found.llf),
            weights @ found.scores if order else np.empty(0),
            found.information,
            score_products=found.scores.T * weights @ found.scores,
            llf_noise=float(weights**2 @ found.llf_gap**2),
            score_noise=gaps.T @ gaps,
            information_gaps=found.information_gaps,
        )

    @np.errstate(all="ignore")
    def scores(self, theta: Array, block: PersonBlock) -> Array:
        return self._integrals(theta, block, 1).scores

    @np.errstate(all="ignore")
    def posterior_moments(self, theta: Array, block: PersonBlock) -> tuple[Array, Array]:
        """The mean and standard deviation (n, d) of each person's deviations from the medians."""
        means, variances = np.empty((2, len(block), self.tastes.dimension))
        for sample in self.sampler(theta, block).samples(self.points):
            weights, values = sample.pooled_weights()[..., None], self._reported(theta, sample)
            mean = values @ weights
            means[sample.people] = mean[..., 0]
            variances[sample.people] = ((values - mean) ** 2 @ weights)[..., 0]
        return means, np.sqrt(variances)

    def _reported(self, theta: Array, sample: PosteriorSample) -> Array:
        """The deviations (n, d, R) of the tastes that users see."""
        return sample.deviations.astype(float)
