"""Runs seeded random graphs on a plug-in, and validates them against MNN's CPU backend. graphs/check.py has the method.

Exits with 1 if a graph mismatches, crashes, falls back to the CPU or is not run.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from trace_parser import count_kernels, find_device_op_types, parse_device_ops

from generator.frontend.registry import load_ops
from generator.mnn.log_parser import PRECISIONS, count_device_runs, is_backend_missing, parse_fallbacks

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
TIMEOUT_SECONDS = 120


class Worker:
    """A subprocess that checks graphs, and is restarted after a crash."""

    def __init__(self, arguments):
        self._command = [sys.executable, "-u", "-m", "graphs.worker", *arguments]
        self._process = None

    def check_seed(self, seed):
        """Returns the worker's result, with the output of MNN and the backend."""
        if self._process is None:
            search_path = os.pathsep.join([str(SCRIPT_DIRECTORY), os.environ.get("PYTHONPATH", "")])
            environment = os.environ | {"PYTHONPATH": search_path, "MNN_OPGEN_TRACE": "1", "OPENBLAS_NUM_THREADS": "1"}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            self._process = subprocess.Popen(self._command, env=environment, text=True, errors="replace", **pipes)
        watchdog = threading.Timer(TIMEOUT_SECONDS, self._process.kill)
        watchdog.start()
        with suppress(BrokenPipeError):
            print(seed, file=self._process.stdin, flush=True)
        lines = []
        for line in self._process.stdout:
            if line.startswith("@done"):
                result = json.loads(line[5:])
                break
            lines.append(line)
        else:
            stage = "checking the graph" if "@built\n" in lines else "building the graph on the CPU"
            last_lines = " | ".join(line.strip() for line in lines[-3:])
            result = {"crash": f"the process ended with status {self.close()} while {stage}: {last_lines}"}
        watchdog.cancel()
        if result.get("mismatch"):  # it may have corrupted the heap or the device, which would fail the next graph
            self.close()
        return result | {"output": "".join(lines).rpartition("@built\n")[2]}

    def close(self):
        process, self._process = self._process, None
        if process is not None:
            process.communicate()
            return process.returncode
        return None


def find_features(output):
    """Returns the features of MNN_OPGEN_OFF that the trace of a graph's runs shows."""
    device_ops = parse_device_ops(output)
    elementwise_types = ("UnaryOp", "BinaryOp", "Eltwise", "ReLU", "ReLU6")
    # A GEMM with a fused epilogue is traced under the last elementwise op.
    epilogue_count = sum(
        op_type in elementwise_types and any("gemm" in kernel for kernel in kernels) for op_type, kernels in device_ops
    )
    features = {
        "graphs": "[opgen] replayed" in output,
        "attention": "attention_" in output,
        "copies": ("Raster", []) in device_ops and "attention_" not in output,
        "elementwise": any("elementwise" in kernels for _, kernels in device_ops),
        "epilogues": epilogue_count > 0,
        "siblings": device_ops.count(("Convolution", [])) > epilogue_count,  # an epilogue accounts for one at most
    }
    return [name for name, is_present in features.items() if is_present]


class Summary:
    def __init__(self):
        self.statuses, self.fallbacks, self.features, self.op_types = Counter(), Counter(), Counter(), Counter()
        self.kernels, self.errors, self.op_count = set(), defaultdict(list), 0
        self.families = Counter()
        self._family_by_kernel = {kernel.name: op.family for op in load_ops() for kernel in op.unit.kernels}

    def add_result(self, result):
        """Returns a description of the failure, or None."""
        output = result["output"]
        fallbacks = parse_fallbacks(output)
        self.fallbacks.update(re.sub(r' ".*?"', "", fallback) for fallback in fallbacks)
        self.features.update(find_features(output))
        self.op_types.update(find_device_op_types(output))
        kernels = set(count_kernels(output))
        self.kernels |= kernels
        self.families.update({self._family_by_kernel[kernel] for kernel in kernels & self._family_by_kernel.keys()})
        self.op_count += len(result.get("listing", [""])) - 1
        is_device_unused = is_backend_missing(output) or not count_device_runs(output)
        failures = {
            "crashed": result.get("crash"),
            "mismatched": result.get("mismatch"),
            "fell back": "; ".join(fallbacks) or (is_device_unused and "no op ran on the plug-in"),
        }
        status = next((name for name, description in failures.items() if description), "agree")
        self.statuses[status] += 1
        if status == "agree":
            self.errors[result["precision"]] += result["errors"]
        return None if status == "agree" else f"{status}: {failures[status]}"

    def format_lines(self, requested_count):
        def format_counts(counts):
            return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none"

        yield f"graphs by family: {format_counts(self.families)}"
        yield f"graphs by op: {format_counts(self.op_types)}"
        yield f"graphs by feature, at least: {format_counts(self.features)}"
        yield f"fallbacks: {format_counts(self.fallbacks)}"
        for precision, errors in sorted(self.errors.items()):
            inexact = sorted(filter(None, errors)) or [0]
            yield (
                f"{precision}: {len(errors)} float outputs, {errors.count(0)} exact; relative error of the others: "
                f"median {statistics.median(inexact):.1e}, 99% {inexact[len(inexact) * 99 // 100]:.1e}"
            )
        counts = ", ".join(f"{self.statuses[name]} {name}" for name in ("agree", "mismatched", "crashed", "fell back"))
        totals = f"{self.statuses.total()} of {requested_count} graphs, {self.op_count} ops"
        yield f"{totals}, {len(self.kernels)} kernels: {counts}"


def parse_seed_range(text):
    first, _, end = text.partition(":")
    seeds = range(int(first), int(end) if end else int(first) + 1)
    if not seeds or seeds.start < 0:
        raise ValueError(text)
    return seeds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", type=Path, help="from 'python -m generator build'")
    parser.add_argument(
        "--seeds", type=parse_seed_range, default="0:100", help="FIRST:END, or one seed to list its graph"
    )
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no graph after this long")
    parser.add_argument(
        "--run-in", choices=PRECISIONS, help="run in this mode, not the validated one, to test the check"
    )
    options = parser.parse_args()
    if not options.plugin.is_file():
        parser.error(f"{options.plugin}: there is no such file")
    seeds, summary, lock, start_time = iter(options.seeds), Summary(), threading.Lock(), time.monotonic()
    mode = [options.run_in] if options.run_in else []
    mode_option = f" --run-in {options.run_in}" if options.run_in else ""

    def run_worker(_):
        worker = Worker([options.plugin, *mode])
        while time.monotonic() - start_time < options.seconds and (seed := next(seeds, None)) is not None:
            result = worker.check_seed(seed)
            with lock:
                if len(options.seeds) == 1:
                    print(*result.get("listing", []), result["output"], sep="\n")
                if failure := summary.add_result(result):
                    command = f"{sys.argv[0]} {options.plugin} --seeds {seed}{mode_option}"
                    print(f"seed {seed} {failure}\n  to repeat: python {command}", flush=True)
        worker.close()

    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(run_worker, range(options.jobs)))
    print(*summary.format_lines(len(options.seeds)), f"{time.monotonic() - start_time:.0f} s", sep="\n")
    return int(summary.statuses["agree"] != len(options.seeds))


if __name__ == "__main__":
    sys.exit(main())
