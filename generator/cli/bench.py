"""`bench`: times generated kernels on the GPU."""

import json
from dataclasses import asdict
from pathlib import Path

from generator.benchmark.chart import draw_chart, require_chart_support
from generator.benchmark.kernels import KernelTimer
from generator.benchmark.report import format_timings
from generator.cli.flags import flag
from generator.cli.options import CaseOptions, target_flag
from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_targets
from generator.runtime.compiled_op import compile_ops
from generator.runtime.runners.cuda import TableRunner
from generator.support.progress import Progress
from generator.verification.test_case import select_test_cases


class BenchOptions(CaseOptions):
    target: str = target_flag()
    json: Path | None = flag("also write the timings here", "FILE")
    chart: Path | None = flag("also plot them, as .svg, .png or .pdf", "FILE")
    no_torch: bool = flag("do not time PyTorch")


def run_bench(options: BenchOptions) -> int:
    if options.chart:
        require_chart_support(options.chart)
    ops = options.load_ops()
    test_cases = select_test_cases(ops, True, options.cases, options.types or ["float32", "float16"])
    (target,) = load_targets(options.opdefs, [options.target])
    runner, renderer = TableRunner(), Renderer(options.templates)
    compiled_ops = compile_ops(list(test_cases), target, runner, renderer)
    timer = KernelTimer(runner, renderer.render_with_harness(target, []), with_torch=not options.no_torch)
    timings = []
    with Progress("timing", sum(map(len, test_cases.values()))) as progress:
        for compiled in compiled_ops:
            for test_case in test_cases[compiled.op]:
                timings.append(timer.measure_case(compiled, test_case))
                progress.advance(f"{test_case.op.name} {test_case.spec.name} {test_case.types}")
    gb_per_s = timer.bytes_per_microsecond / 1000
    print(f"Target {target.name} on the cuda runner ({runner.device}). A streaming copy moves {gb_per_s:,.0f} GB/s.\n")
    print(format_timings(timings))
    if options.json:
        record = {"device": runner.device, "stream_gb_per_s": gb_per_s, "timings": list(map(asdict, timings))}
        options.json.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    if options.chart:
        draw_chart(timings, runner.device, options.chart)
    return 0
