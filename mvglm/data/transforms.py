"""patsy's stateful transforms, learnt from weighted rows that may lie in many partitions.

Each learner takes ``over`` and returns the fixed transform. ``over(f)`` is the list of
``f(frequencies, *args, **kwargs)`` on each partition, with the arguments of the formula's call.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
import patsy

from mvglm.arrays import Array

Over = Callable[[Callable[..., Any]], list[Any]]
_BINS = 4096


def _options(weights: Array, *args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args[1:], kwargs


def _mean(over: Over, function: Callable[[Array], Array]) -> tuple[Array, float]:
    sums = over(lambda w, x, *_, **__: (w @ function(np.asarray(x, float)), w.sum()))
    total = sum(weight for _, weight in sums)
    return np.sum([value for value, _ in sums], axis=0) / total, total


@dataclass(frozen=True)
class Shift:
    """(x − centre) / unit."""

    centre: Array | float
    unit: Array | float = 1.0

    def __call__(self, x: Any, *_: Any, **__: Any) -> Array:
        return (np.asarray(x, float) - self.centre) / self.unit


def learn_center(over: Over) -> Shift:
    """Subtract the mean."""
    return Shift(_mean(over, lambda x: x)[0])


def learn_standardize(over: Over) -> Shift:
    """Subtract the mean and divide by the standard deviation."""

    def learn(center: bool = True, rescale: bool = True, ddof: int = 0) -> Shift:
        mean, total = _mean(over, lambda x: x)
        variance = _mean(over, lambda x: (x - mean) ** 2)[0] * total / (total - ddof)
        unit = np.where(variance > 0, np.sqrt(variance), 1.0)  # a constant is then aliased
        return Shift(mean if center else 0.0, unit if rescale else 1.0)

    args, kwargs = over(_options)[0]
    return learn(*args, **kwargs)


@dataclass(frozen=True)
class Spline:
    """A B-spline basis with fixed knots; NaN outside its bounds."""

    knots: Array
    degree: int
    include_intercept: bool
    lower: float
    upper: float

    def __call__(self, x: Any, *_: Any, **__: Any) -> Array:
        x = np.asarray(x, float)
        slack = 1e-13 * max(abs(self.lower), abs(self.upper))  # what a text file does to an end
        inside = (self.lower - slack <= x) & (x <= self.upper + slack)
        basis = patsy.bs(
            np.where(inside, x, self.lower).clip(self.lower, self.upper),
            knots=self.knots,
            degree=self.degree,
            include_intercept=self.include_intercept,
            lower_bound=self.lower,
            upper_bound=self.upper,
        )
        basis[~inside] = np.nan
        return basis


def learn_bs(over: Over) -> Spline:
    """Put the knots at the quantiles of the rows repeated by their frequencies."""
    ends = np.array(over(lambda w, x, *_, **__: (np.min(x), np.max(x), w.sum(), len(w))), float)
    low, high = ends[:, 0].min(), ends[:, 1].max()
    total, n_rows = ends[:, 2].sum(), ends[:, 3].sum()
    repeat = max(1.0, n_rows / total)  # proportions count as weights with mean one

    def quantile(level: float) -> float:
        rank, share = divmod((total * repeat - 1) * level, 1)
        below, above = (_order_statistic(over, r / repeat, low, high) for r in (rank, rank + 1))
        return below + share * (above - below)

    def learn(
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float = low,
        upper_bound: float = high,
    ) -> Spline:
        if knots is None:
            fewest = degree + include_intercept
            if df is None or df < fewest:
                raise ValueError(f"give knots=, or df= of at least {fewest}")
            knots = [quantile(level) for level in np.linspace(0, 1, df - fewest + 2)[1:-1]]
        return Spline(np.asarray(knots, float), degree, include_intercept, lower_bound, upper_bound)

    args, kwargs = over(_options)[0]
    return learn(*args, **{name: value for name, value in kwargs.items() if value is not None})


def _order_statistic(over: Over, rank: float, low: float, high: float) -> float:
    """The first value with more than ``rank`` weight at or below it, by narrowing histograms."""
    while low < high:
        parts = np.array(over(partial(_histogram, low, high)))
        reached = np.cumsum(parts[:, 0].sum(axis=0))
        found = min(np.searchsorted(reached, rank, side="right"), reached.argmax())
        rank -= reached[found - 1] if found else 0.0
        low, high = parts[:, 1, found].min(), parts[:, 2, found].max()
    return low


def _histogram(low: float, high: float, weights: Array, x: Any, *_: Any, **__: Any) -> Array:
    """Each bin's weight, lowest value and highest value."""
    x = np.asarray(x, float)
    inside = (low <= x) & (x <= high)
    x = x[inside]
    bins = ((x - low) / (high - low) * (_BINS - 1)).astype(np.intp)
    lowest, highest = np.full(_BINS, np.inf), np.full(_BINS, -np.inf)
    np.minimum.at(lowest, bins, x)
    np.maximum.at(highest, bins, x)
    return np.array([np.bincount(bins, weights[inside], _BINS), lowest, highest])


