"""Runs a model on a plug-in in MNN's wheel: python -m generator.benchmark.plugin_worker PLUGIN MODEL PRECISION_MODE

A PLUGIN of 0 selects MNN's CPU backend. The requests and the inputs are those of templates/harness/SessionTimer.cpp.
`load_module` replaces `load_session` for a model with subgraphs.
"""

import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import MNN
import numpy as np
from MNN import expr

from generator.benchmark.workers import serve_requests
from generator.mnn.loader import load
from generator.mnn.log_parser import PRECISIONS
from generator.mnn.modules import CPU_FORWARD_TYPE, InputSpec, Module
from generator.runtime.arrays import Array

_SESSION_RELEASE = 1  # Interpreter::Session_Release
_RESIZE_COUNT = 5


def _generate_inputs(specs: Mapping[str, InputSpec]) -> Iterator[tuple[str, Array]]:
    """Draws from one std::minstd_rand, in the order of the names. Its nth number is the nth power of the first."""
    counts = {name: math.prod(specs[name].shape) for name in sorted(specs)}
    numbers = np.array([48271], np.uint64)
    while (missing_count := sum(counts.values()) - numbers.size) > 0:
        numbers = np.concatenate([numbers, numbers[:missing_count] * numbers[-1] % (2**31 - 1)])
    for name, count in counts.items():
        drawn, numbers = numbers[:count].astype(np.int32), numbers[count:]
        values = (drawn % 4001).astype(np.float32) / 1000 - 2 if specs[name].dtype.kind == "f" else drawn >> 8 & 1
        yield name, values.astype(specs[name].dtype, copy=False).reshape(specs[name].shape)


def _get_spec(tensor: Any) -> InputSpec:
    dtypes = ((MNN.Halide_Type_Float, np.float32), (MNN.Halide_Type_Int, np.int32))
    dtype = next((dtype for halide_type, dtype in dtypes if tensor.getDataType() is halide_type), np.uint8)
    return InputSpec(tuple(tensor.getShape()), np.dtype(dtype))


def _create_host_tensor(tensor: Any, values: Array) -> Any:
    return MNN.Tensor(values.shape, tensor.getDataType(), values, tensor.getDimensionType())


class _SessionModel:
    def __init__(self, path: Path, forward_type: int, precision: str) -> None:
        self._interpreter = MNN.Interpreter(str(path))
        self._interpreter.setSessionMode(_SESSION_RELEASE)
        self._session = self._interpreter.createSession({"backend": forward_type, "precision": PRECISIONS[precision]})
        self._inputs = self._interpreter.getSessionInputAll(self._session)
        self._values = dict(_generate_inputs({name: _get_spec(each) for name, each in self._inputs.items()}))
        self.upload_inputs()

    def upload_inputs(self) -> None:
        for name, tensor in self._inputs.items():
            tensor.copyFrom(_create_host_tensor(tensor, self._values[name]))

    def run(self) -> None:
        if status := self._interpreter.runSession(self._session):
            sys.exit(f"runSession returned error code {status}")

    def read_outputs(self) -> list[Array]:
        outputs = []
        for _, tensor in sorted(self._interpreter.getSessionOutputAll(self._session).items()):
            spec = _get_spec(tensor)
            host = _create_host_tensor(tensor, np.zeros(spec.shape, spec.dtype))
            tensor.copyToHostTensor(host)
            outputs.append(np.array(host.getNumpyData()))
        return outputs

    def compute_outputs(self) -> list[Array]:
        self.upload_inputs()
        self.run()
        return self.read_outputs()

    def resize_batch(self, increment: int) -> None:
        for name, tensor in self._inputs.items():
            batch, *extents = self._values[name].shape
            self._interpreter.resizeTensor(tensor, (batch + increment, *extents))
        self._interpreter.resizeSession(self._session)


class _ModuleModel:
    """A run uploads the inputs, and leaves the outputs on the device."""

    def __init__(self, path: Path, forward_type: int, precision: str) -> None:
        self._module = Module(path, forward_type, precision)
        arrays = _generate_inputs(self._module.inputs)
        self._inputs = {name: self._module.create_variable(name, array) for name, array in arrays}

    def run(self) -> None:
        self._module.forward(self._inputs)

    def compute_outputs(self) -> list[Array]:
        return [array for _, array in sorted(self._module.run(self._inputs).items())]


def _create_fence(forward_type: int, precision: str) -> _SessionModel:
    """Returns a session with one output element, whose download waits for the stream that all sessions share.

    MNN's Python API has no Tensor::wait.
    """
    expr.lazy_eval(True)
    with TemporaryDirectory() as directory:
        path = Path(directory, "fence.mnn")
        expr.save([expr.relu(expr.placeholder([1], expr.NCHW, expr.float))], str(path), False)
        fence = _SessionModel(path, forward_type, precision)
    fence.run()
    return fence


class _Handler:
    def __init__(self, plugin: str, model: str, precision_mode: str) -> None:
        self._plugin, self._path = plugin, Path(model)
        self._precision = next(name for name, mode in PRECISIONS.items() if mode == int(precision_mode))

    def load_session(self) -> list[float]:
        return self._load_model(_SessionModel)

    def load_module(self) -> list[float]:
        return self._load_model(_ModuleModel)

    def time_runs(self, run_count: str) -> list[float]:
        start = perf_counter()
        for _ in range(int(run_count)):
            self._model.run()
        self._fence.read_outputs()
        return [(perf_counter() - start) * 1e6 / int(run_count)]

    def save_outputs(self, path: str) -> list[float]:
        outputs = self._model.compute_outputs()
        np.concatenate(outputs, axis=None, dtype=np.float64).tofile(path)
        return [each.size for each in outputs]

    def time_resize(self) -> list[float]:
        assert isinstance(self._model, _SessionModel)
        resize_times, run_times = [], []
        for increment in (1, 0) * _RESIZE_COUNT:
            start = perf_counter()
            self._model.resize_batch(increment)
            resize_times.append((perf_counter() - start) * 1e6)
            run_times += self.time_runs("1")
        return [median(resize_times[1::2]), median(run_times[1::2])]

    def _load_model(self, model_type: type[_SessionModel | _ModuleModel]) -> list[float]:
        start = perf_counter()
        with warnings.catch_warnings(action="error", category=RuntimeWarning):  # the plug-in found no device
            forward_type = CPU_FORWARD_TYPE if self._plugin == str(CPU_FORWARD_TYPE) else load(self._plugin)
        self._fence = _create_fence(forward_type, self._precision)
        self._model = model_type(self._path, forward_type, self._precision)
        self.time_runs("1")
        return [(perf_counter() - start) * 1e6]


if __name__ == "__main__":
    serve_requests(_Handler(*sys.argv[1:]))
