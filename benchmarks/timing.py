"""Timing a call, and running one in a process of its own."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

NOT_INSTALLED = 3  # the exit status of a contender whose package is missing
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def fastest(call: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> Any:
    """The least time of up to 20 runs within about five seconds, and the call's value."""
    times: list[float] = []
    while len(times) < 20 and sum(times) < 5:
        start = clock()
        value = call()
        times.append(clock() - start)
    return min(times), value


def in_process(command: Sequence[str], threads: int = 1) -> dict[str, Any] | None:
    """The JSON that a command prints last, with its peak memory; None if it is not installed."""
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
    with tempfile.TemporaryFile("w+") as output:
        try:
            process = subprocess.Popen(command, stdout=output, env=environment)
        except FileNotFoundError:
            return None
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode == NOT_INSTALLED:
            return None
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return json.loads(output.read().splitlines()[-1]) | {"peak_mb": usage.ru_maxrss / 1024}


def print_row(*cells: object) -> None:
    """A row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))


def verdict(met: bool) -> str:
    return "" if met else " **missed**"
