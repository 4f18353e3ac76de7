"""Times .mnn files on backends, and compares their outputs with those of MNN's CPU backend."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from generator.benchmark.backends import Backend
from generator.benchmark.workers import Worker, WorkerError, measure_latencies
from generator.mnn.compare import compute_relative_error
from generator.mnn.log_parser import PRECISIONS, TOLERANCES, count_fallback_types, is_backend_missing
from generator.runtime.arrays import Array

DEFAULT_TIMEOUT = 600.0  # seconds per request


@dataclass(frozen=True)
class ModelRun:
    backend: Backend
    model: Path
    precision: str
    has_subgraphs: bool = False  # which need the Module API


@dataclass(frozen=True)
class ModelTiming:
    microseconds: float
    first_seconds: float  # from reading the model to its first result
    error: float  # relative to MNN's CPU backend
    fallbacks: tuple[str, ...]
    launch_count: int | None = None  # per run, on a generated core
    resize_microseconds: float | None = None  # to a known shape, if the model accepts another batch size
    resized_run_microseconds: float | None = None  # of the run that follows that resize

    def is_correct(self, precision: str) -> bool:
        return self.error <= TOLERANCES[precision]

    def format_warnings(self, precision: str) -> str:
        mismatch = "" if self.is_correct(precision) else f", MISMATCH by {self.error:.2g}"
        return mismatch + (f", {' '.join(self.fallbacks)} on the CPU" if self.fallbacks else "")


class ModelWorker(Worker):
    def __init__(self, run: ModelRun, timeout: float, variables: Mapping[str, str] = {}) -> None:
        command = [*run.backend.program, run.backend.selector, run.model, PRECISIONS[run.precision]]
        super().__init__(command, timeout, {**run.backend.variables, **variables})
        self.run = run

    def load_model(self) -> None:
        try:
            self._first_seconds = (
                self.send_request("load_module" if self.run.has_subgraphs else "load_session")[0] / 1e6
            )
        except WorkerError:
            if not is_backend_missing(self.log):
                raise
        if is_backend_missing(self.log):
            selector = self.run.backend.selector
            self.error = WorkerError(f"this MNN has no backend of forward type {selector}, or found no device")
            raise self.error
        self._fallbacks = tuple(sorted(count_fallback_types(self.log)))

    def read_outputs(self) -> list[Array]:
        with TemporaryDirectory() as directory:
            path = Path(directory, "outputs")
            offsets = np.cumsum(self.send_request("save_outputs", path), dtype=int)
            return np.split(np.fromfile(path), offsets[:-1])

    def evaluate_run(self, microseconds: float, expected: Sequence[Array]) -> ModelTiming:
        """Checks the outputs after the timed runs, so that they come from the same launch graph."""
        error = max(map(compute_relative_error, self.read_outputs(), expected))
        return ModelTiming(microseconds, self._first_seconds, error, self._fallbacks)


def compute_reference(run: ModelRun, timeout: float) -> list[Array]:
    """Returns the outputs of `run.model` on the CPU backend of the same MNN."""
    with ModelWorker(replace(run, backend=run.backend.select_cpu(), precision="high"), timeout) as worker:
        try:
            worker.load_model()
            return worker.read_outputs()
        except WorkerError as error:
            raise WorkerError(f"the reference on MNN's CPU backend: {error}") from error


def count_launches(run: ModelRun, timeout: float) -> int | None:
    """Returns the kernel launches of one run, or None without a generated core. Tracing needs its own process."""
    with ModelWorker(run, timeout, {"MNN_OPGEN_TRACE": "1"}) as worker:
        worker.load_model()
        worker.send_request("time_runs", 1)
    if not re.search(r"^\[opgen\] (launched|replayed) ", worker.log, re.MULTILINE):
        return None
    return sum(len(kernels.split()) for kernels in re.findall(r"^\[opgen\] gpu .*:(.*)$", worker.log, re.MULTILINE))


def measure_runs(runs: Sequence[ModelRun]) -> list[ModelTiming | WorkerError]:
    """Loads and checks all `runs` concurrently, and times one at a time."""
    with ExitStack() as stack, ThreadPoolExecutor(os.cpu_count()) as pool:
        first_runs = {run.model: run for run in reversed(runs)}
        references = {model: pool.submit(compute_reference, run, DEFAULT_TIMEOUT) for model, run in first_runs.items()}
        workers = [stack.enter_context(ModelWorker(run, DEFAULT_TIMEOUT)) for run in runs]
        wait([pool.submit(worker.load_model) for worker in workers])
        wait(references.values())
        latencies = measure_latencies({worker: worker.make_timer("time_runs") for worker in workers})

        def evaluate_run(worker: ModelWorker) -> ModelTiming | WorkerError:
            try:
                return worker.error or worker.evaluate_run(latencies[worker], references[worker.run.model].result())
            except WorkerError as error:
                return error

        return list(pool.map(evaluate_run, workers))
