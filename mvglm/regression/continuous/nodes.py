"""Interpolation, which keeps sums over both rows and thresholds linear in their numbers.

A link's functions are smooth on the scale of 1. So where many points share a unit interval, the
values at a few Chebyshev nodes give theirs, to about twelve digits.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from mvglm.arrays import Array

_COUNT = 20
_PLACES = chebyshev.chebpts1(_COUNT)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_PLACES, _COUNT - 1))


class Nodes(NamedTuple):
    """A smooth function at some points is ``weights`` times its values at ``places``."""

    places: Array
    weights: sparse.csr_array

    @classmethod
    def of(cls, points: Array) -> Self:
        """A point with few neighbours is a node itself."""
        distinct, which = np.unique(points, return_inverse=True)
        starts, interval, counts = np.unique(
            np.floor(distinct), return_inverse=True, return_counts=True
        )
        full = counts > _COUNT
        alone = ~full[interval]
        places = np.append(distinct[alone], starts[full, None] + (_PLACES + 1) / 2)
        first = alone.sum() + _COUNT * (np.cumsum(full) - 1)[interval]
        first, alone = np.where(alone, np.cumsum(alone) - 1, first)[which], alone[which]
        sizes = np.where(alone, 1, _COUNT)
        ends = np.append(0, np.cumsum(sizes))
        entries = np.ones(ends[-1])
        series = chebyshev.chebvander(2 * (points[~alone] % 1) - 1, _COUNT - 1)
        entries[np.repeat(~alone, sizes)] = (series @ _TO_SERIES).ravel()
        columns = np.arange(ends[-1]) + np.repeat(first - ends[:-1], sizes)
        return cls(places, sparse.csr_array((entries, columns, ends), (len(points), len(places))))
