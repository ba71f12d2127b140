"""How mvglm's own time and memory grow. Each table is measured in this process, on one thread."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

import mvglm
from benchmarks import data
from benchmarks.contenders import formula, our_gee, ours
from benchmarks.timing import fastest, print_head, print_row
from benchmarks.works import FIVE, WORKS

_LARGE_FITS = {
    "long": mvglm.BaselineCategory,
    "wide": mvglm.BaselineCategory,
    "cumulative": mvglm.Cumulative,
    "adjacent": mvglm.AdjacentCategory,
    "continuation": mvglm.ContinuationRatio,
}
_BASE_IMPORTS = "import numpy, pandas, patsy, scipy.linalg, scipy.special"


def _fit(family: Any, frame: pd.DataFrame) -> Any:
    fit = family.from_formula(formula(frame), frame).fit()
    assert fit.converged
    assert fit.bse.notna().all()
    return fit


def _peak_bytes(call: Callable[[], Any]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _memory_over_design(call: Callable[[], Any], frame: pd.DataFrame) -> float:
    """The design has as many columns as the frame: the intercept stands for the response.

    A model holds it twice: the columns, safe from later edits, and their working form.
    """
    return _peak_bytes(call) / (8 * frame.size)


def _two_core_ratio(call: Callable[[], Any]) -> float:
    """Wall time on one thread over that on two. They alternate, as a machine's speed drifts."""
    seconds, tables = {1: 0.0, 2: 0.0}, {}
    for threads in (1, 2) * 7:
        with threadpool_limits(threads):
            start = time.perf_counter()
            tables[threads] = call().tidy()
            seconds[threads] += time.perf_counter() - start
    assert tables[1].equals(tables[2])
    return seconds[1] / seconds[2]


def floor() -> bool:
    """Each large fit against one pass that forms the information, and on two threads."""
    print_head("Work", "Fit", "One pass", "Fit / pass", "Memory / design", "Two-core ratio")
    met = True
    for name, family in _LARGE_FITS.items():
        frame = WORKS[name].data()
        call = partial(_fit, family, frame)
        seconds, fit = fastest(call)
        one_pass = fastest(partial(fit.model.hessian, fit.params))[0]
        memory = _memory_over_design(call, frame)
        two_cores = _two_core_ratio(call)
        met &= memory <= 3 and seconds <= 3 * one_pass and (name != "long" or two_cores >= 1.6)
        print_row(
            WORKS[name].title, f"{seconds:.3g} s", f"{one_pass:.3g} s", f"{seconds / one_pass:.1f}",
            f"{memory:.2f}", f"{two_cores:.2f}",
        )  # fmt: skip
    return met


def _times(family: Any) -> dict[str, tuple[float, float]]:
    """Each call's time on few rows and on many. The few run ten times, to meet as much noise."""
    calls = []
    for frame in (data.ordinal(100_000, 10, 5), data.ordinal(1_000_000, 10, 5)):
        fit = _fit(family, frame)
        after = {name: getattr(fit, name) for name in ("gof", "predict", "get_margeff")}
        calls.append({"fit": partial(_fit, family, frame)} | after)
    few, many = calls
    return {
        name: (fastest(partial(_ten_times, few[name]))[0] / 10, fastest(many[name])[0])
        for name in few
    }


def _ten_times(call: Callable[[], Any]) -> None:
    for _ in range(10):
        call()


def rows() -> bool:
    """Ten times the rows, with 10 covariates and 5 categories; and ten million rows."""
    print_head("Model", "Call", "100,000 rows", "1,000,000 rows", "Ratio")
    met = True
    for family in (mvglm.BaselineCategory, mvglm.Cumulative):
        for call, (few, many) in _times(family).items():
            ratio = many / few
            met &= ratio <= 12
            times = f"{few:.3g} s", f"{many:.3g} s"
            print_row(family.__name__, f"`{call}`", *times, f"{ratio:.1f}")
    print_head("10,000,000 × 20 × 5", "Fit", "Memory / design")
    frame = data.ordinal(10_000_000, 20, 5)
    for family in (mvglm.BaselineCategory, mvglm.Cumulative):
        seconds = fastest(partial(_fit, family, frame))[0]
        memory = _memory_over_design(partial(_fit, family, frame), frame)
        met &= memory <= 3
        print_row(family.__name__, f"{seconds:.3g} s", f"{memory:.2f}")
    return met


