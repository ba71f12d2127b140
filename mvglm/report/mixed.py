"""What a mixed logit's summary says below its coefficients."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mvglm.errors import listing
from mvglm.inference.taste_distribution import Population
from mvglm.report.document import Grid, Part, number, paragraphs
from mvglm.report.tables import grid_of


def population_tables(population: Population, alpha: float = 0.05) -> list[Part]:
    """The distribution of each random coefficient, and their correlations."""
    random = population.random
    values = population.moments(alpha)["estimate"].to_numpy().reshape(-1, 4)
    rows = [
        [label, kind.replace("negative_", "-"), *map(number, row[:3]), f"{row[3]:.1%}"]
        for label, kind, row in zip(random.labels, random.kinds, values, strict=True)
    ]
    parts: list[Part] = [Grid(["Across people", "", "mean", "median", "sd", "positive"], rows)]
    if random.linked.any():
        grid = grid_of(population.correlations(alpha)[["estimate", "std_err"]])
        parts.append(replace(grid, header=["Correlations", "coef", "std err"]))
    return [*parts, *paragraphs(_boundary_note(population))]


def _boundary_note(population: Population) -> str:
    random, tastes = population.random, population.tastes
    values, errors = (part[-len(random.names) :] for part in population.estimates.public)
    at_zero = (tastes.rows == tastes.drivers) & (np.abs(values) < 0.1 * errors)
    labels = [name.label for name, marked in zip(random.names, at_zero, strict=True) if marked]
    if not labels:
        return ""
    return (
        f"Estimated at zero, where Wald tests and intervals do not hold: {listing(labels)}. The "
        "data show no variation of its own in such a coefficient."
    )
