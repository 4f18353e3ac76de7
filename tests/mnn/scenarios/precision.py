"""The range of the 16-bit precision modes, and tensors that pass between modes."""

from pathlib import Path

import ml_dtypes
import numpy as np
from json_model import JsonModel
from MNN import expr
from mnn_api import create_manager, run_module, to_array, to_variable
from numpy.testing import assert_array_equal

from scenarios.common import (
    STORAGE_TYPES,
    TOLERANCES,
    ModuleModel,
    random,
)

FLOAT32_LOWEST = np.finfo(np.float32).min


def chain_precisions(forward_type):
    """One consumer takes inputs of every producer in turn, with no resize between them."""
    model = ModuleModel("scale (float[3, 40] x, float[3, 40] bias) => (float[3, 40] y) { y = Add (x, bias) }")
    x = np.float32(random.integers(-30, 30, (3, 40)))  # exact in every storage type
    modules = {precision: model.load(forward_type, precision) for precision in STORAGE_TYPES}
    for precision in STORAGE_TYPES:
        consumer = model.load(forward_type, precision)
        for index, producer in enumerate([*modules.values()] * 2):
            (intermediate,) = producer.forward([to_variable(x), to_variable(np.full_like(x, index))])
            assert_array_equal(to_array(consumer.forward([to_variable(x), intermediate])[0]), 2 * x + index)

    expr.set_global_executor_config(forward_type, 1, 1)
    (half,) = modules["low"].forward([to_variable(x), to_variable(x)])
    assert_array_equal(to_array(half / expr.const([3.0], [])), 2 * x / np.float32(3))


def upload_extreme_values(forward_type):
    model = ModuleModel("negate (float[8] x) => (float[8] y) { y = Neg (x) }")
    x = np.float32([FLOAT32_LOWEST, -FLOAT32_LOWEST, -np.inf, np.inf, np.nan, 3, 0, -1e-42])
    for precision, dtype in STORAGE_TYPES.items():
        limit, smallest = float(ml_dtypes.finfo(dtype).max), float(ml_dtypes.finfo(dtype).smallest_subnormal)
        (actual,) = run_module(model.load(forward_type, precision), x)
        assert_array_equal(actual, [limit, -limit, np.inf, -np.inf, np.nan, -3, 0, max(smallest, -x[-1])])


WIDE_RANGE_GRAPHS = {
    "log_sum_exp": "y = ReduceLogSumExp <axes = [1]> (x)",
    "softplus": "y = Softplus (x)",
    "log_softmax": "probabilities = Softmax (x)\n y = Log (probabilities)",
    "rms_norm": """scaled = Mul (x, gain)
        squares = Pow (scaled, two)
        mean = ReduceMean <axes = [1]> (squares)
        variance = Add (mean, epsilon)
        root = Sqrt (variance)
        y = Div (scaled, root)""",
    "tiny_norm": """scaled = Div (x, gain)
        tiny = Div (scaled, gain)
        norm = ReduceL2 <axes = [1], keepdims = 1> (tiny)
        y = Div (tiny, norm)""",
    "clamped_norm": """zeros = Sub (x, x)
        norm = ReduceL2 <axes = [1], keepdims = 1> (zeros)
        divisor = Clip (norm, tiny_epsilon)
        unit = Div (zeros, divisor)
        y = Add (unit, x)""",
    "large_norm": """scaled = Mul (x, large_gain)
        norm = ReduceL2 <axes = [1], keepdims = 1> (scaled)
        y = Div (scaled, norm)""",
    "reciprocal_root": """zeros = Sub (x, x)
        total = ReduceSumSquare <axes = [1], keepdims = 1> (zeros)
        variance = Add (total, tiny_epsilon)
        root = Sqrt (variance)
        factor = Reciprocal (root)
        unit = Mul (zeros, factor)
        y = Add (unit, x)""",
    "decomposed_softmax": """powers = Exp (x)
        total = ReduceSum (powers)
        y = Div (powers, total)""",
    "shared_intermediate": """squares = Mul (x, x)
        roots = Sqrt (squares)
        activated = Tanh (squares)
        y = Add (roots, activated)""",
}