@dataclass(frozen=True)
class CubicSpline:
    """mgcv's natural or cyclic cubic basis, with fixed knots and constraints."""

    knots: Array  # with both ends
    constraints: Array | None
    cyclic: bool

    def __call__(self, x: Any, *_: Any, **__: Any) -> Any:
        lower, *inner, upper = self.knots
        return (patsy.cc if self.cyclic else patsy.cr)(
            x, knots=inner, lower_bound=lower, upper_bound=upper, constraints=self.constraints
        )


@dataclass(frozen=True)
class TensorProduct:
    """The products of some bases, with fixed constraints."""

    constraints: Array | None

    def __call__(self, *bases: Any, **_: Any) -> Any:
        return patsy.te(*bases, constraints=self.constraints)


def learn_from_all_rows(function: Any, over: Over) -> Callable[..., Any]:
    """Any other stateful transform, by patsy's own protocol. It needs one partition."""
    [(weights, args, kwargs)] = over(lambda w, *args, **kwargs: (w, args, kwargs))

    def learnt(args: Any, **kwargs: Any) -> Any:
        state = function.__patsy_stateful_transform__()
        state.memorize_chunk(*args, **kwargs)
        state.memorize_finish()
        if function in (patsy.cr, patsy.cc):  # patsy has no public way to ask for these
            return CubicSpline(state._all_knots, state._constraints, function is patsy.cc)
        if function is patsy.te:
            return TensorProduct(state._constraints)
        return state.transform

    if function not in (patsy.cr, patsy.cc, patsy.te):
        repeats = np.ceil(weights).astype(int)
        rowwise = (np.shape(arg)[:1] == weights.shape for arg in args)
        args = [
            np.asarray(a).repeat(repeats, 0) if by else a
            for a, by in zip(args, rowwise, strict=True)
        ]
    elif isinstance(kwargs.get("constraints"), str):
        # Their knots ignore repeats, but the centring constraint is a mean over subjects.
        if function is not patsy.te and len(args) > 1:
            args, kwargs = args[:1], dict(zip(("df", "knots"), args[1:], strict=False)) | kwargs
        free = kwargs | {"constraints": None}
        if free.get("df"):
            free["df"] += 1
        basis = np.asarray(learnt(args, **free)(*args, **free))
        kwargs = kwargs | {"constraints": np.average(basis, axis=0, weights=weights)[None]}
    return learnt(args, **kwargs)


def zero_basis(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Zeros in the shape of a spline's basis, which cost nothing; for another transform, ``x``."""
    constraints = kwargs.get("constraints")
    lost = 0 if constraints is None else len(np.atleast_2d(constraints))
    if function is patsy.te:
        width = prod(np.shape(basis)[1] for basis in (x, *args)) - lost
    elif function in (patsy.bs, patsy.cr, patsy.cc):
        order = ("df", "knots", "degree", "include_intercept")
        given = dict(zip(order if function is patsy.bs else order[:2], args, strict=False)) | kwargs
        beyond_knots = {
            patsy.bs: given.get("degree", 3) + given.get("include_intercept", False),
            patsy.cr: 2 - lost,
            patsy.cc: 1 - lost,
        }
        width = given.get("df") or len(given["knots"]) + beyond_knots[function]
    else:
        return x
    return np.broadcast_to(0.0, (len(x), width))


LEARNERS: dict[Any, Callable[[Over], Callable[..., Any]]] = {
    patsy.center: learn_center,
    patsy.standardize: learn_standardize,
    patsy.bs: learn_bs,
}


# By the names that saved fits use.
TRANSFORMS: dict[str, Any] = {
    "shift": Shift,
    "bs": Spline,
    "cubic": CubicSpline,
    "te": TensorProduct,
}
