"""The probit with independent standard normal errors, as a ratio and as a choice kernel.

With d_k the chosen utility less that of rival k, and t the chosen one's error,

    P = ∫ φ(t) Π_k Φ(t + d_k) dt.

The integrand is log-concave. Gauss–Hermite nodes are centred at its mode and scaled by its
curvature, so that P keeps its relative accuracy however small it is.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy import special

from mvglm.arrays import Array, slices
from mvglm.choice.kernel import SetBlock
from mvglm.core.kernel import INFEASIBLE, Sums
from mvglm.integrate.fixed_rule import ACCURATE, quick_orthant
from mvglm.integrate.normal import LogProbability, log_density, mills
from mvglm.integrate.orthant import MOST_DIMENSIONS
from mvglm.integrate.triangles import triangle
from mvglm.probit.kernel import ProbitKernel
from mvglm.regression.ratios import Local, UtilityRatio, with_reference

# A rival this far behind has no effect in double precision; it stands in for infinity.
_INFINITE_LEAD = 1e150
_FEW = MOST_DIMENSIONS + 1  # alternatives, which a fixed rule takes


@cache
def _rule(n_rivals: int) -> tuple[Array, Array]:
    """Nodes and log weights for ∫ f(x) dx. More rivals skew the integrand, and need more."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(int(10 + 10 * np.log2(n_rivals + 1)))
    return nodes[:, None], (np.log(weights) + nodes**2 / 2)[:, None]


def _mode_and_scale(leads: Array) -> tuple[Array, Array]:
    """The slope of the log integrand is convex, so Newton's steps from 0 never overshoot."""
    mode = np.zeros(leads.shape[1])
    for _ in range(100):
        ratio, curvatures = mills(mode + leads)
        curvature = 1 + curvatures.sum(axis=0)
        step = (ratio.sum(axis=0) - mode) / curvature
        mode += step
        if not (step > 0.05).any():
            break
    return mode, curvature**-0.5


