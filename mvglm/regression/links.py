"""Links, as distributions F with link = F⁻¹. Both tails are kept on the log scale."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from mvglm.arrays import Array


class Tails(NamedTuple):
    """A distribution at t, which may be infinite."""

    log_cdf: Array
    log_sf: Array
    log_pdf: Array
    slope: Array  # of log_pdf; always finite

    def log_between(self) -> Array:
        """log(F(b) − F(a)) for consecutive points a, b on the first axis; NaN if a > b.

        F(b) − F(a) = F(b)·S(a)·(1 − odds(a)/odds(b)) is accurate in both tails.
        """
        log_odds = self.log_cdf - self.log_sf
        outer = self.log_cdf[1:] + self.log_sf[:-1]
        inner = np.log(-np.expm1(log_odds[:-1] - log_odds[1:]))
        return np.where(outer == -np.inf, -np.inf, outer + inner)


class Link(ABC):
    """A continuous distribution on the real line."""

    variance: float
    log_concave = True

    @abstractmethod
    def tails(self, t: Array) -> Tails:
        """log F, log(1 − F), log f and f′/f."""

    @abstractmethod
    def quantile(self, below: Array, above: Array) -> Array:
        """F⁻¹(below), where ``above`` = 1 − below keeps the upper tail accurate."""

    def values(self, t: Array) -> tuple[Array, Array, Array, Callable[[], Array]]:
        """F, 1 − F and f themselves, and what computes f′/f."""
        tails = self.tails(t)
        return (
            np.exp(tails.log_cdf),
            np.exp(tails.log_sf),
            np.exp(tails.log_pdf),
            lambda: tails.slope,
        )

    def interval(self, bounds: Array) -> tuple[Array, Array, Array]:
        """For bounds a, b in (2, n): log p of the interval, and f/p and f′/f at both ends."""
        tails = self.tails(bounds)
        log_p = tails.log_between()[0]
        return log_p, np.exp(tails.log_pdf - log_p), tails.slope

    def stages(self, t: Array, sides: Array) -> tuple[Array, Array, Callable[[], Array]]:
        """Σ log F where ``sides`` is 1, and log(1 − F) where −1; its slopes and its curvature."""
        tails = self.tails(t)
        logs = np.where(sides > 0, tails.log_cdf, np.where(sides < 0, tails.log_sf, 0.0))
        first = sides * np.exp(tails.log_pdf - logs)
        return logs.sum(axis=0), first, lambda: first * (first - tails.slope)


class Logit(Link):
    variance = np.pi**2 / 3

    def tails(self, t: Array) -> Tails:
        low, high = np.minimum(t, 0.0), np.maximum(t, 0.0)
        total = np.exp(low - high)
        total += 1
        shared = np.log(total)  # log1p is slower, and would change no probability
        log_cdf, log_sf = low - shared, -high - shared
        return Tails(log_cdf, log_sf, log_cdf + log_sf, -np.copysign(2 / total - 1, t))

    def quantile(self, below: Array, above: Array) -> Array:
        return np.log(below) - np.log(above)

    def values(self, t: Array) -> tuple[Array, Array, Array, Callable[[], Array]]:
        odds = np.exp(np.minimum(t, 700.0))
        sf = 1 / (1 + odds)
        cdf = np.multiply(odds, sf, out=odds)
        return cdf, sf, cdf * sf, lambda: sf - cdf

    def interval(self, bounds: Array) -> tuple[Array, Array, Array]:
        # p = F(−a)·F(b) / (1 + r) with r = 1 / (exp(b − a) − 1): half the logs and exponentials.
        outwards = np.array([[-1.0], [1.0]])
        t = bounds * outwards
        r = 1 / np.expm1(t[0] + t[1])
        small = np.exp(-np.abs(t))
        total = 1 + small
        log_p = np.minimum(t, 0.0).sum(axis=0) - np.log((1 + r) * total[0] * total[1])
        beyond = np.maximum(small, t < 0) / total  # 1 − F(t)
        return log_p, beyond + r, beyond * (2 * outwards) - outwards

    def stages(self, t: Array, sides: Array) -> tuple[Array, Array, Callable[[], Array]]:
        if not max(t.max(), -t.min()) * len(t) < 600:
            return super().stages(t, sides)
        # No product of the stages overflows, so one logarithm serves them all.
        against = np.exp(-sides * t)
        against *= np.abs(sides)
        inverse = against + 1
        first = np.divide(against, inverse, out=against)
        first *= sides
        return -np.log(inverse.prod(axis=0)), first, lambda: np.abs(first) / inverse


class Probit(Link):
    variance = 1.0

    def tails(self, t: Array) -> Tails:
        far = special.log_ndtr(-np.abs(t))
        near = np.log1p(-np.exp(far))
        low = t < 0
        log_pdf = -0.5 * (t * t + np.log(2 * np.pi))
        slope = np.where(np.isinf(t), 0.0, -t)
        return Tails(np.where(low, far, near), np.where(low, near, far), log_pdf, slope)

    def quantile(self, below: Array, above: Array) -> Array:
        return np.copysign(special.ndtri(np.minimum(below, above)), below - above)


class CLogLog(Link):
    variance = np.pi**2 / 6

    def tails(self, t: Array) -> Tails:
        hazard = np.exp(t)
        log_cdf = np.where(hazard > 1, np.log1p(-np.exp(-hazard)), np.log(-np.expm1(-hazard)))
        log_cdf = np.where(t < -40, t, log_cdf)  # equal in doubles, and exp(t) may underflow
        beyond = np.isinf(hazard)
        log_pdf = np.where(beyond, -np.inf, t - hazard)
        return Tails(log_cdf, -hazard, log_pdf, np.where(beyond, 0.0, 1 - hazard))

    def quantile(self, below: Array, above: Array) -> Array:
        return np.log(np.where(below < 0.5, -np.log1p(-below), -np.log(above)))


class LogLog(CLogLog):
    """The mirror image of `CLogLog`."""

    def tails(self, t: Array) -> Tails:
        mirror = super().tails(-t)
        return Tails(mirror.log_sf, mirror.log_cdf, mirror.log_pdf, -mirror.slope)

    def quantile(self, below: Array, above: Array) -> Array:
        return -super().quantile(above, below)


class Cauchit(Link):
    variance = np.inf
    log_concave = False

    def tails(self, t: Array) -> Tails:
        small = np.arctan2(1.0, np.abs(t)) / np.pi
        far, near, low = np.log(small), np.log1p(-small), t < 0
        log_pdf = -np.log(np.pi) - np.log1p(t * t)
        slope = np.where(np.isinf(t), 0.0, -2 * t / (1 + t * t))
        return Tails(np.where(low, far, near), np.where(low, near, far), log_pdf, slope)

    def quantile(self, below: Array, above: Array) -> Array:
        return np.copysign(1 / np.tan(np.pi * np.minimum(below, above)), below - above)


LINKS: dict[str, Link] = {
    "logit": Logit(),
    "probit": Probit(),
    "cloglog": CLogLog(),
    "loglog": LogLog(),
    "cauchit": Cauchit(),
}
