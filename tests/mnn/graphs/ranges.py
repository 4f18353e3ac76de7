"""Builders of the paths that stay in fp32 in a 16-bit precision mode. Their intermediates get no rounding allowance."""

import os

from graphs.arithmetic import apply_binary
from graphs.graph import Rounding, require
from graphs.operands import draw_axis, pick_dense_tensor

# An angle of up to 1,000 has a few fp32 rounding errors of 3e-5 each.
ANGLE_ROUNDING = Rounding(absolute=1e-4)


def make_path_builder(graph):
    """Returns a function that adds one op of a path. In a near miss, its result may be read, and so rounded."""
    is_near_miss = graph.draw_bool(0.25)

    def add_path_op(op_type, table, fields, *inputs):
        rounding = Rounding(1e-6) if is_near_miss else None
        output = graph.add_op(op_type, table, fields, list(inputs), rounding)
        if not is_near_miss:
            graph.tensors.remove(output)
        return output

    return add_path_op


def add_rotary_angles(graph):
    add_path_op = make_path_builder(graph)
    length, frequency_count = graph.choose(1, 5, 16), graph.choose(1, 8, 21, 40)
    positions = graph.create_fixed_input(graph.random.integers(0, 1000, (1, length)))
    frequencies = graph.create_constant(graph.random.uniform(0.1, 1, (frequency_count, 1)))
    steps = add_path_op("Cast", "CastParam", {"srcT": "DT_INT32", "dstT": "DT_FLOAT"}, positions)
    product = graph.choose(("MatMul", "MatMul", {}), ("BinaryOp", "BinaryOp", {"opType": "MUL"}))
    angles = add_path_op(*product, frequencies, steps)
    if graph.draw_bool(0.5):
        angles = add_path_op("Concat", "Axis", {"axis": graph.choose(0, 1)}, angles, angles)
    for name in graph.choose(["SIN"], ["COS"], ["SIN", "COS"]):
        graph.add_op("UnaryOp", "UnaryOp", {"opType": name}, [angles], ANGLE_ROUNDING)


def add_tiny_norm(graph):
    """The squares and the epsilon underflow fp16."""
    x = pick_dense_tensor(graph)
    x = apply_binary(graph, x, graph.create_constant(2.0**-12), "MUL")
    squares = graph.add_op("UnaryOp", "UnaryOp", {"opType": "SQUARE"}, [x])
    fields = {"operation": "SUM", "dim": [draw_axis(graph, x)], "keepDims": True}
    total = graph.add_op("Reduction", "ReductionParam", fields, [squares])
    variance = graph.add_op("BinaryOp", "BinaryOp", {"opType": "ADD"}, [total, graph.create_constant(1e-9)])
    root = graph.add_op("UnaryOp", "UnaryOp", {"opType": "SQRT"}, [variance])
    graph.tensors = [tensor for tensor in graph.tensors if tensor not in (squares, total, variance, root)]
    graph.add_op("BinaryOp", "BinaryOp", {"opType": "REALDIV"}, [x, root], Rounding(1e-6))


def add_promoted_path(graph):
    require("MNN_OPGEN_CPU_OPS" not in os.environ)  # a path ends at an op on the CPU
    graph.choose(add_rotary_angles, add_tiny_norm)(graph)


BUILDERS = [add_promoted_path]
