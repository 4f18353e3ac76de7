"""Builders of the patterns into which MNN's converter splits convolutions, and of their near misses."""

from typing import Any

from graphs.arithmetic import ACCUMULATION, apply_binary
from graphs.gemm import GEMM_ROUNDING, MAX_WEIGHTS, apply_convolution, apply_epilogue_ops, draw_convolution_fields
from graphs.graph import Graph, Tensor, require
from graphs.movement import add_slice, add_transpose, apply_reshape, apply_transpose
from graphs.operands import convert_layout


def draw_image(graph: Graph, batch: int, channel_count: int) -> Tensor:
    """A packed image: an input in either layout, or the result of a convolution."""
    shape = batch, channel_count, graph.choose(1, 3, 4, 9), graph.choose(1, 2, 4, 6)
    image: Tensor = convert_layout(graph, graph.add_input(shape, graph.choose("NCHW", "NC4HW4")), "NC4HW4")
    if graph.draw_bool(0.4):
        common = {"inputCount": channel_count, "outputCount": channel_count, "group": 1, "kernelY": 1, "kernelX": 1}
        image = apply_convolution(graph, image, "Convolution", common)
    return image


def apply_summand(graph: Graph, x: Tensor, op_type: str, common: dict[str, Any]) -> Tensor:
    """A convolution whose bias is in eighths, so that every precision mode represents a sum of such biases exactly."""
    k = common["inputCount"] // common["group"] * common["kernelY"] * common["kernelX"]
    require(k * common["outputCount"] <= MAX_WEIGHTS)
    weight = graph.draw_floats(k * common["outputCount"], k**-0.5)
    bias = graph.random.integers(-16, 17, common["outputCount"]) / 8
    fields = {"common": common, "weight": weight.tolist(), "bias": bias.tolist()}
    return graph.add_op(op_type, "Convolution2D", fields, [x], GEMM_ROUNDING)


def apply_split_convolution(graph: Graph, x: Tensor, op_type: str, common: dict[str, Any]) -> Tensor:
    group_count = x.shape[1] // common["inputCount"]
    if group_count == 1:
        return apply_summand(graph, x, op_type, common)
    fields = {"axis": 1, "slicePoints": [common["inputCount"]] * group_count, "sourceType": "TENSORFLOW"}
    slices = graph.add_op("Slice", "Slice", fields, [x], output_count=group_count)
    if graph.draw_bool(0.1):
        slices[-1] = graph.choose(*slices)
    results = [
        apply_summand(graph, part, op_type, common | ({"relu": True} if graph.draw_bool(0.03) else {}))
        for part in slices
    ]
    return graph.add_op("Concat", "Axis", {"axis": graph.choose(*[1] * 9, 0)}, results[:: graph.choose(*[1] * 9, -1)])


def add_grouped_convolutions(graph: Graph) -> None:
    group_count = graph.choose(2, 2, 3, 4, 6)
    x = draw_image(graph, graph.choose(1, 2), group_count * graph.choose(1, 2, 3, 4, 8, 12))
    for _ in range(graph.choose(1, 1, 2)):
        require(x.shape[1] % group_count == 0)
        op_type = graph.choose("Convolution", "Convolution", "Convolution", "Deconvolution")
        inputs, outputs = x.shape[1] // group_count, graph.choose(2, 3, 4, 8, 20)
        common = draw_convolution_fields(graph, x, op_type) | {"inputCount": inputs, "outputCount": outputs}
        x = apply_split_convolution(graph, x, op_type, common)
    graph.choose(apply_epilogue_ops, add_slice, add_transpose)(graph, x)


