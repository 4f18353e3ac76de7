"""Builders of concatenations and splits that can be done in place, and of copies that compose across regions."""

import math

from graphs.arithmetic import ACTIVATIONS, apply_binary, apply_softmax, apply_unary
from graphs.gemm import apply_convolution, apply_matmul
from graphs.graph import Graph, Tensor, require
from graphs.movement import add_padding, add_slice, add_transpose, apply_reshape, apply_transpose
from graphs.operands import convert_layout, pick_operand, pick_tensor


def draw_channel_count(graph: Graph) -> int:
    """Most often whole vectors. Otherwise the next part is misaligned, in fp16 or in every precision mode."""
    return graph.choose(8, 8, 8, 8, 8, 16, 16, 4, 12, 3, 1)


def apply_concat(graph: Graph, parts: list[Tensor], axis: int) -> Tensor:
    return graph.add_op("Concat", "Axis", {"axis": axis}, parts)


def apply_split(graph: Graph, x: Tensor, axis: int, size: int) -> list[Tensor]:
    require(0 < size < x.shape[axis])
    fields = {"axis": axis, "slicePoints": [size, x.shape[axis] - size], "sourceType": "TENSORFLOW"}
    return graph.add_op("Slice", "Slice", fields, [x], output_count=2)


def add_image(graph: Graph) -> Tensor:
    shape = graph.choose(1, 2), draw_channel_count(graph), graph.choose(2, 4), graph.choose(2, 6)
    return graph.add_input(shape, "NC4HW4")


def apply_window(graph: Graph, x: Tensor, op_type: str, channels: int, kernel: int, stride: int = 1) -> Tensor:
    common = {"inputCount": x.shape[1], "outputCount": channels, "padMode": "SAME"}
    common |= {"group": channels if "Depthwise" in op_type else 1}
    common |= {"kernelY": kernel, "kernelX": kernel, "strideY": stride, "strideX": stride}
    return apply_convolution(graph, x, op_type, common)


def apply_pooling(graph: Graph, x: Tensor, kernel: int, stride: int) -> Tensor:
    fields = {"type": "MAXPOOL", "padType": "SAME", "kernelY": kernel, "kernelX": kernel}
    return graph.add_op("Pooling", "Pool", fields | {"strideY": stride, "strideX": stride}, [x])


def apply_layer(graph: Graph, x: Tensor) -> Tensor:
    """An op that keeps the height and the width. Its kernel may or may not take a pitch."""
    match graph.choose("pointwise", "pointwise", "spatial", "residual", "depthwise", "unary", "pooling", "softmax"):
        case "pointwise":
            return apply_window(graph, x, "Convolution", draw_channel_count(graph), 1)
        case "spatial":
            return apply_window(graph, x, "Convolution", draw_channel_count(graph), 3)
        case "residual":
            return apply_binary(graph, apply_window(graph, x, "Convolution", x.shape[1], 1), x, "ADD")
        case "depthwise":
            return apply_window(graph, x, "ConvolutionDepthwise", x.shape[1], graph.choose(3, 5))
        case "unary":
            return apply_unary(graph, x, graph.choose(*ACTIVATIONS))
        case "pooling":
            return apply_pooling(graph, x, 3, 1)
        case _:
            return apply_softmax(graph, x, 1)


def add_growing_concats(graph: Graph) -> None:
    """Each concatenation is a prefix or a suffix of the next."""
    x = add_image(graph)
    x = apply_layer(graph, x) if graph.draw_bool(0.7) else x
    parts, order, is_nested = [x], graph.choose(1, 1, -1), graph.draw_bool(0.3)
    for _ in range(graph.draw_integer(2, 3)):
        parts = [*([x] if is_nested else parts), apply_layer(graph, x)]
        x = apply_concat(graph, parts[::order], 1)
    apply_layer(graph, x)


def add_split_and_concat(graph: Graph) -> None:
    size = draw_channel_count(graph)
    x = apply_window(graph, add_image(graph), "Convolution", size + draw_channel_count(graph), 1)
    parts = [*apply_split(graph, x, 1, size)]
    for _ in range(graph.draw_integer(1, 2)):
        parts.append(apply_layer(graph, parts[-1]))
    apply_layer(graph, apply_concat(graph, parts[graph.choose(0, 0, 1) :], 1))


def add_concat_of_siblings(graph: Graph) -> None:
    x, channels = add_image(graph), draw_channel_count(graph)
    parts = [apply_window(graph, x, "Convolution", channels, 1) for _ in range(graph.draw_integer(2, 3))]
    apply_layer(graph, apply_concat(graph, parts[-graph.choose(2, 3) :], graph.choose(0, 1, 1, 2)))


def add_skip_connection(graph: Graph) -> None:
    skip = apply_layer(graph, add_image(graph))
    x = apply_pooling(graph, skip, 2, 2)
    if graph.draw_bool(0.5):
        x = apply_window(graph, x, "Deconvolution", draw_channel_count(graph), graph.choose(2, 3), 2)
    else:
        fields = {"resizeType": 1, "outputHeight": skip.shape[2], "outputWidth": skip.shape[3], "ctm": "Asymmetric"}
        x = graph.add_op("Interp", "Interp", fields, [x])
    apply_layer(graph, apply_concat(graph, [x, skip], 1))


def add_sliced_matrices(graph: Graph) -> None:
    """Matrix products that read the parts of a split, and write those of a concatenation."""
    size = draw_channel_count(graph)
    shape = *graph.choose((), (2,)), graph.choose(5, 16), size + draw_channel_count(graph)
    x = apply_unary(graph, graph.add_input(shape), graph.choose(*ACTIVATIONS))
    axis = x.rank - graph.choose(1, 1, 2)
    parts, columns = apply_split(graph, x, axis, size), draw_channel_count(graph)
    products = [apply_matmul(graph, part, pick_operand(graph, part, (part.shape[-1], columns))) for part in parts]
    if graph.draw_bool(0.3):
        products[0] = apply_binary(graph, products[0], pick_operand(graph, products[0]), "ADD")
    apply_concat(graph, products, axis)


def add_rolled_copy(graph: Graph) -> None:
    """A copy of a tensor that is assembled from several regions."""
    x = pick_tensor(graph, (2, 3, 4), "fi")
    for axis in graph.random.permutation(x.rank)[: graph.draw_integer(1, 2)].tolist():
        x = apply_concat(graph, apply_split(graph, x, axis, graph.draw_integer(1, x.shape[axis]))[::-1], axis)
    for _ in range(graph.draw_integer(1, 2)):
        x = graph.choose(add_transpose, add_slice, add_padding)(graph, x)


def add_channel_shuffles(graph: Graph) -> None:
    untouched = add_image(graph)
    x = apply_layer(graph, untouched)
    batch, channels, *plane = untouched.shape
    for _ in range(graph.draw_integer(1, 2)):
        x = apply_concat(graph, [untouched, apply_window(graph, x, "Convolution", channels, 1)], 1)
        groups = apply_reshape(graph, convert_layout(graph, x, "NCHW"), [batch, 2, channels, math.prod(plane)])
        shuffled = apply_reshape(graph, apply_transpose(graph, groups, [0, 2, 1, 3]), x.shape)
        untouched, x = apply_split(graph, convert_layout(graph, shuffled, "NC4HW4"), 1, channels)


BUILDERS = [
    add_growing_concats,
    add_split_and_concat,
    add_concat_of_siblings,
    add_skip_connection,
    add_sliced_matrices,
    add_rolled_copy,
    add_channel_shuffles,
]
