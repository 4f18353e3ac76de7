"""Builders of the patterns that fuseReductions rewrites, and of their near misses."""

import math

from graphs.arithmetic import ACCUMULATION, ACTIVATIONS, apply_binary, apply_softmax, apply_unary
from graphs.gemm import apply_convolution
from graphs.graph import require
from graphs.movement import apply_reshape, apply_transpose
from graphs.operands import (
    convert_layout,
    draw_axis,
    draw_broadcast_shape,
    pick_dense_tensor,
    pick_operand,
    pick_packed_tensor,
)


def expose_sometimes(graph, x):
    """Makes `x` an output of the graph with a small probability, so that a fused kernel must store it."""
    x.is_output |= graph.draw_bool(0.12)
    return x


def apply_reduction(graph, x, name, axis):
    fields = {"operation": name, "dim": [axis], "keepDims": True}
    rounding = None if name == "MAXIMUM" else ACCUMULATION
    return expose_sometimes(graph, graph.add_op("Reduction", "ReductionParam", fields, [x], rounding))


def apply_layer_norm(graph, x, is_affine):
    require(x.shape[-1] > 2)
    fields = {"axis": [-1], "epsilon": 1e-2, "useRMSNorm": graph.draw_bool(0.2)}
    fields |= {name: graph.draw_floats(x.shape[-1]).tolist() for name in ("gamma", "beta") if is_affine}
    return expose_sometimes(graph, graph.add_op("LayerNorm", "LayerNorm", fields, [x], ACCUMULATION))


def apply_affine_ops(graph, x, shape):
    for name in ("MUL", "ADD"):
        x = apply_binary(graph, x, pick_operand(graph, x, shape), name) if graph.draw_bool(0.7) else x
    return apply_unary(graph, x, graph.choose(*ACTIVATIONS)) if graph.draw_bool(0.4) else x


def pick_rows(graph):
    if graph.draw_bool(0.5):
        return pick_dense_tensor(graph, (2, 3, 4))
    return graph.add_input([graph.choose(1, 2, 3, 8), graph.choose(2, 3, 8), graph.choose(8, 24, 37, 96, 264)])


def add_norm_with_neighbours(graph):
    def permute_sometimes(x):
        order = graph.random.permutation(x.rank) if graph.draw_bool(0.2) else [*range(x.rank - 2, -1, -1), x.rank - 1]
        return apply_transpose(graph, x, [*map(int, order)]) if graph.draw_bool(0.4) else x

    x = permute_sometimes(pick_rows(graph))
    for name in graph.choose((), ("ADD",), ("ADD",), ("MUL", "ADD")):
        shape = x.shape if graph.draw_bool(0.6) else draw_broadcast_shape(graph, x)
        x = expose_sometimes(graph, apply_binary(graph, x, pick_operand(graph, x, shape), name))
    y = apply_softmax(graph, x, -1) if graph.draw_bool(0.3) else apply_layer_norm(graph, x, graph.draw_bool(0.6))
    y = apply_binary(graph, y, x, "ADD") if graph.draw_bool(0.2) else y
    permute_sometimes(apply_affine_ops(graph, y, y.shape[-1:]) if graph.draw_bool(0.3) else y)


def add_decomposed_norm(graph):
    is_image = graph.draw_bool(0.25)
    x = convert_layout(graph, pick_packed_tensor(graph), "NCHW") if is_image else pick_rows(graph)
    axis = 1 if is_image else x.rank - 1

    def reduce(x, name):
        return apply_reduction(graph, x, name, axis if graph.draw_bool(0.9) else draw_axis(graph, x))

    if graph.draw_bool(0.25):  # log-softmax
        shifted = apply_binary(graph, x, reduce(x, "MAXIMUM"), "SUB")
        total = apply_binary(
            graph, reduce(apply_unary(graph, shifted, "EXP"), "SUM"), graph.create_constant(1.0), "ADD"
        )
        y = apply_binary(graph, shifted, apply_unary(graph, total, "LOG"), "SUB")
    else:
        x = expose_sometimes(graph, apply_binary(graph, x, reduce(x, "MEAN"), "SUB")) if graph.draw_bool(0.5) else x
        total = reduce(apply_unary(graph, x, "SQUARE"), graph.choose("MEAN", "SUM"))
        total = apply_binary(graph, total, graph.create_constant(0.25), "ADD")
        root, name = graph.choose(("RSQRT", "MUL"), ("SQRT", "REALDIV"))
        y = apply_binary(graph, x, apply_unary(graph, total, root), name)
        y = apply_affine_ops(graph, y, [x.shape[axis], *[1] * (x.rank - 1 - axis)])
    if is_image:
        convert_layout(graph, y, "NC4HW4")


def add_group_norm(graph):
    shape = [graph.choose(1, 2), graph.choose(6, 8, 16, 40), graph.choose(2, 5, 12), graph.choose(3, 12, 50)]
    image = pick_packed_tensor(graph) if graph.draw_bool(0.3) else graph.add_input(shape, "NC4HW4")
    x = convert_layout(graph, image, "NCHW")
    divisible = x.shape[1] if graph.draw_bool(0.85) else math.prod(x.shape[1:])
    groups = graph.choose(*(count for count in range(1, divisible + 1) if divisible % count == 0))
    rows = apply_reshape(graph, x, (x.shape[0], groups, math.prod(x.shape[1:]) // groups))
    y = apply_reshape(graph, apply_layer_norm(graph, rows, graph.draw_bool(0.1)), x.shape)
    y = apply_affine_ops(graph, y, (x.shape[1], 1, 1))
    if graph.draw_bool(0.85):
        convert_layout(graph, y, "NC4HW4")


def add_squeeze_and_excitation(graph):
    def apply_layer(x, output_count, **fields):
        common = {"inputCount": x.shape[1], "outputCount": output_count, "group": 1, "kernelY": 1, "kernelX": 1}
        return apply_convolution(graph, x, "Convolution", common | fields)

    x = pick_packed_tensor(graph)
    pooled = graph.add_op("Pooling", "Pool", {"type": "AVEPOOL", "isGlobal": True}, [x], ACCUMULATION)
    is_rectified = graph.draw_bool(0.5)
    hidden = apply_layer(pooled if graph.draw_bool(0.9) else x, graph.choose(1, 4, 8, 20), relu=is_rectified)
    hidden = expose_sometimes(graph, hidden if is_rectified else apply_unary(graph, hidden, "SILU"))
    apply_binary(graph, x, apply_unary(graph, apply_layer(hidden, x.shape[1]), "SIGMOID"), "MUL")


BUILDERS = [add_norm_with_neighbours, add_decomposed_norm, add_group_norm, add_squeeze_and_excitation]
