"""The covariance of the working parameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from mvglm.arrays import Array, slices
from mvglm.errors import DataError
from mvglm.fitting.maximise import Optimum, Problem
from mvglm.fitting.newton import unit_diagonal
from mvglm.likelihood.kernel import Block, Kernel
from mvglm.specs.base import Groups, Specification

COV_TYPES = {
    "nonrobust": "observed information",
    "eim": "expected information",
    "opg": "outer product of scores",
    "HC0": "sandwich (HC0)",
    "cluster": "cluster sandwich",
}


@dataclass(frozen=True)
class Covariance:
    """A covariance matrix and how it was made."""

    kind: str
    matrix: Array
    groups: Groups | None = None
    n_groups: int = 0

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of t and F references."""
        return self.n_groups - 1 if self.n_groups else np.inf


def inverse(information: Array) -> Array:
    """The inverse of a positive definite matrix; otherwise NaN."""
    if not information.size:
        return information
    scaled, scale = unit_diagonal(information)
    factor, failed = lapack.dpotrf(scaled)
    if failed or not np.isfinite(scaled).all():
        return np.full_like(information, np.nan)
    upper = np.triu(lapack.dpotri(factor)[0])
    return (upper + np.triu(upper, 1).T) * scale * scale[:, None]


def expected_information(problem: Problem, theta: Array) -> Array:
    """The information averaged over the model's own responses."""
    return problem.blocks.total(partial(problem.kernel.expected_information, theta))


def estimate_covariance(
    spec: Specification, optimum: Optimum, kind: str, groups: Groups | None = None
) -> Covariance:
    """It is zero along directions that the data do not determine, and NaN without a maximum."""
    basis, theta, n_groups = optimum.basis, optimum.theta, 0
    if not optimum.converged:
        return Covariance(kind, np.full((len(theta), len(theta)), np.nan), groups)
    if kind == "nonrobust":
        return Covariance(kind, basis @ inverse(optimum.information) @ basis.T)
    problem = spec.problem_at(optimum)
    if kind == "eim":
        middle = expected_information(problem, theta)
    elif groups is None:
        middle = problem.blocks.total(partial(_score_products, problem.kernel, theta))
    else:
        blocks = spec.clustered_blocks(groups, optimum)
        parts = blocks.total(partial(_cluster_totals, problem.kernel, theta), _merged)
        totals = _by_id(parts)[1]
        n_groups = len(totals)
        if n_groups < 2:
            raise DataError(f"{groups.name!r} has one cluster, and a sandwich needs many.")
        middle = totals.T @ totals * n_groups / (n_groups - 1)
    middle = basis.T @ spec.score_variance(middle, optimum) @ basis
    if kind in ("eim", "opg"):
        return Covariance(kind, basis @ inverse(middle) @ basis.T)
    bread = basis @ inverse(optimum.information)
    return Covariance(kind, bread @ middle @ bread.T, groups, n_groups)


def _pieces(kernel: Kernel, block: Block) -> list[Block]:
    return [block.take(units) for units in slices(len(block), 2**20 // kernel.n_params)]


def _score_products(kernel: Kernel, theta: Array, block: Block) -> Array:
    """Frequency weights enter once, and sampling weights squared."""
    total = np.zeros((kernel.n_params, kernel.n_params))
    for piece in _pieces(kernel, block):
        weights = piece.weights if piece.squares is None else piece.squares
        scores = kernel.scores(theta, piece) * np.sqrt(weights)[:, None]
        total += scores.T @ scores
    return total


_Totals = list[tuple[Array, Array]]  # cluster ids and their summed scores


def _cluster_totals(kernel: Kernel, theta: Array, block: Block) -> _Totals:
    return [
        _by_id([(np.asarray(piece.clusters), kernel.scores(theta, piece) * piece.weights[:, None])])
        for piece in _pieces(kernel, block)
    ]


def _merged(one: _Totals, other: _Totals) -> _Totals:
    """Merge only once the new parts outweigh the first, so the work stays linear."""
    parts = one + other
    return [_by_id(parts)] if sum(len(ids) for ids, _ in parts) > 2 * len(parts[0][0]) else parts


def _by_id(parts: _Totals) -> tuple[Array, Array]:
    ids, scores = (np.concatenate(part) for part in zip(*parts, strict=True))
    order = np.argsort(ids, kind="stable")
    distinct, starts = np.unique(ids[order], return_index=True)
    return distinct, np.add.reduceat(scores[order], starts)
