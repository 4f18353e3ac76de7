"""Loads ONNX's node tests, which the `onnx` package generates from seeded Python code."""

import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

# Node tests pass weights, axes and shapes as inputs. Exporters write them as initializers, which MNN converts to
# other ops. Each test with several inputs therefore has a variant in which only the first remains an input.
INITIALIZERS_SUFFIX = "+initializers"


@dataclass(frozen=True)
class NodeCase:
    name: str
    model: onnx.ModelProto
    inputs: dict
    stored_outputs: dict


def to_array(value):
    """Leaves a sequence or a missing optional value as it is."""
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | np.ndarray) else value


def name_values(value_infos, values):
    return {info.name: to_array(value) for info, value in zip(value_infos, values, strict=True)}


def create_initializer_variant(case):
    first_name, *other_names = case.inputs
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)  # earlier versions require every initializer to be an input
    del model.graph.input[1:]
    model.graph.initializer.extend(onnx.numpy_helper.from_array(case.inputs[name], name) for name in other_names)
    return NodeCase(case.name + INITIALIZERS_SUFFIX, model, {first_name: case.inputs[first_name]}, case.stored_outputs)


def load_node_cases():
    with warnings.catch_warnings(action="ignore"):  # some generators overflow on purpose
        tests = load_model_tests(kind="node")
    cases = []
    for test in sorted(tests, key=lambda test: test.name):
        ((inputs, outputs),) = test.data_sets
        graph = test.model.graph
        case = NodeCase(test.name, test.model, name_values(graph.input, inputs), name_values(graph.output, outputs))
        cases.append(case)
        if len(inputs) > 1 and all(isinstance(value, np.ndarray) for value in case.inputs.values()):
            cases.append(create_initializer_variant(case))
    return cases
