"""Converts one node test with default options, runs it on MNN's CPU and on a plug-in, and classifies the results."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from conformance.backends import get_forward_type, require_device
from conformance.worker import Worker, WorkerError
from onnx.reference import ReferenceEvaluator

from generator.mnn.compare import STORAGE_DTYPES, compute_relative_error, saturate_array
from generator.mnn.converter import run_converter
from generator.mnn.log_parser import TOLERANCES, count_fallback_types
from generator.mnn.modules import Module
from generator.mnn.onnx_reference import create_session, run_session

# In bytes. On some cases MNN allocates until the machine has no memory left.
MEMORY_LIMIT = 2 << 30


class Status(StrEnum):
    NOT_CONVERTED = "not converted"
    CPU_ERROR = "error on MNN's CPU"
    CPU_WRONG = "wrong on MNN's CPU"
    PASSED = "passed"
    FALLBACK = "passed with a fallback"
    WRONG = "wrong"
    ERROR = "error"


@dataclass(frozen=True)
class Result:
    status: Status
    detail: str = ""


@dataclass(frozen=True)
class CaseReport:
    name: str
    reference: str
    cpu: Result
    plugin: dict = field(default_factory=dict)  # a Result for each precision mode

    @property
    def must_pass(self):
        """The plug-in must pass a case in every mode if MNN's CPU passes it, or if the plug-in does in one mode."""
        statuses = {result.status for result in (self.cpu, *self.plugin.values())}
        return bool(statuses & {Status.PASSED, Status.FALLBACK})


def run_onnxruntime(path, inputs):
    return run_session(create_session(path), inputs)


def run_reference_evaluator(path, inputs):
    evaluator = ReferenceEvaluator(str(path))
    return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))


def run_module(path, plugin, precision, inputs):
    return Module(path, get_forward_type(plugin), precision).run(inputs)


def is_float(array):
    return array.dtype.kind == "f" or "float" in array.dtype.name


def round_to_storage(array, precision):
    if not is_float(array):
        return array
    return saturate_array(array.astype(np.float64), precision).astype(STORAGE_DTYPES[precision]).astype(array.dtype)


def find_mismatch(actual_outputs, expected_outputs, precision):
    """Describes the first output that is outside the tolerance. Integers and Booleans must be equal."""
    for name, expected in expected_outputs.items():
        if name not in actual_outputs or not isinstance(expected, np.ndarray) or expected.dtype.kind in "OUSc":
            return f"{name}: missing, or not a tensor of real numbers"
        actual = actual_outputs[name]
        if actual.shape != expected.shape:
            return f"{name}: shape {list(actual.shape)}, expected {list(expected.shape)}"
        # A reference that is itself stored in 16 bits is no more accurate than that precision mode.
        modes = [precision, *(mode for mode, dtype in STORAGE_DTYPES.items() if dtype == expected.dtype)]
        tolerance = max(TOLERANCES[mode] for mode in modes) if is_float(expected) else 0
        actual, expected = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
        if tolerance:  # a value beyond the range of the storage type may saturate or become infinite
            saturated = saturate_array(expected, precision)
            overflows = np.isfinite(expected) & (saturated != expected) & (actual == np.copysign(np.inf, expected))
            actual, expected = np.where(overflows, saturated, saturate_array(actual, precision)), saturated
        if (error := compute_relative_error(actual, expected)) > tolerance:
            is_equal = np.isclose(actual, expected, rtol=0, atol=0, equal_nan=True)
            with np.errstate(invalid="ignore"):
                index = np.where(is_equal, 0, np.abs(actual - expected)).argmax()
            return f"{name}: error {error:.2g}; element {index} is {actual[index]:g}, expected {expected[index]:g}"
    return None


def squeeze_outputs(outputs):
    return {name: value.squeeze() if isinstance(value, np.ndarray) else value for name, value in outputs.items()}


