"""Runs an ONNX model on onnxruntime, as the reference for MNN's results."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from generator.runtime.arrays import Array


def create_session(model: Path) -> Any:
    """A single-threaded CPU session that runs the graph as written, with no fused or approximated op."""
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, and need no log line
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def run_session(session: Any, inputs: Mapping[str, Array]) -> dict[str, Any]:
    """Casts `inputs` to the model's element types, which MNN narrows, and returns the outputs by name."""
    feed = {}
    for spec in session.get_inputs():
        type_name = spec.type.removeprefix("tensor(").removesuffix(")")
        feed[spec.name] = inputs[spec.name].astype("float32" if type_name == "float" else type_name)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))
