"""Runs `verify` on a GPU under each of compute-sanitizer's tools."""

import os
import subprocess
import sys
from collections.abc import Sequence

from generator.runtime.runners.cuda import CudaRunner
from generator.support.errors import MissingToolError
from generator.toolchain.compilers import find_sdk_program

_TOOLS = ("memcheck", "racecheck", "initcheck")
_FLAGS = ("--error-exitcode=1", "--print-limit=10", "--target-processes=application-only")
_ACTIVE_VARIABLE = "MNN_OPGEN_UNDER_SANITIZER"


class UnguardedRunner(CudaRunner):
    """Guard bands would hide out-of-bounds accesses from memcheck, and poisoning uninitialised reads from initcheck."""

    guard_bytes = 0

    def fill(self, address: int, byte: int, size: int) -> None:
        pass


def rerun_under_compute_sanitizer(arguments: Sequence[str]) -> int | None:
    """Runs the command again under each tool, and returns the highest exit status, or None within such a run."""
    if _ACTIVE_VARIABLE in os.environ:
        return None
    if (program := find_sdk_program("compute-sanitizer")) is None:
        raise MissingToolError("compute-sanitizer not found: install the whole CUDA toolkit")
    statuses = []
    for tool in _TOOLS:
        print(f"Under {tool}:", flush=True)
        command = [program, "--tool", tool, *_FLAGS, sys.executable, "-m", "generator", *arguments]
        statuses.append(abs(subprocess.run(command, env=os.environ | {_ACTIVE_VARIABLE: tool}).returncode))
    return max(statuses)
