"""Which kind of source the user's data are."""

from typing import Any

from mvglm.data.source import FrameSource, Source, as_frame, library_of


def is_lazy(data: Any) -> bool:
    """Whether the data are Dask's."""
    return library_of(data).startswith("dask")


def open_source(data: Any) -> Source:
    """Dask is imported only for its own frames."""
    if is_lazy(data):
        from mvglm.data.partitioned import DaskSource

        return DaskSource(data)
    return FrameSource(as_frame(data))
