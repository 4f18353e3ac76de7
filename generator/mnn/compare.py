"""Compares a model's results on a plug-in with a reference, and finds the first op whose result differs."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import ml_dtypes
import numpy as np

from generator.mnn.converter import ConvertedModel
from generator.mnn.log_parser import TOLERANCES, parse_fallbacks
from generator.mnn.onnx_reference import create_session, run_session
from generator.mnn.onnx_rewrite import expose_tensors, match_converted_gelu
from generator.mnn.record import Command, Recording, record_run
from generator.runtime.arrays import Array, get_float_range
from generator.support.errors import UserError

ONNXRUNTIME = "onnxruntime"
MNN_CPU = "MNN's CPU backend"

# The precision modes that store floats in 16 bits.
STORAGE_DTYPES = {"low": np.dtype(np.float16), "bf16": np.dtype(ml_dtypes.bfloat16)}


@dataclass(frozen=True)
class OutputDifference:
    name: str
    shape: tuple[int, ...]
    error: float
    cpu_error: float  # of MNN's CPU backend, against the same reference


@dataclass(frozen=True)
class CommandDifference:
    name: str
    op_type: str
    shape: tuple[int, ...]
    error: float
    reference: str


@dataclass(frozen=True)
class Comparison:
    reference: str
    onnx_path: Path | None  # the file that onnxruntime ran
    outputs: list[OutputDifference]
    fallbacks: Counter[str]


def compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Returns infinity if the shapes differ, or if only one side has a NaN or an infinity."""
    if actual.shape != expected.shape:
        return float("inf")
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else float("inf")
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True) or not np.isfinite(actual[finite]).all():
        return float("inf")
    actual, expected = actual[finite].astype(np.float64), expected[finite].astype(np.float64)
    return float(np.abs(actual - expected).max(initial=0) / (np.abs(expected).max(initial=0) or 1))


def saturate_array(array: Array, precision: str) -> Array:
    """Clips finite floats to the range of the storage type of `precision`."""
    if precision not in STORAGE_DTYPES or array.dtype.kind != "f":
        return array
    _, limit = get_float_range(STORAGE_DTYPES[precision])
    return np.where(np.isfinite(array), array.astype(np.float64).clip(-limit, limit), array)


def compare_outputs(model: ConvertedModel, plugin: Path, precision: str, inputs: Mapping[str, str]) -> Comparison:
    cpu = record_run(model, None, "high", inputs, "nothing")
    if not cpu.outputs:
        raise UserError(f"{model.source}: the model has no output")
    reference, onnx_path, expected = MNN_CPU, None, cpu.outputs
    if model.source != model.path and find_spec("onnxruntime"):
        onnx_path = match_converted_gelu(model) if find_spec("onnx") else model.source
        reference = ONNXRUNTIME + ("" if onnx_path == model.source else ", with the tanh form of GELU as converted")
        expected = _run_onnxruntime(model, onnx_path, cpu)
    recording = record_run(model, plugin, precision, inputs, "nothing")
    outputs = []
    for name, actual in recording.outputs.items():
        array = _align_shape(expected[name], cpu.outputs[name])
        errors = (compute_relative_error(actual, array), compute_relative_error(cpu.outputs[name], array))
        outputs.append(OutputDifference(name, array.shape, *errors))
    return Comparison(reference, onnx_path, outputs, parse_fallbacks(recording.log))


def find_first_difference(
    model: ConvertedModel,
    plugin: Path,
    precision: str,
    inputs: Mapping[str, str],
    onnx_path: Path | None,
    tolerance: float,
) -> CommandDifference | None:
    """Compares a command with onnxruntime if it computes a tensor of the ONNX graph, and else with MNN's CPU."""
    cpu = record_run(model, None, "high", inputs, "outputs")
    recording = record_run(model, plugin, precision, inputs, "outputs")
    onnx_tensors, cpu_error = _match_onnx_tensors(model, onnx_path, cpu) if onnx_path and find_spec("onnx") else ({}, 0)
    for command, actual_file, cpu_file in _pair_commands(recording.commands, cpu.commands):
        is_onnx_tensor = cpu_file in onnx_tensors
        actual, expected = np.load(actual_file), onnx_tensors[cpu_file] if is_onnx_tensor else np.load(cpu_file)
        if actual.shape != expected.shape:  # the two backends lowered this op differently
            continue
        if command.op_type == "Raster" and expected.dtype.kind == "i" and precision in STORAGE_DTYPES:
            continue  # MNN gives the broadcast float operands of a comparison the type int32, so their bits differ
        error = compute_relative_error(saturate_array(actual, precision), saturate_array(expected, precision))
        # The CPU backend approximates some functions, so a difference as small as its own error is inconclusive.
        if error > tolerance + (0 if is_onnx_tensor else 2 * cpu_error):
            source = ONNXRUNTIME if is_onnx_tensor else MNN_CPU
            return CommandDifference(command.name, command.op_type, expected.shape, error, source)
    return None


def _align_shape(expected: Array, cpu_array: Array) -> Array:
    """MNN's converter adds dimensions of 1 to some tensors."""
    return expected.reshape(cpu_array.shape) if expected.squeeze().shape == cpu_array.squeeze().shape else expected


def _run_onnxruntime(model: ConvertedModel, path: Path, cpu: Recording) -> dict[str, Array]:
    try:
        outputs = run_session(create_session(path), cpu.inputs)
    except Exception as error:  # onnxruntime's exceptions have no other common base class
        raise UserError(
            f"{model.source}: onnxruntime cannot run this model: {error}\n"
            f"To compare with {MNN_CPU}, convert the model and give the .mnn file."
        ) from error
    return {name: np.asarray(value) for name, value in outputs.items()}


def _match_onnx_tensors(model: ConvertedModel, onnx_path: Path, cpu: Recording) -> tuple[dict[str, Array], float]:
    """Returns onnxruntime's value for each output file of `cpu` that is an ONNX tensor, and the CPU's maximum error."""
    path = expose_tensors(onnx_path, {command.name for command in cpu.commands}, model.directory)
    tensors = _run_onnxruntime(model, path, cpu)
    matches, cpu_error = {}, 0.0
    for command in cpu.commands:
        if command.name in tensors:
            cpu_array = np.load(file := command.output_files[0])
            expected = _align_shape(tensors[command.name], cpu_array)
            # The converter names an op after its output, but also reuses that name for other tensors.
            if (error := compute_relative_error(cpu_array, expected)) <= TOLERANCES["normal"]:
                matches[file], cpu_error = expected, max(cpu_error, error)
    return matches, cpu_error


def _pair_commands(actual: Collection[Command], expected: Collection[Command]) -> Iterator[tuple[Command, str, str]]:
    """Pairs the output files of the commands that both backends ran, by iteration within a loop."""
    unpaired: defaultdict[tuple[str, str], deque[Command]] = defaultdict(deque)
    for command in expected:
        unpaired[command.name, command.op_type].append(command)
    for command in actual:
        if queue := unpaired[command.name, command.op_type]:
            for files in zip(command.output_files, queue.popleft().output_files, strict=False):
                yield command, *files
