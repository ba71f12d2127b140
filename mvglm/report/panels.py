"""Columns that are too many for one table."""

from collections.abc import Sequence


def panels(widths: Sequence[float], room: float) -> list[list[int]]:
    """The positions of the columns after the labels', in runs that each fit in ``room``."""
    runs: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        if runs[-1] and sum(widths[c] for c in [*runs[-1], column]) > room:
            runs.append([])
        runs[-1].append(column)
    return runs
