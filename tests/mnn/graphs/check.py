"""Builds the graph of a seed, runs it on a backend, and validates the outputs against MNN's CPU backend.

No fixed tolerance suits a random graph, which may amplify one rounding error a thousandfold or carry it across a
discontinuity. So the CPU runs the graph op by op, and

- continues from the backend's own value wherever a tensor is an output. Each input in which an op is discontinuous (a
  floor, a comparison, an index) is made an output, so both sides start from the same bits and must agree exactly;
- runs again with each op's result perturbed by a few rounding errors of random sign. The error of an element may not
  exceed the largest deviation that it has in those runs.
"""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
from graphs.graph import Graph, UnsuitableOperandsError
from mnn_api import create_manager, get_layout, to_array, to_variable

from generator.mnn.compare import compute_relative_error
from generator.mnn.log_parser import PRECISIONS

_MODULE_NAMES = sorted({file.stem for file in Path(__file__).parent.glob("*.py")} - {"check", "worker"})
BUILDERS = [each for name in _MODULE_NAMES for each in getattr(import_module(f"graphs.{name}"), "BUILDERS", [])]

# The largest error of storing a result: relative, and absolute among the subnormals.
# fp32 gets four units in the last place, as the maths library does.
STORAGE_ERRORS = {"high": (2**-22, 1e-37), "normal": (2**-22, 1e-37), "low": (2**-11, 2**-25), "bf16": (2**-8, 1e-37)}
TF32_ERROR, FP32_ERROR = 2**-11, 2**-23

# A perturbed run moves each value by this multiple of the largest rounding error, about 7 standard deviations of a
# real one. So a sum of many real errors is almost certainly within the largest deviation of 64 runs.
PERTURBATION_SCALE = 3
PERTURBED_RUN_COUNT = 64


def select_precision(seed):
    return list(PRECISIONS)[seed % len(PRECISIONS)]


def build_graph(seed, directory):
    graph = Graph(seed, select_precision(seed), directory)
    node_count = graph.draw_integer(4, 24)
    while len(graph.nodes) < node_count:
        with suppress(UnsuitableOperandsError):
            graph.choose(*BUILDERS)(graph)
    for tensor in graph.tensors:
        tensor.is_output |= graph.draw_bool(0.04)
    return graph


def run_graph(graph, module, arrays):
    variables = [to_variable(array, tensor.layout) for array, tensor in zip(arrays, graph.inputs, strict=True)]
    return [(to_array(output), get_layout(output)) for output in module.forward(variables)]


def are_bitwise_equal(first, second):
    return all(a.tobytes() == b.tobytes() for (a, _), (b, _) in zip(first, second, strict=True))


def run_three_times(graph, module):
    """Returns the outputs for the graph's own inputs, which the capturing run computes, or else an error message.

    The runs before and after it have other inputs. One is launched and one replayed, and they must be bitwise equal.
    """
    own_inputs = [tensor.value for tensor in graph.inputs]
    other_inputs = [
        graph.draw_floats(tensor.shape) if tensor.source == "input" else tensor.value for tensor in graph.inputs
    ]
    first, results, last = (run_graph(graph, module, arrays) for arrays in (other_inputs, own_inputs, other_inputs))
    if not first or not results or not last:
        return "a run failed"
    for tensor, (array, layout) in zip(graph.outputs, results, strict=True):
        if (array.shape, array.dtype, layout) != (tensor.shape, tensor.value.dtype, tensor.layout):
            return f"an output of {tensor.source.type} is {array.dtype} {list(array.shape)} in {layout}"
    if not are_bitwise_equal(first, last):
        return "two runs with the same inputs differ"
    return {tensor: array for tensor, (array, _) in zip(graph.outputs, results, strict=True)}


