"""Builders of connected groups of elementwise ops, with copies between them and GEMMs at their ends."""

from graphs.arithmetic import ACCUMULATION, ACTIVATIONS, add_relu, apply_binary, apply_unary, pick_broadcast_operand
from graphs.gemm import add_convolution, add_matmul, apply_convolution
from graphs.movement import add_layout_conversion, add_slice, add_transpose, apply_transpose
from graphs.operands import convert_layout, pick_dense_tensor, pick_operand, pick_packed_tensor, pick_tensor


def apply_scale(graph, x):
    scale, bias = (graph.draw_floats(x.shape[1]).tolist() for _ in "ab")
    fields = {"channels": x.shape[1], "scaleData": scale, "biasData": bias}
    return graph.add_op("Scale", "Scale", fields, [x], ACCUMULATION)


def apply_decomposed_prelu(graph, x):
    """With a threshold of 0 and a factor of 1, this is how MNN's converter writes PRelu."""
    x = convert_layout(graph, x, "NCHW") if x.layout == "NC4HW4" else x
    is_negative = apply_binary(graph, x, graph.create_constant(graph.choose(0.0, 0.0, 0.5)), "LESS")
    factors = pick_broadcast_operand(graph, x), graph.create_constant(graph.choose(1.0, 1.0, 2.0))
    return apply_binary(graph, x, graph.add_op("Select", None, {}, [is_negative, *factors]), "MUL")


def apply_group(graph, x, allows_copies):
    """Each op reads the last result, and perhaps an earlier one, which takes a temporary."""
    results = [x]
    for _ in range(graph.draw_integer(2, 7)):
        x = results[-1]
        earlier = [each for each in results if (each.shape, each.layout) == (x.shape, x.layout)]
        other = graph.choose(*earlier) if graph.draw_bool(0.5) else pick_broadcast_operand(graph, x)
        pair = [x, other][:: graph.choose(1, -1)]
        builders = [
            lambda x=x: apply_unary(graph, x, graph.choose(*ACTIVATIONS, "ABS", "SIN")),
            lambda x=x: add_relu(graph, x),
            *[lambda pair=pair: apply_binary(graph, *pair, graph.choose("ADD", "SUB", "MUL", "MAXIMUM"))] * 4,
            *[lambda x=x: apply_scale(graph, x)] * (x.layout == "NC4HW4" and x.rank == 4),
            *[lambda x=x: graph.choose(add_transpose, add_slice, add_layout_conversion)(graph, x)] * allows_copies * 2,
        ]
        results.append(graph.choose(*builders)())
    return results[-1]


def add_group(graph):
    x = apply_group(graph, pick_tensor(graph), allows_copies=True)
    if graph.draw_bool(0.3):
        apply_decomposed_prelu(graph, x)


def add_group_between_transposes(graph):
    x = pick_dense_tensor(graph, (2, 3, 4))
    order = graph.random.permutation(x.rank)
    y = apply_transpose(graph, x, order.tolist())
    other = apply_transpose(graph, pick_operand(graph, x), order.tolist())
    y = apply_binary(graph, apply_group(graph, y, allows_copies=False), other, "ADD")
    apply_transpose(graph, y, order.argsort().tolist())


def add_epilogue_program(graph):
    apply_group(graph, graph.choose(add_convolution, add_convolution, add_matmul)(graph), graph.draw_bool(0.3))


def add_prologue(graph):
    x = pick_packed_tensor(graph)
    if graph.draw_bool(0.5):
        x = apply_scale(graph, x)
    for name in ("MUL", "ADD"):
        shape = graph.choose((1, x.shape[1], 1, 1), (*x.shape[:2], 1, 1), ())
        x = apply_binary(graph, x, pick_operand(graph, x, shape), name) if graph.draw_bool(0.35) else x
    x = add_relu(graph, x) if graph.draw_bool(0.6) else x
    common = {"inputCount": x.shape[1], "outputCount": graph.choose(3, 8, 20), "group": 1, "kernelY": 1, "kernelX": 1}
    y = apply_convolution(graph, x, "Convolution", common | graph.choose({}, {}, {"relu": True}, {"padX": 1}))
    if graph.draw_bool(0.4):
        apply_group(graph, y, allows_copies=False)


BUILDERS = [
    add_group,
    add_group,
    add_group_between_transposes,
    add_epilogue_program,
    add_epilogue_program,
    add_prologue,
]
