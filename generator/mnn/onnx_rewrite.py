"""Rewrites an ONNX model so that onnxruntime's results can be compared with those of the converted model."""

import math
import struct
from collections.abc import Collection, Iterator
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from generator.mnn.converter import ConvertedModel


def match_converted_gelu(model: ConvertedModel) -> Path:
    """Returns a copy of the source in which GELU has the tanh form wherever it has in the .mnn file, or the source.

    By default MNN's converter replaces the exact form with the tanh form, which differs from it by up to 5e-4. That is
    within the rounding error of a model with float16 weights, which is left as it is.
    """
    onnx = import_module("onnx")
    proto, converted_bytes = onnx.load(model.source), model.path.read_bytes()
    if any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in proto.graph.initializer):
        return model.source
    replacement_count = sum(_replace_gelu(graph, converted_bytes) for graph in list(_walk_graphs(proto.graph)))
    return _save_model(proto, model.directory) if replacement_count else model.source


def expose_tensors(source: Path, names: Collection[str], directory: Path) -> Path:
    """Returns a copy of `source`, in `directory`, in which each node output that is in `names` is a graph output."""
    onnx = import_module("onnx")
    proto = onnx.load(source)
    hidden_names = {name for node in proto.graph.node for name in node.output} - {v.name for v in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(hidden_names.intersection(names)))
    return _save_model(proto, directory)


def _save_model(proto: Any, directory: Path) -> Path:
    path = Path(mkdtemp(dir=directory), "model.onnx")
    # Protocol Buffers limit a file to 2 GiB. Shape inference needs the small initializers inside it.
    import_module("onnx").save(proto, path, save_as_external_data=True, location="weights", size_threshold=1 << 16)
    return path


def _walk_graphs(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _walk_graphs(attribute.g)
    yield graph


def _has_string(flatbuffer: bytes, text: str) -> bool:
    return struct.pack("<I", len(text.encode())) + text.encode() + b"\0" in flatbuffer


def _replace_gelu(graph: Any, converted_bytes: bytes) -> int:
    """An `Erf` inside a replaced GELU feeds an `Add`, and its output's name is no longer in the .mnn file."""
    helper = import_module("onnx.helper")
    addends = {name for node in graph.node if node.op_type == "Add" for name in node.input}
    replacement_count = 0
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Gelu" and not node.domain:
            del node.attribute[:]
            node.attribute.append(helper.make_attribute("approximate", "tanh"))
            replacement_count += 1
        elif node.op_type == "Erf" and node.output[0] in addends and not _has_string(converted_bytes, node.output[0]):
            argument_nodes = _create_tanh_argument(node.input[0], f"{node.output[0]}/tanh_form")
            node.op_type, node.input[0] = "Tanh", argument_nodes[-1].output[0]
            for new_node in reversed(argument_nodes):
                graph.node.insert(index, new_node)
            replacement_count += 1
    return replacement_count


def _create_tanh_argument(u: str, prefix: str) -> list[Any]:
    """With u = x / sqrt(2), the tanh form replaces erf(u) with tanh(2 / sqrt(pi) * u * (1 + 2 * 0.044715 * u^2))."""
    onnx = import_module("onnx")
    make_node = onnx.helper.make_node
    linear, cubic, square, term, factor, result = (f"{prefix}/{index}" for index in range(6))
    coefficients = {linear: 2 / math.sqrt(math.pi), cubic: 4 * 0.044715 / math.sqrt(math.pi)}
    constants = [
        make_node("Constant", [], [name], value=onnx.helper.make_tensor(name, onnx.TensorProto.FLOAT, [], [value]))
        for name, value in coefficients.items()
    ]
    return [
        *constants,
        make_node("Mul", [u, u], [square]),
        make_node("Mul", [square, cubic], [term]),
        make_node("Add", [term, linear], [factor]),
        make_node("Mul", [u, factor], [result]),
    ]
