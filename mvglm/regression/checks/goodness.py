"""G² and X² on a table of covariate patterns."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd
from scipy import special

from mvglm.arrays import Array, slices
from mvglm.core.maximise import MAXITER
from mvglm.core.parts import InMemory, Parts
from mvglm.data.labels import label_index
from mvglm.data.screening import whole_numbers
from mvglm.data.table import Table, is_missing
from mvglm.errors import DataError, ModelError, counted, listing
from mvglm.inference.capabilities import Need, has, require
from mvglm.inference.distributions import chi2_pvalue
from mvglm.inference.estimates import Estimates
from mvglm.inference.variance import ExpectedInformation
from mvglm.progress import progress_bar
from mvglm.regression.data.cells import Cells, cells_of_counts, stack_cells
from mvglm.regression.data.sample import saturated_terms
from mvglm.regression.predictor import RegressionPredictor
from mvglm.regression.specification import RegressionSpec
from mvglm.report.digits import count, number, p_value
from mvglm.report.document import Grid, Printable, Summary, paragraphs

# The largest table that is brought from a Dask cluster to the client.
MAX_GATHERED_CELLS = 500_000
# In standard deviations of G². Beyond it, a test at 5% rejects a true model in over 14%.
_MOST_EXCESS = 0.55
OTHER_CHECKS = "Use test_lipsitz(), or add terms and test them with anova()."
MORE_TERMS = "Add terms, and test them with anova()."


def pattern_table(cells: Parts[Cells], names: list[str], n_categories: int) -> tuple[Table, Array]:
    """The distinct rows of these columns, and their counts (J, patterns)."""
    if isinstance(cells, InMemory):
        [local] = cells.pieces
    else:
        local = cells.total(partial(_gathered, names), partial(_merged, names))
    number, example = local.patterns(names)
    table = local.table if len(example) == len(local) else local.table.take(example)
    return table, local.counts_by(number, n_categories)


def _gathered(names: list[str], cells: Cells) -> Cells:
    pooled = cells.pooled(names)
    if len(pooled) > MAX_GATHERED_CELLS or len(pooled) > max(0.9 * len(cells), 20_000):
        raise DataError(
            f"The table of {listing(names)} has nearly a cell for each row, so G² would bring the "
            "Dask DataFrame to this process, and would not be valid either. Use gof() on models "
            "of factors, and likelihood-ratio tests otherwise."
        )
    return replace(pooled, table=pooled.table.detached(names))


def _merged(names: list[str], one: Cells, other: Cells) -> Cells:
    pooled = stack_cells([one, other], names).pooled(names)
    return _gathered(names, pooled) if len(pooled) > MAX_GATHERED_CELLS else pooled


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def discrepancies(observed: Array, expected: Array) -> tuple[float, float]:
    """G² and X²."""
    g2 = x2 = 0.0
    for rows in slices(observed.shape[1], 8192):
        seen, fitted = observed[:, rows], expected[:, rows]
        g2 += 2 * special.rel_entr(seen, fitted).sum()
        x2 += np.where(seen == fitted, 0.0, (seen - fitted) ** 2 / fitted).sum()
    return max(float(g2), 0.0), float(x2)


def _g2_excess(expected: Array) -> float:
    """E(G²) − df: as for Poisson counts in the cells, less that of the fixed row totals."""
    means, excess = _poisson_excess()

    def total(counts: Array) -> float:
        return float(np.interp(counts[counts > 0], means, excess, right=0).sum())

    return total(expected) - total(expected.sum(axis=0))


@cache
def _poisson_excess() -> tuple[Array, Array]:
    """A grid of means, and by how much the expected deviance of such a count exceeds 1."""
    means, counts = np.geomspace(1e-4, 200, 100), np.arange(300)[:, None]
    pmf = np.exp(special.xlogy(counts, means) - means - special.gammaln(counts + 1))
    return means, (2 * pmf * special.kl_div(counts, means)).sum(axis=0) - 1


@dataclass(frozen=True, repr=False)
class GoodnessOfFit(Printable):
    """G² and X² against the saturated model of a table of covariate patterns.

    Attributes
    ----------
    g2, x2 : float
        The likelihood-ratio and Pearson statistics.
    df : int
    valid : bool
        Whether the chi-squared p-values can be trusted: no expected count is under 1 and at
        most a fifth are under 5 (Cochran's rule), G² is not inflated, and there are no clusters
        and no dispersion.
    reason : str
        Why not, if they cannot.
    by : list of str
        The columns of the table.
    n_patterns, n_saturated : int
        The table's rows, and the saturated model's parameters.
    g2_simulated_pvalue, x2_simulated_pvalue : float
        From ``gof(simulate=n)``; otherwise NaN.
    n_simulated : int
        The simulated tables that could be fitted.
    """

    g2: float
    x2: float
    df: int
    valid: bool
    reason: str
    by: list[str]
    n_patterns: int
    n_saturated: int
    _has_pvalues: tuple[bool, bool]  # G², X²
    _estimates: Estimates[RegressionSpec]
    _table: Table
    _observed: Array
    _expected: Array
    g2_simulated_pvalue: float = np.nan
    x2_simulated_pvalue: float = np.nan
    n_simulated: int = 0

    @property
    def g2_pvalue(self) -> float:
        """From the chi-squared distribution; NaN where that does not hold, as `reason` says."""
        return chi2_pvalue(self.g2, self.df) if self._has_pvalues[0] else np.nan

    @property
    def x2_pvalue(self) -> float:
        """From the chi-squared distribution; NaN where that does not hold, as `reason` says."""
        return chi2_pvalue(self.x2, self.df) if self._has_pvalues[1] else np.nan

    @property
    def llf_constant(self) -> float:
        """The log multinomial coefficients of this table, which VGAM adds to ``llf``."""
        return float(saturated_terms(self._observed.T)[1].sum())

    @property
    def observed(self) -> pd.DataFrame:
        """The counts: a row a pattern, a column a category."""
        return self._frame(self._observed)

    @property
    def expected(self) -> pd.DataFrame:
        """The fitted counts."""
        return self._frame(self._expected)

    @property
    def residuals(self) -> pd.DataFrame:
        """Pearson residuals, (observed − expected) / √expected."""
        return self._frame(self._scaled_residuals(self._expected))

    @property
    def standardized_residuals(self) -> pd.DataFrame:
        """(observed − expected) over its own standard error; NaN where the fit is exact."""
        estimates, totals = self._estimates, self._observed.sum(axis=0)
        fisher = ExpectedInformation().covariance(
            estimates.spec, estimates.optimum, estimates.estimator
        )
        predictor = RegressionPredictor.of(estimates)
        estimates = replace(estimates, covariance=fisher)
        binomial = self._expected * (1 - self._expected / totals)
        variance = binomial.copy()
        for rows, block in predictor.encoder.point_blocks(self._table):
            errors = [
                estimates.std_errors(predictor.kernel.probability_gradients(estimates.theta, p)[1])
                for _, p in predictor.kernel.small_pieces(block)
            ]
            variance[:, rows] -= (predictor.declared(np.hstack(errors)) * totals[rows]) ** 2
        variance[variance <= 1e-7 * binomial] = np.nan
        return self._frame(self._scaled_residuals(variance))

    @np.errstate(divide="ignore", invalid="ignore")
    def _scaled_residuals(self, variance: Array) -> Array:
        return np.where(variance == 0, 0.0, (self._observed - self._expected) / np.sqrt(variance))

    @cached_property
    def _rows(self) -> tuple[pd.Index, Array]:
        frame = self._table.frame(self.by)
        if not frame.shape[1]:
            return pd.Index(["all"]), np.arange(1)
        order = frame.sort_values(list(frame.columns)).index.to_numpy()
        return frame.iloc[order].set_index(list(frame.columns)).index, order

    def _frame(self, values: Array) -> pd.DataFrame:
        spec = self._estimates.spec
        index, order = self._rows
        return pd.DataFrame(values.T[order], index, label_index(spec.categories))

    @property
    def table_description(self) -> str:
        """Which table the statistics refer to."""
        by = " x ".join(name.strip("<>") for name in self.by[:8])
        if len(self.by) > 8:
            by += " x ..."
        return (
            f"{counted(self.n_patterns, 'pattern')}{f' ({by})' if by else ''} by "
            f"{self.n_saturated // self.n_patterns + 1} categories"
        )

    def _document(self) -> Summary:
        rows = [
            ("G² (likelihood ratio)", self.g2, self.g2_pvalue, self.g2_simulated_pvalue),
            ("X² (Pearson)", self.x2, self.x2_pvalue, self.x2_simulated_pvalue),
        ]
        width = 5 if self.n_simulated else 4
        cells = [[n, number(s, 4), count(self.df), p_value(p), p_value(b)] for n, s, p, b in rows]
        header = ["", "statistic", "df", "p-value", "simulated p"]
        grid = Grid(header[:width], [row[:width] for row in cells])
        simulated = (
            f"Simulated p-values are from {self.n_simulated:,} tables drawn from the fit, and hold "
            "for sparse tables too."
        )
        notes = paragraphs(
            f"The table has {self.table_description}. Its saturated model has "
            f"{self.n_saturated:,} parameters, and this one {self.n_saturated - self.df:,}.",
            self.reason,
            simulated if self.n_simulated else "",
        )
        return Summary("Goodness of fit", [grid, *notes])


def goodness_of_fit(
    estimates: Estimates[RegressionSpec], table: Table, observed: Array, by: list[str]
) -> GoodnessOfFit:
    """The statistics of a fit on a table of its variables' patterns, or a finer one."""
    spec = estimates.spec
    expected = RegressionPredictor.of(estimates).fitted(table)
    expected *= observed.sum(axis=0)
    g2, x2 = discrepancies(observed, expected)
    n_cells = len(table) * len(spec.modelled)
    n_saturated = n_cells - len(table)
    df = n_saturated - estimates.optimum.rank
    unmodelled = expected.size - n_cells
    under_five, under_one = (np.count_nonzero(expected < n) - unmodelled for n in (5, 1))
    has_pvalues, reason = (True, True), ""
    if not has(estimates, Need.INDEPENDENT_ROWS | Need.UNIT_DISPERSION):
        has_pvalues = False, False
        ignored = "clusters" if estimates.is_clustered else "dispersion"
        reason = f"G² and X² have no p-values, which would ignore the {ignored}. {OTHER_CHECKS}"
    elif spec.nobs < n_cells:
        has_pvalues = False, False
        reason = (
            f"The table is too sparse for chi-squared p-values: {counted(spec.nobs, 'subject')} "
            f"in {n_cells:,} cells. Use gof(simulate=1000), test_hosmer_lemeshow() or "
            "test_lipsitz()."
        )
    elif (excess := _g2_excess(expected)) > _MOST_EXCESS * np.sqrt(2 * max(df, 0)):
        has_pvalues = False, True
        reason = (
            "G² has no p-value: with so many small counts it exceeds its df by about "
            f"{excess:,.0f} even if the model is true. Use X², or gof(simulate=1000)."
        )
    elif under_one or under_five > n_cells / 5:
        reason = (
            f"The p-values are rough: {under_five:,} of {n_cells:,} expected counts are under 5, "
            f"and {under_one:,} under 1. Check them with gof(simulate=1000)."
        )
    valid = not reason
    if df == 0:
        reason = "The model is saturated on this table, so there is nothing to test."
    return GoodnessOfFit(
        g2=g2,
        x2=x2,
        df=df,
        valid=valid,
        reason=reason,
        by=by,
        n_patterns=len(table),
        n_saturated=n_saturated,
        _has_pvalues=has_pvalues,
        _estimates=estimates,
        _table=table,
        _observed=observed,
        _expected=expected,
    )


def check_table_columns(spec: RegressionSpec, by: list[str], cells: Parts[Cells]) -> None:
    """Refuse columns that cannot classify the subjects of a fit."""
    sample = spec.sample
    for name in by:
        if name in sample.response.variables or name == sample.roles.get("freq_weights"):
            raise ModelError(
                f"by= names covariates, but {name!r} holds the response or its counts."
            )
        if name not in sample.columns and (lacking := cells.total(partial(_n_missing, name))):
            raise DataError(
                f"by={name!r} is missing in {counted(lacking, 'row')} of the fit. "
                "Fill it in, or fit without those rows."
            )


def _n_missing(name: str, cells: Cells) -> int:
    return int(is_missing(cells.table[name]).sum())


def fit_on_own_table(estimates: Estimates[RegressionSpec], by: list[str]) -> GoodnessOfFit:
    """On the patterns of ``by`` and the model's own variables."""
    require(estimates, Need.LIKELIHOOD | Need.FIXED_EFFECTS_ONLY, "G² or X²", MORE_TERMS)
    require(estimates, Need.UNWEIGHTED, "G² or X²", OTHER_CHECKS)
    spec, sample = estimates.spec, estimates.spec.sample
    cells = sample.cells_with(by, "by=")
    check_table_columns(spec, by, cells)
    shown = list(dict.fromkeys([*by, *sample.variables]))
    names = list(dict.fromkeys(shown + sample.keys))
    table, observed = pattern_table(cells, names, len(spec.categories))
    return goodness_of_fit(estimates, table, observed, shown)


def with_bootstrap(
    fit: GoodnessOfFit, draws: int, rng: np.random.Generator, progress: bool
) -> GoodnessOfFit:
    """Add p-values from tables drawn from the fit, each fitted anew in the same way."""
    estimates = fit._estimates
    require(estimates, Need.TRUE_LIKELIHOOD, "gof(simulate=)", OTHER_CHECKS)
    totals = whole_numbers(fit._observed.sum(axis=0), "gof(simulate=)")
    probabilities = (fit._expected / fit._expected.sum(axis=0)).T
    found = []
    for _ in progress_bar(range(draws), "Simulating", progress):
        counts = rng.multinomial(totals, probabilities).astype(float)
        if np.count_nonzero(counts.sum(axis=0)) < 2:
            found.append((0.0, 0.0))
            continue
        cells = InMemory([cells_of_counts(fit._table, counts)])
        if estimates.spec.constraints is None:
            drawn = estimates.spec.variant(cells, ref=None)  # which may not have been drawn
        elif counts.sum(axis=0)[probabilities.sum(axis=0) > 0].all():
            drawn = estimates.spec.variant(cells)
        else:  # the constraints may be on the parameters of a category that is lost
            continue
        optimum = estimates.estimator.estimate(drawn, (), MAXITER, False)
        expected = RegressionPredictor.at(drawn, optimum).fitted(fit._table) * totals
        if optimum.converged and not np.isnan(expected).any():
            found.append(discrepancies(counts.T, expected))
    if not found:
        raise ModelError("No simulated table could be fitted. Simplify the model.")
    extreme = (np.array(found) >= np.array([fit.g2, fit.x2]) - 1e-7).sum(axis=0)
    g2, x2 = (extreme + 1) / (len(found) + 1)
    return replace(
        fit, g2_simulated_pvalue=float(g2), x2_simulated_pvalue=float(x2), n_simulated=len(found)
    )
