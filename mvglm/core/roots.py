"""The root of estimating equations that are the gradient of nothing."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mvglm.arrays import Array

_TOLERANCE = 1e-10


_MEMORY = 8


def find_root(
    scoring_step: Callable[[Array], tuple[Array, float] | None],
    free: Array,
    maxiter: int,
    tolerance: float = _TOLERANCE,
) -> tuple[Array, bool, int]:
    """Scoring steps, sped up by Anderson's extrapolation from the last few of them."""
    state = scoring_step(free)
    past: list[tuple[Array, Array]] = []
    for iteration in range(maxiter + 1):
        if state is None:
            break
        step, distance = state
        if np.abs(step).max() < tolerance * (1 + np.abs(free).max()):
            return free + step, True, iteration
        if iteration == maxiter:
            break
        step = step / max(1.0, np.abs(step).max())
        past = [*past[-_MEMORY:], (free, step)]
        if len(past) > 1:
            points, steps = (np.diff(part, axis=0).T for part in zip(*past, strict=True))
            coefficients = np.linalg.lstsq(steps, step, rcond=1e-12)[0]
            move = step - (points + steps) @ coefficients
            # The adjusted score also fades towards infinity: never extrapolate far or back.
            if np.abs(move).max() < 2 and move @ step > 0:
                state = scoring_step(free + move)
                if state is not None and state[1] < distance:
                    free = free + move
                    continue
        for _ in range(30):
            state = scoring_step(free + step)
            if state is not None and (state[1] < distance or state[0] @ step > 0):
                free = free + step
                break
            step = step / 2
    return free, False, iteration