def add_depthwise_sums(graph: Graph) -> None:
    """A grouped convolution, as a depthwise one for each pair of a group's input and output channels."""
    group_count, inputs, outputs = graph.choose(3, 4, 8), graph.choose(1, 2, 3), graph.choose(1, 2, 3)
    x = convert_layout(graph, draw_image(graph, graph.choose(1, 2), group_count * inputs), "NCHW")
    slices = []
    for channel in graph.random.permutation(inputs) if graph.draw_bool(0.1) else range(inputs):
        bounds = [0, channel, 0, 0], x.shape, [1, inputs, 1, 1]
        part = graph.add_op("StridedSlice", "StridedSliceParam", {}, [x, *map(graph.create_constant, bounds)])
        slices.append(convert_layout(graph, part, "NC4HW4"))
    common = draw_convolution_fields(graph, slices[0], "ConvolutionDepthwise")
    common |= {"relu": graph.draw_bool(0.05), "relu6": False}
    sums = []
    for _ in range(outputs):
        total, *terms = (apply_summand(graph, part, "ConvolutionDepthwise", common) for part in slices)
        for term in terms:
            total = apply_binary(graph, total, term, graph.choose(*["ADD"] * 19, "SUB"), int(graph.draw_bool(0.05)))
        sums.append(apply_reshape(graph, convert_layout(graph, total, "NCHW"), [x.shape[0], group_count, 1, -1]))
    stacked = graph.add_op("Concat", "Axis", {"axis": graph.choose(*[2] * 9, 1)}, sums) if outputs > 1 else sums[0]
    result = apply_reshape(graph, stacked, [x.shape[0], -1, *total.shape[2:]])
    apply_epilogue_ops(graph, convert_layout(graph, result, "NC4HW4"))


def add_convolution_3d(graph: Graph) -> None:
    batch, depth, group_count = graph.choose(1, 1, 2), graph.draw_integer(1, 6), graph.choose(1, 1, 1, 2)
    frames = draw_image(graph, batch * depth, group_count * graph.choose(2, 3, 8))
    frame_shape = frames.shape[1:]
    op_type = graph.choose("Convolution", "Convolution", "ConvolutionDepthwise") if group_count == 1 else "Convolution"
    common = draw_convolution_fields(graph, frames, op_type) | {"inputCount": frame_shape[0] // group_count}
    common |= {"relu": graph.draw_bool(0.05), "relu6": False}
    tap_count, stride, dilation = graph.choose(1, 2, 3, 3, 4, 5, 9), graph.choose(1, 1, 2), graph.choose(1, 1, 2)
    before, after = (graph.draw_integer(0, tap_count // 2 * dilation) for _ in "ab")
    output_count = (depth + before + after - (tap_count - 1) * dilation - 1) // stride + 1
    require(output_count > 0)

    volumes = apply_reshape(graph, convert_layout(graph, frames, "NCHW"), [batch, depth, *frame_shape])
    volumes = apply_reshape(
        graph, apply_transpose(graph, volumes, [0, 2, 1, 3, 4]), [batch * frame_shape[0], depth, -1]
    )
    widths = graph.create_constant([[0, 0], [before, after], [0, 0]])
    mode = "EDGE" if graph.draw_bool(0.1) else "CONSTANT"
    padded = graph.add_op("Padding", "PadParam", {"mode": mode}, [volumes, widths])
    results = []
    for tap in range(tap_count):
        start = graph.draw_integer(0, tap) * dilation if graph.draw_bool(0.05) else tap * dilation
        end = start + (output_count - 1) * stride + 1
        bounds = [0, start, 0], [padded.shape[0], end, padded.shape[2]], [1, stride, 1]
        images = graph.add_op("StridedSlice", "StridedSliceParam", {}, [padded, *map(graph.create_constant, bounds)])
        images = apply_transpose(
            graph, apply_reshape(graph, images, [batch, frame_shape[0], output_count, -1]), [0, 2, 1, 3]
        )
        images = convert_layout(graph, apply_reshape(graph, images, [-1, *frame_shape]), "NC4HW4")
        results.append(apply_split_convolution(graph, images, op_type, common))
    require(len({result.shape for result in results}) == 1)
    if tap_count > 1:
        results = [
            graph.add_op("Eltwise", "Eltwise", {"type": graph.choose(*["SUM"] * 9, "SUB")}, results, ACCUMULATION)
        ]
    apply_epilogue_ops(graph, results[0])


BUILDERS = [add_grouped_convolutions, add_depthwise_sums, add_convolution_3d]