def evaluate_on_cpu(graph, actual, requested, draw_signs=None):
    """Returns the CPU's values of the `requested` outputs, perturbed in the directions of `draw_signs(shape)`."""
    storage_error, subnormal_error = STORAGE_ERRORS[graph.precision]
    computed = {}

    def perturb(array, relative_error, absolute_error=0):
        if array.dtype.kind != "f":
            return array
        signs = draw_signs(array.shape)
        return np.asarray(
            array + PERTURBATION_SCALE * signs * (relative_error * np.abs(array) + absolute_error), np.float32
        )

    def get_input_value(tensor):
        if tensor in actual:
            return actual[tensor]
        return tensor.value if isinstance(tensor.source, str) else compute_value(tensor)

    def compute_value(tensor):
        if tensor not in computed:
            node = tensor.source
            arrays, rounding = (
                [get_input_value(operand) for operand in node.runtime_inputs],
                draw_signs and node.rounding,
            )
            if rounding:
                input_error = max(
                    TF32_ERROR if rounding.allows_tf32 and graph.precision == "normal" else 0,
                    FP32_ERROR if rounding.accumulation > 0 else 0,
                    storage_error * rounding.stages,
                )
                arrays = [perturb(array, input_error) for array in arrays] if input_error else arrays
            results, _ = node.run_on_cpu(arrays)
            if rounding:
                largest = max(np.abs(array).max() for array in (*arrays, *results) if array.dtype.kind == "f")
                stage_error = storage_error * rounding.stages * max(np.abs(array).max() for array in results)
                absolute_error = subnormal_error + stage_error + rounding.absolute + rounding.accumulation * largest
                results = [perturb(array, storage_error, absolute_error) for array in results]
            computed.update(zip(node.outputs, results, strict=True))
        return computed[tensor]

    return {tensor: compute_value(tensor) for tensor in requested}


def find_first_mismatch(graph, actual, expected):
    """Returns the first output whose error rounding does not explain, with a description, or None."""
    errors = {tensor: np.abs(actual[tensor].astype(float) - expected[tensor]) for tensor in actual}
    bounds = {tensor: np.zeros(tensor.shape) for tensor in actual}
    random = np.random.default_rng(0)
    # Equal values round alike, so every fourth run moves a whole array in one direction.
    sign_generators = [lambda shape: random.integers(0, 2, shape) * 2 - 1] * 3 + [lambda _: random.choice([-1, 1])]
    for run_index in range(PERTURBED_RUN_COUNT + 1):
        unexplained = [tensor for tensor in actual if not (errors[tensor] <= bounds[tensor]).all()]
        if not unexplained:
            return None
        if run_index < PERTURBED_RUN_COUNT:
            draw_signs = sign_generators[run_index % len(sign_generators)]
            for tensor, array in evaluate_on_cpu(graph, actual, unexplained, draw_signs).items():
                bounds[tensor] = np.fmax(bounds[tensor], np.abs(array.astype(float) - expected[tensor]))
    tensor = unexplained[0]
    is_mismatch = ~(errors[tensor] <= bounds[tensor])
    index = np.unravel_index(np.where(is_mismatch, errors[tensor] - bounds[tensor], -1).argmax(), tensor.shape)
    return tensor, (
        f"{is_mismatch.sum()} of {is_mismatch.size} elements differ; element {list(map(int, index))} is "
        f"{actual[tensor][index]:.8g}, expected {expected[tensor][index]:.8g}, "
        f"and rounding explains {bounds[tensor][index]:.2g}"
    )


def check_graph(graph, forward_type, precision):
    """Returns a description of the first mismatch or None, the tensors' names, and each float output's error."""
    module, names = graph.load(create_manager(forward_type, precision))
    actual = run_three_times(graph, module)
    if isinstance(actual, str):
        return actual, names, []
    expected = evaluate_on_cpu(graph, actual, actual)
    mismatch = find_first_mismatch(graph, actual, expected)
    errors = [compute_relative_error(actual[tensor], expected[tensor]) for tensor in actual if tensor.is_float]
    return mismatch and f"{names[mismatch[0]]} of {mismatch[0].source.type}: {mismatch[1]}", names, errors
