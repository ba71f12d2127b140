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
            "model without nonparallel= or scale= has. Use prsquared or get_margeff() instead."
        )
    return ratio.link


def _latent_variances(
    estimates: Estimates[RegressionSpec], what: str
) -> tuple[float, Array, float]:
    """That which the covariates explain, its gradient, and that of the error."""
    spec, kernel = estimates.spec, estimates.spec.kernel
    require(estimates, Need.FIXED_EFFECTS_ONLY, what, "icc() gives their share of the variance.")
    link = _latent_link(spec, what)
    if np.isinf(link.variance):
        raise ModelError(
            f"{what} needs a latent variance, and that of the cauchit link is infinite."
        )
    sums = spec.problem.blocks.total(partial(_moments, kernel, estimates.theta))
    means, correction = sums / sums[0, 0], spec.nobs / (spec.nobs - 1)
    covariances = (means[1, 1:] - means[0, 1] * means[0, 1:]) * correction
    gradient = np.append(np.zeros(kernel.n_linear - kernel.n_shared), 2 * covariances[1:])
    return float(covariances[0]), gradient, link.variance


def latent_rsquared(estimates: Estimates[RegressionSpec]) -> float:
    """McKelvey and Zavoina's R²: the share of the latent variance that the covariates explain."""
    explained, _, error = _latent_variances(estimates, "The latent R²")
    return 1.0 if estimates.optimum.direction is not None else explained / (explained + error)


def latent_spread(estimates: Estimates[RegressionSpec]) -> tuple[float, Array]:
    """The standard deviation of the latent response, with its gradient."""
    explained, gradient, error = _latent_variances(estimates, "latent=True")
    if estimates.optimum.direction is not None:
        raise ModelError("With infinite estimates, the latent response has no finite spread.")
    spread = float(np.sqrt(explained + error))
    return spread, gradient / (2 * spread)


def _moments(kernel: RegressionKernel, theta: Array, block: RowBlock) -> Array:
    """The weighted sums of 1 and the predictor, times 1, the predictor and the shared columns."""
    columns = np.vstack(
        [np.ones(len(block)), kernel.numerators(theta, block)[0], kernel.columns(block)[1]]
    )
    return columns[:2] * block.weights @ columns.T


@np.errstate(all="ignore")
def _exceeds(link: Link, difference: Array) -> Array:
    """P(difference + ε₁ > ε₂), by the trapezoid rule over the log odds of ε₁'s quantile."""
    log_odds = np.arange(-36, 36.01, 0.05)
    below, above = special.expit(log_odds), special.expit(-log_odds)
    cdf = np.exp(link.tails(difference[:, None] + link.quantile(below, above)).log_cdf)
    return cdf @ (below * above) / (below * above).sum()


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
    difference, errors = estimates.functions(difference, np.nan_to_num(gradients))
    errors = np.where(np.isnan(difference), np.nan, errors)
    wald = estimates.wald_columns(difference, errors, alpha, gradients)
    columns = {key: _exceeds(link, wald[key]) for key in ("estimate", "lower", "upper")}
    logit = spec.family.link == "logit"
    if logit:
        columns["approximation"] = special.expit(difference / np.sqrt(2))
    others = {key: value for key, value in pairs.settings[0].items() if key != name}
    return ResultTable.of(
        pd.DataFrame(columns, pairs.names),
        f"Probability of the higher latent {spec.response_name}",
        "The chance that a subject of the first group lies above one of the second, if the two "
        f"are otherwise alike{f' ({setting_in_words(others)})' if others else ''}; "
        f"{100 * (1 - alpha):g}% intervals.",
        "The approximation is the textbook's, expit(difference / sqrt(2))." if logit else "",
        "The two have the same random effects, as one subject would."
        if spec.has_random_effects
        else "",
        undefined_note(difference),
    )
