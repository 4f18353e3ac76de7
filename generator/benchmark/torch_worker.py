"""Runs a model of the zoo in PyTorch: python -m generator.benchmark.torch_worker MODEL

It runs in fp16, channels-last, autotuned by cuDNN and replayed as a CUDA graph, both eagerly and compiled.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any

from generator.benchmark import zoo
from generator.benchmark.workers import serve_requests

torch = zoo.import_dependency("torch")


class _RunDeferredError(Exception):
    """Ends the first call of a compiled model before its kernels run."""


class _Handler:
    def __init__(self, name: str) -> None:
        torch.backends.cudnn.benchmark = True
        torch.set_grad_enabled(False)
        network, example = (each.cuda() for each in zoo.instantiate_model(zoo.MODELS[name]))
        network = network.half()
        example = example.half() if example.is_floating_point() else example
        if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(example.dim()):
            network, example = network.to(memory_format=layout), example.contiguous(memory_format=layout)
        self._networks, self._example = {"eager": network}, example
        self._graphs: dict[str, Any] = {}
        self._defers_runs = True

    def compile_model(self) -> list[float]:
        """Compiles in torch.compile's default mode.

        cuDNN and Triton autotune at the first run, which `capture_graphs` makes when the GPU is otherwise idle.
        """
        self._networks["compiled"] = torch.compile(self._networks["eager"], backend=self._compile_graph)
        with suppress(_RunDeferredError):
            self._networks["compiled"](self._example)
        return []

    def capture_graphs(self) -> list[float]:
        self._defers_runs = False
        for mode, network in self._networks.items():
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                for _ in range(3):
                    network(self._example)
            torch.cuda.synchronize()
            self._graphs[mode] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graphs[mode]):
                network(self._example)
        return []

    def time_eager(self, run_count: str) -> list[float]:
        return self._time_replays("eager", int(run_count))

    def time_compiled(self, run_count: str) -> list[float]:
        return self._time_replays("compiled", int(run_count))

    def _time_replays(self, mode: str, run_count: int) -> list[float]:
        start = perf_counter()
        for _ in range(run_count):
            self._graphs[mode].replay()
        torch.cuda.synchronize()
        return [(perf_counter() - start) * 1e6 / run_count]

    def _compile_graph(self, graph: Any, example_inputs: Any) -> Callable[..., Any]:
        compiled = zoo.import_dependency("torch._inductor").compile(graph, example_inputs)

        def run_unless_deferred(*inputs: Any) -> Any:
            if self._defers_runs:
                raise _RunDeferredError
            return compiled(*inputs)

        return run_unless_deferred


if __name__ == "__main__":
    serve_requests(_Handler(sys.argv[1]))
