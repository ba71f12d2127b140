"""Keeping a legend within the user's axes from covering what they show."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.legend import Legend
from matplotlib.path import Path

_GAP = 5  # in pixels, for markers and the width of lines


def drawn_paths(ax: Axes) -> Iterator[tuple[Path, bool]]:
    """The data's lines, points and areas in pixels, and whether each is filled."""
    for line in ax.lines:
        if line.get_transform() == ax.transData:  # and not a line of reference
            path = ax.transData.transform_path(line.get_path())
            joined = line.get_linestyle() != "None"
            yield from [(path, False)] if joined else _points(np.asarray(path.vertices))
    for collection in ax.collections:
        if isinstance(collection, PathCollection):
            yield from _points(ax.transData.transform(np.asarray(collection.get_offsets())))
        else:
            filled = len(collection.get_facecolor()) > 0
            yield from ((ax.transData.transform_path(p), filled) for p in collection.get_paths())


def _points(places: np.ndarray) -> Iterator[tuple[Path, bool]]:
    return ((Path([place, place + 0.1]), False) for place in places if np.isfinite(place).all())


def covers_data(ax: Axes, legend: Legend) -> bool:
    box = legend.get_window_extent().padded(_GAP)
    return any(path.intersects_bbox(box, filled) for path, filled in drawn_paths(ax))


def keep_clear(ax: Axes, legend: Legend) -> None:
    """If no corner is free, stretch the vertical axis until there is room at the top."""
    ticks, (bottom, top) = ax.get_yticks(), ax.get_ylim()
    if not covers_data(ax, legend):
        return
    share = (legend.get_window_extent().height + 4 * _GAP) / ax.bbox.height
    if share > 0.5:  # it would squeeze the data
        legend.set_loc("upper left")
        legend.set_bbox_to_anchor((1, 1))
        return
    legend.set_loc("upper right")
    to_data = (ax.transAxes + ax.transData.inverted()).transform
    # Ticks end where they did, as there is no probability above 1.
    ax.set_yticks([tick for tick in ticks if min(bottom, top) <= tick <= max(bottom, top)])
    ax.set_ylim(bottom, to_data((0, 1 / (1 - share)))[1])
