"""Runs generated planners and kernels on edge cases, and compares with the NumPy references."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from generator.runtime.compiled_op import CompiledOp
from generator.runtime.planner import Plan, UnsupportedError
from generator.support.errors import LaunchError
from generator.support.process import map_in_processes
from generator.support.progress import Progress
from generator.verification.reference import bind_channels, compute_reference, compute_role_result, find_mismatch
from generator.verification.test_case import TestCase


@dataclass(frozen=True)
class Failure:
    test_case: TestCase
    cause: str

    def __str__(self) -> str:
        return f"{self.test_case} ({self.test_case.spec.describe()}): {self.cause}"


@dataclass
class Report:
    passed: int = 0
    failures: list[Failure] = field(default_factory=list)
    launch_counts: Counter[str] = field(default_factory=Counter)  # by kernel name


def select_runnable(compiled_op: CompiledOp, test_cases: Sequence[TestCase]) -> list[TestCase]:
    """Excludes the cases for a GEMM tile that the target or the GPU does not support."""
    return [case for case in test_cases if case.spec.shared_bytes <= compiled_op.planner.tensor_core_shared_bytes]


def verify_op(compiled_op: CompiledOp, test_cases: Sequence[TestCase], quiet: bool = False, jobs: int = 1) -> Report:
    """`jobs` above 1 forks, which only the host runner supports."""
    report = Report()
    test_cases = select_runnable(compiled_op, test_cases)

    def run_case(index: int) -> tuple[str | None, Counter[str]]:
        launch_counts: Counter[str] = Counter()
        return run_test_case(compiled_op, test_cases[index], launch_counts), launch_counts

    with Progress(f"verifying {compiled_op.op.name}", len(test_cases), quiet) as progress:
        results = map_in_processes(run_case, len(test_cases), jobs)
        for test_case, (cause, launch_counts) in zip(test_cases, results, strict=True):
            report.launch_counts.update(launch_counts)
            if cause is None:
                report.passed += 1
            else:
                report.failures.append(Failure(test_case, cause))
            progress.advance(f"{test_case.spec.name} {test_case.types}")
    return report


def find_unlaunched_kernels(compiled_op: CompiledOp, report: Report) -> list[str]:
    """Returns the kernels that the op's full set of cases must launch, and that `report` lacks."""
    required = compiled_op.op.required_kernels
    possible = {each.name for each in required if each.shared_bytes <= compiled_op.planner.tensor_core_shared_bytes}
    return sorted(possible - report.launch_counts.keys())


def plan_test_case(compiled_op: CompiledOp, case: TestCase) -> Plan:
    inputs, attributes, spec = case.describe_inputs(), case.resolve_attributes(), case.spec
    return compiled_op.planner.create_plan(inputs, attributes, spec.packed_output, case.output_dtypes, spec.tile_index)


def run_test_case(compiled_op: CompiledOp, test_case: TestCase, counts: Counter[str] | None = None) -> str | None:
    """Returns the cause of the failure, or None. Adds the kernel launches to `counts`."""
    arrays, attributes = test_case.generate_inputs(), test_case.resolve_attributes()
    try:
        plan = plan_test_case(compiled_op, test_case)
        if counts is not None:
            counts.update(launch.kernel for launch in plan.launches)
        actual = compiled_op.execute(plan, arrays, test_case.describe_inputs(), guarded=True)
    except UnsupportedError as error:
        return f"unsupported: {error}"
    except LaunchError as error:
        return str(error)
    op = test_case.variant
    tolerance = op.test.tolerance if test_case.spec.tolerance is None else test_case.spec.tolerance
    expected = compute_reference(op, arrays, attributes, test_case.output_dtypes, widen=not test_case.is_bitwise)
    for operand, actual_output, expected_output in zip(op.outputs, actual, expected, strict=False):
        if cause := find_mismatch(actual_output, expected_output, tolerance, test_case.is_bitwise, op.test.is_relative):
            return f"{operand.name}: {cause}" if len(op.outputs) > 1 else cause
    channels = bind_channels(op, attributes, arrays[0].ndim).values() if plan.role else ()
    fused = compute_role_result(plan.role, arrays, channels, test_case.output_dtypes[0]) if plan.role else None
    if fused is not None and (cause := find_mismatch(actual[0], fused, max(tolerance, 1), False)):
        return f"the result differs from that of the op's role: {cause}"
    return None
