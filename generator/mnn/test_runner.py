"""Runs cases of MNN's test program, and parses each result from its output.

The program exits with 0 when the backend is missing or no case matches, and passes a case whose ops
all fell back to the CPU. So each case runs in its own process, and must report that it ran and passed.
"""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from generator.mnn.log_parser import PRECISIONS, count_device_runs, count_fallback_types, is_backend_missing
from generator.support.errors import UserError
from generator.support.process import run_captured

# These cases take their expected values from a bug in MNN's CPU backend, which reads incorrect pixels at a negative
# source coordinate in cubic resizing. The cubic check is the last of each, so its message shows that the others passed.
_CPU_BUG_CASES = ("op/Interp", "op/InterpInt8")
_CPU_BUG_MESSAGE = "InterpType:3 test failed!"


class CaseStatus(Enum):
    PASSED = "passed"
    FELL_BACK = "fell back"
    CPU_BUG = "CPU bug"
    FAILED = "failed"


@dataclass(frozen=True)
class CaseResult:
    case: str
    status: CaseStatus
    detail: str
    fallbacks: tuple[str, ...] = ()


def list_case_names(program: Path) -> list[str]:
    """The program cannot list its cases, but names each one that it skips. Its strings give the candidates."""
    if not program.is_file():
        raise UserError(f"{program}: there is no such file")
    candidates = {name.decode() for name in re.findall(rb"op/[\w/+.-]+(?=\0)", program.read_bytes())}
    result = run_captured([str(program.resolve()), "op/"], {"MNN_TEST_SKIP": ",".join(candidates)})
    names = re.findall(r"^\t(?:skip|running) (op/.+?)(?: \(in MNN_TEST_SKIP\)|\.)$", result.stdout, re.MULTILINE)
    if not names:
        raise UserError(f"{program} listed no op cases; is it MNN's run_test.out? {result.stderr.strip()}".strip())
    return sorted(set(names))


def run_case(
    program: Path, case: str, names: Sequence[str], forward: int, precision: str, timeout: float
) -> CaseResult:
    # The program matches by prefix, so longer names with `case` as their prefix are skipped.
    skipped = ",".join(name for name in names if name.startswith(case) and name != case)
    command = [str(program.resolve()), case, str(forward), str(PRECISIONS[precision])]
    try:
        result = run_captured(command, {"MNN_TEST_SKIP": skipped, "MNN_OPGEN_TRACE": "1"}, timeout=timeout)
    except subprocess.TimeoutExpired:
        return CaseResult(case, CaseStatus.FAILED, f"timed out after {timeout:g} s")
    return parse_test_result(case, result.returncode, result.stdout + result.stderr)


def parse_test_result(case: str, exit_status: int, output: str) -> CaseResult:
    counts = re.search(r'TEST_CASE=.*"failed":(\d+),"passed":(\d+)', output)
    if is_backend_missing(output):
        return CaseResult(case, CaseStatus.FAILED, "MNN does not have this backend, or found no device")
    if counts is None:
        last_line = "".join(output.strip().splitlines()[-1:]).strip()
        return CaseResult(case, CaseStatus.FAILED, f"terminated early with status {exit_status}: {last_line}")
    if f"running {case}." not in output or counts.groups() == ("0", "0"):
        return CaseResult(case, CaseStatus.FAILED, "the case did not run")
    types, has_failed = tuple(sorted(count_fallback_types(output))), int(counts[1]) > 0
    if has_failed and case in _CPU_BUG_CASES and _CPU_BUG_MESSAGE in output and count_device_runs(output):
        return CaseResult(case, CaseStatus.CPU_BUG, "expects the incorrect cubic resize of MNN's CPU backend", types)
    if has_failed or exit_status:
        return CaseResult(case, CaseStatus.FAILED, "result mismatch" if has_failed else f"exit status {exit_status}")
    runs = f"generated ops ran {count_device_runs(output)} times"
    if types:
        return CaseResult(case, CaseStatus.FELL_BACK, f"{', '.join(types)} on the CPU; {runs}", types)
    return CaseResult(case, CaseStatus.PASSED, runs)
