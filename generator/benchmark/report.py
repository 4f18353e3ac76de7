"""Formats kernel timings as a table with a summary."""

import statistics

from generator.benchmark.kernels import KernelTiming
from generator.support.table import format_table


def format_timings(timings: list[KernelTiming]) -> str:
    def format_number(value: float | None, digits: int) -> str:
        return "" if value is None else f"{value:.{digits}f}"

    rows = [
        [
            *(each.op, each.case, each.types),
            *map(format_number, (each.microseconds, each.floor, each.bound_ratio, each.torch), (1, 1, 2, 1)),
            " ".join(dict.fromkeys(each.kernels)),
        ]
        for each in timings
    ]
    lines = [format_table(["Op", "Case", "Type", "us", "Bound", "Over bound", "PyTorch", "Kernels"], rows), ""]
    for storage in dict.fromkeys(each.storage for each in timings):
        if ratios := [each.bound_ratio for each in timings if each.storage == storage and each.bound_ratio]:
            mean, worst = statistics.geometric_mean(ratios), max(ratios)
            lines.append(f"{storage}: time over bound is {mean:.2f} as a geometric mean, and {worst:.2f} at worst")
    if compared := [each for each in timings if each.torch]:
        slower = [f"{e.op} {e.case} {e.types}" for e in compared if e.torch and e.microseconds > 1.05 * e.torch]
        lines.append(f"More than 5% slower than PyTorch, of {len(compared)} cases: {', '.join(slower) or 'none'}")
    return "\n".join(lines)
