"""Runs ONNX's node tests through MNN's Module API on a plug-in. Exits with 1 if one fails that MNN's CPU passes."""

import gc
import json
import os
import random
import re
from argparse import ArgumentParser
from collections import Counter
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from conformance.backends import validate_plugin
from conformance.entry_point import run_and_exit
from conformance.node_cases import INITIALIZERS_SUFFIX, load_node_cases
from conformance.node_check import NodeChecker, Status
from conformance.worker import poison_allocations

from generator.mnn.log_parser import TOLERANCES
from generator.support.errors import UserError
from generator.support.process import map_in_processes
from generator.support.table import format_table

CPU_STATUSES = (Status.NOT_CONVERTED, Status.CPU_ERROR, Status.CPU_WRONG)
PLUGIN_STATUSES = (Status.PASSED, Status.FALLBACK, Status.WRONG, Status.ERROR)


def parse_arguments():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("plugin", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--match", default="", metavar="REGEX", help="only cases whose name contains a match")
    parser.add_argument("--sample", type=int, metavar="N", help="a seeded sample of N cases")
    parser.add_argument("--precisions", nargs="+", choices=list(TOLERANCES), default=list(TOLERANCES))
    parser.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="for each conversion or run")
    parser.add_argument("--list", nargs="+", choices=[status.name.lower() for status in Status], default=[])
    parser.add_argument("--list-shared-faults", action="store_true", help="incorrect on MNN's CPU and on the plug-in")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write each case's results, one case a line")
    return parser.parse_args()


def select_cases(pattern, sample_size):
    cases = [case for case in load_node_cases() if re.search(pattern, case.name)]
    if not cases:
        raise UserError(f"--match {pattern}: no node test has such a name")
    return cases if sample_size is None else random.Random(0).sample(cases, min(sample_size, len(cases)))


def get_results(report):
    """The results that classify a case: the plug-in's if it must pass, else the CPU's."""
    return report.plugin if report.must_pass else {"cpu": report.cpu}


def is_shared_bug(report):
    return report.cpu.status == Status.CPU_WRONG and not report.must_pass


def print_summary(title, reports, precisions):
    cpu_counts = Counter(report.cpu.status for report in reports)
    passing = [report for report in reports if report.cpu.status == Status.PASSED]
    print(f"\n{title}: {len(reports)}; " + "; ".join(f"{status}: {cpu_counts[status]}" for status in CPU_STATUSES))
    print(f"Incorrect on both MNN's CPU and the plug-in: {sum(map(is_shared_bug, reports))}")
    onnxruntime_count = sum(report.reference == "onnxruntime" for report in passing)
    print(f"MNN's CPU passes {len(passing)}: {onnxruntime_count} against onnxruntime, the rest against stored outputs")
    rows = []
    for precision in precisions:
        counts = Counter(report.plugin[precision].status for report in passing)
        rows.append([precision, *(str(counts[status]) for status in PLUGIN_STATUSES)])
    print(format_table(["Precision", *(status.capitalize() for status in PLUGIN_STATUSES)], rows))


def main():
    arguments = parse_arguments()
    poison_allocations()
    for name in ("_tools", "MNN.nn", "onnxruntime"):  # imported once, before the workers fork
        import_module(name)
    validate_plugin(arguments.plugin, arguments.timeout)
    cases = select_cases(arguments.match, arguments.sample)
    gc.freeze()  # a collection in a worker would copy every page that holds the cases
    checker = NodeChecker(arguments.plugin, arguments.precisions, arguments.timeout)
    failing_statuses = {Status.WRONG, Status.ERROR}
    listed_statuses = failing_statuses | {Status[name.upper()] for name in arguments.list}
    reports = []
    with open(arguments.json or os.devnull, "w", buffering=1) as json_file:  # noqa: PTH123
        for report in map_in_processes(lambda index: checker.check_case(cases[index]), len(cases), arguments.jobs):
            reports.append(report)
            print(json.dumps(asdict(report)), file=json_file)
            for mode, result in get_results(report).items():
                if result.status in listed_statuses or (arguments.list_shared_faults and is_shared_bug(report)):
                    print(f"{report.name} [{mode}] {result.status}: {result.detail}", flush=True)
    for title, is_variant in (("Node tests", False), ("Variants with initializers", True)):
        group = [report for report in reports if report.name.endswith(INITIALIZERS_SUFFIX) == is_variant]
        print_summary(title, group, arguments.precisions)
    return any(result.status in failing_statuses for report in reports for result in get_results(report).values())


if __name__ == "__main__":
    run_and_exit(main)