def groups() -> bool:
    """Ten times the groups, of five rows each."""
    print_head("Cumulative, five covariates", "10,000 groups", "100,000 groups", "Ratio", "Peak MB")
    met = True
    for name, call in {
        "Random intercept": ours("Cumulative", f"{FIVE} + (1 | id)"),
        "Crossed with five items": ours("Cumulative", f"{FIVE} + (1 | id) + (1 | item)"),
        "GEE": our_gee,
    }.items():
        calls = [partial(call, data.grouped(count, 5, item_sd=0.7)) for count in (10_000, 100_000)]
        few, many = (fastest(one)[0] for one in calls)
        met &= many <= 12 * few
        peaks = " / ".join(f"{_peak_bytes(one) / 1e6:.0f}" for one in calls)
        print_row(
            name,
            f"{few:.3g} s",
            f"{many:.3g} s",
            f"{many / few:.1f}",
            peaks,
        )
    return met


def linearisation() -> bool:
    """What a design adds to the time of the plain fit."""
    print_head(
        "Cumulative, ten covariates", "PSUs", "Plain fit", "With the design", "Adds, in fits"
    )
    met = True
    for rows, psu in ((10_000, "psu"), (1_000_000, "psu"), (1_000_000, None)):
        frame, design = data.surveyed(rows), mvglm.SurveyDesign("w", strata="stratum", psu=psu)
        plain, designed = (
            fastest(partial(ours("Cumulative", design=one), frame))[0] for one in (None, design)
        )
        met &= (adds := designed / plain - 1) <= 1
        times = f"{plain:.3g} s", f"{designed:.3g} s", f"{adds:.2f}"
        print_row(f"{rows:,} rows", "160" if psu else "The rows", *times)
    return met


def categories() -> bool:
    """A parallel cumulative model with 5 and with 100 categories."""
    few, many = (
        fastest(partial(_fit, mvglm.Cumulative, data.ordinal(100_000, 20, count)))[0]
        for count in (5, 100)
    )
    met = many <= 2 * few
    print_head("Cumulative, 100,000 × 20", "5 categories", "100 categories", "Ratio")
    print_row("Fit", f"{few:.3g} s", f"{many:.3g} s", f"{many / few:.2f}")
    return met


def columns() -> bool:
    """A factor with many levels, and Firth's estimates for many columns."""
    print_head("Work", "Fit", "Peak MB")
    seconds = []
    works = {
        f"Cumulative, {rows:,} rows, a factor with {levels:,} levels": partial(
            _fit, mvglm.Cumulative, data.many_levels(rows, levels)
        )
        for rows, levels in ((200_000, 500), (200_000, 2000), (2_000_000, 2000))
    }
    firth = ours("BaselineCategory", method="firth")
    works["Baseline by Firth's method, 358 × 96 × 6"] = partial(firth, data.symptoms())
    for title, call in works.items():
        seconds.append(fastest(call)[0])
        print_row(title, f"{seconds[-1]:.3g} s", f"{_peak_bytes(call) / 1e6:.0f}")
    return seconds[-1] <= 2


def imports() -> bool:
    """What ``import mvglm`` adds to the packages that it stands on."""
    code = (
        f"from time import process_time as now; start = now(); {_BASE_IMPORTS}; "
        "base = now(); import mvglm; print(base - start, now() - base)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(9)]
    base, own = (min(map(float, column)) for column in zip(*runs, strict=True))
    met = own <= 0.3 * base
    print_head("Import", "numpy, pandas, patsy, scipy", "mvglm adds", "Share")
    print_row("Time", f"{base:.3g} s", f"{own:.3g} s", f"{own / base:.0%}")
    return met


def margins() -> bool:
    """Averages with standard errors, against the fit, with 10 variables and 5 categories."""
    numbers = data.ordinal(1_000_000, 10, 5)
    first, *names = numbers.columns.drop("y")
    mixed = numbers.assign(
        **{name: pd.qcut(numbers[name], 3, labels=list("abc")) for name in names[:5]}
    )
    print_head(
        "1,000,000 rows",
        "Factors",
        "Fit",
        "`get_margeff`",
        "`margins`",
        "Peak MB",
    )
    met = True
    for family in dict.fromkeys(_LARGE_FITS.values()):
        for factors, frame in ((0, numbers), (5, mixed)):
            seconds, fit = fastest(partial(_fit, family, frame))
            calls = fit.get_margeff, partial(fit.margins, {first: [-1, 0, 1]})
            ratios = [fastest(call)[0] / seconds for call in calls]
            met &= max(ratios) <= 3
            peak = max(map(_peak_bytes, calls)) / 1e6
            cells = (f"{ratio:.2f}" for ratio in ratios)
            print_row(family.__name__, str(factors), f"{seconds:.3g} s", *cells, f"{peak:.1f}")
    return met
