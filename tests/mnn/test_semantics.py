"""Every op's test cases as one-op models, on MNN's CPU backend and on the generated one."""

import re

from scenarios.semantics import run_cases

from generator.frontend.registry import load_ops
from generator.mnn.log_parser import count_fallback_types

# Where MNN's CPU backend has a bug, or has no kernel. docs/ops.md lists these.
CPU_MISMATCHES = [
    r"BatchMatMul one_row",
    r"BinaryOp MUL_SILU_example_1",
    r"CaffeArgMax (?!one_image)",
    r"Deconvolution example_[57]",
    r"GridSample \w+_reflected_",
    r"Histogram example_[14] uint8",
    r"Interp CUBIC_doubled_",
    r"MatrixBandPart .* int32",
    r"RandomUniform \w+_example_2",
    r"Pooling AVEPOOL_included_",
    r"Pooling MAXPOOL_(floored|oblong|excluded|listed|included|included_after|same)_(odd|one_padding_lane|wide|tiny) ",
    r"Reduction (ASUM|SUMSQ)_",
    r"While scatter_(ADD|SUB|MUL)_\d+ int32",
]
# Only some processors take the code path that has the bug.
PROCESSOR_DEPENDENT_MISMATCH = r"BinaryOp LESS_(whole_packs|example_1) float32"

NOT_CHECKED_HERE = {"Range", "Raster", "Slice", "Transpose"}


def find_mismatches(output):
    """Returns the result of each case that mismatched. Fails unless every op has a case that matched."""
    results = re.findall(r"(?ms)^case (.*?)$.*?^result: (.*?)$", output)
    matching_ops = {case.split()[0] for case, result in results if result == "same"}
    assert matching_ops == {op.name for op in load_ops()} - NOT_CHECKED_HERE
    return {case: result for case, result in results if result not in ("same", "skipped")}


def test_the_references_match_mnns_cpu_backend(run_scenario):
    mismatches = find_mismatches(run_scenario(run_cases, None))
    known_pattern = "|".join([*CPU_MISMATCHES, PROCESSOR_DEPENDENT_MISMATCH])
    assert {case: result for case, result in mismatches.items() if not re.match(known_pattern, case)} == {}
    assert [pattern for pattern in CPU_MISMATCHES if not any(re.match(pattern, case) for case in mismatches)] == []


def test_every_op_reads_its_table_and_runs_in_both_precisions(run_scenario, plugin):
    output = run_scenario(run_cases, plugin)
    assert find_mismatches(output) == {}
    assert not count_fallback_types(output)
