"""Worker processes, each of which holds one loaded model, and the line protocol that drives them.

A request is a line on stdin with a name and an optional argument. The worker prints its log, and then a line with
`reply` and any numbers.
"""

import ctypes
import os
import random
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from statistics import median
from threading import Timer
from typing import Self

from generator.support.errors import UserError

_BATCH_COUNT = 7
_BATCH_MICROSECONDS = 20_000
_WARMUP_RUN_COUNT = 3


class WorkerError(UserError):
    """A worker crashed, timed out, or cannot run its model."""


class Worker:
    """After a request fails, the process is gone and every later request raises the same `error`."""

    def __init__(self, command: Sequence[object], timeout: float, variables: Mapping[str, str] = {}) -> None:
        self.log = ""  # of the last request
        self.error: WorkerError | None = None
        self._timeout = timeout
        self._process = subprocess.Popen(
            list(map(str, command)),
            env={**os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def send_request(self, name: str, argument: object = "") -> list[float]:
        """Returns the numbers of the reply."""
        if self.error:
            raise self.error
        watchdog = Timer(self._timeout, self._process.kill)
        watchdog.start()
        try:
            with suppress(BrokenPipeError):
                print(name, argument, file=self._process.stdin, flush=True)
            lines: list[str] = []
            for line in self._process.stdout or ():
                if line.startswith("reply"):
                    self.log = "".join(lines)
                    return list(map(float, line.split()[1:]))
                lines.append(line)
            status = self._process.wait()
            cause = f"a timeout of {self._timeout:g} s" if watchdog.finished.is_set() else f"exit status {status}"
        finally:
            watchdog.cancel()
        self.log = "".join(lines)
        last_line = self.log.strip().rpartition("\n")[2]
        self.error = WorkerError(f"{name} failed with {cause}: {last_line}")
        raise self.error

    def make_timer(self, request_name: str) -> Callable[[int], float]:
        """Returns a function from a run count to the mean microseconds per run."""
        return lambda run_count: self.send_request(request_name, run_count)[0]


def serve_requests(handler: object) -> None:
    """The worker's main loop. Each request calls the method of its name, which returns the numbers of the reply."""
    for line in sys.stdin:
        name, *arguments = line.strip().split(maxsplit=1)
        numbers = getattr(handler, name)(*arguments)
        ctypes.CDLL(None).fflush(None)  # MNN logs through C's stdout
        print("\nreply", *numbers, flush=True)


def measure_latencies[Key](timers: Mapping[Key, Callable[[int], float]]) -> dict[Key, float]:
    """Returns the median microseconds per run, for each timer whose worker does not fail.

    The batches run one at a time in shuffled order, so that a drift of the clock rate affects all timers alike.
    """
    run_counts: dict[Key, int] = {}
    for key, timer in timers.items():
        with suppress(WorkerError):
            timer(_WARMUP_RUN_COUNT)
            run_counts[key] = int(_BATCH_MICROSECONDS / timer(_WARMUP_RUN_COUNT)) + 1
    times: dict[Key, list[float]] = {key: [] for key in run_counts}
    shuffler = random.Random(0)
    for _ in range(_BATCH_COUNT):
        for key in shuffler.sample(list(run_counts), len(run_counts)):
            with suppress(WorkerError):
                timers[key](1)  # switches the device to this process
                times[key].append(timers[key](run_counts[key]))
    return {key: median(each) for key, each in times.items() if len(each) == _BATCH_COUNT}
