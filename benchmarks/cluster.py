"""A Parquet data set larger than the memory of the two workers that fit it."""

import importlib.util
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mvglm
from benchmarks import data
from benchmarks.contenders import formula
from benchmarks.timing import print_head, print_row

_FILES, _ROWS = 100, 100_000
_WORKER_BYTES = 600_000_000


def dask() -> bool:
    """Fit it on a local cluster, and check the fit against one in memory."""
    if importlib.util.find_spec("distributed") is None:
        print("\nDask skipped: not installed")
        return True
    import dask.dataframe as dd
    from distributed import Client

    with tempfile.TemporaryDirectory() as folder:
        for part in range(_FILES):
            data.ordinal(_ROWS, 20, 5, seed=part).to_parquet(Path(folder, f"{part}.parquet"))
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        with Client(
            n_workers=2, threads_per_worker=1, memory_limit=_WORKER_BYTES,
            host="127.0.0.1", dashboard_address=None,
        ):  # fmt: skip
            frame, start = dd.read_parquet(folder), time.perf_counter()
            fit = mvglm.Cumulative.from_formula(formula(frame), frame).fit()
            seconds = time.perf_counter() - start
        local = mvglm.Cumulative.from_formula(formula(frame), pd.read_parquet(folder)).fit()
    gap = max(np.abs(fit.params - local.params).max(), np.abs(fit.bse / local.bse - 1).max())
    met = gap < 1e-7 and size > 2 * _WORKER_BYTES
    print_head("Dask, two workers", "Parquet", "Their memory", "Wall time", "Off the local fit")
    print_row(
        f"Cumulative, {_FILES * _ROWS:,} × 20 × 5", f"{size / 1e9:.2f} GB",
        f"2 × {_WORKER_BYTES / 1e9:g} GB", f"{seconds:.3g} s", f"{gap:.1e}",
    )  # fmt: skip
    return met
