"""`suite`: runs the cases of MNN's own test program, and summarizes the results."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from generator.cli.flags import Count, Names, flag
from generator.cli.options import DefinitionOptions, precision_flag
from generator.mnn.test_runner import CaseResult, CaseStatus, list_case_names, run_case
from generator.support.errors import UserError


class SuiteOptions(DefinitionOptions):
    program: Path = flag(metavar="RUN_TEST_OUT", positional=True)
    match: Names | None = flag("only cases with one of these in their name")
    timeout: float = flag("per case; default: %(default)s", "SECONDS", default=120)
    jobs: Count | None = flag("default: one per core")
    forward: int = flag("2 for CUDA (default), 15 for MUSA", "TYPE", default=2)
    precision: str = precision_flag()


def run_suite(options: SuiteOptions) -> int:
    names = list_case_names(options.program)
    substrings = [substring.lower() for substring in options.match or [""]]
    selected = [name for name in names if any(substring in name.lower() for substring in substrings)]
    if not selected:
        raise UserError(f"none of the {len(names)} cases has {' or '.join(substrings)} in its name")
    generated_types = {op.mnn.op for op in options.load_ops()}

    def run_named_case(case: str) -> CaseResult:
        return run_case(options.program, case, names, options.forward, options.precision, options.timeout)

    results = []
    with ThreadPoolExecutor(options.jobs or os.cpu_count()) as pool:
        for result in pool.map(run_named_case, selected):
            print(f"{result.status.value:9}  {result.case}: {result.detail}", flush=True)
            results.append(result)
    counts = Counter(result.status for result in results)
    unsupported_count = sum(bool(generated_types.intersection(result.fallbacks)) for result in results)
    cpu_bug_count = counts[CaseStatus.CPU_BUG]
    print(
        f"{len(results)} cases: {counts[CaseStatus.PASSED]} passed with no fallback, {counts[CaseStatus.FELL_BACK]} "
        f"passed by falling back ({unsupported_count} for a generated op), {counts[CaseStatus.FAILED]} failed"
        + (f", {cpu_bug_count} expecting a bug of MNN's CPU backend" if cpu_bug_count else "")
    )
    return 1 if counts[CaseStatus.FAILED] or unsupported_count else 0
