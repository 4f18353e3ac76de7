"""Builders of ops that compute element by element, or along an axis."""

import math

import numpy as np
from graphs.graph import Rounding, require
from graphs.operands import (
    draw_axis,
    draw_broadcast_shape,
    pick_dense_tensor,
    pick_operand,
    pick_packed_tensor,
    pick_tensor,
)

SINGLE_ROUNDING = Rounding()
ACCUMULATION = Rounding(1e-6)
# The CPU's GELU gives 0 or x beyond about 3.7, which is up to 2e-4 from the exact value.
TRUNCATED_GELU = Rounding(1e-6, absolute=1e-4)
# Its other functions are within 4e-7 of the exact value. That error is absolute, so it does not shrink with the result.
APPROXIMATED = Rounding(1e-6, absolute=2e-7)

EXACT_UNARY = ["ABS", "NEG"]
DISCONTINUOUS_UNARY = ["FLOOR", "CEIL", "ROUND", "SIGN"]
ACTIVATIONS = ["TANH", "SIGMOID", "SILU", "HARDSWISH", "GELU", "GELU_STANDARD"]
UNRESTRICTED_UNARY = ["SQUARE", "EXP", "EXPM1", "SIN", "COS", "ATAN", "SINH", "COSH", "ASINH", "ERF", "ERFC", "BNLL"]
DOMAIN_ABOVE_ONE = ["SQRT", "RSQRT", "RECIPROCAL", "LOG", "LOG1P", "ACOSH"]
DOMAIN_WITHIN_ONE = ["TAN", "ASIN", "ACOS", "ATANH", "ERFINV"]

COMPARISONS = {"GREATER": np.greater, "GREATER_EQUAL": np.greater_equal, "LESS": np.less, "LESS_EQUAL": np.less_equal}
COMPARISONS |= {"EQUAL": np.equal, "NOTEQUAL": np.not_equal}
INTEGER_BINARY = ["ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM", "SquaredDifference", "LOGICALOR", "LOGICALXOR"]
INTEGER_BINARY += ["BITWISE_AND", "BITWISE_OR", "BITWISE_XOR", *COMPARISONS]


def apply_unary(graph, x, name):
    is_exact = name in EXACT_UNARY + DISCONTINUOUS_UNARY or not x.is_float
    rounding = None if is_exact else TRUNCATED_GELU if name == "GELU" else APPROXIMATED
    discontinuous_inputs = [x] if name in DISCONTINUOUS_UNARY else []
    return graph.add_op(
        "UnaryOp", "UnaryOp", {"opType": name}, [x], rounding, discontinuous_inputs=discontinuous_inputs
    )


def apply_binary(graph, a, b, name, activation=0):
    is_discontinuous = name in (*COMPARISONS, "FLOORDIV", "FLOORMOD", "MOD", "ATAN2")
    is_exact = name in (*COMPARISONS, "MINIMUM", "MAXIMUM") or not a.is_float
    rounding = None if is_exact else {"MUL_SILU": APPROXIMATED, "POW": ACCUMULATION}.get(name, SINGLE_ROUNDING)
    fields = {"opType": name, "activationType": activation}

    def compare_as_floats(inputs, results):
        return [COMPARISONS[name](*inputs).astype(np.int32).reshape(results[0].shape)]

    # docs/ops.md lists these bugs of the CPU backend.
    require(name != "MUL_SILU" or a.shape == b.shape)
    cpu_compares_integers = (
        name in COMPARISONS
        and a.is_float
        and (name == "LESS" or 1 < a.value.size < np.broadcast(a.value, b.value).size)
    )
    correct_reference = compare_as_floats if cpu_compares_integers else None
    return graph.add_op(
        "BinaryOp",
        "BinaryOp",
        fields,
        [a, b],
        rounding,
        discontinuous_inputs=[a, b] if is_discontinuous else [],
        correct_reference=correct_reference,
    )


def apply_clamp(graph, x, low, high):
    return graph.add_op("ReLU6", "Relu6", {"minValue": low, "maxValue": high}, [x])


def shift_above_one(graph, x):
    return apply_binary(graph, apply_unary(graph, x, "ABS"), graph.create_constant(1.25), "ADD")


def add_unary(graph):
    x = pick_tensor(graph)
    name = graph.choose(
        *EXACT_UNARY, *DISCONTINUOUS_UNARY, *ACTIVATIONS, *UNRESTRICTED_UNARY, *DOMAIN_ABOVE_ONE, *DOMAIN_WITHIN_ONE
    )
    if name in DOMAIN_ABOVE_ONE:
        x = shift_above_one(graph, x)
    elif name in DOMAIN_WITHIN_ONE:
        x = apply_clamp(graph, x, -0.875, 0.875)
    apply_unary(graph, x, name)


