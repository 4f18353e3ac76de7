"""Runs the zoo's models on backends and in PyTorch. Only the measurements are serial."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import batched, product
from pathlib import Path

from generator.benchmark import zoo
from generator.benchmark.backends import Backend
from generator.benchmark.memory import measure_peak_memory
from generator.benchmark.model_cache import prepare_model_in_subprocess
from generator.benchmark.model_report import Failure, Results, RunRecord
from generator.benchmark.models import ModelRun, ModelTiming, ModelWorker, compute_reference, count_launches
from generator.benchmark.workers import Worker, WorkerError, measure_latencies
from generator.runtime.arrays import Array
from generator.support.errors import MissingToolError, UserError


@dataclass(frozen=True)
class _PreparedModel:
    expected: list[Array]
    launch_counts: dict[ModelRun, int | None]  # has every run to be timed


@dataclass(frozen=True)
class ModelSuite:
    backends: Sequence[Backend]
    precisions: Sequence[str]
    cache_directory: Path
    with_torch: bool
    job_count: int
    timeout: float  # of each step, in seconds

    def measure_models(self, names: Sequence[str], results: Results) -> Iterator[str]:
        """Adds each model's measurements or failures to `results`, and then yields its name."""
        for batch in batched(names, self.job_count):
            variables = _limit_threads(len(batch))
            with ThreadPoolExecutor(2 * len(batch)) as pool, ExitStack() as stack:
                peers = {name: self._start_peer(name, stack, variables) for name in batch if self.with_torch}
                compilations = [pool.submit(peer.send_request, "compile_model") for peer in peers.values()]
                prepared = {name: pool.submit(self._prepare_model, name, variables) for name in batch}
                wait(compilations)
                wait(prepared.values())
                for name in batch:
                    try:
                        self._measure_model(name, prepared.pop(name).result(), peers.get(name), results)
                    except UserError as error:
                        results.failures.append(Failure(name, None, str(error)))
                    yield name

    def _start_peer(self, name: str, stack: ExitStack, variables: dict[str, str]) -> Worker:
        command = [sys.executable, "-m", "generator.benchmark.torch_worker", name]
        return stack.enter_context(Worker(command, self.timeout, variables))

    def _prepare_model(self, name: str, variables: dict[str, str]) -> _PreparedModel:
        has_subgraphs = zoo.MODELS[name].has_subgraphs
        backends = [each for each in self.backends if each.has_module_api or not has_subgraphs]
        if not backends:
            raise UserError("it has subgraphs, which need the Module API of a --plugin")
        path = prepare_model_in_subprocess(name, self.cache_directory, self.timeout, variables)
        runs = [ModelRun(each, path, mode, has_subgraphs) for each, mode in product(backends, self.precisions)]
        launch_counts: dict[ModelRun, int | None] = dict.fromkeys(runs)
        for run in runs:
            with suppress(WorkerError):  # the timed run reports it
                launch_counts[run] = count_launches(run, self.timeout)
        return _PreparedModel(compute_reference(runs[0], self.timeout), launch_counts)

    def _measure_model(self, name: str, model: _PreparedModel, peer: Worker | None, results: Results) -> None:
        with ExitStack() as stack:
            workers = [stack.enter_context(ModelWorker(run, self.timeout)) for run in model.launch_counts]
            timers = {}
            if peer:
                modes = ["eager", "compiled"]
                if not _capture_graphs(stack.enter_context(peer)):
                    results.failures.append(Failure(name, None, f"torch.compile: {peer.error}"))
                    peer, modes = self._start_peer(name, stack, {}), ["eager"]
                    _capture_graphs(peer)
                timers = {mode: peer.make_timer(f"time_{mode}") for mode in modes}
            peaks = {worker: _load_model(worker) for worker in workers}
            latencies = measure_latencies({**timers, **{each: each.make_timer("time_runs") for each in workers}})
            for mode in timers.keys() & latencies.keys():
                (results.torch if mode == "eager" else results.torch_compiled)[name] = latencies[mode]
            if peer and peer.error:
                results.failures.append(Failure(name, None, f"PyTorch: {peer.error}"))
            for worker in workers:
                run = worker.run
                try:
                    timing = worker.evaluate_run(latencies.get(worker, math.nan), model.expected)
                except WorkerError as error:
                    results.failures.append(Failure(name, run.backend.name, f"{run.precision}: {error}"))
                    continue
                timing = _add_resize_times(worker, replace(timing, launch_count=model.launch_counts[run]))
                results.runs.append(RunRecord(name, run.backend.name, run.precision, timing, peaks[worker]))


def _limit_threads(model_count: int) -> dict[str, str]:
    """Returns the environment variables that divide the cores among the PyTorch processes of `model_count` models."""
    thread_count = max(1, (os.cpu_count() or 1) // model_count)
    # Inductor gets more, since the model with the most kernels finishes last.
    return {"OMP_NUM_THREADS": str(thread_count), "TORCHINDUCTOR_COMPILE_THREADS": str(max(4, thread_count))}


def _capture_graphs(peer: Worker) -> bool:
    with suppress(WorkerError):
        peer.send_request("capture_graphs")
    return peer.error is None


def _load_model(worker: ModelWorker) -> float | None:
    """Returns the peak device memory in MiB, which needs an NVIDIA GPU and NVML. A failure is in `worker.error`."""
    with suppress(WorkerError):
        try:
            return measure_peak_memory(worker.load_model)[1]
        except MissingToolError:
            worker.load_model()
    return None


def _add_resize_times(worker: ModelWorker, timing: ModelTiming) -> ModelTiming:
    """The request fails for a model whose export fixed its batch size, so it is the worker's last."""
    if not worker.run.has_subgraphs:
        with suppress(WorkerError):
            resize_time, run_time = worker.send_request("time_resize")
            return replace(timing, resize_microseconds=resize_time, resized_run_microseconds=run_time)
    return timing
