"""Runs subprocesses, and distributes calls over forked processes."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from subprocess import CompletedProcess, run
from typing import Any

from generator.support.errors import LaunchError

# A closure cannot be pickled, so the forked workers inherit it through this list.
_inherited: list[Callable[[int], Any]] = []


def run_captured(command: Sequence[str], variables: Mapping[str, str] = {}, **options: Any) -> CompletedProcess[str]:
    """Runs `command` with `variables` added to the environment, and captures its output as text."""
    return run(command, env={**os.environ, **variables}, capture_output=True, text=True, errors="replace", **options)


def map_in_processes[Result](function: Callable[[int], Result], count: int, jobs: int) -> Iterator[Result]:
    """Yields `function(index)` for each index below `count`, in order."""
    if jobs == 1:
        yield from map(function, range(count))
        return
    _inherited[:] = [function]
    pool = ProcessPoolExecutor(jobs, get_context("fork"))
    try:
        yield from pool.map(_call_inherited, range(count), chunksize=max(1, count // (64 * jobs)))
    except BrokenProcessPool as error:
        raise LaunchError("a kernel crashed its process; 'verify --sanitize' reports the source location") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _call_inherited(index: int) -> Any:
    return _inherited[0](index)
