"""The effects of the fit's own groups: their conditional modes, and predictions given them."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from mvglm.arrays import Array
from mvglm.core.parts import single_threaded_blas
from mvglm.data.source import FrameSource, as_frame
from mvglm.errors import DataError, ModelError, counted, listing, warn
from mvglm.inference.capabilities import Need, require
from mvglm.inference.estimates import Estimates
from mvglm.limits import MAX_CROSSED_EFFECTS
from mvglm.regression.data.cells import Cells
from mvglm.regression.random.averaged import Known
from mvglm.regression.random.crossed import CrossedBlock, CrossedKernel
from mvglm.regression.random.encoder import RandomEncoder
from mvglm.regression.random.groups import group_labels, number_groups
from mvglm.regression.random.kernel import MarginalKernel, Posterior
from mvglm.regression.random.laplace import Laplace
from mvglm.regression.random.specification import RandomSpec

# The effects' own uncertainty enters the delta method as so many further parameters. More effects
# share them with random signs, which leaves that part of a variance within about 5 to 15%.
_MOST_EXACT, _FEWEST = 1000, 100


def _of_cells(
    encoder: RandomEncoder, kernel: MarginalKernel, theta: Array, cells: Cells
) -> list[Posterior]:
    """With the groups' labels in the place of their codes."""
    by_block = [kernel.posteriors(theta, block) for block in encoder.group_blocks(cells)]
    found = []
    for ids, parts in zip(encoder.ids, zip(*by_block, strict=True), strict=True):
        groups, modes, covariances = map(np.concatenate, zip(*parts, strict=True))
        examples = cells.table.take(number_groups(cells.table, ids)[1][groups])
        found.append(Posterior(group_labels(examples, ids), modes, covariances))
    return found


def _in_order(parts: Sequence[Posterior]) -> Posterior:
    labels, modes, covariances = zip(*parts, strict=True)
    index, order = labels[0].append(list(labels[1:])).sort_values(return_indexer=True)
    return Posterior(index, np.concatenate(modes)[order], np.concatenate(covariances)[order])


class KnownGroups:
    """Those of one fit."""

    def __init__(self, estimates: Estimates[RandomSpec], what: str) -> None:
        require(estimates, Need.ROWS, what, "")
        self.estimates, self.spec = estimates, estimates.spec
        kernel: Any = estimates.problem.kernel
        pieces = self.spec.cells.collect(
            partial(_of_cells, self.spec.encoder, kernel, estimates.theta)
        )
        self.posteriors = [_in_order(parts) for parts in zip(*pieces, strict=True)]
        self.modes = np.concatenate([one.modes.ravel() for one in self.posteriors])

    def frames(self) -> tuple[dict[str, pd.DataFrame], dict[str, pd.DataFrame]]:
        """The modes and their standard deviations, by grouping in the formula's order."""
        structure, modes, sds = self.spec.structure, {}, {}
        factor = structure.raw_factor(self.estimates.theta[self.spec.parameters.spreads])
        for name in dict.fromkeys(term.grouping for term in self.spec.formula.random):
            level = structure.groupings.index(name)
            found, span = self.posteriors[level], structure.effects.spans[level]
            own, columns = factor[span, span], [effect.name for effect in structure.names[span]]
            variances = np.einsum("ei,gij,ej->ge", own, found.covariances, own)
            modes[name] = pd.DataFrame(found.modes @ own.T + 0.0, found.groups, columns)
            sds[name] = pd.DataFrame(np.sqrt(variances), found.groups, columns)
        return modes, sds

    @cached_property
    def _encoder(self) -> RandomEncoder:
        return replace(self.spec.encoder, known=[one.groups for one in self.posteriors])

    def given(self, u: Array, slopes: Array | None = None) -> Estimates[RandomSpec]:
        """The fit, predicting with these effects (Q,). ``slopes`` are those of `Known`."""
        spec, sample = copy(self.spec), copy(self.spec.sample)
        sample.given_ids = spec.formula.ids
        sample.keys = list(dict.fromkeys([*sample.keys, *sample.given_ids]))
        spec.kernel = replace(spec.kernel, known=Known(np.append(u, 0.0), slopes))
        spec.encoder = replace(self._encoder, kernel=spec.kernel)
        spec.sample, spec.pooled = sample, spec.cells
        spec.prediction_note = "Each group has its own conditional modes."
        return replace(self.estimates, spec=spec)

    @cached_property
    def with_errors(self) -> Estimates[RandomSpec]:
        """The modes move with θ, and are uncertain even given it (Booth and Hobert, 1998)."""
        with single_threaded_blas():
            slopes = self._slopes()
        optimum, covariance = self.estimates.optimum, self.estimates.covariance
        more = np.eye(slopes.shape[1] - len(optimum.theta))
        covariance = replace(
            covariance,
            matrix=linalg.block_diag(covariance.matrix, more),
            free=None if covariance.free is None else linalg.block_diag(covariance.free, more),
        )
        optimum = optimum.mapped(np.eye(slopes.shape[1], len(optimum.theta)))
        given = self.given(self.modes, np.pad(slopes, ((0, 1), (0, 0))))
        return replace(given, optimum=optimum, covariance=covariance)

    @np.errstate(all="ignore")
    def _slopes(self) -> Array:
        """Of the effects, by θ and then by independent standard normal errors."""
        spec, effects, count = self.spec, self.spec.structure.effects, len(self.modes)
        if count - self.posteriors[-1].modes.size > MAX_CROSSED_EFFECTS:
            raise ModelError(
                f"Standard errors for known groups are limited to {MAX_CROSSED_EFFECTS:,} effects "
                "of the outer groups. predict(conditional=True) has no limit."
            )
        cells = spec.sample.local_cells("A standard error for known groups")
        codes = self._encoder.known_codes(cells.table)
        block = CrossedBlock.of(spec.encoder.block(cells), codes)
        direction = self.estimates.optimum.direction
        kernel = CrossedKernel(regression=spec.plain.kernel, effects=effects, direction=direction)
        rows = kernel.given(self.estimates.theta, block.rows)
        found = Laplace(rows, block.layout(effects), self.modes)
        errors = np.zeros((count, min(count, np.clip(2**24 // count, _FEWEST, _MOST_EXACT))))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], count)
        errors[np.arange(count), np.arange(count) % errors.shape[1]] = signs
        return np.hstack(
            [
                found.mode_slopes(*kernel.columns(block.rows), effects)[1],
                found.curvature.spread(errors),
            ]
        )

    def check_new(self, newdata: Any) -> None:
        """Say which groups of these rows were not in the fit."""
        if newdata is None:
            return
        if hasattr(newdata, "map_partitions"):  # its first partition shows ids of the wrong type
            newdata = newdata.partitions[0].compute()
        source, ids = FrameSource(as_frame(newdata, "newdata")), self.spec.formula.ids
        if absent := [name for name in ids if name not in source.names]:
            raise DataError(
                f"conditional=True needs each row's group, but the new data lack "
                f"{listing(absent)}. Add that, or leave conditional= out to average over them."
            )
        table = source.table(ids)
        for own, codes in zip(self._encoder.ids, self._encoder.known_codes(table), strict=True):
            if (new := codes < 0).any():
                labels = group_labels(table.take(new), own).unique()[:7].tolist()
                warn(
                    "DataWarning",
                    f"In {counted(new.sum(), 'row')}, {':'.join(own)!r} is no group of the fit "
                    f"({listing(labels, 3)}), so its effects are averaged over.",
                )
