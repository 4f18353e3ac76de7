"""Runs tests in a separate process with resource limits, since a mutant may crash, hang or exhaust memory."""

import faulthandler
import multiprocessing
import os
import resource
import signal
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

from generator.support.process import run_captured

_CPU_SECONDS = 10  # the timeout of one step or program
_WALL_SECONDS = 600  # the timeout of a blocked step
_MEMORY_BYTES = 2 << 30  # of a program only, since AddressSanitizer reserves terabytes in a step
_EXIT_MESSAGES: dict[int | None, str] = {-signal.SIGVTALRM: "timed out"}

type Step = Callable[[], str | None]  # returns a failure message, or None


def find_first_failure(steps: Sequence[Step], cpu_seconds: float = _CPU_SECONDS) -> tuple[int, str] | None:
    """Returns the index and the failure message of the first step that fails, crashes or times out."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_run_steps, args=(steps, cpu_seconds, sender))
    child.start()
    sender.close()
    try:
        for index in range(len(steps)):
            try:
                message = receiver.recv() if receiver.poll(_WALL_SECONDS) else "timed out"
            except EOFError:
                child.join()
                message = _EXIT_MESSAGES.get(child.exitcode, "crashed")
            if message is not None:
                return index, message
        return None
    finally:
        child.kill()
        child.join()
        receiver.close()


def run_program(command: Sequence[str], cpu_seconds: float = _CPU_SECONDS) -> tuple[str, str] | None:
    """Returns the failure message and the output of `command`, or None if it succeeds."""
    result = run_captured(command, preexec_fn=lambda: _set_limits(cpu_seconds, _MEMORY_BYTES))
    message = "failed" if result.returncode > 0 else _EXIT_MESSAGES.get(result.returncode, "crashed")
    return (message, result.stdout) if result.returncode != 0 else None


def _set_limits(cpu_seconds: float, memory_bytes: int = 0) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
    if memory_bytes:
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))


def _run_steps(steps: Sequence[Step], cpu_seconds: float, sender: Connection) -> None:
    faulthandler.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for step in steps:
        _set_limits(cpu_seconds)
        sender.send(message := step())
        if message is not None:
            return
