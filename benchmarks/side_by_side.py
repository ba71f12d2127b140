"""mvglm and its peers on the same data, each in a process of its own.

Run as a module, it is that process: ``side_by_side <work> <peer> <way>``, with peer -1 for mvglm.
"""

import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.timing import NOT_INSTALLED, fastest, in_process, print_head, print_row
from benchmarks.works import WORKS, Work

# A likelihood this close to the maximum leaves the estimates within 0.05 standard errors.
SAME_MAXIMUM = 1e-3


def compare(names: list[str]) -> dict[str, bool]:
    """Print the table; say of each work whether its goals were met."""
    print_head("Work", "mvglm", "Peer", "Its time", "Ratio", "Its llf − ours", "Peak MB")
    return {name: _compare(name, WORKS[name]) for name in names}


def _compare(name: str, work: Work) -> bool:
    first, every_goal = _measure(name, -1, 0), True
    assert first is not None
    for number, peer in enumerate(work.peers):
        runs = {way: run for way in range(len(peer.ways)) if (run := _measure(name, number, way))}
        if not runs:
            print_row(work.title, "", peer.name, "skipped: not installed", "", "", "")
            continue
        reached = [way for way in runs if abs(runs[way]["llf"] - first["llf"]) < SAME_MAXIMUM]
        way = min(reached or runs, key=lambda way: runs[way]["seconds"])
        ours, best = first, runs[way]
        # A shared machine's speed drifts, so the two take turns and each keeps its best time.
        for _ in range(2 if best["seconds"] < 5 else 1):
            ours = _faster(ours, _measure(name, -1, 0))
            best = _faster(best, _measure(name, number, way))
        ratio, gap = best["seconds"] / ours["seconds"], best["llf"] - ours["llf"]
        agrees = bool(peer.inexact or reached)
        every_goal &= ratio >= peer.goal and agrees
        print_row(
            work.title,
            f"{ours['seconds']:.3g} s",
            peer.name,
            f"{best['seconds']:.3g} s",
            f"{ratio:.3g}×",
            f"{gap:.2g}"
            + (f" ({peer.inexact})" if peer.inexact else "" if agrees else " **differs**"),
            f"{ours['peak_mb']:.0f} / {best['peak_mb']:.0f}",
        )
    return every_goal


def _faster(one: Any, other: Any) -> Any:
    return min(one, other, key=lambda run: run["seconds"])


def _measure(name: str, peer: int, way: int) -> dict[str, Any] | None:
    contender = WORKS[name].ours if peer < 0 else WORKS[name].peers[peer].ways[way]
    if not isinstance(contender, str):
        return in_process([sys.executable, "-m", __name__, name, str(peer), str(way)])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "data.csv")
        WORKS[name].data().to_csv(file, index=False)
        script = Path(__file__).with_name("peers.R")
        return in_process(["Rscript", str(script), contender, str(file)])


def _contend(name: str, peer: int, way: int) -> None:
    work = WORKS[name]
    contender, data = work.ours if peer < 0 else work.peers[peer].ways[way], work.data()
    assert not isinstance(contender, str)
    try:
        importlib.import_module("mvglm" if peer < 0 else work.peers[peer].module)
    except ModuleNotFoundError:
        sys.exit(NOT_INSTALLED)
    seconds, llf = fastest(lambda: contender(data))
    print(json.dumps({"seconds": seconds, "llf": float(llf() if callable(llf) else llf)}))


if __name__ == "__main__":
    _contend(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
