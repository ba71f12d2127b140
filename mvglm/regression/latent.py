"""The continuous response behind a cumulative model, of which the categories are intervals."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mvglm.arrays import Array
from mvglm.errors import ModelError
from mvglm.inference.capabilities import Need, require
from mvglm.inference.draws import posterior_columns
from mvglm.inference.estimates import Estimates
from mvglm.inference.odds_ratios import undefined_note
from mvglm.inference.variables import setting_in_words
from mvglm.regression import ratios
from mvglm.regression.kernel import RegressionKernel, RowBlock
from mvglm.regression.links import Link
from mvglm.regression.odds import level_pairs
from mvglm.regression.specification import RegressionSpec
from mvglm.report.tables import ResultTable


def _latent_link(spec: RegressionSpec, what: str) -> Link:
    ratio = spec.kernel.ratio
    if not isinstance(ratio, ratios.Cumulative) or spec.kernel.n_own > 1 or spec.kernel.n_scale:
        raise ModelError(
            f"{what} needs one latent response with a constant spread, which only a Cumulative "
            "model without nonparallel= or scale= has. Use get_margeff() instead."
        )
    return ratio.link


def _latent_variances(
    estimates: Estimates[RegressionSpec], what: str
) -> tuple[float, Array, float]:
    """That which the covariates explain, its gradient or its draws, and that of the error."""
    spec, kernel = estimates.spec, estimates.spec.kernel
    require(estimates, Need.FIXED_EFFECTS_ONLY, what, "icc() gives their share of the variance.")
    link = _latent_link(spec, what)
    if np.isinf(link.variance):
        raise ModelError(
            f"{what} needs a latent variance, and that of the cauchit link is infinite."
        )
    sums = spec.problem.blocks.total(partial(_moments, kernel))
    means = sums[1:] / sums[0, 0]
    covariance = (means[:, 1:] - np.outer(means[:, 0], means[:, 0])) * spec.nobs / (spec.nobs - 1)
    thetas = np.vstack([estimates.theta, *([] if estimates.draws is None else [estimates.draws])])
    slopes = np.c_[thetas[:, kernel.n_equations : kernel.n_linear], np.ones(len(thetas))]
    explained = ((slopes @ covariance) * slopes).sum(axis=1)
    gradient = np.append(np.zeros(kernel.n_equations), 2 * covariance[:-1] @ slopes[0])
    return (
        float(explained[0]),
        gradient if estimates.draws is None else explained[1:],
        link.variance,
    )


def latent_rsquared(estimates: Estimates[RegressionSpec]) -> float:
    """McKelvey and Zavoina's R²: the share of the latent variance that the covariates explain."""
    explained, by_draw, error = _latent_variances(estimates, "The latent R²")
    if estimates.draws is not None:
        return float(np.mean(by_draw / (by_draw + error)))
    return 1.0 if estimates.optimum.direction is not None else explained / (explained + error)


def latent_spread(estimates: Estimates[RegressionSpec]) -> tuple[float, Array]:
    """The standard deviation of the latent response, with its gradient or its draws."""
    explained, gradient, error = _latent_variances(estimates, "latent=True")
    if estimates.optimum.direction is not None:
        raise ModelError("With infinite estimates, the latent response has no finite spread.")
    spread = float(np.sqrt(explained + error))
    return spread, gradient / (2 * spread) if estimates.draws is None else np.sqrt(gradient + error)


def _moments(kernel: RegressionKernel, block: RowBlock) -> Array:
    """The weighted sums of the products of 1, the shared columns and the offset."""
    offset = np.zeros(len(block)) if block.offset is None else block.offset
    columns = np.vstack([np.ones(len(block)), kernel.columns(block)[1], offset])
    return columns * block.weights @ columns.T


@np.errstate(all="ignore")
def _exceeds(link: Link, difference: Array) -> Array:
    """P(difference + ε₁ > ε₂), by the trapezoid rule over the log odds of ε₁'s quantile."""
    log_odds = np.arange(-36, 36.01, 0.05)
    below, above = special.expit(log_odds), special.expit(-log_odds)
    errors, weights = link.quantile(below, above), below * above / (below * above).sum()
    return np.array([link.values(one + errors)[0] @ weights for one in difference])


def superiority(
    estimates: Estimates[RegressionSpec], name: str, at: Mapping[str, Any], alpha: float
) -> ResultTable:
    """The chance that a subject of one group has the higher latent response."""
    spec = estimates.spec
    link = _latent_link(spec, "The probability of superiority")
    name = spec.variables.name_of(name)
    pairs = level_pairs(spec, name, at)
    block, estimable = spec.encoder.points(pairs.table(spec.variables), strict=True)
    # The latent response is high where the predictor of P(Y ≤ j) is low.
    difference = -pairs.changes(spec.kernel.numerators(estimates.theta, block)[0], estimable)
    gradients = -pairs.changes(spec.kernel.stacked_design(block)[0], estimable)
    gradients = np.pad(gradients, ((0, 0), (0, len(estimates.theta) - gradients.shape[1])))
    keys = "estimate", "lower", "upper"
    if estimates.draws is None:
        difference, errors = estimates.functions(difference, np.nan_to_num(gradients))
        errors = np.where(np.isnan(difference), np.nan, errors)
        wald = estimates.wald_columns(difference, errors, alpha, gradients)
        columns = {key: _exceeds(link, wald[key]) for key in keys}
    else:
        draws = difference[:, None] + gradients @ (estimates.draws - estimates.theta).T
        found = posterior_columns(np.array([_exceeds(link, row) for row in draws]), alpha)
        columns = {key: found[key] for key in keys}
    logit = spec.family.link == "logit"
    if logit:
        columns["approximation"] = special.expit(difference / np.sqrt(2))
    others = {key: value for key, value in pairs.settings[0].items() if key != name}
    return ResultTable.of(
        pd.DataFrame(columns, pairs.names),
        f"Probability of the higher latent {spec.response_name}",
        "The chance that a subject of the first group lies above one of the second, if the two "
        f"are otherwise alike{f' ({setting_in_words(others)})' if others else ''}. "
        + estimates.covariance.intervals(alpha),
        "The approximation is the textbook's, expit(difference / sqrt(2))." if logit else "",
        "The two have the same random effects, as one subject would."
        if spec.has_random_effects
        else "",
        undefined_note(difference),
        hide=estimates.covariance.blank,
    )