@np.errstate(all="ignore")
def log_highest(leads: Array, order: int) -> LogProbability:
    """log P and its derivatives by the leads d (m, n), which may be +inf."""
    m, n = leads.shape
    found = LogProbability.zeros(m, n, order)
    nodes, log_weights = _rule(m)
    for some in slices(n if m else 0, 2**15 // (len(nodes) * max(m, 1))):
        d = np.minimum(leads[:, some], _INFINITE_LEAD)
        mode, scale = _mode_and_scale(d)
        t = mode + scale * nodes
        z = t + d[:, None]
        log_cdf = special.log_ndtr(z)
        terms = log_cdf.sum(axis=0) + log_density(t) + log_weights
        top = terms.max(axis=0)
        shares = np.exp(terms - top)
        total = shares.sum(axis=0)
        certain = (d == _INFINITE_LEAD).all(axis=0)
        found.value[some] = np.where(certain, 0.0, np.minimum(top + np.log(total * scale), 0.0))
        if order == 0:
            continue
        shares /= total
        ratio = np.exp(log_density(z) - log_cdf)
        found.first[some] = (mean := np.einsum("ktn,tn->kn", ratio, shares)).T
        if order == 2:
            centred = ((ratio - mean[:, None]) * np.sqrt(shares)).transpose(2, 0, 1).copy()
            second = centred @ centred.transpose(0, 2, 1)
            second[:, range(m), range(m)] -= np.einsum("ktn,tn->nk", ratio * (ratio + z), shares)
            found.second[some] = second
    return found


@np.errstate(invalid="ignore")
def _by_utilities(
    utilities: Array, chosen: Array, order: int, quick: bool = False
) -> LogProbability:
    """log P(chosen) and its derivatives by all the utilities (J, n), which may be -inf."""
    size, n = utilities.shape
    units, places = np.arange(n), np.arange(size - 1)[:, None]
    rivals = places + (places >= chosen)
    own = utilities[chosen, units]
    lost = own == -np.inf
    of_leads = _quickly_highest if quick and order < 2 else log_highest
    found = of_leads(np.where(lost, np.inf, own - utilities[rivals, units]), order)
    out = LogProbability.zeros(size, n, order)
    out.value[:] = np.where(lost, -np.inf, found.value)
    if order:
        out.first[units, rivals] = -found.first.T
        out.first[units, chosen] = found.first.sum(axis=1)
    if order == 2:
        cross = -found.second.sum(axis=1).T
        out.second[units, rivals[:, None], rivals] = found.second.transpose(1, 2, 0)
        out.second[units, chosen, rivals] = out.second[units, rivals, chosen] = cross
        out.second[units, chosen, chosen] = -cross.sum(axis=0)
    return out


def _of_each_category(utilities: Array, order: int) -> list[LogProbability]:
    size, n = utilities.shape
    return [_by_utilities(utilities, np.full(n, j), order) for j in range(size)]


def _all_probabilities(utilities: Array) -> Array:
    """(J, n), to about 1e-7, by one trapezoid rule over the highest of the J sums."""
    out, nodes = np.empty_like(utilities), np.arange(-5.0, 5.6, 0.55)[:, None, None]
    for some in slices(utilities.shape[1], 2**11 // len(utilities)):
        z = nodes + (utilities[:, some].max(axis=0) - utilities[:, some])
        below = special.ndtr(z)
        out[:, some] = (np.exp(-z * z / 2) / below * below.prod(axis=1, keepdims=True)).sum(axis=0)
    return out / out.sum(axis=0)


def _quickly_highest(leads: Array, order: int) -> LogProbability:
    """As `log_highest`, for finite leads and up to the first derivatives."""
    if (m := len(leads)) >= _FEW:
        return log_highest(leads, order)
    among = np.repeat((np.eye(m) + 1)[triangle(m)][:, None], leads.shape[1], axis=1)
    found = quick_orthant(np.vstack([leads, among]), m, order, ACCURATE._replace(nodes=6))
    return found._replace(first=found.first[:, :m])


@dataclass(frozen=True)
class IndependentProbit(UtilityRatio):
    """The category is the one with the highest η_j + ε_j, where η_J = 0."""

    is_quick: bool = False

    def for_sampling(self) -> Self:
        return replace(self, is_quick=True)

    def probabilities(self, eta: Array) -> Array:
        return _all_probabilities(with_reference(eta))

    def work_per_row(self, n_equations: int) -> int:
        return 2 * (n_equations + 1) ** 2

    def local(self, eta: Array, drift: Array | None, y: Array, order: int) -> Local:
        found = _by_utilities(self.utilities(eta, drift), y.astype(np.intp), order, self.is_quick)
        if order == 0:
            return Local(found.value, np.empty(0), [])
        gaps = range(len(eta) if order == 2 else 0)
        bands = [-found.second[:, :-1, :-1].diagonal(gap, 1, 2).T for gap in gaps]
        return Local(found.value, found.first[:, :-1].T, bands)

    def log_probabilities(self, eta: Array, drift: Array | None) -> Array:
        return np.array([found.value for found in _of_each_category(self.utilities(eta, drift), 0)])

    @np.errstate(all="ignore")
    def predictors(self, probabilities: Array) -> Array:
        """It has no closed form: Newton's method matches the log odds against the likeliest."""
        size, n = probabilities.shape
        units, top = np.arange(n), probabilities.argmax(axis=0)
        wanted = np.log(probabilities) - np.log(probabilities[top, units])
        held = (probabilities == 0) | (np.arange(size)[:, None] == top)
        # Exact for two categories.
        utilities = np.sqrt(2) * special.ndtri_exp(wanted - np.logaddexp(wanted, 0))
        for _ in range(50):
            each = _of_each_category(utilities, 1)
            log_p, slopes = np.array([f.value for f in each]), np.array([f.first for f in each])
            error = np.where(held, 0.0, wanted - log_p + log_p[top, units])
            jacobian = np.where(held[..., None], np.eye(size)[:, None], slopes - slopes[top, units])
            step = np.linalg.solve(jacobian.transpose(1, 0, 2), error.T[..., None])[..., 0].T
            utilities += np.clip(step, -1, 1)
            if not (np.abs(step) > 1e-9).any():
                break
        return utilities[:-1] - utilities[-1]


@dataclass(frozen=True, kw_only=True)
class IndependentKernel(ProbitKernel):
    """The alternative is the one with the highest V_j + ε_j."""

    def _chosen(self, theta: Array, block: SetBlock, order: int) -> LogProbability:
        utilities = np.where(self.alive(block), self.utilities(theta, block), -np.inf)
        return _by_utilities(utilities, np.zeros(len(block), np.intp), order)

    def log_chosen(self, theta: Array, block: SetBlock) -> Array:
        return self._chosen(theta, block, 0).value

    def chosen_gradients(self, theta: Array, block: SetBlock) -> tuple[Array, Array, Array]:
        found = self._chosen(theta, block, 1)
        return found.value, found.first, np.einsum("ksn,ns->nk", block.x, found.first)

    def sums(self, theta: Array, block: SetBlock, order: int) -> Sums:
        found = self._chosen(theta, block, order)
        llf = float(found.value @ block.weights)
        if not np.isfinite(llf):
            return INFEASIBLE
        if order == 0:
            return Sums(llf)
        score = np.einsum("ksn,ns->kn", block.x, found.first) @ block.weights
        if order == 1:
            return Sums(llf, score)
        x = block.x.transpose(2, 1, 0)
        hessian_product = found.second * block.weights[:, None, None] @ x
        return Sums(llf, score, -np.tensordot(x, hessian_product, ((0, 1), (0, 1))))

    def _covariance_term(self, theta: Array, block: SetBlock, slopes: Array) -> tuple[Array, Array]:
        return np.einsum("sns->n", slopes), np.empty((len(block), 0))

    def _errors(self, block: SetBlock) -> Array:
        size = len(block.alt)
        return np.broadcast_to(np.eye(size, _FEW)[:, None], (size, len(block), _FEW))

    def _packed_covariances(self, draws: Array) -> Array:
        return np.tile(np.eye(_FEW)[triangle(_FEW)], (len(draws), 1))

    def probabilities_by_draw(self, draws: Array, block: SetBlock) -> Array:
        utilities = self.utilities_by_draw(draws, block)
        return _all_probabilities(utilities.reshape(len(utilities), -1)).reshape(utilities.shape)