def add_relu(graph, x=None):
    x = x or pick_tensor(graph)
    if graph.draw_bool(0.4):
        return apply_clamp(graph, x, *graph.choose((0.0, 6.0), (-0.5, 0.75), (0.25, 1.0)))
    slope = graph.choose(0.0, 0.0, 0.0, 0.375)
    return graph.add_op("ReLU", "Relu", {"slope": slope}, [x], SINGLE_ROUNDING if slope else None)


def pick_broadcast_operand(graph, x):
    return pick_operand(graph, x, graph.choose(x.shape, draw_broadcast_shape(graph, x)))


def pick_operand_pair(graph, x):
    """Either may be broadcast, or both."""
    pair = [pick_broadcast_operand(graph, x) if graph.draw_bool(0.15) else x, pick_broadcast_operand(graph, x)]
    return pair[:: graph.choose(1, -1)]


def add_binary(graph):
    x = pick_tensor(graph)
    name = graph.choose(*["ADD", "MUL", "SUB"] * 3, "MINIMUM", "MAXIMUM", "SquaredDifference", "MUL_SILU", "ATAN2")
    apply_binary(graph, *pick_operand_pair(graph, x), name, int(name in ("ADD", "MUL", "SUB") and graph.draw_bool(0.2)))


def add_division(graph):
    x, name = pick_tensor(graph, kinds="fi"), graph.choose("REALDIV", "POW", "FLOORDIV", "FLOORMOD", "MOD")
    if x.is_float and name == "POW":
        apply_binary(graph, shift_above_one(graph, x), graph.create_constant(graph.choose(-1.5, 0.5, 2.0)), name)
    elif x.is_float and name == "REALDIV":
        apply_binary(graph, x, shift_above_one(graph, pick_broadcast_operand(graph, x)), name)
    else:  # the CPU rounds the quotient before it takes the floor, which is exact for a power of two
        divisors = (0.5, -2.0, 0.25) if x.is_float else (2,) if name == "POW" else (3, -4, 7)
        apply_binary(graph, x, graph.create_constant(graph.choose(*divisors)), name)


def add_integer_op(graph):
    x = pick_tensor(graph, kinds="i")
    if graph.draw_bool(0.2):
        apply_unary(graph, x, graph.choose("ABS", "NEG", "SQUARE", "SIGN"))
    elif graph.draw_bool(0.2):
        apply_binary(graph, x, graph.create_constant(graph.draw_integer(0, 4)), graph.choose("LEFTSHIFT", "RIGHTSHIFT"))
    else:
        apply_binary(graph, x, pick_broadcast_operand(graph, x), graph.choose(*INTEGER_BINARY))


def add_select(graph):
    x = pick_tensor(graph, kinds="fi")
    condition = apply_binary(graph, *pick_operand_pair(graph, x), graph.choose(*COMPARISONS))
    inputs = [condition, pick_broadcast_operand(graph, x), pick_operand(graph, x)]

    def broadcast_along_channels(arrays, results):  # where the CPU reads the padding instead
        return [np.where(*arrays).reshape(results[0].shape)]

    reads_padding = x.layout == "NC4HW4" and any(tensor.shape[1] != x.shape[1] for tensor in inputs)
    graph.add_op("Select", None, {}, inputs, correct_reference=broadcast_along_channels if reads_padding else None)


def add_cast(graph):
    x = pick_tensor(graph, kinds="fi")
    target = graph.choose("DT_FLOAT", "DT_INT32")
    discontinuous_inputs = [x] if target == "DT_INT32" else []
    rounding = SINGLE_ROUNDING if target == "DT_FLOAT" and not x.is_float else None
    graph.add_op("Cast", "CastParam", {"dstT": target}, [x], rounding, discontinuous_inputs=discontinuous_inputs)


def add_eltwise(graph):
    x = pick_tensor(graph)
    terms = [x, *(pick_operand(graph, x) for _ in range(graph.draw_integer(1, 3)))]
    graph.add_op(
        "Eltwise", "Eltwise", {"type": graph.choose("SUM", "SUM", "PROD", "SUB", "MAXIMUM")}, terms, ACCUMULATION
    )


