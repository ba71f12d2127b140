"""Timing a call, and running one in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

NOT_INSTALLED = 3  # the exit status of a contender whose package is missing
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# A process inherits its parent's peak memory, so a small one starts and measures the command.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def fastest(call: Callable[[], Any]) -> Any:
    """The least CPU time of up to 20 runs within about five seconds, and the call's value."""
    times: list[float] = []
    while len(times) < 20 and sum(times) < 5:
        start = time.process_time()
        value = call()
        times.append(time.process_time() - start)
    return min(times), value


def in_process(command: Sequence[str]) -> dict[str, Any] | None:
    """The JSON that a command prints last, with its peak memory; None if it is not installed."""
    if shutil.which(command[0]) is None:
        return None
    done = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *command],
        stdout=subprocess.PIPE,
        env=os.environ | dict.fromkeys(_THREAD_VARIABLES, "1"),
    )
    if done.returncode == NOT_INSTALLED:
        return None
    done.check_returncode()
    result, kilobytes = done.stdout.splitlines()[-2:]
    return json.loads(result) | {"peak_mb": int(kilobytes) / 1024}


def print_row(*cells: object) -> None:
    """A row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))
