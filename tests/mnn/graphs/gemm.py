"""Builders of GEMMs and convolutions, alone and in the patterns that the passes fuse."""

import math

from graphs.arithmetic import ACCUMULATION, ACTIVATIONS, add_relu, apply_binary, apply_softmax, apply_unary
from graphs.graph import MAX_ELEMENTS, Rounding, require
from graphs.movement import apply_reshape, apply_transpose
from graphs.operands import pick_dense_tensor, pick_operand, pick_packed_tensor, pick_tensor

GEMM_ROUNDING = Rounding(1e-6, allows_tf32=True)
MAX_WEIGHTS = 5000


def draw_convolution_fields(graph, x, op_type):
    """Returns a random `common` table for a convolution of `x`."""
    channels = x.shape[1]
    is_depthwise = "Depthwise" in op_type
    common = {"inputCount": channels, "group": channels if is_depthwise else 1}
    common["outputCount"] = channels if is_depthwise else graph.choose(channels, channels, 1, 3, 8, 12, 16, 33, 72)
    common["padMode"] = graph.choose("CAFFE", "CAFFE", "SAME", "VALID")
    common |= graph.choose({}, {}, {}, {"relu": True}, {"relu6": True})
    size = graph.choose(1, 3, None)
    for axis, extent in zip("YX", x.shape[2:], strict=True):
        kernel, dilation = size or graph.draw_integer(1, 5), graph.choose(1, 1, 1, 2)
        span = (kernel - 1) * dilation + 1
        padding = graph.choose(0, span // 2, span // 2) * (common["padMode"] == "CAFFE")
        require(extent + 2 * padding >= span or common["padMode"] == "SAME")
        stride = graph.choose(1, 1, 1, 2, 3)
        require((extent - 1) * stride + span > 2 * padding)
        require(not is_depthwise or common["padMode"] != "SAME" or span + 1 >= stride)  # or the CPU corrupts its heap
        common |= {f"kernel{axis}": kernel, f"dilate{axis}": dilation, f"stride{axis}": stride, f"pad{axis}": padding}
    return common


def apply_convolution(graph, x, op_type, common):
    k = common["inputCount"] // common["group"] * common["kernelY"] * common["kernelX"]
    require(k * common["outputCount"] <= MAX_WEIGHTS)
    weight, bias = graph.draw_floats(k * common["outputCount"], k**-0.5), graph.draw_floats(common["outputCount"])
    fields = {"common": common, "weight": weight.tolist(), "bias": bias.tolist()}
    return graph.add_op(op_type, "Convolution2D", fields, [x], GEMM_ROUNDING)


def add_convolution(graph):
    x = pick_packed_tensor(graph)
    op_type = graph.choose(
        *["Convolution"] * 4, *["ConvolutionDepthwise"] * 2, "Deconvolution", "DeconvolutionDepthwise"
    )
    return apply_convolution(graph, x, op_type, draw_convolution_fields(graph, x, op_type))


def apply_matmul(graph, a, b, transposes_a=False, transposes_b=False, bias=()):
    return graph.add_op(
        "MatMul", "MatMul", {"transposeA": transposes_a, "transposeB": transposes_b}, [a, b, *bias], GEMM_ROUNDING
    )


def add_matmul(graph):
    a, transposes_a, transposes_b = pick_dense_tensor(graph, (2, 2, 3, 4)), graph.draw_bool(0.3), graph.draw_bool(0.5)
    k, n = a.shape[-2 if transposes_a else -1], graph.choose(1, 3, 8, 16, 20, 33, 72, a.shape[-1])
    batches = graph.choose((), a.shape[:-2], [graph.choose(1, extent) for extent in a.shape[:-2]])
    b = pick_operand(graph, a, (*batches, *((n, k) if transposes_b else (k, n))))
    bias = [pick_operand(graph, a, (n,))] if graph.draw_bool(0.3) else []
    return apply_matmul(graph, a, b, transposes_a, transposes_b, bias)


def apply_epilogue_ops(graph, x):
    """An activation, a residual addition and a clamp, most often in the order that fuses into an epilogue."""

    def add_activation(x):
        return apply_unary(graph, x, graph.choose(*ACTIVATIONS))

    def add_residual(x):
        terms = [x, pick_operand(graph, x)][:: graph.choose(1, -1)]
        if graph.draw_bool(0.3):
            return graph.add_op("Eltwise", "Eltwise", {"type": "SUM"}, terms, ACCUMULATION)
        return apply_binary(graph, *terms, "ADD", int(graph.draw_bool(0.2)))

    epilogue_ops = [add_activation, add_residual, lambda x: add_relu(graph, x)]
    for index in range(3) if graph.draw_bool(0.6) else graph.random.integers(0, 3, 3):
        x = epilogue_ops[index](x) if graph.draw_bool(0.7) else x
    return x


def add_gemm_with_epilogue(graph):
    apply_epilogue_ops(graph, graph.choose(add_convolution, add_convolution, add_matmul)(graph))


def add_sibling_convolutions(graph):
    x = pick_packed_tensor(graph)
    common = draw_convolution_fields(graph, x, "Convolution")
    for _ in range(graph.draw_integer(2, 4)):
        y = apply_convolution(graph, x, "Convolution", common | ({"relu": True} if graph.draw_bool(0.15) else {}))
        if graph.draw_bool(0.25):
            apply_epilogue_ops(graph, y)


def add_attention(graph):
    head_dim = graph.choose(8, 8, 16, 16, 24, 72, 12)
    query_count, key_count = (graph.choose(1, 5, 8, 16, 19, 40, 70) for _ in "ab")
    max_batch_count = MAX_ELEMENTS // max(query_count * key_count, max(query_count, key_count) * head_dim)
    batch, heads = graph.choose(*((b, h) for b in (1, 2) for h in (1, 2, 3) if b * h <= max_batch_count))
    has_merged_heads = graph.draw_bool(0.6)

    def pick_heads(length, order):
        extents = (batch, length, heads, head_dim)
        shape = extents if has_merged_heads else [extents[axis] for axis in order]
        candidates = [
            x for x in graph.tensors if (x.value.size, x.layout, x.is_float) == (math.prod(shape), "NCHW", True)
        ]
        reuses_tensor = candidates and graph.draw_bool(0.3)
        x = apply_reshape(graph, graph.choose(*candidates), shape) if reuses_tensor else graph.add_input(shape)
        x = apply_unary(graph, x, "TANH") if graph.draw_bool(0.3) else x
        x = apply_optional_scale(x) if graph.draw_bool(0.3) else x
        return apply_transpose(graph, x, order) if has_merged_heads else x

    def apply_optional_scale(x):
        name, value = graph.choose(("MUL", 0.375), ("REALDIV", 3.0))
        return apply_binary(graph, x, graph.create_constant(value), name) if graph.draw_bool(0.5) else x

    transposes_keys = graph.draw_bool(0.5)
    queries = apply_optional_scale(pick_heads(query_count, (0, 2, 1, 3)))
    keys = pick_heads(key_count, (0, 2, 1, 3) if transposes_keys else (0, 2, 3, 1))
    scores = apply_optional_scale(apply_matmul(graph, queries, keys, transposes_b=transposes_keys))
    for _ in range(graph.choose(0, 0, 0, 1, 1, 2, 2, 3)):
        mask_shapes = (batch, 1, 1, key_count), (query_count, key_count), scores.shape[1:], scores.shape
        mask = pick_operand(graph, scores, graph.choose(*mask_shapes))
        scores = apply_binary(graph, *[scores, mask][:: graph.choose(1, -1)], "ADD")
    result = apply_matmul(graph, apply_softmax(graph, scores, -1), pick_heads(key_count, (0, 2, 1, 3)))
    if has_merged_heads:
        apply_reshape(graph, apply_transpose(graph, result, (0, 2, 1, 3)), (batch, query_count, heads * head_dim))


def add_lstm(graph):
    x = pick_tensor(graph, (3,))
    hidden, directions = graph.choose(3, 8, 12), graph.draw_integer(1, 2)
    require(x.layout == "NCHW" and x.shape[0] <= 5 and x.shape[2] <= 33)
    weights = [graph.draw_floats((directions, 4 * hidden, n), 0.5 * n**-0.5) for n in (x.shape[2], hidden)]
    inputs = [x, *map(graph.create_constant, (*weights, graph.draw_floats((directions, 4 * hidden), 0.5)))]
    graph.add_op(
        "LSTM", "LSTM", {"outputCount": hidden}, inputs, Rounding(1e-6, allows_tf32=True, stages=2), output_count=3
    )


BUILDERS = [*[add_convolution] * 2, *[add_matmul] * 2, *[add_gemm_with_epilogue] * 3, add_sibling_convolutions]
BUILDERS += [*[add_attention] * 2, add_lstm]