def add_per_channel_op(graph):
    x = pick_packed_tensor(graph, (2, 3, 4))
    scale, bias = (graph.draw_floats(x.shape[1]).tolist() for _ in "ab")
    if graph.draw_bool(0.5):
        graph.add_op(
            "Scale", "Scale", {"channels": len(scale), "scaleData": scale, "biasData": bias}, [x], ACCUMULATION
        )
    else:
        graph.add_op("PReLU", "PRelu", {"slopeCount": len(scale), "slope": scale}, [x], SINGLE_ROUNDING)


def add_reduction(graph):
    x = pick_dense_tensor(graph, kinds="fi")
    axes = sorted({draw_axis(graph, x) for _ in range(graph.choose(1, 1, 2, 3))})
    name = graph.choose("SUM", "MAXIMUM", "MINIMUM", *(("MEAN", "PROD") if x.is_float else ("ANY", "ALL")))
    require(name != "PROD" or math.prod(x.shape[axis] for axis in axes) < 6)
    rounding = Rounding(1e-6, stages=len(axes) - 1) if x.is_float and "IMUM" not in name else None
    fields = {"operation": name, "dim": axes, "keepDims": len(axes) == x.rank or graph.draw_bool(0.5)}
    graph.add_op("Reduction", "ReductionParam", fields, [x], rounding)


def add_arg_reduction(graph):
    x = pick_dense_tensor(graph, (2, 3, 4, 5))
    op_type = graph.choose("ArgMax", "ArgMin")
    graph.add_op(op_type, "ArgMax", {"axis": draw_axis(graph, x), "topK": 1}, [x], discontinuous_inputs=[x])


def apply_softmax(graph, x, axis):
    def recompute_large_inputs(arrays, results):  # where the CPU may clamp the values before subtracting the maximum
        if arrays[0].max() < 80:
            return results
        exponentials = np.exp(arrays[0] - arrays[0].max(axis, keepdims=True))
        return [exponentials / exponentials.sum(axis, keepdims=True)]

    return graph.add_op("Softmax", "Axis", {"axis": axis}, [x], APPROXIMATED, correct_reference=recompute_large_inputs)


def add_softmax(graph):
    x = pick_tensor(graph)
    apply_softmax(graph, x, draw_axis(graph, x) - x.rank * graph.draw_bool(0.5))


def add_layer_norm(graph):
    x = pick_dense_tensor(graph, (2, 3, 4))
    axes = list(range(-graph.draw_integer(1, x.rank - 1), 0))
    length = math.prod(x.shape[axes[0] :])
    require(length > 2)
    fields = {"axis": axes, "epsilon": graph.choose(1e-5, 1e-2), "useRMSNorm": graph.draw_bool(0.3)}
    if graph.draw_bool(0.6):
        fields |= {name: graph.draw_floats(length).tolist() for name in ("gamma", "beta")}
    graph.add_op("LayerNorm", "LayerNorm", fields, [x], ACCUMULATION)


def add_scan(graph):
    x = pick_dense_tensor(graph, kinds="fi")
    axis = draw_axis(graph, x)
    if x.is_float and x.shape[axis] < 6 and graph.draw_bool(0.4):
        graph.add_op("CumProd", "Axis", {"axis": axis}, [x], ACCUMULATION)
    else:
        fields = {"exclusive": graph.draw_bool(0.3), "reverse": graph.draw_bool(0.3)}
        graph.add_op("CumSum", "CumSum", fields, [x, graph.create_constant(axis)], ACCUMULATION if x.is_float else None)


def add_top_k(graph):
    x, largest = pick_dense_tensor(graph, kinds="fi"), graph.draw_bool(0.7)
    k = graph.draw_integer(1, x.shape[-1])

    def break_ties_by_index(inputs, results):
        values, indices = results
        stable = np.argsort(-inputs[0] if largest else inputs[0], -1, kind="stable")[..., :k]
        tied = np.take_along_axis(inputs[0], stable, -1) == np.take_along_axis(inputs[0], indices, -1)
        return [values, np.where(tied, stable, indices).astype(np.int32)]

    inputs = [x, graph.create_constant([k])]
    graph.add_op(
        "TopKV2",
        "TopKV2",
        {"largest": largest},
        inputs,
        output_count=2,
        discontinuous_inputs=[x],
        correct_reference=break_ties_by_index,
    )


# A repeated builder is chosen more often. The order determines the graph of each seed.
BUILDERS = [*[add_unary] * 3, add_relu, *[add_binary] * 3, add_division, add_integer_op, add_select, add_cast]
BUILDERS += [add_eltwise, add_per_channel_op, *[add_reduction] * 2, add_arg_reduction, add_softmax, add_layer_norm]
BUILDERS += [add_scan, add_top_k]
