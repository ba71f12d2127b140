"""Who gave each response and when: reading ``groups=`` and ``time=``, and refusing mistakes."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.data.groups import FEWEST_CLUSTERS, Groups, read_ids, refuse_missing_ids
from mvglm.data.source import FrameSource
from mvglm.data.table import Labels
from mvglm.errors import DataError, counted, listing, needs_rows
from mvglm.regression.data.cells import Cells
from mvglm.regression.data.sample import RegressionSample


class Layout(NamedTuple):
    """Codes for every row of the data."""

    groups: Groups
    visits: Groups | None
    visit_labels: tuple[Any, ...]  # by code


def read_layout(sample: RegressionSample, groups: Any, time: Any) -> Layout:
    """The ids may be missing only in rows that the fit does not use."""
    if not sample.has_rows:
        raise needs_rows("A new fit")
    if not isinstance(source := sample.source, FrameSource):
        raise DataError(
            "fit_gee() needs each group's rows together, and does not take a Dask DataFrame. Fit "
            "on data.compute(). Or call fit(cov_type='cluster', cov_kwds={'groups': ...}), which "
            "gives the estimates of association='independence'."
        )
    if groups is None:
        raise DataError("groups= must say whose each row is, as in fit_gee(groups='patient').")
    cells = sample.local_cells("")
    name, ids = read_ids(source, "groups", groups)
    used = ids[cells.table.positions]
    refuse_missing_ids(name, used.codes < 0)
    _check_sizes(name, np.bincount(used.codes, cells.frequencies))
    if time is None:
        return Layout(Groups.of(name, ids), None, ())
    time_name, visits = read_ids(source, "time", time)
    visits = _in_order(visits)
    _check_visits(cells, name, used, time_name, visits[cells.table.positions])
    return Layout(Groups.of(name, ids), Groups.of(time_name, visits), tuple(visits.levels))


def _in_order(visits: Labels) -> Labels:
    """Only for printing: no estimate depends on the order of the visits."""
    if not visits.declared:
        with suppress(TypeError):  # labels of several types
            levels = sorted(visits.levels)
            return Labels(visits.codes_in(levels), levels)
    return visits


def _check_sizes(name: str, sizes: Array) -> None:
    if (count := int(np.count_nonzero(sizes))) < FEWEST_CLUSTERS:
        raise DataError(
            f"{name!r} makes {counted(count, 'group')}, and GEE's standard errors need at least "
            f"{FEWEST_CLUSTERS}. groups= is the subject or the cluster, and time= the visit. If "
            "these are all the groups, put them in the formula as a factor, and call fit()."
        )
    if sizes.max() <= 1:
        raise DataError(
            f"Each of the {count:,} groups of {name!r} has one row, so no response is repeated. "
            "groups= is the subject or the cluster, and the data need a row for each of its "
            "responses. For independent rows, call fit()."
        )


def _check_visits(cells: Cells, name: str, ids: Labels, time_name: str, visits: Labels) -> None:
    if missing := int(np.count_nonzero(visits.codes < 0)):
        raise DataError(
            f"The visits {time_name!r} are missing in {counted(missing, 'row')} of the fit. Fill "
            "them in, drop those rows, or leave out time=."
        )
    place = pd.factorize(ids.codes.astype(np.int64) * len(visits.levels) + visits.codes)[0]
    responses = np.bincount(place, cells.frequencies)[place]
    if responses.max() <= 1:
        return
    row = responses.argmax()
    remedy = (
        "If ids start again in each centre or arm, combine both columns into one id. If the rows "
        "are members of a cluster and not visits, leave out time=."
    )
    if cells.frequencies.max() > 1:
        remedy = (
            "A count repeats its row within the group; if that is meant, leave out time=. If it "
            "counts subjects with the same responses, give each of them rows and an id."
        )
    raise DataError(
        f"{name} = {listing([ids.levels[ids.codes[row]]])} has {responses[row]:,.10g} responses at "
        f"{time_name} = {listing([visits.levels[visits.codes[row]]])}, and a group can have only "
        f"one at a visit. {remedy}"
    )
