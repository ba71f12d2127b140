"""Hamiltonian Monte Carlo with a dense metric, started from a Laplace approximation.

The chains move in step, so that one call of the density serves them all, and they share what
the warm-up learns. A position is x = centre + root·z, where z is roughly standard normal.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mvglm.arrays import Array
from mvglm.core.walls import Walls

# The log density (C,) and its gradient (C, d) at positions (C, d). The flag marks the end of a
# trajectory. Only there must the value be right: a rough gradient costs acceptances, not accuracy.
Density = Callable[[Array, bool], tuple[Array, Array]]

WINDOWS = (20, 40, 90)  # of the warm-up, each followed by a new metric
WARM_UP = sum(WINDOWS) + 60
_MOST_STEPS = 256
_DIVERGENT = 1000.0  # the error in the energy, as in Stan


class Draws(NamedTuple):
    """Of C chains, N each."""

    positions: Array  # (C, N, d)
    divergent: Array  # (C, N)


class Sampler:
    """Chains that have warmed up. ``on_draw`` is told of every transition."""

    def __init__(
        self,
        density: Density,
        walls: Walls | None,
        mode: Array,
        root: Array,
        chains: int,
        acceptance: float,
        rng: np.random.Generator,
        on_draw: Callable[[], Any],
    ) -> None:
        self.density, self.root, self.rng, self.on_draw = density, root, rng, on_draw
        self.walls, self.acceptance, self.step = walls, acceptance, len(mode) ** -0.25
        self.time = np.pi / 2  # after which a normal's position has forgotten its start
        self._start(mode, chains)
        for length in WINDOWS:
            self._learn_metric(*self._tune_step(length))
        self._tune_step(WARM_UP - sum(WINDOWS))

    def _start(self, mode: Array, chains: int) -> None:
        """Draws of the approximation, pulled in where the density falls far faster than it."""
        moves = self.rng.standard_normal((chains, len(mode))) @ self.root.T
        lowest = self.density(mode[None], True)[0] - len(mode) - 5
        for _ in range(60):
            self.x = mode + moves
            self.value, self.gradient = self.density(self.x, True)
            inside = True if self.walls is None else self.walls.hold(self.x)
            if not (far := ~((self.value > lowest) & inside)).any():
                return
            moves[far] /= 2

    def _force(self, gradient: Array) -> Array:
        """It is capped if there are walls, beside which a density that falls to 0 has no bound."""
        force = gradient @ self.root
        if self.walls is None:
            return force
        most = 3 * np.sqrt(force.shape[1]) + 10
        return force * (most / np.maximum(np.linalg.norm(force, axis=1, keepdims=True), most))

    def _drift(self, x: Array, momentum: Array, time: Array) -> Array:
        if self.walls is None:
            return x + time * (momentum @ self.root.T)
        return self.walls.bounce(x, momentum, self.root, time[:, 0])

    @np.errstate(all="ignore")
    def _transition(self) -> tuple[Array, Array]:
        """Move each chain. Returns the chances of acceptance, and which trajectories diverged."""
        rng, chains = self.rng, len(self.x)
        # Random lengths cannot resonate, and an occasional short step passes a narrow place.
        steps = min(int(self.time * rng.uniform(0.6, 1.5) / self.step + rng.random()), _MOST_STEPS)
        size = self.step * rng.uniform(0.7, 1.2, (chains, 1))
        x, momentum = self.x, rng.standard_normal(self.x.shape)
        energy = (momentum**2).sum(axis=1) / 2 - self.value
        momentum += size / 2 * self._force(self.gradient)
        for _ in range(steps - 1):
            x = self._drift(x, momentum, size)
            momentum += size * self._force(self.density(x, False)[1])
        x = self._drift(x, momentum, size)
        value, gradient = self.density(x, True)
        momentum += size / 2 * self._force(gradient)
        error = (momentum**2).sum(axis=1) / 2 - value - energy
        chance = np.nan_to_num(np.exp(-np.maximum(error, 0.0)))
        moved = rng.random(chains) < chance
        self.x, self.value = np.where(moved[:, None], x, self.x), np.where(moved, value, self.value)
        self.gradient = np.where(moved[:, None], gradient, self.gradient)
        self.on_draw()
        return chance, ~(error < _DIVERGENT)

    def _tune_step(self, length: int) -> tuple[Array, Array]:
        """Robbins and Monro's search for the step. Returns the positions and their gradients."""
        seen, logs = [], []
        for count in range(length):
            chance, divergent = self._transition()
            # A divergence counts as several rejections, so that the step shrinks to avoid them.
            excess = max((chance - 4.0 * divergent).mean() - self.acceptance, -1.0)
            self.step *= np.exp(excess * 1.5 / (count + 3) ** 0.6)
            self.step = float(np.clip(self.step, self.time / _MOST_STEPS / 8, self.time))
            seen.append((self.x, self.gradient))
            logs.append(np.log(self.step))
        self.step = float(np.exp(np.mean(logs[length // 2 :])))
        positions, gradients = map(np.concatenate, zip(*seen, strict=True))
        return positions, gradients

    def _learn_metric(self, positions: Array, gradients: Array) -> None:
        """The geometric mean of the positions' covariance and the inverse of the gradients'.

        For a normal density, the sampling errors of the two cancel (Seyboldt, Carlson and
        Carpenter, 2026). Both are shrunk towards the present metric.
        """
        n, d = positions.shape
        z = np.linalg.solve(self.root, (positions - positions.mean(axis=0)).T)
        slopes = ((gradients - gradients.mean(axis=0)) @ self.root).T
        spread, steepness = ((one @ one.T + 10 * np.eye(d)) / (n + 10) for one in (z, slopes))
        half = np.linalg.cholesky(steepness)
        values, vectors = np.linalg.eigh(half.T @ spread @ half)
        self.root = self.root @ np.linalg.solve(half.T, vectors * values**0.25)
        # In the new metric z has the variances √values. Sampling alone would give this largest sd.
        self.time = np.pi / 2 * max(values[-1] ** 0.25 / (1 + np.sqrt(d / n)), 1.0)

    def draw(self, count: int) -> Draws:
        """The next ``count`` of each chain."""
        positions = np.empty((len(self.x), count, self.x.shape[1]))
        divergent = np.empty(positions.shape[:2], dtype=bool)
        for at in range(count):
            divergent[:, at] = self._transition()[1]
            positions[:, at] = self.x
        return Draws(positions, divergent)