def keep_wide_range(forward_type, name):
    """The inputs and outputs fit fp16, but not every intermediate does."""
    text = f"{name} (float[rows, 9] x) => (float[rows, ?] y) {{ {WIDE_RANGE_GRAPHS[name]} }}"
    constants = {"gain": 512, "large_gain": 2048, "two": 2, "epsilon": 1e-6, "tiny_epsilon": 1e-12}
    model = ModuleModel(text, **{key: np.float32(value) for key, value in constants.items()})
    for precision in TOLERANCES:
        module = model.load(forward_type, precision)
        for row_count in (3, 3, 1, 70):
            model.check(module, precision, np.float32(random.integers(-30, 30, (row_count, 9))))


POSITION_GRAPHS = {
    "product": "column = Transpose <perm = [0, 2, 1]> (steps)\n angles = Mul (column, row_frequencies)",
    "outer_product": """products = MatMul (column_frequencies, steps)
        transposed = Transpose <perm = [0, 2, 1]> (products)
        angles = Concat <axis = 2> (transposed, transposed)""",
    "folded_frequencies": """shape = Shape (positions)
        batch_size = Gather (shape, zero)
        scale = Cast <to = 1> (batch_size)
        frequencies = Div (column_frequencies, scale)
        angles = Mul (frequencies, steps)""",
    "linear_layer": "column = Transpose <perm = [0, 2, 1]> (steps)\n angles = MatMul (column, row_frequencies)",
}


def keep_positions_exact(forward_type, name):
    """Neither the positions, the frequencies nor the angles are exact in 16 bits."""
    frequencies = np.float32(10000 ** -np.linspace(0.01, 1, 40))
    model = ModuleModel(
        f"""{name} (int32[batch, 1, length] positions) => (float[batch, ?, ?] y) {{
            steps = Cast <to = 1> (positions)
            {POSITION_GRAPHS[name]}
            sines = Sin (angles)
            cosines = Cos (angles)
            y = Add (sines, cosines)
        }}""",
        row_frequencies=frequencies.reshape(1, -1),
        column_frequencies=frequencies.reshape(1, -1, 1),
        zero=np.int64(0),
    )
    for precision in ("normal", "low", "bf16"):
        module = model.load(forward_type, precision)
        for batch_size, length in ((1, 5), (1, 5), (3, 1), (2, 7), (1, 5)):
            model.check(module, precision, np.int32(random.integers(2049, 9000, (batch_size, 1, length))))


def keep_wide_range_across_modules(forward_type):
    """With axes as an input, MNN runs the exponential, the sum and the logarithm as three submodules."""
    model = ModuleModel(
        """log_sum_exp (float[3, 9] x, int32[1] axes) => (float[3, 1] y) {
            powers = Exp (x)
            wide_axes = Cast <to = 7> (axes)
            total = ReduceSum <keepdims = 1> (powers, wide_axes)
            y = Log (total)
        }"""
    )
    module = model.load(forward_type, "low")
    for _ in range(2):
        model.check(module, "low", np.float32(random.integers(0, 60, (3, 9))), np.int32([1]))

    # One consumer takes a promoted input and a 16-bit one in turn, with no resize between them.
    square, negate, root = (
        ModuleModel(f"{name} (float[40] x) => (float[40] y) {{ y = {node} }}").load(forward_type, "low")
        for name, node in (("square", "Mul (x, x)"), ("negate", "Neg (x)"), ("root", "Sqrt (x)"))
    )
    x = np.float32(random.integers(1, 40, 40))
    for producer, values, expected in [(square, 64 * x, 64 * x), (negate, -x * x, x)] * 2:
        assert_array_equal(to_array(root.forward(producer.forward([to_variable(values)]))[0]), expected)


def convolve_promoted_input(forward_type):
    """The weights are stored in 16 bits, although the input is not."""
    shape, weights = [1, 8, 3, 3], np.float32(random.integers(-3, 4, (8, 8, 1, 1)))
    x, model = np.float32(random.integers(-4, 5, shape)), JsonModel()
    source, common = model.add_input(x, "NC4HW4"), {"inputCount": 8, "outputCount": 8}
    square = model.add_op("UnaryOp", "UnaryOp", {"opType": "SQUARE"}, [source])
    fields = {"common": common, "weight": weights.ravel().tolist(), "bias": [0] * 8}
    convolved = model.add_op("Convolution", "Convolution2D", fields, [source])
    producer, consumer = (
        model.load([source], outputs, create_manager(forward_type, "low"), Path()) for outputs in (square, convolved)
    )
    (output,) = consumer.forward(producer.forward([to_variable(x, "NC4HW4")]))
    assert_array_equal(to_array(output), np.einsum("nchw,oc->nohw", x * x, weights[..., 0, 0]))
