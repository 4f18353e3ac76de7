"""`verify`: runs each op's test cases, and compares the results with its NumPy reference."""

import os
import shlex
import textwrap
from dataclasses import fields

from generator.cli.flags import Count, flag
from generator.cli.options import CaseOptions
from generator.cli.watch import WatchOptions
from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_targets
from generator.runtime.compiled_op import CompiledOp, compile_ops
from generator.runtime.runners import Runner, open_runner
from generator.runtime.runners.host import EmulatedDevice, HostRunner
from generator.runtime.runners.sanitizer import UnguardedRunner, rerun_under_compute_sanitizer
from generator.support.errors import UserError
from generator.toolchain.host_emulator import rerun_under_sanitizers
from generator.verification.cases.fusion import build_fusion_ops, select_supported_ops
from generator.verification.test_case import select_test_cases
from generator.verification.verifier import Failure, Report, find_unlaunched_kernels, verify_op

_MAX_FAILURES_SHOWN = 10


class VerifyOptions(WatchOptions, CaseOptions):
    target: list[str] | None = flag("repeatable; default: cuda", "NAME_OR_FILE")
    runner: str | None = flag("default: cuda if a GPU can be used, else host", choices=["cuda", "host"])
    jobs: Count | None = flag("on the host; default: one per core")
    large: bool = flag("run the benchmark cases instead")
    sanitize: bool = flag("under AddressSanitizer and UBSan, or compute-sanitizer")
    warp: int | None = flag("the host emulator's warp size; default: 32", choices=[32, 64, 128])
    seed: int | None = flag("of the host emulator's thread order; default: 0", "N")
    shared_kib: Count | None = flag("the host emulator's shared memory; default: 28")
    argv: list[str]  # the command line without --watch, to rerun it under a sanitizer


def _get_emulator_flags(options: VerifyOptions) -> dict[str, int]:
    return {each.name: value for each in fields(EmulatedDevice) if (value := getattr(options, each.name)) is not None}


def run_verify(options: VerifyOptions) -> int:
    emulator_flags = _get_emulator_flags(options)
    on_gpu = options.runner == "cuda"
    if emulator_flags and on_gpu:
        raise UserError("--warp, --seed and --shared-kib are for the host runner")
    if options.sanitize:
        rerun = rerun_under_compute_sanitizer if on_gpu else rerun_under_sanitizers
        if (status := rerun(options.argv)) is not None:
            return min(abs(status), 2)
    selected = options.load_ops()
    all_ops = [*selected, *build_fusion_ops(selected)]
    test_cases = select_test_cases(all_ops, options.large, options.cases, options.types)
    target_names = list(dict.fromkeys(options.target or ["cuda"]))
    targets = load_targets(options.opdefs, target_names)
    runner: Runner
    if options.sanitize or emulator_flags:
        runner = UnguardedRunner() if on_gpu else HostRunner(options.sanitize, EmulatedDevice(**emulator_flags))
    else:
        runner = open_runner(options.runner)
    is_full_run = not (options.cases or options.types or options.large)
    ops, renderer = list(test_cases), Renderer(options.templates)
    jobs = (options.jobs or os.cpu_count() or 1) if runner.name == "host" else 1
    passed = failed = 0
    for target, target_name in zip(targets, target_names, strict=True):
        print(f"Target {target.name} on the {runner.name} runner ({runner.device})", flush=True)
        tree = renderer.render_with_shards(target, selected)
        for compiled in compile_ops(select_supported_ops(ops, target), target, runner, renderer, tree=tree):
            report = verify_op(compiled, test_cases[compiled.op], jobs=jobs)
            unlaunched = find_unlaunched_kernels(compiled, report) if is_full_run else []
            _print_report(compiled, report, unlaunched)
            for failure in report.failures[:_MAX_FAILURES_SHOWN]:
                print(f"FAILED {failure}\n  repeat: {_format_command(options, target_name, runner.name, failure)}")
            passed += report.passed
            failed += len(report.failures) + len(unlaunched)
    print(f"{runner.name}: {passed} passed, {failed} failed")
    return 1 if failed else 0


def _print_report(compiled: CompiledOp, report: Report, unlaunched: list[str]) -> None:
    print(f"{compiled.op.name}: {report.passed} of {report.passed + len(report.failures)} cases correct")
    by_kernel: dict[str, list[str]] = {}
    for name in sorted(report.launch_counts):
        kernel, _, types = name.rpartition("_")
        by_kernel.setdefault(kernel, []).append(types)
    launched = ", ".join(f"{kernel}_{{{','.join(types)}}}" for kernel, types in by_kernel.items())
    print(textwrap.fill(f"  variants run: {launched or 'none'}", 110, subsequent_indent="    "), flush=True)
    for name in unlaunched:
        print(f"FAILED {compiled.op.name}: no case reaches the variant {name}")


def _format_command(options: VerifyOptions, target: str, runner: str, failure: Failure) -> str:
    """Returns the command line that reproduces `failure` alone."""
    test_case = failure.test_case
    ops = ",".join(test_case.op.parent_ops) or test_case.op.name
    words = ["python", "-m", "generator", "verify", "--runner", runner, "--target", target, "--ops", ops]
    words += ["--cases", test_case.spec.name, "--types", test_case.types, *(["--large"] if options.large else [])]
    words += [f"--{name.replace('_', '-')}={value}" for name, value in _get_emulator_flags(options).items()]
    words += [word for directory in options.opdefs for word in ("--opdefs", str(directory))]
    words += ["--templates", str(options.templates)] if options.templates else []
    return shlex.join(words)
