"""Drawing from a posterior until the draws are enough, and judging them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.bayes.target import Target
from mvglm.core.hmc import WARM_UP, Sampler
from mvglm.errors import Caution, ModelError, is_whole, listing
from mvglm.limits import MAX_DRAWN_VALUES
from mvglm.progress import progress_bar

AIM = 2000  # effective draws of every parameter, and half as many for its tails
FEWEST, HIGHEST_RHAT = 400, 1.01  # Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)
_FIRST, _MOST = 3000, 24_000  # draws of all the chains, in a run that chooses its own length
_MOST_DIVERGENT = 0.005


class Run(NamedTuple):
    """The options of ``fit_bayes`` that concern the sampler."""

    draws: int | None
    chains: int
    target_accept: float
    seed: int
    progress: bool

    def check(self, n_params: int) -> None:
        draws, chains = self.draws, self.chains
        if not is_whole(chains) or not 2 <= chains <= 100:
            raise ModelError(f"chains={chains!r} must be a whole number from 2 to 100.")
        if draws is not None and (not is_whole(draws) or draws < 10 * chains):
            raise ModelError(
                f"draws={draws!r} must be a whole number, and at least {10 * chains}: it counts "
                f"the draws of all {chains} chains."
            )
        if (draws or _FIRST) * n_params > MAX_DRAWN_VALUES:
            raise ModelError(
                f"{draws:,} draws of {n_params:,} parameters pass the limit of "
                f"{MAX_DRAWN_VALUES:,} for their product. Ask for fewer draws."
            )
        if not (isinstance(self.target_accept, float) and 0.5 <= self.target_accept < 1):
            raise ModelError(f"target_accept={self.target_accept!r} must be from 0.5 to under 1.")


@dataclass(frozen=True)
class Chains:
    """The draws of the labelled parameters, with their diagnostics; NaN for a constant."""

    values: Array  # (C, N, K)
    divergent: Array  # (C, N)
    ess: Array
    tail_ess: Array
    rhat: Array

    @classmethod
    @np.errstate(all="ignore")
    def judged(cls, values: Array, divergent: Array, varying: Array) -> Self:
        from arviz_stats.base import array_stats

        by_parameter, found = values.transpose(2, 0, 1)[varying], np.full((3, len(varying)), np.nan)
        found[0, varying] = array_stats.ess(by_parameter)
        found[1, varying] = array_stats.ess(by_parameter, method="tail", prob=(0.05, 0.95))
        found[2, varying] = np.nan_to_num(array_stats.rhat(by_parameter), nan=np.inf)
        return cls(values, divergent, *found)

    @property
    def shortfall(self) -> float:
        """How many times as long the chains would have to be."""
        unmixed = 1.3 if np.nanmax(self.rhat) > HIGHEST_RHAT else 0.0
        return float(max(AIM / np.nanmin(self.ess), AIM / 2 / np.nanmin(self.tail_ess), unmixed))

    def cautions(self, labels: pd.Index) -> list[Caution]:
        """What makes the draws doubtful, and what to do."""
        found, count, least = [], self.divergent.size, np.fmin(self.ess, self.tail_ess)
        faults = []
        if (few := least < FEWEST).any():
            faults.append(
                f"{listing(labels[few])} {'has' if few.sum() == 1 else 'have'} under {FEWEST} "
                f"effective draws (the fewest is {np.nanmin(least):.0f})"
            )
        if (apart := self.rhat > HIGHEST_RHAT).any():
            faults.append(
                f"R-hat is over {HIGHEST_RHAT} for {listing(labels[apart])} (the highest is "
                f"{np.nanmax(self.rhat):.3f})"
            )
        if faults:
            advice = "Leave out draws=, and the run goes on until it has enough"
            if count >= _MOST:
                advice = f"Pass draws={4 * count}"
            found.append(
                f"The draws do not describe the posterior well: {'; '.join(faults)}. {advice}. If "
                "plot_trace() shows chains that stick or stay apart, the data leave some "
                "parameters open: give them a narrower prior_sd=, or simplify the model."
            )
        if self.divergent.mean() > _MOST_DIVERGENT:
            found.append(
                f"{self.divergent.sum():,} of {count:,} trajectories diverged, so the chains may "
                "have missed a narrow part of the posterior. Pass target_accept=0.95 or more for "
                "shorter steps, or a narrower prior_sd=."
            )
        return [Caution("ConvergenceWarning", message) for message in found]


def sample(target: Target, run: Run) -> tuple[Chains, list[str]]:
    """Warm up, and draw as many as were asked for, or else as many as reach the aim.

    The model's `Joint.review` comes with them.
    """
    joint, chains = target.joint, run.chains
    varying = ~joint.spec.parameters.aliased
    length = -(-(run.draws or _FIRST) // chains)
    most = length if run.draws else -(-min(_MOST, MAX_DRAWN_VALUES // len(varying)) // chains)
    values, divergent = np.empty((chains, 0, len(varying))), np.empty((chains, 0), dtype=bool)
    with progress_bar(None, "Sampling", run.progress) as bar, np.errstate(all="ignore"):
        bar.total, rng = WARM_UP + length, np.random.default_rng(run.seed)
        sampler = Sampler(
            target, target.walls, *target.laplace(), chains, run.target_accept, rng, bar.update
        )
        while True:
            more = sampler.draw(length - divergent.shape[1])
            doubts = joint.review(thetas := target.thetas(more.positions))
            values = np.hstack([values, joint.public(thetas)])
            found = Chains.judged(
                values, divergent := np.hstack([divergent, more.divergent]), varying
            )
            if found.shortfall <= 1 or length >= most:
                return found, doubts
            length = min(50 * int(np.ceil(length * min(1.05 * found.shortfall, 3) / 50)), most)
            bar.total = WARM_UP + length