class NodeChecker:
    """The plug-in's worker is reused until a case fails, because creating a GPU context takes longer than a case."""

    def __init__(self, plugin, precisions, timeout):
        self.plugin, self.precisions, self.timeout = plugin, precisions, timeout
        self.reference_worker, self.plugin_worker = Worker(timeout), Worker(timeout)

    def check_case(self, case):
        with TemporaryDirectory() as directory:
            source, converted = Path(directory, "model.onnx"), Path(directory, "model.mnn")
            onnx.save(case.model, source)
            if (failure := self.convert_model(source, converted)) is not None:
                return CaseReport(case.name, "none", Result(Status.NOT_CONVERTED, failure))
            try:
                reference, expected = "onnxruntime", self.reference_worker.call(run_onnxruntime, source, case.inputs)
            except WorkerError:
                reference, expected = "stored", case.stored_outputs
            cpu, cpu_outputs = self.check_cpu(converted, case, expected)
            if cpu.status == Status.CPU_ERROR:
                return CaseReport(case.name, reference, cpu)
            evaluate = run_onnxruntime if reference == "onnxruntime" else run_reference_evaluator
            if cpu.status == Status.PASSED:
                expected = {name: array.reshape(cpu_outputs[name].shape) for name, array in expected.items()}
            results = {}
            for precision in self.precisions:
                results[precision] = self.check_plugin(source, converted, case, expected, evaluate, precision)
                if not CaseReport(case.name, reference, cpu, results).must_pass:
                    break
            return CaseReport(case.name, reference, cpu, results)

    def convert_model(self, source, converted):
        """Returns the cause of a failure, or None."""
        with Worker(self.timeout, MEMORY_LIMIT) as worker:
            try:
                worker.call(run_converter, source, converted)
            except WorkerError as error:
                return worker.describe_failure(error)
            return None if converted.is_file() else worker.describe_failure("no output file")

    def check_cpu(self, converted, case, expected):
        with Worker(self.timeout, MEMORY_LIMIT) as worker:
            try:
                actual = worker.call(run_module, converted, None, "high", case.inputs)
            except WorkerError as error:
                return Result(Status.CPU_ERROR, worker.describe_failure(error)), None
        # MNN's converter adds dimensions of 1 to some outputs. The plug-in must then return the CPU's shape.
        mismatch = find_mismatch(squeeze_outputs(actual), squeeze_outputs(expected), "high")
        return Result(Status.CPU_WRONG, mismatch) if mismatch else Result(Status.PASSED), actual

    def check_plugin(self, source, converted, case, expected, evaluate, precision):
        worker = self.plugin_worker
        try:
            actual = worker.call(run_module, converted, self.plugin, precision, case.inputs)
        except WorkerError as error:
            return Result(Status.ERROR, worker.describe_failure(error))
        finally:
            require_device(worker.log)
        fallbacks = ", ".join(sorted(count_fallback_types(worker.log)))
        mismatch = find_mismatch(actual, expected, precision)
        if mismatch and not self.matches_rounded_inputs(source, case, actual, expected, evaluate, precision):
            worker.close()
            return Result(Status.WRONG, f"{mismatch}; fallbacks: {fallbacks}" if fallbacks else mismatch)
        return Result(Status.FALLBACK if fallbacks else Status.PASSED, fallbacks)

    def matches_rounded_inputs(self, source, case, actual, expected, evaluate, precision):
        """Whether `actual` is the reference's result for inputs rounded to the storage type, in the expected shapes."""
        if precision not in STORAGE_DTYPES:
            return False
        model = onnx.load(source)
        for tensor in model.graph.initializer:
            rounded = round_to_storage(onnx.numpy_helper.to_array(tensor), precision)
            tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, tensor.name))
        onnx.save(model, rounded_source := source.with_name("rounded.onnx"))
        inputs = {name: round_to_storage(array, precision) for name, array in case.inputs.items()}
        try:
            outputs = self.reference_worker.call(evaluate, rounded_source, inputs)
        except WorkerError:
            return False
        if any(name not in actual or actual[name].shape != np.shape(array) for name, array in expected.items()):
            return False
        return not find_mismatch(squeeze_outputs(actual), squeeze_outputs(outputs), precision)
