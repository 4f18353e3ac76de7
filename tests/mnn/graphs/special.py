"""Builders of ops that count, index, quantise, or generate a tensor from scalars."""

import numpy as np
from graphs.arithmetic import ACCUMULATION, SINGLE_ROUNDING
from graphs.graph import Rounding, require
from graphs.operands import draw_shape, pick_dense_tensor, pick_packed_tensor


def add_one_hot(graph):
    x = pick_dense_tensor(graph, (1, 2, 3), "i")
    depth = graph.draw_integer(1, 12)
    x = graph.add_op("BinaryOp", "BinaryOp", {"opType": "MOD"}, [x, graph.create_constant(depth)])
    fields = {"axis": graph.draw_integer(-1, x.rank)}
    graph.add_op("OneHot", "OneHotParam", fields, [x, *map(graph.create_constant, (depth, 1.5, -0.25))])


def add_band_part(graph):
    x = pick_dense_tensor(graph, (2, 3, 4))
    graph.add_op("MatrixBandPart", None, {}, [x, *(graph.create_constant(graph.draw_integer(-1, 4)) for _ in "ab")])


def add_unravel_index(graph):
    shape = draw_shape(graph, graph.draw_integer(1, 4))
    indices = graph.create_fixed_input(graph.random.integers(0, np.prod(shape), graph.choose(1, 9, 300)))
    graph.add_op("UnravelIndex", None, {}, [indices, graph.create_constant(shape)])


def add_histogram(graph):
    x = pick_dense_tensor(graph)
    # From its second run on, the CPU treats a channel of -1 as 0.
    channel = graph.draw_integer(0, x.shape[-1] - 1) if x.shape[-1] > 1 else -1
    fields = {"outMaxVal": graph.choose(2, 8, 32), "softmaxThreshold": -2, "topK": 2, "axis": channel}
    graph.add_op("Histogram", "ArgMax", fields, [x], SINGLE_ROUNDING, discontinuous_inputs=[x])


def add_where(graph):
    """Its shape follows from its input's values, so those are the same in every run."""
    shape = draw_shape(graph, graph.draw_integer(1, 3))
    mask = graph.random.integers(0, 2, shape)
    require(mask.any() and max(shape) <= 256)
    graph.add_op("Where", "Extra", {"engine": "Tensorflow"}, [graph.create_fixed_input(mask)])


def add_linspace(graph):
    ends = [graph.add_input([1]) for _ in "ab"]
    count = graph.choose(2, 7, 64, 300)
    graph.add_op(
        "LinSpace", None, {}, [*ends, graph.create_constant([count])], Rounding(6e-8 * count)
    )  # the CPU accumulates the step


def add_random_uniform(graph):
    shape = graph.create_fixed_input(draw_shape(graph, graph.draw_integer(1, 4)))
    graph.add_op("RandomUniform", "RandomUniform", {"low": -1.0, "high": 2.0}, [shape], ACCUMULATION)


def add_quantisation(graph):
    x = pick_packed_tensor(graph)
    # In a batch, the CPU gives some channels the scales of others.
    scales = graph.random.choice([4.0, 16.0, 64.0], graph.choose(1, x.shape[1]) if x.shape[0] == 1 else 1)
    quantise_fields, dequantise_fields = ({"tensorScale": values.tolist()} for values in (scales, 1 / scales))
    prologue = "FloatToInt8", "QuantizedFloatParam", quantise_fields
    graph.add_op(
        "Int8ToFloat", "QuantizedFloatParam", dequantise_fields, [x], discontinuous_inputs=[x], prologue=prologue
    )


def add_special_op(graph):
    graph.choose(
        add_one_hot,
        add_band_part,
        add_unravel_index,
        add_histogram,
        add_where,
        add_linspace,
        add_random_uniform,
        add_quantisation,
    )(graph)


BUILDERS = [add_special_op] * 3
